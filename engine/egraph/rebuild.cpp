// Merging, and restoring congruence afterwards.
//
// The lighter class is absorbed by the heavier. Its members move at once; its uses are repaired
// by rebuild(), one child at a time. Nothing of the heavier class is touched, unless its analysis
// changes, so each member and each use moves O(log n) times in all.
#include <algorithm>

#include "engine/egraph/egraph.hpp"
#include "engine/egraph/internals.hpp"

namespace untwist::egraph {
namespace {

/// How many items ahead of their turn memory is asked for.
constexpr std::size_t kLookahead = 8;

template <class Id>
void sort_unique(Column<Id>& ids) {
  if (ids.size() < 2) return;
  if (!std::is_sorted(ids.begin(), ids.end())) std::sort(ids.begin(), ids.end());
  ids.truncate(std::unique(ids.begin(), ids.end()) - ids.begin());
}

}  // namespace

bool EGraph::merge(ClassId a, ClassId b) {
  a = checked_find(a);
  b = checked_find(b);
  if (a == b) return false;
  unite(a, b);
  if (history_) history_->note_merge(a, b);
  return true;
}

// The classes are canonical and distinct.
void EGraph::unite(ClassId a, ClassId b) {
  ClassId into = a;
  ClassId from = b;
  const std::uint32_t into_weight = classes_[index(into)].weight;
  const std::uint32_t from_weight = classes_[index(from)].weight;
  if (into_weight < from_weight || (into_weight == from_weight && from < into)) {
    std::swap(into, from);
  }
  if (analysis_ != nullptr) {
    const Analysis::Merged merged = analysis_->merge(*this, into, from);
    if (merged.into_changed) changed_classes_.push_back(into);
    if (merged.from_changed) absorbed_facts_changed_ = true;
    if (merged.into_changed || merged.from_changed) to_modify_.push_back(into);
  }
  leaders_[index(from)] = into;
  --class_count_;
  classes_[index(into)].weight = into_weight + from_weight;
  classes_[index(into)].size += classes_[index(from)].size;
  move_members(from, into);
  if (classes_[index(from)].first_use != kNoLink) absorbed_.push_back(from);
}

// Leaves the dead behind, so moving a class into itself sweeps it.
void EGraph::move_members(ClassId from, ClassId into) {
  NodeId next = std::exchange(classes_[index(from)].first_member, kNoNode);
  classes_[index(from)].dead = 0;
  NodeId& first = classes_[index(into)].first_member;
  while (next != kNoNode) {
    const NodeId id = next;
    Node& node = nodes_[index(id)];
    next = node.next_member;
    if (node.is_dead()) continue;
    node.owner = index(into);
    node.next_member = std::exchange(first, id);
    if (from != into) changes_.record(id, kMoved);
  }
}

bool EGraph::needs_rebuild() const {
  return !absorbed_.empty() || !changed_classes_.empty() || !stale_nodes_.empty() ||
         !to_modify_.empty();
}

void EGraph::reanalyse() {
  stale_nodes_.append(nodes());
  to_modify_.append(classes());
}

void EGraph::rebuild() {
  while (needs_rebuild()) {
    while (!absorbed_.empty()) repair_uses();
    absorbed_facts_changed_ = false;
    if (!changed_classes_.empty() || !stale_nodes_.empty()) {
      propagate_facts();
    } else {
      modify_classes();
    }
  }
}

[[gnu::always_inline]] inline void EGraph::prefetch_repair(Link link) const {
  if (link >= kWideLink || nodes_[link / 2].is_dead()) return;
  const Node& node = nodes_[link / 2];
  Key key = key_of(node);
  table_.prefetch(hash(key));
  for (std::uint32_t i = 0; i < node.width(); ++i) key.children[i] = find(key.children[i]);
  table_.prefetch(hash(key));
  __builtin_prefetch(&classes_[node.owner]);
}

// The uses are gathered first, so that the memory for each repair can be fetched ahead of it.
void EGraph::repair_uses() {
  repairs_.clear();
  for (const ClassId id : absorbed_) {
    repairs_.push_back(std::exchange(classes_[index(id)].first_use, kNoLink));
  }
  absorbed_.clear();
  // All the lists are walked abreast: following one alone would wait on each link.
  for (std::size_t i = 0; i < repairs_.size(); ++i) {
    if (const Link next = next_use(repairs_[i]); next != kNoLink) repairs_.push_back(next);
  }
  for (std::size_t i = 0; i < repairs_.size(); ++i) {
    if (i + 2 * kLookahead < repairs_.size()) {
      const Link far = repairs_[i + 2 * kLookahead];
      if (far < kWideLink) __builtin_prefetch(&nodes_[far / 2]);
      prefetch_repair(repairs_[i + kLookahead]);
    }
    if (repairs_[i] < kWideLink) {
      repair_narrow(repairs_[i]);
    } else {
      repair_wide(repairs_[i]);
    }
  }
}

void EGraph::repair_narrow(Link link) {
  const NodeId id{link / 2};
  Node& node = nodes_[index(id)];
  if (node.is_dead()) return;
  if (absorbed_facts_changed_) stale_nodes_.push_back(id);

  // Both children are repaired now; when the other's turn comes, it only changes lists.
  Key key = key_of(node);
  ChangeMask changed = 0;
  for (std::uint32_t i = 0; i < node.width(); ++i) {
    key.children[i] = find(key.children[i]);
    if (key.children[i] != node.children[i]) changed |= kFirstChildChanged << i;
  }
  if (changed != 0) {
    table_.erase(hash(key_of(node)), index(id));
    node.children = key.children;
    changes_.record(id, changed);
    const std::uint32_t code = hash(key);
    reinsert(id, code, probe(key, code));
    if (node.is_dead()) return;
  }
  // If that merged the child's class away, its uses are yet to be gathered, or it had none.
  const ClassId child = node.children[link % 2];
  node.next_use[link % 2] = std::exchange(classes_[index(child)].first_use, link);
  if (!is_canonical(child) && node.next_use[link % 2] == kNoLink) absorbed_.push_back(child);
}

void EGraph::repair_wide(Link link) {
  const Use use = use_at(link);
  Node& node = nodes_[index(use.node)];
  if (node.is_dead()) return;
  if (absorbed_facts_changed_) stale_nodes_.push_back(use.node);

  ClassId& child = wide_children_[link - kWideLink];
  std::uint32_t& code = node.next_use[0];
  table_.erase(code, index(use.node));
  code -= hash_child(child, use.position);
  child = find(child);
  code += hash_child(child, use.position);
  wide_uses_[link - kWideLink].next = std::exchange(classes_[index(child)].first_use, link);
  changes_.record_wide(use);
  reinsert(use.node, code, probe_wide(head(use.node), children(use.node), code));
}

void EGraph::reinsert(NodeId node, std::uint32_t hash, std::size_t place) {
  const NodeId twin{table_.at(place)};
  if (twin == kNoNode) {
    table_.insert(place, hash, index(node));
    return;
  }
  table_.replace(place, index(std::min(node, twin)));
  retire(std::max(node, twin), std::min(node, twin));
}

void EGraph::retire(NodeId dead, NodeId survivor) {
  Node& node = nodes_[index(dead)];
  const ClassId owner{std::exchange(node.owner, index(survivor))};
  node.tag |= Node::kDead;
  --classes_[index(owner)].size;
  ++classes_[index(owner)].dead;
  changes_.record(dead, kDied);
  if (is_subsumed(dead)) [[unlikely]]
    subsume(survivor);
  if (const ClassId other{record(survivor).owner}; other != owner) unite(other, owner);
  if (history_) history_->note_congruence(dead, survivor);
  if (const Class& home = classes_[index(owner)]; home.dead > home.size) move_members(owner, owner);
  if (analysis_ != nullptr) analysis_->retire(dead, survivor);
}

// One wave of changed data, from classes to the nodes that read them.
void EGraph::propagate_facts() {
  for (ClassId& id : changed_classes_) id = find(id);
  sort_unique(changed_classes_);
  for (const ClassId id : changed_classes_) {
    for (const NodeId member : nodes(id)) changes_.record(member, kFactsChanged);
    for_each_use(id, [&](Use use) { stale_nodes_.push_back(use.node); });
  }
  changed_classes_.clear();

  for (NodeId& node : stale_nodes_) node = live(node);
  sort_unique(stale_nodes_);
  for (const NodeId node : stale_nodes_) {
    changes_.record(node, kFactsChanged);
    const ClassId owner{record(node).owner};
    if (analysis_ != nullptr && analysis_->update(*this, node, owner)) {
      changed_classes_.push_back(owner);
      to_modify_.push_back(owner);
    }
  }
  stale_nodes_.clear();
}

void EGraph::modify_classes() {
  modifying_.clear();
  modifying_.swap(to_modify_);
  if (analysis_ == nullptr) return;
  for (ClassId& id : modifying_) id = find(id);
  sort_unique(modifying_);
  for (const ClassId id : modifying_) analysis_->modify(*this, find(id));
}

}  // namespace untwist::egraph
