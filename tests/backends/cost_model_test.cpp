#include "backends/cost/cost_model.hpp"

#include "tests/support/saturated.hpp"

namespace untwist::testing {
namespace {

constexpr std::string_view kSoftmax = "x: f32[2,3]; t = Transpose(x); y = Softmax(t)";

std::optional<extract::Cost> cost_of(Saturated& it, rules::NodeId node,
                                     Objective objective = Objective::count,
                                     const Prices* prices = nullptr,
                                     CostModel::Context context = {}) {
  const BackendPrices standard(it.backend);
  return CostModel(it.tensors(), it.model.graph, it.optimizer->imported(), it.backend,
                   prices != nullptr ? *prices : standard, objective)
      .cost(node, context);
}

}  // namespace

TEST_CASE("the objective orders a transpose's two amounts") {
  Saturated it(kSoftmax, "[permute]\ncost = 3");
  const extract::Cost by_count = cost_of(it, it.given("t")).value();
  const extract::Cost by_bytes = cost_of(it, it.given("t"), Objective::bytes).value();
  CHECK(by_count[kFirstMeasure] == 3);
  CHECK(by_count[kSecondMeasure] == 24);
  CHECK(by_bytes[kFirstMeasure] == 24);
  CHECK(by_bytes[kSecondMeasure] == 3);
  CHECK(cost_of(it, it.given("t"), Objective::count, nullptr, {.is_fused = true})
            .value()[kSecondMeasure] == 0);
}

TEST_CASE("an op in another order costs nothing but the tie") {
  Saturated it(kSoftmax);
  const extract::Cost kept = cost_of(it, it.given("y")).value();
  const extract::Cost moved = cost_of(it, it.reordered("y").at(0)).value();
  CHECK(std::equal(kept.begin(), kept.begin() + kTies, moved.begin()));
  CHECK(moved[kTies] > 10 * kept[kTies]);
}

TEST_CASE("what a kernel transposes by itself is priced, and past the limit is forbidden") {
  const std::string last_axis = "[ops]\nlast_axis = 'Softmax'\n[options]\nmax_hidden_bytes = ";
  Saturated priced(kSoftmax, last_axis + "24");
  CHECK(cost_of(priced, priced.reordered("y").at(0)).value()[kSecondMeasure] == 48);
  Saturated forbidden(kSoftmax, last_axis + "23");
  CHECK_FALSE(cost_of(forbidden, forbidden.reordered("y").at(0)));
}

TEST_CASE("a limit forbids a new node, and makes a fault of the input's only if it is hard") {
  for (const bool hard : {false, true}) {
    Saturated it("x: f32[2,3]; t = Transpose(x); y = Relu(t)",
                 std::string("[limits.small]\nops = 'Relu'\nmax_size = 2\nhard = ") +
                     (hard ? "true" : "false"));
    CHECK_FALSE(cost_of(it, it.reordered("y").at(0)));
    CHECK((cost_of(it, it.given("y")).value()[kFaults] > 0) == hard);
  }
}

TEST_CASE("other prices can stand in for the backend's") {
  struct Rows final : Prices {
    Price of(const NodeView& view) const override {
      return {.bytes = static_cast<double>(view.inputs[0].shape->front().coefficient())};
    }
  };
  const Rows rows;
  Saturated it(kSoftmax);
  CHECK(cost_of(it, it.given("y"), Objective::bytes, &rows).value()[kFirstMeasure] == 3);
  CHECK(cost_of(it, it.reordered("y").at(0), Objective::bytes, &rows).value()[kFirstMeasure] == 2);
}

}  // namespace untwist::testing
