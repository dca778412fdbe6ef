#include "backends/cost/cost_model.hpp"

#include <cmath>

#include "backends/cost/estimate.hpp"
#include "backends/cost/viewed_site.hpp"
#include "engine/egraph/hash_index.hpp"
#include "engine/tensor/attributes.hpp"

namespace untwist {
namespace {

using egraph::index;
using rules::Constancy;
using rules::NodeId;

// Amounts at the level of ties.
constexpr double kKeptOp = 4;
/// An op that a user's rule has made. It wins where it replaces two.
constexpr double kBuiltOp = 5;
/// An op in another order, or a new permute. It is far dearer than what the input has, so a region
/// changes only where that gains something at a higher level.
constexpr double kChangedOp = 256;
/// Rearranging stored data is cheaper than any op. Computing data, and reading sizes at run time,
/// are dearer than keeping a few.
constexpr double kStoredLeaf = 1;
constexpr double kComputedLeaf = 16;
/// Each of these is worth changing several ops to avoid: a transpose in a loop, which may run many
/// times; one that the runtime folds; a node on the host; and a second copy of a constant.
constexpr double kUnwelcome = 8 * kChangedOp;

}  // namespace

CostModel::CostModel(const rules::TensorEGraph& tensors, const Graph& original,
                     const rules::Imported& imported, const BackendSpec& backend,
                     const Prices& prices, Objective objective, LayoutPrice layout_price)
    : tensors_(tensors),
      original_(original),
      imported_(imported),
      prices_(prices),
      objective_(objective),
      layout_price_(std::move(layout_price)),
      speller_(backend, tensors.dialect(), prices, objective),
      ops_(tensors.site_count()) {
  if (objective == Objective::time) survey_times();
}

void CostModel::survey_times() {
  double total = 0;
  for (const NodeId imported : imported_.nodes) {
    const NodeId node = tensors_.graph().live(imported);
    if (const Verdict* verdict = assess(node)) {
      total += verdict->price.time;
      given_times_[tensors_.graph().op(node)].insert(verdict->price.time);
    }
  }
  if (std::isnormal(total)) tick_ = std::ldexp(1, std::max(std::ilogb(total) - 30, -900));
}

/// `transpose` is the input's node, if it is one.
CostModel::Verdict CostModel::assess_movement(NodeId node, const Node* transpose) {
  const rules::Moves& moves = tensors_.moves();
  const rules::Move& move = moves[tensors_.graph().attr(node)];
  const Shape& from = moves.shape(move.from);
  const DType dtype = tensors_.facts(tensors_.graph().class_of(node)).dtype;
  const Spelling spelling = speller_.spell(dtype, move.shuffle, from, moves.shape(move.to));
  Verdict fresh{spelling.assessment};
  fresh.sharing = speller_.time_of_sharing(dtype, spelling, from, moves.shape(move.to));
  if (transpose == nullptr) return fresh;
  const Verdict given{speller_.assess(dtype, from, transpose_perm(*transpose, from.size()))};
  const bool is_mere_reshape = move.shuffle.empty() && !fresh.objections.is_invalid &&
                               fresh.objections.penalty <= given.objections.penalty;
  // What only a new node must avoid is no reason to change an old one.
  Assessment old = given;
  if (old.objections.penalty == Penalty::avoided) old.objections = {};
  fresh.is_respelt = is_mere_reshape || speller_.is_worth(fresh, old);
  return fresh.is_respelt ? fresh : given;
}

CostModel::Verdict CostModel::assess_op(const rules::Site& site) const {
  const Node& node = site.operation.node;
  const ViewedSite viewed(site);
  const NodeView view = viewed.view();
  Verdict found{{speller_.legality().to_op(view, site), prices_.of(view), 1}};
  for (const Body& body : tensors_.bodies(site.operation.instance)) {
    const auto [transposes, bytes] = count_transposes(body.graph);
    found.price += {static_cast<double>(transposes) * speller_.backend().permute_cost, bytes};
    if (objective_ == Objective::time) {
      const rules::Dialect& dialect = tensors_.dialect();
      found.price.time += estimate(body.graph, dialect.opsets, dialect.table, prices_).time;
    }
    found.inside += transposes;
  }
  if (!node.is("If")) found.looped = found.inside;
  return found;
}

const CostModel::Verdict* CostModel::assess(NodeId node) {
  const egraph::EGraph& graph = tensors_.graph();
  if (const rules::SiteId site = tensors_.site_of(node); site != rules::kNoSite) {
    std::optional<Verdict>& known = ops_[index(site)];
    if (!known) known = assess_op(tensors_.site(site));
    return &*known;
  }
  if (graph.op(node) != tensors_.ops().permute || tensors_.moves().is_literal(graph.attr(node))) {
    return nullptr;
  }
  const std::uint32_t source = imported_.source(node);
  const bool is_given = source != rules::Imported::kNone && original_.nodes[source].is("Transpose");
  const DType dtype = tensors_.facts(graph.class_of(node)).dtype;
  const auto [entry, is_new] =
      is_given ? transposes_.try_emplace(index(node))
               : movements_.try_emplace(egraph::pack(index(graph.attr(node)), index(dtype)));
  if (is_new) entry->second = assess_movement(node, is_given ? &original_.nodes[source] : nullptr);
  return &entry->second;
}

bool CostModel::is_respelt(NodeId node) {
  const Verdict* verdict = assess(node);
  return verdict != nullptr && verdict->is_respelt;
}

/// A change must win by more than the error of its estimate. Two estimates for the same op err
/// alike as far as they are alike, so a new node is doubted by no more than it differs from the one
/// that it replaces.
double CostModel::time_of(NodeId node, double time, bool is_new) {
  const egraph::EGraph& graph = tensors_.graph();
  if (objective_ != Objective::time ||
      tensors_.facts(graph.class_of(node)).constancy != Constancy::live) {
    return 0;
  }
  double doubt = is_new ? time * prices_.error() : 0;
  if (is_new && tensors_.site_of(node) != rules::kNoSite) {
    if (const NodeId origin = tensors_.origin(node); origin != node) {
      doubt = std::min(doubt, std::abs(time - assess(origin)->price.time));
    } else {
      for (const double old : given_times_[graph.op(node)]) {
        doubt = std::min(doubt, std::abs(time - old));
      }
    }
  }
  return std::min(std::round((time + doubt) / tick_), 0x1p45) * tick_;
}

Objections CostModel::objections(NodeId node) {
  const Verdict* assessment = assess(node);
  Objections found = assessment == nullptr ? Objections() : assessment->objections;
  // What depends on no input is worked out once, and not by the accelerator.
  if (tensors_.facts(tensors_.graph().class_of(node)).constancy != Constancy::live) {
    return {.is_invalid = found.is_invalid};
  }
  return found;
}

std::optional<extract::Cost> CostModel::leaf_cost(NodeId node, Context context) const {
  const rules::OpId op = tensors_.graph().op(node);
  if (op == tensors_.ops().permute_each || op == tensors_.ops().permute) return {};
  if (op != tensors_.ops().evaluated && op != tensors_.ops().sizes) return extract::Cost{};
  const bool stored =
      tensors_.facts(tensors_.graph().class_of(node)).constancy == Constancy::stored;
  return weigh(objective_, 0, {},
               context.is_second_copy ? kUnwelcome / 2
               : stored               ? kStoredLeaf
                                      : kComputedLeaf);
}

std::optional<extract::Cost> CostModel::cost(NodeId node, Context context) {
  const Verdict* known = assess(node);
  if (known == nullptr) return leaf_cost(node, context);
  const Verdict verdict = *known;
  Price price = verdict.price;
  const Objections against = objections(node);
  const NodeId origin = tensors_.origin(node);
  const bool is_op = tensors_.site_of(node) != rules::kNoSite;
  const bool is_given = imported_.source(node) != rules::Imported::kNone;
  double ties = kKeptOp;
  if (is_given) {
    if (verdict.is_respelt) ties = kChangedOp * verdict.ops;
    price.hidden_transposes = price.hidden_bytes = 0;
    if (against.breaks_limit()) ties = kUnwelcome;
    // No transpose that runs is worth making to lose one that does not.
    if (context.is_folded && price.transposes > 0) {
      price = {};
      ties = kUnwelcome;
    }
  } else {
    // What is true of the input's node already does not count against its other orders.
    const Verdict was = is_op && imported_.source(origin) != rules::Imported::kNone
                            ? *assess(origin)
                            : Verdict{{.price = is_op ? price : Price()}, verdict.inside};
    if (against.breaks_limit() || (against.is_invalid && !was.objections.is_invalid) ||
        (against.is_slow && !was.objections.is_slow) ||
        against.shortness > was.objections.shortness) {
      return {};
    }
    if (context.is_in_unit && verdict.ops > 1) return {};
    // A body may run many times, so no transpose moves into one.
    if (verdict.inside > was.inside) return {};
    if (was.price.hidden_bytes > 0) price.hidden_transposes = price.hidden_bytes = 0;
    ties = is_op && origin == node ? kBuiltOp : kChangedOp * verdict.ops;
  }
  if (context.is_shared) price.time += verdict.sharing;
  price.time = time_of(node, price.time, !is_given || verdict.is_respelt);
  if (is_op && layout_price_) price.transposes += layout_price_(node);
  if (std::isinf(price.transposes)) return {};
  // With no bytes to save, it leaves its unit only where that saves a transpose.
  if (context.is_fused) price.bytes = 0;
  const double faults = against.penalty == Penalty::error  ? kIllegal
                        : against.penalty == Penalty::host ? kOnHost
                                                           : 0;
  return weigh(objective_, faults, price, ties + kUnwelcome * static_cast<double>(verdict.looped));
}

}  // namespace untwist
