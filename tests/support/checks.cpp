#include "tests/support/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "engine/formats/onnx/onnx.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "library/optimizer/calls/calls.hpp"
#include "tests/support/inputs.hpp"

namespace untwist::testing {
namespace {

/// The computing ops that read the inputs' values, by kind.
std::map<std::string, int> work(const Model& model) {
  const std::map<std::string, std::string> alike{
      {"Gemm", "MatMul"}, {"GlobalAveragePool", "ReduceMean"}, {"GlobalMaxPool", "ReduceMax"}};
  const std::set<std::string> views{"Transpose", "Reshape",   "Flatten",
                                    "Squeeze",   "Unsqueeze", "Identity"};
  std::set<ValueId> live(model.graph.inputs.begin(), model.graph.inputs.end());
  std::map<std::string, int> counts;
  for (const Node& node : model.graph.nodes) {
    const auto is_live = [&](ValueId value) { return live.contains(value); };
    bool reads = std::ranges::any_of(node.inputs, is_live);
    for (const Body& body : node.bodies) reads |= std::ranges::any_of(body.captured, is_live);
    if (!reads || node.is("Shape")) continue;
    live.insert(node.outputs.begin(), node.outputs.end());
    if (!views.contains(node.op)) ++counts[alike.contains(node.op) ? alike.at(node.op) : node.op];
  }
  return counts;
}

std::string difference(const Tensor& want, const Tensor& got) {
  if (want.dtype != got.dtype || want.dims != got.dims) return "another type or shape";
  const std::vector<double> a = to_doubles(want);
  const std::vector<double> b = to_doubles(got);
  for (std::size_t k = 0; k < a.size(); ++k) {
    const bool same = a[k] == b[k] || (std::isnan(a[k]) && std::isnan(b[k]));
    if (!same && !(std::abs(a[k] - b[k]) <= 1e-3 * (1 + std::abs(a[k])))) {
      return fmt::format("{} for {} at element {}", b[k], a[k], k);
    }
  }
  return {};
}

std::string find_fault(const Model& original, const Checked& result,
                       std::span<const TensorPtr> inputs, const BackendSpec& backend,
                       const Options& options) {
  OpTable table = op_table(backend);
  for (const Source& source : options.ops) table.load(source);
  const std::vector<TensorPtr> want = run(original, inputs, table);
  const std::vector<TensorPtr> got = run(result.model, inputs, table);
  if (want.size() != got.size()) return "the number of outputs has changed";
  for (std::size_t k = 0; k < want.size(); ++k) {
    if (const std::string how = difference(*want[k], *got[k]); !how.empty()) {
      return fmt::format("output {} has {}", k, how);
    }
  }
  std::map<std::string, int> allowed = work(original);
  // These may spell a movement.
  std::set<std::string> spelling;
  for (const NativeOp& native : backend.natives) spelling.insert(native.op);
  if (std::ranges::any_of(backend.limits, &Limit::bounds_size))
    spelling.insert({"Split", "Concat"});
  for (const auto& [op, count] : work(result.model)) {
    if (count > allowed[op] && !spelling.contains(op)) return "there are more of " + op;
  }
  const Report& report = result.report;
  if (report.host_nodes.size() > report.host_nodes_before) return "it leaves more to the host";
  // Prices and limits may rightly ask for more transposes.
  const bool plain = backend.limits.empty() && backend.layouts.size() <= 1 && !report.cost;
  const bool worse = report.objective == Objective::count
                         ? report.after.transposes > report.before.transposes
                         : report.after.bytes > report.before.bytes;
  return plain && worse ? "it is worse than the lowered input" : "";
}

}  // namespace

Checked optimize_and_check(const Model& original, std::span<const TensorPtr> inputs,
                           const BackendSpec& backend, const Options& options) {
  Checked result{original};
  result.report = optimize(result.model, backend, options);
  result.model = parse_onnx(SharedBytes::own(serialize_onnx(result.model)), "the result");
  raise_calls(result.model, backend);
  result.fault = find_fault(original, result, inputs, backend, options);
  return result;
}

std::vector<TensorPtr> sample_inputs(const Model& model) {
  std::mt19937 random(1);
  return make_inputs(model, 2, [&] { return static_cast<double>(random() % 4001) / 1000 - 2; });
}

int count_ops(const Model& model, std::string_view op) {
  return static_cast<int>(std::ranges::count(model.graph.nodes, op, &Node::op));
}

}  // namespace untwist::testing
