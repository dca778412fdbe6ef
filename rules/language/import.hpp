// From a tensor graph to the e-graph.
#pragma once

#include <map>
#include <vector>

#include "rules/language/tensor_egraph.hpp"

namespace untwist::rules {

/// Where the values and nodes of a graph went. The ids may since have been merged.
struct Imported {
  static constexpr std::uint32_t kNone = ~std::uint32_t{0};

  /// By ValueId. kNoClass for a constant that nothing reads as a tensor.
  std::vector<ClassId> classes;
  /// By the graph's node. Two may have become one.
  std::vector<NodeId> nodes;
  /// The `result` nodes, once for each value.
  std::vector<NodeId> results;
  /// By NodeId, up to the last that was imported: the first of the graph's nodes that became it.
  std::vector<std::uint32_t> sources;
  /// What must be computed: the outputs, and then each op whose effects are unknown.
  std::vector<ClassId> roots;
  /// For each symbol, the first value that has it as the size of a whole axis.
  std::map<Symbol, ValueId> births;

  /// The index of the graph's node that became `node`, or kNone.
  std::uint32_t source(NodeId node) const {
    return egraph::index(node) < sources.size() ? sources[egraph::index(node)] : kNone;
  }
};

/// Adds a graph with inferred types to an empty e-graph. Transposes and views become permute
/// nodes. `captured` holds the data of each capture that is a constant, or else null.
Imported import_graph(TensorEGraph& tensors, const Graph& graph,
                      std::span<const TensorPtr> captured = {});

}  // namespace untwist::rules
