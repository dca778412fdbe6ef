// A language and a graph to try rules on.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "engine/rewrite/runner.hpp"
#include "engine/rewrite/term.hpp"

namespace untwist::rewrite {

struct World {
  Language language;
  EGraph graph;

  std::vector<Rule> rules(std::string_view text) {
    return parse_rules(language, Source("test.rules", text));
  }
  ClassId add(std::string_view term) { return add_term(graph, language, Source("term", term)); }
  std::string print(ClassId id) const { return print_term(graph, language, id); }
  std::size_t count(std::string_view pattern) {
    return search(graph, parse_query(language, Source("pattern", pattern))).size();
  }
  bool equal(std::string_view a, std::string_view b) {
    const ClassId first = add(a);
    const ClassId second = add(b);
    graph.rebuild();
    return graph.find(first) == graph.find(second);
  }
  /// Whether the rules, run on `start` alone, make it equal to `goal`. An observer makes them run
  /// by the Evaluator, which must agree with the quick ways.
  bool reaches(const std::vector<Rule>& with, std::string_view start, std::string_view goal) {
    graph.clear();
    add(start);
    EGraph observed = graph;
    Runner(with).run(
        observed, {.limits = {.iterations = 50}, .observer = [](const Rule&, ClassId, ClassId) {}});
    CHECK(Runner(with).run(graph, {.limits = {.iterations = 50}}).stop == Stop::Saturated);
    check_invariants(graph);
    CHECK(graph.node_count() == observed.node_count());
    CHECK(graph.class_count() == observed.class_count());
    return equal(start, goal);
  }
};

/// The message of the InputError that `action` throws.
template <class Action>
std::string input_error(const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

inline constexpr std::string_view kPermuteRules = R"(untwist-rules 1
# A comment.
rule compose: (permute (permute ?x ?p) ?q) => (permute ?x (compose ?p ?q))
rule cancel:  (permute ?x ?p) if (identity ?p) => ?x
rule invert:  ?y@(permute ?x ?p) if (not (identity ?p)) => ?x == (permute ?y (inverse ?p))
rule commute-down:
  (?f:crossable ?before... (permute ?x ?p) ?after...)
  let ?o = (follow-operand ?f (count ?before...) ?p)
  => (restore ?o (rebuild ?o (moved (operands ?f) (entry ?o $i))...))
rule commute-up:
  (permute ?y@(?f:crossable ?xs...) ?p)
  let ?o = (follow-result ?f 0 ?p)
  => ?y == (restore ?o (rebuild ?o (moved ?xs (entry ?o $i))...))
)";

/// A small language of permutations, with attributes, handles, families and functions.
struct PermuteWorld : World {
  using Permutation = std::vector<std::int64_t>;
  std::vector<Permutation> permutations{{}};

  AttrId intern(const Permutation& p) {
    auto found = std::ranges::find(permutations, p);
    if (found == permutations.end()) found = permutations.insert(found, p);
    return static_cast<AttrId>(found - permutations.begin());
  }
  const Permutation& at(Value value) const { return permutations[index(value.as_attr())]; }
  AttrId inverse(Value value) {
    Permutation result = at(value);
    for (std::size_t k = 0; k < result.size(); ++k) result[at(value)[k]] = static_cast<int>(k);
    return intern(result);
  }

  PermuteWorld();
};

}  // namespace untwist::rewrite
