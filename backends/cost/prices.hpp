// What a node costs to run. Prices say nothing of what may be chosen: legality.hpp does.
#pragma once

#include "backends/cost/limits.hpp"
#include "backends/cost/objective.hpp"

namespace untwist {

class Prices {
 public:
  virtual ~Prices() = default;
  /// Asked once for each op and set of types. A movement is asked as the Reshape, Transpose and
  /// Reshape that spell it. No amount may be negative.
  virtual Price of(const NodeView& view) const = 0;
};

/// The prices that a backend's file states. The backend must outlive it.
class BackendPrices final : public Prices {
 public:
  explicit BackendPrices(const BackendSpec& backend) : backend_(backend) {}
  Price of(const NodeView& view) const override;

 private:
  const BackendSpec& backend_;
};

/// For an op that works along one axis: the number of elements between one step along that axis and
/// the next, with each symbol counted as kNominalSize. Nothing for another op.
std::optional<double> stride_of(const NodeView& view);

}  // namespace untwist
