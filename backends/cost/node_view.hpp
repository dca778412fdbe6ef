// A node, as limits and costs see it. It needs no graph, so an e-node can be shown as one.
#pragma once

#include <span>
#include <string_view>

#include "engine/tensor/graph.hpp"

namespace untwist {

struct OpRow;

struct NodeView {
  /// Empty for standard ONNX.
  std::string_view domain;
  std::string_view op;
  /// Null for an op that has none. It tells data operands from parameters.
  const OpRow* row = nullptr;
  /// Null for the standard layout.
  const Layout* layout = nullptr;
  /// As the node takes and gives them, by position. A default type stands for one left out.
  std::span<const TensorType> inputs;
  std::span<const TensorType> outputs;
  /// The axes that it works along, counted in the standard layout; empty if unknown.
  std::span<const std::int64_t> axes;
  /// Of a Transpose.
  std::span<const std::int64_t> order;
  /// Of a view: whether its operand has other readers too.
  bool is_shared = false;

  /// Whether an operand is one of the tensors that the op computes on, and no parameter.
  bool is_data(std::size_t operand) const;
  /// Where an axis of the standard op's first operand lies in memory.
  std::int64_t in_memory(std::int64_t axis) const;
};

/// Holds what the view of a graph's node refers to.
class ViewedNode {
 public:
  /// The graph's types must have been inferred. `row` may be null.
  ViewedNode(const Graph& graph, const Node& node, const OpRow* row);

  NodeView view() const {
    return {node_.domain, node_.op, row_, &node_.layout, inputs_, outputs_, axes_, order_};
  }

 private:
  const Node& node_;
  const OpRow* row_;
  std::vector<TensorType> inputs_, outputs_;
  std::vector<std::int64_t> axes_, order_;
};

}  // namespace untwist
