// Finds the kernel for a node, and runs it in the node's layout.
#include <algorithm>

#include "engine/support/error.hpp"
#include "engine/tensor/interpreter/call.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"

namespace untwist {
namespace {

using namespace kernels;

kernels::Kernel kernel_named(std::string_view op) {
  for (const auto family : {movement_kernels(), conversion_kernels(), product_kernels(),
                            window_kernels(), sampling_kernels()}) {
    if (const NamedKernel* found = find_named(family, op)) return found->kernel;
  }
  const kernels::Kernel elementwise = elementwise_kernel(op);
  return elementwise != nullptr ? elementwise : reduction_kernel(op);
}

/// The newest row of the op that `row` is equivalent to, reading its parameters where `row` does.
std::optional<OpRow> equivalent_row(const OpRow& row, const OpTable& table) {
  const OpRow* newest = nullptr;
  for (const OpRow& other : table.rows()) {
    if (!other.domain.empty() || other.name != row.equivalent) continue;
    if (newest == nullptr || other.since > newest->since) newest = &other;
  }
  if (newest == nullptr) return {};
  if (newest->kind == OpKind::global_pool && !row.domain.empty()) {
    return equivalent_row(*newest, table);
  }
  OpRow result = *newest;
  if (row.kind == OpKind::global_pool) result.kind = row.kind;
  if (row.axes.is_set()) result.axes = row.axes;
  if (row.extents.is_set()) result.extents = row.extents;
  return result;
}

/// What to run for a node.
struct Plan {
  kernels::Kernel kernel = nullptr;
  const OpRow* own = nullptr;
  std::optional<OpRow> equivalent;

  const OpRow& row() const { return equivalent ? *equivalent : *own; }
};

Plan plan_for(const Node& node, const std::vector<Opset>& opsets, const OpTable& table) {
  Plan plan{.own = table.find(node, opsets)};
  if (plan.own == nullptr || node.has_opaque_attribute()) return {};
  if (!plan.own->equivalent.empty()) {
    plan.equivalent = equivalent_row(*plan.own, table);
    if (!plan.equivalent) return {};
  } else if (!node.domain.empty() && node.domain != "com.microsoft") {
    return {};
  }
  plan.kernel = kernel_named(plan.row().name);
  return plan;
}

Results run_kernel(const Node& node, Results operands, const Plan& plan) {
  require(plan.kernel != nullptr, "the interpreter has no kernel for it");
  require(!node.outputs.empty(), "it has no results");
  for (std::size_t k = 0; k < operands.size(); ++k) {
    if (operands[k] == nullptr) continue;
    count_of(operands[k]->dims);
    require_complete(*operands[k]);
    if (const Perm* order = node.layout.input(k)) {
      operands[k] = transposed(*operands[k], inverse_of(*order));
    }
  }
  Results results = plan.kernel({node, plan.row(), operands});
  results.resize(node.outputs.size());
  for (std::size_t k = 0; k < results.size(); ++k) {
    require(results[k] || node.outputs[k] == kNoValue, "it has more results than its kernel gives");
    if (const Perm* order = node.layout.output(k); order != nullptr && results[k]) {
      results[k] = transposed(*results[k], *order);
    }
  }
  return results;
}

}  // namespace

bool can_evaluate(const Node& node, const std::vector<Opset>& opsets, const OpTable& table) {
  return plan_for(node, opsets, table).kernel != nullptr;
}

std::vector<TensorPtr> evaluate(const Node& node, std::span<const TensorPtr> operands,
                                const std::vector<Opset>& opsets, const OpTable& table) {
  try {
    return run_kernel(node, {operands.begin(), operands.end()}, plan_for(node, opsets, table));
  } catch (const InputError& error) {
    const std::string name = node.name.empty() ? "" : " '" + node.name + "'";
    throw InputError(node.op + name + ": " + error.what());
  }
}

}  // namespace untwist
