// A compiler's own IR goes through the optimiser, under the compiler's own cost.
#include <iostream>
#include <map>
#include <untwist/optimize.hpp>

using namespace untwist;

struct Instruction {
  std::string result, op, operand;
  Perm order;  // of a "shuffle"
};

// How each of the compiler's ops treats axes, and a rule that only it knows.
const char* const kOps =
    "version 1\ndomain npu\nwiden gelu narrow : elementwise\nwide_gelu : elementwise";
const char* const kRules = R"(
  rule fuse: (npu::gelu (npu::widen ?x)) if (fits-sram ?x) => (npu::wide_gelu ?x))";

std::optional<RuleValue> fits_sram(std::span<const RuleValue> arguments) {
  const std::optional<Shape>& shape = std::get<RuleTensor>(arguments[0]).type.shape;
  return shape && is_static(*shape) && element_count(*shape)->coefficient() <= 65536;
}

double cycles(const NodeView& node) { return node.op == "Transpose" ? 900 : 100; }

int main() {
  const std::vector<Instruction> program{{"a", "shuffle", "x", {0, 3, 1, 2}},
                                         {"b", "widen", "a"},
                                         {"c", "gelu", "b"},
                                         {"d", "shuffle", "c", {0, 2, 3, 1}},
                                         {"y", "narrow", "d"}};
  Builder b;
  b.import("npu");
  std::map<std::string, ValueId> values{{"x", b.input("x", DType::f32, {1, 8, 8, 16})}};
  for (const auto& [result, op, operand, order] : program) {
    const ValueId read = values.at(operand);
    values[result] = op == "shuffle" ? b.transpose(read, order) : b.op("npu::" + op, {read});
  }
  b.output("y", values.at("y"));
  Model model = b.finish();

  Options options;
  options.ops.emplace_back("npu.ops", kOps);
  options.extra_rules.emplace_back("npu.rules", kRules);
  options.functions.push_back({"fits-sram", {RuleType::tensor}, RuleType::boolean, fits_sram});
  options.costs = cycles;
  const Report report = optimize(model, Backend::load("onnx"), options);

  for (const Node& node : model.graph.nodes) {
    std::cout << '%' << node.outputs[0] << " = " << node.op << " %" << node.inputs[0] << '\n';
  }
  std::cout << report.cost->before << " -> " << report.cost->after << " cycles\n";
}
