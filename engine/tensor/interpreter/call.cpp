#include "engine/tensor/interpreter/call.hpp"

#include <fmt/core.h>

#include <cmath>

#include "engine/support/error.hpp"
#include "engine/tensor/number.hpp"

namespace untwist::kernels {
namespace {

Reals spread(const Tensor& tensor, const Ints& from, const Ints& to) {
  Reals numbers = to_doubles(tensor);
  if (from == to) return numbers;
  if (numbers.size() == 1) return Reals(count_of(to), numbers[0]);
  const Ints at = broadcast_offsets(from, to);
  Reals result(at.size());
  for (std::size_t i = 0; i < at.size(); ++i) result[i] = numbers[at[i]];
  return result;
}

}  // namespace

const TensorPtr& Call::operand(std::size_t k) const {
  if (!has(k)) throw InputError(fmt::format("operand {} is missing", k));
  return operands[k];
}

const Ints& Call::dims(std::size_t k, std::size_t least, std::size_t most) const {
  if (dims(k).size() < least || dims(k).size() > most) {
    throw InputError(fmt::format("operand {} cannot have rank {}", k, dims(k).size()));
  }
  return dims(k);
}

Reals Call::reals(std::size_t k, const Ints& dims, double fallback) const {
  return has(k) ? spread(*operand(k), operand(k)->dims, dims) : Reals(count_of(dims), fallback);
}

Reals Call::along(std::size_t k, const Ints& dims, std::size_t axis, double fallback) const {
  if (!has(k) || operand(k)->size() == 1) return reals(k, dims, fallback);
  Ints from = this->dims(k, 1, dims.size() - axis);
  from.resize(dims.size() - axis, 1);
  return spread(*operand(k), from, dims);
}

double Call::scalar(std::size_t k) const {
  if (operand(k)->size() != 1) throw InputError(fmt::format("operand {} must be one number", k));
  return reals(k)[0];
}

std::int64_t Call::integer(std::size_t k) const {
  scalar(k);
  return ints(k)[0];
}

std::optional<Ints> Call::parameter(const Parameter& place) const {
  if (place.input >= 0 && has(place.input)) return ints(place.input);
  if (const auto* one = node.get<std::int64_t>(place.attribute)) return Ints{*one};
  if (const auto* list = node.get<Ints>(place.attribute)) return *list;
  return place.fallback;
}

Ints Call::axes(std::size_t rank) const {
  Ints found = parameter(row.axes).value_or(count_up(0, static_cast<std::int64_t>(rank)));
  for (std::int64_t& axis : found) axis = static_cast<std::int64_t>(axis_index(axis, rank));
  for (const std::int64_t axis : found) {
    require(std::ranges::count(found, axis) == 1, "an axis is repeated");
  }
  return found;
}

std::size_t Call::axis() const {
  const auto found = parameter(row.axes);
  require(found && found->size() == 1, "the op needs one axis");
  return axis_index(found->front(), dims(0).size());
}

Ints Call::extents() const {
  auto found = parameter(row.extents);
  require(found.has_value(), "the op's list of sizes is missing");
  return std::move(*found);
}

DType Call::type() const {
  std::vector<std::optional<DType>> types(operands.size());
  for (std::size_t k = 0; k < types.size(); ++k) {
    if (has(k)) types[k] = operands[k]->dtype;
  }
  return result_type(node, row, types);
}

TensorPtr Call::result(Ints dims, const Reals& numbers) const {
  return make_tensor(type(), std::move(dims), numbers);
}

TensorPtr Call::quantized(Ints dims, Reals numbers, const Reals& zero_points) const {
  const DType dtype = type();
  const double span = std::ldexp(1.0, bit_width(dtype));
  const double least = is_signed_integer(dtype) ? -span / 2 : 0;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] =
        std::fmin(std::fmax(std::nearbyint(numbers[i]) + zero_points[i], least), least + span - 1);
  }
  return make_tensor(dtype, std::move(dims), numbers);
}

}  // namespace untwist::kernels
