#include "backends/cost/limits.hpp"
#include "tests/support/sketch.hpp"

namespace untwist::test {
namespace {

/// Lowers a model, and checks that its values and its types stay true.
Model checked_lowering(Model model, const BackendSpec& backend) {
  const std::vector<double> before = result_of(model);
  lower_model(model, backend);
  CHECK(result_of(model) == before);
  Model inferred = model;
  infer_types(inferred, op_table(backend));
  for (const Node& node : model.graph.nodes) {
    const ValueId id = node.outputs[0];
    CHECK(model.graph.values[id].type == inferred.graph.values[id].type);
  }
  return model;
}

Perm weight_order(const std::string& backend, const std::string& op, const Ints& weights,
                  std::int64_t group = 1) {
  Sketch sketch;
  const ValueId x = sketch.input("x", Ints(weights.size(), 3));
  sketch.add(op, {x, sketch.constant(wave(weights))}, {{"group", group}});
  return first(checked_lowering(sketch.model, BackendSpec::load(backend)), op).layout.inputs.at(1);
}

TEST_CASE("an op that demands a layout is wrapped") {
  Sketch sketch;
  sketch.add("Relu", {sketch.conv(sketch.input("x", {1, 3, 5, 6}), {4, 3, 2, 2})});
  CHECK(count(checked_lowering(sketch.model, BackendSpec::load("onnx")), "Transpose") == 0);
  const Model model = checked_lowering(sketch.model, BackendSpec::load("nhwc"));
  CHECK(count(model, "Transpose") == 3);
  CHECK(first(model, "Conv").layout == Layout{{{0, 2, 3, 1}, {0, 2, 3, 1}}, {{0, 2, 3, 1}}});
  CHECK(lower_model(sketch.model, BackendSpec::load("nhwc")).transposes == 1);
  lower_model(sketch.model, BackendSpec::load("nhwc"));
  CHECK(count(sketch.model, "Transpose") == 3);
}

TEST_CASE("weights take the backend's order at every rank") {
  CHECK(weight_order("tosa", "Conv", {3, 3, 3}) == Perm{0, 2, 1});
  CHECK(weight_order("tosa", "Conv", {3, 3, 3, 3, 3}) == Perm{0, 2, 3, 4, 1});
  CHECK(weight_order("tosa", "ConvTranspose", {3, 3, 3, 3}) == Perm{1, 2, 3, 0});
  CHECK(weight_order("tosa", "Conv", {3, 1, 3, 3}, 3) == Perm{2, 3, 1, 0});
  CHECK(weight_order("cortex-m", "Conv", {3, 1, 3, 3}, 3) == Perm{1, 2, 3, 0});
  CHECK(weight_order("qnn", "Conv", {3, 3, 3, 3}) == Perm{2, 3, 1, 0});
  CHECK(weight_order("qnn", "ConvTranspose", {3, 3, 3, 3}) == Perm{2, 3, 0, 1});
}

TEST_CASE("weights that are computed at run time move only where the backend insists") {
  Sketch sketch;
  sketch.add("Conv", {sketch.input("x", {3, 3, 3, 3}), sketch.input("w", {3, 3, 3, 3})});
  CHECK(count(checked_lowering(sketch.model, BackendSpec::load("nhwc")), "Transpose") == 2);
  CHECK(count(checked_lowering(sketch.model, BackendSpec::load("tosa")), "Transpose") == 3);
  CHECK(lower_model(sketch.model, BackendSpec::load("tosa")).transposes == 0);
}

TEST_CASE("a node goes from one backend's layout straight to another's") {
  Sketch sketch;
  sketch.conv(sketch.input("x", {3, 3, 3, 3}), {3, 3, 3, 3});
  const Model nhwc = checked_lowering(sketch.model, BackendSpec::load("nhwc"));
  CHECK(count(checked_lowering(nhwc, BackendSpec::load("qnn")), "Transpose") == 4);
  CHECK(first(checked_lowering(nhwc, BackendSpec::load("onnx")), "Conv").layout.is_standard());
}

TEST_CASE("what the accelerator does not take stays standard") {
  Sketch sketch;
  sketch.conv(sketch.input("x", {1, 2, 3, 3, 3}), {2, 2, 2, 2, 2});
  const BackendSpec u55 = BackendSpec::load("ethos-u55");
  const Model model = checked_lowering(sketch.model, u55);
  CHECK(count(model, "Transpose") == 0);
  CHECK(count_offenders(model, u55) == 1);

  Sketch pool;
  pool.add("MaxPool", {pool.input("x", {1, 2, 4, 4})}, {{"kernel_shape", Ints{2, 2}}});
  pool.model.graph.nodes[0].outputs.push_back(pool.model.graph.add_value({"indices"}));
  lower_model(pool.model, BackendSpec::load("nhwc"));
  CHECK(count(pool.model, "Transpose") == 0);
}

TEST_CASE("a backend may accept several layouts, each at its price") {
  Sketch sketch;
  sketch.conv(sketch.input("x", {1, 3, 5, 6}), {4, 3, 2, 2});
  const BackendSpec cadence = BackendSpec::load("cadence");
  const OpTable table = op_table(cadence);
  infer_types(sketch.model, table);
  const Graph& graph = sketch.model.graph;
  const LayoutChooser chooser(graph, sketch.model.opsets, table, cadence);
  const auto choices = chooser.layouts(graph.nodes[0]);
  REQUIRE(choices.size() == 2);
  CHECK(choices[0].layout.outputs.at(0) == Perm{0, 2, 3, 1});
  CHECK(choices[1].layout.is_standard());
  CHECK(choices[1].price == 1);
}

TEST_CASE("permutes mend a hard limit on axes") {
  const BackendSpec backend = backend_of(
      "[limits.softmax]\nops = 'Softmax'\naxes = -1\n"
      "[limits.max]\nops = 'ReduceMax'\naxes = [1, 2]");
  Sketch sketch;
  const ValueId soft = sketch.add("Softmax", {sketch.input("x", {3, 3, 3, 3})}, {{"axis", 1}});
  sketch.add("ReduceMax", {soft, sketch.constant(make_ints(Ints{-1, 0}))});
  const Model model = checked_lowering(sketch.model, backend);
  CHECK(count(model, "Transpose") == 4);
  CHECK(first(model, "Softmax").int_or("axis", 0) == 3);
  CHECK(count_offenders(model, backend) == 0);
}

}  // namespace
}  // namespace untwist::test
