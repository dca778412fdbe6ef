#include "engine/formats/text/text.hpp"

#include <doctest/doctest.h>

#include <random>

#include "engine/formats/files/input_file.hpp"
#include "engine/support/error.hpp"

namespace untwist {
namespace {

Model parse_text(std::string_view text) { return parse_text_graph(Source("g.utg", text)); }

/// The printed text, after its header.
std::string reprint(std::string_view text) {
  const std::string printed = print_text_graph(parse_text(text));
  CHECK(print_text_graph(parse_text(printed)) == printed);
  return printed.substr(printed.find("\n\n") + 2);
}

TensorPtr constant(const std::string& text) {
  return parse_text("c" + text).graph.values[0].constant;
}

std::string error_of(std::string_view text) {
  try {
    parse_text(text);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST_CASE("a typed graph has inputs, nodes, inline constants and implied outputs") {
  const Model model = parse_text("x: f32[N,3,4]\ny = Transpose(Add(x, 1.5), perm=[0,2,1])");
  const Graph& graph = model.graph;
  REQUIRE(graph.nodes.size() == 2);
  CHECK(model.symbols.to_string(*graph.values[graph.inputs.at(0)].type.shape) == "[N,3,4]");
  CHECK(to_doubles(*graph.values[graph.nodes[0].inputs[1]].constant) == std::vector{1.5});
  CHECK(*graph.nodes[1].get<Perm>("perm") == Perm{0, 2, 1});
  CHECK(graph.outputs == graph.nodes[1].outputs);
  CHECK(opset_version(model.opsets, "") == 18);
}

TEST_CASE("line ends, a byte-order mark, tabs and comments change nothing") {
  CHECK(reprint("\xEF\xBB\xBF# é\r\nx:\tf32[2] # in\r\n\r\ny = Relu(\r\n\tx,\r\n)") ==
        reprint("x: f32[2]; y = Relu(x)\n"));
}

TEST_CASE("unknown and placeholder sizes equal no other") {
  const Model model = parse_text("x: f32[N,N,?,?,None,None,-1,-1]");
  const Shape& shape = *model.graph.values[0].type.shape;
  CHECK(shape[0] == shape[1]);
  for (const std::size_t k : {2, 4, 6}) CHECK(shape[k] != shape[k + 1]);
}

TEST_CASE("a literal's type and shape follow from how it is written") {
  CHECK(constant("= [[1, 2, 3], [4, 5, 6]]")->dims == std::vector<std::int64_t>{2, 3});
  CHECK(constant("= [1, 2]")->dtype == DType::i64);
  CHECK(constant("= [1, 2e0]")->dtype == DType::f32);
  CHECK(constant("= false")->dtype == DType::boolean);
  CHECK(constant("= [\"a\"]")->strings == std::vector<std::string>{"a"});
  CHECK(to_ints(*constant(": i4[3] = [-8, 7, 1]")) == std::vector<std::int64_t>{-8, 7, 1});
  CHECK(to_ints(*constant(": i8[2,2] = sparse(i8[1] [5], [2])")) == Perm{0, 0, 5, 0});
}

TEST_CASE("random constants are fixed by their seed") {
  // SplitMix64's first outputs for seed 0 are 0xE220A8397B1DCDAF and 0x6E789E6AA1B965F4.
  CHECK(to_ints(*constant(": i32[2] = random(0, 0, 256)")) == Perm{0xE2, 0x6E});
  const Graph graph = parse_text("a: f32[4] = random; b: f32[4] = random").graph;
  CHECK(to_doubles(*graph.values[0].constant) != to_doubles(*graph.values[1].constant));
}

TEST_CASE("whole numbers are floats where a standard op takes floats") {
  const Graph graph = parse_text("input x; y = Elu(x, alpha=2); z = a.Elu(x, alpha=2)").graph;
  CHECK(graph.nodes[0].get<float>("alpha") != nullptr);
  CHECK(graph.nodes[1].get<std::int64_t>("alpha") != nullptr);
}

TEST_CASE("a body captures through each level") {
  const Graph graph = parse_text("input x; y = a.F(g={ t = a.G(g={ output x }) })").graph;
  const Body& outer = graph.nodes[0].bodies[0];
  const Body& inner = outer.graph.nodes[0].bodies[0];
  CHECK(outer.captured == graph.inputs);
  CHECK(inner.captured == outer.graph.captures);
  CHECK(inner.graph.outputs == inner.graph.captures);
}

TEST_CASE("printed text reads back as itself") {
  const std::string text = R"utg(graph "a graph"
"in:0": f32[N,"two words",?,-1]
s: seq(map(i64, optional(f16)))
d: i32[2] default i32[2] [1, -2]
w: f32[20] = fill(-0.0)
v: f16[2] = random(3, 0, 0.5)
a, _, "0" = "Relu6"("in:0", _, w, v, [1, 2], 1e-07, c64[] bytes("abcd\x00\n\"\\")) @name("é")
b = x.y.Op(a, i=-1, f=inf, s="", is=[], fs=no_floats, ss=["a"], t=i64[1] [4]) @overload("o")
c = "aten.add"(b, gs=[{
  output a
}, {
  output
}]) @domain("torch")
output c: f32[M]

function x.y.Op {
  opset 18
  attribute f
  p: ?
  q = Elu(p, alpha=ref(f, float))
  output q
}
)utg";
  std::string expected = text;
  expected.replace(expected.find("c = "), 1, "c: f32[M]");
  CHECK(reprint(text) == expected);
}

TEST_CASE("any bits of any type survive printing") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    const auto dtype = static_cast<DType>(round % static_cast<int>(DType::f6e3m2) + 1);
    if (dtype == DType::string) continue;
    std::vector<std::byte> bytes(bit_width(dtype));
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    Model model;
    model.graph.outputs = {model.graph.add_constant(make_tensor(dtype, {2, 4}, bytes))};
    const TensorPtr back = parse_text(print_text_graph(model)).graph.values[0].constant;
    REQUIRE(back->dtype == dtype);
    REQUIRE(as_chars(back->bytes) == as_chars(bytes));
  }
}

TEST_CASE("an error has a place, a caret and a suggestion") {
  CHECK(error_of("x: f32[2,3]\ny = Transpos(x, perm=[1,0])") ==
        "g.utg:2:5: unknown op 'Transpos'\n"
        "  y = Transpos(x, perm=[1,0])\n"
        "      ^ did you mean 'Transpose'? (if not, write \"Transpos\")");
}

TEST_CASE("each slip is named") {
  std::string calls;
  std::string bodies;
  for (int k = 0; k < 10'000; ++k) {
    calls += "Relu(";
    bodies += "y = a.F(g={";
  }
  const std::vector<std::array<std::string, 2>> slips{
      {"", "1:1: there is no graph"},
      {"untwist graph 2", "1:15: this is version 2"},
      {"image: f32[2]; y = Relu(imag)", "did you mean 'image'?"},
      {"x: float32[2]", "did you mean 'f32'?"},
      {"x: f32(2)", "square brackets"},
      {"x: f32[2]\nouput x", "did you mean 'output'?"},
      {"x: f32[2]\nx = Relu(x)", "2:1: the name 'x' is defined twice"},
      {"x: f32[2]\ny = Relu(x\nz = Relu(y)", "2:11: expected ',' or ')'"},
      {"x: f32[2]\nRelu(x)", "has no name"},
      {"x: f32[2]\ny = x", "Identity(x)"},
      {"x: f32[2] y: f32[2]", "1:11: expected the end of the line"},
      {"input x; y = Transpose(x, perm=[0,0])", "1:14: perm [0,0] is not a permutation"},
      {"input x; y = Pad(x, mode=edge)", "write \"edge\""},
      {"input x; y = Pad(x, mode='edge')", "double quotes"},
      {"input x; y = Elu(x, alpha=1, alpha=2)", "'alpha' twice"},
      {"input x; y = Elu(x) @extra(\"\\n\\x01x\")", "field 1"},
      {"c = [[1, 2], [3]]", "1:14: the rows"},
      {"c: u8[1] = [256]", "'256' is not a value of u8"},
      {"c: f32[3] = 1", "fill(number)"},
      {"c: f32[N] = random", "known sizes"},
      {"c = random", "needs a type"},
      {"c: f32[65536,65536] = fill(0)", "limit of 1024 MiB"},
      {"c: f32[4294967296,4294967296] = random", "overflows"},
      {"c: f32[1] = file(\"w\")", "not read from a file"},
      {"c = \"open", "does not end"},
      {"y = a.F(g={ opset 3 })", "does not belong"},
      {"y = " + calls, "limit of 100 levels"},
      {bodies, "limit of 32 levels"},
  };
  for (const auto& [text, expected] : slips) {
    const std::string error = error_of(text);
    CAPTURE(error);
    CHECK(error.find(expected) != std::string::npos);
  }
}

}  // namespace
}  // namespace untwist
