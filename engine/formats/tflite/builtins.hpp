// The builtin ops that untwist understands, and their forms in a file and in a graph.
//
// In a graph each is an op of the domain "tflite", with a row in engine/tensor/tflite.ops. Its
// options, and its operands that list axes or sizes, are attributes, spelt as its kind of op wants
// them. So MEAN(x, [1, 2]) is tflite.MEAN(x, axes=[1,2], keepdims=0). TRANSPOSE and the views are
// the standard's own Transpose, Reshape, Squeeze and Unsqueeze.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/formats/tflite/table.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist::tflite {

inline constexpr std::string_view kDomain = "tflite";
/// For custom ops, by their own names.
inline constexpr std::string_view kCustomDomain = "tflite.custom";
/// For a node that has a row by its name, but something which that row does not cover.
inline constexpr std::string_view kOpaqueDomain = "tflite.opaque";
/// A STRIDED_SLICE with a step other than 1. It has a name of its own, as NPUs take it along few
/// axes.
inline constexpr std::string_view kSteppedSlice = "STEPPED_SLICE";

/// How an op's attributes differ from its options. forms.hpp has both directions of each.
enum class Form : std::uint8_t {
  // clang-format off
  plain, converts, select, shape, transpose, reshape, squeeze, expand_dims, conv, depthwise,
  conv_transpose, conv_3d, pool, resize, dense, matmul, pack, split_sizes, slice, strided_slice, pad,
  reduce, drops_axis, reverse, broadcast, gather, blocks,
  // clang-format on
};

struct Builtin {
  std::string_view name;
  Form form = Form::plain;
  /// A word for each operand in a file: its place among the node's, or the attribute that holds its
  /// elements. The last may end in "?" if it can be left out, and "*" stands for any number.
  std::string_view operands;
  /// Its type in the union of options, and a name for each field. ":f" marks a float.
  int options = 0;
  std::string_view fields;
  /// "i8=2 rank5=4@2.3.0": on int8 it needs version 2, and from rank 5 on version 4, which came
  /// with that release of the runtime.
  std::string_view versions;
};

/// Null for an op that is not understood.
const Builtin* find_builtin(std::string_view name);

struct Version {
  std::int64_t number = 1;
  /// Empty where it is of no concern: an op keeps the types that the input has for it.
  std::string_view release;
};
Version version_for(const Builtin& builtin, DType dtype, std::size_t rank);

/// Gives `node` an attribute for each option. False if the operator has one that is not understood.
bool read_options(const Builtin& builtin, const Table& op, Node& node);
/// The reverse.
void write_options(const Builtin& builtin, const Node& node, Table& op);

/// One word of Builtin::operands.
struct Operand {
  /// -1 for an attribute.
  int input = -1;
  std::string_view attribute;
};
/// For an operator with `count` operands. Nothing if the op takes another number.
std::optional<std::vector<Operand>> operands_of(const Builtin& builtin, std::size_t count);

/// The input of a node that holds the per-channel scales of its input `k`. Their zero points, if
/// they differ, come next.
inline std::size_t parameter_place(const Builtin& builtin, std::size_t k) {
  return builtin.form == Form::converts ? 1 : 2 * k + 1;
}

}  // namespace untwist::tflite
