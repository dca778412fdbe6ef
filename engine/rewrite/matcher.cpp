// A backtracking join. It recurses over the steps of a plan, never over the graph.
#include "engine/rewrite/matcher.hpp"

namespace untwist::rewrite {
namespace {

using egraph::Internals;
using egraph::Use;

constexpr std::size_t kSieveSize = 32;

/// 1 if all are true. Unlike &&, it does not branch.
template <class... Truths>
std::size_t all_of(Truths... truths) {
  return (static_cast<std::size_t>(truths) & ...);
}

/// Where a fixed child is, given the lengths of the runs.
std::uint32_t position_of(const Atom& atom, std::uint32_t child,
                          const std::array<std::uint32_t, 2>& lengths) {
  return child + (child >= atom.run_at[0] ? lengths[0] : 0) +
         (child >= atom.run_at[1] ? lengths[1] : 0);
}

}  // namespace

/// Gathers the candidates for a plain atom with no branch: most fail at once, and unpredictably.
class Matcher::Sieve {
 public:
  Sieve(Matcher& matcher, const Join* step, std::span<NodeId, kSieveSize> room)
      : matcher_(matcher), step_(step), passed_(room) {}

  /// The node passes if `passes` is 1.
  [[gnu::always_inline]] void offer(NodeId node, std::size_t passes) {
    passed_[count_] = node;
    count_ += passes;
    if (count_ == kSieveSize) [[unlikely]]
      flush();
  }
  [[gnu::always_inline]] void flush() {
    if (count_ != 0) matcher_.try_each_plain(step_, passed_.first(std::exchange(count_, 0)));
  }

 private:
  Matcher& matcher_;
  const Join* step_;
  std::span<NodeId, kSieveSize> passed_;
  std::size_t count_ = 0;
};

void Matcher::aim(const EGraph& graph, const MatchIndex& index, const Program& program,
                  Rows& rows) {
  graph_ = &graph;
  index_ = &index;
  row_ = program.row_for(graph);
  rows_ = &rows;
  registers_.cover(program.register_count, 0);
}

[[gnu::always_inline]] inline void Matcher::count_work(std::ptrdiff_t amount) {
  work_left_ -= amount;
  if (work_left_ >= 0) [[likely]]
    return;
  work_left_ = kCheckpointInterval;
  checkpoint_();
}

[[gnu::always_inline]] inline bool Matcher::has_neighbours(const Join& step, ClassId owner,
                                                           std::array<ClassId, 2> children) const {
  return Surroundings{
      {index_->summary(owner), index_->summary(children[0]), index_->summary(children[1])}}
      .meets(step.needs);
}

// The step's frame is filled: checks it, and goes on to the next step or writes a row.
[[gnu::always_inline]] inline void Matcher::proceed(const Join* step) {
  const std::uint32_t* registers = registers_.data();
  for (const auto [a, b] : step->equalities) {
    if (registers[a] != registers[b]) return;
  }
  if (step != last_) return take(step + 1);
  std::uint32_t* out = rows_->extend(row_.size());
  for (const Register source : row_) *out++ = registers[source];
}

[[gnu::always_inline]] inline bool Matcher::is_allowed(const Join& step, NodeId node) const {
  if ((index(graph_->attr(node)) & step.atom.attr_mask) != step.atom.attr) return false;
  if (graph_->is_subsumed(node)) [[unlikely]]
    return false;
  const egraph::ChangeMask watched = step.excluded | step.required;
  return watched == 0 ||
         ((Internals::changes(*graph_).mask(node) & watched) != 0) == (step.required != 0);
}

// The node has the atom's tag.
[[gnu::always_inline]] inline void Matcher::try_plain(const Join* step, NodeId node) {
  const Internals::Node& record = Internals::record(*graph_, node);
  if (!is_allowed(*step, node)) return;
  if (step != last_ && !has_neighbours(*step, ClassId{record.owner}, record.children)) return;
  std::uint32_t* slots = &registers_[step->atom.base];
  slots[frame::kNode] = index(node);
  slots[frame::kAttr] = index(record.attr);
  slots[frame::child(0)] = index(record.children[0]);
  slots[frame::child(1)] = index(record.children[1]);
  slots[frame::kOwner] = record.owner;
  proceed(step);
}

void Matcher::try_each_plain(const Join* step, std::span<const NodeId> nodes) {
  count_work(std::ssize(nodes));
  for (const NodeId node : nodes) try_plain(step, node);
}

void Matcher::try_general(const Join* step, NodeId node, Pin pin) {
  const Atom& atom = step->atom;
  const Internals::Node& record = Internals::record(*graph_, node);
  if (record.is_dead() || !index_->accepts(atom.selector, node, record.op())) return;
  count_work(1);
  if (!is_allowed(*step, node)) return;
  const std::span<const ClassId> children = graph_->children(node);
  if (children.size() < atom.fixed_count) return;
  const auto slack = static_cast<std::uint32_t>(children.size() - atom.fixed_count);
  if (atom.run_count == 0 && slack != 0) return;

  // The lengths of the first run that are worth trying.
  std::uint32_t shortest = atom.run_count == 2 ? 0 : slack;
  std::uint32_t longest = slack;
  if (pin.child != kNoPin.child) {
    if (atom.run_count == 2 && pin.child >= atom.run_at[0] && pin.child < atom.run_at[1]) {
      if (pin.position < pin.child || pin.position - pin.child > slack) return;
      shortest = longest = pin.position - pin.child;
    } else if (position_of(atom, pin.child, {slack, 0}) != pin.position) {
      return;
    }
  }

  std::uint32_t* slots = &registers_[atom.base];
  slots[frame::kNode] = index(node);
  slots[frame::kAttr] = index(record.attr);
  slots[frame::kOwner] = record.owner;
  slots[frame::kOp] = index(record.op());
  for (std::uint32_t length = shortest; length <= longest; ++length) {
    count_work(1);
    const std::array<std::uint32_t, 2> lengths{length, slack - length};
    slots[frame::kRuns] = atom.run_at[0];
    slots[frame::kRuns + 1] = lengths[0];
    slots[frame::kRuns + 2] = atom.run_at[1] + lengths[0];
    slots[frame::kRuns + 3] = lengths[1];
    for (std::uint32_t k = 0; k < atom.fixed_count; ++k) {
      slots[frame::child(k)] = index(children[position_of(atom, k, lengths)]);
    }
    const auto fixed = [&](std::uint32_t k) {
      return ClassId{k < atom.fixed_count ? slots[frame::child(k)] : 0};
    };
    if (has_neighbours(*step, ClassId{record.owner}, {fixed(0), fixed(1)})) proceed(step);
  }
}

inline void Matcher::take(const Join* step) {
  if (step->access == Join::Access::Members) return take_members(step);
  if (step->access == Join::Access::Uses) return take_uses(step);
  take_lookup(step);
}

// A step that wants an unchanged node wants an old one.
inline NodeId Matcher::end_of_candidates(const Join& step) const {
  return step.excluded != 0 ? NodeId{Internals::changes(*graph_).first_new()} : egraph::kNoNode;
}

void Matcher::take_members(const Join* step) {
  const ClassId id{registers_[step->from]};
  if (const MatchIndex::Lists* heavy = index_->lists(id)) {
    return take_listed(step, heavy->find(MatchIndex::members_key(step->atom.selector)),
                       kNoPin.child);
  }
  if (!step->atom.is_plain) {
    for (const NodeId node : graph_->nodes(id)) try_general(step, node, kNoPin);
    return;
  }
  std::array<NodeId, kSieveSize> room;
  Sieve sieve(*this, step, room);
  const NodeId end = end_of_candidates(*step);
  const std::uint32_t tag = step->atom.tag;
  Internals::walk_members(*graph_, id, [&](NodeId node, const Internals::Node& record) {
    sieve.offer(node, all_of(record.tag == tag, node < end));
  });
  sieve.flush();
}

void Matcher::take_uses(const Join* step) {
  const ClassId id{registers_[step->from]};
  const std::uint32_t child = step->child;
  if (const MatchIndex::Lists* heavy = index_->lists(id)) {
    return take_listed(step, heavy->find(MatchIndex::uses_key(step->atom.selector)), child);
  }
  if (!step->atom.is_plain) {
    graph_->for_each_use(id, [&](Use use) { try_general(step, use.node, {child, use.position}); });
    return;
  }
  std::array<NodeId, kSieveSize> room;
  Sieve sieve(*this, step, room);
  const NodeId end = end_of_candidates(*step);
  const std::uint32_t tag = step->atom.tag;
  Internals::walk_narrow_uses(*graph_, id, [&](Use use, const Internals::Node& record) {
    sieve.offer(use.node, all_of(record.tag == tag, use.position == child, use.node < end));
  });
  sieve.flush();
}

// `child` is that of a Pin.
void Matcher::take_listed(const Join* step, std::span<const Use> list, std::uint32_t child) {
  const NodeId end = end_of_candidates(*step);
  std::array<NodeId, kSieveSize> room;
  Sieve sieve(*this, step, room);
  const Use* use = list.data();
  for (; use != list.data() + list.size() && use->node < end; ++use) {
    if (!step->atom.is_plain) {
      try_general(step, use->node, {child, use->position});
      continue;
    }
    const bool is_in_place = use->position == (child == kNoPin.child ? 0 : child);
    // One at another position reads node 0 instead, which is in the cache.
    const NodeId read = is_in_place ? use->node : NodeId{0};
    sieve.offer(use->node,
                all_of(is_in_place, Internals::record(*graph_, read).tag == step->atom.tag));
  }
  sieve.flush();
  count_work(use - list.data());
}

void Matcher::take_lookup(const Join* step) {
  const Internals::Key key{step->atom.tag,
                           AttrId{step->atom.attr | registers_[step->key[0]]},
                           {ClassId{registers_[step->key[1]]}, ClassId{registers_[step->key[2]]}}};
  const NodeId node = Internals::lookup(*graph_, key, Internals::hash(key));
  if (node != egraph::kNoNode) try_plain(step, node);
}

void Matcher::search(const JoinOrder& plan, std::span<const NodeId> nodes, bool changed_only) {
  last_ = &plan.back();
  const egraph::ChangeLog& log = Internals::changes(*graph_);
  const Join& start = plan[0];
  const auto is_wanted = [&](NodeId node) {
    return !changed_only || (log.mask(node) & start.atom.relevant) != 0;
  };
  if (!start.atom.is_plain) {
    for (const NodeId node : nodes) {
      if (is_wanted(node)) try_general(&start, node, kNoPin);
    }
    return;
  }
  std::array<NodeId, kSieveSize> room;
  Sieve sieve(*this, &start, room);
  // The sieve looks at one of the needs. try_plain() checks them all.
  const auto sift = [&](Summary need, auto class_in) {
    const std::uint32_t tag = start.atom.tag;
    for (const NodeId node : nodes) {
      const Internals::Node& record = Internals::record(*graph_, node);
      if (record.tag != tag || !is_wanted(node)) continue;
      sieve.offer(node, all_of((index_->summary(class_in(record)) & need) != 0));
    }
  };
  const auto [of_owner, of_first, of_second] = start.needs.of;
  if (of_second != Surroundings::kAlways) {
    sift(of_second, [](const Internals::Node& record) { return record.children[1]; });
  } else if (of_first != Surroundings::kAlways) {
    sift(of_first, [](const Internals::Node& record) { return record.children[0]; });
  } else {
    sift(of_owner, [](const Internals::Node& record) { return ClassId{record.owner}; });
  }
  sieve.flush();
}

void Matcher::search_wide_uses(const JoinOrder& plan) {
  const Atom& atom = plan[0].atom;
  if (atom.is_plain) return;
  last_ = &plan.back();
  for (const Use use : index_->changed_wide_uses()) {
    if ((Internals::changes(*graph_).mask(use.node) & atom.relevant) != 0) continue;
    for (std::uint32_t child = 0; child < atom.fixed_count; ++child) {
      try_general(plan.data(), use.node, {child, use.position});
    }
  }
}

}  // namespace untwist::rewrite
