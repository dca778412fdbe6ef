#include "backends/cost/limits.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <functional>

namespace untwist {
namespace {

using Sizes = std::span<const Dim>;
using Axes = boost::container::small_vector<std::int64_t, 8>;
/// What is wrong, or nothing.
using Fault = std::optional<std::string>;

bool covers(const Limit& limit, std::string_view domain, std::string_view op) {
  return limit.ops.contains(domain, op) && !limit.except.contains(domain, op);
}

/// A symbol counts as 1, so that only what is sure to break a limit does.
std::int64_t least_product(Sizes sizes) {
  std::int64_t product = 1;
  for (const Dim& size : sizes) {
    if (__builtin_mul_overflow(product, size.coefficient(), &product)) return INT64_MAX;
  }
  return product;
}

Fault above(std::int64_t found, const std::optional<std::int64_t>& most, std::string_view what) {
  if (!most || found <= *most) return std::nullopt;
  return fmt::format("{} is {}, and at most {} is allowed", what, found, *most);
}

Fault check_dtype(const Limit& limit, DType dtype) {
  if (limit.dtypes.empty() || dtype == DType::unknown) return std::nullopt;
  if (std::ranges::find(limit.dtypes, dtype) != limit.dtypes.end()) return std::nullopt;
  std::string allowed;
  for (const DType each : limit.dtypes) allowed.append(" ").append(dtype_name(each));
  return fmt::format("the element type is {}, not one of{}", dtype_name(dtype), allowed);
}

/// The conditions on every tensor of a node.
Fault check_sizes(const Limit& limit, Sizes shape) {
  if (auto fault = above(std::ssize(shape), limit.max_rank, "the rank")) return fault;
  if (auto fault = above(least_product(shape), limit.max_elements, "the number of elements")) {
    return fault;
  }
  for (const Dim& size : shape) {
    if (auto fault = above(size.coefficient(), limit.max_size, "a size")) return fault;
  }
  if (!limit.max_product || shape.empty()) return std::nullopt;
  Shape largest(shape.begin(), shape.end());
  std::ranges::sort(largest, std::greater{}, &Dim::coefficient);
  largest.resize(std::max<std::int64_t>(1, std::ssize(shape) - 2));
  return above(least_product(largest), limit.max_product, "the product of the largest sizes");
}

/// The conditions on a node's first operand alone.
Fault check_first(const Limit& limit, Sizes shape, std::size_t batch_axis) {
  if (limit.min_rank && std::ssize(shape) < *limit.min_rank) {
    return fmt::format("the rank is {}, and at least {} is needed", shape.size(), *limit.min_rank);
  }
  const auto long_axes =
      std::ranges::count_if(shape, [](const Dim& size) { return size.coefficient() > 1; });
  if (auto fault = above(long_axes, limit.max_long_axes, "the number of axes longer than 1"))
    return fault;
  if (batch_axis >= shape.size()) return std::nullopt;
  return above(shape[batch_axis].coefficient(), limit.max_batch, "the batch size");
}

/// The conditions on a node's results alone.
Fault check_result(const Limit& limit, Sizes shape) {
  const auto dynamic = std::ssize(shape) - std::ranges::count_if(shape, &Dim::is_static);
  if (auto fault = above(dynamic, limit.max_dynamic, "the number of dynamic sizes")) return fault;
  while (!shape.empty() && shape.back() == Dim(1)) shape = shape.first(shape.size() - 1);
  if (!limit.min_last_size || shape.empty() || !shape.back().is_static()) return std::nullopt;
  const std::int64_t size = shape.back().coefficient();
  if (size >= *limit.min_last_size) return std::nullopt;
  return fmt::format("the last size is {}, and at least {} is needed", size, *limit.min_last_size);
}

std::string spell(const Axes& axes) {
  return fmt::format("{} {}", axes.size() == 1 ? "axis" : "axes", fmt::join(axes, ","));
}

Fault check_axes(const Limit& limit, Sizes shape, Axes axes) {
  for (const std::int64_t axis : axes) {
    if (axis >= std::ssize(shape)) return std::nullopt;
    if (auto fault = above(shape[axis].coefficient(), limit.max_length, "the length of an axis"))
      return fault;
    const std::int64_t extent =
        std::max({least_product(shape.first(axis)), shape[axis].coefficient(),
                  least_product(shape.subspan(axis + 1))});
    if (auto fault = above(extent, limit.max_extent, "the extent before, along or after an axis")) {
      return fault;
    }
  }
  if (limit.axes.empty() || axes.empty()) return std::nullopt;
  const std::vector<std::int64_t> wanted = sorted_axes(limit.axes, shape.size());
  std::sort(axes.begin(), axes.end());
  if (std::ranges::equal(axes, wanted)) return std::nullopt;
  return fmt::format("it works along {}, and only {} is allowed", spell(axes),
                     spell({wanted.begin(), wanted.end()}));
}

bool is_stretched(Sizes operand, Sizes result) {
  for (std::size_t back = 1; back <= result.size(); ++back) {
    const bool unit = back > operand.size() || operand[operand.size() - back] == Dim(1);
    if (unit && result[result.size() - back] != Dim(1)) return true;
  }
  return false;
}

bool all_units(Sizes sizes) {
  return std::ranges::all_of(sizes, [](const Dim& size) { return size == Dim(1); });
}

/// An operand of one element is a scalar, which any kernel takes.
Fault check_broadcast(Broadcast allowed, const NodeView& view) {
  if (allowed == Broadcast::any || view.outputs.empty() || !view.outputs[0].shape) return {};
  const Sizes result = *view.outputs[0].shape;
  int stretched = 0;
  for (std::size_t k = 0; k < view.inputs.size(); ++k) {
    if (!view.is_data(k) || !view.inputs[k].shape || all_units(*view.inputs[k].shape)) continue;
    const Sizes operand = *view.inputs[k].shape;
    if (allowed == Broadcast::equal_rank && operand.size() != result.size()) {
      return fmt::format("operand {} has a lower rank than the result", k);
    }
    if (!is_stretched(operand, result)) continue;
    if (allowed == Broadcast::none) return fmt::format("operand {} is broadcast", k);
    if (allowed == Broadcast::one_operand && ++stretched > 1) {
      return "more than one operand is broadcast";
    }
    if (allowed == Broadcast::last_axis && !all_units(operand.first(operand.size() - 1))) {
      return fmt::format("operand {} is broadcast, and is no vector along the last axis", k);
    }
  }
  return std::nullopt;
}

/// Whether the node is among those that the limit singles out by their rank or their axes.
bool is_singled_out(const Limit& limit, const NodeView& view) {
  const auto is_stacked = [](const TensorType& type) {
    return type.shape && type.shape->size() > 3 &&
           !all_units(Sizes(*type.shape).first(type.shape->size() - 3));
  };
  if (limit.stacked && std::ranges::none_of(view.inputs, is_stacked) &&
      std::ranges::none_of(view.outputs, is_stacked)) {
    return false;
  }
  if (!limit.from_rank && !limit.along) return true;
  if (view.inputs.empty() || !view.inputs[0].shape) return false;
  const std::int64_t rank = std::ssize(*view.inputs[0].shape);
  const auto is_named = [&](std::int64_t axis) {
    return view.in_memory(axis) == *limit.along + (*limit.along < 0 ? rank : 0);
  };
  return rank >= limit.from_rank.value_or(0) &&
         (!limit.along || std::ranges::any_of(view.axes, is_named));
}

Fault check(const Limit& limit, const NodeView& view) {
  if (!is_singled_out(limit, view)) return std::nullopt;
  const auto is_its_order = [&](const Perm& order) {
    return std::ranges::equal(order, view.order);
  };
  if (!limit.orders.empty() && !view.order.empty() &&
      std::ranges::none_of(limit.orders, is_its_order)) {
    return fmt::format("its order {} is not listed", fmt::join(view.order, ","));
  }
  for (std::size_t k = 0; k < view.inputs.size(); ++k) {
    if (!view.is_data(k)) continue;
    const TensorType& type = view.inputs[k];
    if (auto fault = check_dtype(limit, type.dtype)) return fault;
    if (auto fault = type.shape ? check_sizes(limit, *type.shape) : Fault{}) return fault;
  }
  for (const TensorType& type : view.outputs) {
    if (auto fault = type.shape ? check_result(limit, *type.shape) : Fault{}) return fault;
    if (auto fault = type.shape ? check_sizes(limit, *type.shape) : Fault{}) return fault;
  }
  if (!view.inputs.empty() && view.inputs[0].shape) {
    const Sizes shape = *view.inputs[0].shape;
    Axes axes;
    for (const std::int64_t axis : view.axes) axes.push_back(view.in_memory(axis));
    if (auto fault = check_first(limit, shape, view.in_memory(0))) return fault;
    if (auto fault = check_axes(limit, shape, axes)) return fault;
  }
  return check_broadcast(limit.broadcast, view);
}

}  // namespace

std::vector<std::int64_t> sorted_axes(std::span<const std::int64_t> axes, std::size_t rank) {
  std::vector<std::int64_t> result(axes.begin(), axes.end());
  for (std::int64_t& axis : result) axis += axis < 0 ? static_cast<std::int64_t>(rank) : 0;
  std::ranges::sort(result);
  return result;
}

bool has_limits(const BackendSpec& backend, std::string_view domain, std::string_view op) {
  return std::ranges::any_of(backend.limits,
                             [&](const Limit& limit) { return covers(limit, domain, op); });
}

std::optional<Violation> violation(const BackendSpec& backend, const NodeView& view) {
  std::optional<Violation> worst;
  for (const Limit& limit : backend.limits) {
    if (limit.price || !covers(limit, view.domain, view.op)) continue;
    const Fault fault = check(limit, view);
    if (!fault || (worst && worst->penalty >= limit.penalty())) continue;
    worst = {limit.penalty(), fmt::format("limit '{}': {}", limit.name, *fault)};
  }
  return worst;
}

std::optional<Violation> violation(const BackendSpec& backend, const Graph& graph, const Node& node,
                                   const OpRow* row) {
  if (!has_limits(backend, node.domain, node.op)) return std::nullopt;
  return violation(backend, ViewedNode(graph, node, row).view());
}

bool breaks(const NodeView& view, const Limit& limit) {
  return covers(limit, view.domain, view.op) && check(limit, view);
}

std::int64_t max_rank(const BackendSpec& backend, std::string_view domain, std::string_view op,
                      Penalty least) {
  std::int64_t rank = kAnyRank;
  for (const Limit& limit : backend.limits) {
    if (limit.price || limit.along || limit.stacked || limit.penalty() < least ||
        !covers(limit, domain, op))
      continue;
    rank = std::min(rank, limit.max_rank.value_or(rank));
  }
  return rank;
}

}  // namespace untwist
