#include "rules/language/planner.hpp"

#include <algorithm>

#include "engine/rewrite/action.hpp"

namespace untwist::rules {

using egraph::index;
using egraph::kNoAttr;

namespace {

/// A product has the type of its first operand, which a swap must not change.
bool mixes_types(const Site& site) {
  const DType left = site.types[0].dtype;
  const DType right = site.types[1].dtype;
  return left != right && left != DType::unknown && right != DType::unknown;
}

bool has_only(const rewrite::Pattern& pattern, OpId op) {
  const auto below = [&](const rewrite::Pattern& child) { return has_only(child, op); };
  return pattern.form != rewrite::Pattern::Form::Node ||
         (pattern.op == op && std::ranges::all_of(pattern.children, below));
}

}  // namespace

std::optional<Way> way_of(const OpRow& row) {
  using enum OpKind;
  switch (row.kind) {
    case transpose:
    case view:
    case shape: return {};
    case wall: {
      if (row.name == "Einsum" && row.domain.empty()) return Way::flags;
      if (reorder_for_wall(row) != nullptr) return Way::wall;
      const bool control = row.name == "If" || row.name == "Loop" || row.name == "Scan";
      return control && row.domain.empty() ? std::optional(Way::bodies) : std::nullopt;
    }
    case matmul: return Way::product;
    case gemm:
    case conv:
    case conv_transpose:
    case pool:
    case channelwise: return Way::within;
    default: return Way::axes;
  }
}

std::optional<AttrId> Planner::follow(NodeId node, std::size_t k, AttrId move, bool by_flags) {
  const SiteId site = tensors_.site_of(node);
  const bool again = !by_flags && tensors_.origin(node) != node;
  if (site == kNoSite || (again && !may_follow(node))) return {};
  const egraph::EGraph& graph = tensors_.graph();
  const auto operands = graph.children(node);
  if (again && k < operands.size()) return {};
  // An op that has been found to do nothing needs no other order.
  if (!operands.empty() && graph.find(operands[0]) == graph.class_of(node)) return {};
  if (k < operands.size()) {
    // A constant can be stored in any order for free, so its orders are no reason to reorder an op
    // that also reads live data. An op on constants alone has nothing else to go by.
    const bool constant = tensors_.facts(operands[k]).constancy != Constancy::live;
    if (constant && tensors_.facts(graph.class_of(node)).constancy == Constancy::live) return {};
    // Operands of one shape ask the same of an op such as Concat, so they share operand 0's plans.
    const Site& wide = tensors_.site(site);
    if (k > 2 && wide.row != nullptr && wide.row->roles == std::vector{Role::data} &&
        wide.operation.instance == 0 && wide.types[k] == wide.types[0]) {
      k = 0;
    }
  }
  // What a wall allows may depend on the data of its operands, so each has plans of its own.
  const OpRow* row = tensors_.site(site).row;
  const std::uint32_t owner = row != nullptr && row->bends ? index(node) + 1 : 0;
  const std::pair key(egraph::pack(index(site), index(move)),
                      egraph::pack(owner, static_cast<std::uint32_t>(2 * k + (by_flags ? 1 : 0))));
  auto entry = cache_.find(key);
  if (entry == cache_.end()) {
    if (is_full(node)) return {};
    entry = cache_.emplace(key, make_plan(node, k, move, by_flags)).first;
  }
  if (again && entry->second != kNoPlan && plans_[entry->second].moves_live) return {};
  return admit(node, entry->second);
}

std::optional<AttrId> Planner::lower_rank(NodeId node) {
  if (tensors_.site_of(node) == kNoSite || tensors_.origin(node) != node) return {};
  const Site& site = tensors_.site(tensors_.site_of(node));
  if (site.row == nullptr || highest_rank(site) <= tensors_.dialect().rank_limit(*site.row)) {
    return {};
  }
  // The op follows the order that a tensor has already, and the solver loses axes on the way.
  Moves& moves = tensors_.moves();
  for (const std::size_t k : {site.operand_count(), std::size_t{0}}) {
    const ShapeId shape = k < site.types.size() ? moves.intern(site.types[k].shape) : kNoShape;
    if (shape == kNoShape) continue;
    const std::uint32_t plan = make_plan(node, k, moves.intern(shape, {}, shape), false);
    if (plan != kNoPlan) return admit(node, plan);
  }
  return {};
}

void Planner::note_built(AttrId id, NodeId node) {
  const NodeId from = step(id).node;
  if (!plan(id).shuffles_weights || !plan(id).moves_live || tensors_.origin(from) != from) return;
  // A wall has no row, but a backend may still give it another layout.
  const OpRow* row = tensors_.site(plan(id).site).row;
  const auto way = row == nullptr ? std::nullopt : way_of(*row);
  if (way != Way::within && way != Way::product) return;
  has_absorbed_.resize(index(node) + 1);
  has_absorbed_.back() = true;
}

std::uint32_t Planner::make_plan(NodeId node, std::size_t k, AttrId move_id, bool by_flags) {
  const Site& site = tensors_.site(tensors_.site_of(node));
  const Dialect& dialect = tensors_.dialect();
  const Moves& moves = tensors_.moves();
  const Move& move = moves[move_id];
  if (site.row == nullptr || k >= site.types.size() ||
      site.types[k].shape != moves.shape(move.from) || !dialect.crossable(*site.row)) {
    return kNoPlan;
  }
  const auto way = way_of(*site.row);
  // Only a fill, such as ConstantOfShape, has an order but no operand.
  if (!way || (site.operand_count() == 0 && site.row->kind != OpKind::expand)) return kNoPlan;
  Trigger trigger{k, move.shuffle, moves.shape(move.to)};
  std::optional<Reordering> found;
  switch (by_flags ? Way::flags : *way) {
    case Way::axes: found = reorder_axes(site, trigger, dialect); break;
    case Way::within: found = reorder_within(site, trigger, dialect); break;
    case Way::product: found = reorder_product(site, trigger, dialect); break;
    case Way::flags: found = reorder_flags(site, trigger, dialect); break;
    case Way::wall:
      trigger.data_of = [&](std::size_t operand) {
        return tensors_.known_data(tensors_.graph().children(node)[operand]);
      };
      found = reorder_for_wall(*site.row)(site, trigger, dialect);
      break;
    case Way::bodies: {
      std::vector<Body> bodies = tensors_.bodies(site.operation.instance);
      found = reorder_bodies(site, trigger, bodies);
      if (found) found->bodies = std::move(bodies);
    }
  }
  if (!found || (found->swaps && mixes_types(site))) return kNoPlan;
  return intern(site, std::move(*found));
}

std::uint32_t Planner::intern(const Site& old, Reordering reordering) {
  Moves& moves = tensors_.moves();
  Plan plan{.relistings = std::move(reordering.relistings), .swaps = reordering.swaps};
  std::erase_if(plan.relistings, [](const Relisting& each) { return is_identity(each.entries); });
  std::string order;
  std::string key;
  key.reserve(64);
  append_key(key, reinterpret_cast<std::uintptr_t>(&old));
  for (std::size_t k = 0; k < old.types.size(); ++k) {
    const Shuffle& shuffle = reordering.shuffles[k];
    const auto& shape = reordering.site.types[reordering.swaps && k < 2 ? 1 - k : k].shape;
    const bool stays = shuffle.empty() && shape == old.types[k].shape;
    plan.moves.push_back(
        stays ? kNoAttr : moves.intern(moves.intern(old.shape(k)), shuffle, moves.intern(shape)));
    if (k < old.operand_count()) {
      const bool live = old.constancy[k] == Constancy::live;
      plan.moves_live |= live && !stays;
      plan.shuffles_weights |= !live && !shuffle.empty();
    }
    append_key(key, plan.moves.back());
    if (!reordering.factored) continue;
    append_key(order, shuffle.perm.size());
    for (const Dim& factor : shuffle.factors) append_key(order, factor);
    order.append(shuffle.perm.begin(), shuffle.perm.end());
  }
  append_key(key, tensors_.head_of(reordering.site.operation));
  append_key(key, plan.swaps);
  for (const Relisting& each : plan.relistings)
    key.append(each.entries.begin(), each.entries.end());
  const auto [id, added] = plan_ids_.intern(key);
  if (added) {
    if (reordering.factored) plan.order = order_ids_.intern(order).first + 1;
    if (!reordering.bodies.empty()) {
      reordering.site.operation.instance = tensors_.add_instance(std::move(reordering.bodies));
    }
    plan.site = tensors_.intern(std::move(reordering.site));
    plans_.push_back(std::move(plan));
  }
  return id;
}

std::optional<AttrId> Planner::next_layout(NodeId node) {
  if (!layouts_ || tensors_.site_of(node) == kNoSite) return {};
  const std::span<const LayoutChoice> layouts = layouts_(tensors_.origin(node));
  const Site& site = tensors_.site(tensors_.site_of(node));
  const auto found = std::ranges::find(layouts, site.operation.node.layout, &LayoutChoice::layout);
  const auto movable = [](const TensorType& type) { return type.shape && is_movable(*type.shape); };
  // A node that a rule has built may be in none of them, and then goes to the first.
  const bool is_stray = found == layouts.end() && node == tensors_.origin(node) && !layouts.empty();
  if ((!is_stray && (layouts.size() < 2 || found == layouts.end())) ||
      !std::ranges::all_of(site.types, movable) ||
      site.row != tensors_.site(tensors_.site_of(tensors_.origin(node))).row) {
    return {};
  }
  const Layout& next =
      layouts[is_stray ? 0 : (found - layouts.begin() + 1) % layouts.size()].layout;
  return admit(node, intern(site, relayout(site, next)));
}

std::optional<AttrId> Planner::admit(NodeId node, std::uint32_t plan) {
  if (plan == kNoPlan) return {};
  if (last_step_.size() < tensors_.graph().node_id_count()) {
    last_step_.resize(2 * tensors_.graph().node_id_count(), kNoStep);
  }
  std::uint32_t& last = last_step_[index(node)];
  const std::uint32_t order = plans_[plan].order;
  for (std::uint32_t id = last; id != kNoStep; id = steps_[id].previous) {
    const PlannedNode& earlier = steps_[id].step;
    if (earlier.plan == plan) return steps_[id].is_done ? std::nullopt : std::optional(AttrId{id});
    // Plans with one `order` move the elements alike. The first is kept, as it has the shapes that
    // the neighbouring nodes asked for.
    if (order != 0 && plans_[earlier.plan].order == order) return {};
  }
  const std::uint32_t orders = steps_[last].count;
  if (!is_below(orders, "orders", tensors_.caps().orders, crowded_orders())) return {};
  steps_.push_back({{node, plan}, last, orders + 1, false});
  last = static_cast<std::uint32_t>(steps_.size() - 1);
  return AttrId{last};
}

void Planner::limit_movements(rewrite::Runner& runner) {
  const rewrite::Function* moved = tensors_.language().find_function("moved");
  for (std::size_t k = 0; k < runner.rules().size(); ++k) {
    const rewrite::Rule& rule = runner.rules()[k];
    if (rule.action->right.function != moved ||
        !has_only(rule.left.pattern, tensors_.ops().permute))
      continue;
    runner.set_gate(k, [this](ClassId target) {
      return is_below(tensors_.graph().size(target), "movements", tensors_.caps().movements,
                      kCrowdedMovements);
    });
  }
}

std::size_t Planner::crowded_orders() const {
  return tensors_.graph().node_id_count() > packed_at_ ? kPackedOrders : kCrowdedOrders;
}

/// Whether a new plan for the node would only be crowded out, and that is no news.
bool Planner::is_full(NodeId node) const {
  return is_crowded_out_ && index(node) < last_step_.size() &&
         steps_[last_step_[index(node)]].count >= crowded_orders();
}

bool Planner::is_below(std::size_t held, const char* name, std::size_t cap,
                       std::size_t crowded_cap) {
  const bool crowded = held >= crowded_cap && tensors_.graph().node_id_count() > crowded_at_;
  if (held < cap && !crowded) return true;
  if (held < cap) {
    if (!std::exchange(is_crowded_out_, true)) caps_reached_.emplace("growth");
  } else if (!caps_reached_.contains(name)) {
    caps_reached_.emplace(name);
  }
  return false;
}

}  // namespace untwist::rules
