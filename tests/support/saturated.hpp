// A text graph in a saturated e-graph, for tests of the stages on either side of it.
#pragma once

#include <doctest/doctest.h>

#include "engine/formats/text/text.hpp"
#include "library/optimizer/graph_optimizer.hpp"

namespace untwist::testing {

struct Saturated {
  /// `settings` is the text of a backend file, after its format.
  explicit Saturated(std::string_view graph, const std::string& settings = "")
      : backend(BackendSpec::parse({"test.toml", "format = 1\n" + settings})),
        model(parse_text_graph({"test.utg", graph})),
        job(backend, options, model.symbols) {
    prepare(job, model);
    optimizer.emplace(job, model.graph, model.opsets).saturate();
  }

  rules::TensorEGraph& tensors() { return optimizer->tensors(); }

  /// The e-node of the input's node that gives this tensor.
  rules::NodeId given(std::string_view tensor) {
    const auto& nodes = model.graph.nodes;
    const auto found = std::ranges::find(
        nodes, tensor, [&](const Node& node) { return model.graph.values[node.outputs[0]].name; });
    REQUIRE(found != nodes.end());
    return optimizer->imported().nodes[found - nodes.begin()];
  }

  /// That node in other orders.
  std::vector<rules::NodeId> reordered(std::string_view tensor) {
    std::vector<rules::NodeId> all = tensors().graph().nodes();
    const rules::NodeId origin = given(tensor);
    std::erase_if(all, [&](rules::NodeId node) {
      return node == origin || tensors().origin(node) != origin;
    });
    return all;
  }

  BackendSpec backend;
  Options options;
  Model model;
  Job job;
  std::optional<GraphOptimizer> optimizer;
};

}  // namespace untwist::testing
