// The cheapest terms of an e-graph, under a cost for each node.
//
//   const Extraction best = cheapest(graph, {root}, [&](NodeId node) { return price(node); });
//   print_term(graph, language, root, [&](ClassId id) { return best.node(id); });
#pragma once

#include <functional>
#include <vector>

#include "engine/egraph/egraph.hpp"
#include "engine/extract/problem.hpp"

namespace untwist::extract {

/// What a node costs by itself, without its children. Infinity forbids it, as subsuming does.
using NodeCost = std::function<double(egraph::NodeId)>;

struct Extraction {
  /// By canonical class.
  std::vector<egraph::NodeId> nodes;
  /// A node with several readers is paid for once.
  double cost = 0;
  double lower_bound = 0;
  /// False if a limit stopped the search.
  bool optimal = false;

  /// The node of a canonical class, or kNoNode if the roots do not need the class.
  egraph::NodeId node(egraph::ClassId id) const { return nodes[index(id)]; }
};

/// Throws UsageError for a graph that needs a rebuild, a root that is not of the graph, or a cost
/// that is negative or not a number; and InputError if it finds no term without a forbidden node.
Extraction cheapest(const egraph::EGraph& graph, const std::vector<egraph::ClassId>& roots,
                    const NodeCost& cost, const Limits& limits = {});

/// A limit on steps for someone who waits for the answer. In a larger e-graph each step takes
/// longer and a proof is less likely, so it has fewer: a second's worth for 200,000 nodes.
inline std::uint64_t suited_steps(const egraph::EGraph& graph) {
  return 20'000'000'000'000 / (graph.node_count() + 1);
}

}  // namespace untwist::extract
