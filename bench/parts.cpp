// Google Benchmark over the parts: add, merge, rebuild, match, extract, and a whole model.
#include <benchmark/benchmark.h>

#include <random>
#include <string>
#include <vector>

#include "backends/spec/backend.hpp"
#include "engine/extract/problem.hpp"
#include "engine/rewrite/runner.hpp"
#include "engine/rewrite/term.hpp"
#include "engine/tensor/builder.hpp"
#include "library/optimizer/optimize.hpp"

namespace {

using namespace untwist;
using egraph::AttrId;
using egraph::ClassId;
using egraph::EGraph;
using egraph::OpId;

constexpr OpId kLeaf{0};
constexpr OpId kPair{1};

/// A leaf, and then nodes that each read two earlier ones. Each `copy` has a leaf of its own and
/// the same shape, so merging two leaves makes all the rest congruent.
std::vector<ClassId> add_dag(EGraph& graph, std::int64_t size, std::uint32_t copy) {
  std::minstd_rand chance(1);
  std::vector ids{graph.add({kLeaf, AttrId{copy}}).id};
  while (std::ssize(ids) < size) {
    ids.push_back(graph.add({kPair}, {ids[chance() % ids.size()], ids[chance() % ids.size()]}).id);
  }
  return ids;
}

void count_items(benchmark::State& state, std::size_t in_each_iteration) {
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(in_each_iteration));
}

void add_new(benchmark::State& state) {
  while (state.KeepRunning()) {
    EGraph graph;
    benchmark::DoNotOptimize(add_dag(graph, state.range(), 0));
  }
  count_items(state, state.range());
}

void add_existing(benchmark::State& state) {
  EGraph graph;
  add_dag(graph, state.range(), 0);
  while (state.KeepRunning()) benchmark::DoNotOptimize(add_dag(graph, state.range(), 0));
  count_items(state, state.range());
}

/// Times `work` on fresh copies of two equal DAGs.
template <class Work>
void on_twins(benchmark::State& state, const Work& work) {
  EGraph twins;
  const std::vector<ClassId> left = add_dag(twins, state.range(), 0);
  const std::vector<ClassId> right = add_dag(twins, state.range(), 1);
  EGraph graph;
  while (state.KeepRunning()) {
    state.PauseTiming();
    graph = twins;
    state.ResumeTiming();
    work(graph, left, right);
  }
  if (graph.class_count() != twins.class_count() / 2) state.SkipWithError("twins stayed apart");
  count_items(state, left.size());
}

void merge(benchmark::State& state) {
  on_twins(state, [](EGraph& graph, const auto& left, const auto& right) {
    for (std::size_t i = 0; i < left.size(); ++i) graph.merge(left[i], right[i]);
  });
}

void rebuild(benchmark::State& state) {
  on_twins(state, [](EGraph& graph, const auto& left, const auto& right) {
    graph.merge(left[0], right[0]);
    graph.rebuild();
  });
}

/// Every order and bracketing of a sum.
struct Sums {
  rewrite::Language language;
  EGraph graph;

  explicit Sums(std::int64_t leaves) {
    language.allow_any_leaf();
    rewrite::Runner runner(parse_rules(language, Source("sums", R"(untwist-rules 1
      op + 2
      rule commute: (+ ?a ?b) => (+ ?b ?a)
      rule associate: (+ ?a (+ ?b ?c)) => (+ (+ ?a ?b) ?c))")));
    std::string term;
    for (std::int64_t i = 1; i < leaves; ++i) term += "(+ x" + std::to_string(i) + " ";
    add_terms(graph, language, Source("sum", term + "x0" + std::string(leaves - 1, ')')));
    runner.run(graph);
  }
};

void match(benchmark::State& state) {
  Sums sums(state.range());
  const rewrite::Query query = parse_query(sums.language, Source("query", "(+ ?a (+ ?b ?c))"));
  std::size_t found = 0;
  while (state.KeepRunning()) found = search(sums.graph, query).size();
  count_items(state, found);
}

void extract_greedily(benchmark::State& state) {
  const Sums sums(state.range());
  const EGraph& graph = sums.graph;
  extract::Problem problem{.class_count = static_cast<std::uint32_t>(graph.class_id_count())};
  std::minstd_rand chance(1);
  for (const egraph::NodeId node : graph.nodes()) {
    std::vector<std::uint32_t> reads;
    for (const ClassId child : graph.children(node)) reads.push_back(index(child));
    problem.add_node(index(graph.class_of(node)), reads, {static_cast<double>(1 + chance() % 100)});
  }
  problem.roots = {index(graph.find(static_cast<ClassId>(2 * state.range() - 2)))};
  while (state.KeepRunning()) {
    if (!solve_greedily(problem).feasible) state.SkipWithError("nothing was extracted");
  }
  count_items(state, problem.nodes.size());
}

/// Residual blocks, channels-first.
Model residual_network(std::int64_t blocks) {
  Builder b;
  const auto convolve = [&](ValueId x) {
    return b.op("Conv", {x, b.constant(DType::f32, {8, 8, 1, 1}, std::vector(64, 0.125))});
  };
  ValueId x = b.input("x", DType::f32, {1, 8, 16, 12});
  for (std::int64_t i = 0; i < blocks; ++i) {
    x = b.op("Relu", {b.op("Add", {x, convolve(b.op("Relu", {convolve(x)}))})});
  }
  b.output("y", x);
  return b.finish();
}

void whole_model(benchmark::State& state) {
  const BackendSpec backend = BackendSpec::load("nhwc");
  const Model original = residual_network(state.range());
  while (state.KeepRunning()) {
    Model model = original;
    benchmark::DoNotOptimize(optimize(model, backend));
  }
  count_items(state, original.graph.nodes.size());
}

// One size fits in the cache, and one does not.
BENCHMARK(add_new)->Arg(1'000)->Arg(1'000'000);
BENCHMARK(add_existing)->Arg(1'000)->Arg(1'000'000);
BENCHMARK(merge)->Arg(1'000)->Arg(1'000'000);
BENCHMARK(rebuild)->Arg(1'000)->Arg(1'000'000);
BENCHMARK(match)->Arg(8);
BENCHMARK(extract_greedily)->Arg(8);
BENCHMARK(whole_model)->Arg(8)->Arg(200);

}  // namespace

BENCHMARK_MAIN();
