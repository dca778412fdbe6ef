// What "best" means: the one place where prices become a cost that the extractor can compare.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace untwist {

enum class Objective : std::uint8_t {
  count,  ///< The fewest transposes, and of those graphs the one that moves the fewest bytes.
  bytes,  ///< The fewest bytes moved, and then the fewest transposes.
  time,   ///< The least estimated cost, and then the fewest transposes.
};

/// By Objective.
inline constexpr std::array<std::string_view, 3> kObjectiveNames{"count", "bytes", "time"};
/// Throws UsageError for any other name.
Objective parse_objective(std::string_view name);

/// What one node adds to a run of the model.
struct Price {
  /// In ordinary permutes.
  double transposes = 0;
  double bytes = 0;
  /// The same for what the node's kernel transposes by itself. No report shows these, so they count
  /// only in the objective's second measure.
  double hidden_transposes = 0;
  double hidden_bytes = 0;
  /// In the unit of the backend's costs.
  double time = 0;

  Price& operator+=(const Price& other) {
    transposes += other.transposes;
    bytes += other.bytes;
    hidden_transposes += other.hidden_transposes;
    hidden_bytes += other.hidden_bytes;
    time += other.time;
    return *this;
  }
};

/// The amounts of a cost, which are compared in this order.
enum CostLevel : std::size_t {
  /// Nodes of the input that the backend cannot run, and broken quantised units.
  kFaults,
  kFirstMeasure,
  kSecondMeasure,
  /// Among graphs that are equally good: the one that is closest to the input, then the smallest.
  kTies,
};

/// The faults. Each is more than all those of the kind before it that a graph could have.
inline constexpr double kOnHost = 1;
inline constexpr double kBrokenUnit = 1e5;
inline constexpr double kIllegal = 1e10;

inline std::array<double, 4> weigh(Objective objective, double faults, const Price& price,
                                   double ties) {
  if (objective == Objective::count) {
    return {faults, price.transposes, price.bytes + price.hidden_bytes, ties};
  }
  const double first = objective == Objective::bytes ? price.bytes : price.time;
  return {faults, first, price.transposes + price.hidden_transposes, ties};
}

}  // namespace untwist
