// What a node costs to run. Prices say nothing of what may be chosen: legality.hpp does.
#pragma once

#include <functional>

#include "backends/cost/limits.hpp"
#include "backends/cost/objective.hpp"

namespace untwist {

class Prices {
 public:
  /// Gives a node's time, in the place of a backend's costs.
  using Function = std::function<double(const NodeView&)>;

  /// The backend must outlive it. `function` may be empty.
  explicit Prices(const BackendSpec& backend, Function function = {})
      : backend_(backend), function_(std::move(function)) {}

  const BackendSpec& backend() const { return backend_; }
  /// Whether prices have a time.
  bool has_times() const { return function_ || !backend_.costs.unit.empty(); }
  /// The part of a time by which it may be wrong.
  double error() const { return function_ ? 0 : backend_.costs.error; }

  /// A movement is asked as the ops that spell it. Throws UsageError if the function gives no cost.
  Price of(const NodeView& view) const;
  /// The time of a node that the backend cannot run.
  double on_host(const NodeView& view) const;

 private:
  double time_of(const NodeView& view) const;

  const BackendSpec& backend_;
  Function function_;
};

/// For an op that works along one axis: the number of elements between one step along that axis and
/// the next, with each symbol counted as kNominalSize. Nothing for another op.
std::optional<double> stride_of(const NodeView& view);

}  // namespace untwist
