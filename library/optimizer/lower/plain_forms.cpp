#include "library/optimizer/lower/plain_forms.hpp"

#include <algorithm>
#include <utility>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/graphs.hpp"

namespace untwist {
namespace {

/// A list that is `defaults`, with the elements of `given` at `places`. `defaults` has `length`.
ValueId with_defaults(Graph& graph, ValueId given, const Ints& places, ValueId defaults,
                      std::int64_t length) {
  const TensorPtr some = graph.values[given].constant;
  const TensorPtr rest = graph.values[defaults].constant;
  if (some && rest && some->size() == std::ssize(places)) {
    std::vector<double> all = to_doubles(*rest);
    const std::vector<double> numbers = to_doubles(*some);
    for (std::size_t k = 0; k < places.size(); ++k) all[places[k]] = numbers[k];
    return graph.add_constant(make_tensor(some->dtype, {length}, all));
  }
  Ints picks = count_up(0, length);
  for (std::int64_t k = 0; k < std::ssize(places); ++k) picks[places[k]] = length + k;
  const ValueId both = graphs::append(
      graph,
      {.op = "Concat", .inputs = {defaults, given}, .attributes = {{"axis", std::int64_t{0}}}});
  const ValueId list = graph.add_constant(make_ints(picks));
  return graphs::append(graph, {.op = "Gather", .inputs = {both, list}});
}

/// Gives a Resize's region, scales and sizes an entry for every axis.
bool list_every_axis(Graph& graph, Node& node, const Shape& shape) {
  if (string_or(node, "keep_aspect_ratio_policy", "stretch") != "stretch") return false;
  const std::int64_t rank = std::ssize(shape);
  Ints axes = ints_or(node, "axes", count_up(0, rank));
  for (std::int64_t& axis : axes) axis = static_cast<std::int64_t>(axis_index(axis, rank));
  for (std::size_t k = 1; k < node.inputs.size(); ++k) {
    ValueId& list = node.inputs[k];
    if (list == kNoValue || graph.values[list].type.shape == Shape{0}) continue;
    Ints places = axes;
    std::vector<double> numbers(rank, 1);
    if (k == 1) {  // The starts of the region, and then its ends.
      numbers.insert(numbers.begin(), rank, 0);
      for (const std::int64_t axis : axes) places.push_back(rank + axis);
    }
    bool is_known = true;
    for (std::int64_t axis = 0; k == 3 && axis < rank; ++axis) {
      numbers[axis] = static_cast<double>(shape[axis].coefficient());
      is_known &= shape[axis].is_static() || std::ranges::count(axes, axis) > 0;
    }
    const DType dtype = graph.values[list].type.dtype;
    const ValueId defaults =
        is_known ? graph.add_constant(make_tensor(dtype, {std::ssize(numbers)}, numbers))
                 : graphs::append(graph, {.op = "Shape", .inputs = {node.inputs[0]}});
    list = with_defaults(graph, list, places, defaults, std::ssize(numbers));
  }
  node.erase("axes");
  return true;
}

/// Replaces a ConvTranspose's `output_shape` by the pads that it stands for.
bool list_pads(const Graph& graph, Node& node, const Shape& shape) {
  const auto& weights =
      node.input(1) == kNoValue ? std::nullopt : graph.values[node.inputs[1]].type.shape;
  const Ints wanted = ints_or(node, "output_shape", {});
  if (!weights || !is_static(*weights) || wanted.size() + 2 != shape.size()) return false;
  const Ints kernel = static_sizes(std::span(*weights).subspan(2));
  const std::vector<Window> windows = read_windows(node, kernel);
  Ints pads(2 * kernel.size());
  for (std::size_t k = 0; k < kernel.size(); ++k) {
    const Window& window = windows[k];
    const std::int64_t cut =
        shape[k + 2].coefficient() * window.stride + window.growth() - wanted[k];
    if (!shape[k + 2].is_static() || cut < 0) return false;
    pads[k] = window.padding == Window::Padding::same_upper ? cut / 2 : cut - cut / 2;
    pads[kernel.size() + k] = cut - pads[k];
  }
  node.erase("output_shape");
  node.erase("auto_pad");
  node.set("pads", std::move(pads));
  return true;
}

}  // namespace

bool is_plain(const Graph& graph, const Node& node) {
  if (node.is("Resize")) return node.find("axes") == nullptr;
  return !node.is("ConvTranspose") || node.input(0) == kNoValue ||
         !graph.values[node.inputs[0]].type.shape ||
         !crops_its_input(node, *graph.values[node.inputs[0]].type.shape);
}

bool spell_plainly(Graph& graph, const BackendSpec& backend) {
  const auto needs_it = [&](const Node& node) {
    return !is_plain(graph, node) && node.layout.is_standard() && !node.has_opaque_attribute() &&
           node.input(0) != kNoValue && graph.values[node.inputs[0]].type.shape &&
           std::ranges::any_of(backend.layouts, [&](const LayoutRule& rule) {
             return rule.ops.contains(node.domain, node.op);
           });
  };
  if (std::ranges::none_of(graph.nodes, needs_it)) return false;
  bool changed = false;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (needs_it(node)) {
      const Shape shape = *graph.values[node.inputs[0]].type.shape;
      changed |=
          node.is("Resize") ? list_every_axis(graph, node, shape) : list_pads(graph, node, shape);
    }
    graph.nodes.push_back(std::move(node));
  }
  return changed;
}

}  // namespace untwist
