#include "library/optimizer/report/census.hpp"

#include <algorithm>
#include <map>

#include "engine/tensor/graphs.hpp"
#include "rules/language/planner.hpp"

namespace untwist {
namespace {

/// Walks from a Transpose, through ops that could run in any order, to the nearest that cannot.
class ConflictFinder {
 public:
  ConflictFinder(const Graph& graph, const std::vector<Opset>& opsets, const OpTable& table,
                 const BackendSpec& backend)
      : graph_(graph),
        opsets_(opsets),
        table_(table),
        backend_(backend),
        producers_(graphs::producers(graph)),
        is_output_(graph.values.size()) {
    for (const Node& node : graph.nodes) {
      graphs::for_each_read(node, [&](ValueId value) { readers_.emplace_back(value, &node); });
    }
    std::ranges::sort(readers_);
    for (const ValueId value : graph.outputs) is_output_[value] = true;
  }

  /// What fixes the order before a Transpose or, with `forward`, after it.
  std::string fixer(const Node& transpose, bool forward) const {
    std::vector<ValueId> queue{forward ? transpose.outputs[0] : transpose.inputs[0]};
    for (std::size_t next = 0; next < std::min(queue.size(), kReach); ++next) {
      const ValueId value = queue[next];
      const std::string& name = graph_.values[value].name;
      if (forward && is_output_[value]) return "output '" + name + "'";
      if (!forward && producers_[value] == nullptr) return "input '" + name + "'";
      for (const Node* node : neighbours(value, forward)) {
        if (fixes_order(*node)) return describe(graph_, *node);
        for (const ValueId further : forward ? node->outputs : node->inputs) {
          if (further != kNoValue && carries_order(further)) queue.push_back(further);
        }
      }
    }
    const auto nearest = neighbours(queue.front(), forward);
    return nearest.empty() ? "nothing" : describe(graph_, *nearest.front());
  }

 private:
  static constexpr std::size_t kReach = 256;

  std::vector<const Node*> neighbours(ValueId value, bool forward) const {
    if (!forward) return {producers_[value]};
    std::vector<const Node*> nodes;
    auto reader = std::ranges::lower_bound(readers_, value, {}, &Reader::first);
    for (; reader != readers_.end() && reader->first == value && nodes.size() < kReach; ++reader) {
      nodes.push_back(reader->second);
    }
    return nodes;
  }

  bool carries_order(ValueId value) const {
    const GraphValue& each = graph_.values[value];
    return !each.constant && !each.elements && (!each.type.shape || each.type.shape->size() > 1);
  }

  bool fixes_order(const Node& node) const {
    const OpRow* row = table_.find(node, opsets_);
    if (row == nullptr || !backend_.crossable(*row) || !node.layout.is_standard()) return true;
    if (row->kind == OpKind::shape) return false;
    if (row->kind == OpKind::view) {
      if (node.input(0) == kNoValue || node.outputs.empty() || node.outputs[0] == kNoValue) {
        return true;
      }
      const auto& from = graph_.values[node.inputs[0]].type.shape;
      const auto& to = graph_.values[node.outputs[0]].type.shape;
      return !from || !to || element_count(*from) != element_count(*to);
    }
    for (const int input : {row->axes.input, row->extents.input}) {
      const ValueId list = input < 0 ? kNoValue : node.input(input);
      if (list != kNoValue && !graph_.values[list].constant) return true;  // It comes at run time.
    }
    return rules::way_of(*row) != rules::Way::axes || row->kind == OpKind::trailing ||
           row->kind == OpKind::trailing_fixed;
  }

  using Reader = std::pair<ValueId, const Node*>;

  const Graph& graph_;
  const std::vector<Opset>& opsets_;
  const OpTable& table_;
  const BackendSpec& backend_;
  std::vector<const Node*> producers_;
  /// Sorted by value.
  std::vector<Reader> readers_;
  std::vector<bool> is_output_;
};

}  // namespace

std::vector<std::int64_t> count_calls(const Model& model) {
  const std::size_t count = model.functions.size();
  if (count == 0) return {};
  std::map<std::tuple<std::string, std::string, std::string>, std::size_t> by_name;
  for (std::size_t k = 0; k < count; ++k) {
    const Function& function = model.functions[k];
    by_name.emplace(std::tie(function.domain, function.name, function.overload), k);
  }
  // The main graph is caller `count`. A function's total is known once all its callers' are.
  std::vector<std::vector<std::size_t>> callees(count + 1);
  std::vector<std::size_t> waiting(count + 1);
  for (std::size_t k = 0; k <= count; ++k) {
    const Graph& caller = k < count ? model.functions[k].graph : model.graph;
    graphs::for_each_node(caller, [&](const Node& node) {
      const auto found = by_name.find(std::tie(node.domain, node.op, node.overload));
      if (found == by_name.end()) return;
      callees[k].push_back(found->second);
      ++waiting[found->second];
    });
  }
  std::vector<std::int64_t> calls(count + 1);
  calls[count] = 1;
  std::vector<std::size_t> ready;
  for (std::size_t k = 0; k <= count; ++k) {
    if (waiting[k] == 0) ready.push_back(k);
  }
  constexpr std::int64_t kMost = std::int64_t{1} << 32;  // keeps nested calls from overflowing
  for (std::size_t next = 0; next < ready.size(); ++next) {
    for (const std::size_t callee : callees[ready[next]]) {
      calls[callee] = std::min(kMost, calls[callee] + calls[ready[next]]);
      if (--waiting[callee] == 0) ready.push_back(callee);
    }
  }
  calls.pop_back();
  return calls;
}

std::vector<Remaining> find_conflicts(const Model& model, const OpTable& table,
                                      const Prices& prices) {
  std::vector<Remaining> found;
  for (const auto [graph, opsets] : graphs::scopes(model)) {
    if (std::ranges::none_of(graph->nodes, is_transpose)) continue;
    const ConflictFinder finder(*graph, *opsets, table, prices.backend());
    for (const Node& node : graph->nodes) {
      if (!is_transpose(node)) continue;
      const GraphValue& operand = graph->values[node.inputs[0]];
      found.push_back({operand.name, to_string(operand.type, model.symbols),
                       graphs::transpose_order(*graph, node), byte_size(operand.type),
                       finder.fixer(node, false), finder.fixer(node, true)});
      if (!prices.has_times()) continue;
      found.back().cost =
          prices.of(ViewedNode(*graph, node, table.find(node, *opsets)).view()).time;
    }
  }
  std::ranges::stable_sort(found, std::greater{}, &Remaining::cost);
  return found;
}

}  // namespace untwist
