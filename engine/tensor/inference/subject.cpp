#include "engine/tensor/inference/subject.hpp"

#include <fmt/core.h>

#include "engine/support/error.hpp"
#include "engine/tensor/number.hpp"

namespace untwist::inference {

GraphValue& Subject::operand(std::size_t k) const {
  if (!has(k)) throw InputError(fmt::format("operand {} is missing", k));
  return graph.values[node.inputs[k]];
}

const Shape* Subject::shape(std::size_t k) const {
  const auto& known = operand(k).type.shape;
  return known ? &*known : nullptr;
}

const Shape& Subject::shape(std::size_t k, std::size_t rank) const {
  auto& known = operand(k).type.shape;
  if (!known) {
    Shape made(rank, kUnknown);
    sizes.settle(made);
    known = std::move(made);
  }
  if (known->size() != rank) {
    throw InputError(fmt::format("operand {} has rank {}, not {}", k, known->size(), rank));
  }
  return *known;
}

const Elements* Subject::elements(std::size_t k) const {
  return has(k) && operand(k).elements ? &*operand(k).elements : nullptr;
}

std::optional<Ints> Subject::ints(std::size_t k) const {
  const Elements* known = elements(k);
  return known == nullptr ? std::nullopt : static_ints(*known);
}

TensorPtr Subject::data(std::size_t k) const {
  if (!length(k)) return nullptr;
  const GraphValue& value = operand(k);
  if (value.constant) return is_real(value.type.dtype) ? value.constant : nullptr;
  if (floats[node.inputs[k]]) return floats[node.inputs[k]];
  const auto numbers = ints(k);
  if (!numbers) return nullptr;
  return make_integers(value.type.dtype, *static_ints(*value.type.shape), *numbers);
}

std::optional<std::size_t> Subject::length(std::size_t k) const {
  return has(k) ? small_count(operand(k).type.shape) : std::nullopt;
}

std::optional<Shape> Subject::as_shape(std::size_t k) const {
  const auto rank = length(k);
  if (!rank) return {};
  Shape result(*rank, kUnknown);
  if (const Elements* known = elements(k)) {
    for (std::size_t axis = 0; axis < *rank; ++axis) result[axis] = sizes.as_size((*known)[axis]);
  }
  return result;
}

std::optional<Ints> Subject::axes() const {
  auto found = working_axes(graph, node, row);
  if (found || shape(0) == nullptr) return found;
  for (const Dim& axis : read_parameter(graph, node, row.axes).value_or(Elements{})) {
    if (axis.is_static()) axis_index(axis.coefficient(), shape(0)->size());
  }
  return {};
}

void Subject::set(std::size_t k, Shape shape) const {
  if (k < results.size()) results[k].shape = std::move(shape);
}

void Subject::set(std::size_t k, DType dtype) const {
  if (k < results.size()) results[k].dtype = dtype;
}

void Subject::copy_shape(std::size_t k, std::size_t from) const {
  if (k < results.size()) results[k].shape = operand(from).type.shape;
}

std::optional<Ints> static_ints(std::span<const Dim> dims) {
  if (!is_static(dims)) return {};
  return static_sizes(dims);
}

std::optional<std::size_t> small_count(const std::optional<Shape>& shape) {
  if (!shape) return {};
  std::int64_t count = 1;
  for (const Dim& dim : *shape) {
    if (!dim.is_static() || dim.coefficient() < 0 || dim.coefficient() > kMaxElements) return {};
    count *= dim.coefficient();
    if (count > kMaxElements) return {};
  }
  return count;
}

}  // namespace untwist::inference
