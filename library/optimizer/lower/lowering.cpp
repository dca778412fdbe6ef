#include "library/optimizer/lower/lowering.hpp"

#include <algorithm>
#include <optional>

#include "backends/cost/limits.hpp"
#include "engine/tensor/graphs.hpp"
#include "library/optimizer/lower/plain_forms.hpp"

namespace untwist {
namespace {

using graphs::order_at;
using graphs::rank_of;

/// The permutation that a rule's order ("OHWI") stands for at a rank.
Perm spelt_order(std::string_view order, std::string_view leading, std::int64_t rank) {
  Perm perm;
  for (const char letter : order) {
    if (letter == 'H') {
      for (std::int64_t axis = 2; axis < rank; ++axis) perm.push_back(axis);
    } else if (letter != 'W') {
      perm.push_back(static_cast<std::int64_t>(leading.find(letter)));
    }
  }
  return perm;
}

/// What takes tensor k from one layout's order to another's.
Perm change(const std::vector<Perm>& from, const std::vector<Perm>& to, std::size_t k) {
  return composed(inverted(order_at(from, k)), order_at(to, k));
}

/// The rank of a node that has one result, of the same rank as its first operand. Else -1.
std::int64_t layout_rank(const Graph& graph, const Node& node, const OpRow* row) {
  const auto present = [](ValueId id) { return id != kNoValue; };
  if (node.input(0) == kNoValue || std::ranges::count_if(node.outputs, present) != 1 ||
      node.outputs[0] == kNoValue || !node.bodies.empty()) {
    return -1;
  }
  const std::int64_t rank = rank_of(graph, node.inputs[0]);
  const std::int64_t result = rank_of(graph, node.outputs[0]);
  if (row != nullptr && (row->kind == OpKind::conv || row->kind == OpKind::conv_transpose ||
                         row->kind == OpKind::pool)) {
    if (rank < 0 || result < 0) return std::max(rank, result);
    return rank == result ? rank : -1;
  }
  // What a wall gives is often unknown. A rule that names one says that it keeps the rank.
  const bool is_wall = row == nullptr || row->kind == OpKind::wall;
  return result == rank || (is_wall && result < 0) ? rank : -1;
}

bool applies(const LayoutRule& rule, const Graph& graph, const Node& node, const OpRow* row,
             std::int64_t rank) {
  if (rank < 3) return false;
  if (!rule.ranks.empty() && std::ranges::find(rule.ranks, rank) == rule.ranks.end()) return false;
  if (rule.axes.empty()) return true;
  const auto axes = row == nullptr ? std::nullopt : working_axes(graph, node, *row);
  return axes && sorted_axes(*axes, rank) == sorted_axes(rule.axes, rank);
}

std::vector<TensorType> moved_types(const Graph& graph, const std::vector<ValueId>& values,
                                    const std::vector<Perm>& from, const std::vector<Perm>& to) {
  std::vector<TensorType> types = graphs::types_of(graph, values);
  for (std::size_t k = 0; k < types.size(); ++k) {
    types[k] = permuted(std::move(types[k]), change(from, to, k));
  }
  return types;
}

/// A limit that the node would break in another layout.
std::optional<Violation> violation_in(const Layout& layout, const BackendSpec& backend,
                                      const Graph& graph, const Node& node, const OpRow* row) {
  if (!has_limits(backend, node.domain, node.op)) return std::nullopt;
  const auto inputs = moved_types(graph, node.inputs, node.layout.inputs, layout.inputs);
  const auto outputs = moved_types(graph, node.outputs, node.layout.outputs, layout.outputs);
  const auto axes = row == nullptr ? std::nullopt : working_axes(graph, node, *row);
  return violation(backend,
                   {node.domain, node.op, row, &layout, inputs, outputs, axes.value_or(Perm{})});
}

/// Appends nodes to a list, with the Transposes that put them in other layouts.
class Wrapper {
 public:
  explicit Wrapper(Graph& graph) : graph_(graph) { nodes_.reserve(graph.nodes.size()); }

  /// Afterwards the node reads and writes its tensors in the orders of `to`, and has `layout`.
  void add(Node node, const Layout& to, Layout layout) {
    std::vector<Node> after;
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      Perm perm = change(node.layout.inputs, to.inputs, k);
      if (is_identity(perm)) continue;
      const ValueId moved = add_permuted(node.inputs[k], perm);
      nodes_.push_back(graphs::make_transpose(node.inputs[k], moved, std::move(perm)));
      node.inputs[k] = moved;
    }
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      const Perm perm = change(node.layout.outputs, to.outputs, k);
      if (is_identity(perm)) continue;
      const ValueId moved = add_permuted(node.outputs[k], perm);
      after.push_back(graphs::make_transpose(moved, node.outputs[k], inverted(perm)));
      node.outputs[k] = moved;
    }
    node.layout = std::move(layout);
    last_ = nodes_.size();
    nodes_.push_back(std::move(node));
    std::ranges::move(after, std::back_inserter(nodes_));
  }

  /// The node that add() was last given.
  Node& last() { return nodes_[last_]; }
  std::vector<Node> finish() { return std::move(nodes_); }

 private:
  ValueId add_permuted(ValueId original, const Perm& perm) {
    const GraphValue& value = graph_.values[original];
    return graph_.add_value(
        {value.name.empty() ? "" : value.name + "_permuted", permuted(value.type, perm)});
  }

  Graph& graph_;
  std::vector<Node> nodes_;
  std::size_t last_ = 0;
};

/// A node that is legal once its working axes lie where a limit wants them.
struct Relocation {
  Layout orders;
  std::vector<std::int64_t> axes;
};

/// Puts `axes` at the places `wanted`, and keeps the others in their order.
Perm relocating(const std::vector<std::int64_t>& axes, const std::vector<std::int64_t>& wanted,
                std::int64_t rank) {
  Perm perm = identity_perm(rank);
  std::erase_if(perm, [&](std::int64_t axis) { return std::ranges::binary_search(axes, axis); });
  for (std::size_t k = 0; k < axes.size(); ++k) {
    if (wanted[k] < 0 || wanted[k] > std::ssize(perm)) return {};
    perm.insert(perm.begin() + wanted[k], axes[k]);
  }
  return perm;
}

bool can_relocate(const Graph& graph, const Node& node, const OpRow& row, std::int64_t rank) {
  if (row.kind != OpKind::along && row.kind != OpKind::reduce && row.kind != OpKind::concat &&
      row.kind != OpKind::split) {
    return false;
  }
  if (row.axes.attribute.empty() && node.input(row.axes.input) == kNoValue) return false;
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    if (row.role(k) == Role::data && rank_of(graph, node.inputs[k]) != rank) return false;
  }
  return node.layout.is_standard() &&
         std::ranges::all_of(node.outputs, [&](ValueId id) { return rank_of(graph, id) == rank; });
}

/// Nothing unless the node breaks a limit on its axes, and permutes can mend that.
std::optional<Relocation> relocation(const BackendSpec& backend, const Graph& graph,
                                     const Node& node, const OpRow* row) {
  const auto broken = violation(backend, graph, node, row);
  if (!broken || broken->penalty < Penalty::host || row == nullptr || !backend.crossable(*row)) {
    return std::nullopt;
  }
  const std::int64_t rank = rank_of(graph, node.input(0));
  const auto axes = working_axes(graph, node, *row);
  if (rank < 0 || !axes || !can_relocate(graph, node, *row, rank)) return std::nullopt;
  for (const Limit& limit : backend.limits) {
    if (limit.axes.size() != axes->size() || !limit.ops.contains(node.domain, node.op)) continue;
    const Perm perm = relocating(sorted_axes(*axes, rank), sorted_axes(limit.axes, rank), rank);
    if (perm.empty()) continue;
    Relocation moved{.axes = composed(inverted(perm), *axes)};
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      if (row->role(k) == Role::data) graphs::set_order(moved.orders.inputs, k, perm);
    }
    moved.orders.outputs.assign(node.outputs.size(), perm);
    const auto still = violation_in(moved.orders, backend, graph, node, row);
    if (!still || still->penalty < broken->penalty) return moved;
  }
  return std::nullopt;
}

void set_axes(Graph& graph, Node& node, const Parameter& place, std::vector<std::int64_t> axes) {
  if (place.attribute.empty()) {
    // A scalar stays a scalar, and an int32 an int32, since other operands may have to match.
    const TensorType& old = graph.values[node.inputs[place.input]].type;
    std::vector<std::int64_t> dims{std::ssize(axes)};
    if (old.shape && old.shape->empty()) dims.clear();
    const ValueId id = graph.add_constant(make_integers(old.dtype, dims, axes), "axes");
    graph.values[id].elements.emplace(axes.begin(), axes.end());
    node.inputs[place.input] = id;
  } else if (place.scalar) {
    node.set(place.attribute, axes[0]);
  } else {
    node.set(place.attribute, std::move(axes));
  }
}

}  // namespace

bool is_depthwise(const Graph& graph, const Node& node, const OpRow& row, std::size_t weights) {
  const TensorType standard =
      permuted(graph.values[node.inputs[weights]].type, change(node.layout.inputs, {}, weights));
  return row.kind == OpKind::conv && node.int_or("group", 1) > 1 && standard.shape &&
         (*standard.shape)[1] == Dim(1);
}

bool has_own_layout(const Node& node, const OpTable& table, const std::vector<Opset>& opsets) {
  const OpRow* row = node.domain.empty() ? nullptr : table.find(node, opsets);
  return row != nullptr && row->laid_out;
}

LayoutChooser::LayoutChooser(const Graph& graph, const std::vector<Opset>& opsets,
                             const OpTable& table, const BackendSpec& backend)
    : graph_(graph), opsets_(opsets), table_(table), backend_(backend) {
  stored_.reserve(graph.values.size());
  for (const GraphValue& value : graph.values) stored_.push_back(value.constant != nullptr);
  for (const Node& node : graph.nodes) {
    const auto stored = [&](ValueId id) { return id == kNoValue || stored_[id]; };
    if (node.outputs.size() != 1 || node.outputs[0] == kNoValue ||
        !std::ranges::all_of(node.inputs, stored)) {
      continue;
    }
    const OpRow* row = table.find(node, opsets);
    stored_[node.outputs[0]] = row != nullptr && backend.crossable(*row) &&
                               (row->kind == OpKind::transpose || row->kind == OpKind::view ||
                                row->kind == OpKind::quantize);
  }
}

Layout LayoutChooser::layout(const LayoutRule& rule, const Node& node, const OpRow* row,
                             std::int64_t rank) const {
  const Perm activations = spelt_order(rule.activations, "NC", rank);
  Layout result;
  graphs::set_order(result.inputs, 0, activations);
  graphs::set_order(result.outputs, 0, activations);
  if (row == nullptr || row->kind == OpKind::wall) return result;
  for (std::size_t k = 1; k < node.inputs.size(); ++k) {
    if (rank_of(graph_, node.inputs[k]) != rank) continue;
    if (row->role(k) == Role::data) graphs::set_order(result.inputs, k, activations);
    if (row->role(k) != Role::weights || !(rule.runtime_weights || is_stored(node.inputs[k]))) {
      continue;
    }
    const bool depthwise = !rule.depthwise_weights.empty() && is_depthwise(graph_, node, *row, k);
    const std::string& order = depthwise ? rule.depthwise_weights : rule.weights;
    graphs::set_order(result.inputs, k, spelt_order(order, graphs::leading_letters(row, k), rank));
  }
  return result;
}

std::optional<Layout> LayoutChooser::layout(const LayoutRule& rule, const Node& node) const {
  if (!rule.ops.contains(node.domain, node.op) || !is_plain(graph_, node)) return {};
  const OpRow* row = table_.find(node, opsets_);
  const std::int64_t rank = layout_rank(graph_, node, row);
  if (!applies(rule, graph_, node, row, rank)) return {};
  return layout(rule, node, row, rank);
}

std::vector<LayoutChoice> LayoutChooser::layouts(const Node& node) const {
  if (has_own_layout(node, table_, opsets_)) return {{node.layout}};
  std::vector<LayoutChoice> legal;
  std::vector<LayoutChoice> illegal;
  for (const LayoutRule& rule : backend_.layouts) {
    const auto orders = rule.is_blocked() ? std::nullopt : layout(rule, node);
    if (!orders) continue;
    const OpRow* row = table_.find(node, opsets_);
    LayoutChoice choice{*orders, rule.price};
    const auto broken = violation_in(choice.layout, backend_, graph_, node, row);
    if (!broken || broken->penalty == Penalty::error)
      (broken ? illegal : legal).push_back(std::move(choice));
  }
  // An illegal choice is kept when it is the only kind, so that the last check tells of it.
  if (legal.empty()) legal = std::move(illegal);
  if (legal.empty()) legal.emplace_back();
  std::ranges::stable_sort(legal, {}, &LayoutChoice::price);
  return legal;
}

Tally lower(Graph& graph, const std::vector<Opset>& opsets, const OpTable& table,
            const BackendSpec& backend) {
  const auto has_layout = [](const Node& node) { return !node.layout.is_standard(); };
  const auto fixes_axes = [](const Limit& limit) { return !limit.axes.empty(); };
  const bool may_relocate = std::ranges::any_of(backend.limits, fixes_axes);
  if (backend.layouts.empty() && !may_relocate && std::ranges::none_of(graph.nodes, has_layout)) {
    return {};
  }
  const LayoutChooser chooser(graph, opsets, table, backend);
  Wrapper wrapper(graph);
  Tally on_weights;
  for (Node& node : graph.nodes) {
    const std::vector<LayoutChoice> choices = chooser.layouts(node);
    const bool keeps = !node.layout.is_standard() &&
                       std::ranges::count(choices, node.layout, &LayoutChoice::layout) > 0;
    const Layout layout = keeps ? node.layout : choices[0].layout;
    const OpRow* row = table.find(node, opsets);
    if (layout.is_standard() && may_relocate) {
      if (auto moved = relocation(backend, graph, node, row)) {
        wrapper.add(std::move(node), moved->orders, {});
        set_axes(graph, wrapper.last(), row->axes, std::move(moved->axes));
        continue;
      }
    }
    const std::vector<ValueId> inputs = node.inputs;
    wrapper.add(std::move(node), layout, layout);
    for (std::size_t k = 1; k < inputs.size(); ++k) {
      const ValueId now = wrapper.last().inputs[k];
      if (now != inputs[k] && chooser.is_stored(inputs[k]))
        on_weights += {1, byte_size(graph.values[now].type)};
    }
  }
  graph.nodes = wrapper.finish();
  return on_weights;
}

}  // namespace untwist
