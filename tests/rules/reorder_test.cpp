#include "rules/reorder/signature.hpp"
#include "tests/support/saturated.hpp"

namespace untwist::testing {
namespace {

using Labels = rules::Small<int>;
using Ints = std::vector<std::int64_t>;

/// The op that gives `y`, apart from its graph.
struct Lone : Saturated {
  using Saturated::Saturated;

  const rules::Site& site() { return tensors().site(tensors().site_of(given("y"))); }
  rules::Signature signature() { return signature_of(site(), tensors().dialect()).value(); }

  /// The op with one of its tensors transposed.
  std::optional<rules::Reordering> follow(rules::Reorder reorder, std::size_t tensor,
                                          const Perm& perm) {
    const Shape& shape = site().shape(tensor);
    return reorder(site(), {tensor, rules::Shuffle::of(shape, perm), permuted(shape, perm)},
                   tensors().dialect());
  }
};

}  // namespace

TEST_CASE("a signature labels the axes that tensors share") {
  const rules::Signature sum = Lone("x: f32[2,3,4]; y = ReduceSum(x, [1], keepdims=0)").signature();
  CHECK(sum.tensors[0].labels == Labels{0, 1, 2});
  CHECK(sum.tensors[1].labels == Labels{0, 2});
  CHECK(sum.labels[1].is_worked);
  CHECK_FALSE(sum.labels[2].is_worked);

  const rules::Signature add = Lone("x: f32[2,3,4]; b: f32[3,1]; y = Add(x, b)").signature();
  CHECK(add.tensors[1].labels == Labels{1, 2});

  const rules::Signature gather =
      Lone("x: f32[2,3,4]; i: i64[5,6]; y = Gather(x, i, axis=1)").signature();
  CHECK(gather.tensors[0].labels == Labels{0, 1, 4});
  CHECK(gather.tensors[1].labels == Labels{2, 3});
  CHECK(gather.tensors[2].labels == Labels{0, 2, 3, 4});
}

TEST_CASE("the solver renumbers axes and extents") {
  const auto sum = Lone("x: f32[2,3,4]; y = ReduceSum(x, [1], keepdims=0)")
                       .follow(rules::reorder_axes, 0, {2, 0, 1})
                       .value();
  CHECK(sum.site.axes == Ints{2});
  CHECK(sum.site.shape(1) == Shape{4, 2});

  const auto pad =
      Lone("x: f32[2,3]; y = Pad(x, [1,0,2,3])").follow(rules::reorder_axes, 0, {1, 0}).value();
  CHECK(pad.site.operation.lifted.at(0).elements == Shape{0, 1, 3, 2});
}

TEST_CASE("trailing axes stay last") {
  Lone norm("x: f32[2,3,4]; y = LayerNormalization(x, f32[4] random)");
  CHECK(norm.follow(rules::reorder_axes, 0, {2, 1, 0}).value().site.shape(0) == Shape{3, 2, 4});
  CHECK_FALSE(norm.follow(rules::reorder_axes, 0, {2, 0, 1}));
}

TEST_CASE("a product swaps its operands to give its columns first") {
  Lone product("a: f32[5,2,3]; b: f32[5,3,4]; y = MatMul(a, b)");
  const auto swapped = product.follow(rules::reorder_product, 2, {0, 2, 1}).value();
  CHECK(swapped.swaps);
  CHECK(swapped.site.shape(0) == Shape{5, 4, 3});
  CHECK_FALSE(product.follow(rules::reorder_product, 2, {1, 2, 0}));
}

TEST_CASE("a convolution swaps its window with its spatial axes, if the backend allows") {
  constexpr std::string_view kConv =
      "x: f32[1,2,5,6]; y = Conv(x, f32[2,2,1,3] random, strides=[2,1])";
  CHECK_FALSE(Lone(kConv).follow(rules::reorder_within, 0, {0, 1, 3, 2}));
  const auto swapped = Lone(kConv, "[options]\nswap_spatial = true")
                           .follow(rules::reorder_within, 0, {0, 1, 3, 2})
                           .value();
  CHECK(swapped.site.shape(1) == Shape{2, 2, 3, 1});
  CHECK(*swapped.site.operation.node.get<Ints>("strides") == Ints{1, 2});
}

}  // namespace untwist::testing
