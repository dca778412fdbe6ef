// Arithmetic, activations, comparisons and logic.
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

#include "engine/tensor/interpreter/call.hpp"

namespace untwist::kernels {
namespace {

/// Holds each i64 and each u64.
__extension__ using Wide = __int128;

/// The attributes of an op, in the order in which its entry names them.
struct Settings {
  double a = 0;
  double b = 0;
};

struct Setting {
  std::string_view name;
  float fallback = 0;
};

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::fmax(x, 0) + std::log1p(std::exp(-std::abs(x))); }
double unit_clamp(double x) { return std::clamp(x, 0.0, 1.0); }
double larger(double x, double y) { return std::isnan(x) || x > y ? x : y; }
double smaller(double x, double y) { return std::isnan(x) || x < y ? x : y; }

double gelu(double x, bool approximate) {
  if (!approximate) return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double modulo(double x, double y, bool truncates) {
  const double rest = std::fmod(x, y);
  if (truncates) return rest;
  if (rest == 0) return std::copysign(0.0, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

Wide quotient(Wide x, Wide y) {
  require(y != 0, "an integer is divided by 0");
  return x / y;
}

Wide times(Wide x, Wide y) { return static_cast<std::uint64_t>(x) * static_cast<std::uint64_t>(y); }

Wide integer_modulo(Wide x, Wide y, Settings s) {
  const Wide rest = x - quotient(x, y) * y;
  return s.a == 0 && rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

Wide power(Wide base, Wide exponent, Settings /*unused*/) {
  if (exponent < 0) return quotient(1, base) == 0 ? 0 : exponent % 2 == 0 ? 1 : base;
  Wide result = 1;
  for (; exponent > 0; exponent /= 2, base = times(base, base)) {
    if (exponent % 2 != 0) result = times(result, base);
  }
  return result;
}

Wide shift(Wide x, Wide y, Settings s) {
  const int places = y < 0 || y > 64 ? 64 : static_cast<int>(y);
  return s.a != 0 ? times(x, Wide{1} << places) : x >> places;
}

struct Unary {
  std::string_view name;
  double (*real)(double, Settings);
  /// Null if integers go through `real`.
  Wide (*integer)(Wide) = nullptr;
  Setting a, b;
};

using S = Settings;

template <double (*Function)(double)>
double plain(double x, S /*unused*/) {
  return Function(x);
}

// clang-format off
constexpr auto kUnary = std::to_array<Unary>({
    {"Abs", plain<std::fabs>, [](Wide x) { return x < 0 ? -x : x; }},
    {"Neg", [](double x, S) { return -x; }, [](Wide x) { return -x; }},
    {"Relu", [](double x, S) { return larger(x, 0); }, [](Wide x) { return x < 0 ? 0 : x; }},
    {"BitwiseNot", nullptr, [](Wide x) { return ~x; }},
    {"Not", nullptr, [](Wide x) { return x ^ 1; }},
    {"Sign", [](double x, S) { return x > 0 ? 1 : x < 0 ? -1 : x; }},
    {"Ceil", plain<std::ceil>}, {"Floor", plain<std::floor>}, {"Round", plain<std::nearbyint>},
    {"Exp", plain<std::exp>}, {"Expm1", plain<std::expm1>}, {"Erf", plain<std::erf>},
    {"Log", plain<std::log>}, {"Log1p", plain<std::log1p>}, {"Sqrt", plain<std::sqrt>},
    {"Sin", plain<std::sin>}, {"Cos", plain<std::cos>}, {"Tan", plain<std::tan>},
    {"Asin", plain<std::asin>}, {"Acos", plain<std::acos>}, {"Atan", plain<std::atan>},
    {"Sinh", plain<std::sinh>}, {"Cosh", plain<std::cosh>}, {"Tanh", plain<std::tanh>},
    {"Asinh", plain<std::asinh>}, {"Acosh", plain<std::acosh>}, {"Atanh", plain<std::atanh>},
    {"Sigmoid", plain<sigmoid>}, {"Softplus", plain<softplus>},
    {"Reciprocal", [](double x, S) { return 1 / x; }},
    {"Softsign", [](double x, S) { return x / (1 + std::abs(x)); }},
    {"Mish", [](double x, S) { return x * std::tanh(softplus(x)); }},
    {"HardSwish", [](double x, S) { return x * unit_clamp(x / 6 + 0.5); }},
    {"Gelu", [](double x, S s) { return gelu(x, s.a != 0); }, nullptr, {"approximate"}},
    {"Swish", [](double x, S s) { return x * sigmoid(s.a * x); }, nullptr, {"alpha", 1}},
    {"QuickGelu", [](double x, S s) { return x * sigmoid(s.a * x); }, nullptr, {"alpha", 1.702F}},
    {"LeakyRelu", [](double x, S s) { return x < 0 ? s.a * x : x; }, nullptr, {"alpha", 0.01F}},
    {"ThresholdedRelu", [](double x, S s) { return x > s.a ? x : 0; }, nullptr, {"alpha", 1}},
    {"Elu", [](double x, S s) { return x < 0 ? s.a * std::expm1(x) : x; }, nullptr, {"alpha", 1}},
    {"Celu", [](double x, S s) { return x < 0 ? s.a * std::expm1(x / s.a) : x; }, nullptr,
     {"alpha", 1}},
    {"Selu", [](double x, S s) { return s.b * (x < 0 ? s.a * std::expm1(x) : x); }, nullptr,
     {"alpha", 1.67326319F}, {"gamma", 1.05070102F}},
    {"HardSigmoid", [](double x, S s) { return unit_clamp(s.a * x + s.b); }, nullptr,
     {"alpha", 0.2F}, {"beta", 0.5F}},
    {"Shrink", [](double x, S s) { return x < -s.a ? x + s.b : x > s.a ? x - s.b : 0; }, nullptr,
     {"lambd", 0.5F}, {"bias"}},
    {"IsNaN", [](double x, S) -> double { return std::isnan(x); }},
    {"IsInf", [](double x, S s) { return !std::isinf(x) ? 0 : x > 0 ? s.a : s.b; }, nullptr,
     {"detect_positive", 1}, {"detect_negative", 1}},
});
// clang-format on

/// With more than two operands, it is applied from the left.
struct Binary {
  std::string_view name;
  double (*real)(double, double, Settings);
  Wide (*integer)(Wide, Wide, Settings) = nullptr;
  Setting a;
};

/// An op that is spelt alike for floats and integers.
template <class Function>
constexpr Binary generic(std::string_view name, Function /*unused*/) {
  return {name, [](double x, double y, S) -> double { return Function{}(x, y); },
          [](Wide x, Wide y, S) -> Wide { return Function{}(x, y); }};
}

// clang-format off
constexpr auto kBinary = std::to_array<Binary>({
    generic("Add", std::plus{}), generic("Sum", std::plus{}), generic("Mean", std::plus{}),
    generic("Sub", std::minus{}), generic("Equal", std::equal_to{}),
    generic("Less", std::less{}), generic("LessOrEqual", std::less_equal{}),
    generic("Greater", std::greater{}), generic("GreaterOrEqual", std::greater_equal{}),
    {"Mul", [](double x, double y, S) { return x * y; }, [](Wide x, Wide y, S) { return times(x, y); }},
    {"Div", [](double x, double y, S) { return x / y; },
     [](Wide x, Wide y, S) { return quotient(x, y); }},
    {"Mod", [](double x, double y, S s) { return modulo(x, y, s.a != 0); }, integer_modulo, {"fmod"}},
    {"Pow", [](double x, double y, S) { return std::pow(x, y); }, power},
    {"Max", [](double x, double y, S) { return larger(x, y); },
     [](Wide x, Wide y, S) { return x > y ? x : y; }},
    {"Min", [](double x, double y, S) { return smaller(x, y); },
     [](Wide x, Wide y, S) { return x < y ? x : y; }},
    {"PRelu", [](double x, double y, S) { return x < 0 ? x * y : x; },
     [](Wide x, Wide y, S) { return x < 0 ? times(x, y) : x; }},
    {"And", nullptr, [](Wide x, Wide y, S) { return x & y; }},
    {"Or", nullptr, [](Wide x, Wide y, S) { return x | y; }},
    {"Xor", nullptr, [](Wide x, Wide y, S) { return x ^ y; }},
    {"BitwiseAnd", nullptr, [](Wide x, Wide y, S) { return x & y; }},
    {"BitwiseOr", nullptr, [](Wide x, Wide y, S) { return x | y; }},
    {"BitwiseXor", nullptr, [](Wide x, Wide y, S) { return x ^ y; }},
    {"BitShift", nullptr, shift, {"direction"}},
    {"SwiGLU", [](double x, double y, S s) { return x * sigmoid(s.a * x) * y; }, nullptr, {"alpha", 1}},
    {"GeGLU", [](double x, double y, S s) { return gelu(x, s.a != 0) * y; }, nullptr, {"approximate"}},
});
// clang-format on

/// Of the two attributes here that are words, 1 stands for "tanh" and for "LEFT".
double read(const Node& node, const Setting& setting) {
  if (const auto* word = node.get<std::string>(setting.name)) {
    return *word == "tanh" || *word == "LEFT" ? 1 : 0;
  }
  if (const auto* number = node.get<std::int64_t>(setting.name))
    return static_cast<double>(*number);
  return float_or(node, setting.name, setting.fallback);
}

Wide widen(std::int64_t number, DType dtype) {
  return dtype == DType::u64 ? Wide{static_cast<std::uint64_t>(number)} : Wide{number};
}

Reals map_reals(const Call& call, const Unary& op, Reals numbers) {
  require(op.real != nullptr, "the op takes no floats");
  const Settings settings{read(call.node, op.a), read(call.node, op.b)};
  for (double& x : numbers) x = op.real(x, settings);
  return numbers;
}

Results unary(const Call& call) {
  const Unary& op = *find_named(kUnary, call.row.name);
  const DType dtype = call.operand(0)->dtype;
  if (is_float(dtype) || op.integer == nullptr) {
    return {call.result(call.dims(0), map_reals(call, op, call.reals(0)))};
  }
  Ints numbers = call.ints(0);
  for (std::int64_t& x : numbers) x = static_cast<std::int64_t>(op.integer(widen(x, dtype)));
  return {make_integers(dtype, call.dims(0), numbers)};
}

Ints common_dims(const Call& call) {
  Ints dims = call.dims(0);
  for (std::size_t k = 1; k < call.operands.size(); ++k) {
    if (call.has(k)) dims = broadcast_dims(dims, call.dims(k));
  }
  return dims;
}

/// Applies ops[k - 1], or the last of them, to the result so far and operand k.
TensorPtr combine(const Call& call, std::initializer_list<const Binary*> ops) {
  const Ints dims = common_dims(call);
  const bool exact =
      ops.begin()[0]->integer != nullptr &&
      std::ranges::none_of(call.operands, [](auto& x) { return x && is_float(x->dtype); });
  const DType dtype = call.operand(0)->dtype;
  Ints ints = exact ? to_ints(*broadcast_to(call.operand(0), dims)) : Ints{};
  Reals reals = exact ? Reals{} : call.reals(0, dims, 0);
  for (std::size_t k = 1; k < call.operands.size(); ++k) {
    if (!call.has(k)) continue;
    const Binary& op = *ops.begin()[std::min(k, ops.size()) - 1];
    const Settings settings{read(call.node, op.a)};
    if (exact) {
      const Ints other = to_ints(*broadcast_to(call.operand(k), dims));
      const DType other_type = call.operand(k)->dtype;
      for (std::size_t i = 0; i < ints.size(); ++i) {
        ints[i] = static_cast<std::int64_t>(
            op.integer(widen(ints[i], dtype), widen(other[i], other_type), settings));
      }
    } else {
      require(op.real != nullptr, "the op takes no floats");
      const Reals other = call.reals(k, dims, 0);
      for (std::size_t i = 0; i < reals.size(); ++i)
        reals[i] = op.real(reals[i], other[i], settings);
    }
  }
  if (call.is("Mean")) {
    for (double& x : reals) x /= static_cast<double>(call.operands.size());
  }
  return exact ? make_integers(call.type(), dims, ints) : call.result(dims, reals);
}

Results strings(const Call& call) {
  const Ints dims = common_dims(call);
  const TensorPtr right = broadcast_to(call.operand(1), dims);
  Tensor left{DType::string, dims, {}, {}, broadcast_to(call.operand(0), dims)->strings};
  require(call.operand(0)->dtype == DType::string && right->dtype == DType::string,
          "both operands must be strings");
  Ints equal(right->size());
  for (std::size_t i = 0; i < equal.size(); ++i) {
    equal[i] = left.strings[i] == right->strings[i] ? 1 : 0;
    left.strings[i] += right->strings[i];
  }
  if (call.is("Equal")) return {make_integers(DType::boolean, dims, equal)};
  return {std::make_shared<const Tensor>(std::move(left))};
}

Results binary(const Call& call) {
  if (call.is("Equal") && call.operand(0)->dtype == DType::string) return strings(call);
  const bool is_variadic = call.is("Sum") || call.is("Mean") || call.is("Max") || call.is("Min");
  require(is_variadic || (call.operands.size() == 2 && call.has(1)), "the op takes two operands");
  return {combine(call, {find_named(kBinary, call.row.name)})};
}

Results clip(const Call& call) {
  Results operands(call.operands.begin(), call.operands.end());
  operands.resize(3);
  for (const std::size_t k : {1, 2}) {
    if (const auto* bound = call.node.get<float>(k == 1 ? "min" : "max")) {
      operands[k] = make_tensor(DType::f32, {}, Reals{*bound});
    }
    if (operands[k]) operands[k] = reshaped(*operands[k], {});
  }
  return {combine({call.node, call.row, operands},
                  {find_named(kBinary, "Max"), find_named(kBinary, "Min")})};
}

Results where(const Call& call) {
  const Ints dims = common_dims(call);
  const Ints condition = to_ints(*broadcast_to(call.operand(0), dims));
  Ints at = broadcast_offsets(call.dims(1), dims);
  const Ints other = broadcast_offsets(call.dims(2), dims);
  const std::int64_t skip = call.operand(1)->size();
  for (std::size_t i = 0; i < at.size(); ++i) {
    if (condition[i] == 0) at[i] = skip + other[i];
  }
  return {take(*pooled(*call.operand(1), *call.operand(2)), dims, at)};
}

Results dropout(const Call& call) {
  require(!call.has(2) || call.scalar(2) == 0 || (call.has(1) && call.scalar(1) == 0),
          "the result is random in training");
  return {call.operand(0),
          make_integers(DType::boolean, call.dims(0), Ints(call.operand(0)->size(), 1))};
}

Results biased_gelu(const Call& call) {
  Reals numbers = call.reals(0);
  const Reals bias = call.reals(1, call.dims(0), 0);
  const bool approximate = call.is("FastGelu");
  for (std::size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = gelu(numbers[i] + bias[i], approximate);
  return {call.result(call.dims(0), numbers)};
}

/// Each data operand is followed by its scale and zero point, and the result's come last.
Results quantized_op(const Call& call) {
  const std::string_view name = std::string_view(call.row.name).substr(sizeof "QLinear" - 1);
  const Binary* op = find_named(kBinary, name);
  const Ints dims = op == nullptr ? call.dims(0) : broadcast_dims(call.dims(0), call.dims(3));
  const auto dequantized = [&](std::size_t k) {
    Reals numbers = call.reals(k, dims, 0);
    const double zero = call.has(k + 2) ? call.scalar(k + 2) : 0;
    const double scale = call.scalar(k + 1);
    for (double& x : numbers) x = (x - zero) * scale;
    return numbers;
  };
  Reals numbers = dequantized(0);
  if (op == nullptr) {
    numbers = map_reals(call, *find_named(kUnary, name), std::move(numbers));
  } else {
    const Reals other = dequantized(3);
    for (std::size_t i = 0; i < numbers.size(); ++i)
      numbers[i] = op->real(numbers[i], other[i], {});
  }
  const std::size_t last = op == nullptr ? 3 : 6;
  const double scale = call.scalar(last);
  for (double& x : numbers) x /= scale;
  return {call.quantized(dims, std::move(numbers), call.reals(last + 1, dims, 0))};
}

constexpr auto kOthers = std::to_array<NamedKernel>({
    {"Clip", clip},
    {"Where", where},
    {"Dropout", dropout},
    {"StringConcat", strings},
    {"BiasGelu", biased_gelu},
    {"FastGelu", biased_gelu},
    {"QLinearAdd", quantized_op},
    {"QLinearMul", quantized_op},
    {"QLinearSigmoid", quantized_op},
    {"QLinearLeakyRelu", quantized_op},
});

}  // namespace

Kernel elementwise_kernel(std::string_view op) {
  if (find_named(kBinary, op) != nullptr) return binary;
  if (find_named(kUnary, op) != nullptr) return unary;
  const auto* other = find_named(kOthers, op);
  return other == nullptr ? nullptr : other->kernel;
}

}  // namespace untwist::kernels
