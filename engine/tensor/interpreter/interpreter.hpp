// The reference interpreter: plain, and independent of the rules, so that it can check them.
#pragma once

#include <span>
#include <vector>

#include "engine/tensor/graph.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist {

/// Whether evaluate() has a kernel for the node's op.
bool can_evaluate(const Node& node, const std::vector<Opset>& opsets, const OpTable& table);

/// Runs one node that has no bodies, in its layout. An operand that is left out is null.
/// Throws InputError if the op has no kernel or the operands do not fit it.
std::vector<TensorPtr> evaluate(const Node& node, std::span<const TensorPtr> operands,
                                const std::vector<Opset>& opsets, const OpTable& table);

/// Whether every runtime computes this op alike, on operands and results of these types. Unless
/// `to_the_bit`, they may differ in the order in which they add up a product.
bool may_fold(const Node& node, std::span<const DType> types, bool to_the_bit);
/// As evaluate(), for a node that may_fold(). Gives no results if that fails, or if runtimes may
/// differ on these numbers.
std::vector<TensorPtr> fold(const Node& node, std::span<const TensorPtr> operands,
                            const std::vector<Opset>& opsets, const OpTable& table);

/// Runs a model on one tensor for each graph input; null takes the input's default.
std::vector<TensorPtr> run(const Model& model, std::span<const TensorPtr> inputs,
                           const OpTable& table);

}  // namespace untwist
