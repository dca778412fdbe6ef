#include <doctest/doctest.h>

#include "bench/generated/problems.hpp"
#include "engine/formats/egraph_json.hpp"
#include "engine/support/error.hpp"

namespace untwist::extract::generated {
namespace {

TEST_CASE("a problem that is written and read has the same nodes and the same optimum") {
  for (std::uint32_t seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Problem problem = random_egraph(dice, 1 + seed % 12);
    const NamedProblem read = parse_egraph_json(write_egraph_json({problem}), "written");
    REQUIRE(read.problem.nodes.size() == problem.nodes.size());
    REQUIRE(read.problem.capacities == problem.capacities);
    for (std::size_t id = 0; id < problem.nodes.size(); ++id) {
      const Problem::Node &before = problem.nodes[id], &after = read.problem.nodes[id];
      REQUIRE((before.cost == after.cost && before.group == after.group));
      REQUIRE(read.class_ids[after.eclass] == std::to_string(before.eclass));
    }
    REQUIRE(solve(read.problem).cost == solve(problem).cost);
  }
}

TEST_CASE("a file that is cut short or has a byte changed is read or refused") {
  Dice dice(1);
  const std::string text = write_egraph_json({random_orbits(dice, 2, 2)});
  for (std::size_t at = 0; at + 2 < text.size(); ++at) {
    CHECK_THROWS_AS(parse_egraph_json(text.substr(0, at), "cut"), InputError);
    std::string changed = text;
    changed[at] = "0-[]{}\",:x\xff"[dice.below(11)];
    try {
      check(parse_egraph_json(changed, "changed").problem);
    } catch (const InputError& error) {
      CHECK(std::string_view(error.what()).starts_with("changed: "));
    }
  }
}

}  // namespace
}  // namespace untwist::extract::generated
