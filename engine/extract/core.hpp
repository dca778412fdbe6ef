// The core of a large problem: the few nodes that its cheapest choices are likely to be made of.
//
// A node's regret is how much dearer a root's cheapest tree gets if it must hold the node. The core
// grows down from the roots, least regret first, so it never looks at most of the problem again.
#pragma once

#include "engine/extract/reduce.hpp"

namespace untwist::extract {

class Core {
 public:
  /// Starts as the roots' cheapest trees, or empty if a root has none. `problem` must outlive it.
  explicit Core(const Problem& problem);

  /// Adds nodes until it has about `size`, or all that can be used.
  void grow(std::size_t size);
  const Subproblem& part() const { return part_; }

 private:
  std::uint32_t number(std::uint32_t eclass);
  void take(std::uint32_t id);
  void take_trees(const Cost& regret);

  const Graph graph_;
  const Trees trees_;
  /// By class: its id in the core.
  std::vector<std::uint32_t> numbers_;
  std::vector<std::uint32_t> empty_classes_, reads_;
  /// By regret.
  CheapestFirst candidates_;
  Subproblem part_;
};

}  // namespace untwist::extract
