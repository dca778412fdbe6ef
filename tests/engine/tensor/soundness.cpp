#include "tests/engine/tensor/soundness.hpp"

#include <map>

#include "engine/tensor/interpreter/interpreter.hpp"

namespace untwist {
namespace {

/// Learns each symbol where it first stands alone.
class Bindings {
 public:
  /// An element may hold a symbol that is no tensor's axis; a size may not.
  bool agree(std::span<const Dim> claims, const std::vector<std::int64_t>& facts, bool are_sizes) {
    if (claims.size() != facts.size()) return false;
    for (std::size_t k = 0; k < claims.size(); ++k) {
      if (claims[k].coefficient() != 1 || claims[k].symbols().size() != 1) continue;
      if (facts[k] < 0) return false;
      values_.emplace(claims[k].symbols()[0], facts[k]);
    }
    for (std::size_t k = 0; k < claims.size(); ++k) {
      const auto value = evaluate(claims[k]);
      if (value ? *value != facts[k] : are_sizes) return false;
    }
    return true;
  }

 private:
  std::optional<std::int64_t> evaluate(const Dim& dim) const {
    std::int64_t value = dim.coefficient();
    for (const Symbol symbol : dim.symbols()) {
      if (!values_.contains(symbol)) return {};
      value *= values_.at(symbol);
    }
    return value;
  }

  std::map<Symbol, std::int64_t> values_;
};

}  // namespace

std::vector<std::string> false_claims(Model model, std::span<const TensorPtr> inputs,
                                      const OpTable& table) {
  Graph& graph = model.graph;
  graph.outputs = graph.inputs;
  for (const Node& node : graph.nodes) {
    graph.outputs.insert(graph.outputs.end(), node.outputs.begin(), node.outputs.end());
  }
  std::erase(graph.outputs, kNoValue);
  const auto tensors = run(model, inputs, table);
  Bindings bindings;
  std::vector<std::string> faults;
  for (std::size_t k = 0; k < tensors.size(); ++k) {
    const GraphValue& value = graph.values[graph.outputs[k]];
    const Tensor& tensor = *tensors[k];
    const std::string name = "value " + std::to_string(graph.outputs[k]) + " " + value.name;
    if (value.type.dtype != DType::unknown && value.type.dtype != tensor.dtype) {
      faults.push_back(name + " is not " + std::string(dtype_name(value.type.dtype)));
    }
    if (value.type.shape && !bindings.agree(*value.type.shape, tensor.dims, true)) {
      faults.push_back(name + " is not " + model.symbols.to_string(*value.type.shape));
    }
    if (value.elements && !bindings.agree(*value.elements, to_ints(tensor), false)) {
      faults.push_back(name + " does not hold " + model.symbols.to_string(*value.elements));
    }
  }
  return faults;
}

}  // namespace untwist
