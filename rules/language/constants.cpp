#include "rules/language/constants.hpp"

#include <algorithm>

#include "engine/tensor/interpreter/interpreter.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::rules {

TensorPtr ConstantEvaluator::evaluate(ClassId id) {
  const egraph::EGraph& graph = tensors_.graph();
  std::vector<ClassId> stack{graph.find(id)};
  std::vector<TensorPtr> operands;
  while (!stack.empty()) {
    const ClassId top = stack.back();
    const std::size_t depth = stack.size();
    if (!known_.contains(top)) {
      const NodeId witness = tensors_.facts(top).witness;
      operands.clear();
      for (const ClassId child : graph.children(witness)) {
        const auto found = known_.find(graph.find(child));
        if (found == known_.end()) {
          stack.push_back(graph.find(child));
        } else {
          operands.push_back(found->second);
        }
      }
      if (stack.size() > depth) continue;
      known_.emplace(top, compute(witness, operands));
    }
    stack.pop_back();
  }
  return known_.at(graph.find(id));
}

bool ConstantEvaluator::can_evaluate(ClassId id) {
  const egraph::EGraph& graph = tensors_.graph();
  if (tensors_.facts(id).constancy == Constancy::stored) return true;
  while (graph.op(tensors_.facts(id).witness) == tensors_.ops().permute) {
    id = graph.children(tensors_.facts(id).witness)[0];
  }
  return evaluate(id) != nullptr;
}

TensorPtr ConstantEvaluator::compute(NodeId node, std::span<const TensorPtr> operands) {
  if (std::ranges::count(operands, nullptr) > 0) return nullptr;
  const auto [op, attr] = tensors_.graph().head(node);
  if (op == tensors_.ops().value) return tensors_.leaf(node).data;
  if (op == tensors_.ops().sizes) return tensors_.sizes(node).data();
  if (op == tensors_.ops().permute) {
    const Move& move = tensors_.moves()[attr];
    const Tensor& data = *operands[0];
    auto dims = static_sizes(*tensors_.type(tensors_.graph().class_of(node)).shape);
    if (!move.literal.empty()) return rearrange_(data, data.dims, move.literal, std::move(dims));
    if (move.shuffle.empty()) return rearrange_(data, Perm{data.size()}, Perm{0}, std::move(dims));
    const Perm perm(move.shuffle.perm.begin(), move.shuffle.perm.end());
    return rearrange_(data, static_sizes(view(move.shuffle.factors)), perm, std::move(dims));
  }
  // The node's inputs are indexes into `data`.
  std::vector<TensorPtr> data(operands.begin(), operands.end());
  std::vector<ValueId> places(data.size());
  for (ValueId k = 0; k < places.size(); ++k) places[k] = k;
  const Site& site = tensors_.site(tensors_.site_of(node));
  Node whole = site.operation.unlift(places, [&](auto& lifted) {
    data.push_back(lifted.data());
    return static_cast<ValueId>(data.size() - 1);
  });
  whole.outputs = {static_cast<ValueId>(data.size())};
  std::vector<TensorPtr> inputs;
  inputs.reserve(whole.inputs.size());
  for (const ValueId input : whole.inputs)
    inputs.push_back(input == kNoValue ? nullptr : data[input]);
  const auto results = fold(whole, inputs, tensors_.dialect().opsets, tensors_.dialect().table);
  // Inference goes by an op's kind, so it lets pass operands that the op itself does not have.
  const TensorType& type = site.types.back();
  const bool fits = !results.empty() && results[0]->dims == static_sizes(*type.shape) &&
                    (results[0]->dtype == type.dtype || type.dtype == DType::unknown);
  return fits ? results[0] : nullptr;
}

}  // namespace untwist::rules
