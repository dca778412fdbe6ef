// Extraction as plain data, for any language and any additive cost.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace untwist::extract {

inline constexpr std::uint32_t kNone = ~std::uint32_t{0};

/// Non-negative amounts, compared in order. A plain cost uses only the first.
using Cost = std::array<double, 4>;

/// Choose one node for each class that the roots need, with no cycle, at the least total cost.
/// A node that is chosen is paid for once, however many read it.
struct Problem {
  struct Node {
    std::uint32_t eclass;
    /// At most capacities[group] nodes of a group are chosen. kNone for no group.
    std::uint32_t group;
    std::uint32_t first_child;
    std::uint32_t child_count;
    Cost cost;
  };

  std::uint32_t class_count = 0;
  std::vector<Node> nodes;
  /// The classes that nodes read, pooled.
  std::vector<std::uint32_t> child_pool;
  std::vector<std::uint32_t> capacities;
  std::vector<std::uint32_t> roots;
  /// Optional: a valid choice (a node or kNone for each class). The result is never worse.
  std::vector<std::uint32_t> incumbent;

  std::uint32_t add_node(std::uint32_t eclass, std::span<const std::uint32_t> reads,
                         const Cost& cost, std::uint32_t group = kNone) {
    nodes.push_back({eclass, group, static_cast<std::uint32_t>(child_pool.size()),
                     static_cast<std::uint32_t>(reads.size()), cost});
    child_pool.insert(child_pool.end(), reads.begin(), reads.end());
    return static_cast<std::uint32_t>(nodes.size() - 1);
  }

  std::span<const std::uint32_t> children(const Node& node) const {
    return {child_pool.data() + node.first_child, node.child_count};
  }
};

/// Limits bound the search. The passes that take linear time always run, so there is a good result
/// even when a limit is zero.
struct Limits {
  double seconds = std::numeric_limits<double>::infinity();
  /// A bound on the search's work that gives the same result on every machine. A step is a
  /// visit to a node or to a table's entry: very roughly, 10^8 take a second.
  std::uint64_t steps = std::numeric_limits<std::uint64_t>::max();
  /// Called now and then during the search. It may throw.
  std::function<void()> poll;
};

struct Solution {
  /// False if no valid choice was found; `optimal` then says that none exists.
  bool feasible = false;
  /// For each class its node, or kNone if the roots do not need it.
  std::vector<std::uint32_t> choices;
  Cost cost{};
  Cost lower_bound{};
  bool optimal = false;
  /// The limit that stopped the search, if it is not optimal: "time" or "steps".
  std::string stopped_by;
};

/// The least-cost choice, or the best that was found within the limits.
/// Throws UsageError if check() does, or if there is an incumbent that is not valid.
Solution solve(const Problem& problem, const Limits& limits = {});

/// A good choice in about linear time, with no proof: the cheapest trees, improved by local search
/// on the true cost. Under capacities it may find none. Throws as solve() does.
Solution solve_greedily(const Problem& problem);

/// The cost of `choices`, and those of them that the roots need. Not feasible if one of these is
/// missing, or if they form a cycle or pass a capacity.
Solution evaluate(const Problem& problem, std::span<const std::uint32_t> choices);

/// Throws UsageError if an id is out of range, or a cost is negative or not finite.
void check(const Problem& problem);

}  // namespace untwist::extract
