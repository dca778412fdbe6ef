// A constant that the optimiser works out replaces one that the runtime would have. So it may be
// worked out only where all runtimes agree with the interpreter.
#include <algorithm>
#include <cmath>

#include "engine/support/error.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"

namespace untwist {
namespace {

/// Each name of `names` is between spaces.
bool is_named_in(const Node& node, std::string_view names) {
  return names.find(" " + node.op + " ") != std::string_view::npos;
}

bool only_copies(const Node& node) {
  const auto* mode = node.get<std::string>("mode");
  return (node.op == "Pad" && (mode == nullptr || *mode == "constant")) ||
         is_named_in(node,
                     " Transpose Reshape Flatten Squeeze Unsqueeze Identity Concat Split Slice "
                     "Tile Expand ConstantOfShape Gather GatherElements GatherND Where Trilu "
                     "DepthToSpace SpaceToDepth Shape Size ");
}

bool is_cast(const Node& node) { return node.op == "Cast" || node.op == "CastLike"; }

/// Runtimes differ in how they round to a narrow type, and in what they make of a number that is
/// out of range. Some also skip a narrow float on the way to a wider one.
bool casts_alike(const Tensor& from, const Tensor& to) {
  if (to.dtype == DType::boolean || (is_float(to.dtype) && bit_width(to.dtype) >= 32)) return true;
  const bool truncates = is_integer(to.dtype) && bit_width(to.dtype) >= 8;
  return std::ranges::equal(to_doubles(from), to_doubles(to), [&](double given, double cast) {
    return cast == (truncates ? std::trunc(given) : given);
  });
}

bool has_nan(const TensorPtr& tensor) {
  return tensor && is_float(tensor->dtype) &&
         std::ranges::any_of(to_doubles(*tensor), [](double x) { return std::isnan(x); });
}

}  // namespace

bool may_fold(const Node& node, std::span<const DType> types, bool to_the_bit) {
  if (!node.domain.empty()) return false;
  if (only_copies(node) || is_cast(node)) return true;
  // Runtimes may keep narrower floats in f32 from one op to the next.
  const auto is_narrow = [](DType dtype) { return is_float(dtype) && bit_width(dtype) < 32; };
  if (std::ranges::any_of(types, is_narrow)) return false;
  if (is_named_in(node, " MatMul Gemm Einsum ")) return !to_the_bit;
  return is_named_in(node,
                     " Add Sub Mul Div Neg Abs Floor Ceil Round Min Max Relu Clip Equal Less "
                     "Greater LessOrEqual GreaterOrEqual ") ||
         (std::ranges::none_of(types, is_float) &&
          is_named_in(node,
                      " Mod Sign Not And Or Xor BitwiseNot BitwiseAnd BitwiseOr BitwiseXor Range "
                      "CumSum ReduceSum ReduceProd ReduceMin ReduceMax ArgMin ArgMax ScatterND "));
}

std::vector<TensorPtr> fold(const Node& node, std::span<const TensorPtr> operands,
                            const std::vector<Opset>& opsets, const OpTable& table) try {
  std::vector<TensorPtr> results = evaluate(node, operands, opsets, table);
  const bool is_alike = is_cast(node)
                            ? casts_alike(*operands[0], *results[0])
                            : only_copies(node) || std::ranges::none_of(operands, has_nan);
  if (!is_alike) return {};
  return results;
} catch (const InputError&) {
  return {};  // An overflow, a division by 0: what a runtime makes of that is its own affair.
}

}  // namespace untwist
