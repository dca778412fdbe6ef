#include "engine/tensor/inference/walker.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <utility>

#include "engine/support/error.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/perm.hpp"
#include "engine/tensor/schemas.hpp"

namespace untwist {
namespace inference {
namespace {

/// A static size where inference finds a symbol counts too: it is what is left behind when a
/// model's inputs are made dynamic.
bool contradicts(const TensorType& inferred, const TensorType& declared) {
  if (inferred.dtype != declared.dtype && inferred.dtype != DType::unknown &&
      declared.dtype != DType::unknown) {
    return true;
  }
  if (!inferred.shape || !declared.shape) return false;
  return !std::ranges::equal(*inferred.shape, *declared.shape,
                             [](const Dim& found, const Dim& said) {
                               return found == said || found == kUnknown || !said.is_static();
                             });
}

/// Sizes of 0 are left out, as when a file is read.
bool overflows(const TensorType& type) {
  std::int64_t bits = std::max(bit_width(type.dtype), 8);
  return std::ranges::any_of(*type.shape, [&](const Dim& size) {
    return size.coefficient() != 0 && __builtin_mul_overflow(bits, size.coefficient(), &bits);
  });
}

/// The rules go by an op's kind, and would carry along an operand that the op does not have.
void check_operand_count(const Node& node, const std::vector<Opset>& opsets) {
  if (!node.domain.empty()) return;
  const std::int64_t count = given_operands(node);
  const std::int64_t most = operand_count(node.op, opset_version(opsets, "")).most;
  if (count <= most) return;
  throw InputError("it has " + std::to_string(count) + " operands, and the op takes at most " +
                   std::to_string(most));
}

}  // namespace

Fact Walker::Frame::fact(ValueId value) const {
  if (value == kNoValue) return {};
  Fact known{graph.values[value].type, graph.values[value].elements};
  if (const auto found = sequences.find(value); found != sequences.end()) {
    known.items = found->second;
  }
  return known;
}

Walker::Walker(std::span<Function> functions, SymbolTable& symbols, const OpTable& table)
    : table_(table), sizes_(symbols) {
  for (Function& function : functions) {
    callees_.insert({{function.domain, function.name, function.overload}, Callee{&function}});
  }
}

void Walker::infer(Graph& graph, const std::vector<Opset>& opsets) {
  const auto as_declared = [&](const std::vector<ValueId>& values) {
    std::vector<Fact> facts;
    facts.reserve(values.size());
    for (const ValueId value : values) facts.push_back({graph.values[value].type});
    return facts;
  };
  std::vector<Fact> captures = as_declared(graph.captures);
  for (std::size_t k = 0; k < captures.size(); ++k) {
    captures[k].elements = graph.values[graph.captures[k]].elements;
  }
  walk(graph, opsets, as_declared(graph.inputs), captures, true);
  if (splits_ != nullptr) restore_wholes(graph);

  // Each call has been followed with its own operands. A last pass over each function leaves the
  // types that hold at all of them.
  follows_calls_ = false;
  for (auto& [name, callee] : callees_) {
    if (has_missed_a_call_) callee.arguments.reset();
    walk(callee.function->graph, callee.function->opsets,
         callee.arguments.value_or(std::vector<Fact>{}), {});
  }
  for (Graph* walked : walked_) publish(*walked);
}

std::vector<Fact> Walker::walk(Graph& graph, const std::vector<Opset>& opsets,
                               std::span<const Fact> inputs, std::span<const Fact> captures,
                               bool always_runs) {
  const auto [entry, is_first] = declared_.try_emplace(&graph);
  if (is_first) {
    walked_.push_back(&graph);
    entry->second.reserve(graph.values.size());
    for (GraphValue& value : graph.values) entry->second.push_back(std::move(value.type));
  }
  if (!always_runs) budget_ -= std::ssize(graph.values) + 1;
  // A declared type that proves false starts the walk again, which doubles the work at each level.
  Frame frame{graph, opsets, always_runs, always_runs || budget_ >= 0 ? &entry->second : nullptr};
  active_.push_back(&graph);
  start(frame, inputs, captures);
  for (std::size_t k = 0; k < graph.nodes.size();) {
    Node& node = graph.nodes[k++];
    visit(frame, node);
    const bool finds_splits = splits_ != nullptr && always_runs;
    if (finds_splits && node.is("Reshape")) note_splits(graph, node);
    if (frame.declared == nullptr && frame.has_believed) {
      if (finds_splits) splits_->clear();
      start(frame, inputs, captures);
      k = 0;
    }
  }
  active_.pop_back();
  std::vector<Fact> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId output : graph.outputs) outputs.push_back(frame.fact(output));
  return outputs;
}

void Walker::start(Frame& frame, std::span<const Fact> inputs, std::span<const Fact> captures) {
  Graph& graph = frame.graph;
  frame.has_believed = false;
  frame.floats.assign(graph.values.size(), nullptr);
  frame.sequences.clear();
  for (GraphValue& value : graph.values) {
    value.type = {};
    value.elements.reset();
    if (!value.constant) continue;
    value.type = TensorType::of(*value.constant);
    set_elements(value, *value.constant);
  }
  // What a body declares of its inputs is often true of the first iteration only.
  const auto* declared = std::exchange(frame.declared, nullptr);
  const auto bind = [&](const std::vector<ValueId>& values, std::span<const Fact> facts) {
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (graph.values[values[k]].constant) continue;
      Fact fact = k < facts.size() ? facts[k] : Fact{};
      if (fact.type.dtype == DType::unknown) fact.type.dtype = declared_[&graph][values[k]].dtype;
      assign(frame, values[k], std::move(fact));
    }
  };
  bind(graph.captures, captures);
  bind(graph.inputs, inputs);
  frame.declared = declared;
}

void Walker::visit(Frame& frame, Node& node) {
  const auto give_up = [&] {
    for (const ValueId output : node.outputs) assign(frame, output, TensorType{});
  };
  const std::size_t depth = active_.size();
  try {
    check_operand_count(node, frame.opsets);
    const OpRow* row = table_.find(node, frame.opsets);
    if (auto facts = follow(frame, node, row)) {
      facts->resize(node.outputs.size());
      for (std::size_t k = 0; k < facts->size(); ++k) {
        assign(frame, node.outputs[k], std::move((*facts)[k]));
      }
    } else if (row == nullptr || node.outputs.empty()) {
      give_up();
    } else if (node.layout.is_standard()) {
      apply(frame, node, *row);
    } else {
      apply_in_layout(frame, node, *row);
    }
  } catch (const OutOfSymbols&) {
    active_.resize(depth);
    give_up();
  } catch (const InputError& error) {
    active_.resize(depth);
    // A branch is often written for other shapes than this model's, and is never taken. And a
    // declared type that makes a node fail is the likelier fault.
    if (frame.always_runs && !frame.has_believed) {
      throw BrokenNode(describe(frame.graph, node) + ": " + error.what(), node);
    }
    frame.declared = nullptr;
    give_up();
  }
}

void Walker::apply(Frame& frame, const Node& node, const OpRow& row) {
  Rule rule = node.domain.empty() ? rule_for(node.op) : nullptr;
  if (node.domain == "com.microsoft") rule = rule_for_fused(node.op);
  if (rule == nullptr && row.kind != OpKind::wall) rule = rule_for(row.kind);
  if (rule == nullptr && row.laid_out) rule = rule_for(row.equivalent);
  // An attribute that comes from a function's caller may be anything.
  if (row.kind != OpKind::elementwise && node.has_opaque_attribute()) rule = nullptr;

  boost::container::small_vector<std::optional<DType>, 9> types;
  for (const ValueId input : node.inputs) {
    types.push_back(input == kNoValue ? std::nullopt
                                      : std::optional(frame.graph.values[input].type.dtype));
  }
  const DType dtype = result_type(node, row, {types.data(), types.size()});
  results_.assign(node.outputs.size(), {rule == nullptr ? DType::unknown : dtype});
  const Subject subject{node, row, frame.graph, frame.floats, sizes_, results_};
  if (rule != nullptr) rule(subject);
  for (std::size_t k = 0; k < results_.size(); ++k) {
    assign(frame, node.outputs[k], std::move(results_[k]));
  }
  if (rule != nullptr && !node.has_opaque_attribute())
    infer_elements(subject, frame.opsets, table_);
}

/// Infers the standard op in a graph of its own, whose values are in the standard order.
void Walker::apply_in_layout(Frame& frame, const Node& node, const OpRow& row) {
  Graph graph;
  graph.values.reserve(node.inputs.size() + node.outputs.size());
  Frame inner{graph, frame.opsets};
  Node standard{node.op, node.domain, {}, {}, node.inputs, node.outputs, node.attributes};
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    if (node.inputs[k] == kNoValue) continue;
    const GraphValue& value = frame.graph.values[node.inputs[k]];
    const Perm* order = node.layout.input(k);
    if (order == nullptr) {
      standard.inputs[k] = graph.add_value({{}, value.type, value.constant, {}, value.elements});
      inner.floats.push_back(frame.floats[node.inputs[k]]);
      continue;
    }
    const Subject subject{node, row, frame.graph, frame.floats, sizes_, results_};
    const Shape shape = permuted(subject.shape(k, order->size()), inverse_of(*order));
    standard.inputs[k] = graph.add_value({{}, {value.type.dtype, shape}});
    inner.floats.emplace_back();
  }
  for (ValueId& output : standard.outputs) output = graph.add_value({});
  inner.floats.resize(graph.values.size());
  apply(inner, standard, row);
  for (std::size_t k = 0; k < node.outputs.size(); ++k) {
    TensorType type = std::move(graph.values[standard.outputs[k]].type);
    if (const Perm* order = node.layout.output(k)) {
      require(is_permutation(*order) && (!type.shape || type.shape->size() == order->size()),
              "a layout does not fit its tensor");
      type.shape = type.shape ? permuted(*type.shape, *order) : Shape(order->size(), kUnknown);
    }
    assign(frame, node.outputs[k], std::move(type));
  }
}

void Walker::assign(Frame& frame, ValueId value, TensorType type) {
  if (value == kNoValue) return;
  if (frame.declared != nullptr) {
    const TensorType& declared = (*frame.declared)[value];
    if (contradicts(type, declared)) {
      frame.declared = nullptr;
    } else {
      if (type.dtype == DType::unknown && declared.dtype != DType::unknown) {
        type.dtype = declared.dtype;
        frame.has_believed = true;
      }
      if (!type.shape && declared.shape) {
        type.shape = declared.shape;
        // A body or a function may run many times, with other sizes under one symbol.
        for (Dim& dim : *type.shape) dim = dim.is_static() || frame.always_runs ? dim : kUnknown;
        frame.has_believed = true;
      }
    }
  }
  try {
    if (type.shape) sizes_.settle(*type.shape);
  } catch (const OutOfSymbols&) {
    type.shape.reset();
  }
  require(!type.shape || !overflows(type), "the size of its result overflows");
  frame.graph.values[value].type = std::move(type);
  frame.graph.values[value].elements.reset();
}

void Walker::assign(Frame& frame, ValueId value, Fact fact) {
  if (value == kNoValue) return;
  assign(frame, value, std::move(fact.type));
  frame.graph.values[value].elements = std::move(fact.elements);
  if (fact.items) frame.sequences[value] = std::move(*fact.items);
}

/// Drops the elements that only inference understands.
void Walker::publish(Graph& graph) const {
  const auto is_signed = [&](const Dim& dim) { return sizes_.has_signed_symbol(dim); };
  for (GraphValue& value : graph.values) {
    if (!value.elements) continue;
    if (is_float(value.type.dtype) || std::ranges::any_of(*value.elements, is_signed)) {
      value.elements.reset();
    }
  }
}

}  // namespace inference

std::vector<SplitSize> infer_types(Model& model, const OpTable& table) {
  std::vector<SplitSize> splits;
  inference::Walker walker(model.functions, model.symbols, table);
  // A body or a function would go on seeing the whole sizes.
  const auto has_bodies = [](const Node& node) { return !node.bodies.empty(); };
  if (model.functions.empty() && std::ranges::none_of(model.graph.nodes, has_bodies)) {
    walker.find_splits(splits);
  }
  walker.infer(model.graph, model.opsets);
  return splits;
}

void infer_types(Graph& graph, const std::vector<Opset>& opsets, SymbolTable& symbols,
                 const OpTable& table) {
  inference::Walker({}, symbols, table).infer(graph, opsets);
}

}  // namespace untwist
