#include "library/optimizer/select/selection.hpp"

#include <algorithm>
#include <numeric>

#include "engine/egraph/hash_index.hpp"

namespace untwist {
namespace {

using egraph::index;
using egraph::kNoNode;
using extract::kNone;
using rules::ClassId;
using rules::NodeId;

extract::Cost amount(CostLevel level) {
  extract::Cost cost{};
  cost[level] = 1;
  return cost;
}

}  // namespace

Selection::Selection(const rules::TensorEGraph& tensors, const Graph& original,
                     const rules::Imported& imported, CostModel& costs,
                     std::span<const Boundary> free)
    : tensors_(tensors),
      graph_(tensors.graph()),
      original_(original),
      imported_(imported),
      free_(free.begin(), free.end()),
      families_(graph_.class_id_count()),
      first_group_(families_.size(), kNone),
      leaves_(families_.size(), kNoNode),
      is_read_directly_(families_.size()) {
  problem_.class_count = static_cast<std::uint32_t>(families_.size());
  problem_.incumbent.assign(problem_.class_count, kNone);
  problem_.nodes.reserve(graph_.node_count());
  find_families();
  count_copies();
  find_units();
  // The oldest node of each class is the input's, and those never form a cycle: the incumbent.
  for (const NodeId node : graph_.nodes()) {
    if (is_idle(node) || is_superseded(node) || rereads_sizes(node)) continue;
    if (const auto cost = costs.cost(node)) add_node(node, *cost);
  }
  for (const ClassId root : imported.roots) problem_.roots.push_back(index(graph_.find(root)));
  for (std::size_t k = 0; k < free_.size(); ++k) {
    free_[k].side == Side::input ? free_input(k) : free_output(k);
  }
}

std::uint32_t Selection::family(ClassId id) {
  std::uint32_t at = index(graph_.find(id));
  while (families_[at] != at) at = families_[at] = families_[families_[at]];
  return at;
}

bool Selection::is_conversion(NodeId node) const {
  return graph_.op(node) == tensors_.ops().permute ||
         graph_.op(node) == tensors_.ops().permute_each;
}

bool Selection::is_idle(NodeId node) const {
  return std::ranges::count(graph_.children(node), graph_.class_of(node)) > 0;
}

void Selection::find_families() {
  std::iota(families_.begin(), families_.end(), 0);
  for (const NodeId node : graph_.nodes()) {
    const rules::OpId op = graph_.op(node);
    NodeId& leaf = leaves_[index(graph_.class_of(node))];
    if (is_conversion(node)) {
      const std::uint32_t own = family(graph_.class_of(node));
      const std::uint32_t other = family(graph_.children(node)[0]);
      families_[std::max(own, other)] = std::min(own, other);
    } else if (op == tensors_.ops().value || (op == tensors_.ops().evaluated && leaf == kNoNode)) {
      leaf = node;
    }
  }
}

/// Whether a permute of a constant is of no use beside the data. A reshape that the input has
/// stays instead, so that a model's weights are not copied for nothing.
bool Selection::is_superseded(NodeId node) const {
  const NodeId leaf = leaves_[index(graph_.class_of(node))];
  const bool evaluated = leaf != kNoNode && graph_.op(leaf) == tensors_.ops().evaluated;
  if (!evaluated) return false;
  const rules::Facts& facts = tensors_.facts(graph_.class_of(node));
  const NodeId witness = graph_.live(facts.witness);
  const bool reshapes = graph_.op(witness) == tensors_.ops().permute &&
                        tensors_.moves()[graph_.attr(witness)].shuffle.empty() &&
                        !tensors_.moves().is_literal(graph_.attr(witness));
  const std::uint32_t source = imported_.source(witness);
  const bool was_view =
      source != rules::Imported::kNone && !original_.nodes[source].is("Transpose");
  const bool stays = reshapes && (was_view || facts.constancy != rules::Constancy::stored);
  if (stays) return node == leaf;
  return node != leaf && (is_conversion(node) || facts.constancy == rules::Constancy::stored);
}

/// Whether a Shape gives what an earlier one does. Were it a choice, all tensors of one shape would
/// be tied together. The first will do, and the sizes can be read without it too.
bool Selection::rereads_sizes(NodeId node) const {
  const rules::SiteId site = tensors_.site_of(node);
  const OpRow* row = site == rules::kNoSite ? nullptr : tensors_.site(site).row;
  if (row == nullptr || row->kind != OpKind::shape) return false;
  const ClassId own = graph_.class_of(node);
  if (problem_.incumbent[index(own)] == kNone) return false;
  for (const NodeId other : graph_.nodes(own)) {
    if (graph_.op(other) == tensors_.ops().sizes) return true;
  }
  return false;
}

std::uint32_t Selection::group_of(NodeId node, bool imported) {
  const std::uint32_t own = family(graph_.class_of(node));
  const std::uint64_t key = egraph::pack(own, index(graph_.op(tensors_.origin(node))));
  if (const auto found = groups_.find(key); found != groups_.end()) return found->second;
  // A kind of op that a rule has brought in takes the place of the input's.
  if (!imported && first_group_[own] != kNone) return first_group_[own];
  const auto group = static_cast<std::uint32_t>(problem_.capacities.size());
  problem_.capacities.push_back(imported ? 0 : 1);
  if (first_group_[own] == kNone) first_group_[own] = group;
  return groups_[key] = group;
}

void Selection::count_copies() {
  for (const auto* nodes : {&imported_.nodes, &imported_.results}) {
    for (const NodeId node : *nodes) {
      if (!is_conversion(node) && !is_idle(graph_.live(node))) {
        ++problem_.capacities[group_of(node, true)];
      }
    }
  }
}

void Selection::find_units() {
  const auto is = [](const Node& node, std::string_view op) { return node.op == op; };
  if (std::ranges::none_of(original_.nodes,
                           [&](auto& node) { return is(node, "QuantizeLinear"); })) {
    return;
  }
  std::vector<const Node*> producers(original_.values.size(), nullptr);
  for (const Node& node : original_.nodes) {
    for (const ValueId output : node.outputs) {
      if (output != kNoValue) producers[output] = &node;
    }
  }
  // Lowering has put Transposes around an op with a layout.
  const auto producer = [&](ValueId value, bool through_transposes) {
    const Node* node = value == kNoValue ? nullptr : producers[value];
    while (through_transposes && node != nullptr && node->is("Transpose") &&
           node->input(0) != kNoValue) {
      node = producers[node->inputs[0]];
    }
    return node;
  };
  const auto enode = [&](const Node& node) {
    return imported_.nodes[&node - original_.nodes.data()];
  };
  const auto mark = [&](const Node& reader, ValueId value) {
    const std::uint32_t read = family(imported_.classes[value]);
    is_read_directly_[read] = true;
    direct_reads_.emplace(group_of(enode(reader), false), read);
  };
  for (const Node& quantize : original_.nodes) {
    const Node* op = is(quantize, "QuantizeLinear") ? producer(quantize.input(0), true) : nullptr;
    if (op == nullptr || is_conversion(enode(*op)) || is_idle(graph_.live(enode(*op)))) continue;
    const bool lowered = !op->layout.is_standard();
    const auto dequantised = [&](ValueId value) {
      const Node* source = producer(value, lowered);
      return source != nullptr && is(*source, "DequantizeLinear") &&
             imported_.classes[value] != egraph::kNoClass;
    };
    if (op != producer(quantize.inputs[0], lowered) || !dequantised(op->input(0))) continue;
    mark(quantize, quantize.inputs[0]);
    for (const ValueId input : op->inputs) {
      if (dequantised(input)) mark(*op, input);
    }
  }
  twins_.assign(families_.size(), kNone);
}

std::uint32_t Selection::direct_twin(std::uint32_t eclass) {
  if (twins_[eclass] == kNone) {
    const std::uint32_t twin = twins_[eclass] = problem_.class_count++;
    problem_.incumbent.push_back(add(kNoNode, twin, {&eclass, 1}, amount(kFaults)));
    add(kNoNode, eclass, {&twin, 1}, {});
  }
  return twins_[eclass];
}

std::uint32_t Selection::add(NodeId node, std::uint32_t eclass,
                             std::span<const std::uint32_t> reads, const extract::Cost& cost,
                             std::uint32_t group) {
  nodes_.push_back(node);
  return problem_.add_node(eclass, reads, cost, group);
}

void Selection::add_node(NodeId node, const extract::Cost& cost) {
  const ClassId own = graph_.class_of(node);
  const bool computes = !is_conversion(node) && (tensors_.site_of(node) != rules::kNoSite ||
                                                 graph_.op(node) == tensors_.ops().result);
  const std::uint32_t group = computes ? group_of(node, false) : kNone;
  reads_.clear();
  for (const ClassId child : graph_.children(node)) {
    const bool direct =
        computes && !direct_reads_.empty() && direct_reads_.contains({group, family(child)});
    reads_.push_back(direct ? direct_twin(index(child)) : index(child));
  }
  const bool twinned = computes && is_read_directly_[family(own)];
  const std::uint32_t eclass = twinned ? direct_twin(index(own)) : index(own);
  const std::uint32_t added = add(node, eclass, reads_, cost, group);
  if (problem_.incumbent[index(own)] != kNone && node != leaves_[index(own)]) return;
  // A twin's first two nodes are the link that breaks a unit, and the free link back.
  if (twinned) problem_.incumbent[index(own)] = problem_.incumbent[eclass] + 1;
  problem_.incumbent[eclass] = added;
}

void Selection::free_input(std::size_t boundary) {
  const ClassId input = graph_.find(imported_.classes[original_.inputs[free_[boundary].index]]);
  const auto group = static_cast<std::uint32_t>(problem_.capacities.size());
  problem_.capacities.push_back(1);
  problem_.nodes[problem_.incumbent[index(input)]].group = group;
  const rules::Moves& moves = tensors_.moves();
  graph_.for_each_use(input, [&](egraph::Use use) {
    if (graph_.op(use.node) != tensors_.ops().permute || is_idle(use.node)) return;
    const rules::Move& move = moves[graph_.attr(use.node)];
    if (move.shuffle.empty()) return;
    if (auto perm = rules::whole_axes(move.shuffle, moves.shape(move.from), moves.shape(move.to))) {
      const std::uint32_t node =
          add(kNoNode, index(graph_.class_of(use.node)), {}, amount(kTies), group);
      free_orders_.push_back({node, boundary, std::move(*perm)});
    }
  });
}

void Selection::free_output(std::size_t boundary) {
  std::uint32_t& root = problem_.roots[free_[boundary].index];
  const std::uint32_t output = std::exchange(root, problem_.class_count++);
  problem_.incumbent.push_back(add(kNoNode, root, {&output, 1}, {}));
  const rules::Moves& moves = tensors_.moves();
  for (const NodeId node : graph_.nodes(ClassId{output})) {
    if (graph_.op(node) != tensors_.ops().permute) continue;
    const rules::Move& move = moves[graph_.attr(node)];
    if (move.shuffle.empty()) continue;
    if (auto perm = rules::whole_axes(move.shuffle, moves.shape(move.from), moves.shape(move.to))) {
      const std::uint32_t other = index(graph_.children(node)[0]);
      free_orders_.push_back(
          {add(kNoNode, root, {&other, 1}, amount(kTies)), boundary, inverted(*perm)});
    }
  }
}

rules::Choice Selection::choice(const extract::Solution& solution) const {
  rules::Choice chosen(families_.size(), kNoNode);
  const auto node_of = [&](std::uint32_t eclass) {
    const std::uint32_t node = eclass == kNone ? kNone : solution.choices[eclass];
    return node == kNone ? kNoNode : nodes_[node];
  };
  for (std::uint32_t eclass = 0; eclass < chosen.size(); ++eclass) {
    const NodeId direct = twins_.empty() ? kNoNode : node_of(twins_[eclass]);
    chosen[eclass] = direct != kNoNode ? direct : node_of(eclass);
  }
  return chosen;
}

std::vector<Boundary> Selection::boundaries(const extract::Solution& solution) const {
  std::vector<Boundary> chosen = free_;
  for (const auto& [node, boundary, perm] : free_orders_) {
    if (solution.choices[problem_.nodes[node].eclass] == node) chosen[boundary].perm = perm;
  }
  return chosen;
}

}  // namespace untwist
