// Runs graphs: their nodes in order, with branches, loops and calls.
#include "engine/tensor/interpreter/interpreter.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/support/error.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/interpreter/call.hpp"

namespace untwist {
namespace {

using namespace kernels;

bool is_true(const TensorPtr& condition) {
  require(condition && condition->size() == 1, "a condition must be one element");
  return to_ints(*condition)[0] != 0;
}

/// One element, in the rank that a loop's body declares for it.
TensorPtr loop_scalar(const Graph& body, std::size_t input, DType dtype, std::int64_t number) {
  const bool is_vector = body.values[body.inputs[input]].type.shape == Shape{1};
  return make_integers(dtype, Ints(is_vector ? 1 : 0, 1), Ints{number});
}

/// With no parts, the sizes come from the type of the value that would have given them.
TensorPtr stacked(Results parts, std::int64_t axis, const TensorType& type) {
  Ints dims = parts.empty() ? Ints{} : parts[0]->dims;
  for (const Dim& dim : parts.empty() ? type.shape.value_or(Shape{}) : Shape{}) {
    dims.push_back(dim.is_static() ? dim.coefficient() : 0);
  }
  const std::size_t at = axis_index(axis, dims.size() + 1);
  dims.insert(dims.begin() + at, parts.empty() ? 0 : 1);
  if (parts.empty()) return make_tensor(type.dtype, dims, std::vector<std::byte>{});
  for (TensorPtr& part : parts) part = reshaped(*part, dims);
  return concatenate(parts, at);
}

class Runner {
 public:
  Runner(const Model& model, const OpTable& table) : model_(model), table_(table) {}

  Results run(const Graph& graph, const std::vector<Opset>& opsets,
              std::span<const TensorPtr> inputs, std::span<const TensorPtr> captures,
              int depth) const {
    require(depth <= graphs::kMaxCallDepth, "bodies and calls nest too deep");
    if (inputs.size() != graph.inputs.size()) {
      throw InputError(fmt::format("graph '{}' has {} inputs, and was given {}", graph.name,
                                   graph.inputs.size(), inputs.size()));
    }
    Scope scope{opsets, depth, Results(graph.values.size())};
    for (std::size_t k = 0; k < graph.values.size(); ++k) {
      const GraphValue& value = graph.values[k];
      scope.values[k] = value.constant ? value.constant : value.fallback;
    }
    scope.write(graph.inputs, inputs);
    scope.write(graph.captures, captures);
    for (const ValueId input : graph.inputs) {
      if (depth == 0 && !scope.values[input]) {
        throw InputError(fmt::format("input '{}' has no value", graph.values[input].name));
      }
    }
    for (const Node& node : graph.nodes) {
      const Results results = step(scope, node, scope.read(node.inputs));
      if (results.size() < node.outputs.size()) {
        throw InputError(describe(graph, node) + ": it has more results than it is given");
      }
      scope.write(node.outputs, results);
    }
    Results outputs = scope.read(graph.outputs);
    require(std::ranges::count(outputs, nullptr) == 0, "an output of a graph has no value");
    return outputs;
  }

 private:
  struct Scope {
    const std::vector<Opset>& opsets;
    int depth;
    Results values;

    Results read(const std::vector<ValueId>& ids) const {
      Results tensors;
      for (const ValueId id : ids) tensors.push_back(id == kNoValue ? nullptr : values[id]);
      return tensors;
    }

    void write(const std::vector<ValueId>& ids, std::span<const TensorPtr> tensors) {
      for (std::size_t k = 0; k < ids.size() && k < tensors.size(); ++k) {
        if (ids[k] != kNoValue && tensors[k]) values[ids[k]] = tensors[k];
      }
    }
  };

  Results step(const Scope& scope, const Node& node, Results operands) const {
    if (node.is("If") && node.bodies.size() == 2 && !operands.empty()) {
      const bool takes_first = (node.bodies[0].attribute == "then_branch") == is_true(operands[0]);
      return enter(scope, node.bodies[takes_first ? 0 : 1], {});
    }
    if (node.is("Loop") && node.bodies.size() == 1) return loop(scope, node, std::move(operands));
    if (node.is("Scan") && node.bodies.size() == 1 && opset_version(scope.opsets, "") > 8) {
      return scan(scope, node, operands);
    }
    for (const Function& function : model_.functions) {
      if (function.name != node.op || function.domain != node.domain) continue;
      if (function.overload != node.overload) continue;
      operands.resize(std::max(operands.size(), function.graph.inputs.size()));
      return run(function.graph, function.opsets, operands, {}, scope.depth + 1);
    }
    return evaluate(node, operands, scope.opsets, table_);
  }

  Results enter(const Scope& scope, const Body& body, std::span<const TensorPtr> inputs) const {
    return run(body.graph, scope.opsets, inputs, scope.read(body.captured), scope.depth + 1);
  }

  Results loop(const Scope& scope, const Node& node, Results state) const {
    const Graph& body = node.bodies[0].graph;
    state.resize(std::max<std::size_t>(state.size(), 2));
    const std::size_t carried = state.size() - 2;
    require(body.inputs.size() == state.size() && body.outputs.size() > carried,
            "a Loop's body does not fit its operands");
    require(!state[0] || state[0]->size() == 1, "a Loop's count must be one element");
    const std::int64_t trips = state[0] ? to_ints(*state[0])[0] : INT64_MAX;
    bool goes_on = !state[1] || is_true(state[1]);
    std::vector<Results> scans(body.outputs.size() - 1 - carried);
    for (std::int64_t trip = 0; trip < trips && goes_on; ++trip) {
      state[0] = loop_scalar(body, 0, DType::i64, trip);
      state[1] = loop_scalar(body, 1, DType::boolean, 1);
      const Results outputs = enter(scope, node.bodies[0], state);
      goes_on = is_true(outputs[0]);
      std::copy_n(outputs.begin() + 1, carried, state.begin() + 2);
      for (std::size_t k = 0; k < scans.size(); ++k) scans[k].push_back(outputs[1 + carried + k]);
    }
    state.erase(state.begin(), state.begin() + 2);
    for (std::size_t k = 0; k < scans.size(); ++k) {
      state.push_back(stacked(scans[k], 0, body.values[body.outputs[1 + carried + k]].type));
    }
    return state;
  }

  Results scan(const Scope& scope, const Node& node, const Results& operands) const {
    const Graph& body = node.bodies[0].graph;
    const std::int64_t scanned = node.int_or("num_scan_inputs", 0);
    require(scanned > 0 && scanned <= std::ssize(operands) &&
                std::ranges::count(operands, nullptr) == 0 &&
                body.outputs.size() + scanned >= operands.size(),
            "a Scan's body does not fit its operands");
    const std::size_t carried = operands.size() - scanned;
    const auto axis_of = [&](std::size_t k) {
      return axis_index(entry_or_zero(node, "scan_input_axes", k),
                        operands[carried + k]->dims.size());
    };
    const std::int64_t trips = operands[carried]->dims[axis_of(0)];
    Results state = operands;
    std::vector<Results> scans(body.outputs.size() - carried);
    for (std::int64_t trip = 0; trip < trips; ++trip) {
      for (std::int64_t k = 0; k < scanned; ++k) {
        const bool backwards = entry_or_zero(node, "scan_input_directions", k) != 0;
        state[carried + k] =
            pick(*operands[carried + k], axis_of(k), {backwards ? -1 - trip : trip}, {});
      }
      const Results outputs = enter(scope, node.bodies[0], state);
      std::copy_n(outputs.begin(), carried, state.begin());
      for (std::size_t k = 0; k < scans.size(); ++k) scans[k].push_back(outputs[carried + k]);
    }
    state.resize(carried);
    for (std::size_t k = 0; k < scans.size(); ++k) {
      if (entry_or_zero(node, "scan_output_directions", k) != 0) std::ranges::reverse(scans[k]);
      state.push_back(stacked(scans[k], entry_or_zero(node, "scan_output_axes", k),
                              body.values[body.outputs[carried + k]].type));
    }
    return state;
  }

  const Model& model_;
  const OpTable& table_;
};

}  // namespace

std::vector<TensorPtr> run(const Model& model, std::span<const TensorPtr> inputs,
                           const OpTable& table) {
  return Runner(model, table).run(model.graph, model.opsets, inputs, {}, 0);
}

}  // namespace untwist
