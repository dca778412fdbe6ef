#include "backends/cost/estimate.hpp"
#include "backends/cost/measures.hpp"
#include "tests/support/saturated.hpp"

namespace untwist::testing {
namespace {

/// Those of the graph's last node.
Measures measures(std::string_view text) {
  Saturated it(text);
  const Node& node = it.model.graph.nodes.back();
  return measures_of(
      ViewedNode(it.model.graph, node, it.job.table.find(node, it.model.opsets)).view());
}

Estimate estimate_of(std::string_view text, const std::string& costs = "") {
  Saturated it(text, "[costs]\nunit = 'cycles'\n" + costs);
  return estimate(it.model.graph, it.model.opsets, it.job.table, it.job.prices);
}

}  // namespace

TEST_CASE("a permute is measured by its last axes, its run and its swaps") {
  const Measures it = measures("x: i16[1,2,3,5,7,4]; y = Transpose(x, perm=[0,1,3,2,4,5])");
  CHECK(std::tuple(it.rank, it.long_axes, it.width, it.elements) == std::tuple(5, 5, 2, 840));
  CHECK(std::tuple(it.in1, it.in2, it.in3, it.in4, it.in_align) == std::tuple(4, 7, 5, 6, 8));
  CHECK(std::tuple(it.out3, it.out4, it.run) == std::tuple(3, 10, 28));
  CHECK(std::tuple(it.from1, it.from2, it.from3) == std::tuple(1, 2, 4));
  CHECK(std::tuple(it.swaps, it.inner_swaps, it.far_swaps) == std::tuple(1, 1, 0));
  const Measures turned = measures("x: f32[2,3,5]; y = Transpose(x)");
  CHECK(std::tuple(turned.run, turned.swaps, turned.far_swaps) == std::tuple(1, 1, 1));
}

TEST_CASE("other ops are measured by the axes that they work along") {
  const Measures sum = measures("x: f32[2,3,5,7]; y = ReduceSum(x, [1,2])");
  CHECK(std::tuple(sum.outer, sum.along, sum.inner, sum.axis) == std::tuple(2, 15, 7, 2));
  const Measures add = measures("x: f32[3,1]; w: f32[N,3,5]; y = Add(x, w)");
  CHECK(std::tuple(add.in1, add.in3, add.other, add.other2, add.reads) ==
        std::tuple(5, 32, 3, 3, 483));
  CHECK(measures("x: f32[2,3,5]; y = MatMul(x, f32[5,7] random)").macs == 2 * 3 * 5 * 7);
  CHECK(measures("x: f32[1,4,5,5]; y = Conv(x, f32[6,2,3,3] random, group=2)").depth == 18);
  CHECK(measures("x: f32[2,3,5]; y = Pad(x, [0,1,0,0,1,0])").inner == 5);
}

TEST_CASE("the first case that fits gives the sum of its terms, in whole blocks") {
  const std::string costs = R"(
    [costs.ops.relu]
    ops = "Relu"
    cases = [{ at_most = { in1 = 4 }, each = 7 }, { at_least = { in2 = 3 }, "in2 * in1/16" = 0.5 }]
    [costs.ops.rest]
    kinds = "elementwise"
    elements = 2)";
  CHECK(estimate_of("x: f32[3,4]; y = Relu(x)", costs).time == 7);
  CHECK(estimate_of("x: f32[3,17]; y = Relu(x)", costs).time == 3);
  CHECK(estimate_of("x: f32[2,17]; y = Relu(x)", costs).time == 68);
  CHECK(estimate_of("x: f32[3,4]; y = Softmax(Add(x, Abs(f32[4] random)))", costs).time == 24);
}

TEST_CASE("a node on the host costs what the host does") {
  const std::string costs =
      "host = { each = 1000 }\n[costs.ops.all]\nops = '*'\neach = 1\n"
      "[limits.flat]\nops = 'Abs'\nmax_rank = 1\nhard = false";
  const Estimate found = estimate_of("x: f32[3,4]; y = Relu(Abs(x))", costs);
  CHECK(found.time == 1001);
  CHECK(found.offenders.size() == 1);
}

TEST_CASE("peak memory counts what is alive at once, and a view with its operand") {
  CHECK(estimate_of("x: f32[4]; y = Abs(Relu(Neg(x)))").peak_bytes == 32);
  CHECK(estimate_of("x: f32[4]; y = Add(x, Relu(Neg(x)))").peak_bytes == 48);
  CHECK(estimate_of("x: f32[4]; y = Reshape(x, [2,2])").peak_bytes == 16);
}

TEST_CASE("a file's costs come before inherited ones, unless it has a unit of its own") {
  const auto costs = [](const std::string& text) {
    return BackendSpec::parse({"b.toml", "format = 1\nextends = 'ethos-u55'\n" + text}).costs;
  };
  const std::string own = "[costs.ops.mine]\nops = 'Relu'\neach = 1";
  CHECK(costs(own).ops.front().name == "mine");
  CHECK(costs(own).ops.size() == costs("").ops.size() + 1);
  CHECK(costs("[costs]\nunit = 'us'\n" + own).ops.size() == 1);
  const auto says = [&](const std::string& text, const char* words) {
    CHECK_THROWS_WITH(costs(text), doctest::Contains(words));
  };
  says(own + "\nelement = 1", "did you mean 'elements'");
  says(own + "\n'in1/0' = 1", "a block is a whole number");
  says(own + "\nmacs = -1", "expected at least 0");
  says(own + "\nmacs = nan", "expected at least 0");
  says("[costs.ops.mine]\neach = 1", "neither 'ops' nor 'kinds'");
  says("[costs]\nunit = ''\n" + own, "have no unit");
}

}  // namespace untwist::testing
