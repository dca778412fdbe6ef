// What an ordinary rule over ONNX ops is written with: operand counts, lists, shapes and
// attributes. docs/tensor-rules.md describes each function.
#pragma once

#include "engine/tensor/schemas.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::rules {

/// The tensor operands that a node of this row may have, at any opset. A list of axes or sizes is
/// one only where it is not known until run time. Any number, where the table does not tell.
OperandCount tensor_operand_count(const OpRow& row);

/// The function `moved`: the operand itself for an identity, and else a permute of it.
std::optional<rewrite::Value> moved(TensorEGraph& tensors, ClassId operand, AttrId move);

/// Call it once the graph is imported. It calls the two below.
void declare_vocabulary(TensorEGraph& tensors);
void declare_data_functions(TensorEGraph& tensors);
void declare_layout_functions(TensorEGraph& tensors);

}  // namespace untwist::rules
