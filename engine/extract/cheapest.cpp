#include "engine/extract/cheapest.hpp"

#include "engine/extract/cost.hpp"

namespace untwist::extract {

Extraction cheapest(const egraph::EGraph& graph, const std::vector<egraph::ClassId>& roots,
                    const NodeCost& cost, const Limits& limits) {
  if (graph.needs_rebuild()) throw UsageError("rebuild the e-graph before extracting from it");
  Problem problem;
  problem.class_count = static_cast<std::uint32_t>(graph.class_id_count());
  for (const egraph::ClassId root : roots) {
    if (index(root) >= problem.class_count) throw UsageError("a root is no class of this e-graph");
    problem.roots.push_back(index(graph.find(root)));
  }
  std::vector<egraph::NodeId> allowed;
  std::vector<std::uint32_t> reads;
  problem.nodes.reserve(graph.node_count());
  for (const egraph::NodeId node : graph.nodes()) {
    const double price = graph.is_subsumed(node) ? kInfinity : cost(node);
    if (price == kInfinity) continue;
    reads.clear();
    for (const egraph::ClassId child : graph.children(node)) reads.push_back(index(child));
    problem.add_node(index(graph.class_of(node)), reads, {price});
    allowed.push_back(node);
  }
  const Solution solution = solve(problem, limits);
  if (!solution.feasible) throw InputError("each term of the roots has a node that is forbidden");
  Extraction result{{}, solution.cost[0], solution.lower_bound[0], solution.optimal};
  result.nodes.reserve(solution.choices.size());
  for (const std::uint32_t choice : solution.choices) {
    result.nodes.push_back(choice == kNone ? egraph::kNoNode : allowed[choice]);
  }
  return result;
}

}  // namespace untwist::extract
