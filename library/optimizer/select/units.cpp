#include "library/optimizer/select/units.hpp"

#include "engine/tensor/graphs.hpp"

namespace untwist {
namespace {

constexpr std::string_view kQuantise = "QuantizeLinear";
constexpr std::string_view kDequantise = "DequantizeLinear";

class UnitFinder {
 public:
  UnitFinder(const Graph& graph, const OpTable& table, const std::vector<Opset>& opsets)
      : graph_(graph), table_(table), opsets_(opsets), producers_(graphs::producers(graph)) {}

  Units run(bool tight) {
    for (const Node& node : graph_.nodes) {
      if (is(&node, kQuantise)) add_unit(node);
      if (!tight) continue;
      if (is(&node, kQuantise) && node.input(0) != kNoValue)
        units_.quantised.push_back(node.inputs[0]);
      if (is(&node, kDequantise) && is(producer(node.input(0)), kQuantise)) {
        units_.edges.push_back({&node, node.inputs[0]});
      }
      add_dequantised(&node, node.inputs, false);
    }
    if (tight) add_dequantised(nullptr, graph_.outputs, false);
    return std::move(units_);
  }

 private:
  bool is(const Node* node, std::string_view op) const {
    if (node == nullptr || node->domain.empty()) return node != nullptr && node->op == op;
    const OpRow* row = table_.find(*node, opsets_);
    return row != nullptr && row->is_like(op);
  }

  const Node* producer(ValueId value, bool through_transposes = false) const {
    const Node* node = value == kNoValue ? nullptr : producers_[value];
    while (through_transposes && node != nullptr && node->is("Transpose") &&
           node->input(0) != kNoValue) {
      node = producers_[node->inputs[0]];
    }
    return node;
  }

  void add_dequantised(const Node* reader, const std::vector<ValueId>& values, bool lowered) {
    for (const ValueId value : values) {
      if (is(producer(value, lowered), kDequantise)) units_.edges.push_back({reader, value});
    }
  }

  /// Adds the unit that a QuantizeLinear closes, if it closes one.
  void add_unit(const Node& quantise) {
    // Lowering has put Transposes around an op with a layout. They are no part of the input.
    const Node* op = producer(quantise.input(0), true);
    const bool lowered = op != nullptr && !op->layout.is_standard();
    if (!lowered) op = producer(quantise.input(0));
    if (op == nullptr || !is(producer(op->input(0), lowered), kDequantise)) return;
    const OpRow* row = table_.find(*op, opsets_);
    if (op->is("Transpose")) {
      units_.fused_transposes.push_back(op);
    } else if (row == nullptr || row->kind != OpKind::view) {
      units_.edges.push_back({&quantise, quantise.inputs[0]});
      add_dequantised(op, op->inputs, lowered);
    }
  }

  const Graph& graph_;
  const OpTable& table_;
  const std::vector<Opset>& opsets_;
  std::vector<const Node*> producers_;
  Units units_;
};

}  // namespace

Units find_units(const Graph& graph, const OpTable& table, const std::vector<Opset>& opsets,
                 bool tight) {
  return UnitFinder(graph, table, opsets).run(tight);
}

}  // namespace untwist
