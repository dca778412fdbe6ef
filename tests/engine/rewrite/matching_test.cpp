// The compiled, incremental matcher against a naive one, on random graphs.
#include <map>
#include <random>
#include <set>

#include "tests/engine/rewrite/fixture.hpp"

namespace untwist::rewrite {
namespace {

/// The root's class, then for each variable its class, or its node, or its run's place.
using Found = std::vector<std::uint32_t>;
using Bindings = std::map<VariableId, Found>;

class NaiveMatcher {
 public:
  explicit NaiveMatcher(const EGraph& graph) : graph_(graph) {}

  std::multiset<Found> search(const Query& query) const {
    std::multiset<Found> all;
    for (const ClassId root : graph_.classes()) {
      for (const Bindings& bindings : match(query.pattern, root, {})) {
        Found found{index(root)};
        for (const auto& bound : bindings) {
          found.insert(found.end(), bound.second.begin(), bound.second.end());
        }
        all.insert(found);
      }
    }
    return all;
  }

 private:
  std::vector<Bindings> match(const Pattern& pattern, ClassId id, Bindings bindings) const {
    const Found self{index(id)};
    if (pattern.variable != kNoVariable &&
        bindings.emplace(pattern.variable, self).first->second != self) {
      return {};
    }
    if (pattern.form == Pattern::Form::Variable) return {bindings};
    std::vector<Bindings> all;
    for (const NodeId node : graph_.nodes(id)) {
      if (pattern.op && pattern.op != graph_.op(node)) continue;
      if (pattern.family != nullptr && !(*pattern.family)(graph_.op(node))) continue;
      if (pattern.node_variable != kNoVariable) bindings[pattern.node_variable] = {index(node)};
      match_children(pattern.children, node, 0, bindings, all);
    }
    return all;
  }

  void match_children(std::span<const Pattern> patterns, NodeId node, std::uint32_t first,
                      Bindings bindings, std::vector<Bindings>& all) const {
    const std::span<const ClassId> children = graph_.children(node).subspan(first);
    if (patterns.empty()) {
      if (children.empty()) all.push_back(bindings);
    } else if (patterns[0].form == Pattern::Form::Run) {
      for (std::uint32_t count = 0; count <= children.size(); ++count) {
        bindings[patterns[0].variable] = {index(node), first, count};
        match_children(patterns.subspan(1), node, first + count, bindings, all);
      }
    } else if (!children.empty()) {
      for (const Bindings& more : match(patterns[0], children[0], bindings)) {
        match_children(patterns.subspan(1), node, first + 1, more, all);
      }
    }
  }

  const EGraph& graph_;
};

Found flatten(const Match& match) {
  Found found{index(match.root)};
  for (VariableId id = 0; id < match.query->variables.size(); ++id) {
    found.push_back(index(match.values[id].as_class()));
    if (match.query->variables[id].is_run) {
      found.insert(found.end(), {match.runs[id].first, match.runs[id].count});
    }
  }
  return found;
}

struct RandomWorld : World {
  std::mt19937 random;
  std::vector<ClassId> ids;

  explicit RandomWorld(std::uint32_t seed) : random(seed) {
    rules("op f 0.. op g 0.. op h 0.. op mark 0.. family fg (f g)");
    for (const char* leaf : {"a", "b", "c", "d"}) ids.push_back(add(leaf));
    // Only a graph of some size gets lists for its heavy classes.
    const OpId filler = language.add_op({"filler"});
    for (std::uint32_t i = 0; i < seed % 3 * 150; ++i) graph.add({filler, AttrId{i}});
  }

  // Old classes are picked often, so that some grow heavy.
  ClassId pick() { return ids[random() % (1 + random() % ids.size())]; }

  void change(int count) {
    for (int i = 0; i < count; ++i) {
      if (random() % 7 == 0) {
        graph.merge(ids[random() % ids.size()], pick());
        continue;
      }
      std::vector<ClassId> children(std::array{1, 1, 2, 2, 2, 3, 4}[random() % 7]);
      for (ClassId& child : children) child = pick();
      ids.push_back(graph.add({static_cast<OpId>(random() % 3)}, children).id);
    }
    graph.rebuild();
  }
};

const std::vector<std::string> kPatterns{
    "(f ?x ?y)",
    "(f ?x ?x)",
    "(f (g ?x) ?y)",
    "(f ?y (f ?x a))",
    "(f (g ?x ?y) (h ?x))",
    "(g (f ?x ?y) (f ?y ?z))",
    "?x@(f ?y ?x)",
    "(h ?x@(g ?y) ?x)",
    "(f (g (h ?x)) ?y)",
    "(f ?x (g ?y) ?z)",
    "(g (f ?x ?y ?x))",
    "(?n:fg ?x (?m ?y))",
    "(?n:fg ?as... (h ?x) ?bs...)",
    "(f ?y ?as... (g ?x) ?y ?bs...)",
    "(f ?as... (g ?x ?bs...))",
    "(h ?x@(?n ?as... ?y ?bs... b))",
};

TEST_CASE("a search finds what a naive matcher finds") {
  std::vector<std::size_t> totals(kPatterns.size());
  for (std::uint32_t seed = 0; seed < 20; ++seed) {
    RandomWorld world(seed);
    world.change(120);
    for (std::size_t i = 0; i < kPatterns.size(); ++i) {
      CAPTURE(kPatterns[i]);
      const Query query = parse_query(world.language, Source("pattern", kPatterns[i]));
      std::multiset<Found> found;
      for (const Match& match : search(world.graph, query)) found.insert(flatten(match));
      REQUIRE(found == NaiveMatcher(world.graph).search(query));
      CHECK(search(world.graph, query, 2).size() == std::min<std::size_t>(2, found.size()));
      totals[i] += found.size();
    }
  }
  CHECK(std::ranges::count(totals, 0) == 0);
}

/// A right side that records all that the pattern binds.
std::string marker(World& world, const std::string& pattern) {
  std::string text = "(mark";
  for (const Variable& variable : parse_query(world.language, Source("p", pattern)).variables) {
    text += " ?" + variable.name + (variable.is_run ? "... a" : "");
  }
  return text + ")";
}

TEST_CASE("incremental matching misses nothing that matching afresh finds") {
  for (std::uint32_t seed = 0; seed < 96; ++seed) {
    const std::string& pattern = kPatterns[seed % kPatterns.size()];
    CAPTURE(seed);
    CAPTURE(pattern);
    RandomWorld world(seed);
    // The first is a rule that only builds, for which fewer changes count.
    const std::string tail = seed / kPatterns.size() % 3 != 0 ? std::string(" => (mark ?x)")
                                                              : " => " + marker(world, pattern);
    const std::vector<Rule> rule = world.rules("rule r: " + pattern + tail);
    Runner runner(rule);
    for (int round = 0; round < 25; ++round) {
      // In round 2 most nodes are new, so joins start from the old ones.
      world.change(round == 2 ? 150 : round % 5 == 0 ? 20 : 2);
      EGraph afresh = world.graph;
      Runner(rule).step(afresh);
      runner.step(world.graph);
      REQUIRE(world.graph.node_count() == afresh.node_count());
      REQUIRE(world.graph.class_count() == afresh.class_count());
    }
    check_invariants(world.graph);
  }
}

TEST_CASE("while nodes are only added, each match is found exactly once") {
  for (std::uint32_t seed = 0; seed < kPatterns.size(); ++seed) {
    RandomWorld world(seed);
    world.change(60);
    world.language.declare_functions_local();  // Or else each match would be tried again.
    std::multiset<Found> seen;
    const Rule rule = make_rule(world.language, "r", kPatterns[seed], [&](EGraph&, const Match& m) {
      seen.insert(flatten(m));
      return std::nullopt;
    });
    Runner runner({rule});
    for (int round = 0; round < 30; ++round) {
      for (int i = 0; i < (round == 2 ? 300 : 4); ++i) {
        const Operator head{static_cast<OpId>(world.random() % 3)};
        std::vector<ClassId> children(1 + world.random() % 3);
        for (ClassId& child : children) child = world.pick();
        world.ids.push_back(world.graph.add(head, children).id);
      }
      runner.step(world.graph);
    }
    CHECK(seen == NaiveMatcher(world.graph).search(rule.left));
  }
}

/// Every id in a graph.
std::vector<std::uint32_t> ids_of(const EGraph& graph) {
  std::vector<std::uint32_t> ids;
  for (const NodeId node : graph.nodes()) {
    ids.insert(ids.end(), {index(node), index(graph.op(node)), index(graph.class_of(node))});
    for (const ClassId child : graph.children(node)) ids.push_back(index(child));
  }
  return ids;
}

TEST_CASE("any number of threads gives the same graph, id for id") {
  const auto outcome = [](unsigned threads) {
    RandomWorld world(0);
    std::string text = "rule swap: (f ?x ?y) => (f ?y ?x)";
    for (std::size_t i = 0; i < kPatterns.size(); ++i) {
      const std::string right = i % 2 == 0 ? marker(world, kPatterns[i]) : "(mark ?x a)";
      text += " rule r" + std::to_string(i) + ": " + kPatterns[i] + " => " + right;
    }
    Runner runner(world.rules(text));
    for (int round = 0; round < 2; ++round) {
      world.change(4000);
      runner.step(world.graph, {.threads = threads, .time_rules = true});
    }
    std::vector<std::uint32_t> result = ids_of(world.graph);
    for (const RuleProfile& rule : runner.profile()) result.push_back(rule.matches);
    return result;
  };
  const std::vector<std::uint32_t> alone = outcome(1);
  CHECK(outcome(2) == alone);
  CHECK(outcome(7) == alone);
}

}  // namespace
}  // namespace untwist::rewrite
