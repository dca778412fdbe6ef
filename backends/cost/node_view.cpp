#include "backends/cost/node_view.hpp"

#include <algorithm>

#include "engine/tensor/graphs.hpp"

namespace untwist {

bool NodeView::is_data(std::size_t operand) const {
  if (operand == (row == nullptr ? 0 : row->subject())) return true;
  if (row == nullptr || row->kind == OpKind::wall || row->kind == OpKind::view) return false;
  const Role role = row->role(operand);
  return role == Role::data || role == Role::weights || role == Role::left || role == Role::right;
}

std::int64_t NodeView::in_memory(std::int64_t axis) const {
  const Perm* stored = layout == nullptr ? nullptr : layout->input(0);
  return stored == nullptr ? axis : std::ranges::find(*stored, axis) - stored->begin();
}

ViewedNode::ViewedNode(const Graph& graph, const Node& node, const OpRow* row)
    : node_(node),
      row_(row),
      inputs_(graphs::types_of(graph, node.inputs)),
      outputs_(graphs::types_of(graph, node.outputs)),
      order_(graphs::transpose_order(graph, node)) {
  if (row != nullptr) axes_ = working_axes(graph, node, *row).value_or(Perm{});
}

}  // namespace untwist
