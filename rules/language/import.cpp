#include "rules/language/import.hpp"

#include <algorithm>

#include "engine/tensor/attributes.hpp"

namespace untwist::rules {
namespace {

using egraph::Added;
using egraph::index;
using egraph::kNoClass;

class Importer {
 public:
  Importer(TensorEGraph& tensors, const Graph& graph) : tensors_(tensors), graph_(graph) {
    imported_.classes.assign(graph.values.size(), kNoClass);
    imported_.nodes.reserve(graph.nodes.size());
  }

  Imported run(std::span<const TensorPtr> captured) {
    for (const ValueId value : graph_.inputs) note_births(value);
    for (const ValueId value : graph_.captures) note_births(value);
    for (const ValueId value : graph_.inputs) add_leaf(value, graph_.values[value].constant);
    for (std::size_t k = 0; k < graph_.captures.size(); ++k) {
      add_leaf(graph_.captures[k], k < captured.size() ? captured[k] : nullptr);
    }
    std::vector<ClassId> effects;
    for (const Node& node : graph_.nodes) {
      const OpRow* row = row_of(node);
      const Added added = add_node(node, row);
      if (row == nullptr) effects.push_back(added.id);
      imported_.sources.resize(tensors_.graph().node_id_count(), Imported::kNone);
      if (added.is_new) {
        imported_.sources[index(added.node)] = static_cast<std::uint32_t>(imported_.nodes.size());
      }
      imported_.nodes.push_back(added.node);
    }
    for (const ValueId value : graph_.outputs) imported_.roots.push_back(class_of(value));
    imported_.roots.insert(imported_.roots.end(), effects.begin(), effects.end());
    return std::move(imported_);
  }

 private:
  /// Null also for a node with no result, and for one with an attribute that cannot be read, since
  /// it may name an axis.
  const OpRow* row_of(const Node& node) const {
    if (node.outputs.empty() || node.has_opaque_attribute()) return nullptr;
    return tensors_.dialect().table.find(node, tensors_.dialect().opsets);
  }

  bool note_births(ValueId value) {
    const auto& shape = graph_.values[value].type.shape;
    bool any = false;
    for (const Dim& size : shape ? std::span(*shape) : std::span<const Dim>()) {
      if (size.is_static() || size.symbols().size() != 1) continue;
      any |= imported_.births.try_emplace(size.symbols().front(), value).second;
    }
    return any;
  }

  /// Whether each symbol can be read from some tensor, should a size have to be computed.
  bool is_readable(std::span<const Dim> sizes) const {
    return std::ranges::all_of(sizes, [&](const Dim& size) {
      return size.is_static() || std::ranges::all_of(size.symbols(), [&](Symbol symbol) {
               return imported_.births.contains(symbol);
             });
    });
  }

  TensorType type_of(ValueId value) const {
    if (value == kNoValue) return {};
    const TensorType& type = graph_.values[value].type;
    return type.shape && is_readable(*type.shape) ? type : TensorType{type.dtype};
  }

  ClassId add_leaf(ValueId value, TensorPtr data) {
    return imported_.classes[value] =
               tensors_.add_leaf({value, type_of(value), std::move(data)}).id;
  }

  ClassId class_of(ValueId value) {
    const ClassId known = imported_.classes[value];
    return known == kNoClass ? add_leaf(value, graph_.values[value].constant) : known;
  }

  Added add_node(const Node& node, const OpRow* row) {
    bool bears_symbol = false;
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) bears_symbol |= note_births(output);
    }
    if (const auto move = bears_symbol ? std::nullopt : movement_of(node, row)) {
      const Added added =
          tensors_.graph().add({tensors_.ops().permute, *move}, {class_of(node.inputs[0])});
      if (added) {
        imported_.classes[node.outputs[0]] = added.id;
        return added;
      }
    }
    // A merge with its twin would lose the symbol that the node bears.
    return add_op(node, row, row == nullptr || row->impure || !node.bodies.empty() || bears_symbol);
  }

  std::optional<AttrId> movement_of(const Node& node, const OpRow* row) {
    if (row == nullptr || (row->kind != OpKind::transpose && row->kind != OpKind::view) ||
        node.input(0) == kNoValue || node.outputs.size() != 1 || node.outputs[0] == kNoValue ||
        !node.layout.is_standard()) {
      return {};
    }
    Moves& moves = tensors_.moves();
    const ShapeId from = tensors_.facts(class_of(node.inputs[0])).shape;
    const auto& to = graph_.values[node.outputs[0]].type.shape;
    if (from == kNoShape || !to || !is_movable(moves.shape(from))) return {};
    if (row->kind == OpKind::view) {
      if (element_count(moves.shape(from)) != element_count(*to)) return {};
      return moves.intern(from, {}, moves.intern(*to));
    }
    const auto perm = fitting_perm(node, moves.shape(from).size());
    return perm ? std::optional(moves.transpose(from, *perm)) : std::nullopt;
  }

  Added add_op(const Node& node, const OpRow* row, bool unique) {
    Site site{lift(graph_, node, row, operands_), row};
    const auto readable = [&](const LiftedOperand& each) { return is_readable(each.elements); };
    if (!std::ranges::all_of(site.operation.lifted, readable)) {
      // The lists stay operands. Only a Pad can follow an order without knowing them.
      site = {lift(graph_, node, nullptr, operands_), row->kind == OpKind::pad ? row : nullptr};
    }
    if (unique) site.operation.instance = tensors_.add_instance(node.bodies);
    // Axes that are left in an operand could not be renumbered.
    if (site.row != nullptr && !site.operation.is_operand(row->axes, operands_.size())) {
      site.axes = working_axes(graph_, node, *row);
    }
    children_.clear();
    site.types.reserve(operands_.size() + node.outputs.size());
    for (const ValueId operand : operands_) {
      children_.push_back(class_of(operand));
      site.types.push_back(tensors_.type(children_.back()));
      site.constancy.push_back(tensors_.facts(children_.back()).constancy);
    }
    for (const ValueId output : node.outputs) site.types.push_back(type_of(output));
    const SiteId id = tensors_.intern(std::move(site));
    const Added added = tensors_.add(id, children_);
    // The model declares other types for this node's results than for its twin's.
    if (tensors_.site_of(added.node) != id) return add_op(node, row, true);
    for (std::size_t k = 0; k < node.outputs.size(); ++k) {
      if (node.outputs[k] == kNoValue) continue;
      const Added result = node.outputs.size() == 1 ? added : tensors_.add_result(added.id, k);
      if (node.outputs.size() > 1) imported_.results.push_back(result.node);
      imported_.classes[node.outputs[k]] = result.id;
    }
    return added;
  }

  TensorEGraph& tensors_;
  const Graph& graph_;
  Imported imported_;
  /// Kept between nodes, to spare allocations.
  std::vector<ValueId> operands_;
  std::vector<ClassId> children_;
};

}  // namespace

Imported import_graph(TensorEGraph& tensors, const Graph& graph,
                      std::span<const TensorPtr> captured) {
  return Importer(tensors, graph).run(captured);
}

}  // namespace untwist::rules
