#include "engine/rewrite/match_index.hpp"

#include <algorithm>
#include <tuple>

#include "engine/egraph/internals.hpp"

namespace untwist::rewrite {
namespace {

using egraph::Internals;
using egraph::Use;

/// Up to this weight, walking a class's own lists is as quick as keeping others.
constexpr std::uint32_t kMaxLightWeight = 24;
/// In a graph of this many nodes, making lists costs more than they can save.
constexpr std::size_t kLargestWithoutLists = 256;

}  // namespace

SelectorId MatchIndex::selector(std::optional<OpId> op, const Family* family,
                                const NodeFilter* filter) {
  ops_.clear();
  for (SelectorId id = 0; id < selectors_.size(); ++id) {
    const Selector& known = selectors_[id];
    if (known.op == op && known.family == family && known.filter == filter) return id;
  }
  selectors_.push_back({op, family, filter});
  return static_cast<SelectorId>(selectors_.size() - 1);
}

[[gnu::always_inline]] inline const MatchIndex::OpEntry& MatchIndex::entry(const EGraph& graph,
                                                                           NodeId node) {
  const OpId op = graph.op(node);
  if (index(op) >= ops_.size() || !ops_[index(op)]) [[unlikely]]
    learn(op);
  const OpEntry* found = ops_[index(op)].get();
  while (found->filter != nullptr) found = &found->by_answer[(*found->filter)(node) ? 1 : 0];
  return *found;
}

// A family is first asked about an op when a node has it, so ops can be added at any time.
void MatchIndex::learn(OpId op) {
  std::vector<SelectorId> sure, filtered;
  for (SelectorId id = 0; id < selectors_.size(); ++id) {
    Selector& selector = selectors_[id];
    const bool accepted =
        selector.op ? selector.op == op : selector.family == nullptr || (*selector.family)(op);
    selector.accepts.cover(index(op) + 1, 0);
    selector.accepts[index(op)] = accepted ? 1 : 0;
    if (accepted) (selector.filter == nullptr ? sure : filtered).push_back(id);
  }
  if (index(op) >= ops_.size()) ops_.resize(index(op) + 1);
  ops_[index(op)] = std::make_unique<OpEntry>(make_entry(sure, filtered));
}

MatchIndex::OpEntry MatchIndex::make_entry(std::span<const SelectorId> sure,
                                           std::span<const SelectorId> filtered) const {
  OpEntry made{.selectors = {sure.begin(), sure.end()}};
  if (!filtered.empty()) {
    made.filter = selectors_[filtered[0]].filter;
    std::vector<SelectorId> others;
    for (const SelectorId id : filtered) {
      (selectors_[id].filter == made.filter ? made.selectors : others).push_back(id);
    }
    made.by_answer = {make_entry(sure, others), make_entry(made.selectors, others)};
    return made;
  }
  for (const SelectorId id : sure) {
    made.as_member |= has_member(id);
    made.as_use[0] |= has_use(id, 0);
    made.as_use[1] |= has_use(id, 1);
    if (selectors_[id].needs_members) made.member_keys.push_back(members_key(id));
    if (selectors_[id].needs_uses) made.use_keys.push_back(uses_key(id));
  }
  return made;
}

[[gnu::always_inline]] inline void MatchIndex::add_member(const EGraph& graph, ClassId id,
                                                          NodeId node, const OpEntry& known) {
  summaries_[index(id)] |= known.as_member;
  if (Internals::weight(graph, id) > max_light_weight_)
    add_to_heavy(graph, id, known.member_keys, {node, 0});
}

[[gnu::always_inline]] inline void MatchIndex::add_use(const EGraph& graph, ClassId id, Use use,
                                                       const OpEntry& known) {
  summaries_[index(id)] |= known.as_use[use.position == 0 ? 0 : 1];
  if (Internals::weight(graph, id) > max_light_weight_)
    add_to_heavy(graph, id, known.use_keys, use);
}

[[gnu::always_inline]] inline void MatchIndex::take_changed(const EGraph& graph, NodeId node,
                                                            egraph::ChangeMask mask) {
  const Internals::Node& record = Internals::record(graph, node);
  const OpEntry& known = entry(graph, node);
  if (known.selectors.empty()) return;
  ++changed_count_;
  held_ |= known.as_member;
  for (const SelectorId id : known.selectors) selectors_[id].changed.push_back(node);

  const bool is_new = mask == egraph::kCreated;
  if (is_new || (mask & egraph::kMoved) != 0) add_member(graph, ClassId{record.owner}, node, known);
  if (record.is_wide()) {
    const std::span<const ClassId> children = graph.children(node);
    for (std::uint32_t i = 0; is_new && i < children.size(); ++i)
      add_use(graph, children[i], {node, i}, known);
    return;
  }
  if (record.width() >= 1 && (is_new || (mask & egraph::kFirstChildChanged) != 0))
    add_use(graph, record.children[0], {node, 0}, known);
  if (record.width() == 2 && (is_new || (mask & egraph::kSecondChildChanged) != 0))
    add_use(graph, record.children[1], {node, 1}, known);
}

void MatchIndex::start(const EGraph& graph) {
  summaries_.clear();
  held_ = 0;
  slots_.clear();
  heavy_.clear();
  entry_count_ = sweep_at_ = 0;
  take_in(graph, 0);
}

void MatchIndex::update(const EGraph& graph) {
  take_in(graph, Internals::changes(graph).first_new());
  if (entry_count_ > sweep_at_) drop_absorbed(graph);
}

void MatchIndex::take_in(const EGraph& graph, std::uint32_t first_new) {
  ++update_count_;
  first_new_ = first_new;
  changed_count_ = 0;
  summaries_.cover(graph.class_id_count(), Surroundings::kAlways);
  max_light_weight_ = graph.node_id_count() <= kLargestWithoutLists ? ~0U : kMaxLightWeight;
  for (Selector& selector : selectors_) {
    selector.changed.clear();
    selector.older.clear();
  }
  wide_uses_.clear();
  if (first_new > 0) {
    const egraph::ChangeLog& log = Internals::changes(graph);
    for (const NodeId node : log.nodes()) {
      if (graph.is_live(node)) {
        take_changed(graph, node, log.mask(node));
      } else if (!heavy_.empty()) {
        take_death(graph, node);
      }
    }
    if (!log.wide_uses().empty()) take_wide_uses(graph);
  }
  for (std::uint32_t id = first_new; id < graph.node_id_count(); ++id) {
    if (graph.is_live(NodeId{id})) take_changed(graph, NodeId{id}, egraph::kCreated);
  }
  for (Selector& selector : selectors_) survey(graph, selector);
  if (knows_older()) list_older(graph);
}

void MatchIndex::list_older(const EGraph& graph) {
  for (std::uint32_t id = 0; id < first_new_; ++id) {
    const NodeId node{id};
    if (!graph.is_live(node)) continue;
    for (const SelectorId selector : entry(graph, node).selectors)
      selectors_[selector].older.push_back(node);
  }
}

void MatchIndex::survey(const EGraph& graph, Selector& selector) const {
  Surroundings around;
  for (const NodeId id : selector.changed) {
    const Internals::Node& node = Internals::record(graph, id);
    around.of[0] |= summaries_[node.owner];
    if (node.is_wide()) {
      around.of[1] = around.of[2] = ~Summary{0};
    } else {
      for (std::size_t i = 0; i < 2; ++i) around.of[i + 1] |= summary(node.children[i]);
    }
  }
  selector.around = around;
}

void MatchIndex::take_wide_uses(const EGraph& graph) {
  for (const Use use : Internals::changes(graph).wide_uses()) {
    if (graph.is_live(use.node)) wide_uses_.push_back(use);
  }
  const auto key = [](Use use) { return std::tuple(use.node, use.position); };
  std::ranges::sort(wide_uses_, {}, key);
  wide_uses_.erase(std::ranges::unique(wide_uses_, {}, key).begin(), wide_uses_.end());
  for (const Use use : wide_uses_) {
    add_use(graph, graph.children(use.node)[use.position], use, entry(graph, use.node));
  }
}

// Sweeps a class's lists when about half of their entries are dead.
void MatchIndex::take_death(const EGraph& graph, NodeId node) {
  const auto note = [&](ClassId id) {
    if (lists(id) == nullptr) return;
    Lists& heavy = heavy_[slots_[index(id)]];
    if (2 * ++heavy.dead_count <= heavy.entry_count) return;
    for (List& list : heavy.lists) {
      const std::size_t gone =
          std::erase_if(list.entries, [&](Use use) { return !graph.is_live(use.node); });
      heavy.entry_count -= gone;
      entry_count_ -= gone;
    }
    heavy.dead_count = 0;
  };
  note(graph.class_of(node));
  for (const ClassId child : graph.children(node)) note(graph.find(child));
}

void MatchIndex::add_to_heavy(const EGraph& graph, ClassId id, std::span<const std::uint32_t> keys,
                              Use use) {
  if (lists(id) == nullptr) {
    fill(graph, id);
  } else if (Lists& heavy = heavy_[slots_[index(id)]]; heavy.filled_in != update_count_) {
    append(heavy, keys, use);
  }
}

void MatchIndex::append(Lists& lists, std::span<const std::uint32_t> keys, Use use) {
  for (const std::uint32_t key : keys) {
    auto list = std::ranges::find(lists.lists, key, &List::key);
    if (list == lists.lists.end()) list = lists.lists.insert(list, {key});
    list->entries.push_back(use);
  }
  lists.entry_count += keys.size();
  entry_count_ += keys.size();
}

void MatchIndex::fill(const EGraph& graph, ClassId id) {
  slots_.cover(index(id) + 1, kNoSlot);
  slots_[index(id)] = static_cast<std::uint32_t>(heavy_.size());
  Lists& heavy = heavy_.emplace_back(Lists{.owner = id, .filled_in = update_count_});
  for (const NodeId node : graph.nodes(id)) {
    append(heavy, entry(graph, node).member_keys, {node, 0});
  }
  graph.for_each_use(id, [&](Use use) { append(heavy, entry(graph, use.node).use_keys, use); });
  for (List& list : heavy.lists) {
    std::ranges::partition(list.entries, [&](Use use) { return index(use.node) < first_new_; });
  }
}

void MatchIndex::drop_absorbed(const EGraph& graph) {
  std::erase_if(heavy_, [&](const Lists& heavy) {
    if (graph.is_canonical(heavy.owner)) return false;
    slots_[index(heavy.owner)] = kNoSlot;
    entry_count_ -= heavy.entry_count;
    return true;
  });
  for (std::uint32_t slot = 0; slot < heavy_.size(); ++slot) {
    slots_[index(heavy_[slot].owner)] = slot;
  }
  sweep_at_ = entry_count_ + entry_count_ / 4 + heavy_.size();
}

std::size_t MatchIndex::bytes() const {
  std::size_t total = summaries_.bytes() + slots_.bytes() + heavy_.size() * sizeof(Lists) +
                      entry_count_ * sizeof(Use);
  for (const Selector& selector : selectors_)
    total += selector.changed.bytes() + selector.older.bytes();
  return total;
}

}  // namespace untwist::rewrite
