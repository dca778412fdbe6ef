#include <doctest/doctest.h>

#include "bench/generated/problems.hpp"
#include "engine/extract/core.hpp"
#include "engine/support/error.hpp"
#include "tests/engine/extract/oracle.hpp"

namespace untwist::extract::generated {
namespace {

using Reads = std::vector<std::uint32_t>;

/// Classes 0 and 1 each cost 3 alone, or nothing if they share class 2, which costs 4.
Problem sharing() {
  Problem problem{.class_count = 3, .roots = {0, 1}};
  problem.add_node(2, {}, {4});
  for (const std::uint32_t root : problem.roots) {
    problem.add_node(root, {}, {3});
    problem.add_node(root, Reads{2}, {0});
  }
  return problem;
}

TEST_CASE("a shared node is paid for once") {
  const Solution solution = solve(sharing());
  CHECK(solution.optimal);
  CHECK(solution.cost == Cost{4});
  CHECK(solution.choices == Reads{2, 4, 0});
}

TEST_CASE("a free cycle is not a way to make a class") {
  Problem problem{.class_count = 2, .roots = {0}};
  problem.add_node(0, Reads{1}, {0});
  problem.add_node(1, Reads{0}, {0});
  const Solution none = solve(problem);
  CHECK((none.optimal && !none.feasible));
  problem.add_node(1, {}, {7});
  CHECK(solve(problem).cost == Cost{7});
}

TEST_CASE("a problem with no roots costs nothing") {
  const Solution solution = solve({});
  CHECK((solution.feasible && solution.optimal && solution.cost == Cost{}));
}

TEST_CASE("fractions, tiny costs and huge unused ones are all compared rightly") {
  for (const double unit : {0.1, 1e-30, 1e30}) {
    Problem problem = sharing();
    for (Problem::Node& node : problem.nodes) node.cost[0] *= unit;
    problem.add_node(0, {}, {1e100});
    CHECK(solve(problem).choices == Reads{2, 4, 0});
  }
}

TEST_CASE("a limit is named, and leaves a valid choice") {
  const Problem problem = sharing();
  for (const auto& [limits, name] :
       {std::pair{Limits{.seconds = 0}, "time"}, std::pair{Limits{.steps = 0}, "steps"}}) {
    const Solution solution = solve(problem, limits);
    CHECK(!solution.optimal);
    CHECK(solution.stopped_by == name);
    CHECK(cost_if_valid(problem, solution.choices) == solution.cost);
  }
}

TEST_CASE("a deep graph whose tree cost overflows is solved") {
  constexpr std::uint32_t kDepth = 100000;
  Problem problem{.class_count = kDepth, .roots = {kDepth - 1}};
  problem.add_node(0, {}, {1});
  for (std::uint32_t eclass = 1; eclass < kDepth; ++eclass) {
    problem.add_node(eclass, Reads{eclass - 1}, {2});
    problem.add_node(eclass, Reads{eclass - 1, eclass - 1}, {1});
  }
  CHECK(solve_greedily(problem).cost == Cost{kDepth});
  const Solution solution = solve(problem);
  CHECK((solution.optimal && solution.cost == Cost{kDepth}));
}

TEST_CASE("a malformed problem is refused") {
  Problem problem = sharing();
  SUBCASE("class") { problem.add_node(3, {}, {}); }
  SUBCASE("child") { problem.add_node(0, Reads{3}, {}); }
  SUBCASE("group") { problem.add_node(0, {}, {}, 0); }
  SUBCASE("cost") { problem.add_node(0, {}, {0, -1}); }
  SUBCASE("root") { problem.roots.push_back(3); }
  SUBCASE("incumbent") { problem.incumbent = {2, 4, kNone}; }
  CHECK_THROWS_AS(solve(problem), UsageError);
  CHECK_THROWS_AS(solve_greedily(problem), UsageError);
}

/// Gives each class of a small problem many more nodes, all too dear to choose.
Problem padded(Problem problem, Dice& dice) {
  const std::uint32_t classes = problem.class_count;
  while (problem.nodes.size() < 70'000) {
    const std::uint32_t detour = problem.class_count++;
    problem.add_node(detour, {}, {1e6});
    problem.add_node(dice.below(classes), Reads{detour}, {1});
  }
  return problem;
}

TEST_CASE("a large problem is solved on its core, and proved only if the steps allow") {
  Dice dice(1);
  const Problem large = padded(sharing(), dice);
  const Solution quick = solve(large, {.steps = 200'000});
  CHECK(quick.cost == Cost{4});
  CHECK((!quick.optimal && quick.stopped_by == "steps"));
  CHECK(quick.lower_bound <= quick.cost);
  const Solution proved = solve(large);
  CHECK((proved.optimal && proved.cost == Cost{4}));
  CHECK(solve(large, {.seconds = 0}).feasible);
}

TEST_CASE("the core of a padded problem has the optimum of the small one") {
  Dice dice(2);
  for (int compared = 0; compared < 6;) {
    Problem small = random_egraph(dice, 12);
    small.incumbent.clear();
    const Solution expected = solve(small);
    if (!expected.feasible) continue;
    const Problem large = padded(small, dice);
    Core core(large);
    core.grow(100);
    CHECK(core.part().origin.size() < 110);
    CHECK(solve(core.part().problem).cost == expected.cost);
    const Solution found = solve(large, {.steps = 1'000'000});
    CHECK((found.feasible && evaluate(large, found.choices).cost == found.cost));
    ++compared;
  }
}

}  // namespace
}  // namespace untwist::extract::generated
