#include "engine/egraph/egraph.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

namespace untwist::egraph {
namespace {

constexpr Operator kF{OpId{0}};
constexpr Operator kSum{OpId{1}};
constexpr OpId kNumber{2};

Operator symbol(std::uint32_t n) { return {OpId{3}, AttrId{n}}; }
Operator number(std::uint32_t n) { return {kNumber, AttrId{n}}; }

/// Constant folding. It refuses a sum of nothing.
struct Constants : Analysis {
  std::vector<std::optional<std::uint32_t>> values;
  std::vector<std::pair<NodeId, NodeId>> retired;
  std::size_t updates = 0;

  std::optional<std::uint32_t> value_of(const EGraph& graph, NodeId node) const {
    if (graph.op(node) == kNumber) return index(graph.attr(node));
    if (graph.head(node) != kSum) return std::nullopt;
    std::uint32_t sum = 0;
    for (const ClassId child : graph.children(node)) {
      if (!values[index(graph.find(child))]) return std::nullopt;
      sum += *values[index(graph.find(child))];
    }
    return sum;
  }
  bool admits(const EGraph&, Operator head, std::span<const ClassId> children) override {
    return head != kSum || !children.empty();
  }
  void make(const EGraph& graph, NodeId node, ClassId) override {
    values.push_back(value_of(graph, node));
  }
  Merged merge(const EGraph&, ClassId into, ClassId from) override {
    auto& kept = values[index(into)];
    const auto& other = values[index(from)];
    if (kept && other && kept != other) throw Contradiction("two values");
    const Merged merged{!kept && other, kept && !other};
    if (other) kept = other;
    return merged;
  }
  bool update(const EGraph& graph, NodeId node, ClassId owner) override {
    ++updates;
    return !values[index(owner)] && (values[index(owner)] = value_of(graph, node));
  }
  void modify(EGraph& graph, ClassId id) override {
    if (const auto value = values[index(id)]) graph.merge(id, graph.add(number(*value)).id);
  }
  void retire(NodeId dead, NodeId survivor) override { retired.emplace_back(dead, survivor); }
};

TEST_CASE("add shares equal nodes and says which it made") {
  EGraph graph;
  const Added a = graph.add(symbol(0));
  CHECK(a.is_new);
  CHECK(graph.add(symbol(1)).id != a.id);
  for (std::size_t arity = 1; arity <= 5; ++arity) {
    const std::vector children(arity, a.id);
    CHECK(graph.lookup(kF, children) == kNoNode);
    const Added made = graph.add(kF, children);
    const Added again = graph.add(kF, graph.children(made.node));
    CHECK(made.is_new);
    CHECK(index(made.node) == arity + 1);
    CHECK_FALSE(again.is_new);
    CHECK(again.node == made.node);
    CHECK(graph.lookup(kF, children) == made.node);
  }
  CHECK_THROWS_AS(graph.add(kF, {ClassId{99}}), UsageError);
  CHECK_THROWS_AS(graph.merge(a.id, kNoClass), UsageError);
  check_invariants(graph);
}

TEST_CASE("of two congruent nodes the older survives, whichever class is absorbed") {
  for (const std::uint32_t heavier : {0, 1}) {
    Constants constants;
    EGraph graph(&constants);
    const std::array leaves{graph.add(symbol(0)).id, graph.add(symbol(1)).id};
    const Added older = graph.add(kF, {leaves[0]});
    const Added younger = graph.add(kF, {leaves[1]});
    graph.add(kSum, {leaves[heavier], leaves[heavier]});
    CHECK(graph.merge(leaves[0], leaves[1]));
    CHECK_FALSE(graph.merge(leaves[0], leaves[1]));
    CHECK_THROWS_AS(check_invariants(graph), InternalError);
    graph.rebuild();
    CHECK(graph.find(leaves[0]) == leaves[heavier]);
    CHECK(graph.is_live(older.node));
    CHECK(graph.live(younger.node) == older.node);
    CHECK(graph.class_of(younger.node) == graph.find(older.id));
    CHECK(graph.size(younger.id) == 1);
    CHECK(constants.retired == std::vector{std::pair{younger.node, older.node}});
    check_invariants(graph);
  }
}

TEST_CASE("an analysis propagates to readers, modifies, refuses and contradicts") {
  for (const bool unknown_is_heavier : {false, true}) {
    Constants constants;
    EGraph graph(&constants);
    const ClassId x = graph.add(symbol(0)).id;
    const ClassId two = graph.add(number(2)).id;
    const ClassId twice = graph.add(kSum, {x, x}).id;
    const ClassId total = graph.add(kSum, {twice, twice, x}).id;
    graph.add(kF, std::vector(9, unknown_is_heavier ? x : two));
    graph.merge(x, two);
    graph.rebuild();
    CHECK(graph.class_of(graph.lookup(number(10))) == graph.find(total));
    CHECK_FALSE(graph.add(kSum));
    CHECK_THROWS_AS(graph.merge(x, total), Contradiction);
    CHECK(graph.find(x) != graph.find(total));
    check_invariants(graph);
  }
}

TEST_CASE("a copy is independent, and a cleared graph is empty") {
  EGraph graph;
  const ClassId a = graph.add(symbol(0)).id;
  const ClassId fa = graph.add(kF, {a}).id;
  const EGraph saved = graph;
  graph.merge(a, fa);
  graph.rebuild();
  CHECK(graph.class_count() == 1);
  graph = saved;
  CHECK(graph.class_count() == 2);
  check_invariants(graph);
  graph.clear();
  CHECK(graph.node_count() == 0);
  CHECK(graph.add(symbol(0)).is_new);
  check_invariants(graph);
}

TEST_CASE("congruence climbs a deep chain") {
  constexpr std::size_t kDepth = 100'000;
  EGraph graph;
  const std::array bottom{graph.add(symbol(0)).id, graph.add(symbol(1)).id};
  std::array top = bottom;
  for (std::size_t i = 0; i < kDepth; ++i) {
    for (ClassId& id : top) id = graph.add(kF, {id}).id;
  }
  graph.merge(bottom[0], bottom[1]);
  graph.rebuild();
  CHECK(graph.find(top[0]) == graph.find(top[1]));
  CHECK(graph.node_count() == kDepth + 2);
}

TEST_CASE("the children of a wide node change one at a time without touching the rest") {
  constexpr std::uint32_t kWidth = 100'000;
  Constants constants;
  EGraph graph(&constants);
  std::vector<ClassId> leaves;
  leaves.reserve(kWidth);
  for (std::uint32_t i = 0; i < kWidth; ++i) leaves.push_back(graph.add(symbol(i)).id);
  const ClassId wide = graph.add(kF, leaves).id;
  const ClassId uniform = graph.add(kF, std::vector(kWidth, leaves[0])).id;
  for (const ClassId leaf : leaves) {
    graph.merge(leaves[0], leaf);
    graph.rebuild();
  }
  CHECK(graph.find(wide) == graph.find(uniform));
  CHECK(constants.updates == 0);
}

/// Congruence closure by brute force.
struct Reference {
  struct Term {
    Operator head;
    std::vector<std::size_t> children;
  };
  std::vector<Term> terms;
  std::vector<std::size_t> labels;

  void unite(std::size_t a, std::size_t b) {
    std::ranges::replace(labels, std::size_t{labels[a]}, std::size_t{labels[b]});
  }
  void close() {
    const auto label = [&](std::size_t term) { return labels[term]; };
    for (bool changed = true; std::exchange(changed, false);) {
      for (std::size_t a = 0; a < terms.size(); ++a) {
        for (std::size_t b = 0; b < a; ++b) {
          if (labels[a] == labels[b] || terms[a].head != terms[b].head) continue;
          if (!std::ranges::equal(terms[a].children, terms[b].children, {}, label, label)) continue;
          unite(a, b);
          changed = true;
        }
      }
    }
  }
};

TEST_CASE("random adds, merges and rebuilds agree with brute force") {
  for (std::uint32_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    EGraph graph;
    Reference reference;
    std::vector<ClassId> ids;
    for (int step = 0; step < 90; ++step) {
      const auto choice = step < 6 ? 0 : random() % 16;
      if (choice < 13) {
        Reference::Term term{symbol(step < 6 ? step : random() % 2)};
        std::vector<ClassId> children;
        for (auto arity = step < 6 ? 0 : 1 + random() % 4; arity > 0; --arity) {
          term.children.push_back(random() % (1 + random() % ids.size()));
          children.push_back(ids[term.children.back()]);
        }
        reference.terms.push_back(term);
        reference.labels.push_back(ids.size());
        ids.push_back(graph.add(term.head, children).id);
      } else if (choice < 15) {
        const std::size_t a = random() % ids.size();
        const std::size_t b = random() % (1 + a);
        graph.merge(ids[a], ids[b]);
        reference.unite(a, b);
      } else {
        graph.rebuild();
        check_invariants(graph);
      }
    }
    graph.rebuild();
    check_invariants(graph);
    reference.close();
    for (std::size_t a = 0; a < ids.size(); ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        REQUIRE((graph.find(ids[a]) == graph.find(ids[b])) ==
                (reference.labels[a] == reference.labels[b]));
      }
    }
  }
}

}  // namespace
}  // namespace untwist::egraph
