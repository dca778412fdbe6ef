#include "python/binding/lowered_graph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/support/error.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::python {
namespace {

constexpr const char* kDomain = "lowered";
constexpr std::int64_t kOpset = 21;

}  // namespace

BackendSpec with_native_ops(BackendSpec backend) {
  for (std::string name : shipped_backends()) {
    BackendSpec owner = BackendSpec::load(name);
    backend.op_rows.insert(backend.op_rows.begin(), owner.op_rows.begin(), owner.op_rows.end());
    std::ranges::replace(name, '-', '_');
    for (Limit& limit : owner.limits) {
      std::erase_if(limit.ops.names, [&](const auto& op) { return !op.starts_with(name + "::"); });
      // A file that extends the owner has the limit already, and may have changed it.
      const bool has = std::ranges::count(backend.limits, limit.name, &Limit::name) > 0;
      if (!limit.ops.names.empty() && !has) backend.limits.push_back(std::move(limit));
    }
  }
  return backend;
}

LoweredGraph::LoweredGraph() { model_.opsets = {{"", kOpset}, {kDomain, 1}}; }

const GraphValue& LoweredGraph::value(ValueId id) const {
  if (id >= graph().values.size()) throw InternalError(fmt::format("there is no value {}", id));
  return graph().values[id];
}

ValueId LoweredGraph::add_input(std::string name, TensorType type) {
  return model_.graph.inputs.emplace_back(
      model_.graph.add_value({std::move(name), std::move(type)}));
}

ValueId LoweredGraph::add_constant(TensorPtr tensor) {
  return model_.graph.add_constant(std::move(tensor));
}

ValueId LoweredGraph::add_transpose(std::string name, ValueId operand, Perm perm) {
  TensorType type = permuted(value(operand).type, perm);
  Node node{.op = "Transpose", .name = std::move(name), .inputs = {operand}};
  node.set("perm", std::move(perm));
  return append(std::move(node), {std::move(type)}).front();
}

ValueId LoweredGraph::add_reshape(ValueId operand, Shape shape) {
  if (value(operand).type.shape == shape) return operand;
  Node node{.op = "View", .domain = kDomain, .inputs = {operand}};
  return append(std::move(node), {{value(operand).type.dtype, std::move(shape)}}).front();
}

std::vector<ValueId> LoweredGraph::add_op(Node node, const OpDescription& op,
                                          std::vector<TensorType> results) {
  const auto& [name, equivalent, row] = op;
  const auto fresh = fmt::format("{}_{}", name.substr(name.rfind(':') + 1), op_names_.size());
  node.op = op_names_.try_emplace(op, row.empty() ? equivalent : fresh).first->second;
  if (!row.empty()) {
    node.domain = kDomain;
    node.set("to", static_cast<std::int64_t>(results.at(0).dtype));
  }
  node.set("instance", std::ssize(graph().nodes));
  return append(std::move(node), std::move(results));
}

std::size_t LoweredGraph::add_output(ValueId id) {
  const auto [place, added] = output_places_.try_emplace(id, graph().outputs.size());
  if (added) model_.graph.outputs.push_back(id);
  return place->second;
}

std::vector<ValueId> LoweredGraph::append(Node node, std::vector<TensorType> results) {
  for (TensorType& type : results) {
    node.outputs.push_back(model_.graph.add_value({{}, std::move(type)}));
  }
  return model_.graph.nodes.emplace_back(std::move(node)).outputs;
}

BackendSpec LoweredGraph::adapted(BackendSpec backend) const {
  std::string rows = fmt::format("version 1\ndomain {}\nView : view\n", kDomain);
  std::vector<OpSet*> sets;
  for (Limit& limit : backend.limits) sets.insert(sets.end(), {&limit.ops, &limit.except});
  for (OpCosts& entry : backend.costs.ops) sets.push_back(&entry.ops);
  for (const auto& [key, name] : op_names_) {
    const auto& [op, equivalent, row] = key;
    if (!row.empty()) rows += fmt::format("{} : {} type=to\n", name, row);
    for (OpSet* ops : sets) {
      if (!ops->contains("", equivalent) && std::ranges::count(ops->names, op) == 0) continue;
      ops->names.push_back(qualified_name(row.empty() ? "" : kDomain, name));
    }
  }
  backend.op_rows = {Source("the graph's own ops", rows)};
  backend.known = {{"*"}};
  backend.uncrossable = {};
  backend.layouts.clear();
  backend.permutes.clear();
  backend.emitted.clear();
  backend.natives.clear();
  backend.split_op.clear();
  for (Limit& limit : backend.limits) limit.hard = false;
  // These would call for ops that the graph's dialect may not have.
  for (const char* option : {"gemm_flags", "left_weights", "per_head_weights"}) {
    backend.options[option] = 0;
  }
  return backend;
}

Report LoweredGraph::optimize(const BackendSpec& backend, Options options, const Watcher& watcher) {
  options.infer_types = false;
  if (options.costs) {
    // The caller knows each op by its own name.
    options.costs = [this, costs = options.costs](NodeView view) {
      const auto found =
          std::ranges::find(op_names_, view.op, [](auto& each) -> auto& { return each.second; });
      if (found != op_names_.end()) view.op = std::get<0>(found->first);
      if (view.op == "View") view.op = "Reshape";
      view.domain = {};
      return costs(view);
    };
  }
  return untwist::optimize(model_, adapted(backend), options, watcher);
}

}  // namespace untwist::python
