#include <doctest/doctest.h>

#include <cmath>
#include <filesystem>
#include <future>
#include <latch>
#include <untwist/engine.hpp>
#include <untwist/optimize.hpp>

namespace untwist {
namespace {

/// A residual tower that takes and gives channels last.
Model tower(int depth, std::int64_t channels) {
  Builder b;
  ValueId x = b.input("x", DType::f32, {b.symbol("batch"), 5, 7, channels});
  x = b.transpose(x, {0, 3, 1, 2});
  for (int k = 0; k < depth; ++k) {
    const std::vector<double> numbers(channels * channels, k);
    const ValueId weights = b.constant(DType::f32, {channels, channels, 1, 1}, numbers);
    x = b.op("Add", {x, b.op("Relu", {b.op("Conv", {x, weights})})});
  }
  b.output("y", b.transpose(x, {0, 2, 3, 1}));
  return b.finish();
}

/// The report and the nodes of an optimised tower.
std::string outcome(int depth, std::int64_t channels, const Backend& backend) {
  Model model = tower(depth, channels);
  Report report = optimize(model, backend);
  report.seconds = 0;
  std::string text = to_json(report);
  for (const Node& node : model.graph.nodes) {
    text += node.op;
    for (const ValueId input : node.inputs) text += " " + std::to_string(input);
  }
  return text;
}

// The threads come first, so that they also race for whatever is set up on first use.
TEST_CASE("two threads optimise two graphs, and each gets what it would get alone") {
  std::latch start(2);
  const auto repeat = [&](int depth, std::int64_t channels, const char* backend) {
    start.arrive_and_wait();
    std::vector<std::string> outcomes(8);
    for (std::string& each : outcomes) each = outcome(depth, channels, Backend::load(backend));
    return outcomes;
  };
  auto first = std::async(std::launch::async, repeat, 60, 3, "nhwc");
  auto second = std::async(std::launch::async, repeat, 45, 4, "tosa");
  const std::vector<std::string> firsts = first.get();
  const std::vector<std::string> seconds = second.get();
  CHECK(firsts == std::vector(8, outcome(60, 3, Backend::load("nhwc"))));
  CHECK(seconds == std::vector(8, outcome(45, 4, Backend::load("tosa"))));
  CHECK(firsts[0].find("\"transposes\": 122") != std::string::npos);
  CHECK(firsts[0].find("Transpose") == std::string::npos);
}

TEST_CASE("two threads share a backend") {
  const Backend backend = Backend::load("nhwc");
  auto other = std::async(std::launch::async, [&] { return outcome(60, 3, backend); });
  const std::string own = outcome(60, 3, backend);
  CHECK(other.get() == own);
}

TEST_CASE("mistakes are typed exceptions") {
  CHECK_THROWS_AS(Backend::load("no-such-backend"), UsageError);
  CHECK_THROWS_AS(load_model("no-such-model.onnx"), InputError);
  CHECK_THROWS_AS(save_model(tower(1, 2), "no-such-folder/out.onnx"), OutputError);
  Builder b;
  CHECK_THROWS_AS(b.op("Relu", {7}), UsageError);
  b.output("y", b.transpose(b.input("x", DType::f32, {2, 3}), {0, 0}));
  Model model = b.finish();
  CHECK_THROWS_AS(optimize(model, Backend::load("onnx")), InputError);
}

TEST_CASE("a private model is saved as a private file") {
  namespace fs = std::filesystem;
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  save_model(tower(1, 2), "private.onnx");
  fs::permissions("private.onnx", kPrivate);
  const Model model = load_model("private.onnx");
  fs::remove("private.onnx");
  save_model(model, "copy.onnx");
  CHECK(fs::status("copy.onnx").permissions() == kPrivate);
  fs::remove("copy.onnx");
}

TEST_CASE("cheapest() pays for a shared node once, and honours a ban") {
  rewrite::Language language;
  language.allow_any_op();
  egraph::EGraph graph;
  const auto add = [&](const char* term) { return add_term(graph, language, {"term", term}); };
  const egraph::ClassId root = add("(pair (f a) (f a))");
  graph.merge(root, add("(triple b c d)"));
  add("(pair p q)");
  graph.merge(add("p"), add("q"));
  const auto all_but = [&](const char* banned) {
    return [&, banned](egraph::NodeId node) {
      return graph.op(node) == language.find_op(banned) ? INFINITY : 1.0;
    };
  };
  CHECK_THROWS_AS(extract::cheapest(graph, {root}, all_but("")), UsageError);
  graph.rebuild();
  const auto best_term = [&](const char* banned, double cost) {
    const extract::Extraction best = extract::cheapest(graph, {root}, all_but(banned));
    CHECK(best.optimal);
    CHECK(best.cost == cost);
    return print_term(graph, language, root, [&](egraph::ClassId id) { return best.node(id); });
  };
  CHECK(best_term("", 3) == "(pair (f a) (f a))");
  CHECK(best_term("a", 4) == "(triple b c d)");
  CHECK_THROWS_AS(extract::cheapest(graph, {add("a")}, all_but("a")), InputError);
  CHECK_THROWS_AS(extract::cheapest(graph, {egraph::kNoClass}, all_but("")), UsageError);
  CHECK_THROWS_AS(extract::cheapest(graph, {root}, [](auto) { return -1.0; }), UsageError);
  CHECK_THROWS_AS(extract::cheapest(graph, {root}, [](auto) { return NAN; }), UsageError);
}

}  // namespace
}  // namespace untwist
