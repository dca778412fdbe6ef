#include "engine/extract/core.hpp"

#include <algorithm>

namespace untwist::extract {

Core::Core(const Problem& problem)
    : graph_(problem),
      trees_(cheapest_trees(graph_, graph_.costs())),
      numbers_(problem.class_count, kNone) {
  if (std::ranges::any_of(problem.roots, [&](auto root) { return trees_.choice[root] == kNone; })) {
    return;
  }
  part_.problem.capacities = problem.capacities;
  for (const std::uint32_t root : problem.roots) part_.problem.roots.push_back(number(root));
  take_trees({});
}

void Core::grow(std::size_t size) {
  while (part_.origin.size() < size && !candidates_.empty()) {
    const auto [regret, id] = candidates_.top();
    candidates_.pop();
    take(id);
    take_trees(regret);
  }
}

std::uint32_t Core::number(std::uint32_t eclass) {
  if (numbers_[eclass] == kNone) {
    numbers_[eclass] = part_.problem.class_count++;
    empty_classes_.push_back(eclass);
  }
  return numbers_[eclass];
}

void Core::take(std::uint32_t id) {
  const Problem::Node& node = graph_.node(id);
  reads_.clear();
  for (const std::uint32_t child : graph_.children(id)) reads_.push_back(number(child));
  part_.problem.add_node(number(node.eclass), reads_, node.cost, node.group);
  part_.origin.push_back(id);
}

// Gives each class that has no node yet its cheapest tree. Its other nodes become candidates.
void Core::take_trees(const Cost& regret) {
  while (!empty_classes_.empty()) {
    const std::uint32_t eclass = empty_classes_.back();
    empty_classes_.pop_back();
    take(trees_.choice[eclass]);
    for (const std::uint32_t id : graph_.nodes_of[eclass]) {
      Cost cost = graph_.node(id).cost;
      for (const std::uint32_t child : graph_.children(id)) cost += trees_.cost[child];
      if (id != trees_.choice[eclass] && possible(cost)) {
        candidates_.push({regret + (cost - trees_.cost[eclass]), id});
      }
    }
  }
}

}  // namespace untwist::extract
