// Builds small models for the backend tests.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "backends/cost/estimate.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "library/optimizer/lower/lowering.hpp"

namespace untwist::test {

using Ints = std::vector<std::int64_t>;

inline BackendSpec backend_of(const std::string& text) {
  return BackendSpec::parse(Source("npu.toml", "format = 1\n" + text));
}

/// The nodes of a model with inferred types that the backend cannot run.
inline std::size_t count_offenders(const Model& model, const BackendSpec& backend) {
  return estimate(model.graph, model.opsets, op_table(backend), Prices(backend)).offenders.size();
}

/// The message of the error that `action` throws, or nothing.
template <class Kind = InputError, class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return {};
}

/// Data in which no two elements are equal.
inline TensorPtr wave(const Ints& dims) {
  std::vector<double> numbers(Tensor{.dims = dims}.size());
  for (std::size_t k = 0; k < numbers.size(); ++k) numbers[k] = std::sin(1.0 + 0.7 * k);
  return make_tensor(DType::f32, dims, numbers);
}

struct Sketch {
  Model model{.opsets = {{"", 18}}};

  ValueId input(const std::string& name, const Ints& dims, DType dtype = DType::f32) {
    const ValueId id = model.graph.add_value({name, {dtype, Shape(dims.begin(), dims.end())}});
    model.graph.inputs.push_back(id);
    return id;
  }

  ValueId constant(TensorPtr tensor) { return model.graph.add_constant(std::move(tensor), "c"); }

  /// Adds a node, whose result becomes the one output, named "y". `op` may be "domain::name".
  ValueId add(const std::string& op, std::vector<ValueId> inputs,
              std::vector<Attribute> attributes = {}) {
    Graph& graph = model.graph;
    if (!graph.outputs.empty()) graph.values[graph.outputs[0]].name.clear();
    graph.outputs = {graph.add_value({"y"})};
    Node node{.op = op, .inputs = std::move(inputs), .outputs = graph.outputs};
    node.attributes = std::move(attributes);
    if (const std::size_t colons = op.find("::"); colons != std::string::npos) {
      node.domain = op.substr(0, colons);
      node.op = op.substr(colons + 2);
      if (opset_version(model.opsets, node.domain) == 0) model.opsets.push_back({node.domain, 1});
    }
    graph.nodes.push_back(std::move(node));
    return graph.outputs[0];
  }

  ValueId conv(ValueId x, const Ints& weights, std::vector<Attribute> attributes = {}) {
    return add("Conv", {x, constant(wave(weights))}, std::move(attributes));
  }

  ValueId transpose(ValueId x, Perm perm) { return add("Transpose", {x}, {{"perm", perm}}); }
};

inline Tally lower_model(Model& model, const BackendSpec& backend) {
  const OpTable table = op_table(backend);
  infer_types(model, table);
  return lower(model.graph, model.opsets, table, backend);
}

inline std::size_t count(const Model& model, std::string_view op) {
  return std::ranges::count(model.graph.nodes, op, &Node::op);
}

inline const Node& first(const Model& model, std::string_view op) {
  const auto found = std::ranges::find(model.graph.nodes, op, &Node::op);
  REQUIRE(found != model.graph.nodes.end());
  return *found;
}

/// The model's first output, on a wave for each input.
inline std::vector<double> result_of(const Model& model) {
  std::vector<TensorPtr> inputs;
  for (const ValueId id : model.graph.inputs) {
    Ints dims;
    for (const Dim& size : *model.graph.values[id].type.shape) dims.push_back(size.coefficient());
    inputs.push_back(wave(dims));
  }
  return to_doubles(*run(model, inputs, OpTable::standard())[0]);
}

}  // namespace untwist::test
