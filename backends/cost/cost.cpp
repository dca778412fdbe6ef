#include "backends/cost/cost.hpp"

#include <algorithm>

#include "backends/cost/legality.hpp"
#include "engine/egraph/hash_index.hpp"
#include "library/optimizer/report/census.hpp"

namespace untwist {
namespace {

using egraph::index;
using rules::Constancy;
using rules::NodeId;

// Amounts at the level of ties.
constexpr double kKeptOp = 4;
constexpr double kNewOp = 5;
/// Rearranging stored data is cheaper than any op. Computing data, and reading sizes at run time,
/// are dearer than changing a few, so that they happen only where they remove a transpose.
constexpr double kStoredLeaf = 1;
constexpr double kComputedLeaf = 16;
/// A transpose in a loop may run many times, so the same one outside is better.
constexpr double kLoopedTranspose = 32;

/// More than all the broken units that a graph could have.
constexpr double kIllegal = 1e9;

void note(const std::optional<Violation>& broken, bool& legal, bool& hard) {
  legal = legal && !broken;
  hard = hard || (broken && broken->hard);
}

/// Whether the elements along the site's one axis lie apart in memory.
bool is_strided(const rules::Site& site) {
  if (!site.axes || site.axes->size() != 1 || !site.types[0].shape) return false;
  const Shape& shape = site.shape(0);
  return std::any_of(shape.begin() + site.axes->front() + 1, shape.end(),
                     [](const Dim& size) { return size != Dim(1); });
}

/// The product of the static sizes before a matrix's two.
double static_batch(const Shape& shape) {
  double count = 1;
  for (std::size_t k = 0; k + 2 < shape.size(); ++k) {
    if (shape[k].is_static()) count *= static_cast<double>(shape[k].coefficient());
  }
  return count;
}

/// A product with several matrices of weights packs them anew for each matrix that they meet.
double repacked_bytes(const rules::Site& site) {
  const bool shaped = std::ranges::all_of(site.types, [](auto& type) { return !!type.shape; });
  if (!site.operation.node.is("MatMul") || site.types.size() != 3 || !shaped ||
      site.constancy[1] == Constancy::live || static_batch(site.shape(1)) <= 1) {
    return 0;
  }
  const double repeats = static_batch(site.shape(2)) / static_batch(site.shape(1));
  return std::max(0.0, repeats - 1) * rules::byte_size(site.types[1].dtype, site.shape(1));
}

}  // namespace

CostModel::CostModel(const rules::TensorEGraph& tensors, const rules::Imported& imported,
                     const Backend& backend, Objective objective, LayoutPrice layout_price)
    : tensors_(tensors),
      imported_(imported),
      backend_(backend),
      objective_(objective),
      layout_price_(std::move(layout_price)),
      max_permute_rank_(max_permute_rank(backend)),
      max_hidden_bytes_(static_cast<double>(backend.option("max_hidden_bytes"))),
      op_prices_(tensors.site_count()) {}

bool CostModel::is_imported(NodeId node) const { return index(node) < imported_.sources.size(); }

void CostModel::check_reshape(DType dtype, const Shape& from, const Shape& to, Price& price) const {
  if (!has_limits(backend_, "", "Reshape")) return;
  const std::array<TensorType, 2> types{{{dtype, from}, {dtype, to}}};
  const Site site{.op = "Reshape",
                  .row = tensors_.dialect().row("", "Reshape"),
                  .inputs = std::span(types).first(1),
                  .outputs = std::span(types).last(1)};
  note(violation(backend_, site), price.legal, price.hard);
}

CostModel::Price CostModel::price_permute(DType dtype, const rules::Move& move) const {
  Price price{.known = true};
  const Shape& from = tensors_.moves().shape(move.from);
  const Shape& to = tensors_.moves().shape(move.to);
  if (move.shuffle.empty()) {
    check_reshape(dtype, from, to, price);
    return price;
  }
  const rules::Spelling spelling = rules::spell(move.shuffle, from, to, max_permute_rank_);
  const Shape turned = permuted(spelling.input, spelling.perm);
  const PermutePrice permute = permute_price(backend_, dtype, spelling.input, turned);
  note(permute.violation, price.legal, price.hard);
  if (spelling.input != from) check_reshape(dtype, from, spelling.input, price);
  if (turned != to) check_reshape(dtype, turned, to, price);
  price.ops += (spelling.input != from ? 1 : 0) + (turned != to ? 1 : 0);
  price.transposes = static_cast<double>(permute.weight);
  price.bytes = rules::byte_size(dtype, from);
  return price;
}

CostModel::Price CostModel::price_op(const rules::Site& site) const {
  Price price{.known = true};
  const Node& node = site.operation.node;
  Tally inside;
  for (const Body& body : tensors_.bodies(site.operation.instance)) {
    inside += count_transposes(body.graph);
  }
  if (!node.is("If")) price.looped = inside.transposes;
  if (node.is("Transpose") && !site.types.empty()) {
    const TensorType& type = site.types.front();
    inside += {1, type.shape ? rules::byte_size(type.dtype, *type.shape) : 0};
  }
  price.transposes = static_cast<double>(inside.transposes * backend_.permute_cost);
  price.bytes = inside.bytes;
  if (backend_.last_axis.contains(node.domain, node.op) && is_strided(site)) {
    price.hidden_bytes = rules::byte_size(site.types[0].dtype, site.shape(0));
  }
  price.hides_too_much = max_hidden_bytes_ > 0 &&
                         std::max(price.hidden_bytes, repacked_bytes(site)) > max_hidden_bytes_;
  if (has_limits(backend_, node.domain, node.op)) {
    std::vector<TensorType> inputs;
    for (std::size_t k = 0; k < site.operand_count(); ++k) {
      inputs.resize(site.operation.input_of(k));
      inputs.push_back(site.types[k]);
    }
    const Site limited{node.domain,
                       node.op,
                       site.row,
                       node.layout.is_standard() ? nullptr : &node.layout,
                       inputs,
                       std::span(site.types).subspan(site.operand_count()),
                       site.axes ? std::span(*site.axes) : std::span<const std::int64_t>()};
    note(violation(backend_, limited), price.legal, price.hard);
  }
  return price;
}

std::optional<extract::Cost> CostModel::leaf_cost(NodeId node) const {
  const rules::OpId op = tensors_.graph().op(node);
  if (op == tensors_.ops().permute_each) return {};
  extract::Cost cost{};
  if (op == tensors_.ops().evaluated || op == tensors_.ops().sizes) {
    const bool stored =
        tensors_.facts(tensors_.graph().class_of(node)).constancy == Constancy::stored;
    cost[kTies] = stored ? kStoredLeaf : kComputedLeaf;
  }
  return cost;
}

std::optional<extract::Cost> CostModel::cost(NodeId node) {
  const egraph::EGraph& graph = tensors_.graph();
  const rules::Facts& facts = tensors_.facts(graph.class_of(node));
  Price price;
  if (graph.op(node) == tensors_.ops().permute) {
    if (tensors_.moves().is_literal(graph.attr(node))) return {};
    Price& known = permute_prices_[egraph::pack(index(graph.attr(node)), index(facts.dtype))];
    if (!known.known) known = price_permute(facts.dtype, tensors_.moves()[graph.attr(node)]);
    price = known;
  } else if (const rules::SiteId site = tensors_.site_of(node); site != rules::kNoSite) {
    Price& known = op_prices_[index(site)];
    if (!known.known) known = price_op(tensors_.site(site));
    price = known;
    // A body may run many times, so no transpose moves into one. Origins come first, by id.
    const Price& origin = op_prices_[index(tensors_.site_of(tensors_.origin(node)))];
    if (origin.known && price.transposes > origin.transposes) return {};
    if (origin.known && price.hides_too_much && !origin.hides_too_much) return {};
    price.transposes += static_cast<double>(layout_price_(node));
    // What the input hides already is free, or removing it could make the report worse.
    if (origin.hidden_bytes > 0) price.hidden_bytes = 0;
  } else {
    return leaf_cost(node);
  }
  const bool kept = is_imported(node);
  const bool illegal = !price.legal && facts.constancy == Constancy::live;
  if (illegal && !kept) return {};
  const bool by_count = objective_ == Objective::count;
  const double second = by_count ? price.bytes + 2 * price.hidden_bytes
                                 : price.transposes + (price.hidden_bytes > 0 ? 2 : 0);
  const double ties =
      (kept ? kKeptOp : kNewOp * price.ops) + kLoopedTranspose * static_cast<double>(price.looped);
  return extract::Cost{illegal && price.hard ? kIllegal : 0,
                       by_count ? price.transposes : price.bytes, second, ties};
}

}  // namespace untwist
