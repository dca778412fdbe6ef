#include "backends/cost/prices.hpp"

#include <algorithm>

namespace untwist {

std::optional<double> stride_of(const NodeView& view) {
  if (view.axes.size() != 1 || view.inputs.empty() || !view.inputs[0].shape) return {};
  return byte_size(DType::u8, std::span(*view.inputs[0].shape).subspan(view.axes[0] + 1));
}

Price BackendPrices::of(const NodeView& view) const {
  if (view.inputs.empty()) return {};
  if (view.domain.empty() && view.op == "Transpose") {
    std::int64_t weight = 0;
    for (const Limit& limit : backend_.limits) {
      if (limit.price && breaks(view, limit)) weight = std::max(weight, *limit.price);
    }
    // At a price of 1 it counts as any other, but loses to one that moves as many bytes.
    const double bytes = byte_size(view.inputs[0]);
    return {static_cast<double>(std::max<std::int64_t>(weight, 1) * backend_.permute_cost), bytes,
            0, weight == 1 ? bytes : 0};
  }
  if (backend_.last_axis.contains(view.domain, view.op) && stride_of(view).value_or(1) != 1) {
    return {.hidden_transposes = 2, .hidden_bytes = 2 * byte_size(view.inputs[0])};
  }
  return {};
}

}  // namespace untwist
