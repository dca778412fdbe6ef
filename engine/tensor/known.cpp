#include "engine/tensor/known.hpp"

#include <algorithm>
#include <utility>

#include "engine/tensor/graphs.hpp"

namespace untwist {
namespace {

/// Null unless the node is an If whose condition is known.
Body* decided_branch(const Graph& graph, Node& node) {
  if (!node.is("If") || node.bodies.size() != 2 || node.input(0) == kNoValue) return nullptr;
  const auto& condition = graph.values[node.inputs[0]].elements;
  if (!condition || condition->size() != 1 || !is_static(*condition)) return nullptr;
  const char* wanted = condition->front() == 0 ? "else_branch" : "then_branch";
  const auto taken = std::ranges::find(node.bodies, wanted, &Body::attribute);
  const bool fits = taken != node.bodies.end() && taken->graph.inputs.empty() &&
                    taken->graph.outputs.size() == node.outputs.size();
  return fits ? &*taken : nullptr;
}

/// Appends the body's nodes to `graph`, so that they produce `results`.
void splice(Graph& graph, Body& body, const std::vector<ValueId>& results) {
  Graph& inner = body.graph;
  std::vector<ValueId> places(inner.values.size(), kNoValue);
  for (std::size_t k = 0; k < body.captured.size(); ++k) {
    places[inner.captures[k]] = body.captured[k];
  }
  for (std::size_t k = 0; k < results.size(); ++k) {
    ValueId& place = places[inner.outputs[k]];
    if (place == kNoValue && !inner.values[inner.outputs[k]].constant) place = results[k];
  }
  const auto move_out = [&](std::vector<ValueId>& ids) {
    for (ValueId& id : ids) {
      if (id == kNoValue) continue;
      if (places[id] == kNoValue) places[id] = graph.add_value(std::move(inner.values[id]));
      id = places[id];
    }
  };
  for (Node& node : inner.nodes) {
    move_out(node.inputs);
    move_out(node.outputs);
    for (Body& nested : node.bodies) move_out(nested.captured);
    graph.nodes.push_back(std::move(node));
  }
  move_out(inner.outputs);
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (results[k] == kNoValue || results[k] == inner.outputs[k]) continue;
    graph.nodes.push_back(
        {.op = "Identity", .inputs = {inner.outputs[k]}, .outputs = {results[k]}});
  }
}

bool has_list_for_scalar(const Graph& graph, const Node& node, ValueId operand) {
  return node.is("Range") && operand != kNoValue && graph.values[operand].type.shape == Shape{1};
}

ValueId as_scalar(Graph& graph, ValueId list) {
  const ValueId no_axes = graph.add_constant(make_ints({}));
  return graphs::append(graph, {.op = "Reshape", .inputs = {list, no_axes}},
                        {graph.values[list].type.dtype, Shape{}});
}

}  // namespace

bool apply_known_shapes(Graph& graph) {
  bool any = false;
  bool any_within = false;
  for (Node& node : graph.nodes) {
    for (Body& body : node.bodies) any_within |= apply_known_shapes(body.graph);
    any = any || decided_branch(graph, node) != nullptr ||
          std::ranges::any_of(node.inputs, [&](ValueId operand) {
            return has_list_for_scalar(graph, node, operand);
          });
  }
  if (!any) return any_within;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (Body* taken = decided_branch(graph, node)) {
      splice(graph, *taken, node.outputs);
      continue;
    }
    for (ValueId& operand : node.inputs) {
      if (has_list_for_scalar(graph, node, operand)) operand = as_scalar(graph, operand);
    }
    graph.nodes.push_back(std::move(node));
  }
  return true;
}

}  // namespace untwist
