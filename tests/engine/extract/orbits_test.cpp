#include <doctest/doctest.h>

#include "bench/generated/problems.hpp"
#include "engine/extract/orbit_solver.hpp"
#include "engine/extract/orbits.hpp"
#include "engine/extract/search.hpp"
#include "tests/engine/extract/oracle.hpp"

namespace untwist::extract::generated {
namespace {

/// With no steps to spend, only the linear passes run.
Solution solve_in_linear_time(const Problem& problem) {
  Solution solution = solve(problem, {.steps = 0});
  REQUIRE(solution.optimal);
  REQUIRE(cost_if_valid(problem, solution.choices) == solution.cost);
  return solution;
}

TEST_CASE("a conversion with three readers is paid once") {
  Pipeline pipeline(2);
  const std::uint32_t input = pipeline.fixed({}, 0);
  for (int k = 0; k < 3; ++k) pipeline.output(pipeline.free({input}, 4), 1);
  CHECK(solve_in_linear_time(pipeline.problem).cost == Cost{0, 1, 8, 4});
}

TEST_CASE("an op is copied only as often as its capacity allows") {
  Pipeline pipeline(2);
  const std::uint32_t input = pipeline.fixed({}, 0), result = pipeline.free({input});
  pipeline.output(input, 1);
  pipeline.output(result, 0);
  pipeline.output(result, 1);
  CHECK(solve_in_linear_time(pipeline.problem).cost[1] == 2);
  pipeline.problem.capacities[1] = 2;
  CHECK(solve_in_linear_time(pipeline.problem).cost[1] == 1);
}

TEST_CASE("large regular graphs are solved by the linear passes") {
  for (const std::uint32_t forms : {2U, 3U}) {
    CAPTURE(forms);
    CHECK(solve_in_linear_time(residual_chain(20000, forms)).cost[1] == 2);
    CHECK(solve_in_linear_time(fan(5000, forms)).cost == Cost{0, 1, 8, 1});
    for (const std::uint32_t window : {3U, 30U, 2000U}) {
      CAPTURE(window);
      CHECK(solve_in_linear_time(dense_skips(2000, forms, window)).cost == Cost{0, 1, 8, 2000});
    }
  }
}

TEST_CASE("a conversion may pass through a form that nothing reads") {
  Problem problem{.class_count = 4, .capacities = {1}, .roots = {2, 3}};
  const std::uint32_t given = 0, hub = 1;
  problem.add_node(given, {}, {}, 0);
  problem.add_node(hub, {&given, 1}, {3});
  for (const std::uint32_t root : problem.roots) {
    problem.add_node(root, {&given, 1}, {4});
    problem.add_node(root, {&hub, 1}, {1});
  }
  CHECK(solve_in_linear_time(problem).cost == Cost{5});
}

TEST_CASE("an op that was found to do nothing does not make its own operand") {
  Pipeline pipeline(2);
  const std::uint32_t value = pipeline.free({pipeline.fixed({}, 0)}), other = value + 1;
  pipeline.output(value, 1);
  Problem& problem = pipeline.problem;
  problem.capacities.push_back(1);
  problem.add_node(value, std::vector{value, 0U}, {}, 2);
  problem.add_node(value, {&other, 1}, {}, 2);
  CHECK(solve_in_linear_time(problem).cost == Cost{0, 1, 8, 1});
}

TEST_CASE("of equal choices, a part that need not change keeps the incumbent's") {
  Pipeline pipeline(2);
  const std::uint32_t tied = pipeline.free({pipeline.fixed({}, 0)});
  pipeline.output(tied, 1);
  pipeline.output(pipeline.free({pipeline.fixed({}, 1)}), 1);
  Problem& problem = pipeline.problem;
  for (Problem::Node& node : problem.nodes) node.cost[3] = 0;
  const Solution solution = solve_in_linear_time(problem);
  CHECK(solution.cost == Cost{0, 1, 8, 0});
  CHECK(solution.choices[tied] == problem.incumbent[tied]);
}

TEST_CASE("a value wanted in very many forms is still solved") {
  // Past the exact Steiner trees, then past the bits of a mask.
  for (const std::uint32_t forms : {12U, 70U}) {
    CAPTURE(forms);
    Pipeline pipeline(forms);
    const std::uint32_t value = pipeline.free({pipeline.fixed({}, 1)});
    for (std::uint32_t form = 1; form < forms; ++form) {
      pipeline.output(pipeline.fixed({value}, form), form);
    }
    const Solution solution = solve(pipeline.problem);
    CHECK(solution.optimal);
    CHECK(solution.cost[1] == forms - 2);
    CHECK(cost_if_valid(pipeline.problem, solution.choices) == solution.cost);
  }
}

TEST_CASE("an op with too many subsets to list is still solved") {
  Pipeline pipeline(14);
  const std::uint32_t value = pipeline.free({});
  pipeline.problem.capacities[0] = 6;
  for (std::uint32_t form = 7; form < 14; ++form) pipeline.output(value, form);
  const Solution solution = solve(pipeline.problem);
  CHECK(solution.optimal);
  CHECK(solution.cost == Cost{0, 1, 8, 7});
}

TEST_CASE("the results of a split are solved by the linear passes") {
  // The split's own classes have no conversions: each result reads the one of its form.
  constexpr std::uint32_t kForms = 8;
  Pipeline pipeline(kForms);
  Problem& problem = pipeline.problem;
  std::uint32_t value = pipeline.fixed({}, 1);
  for (int layer = 0; layer < 20; ++layer) {
    const std::uint32_t split = pipeline.free({value});
    problem.nodes.resize(problem.nodes.size() - kForms * (kForms - 1));
    std::vector<std::uint32_t> results(4);
    for (std::uint32_t& result : results) result = pipeline.free({split}, 1);
    value = pipeline.free(results);
  }
  pipeline.output(value, 0);
  problem.incumbent.clear();
  CHECK(solve_in_linear_time(problem).cost == Cost{0, 1, 8, 1});
}

TEST_CASE("an op whose nodes all read other orbits is left to the general search") {
  constexpr std::uint32_t kNodes = 3000;
  Problem problem{.class_count = kNodes + 1, .capacities = {1}, .roots = {kNodes}};
  for (std::uint32_t leaf = 0; leaf < kNodes; ++leaf) {
    problem.add_node(leaf, {}, {leaf == 1234 ? 1.0 : 2.0});
    problem.add_node(kNodes, std::vector{leaf, leaf}, {1}, 0);
  }
  CHECK(!Orbits::of(problem, {}));
  const Solution solution = solve(problem);
  CHECK((solution.optimal && solution.cost == Cost{2}));
}

TEST_CASE("copies of an op that all give one class are alternatives") {
  // As when the Shapes of many tensors are found to be equal.
  Pipeline pipeline(2);
  std::vector values{pipeline.fixed({}, 1)};
  while (values.size() < 12) values.push_back(pipeline.free({values.back()}));
  pipeline.output(values.back(), 1);
  Problem& problem = pipeline.problem;
  const auto group = static_cast<std::uint32_t>(problem.capacities.size());
  problem.capacities.push_back(12);
  problem.roots.push_back(problem.class_count++);
  for (const std::uint32_t value : values)
    problem.add_node(problem.roots[1], {&value, 1}, {}, group);
  problem.incumbent.clear();
  CHECK(solve_in_linear_time(problem).cost == Cost{0, 1, 8, 12});
}

/// Free ops that read at random, with borders that ask for different forms.
Problem tangle(Dice& dice, std::uint32_t ops, std::uint32_t forms) {
  Pipeline pipeline(forms);
  std::vector<std::uint32_t> values{pipeline.fixed({}, 1)};
  while (values.size() < ops) {
    const std::vector reads{values.back(), values[dice.below(values.size())]};
    const double size = 1 + dice.below(3);
    values.push_back(dice.one_in(5) ? pipeline.fixed(reads, dice.below(forms), size)
                                    : pipeline.free(reads, size));
  }
  pipeline.output(values.back(), 0);
  return std::move(pipeline.problem);
}

TEST_CASE("on wide graphs, elimination agrees with the general search and its bounds hold") {
  int hurried_proofs = 0;
  for (std::uint32_t seed = 0; seed < 120; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Problem problem = tangle(dice, 8 + seed % 8, 2 + seed % 7);
    Budget unlimited({}), none({.steps = 0});
    const Solution least = branch_and_bound(problem, {}, unlimited);
    REQUIRE(solve(problem).cost == least.cost);
    const Solution hurried = solve_by_orbits(problem, {}, none);
    REQUIRE(cost_if_valid(problem, hurried.choices) == hurried.cost);
    REQUIRE((hurried.lower_bound <= least.cost));
    if (hurried.optimal) REQUIRE(hurried.cost == least.cost);
    hurried_proofs += hurried.optimal ? 1 : 0;
  }
  CHECK(hurried_proofs > 10);
  CHECK(hurried_proofs < 110);
}

}  // namespace
}  // namespace untwist::extract::generated
