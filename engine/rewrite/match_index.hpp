// What the matcher needs beside the e-graph: the changed nodes by op, and short cuts through the
// lists of heavy classes. It is brought up to date from the graph's change log, at a cost in
// proportion to the changes.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/rewrite/language.hpp"

namespace untwist::rewrite {

/// The nodes that some atom accepts: those of one op, of a family or of any op, that pass a filter.
using SelectorId = std::uint32_t;

/// What a class has among its members and uses, as a Bloom filter: three bits for each selector.
/// A bit that is clear saves walking a list.
using Summary = std::uint64_t;

constexpr Summary has_member(SelectorId id) { return Summary{1} << 3 * id % 63; }
/// All positions but the first share a bit.
constexpr Summary has_use(SelectorId id, std::uint32_t position) {
  return Summary{1} << (3 * id + (position == 0 ? 1 : 2)) % 63;
}

/// The summaries of a node's class and of its first two children, or what is wanted of those.
struct Surroundings {
  /// In every summary.
  static constexpr Summary kAlways = Summary{1} << 63;

  std::array<Summary, 3> of{kAlways, kAlways, kAlways};

  /// Whether each has one of the bits that are wanted.
  bool meets(const Surroundings& wanted) const {
    return std::min({of[0] & wanted.of[0], of[1] & wanted.of[1], of[2] & wanted.of[2]}) != 0;
  }
};

class MatchIndex {
 public:
  /// The members, or the uses, of one class whose ops one selector accepts. Nodes that are new
  /// in this iteration come last, and some nodes may be dead.
  struct List {
    std::uint32_t key;
    std::vector<egraph::Use> entries;
  };

  /// The lists of a heavy class. A light class has none: its own lists are short.
  struct Lists {
    ClassId owner;
    std::vector<List> lists;
    std::size_t entry_count = 0;
    std::size_t dead_count = 0;
    /// The update in which it was filled from the graph.
    std::uint64_t filled_in = 0;

    std::span<const egraph::Use> find(std::uint32_t key) const {
      for (const List& list : lists) {
        if (list.key == key) return list.entries;
      }
      return {};
    }
  };

  static std::uint32_t members_key(SelectorId selector) { return 2 * selector; }
  static std::uint32_t uses_key(SelectorId selector) { return 2 * selector + 1; }

  // After any of these three, the next update must be a start().
  SelectorId selector(std::optional<OpId> op, const Family* family, const NodeFilter* filter);
  void need_members(SelectorId id) { selectors_[id].needs_members = true; }
  void need_uses(SelectorId id) { selectors_[id].needs_uses = true; }

  /// Indexes a rebuilt graph from nothing. Every node counts as changed.
  void start(const EGraph& graph);
  /// Takes in what the graph's change log holds.
  void update(const EGraph& graph);

  /// The node must be live, and older than the last update.
  bool accepts(SelectorId id, NodeId node, OpId op) const {
    const Selector& selector = selectors_[id];
    return selector.accepts[index(op)] != 0 && (!selector.filter || (*selector.filter)(node));
  }
  /// The live nodes that changed before the last update.
  std::span<const NodeId> changed(SelectorId id) const { return selectors_[id].changed; }
  /// How many nodes those are, of all ops.
  std::size_t changed_count() const { return changed_count_; }
  /// Whether so much has changed that older() is kept.
  bool knows_older() const { return first_new_ <= 2 * changed_count_; }
  /// The live nodes that were there before the last update, changed or not.
  std::span<const NodeId> older(SelectorId id) const { return selectors_[id].older; }
  bool is_all_new() const { return first_new_ == 0; }
  /// False if the graph has no node for one of the selectors whose has_member() bits are given.
  bool may_hold(Summary selectors) const { return (selectors & ~held_) == 0; }
  Summary summary(ClassId id) const { return summaries_[index(id)]; }
  /// The union over changed(id). A node with more than two children sets all bits for them.
  const Surroundings& around_changed(SelectorId id) const { return selectors_[id].around; }
  /// The children of live, wide, older nodes that changed before the last update.
  std::span<const egraph::Use> changed_wide_uses() const { return wide_uses_; }
  /// Null for a light class.
  const Lists* lists(ClassId id) const {
    if (index(id) >= slots_.size() || slots_[index(id)] == kNoSlot) return nullptr;
    return &heavy_[slots_[index(id)]];
  }
  std::size_t bytes() const;

 private:
  static constexpr std::uint32_t kNoSlot = ~std::uint32_t{0};

  struct Selector {
    std::optional<OpId> op;
    const Family* family = nullptr;
    const NodeFilter* filter = nullptr;
    bool needs_members = false;
    bool needs_uses = false;
    /// By op, for the ops that have been met.
    egraph::Column<std::uint8_t> accepts;
    egraph::Column<NodeId> changed;
    egraph::Column<NodeId> older;
    Surroundings around;
  };

  /// What the selectors make of the nodes of one op.
  struct OpEntry {
    /// If there is a filter that matters to the op, the entries for nodes that fail and pass it.
    const NodeFilter* filter = nullptr;
    std::vector<OpEntry> by_answer;
    std::vector<SelectorId> selectors;
    Summary as_member = 0;
    std::array<Summary, 2> as_use{};
    std::vector<std::uint32_t> member_keys;
    std::vector<std::uint32_t> use_keys;
  };

  const OpEntry& entry(const EGraph& graph, NodeId node);
  void learn(OpId op);
  OpEntry make_entry(std::span<const SelectorId> sure, std::span<const SelectorId> filtered) const;
  void take_in(const EGraph& graph, std::uint32_t first_new);
  void take_changed(const EGraph& graph, NodeId node, egraph::ChangeMask mask);
  void list_older(const EGraph& graph);
  void survey(const EGraph& graph, Selector& selector) const;
  void take_wide_uses(const EGraph& graph);
  void take_death(const EGraph& graph, NodeId node);
  void add_member(const EGraph& graph, ClassId id, NodeId node, const OpEntry& known);
  void add_use(const EGraph& graph, ClassId id, egraph::Use use, const OpEntry& known);
  void add_to_heavy(const EGraph& graph, ClassId id, std::span<const std::uint32_t> keys,
                    egraph::Use use);
  void append(Lists& lists, std::span<const std::uint32_t> keys, egraph::Use use);
  void fill(const EGraph& graph, ClassId id);
  void drop_absorbed(const EGraph& graph);

  std::vector<Selector> selectors_;
  /// Each stays in its place as others are learnt.
  std::vector<std::unique_ptr<OpEntry>> ops_;
  std::vector<egraph::Use> wide_uses_;
  /// By class. Bits are only ever set.
  egraph::Column<Summary> summaries_;
  Summary held_ = 0;
  std::size_t changed_count_ = 0;
  /// By class: a place in heavy_.
  egraph::Column<std::uint32_t> slots_;
  std::vector<Lists> heavy_;
  std::uint64_t update_count_ = 0;
  std::uint32_t first_new_ = 0;
  std::uint32_t max_light_weight_ = 0;
  std::size_t entry_count_ = 0;
  /// The count at which the lists of absorbed classes are next dropped.
  std::size_t sweep_at_ = 0;
};

}  // namespace untwist::rewrite
