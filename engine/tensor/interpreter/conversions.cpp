// Casts and quantisation.
#include <array>
#include <cmath>

#include "engine/tensor/interpreter/call.hpp"
#include "engine/tensor/number.hpp"

namespace untwist::kernels {
namespace {

double rounded(DType dtype, double number) {
  if (dtype == DType::f32) return static_cast<float>(number);
  return is_float(dtype) ? decode_number(dtype, encode_number(dtype, number)) : number;
}

/// The result, heeding the attributes that say how to reach a narrow float.
TensorPtr converted(const Call& call, Reals numbers) {
  const DType to = call.type();
  const std::string_view mode = string_or(call.node, "round_mode", "up");
  if (to == DType::f8e8m0 && mode != "up") {
    for (double& x : numbers) x = std::exp2(std::floor(std::log2(mode == "down" ? x : x * 4 / 3)));
  }
  if (call.node.int_or("saturate", 1) != 0 || bit_width(to) != 8 || !is_float(to)) {
    return call.result(call.dims(0), numbers);
  }
  std::vector<std::byte> bytes;
  for (const double x : numbers) bytes.push_back(std::byte(encode_number(to, x, false)));
  return make_tensor(to, call.dims(0), std::move(bytes));
}

Results cast(const Call& call) {
  const DType from = call.operand(0)->dtype;
  const DType to = call.type();
  if (from == to) return {call.operand(0)};
  // An i64 would be rounded twice on its way to f32 through a double.
  if (is_float(from) || (is_float(to) && (from != DType::i64 || to != DType::f32))) {
    return {converted(call, call.reals(0))};
  }
  return {make_integers(to, call.dims(0), call.ints(0))};
}

Results bit_cast(const Call& call) {
  const Tensor& data = *call.operand(0);
  require(bit_width(data.dtype) != 0 && bit_width(data.dtype) == bit_width(call.type()),
          "the types differ in width");
  return {std::make_shared<const Tensor>(Tensor{call.type(), data.dims, data.bytes, data.owner})};
}

/// A scale or a zero point for each element of the data.
Reals per_element(const Call& call, std::size_t k) {
  const Ints& dims = call.dims(0);
  if (!call.has(k) || call.operand(k)->size() == 1) return call.reals(k, dims, 0);
  const std::size_t axis = call.axis();
  const std::int64_t block = call.node.int_or("block_size", 0);
  if (block <= 0) {
    call.dims(k, 1, 1);
    return call.along(k, dims, axis, 0);
  }
  Ints blocks = dims;
  blocks[axis] = range_length(0, dims[axis], block);
  require(call.dims(k) == blocks, "there must be one scale and zero point for each block");
  Grid grid = whole_grid(dims);
  for (std::int64_t& position : grid[axis]) position /= block;
  return to_doubles(*take(*call.operand(k), grid));
}

Results quantize(const Call& call) {
  const DType given = numbered_type(call.node.int_or("precision", 0));
  DType precision = given == DType::unknown ? call.operand(1)->dtype : given;
  if (bit_width(precision) < 16) precision = DType::f32;
  Reals numbers = call.reals(0);
  const Reals scales = per_element(call, 1);
  const Reals zeros = per_element(call, 2);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = rounded(precision, rounded(precision, numbers[i]) / rounded(precision, scales[i]));
  }
  if (!is_float(call.type())) return {call.quantized(call.dims(0), std::move(numbers), zeros)};
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] += zeros[i];
  return {converted(call, std::move(numbers))};
}

Results dequantize(const Call& call) {
  Reals numbers = call.reals(0);
  const Reals scales = per_element(call, 1);
  const Reals zeros = per_element(call, 2);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = static_cast<float>(numbers[i] - zeros[i]) * scales[i];
  }
  return {call.result(call.dims(0), numbers)};
}

Results dynamic_quantize(const Call& call) {
  const auto f32 = [](double number) { return rounded(DType::f32, number); };
  Reals numbers = call.reals(0);
  double least = 0;
  double most = 0;
  for (const double x : numbers) {
    least = std::min(least, x);
    most = std::max(most, x);
  }
  const double scale = most == least ? 1 : f32(f32(most - least) / 255);
  const TensorPtr zero = call.quantized({}, {f32(-least / scale)}, {0});
  for (double& x : numbers) x = f32(x / scale);
  const Reals zeros(numbers.size(), to_doubles(*zero)[0]);
  return {call.quantized(call.dims(0), std::move(numbers), zeros),
          make_tensor(DType::f32, {}, Reals{scale}), zero};
}

constexpr auto kConversionKernels = std::to_array<NamedKernel>({
    {"Cast", cast},
    {"CastLike", cast},
    {"BitCast", bit_cast},
    {"QuantizeLinear", quantize},
    {"DequantizeLinear", dequantize},
    {"DynamicQuantizeLinear", dynamic_quantize},
});

}  // namespace

std::span<const NamedKernel> conversion_kernels() { return kConversionKernels; }

}  // namespace untwist::kernels
