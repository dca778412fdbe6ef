// Saturation, limits, and what a run reports.
#include <fmt/core.h>

#include <thread>

#include "tests/engine/rewrite/fixture.hpp"

namespace untwist::rewrite {
namespace {

using doctest::Contains;

struct SumWorld : World {
  std::vector<Rule> ac = rules(R"(op + 2
    rule comm: (+ ?a ?b) => (+ ?b ?a)
    rule assoc: (+ ?a (+ ?b ?c)) => (+ (+ ?a ?b) ?c))");

  void add_sum(int leaves) {
    std::string term = "x0";
    for (int i = 1; i < leaves; ++i) term = fmt::format("(+ x{} {})", i, term);
    add(term);
  }
  /// Of a sum of seven leaves.
  void check_saturated() const {
    CHECK(graph.class_count() == 127);
    CHECK(graph.node_count() == 2187 - 256 + 1 + 7);
    check_invariants(graph);
  }
};

TEST_CASE_FIXTURE(SumWorld, "a sum saturates to every bracketing, observed or not") {
  add_sum(7);
  Runner runner(ac);
  std::uint64_t observed = 0;
  RunOptions options{.time_rules = true};
  SUBCASE("in batches") {}
  SUBCASE("one by one") {
    options.observer = [&](const Rule&, ClassId, ClassId) { ++observed; };
  }
  CHECK(runner.run(graph, options).stop == Stop::Saturated);
  check_saturated();
  const std::span<const RuleProfile> profile = runner.profile();
  CHECK(profile[0].new_nodes + profile[1].new_nodes + 13 == graph.node_id_count());
  CHECK(profile[1].seconds > 0);
  CHECK(runner.fastest_growing()->name == "assoc");
  if (options.observer) CHECK(observed == profile[0].matches + profile[1].matches);

  const std::uint64_t matches = profile[1].matches;
  CHECK(runner.run(graph).iterations == 1);
  CHECK(profile[1].matches == matches);
}

TEST_CASE_FIXTURE(SumWorld, "each limit stops a run by name, and a later run loses nothing") {
  add_sum(7);
  RunOptions options;
  std::string_view expected;
  SUBCASE("nodes") {
    options.limits.nodes = 500;
    expected = "nodes";
  }
  SUBCASE("iterations") {
    options.limits.iterations = 2;
    expected = "iterations";
  }
  SUBCASE("time") {
    options.limits.seconds = 0;
    expected = "time";
  }
  SUBCASE("memory") {
    options.limits.memory_bytes = 60'000;
    expected = "memory";
  }
  SUBCASE("cancelled") {
    options.progress = [](const Progress& progress) { return progress.nodes < 1000; };
    options.progress_seconds = 0;
    expected = "cancelled";
  }
  Runner runner(ac);
  CHECK(name(runner.run(graph, options).stop) == expected);
  check_invariants(graph);
  if (expected == "nodes") CHECK(graph.node_count() <= 502);
  CHECK(runner.run(graph).stop == Stop::Saturated);
  check_saturated();
}

TEST_CASE_FIXTURE(SumWorld, "a graph too large for the cache saturates too, on threads or not") {
  add_sum(8);
  EGraph other = graph;
  Runner(ac).run(graph);
  Runner(ac).run(other, {.threads = 3});
  CHECK(graph.class_count() == 255);
  CHECK(graph.node_count() == 6561 - 512 + 1 + 8);
  check_invariants(graph);
  CHECK(graph.nodes() == other.nodes());
  CHECK(graph.classes() == other.classes());
}

TEST_CASE("in a large graph, rules that only build give what the Evaluator gives") {
  const auto grow = [](const RunOptions& options) {
    PermuteWorld world;
    // Every kind of right side, on both sides of a rule that calls a function.
    Runner runner(world.rules(R"(op + 2 op * 2
      rule comm: (+ ?a ?b) => (+ ?b ?a)
      rule lift: (+ (permute ?a ?p) (permute ?b ?p)) => (permute (+ ?a ?b) ?p)
      rule cancel: (permute ?x ?p) if (identity ?p) => ?x
      rule assoc: (+ ?a (+ ?b ?c)) => (+ (+ ?a ?b) ?c)
      rule spread: (* ?a (+ ?b ?c)) => (+ (* ?a ?b) (* ?a ?c))
      rule push: (permute (+ ?a ?b) ?p) => (+ (permute ?a ?p) (permute ?b ?p))
      rule fixed: (Wall (+ ?a ?b)) => (Relu (permute ?a [1 0]))
      rule unit: (* one ?a) => ?a
      rule zero: (* zero ?a) => zero)"));
    for (int i = 0; i < 96; ++i) {
      world.add(fmt::format(
          "(* k{0} (+ (permute (+ a (+ b{0} (+ c d))) [1 0]) (permute e{0} [1 0])))", i));
      world.add(fmt::format("(Wall (+ (* one (+ a b{0})) (* zero (permute e{0} [0 1]))))", i));
    }
    std::vector<std::size_t> counts;
    while (world.graph.node_count() < 40'000 &&
           runner.step(world.graph, options).stop != Stop::Saturated) {
      counts.insert(counts.end(), {world.graph.node_count(), world.graph.class_count()});
    }
    CHECK(world.graph.node_count() >= 40'000);
    check_invariants(world.graph);
    return std::pair(counts, world.graph.nodes());
  };
  const auto quick = grow({});
  CHECK(quick.first == grow({.observer = [](const Rule&, ClassId, ClassId) {}}).first);
  CHECK(quick == grow({.threads = 3}));
}

TEST_CASE_FIXTURE(World, "a join is stopped before it is finished, on threads or not") {
  Runner runner(rules("op f 2 op g 1 rule pairs: (f (g ?a) (g ?b)) => (f ?a ?b)"));
  const ClassId hub = add("(g x0)");
  for (int i = 1; i < 3000; ++i) graph.merge(hub, add(fmt::format("(g x{})", i)));
  add("(f (g x0) (g x0))");
  // Enough nodes of its root's op for several tasks.
  for (int i = 1; i < 1000; ++i) add(fmt::format("(f x{} x0)", i));
  for (const unsigned threads : {1, 4}) {
    const RunOptions small{.limits = {.memory_bytes = 2'000'000}, .threads = threads};
    CHECK(runner.run(graph, small).stop == Stop::MemoryLimit);
    int calls = 0;
    const auto progress = [&, caller = std::this_thread::get_id()](const Progress&) {
      CHECK(std::this_thread::get_id() == caller);
      return ++calls < 3;
    };
    const RunOptions cancelled{.threads = threads, .progress = progress, .progress_seconds = 0};
    CHECK(runner.run(graph, cancelled).stop == Stop::Cancelled);
  }
  CHECK(runner.profile()[0].matches < 3000 * 3000);
  CHECK(runner.profile()[0].new_nodes == 0);
}

TEST_CASE_FIXTURE(SumWorld, "rules are added, disabled and enabled between steps") {
  add("(+ a (+ b c))");
  Runner runner({ac[0]});
  CHECK(runner.step(graph).stop == Stop::IterationLimit);
  CHECK(runner.step(graph).stop == Stop::Saturated);
  runner.add_rule(ac[1]);
  CHECK(runner.set_enabled("assoc", false));
  CHECK_FALSE(runner.set_enabled("other", false));
  CHECK_FALSE(runner.is_enabled(1));
  runner.run(graph);
  CHECK(graph.class_count() == 5);
  runner.set_enabled("assoc", true);
  runner.run(graph);
  CHECK(graph.class_count() == 7);
}

TEST_CASE_FIXTURE(SumWorld, "a runner copes with undo, other graphs and other runners") {
  add_sum(7);
  Runner runner(ac);
  runner.step(graph);
  const EGraph saved = graph;
  runner.run(graph);
  graph = saved;
  runner.step(graph);
  EGraph other = saved;
  runner.step(other);
  runner.step(graph);
  Runner({ac[0]}).step(graph);
  runner.run(graph);
  check_saturated();
}

TEST_CASE_FIXTURE(SumWorld, "a dry run shows both sides and merges nothing") {
  add("(+ a b)");
  std::vector<std::string> seen;
  const auto observer = [&](const Rule& rule, ClassId left, ClassId right) {
    seen.push_back(fmt::format("{}: {} = {}", rule.name, print(left), print(right)));
  };
  Runner runner(ac);
  runner.step(graph, {.observer = observer, .dry_run = true});
  CHECK(seen == std::vector<std::string>{"comm: (+ a b) = (+ b a)"});
  CHECK_FALSE(equal("(+ a b)", "(+ b a)"));
  runner.run(graph);
  CHECK(equal("(+ a b)", "(+ b a)"));
}

TEST_CASE_FIXTURE(World, "an iteration looks only at what changed") {
  constexpr std::size_t kDepth = 20'000;
  Runner runner(rules(R"(op f 2 op t 1 op all 1..
    rule cross: (f (t ?x) ?hub) => (t (f ?x ?hub))
    rule seen: (all ?before... (t ?x) ?after...) if false => ?x)"));
  // A chain, of which every link reads one hub and is read by one wide node.
  const ClassId hub = add("hub");
  std::vector links{add("(t x)")};
  while (links.size() <= kDepth) {
    links.push_back(graph.add({*language.find_op("f")}, {links.back(), hub}).id);
  }
  graph.add({*language.find_op("all")}, links);
  CHECK(runner.run(graph).iterations == kDepth + 1);
  CHECK(runner.profile()[0].matches == kDepth);
  CHECK(runner.profile()[1].matches == kDepth + 1);
}

/// A class is marked if it holds the leaf `mark`, or reads a marked class. `bad` is refused, and
/// two marked classes cannot merge.
struct Marks : egraph::Analysis {
  const Language* language = nullptr;
  std::vector<bool> marked;

  bool implies(const EGraph& graph, NodeId node) const {
    return language->op(graph.op(node)).name.starts_with("mark") ||
           std::ranges::any_of(graph.children(node),
                               [&](ClassId id) { return marked[index(graph.find(id))]; });
  }
  bool admits(const EGraph&, Operator head, std::span<const ClassId>) override {
    return language->op(head.op).name != "bad";
  }
  void make(const EGraph& graph, NodeId node, ClassId) override {
    marked.push_back(implies(graph, node));
  }
  Merged merge(const EGraph&, ClassId into, ClassId from) override {
    const bool a = marked[index(into)];
    const bool b = marked[index(from)];
    if (a && b) throw egraph::Contradiction("both are marked");
    marked[index(into)] = a || b;
    return {b, a};
  }
  bool update(const EGraph& graph, NodeId node, ClassId owner) override {
    if (marked[index(owner)] || !implies(graph, node)) return false;
    marked[index(owner)] = true;
    return true;
  }
};

struct MarkWorld : World {
  Marks marks;
  MarkWorld() {
    marks.language = &language;
    graph.set_analysis(&marks);
    language.allow_any_op();
    language.add_function({"marked", {kClassType}, kBoolType, [this](EGraph&, Arguments a) {
                             return Value::boolean(marks.marked[index(a[0].as_class())]);
                           }});
  }
};

TEST_CASE_FIXTURE(World, "a rule is not matched at a node that its first function does not take") {
  language.allow_any_op();
  std::vector<NodeId> asked;
  const NodeFilter is_even = [](NodeId node) { return index(node) % 2 == 0; };
  const auto call = [&](EGraph&, Arguments a) {
    asked.push_back(a[0].as_node());
    return is_even(a[0].as_node()) ? std::optional(Value::boolean(true)) : std::nullopt;
  };
  language.add_function({"even", {kNodeType}, kBoolType, call, {}, is_even});
  // One class has so many of both kinds that the matcher keeps lists for it.
  for (int k = 0; k < 300; ++k) add("x" + std::to_string(k));
  for (int k = 0; k < 300; ++k) graph.merge(add("(g x0)"), add("(g x" + std::to_string(k) + ")"));
  Runner runner(rules("rule r: (f (?n:g ?x)) if (even ?n) => ?x"));
  runner.run(graph);
  add("(f (g x0))");
  runner.step(graph);
  CHECK(asked.size() == 150);
  CHECK(std::ranges::all_of(asked, is_even));
  CHECK(equal("x0", "x298"));
  CHECK_FALSE(equal("x0", "x1"));

  // Only the node that the function is given must pass.
  if (graph.node_id_count() % 2 == 1) add("filler");
  add("y");
  add("(h (h y))");
  Runner(rules("rule twice: (?n:h (?n ?x)) if (even ?n) => ?x")).run(graph);
  CHECK(equal("(h (h y))", "y"));
}

TEST_CASE_FIXTURE(MarkWorld, "a class whose analysis changes is matched again") {
  Runner runner(rules("rule r: (f ?x) if (marked ?x) => done"));
  add("(f (g (g x)))");
  runner.run(graph);
  CHECK_FALSE(equal("(f (g (g x)))", "done"));
  graph.merge(add("x"), add("mark"));
  runner.run(graph);
  CHECK(equal("(f (g (g x)))", "done"));
}

TEST_CASE_FIXTURE(MarkWorld, "a refused node drops the match") {
  add("(f x)");
  Runner(rules("rule r: (f ?x) => (g (bad ?x))")).run(graph);
  CHECK(graph.node_count() == 2);
  CHECK(input_error([&] { add("(bad x)"); }).c_str() == Contains("'bad' is not valid"));
}

TEST_CASE_FIXTURE(MarkWorld, "an unsound merge is reported at its rule") {
  SUBCASE("at once") {
    add("(f mark)");
    CHECK(input_error([&] { Runner(rules("\nrule wrong: (f ?x) => ?x")).run(graph); }) ==
          "test.rules:2:1: rule 'wrong': both are marked\n"
          "  rule wrong: (f ?x) => ?x\n"
          "                     ^ correct a side, or rule this case out with 'if'");
    check_invariants(graph);
  }
  SUBCASE("through congruence") {
    add("(g (f x) mark)");
    add("(g x mark)");
    CHECK(input_error([&] { Runner(rules("rule wrong: (f ?x) => ?x")).run(graph); }) ==
          "test.rules:1:1: following from rule 'wrong': both are marked");
  }
}

}  // namespace
TEST_CASE("a condition that comes true in a later iteration is not missed") {
  World world;
  const auto rules = world.rules(R"(
    open
    rule late: (f ?x) if (= (g ?x) (k ?x)) => ?x
    rule gh: (g ?x) => (h ?x)
    rule hk: (h ?x) => (k ?x))");
  CHECK(world.reaches(rules, "(f a)", "a"));
  CHECK_FALSE(world.reaches({rules[0], rules[1]}, "(f a)", "a"));
}

TEST_CASE("nor is a callback that finds what it looks for only later") {
  World world;
  std::vector<Rule> rules = world.rules("open rule b: (b ?x) => (c ?x) rule c: (c ?x) => (d ?x)");
  world.add("(f a)");
  const Operator d{*world.language.find_op("d")};
  rules.push_back(make_rule(world.language, "late", "(f ?x)", [&](EGraph& graph, const Match& m) {
    const ClassId x = m["x"].as_class();
    return graph.lookup(d, {&x, 1}) == egraph::kNoNode ? std::nullopt : std::optional(x);
  }));
  CHECK(world.reaches(rules, "(pair (f a) (b a))", "(pair a (b a))"));
}

}  // namespace untwist::rewrite
