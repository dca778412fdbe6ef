// What the writer makes of graphs that no reader gives, but an optimiser may. tests/cli checks
// files against the onnx package and ONNX Runtime.
#include "engine/formats/onnx/onnx.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

Model parse(std::string_view text) { return parse_text_graph(Source("g.utg", text)); }

Model through_onnx(const Model& model) {
  return parse_onnx(SharedBytes::own(serialize_onnx(model)), "m.onnx");
}

void check_written(const Model& model, std::string_view expected) {
  const std::string printed = print_text_graph(through_onnx(model));
  CAPTURE(printed);
  CHECK(printed.find(expected) != std::string::npos);
}

TEST_CASE("inputs and outputs keep their names, and the rest become unique") {
  Model model = parse("input x; a = Neg(x); b = Neg(a); c = Neg(b); x_1 = Neg(c); y = Neg(x_1)");
  model.graph.values[1].name = "y";
  model.graph.values[2].name = "x";
  model.graph.values[3].name = "";
  model.graph.nodes[1].name = model.graph.nodes[2].name = "Neg_1";
  check_written(model, R"(y_1 = Neg(x) @name("Neg_2")
x_2 = Neg(y_1) @name("Neg_1")
value_1 = Neg(x_2) @name("Neg_1_1")
x_1 = Neg(value_1) @name("Neg_3")
y = Neg(x_1) @name("Neg_4")
)");
}

TEST_CASE("a capture takes the outer name, and a body's own value does not shadow it") {
  Model model = parse("input x; y = a.F(g={ t = Neg(x); u = Add(t, x) })");
  Graph& body = model.graph.nodes[0].bodies[0].graph;
  body.values[body.captures[0]].name = "other";
  body.values[body.nodes[0].outputs[0]].name = "x";
  check_written(model, "u = Add(x_1, x)");
}

TEST_CASE("an output that is an input, a capture, a constant or a repeat gets an Identity") {
  const Model model = through_onnx(parse(R"(
    input x; c = 1
    y = a.F(g={ input i; t = Neg(x); output i, x, 2, t, t })
    output x, c
    function a.F { input p; output p })"));
  const auto identities = [](const Graph& graph) {
    return std::ranges::count(graph.nodes, "Identity", &Node::op);
  };
  CHECK(identities(model.graph) == 1);
  CHECK(model.graph.outputs[0] == model.graph.inputs[0]);
  CHECK(model.graph.values[model.graph.outputs[1]].name == "c");
  CHECK(identities(model.graph.nodes[0].bodies[0].graph) == 4);
  CHECK(identities(model.functions[0].graph) == 1);
}

TEST_CASE("a constant that nothing reads is dropped") {
  CHECK(through_onnx(parse("input x; c = [1, 2]; y = Neg(x)")).graph.values.size() == 2);
}

TEST_CASE("before opset 9, an integer constant in a function is a Cast of floats") {
  check_written(
      parse("opset 8; input x; y = a.F(x); function a.F { input p; q = Reshape(p, [-1]) }"),
      ": f64[1] = [-1.0]\n  constant_1 = Cast(constant_1_1, to=i64)");
}

TEST_CASE("a boundary is written as declared until it is redeclared") {
  Model model = parse("x: f32[2,3]; output x");
  model.graph.values[0].type.shape = Shape{3, 2};
  check_written(model, "x: f32[2,3]");
  model.graph.values[0].new_order = {1, 0};
  check_written(model, "x: f32[3,2]");
}

TEST_CASE("value_info names only the sizes that are one named symbol") {
  Model model = parse("x: f32[N]; t: f32[1] = Neg(x); y = Neg(t)");
  const Dim n = *model.symbols.named("N");
  model.graph.values[1].type.shape = Shape{n, *n.times(2), *model.symbols.fresh(), 5};
  check_written(model, "t: f32[N,?,?,5] =");
}

TEST_CASE("a graph that ONNX cannot state is our own fault") {
  Model model = parse("input x; t = Neg(x); y = Neg(t)");
  SUBCASE("a layout") { model.graph.nodes[0].layout.inputs = {{1, 0}}; }
  SUBCASE("a read before its definition") { std::swap(model.graph.nodes[0], model.graph.nodes[1]); }
  CHECK_THROWS_AS(serialize_onnx(model), InternalError);
}

TEST_CASE("every prefix of a model is refused, and no changed byte does worse") {
  const std::string bytes = serialize_onnx(parse(R"(
    x: f32[N,2]; w: f16[2] = random
    y = If(true, then_branch={ t = Add(x, [1.0, 2.0]) }, else_branch={ t = Cast(w, to=f32) }))"));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    REQUIRE_THROWS_AS(parse_onnx(SharedBytes::own(bytes.substr(0, size)), "m"), InputError);
  }
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string changed = bytes;
    changed[random() % changed.size()] = static_cast<char>(random());
    std::optional<Model> model;
    try {
      model = parse_onnx(SharedBytes::own(changed), "m");
    } catch (const InputError&) {
      continue;
    }
    REQUIRE_NOTHROW(through_onnx(*model));
    ++accepted;
  }
  CHECK(accepted > 100);
}

}  // namespace
}  // namespace untwist
