#include "library/optimizer/emit/emit.hpp"

#include <algorithm>

#include "engine/tensor/graphs.hpp"
#include "library/optimizer/emit/graph_writer.hpp"

namespace untwist::rules {
namespace {

using egraph::index;
using egraph::kNoClass;
using egraph::kNoNode;

/// Something to write: below the number of the original's nodes, that node as it is; from there on,
/// an e-node.
using Task = std::uint32_t;
constexpr Task kNoTask = ~Task{0};

/// A constant of up to this size may be written for the sake of a node that only may stay.
constexpr double kSmallBytes = 1024;

class Emitter {
 public:
  Emitter(const TensorEGraph& tensors, const Graph& original, const Imported& imported,
          const Selected& selected, Speller& speller)
      : tensors_(tensors),
        egraph_(tensors.graph()),
        original_(original),
        imported_(imported),
        selected_(selected),
        choice_(selected.choice),
        opset_(opset_version(tensors.dialect().opsets, "")),
        writer_(graph_, tensors.dialect(), speller),
        is_kept_(original.nodes.size()),
        is_intact_(original.values.size()),
        producers_(original.values.size(), kNoTask),
        written_(original.nodes.size() + egraph_.node_id_count(), kNoValue),
        names_(egraph_.class_id_count(), kNoValue),
        copies_(original.values.size(), kNoValue) {}

  Graph run(Emitted& emitted) {
    std::vector<bool>& is_kept = emitted.is_kept;
    graph_.name = original_.name;
    graph_.passthrough = original_.passthrough;
    graph_.nodes.reserve(original_.nodes.size());
    graph_.values.reserve(original_.values.size());
    for (const ValueId value : original_.inputs) graph_.inputs.push_back(copy(value));
    for (const ValueId value : original_.captures) graph_.captures.push_back(copy(value));
    for (ValueId value = 0; value < graph_.values.size(); ++value) writer_.note(value);
    find_intact();
    choose_names();
    const std::vector<Task> all = roots();
    prepare_constants(all);
    is_kept.clear();
    const auto write = [&](Task task) {
      written_[task] = is_new(task) ? write_new(enode(task)) : write_kept(task);
      is_kept.resize(graph_.nodes.size());
      if (!is_new(task)) is_kept.back() = true;
    };
    in_order_of_need(ops_in_sequence(all), write);
    in_order_of_need(all, write);
    for (const ValueId value : original_.outputs) graph_.outputs.push_back(write_output(value));
    is_kept.resize(graph_.nodes.size());
    emitted.has_new_orders = writer_.has_written_passes();
    return std::move(graph_);
  }

 private:
  // What stays.

  std::uint32_t slot(ClassId id) const { return index(egraph_.find(id)); }
  bool is_new(Task task) const { return task >= original_.nodes.size(); }
  NodeId enode(Task task) const {
    return is_new(task) ? NodeId{static_cast<std::uint32_t>(task - original_.nodes.size())}
                        : egraph_.live(imported_.nodes[task]);
  }

  /// The original node that `node` is, or is a reordering of.
  const Node* source_of(NodeId node) const {
    const std::uint32_t source = imported_.source(tensors_.origin(node));
    return source == Imported::kNone ? nullptr : &original_.nodes[source];
  }

  /// Whether input `k` of an original node lists sizes or axes, and so is no child of its e-node.
  bool is_list(Task kept, std::size_t k) const {
    const SiteId site = tensors_.site_of(enode(kept));
    if (site == kNoSite) return k > 0;
    return std::ranges::count(tensors_.site(site).operation.lifted, static_cast<int>(k),
                              &LiftedOperand::input) > 0;
  }

  /// A value is intact if the result can have it just as the original does: it is an input, a
  /// constant, or a result of a node that is kept.
  void find_intact() {
    const std::vector<Fate>& fates = selected_.fates;
    for (ValueId id = 0; id < original_.values.size(); ++id) {
      const GraphValue& value = original_.values[id];
      const ClassId own = imported_.classes[id];
      is_intact_[id] = value.constant && (own == kNoClass || byte_size(value.type) <= kSmallBytes ||
                                          is_chosen_leaf(own));
    }
    for (const ValueId value : original_.inputs) is_intact_[value] = true;
    for (const ValueId value : original_.captures) is_intact_[value] = true;
    const auto is_at_hand = [&](ValueId value) { return value == kNoValue || is_intact_[value]; };
    for (Task k = 0; k < original_.nodes.size(); ++k) {
      const Node& node = original_.nodes[k];
      is_kept_[k] = fates[k] == Fate::stays ||
                    (fates[k] == Fate::may_stay && std::ranges::all_of(node.inputs, is_at_hand));
      // A reshape whose arithmetic has gone is spelt afresh, if it can be.
      if (is_kept_[k] && egraph_.op(enode(k)) == tensors_.ops().permute &&
          !std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_at_hand)) {
        const Moves& moves = tensors_.moves();
        const Move& move = moves[egraph_.attr(enode(k))];
        is_kept_[k] = !spell_reshape(moves.shape(move.from), moves.shape(move.to), opset_);
      }
      for (const ValueId output : node.outputs) {
        if (output == kNoValue) continue;
        is_intact_[output] = is_kept_[k];
        producers_[output] = k;
      }
    }
  }

  bool is_chosen_leaf(ClassId id) const {
    return choice_[slot(id)] != kNoNode && egraph_.op(choice_[slot(id)]) == tensors_.ops().value;
  }

  // What is needed.

  Task task_of(ClassId id) const {
    const NodeId node = choice_[slot(id)];
    const std::uint32_t source = imported_.source(node);
    const bool is_kept = source != Imported::kNone && is_kept_[source];
    return is_kept ? source : static_cast<Task>(original_.nodes.size() + index(node));
  }
  /// kNoTask for an input or a constant that is intact.
  Task task_of(ValueId value) const {
    return is_intact_[value] ? producers_[value] : task_of(imported_.classes[value]);
  }

  /// Appends the tasks whose results `task` reads, the first last.
  void push_needs(Task task, std::vector<Task>& stack) const {
    const auto first = std::ssize(stack);
    if (is_new(task)) {
      for (const ClassId child : egraph_.children(enode(task))) {
        stack.push_back(task_of(child));
      }
    } else {
      const Node& node = original_.nodes[task];
      for (std::size_t k = 0; k < node.inputs.size(); ++k) {
        const ValueId input = node.inputs[k];
        if (input != kNoValue && (is_intact_[input] || !is_list(task, k)))
          stack.push_back(task_of(input));
      }
      for (const Body& body : node.bodies) {
        for (const ValueId value : body.captured) stack.push_back(task_of(value));
      }
    }
    std::reverse(stack.begin() + first, stack.end());
  }

  /// Calls `visit` for each of `tasks` that is not written, and before that for all that it reads.
  template <class Visit>
  void in_order_of_need(const std::vector<Task>& tasks, Visit visit) const {
    enum State : std::uint8_t { kUnseen, kWaiting, kVisited };
    std::vector<State> states(written_.size());
    for (std::vector<Task> stack(tasks.rbegin(), tasks.rend()); !stack.empty();) {
      const Task top = stack.back();
      if (top == kNoTask || states[top] == kVisited || written_[top] != kNoValue) {
        stack.pop_back();
      } else if (states[top] == kWaiting) {
        states[top] = kVisited;
        visit(top);
      } else {
        states[top] = kWaiting;
        const auto first = std::ssize(stack);
        push_needs(top, stack);
        // Only arithmetic on sizes can lead in a circle, as the extractor does not see it.
        const auto waits = [&](Task need) { return need != kNoTask && states[need] == kWaiting; };
        if (std::any_of(stack.begin() + first, stack.end(), waits)) throw UnreadableSize(0);
      }
    }
  }

  /// The outputs, what else must be computed, and the kept nodes that nothing read to begin with.
  std::vector<Task> roots() const {
    std::vector<Task> tasks;
    std::vector<bool> was_read(original_.values.size());
    for (const ValueId value : original_.outputs) {
      tasks.push_back(task_of(value));
      was_read[value] = true;
    }
    for (const ClassId id : std::span(imported_.roots).subspan(tasks.size()))
      tasks.push_back(task_of(id));
    const auto is_read = [&](ValueId value) { return value != kNoValue && was_read[value]; };
    for (auto k = static_cast<Task>(original_.nodes.size()); k-- > 0;) {
      const Node& node = original_.nodes[k];
      if (is_kept_[k] && std::ranges::none_of(node.outputs, is_read)) tasks.push_back(k);
      graphs::for_each_read(node, [&](ValueId value) { was_read[value] = true; });
    }
    return tasks;
  }

  /// The kept nodes and the ops that `roots` need, in the original's sequence. That keeps the
  /// result close to the input, and writes the tensor that bears a size before any node that needs
  /// it.
  std::vector<Task> ops_in_sequence(const std::vector<Task>& roots) const {
    std::vector<std::pair<std::uint32_t, Task>> placed;
    in_order_of_need(roots, [&](Task task) {
      if (!is_new(task)) return void(placed.emplace_back(task, task));
      const NodeId node = enode(task);
      if (tensors_.site_of(node) != kNoSite)
        placed.emplace_back(imported_.source(tensors_.origin(node)), task);
    });
    std::ranges::sort(placed);
    std::vector<Task> tasks;
    tasks.reserve(placed.size());
    for (const auto& [place, task] : placed) tasks.push_back(task);
    return tasks;
  }

  void prepare_constants(const std::vector<Task>& roots) const {
    std::vector<ClassId> evaluated;
    in_order_of_need(roots, [&](Task task) {
      if (is_new(task) && egraph_.op(enode(task)) == tensors_.ops().evaluated)
        evaluated.push_back(egraph_.class_of(enode(task)));
    });
    tensors_.constants().prepare(evaluated);
  }

  // Names.

  /// Gives each class an original value to be named after: an output, or else any whose own node
  /// has gone. A kept node takes the name of such an output too, which spares an Identity.
  void choose_names() {
    const auto offer = [&](ValueId value) {
      if (value == kNoValue || is_intact_[value] || producers_[value] == kNoTask) return false;
      if (selected_.copied_outputs.contains(value)) return false;
      ValueId& name = names_[slot(imported_.classes[value])];
      if (name == kNoValue) name = value;
      return name == value;
    };
    for (const ValueId value : original_.outputs) {
      if (is_intact_[value]) copy(value);
    }
    for (const ValueId value : original_.outputs) {
      const ValueId kept = offer(value) ? kept_value(imported_.classes[value]) : kNoValue;
      if (kept != kNoValue && copies_[kept] == kNoValue) copies_[kept] = copy(value);
    }
    for (const Node& node : original_.nodes) std::ranges::for_each(node.outputs, offer);
  }

  /// The result of a kept node that the choice takes for a class, or kNoValue.
  ValueId kept_value(ClassId id) const {
    const NodeId node = choice_[slot(id)];
    const bool is_result = egraph_.op(node) == tensors_.ops().result;
    const Task task = task_of(is_result ? egraph_.children(node)[0] : id);
    if (is_new(task)) return kNoValue;
    return original_.nodes[task].outputs[is_result ? index(egraph_.attr(node)) : 0];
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

  /// The lineage of the Transpose, or else of the other op, that gave a class in the original.
  std::uint32_t replaced_lineage(ClassId id, bool of_transpose) const {
    if (names_[slot(id)] == kNoValue) return 0;
    const Node& replaced = original_.nodes[producers_[names_[slot(id)]]];
    return replaced.is("Transpose") == of_transpose ? replaced.lineage : 0;
  }

  static std::string moved_name(std::string_view related) {
    return related.empty() ? std::string() : std::string(related) + "_moved";
  }

  // Writing.

  /// For a tuple, the index of its node.
  ValueId written(ClassId id) const { return written_[task_of(id)]; }
  ValueId written(ValueId value) {
    return is_intact_[value] ? copy(value) : written(imported_.classes[value]);
  }

  ValueId write_output(ValueId value) {
    const ValueId result = written(value);
    if (copies_[value] == kNoValue) {
      writer_.append({.op = "Identity", .inputs = {result}, .outputs = {copy(value)}});
    }
    return copies_[value];
  }

  /// Appends an op, and returns what written() gives for it.
  ValueId append(Node node) {
    const bool is_single = node.outputs.size() == 1 && node.outputs[0] != kNoValue;
    if (!node.layout.is_standard()) {
      for (const ValueId input : node.inputs) writer_.state_zero_point(input);
    }
    const ValueId result = is_single ? node.outputs[0] : static_cast<ValueId>(graph_.nodes.size());
    writer_.append(std::move(node));
    return result;
  }

  ValueId write_kept(Task task) {
    const Node& source = original_.nodes[task];
    Node node = source;
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      ValueId& input = node.inputs[k];
      if (input == kNoValue) continue;
      const GraphValue& value = original_.values[input];
      if (is_intact_[input] || !is_list(task, k)) {
        input = written(input);
      } else if (value.elements && value.type.shape) {
        input = writer_.sizes({0, value.type.dtype, value.type.shape->empty(), *value.elements});
      } else {
        throw UnreadableSize(0);
      }
    }
    for (std::size_t k = 0; k < node.bodies.size(); ++k) {
      const Site& site = tensors_.site(tensors_.site_of(enode(task)));
      node.bodies[k].graph = tensors_.bodies(site.operation.instance)[k].graph;
      for (ValueId& value : node.bodies[k].captured) value = written(value);
    }
    for (ValueId& output : node.outputs) {
      if (output != kNoValue) output = copy(output);
    }
    if (is_transpose(node) && !is_intact_[source.inputs[0]])
      writer_.state_zero_point(node.inputs[0]);
    return append(std::move(node));
  }

  ValueId write_new(NodeId node) {
    const ClassId id = egraph_.class_of(node);
    const OpId op = egraph_.op(node);
    if (op == tensors_.ops().value) {
      const Leaf& leaf = tensors_.leaf(node);
      return leaf.value == kNoValue ? graph_.add_constant(leaf.data) : copy(leaf.value);
    }
    if (op == tensors_.ops().evaluated) return write_evaluated(id);
    if (op == tensors_.ops().sizes) return writer_.sizes(tensors_.sizes(node));
    if (op == tensors_.ops().permute) return write_permute(node, id);
    if (op == tensors_.ops().result) {
      return graph_.nodes[written(egraph_.children(node)[0])].outputs[index(egraph_.attr(node))];
    }
    // A rule says with an Identity that an op does nothing, without tying the two tensors together.
    const bool is_idle = tensors_.site(tensors_.site_of(node)).operation.node.is("Identity") &&
                         source_of(node) == nullptr;
    return is_idle ? written(egraph_.children(node)[0]) : write_op(node, id);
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
    graph_.values[value].constant = tensors_.constants().evaluate(id);
    if (!graph_.values[value].constant) throw InternalError("a chosen constant has no data");
    return value;
  }

  ValueId write_permute(NodeId node, ClassId id) {
    const Moves& moves = tensors_.moves();
    const Move& move = moves[egraph_.attr(node)];
    const ValueId operand = written(egraph_.children(node)[0]);
    writer_.state_zero_point(operand);
    const ValueId result = value_for(id, std::string(graph_.values[operand].name));
    const std::size_t first = graph_.nodes.size();
    writer_.move(operand, move.shuffle, moves.shape(move.from), moves.shape(move.to), result);
    for (Node& each : std::span(graph_.nodes).subspan(first)) {
      if (each.is("Transpose")) each.lineage = replaced_lineage(id, true);
    }
    return result;
  }

  ValueId write_op(NodeId node, ClassId id) {
    const Site& site = tensors_.site(tensors_.site_of(node));
    const Node* source = source_of(node);
    std::vector<ValueId> operands;
    operands.reserve(site.operand_count());
    for (const ClassId child : egraph_.children(node)) operands.push_back(written(child));
    const auto list = [&](const LiftedOperand& lifted) {
      const ValueId was = source == nullptr ? kNoValue : source->input(lifted.input);
      const bool same = was != kNoValue && original_.values[was].constant &&
                        original_.values[was].elements == lifted.elements;
      return same ? copy(was) : writer_.sizes(lifted);
    };
    const auto result = [&](std::size_t k) { return output_for(site, source, id, k); };
    Node op =
        site.operation.unlift(operands, list, result, tensors_.bodies(site.operation.instance));
    op.lineage = source != nullptr ? source->lineage : replaced_lineage(id, false);
    if (source != nullptr) {
      op.name = source->name;
      op.passthrough = source->passthrough;
      // Loop needs its first two inputs, even if they are left out.
      if (op.inputs.size() < source->inputs.size() && !op.bodies.empty()) {
        op.inputs.resize(source->inputs.size(), kNoValue);
      }
    }
    return append(std::move(op));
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
  const Selected& selected_;
  const Choice& choice_;
  std::int64_t opset_;
  Graph graph_;
  GraphWriter writer_;
  /// By original node; by original value, and the node that gives that.
  std::vector<bool> is_kept_, is_intact_;
  std::vector<Task> producers_;
  /// By task: its value in graph_.
  std::vector<ValueId> written_;
  /// By class: the original value to name it after.
  std::vector<ValueId> names_;
  /// By original value: its copy in graph_.
  std::vector<ValueId> copies_;
};

}  // namespace

Graph emit_graph(const TensorEGraph& tensors, const Graph& original, const Imported& imported,
                 const Selected& selected, Speller& speller, Emitted& emitted) {
  return Emitter(tensors, original, imported, selected, speller).run(emitted);
}

}  // namespace untwist::rules
