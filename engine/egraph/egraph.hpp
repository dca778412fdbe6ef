// A hash-consed e-graph over any language, with deferred rebuilding.
//
//   EGraph graph;
//   const ClassId a = graph.add({kA}).id, b = graph.add({kB}).id;
//   const ClassId fa = graph.add({kF}, {a}).id, fb = graph.add({kF}, {b}).id;
//   graph.merge(a, b);
//   graph.rebuild();  // now graph.find(fa) == graph.find(fb)
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

#include "engine/egraph/analysis.hpp"
#include "engine/egraph/changes.hpp"
#include "engine/egraph/column.hpp"
#include "engine/egraph/hash_index.hpp"
#include "engine/egraph/history.hpp"
#include "engine/egraph/ids.hpp"

namespace untwist::egraph {

/// What EGraph::add found or made. It is false if the analysis refused the node.
struct Added {
  ClassId id = kNoClass;
  NodeId node = kNoNode;
  bool is_new = false;

  explicit operator bool() const { return node != kNoNode; }
};

/// Between a merge and the next rebuild(), classes and their members are up to date, but a
/// node's children may be stale (pass them to find), and congruent nodes may both be live.
class EGraph {
 public:
  class Members;

  /// The analysis, if any, must outlive the graph. A copy of the graph shares it: to undo, copy
  /// the analysis's data too.
  explicit EGraph(Analysis* analysis = nullptr) : analysis_(analysis) {}

  Analysis* analysis() const { return analysis_; }
  /// Points the graph at an analysis that has data for each of its classes, such as a copy.
  void set_analysis(Analysis* analysis) { analysis_ = analysis; }

  /// Finds the node, or makes it in a class of its own. The children need not be canonical.
  /// Throws UsageError for a child that is no class of this graph.
  Added add(Operator head, std::span<const ClassId> children = {});
  Added add(Operator head, std::initializer_list<ClassId> children) {
    return add(head, std::span(children.begin(), children.size()));
  }

  /// The live node with this head and these children, or kNoNode. Exact after rebuild().
  NodeId lookup(Operator head, std::span<const ClassId> children = {}) const;

  /// Makes two classes one, and says whether they were two. Either id may be the one that stays.
  /// If the analysis throws, nothing has changed.
  bool merge(ClassId a, ClassId b);

  /// Restores congruence and the analysis, at a cost in proportion to what has changed. Of two
  /// congruent nodes the older survives. If the analysis throws, the graph can still be read,
  /// but is not to be changed further.
  void rebuild();
  bool needs_rebuild() const;
  /// Has the next rebuild() ask the analysis about every node and class again: for when it has
  /// learnt more by other means.
  void reanalyse();

  /// Hides a node, and any that becomes congruent to it, from patterns and from extraction. It is
  /// still a member of its class, so adding it again adds nothing. Leave the class some other node.
  void subsume(NodeId node);
  /// Of a live node.
  bool is_subsumed(NodeId node) const {
    return index(node) < subsumed_.size() && subsumed_[index(node)];
  }

  /// The canonical id of a class.
  ClassId find(ClassId id) const {
    while (leaders_[index(id)] != id) id = leaders_[index(id)];
    return id;
  }
  bool is_canonical(ClassId id) const { return leaders_[index(id)] == id; }

  // A dead node keeps its head, and the children that it had when it died.
  OpId op(NodeId node) const { return record(node).op(); }
  AttrId attr(NodeId node) const { return record(node).attr; }
  Operator head(NodeId node) const { return {op(node), attr(node)}; }
  /// The span lasts until the next node is made.
  std::span<const ClassId> children(NodeId node) const {
    const Node& n = record(node);
    if (n.is_wide()) return {&wide_children_[n.wide_begin()], n.wide_size()};
    return {n.children.data(), n.width()};
  }
  bool is_live(NodeId node) const { return !record(node).is_dead(); }
  /// The node itself if it is live, or else the live node that it has become.
  NodeId live(NodeId node) const { return is_live(node) ? node : follow_survivors(node); }
  /// The canonical class of a node, live or dead.
  ClassId class_of(NodeId node) const { return ClassId{record(live(node)).owner}; }

  /// The live nodes of a class, in no special order. Adding is safe meanwhile; merging is not.
  Members nodes(ClassId id) const;
  /// How many those are, in O(1).
  std::uint32_t size(ClassId id) const { return classes_[index(find(id))].size; }
  /// Calls `visit(Use)` for each place where a live node reads a class. Exact after rebuild().
  template <class Visit>
  void for_each_use(ClassId id, Visit&& visit) const;

  /// All live nodes, oldest first.
  std::vector<NodeId> nodes() const;
  /// All canonical classes, in order of id.
  std::vector<ClassId> classes() const;

  std::size_t node_count() const { return table_.size(); }
  std::size_t class_count() const { return class_count_; }
  /// How many ids have been given out: the size of a side table.
  std::size_t node_id_count() const { return nodes_.size(); }
  std::size_t class_id_count() const { return leaders_.size(); }
  /// The memory in use, apart from the analysis's.
  std::size_t bytes() const;

  /// From now on records what explain() needs. Throws UsageError unless the graph is empty.
  void record_history();
  /// Null if none is recorded.
  const History* history() const { return history_ ? &*history_ : nullptr; }
  History* history() { return history_ ? &*history_ : nullptr; }

  /// Empties the graph and keeps its memory, for the next of many small graphs.
  void clear();

 private:
  friend class Internals;

  /// A use: 2 * node + position for a narrow node, or kWideLink + a place in the wide columns.
  using Link = std::uint32_t;
  static constexpr Link kNoLink = ~Link{0};
  static constexpr Link kWideLink = Link{1} << 31;

  /// Half a cache line. A narrow node, of up to two children, has all its data here.
  struct Node {
    static constexpr std::uint32_t kWide = 3;
    static constexpr std::uint32_t kDead = 4;
    static constexpr std::uint32_t kOpShift = 3;

    /// The op, kDead, and the number of children or kWide.
    std::uint32_t tag;
    AttrId attr;
    /// For a wide node: where its children begin in the wide columns, and how many they are.
    std::array<ClassId, 2> children;
    /// The canonical class; for a dead node, an older node that it became.
    mutable std::uint32_t owner;
    NodeId next_member;
    /// The next use of each child's class. A wide node keeps its hash in the first.
    std::array<Link, 2> next_use;

    OpId op() const { return OpId{tag >> kOpShift}; }
    std::uint32_t width() const { return tag & kWide; }
    bool is_wide() const { return width() == kWide; }
    bool is_dead() const { return (tag & kDead) != 0; }
    std::uint32_t wide_begin() const { return index(children[0]); }
    std::uint32_t wide_size() const { return index(children[1]); }
  };

  /// The heads of two lists that run through the nodes. Dead nodes leave them lazily.
  struct Class {
    NodeId first_member;
    Link first_use;
    /// Live members.
    std::uint32_t size;
    /// Dead members that are still in the list.
    std::uint32_t dead;
    /// All the members and uses that it has ever had. The heavier class survives a merge.
    std::uint32_t weight;
  };

  struct WideUse {
    NodeId node;
    Link next;
  };

  const Node& record(NodeId node) const { return nodes_[index(node)]; }
  NodeId follow_survivors(NodeId node) const;
  Use use_at(Link link) const {
    if (link < kWideLink) return {NodeId{link / 2}, link % 2};
    const NodeId node = wide_uses_[link - kWideLink].node;
    return {node, link - kWideLink - record(node).wide_begin()};
  }
  Link next_use(Link link) const {
    return link < kWideLink ? nodes_[link / 2].next_use[link % 2]
                            : wide_uses_[link - kWideLink].next;
  }

  /// The words by which a narrow node is found. A child that it lacks is 0.
  struct Key {
    std::uint32_t tag;
    AttrId attr;
    std::array<ClassId, 2> children;
  };

  // Defined in internals.hpp, where the rule engine can inline them.
  static std::uint32_t make_tag(OpId op, std::size_t arity);
  static Key key_of(const Node& node);
  static std::uint32_t hash(const Key& key);
  std::size_t probe(const Key& key, std::uint32_t hash) const;
  ClassId make_class();
  NodeId make_node(const Key& key, ClassId owner);
  NodeId make_narrow(const Key& key, std::uint32_t hash, std::size_t place, ClassId owner);

  static std::uint32_t hash_child(ClassId child, std::size_t position);
  static std::uint32_t hash_wide(Operator head, std::span<const ClassId> children);
  std::size_t probe_wide(Operator head, std::span<const ClassId> children,
                         std::uint32_t hash) const;
  ClassId checked_find(ClassId id) const;
  Key narrow_key(Operator head, std::span<const ClassId> children) const;
  Added add_wide(Operator head, std::span<const ClassId> children);
  Added finish_add(NodeId node, bool is_new);
  [[noreturn]] static void fail_full();

  // Defined in rebuild.cpp.
  void unite(ClassId a, ClassId b);
  void move_members(ClassId from, ClassId into);
  void repair_uses();
  void prefetch_repair(Link link) const;
  void repair_narrow(Link link);
  void repair_wide(Link link);
  void reinsert(NodeId node, std::uint32_t hash, std::size_t place);
  void retire(NodeId dead, NodeId survivor);
  void propagate_facts();
  void modify_classes();

  Analysis* analysis_;
  Column<Node> nodes_;
  Column<ClassId> wide_children_;
  Column<WideUse> wide_uses_;
  /// The union-find. Merging by weight keeps it shallow, so find() need not write.
  Column<ClassId> leaders_;
  Column<Class> classes_;
  /// Every live node, under the children that it has now.
  HashIndex table_;
  std::size_t class_count_ = 0;
  ChangeLog changes_;
  std::optional<History> history_;
  /// By node, up to the last that is subsumed.
  Column<bool> subsumed_;

  // The work that rebuild() has to do.
  /// Classes that were absorbed, whose readers still name them.
  Column<ClassId> absorbed_;
  /// Whether any of those had other data than the class that absorbed it.
  bool absorbed_facts_changed_ = false;
  /// Classes whose data changed, and nodes with a child whose data changed.
  Column<ClassId> changed_classes_;
  Column<NodeId> stale_nodes_;
  Column<ClassId> to_modify_;

  // Scratch space, kept to save allocations.
  Column<Link> repairs_;
  Column<ClassId> canonical_children_;
  Column<ClassId> modifying_;
};

class EGraph::Members {
 public:
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = NodeId;
    using difference_type = std::ptrdiff_t;
    using pointer = const NodeId*;
    using reference = NodeId;

    Iterator() = default;
    Iterator(const EGraph* graph, NodeId node) : graph_(graph), node_(node) { skip_dead(); }
    NodeId operator*() const { return node_; }
    Iterator& operator++() {
      node_ = graph_->record(node_).next_member;
      skip_dead();
      return *this;
    }
    Iterator operator++(int) {
      const Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const { return node_ == other.node_; }

   private:
    void skip_dead() {
      while (node_ != kNoNode && !graph_->is_live(node_)) node_ = graph_->record(node_).next_member;
    }

    const EGraph* graph_ = nullptr;
    NodeId node_ = kNoNode;
  };

  explicit Members(Iterator first) : first_(first) {}
  Iterator begin() const { return first_; }
  Iterator end() const { return {}; }

 private:
  Iterator first_;
};

inline EGraph::Members EGraph::nodes(ClassId id) const {
  return Members({this, classes_[index(find(id))].first_member});
}

template <class Visit>
void EGraph::for_each_use(ClassId id, Visit&& visit) const {
  for (Link link = classes_[index(find(id))].first_use; link != kNoLink; link = next_use(link)) {
    if (const Use use = use_at(link); is_live(use.node)) visit(use);
  }
}

/// Checks a rebuilt graph by slow and independent means. Throws InternalError at the first fault.
void check_invariants(const EGraph& graph);

}  // namespace untwist::egraph
