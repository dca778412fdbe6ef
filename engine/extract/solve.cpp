// The order in which the methods are tried, and the rounding that makes their sums exact.
#include <algorithm>
#include <cmath>

#include "engine/extract/core.hpp"
#include "engine/extract/heuristics.hpp"
#include "engine/extract/orbit_solver.hpp"
#include "engine/extract/search.hpp"
#include "engine/support/error.hpp"

namespace untwist::extract {
namespace {

Solution checked_incumbent(const Problem& problem) {
  check(problem);
  if (problem.incumbent.empty()) return {};
  Solution incumbent = evaluate(problem, problem.incumbent);
  if (!incumbent.feasible) {
    throw UsageError("extraction: the incumbent is incomplete, cyclic or over a capacity");
  }
  return incumbent;
}

/// Whether there are groups, and they hold most of the nodes that cannot be conversions.
bool is_mostly_groups(const Problem& problem) {
  std::ptrdiff_t lead = 0;
  for (const Problem::Node& node : problem.nodes) {
    lead += node.group != kNone ? 1 : node.child_count > 1 ? -1 : 0;
  }
  return lead > 0;
}

void improve_greedily(const Problem& problem, Solution& best, Budget& budget) {
  const Graph graph(problem);
  Heuristics heuristics(graph, budget);
  heuristics.attempt(graph.costs());
  keep_cheaper(best, heuristics.best);
  if (!best.feasible) return;
  // Choosing again, with what is already paid for as free, finds sharing that trees cannot see.
  Flags chosen(graph.node_count());
  for (const std::uint32_t id : best.choices) {
    if (id != kNone) chosen[id] = 1;
  }
  heuristics.attempt_with(chosen);
  keep_cheaper(best, std::move(heuristics.best));
}

/// Takes from `found` its choices, if they are cheaper, and what it proved.
void absorb(Solution& best, Solution found) {
  best.lower_bound = greatest(best.lower_bound, found.lower_bound);
  best.optimal = found.optimal;
  keep_cheaper(best, std::move(found));
  best.optimal = best.optimal || !cheaper(best.lower_bound, cost_of(best));
}

/// For each part of the cost, the power of ten that keeps the most digits while sums of rounded
/// costs stay exact. A node dearer than `upper` is in no solution that matters.
Cost decimal_scales(const Problem& problem, const Cost& upper) {
  Cost total{}, scales{1, 1, 1, 1};
  for (const Problem::Node& node : problem.nodes) {
    if (!cheaper(upper, node.cost)) total += node.cost;
  }
  for (std::size_t part = 0; part < total.size(); ++part) {
    if (total[part] == 0) continue;
    const double digits = std::floor(std::log10(0x1p52) - std::log10(total[part]));
    scales[part] = std::pow(10.0, std::clamp(digits, -300.0, 300.0));
  }
  return scales;
}

Solution search_with_exact_sums(const Problem& problem, const Solution& start, Budget& budget) {
  const Cost scales = decimal_scales(problem, cost_of(start));
  Problem rounded = problem;
  for (Problem::Node& node : rounded.nodes) {
    for (std::size_t part = 0; part < scales.size(); ++part) {
      node.cost[part] = std::min(std::round(node.cost[part] * scales[part]), 0x1p53);
    }
  }
  const Solution found = branch_and_bound(rounded, evaluate(rounded, start.choices), budget);
  Solution result = evaluate(problem, found.choices);
  result.optimal = found.optimal;
  for (std::size_t part = 0; part < scales.size(); ++part) {
    result.lower_bound[part] = found.lower_bound[part] / scales[part];
  }
  return result;
}

/// Solves ever larger cores of a large problem, and says whether that gave a valid choice. The
/// whole takes at least as many steps for each node as a core does. If those are not left, the
/// budget ends.
bool improve_on_cores(const Problem& problem, Solution& best, Budget& budget) {
  constexpr std::size_t kWidening = 4;
  constexpr std::size_t kLeastCore = 4096;
  constexpr std::uint64_t kStepsForCore = 20'000'000;
  const std::size_t largest = problem.nodes.size() / (kWidening * kWidening);
  if (largest < kLeastCore) return false;
  Core core(problem);
  const Subproblem& part = core.part();
  Solution found;
  std::uint64_t steps_for_whole = 0;
  for (std::size_t size = std::max(kLeastCore, kWidening * part.origin.size());
       size <= largest && !part.origin.empty(); size *= kWidening) {
    core.grow(size);
    Budget share = budget.part(kStepsForCore);
    // The core keeps its ids as it grows, so the last choice stands.
    found.choices.resize(part.problem.class_count, kNone);
    found = evaluate(part.problem, found.choices);
    improve_greedily(part.problem, found, share);
    if (share.spend(1)) absorb(found, search_with_exact_sums(part.problem, found, share));
    budget.spend(share.spent());
    steps_for_whole = share.spent() * (problem.nodes.size() / size);
    if (!found.optimal) break;
  }
  budget.expect(steps_for_whole);
  if (!found.feasible) return false;
  std::vector<std::uint32_t> choices(problem.class_count, kNone);
  part.lift(found.choices, problem, choices);
  keep_cheaper(best, evaluate(problem, choices));
  return true;
}

}  // namespace

Solution solve_greedily(const Problem& problem) {
  Solution best = checked_incumbent(problem);
  Budget budget({});
  improve_greedily(problem, best, budget);
  return best;
}

Solution solve(const Problem& problem, const Limits& limits) {
  Budget budget(limits);
  Solution best = checked_incumbent(problem);
  bool has_good_choice = false;
  if (is_mostly_groups(problem)) {
    Solution found = solve_by_orbits(problem, best.choices, budget);
    has_good_choice = cheaper(cost_of(found), cost_of(best));
    absorb(best, std::move(found));
  } else {
    has_good_choice = improve_on_cores(problem, best, budget);
  }
  if (!best.optimal && !has_good_choice) improve_greedily(problem, best, budget);
  if (!best.optimal) {
    absorb(best, budget.spend(1) ? search_with_exact_sums(problem, best, budget) : Solution{});
  }
  if (best.optimal) {
    best.lower_bound = best.cost;
  } else {
    best.stopped_by = budget.stopped_by();
    // No cost has a negative part, so zeros from there on are a bound too.
    std::fill(std::ranges::find_if(best.lower_bound, [](double part) { return part < 0; }),
              best.lower_bound.end(), 0);
  }
  return best;
}

}  // namespace untwist::extract
