// The tests in this folder pose the problems of egg's math, lambda and prop tests, under egg's
// limits on nodes and iterations, through the installed header alone.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <untwist/engine.hpp>
#include <vector>

namespace untwist::rewrite {

struct Problem {
  std::string start;
  /// Patterns that the start's class must come to match.
  std::vector<std::string> goals;
  bool is_provable = true;
  Limits limits{.nodes = 10'000, .iterations = 30};
};

/// Runs with back-off until every goal is met, and checks that this happens just if it should.
inline void attempt(const Problem& problem, Language& language, EGraph& graph,
                    std::vector<Rule> rules) {
  INFO(problem.start);
  const ClassId root = add_term(graph, language, {"start", problem.start});
  std::vector<Query> goals;
  for (const std::string& goal : problem.goals)
    goals.push_back(parse_query(language, {"goal", goal}));
  const auto is_proved = [&](const EGraph& now) {
    return std::ranges::all_of(goals, [&](const Query& goal) {
      return std::ranges::count(search(now, goal), now.find(root), &Match::root) > 0;
    });
  };
  const RunResult result =
      Runner(std::move(rules))
          .run(graph, {.limits = problem.limits, .back_off = BackOff{}, .goal = is_proved});
  INFO(std::string(name(result.stop)), " after ", result.iterations, " iterations and ",
       graph.node_count(), " nodes");
  CHECK((result.stop == Stop::Goal) == problem.is_provable);
  CHECK(is_proved(graph) == problem.is_provable);
}

}  // namespace untwist::rewrite
