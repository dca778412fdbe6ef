#include "library/optimizer/emit/emit.hpp"

#include <algorithm>

#include "library/optimizer/emit/graph_writer.hpp"
#include "rules/language/constants.hpp"

namespace untwist::rules {
namespace {

using egraph::index;
using egraph::kNoClass;
using egraph::kNoNode;

class Emitter {
 public:
  Emitter(const TensorEGraph& tensors, const Graph& original, const Imported& imported,
          const Choice& choice, const EmitOptions& options)
      : tensors_(tensors),
        egraph_(tensors.graph()),
        original_(original),
        imported_(imported),
        choice_(choice),
        options_(options),
        writer_(graph_, opset_version(tensors.dialect().opsets, "")),
        constants_(tensors, options.threads),
        written_(egraph_.class_id_count(), kNoValue),
        names_(egraph_.class_id_count(), kNoValue),
        copies_(original.values.size(), kNoValue) {}

  Graph run() {
    graph_.name = original_.name;
    graph_.passthrough = original_.passthrough;
    graph_.nodes.reserve(original_.nodes.size());
    graph_.values.reserve(original_.values.size());
    for (const ValueId value : original_.inputs) graph_.inputs.push_back(copy(value));
    for (const ValueId value : original_.captures) graph_.captures.push_back(copy(value));
    for (ValueId value = 0; value < graph_.values.size(); ++value) writer_.note(value);
    choose_names();
    for (const ClassId id : ops_in_order()) write(id);
    for (const ClassId id : options_.outputs) graph_.outputs.push_back(write(id));
    if (options_.outputs.empty()) {
      for (const ValueId value : original_.outputs) graph_.outputs.push_back(write_output(value));
    }
    return std::move(graph_);
  }

 private:
  std::uint32_t slot(ClassId id) const { return index(egraph_.find(id)); }

  /// The original node that `node` is, or is a reordering of.
  const Node* source_of(NodeId node) const {
    const std::uint32_t source = imported_.source(tensors_.origin(node));
    return source == Imported::kNone ? nullptr : &original_.nodes[source];
  }

  /// Gives each class an original value to be named after: an output, or else the result of the
  /// node that was chosen, or else any.
  void choose_names() {
    const auto offer = [&](ValueId value) {
      if (value == kNoValue || imported_.classes[value] == kNoClass) return;
      ValueId& name = names_[slot(imported_.classes[value])];
      if (name == kNoValue) name = value;
    };
    std::vector<bool> is_result(original_.values.size());
    for (const Node& node : original_.nodes) {
      for (const ValueId output : node.outputs) {
        if (output != kNoValue) is_result[output] = true;
      }
    }
    for (const ValueId value : original_.outputs) {
      if (is_result[value]) offer(value);
    }
    for (const bool chosen_only : {true, false}) {
      for (std::size_t k = 0; k < original_.nodes.size(); ++k) {
        const NodeId node = imported_.nodes[k];
        if (chosen_only && choice_[slot(egraph_.class_of(node))] != node) continue;
        for (const ValueId output : original_.nodes[k].outputs) offer(output);
      }
    }
  }

  /// The classes of the chosen ops, in the original's sequence. That keeps the output close to the
  /// input, and writes the tensor that bears a size before any node that needs the size.
  std::vector<ClassId> ops_in_order() const {
    std::vector<std::pair<std::uint32_t, ClassId>> ops;
    for (std::uint32_t id = 0; id < choice_.size(); ++id) {
      if (choice_[id] != kNoNode && tensors_.site_of(choice_[id]) != kNoSite) {
        ops.emplace_back(imported_.source(tensors_.origin(choice_[id])), ClassId{id});
      }
    }
    std::ranges::sort(ops);
    std::vector<ClassId> classes;
    classes.reserve(ops.size());
    for (const auto& [source, id] : ops) classes.push_back(id);
    return classes;
  }

  ValueId copy(ValueId value) {
    if (copies_[value] == kNoValue) copies_[value] = graph_.add_value(original_.values[value]);
    return copies_[value];
  }

  /// The value that will hold a class: the original one, if there was one in this order.
  ValueId value_for(ClassId id, std::string_view related) {
    if (const ValueId name = names_[slot(id)]; name != kNoValue) return copy(name);
    return graph_.add_value({moved_name(related), tensors_.type(id)});
  }

  static std::string moved_name(std::string_view related) {
    return related.empty() ? std::string() : std::string(related) + "_moved";
  }

  ValueId write_output(ValueId value) {
    const ValueId written = write(imported_.classes[value]);
    if (copies_[value] == kNoValue) {
      writer_.append({.op = "Identity", .inputs = {written}, .outputs = {copy(value)}});
    }
    return copies_[value];
  }

  /// Writes a class after all that it reads. For a tuple, the value is the index of its node.
  ValueId write(ClassId root) {
    stack_.push_back(root);
    while (!stack_.empty()) {
      const std::uint32_t top = slot(stack_.back());
      const std::size_t depth = stack_.size();
      if (written_[top] == kNoValue) {
        const auto children = egraph_.children(choice_[top]);
        std::copy_if(children.rbegin(), children.rend(), std::back_inserter(stack_),
                     [&](ClassId child) { return written_[slot(child)] == kNoValue; });
        if (stack_.size() > depth) continue;
        written_[top] = write_node(choice_[top], ClassId{top});
      }
      stack_.pop_back();
    }
    return written_[slot(root)];
  }

  ValueId write_node(NodeId node, ClassId id) {
    const OpId op = egraph_.op(node);
    if (op == tensors_.ops().value) {
      const Leaf& leaf = tensors_.leaf(node);
      return leaf.value == kNoValue ? graph_.add_constant(leaf.data) : copy(leaf.value);
    }
    if (op == tensors_.ops().evaluated) return write_evaluated(id);
    if (op == tensors_.ops().sizes) return writer_.sizes(tensors_.sizes(node));
    if (op == tensors_.ops().permute) return write_permute(node, id);
    if (op == tensors_.ops().result) {
      return graph_.nodes[written_[slot(egraph_.children(node)[0])]]
          .outputs[index(egraph_.attr(node))];
    }
    return write_op(node, id);
  }

  ValueId write_evaluated(ClassId id) {
    NodeId stored = tensors_.facts(id).witness;
    while (egraph_.op(stored) == tensors_.ops().permute) {
      stored = tensors_.facts(egraph_.children(stored)[0]).witness;
    }
    const bool named =
        egraph_.op(stored) == tensors_.ops().value && tensors_.leaf(stored).value != kNoValue;
    const ValueId value = value_for(
        id, named ? std::string_view(original_.values[tensors_.leaf(stored).value].name) : "");
    graph_.values[value].constant = constants_.evaluate(id);
    return value;
  }

  ValueId write_permute(NodeId node, ClassId id) {
    const Moves& moves = tensors_.moves();
    const Move& move = moves[egraph_.attr(node)];
    const Shape& from = moves.shape(move.from);
    const Shape& to = moves.shape(move.to);
    ValueId operand = written_[slot(egraph_.children(node)[0])];
    const std::string name = graph_.values[operand].name;
    const ValueId result = value_for(id, name);
    const Node* source = source_of(node);
    if (source != nullptr && can_keep(*source, move)) {
      Node kept = *source;
      kept.inputs[0] = operand;
      for (ValueId& input : std::span(kept.inputs).subspan(1)) {
        if (input != kNoValue) input = copy(input);
      }
      kept.outputs = {result};
      writer_.append(std::move(kept));
    } else if (move.shuffle.empty()) {
      writer_.reshape(operand, from, to, result);
    } else {
      const Spelling spelling = spell(move.shuffle, from, to, options_.max_permute_rank);
      const Shape turned = permuted(spelling.input, spelling.perm);
      const DType dtype = tensors_.facts(id).dtype;
      if (spelling.input != from) {
        const ValueId cut = graph_.add_value({{}, {dtype, spelling.input}});
        writer_.reshape(std::exchange(operand, cut), from, spelling.input, cut);
      }
      const ValueId moved = turned == to ? result : graph_.add_value({{}, {dtype, turned}});
      writer_.append({.op = "Transpose",
                      .inputs = {operand},
                      .outputs = {moved},
                      .attributes = {{"perm", spelling.perm}}});
      if (moved != result) writer_.reshape(moved, turned, to, result);
    }
    return result;
  }

  /// Whether an original Transpose or view still spells its movement.
  bool can_keep(const Node& source, const Move& move) const {
    const OpRow* row = tensors_.dialect().table.find(source, tensors_.dialect().opsets);
    if (row->kind == OpKind::transpose &&
        (move.shuffle.empty() ||
         tensors_.moves().shape(move.from).size() > options_.max_permute_rank)) {
      return false;
    }
    return std::all_of(source.inputs.begin() + 1, source.inputs.end(), [&](ValueId input) {
      return input == kNoValue || original_.values[input].constant;
    });
  }

  ValueId write_op(NodeId node, ClassId id) {
    const Site& site = tensors_.site(tensors_.site_of(node));
    const Node* source = source_of(node);
    std::vector<ValueId> operands;
    operands.reserve(site.operand_count());
    for (const ClassId child : egraph_.children(node)) operands.push_back(written_[slot(child)]);
    std::vector<Body> bodies = tensors_.bodies(site.operation.instance);
    for (auto body = bodies.rbegin(); body != bodies.rend(); ++body) {
      std::copy(operands.end() - body->captured.size(), operands.end(), body->captured.begin());
      operands.resize(operands.size() - body->captured.size());
    }
    Node written = site.operation.unlift(operands, [&](const LiftedOperand& lifted) {
      const ValueId was = source == nullptr ? kNoValue : source->input(lifted.input);
      const bool same = was != kNoValue && original_.values[was].constant &&
                        original_.values[was].elements == lifted.elements;
      return same ? copy(was) : writer_.sizes(lifted);
    });
    written.bodies = std::move(bodies);
    if (source != nullptr) {
      written.name = source->name;
      written.passthrough = source->passthrough;
      written.is_as_given = source->is_as_given && tensors_.origin(node) == node;
      // Loop needs its first two inputs, even if they are left out.
      if (written.inputs.size() < source->inputs.size() && !written.bodies.empty()) {
        written.inputs.resize(source->inputs.size(), kNoValue);
      }
    }
    const std::size_t count = site.operation.results.size();
    for (std::size_t k = 0; k < count; ++k) {
      written.outputs.push_back(site.operation.results[k] ? output_for(site, source, id, k)
                                                          : kNoValue);
    }
    const ValueId result = count == 1 && site.operation.results[0]
                               ? written.outputs[0]
                               : static_cast<ValueId>(graph_.nodes.size());
    writer_.append(std::move(written));
    return result;
  }

  ValueId output_for(const Site& site, const Node* source, ClassId id, std::size_t k) {
    const std::string_view name =
        source == nullptr ? std::string_view() : original_.values[source->outputs[k]].name;
    if (site.operation.results.size() == 1) return value_for(id, name);
    const NodeId result =
        egraph_.lookup({tensors_.ops().result, AttrId{static_cast<std::uint32_t>(k)}}, {&id, 1});
    if (result != kNoNode && choice_[slot(egraph_.class_of(result))] == result) {
      return value_for(egraph_.class_of(result), name);
    }
    const TensorType& type = site.types[site.operand_count() + k];
    // An unread result may be a sequence or the like, which only the original value can declare.
    if (source != nullptr && !type.shape) {
      return graph_.add_value(original_.values[source->outputs[k]]);
    }
    return graph_.add_value({moved_name(name), type});
  }

  const TensorEGraph& tensors_;
  const egraph::EGraph& egraph_;
  const Graph& original_;
  const Imported& imported_;
  const Choice& choice_;
  const EmitOptions& options_;
  Graph graph_;
  GraphWriter writer_;
  ConstantEvaluator constants_;
  /// By class: its value in graph_, and the original value to name that after.
  std::vector<ValueId> written_, names_;
  /// By original value: its copy in graph_.
  std::vector<ValueId> copies_;
  std::vector<ClassId> stack_;
};

}  // namespace

Graph emit_graph(const TensorEGraph& tensors, const Graph& original, const Imported& imported,
                 const Choice& choice, const EmitOptions& options) {
  return Emitter(tensors, original, imported, choice, options).run();
}

}  // namespace untwist::rules
