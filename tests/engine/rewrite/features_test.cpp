// Several patterns, back-off, subsumed nodes, floats, and the analyses of a rule file.
#include <array>
#include <map>
#include <random>
#include <set>

#include "engine/rewrite/analyses.hpp"
#include "tests/engine/rewrite/fixture.hpp"

namespace untwist::rewrite {
namespace {

std::string random_term(std::mt19937& random, int depth) {
  if (depth == 0 || random() % 5 == 0) return std::string(1, "abc"[random() % 3]);
  const std::string op = random() % 2 == 0 ? "(f " : "(g ";
  const std::string first = random_term(random, depth - 1);
  return op + first + " " + random_term(random, depth - 1) + ")";
}

TEST_CASE("a rule may match several patterns, and state several equalities") {
  World w;
  const auto rules = w.rules(R"(open
    rule pair: ?y@(f ?x ?a) and ?z@(g ?x ?b) let ?t = (both ?x ?a ?b)
      => ?y == (first ?t) and ?z == (second ?t))");
  w.graph.record_history();
  w.add("(top (f x a) (g x b) (g y b))");
  Runner(rules).run(w.graph);
  CHECK(w.equal("(f x a)", "(first (both x a b))"));
  CHECK(w.equal("(g x b)", "(second (both x a b))"));
  CHECK(w.count("(both ?x ?a ?b)") == 1);
  CHECK(input_error([&] {
          w.rules("rule r: (f ?x ?a) and (g ?y ?b) => ?x");
        }).find("shares no class") != std::string::npos);
  CHECK(input_error([&] {
          w.rules("rule r: (f ?x ?a) and (g ?x ?a) <=> (h ?x ?a)");
        }).find("goes one way") != std::string::npos);
}

TEST_CASE("a runner meets each match of several patterns, whatever is added or merged meanwhile") {
  const std::string pattern = "?y@(f ?x (g ?p ?q)) and ?z@(g ?r ?x) and (?h ?s... ?z ?t...)";
  std::size_t total = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    World w;
    w.language.allow_any_op();
    std::vector<std::array<ClassId, 3>> met;
    Runner runner({make_rule(w.language, "r", pattern, [&](EGraph&, const Match& m) {
      met.push_back({m["y"].as_class(), m["z"].as_class(), m["x"].as_class()});
      return m.root;
    })});
    for (int round = 0; round < 4; ++round) {
      const ClassId added = w.add(random_term(random, 4));
      w.graph.merge(added,
                    ClassId{static_cast<std::uint32_t>(random() % w.graph.class_id_count())});
      runner.run(w.graph);
    }
    std::set<std::array<ClassId, 3>> found;
    for (const auto& [y, z, x] : met)
      found.insert({w.graph.find(y), w.graph.find(z), w.graph.find(x)});

    // The same join, by plain loops.
    std::set<std::array<ClassId, 3>> expected;
    const auto is = [&](NodeId node, const char* op) {
      return w.language.op(w.graph.op(node)).name == op;
    };
    for (const NodeId y : w.graph.nodes()) {
      for (const NodeId z : w.graph.nodes()) {
        if (!is(y, "f") || !is(z, "g") || w.graph.children(y)[0] != w.graph.children(z)[1])
          continue;
        bool has_inner = false;
        bool is_read = false;
        for (const NodeId inner : w.graph.nodes(w.graph.children(y)[1]))
          has_inner |= is(inner, "g");
        w.graph.for_each_use(w.graph.class_of(z), [&](egraph::Use) { is_read = true; });
        if (has_inner && is_read) {
          expected.insert({w.graph.class_of(y), w.graph.class_of(z), w.graph.children(y)[0]});
        }
      }
    }
    CHECK(found == expected);
    total += expected.size();
  }
  CHECK(total > 100);
}

TEST_CASE("back-off delays matches, and loses none") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    World w;
    const auto rules = w.rules(R"(open
      rule swap: (f ?a ?b) => (f ?b ?a)
      rule regroup: (f ?a (f ?b ?c)) => (f (f ?a ?b) ?c)
      rule other: (g ?a ?b) if (!= ?a ?b) => (g ?b ?a))");
    w.add("(f u (f v (f w " + random_term(random, 2) + ")))");
    EGraph plain = w.graph;
    const RunResult direct = Runner(rules).run(plain);
    Runner runner(rules);
    const RunOptions options{.back_off = BackOff{.matches = 1 + seed % 4, .iterations = seed % 3}};
    std::uint64_t steps = 1;
    while (runner.step(w.graph, options).stop != Stop::Saturated) ++steps;
    CHECK(steps > direct.iterations);
    CHECK(w.graph.node_count() == plain.node_count());
    CHECK(w.graph.class_count() == plain.class_count());
  }
}

TEST_CASE("a rule that sits out lets the others go on, and a later run applies what it held") {
  World w;
  Runner runner(w.rules("open rule many: (f ?a) => (g ?a)  rule few: (h ?a) => ?a"));
  w.add("(top (f a) (f b) (f c) (h d))");
  runner.step(w.graph, {.back_off = BackOff{.matches = 2}});
  CHECK(w.count("(g ?a)") == 0);
  CHECK(w.equal("(h d)", "d"));
  runner.step(w.graph);
  CHECK(w.count("(g ?a)") == 3);
}

TEST_CASE("a goal ends a run") {
  World w;
  Runner runner(w.rules("open rule grow: (f ?a) => (f (g ?a))"));
  w.add("(f a)");
  const auto result =
      runner.run(w.graph, {.goal = [&](const EGraph&) { return w.count("(g ?a)") == 3; }});
  CHECK(result.stop == Stop::Goal);
  CHECK(result.iterations == 3);
}

TEST_CASE("a subsumed node matches nothing, and passes that on to a congruent one") {
  World w;
  w.language.allow_any_op();
  w.add("(top (f a) (f b) (f c))");
  const ClassId b = w.add("b");
  w.graph.subsume(w.graph.lookup({*w.language.find_op("f")}, {&b, 1}));
  w.add("(f b)");
  CHECK(w.count("(f ?x)") == 2);
  CHECK(w.count("(top ?x (?g:f ?y...) ?z)") == 0);
  w.graph.merge(w.add("a"), b);
  w.graph.rebuild();
  check_invariants(w.graph);
  CHECK(w.count("(f ?x)") == 1);
  CHECK_THROWS_AS(w.graph.subsume(NodeId{99}), UsageError);
}

TEST_CASE("arithmetic is on floats where a function gives one") {
  World w;
  w.language.allow_any_op();
  w.language.add_function(
      {"half", {}, kFloatType, [](EGraph&, Arguments) { return Value::real(0.5F); }});
  const auto holds = [&](const std::string& test) {
    return w.reaches(w.rules("rule r: (f ?x) let ?h = (half) if " + test + " => ?x"), "(f a)", "a");
  };
  CHECK(holds("(= (+ ?h ?h 1) 2)"));
  CHECK(holds("(< (* ?h -1.5) (/ -1 (+ 1 ?h)))"));
  CHECK_FALSE(holds("(> ?h 0.5)"));
  CHECK_FALSE(holds("(> (/ ?h 0) 0)"));
}

constexpr std::string_view kFolding = R"(op + 2 op neg 1 op max 1..
  analysis known int same
  case known: ?n:number => (value ?n)
  case known: (+ ?a ?b) => (+ (known ?a) (known ?b))
  analysis depth int min
  case depth: (?f ?xs...) => (+ 1 (depth ?xs)...)
)";

TEST_CASE("a rule file's analysis follows merges, and rules can read it") {
  World w;
  const auto rules = w.rules(std::string(kFolding) + R"(
    rule bind: x => 4
    rule negate: (neg ?a) let ?n = (- 0 (known ?a)) => ?n)");
  const ClassId root = w.add("(neg (+ 1 (+ x 2)))");
  CHECK_THROWS_AS(Runner(rules).run(w.graph), UsageError);
  w.graph.clear();
  w.add("(neg (+ 1 (+ x 2)))");
  Analyses analyses(w.language, w.graph);
  analyses.refresh();
  CHECK_FALSE(analyses.value("known", root));
  CHECK(analyses.value("depth", root)->as_int() == 6);
  Runner(rules).run(w.graph);
  CHECK(analyses.value("known", root)->as_int() == -7);
  CHECK(analyses.value("depth", root)->as_int() == 1);
  CHECK_FALSE(w.equal("(+ x 2)", "6"));
}

TEST_CASE("folding gives a class its leaf, and pruning leaves it no other node") {
  for (const std::string word : {"fold", "prune"}) {
    World w;
    w.rules(std::string(kFolding) + word + " known");
    Analyses analyses(w.language, w.graph);
    CHECK(w.equal("(+ y (+ 1 (+ 2 3)))", "(+ y 6)"));
    CHECK(w.count("(+ ?a ?b)") == (word == "fold" ? 3 : 1));
  }
}

TEST_CASE("an analysis refuses a false rule, and one that never settles is stopped") {
  World w;
  const auto rules = w.rules(std::string(kFolding) + "rule wrong: (+ ?a 1) => ?a");
  Analyses analyses(w.language, w.graph);
  w.add("(+ 2 1)");
  CHECK(input_error([&] {
          Runner(rules).run(w.graph);
        }).find("rule 'wrong': it makes a term whose 'known'") != std::string::npos);
  w.rules("analysis size int max  case size: (?f ?xs...) => (+ 1 (size ?xs)...)");
  analyses.refresh();
  CHECK(input_error([&] {
          w.graph.merge(w.add("(neg x)"), w.add("x"));
          w.graph.rebuild();
        }).find("'size' does not settle") != std::string::npos);
}

TEST_CASE("mistakes in an analysis have a place") {
  const std::map<std::string, std::string> mistakes{
      {"analysis a float same", "'int' or 'bool'"},
      {"analysis a int or", "'same', 'min' or 'max'"},
      {"analysis neg int same", "already an op"},
      {"case knwon: x => 1", "did you mean 'known'"},
      {"case known: (neg (neg ?a)) => 1", "distinct variables"},
      {"case known: (+ ?a ?a) => 1", "distinct variables"},
      {"case known: (neg ?a) => (known (+ ?a 1))", "cannot build a term"},
      {"case known: (neg ?a) => true", "type int is needed"},
      {"fold depth", "joined by 'same'"},
      {"rule r: (neg[a=1] ?x) => ?x", "no attributes by name"},
  };
  for (const auto& mistake : mistakes) {
    World w;
    const std::string error = input_error([&] { w.rules(std::string(kFolding) + mistake.first); });
    INFO(error);
    CHECK(error.starts_with("test.rules:7:"));
    CHECK(error.find(mistake.second) != std::string::npos);
  }
}

}  // namespace
}  // namespace untwist::rewrite
