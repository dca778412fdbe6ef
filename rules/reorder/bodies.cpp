// Reordering what flows into and out of the bodies of If, Loop and Scan.
#include <algorithm>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/graphs.hpp"
#include "rules/reorder/axis_map.hpp"

namespace untwist::rules {
namespace {

class BodyReordering {
 public:
  BodyReordering(const Site& site, const Trigger& trigger, Perm perm, std::vector<Body>& bodies)
      : site_(site),
        trigger_(trigger),
        shape_(site.shape(trigger.tensor)),
        perm_(std::move(perm)),
        bodies_(bodies),
        result_(unmoved(site)) {}

  std::optional<Reordering> run() {
    std::size_t operand = site_.operand_count();
    for (const Body& body : bodies_) operand -= body.captured.size();
    const Node& node = site_.operation.node;
    if (node.is("If")) {
      move_branch_results();
    } else if (node.is("Loop")) {
      move_states(operand, 2, 1, std::ssize(bodies_[0].graph.inputs) - 2);
    } else if (node.is("Scan") && site_.row != nullptr && site_.operation.omitted.empty() &&
               bodies_[0].graph.inputs.size() == operand) {
      move_states(operand, 0, 0,
                  std::ssize(bodies_[0].graph.inputs) - node.int_or("num_scan_inputs", 0));
    } else {
      return {};
    }
    for (Body& body : bodies_) {
      for (ValueId& capture : body.graph.captures) {
        if (site_.constancy[operand] == Constancy::live && fits(site_.types[operand]) &&
            fits(body.graph, capture)) {
          move(operand);
          enter(body.graph, capture);
        }
        ++operand;
      }
    }
    if (result_.shuffles[trigger_.tensor].empty()) return {};
    return std::move(result_);
  }

 private:
  bool fits(const TensorType& type) const { return type.shape == shape_; }
  bool fits(const Graph& graph, ValueId value) const { return fits(graph.values[value].type); }

  void move_branch_results() {
    for (std::size_t k = 0; k < site_.operation.results.size(); ++k) {
      const auto agrees = [&](const Body& body) {
        return k < body.graph.outputs.size() && fits(body.graph, body.graph.outputs[k]);
      };
      if (!fits(site_.types[site_.operand_count() + k]) || !std::ranges::all_of(bodies_, agrees)) {
        continue;
      }
      move(site_.operand_count() + k);
      for (Body& body : bodies_) leave(body.graph, body.graph.outputs[k]);
    }
  }

  /// State k is the node's and the body's input `first_input + k`, the body's output
  /// `first_output + k`, and the node's result k.
  void move_states(std::size_t operands, std::size_t first_input, std::size_t first_output,
                   std::int64_t count) {
    Graph& body = bodies_[0].graph;
    for (std::size_t operand = 0; operand < operands; ++operand) {
      const std::size_t input = site_.operation.input_of(operand);
      const std::size_t state = input - first_input;
      if (input < first_input || static_cast<std::int64_t>(state) >= count ||
          input >= body.inputs.size() || first_output + state >= body.outputs.size() ||
          state >= site_.operation.results.size()) {
        continue;
      }
      const std::size_t result = site_.operand_count() + state;
      ValueId& output = body.outputs[first_output + state];
      const bool given = site_.operation.results[state];
      if (!fits(site_.types[operand]) || !fits(body, body.inputs[input]) || !fits(body, output) ||
          (given && !fits(site_.types[result]))) {
        continue;
      }
      move(operand);
      if (given) move(result);
      enter(body, body.inputs[input]);
      leave(body, output);
    }
  }

  void move(std::size_t tensor) {
    result_.shuffles[tensor] = trigger_.shuffle;
    result_.site.types[tensor].shape = permuted(shape_, perm_);
  }

  ValueId add_moved(Graph& graph, ValueId value) const {
    return graph.add_value({{}, {graph.values[value].type.dtype, permuted(shape_, perm_)}});
  }

  void enter(Graph& graph, ValueId& value) const {
    const ValueId moved = add_moved(graph, value);
    graph.nodes.insert(graph.nodes.begin(), graphs::make_transpose(moved, value, inverted(perm_)));
    value = moved;
  }

  void leave(Graph& graph, ValueId& value) const {
    const ValueId moved = add_moved(graph, value);
    graph.nodes.push_back(graphs::make_transpose(value, moved, perm_));
    value = moved;
  }

  const Site& site_;
  const Trigger& trigger_;
  const Shape& shape_;
  const Perm perm_;
  std::vector<Body>& bodies_;
  Reordering result_;
};

}  // namespace

std::optional<Reordering> reorder_bodies(const Site& site, const Trigger& trigger,
                                         std::vector<Body>& bodies) {
  if (trigger.shuffle.empty() || bodies.empty()) return {};
  auto perm = whole_axes(trigger.shuffle, site.shape(trigger.tensor), trigger.shape);
  if (!perm) return {};
  return BodyReordering(site, trigger, std::move(*perm), bodies).run();
}

std::optional<Perm> first_inside(const Site& site, std::size_t operand,
                                 const std::vector<Body>& bodies) {
  const std::optional<Shape>& shape = site.types[operand].shape;
  if (bodies.size() != 1 || !shape || !is_movable(*shape)) return {};
  const Graph& body = bodies[0].graph;
  const std::size_t first_capture = site.operand_count() - body.captures.size();
  const std::size_t input = site.operation.input_of(operand);
  if (operand < first_capture && input >= body.inputs.size()) return {};
  std::vector<bool> reached(body.values.size());
  reached[operand < first_capture ? body.inputs[input] : body.captures[operand - first_capture]] =
      true;
  for (const Node& node : body.nodes) {
    const auto is_reached = [&](ValueId value) { return value != kNoValue && reached[value]; };
    if (std::ranges::none_of(node.inputs, is_reached)) continue;
    if (node.is("Transpose")) return fitting_perm(node, shape->size());
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) reached[output] = body.values[output].type.shape == shape;
    }
  }
  return {};
}

}  // namespace untwist::rules
