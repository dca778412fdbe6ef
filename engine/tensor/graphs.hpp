// Small steps on graphs and layouts that lowering, limits and the formats share.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/graph.hpp"
#include "engine/tensor/op_table.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::graphs {

/// Bodies and calls are followed no deeper, which also ends a function that calls itself.
constexpr int kMaxCallDepth = 100;

template <class G>
struct Scope {
  G* graph;
  std::conditional_t<std::is_const_v<G>, const std::vector<Opset>, std::vector<Opset>>* opsets;
};

/// The main graph, the functions, and every body of those, each after the graph that holds it.
/// Adding or removing a node or a function invalidates them.
std::vector<Scope<Graph>> scopes(Model& model);
std::vector<Scope<const Graph>> scopes(const Model& model);

/// Calls `visit` for a graph, which it may change, and then in the same way for each of its bodies.
template <class G, class Visit>
void for_each_graph(G& root, const Visit& visit) {
  for (std::vector<G*> stack{&root}; !stack.empty();) {
    G& graph = *stack.back();
    stack.pop_back();
    visit(graph);
    for (auto& node : graph.nodes) {
      for (auto& body : node.bodies) stack.push_back(&body.graph);
    }
  }
}

/// Calls `visit` for each node of a graph and of its bodies.
template <class Visit>
void for_each_node(const Graph& root, const Visit& visit) {
  for_each_graph(root, [&](const Graph& graph) { std::ranges::for_each(graph.nodes, visit); });
}

/// Appends a node, gives it one new result, and returns that.
inline ValueId append(Graph& graph, Node node, TensorType type = {}) {
  node.outputs = {graph.add_value({{}, std::move(type)})};
  return graph.nodes.emplace_back(std::move(node)).outputs[0];
}

/// Calls `visit` for each operand that a node is given, and then for each value that it captures.
template <class Visit>
void for_each_read(const Node& node, const Visit& visit) {
  for (const ValueId value : node.inputs) {
    if (value != kNoValue) visit(value);
  }
  for (const Body& body : node.bodies) {
    for (const ValueId value : body.captured) visit(value);
  }
}

/// By ValueId: the node that gives it, or null.
std::vector<const Node*> producers(const Graph& graph);

/// A default type for each value that is left out.
std::vector<TensorType> types_of(const Graph& graph, std::span<const ValueId> values);
/// -1 if the rank is unknown or the value is left out.
std::int64_t rank_of(const Graph& graph, ValueId value);
/// Imports the domain unless it is imported already.
void import_domain(std::vector<Opset>& opsets, const std::string& domain, std::int64_t version);

// In all of these, an empty Perm is the identity of any rank.

/// Entry k of one side of a Layout.
Perm order_at(const std::vector<Perm>& orders, std::size_t k);
/// Sets entry k, and keeps the side free of identities and of empty entries at its end.
void set_order(std::vector<Perm>& orders, std::size_t k, Perm perm);

Node make_transpose(ValueId input, ValueId output, Perm perm);
/// The order of a Transpose. Empty for another op, and where it is not known.
Perm transpose_order(const Graph& graph, const Node& node);

/// The letters of a tensor's axes in the standard order: "NCW", "NCHW", "OIDHW". `leading` has the
/// first two. Past three, spatial axes take other letters.
std::string axis_letters(std::string_view leading, std::size_t rank);
/// "NC" for activations, and "OI" or "IO" for a convolution's weights. `row` may be null.
std::string_view leading_letters(const OpRow* row, std::size_t operand);

}  // namespace untwist::graphs
