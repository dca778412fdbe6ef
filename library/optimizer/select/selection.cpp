#include "library/optimizer/select/selection.hpp"

#include <algorithm>

#include "engine/tensor/perm.hpp"
#include "library/optimizer/select/units.hpp"

namespace untwist {
namespace {

using egraph::index;
using egraph::kNoNode;
using extract::kNone;
using rules::ClassId;
using rules::NodeId;

extract::Cost amount(CostLevel level, double size = 1) {
  extract::Cost cost{};
  cost[level] = size;
  return cost;
}

}  // namespace

Selection::Selection(const rules::TensorEGraph& tensors, const Graph& original,
                     const rules::Imported& imported, const BackendSpec& backend, CostModel costs,
                     std::span<const Boundary> free)
    : tensors_(tensors),
      graph_(tensors.graph()),
      original_(original),
      imported_(imported),
      costs_(std::move(costs)),
      free_(free.begin(), free.end()),
      orbits_(tensors, imported, problem_.capacities),
      leaves_(graph_.class_id_count(), kNoNode),
      readers_(leaves_.size()),
      is_captured_(leaves_.size()),
      max_copied_bytes_(static_cast<double>(backend.option("max_copied_bytes"))),
      is_read_directly_(leaves_.size()) {
  problem_.class_count = static_cast<std::uint32_t>(leaves_.size());
  problem_.incumbent.assign(problem_.class_count, kNone);
  problem_.nodes.reserve(graph_.node_count());
  find_leaves();
  add_units(backend.option("tight_units") != 0);
  // The oldest node of each class is the input's, and those never form a cycle: the incumbent.
  for (const NodeId node : graph_.nodes()) {
    if (!orbits_.is_idle(node) && !is_superseded(node) && !rereads_sizes(node) &&
        !is_misfused(node))
      add_node(node);
  }
  for (const ClassId root : imported.roots) {
    const std::size_t k = problem_.roots.size();
    const bool direct = free_.empty() && k < original.outputs.size() &&
                        direct_outputs_.contains(original.outputs[k]);
    const std::uint32_t eclass = index(graph_.find(root));
    problem_.roots.push_back(direct ? direct_twin(eclass) : eclass);
  }
  for (std::size_t k = 0; k < free_.size(); ++k) {
    free_[k].side == Side::input ? free_input(k) : free_output(k);
  }
}

void Selection::find_leaves() {
  for (std::uint32_t k = 0; k < imported_.nodes.size(); ++k) {
    const NodeId node = imported_.nodes[k];
    if (orbits_.is_movement(node) || imported_.source(node) != k) continue;
    for (const ClassId operand : graph_.children(node)) ++readers_[orbits_.of(operand)];
  }
  for (const ValueId output : original_.outputs) ++readers_[orbits_.of(imported_.classes[output])];
  for (const ValueId capture : original_.captures) {
    is_captured_[orbits_.of(imported_.classes[capture])] = true;
  }
  for (const NodeId node : graph_.nodes()) {
    const rules::OpId op = graph_.op(node);
    NodeId& leaf = leaves_[index(graph_.class_of(node))];
    if (op == tensors_.ops().value ||
        (op == tensors_.ops().evaluated && leaf == kNoNode && !is_stored_once(node))) {
      leaf = node;
    }
  }
}

/// Whether the node gives a constant that has several readers and is too large to store twice.
/// Those who want it in another order then pay for a Transpose, which the runtime folds.
bool Selection::is_stored_once(NodeId node) const {
  const ClassId own = graph_.class_of(node);
  return max_copied_bytes_ > 0 && tensors_.facts(own).constancy == rules::Constancy::stored &&
         (readers_[orbits_.of(own)] > 1 || is_captured_[orbits_.of(own)]) &&
         byte_size(tensors_.type(own)) > max_copied_bytes_;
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
  return node != leaf && (orbits_.is_movement(node) || facts.constancy == rules::Constancy::stored);
}

/// Whether the node stands for its operand, and is not written.
bool Selection::is_identity(NodeId node) const {
  const OpRow* row = tensors_.row_of(graph_.op(node));
  return row != nullptr && row->is_like("Identity");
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

/// Whether it is a new Gemm with an operand that has scales along any axis but the result's
/// columns. ONNX Runtime fuses that as if they were the columns', and computes other values.
bool Selection::is_misfused(NodeId node) const {
  const rules::SiteId site = tensors_.site_of(node);
  if (site == rules::kNoSite || imported_.source(node) != rules::Imported::kNone) return false;
  const Node& op = tensors_.site(site).operation.node;
  const auto has_other_scales = [&](std::size_t operand, const Perm& allowed) {
    return std::ranges::any_of(graph_.nodes(graph_.children(node)[operand]), [&](NodeId giver) {
      if (tensors_.site_of(giver) == rules::kNoSite) return false;
      const rules::Site& its = tensors_.site(tensors_.site_of(giver));
      return its.operation.node.is("DequantizeLinear") && its.axes != Perm{} && its.axes != allowed;
    });
  };
  return op.is("Gemm") &&
         (has_other_scales(0, {}) || has_other_scales(1, {op.int_or("transB", 0) != 0 ? 0 : 1}));
}

void Selection::add_units(bool tight) {
  const rules::Dialect& dialect = tensors_.dialect();
  const Units units = find_units(original_, dialect.table, dialect.opsets, tight);
  const auto enode = [&](const Node* node) {
    return graph_.live(imported_.nodes[node - original_.nodes.data()]);
  };
  for (const Node* transpose : units.fused_transposes) fused_.insert(enode(transpose));
  std::set<std::uint32_t> quantised;
  for (const ValueId value : units.quantised) {
    if (imported_.classes[value] != egraph::kNoClass)
      quantised.insert(orbits_.of(imported_.classes[value]));
  }
  for (const ClassId root : imported_.roots) {
    if (quantised.contains(orbits_.of(root))) unmoved_outputs_.insert(graph_.find(root));
  }
  std::set<const Node*> direct_movements;
  for (const auto [reader, value] : units.edges) {
    if (imported_.classes[value] == egraph::kNoClass) continue;
    const std::uint32_t read = orbits_.of(imported_.classes[value]);
    if (reader == nullptr) {
      direct_outputs_.insert(value);
    } else if (orbits_.is_movement(enode(reader))) {
      direct_movements.insert(reader);
      moved_directly_.insert(read);
    } else if (orbits_.computes(enode(reader)) && !orbits_.is_idle(enode(reader))) {
      direct_reads_.emplace(orbits_.group_of(enode(reader)), read);
    } else {
      continue;
    }
    is_read_directly_[read] = true;
  }
  if (units.edges.empty()) return;
  twins_.assign(leaves_.size(), kNone);
  for (const Node& node : original_.nodes) {
    if (orbits_.is_movement(enode(&node)) && !direct_movements.contains(&node)) {
      moved_directly_.erase(orbits_.of(enode(&node)));
    }
  }
}

std::uint32_t Selection::direct_twin(std::uint32_t eclass) {
  if (twins_[eclass] == kNone) {
    const std::uint32_t twin = twins_[eclass] = problem_.class_count++;
    problem_.incumbent.push_back(add(kNoNode, twin, {&eclass, 1}, amount(kFaults, kBrokenUnit)));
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

void Selection::add_node(NodeId node) {
  const ClassId own = graph_.class_of(node);
  const std::uint32_t orbit = orbits_.of(own);
  const bool is_evaluated = graph_.op(node) == tensors_.ops().evaluated;
  const bool is_only_copy =
      (is_evaluated || graph_.op(node) == tensors_.ops().value) && is_stored_once(node);
  if (is_evaluated && is_only_copy && is_captured_[orbit]) return;
  if (!unmoved_outputs_.empty() && orbits_.is_movement(node) && !is_identity(node) &&
      imported_.source(node) == rules::Imported::kNone &&
      unmoved_outputs_.contains(graph_.find(graph_.children(node)[0]))) {
    return;
  }
  const bool is_in_unit = orbits_.is_movement(node) && moved_directly_.contains(orbit);
  const auto cost =
      costs_.cost(node, {.is_fused = fused_.contains(node),
                         .is_in_unit = is_in_unit,
                         .is_folded = max_copied_bytes_ > 0 && orbits_.is_movement(node) &&
                                      tensors_.facts(own).constancy != rules::Constancy::live,
                         .is_second_copy = is_evaluated && readers_[orbit] > 1,
                         .is_shared = readers_[orbit] > 1});
  if (!cost) return;
  const bool computes = orbits_.computes(node);
  const std::uint32_t group = computes       ? orbits_.group_of(node)
                              : is_only_copy ? orbits_.storage_group(orbit)
                                             : kNone;
  reads_.clear();
  for (const ClassId child : graph_.children(node)) {
    const bool direct = is_in_unit || (is_identity(node) && is_read_directly_[orbits_.of(child)]) ||
                        (computes && direct_reads_.contains({group, orbits_.of(child)}));
    reads_.push_back(direct ? direct_twin(index(child)) : index(child));
  }
  const bool twinned = computes && is_read_directly_[orbit];
  const std::uint32_t eclass = twinned ? direct_twin(index(own)) : index(own);
  const std::uint32_t added = add(node, eclass, reads_, *cost, group);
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
    if (graph_.op(use.node) != tensors_.ops().permute || orbits_.is_idle(use.node)) return;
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

rules::Selected Selection::selected(const extract::Solution& solution) {
  rules::Selected result{rules::Choice(leaves_.size(), kNoNode)};
  rules::Choice& chosen = result.choice;
  const auto node_of = [&](std::uint32_t eclass) {
    const std::uint32_t node = eclass == kNone ? kNone : solution.choices[eclass];
    return node == kNone ? kNoNode : nodes_[node];
  };
  for (std::uint32_t eclass = 0; eclass < chosen.size(); ++eclass) {
    const NodeId direct = twins_.empty() ? kNoNode : node_of(twins_[eclass]);
    chosen[eclass] = direct != kNoNode ? direct : node_of(eclass);
  }
  result.fates = fates(chosen);
  result.copied_outputs = exposed_outputs(chosen);
  return result;
}

/// The unmoved outputs that a movement of the input would now read, in place of an equal tensor.
std::set<ValueId> Selection::exposed_outputs(const rules::Choice& choice) const {
  std::set<ValueId> exposed;
  for (const ValueId output : original_.outputs) {
    const ClassId own = graph_.find(imported_.classes[output]);
    if (!unmoved_outputs_.contains(own)) continue;
    graph_.for_each_use(own, [&](egraph::Use use) {
      const std::uint32_t source = imported_.source(use.node);
      if (orbits_.is_movement(use.node) && choice[index(graph_.class_of(use.node))] == use.node &&
          source != rules::Imported::kNone && original_.nodes[source].input(0) != output) {
        exposed.insert(output);
      }
    });
  }
  return exposed;
}

std::vector<rules::Fate> Selection::fates(const rules::Choice& choice) {
  using rules::Fate;
  std::vector<bool> has_new_op(leaves_.size());
  bool has_built_op = false;
  for (const NodeId node : choice) {
    if (node == kNoNode || !orbits_.computes(node) || index(node) < imported_.sources.size())
      continue;
    if (is_identity(node)) continue;
    has_new_op[orbits_.of(node)] = true;
    has_built_op |= tensors_.site_of(node) != rules::kNoSite && tensors_.origin(node) == node;
  }
  std::vector<Fate> all;
  std::vector<bool> holds_data(original_.values.size());
  for (const ValueId input : original_.inputs) holds_data[input] = true;
  for (const ValueId capture : original_.captures) holds_data[capture] = true;
  for (const Node& source : original_.nodes) {
    const NodeId node = graph_.live(imported_.nodes[all.size()]);
    const NodeId chosen = choice[index(graph_.class_of(node))];
    const OpRow* row = tensors_.row_of(graph_.op(node));
    const OpKind kind = orbits_.is_movement(node) ? OpKind::view : row ? row->kind : OpKind::wall;
    const auto holds = [&](ValueId value) { return value != kNoValue && holds_data[value]; };
    const bool reads_data = kind != OpKind::shape &&
                            (kind == OpKind::wall || std::ranges::any_of(source.inputs, holds));
    for (const ValueId output : source.outputs) {
      if (output != kNoValue) holds_data[output] = reads_data;
    }
    if (source.is("Transpose")) {
      const bool is_first = imported_.source(node) == all.size();
      all.push_back(chosen == node && is_first && !costs_.is_respelt(node) ? Fate::stays
                                                                           : Fate::goes);
    } else if (chosen == node) {
      all.push_back(Fate::stays);
    } else {
      // To drop these gains nothing. Any other op that the choice has replaced must go.
      const bool is_light =
          !reads_data || kind == OpKind::view || kind == OpKind::quantize || source.is("Cast");
      const bool is_wanted = is_light || (chosen == kNoNode && !has_built_op);
      const bool is_repeated = kind != OpKind::view && has_new_op[orbits_.of(node)];
      all.push_back(is_wanted && !is_repeated && source.bodies.empty() &&
                            !costs_.objections(node).breaks_limit()
                        ? Fate::may_stay
                        : Fate::goes);
    }
  }
  return all;
}

std::vector<Boundary> Selection::boundaries(const extract::Solution& solution) const {
  std::vector<Boundary> chosen = free_;
  for (const auto& [node, boundary, perm] : free_orders_) {
    if (solution.choices[problem_.nodes[node].eclass] == node) chosen[boundary].perm = perm;
  }
  return chosen;
}

}  // namespace untwist
