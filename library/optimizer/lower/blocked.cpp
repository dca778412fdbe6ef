#include "library/optimizer/lower/blocked.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "engine/formats/onnx/calls.hpp"
#include "engine/tensor/graphs.hpp"

namespace untwist {
namespace {

/// The name of the standard op's node in the function of a blocked call.
constexpr std::string_view kBlockedMark = "untwist.blocked";

bool changes_nothing(const Blocking& blocking) {
  return blocking.blocks.empty() && is_identity(blocking.order);
}

/// Appends the nodes that block and unblock tensors. They name no size but that of a block, so they
/// hold for any shape: an axis of size 1 is put in or taken out, and a Reshape copies all the rest.
class BlockWriter {
 public:
  BlockWriter(Graph& graph, std::vector<Node>& nodes, std::int64_t opset)
      : graph_(graph), nodes_(nodes), opset_(opset) {}

  ValueId block(ValueId value, const Blocking& blocking) {
    if (changes_nothing(blocking)) return value;
    std::size_t rank = blocking.order.size();
    for (const auto& [axis, size] : last_axis_first(blocking)) {
      value = reshape(change_unit("Unsqueeze", value, axis + 1), ++rank, axis, size);
    }
    return apply(
        {.op = "Transpose", .inputs = {value}, .attributes = {{"perm", perm_of(blocking)}}});
  }

  ValueId unblock(ValueId value, const Blocking& blocking) {
    if (changes_nothing(blocking)) return value;
    const Perm back = inverted(perm_of(blocking));
    value = apply({.op = "Transpose", .inputs = {value}, .attributes = {{"perm", back}}});
    std::size_t rank = back.size();
    auto blocks = last_axis_first(blocking);
    std::ranges::reverse(blocks);
    for (const auto& [axis, size] : blocks) {
      value = change_unit("Squeeze", reshape(value, rank--, axis, 1), axis + 1);
    }
    return value;
  }

  /// Gives the node a new result.
  ValueId apply(Node node, TensorType type = {}) {
    node.outputs = {graph_.add_value({{}, std::move(type)})};
    return nodes_.emplace_back(std::move(node)).outputs[0];
  }

  /// Makes the last node give `result`.
  void end_in(ValueId result) { nodes_.back().outputs = {result}; }

 private:
  static decltype(Blocking::blocks) last_axis_first(const Blocking& blocking) {
    auto blocks = blocking.blocks;
    std::ranges::sort(blocks, std::greater());
    return blocks;
  }

  /// From the tensor with each blocked axis cut in two where it stands.
  static Perm perm_of(const Blocking& blocking) {
    const auto place = [&](std::int64_t axis) {
      const auto is_before = [&](const auto& block) { return block.first < axis; };
      return axis + std::ranges::count_if(blocking.blocks, is_before);
    };
    Perm perm;
    for (const std::int64_t axis : blocking.order) perm.push_back(place(axis));
    for (const auto& [axis, size] : blocking.blocks) perm.push_back(place(axis) + 1);
    return perm;
  }

  ValueId change_unit(const char* op, ValueId value, std::int64_t axis) {
    constexpr std::int64_t kAxesAreAnInputSince = 13;
    if (opset_ < kAxesAreAnInputSince) {
      return apply({.op = op, .inputs = {value}, .attributes = {{"axes", Perm{axis}}}});
    }
    return apply({.op = op, .inputs = {value, graph_.add_constant(make_ints(Perm{axis}))}});
  }

  /// Shares out the elements of `axis` and the next, so that the next has `size`.
  ValueId reshape(ValueId value, std::size_t rank, std::int64_t axis, std::int64_t size) {
    Perm sizes(rank, 0);
    sizes[axis] = -1;
    sizes[axis + 1] = size;
    return apply({.op = "Reshape", .inputs = {value, graph_.add_constant(make_ints(sizes))}});
  }

  Graph& graph_;
  std::vector<Node>& nodes_;
  std::int64_t opset_;
};

/// Nothing unless each block divides its axis.
std::optional<Blocking> blocking_of(const TensorType& type, Perm order, std::string_view letters,
                                    const std::vector<AxisBlock>& blocks) {
  if (!type.shape) return {};
  Blocking blocking{order.empty() ? identity_perm(std::ssize(*type.shape)) : std::move(order)};
  for (const auto& [letter, size] : blocks) {
    const auto axis = static_cast<std::int64_t>(letters.find(letter));
    const Dim& whole = (*type.shape)[axis];
    if (!whole.is_static() || whole.coefficient() == 0 || whole.coefficient() % size != 0)
      return {};
    blocking.blocks.emplace_back(axis, size);
  }
  return blocking;
}

TensorType blocked_type(TensorType type, const Blocking& blocking) {
  if (changes_nothing(blocking)) return type;
  for (const auto& [axis, size] : blocking.blocks) {
    (*type.shape)[axis] = (*type.shape)[axis].coefficient() / size;
  }
  type = permuted(std::move(type), blocking.order);
  for (const auto& [axis, size] : blocking.blocks) type.shape->emplace_back(size);
  return type;
}

/// "Conv_rank4_NCHW16c_OIHW16i16o_x", as other calls are named.
std::string blocked_name(const Node& node, const OpRow* row, const std::vector<Blocking>& tensors) {
  std::string name = fmt::format("{}_rank{}", node.op, tensors[0].order.size());
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    const std::string letters =
        graphs::axis_letters(graphs::leading_letters(row, k), tensors[k].order.size());
    name += node.inputs[k] == kNoValue ? "_none" : changes_nothing(tensors[k]) ? "_x" : "_";
    if (changes_nothing(tensors[k])) continue;
    for (const std::int64_t axis : tensors[k].order) name += letters[axis];
    for (const auto& [axis, size] : tensors[k].blocks) {
      name += fmt::format("{}{:c}", size, std::tolower(letters[axis]));
    }
  }
  return name;
}

/// Writes what a call computes. `node` is the standard op, on the call's own operands and result.
void write_out(BlockWriter& writer, Node node, const std::vector<Blocking>& tensors) {
  const ValueId result = node.outputs[0];
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    node.inputs[k] = writer.unblock(node.inputs[k], tensors[k]);
  }
  writer.block(writer.apply(std::move(node)), tensors.back());
  writer.end_in(result);
}

Node* marked_node(Function& function) {
  const auto found = std::ranges::find(function.graph.nodes, kBlockedMark, &Node::name);
  return found == function.graph.nodes.end() ? nullptr : &*found;
}

Function blocked_function(const Node& call, Node standard, const std::vector<Blocking>& tensors,
                          const std::vector<Opset>& opsets) {
  Function function{.name = call.op, .domain = call.domain};
  for (const std::string& domain : {std::string(), standard.domain}) {
    graphs::import_domain(function.opsets, domain, opset_version(opsets, domain));
  }
  Graph& body = function.graph;
  for (ValueId& input : standard.inputs) {
    if (input == kNoValue) continue;
    input =
        body.inputs.emplace_back(body.add_value({"input_" + std::to_string(body.inputs.size())}));
  }
  standard.outputs = body.outputs = {body.add_value({"output"})};
  standard.name = kBlockedMark;
  BlockWriter writer(body, body.nodes, opset_version(opsets, ""));
  write_out(writer, std::move(standard), tensors);
  return function;
}

/// The function hands on each attribute that any of its calls has.
void hand_on_attributes(Function& function, const Node& call) {
  for (const Attribute& attribute : call.attributes) {
    if (marked_node(function)->find(attribute.name) != nullptr) continue;
    marked_node(function)->attributes.push_back(onnx::reference_to(attribute));
    function.attributes.push_back(attribute.name);
  }
}

}  // namespace

std::string BlockedCalls::domain() const {
  return options_.plain_domain.empty() ? backend_.domain() : options_.plain_domain;
}

bool BlockedCalls::applies_to(const Model& model) const {
  // A traced graph, and a format that is edited in place, have no calls.
  return options_.infer_types && !model.storage.original &&
         std::ranges::any_of(backend_.layouts, &LayoutRule::is_blocked);
}

void BlockedCalls::set_functions_aside(Model& model) {
  std::vector<Function> others;
  for (Function& function : model.functions) {
    const bool is_blocked = function.domain == domain() && marked_node(function) != nullptr;
    (is_blocked ? functions_ : others).push_back(std::move(function));
  }
  model.functions = std::move(others);
}

std::optional<BlockedCalls::Form> BlockedCalls::form_of(const Graph& graph, const Node& node,
                                                        const OpRow* row,
                                                        const LayoutChooser& chooser) const {
  if (!node.layout.is_standard() || node.has_opaque_attribute()) return {};
  for (const LayoutRule& rule : backend_.layouts) {
    const auto layout = rule.is_blocked() ? chooser.layout(rule, node) : std::nullopt;
    if (!layout) continue;
    Form form{
        {.op = node.op, .domain = node.domain, .overload = node.overload, .inputs = node.inputs}};
    const auto add = [&](ValueId value, const Perm& order, std::string_view letters,
                         const std::vector<AxisBlock>& blocks) {
      auto blocking = blocking_of(graph.values[value].type, order, letters, blocks);
      if (blocking) form.tensors.push_back(std::move(*blocking));
    };
    for (std::size_t k = 0; k < node.inputs.size(); ++k) {
      const ValueId value = node.inputs[k];
      const bool has_role = row != nullptr && row->kind != OpKind::wall &&
                            graphs::rank_of(graph, value) == graphs::rank_of(graph, node.inputs[0]);
      const Role role = k == 0 ? Role::data : has_role ? row->role(k) : Role::fixed;
      const Perm order = graphs::order_at(layout->inputs, k);
      if (role == Role::data) {
        add(value, order, "NC", rule.activation_blocks);
      } else if (role == Role::weights && (rule.runtime_weights || chooser.is_stored(value))) {
        const bool depthwise =
            !rule.depthwise_weights.empty() && is_depthwise(graph, node, *row, k);
        add(value, order, graphs::leading_letters(row, k),
            depthwise ? rule.depthwise_blocks : rule.weight_blocks);
      } else {
        form.tensors.emplace_back();
      }
    }
    add(node.outputs[0], graphs::order_at(layout->outputs, 0), "NC", rule.activation_blocks);
    if (form.tensors.size() == node.inputs.size() + 1) return form;
  }
  return {};
}

Tally BlockedCalls::make_calls(Graph& root, const std::vector<Opset>& opsets) {
  Tally on_weights;
  graphs::for_each_graph(root, [&](Graph& graph) {
    const LayoutChooser chooser(graph, opsets, table_, backend_);
    std::vector<Node> nodes;
    BlockWriter writer(graph, nodes, opset_version(opsets, ""));
    for (Node& node : graph.nodes) {
      const OpRow* row = table_.find(node, opsets);
      const std::optional<Form> form = form_of(graph, node, row, chooser);
      if (!form) {
        nodes.push_back(std::move(node));
        continue;
      }
      std::string name = blocked_name(node, row, form->tensors);
      // Ops of two domains may have one name.
      while (forms_.try_emplace(name, *form).first->second.standard.domain != node.domain)
        name += '_';
      Node call{.op = name,
                .domain = domain(),
                .name = node.name,
                .attributes = node.attributes,
                .passthrough = node.passthrough};
      for (std::size_t k = 0; k < node.inputs.size(); ++k) {
        const ValueId input = node.inputs[k];
        if (input == kNoValue) continue;
        call.inputs.push_back(writer.block(input, form->tensors[k]));
        if (k > 0 && call.inputs.back() != input && chooser.is_stored(input)) {
          on_weights += {1, byte_size(graph.values[input].type)};
        }
      }
      const Blocking& result = form->tensors.back();
      const TensorType type = blocked_type(graph.values[node.outputs[0]].type, result);
      writer.unblock(writer.apply(std::move(call), type), result);
      writer.end_in(node.outputs[0]);
    }
    graph.nodes = std::move(nodes);
  });
  return on_weights;
}

void BlockedCalls::finish(Model& model) {
  // Writing calls out moves a graph's nodes, and so their bodies, which therefore come first.
  auto scopes = forms_.empty() ? decltype(graphs::scopes(model))() : graphs::scopes(model);
  std::ranges::reverse(scopes);
  for (const auto& [graph, opsets] : scopes) {
    std::vector<Node> nodes;
    BlockWriter writer(*graph, nodes, opset_version(*opsets, ""));
    for (Node& node : graph->nodes) {
      const auto form = node.domain == domain() ? forms_.find(node.op) : forms_.end();
      if (form == forms_.end()) {
        nodes.push_back(std::move(node));
        continue;
      }
      Node standard = form->second.standard;
      if (options_.inline_calls) {
        std::size_t given = 0;
        for (ValueId& input : standard.inputs)
          input = input == kNoValue ? input : node.inputs[given++];
        standard.name = node.name;
        standard.outputs = node.outputs;
        standard.attributes = node.attributes;
        write_out(writer, std::move(standard), form->second.tensors);
        continue;
      }
      graphs::import_domain(model.opsets, node.domain, Kernel::kVersion);
      graphs::import_domain(*opsets, node.domain, opset_version(model.opsets, node.domain));
      if (options_.plain_domain.empty()) {
        auto function = std::ranges::find(functions_, node.op, &Function::name);
        if (function == functions_.end()) {
          function = functions_.insert(
              function, blocked_function(node, standard, form->second.tensors, *opsets));
        }
        hand_on_attributes(*function, node);
      }
      nodes.push_back(std::move(node));
    }
    graph->nodes = std::move(nodes);
  }
  std::ranges::move(functions_, std::back_inserter(model.functions));
}

}  // namespace untwist
