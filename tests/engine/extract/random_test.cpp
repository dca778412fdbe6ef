#include <doctest/doctest.h>

#include "bench/generated/problems.hpp"
#include "engine/extract/cost.hpp"
#include "engine/extract/search.hpp"
#include "tests/engine/extract/oracle.hpp"

namespace untwist::extract::generated {
namespace {

void require_least(const Problem& problem, const Solution& found,
                   const std::optional<Cost>& least) {
  REQUIRE(found.optimal);
  REQUIRE(found.feasible == least.has_value());
  if (!least) return;
  REQUIRE(found.cost == *least);
  REQUIRE(found.lower_bound == *least);
  REQUIRE(cost_if_valid(problem, found.choices) == least);
}

void require_honest(const Problem& problem, const Solution& found,
                    const std::optional<Cost>& least) {
  if (found.optimal) return require_least(problem, found, least);
  if (least) REQUIRE((found.lower_bound <= *least));
  if (found.feasible) REQUIRE(cost_if_valid(problem, found.choices) == found.cost);
}

void compare_with_brute_force(Problem problem, Dice& dice) {
  const std::optional<Cost> least = brute_force(problem);
  REQUIRE(brute_force_by_layers(problem, least.value_or(kImpossible), INT64_MAX).least == least);
  const Solution solution = solve(problem);
  require_least(problem, solution, least);

  // The general search alone, with no head start.
  Budget unlimited({});
  require_least(problem, branch_and_bound(problem, {}, unlimited), least);

  const Solution greedy = solve_greedily(problem);
  require_honest(problem, greedy, least);
  if (problem.capacities.empty()) REQUIRE(greedy.feasible == least.has_value());

  problem.incumbent = greedy.choices;
  const Solution hurried = solve(problem, {.steps = dice.below(5000)});
  require_honest(problem, hurried, least);
  REQUIRE(hurried.stopped_by == (hurried.optimal ? "" : "steps"));
  if (greedy.feasible) REQUIRE((hurried.feasible && hurried.cost <= greedy.cost));
  require_least(problem, solve(problem), least);

  problem.incumbent = solution.choices;
  REQUIRE(solve(problem).choices == solution.choices);
}

TEST_CASE("random e-graphs cost what brute force says") {
  for (std::uint32_t seed = 0; seed < 4000 / UNTWIST_SLOWDOWN; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    compare_with_brute_force(random_egraph(dice, 1 + seed % 12), dice);
  }
}

TEST_CASE("random orbits cost what brute force says") {
  for (std::uint32_t seed = 0; seed < 2000 / UNTWIST_SLOWDOWN; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    compare_with_brute_force(random_orbits(dice, 2 + seed % 5, 2 + seed % 3), dice);
  }
}

}  // namespace
}  // namespace untwist::extract::generated
