#include "library/optimizer/calls/calls.hpp"

#include "engine/formats/onnx/onnx.hpp"
#include "tests/support/sketch.hpp"

namespace untwist::test {
namespace {

constexpr const char* kCall = "Conv_rank4_NHWC_OHWI";

Model through_a_file(const Model& model) {
  return parse_onnx(SharedBytes::own(serialize_onnx(model)), "model");
}

Model two_convs() {
  Sketch sketch;
  const ValueId x = sketch.conv(sketch.input("x", {1, 3, 7, 7}), {3, 3, 2, 2});
  sketch.conv(x, {3, 3, 2, 2}, {{"strides", Ints{2, 1}}});
  return sketch.model;
}

Model written(Model model, const BackendSpec& backend, const std::string& plain_domain = {}) {
  lower_model(model, backend);
  name_calls(model, backend, plain_domain);
  return through_a_file(model);
}

BackendSpec with_permutes(const std::string& emit) {
  return backend_of("[permute]\nemit = " + emit + R"(
[permute.ops]
"acme::flip" = { order = "dims" }
"acme::gather_axes" = { order = 1 }
"acme::swap" = { swap = ["a", "b"] }
"acme::exchange" = { swap = [1, 2] })");
}

TEST_CASE("calls share a function, and come back as the ops that they are") {
  const BackendSpec nhwc = BackendSpec::load("nhwc");
  Model model = written(two_convs(), nhwc);
  REQUIRE(model.functions.size() == 1);
  CHECK(count(model, kCall) == 2);
  CHECK(opset_version(model.opsets, "untwist.nhwc") == 1);

  raise_calls(model, BackendSpec::load("onnx"));
  CHECK(count(model, "Conv") == 2);
  CHECK(first(model, "Conv").attributes.empty());
  CHECK(model.functions.empty());
  CHECK(model.opsets.size() == 1);
  CHECK(result_of(model) == result_of(two_convs()));
  lower_model(model, nhwc);
  CHECK(count(model, "Transpose") == 6);
}

TEST_CASE("a call has its layout, and is raised with no file between") {
  const BackendSpec nhwc = BackendSpec::load("nhwc");
  for (const char* plain_domain : {"", "com.acme"}) {
    Model model = two_convs();
    lower_model(model, nhwc);
    name_calls(model, nhwc, plain_domain);
    CHECK(model.functions.empty());
    REQUIRE(model.kernels.size() == 1);
    CHECK(model.kernels[0].standard.op == "Conv");
    CHECK(first(model, kCall).layout == Layout{{{0, 2, 3, 1}, {0, 2, 3, 1}}, {{0, 2, 3, 1}}});

    raise_calls(model, nhwc);
    CHECK(model.kernels.empty());
    CHECK(model.opsets.size() == 1);
    CHECK(result_of(model) == result_of(two_convs()));
  }
}

TEST_CASE("an operand that is left out keeps its place") {
  Sketch sketch;
  const TensorPtr scales = make_tensor(DType::f32, {4}, std::vector<double>{1, 1, 2, 2});
  sketch.add("Resize", {sketch.input("x", {1, 2, 3, 3}), kNoValue, sketch.constant(scales)});
  Model model = written(sketch.model, BackendSpec::load("nhwc"));
  CHECK(first(model, "Resize_rank4_NHWC_none_x").inputs.size() == 2);
  raise_calls(model, BackendSpec::load("nhwc"));
  CHECK(first(model, "Resize").input(1) == kNoValue);
  CHECK(first(model, "Resize").input(2) != kNoValue);
}

TEST_CASE("the body of a function is believed, not its name") {
  const BackendSpec nhwc = BackendSpec::load("nhwc");
  Model model = written(two_convs(), nhwc);
  Graph& body = model.functions[0].graph;
  SUBCASE("another order") {
    body.nodes.back().set("perm", Perm{0, 3, 2, 1});
    raise_calls(model, nhwc);
    CHECK(first(model, "Conv").layout.outputs.at(0) == Perm{0, 3, 2, 1});
  }
  SUBCASE("more work") {
    const ValueId more = body.add_value({"more"});
    body.nodes.push_back({.op = "Relu", .inputs = body.outputs, .outputs = {more}});
    body.outputs = {more};
    raise_calls(model, nhwc);
    CHECK(count(model, kCall) == 2);
    CHECK(model.functions.size() == 1);
  }
}

TEST_CASE("calls may be plain nodes") {
  const Model model = written(two_convs(), BackendSpec::load("nhwc"), "com.acme");
  CHECK(model.functions.empty());
  CHECK(first(model, kCall).domain == "com.acme");
  CHECK(opset_version(model.opsets, "com.acme") == 1);
  CHECK_THROWS_AS(written(two_convs(), BackendSpec::load("nhwc"), "ai.onnx"), UsageError);
}

TEST_CASE("every form of declared permute becomes a Transpose") {
  Sketch sketch;
  const auto scalar = [&](std::int64_t n) {
    return sketch.constant(make_integers(DType::i64, {}, Ints{n}));
  };
  ValueId x = sketch.add("acme::flip", {sketch.input("x", {2, 3, 4})}, {{"dims", Ints{-1, 0, 1}}});
  x = sketch.add("acme::gather_axes", {x, sketch.constant(make_ints(Ints{1, 0, 2}))});
  x = sketch.add("Relu", {sketch.add("acme::swap", {x}, {{"a", 0}, {"b", -1}})});
  sketch.add("acme::exchange", {x, scalar(1), scalar(2)});
  Model undeclared = sketch.model;
  raise_calls(undeclared, BackendSpec::load("onnx"));
  CHECK(count(undeclared, "Transpose") == 0);

  raise_calls(sketch.model, with_permutes("[]"));
  std::vector<Perm> orders;
  for (const Node& node : sketch.model.graph.nodes) {
    if (node.is("Transpose")) orders.push_back(*node.get<Perm>("perm"));
  }
  CHECK(orders == std::vector<Perm>{{2, 0, 1}, {1, 0, 2}, {2, 1, 0}, {0, 2, 1}});
  CHECK(opset_version(sketch.model.opsets, "acme") == 0);
}

TEST_CASE("a declared permute with a bad order is an error") {
  Sketch sketch;
  sketch.add("acme::swap", {sketch.input("x", {2, 3})}, {{"a", 0}, {"b", 2}});
  CHECK(error_of([&] { raise_calls(sketch.model, with_permutes("[]")); }) ==
        "swap producing 'y': its axes give no order for a tensor of rank 2");
}

TEST_CASE("the first emitted op that can express an order is written, and any backend reads it") {
  Sketch sketch;
  sketch.transpose(sketch.transpose(sketch.input("x", {3, 3, 3}), {1, 2, 0}), {0, 2, 1});
  for (const auto& [swap, other] : {std::pair{"swap", "flip"}, {"exchange", "gather_axes"}}) {
    const std::string emit = std::string("['acme::") + swap + "', 'acme::" + other + "']";
    Model model = written(sketch.model, with_permutes(emit));
    CHECK(model.graph.nodes.at(0).op == other);
    CHECK(model.graph.nodes.at(1).op == swap);
    raise_calls(model, BackendSpec::load("onnx"));
    CHECK(model.functions.empty());
    CHECK(result_of(model) == result_of(sketch.model));
  }
}

}  // namespace
}  // namespace untwist::test
