#include "rules/language/constants.hpp"

#include <algorithm>
#include <array>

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

void ConstantEvaluator::prepare(std::span<const ClassId> ids) {
  const egraph::EGraph& graph = tensors_.graph();
  std::vector<ClassId> moved;
  std::vector<Rearrangement> all;
  for (const ClassId id : ids) {
    const NodeId witness = tensors_.facts(id).witness;
    if (graph.op(witness) != tensors_.ops().permute || known_.contains(graph.find(id))) continue;
    if (const TensorPtr data = evaluate(graph.children(witness)[0])) {
      moved.push_back(graph.find(id));
      all.push_back(rearrangement(witness, *data));
    }
  }
  const std::vector<TensorPtr> results = rearrange_(all);
  for (std::size_t k = 0; k < moved.size(); ++k) known_.emplace(moved[k], results[k]);
}

bool ConstantEvaluator::can_evaluate(ClassId id) {
  const egraph::EGraph& graph = tensors_.graph();
  if (tensors_.facts(id).constancy == Constancy::stored) return true;
  while (graph.op(tensors_.facts(id).witness) == tensors_.ops().permute) {
    id = graph.children(tensors_.facts(id).witness)[0];
  }
  return evaluate(id) != nullptr;
}

Rearrangement ConstantEvaluator::rearrangement(NodeId permute, const Tensor& data) const {
  const Move& move = tensors_.moves()[tensors_.graph().attr(permute)];
  auto dims = static_sizes(*tensors_.type(tensors_.graph().class_of(permute)).shape);
  if (!move.literal.empty()) return {&data, data.dims, move.literal, std::move(dims)};
  if (move.shuffle.empty()) return {&data, {data.size()}, {0}, std::move(dims)};
  return {&data, static_sizes(view(move.shuffle.factors)), move.shuffle.order(), std::move(dims)};
}

TensorPtr ConstantEvaluator::compute(NodeId node, std::span<const TensorPtr> operands) {
  if (std::ranges::count(operands, nullptr) > 0) return nullptr;
  const OpId op = tensors_.graph().op(node);
  if (op == tensors_.ops().value) return tensors_.leaf(node).data;
  if (op == tensors_.ops().sizes) return tensors_.sizes(node).data();
  if (op == tensors_.ops().permute)
    return rearrange_(std::array{rearrangement(node, *operands[0])})[0];
  // The node's inputs are indexes into `data`.
  std::vector<TensorPtr> data(operands.begin(), operands.end());
  std::vector<ValueId> places(data.size());
  for (ValueId k = 0; k < places.size(); ++k) places[k] = k;
  const Site& site = tensors_.site(tensors_.site_of(node));
  const auto list = [&](const LiftedOperand& lifted) {
    data.push_back(lifted.data());
    return static_cast<ValueId>(data.size() - 1);
  };
  const Node whole = site.operation.unlift(places, list, [&](auto) { return data.size(); });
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
