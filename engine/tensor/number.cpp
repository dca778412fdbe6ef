#include "engine/tensor/number.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace untwist {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor data is read in place");

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Which bit patterns of a small float are not finite.
enum class Specials : std::uint8_t { ieee, nan_is_all_ones, nan_is_negative_zero, none };

struct SmallFloat {
  int exponent_bits;
  int fraction_bits;
  int bias;
  Specials specials;

  std::uint64_t sign() const { return std::uint64_t{1} << (exponent_bits + fraction_bits); }
  std::uint64_t one() const { return std::uint64_t{1} << fraction_bits; }
  std::uint64_t largest() const {
    if (specials == Specials::ieee) return sign() - one() - 1;
    return sign() - (specials == Specials::nan_is_all_ones ? 2 : 1);
  }
  std::uint64_t nan() const {
    if (specials == Specials::ieee) return sign() - one() / 2;
    return specials == Specials::nan_is_all_ones ? sign() - 1 : sign();
  }
};

SmallFloat small_float(DType dtype) {
  switch (dtype) {
    case DType::f16: return {5, 10, 15, Specials::ieee};
    case DType::bf16: return {8, 7, 127, Specials::ieee};
    case DType::f8e4m3fn: return {4, 3, 7, Specials::nan_is_all_ones};
    case DType::f8e4m3fnuz: return {4, 3, 8, Specials::nan_is_negative_zero};
    case DType::f8e5m2: return {5, 2, 15, Specials::ieee};
    case DType::f8e5m2fnuz: return {5, 2, 16, Specials::nan_is_negative_zero};
    case DType::f6e2m3: return {2, 3, 1, Specials::none};
    case DType::f6e3m2: return {3, 2, 3, Specials::none};
    default: return {2, 1, 1, Specials::none};
  }
}

double decode_small(const SmallFloat& format, std::uint64_t bits) {
  if (format.specials == Specials::nan_is_negative_zero && bits == format.sign()) return kNan;
  const double sign = (bits & format.sign()) != 0 ? -1 : 1;
  const std::uint64_t magnitude = bits & (format.sign() - 1);
  const std::uint64_t fraction = magnitude & (format.one() - 1);
  if (magnitude > format.largest()) return fraction == 0 ? sign * kInfinity : kNan;
  const int exponent = static_cast<int>(magnitude >> format.fraction_bits);
  const std::uint64_t digits = exponent == 0 ? fraction : fraction | format.one();
  return sign * std::ldexp(digits, std::max(exponent, 1) - format.bias - format.fraction_bits);
}

std::uint64_t encode_small(const SmallFloat& format, double number, bool saturate) {
  if (std::isnan(number)) return format.nan();
  const std::uint64_t sign = std::signbit(number) ? format.sign() : 0;
  std::uint64_t magnitude = format.sign();
  if (std::isfinite(number)) {
    const int least = 1 - format.bias;
    const int exponent = number == 0 ? least : std::max(std::ilogb(number), least);
    // A fraction that rounds up to 2 carries into the exponent.
    magnitude = (exponent - least) * format.one() +
                std::llrint(std::ldexp(std::abs(number), format.fraction_bits - exponent));
  }
  if (magnitude > format.largest()) {
    if (saturate || format.specials == Specials::none) return sign | format.largest();
    return sign | (format.specials == Specials::ieee ? format.largest() + 1 : format.nan());
  }
  if (magnitude == 0 && format.specials == Specials::nan_is_negative_zero) return 0;
  return sign | magnitude;
}

/// Rounds up, as Cast does by default.
std::uint64_t encode_power_of_two(double number, bool saturate) {
  if (std::isnan(number)) return 255;
  const double biased = std::ceil(std::log2(std::abs(number))) + 127;
  if (!saturate && (biased < 0 || biased > 254)) return 255;
  return static_cast<std::uint64_t>(std::clamp(biased, 0.0, 254.0));
}

std::uint64_t truncate(double number) {
  if (number >= 0x1p63 && number < 0x1p64) return static_cast<std::uint64_t>(number);
  if (number >= -0x1p63 && number < 0x1p63) return static_cast<std::int64_t>(number);
  return std::uint64_t{1} << 63;
}

std::uint64_t low_bits(std::uint64_t bits, int width) {
  return width >= 64 ? bits : bits & ((std::uint64_t{1} << width) - 1);
}

}  // namespace

bool is_real(DType dtype) { return is_numeric(dtype) || dtype == DType::boolean; }

bool is_signed_integer(DType dtype) { return is_integer(dtype) && dtype_name(dtype)[0] == 'i'; }

std::uint64_t load_bits(const std::byte* data, int width, std::size_t index) {
  const std::size_t first = index * width;
  std::uint64_t bits = 0;
  std::memcpy(&bits, data + first / 8, (first % 8 + width + 7) / 8);
  return low_bits(bits >> first % 8, width);
}

void store_bits(std::byte* data, int width, std::size_t index, std::uint64_t bits) {
  const std::size_t first = index * width;
  bits = low_bits(bits, width) << first % 8;
  for (std::byte* at = data + first / 8; bits != 0; bits >>= 8) *at++ |= std::byte(bits & 255);
}

std::int64_t decode_integer(DType dtype, std::uint64_t bits) {
  const int width = bit_width(dtype);
  if (dtype == DType::boolean) return bits != 0 ? 1 : 0;
  if (!is_signed_integer(dtype)) return static_cast<std::int64_t>(low_bits(bits, width));
  return static_cast<std::int64_t>(bits << (64 - width)) >> (64 - width);
}

double decode_number(DType dtype, std::uint64_t bits) {
  switch (dtype) {
    case DType::f32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case DType::f64: return std::bit_cast<double>(bits);
    case DType::u64: return static_cast<double>(bits);
    case DType::f8e8m0: return bits == 255 ? kNan : std::ldexp(1.0, static_cast<int>(bits) - 127);
    default: break;
  }
  if (is_float(dtype)) return decode_small(small_float(dtype), bits);
  return static_cast<double>(decode_integer(dtype, bits));
}

std::uint64_t encode_number(DType dtype, double number, bool saturate) {
  switch (dtype) {
    case DType::f32: return std::bit_cast<std::uint32_t>(static_cast<float>(number));
    case DType::f64: return std::bit_cast<std::uint64_t>(number);
    case DType::boolean: return number != 0 ? 1 : 0;
    case DType::f8e8m0: return encode_power_of_two(number, saturate);
    default: break;
  }
  if (!is_float(dtype)) return low_bits(truncate(number), bit_width(dtype));
  return encode_small(small_float(dtype), number, saturate && bit_width(dtype) <= 8);
}

}  // namespace untwist
