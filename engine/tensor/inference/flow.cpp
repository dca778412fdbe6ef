// Types that flow through branches, loops, calls and sequences.
#include <algorithm>

#include "engine/tensor/graphs.hpp"
#include "engine/tensor/inference/walker.hpp"

namespace untwist::inference {
namespace {

TensorType join(const TensorType& a, const TensorType& b) {
  TensorType joined{a.dtype == b.dtype ? a.dtype : DType::unknown};
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return joined;
  joined.shape = a.shape;
  for (std::size_t k = 0; k < a.shape->size(); ++k) {
    if ((*a.shape)[k] != (*b.shape)[k]) (*joined.shape)[k] = kUnknown;
  }
  return joined;
}

std::optional<Items> join(const std::optional<Items>& a, const std::optional<Items>& b) {
  if (!a || !b) return {};
  if (a->is_empty || b->is_empty) return a->is_empty ? b : a;
  return Items{false, join(a->type, b->type)};
}

bool is_true(const Fact& fact) { return fact.elements == Elements{1}; }

/// The type of several such tensors, stacked along a new axis.
Fact stacked(TensorType type, std::int64_t axis, const Dim& count) {
  if (auto& shape = type.shape) {
    shape->insert(shape->begin() + axis_index(axis, shape->size() + 1), count);
  }
  return {std::move(type)};
}

Fact concatenated(const Node& node, const Items& items) {
  const std::int64_t axis = node.int_or("axis", 0);
  if (node.int_or("new_axis", 0) != 0) return stacked(items.type, axis, kUnknown);
  TensorType type = items.type;
  if (type.shape) (*type.shape)[axis_index(axis, type.shape->size())] = kUnknown;
  return {std::move(type)};
}

Items split_items(const Node& node, TensorType type) {
  if (auto& shape = type.shape) {
    const auto at = shape->begin() + axis_index(node.int_or("axis", 0), shape->size());
    *at = node.input(1) == kNoValue ? 1 : kUnknown;
    if (node.input(1) == kNoValue && node.int_or("keepdims", 1) == 0) shape->erase(at);
    // ONNX Runtime heeds keepdims with a scalar split too, which ONNX does not.
    if (node.input(1) != kNoValue && node.int_or("keepdims", 1) == 0) shape.reset();
  }
  return {false, std::move(type)};
}

Fact sequence_result(const Node& node, std::span<const Fact> operands) {
  if (node.op == "SequenceEmpty") return {.items = Items{true}};
  require(!operands.empty(), "an operand is missing");
  const auto& items = operands[0].items;
  if (node.op == "SplitToSequence") return {.items = split_items(node, operands[0].type)};
  if (node.op == "SequenceErase") return {.items = items};
  if (node.op == "SequenceAt") return {items ? items->type : TensorType{}};
  if (node.op == "ConcatFromSequence") return items ? concatenated(node, *items) : Fact{};
  if (node.op == "SequenceInsert") {
    require(operands.size() > 1, "an operand is missing");
    return {.items = join(items, Items{false, operands[1].type})};
  }
  TensorType type = operands[0].type;
  for (const Fact& operand : operands) type = join(type, operand.type);
  return {.items = Items{false, std::move(type)}};
}

bool makes_or_reads_sequence(const Node& node) {
  const std::string& op = node.op;
  return op == "SplitToSequence" || op == "ConcatFromSequence" ||
         (op.starts_with("Sequence") && op != "SequenceLength" && op != "SequenceMap");
}

}  // namespace

Fact join(const Fact& a, const Fact& b) {
  const bool same = a.type == b.type && a.elements == b.elements;
  return {join(a.type, b.type), same ? a.elements : std::nullopt, join(a.items, b.items)};
}

std::optional<std::vector<Fact>> Walker::follow(Frame& frame, Node& node, const OpRow* row) {
  const bool is_standard = row != nullptr && node.domain.empty();
  const bool is_plain = !node.has_opaque_attribute();
  if (!node.bodies.empty()) {
    const std::size_t bodies = is_standard && is_plain ? node.bodies.size() : 0;
    if (bodies == 2 && node.op == "If") return branch(frame, node);
    if (bodies == 1 && node.op == "Loop") return loop(frame, node);
    // Scan has a batch axis, and another first operand, at opset 8.
    if (bodies == 1 && node.op == "Scan" && opset_version(frame.opsets, "") > 8) {
      return scan(frame, node);
    }
    for (Body& body : node.bodies) enter(frame, body, {});
  }
  if (!callees_.empty()) {
    const auto found = callees_.find({node.domain, node.op, node.overload});
    if (found != callees_.end()) {
      auto facts = call(frame, node, found->second, row != nullptr && row->kind != OpKind::wall);
      if (row == nullptr) return facts;
    }
  }
  if (!is_standard || !is_plain) return {};
  if (!frame.sequences.empty() && node.op == "Identity" &&
      frame.sequences.contains(node.input(0))) {
    return std::vector{frame.fact(node.input(0))};
  }
  if (row->kind != OpKind::wall || !makes_or_reads_sequence(node)) return {};
  std::vector<Fact> operands;
  for (const ValueId input : node.inputs) operands.push_back(frame.fact(input));
  return std::vector{sequence_result(node, operands)};
}

std::vector<Fact> Walker::enter(const Frame& frame, Body& body, std::span<const Fact> inputs) {
  std::vector<Fact> captures;
  captures.reserve(body.captured.size());
  for (const ValueId value : body.captured) captures.push_back(frame.fact(value));
  return walk(body.graph, frame.opsets, inputs, captures);
}

std::vector<Fact> Walker::branch(const Frame& frame, Node& node) {
  const std::size_t then = node.bodies[0].attribute == "then_branch" ? 0 : 1;
  std::vector<Fact> yes = enter(frame, node.bodies[then], {});
  std::vector<Fact> no = enter(frame, node.bodies[1 - then], {});
  require(yes.size() == no.size(), "the branches have different numbers of results");
  const Fact condition = frame.fact(node.input(0));
  if (is_true(condition)) return yes;
  if (condition.elements == Elements{0}) return no;
  for (std::size_t k = 0; k < yes.size(); ++k) yes[k] = join(yes[k], no[k]);
  return yes;
}

/// Widens the carried inputs until they hold in every iteration, and returns the body's results.
std::vector<Fact> Walker::repeat(const Frame& frame, Body& body, std::vector<Fact>& inputs,
                                 std::size_t first_input, std::size_t first_output,
                                 std::size_t carried) {
  const std::span state = std::span(inputs).subspan(first_input, carried);
  while (true) {
    if (budget_ < 0) std::ranges::fill(state, Fact{});
    std::vector<Fact> outputs = enter(frame, body, inputs);
    require(outputs.size() >= first_output + carried, "the body has too few results");
    bool is_stable = true;
    for (std::size_t k = 0; k < carried; ++k) {
      Fact wider = join(state[k], outputs[first_output + k]);
      wider.type.dtype = state[k].type.dtype;  // which ONNX does not let change
      is_stable &= wider == state[k];
      state[k] = std::move(wider);
    }
    if (is_stable) return outputs;
  }
}

std::vector<Fact> Walker::loop(const Frame& frame, Node& node) {
  Body& body = node.bodies[0];
  // The body runs only while its condition is true. Runtimes give its first two inputs rank 0 or
  // 1, as it declares.
  std::vector<Fact> inputs{{{DType::i64}}, {{DType::boolean}}};
  const auto declared = declared_.find(&body.graph);
  for (std::size_t k = 0; k < 2 && k < body.graph.inputs.size(); ++k) {
    const ValueId input = body.graph.inputs[k];
    const auto& shape =
        (declared == declared_.end() ? body.graph.values[input].type : declared->second[input])
            .shape;
    if (small_count(shape) == 1) inputs[k].type.shape = shape;
  }
  if (inputs[1].type.shape) inputs[1].elements = Elements{1};
  for (std::size_t k = 2; k < node.inputs.size(); ++k) inputs.push_back(frame.fact(node.inputs[k]));
  const std::size_t carried = inputs.size() - 2;
  const std::vector<Fact> outputs = repeat(frame, body, inputs, 2, 1, carried);

  const auto most = frame.fact(node.input(0)).elements;
  const bool starts = node.input(1) == kNoValue || is_true(frame.fact(node.input(1)));
  const bool is_counted = most && most->size() == 1 && sizes_.is_nonnegative(most->front()) &&
                          starts && is_true(outputs[0]);
  const Dim trips = is_counted ? most->front() : sizes_.fresh();
  std::vector<Fact> results(inputs.begin() + 2, inputs.end());
  for (std::size_t k = 1 + carried; k < outputs.size(); ++k) {
    results.push_back(stacked(outputs[k].type, 0, trips));
  }
  return results;
}

std::vector<Fact> Walker::scan(const Frame& frame, Node& node) {
  const std::int64_t scanned = node.int_or("num_scan_inputs", 0);
  require(scanned > 0 && scanned <= std::ssize(node.inputs), "'num_scan_inputs' is out of range");
  const std::size_t carried = node.inputs.size() - scanned;
  std::vector<Fact> inputs;
  Dim trips = kUnknown;
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    Fact& input = inputs.emplace_back(Fact{frame.fact(node.inputs[k]).type});
    auto& shape = input.type.shape;
    if (k < carried || !shape) continue;
    const auto at = shape->begin() +
                    axis_index(entry_or_zero(node, "scan_input_axes", k - carried), shape->size());
    trips = *at;
    shape->erase(at);
  }
  const std::vector<Fact> outputs = repeat(frame, node.bodies[0], inputs, 0, 0, carried);
  inputs.resize(carried);
  for (std::size_t k = carried; k < outputs.size(); ++k) {
    inputs.push_back(
        stacked(outputs[k].type, entry_or_zero(node, "scan_output_axes", k - carried), trips));
  }
  return inputs;
}

std::vector<Fact> Walker::call(const Frame& frame, const Node& node, Callee& callee,
                               bool may_be_reordered) {
  Function& function = *callee.function;
  if (!follows_calls_) return {};
  if (budget_ < 0 || std::ssize(active_) > graphs::kMaxCallDepth ||
      std::ranges::count(active_, &function.graph) != 0) {
    has_missed_a_call_ = true;
    return {};
  }
  std::vector<Fact> arguments(function.graph.inputs.size());
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    arguments[k] = frame.fact(node.input(k));
    if (may_be_reordered) arguments[k] = {{arguments[k].type.dtype}};
  }
  if (!callee.arguments) callee.arguments = arguments;
  for (std::size_t k = 0; k < arguments.size(); ++k) {
    (*callee.arguments)[k] = join((*callee.arguments)[k], arguments[k]);
  }
  return walk(function.graph, function.opsets, arguments, {});
}

}  // namespace untwist::inference
