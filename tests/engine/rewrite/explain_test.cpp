// Each step of an explanation is replayed in an e-graph of its own, with its one rule.
#include "engine/egraph/explain.hpp"

#include <fmt/core.h>

#include <random>

#include "tests/engine/rewrite/fixture.hpp"

namespace untwist::rewrite {
namespace {

using egraph::Explanation;
using egraph::History;
using egraph::TermId;

struct ExplainWorld : PermuteWorld {
  std::vector<Rule> all;

  ExplainWorld() { graph.record_history(); }

  History& history() { return *graph.history(); }
  TermId term(std::string_view text) { return add_exact_term(graph, language, Source("t", text)); }
  std::string text(TermId id) { return print_term(history(), language, id); }

  /// The rule, applied once to the matched term and nothing else, equates the two sides.
  void replay(const egraph::Rewrite& rewrite) {
    CAPTURE(rewrite.rule);
    const std::string before = text(rewrite.before);
    const std::string after = text(rewrite.after);
    CAPTURE(before);
    CAPTURE(after);
    bool confirmed = false;
    for (const Rule& rule : all) {
      if (rule.name != rewrite.rule) continue;
      EGraph fresh;
      const auto put = [&](const std::string& t) {
        return add_term(fresh, language, Source("t", t));
      };
      put(text(rewrite.matched));
      std::pair sides{put(before), put(after)};
      if (rewrite.backward != rule.reversed) std::swap(sides.first, sides.second);
      const auto observer = [&](const Rule&, ClassId left, ClassId right) {
        confirmed = confirmed || sides == std::pair{left, right};
      };
      Runner({rule}).step(fresh, {.observer = observer, .dry_run = true});
    }
    CHECK(confirmed);
  }

  /// The whole terms differ at the step's position, as its rewrite says, and nowhere else.
  void check_position(const egraph::Step& step) {
    TermId before = step.before;
    TermId after = step.after;
    for (const std::uint32_t child : step.position) {
      REQUIRE(history().head(before) == history().head(after));
      std::vector expected(history().children(before).begin(), history().children(before).end());
      before = std::exchange(expected.at(child), history().children(after)[child]);
      REQUIRE(std::ranges::equal(expected, history().children(after)));
      after = expected[child];
    }
    CHECK(before == step.rewrite.before);
    CHECK(after == step.rewrite.after);
  }

  std::vector<egraph::Step> check_chain(TermId from, TermId to) {
    const std::vector<egraph::Step> steps =
        flatten(history(), explain(graph, from, to).value()).value();
    for (const egraph::Step& step : steps) {
      CHECK(step.before == std::exchange(from, step.after));
      check_position(step);
      replay(step.rewrite);
    }
    CHECK(from == to);
    return steps;
  }
};

TEST_CASE_FIXTURE(ExplainWorld, "an explanation names each rule, its direction and its place") {
  all = rules("rule twice: (Relu (Relu ?x)) => (Relu ?x)");
  const TermId start = term("(Sum a (Relu (Relu b)))");
  Runner(all).run(graph);
  const TermId goal = term("(Sum a (Relu b))");
  const std::vector<egraph::Step> steps = check_chain(goal, start);
  REQUIRE(steps.size() == 1);
  CHECK(steps[0].rewrite.rule == "twice");
  CHECK(steps[0].rewrite.backward);
  CHECK(steps[0].position == std::vector<std::uint32_t>{1});
  CHECK(check_chain(start, start).empty());
  CHECK_FALSE(explain(graph, start, term("a")));

  const TermId a = term("a");
  const TermId b = term("b");
  graph.merge(add("a"), add("b"));
  CHECK(explain(graph, a, b).value().rewrites.at(0).rule.empty());
  CHECK_THROWS_AS(explain(EGraph(), a, b), UsageError);
  CHECK_THROWS_AS(graph.record_history(), UsageError);
}

TEST_CASE_FIXTURE(ExplainWorld, "rules with functions and runs replay") {
  all = rules(kPermuteRules);
  const TermId start =
      term("(permute (Relu (Sum (permute a [1 2 0]) (Relu (permute b [1 2 0])))) [2 0 1])");
  Runner(all).run(graph);
  CHECK(check_chain(start, term("(Relu (Sum a (Relu b)))")).size() >= 3);
}

TEST_CASE_FIXTURE(ExplainWorld, "any two equal nodes of random algebra have a chain that replays") {
  all = rules(R"(op + 2 op * 2
    rule comm: (+ ?a ?b) => (+ ?b ?a)
    rule swap: (* ?a ?b) => (* ?b ?a)
    rule assoc: (+ ?a (+ ?b ?c)) <=> (+ (+ ?a ?b) ?c)
    rule one: (* ?a 1) => ?a
    rule zero: (+ ?a 0) => ?a
    rule double: (+ ?a ?a) => (+ (* ?a 1) ?a)
    rule spread: (* ?a (+ ?b ?c)) <=> (+ (* ?a ?b) (* ?a ?c)))");
  std::size_t steps = 0;
  for (std::uint32_t seed = 0; seed < 12; ++seed) {
    graph.clear();
    std::mt19937 random(seed);
    std::vector<std::string> parts{"0", "1", "x", "y"};
    for (int i = 0; i < 7; ++i) {
      const std::string left = parts[random() % parts.size()];
      const std::string right = parts[random() % parts.size()];
      parts.push_back(fmt::format("({} {} {})", "+*"[random() % 2], left, right));
      add(parts.back());
    }
    Runner(all).run(graph, {.limits = {.nodes = 300, .iterations = 4}});
    check_invariants(graph);
    for (int i = 0; i < 12; ++i) {
      const auto node = static_cast<NodeId>(random() % graph.node_id_count());
      const NodeId other = *graph.nodes(graph.class_of(node)).begin();
      steps += check_chain(history().term_of(node), history().term_of(other)).size();
    }
  }
  CHECK(steps > 200);
}

TEST_CASE_FIXTURE(ExplainWorld, "a proof over a graph with sharing stays small") {
  constexpr std::size_t kDepth = 1500;
  all = rules("rule twice: (Relu (Relu ?x)) => (Relu ?x)");
  const auto tower = [&](std::string_view bottom) {
    std::string source = fmt::format("let ?t0 = {}\n", bottom);
    for (std::size_t i = 0; i < kDepth; ++i) {
      source += fmt::format("let ?t{} = (Sum ?t{} ?t{})\n", i + 1, i, i);
    }
    return term(source + fmt::format("?t{}", kDepth));
  };
  const TermId from = tower("(Relu (Relu x))");
  const TermId to = tower("(Relu x)");
  Runner(all).run(graph);
  const Explanation why = explain(graph, from, to).value();
  CHECK(why.lemmas.size() == kDepth + 1);
  REQUIRE(why.rewrites.size() == 1);
  replay(why.rewrites[0]);
  CHECK_FALSE(flatten(history(), why, 10));
}

}  // namespace
}  // namespace untwist::rewrite
