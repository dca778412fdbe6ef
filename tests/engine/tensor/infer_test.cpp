#include "engine/tensor/inference/infer.hpp"

#include <doctest/doctest.h>

#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"
#include "tests/engine/tensor/soundness.hpp"
#include "tests/support/inputs.hpp"

namespace untwist {
namespace {

const OpTable& inference_table() {
  static const OpTable table = OpTable::standard();
  return table;
}

Model inferred(const std::string& text) {
  Model model = parse_text_graph(Source("g.utg", text));
  infer_types(model, inference_table());
  return model;
}

/// Inputs of ones, in which the named sizes are `first` and the numbers after it.
std::vector<TensorPtr> ones_for(const Model& model, std::int64_t first) {
  return testing::make_inputs(model, first, [] { return 1.0; });
}

/// The type of the first output, with "?" for each size that has no name.
std::string first_type(const Model& model) {
  const TensorType& type = model.graph.values[model.graph.outputs.at(0)].type;
  std::string text(dtype_name(type.dtype));
  if (!type.shape) return text;
  text += model.symbols.to_string(*type.shape);
  for (std::size_t k = 0; (k = text.find('?', k)) != std::string::npos;) {
    ++k;
    text.erase(k, text.find_first_not_of("0123456789", k) - k);
  }
  return text;
}

/// The same, after all that inference says has been held to runs with several sizes.
std::string type_of(const std::string& text) {
  const Model model = inferred(text);
  for (const std::int64_t first : {1, 2, 5}) {
    for (const auto& claim : false_claims(model, ones_for(model, first), inference_table())) {
      FAIL_CHECK(claim);
    }
  }
  return first_type(model);
}

std::string of_image(const std::string& call) { return type_of("x: f32[N,3,H,W]\ny = " + call); }

TEST_CASE("symbols flow through each kind of op") {
  CHECK(of_image("Transpose(x)") == "f32[W,H,3,N]");
  CHECK(of_image("Less(x, f32[2,1,3,1,1] random)") == "bool[2,N,3,H,W]");
  CHECK(of_image("Concat(x, x, axis=-2)") == "f32[N,3,2*H,W]");
  CHECK(of_image("Tile(x, [1, 2, 1, 3])") == "f32[N,6,H,3*W]");
  CHECK(of_image("ArgMax(x, axis=2, keepdims=0)") == "i64[N,3,W]");
  CHECK(of_image("Gather(x, [[0, 1], [2, 0]], axis=1)") == "f32[N,2,2,H,W]");
  CHECK(of_image("MatMul(x, Transpose(x, perm=[0,1,3,2]))") == "f32[N,3,H,H]");
  CHECK(of_image("Conv(x, f32[2,3,3,3] random, pads=[1,1,1,1])") == "f32[N,2,H,W]");
  CHECK(of_image("ConvTranspose(x, f32[3,1,2,2] random, strides=[2,2])") == "f32[N,1,2*H,2*W]");
  CHECK(of_image("Resize(x, _, [1.0, 1.0, 2.0, 1.0])") == "f32[N,3,2*H,W]");
}

TEST_CASE("a Reshape's 0 copies a size, and its -1 takes what is left") {
  CHECK(of_image("Reshape(x, [0, 3, -1])") == "f32[N,3,H*W]");
  CHECK(of_image("Flatten(x, axis=2)") == "f32[3*N,H*W]");
  CHECK(type_of("x: f32[0,4]\ny = Reshape(x, [2, 0], allowzero=1)") == "f32[2,0]");
}

TEST_CASE("a Reshape's one size from elsewhere is told in its data's symbols") {
  const std::string inputs = "x: f32[N,2,3,T]; other: f32[U]\n";
  CHECK(first_type(inferred(inputs + "y = Reshape(x, Concat([0, 6], Shape(other), axis=0))")) ==
        "f32[N,6,T]");
  CHECK(first_type(inferred(
            inputs + "y = Reshape(x, Concat(Shape(other), Shape(other), axis=0))")) == "f32[?,?]");
}

TEST_CASE("sizes flow through arithmetic on Shape") {
  CHECK(of_image("Reshape(x, Concat([-1], Shape(x, start=2), axis=0))") == "f32[3*N,H,W]");
  CHECK(of_image("Expand(1.0, Mul(Gather(Shape(x), [3, 0]), [2, 1]))") == "f32[2*W,N]");
  CHECK(of_image("Reshape(x, Cast(Cast(Shape(x), to=i32), to=i64))") == "f32[N,3,H,W]");
  CHECK(of_image("Range(0, Gather(Shape(x), 2), 1)") == "i64[H]");
  CHECK(of_image("Slice(Pad(x, [0,0,1,0,0,0,1,0]), [0], Shape(x, start=2, end=3), [2])") ==
        "f32[N,3,H,W]");
}

TEST_CASE("a symbol is never taken for 1, nor for another symbol") {
  CHECK(of_image("Squeeze(x)") == "f32");
  CHECK(first_type(inferred("a: f32[A]; b: f32[B]; y = Add(a, b)")) == "f32[?]");
  CHECK(of_image("Slice(x, [0], [2], [0])") == "f32[?,3,H,W]");
}

TEST_CASE("an input's default is no constant") {
  CHECK(first_type(inferred("x: f32[6]; s: i64[2] default [2, 3]; y = Reshape(x, s)")) ==
        "f32[?,?]");
}

TEST_CASE("a branch or a loop gives the type that holds on every path") {
  CHECK(type_of("c: bool[]; x: f32[N,3]\n"
                "y = If(c, then_branch={ output Relu(x) },"
                "          else_branch={ output Concat(x, x, axis=1) })") == "f32[N,?]");
  CHECK(type_of("x: f32[N,3]\n"
                "y = Loop(2, true, x, body={ i: i64[]; go: bool[]; s: f32[N,3]\n"
                "                            output go, Concat(s, x, axis=1) })") == "f32[N,?]");
}

TEST_CASE("a declared type is believed only where inference knows nothing") {
  CHECK(first_type(inferred("x: f32[N,3]; y: f32[7,3] = Relu(x)")) == "f32[N,3]");
  CHECK(first_type(inferred("x: f32[N,3]; u: f32[N,5] = acme.Op(x); y = Relu(u)")) == "f32[N,5]");
}

TEST_CASE("a node that can never run is refused by name") {
  for (const std::string call :
       {"Add(x, [1.0, 2.0])", "Reshape(x, [4, -1, -1])", "MatMul(x, x)", "Concat(x, x, axis=2)",
        "Squeeze(x, [0])", "Expand(x, [4611686018427387904, 1, 1])"}) {
    CHECK_THROWS_WITH_AS(inferred("x: f32[2,3]; y = " + call), doctest::Contains("producing 'y'"),
                         InputError);
  }
}

TEST_CASE("STFT takes a signal of rank 2, as PyTorch exports it") {
  CHECK(first_type(inferred("x: f32[N,64]; y = STFT(x, 4, _, 8)")) == "f32[N,?,?,2]");
}

TEST_CASE("dynamic quantisation gives bytes, and a float scale") {
  CHECK(type_of("x: f32[N,3]; q, s, z = DynamicQuantizeLinear(x); output s") == "f32[]");
}

TEST_CASE("shapes pass through ONNX Runtime's fused ops") {
  const auto after = [](const std::string& call) {
    return first_type(inferred("x: f32[N,T,8]; v: f32[8]; w: f32; y = com.microsoft." + call));
  };
  CHECK(after("SkipLayerNormalization(x, x, v, v)") == "f32[N,T,8]");
  CHECK(after("FusedMatMul(x, x, transB=1)") == "f32[N,T,T]");
  CHECK(after("FusedMatMul(x, x, transA=1, transBatchA=1, transBatchB=1)") == "f32[T,8,8]");
  CHECK(after("MatMulNBits(x, w, w, K=8, N=5)") == "f32[N,T,5]");
  CHECK(after("DynamicQuantizeLSTM(x, w, w, hidden_size=6)") == "f32[N,1,T,6]");
  CHECK(after("FusedConv(x, f32[2,4,3] random)") == "f32[N,2,6]");
  CHECK(after("FusedGemm(f32[8,2] random, Flatten(x, axis=2), transA=1, transB=1)") ==
        "f32[2,N*T]");
}

TEST_CASE("a false claim is noticed") {
  Model model = inferred("x: f32[A,B]; y = Transpose(x)");
  model.graph.values[model.graph.outputs[0]].type = model.graph.values[model.graph.inputs[0]].type;
  CHECK(false_claims(model, ones_for(model, 2), inference_table()).size() == 1);
}

}  // namespace
}  // namespace untwist
