// Plans: reorderings (reorder.hpp) of the e-graph's nodes, worked out once for each site.
#pragma once

#include <algorithm>
#include <set>
#include <string>

#include "engine/rewrite/runner.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::rules {

/// How an op follows an order.
enum class Way : std::uint8_t { axes, within, product, flags, bodies, wall };

/// The way that suits an op, if it can be crossed at all. Gemm's flags are a second way.
std::optional<Way> way_of(const OpRow& row);

struct Plan {
  SiteId site;
  /// For each operand of the old site and then each result: from its old order to its new one.
  /// kNoAttr for one that stays as it is.
  std::vector<AttrId> moves;
  std::vector<Relisting> relistings;
  bool swaps = false;
  /// Whether it moves the elements of some weights, and whether it moves a live operand at all.
  bool shuffles_weights = false;
  bool moves_live = false;
  /// If not 0: plans with the same number differ only in the shapes that they choose.
  std::uint32_t order = 0;
};

/// A plan, and the node that it is for. In rules, a value of the sort "plan".
struct PlannedNode {
  NodeId node;
  std::uint32_t plan;
};

class Planner {
 public:
  /// Gives the layouts that a node, or the one that it is a reordering of, may have.
  using Layouts = std::function<std::span<const LayoutChoice>(NodeId origin)>;

  explicit Planner(TensorEGraph& tensors) : tensors_(tensors) {}
  void set_layouts(Layouts layouts) { layouts_ = std::move(layouts); }

  /// A step that takes tensor `k` of the node's site by `move`, as nearly as the op allows.
  ///
  /// Only a node that is not itself a reordering is reordered: composition brings it every order
  /// that its tensors have. But any node may change its flags, and weights that have absorbed an
  /// operand's order may absorb the result's too. A node takes at most Caps::orders steps.
  std::optional<AttrId> follow(NodeId node, std::size_t k, AttrId move, bool by_flags);
  /// Whether follow() can have a step for the node, other than by its flags.
  bool may_follow(NodeId node) const {
    return tensors_.origin(node) == node ||
           (egraph::index(node) < has_absorbed_.size() && has_absorbed_[egraph::index(node)]);
  }
  /// A step that brings a node of the input within its op's rank limit, if it is past that.
  std::optional<AttrId> lower_rank(NodeId node);
  /// A step to the next layout that the node may have.
  std::optional<AttrId> next_layout(NodeId node);
  /// Notes the new node that a step has led to.
  void note_built(AttrId step, NodeId node);
  /// Notes that a rule has stated the step's equality. It is not offered again.
  void note_done(AttrId step) { steps_[egraph::index(step)].is_done = true; }

  const PlannedNode& step(AttrId id) const { return steps_[egraph::index(id)].step; }
  const Plan& plan(AttrId id) const { return plans_[step(id).plan]; }

  /// Puts off the matches of each rule that only makes permutes of permutes, where so many
  /// movements lead to the tensor that Caps::movements is reached. Call it once the runner has all
  /// its rules.
  void limit_movements(rewrite::Runner& runner);
  /// Past `crowded` e-nodes the caps are tight, so that tangled regions stop growing and plain ones
  /// still saturate. Past `packed`, an op is tried in one further order only.
  void set_crowding(std::size_t crowded, std::size_t packed) {
    crowded_at_ = std::min(crowded, packed);
    packed_at_ = packed;
  }

  /// The names of the caps that have kept something out of the e-graph.
  const std::set<std::string, std::less<>>& caps_reached() const { return caps_reached_; }

 private:
  static constexpr std::uint32_t kNoPlan = ~std::uint32_t{0};
  static constexpr std::uint32_t kNoStep = 0;
  static constexpr std::size_t kCrowdedOrders = 3;
  static constexpr std::size_t kPackedOrders = 1;
  static constexpr std::size_t kCrowdedMovements = 6;

  struct StepRecord {
    PlannedNode step;
    /// The node's step before this one.
    std::uint32_t previous;
    /// Of the node's steps, up to this one.
    std::uint32_t count;
    bool is_done;
  };

  std::uint32_t make_plan(NodeId node, std::size_t k, AttrId move, bool by_flags);
  std::uint32_t intern(const Site& old, Reordering reordering);
  std::optional<AttrId> admit(NodeId node, std::uint32_t plan);
  std::size_t crowded_orders() const;
  bool is_full(NodeId node) const;
  bool is_below(std::size_t held, const char* name, std::size_t cap, std::size_t crowded_cap);

  TensorEGraph& tensors_;
  Layouts layouts_;
  std::deque<Plan> plans_;
  Interner plan_ids_;
  Interner order_ids_;
  /// By site, move, tensor and way.
  boost::unordered_flat_map<std::pair<std::uint64_t, std::uint64_t>, std::uint32_t> cache_;
  std::vector<StepRecord> steps_{1};
  /// By NodeId: its latest step.
  std::vector<std::uint32_t> last_step_;
  /// By NodeId: whether its weights have absorbed the order of a live operand.
  std::vector<bool> has_absorbed_;
  std::size_t crowded_at_ = ~std::size_t{0};
  std::size_t packed_at_ = ~std::size_t{0};
  /// Whether crowding has kept something out.
  bool is_crowded_out_ = false;
  std::set<std::string, std::less<>> caps_reached_;
};

/// Adds the families and functions that rules call (docs/tensor-rules.md) to the language of
/// `tensors`.
void declare_functions(TensorEGraph& tensors, Planner& planner);

}  // namespace untwist::rules
