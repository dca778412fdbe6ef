#include "backends/cost/speller.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/tally.hpp"

namespace untwist {
namespace {

using rules::Shuffle;
using rules::Small;

/// One of several passes permutes at most this many blocks of factors.
constexpr std::size_t kMostBlocks = 4;
/// With more factors than this, only the first pass that gains most is followed.
constexpr std::size_t kMostSearched = 6;
constexpr std::int64_t kMostSlices = 256;
constexpr int kMostSlicedOps = 4096;
/// The search for a divisor starts no higher.
constexpr std::int64_t kLargestCut = 4096;

bool is_legal(const Assessment& it) {
  return !it.objections.is_invalid && !it.objections.breaks_limit();
}

std::string key_of(DType dtype, const Shuffle& shuffle) {
  std::string key(shuffle.perm.begin(), shuffle.perm.end());
  for (const Dim& factor : shuffle.factors) rules::append_key(key, factor);
  return key += static_cast<char>(dtype);
}

Shape factors_of(const Shuffle& shuffle) {
  return {shuffle.factors.begin(), shuffle.factors.end()};
}

/// The same Transpose with one axis cut in two, as evenly as its size allows.
std::optional<rules::OnePermute> with_axis_cut(Shape input, Perm perm, std::int64_t axis) {
  const std::int64_t size = input[axis].coefficient();
  auto outer = std::min(kLargestCut, static_cast<std::int64_t>(std::sqrt(size)));
  while (outer > 1 && size % outer != 0) --outer;
  if (outer < 2) return {};
  input[axis] = *input[axis].over(outer);
  input.insert(input.begin() + axis, outer);
  for (std::int64_t& each : perm) each += each > axis ? 1 : 0;
  perm.insert(std::ranges::find(perm, axis) + 1, axis + 1);
  return {{std::move(input), std::move(perm)}};
}

/// The shapes on which a Transpose by `order` does the shuffle: its factors, and axes of size 1.
std::vector<Shape> shapes_for(const Shuffle& shuffle, const Perm& order) {
  std::vector<Shape> shapes;
  for (unsigned chosen = 0; order.size() <= 12 && chosen < 1U << order.size(); ++chosen) {
    if (std::popcount(chosen) != std::ssize(shuffle.factors)) continue;
    Shape shape(order.size());
    const auto* factor = shuffle.factors.data();
    for (std::size_t axis = 0; axis < order.size(); ++axis) {
      if ((chosen >> axis & 1U) != 0) shape[axis] = *factor++;
    }
    if (Shuffle::of(shape, order) == shuffle) shapes.push_back(std::move(shape));
  }
  return shapes;
}

/// A first pass: the order in which it leaves the factors, and how many pairs of them it has then
/// brought together for good.
struct Opening {
  Perm order;
  std::size_t joins = 0;
};

/// Each way to cut the factors into `blocks` runs and to permute those, with the most joins first.
std::vector<Opening> openings(const Shuffle& shuffle, std::size_t blocks) {
  const std::size_t count = shuffle.perm.size();
  const Perm places = inverted(shuffle.order());
  std::vector<Opening> found;
  std::vector<char> is_cut(count - 1);
  std::fill_n(is_cut.begin(), blocks - 1, 1);
  do {
    Ints starts{0};
    for (std::size_t k = 1; k < count; ++k) {
      if (is_cut[k - 1] != 0) starts.push_back(static_cast<std::int64_t>(k));
    }
    starts.push_back(static_cast<std::int64_t>(count));
    Perm runs = identity_perm(blocks);
    while (std::next_permutation(runs.begin(), runs.end())) {
      // Two runs that stay neighbours are one, and so an opening with fewer blocks.
      const auto follows = [](std::int64_t a, std::int64_t b) { return b == a + 1; };
      if (std::ranges::adjacent_find(runs, follows) != runs.end()) continue;
      Opening opening;
      for (const std::int64_t run : runs) {
        if (!opening.order.empty() && follows(places[opening.order.back()], places[starts[run]])) {
          ++opening.joins;
        }
        for (std::int64_t k = starts[run]; k < starts[run + 1]; ++k) opening.order.push_back(k);
      }
      found.push_back(std::move(opening));
    }
  } while (std::prev_permutation(is_cut.begin(), is_cut.end()));
  std::ranges::stable_sort(found, std::greater{}, &Opening::joins);
  return found;
}

/// `shape` as what comes before one axis, that axis, and what comes after.
Shape around(std::span<const Dim> shape, std::size_t axis) {
  return {*element_count(shape.first(axis)), shape[axis], *element_count(shape.subspan(axis + 1))};
}

}  // namespace

Assessment& Assessment::operator+=(const Assessment& other) {
  objections |= other.objections;
  price += other.price;
  ops += other.ops;
  return *this;
}

Speller::Speller(const BackendSpec& backend, const rules::Dialect& dialect, const Prices& prices,
                 Objective objective)
    : backend_(backend),
      dialect_(dialect),
      prices_(prices),
      objective_(objective),
      legality_(backend, dialect.table, opset_version(dialect.opsets, "")),
      max_rank_(max_rank(backend, "", "Transpose")),
      transpose_row_(dialect.row("", "Transpose")),
      reshape_row_(dialect.row("", "Reshape")) {}

Assessment Speller::assess(NodeView view, DType dtype, std::span<const Shape> inputs,
                           std::span<const Shape> outputs) const {
  Small<TensorType, 2> types;
  for (const Shape& shape : inputs) types.push_back({dtype, shape});
  for (const Shape& shape : outputs) types.push_back({dtype, shape});
  view.inputs = rules::view(types).first(inputs.size());
  view.outputs = rules::view(types).last(outputs.size());
  return {legality_.to_movement(view), prices_.of(view), 1};
}

Assessment Speller::assess(DType dtype, const Shape& input, const Perm& perm) const {
  const Shape output = permuted(input, perm);
  return assess({.op = "Transpose", .row = transpose_row_, .order = perm}, dtype, {&input, 1},
                {&output, 1});
}

Spelling Speller::transpose(DType dtype, Shape input, Perm perm) const {
  Spelling found{{}, assess(dtype, input, perm)};
  Shape output = permuted(input, perm);
  found.passes.push_back({std::move(input), std::move(output), std::move(perm)});
  return found;
}

/// A compiler may see through a reshape that only drops a last axis of size 1, and run the
/// Transpose behind it on the shape that there was. This is the time that it would then lose.
double Speller::time_of_units(DType dtype, const Pass& pass, const Shape& from) const {
  const auto without_units = [](Shape shape) {
    shape.erase(std::remove(shape.begin(), shape.end(), Dim(1)), shape.end());
    return shape;
  };
  if (pass.perm.empty() || from.back() != Dim(1) ||
      without_units(pass.input) != without_units(from)) {
    return 0;
  }
  const auto perm = rules::keeping_units(Shuffle::of(pass.input, pass.perm), from);
  if (!perm) return 0;
  return std::max(
      0.0, assess(dtype, from, *perm).price.time - assess(dtype, pass.input, pass.perm).price.time);
}

Spelling Speller::between(DType dtype, Spelling spelling, const Shape& from,
                          const Shape& to) const {
  const Shape* now = &from;
  const auto reshape = [&](const Shape& next) {
    spelling.assessment +=
        assess({.op = "Reshape", .row = reshape_row_}, dtype, {now, 1}, {&next, 1});
  };
  if (objective_ == Objective::time && !spelling.passes.empty()) {
    spelling.assessment.price.time += time_of_units(dtype, spelling.passes[0], from);
  }
  for (const Pass& pass : spelling.passes) {
    if (pass.input != *now) reshape(pass.input);
    now = &pass.output;
  }
  if (spelling.passes.empty() || to != *now) reshape(to);
  return spelling;
}

double Speller::time_of_sharing(DType dtype, const Spelling& spelling, const Shape& from,
                                const Shape& to) const {
  const Shape& next = spelling.passes.empty() ? to : spelling.passes[0].input;
  if (objective_ != Objective::time || next == from) return 0;
  const auto time = [&](bool is_shared) {
    const NodeView view{.op = "Reshape", .row = reshape_row_, .is_shared = is_shared};
    return assess(view, dtype, {&from, 1}, {&next, 1}).price.time;
  };
  return std::max(0.0, time(true) - time(false));
}

bool Speller::is_better(const Assessment& a, const Assessment& b) const {
  return weigh(objective_, is_legal(a) ? 0 : 1, a.price, a.ops) <
         weigh(objective_, is_legal(b) ? 0 : 1, b.price, b.ops);
}

bool Speller::is_worth(const Assessment& fresh, const Assessment& old) const {
  Assessment doubted = fresh;
  doubted.price.time *= 1 + prices_.error();
  return is_legal(fresh) && is_better(doubted, old);
}

void Speller::keep_better(Spelling& best, Spelling other) const {
  if (other.passes.empty() || !is_legal(other.assessment)) return;
  if (best.passes.empty() || is_better(other.assessment, best.assessment)) best = std::move(other);
}

const Spelling& Speller::in_one_pass(DType dtype, const Shuffle& shuffle) {
  const auto [entry, is_new] = single_.try_emplace(key_of(dtype, shuffle));
  Spelling& best = entry->second;
  if (!is_new) return best;
  const Shape factors = factors_of(shuffle);
  const Perm perm = shuffle.order();
  keep_better(best, transpose(dtype, factors, perm));
  for (const Limit& limit : backend_.limits) {
    if (!limit.ops.contains({}, "Transpose")) continue;
    for (const Perm& order : limit.orders) {
      for (Shape& shape : shapes_for(shuffle, order)) {
        keep_better(best, transpose(dtype, std::move(shape), order));
      }
    }
    const std::int64_t missing = limit.min_rank.value_or(0) - std::ssize(perm);
    if (missing <= 0 || missing > std::ssize(perm) + 8) continue;
    Shape padded(missing, 1);
    Perm order = count_up(0, missing);
    padded.insert(padded.end(), factors.begin(), factors.end());
    for (const std::int64_t axis : perm) order.push_back(missing + axis);
    keep_better(best, transpose(dtype, std::move(padded), std::move(order)));
  }
  if (perm.size() >= kMostBlocks || (objective_ != Objective::time && !best.passes.empty())) {
    return best;
  }
  for (std::int64_t axis = 0; axis < std::ssize(perm); ++axis) {
    if (auto cut = with_axis_cut(factors, perm, axis)) {
      keep_better(best, transpose(dtype, std::move(cut->input), std::move(cut->perm)));
    }
  }
  return best;
}

/// Each pass but the last must leave fewer factors, so this ends. Only a first pass on two blocks,
/// of a shuffle that has three, need not.
const Spelling& Speller::in_passes(DType dtype, const Shuffle& shuffle) {
  const auto [entry, is_new] = several_.try_emplace(key_of(dtype, shuffle));
  Spelling& best = entry->second;
  if (!is_new) return best;
  best = in_one_pass(dtype, shuffle);
  const Shape factors = factors_of(shuffle);
  const std::size_t count = factors.size();
  for (std::size_t blocks = std::min(count, kMostBlocks); blocks >= 2; --blocks) {
    std::size_t least_joins = count == 3 && blocks == 2 ? 0 : 1;
    for (const auto& [order, joins] : openings(shuffle, blocks)) {
      if (joins < least_joins) break;
      const Spelling& first = in_one_pass(dtype, Shuffle::of(factors, order));
      const Shuffle rest =
          Shuffle::of(permuted(factors, order), composed(inverted(order), shuffle.order()));
      if (first.passes.empty() || rest.empty()) continue;
      if (count > 3) least_joins = joins;
      if (!best.passes.empty() && !is_better(first.assessment, best.assessment)) continue;
      const Spelling& then = joins > 0 ? in_passes(dtype, rest) : in_one_pass(dtype, rest);
      if (!then.passes.empty()) {
        Spelling both = first;
        both.passes.insert(both.passes.end(), then.passes.begin(), then.passes.end());
        both.assessment += then.assessment;
        keep_better(best, std::move(both));
      }
      if (count > kMostSearched) return best;
    }
  }
  return best;
}

Node Speller::native_node(const Pass& pass) const {
  const NativeOp& native = *pass.native;
  Node node{.op = native.op, .domain = native.domain};
  node.set(native.attribute, pass.block);
  if (pass.has_inner_blocks) node.set("mode", std::string("CRD"));
  // An op of the backend's own takes its tensors as they lie, and needs no layout to say so.
  const OpRow* row = dialect_.row(native.domain, native.op);
  if (native.is_channels_last && row != nullptr && (native.domain.empty() || row->laid_out)) {
    node.layout = {{{0, 2, 3, 1}}, {{0, 2, 3, 1}}};
  }
  return node;
}

/// The op's operand has the shape that the movement starts from, or its result that at the end.
Spelling Speller::natively(DType dtype, const Shuffle& shuffle, const Shape& from,
                           const Shape& to) const {
  Spelling best;
  if (from.size() != 4 && to.size() != 4) return best;
  for (const NativeOp& native : backend_.natives) {
    const OpRow* row = dialect_.row(native.domain, native.op);
    if (row != nullptr && std::ranges::count(row->avoided, dtype) > 0) continue;
    const bool has_modes = native.domain.empty() && native.kind == BlockKind::depth_to_space &&
                           opset_version(dialect_.opsets, "") >= 11;
    BlockOp op{native.kind, 0, native.is_channels_last ? Perm{0, 2, 3, 1} : Perm{}};
    BlockOp back = op;
    if (op.kind == BlockKind::depth_to_space) back.kind = BlockKind::space_to_depth;
    if (op.kind == BlockKind::space_to_depth) back.kind = BlockKind::depth_to_space;
    const auto attempt = [&](const Shape& input) {
      const auto move = block_move(op, input);
      if (!move || move->shuffle != shuffle) return;
      Spelling found{{{input, move->result, {}, &native, op.block, op.has_inner_blocks}}};
      const Node node = native_node(found.passes[0]);
      found.assessment =
          assess({node.domain, node.op, row, &node.layout}, dtype, {&input, 1}, {&move->result, 1});
      found.assessment.price.transposes = native.price;
      found.assessment.price.bytes = byte_size(dtype, input);
      keep_better(best, between(dtype, std::move(found), from, to));
    };
    for (const Dim& block : shuffle.factors) {
      if (!block.is_static()) continue;
      op.block = back.block = block.coefficient();
      for (int mode = 0; mode < (has_modes ? 2 : 1); ++mode) {
        op.has_inner_blocks = back.has_inner_blocks = mode == 1;
        attempt(from);
        if (const auto undone = block_move(back, to)) attempt(undone->result);
      }
    }
  }
  return best;
}

Spelling Speller::in_slices(DType dtype, const Shuffle& shuffle, std::size_t factor,
                            std::int64_t count, bool may_nest) {
  Shape factors = factors_of(shuffle);
  const Perm perm = shuffle.order();
  Spelling found{
      {{around(factors, factor), around(permuted(factors, perm), inverted(perm)[factor])}}};
  Pass& pass = found.passes[0];
  const std::int64_t total = factors[factor].coefficient();
  std::vector<Shape> cut, moved;
  Assessment each;
  for (std::int64_t k = 0; k < count; ++k) {
    const std::int64_t size = total / count + (k < total % count ? 1 : 0);
    factors[factor] = size;
    pass.slices.push_back({size, Shuffle::of(factors, perm)});
    cut.push_back(slice_of(pass.input, size));
    moved.push_back(slice_of(pass.output, size));
    if (k == 0 || cut[k] != cut[k - 1]) {
      const Shuffle& part = pass.slices.back().shuffle;
      each =
          (may_nest ? spell(dtype, part, cut[k], moved[k]) : whole(dtype, part, cut[k], moved[k]))
              .assessment;
    }
    found.assessment += each;
    if (!is_legal(found.assessment) || found.assessment.ops > kMostSlicedOps) return {};
  }
  const std::int64_t axis = 1;
  const auto view = [&](const std::string& op) {
    return NodeView{backend_.slicing_domain,
                    op,
                    dialect_.row(backend_.slicing_domain, op),
                    {},
                    {},
                    {},
                    {&axis, 1}};
  };
  const NodeView split = view(backend_.split_op);
  const NodeView concat = view(backend_.concat_op);
  if (split.row == nullptr || concat.row == nullptr) return {};
  found.assessment += assess(split, dtype, {&pass.input, 1}, cut);
  found.assessment += assess(concat, dtype, moved, {&pass.output, 1});
  return found;
}

/// The fewest slices, along any one factor, of which each can be moved whole. Failing that, the
/// longest factor is cut as finely as it can be, and each slice is cut again.
Spelling Speller::in_slices(DType dtype, const Shuffle& shuffle) {
  Spelling best;
  std::size_t longest = 0;
  std::int64_t finest = 1;
  for (std::size_t factor = 0; factor < shuffle.factors.size(); ++factor) {
    if (!shuffle.factors[factor].is_static()) continue;
    Spelling fewest;
    const auto attempt = [&](std::int64_t count) {
      Spelling found = in_slices(dtype, shuffle, factor, count, false);
      const bool works = !found.passes.empty() && is_legal(found.assessment);
      if (works) fewest = std::move(found);
      return works;
    };
    // Smaller slices are no less legal, so the least count that works is found by halving.
    std::int64_t too_few = 1;
    std::int64_t enough = std::min(kMostSlices, shuffle.factors[factor].coefficient());
    if (enough > finest) std::tie(longest, finest) = std::pair(factor, enough);
    if (!attempt(enough)) continue;
    while (enough - too_few > 1) {
      const std::int64_t count = (too_few + enough) / 2;
      (attempt(count) ? enough : too_few) = count;
    }
    // The most slices would often need no Transpose, and leave all its work to the Concat.
    if (objective_ != Objective::time && !best.passes.empty()) {
      if (enough > std::ssize(best.passes[0].slices)) continue;
      if (enough < std::ssize(best.passes[0].slices)) best = {};
    }
    keep_better(best, std::move(fewest));
  }
  if (best.passes.empty() && finest > 1) {
    keep_better(best, in_slices(dtype, shuffle, longest, finest, true));
  }
  return best;
}

Spelling Speller::whole(DType dtype, const Shuffle& shuffle, const Shape& from, const Shape& to) {
  if (shuffle.empty()) return between(dtype, {}, from, to);
  auto [input, perm] = as_one_permute(shuffle, from, to, max_rank_);
  Spelling plain = between(dtype, transpose(dtype, std::move(input), std::move(perm)), from, to);
  Spelling best = natively(dtype, shuffle, from, to);
  if (objective_ == Objective::time || plain.assessment.objections.breaks_limit() ||
      plain.assessment.price.transposes > backend_.permute_cost) {
    if (const Spelling& passes = in_passes(dtype, shuffle); !passes.passes.empty()) {
      keep_better(best, between(dtype, passes, from, to));
    }
  }
  return !best.passes.empty() && is_worth(best.assessment, plain.assessment) ? best : plain;
}

Spelling Speller::spell(DType dtype, const Shuffle& shuffle, const Shape& from, const Shape& to) {
  Spelling best = whole(dtype, shuffle, from, to);
  if (!best.assessment.objections.breaks_limit() || shuffle.empty() ||
      std::ranges::none_of(backend_.limits, &Limit::bounds_size) ||
      !in_passes(dtype, shuffle).passes.empty()) {
    return best;
  }
  Spelling sliced = in_slices(dtype, shuffle);
  if (!sliced.passes.empty()) keep_better(best, between(dtype, std::move(sliced), from, to));
  return best;
}

}  // namespace untwist
