// Element types and tensor data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace untwist {

/// Numbered as in ONNX. A number that is newer than this list is carried along, with 0 bits.
enum class DType : std::uint8_t {
  // clang-format off
  unknown, f32, u8, i8, u16, i16, i32, i64, string, boolean, f16, f64, u32, u64, c64, c128, bf16,
  f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, u4, i4, f4e2m1, f8e8m0, u2, i2, f6e2m3, f6e3m2,
  // clang-format on
};

/// The bits of one element; 0 for strings and unknown types.
int bit_width(DType dtype);
bool is_float(DType dtype);
bool is_integer(DType dtype);
inline bool is_numeric(DType dtype) { return is_float(dtype) || is_integer(dtype); }
/// "f32", "bool".
std::string_view dtype_name(DType dtype);
std::optional<DType> parse_dtype(std::string_view name);

/// Axis k of a permuted tensor is axis perm[k] of the original, as in ONNX's Transpose.
using Perm = std::vector<std::int64_t>;

/// Where a tensor came from in a file. The format's reader defines it, and its writer reads it.
struct TensorOrigin;

/// Immutable dense data: row-major, little-endian, and packed where an element is under 8 bits.
struct Tensor {
  DType dtype = DType::unknown;
  std::vector<std::int64_t> dims;
  /// May point into a mapped file, at any alignment. Empty for strings.
  std::span<const std::byte> bytes;
  /// Keeps `bytes` alive.
  std::shared_ptr<const void> owner;
  std::vector<std::string> strings;
  /// Null for data that untwist made.
  std::shared_ptr<const TensorOrigin> origin;

  std::int64_t size() const;
};

using TensorPtr = std::shared_ptr<const Tensor>;

TensorPtr make_tensor(DType dtype, std::vector<std::int64_t> dims, std::vector<std::byte> bytes);
/// Converts each number to `dtype`.
TensorPtr make_tensor(DType dtype, std::vector<std::int64_t> dims, std::span<const double> numbers);
/// Converts each integer to `dtype`; one past the range of an integer type wraps.
TensorPtr make_integers(DType dtype, std::vector<std::int64_t> dims,
                        std::span<const std::int64_t> numbers);
/// A rank-1 i64 tensor.
TensorPtr make_ints(std::span<const std::int64_t> numbers);

/// Throws InputError if the tensor has less data than its sizes call for.
void require_complete(const Tensor& tensor);

/// The elements of an integer or boolean tensor.
std::vector<std::int64_t> to_ints(const Tensor& tensor);
/// The elements of any real-valued tensor.
std::vector<double> to_doubles(const Tensor& tensor);

/// Views `tensor` as `factors`, permutes those, and views the result as `dims`. Shares the data
/// where no element moves. Works for every type with a known width, and for strings.
TensorPtr rearrange(const Tensor& tensor, std::span<const std::int64_t> factors,
                    std::span<const std::int64_t> perm, std::vector<std::int64_t> dims);

}  // namespace untwist
