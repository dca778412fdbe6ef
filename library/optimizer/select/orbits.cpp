#include "library/optimizer/select/orbits.hpp"

#include <algorithm>

#include "engine/egraph/hash_index.hpp"
#include "engine/extract/lists.hpp"
#include "engine/extract/problem.hpp"

namespace untwist {

using egraph::index;
using extract::kNone;
using rules::ClassId;
using rules::NodeId;

Orbits::Orbits(const rules::TensorEGraph& tensors, const rules::Imported& imported,
               std::vector<std::uint32_t>& capacities)
    : tensors_(tensors),
      graph_(tensors.graph()),
      imported_(imported),
      capacities_(capacities),
      first_group_(graph_.class_id_count(), kNone) {
  extract::Partition partition(graph_.class_id_count());
  for (const NodeId node : graph_.nodes()) {
    if (!is_movement(node)) continue;
    partition.join(index(graph_.class_of(node)), index(graph_.find(graph_.children(node)[0])));
  }
  std::move(partition).number(orbits_);

  for (const auto* nodes : {&imported.nodes, &imported.results}) {
    for (const NodeId node : *nodes) {
      if (is_movement(node) || is_idle(graph_.live(node))) continue;
      const auto [entry, is_new] = groups_.try_emplace(key_of(node));
      if (is_new) entry->second = add_group(0);
      if (first_group_[of(node)] == kNone) first_group_[of(node)] = entry->second;
      ++capacities_[entry->second];
    }
  }
}

bool Orbits::is_movement(NodeId node) const {
  return graph_.op(node) == tensors_.ops().permute ||
         graph_.op(node) == tensors_.ops().permute_each;
}

bool Orbits::computes(NodeId node) const {
  return tensors_.site_of(node) != rules::kNoSite || graph_.op(node) == tensors_.ops().result;
}

bool Orbits::is_idle(NodeId node) const {
  return std::ranges::count(graph_.children(node), graph_.class_of(node)) > 0;
}

std::uint64_t Orbits::key_of(NodeId node) const {
  return egraph::pack(of(node), index(graph_.op(tensors_.origin(node))));
}

std::uint32_t Orbits::add_group(std::uint32_t capacity) {
  capacities_.push_back(capacity);
  return static_cast<std::uint32_t>(capacities_.size() - 1);
}

std::uint32_t Orbits::group_of(NodeId node) {
  const std::uint64_t key = key_of(node);
  if (const auto found = groups_.find(key); found != groups_.end()) return found->second;
  // A kind of op that a rule has brought in takes the place of the input's.
  std::uint32_t group = is_product(node) ? replaced_product(node) : kNone;
  // But that product has taken the place already, where this only cuts or scales its result.
  if (group == kNone && reads_built_product(node, kBuiltDepth)) group = add_group(1);
  if (group == kNone) group = first_group_[of(node)];
  if (group == kNone) group = first_group_[of(node)] = add_group(1);
  return groups_[key] = group;
}

std::uint32_t Orbits::storage_group(std::uint32_t orbit) {
  const auto [entry, is_new] =
      groups_.try_emplace(egraph::pack(orbit, index(tensors_.ops().value)));
  if (is_new) entry->second = add_group(1);
  return entry->second;
}

bool Orbits::is_product(NodeId node) const {
  using enum OpKind;
  const OpRow* row = tensors_.row_of(graph_.op(node));
  return row != nullptr && (row->kind == matmul || row->kind == gemm || row->kind == conv ||
                            row->kind == conv_transpose || row->is_like("Einsum"));
}

bool Orbits::reads_built_product(NodeId node, int depth) const {
  return std::ranges::any_of(graph_.children(node), [&](ClassId operand) {
    const NodeId oldest = std::ranges::min(graph_.nodes(operand));
    const NodeId origin = tensors_.origin(oldest);
    return index(origin) >= imported_.sources.size() &&
           (is_product(oldest) || (depth > 0 && reads_built_product(oldest, depth - 1)));
  });
}

/// The orbits of a node's operands, and those of the operands from which a rule has built them.
void Orbits::collect_operands(NodeId node, int depth, std::vector<std::uint32_t>& orbits) const {
  for (const ClassId operand : graph_.children(node)) {
    orbits.push_back(of(operand));
    const NodeId oldest = std::ranges::min(graph_.nodes(operand));
    const bool is_built = index(oldest) >= imported_.sources.size();
    if (is_built && depth > 0) collect_operands(oldest, depth - 1, orbits);
  }
}

/// The group of the input's product whose work a rule's product does: the one that gives the same
/// tensor, or else the first of those that share the most operands with it. So a rule that fuses a
/// MatMul with its reader can be used for one reader only.
std::uint32_t Orbits::replaced_product(NodeId node) {
  if (products_.empty()) {
    for (const NodeId product : imported_.nodes) {
      if (!is_product(product)) continue;
      products_.emplace(of(product), product);
      for (const ClassId operand : graph_.children(product))
        products_.emplace(of(operand), product);
    }
  }
  std::vector<std::uint32_t> related{of(node)};
  collect_operands(node, kBuiltDepth, related);
  std::map<NodeId, std::size_t> likeness;
  for (const std::uint32_t orbit : related) {
    for (auto [at, end] = products_.equal_range(orbit); at != end; ++at) {
      const bool gives_it = of(at->second) == orbit;
      if (gives_it == (orbit == of(node))) likeness[at->second] += gives_it ? related.size() : 1;
    }
  }
  if (likeness.empty()) return kNone;
  const auto best = std::ranges::max_element(likeness, {}, [](auto& each) { return each.second; });
  const auto found = groups_.find(key_of(best->first));
  return found == groups_.end() ? kNone : found->second;
}

}  // namespace untwist
