#include "backends/cost/prices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "engine/support/error.hpp"
#include "engine/tensor/tally.hpp"

namespace untwist {
namespace {

/// No time is longer, so that sums of times stay finite.
constexpr double kLongestTime = 1e30;

bool is_within(const CostCase& candidate, const Measures& measures) {
  return std::ranges::all_of(candidate.bounds, [&](const CostCase::Bound& bound) {
    return measures.*bound.measure >= bound.least && measures.*bound.measure <= bound.most;
  });
}

double sum_of(const CostCase& chosen, const Measures& measures) {
  double sum = 0;
  for (const CostTerm& term : chosen.terms) {
    double product = term.price;
    for (const auto& [measure, block] : term.factors) {
      product = std::fmin(product * std::ceil(measures.*measure / block), kLongestTime);
    }
    sum += product;
  }
  return std::min(sum, kLongestTime);
}

}  // namespace

Objective parse_objective(std::string_view name) {
  const auto* const found = std::ranges::find(kObjectiveNames, name);
  if (found == kObjectiveNames.end()) {
    throw UsageError(fmt::format("the objective is count, bytes or time, not '{}'", name));
  }
  return static_cast<Objective>(found - kObjectiveNames.begin());
}

std::optional<double> stride_of(const NodeView& view) {
  if (view.axes.size() != 1 || view.inputs.empty() || !view.inputs[0].shape) return {};
  return byte_size(DType::u8, std::span(*view.inputs[0].shape).subspan(view.axes[0] + 1));
}

double Prices::time_of(const NodeView& view) const {
  if (function_) {
    const double time = function_(view);
    if (time >= 0) return std::min(time, kLongestTime);
    throw UsageError(fmt::format("the cost function gave {} for {}, and a cost is at least 0", time,
                                 qualified_name(view.domain, view.op)));
  }
  for (const OpCosts& entry : backend_.costs.ops) {
    if (!entry.ops.contains(view.domain, view.op) &&
        (view.row == nullptr || std::ranges::count(entry.kinds, view.row->kind) == 0)) {
      continue;
    }
    const Measures measures = measures_of(view, backend_.costs.float_width);
    for (const CostCase& each : entry.cases) {
      if (is_within(each, measures)) return sum_of(each, measures);
    }
  }
  return 0;
}

double Prices::on_host(const NodeView& view) const {
  const double stated =
      function_ ? 0 : sum_of(backend_.costs.host, measures_of(view, backend_.costs.float_width));
  return std::max(stated, time_of(view));
}

Price Prices::of(const NodeView& view) const {
  Price price{.time = time_of(view)};
  if (view.inputs.empty()) return price;
  if (view.domain.empty() && view.op == "Transpose") {
    double weight = 0;
    for (const Limit& limit : backend_.limits) {
      if (limit.price && breaks(view, limit)) weight = std::max(weight, *limit.price);
    }
    price.transposes = std::max(weight, 1.0) * backend_.permute_cost;
    price.bytes = byte_size(view.inputs[0]);
    // At a price of 1 it counts as any other, but loses to one that moves as many bytes.
    if (weight == 1) price.hidden_bytes = price.bytes;
  } else if (backend_.last_axis.contains(view.domain, view.op) &&
             stride_of(view).value_or(1) != 1) {
    price.hidden_transposes = 2;
    price.hidden_bytes = 2 * byte_size(view.inputs[0]);
  }
  return price;
}

}  // namespace untwist
