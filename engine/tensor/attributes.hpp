// What ONNX's attributes mean, where inference and the interpreter both need it. A function here
// throws InputError for attributes that make no sense; its caller adds the node's name.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/graph.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist {

/// The opset from which Gemm takes a left side of any rank.
inline constexpr std::int64_t kGemmOfAnyRank = 29;

using Ints = std::vector<std::int64_t>;

/// Throws InputError with `complaint` unless `holds`.
void require(bool holds, std::string_view complaint);

/// The number of operands, without those that are left out at the end.
inline int given_operands(const Node& node) {
  auto count = static_cast<int>(node.inputs.size());
  while (count > 0 && node.inputs[count - 1] == kNoValue) --count;
  return count;
}

float float_or(const Node& node, std::string_view attribute, float fallback);
std::string_view string_or(const Node& node, std::string_view attribute, std::string_view fallback);
Ints ints_or(const Node& node, std::string_view attribute, Ints fallback);
/// Entry `k` of a list of integers.
std::int64_t entry_or_zero(const Node& node, std::string_view attribute, std::size_t k);

/// `axis` of a tensor of rank `rank`, counted from the front.
std::size_t axis_index(std::int64_t axis, std::size_t rank);
/// first, first + 1, ..., end - 1.
Ints count_up(std::int64_t first, std::int64_t end);
/// A Transpose's `perm`, or its default. Nothing unless it is a permutation of `rank` axes.
std::optional<Perm> fitting_perm(const Node& node, std::size_t rank);
/// The same, but throws where that gives nothing.
Perm transpose_perm(const Node& node, std::size_t rank);
/// The first axis that a Shape node reads, and the one after its last.
std::pair<std::size_t, std::size_t> shape_range(const Node& node, std::size_t rank);

/// The type that ONNX numbers so; unknown if there is none.
DType numbered_type(std::int64_t number);
/// The type of the first result, as the row gives it. `operands` has no entry where none is given.
DType result_type(const Node& node, const OpRow& row,
                  std::span<const std::optional<DType>> operands);
/// The first operand that has the role.
std::size_t operand_with(const OpRow& row, Role role);

/// The elements that a Slice takes of one axis.
struct SliceRange {
  std::int64_t first;
  std::int64_t count;
};
SliceRange slice_range(std::int64_t size, std::int64_t start, std::int64_t end, std::int64_t step);
/// The sizes of a Split that gives none: equal, but for a smaller last one.
Ints even_parts(std::int64_t size, std::size_t parts);
/// The length of a Range of integers.
std::int64_t range_length(std::int64_t start, std::int64_t limit, std::int64_t delta);
/// The one scale of a Resize that keeps the aspect ratio; nothing for one that stretches.
std::optional<double> common_scale(const Node& node, const Ints& from, const Ints& to);

/// One spatial axis of a convolution or a pool.
struct Window {
  enum class Padding : std::uint8_t { given, same_upper, same_lower };

  std::int64_t kernel, stride, dilation, before, after, output_padding;
  Padding padding;
  bool ceil_mode;

  /// The distance that one window covers.
  std::int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// The result's size is floor((size + slack()) / stride).
  std::int64_t slack() const;
  /// A transposed convolution's full size is size * stride + growth(), before padding is cut.
  std::int64_t growth() const { return reach() - stride + output_padding; }
};
std::vector<Window> read_windows(const Node& node, const Ints& kernel);

/// Whether a ConvTranspose's `output_shape` is smaller than its input along some axis.
bool crops_its_input(const Node& node, const Shape& input);

/// An Einsum's equation, with each axis of an ellipsis given a label of its own.
struct Einsum {
  static constexpr std::size_t kLetters = 128;
  std::vector<Ints> operands;
  Ints result;
  /// Every label is less than this.
  std::size_t labels = kLetters;
};
Einsum read_einsum(const Node& node, std::span<const std::size_t> ranks);

}  // namespace untwist
