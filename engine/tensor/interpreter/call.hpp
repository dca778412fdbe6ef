// One node, as a kernel sees it. Kernels compute floats in double and round once, and integers
// exactly.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/tensor/interpreter/indexing.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist::kernels {

using Reals = std::vector<double>;
using Results = std::vector<TensorPtr>;

struct Call {
  const Node& node;
  /// Names the op to run, which is not the node's own if that has an equivalent.
  const OpRow& row;
  /// In the standard layout; null where one is left out.
  std::span<const TensorPtr> operands;

  bool is(std::string_view op) const { return row.name == op; }
  bool has(std::size_t k) const { return k < operands.size() && operands[k] != nullptr; }
  /// Throws InputError if it is left out.
  const TensorPtr& operand(std::size_t k) const;
  const Ints& dims(std::size_t k) const { return operand(k)->dims; }
  /// Throws InputError unless the rank is from `least` to `most`.
  const Ints& dims(std::size_t k, std::size_t least, std::size_t most = SIZE_MAX) const;
  Ints ints(std::size_t k) const { return to_ints(*operand(k)); }
  Reals reals(std::size_t k) const { return to_doubles(*operand(k)); }
  /// The operand, broadcast to `dims`; `fallback` throughout if it is left out.
  Reals reals(std::size_t k, const Ints& dims, double fallback) const;
  /// The same for a scalar, or a vector that lies along `axis`.
  Reals along(std::size_t k, const Ints& dims, std::size_t axis, double fallback) const;
  /// The operand's one element.
  double scalar(std::size_t k) const;
  std::int64_t integer(std::size_t k) const;

  std::optional<Ints> parameter(const Parameter& place) const;
  /// The row's `axes`, none negative, for a tensor of rank `rank`; every axis if there are none.
  Ints axes(std::size_t rank) const;
  /// The row's one axis of operand 0.
  std::size_t axis() const;
  Ints extents() const;

  /// The type of the first result.
  DType type() const;
  TensorPtr result(Ints dims, const Reals& numbers) const;
  /// Rounds to the result's type after adding the zero point, and saturates.
  TensorPtr quantized(Ints dims, Reals numbers, const Reals& zero_points) const;
};

/// Gives at least the results that the node names.
using Kernel = Results (*)(const Call&);

struct NamedKernel {
  std::string_view name;
  Kernel kernel;
};

/// The entry with this name, or null.
template <class Entries>
const auto* find_named(const Entries& entries, std::string_view name) {
  const auto found = std::ranges::find_if(entries, [&](auto& entry) { return entry.name == name; });
  return found == entries.end() ? nullptr : &*found;
}

/// Each gives null for an op that its file does not hold.
Kernel elementwise_kernel(std::string_view op);
Kernel reduction_kernel(std::string_view op);
std::span<const NamedKernel> conversion_kernels();
std::span<const NamedKernel> movement_kernels();
std::span<const NamedKernel> product_kernels();
std::span<const NamedKernel> window_kernels();
std::span<const NamedKernel> sampling_kernels();

}  // namespace untwist::kernels
