// The kernels are held to ONNX's operator tests by tests/cli/test_operators.py. This is the rest.
#include "engine/tensor/interpreter/interpreter.hpp"

#include <doctest/doctest.h>

#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/builder.hpp"

namespace untwist {
namespace {

using Numbers = std::vector<double>;

Numbers value_of(const std::string& text, const std::string& rows = "") {
  OpTable table = OpTable::standard();
  table.load(Source("t.ops", "version 1\n" + rows));
  const Model model = parse_text_graph(Source("g.utg", text));
  return to_doubles(*run(model, std::vector<TensorPtr>(model.graph.inputs.size()), table).at(0));
}

TEST_CASE("a node in a layout takes and gives its tensors in that order") {
  Builder b;
  const ValueId image = b.constant(DType::f32, {1, 1, 3, 2}, {1, 20, 3, 10, 2, 30});
  b.output("y", b.op("MaxPool", {image}, {{"kernel_shape", Perm{1, 2}}}));
  b.last_node().layout = {{{0, 2, 3, 1}}, {{0, 2, 3, 1}}};
  const TensorPtr result = run(b.finish(), {}, OpTable::standard()).at(0);
  CHECK(result->dims == Perm{1, 1, 2, 2});
  CHECK(to_doubles(*result) == Numbers{3, 20, 3, 30});
}

TEST_CASE("an op means what its opset says") {
  const std::string softmax = "\ny = Softmax(f32[1,2,2] fill(1))";
  CHECK(value_of("opset 12" + softmax) == Numbers(4, 0.25));
  CHECK(value_of("opset 13" + softmax) == Numbers(4, 0.5));
}

TEST_CASE("bodies read captured values, and calls run their function") {
  CHECK(value_of("step = Neg([1.0, 2.0])\n"
                 "y = Loop(3, true, [0.0, 0.0], body={ i: i64[]; go: bool[]; sum: f32[2]\n"
                 "  output go, If(Less(i, 2), then_branch={ output Add(sum, step) },\n"
                 "                            else_branch={ output local.Twice(sum) }) })\n"
                 "function local.Twice { input a; output Add(a, a) }") == Numbers{-4, -8});
}

TEST_CASE("a user's op runs as its equivalent, with its own attribute") {
  CHECK(value_of("y = acme.Total([[1.0, 2.0], [3.0, 4.0]], dims=[0])",
                 "domain acme\nTotal : reduce axes=dims equivalent=ReduceSum") == Numbers{4, 6});
}

TEST_CASE("64-bit integers keep every digit") {
  CHECK(value_of("y = Sub(Add(9007199254740992, 1), 9007199254740992)") == Numbers{1});
}

TEST_CASE("narrow floats round to even, and 8-bit ones saturate") {
  CHECK(value_of("y = Cast([2049.0, 2051.0], to=f16)") == Numbers{2048, 2052});
  CHECK(value_of("opset 21; y = Cast([17.0, -1e9], to=f8e4m3fn)") == Numbers{16, -448});
}

TEST_CASE("what cannot run is an error that names the cause") {
  const auto refuses = [](const std::string& text, const char* cause) {
    CHECK_THROWS_WITH_AS(value_of(text), doctest::Contains(cause), InputError);
  };
  refuses("x: f32[2]; y = Relu(x)", "input 'x' has no value");
  refuses("y = acme.Op(1.0)", "no kernel");
  refuses("y = Gather([1.0, 2.0], 2)", "Gather");
  refuses("y = Add([1.0, 2.0], [1.0, 2.0, 3.0])", "Add");
}

}  // namespace
}  // namespace untwist
