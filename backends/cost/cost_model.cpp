#include "backends/cost/cost_model.hpp"

#include "engine/egraph/hash_index.hpp"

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

/// More than all the broken units that a graph could have.
constexpr double kIllegal = 1e9;

}  // namespace

CostModel::CostModel(const rules::TensorEGraph& tensors, const Graph& original,
                     const rules::Imported& imported, const BackendSpec& backend,
                     const Prices& prices, Objective objective, LayoutPrice layout_price)
    : tensors_(tensors),
      original_(original),
      imported_(imported),
      legality_(backend, tensors.dialect().table, opset_version(tensors.dialect().opsets, "")),
      prices_(prices),
      objective_(objective),
      layout_price_(std::move(layout_price)),
      max_permute_rank_(max_permute_rank(backend)),
      ops_(tensors.site_count()) {}

Price CostModel::price_of_transpose(const TensorType& type) const {
  return prices_.of({.op = "Transpose", .inputs = {&type, 1}});
}

CostModel::Assessment CostModel::assess_movement(DType dtype, const rules::Move& move) const {
  Assessment total;
  std::array<TensorType, 2> types{{{}, {dtype, tensors_.moves().shape(move.from)}}};
  const auto step = [&](const char* op, const Shape& result) {
    types[0] = std::exchange(types[1], {dtype, result});
    const NodeView view{.op = op,
                        .row = tensors_.dialect().row("", op),
                        .inputs = std::span(types).first(1),
                        .outputs = std::span(types).last(1)};
    total.objections |= legality_.to_movement(view);
    total.price += prices_.of(view);
    ++total.ops;
  };
  const Shape& to = tensors_.moves().shape(move.to);
  if (!move.shuffle.empty()) {
    const rules::Spelling spelling = spell(move.shuffle, *types[1].shape, to, max_permute_rank_);
    if (spelling.input != types[1].shape) step("Reshape", spelling.input);
    step("Transpose", permuted(spelling.input, spelling.perm));
  }
  if (move.shuffle.empty() || to != types[1].shape) step("Reshape", to);
  return total;
}

CostModel::Assessment CostModel::assess_op(const rules::Site& site) const {
  const Node& node = site.operation.node;
  std::span<const TensorType> inputs = std::span(site.types).first(site.operand_count());
  std::vector<TensorType> spread;
  if (!inputs.empty() && site.operation.input_of(inputs.size() - 1) >= inputs.size()) {
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      spread.resize(site.operation.input_of(k));
      spread.push_back(inputs[k]);
    }
    inputs = spread;
  }
  const NodeView view{node.domain,
                      node.op,
                      site.row,
                      node.layout.is_standard() ? nullptr : &node.layout,
                      inputs,
                      std::span(site.types).subspan(site.operand_count()),
                      site.axes ? std::span(*site.axes) : std::span<const std::int64_t>()};
  Assessment found{legality_.to_op(view, site), prices_.of(view), 1};
  for (const Body& body : tensors_.bodies(site.operation.instance)) {
    const auto [transposes, bytes] = count_transposes(body.graph);
    found.price += {static_cast<double>(transposes) * price_of_transpose({}).transposes, bytes};
    found.inside += transposes;
  }
  if (!node.is("If")) found.looped = found.inside;
  return found;
}

const CostModel::Assessment* CostModel::assess(NodeId node) {
  const egraph::EGraph& graph = tensors_.graph();
  if (const rules::SiteId site = tensors_.site_of(node); site != rules::kNoSite) {
    std::optional<Assessment>& known = ops_[index(site)];
    if (!known) known = assess_op(tensors_.site(site));
    return &*known;
  }
  if (graph.op(node) != tensors_.ops().permute || tensors_.moves().is_literal(graph.attr(node))) {
    return nullptr;
  }
  const DType dtype = tensors_.facts(graph.class_of(node)).dtype;
  const auto [entry, is_new] =
      movements_.try_emplace(egraph::pack(index(graph.attr(node)), index(dtype)));
  if (is_new) entry->second = assess_movement(dtype, tensors_.moves()[graph.attr(node)]);
  return &entry->second;
}

Objections CostModel::objections(NodeId node) {
  const Assessment* assessment = assess(node);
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
  const Assessment* assessment = assess(node);
  if (assessment == nullptr) return leaf_cost(node, context);
  Price price = assessment->price;
  const Objections against = objections(node);
  const NodeId origin = tensors_.origin(node);
  const bool is_op = tensors_.site_of(node) != rules::kNoSite;
  const std::uint32_t source = imported_.source(node);
  double ties = kKeptOp;
  if (source != rules::Imported::kNone) {
    // A Transpose that moves nothing is free only if it can be written as a reshape.
    if (!is_op && price.transposes == 0 && original_.nodes[source].is("Transpose")) {
      if (against.is_invalid)
        price = price_of_transpose(tensors_.type(tensors_.graph().class_of(node)));
      ties = kChangedOp;
    }
    price.hidden_transposes = price.hidden_bytes = 0;
    if (against.breaks_limit) ties = kUnwelcome;
    // No transpose that runs is worth making to lose one that does not.
    if (context.is_folded && price.transposes > 0) {
      price = {};
      ties = kUnwelcome;
    }
  } else {
    // What is true of the input's node already does not count against its other orders.
    const Assessment was =
        is_op && imported_.source(origin) != rules::Imported::kNone
            ? *assess(origin)
            : Assessment{.price = is_op ? price : Price(), .inside = assessment->inside};
    if (against.breaks_limit || (against.is_invalid && !was.objections.is_invalid) ||
        (against.is_slow && !was.objections.is_slow) ||
        against.shortness > was.objections.shortness) {
      return {};
    }
    if (context.is_in_unit && assessment->ops > 1) return {};
    // A body may run many times, so no transpose moves into one.
    if (assessment->inside > was.inside) return {};
    if (was.price.hidden_bytes > 0) price.hidden_transposes = price.hidden_bytes = 0;
    ties = is_op && origin == node ? kBuiltOp : kChangedOp * assessment->ops;
  }
  if (is_op && layout_price_) price.transposes += static_cast<double>(layout_price_(node));
  // With no bytes to save, it leaves its unit only where that saves a transpose.
  if (context.is_fused) price.bytes = 0;
  return weigh(objective_, against.breaks_hard_limit ? kIllegal : 0, price,
               ties + kUnwelcome * static_cast<double>(assessment->looped));
}

}  // namespace untwist
