// Finds the kernel for a node, and runs it in the node's layout.
#include "engine/support/error.hpp"
#include "engine/tensor/interpreter/call.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist {
namespace {

using namespace kernels;

kernels::Kernel kernel_named(std::string_view op) {
  for (const auto kernels : {movement_kernels(), conversion_kernels(), product_kernels(),
                             window_kernels(), sampling_kernels()}) {
    if (const NamedKernel* found = find_named(kernels, op)) return found->kernel;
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
struct Routine {
  kernels::Kernel kernel = nullptr;
  const OpRow* own = nullptr;
  std::optional<OpRow> equivalent;

  const OpRow& row() const { return equivalent ? *equivalent : *own; }
};

Routine routine_for(const Node& node, const std::vector<Opset>& opsets, const OpTable& table) {
  Routine routine{.own = table.find(node, opsets)};
  if (routine.own == nullptr || node.has_opaque_attribute()) return {};
  if (!routine.own->equivalent.empty()) {
    routine.equivalent = equivalent_row(*routine.own, table);
    if (!routine.equivalent) return {};
  } else if (!node.domain.empty() && node.domain != "com.microsoft") {
    return {};
  }
  routine.kernel = kernel_named(routine.row().name);
  return routine;
}

Results run_kernel(const Node& node, Results operands, const Routine& routine) {
  require(routine.kernel != nullptr, "the interpreter has no kernel for it");
  require(!node.outputs.empty(), "it has no results");
  for (std::size_t k = 0; k < operands.size(); ++k) {
    if (operands[k] == nullptr) continue;
    count_of(operands[k]->dims);
    require_complete(*operands[k]);
    if (const Perm* order = node.layout.input(k)) {
      operands[k] = transposed(*operands[k], inverse_of(*order));
    }
  }
  Results results = routine.kernel({node, routine.row(), operands});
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
  return routine_for(node, opsets, table).kernel != nullptr;
}

std::vector<TensorPtr> evaluate(const Node& node, std::span<const TensorPtr> operands,
                                const std::vector<Opset>& opsets, const OpTable& table) {
  try {
    return run_kernel(node, {operands.begin(), operands.end()}, routine_for(node, opsets, table));
  } catch (const InputError& error) {
    const std::string name = node.name.empty() ? "" : " '" + node.name + "'";
    throw InputError(node.op + name + ": " + error.what());
  }
}

}  // namespace untwist
