// Makes a problem smaller and cuts it into independent pieces, keeping at least one optimum.
#pragma once

#include <optional>
#include <vector>

#include "engine/extract/budget.hpp"
#include "engine/extract/graph.hpp"

namespace untwist::extract {

struct Subproblem {
  Problem problem;
  /// For each of its nodes, the node of the whole that it stands for.
  std::vector<std::uint32_t> origin;

  /// Copies its own choices into those of the whole.
  void lift(const std::vector<std::uint32_t>& own, const Problem& whole,
            std::vector<std::uint32_t>& choices) const {
    for (const std::uint32_t id : own) {
      if (id != kNone) choices[whole.nodes[origin[id]].eclass] = origin[id];
    }
  }
};

/// The settled nodes and a solution of each piece make a solution of the whole, which costs at most
/// `constant` more than the pieces do.
struct Reduction {
  Cost constant{};
  /// The nodes to use for classes that are in no piece, if those turn out to be needed.
  std::vector<std::uint32_t> settled;
  std::vector<Subproblem> pieces;
};

/// Reduces `problem`, without the nodes that are `banned`, and with `roots` in place of its own.
/// Nothing if it plainly has no solution.
std::optional<Reduction> reduce(const Problem& problem, Flags banned,
                                std::vector<std::uint32_t> roots, Budget& budget);

}  // namespace untwist::extract
