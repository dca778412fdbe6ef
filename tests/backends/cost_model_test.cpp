#include "backends/cost/cost_model.hpp"

#include "tests/support/saturated.hpp"

namespace untwist::testing {
namespace {

constexpr std::string_view kSoftmax = "x: f32[2,3]; t = Transpose(x); y = Softmax(t)";

std::optional<extract::Cost> cost_of(Saturated& it, rules::NodeId node,
                                     Objective objective = Objective::count,
                                     const Prices* prices = nullptr,
                                     CostModel::Context context = {}) {
  const Prices standard(it.backend);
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

TEST_CASE("a limit forbids a new node, and gives the input's the fault that it says") {
  for (const auto& [keys, fault] :
       {std::pair("", kIllegal), {"hard = false", kOnHost}, {"hard = false\nhost = false", 0.}}) {
    Saturated it("x: f32[2,3]; t = Transpose(x); y = Relu(t)",
                 std::string("[limits.small]\nops = 'Relu'\nmax_size = 2\n") + keys);
    CHECK_FALSE(cost_of(it, it.reordered("y").at(0)));
    CHECK(cost_of(it, it.given("y")).value()[kFaults] == fault);
  }
}

TEST_CASE("a function can stand in for the backend's costs") {
  Saturated it(kSoftmax);
  const Prices rows(it.backend, [](const NodeView& view) { return measures_of(view).in2 / 4; });
  CHECK(cost_of(it, it.given("y"), Objective::time, &rows).value()[kFirstMeasure] == 0.75);
  CHECK(cost_of(it, it.reordered("y").at(0), Objective::time, &rows).value()[kFirstMeasure] == 0.5);
}

TEST_CASE("a new node is doubted by the error, but by no more than it differs from the old one") {
  const auto moved = [](const std::string& terms) {
    Saturated it(kSoftmax,
                 "[costs]\nunit = 'x'\nerror = 0.25\n[costs.ops.it]\nops = 'Softmax'\n" + terms);
    return cost_of(it, it.reordered("y").at(0), Objective::time).value()[kFirstMeasure];
  };
  CHECK(moved("elements = 8") == 48);
  CHECK(moved("each = 32\nin2 = 8") == 56);  // 48 against the input's 56 is within the error.
  CHECK(moved("in2 = 8") == 20);             // 16 against 24 is not.
}

}  // namespace untwist::testing
