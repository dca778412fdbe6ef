#include "library/optimizer/select/units.hpp"
#include "tests/support/saturated.hpp"

namespace untwist::testing {
namespace {

/// The capacity of the group in which the problem has an e-node; 0 if it is in none.
std::uint32_t capacity_of(const Selection& selection, rules::NodeId node) {
  const extract::Problem& problem = selection.problem();
  for (std::uint32_t k = 0; k < problem.nodes.size(); ++k) {
    const std::uint32_t group = problem.nodes[k].group;
    if (selection.node(k) == node && group != extract::kNone) return problem.capacities[group];
  }
  return 0;
}

std::vector<rules::Fate> fates_of(Saturated& it) {
  Selection selection = it.optimizer->select();
  return selection.selected(it.optimizer->solve(selection)).fates;
}

constexpr std::string_view kUnits = R"(x: f32[2,3]; s = f32[] 0.5
    a = DequantizeLinear(QuantizeLinear(x, s), s)
    b = DequantizeLinear(QuantizeLinear(Relu(a), s), s)
    c = DequantizeLinear(QuantizeLinear(Transpose(b), s), s))";

}  // namespace

TEST_CASE("an op may be chosen in as many orders as the input has copies of it") {
  Saturated it("x: f32[2,3]; a = Relu(x); t = Transpose(x); b = Relu(t); c = Tanh(t)");
  const Selection selection = it.optimizer->select();
  CHECK(capacity_of(selection, it.given("a")) == 2);
  CHECK(capacity_of(selection, it.given("b")) == 2);
  CHECK(capacity_of(selection, it.reordered("c").at(0)) == 1);
  CHECK(capacity_of(selection, it.given("t")) == 0);
}

TEST_CASE("the incumbent is the input") {
  Saturated it("x: f32[2,3]; y = Transpose(Relu(Transpose(x)))");
  const Selection selection = it.optimizer->select();
  const extract::Solution input = evaluate(selection.problem(), selection.problem().incumbent);
  CHECK(input.feasible);
  CHECK(input.cost[kFirstMeasure] == 2);
  CHECK(it.optimizer->solve(selection).cost[kFirstMeasure] == 0);
}

TEST_CASE("a node stays if it is chosen, and may stay if dropping it gains nothing") {
  using enum rules::Fate;
  Saturated gains("x: f32[2,3]; y = Neg(Transpose(Relu(Transpose(x))))");
  CHECK(fates_of(gains) == std::vector{goes, goes, goes, stays});
  Saturated does_not("x: f32[2,3]; y = Transpose(Relu(Identity(x)))");
  CHECK(fates_of(does_not) == std::vector{may_stay, stays, stays});
}

TEST_CASE("a unit has two edges, and tight units have all that meet a DequantizeLinear") {
  const Saturated it(kUnits);
  const Units loose = find_units(it.model.graph, it.job.table, it.model.opsets, false);
  REQUIRE(loose.edges.size() == 2);
  CHECK(loose.edges[0].reader->op == "QuantizeLinear");
  CHECK(loose.edges[1].reader->op == "Relu");
  CHECK(loose.fused_transposes.size() == 1);
  const Units tight = find_units(it.model.graph, it.job.table, it.model.opsets, true);
  std::set<ValueId> values;
  for (const Units::Edge& edge : tight.edges) values.insert(edge.value);
  CHECK(values.size() == 7);  // Into and out of three of them, and out of the Relu.
}

}  // namespace untwist::testing
