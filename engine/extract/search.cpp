// Each branch is reduced and cut into pieces, and each piece is bounded and searched on its own.
// A piece first loses the nodes that its bound rules out. If those are few, it branches: on whether
// a class is needed, or else on whether a root takes a certain node.
#include "engine/extract/search.hpp"

#include <algorithm>

#include "engine/extract/heuristics.hpp"
#include "engine/extract/landmarks.hpp"
#include "engine/extract/reduce.hpp"

namespace untwist::extract {
namespace {

struct Branch {
  std::vector<std::uint32_t> banned;
  /// A class that becomes a root, or kNone.
  std::uint32_t needed = kNone;
};

struct Piece : Subproblem {
  Solution best;
  Cost lower{};
  std::vector<Cost> bound_if_used;
  bool branched = false;
  /// Those yet to be searched, the next one last.
  std::vector<Branch> branches;
  /// The least lower bound of those that have been.
  Cost searched_lower = kImpossible;
};

/// A branch that is being searched.
struct Frame {
  std::vector<std::uint32_t> settled;
  std::vector<Piece> pieces;
  /// Only solutions cheaper than this are of use.
  Cost cutoff;
  /// The reduction's constant and the pieces' lower bounds.
  Cost lower;
  std::size_t current = 0;

  /// The current piece's share of the cutoff.
  Cost target() const {
    const Piece& piece = pieces[current];
    return least(cost_of(piece.best), cutoff - (lower - piece.lower));
  }
};

/// The class to branch on: one that is dear and that many others could share. kNone if all are
/// roots.
std::uint32_t most_shared_class(const Graph& graph, const Solution& best) {
  const Trees trees = cheapest_trees(graph, graph.costs());
  Flags root(graph.problem.class_count);
  for (const std::uint32_t eclass : graph.problem.roots) root[eclass] = 1;
  std::uint32_t chosen = kNone;
  std::pair<bool, Cost> highest;
  for (const std::uint32_t eclass : trees.order) {
    if (root[eclass]) continue;
    std::uint32_t readers = 0, last = kNone;
    for (const std::uint32_t id : graph.readers_of[eclass]) {
      readers += std::exchange(last, graph.node(id).eclass) != graph.node(id).eclass;
    }
    std::pair score{best.feasible && best.choices[eclass] != kNone, trees.cost[eclass]};
    for (double& amount : score.second) amount *= readers - 0.9;
    if (chosen == kNone || highest < score) {
      chosen = eclass;
      highest = score;
    }
  }
  return chosen;
}

std::vector<Branch> branches_of(const Piece& piece, const Cost& target) {
  const auto ruled_out = std::ranges::count_if(
      piece.bound_if_used, [&](const Cost& bound) { return !cheaper(bound, target); });
  if (10 * ruled_out >= std::ssize(piece.bound_if_used)) return {Branch{}};
  const Graph graph(piece.problem);
  if (const std::uint32_t eclass = most_shared_class(graph, piece.best); eclass != kNone) {
    const Ids nodes = graph.nodes_of[eclass];
    return {{{nodes.begin(), nodes.end()}}, {{}, eclass}};
  }
  const Ids nodes = graph.nodes_of[*std::ranges::max_element(
      piece.problem.roots, {}, [&](std::uint32_t root) { return graph.nodes_of[root].size(); })];
  // With no choice left anywhere, another reduction settles it.
  if (nodes.size() == 1) return {Branch{}};
  return {{{nodes[0]}}, {{nodes.begin() + 1, nodes.end()}}};
}

class Search {
 public:
  explicit Search(Budget& budget) : budget_(budget) {}

  Solution run(const Problem& problem, Solution start) {
    open(problem, start, Flags(problem.nodes.size()), problem.roots, cost_of(start));
    while (true) {
      Frame& frame = stack_.back();
      if (frame.current < frame.pieces.size() && cheaper(frame.lower, frame.cutoff) &&
          !budget_.exhausted()) {
        advance(frame);
      } else if (stack_.size() > 1) {
        Frame& parent = stack_.rbegin()[1];
        Piece& piece = parent.pieces[parent.current];
        improve(piece.searched_lower, close(piece.problem, piece.best));
      } else {
        start.lower_bound = close(problem, start);
        start.optimal = !cheaper(start.lower_bound, cost_of(start));
        return start;
      }
    }
  }

 private:
  /// Opens the current piece's next branch, or moves on to the next piece.
  void advance(Frame& frame) {
    Piece& piece = frame.pieces[frame.current];
    const Cost target = frame.target();
    const bool has_gap = cheaper(piece.lower, target);
    if (has_gap && !std::exchange(piece.branched, true))
      piece.branches = branches_of(piece, target);
    if (!has_gap || piece.branches.empty()) {
      const Cost lower = greatest(piece.lower, least(target, piece.searched_lower));
      frame.lower += lower - std::exchange(piece.lower, lower);
      ++frame.current;
      return;
    }
    const Branch branch = std::move(piece.branches.back());
    piece.branches.pop_back();
    Flags banned(piece.problem.nodes.size());
    for (std::uint32_t id = 0; id < banned.size(); ++id) {
      banned[id] = !cheaper(piece.bound_if_used[id], target);
    }
    for (const std::uint32_t id : branch.banned) banned[id] = 1;
    std::vector<std::uint32_t> roots = piece.problem.roots;
    if (branch.needed != kNone) roots.push_back(branch.needed);
    open(piece.problem, piece.best, std::move(banned), std::move(roots), target);
  }

  void open(const Problem& problem, const Solution& hint, Flags banned,
            std::vector<std::uint32_t> roots, const Cost& cutoff) {
    std::optional<Reduction> reduction =
        reduce(problem, std::move(banned), std::move(roots), budget_);
    if (!reduction) reduction = {kImpossible};
    Frame frame{std::move(reduction->settled), {}, cutoff, reduction->constant};
    for (Subproblem& each : reduction->pieces) frame.pieces.push_back({std::move(each)});
    std::ranges::stable_sort(frame.pieces, {},
                             [](const Piece& each) { return each.origin.size(); });
    for (Piece& piece : frame.pieces) {
      if (!cheaper(frame.lower, cutoff)) break;
      Flags hinted(piece.origin.size());
      for (std::uint32_t id = 0; hint.feasible && id < hinted.size(); ++id) {
        hinted[id] = hint.choices[problem.nodes[piece.origin[id]].eclass] == piece.origin[id];
      }
      assess(piece, hinted, cutoff - frame.lower);
      frame.lower += piece.lower;
    }
    stack_.push_back(std::move(frame));
  }

  /// Finds a piece's bounds, and a good solution unless it must cost `enough`.
  void assess(Piece& piece, const Flags& hinted, const Cost& enough) {
    const Graph graph(piece.problem);
    Bound bound = landmark_bound(graph, enough, budget_);
    piece.lower = bound.lower;
    if (!cheaper(bound.lower, enough)) return;
    Heuristics heuristics(graph, budget_);
    heuristics.attempt_with(hinted);
    if (cheaper(bound.lower, cost_of(heuristics.best)) && !budget_.exhausted()) {
      piece.bound_if_used = bounds_if_used(graph, bound);
      // The nodes that the bound has paid for in full are likely to make a good solution.
      std::vector<Cost> prices = graph.costs();
      for (std::uint32_t id = 0; id < prices.size(); ++id) {
        if (bound.reduced[id] != Cost{}) prices[id] = kImpossible;
      }
      heuristics.attempt(prices);
      if (stack_.empty()) heuristics.explore(std::min(graph.node_count(), 300U), bound.lower);
    }
    piece.best = std::move(heuristics.best);
  }

  /// Pops a frame, gives its solution to the problem that it came from, and returns its bound.
  Cost close(const Problem& problem, Solution& best) {
    const Frame frame = std::move(stack_.back());
    stack_.pop_back();
    std::vector<std::uint32_t> choices(problem.class_count, kNone);
    for (const std::uint32_t id : frame.settled) choices[problem.nodes[id].eclass] = id;
    for (const Piece& piece : frame.pieces) piece.lift(piece.best.choices, problem, choices);
    keep_cheaper(best, evaluate(problem, choices));
    return frame.lower;
  }

  Budget& budget_;
  std::vector<Frame> stack_;
};

}  // namespace

Solution branch_and_bound(const Problem& problem, Solution start, Budget& budget) {
  return Search(budget).run(problem, std::move(start));
}

}  // namespace untwist::extract
