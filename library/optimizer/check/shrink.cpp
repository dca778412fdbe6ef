// Tries one simplification at a time, and keeps each after which the case still fails.
#include "library/optimizer/check/shrink.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/attributes.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "rules/language/attribute_values.hpp"

namespace untwist::check {
namespace {

/// Drops the inputs and constants that nothing reads, and makes each unread result an output.
void tidy(Case& changed) {
  Graph& graph = changed.model.graph;
  std::set<ValueId> read;
  for (const Node& node : graph.nodes) {
    graphs::for_each_read(node, [&](ValueId value) { read.insert(value); });
  }
  graph.outputs.clear();
  for (const Node& node : graph.nodes) {
    for (const ValueId result : node.outputs) {
      if (result == kNoValue) continue;
      graph.values[result] = {};
      if (!read.contains(result)) graph.outputs.push_back(result);
    }
  }
  for (std::ptrdiff_t k = std::ssize(graph.inputs); k-- > 0;) {
    if (read.contains(graph.inputs[k])) continue;
    graph.inputs.erase(graph.inputs.begin() + k);
    changed.inputs.erase(changed.inputs.begin() + k);
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (!read.contains(id)) graph.values[id] = {};
  }
}

/// Gives an input other data, and the static type of that data.
void set_input(Case& changed, std::size_t k, const TensorPtr& data) {
  Graph& graph = changed.model.graph;
  graph.values[graph.inputs[k]] = {{}, TensorType::of(*data)};
  changed.inputs[k] = data;
}

void make_first_operand_an_input(Case& changed) {
  Graph& graph = changed.model.graph;
  const ValueId first = graph.nodes.empty() ? kNoValue : graph.nodes[0].input(0);
  require(first != kNoValue && graph.values[first].constant, "there is no such constant");
  const TensorPtr data = graph.values[first].constant;
  graph.inputs.push_back(first);
  changed.inputs.emplace_back();
  set_input(changed, 0, data);
}

/// Inputs are x, y, z, x3...; constants w, w1...; results t1, t2....
void rename(Graph& graph) {
  for (std::size_t k = 0; k < graph.inputs.size(); ++k) {
    graph.values[graph.inputs[k]].name = k < 3 ? std::string(1, "xyz"[k]) : "x" + std::to_string(k);
  }
  int constants = 0;
  for (GraphValue& value : graph.values) {
    if (!value.constant || !is_float(value.constant->dtype)) continue;
    value.name = constants == 0 ? "w" : "w" + std::to_string(constants);
    ++constants;
  }
  int results = 0;
  for (Node& node : graph.nodes) {
    node.name.clear();
    for (const ValueId result : node.outputs) {
      if (result != kNoValue) graph.values[result].name = "t" + std::to_string(++results);
    }
  }
  graph.name.clear();
}

class Shrinker {
 public:
  Shrinker(Case given, const OpTable& table, const std::function<bool(const Case&)>& fails)
      : best_(std::move(given)), table_(table), fails_(fails) {}

  Case run() {
    for (std::size_t k = 0; k < best_.inputs.size(); ++k) {
      attempt([&](Case& changed) { set_input(changed, k, changed.inputs[k]); });
    }
    for (bool progress = true; progress;) {
      progress = drop_nodes();
      // A size of 1 hides where its axis goes, so it is only for what would be long to read.
      progress = shrink_sizes(2) || (total_size() > kReadable && shrink_sizes(1)) || progress;
    }
    if (best_.inputs.empty()) attempt(make_first_operand_an_input);
    drop_attributes();
    simplify_numbers();
    for (std::ptrdiff_t k = std::ssize(best_.model.opsets); k-- > 0;) {
      if (best_.model.opsets[k].domain.empty()) continue;
      attempt([&](Case& changed) { changed.model.opsets.erase(changed.model.opsets.begin() + k); });
    }
    rename(best_.model.graph);
    return std::move(best_);
  }

 private:
  static constexpr std::int64_t kReadable = 32;

  template <class Change>
  bool attempt(const Change& change) {
    Case changed = best_;
    try {
      change(changed);
      tidy(changed);
      if (!fails_(changed)) return false;
    } catch (const InputError&) {
      return false;
    }
    best_ = std::move(changed);
    return true;
  }

  /// What still reads a result of node `k` reads an input or a constant with the same data.
  void drop_node(Case& changed, std::size_t k, bool as_constants) const {
    Graph& graph = changed.model.graph;
    const std::vector<Node> later(graph.nodes.begin() + k + 1, graph.nodes.end());
    graph.nodes.resize(k + 1);
    graph.outputs = graph.nodes[k].outputs;
    std::erase(graph.outputs, kNoValue);
    const std::vector<TensorPtr> data = untwist::run(changed.model, changed.inputs, table_);
    graph.nodes.pop_back();
    graph.nodes.insert(graph.nodes.end(), later.begin(), later.end());
    for (std::size_t result = 0; result < data.size(); ++result) {
      if (as_constants) {
        graph.values[graph.outputs[result]] = {.constant = data[result]};
        continue;
      }
      graph.inputs.push_back(graph.outputs[result]);
      changed.inputs.emplace_back();
      set_input(changed, changed.inputs.size() - 1, data[result]);
    }
  }

  bool drop_nodes() {
    const std::size_t before = best_.model.graph.nodes.size();
    for (std::size_t k = before; k-- > 0;) {
      if (!attempt([&](Case& changed) { drop_node(changed, k, false); })) {
        attempt([&](Case& changed) { drop_node(changed, k, true); });
      }
    }
    return best_.model.graph.nodes.size() < before;
  }

  /// Those that are left are the ones to blame.
  void drop_attributes() {
    for (std::size_t k = 0; k < best_.model.graph.nodes.size(); ++k) {
      const Node node = best_.model.graph.nodes[k];
      for (const Attribute& attribute : node.attributes) {
        const auto* known =
            rules::attribute_values(qualified_name(node.domain, node.op), attribute.name);
        if (known == nullptr || !known->fallback) continue;
        attempt([&](Case& changed) { changed.model.graph.nodes[k].erase(attribute.name); });
      }
    }
  }

  /// Passes each input, and each constant of floats, through `change(value, data)`.
  template <class Change>
  bool attempt_on_data(const Change& change) {
    return attempt([&](Case& changed) {
      Graph& graph = changed.model.graph;
      for (std::size_t k = 0; k < changed.inputs.size(); ++k) {
        const TensorPtr data = change(graph.inputs[k], changed.inputs[k]);
        if (data->dims != changed.inputs[k]->dims) set_input(changed, k, data);
        changed.inputs[k] = data;
      }
      for (ValueId id = 0; id < graph.values.size(); ++id) {
        TensorPtr& data = graph.values[id].constant;
        if (data && is_float(data->dtype)) graph.values[id] = {.constant = change(id, data)};
      }
    });
  }

  /// Cuts the axes of size `from` that `chosen(value, axis)` picks, if there are any.
  template <class Chosen>
  bool cut(std::int64_t from, std::int64_t to, const Chosen& chosen) {
    const std::int64_t before = total_size();
    const bool kept = attempt_on_data([&](ValueId value, const TensorPtr& data) {
      Ints dims = data->dims;
      for (std::size_t axis = 0; axis < dims.size(); ++axis) {
        if (dims[axis] == from && chosen(value, axis)) dims[axis] = to;
      }
      std::vector<double> numbers = to_doubles(*data);
      numbers.resize(element_count(Shape(dims.begin(), dims.end()))->coefficient());
      return make_tensor(data->dtype, dims, numbers);
    });
    return kept && total_size() < before;
  }

  /// The data that shrinking may change, by value.
  std::vector<std::pair<ValueId, TensorPtr>> data() const {
    const Graph& graph = best_.model.graph;
    std::vector<std::pair<ValueId, TensorPtr>> all;
    all.reserve(graph.inputs.size());
    for (const ValueId input : graph.inputs) all.emplace_back(input, best_.inputs[all.size()]);
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      const TensorPtr& constant = graph.values[id].constant;
      if (constant && is_float(constant->dtype)) all.emplace_back(id, constant);
    }
    return all;
  }

  std::int64_t total_size() const {
    std::int64_t total = 0;
    for (const auto& each : data()) total += each.second->size();
    return total;
  }

  bool shrink_sizes(std::int64_t least) {
    for (const auto& [id, tensor] : data()) {
      for (std::size_t axis = 0; axis < tensor->dims.size(); ++axis) {
        const std::int64_t size = tensor->dims[axis];
        const auto everywhere = [](ValueId, std::size_t) { return true; };
        const auto in_each = [&](ValueId, std::size_t other) { return other == axis; };
        const auto here = [&, own = id](ValueId value, std::size_t other) {
          return value == own && other == axis;
        };
        for (std::int64_t to = least; to < std::min<std::int64_t>(size, 5); ++to) {
          if (cut(size, to, everywhere) || cut(size, to, in_each) || cut(size, to, here)) {
            return true;
          }
        }
      }
    }
    return false;
  }

  /// Counts up from 1, or else rounds.
  void simplify_numbers() {
    const auto each_number = [&](const auto& change) {
      return attempt_on_data([&](ValueId, const TensorPtr& data) {
        std::vector<double> numbers = to_doubles(*data);
        std::ranges::transform(numbers, numbers.begin(), change);
        return make_tensor(data->dtype, data->dims, numbers);
      });
    };
    double next = 0;
    if (each_number([&](double) { return ++next; })) return;
    if (each_number([](double x) { return std::round(x) + 0.0; })) return;
    each_number([](double x) { return std::round(x * 10) / 10 + 0.0; });
  }

  Case best_;
  const OpTable& table_;
  const std::function<bool(const Case&)>& fails_;
};

}  // namespace

Counterexample shrink(Case given, const Setting& setting, std::size_t rule) {
  constexpr std::int64_t kMostShown = 1000;
  const OpTable table = table_for_values(op_table(*setting.backend, setting.ops));
  const std::function<bool(const Case&)> fails = [&](const Case& each) {
    return refutes(each, setting, rule);
  };
  Case small = Shrinker(std::move(given), table, fails).run();
  const Finding finding = *run_trial(small, setting).finding;
  Graph& graph = small.model.graph;
  for (std::size_t k = 0; k < graph.inputs.size(); ++k) {
    if (small.inputs[k]->size() <= kMostShown)
      graph.values[graph.inputs[k]].fallback = small.inputs[k];
  }
  infer_types(small.model, table);
  return {finding, fmt::format("#   left:  {}\n#   right: {}\n#   {}\n{}", finding.left,
                               finding.right, finding.reason, print_text_graph(small.model))};
}

}  // namespace untwist::check
