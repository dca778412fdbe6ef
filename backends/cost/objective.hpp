// What "best" means: the one place where prices become a cost that the extractor can compare.
#pragma once

#include <array>
#include <cstdint>

#include "engine/tensor/tally.hpp"

namespace untwist {

enum class Objective : std::uint8_t {
  count,  ///< The fewest transposes, and of those graphs the one that moves the fewest bytes.
  bytes,  ///< The fewest bytes moved, and then the fewest transposes.
};

/// What one node adds to a run of the model.
struct Price {
  /// In ordinary permutes.
  double transposes = 0;
  double bytes = 0;
  /// The same for what the node's kernel transposes by itself. No report shows these, so they count
  /// only in the objective's second measure.
  double hidden_transposes = 0;
  double hidden_bytes = 0;

  Price& operator+=(const Price& other) {
    transposes += other.transposes;
    bytes += other.bytes;
    hidden_transposes += other.hidden_transposes;
    hidden_bytes += other.hidden_bytes;
    return *this;
  }
};

/// The amounts of a cost, which are compared in this order.
enum CostLevel : std::size_t {
  /// Broken quantised units, and nodes of the input that the backend cannot run.
  kFaults,
  kFirstMeasure,
  kSecondMeasure,
  /// Among graphs that are equally good: the one that is closest to the input, then the smallest.
  kTies,
};

inline std::array<double, 4> weigh(Objective objective, double faults, const Price& price,
                                   double ties) {
  if (objective == Objective::count) {
    return {faults, price.transposes, price.bytes + price.hidden_bytes, ties};
  }
  return {faults, price.bytes, price.transposes + price.hidden_transposes, ties};
}

inline double first_measure(Objective objective, const Tally& tally) {
  const Price price{static_cast<double>(tally.transposes), tally.bytes};
  return weigh(objective, 0, price, 0)[kFirstMeasure];
}

}  // namespace untwist
