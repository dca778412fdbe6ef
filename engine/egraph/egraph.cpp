// Adding and finding nodes. Merging and rebuilding are in rebuild.cpp.
#include "engine/egraph/egraph.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/egraph/internals.hpp"

namespace untwist::egraph {

void EGraph::fail_full() { throw InputError("the e-graph has run out of 32-bit ids"); }

void fail_no_class(ClassId id) {
  throw UsageError(fmt::format("the e-graph has no class {}", index(id)));
}

[[gnu::always_inline]] inline EGraph::Key EGraph::narrow_key(
    Operator head, std::span<const ClassId> children) const {
  Key key{make_tag(head.op, children.size()), head.attr, {}};
  if (!children.empty()) key.children[0] = checked_find(children[0]);
  if (children.size() == 2) key.children[1] = checked_find(children[1]);
  return key;
}

std::uint32_t EGraph::hash_child(ClassId child, std::size_t position) {
  return mix(index(child), position);
}

// A sum, so that it can be updated in O(1) when one child changes.
std::uint32_t EGraph::hash_wide(Operator head, std::span<const ClassId> children) {
  std::uint32_t sum = mix(pack(index(head.op), index(head.attr)), ~children.size());
  for (std::size_t i = 0; i < children.size(); ++i) sum += hash_child(children[i], i);
  return sum;
}

std::size_t EGraph::probe_wide(Operator head, std::span<const ClassId> children,
                               std::uint32_t hash) const {
  return table_.probe(hash, [&](std::uint32_t id) {
    return this->head(NodeId{id}) == head &&
           std::ranges::equal(this->children(NodeId{id}), children);
  });
}

Added EGraph::add(Operator head, std::span<const ClassId> children) {
  if (index(head.op) >> (32 - Node::kOpShift) != 0) [[unlikely]] {
    throw UsageError(fmt::format("the op id {} is too large for an e-graph", index(head.op)));
  }
  if (children.size() >= Node::kWide) return add_wide(head, children);
  const Key key = narrow_key(head, children);
  const std::uint32_t code = hash(key);
  const std::size_t place = probe(key, code);
  if (const NodeId found{table_.at(place)}; found != kNoNode) {
    return finish_add(found, false);
  }
  if (analysis_ != nullptr &&
      !analysis_->admits(*this, head, {key.children.data(), children.size()})) {
    return {};
  }
  return finish_add(make_narrow(key, code, place, make_class()), true);
}

Added EGraph::add_wide(Operator head, std::span<const ClassId> children) {
  // The copy also lets `children` be a span of this graph's own storage.
  Column<ClassId>& canonical = canonical_children_;
  canonical.clear();
  for (const ClassId child : children) canonical.push_back(checked_find(child));
  const std::uint32_t code = hash_wide(head, canonical);
  const std::size_t place = probe_wide(head, canonical, code);
  if (const NodeId found{table_.at(place)}; found != kNoNode) {
    return finish_add(found, false);
  }
  if (wide_children_.size() + canonical.size() >= kWideLink) fail_full();
  if (analysis_ != nullptr && !analysis_->admits(*this, head, canonical)) return {};

  const std::array range{static_cast<ClassId>(wide_children_.size()),
                         static_cast<ClassId>(canonical.size())};
  const NodeId id = make_node({make_tag(head.op, Node::kWide), head.attr, range}, make_class());
  nodes_[index(id)].next_use[0] = code;
  wide_children_.append(canonical);
  for (const ClassId child : canonical) {
    Class& read = classes_[index(child)];
    const auto link = static_cast<Link>(kWideLink + wide_uses_.size());
    wide_uses_.push_back({id, std::exchange(read.first_use, link)});
    ++read.weight;
  }
  table_.insert(place, code, index(id));
  return finish_add(id, true);
}

[[gnu::always_inline]] inline Added EGraph::finish_add(NodeId node, bool is_new) {
  const ClassId owner{record(node).owner};
  if (history_) [[unlikely]]
    history_->note_add(node, owner, head(node), children(node));
  if (is_new && analysis_ != nullptr) {
    analysis_->make(*this, node, owner);
    to_modify_.push_back(owner);
  }
  return {owner, node, is_new};
}

void EGraph::subsume(NodeId node) {
  if (index(node) >= nodes_.size()) {
    throw UsageError(fmt::format("the e-graph has no node {}", index(node)));
  }
  const std::uint32_t id = index(live(node));
  subsumed_.cover(id + 1, false);
  subsumed_[id] = true;
}

void EGraph::record_history() {
  if (!nodes_.empty()) throw UsageError("history can only be recorded from an empty e-graph");
  history_.emplace();
}

NodeId EGraph::lookup(Operator head, std::span<const ClassId> children) const {
  if (children.size() < Node::kWide) {
    const Key key = narrow_key(head, children);
    return NodeId{table_.at(probe(key, hash(key)))};
  }
  Column<ClassId> canonical;
  for (const ClassId child : children) canonical.push_back(checked_find(child));
  return NodeId{table_.at(probe_wide(head, canonical, hash_wide(head, canonical)))};
}

NodeId EGraph::follow_survivors(NodeId node) const {
  NodeId survivor = node;
  while (!is_live(survivor)) survivor = NodeId{record(survivor).owner};
  // Shorten the path. A path of one step is left alone, so asking twice does not write.
  while (node != survivor && record(node).owner != index(survivor)) {
    node = NodeId{std::exchange(record(node).owner, index(survivor))};
  }
  return survivor;
}

std::vector<NodeId> EGraph::nodes() const {
  std::vector<NodeId> all;
  all.reserve(node_count());
  for (std::uint32_t id = 0; id < nodes_.size(); ++id) {
    if (is_live(NodeId{id})) all.push_back(NodeId{id});
  }
  return all;
}

std::vector<ClassId> EGraph::classes() const {
  std::vector<ClassId> all;
  all.reserve(class_count());
  for (std::uint32_t id = 0; id < leaders_.size(); ++id) {
    if (is_canonical(ClassId{id})) all.push_back(ClassId{id});
  }
  return all;
}

std::size_t EGraph::bytes() const {
  return nodes_.bytes() + wide_children_.bytes() + wide_uses_.bytes() + leaders_.bytes() +
         classes_.bytes() + table_.bytes() + changes_.bytes() + absorbed_.bytes() +
         to_modify_.bytes() + subsumed_.bytes() + (history_ ? history_->bytes() : 0);
}

void EGraph::clear() {
  nodes_.clear();
  wide_children_.clear();
  wide_uses_.clear();
  leaders_.clear();
  classes_.clear();
  table_.clear();
  subsumed_.clear();
  class_count_ = 0;
  changes_.forget();
  if (history_) history_.emplace();
  absorbed_.clear();
  absorbed_facts_changed_ = false;
  changed_classes_.clear();
  stale_nodes_.clear();
  to_modify_.clear();
}

}  // namespace untwist::egraph
