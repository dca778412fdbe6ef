#include "library/optimizer/lower/boundaries.hpp"

#include "tests/support/sketch.hpp"

namespace untwist::test {
namespace {

std::vector<Boundary> parsed(Model& model, Side side, const std::vector<std::string>& requests) {
  const OpTable table = OpTable::standard();
  infer_types(model, table);
  return parse_boundaries(model, table, side, requests);
}

Perm order(Model& model, Side side, const std::string& request) {
  return parsed(model, side, {request}).at(0).perm.value();
}

Model channels_first() {
  Sketch sketch;
  sketch.conv(sketch.input("x", {1, 3, 5, 6}), {4, 3, 1, 1});
  return sketch.model;
}

TEST_CASE("letters are read against the order that the tensor has now") {
  Model torch = channels_first();
  CHECK(order(torch, Side::input, "x=nhwc") == Perm{0, 2, 3, 1});
  CHECK(order(torch, Side::input, "NCHW") == Perm{0, 1, 2, 3});
  CHECK(order(torch, Side::output, "y=0,3,1,2") == Perm{0, 3, 1, 2});
  CHECK_FALSE(parsed(torch, Side::input, {"x=free"}).at(0).perm);

  Sketch keras;
  const ValueId x =
      keras.transpose(keras.add("Relu", {keras.input("x", {3, 3, 3, 3})}), {0, 3, 1, 2});
  keras.add("Relu", {keras.transpose(keras.conv(x, {3, 3, 1, 1}), {0, 2, 3, 1})});
  for (const Side side : {Side::input, Side::output}) {
    CHECK(order(keras.model, side, "nhwc") == Perm{0, 1, 2, 3});
    CHECK(order(keras.model, side, "nchw") == Perm{0, 3, 1, 2});
  }

  Sketch grey;
  const ValueId shape = grey.constant(make_ints(Ints{1, 1, 5, 6}));
  grey.conv(grey.add("Reshape", {grey.input("x", {1, 5, 6, 1}), shape}), {2, 1, 1, 1});
  CHECK(order(grey.model, Side::input, "nhwc") == Perm{0, 1, 2, 3});
}

TEST_CASE("a boundary is redeclared, made up for and recorded") {
  Model model = channels_first();
  for (const Side side : {Side::input, Side::output}) {
    apply_boundary(model, parsed(model, side, {"nhwc"}).at(0));
  }
  const Graph& graph = model.graph;
  CHECK(graph.values[graph.inputs[0]].name == "x");
  CHECK(graph.values[graph.inputs[0]].type.shape == Shape{1, 5, 6, 3});
  CHECK(graph.values[graph.outputs[0]].type.shape == Shape{1, 5, 6, 4});
  CHECK(*graph.nodes.front().get<Perm>("perm") == Perm{0, 3, 1, 2});
  CHECK(recorded_boundary(model, Side::output, "y") == Perm{0, 2, 3, 1});
  CHECK(order(model, Side::input, "nhwc") == Perm{0, 1, 2, 3});

  apply_boundary(model, parsed(model, Side::input, {"x=0,2,1,3"}).at(0));
  CHECK(recorded_boundary(model, Side::input, "x") == Perm{0, 3, 2, 1});
  apply_boundary(model, parsed(model, Side::input, {"x=nchw"}).at(0));
  CHECK(recorded_boundary(model, Side::input, "x").empty());
}

TEST_CASE("a bad request says what is wrong") {
  const auto says = [](const std::vector<std::string>& requests, std::string_view words) {
    Model model = channels_first();
    const std::string message = error_of<UsageError>([&] { parsed(model, Side::input, requests); });
    return message.find(words) != std::string::npos;
  };
  CHECK(says({"X=nhwc"}, "did you mean 'x'?"));
  CHECK(says({"x=nwc"}, "has rank 4, and the order has 3 axes"));
  CHECK(says({"x=0,1,1,3"}, "a permutation such as"));
  CHECK(says({"x="}, "a permutation such as"));
  CHECK(says({"ndhwc"}, "fits no input"));
  CHECK(says({"x=nhwc", "x=free"}, "already"));
}

}  // namespace
}  // namespace untwist::test
