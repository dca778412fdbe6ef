// Reordering a matrix product.
//
// Each factor of the result is a row (only the left operand has it), a column (only the right) or a
// batch. A product gives any order that ends in rows then columns, since a row or column may stand
// among the batch axes, where the other operand broadcasts. With its operands swapped, it gives
// any order that ends in columns then rows.
#include <algorithm>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/perm.hpp"
#include "rules/reorder/axis_map.hpp"

namespace untwist::rules {
namespace {

enum class Side : std::uint8_t { batch, row, column, inner };

/// Whether a side is stored with its last two axes swapped. That is all that the layout of a
/// `laid_out` product can say.
bool is_flipped(const Site& site, std::size_t operand) {
  return operand < site.operand_count() && site.operation.node.layout.input(operand) != nullptr;
}

/// Gives a product of the first two operands its layout, at the ranks that they now have.
void set_flipped(Site& site, bool left, bool right) {
  std::vector<Perm>& orders = site.operation.node.layout.inputs;
  orders.assign(right ? 2 : left ? 1 : 0, {});
  if (left) orders[0] = flipped_order(site.shape(0).size());
  if (right) orders[1] = flipped_order(site.shape(1).size());
}

/// The two tensors that are multiplied, if every other operand is a scalar or a channel vector.
std::optional<std::pair<std::size_t, std::size_t>> find_sides(const Site& site) {
  std::optional<std::size_t> left;
  std::optional<std::size_t> right;
  for (std::size_t k = 0; k < site.operand_count(); ++k) {
    if (site.role(k) == Role::left) {
      left = k;
    } else if (site.role(k) == Role::right) {
      right = k;
    } else if (!is_single(site.types[k]) && site.role(k) != Role::channel &&
               site.row->kind != OpKind::gemm) {
      return {};
    }
  }
  const auto is_matrix = [&](std::size_t k) {
    return site.types[k].shape && site.shape(k).size() >= 2 && is_movable(site.shape(k));
  };
  if (!left || !right || !is_matrix(*left) || !is_matrix(*right) ||
      !is_matrix(site.types.size() - 1) ||
      !(site.row->laid_out || site.operation.node.layout.is_standard())) {
    return {};
  }
  return std::pair(*left, *right);
}

/// Whether an operand may take a form that suits weights of at most `limit` bytes. Quantised
/// weights do so only on request: most kernels want them on the right, as one matrix.
bool weights_allow(const Site& site, std::size_t operand, double limit, bool quantised = false) {
  if (site.constancy[operand] == Constancy::live) return true;
  const DType dtype = site.types[operand].dtype;
  const auto count = static_cast<double>(element_count(site.shape(operand))->coefficient());
  return (quantised || (site.constancy[operand] >= Constancy::computable && is_float(dtype))) &&
         count * bit_width(dtype) / 8 <= limit;
}

void swap_operands(Reordering& result) {
  result.swaps = true;
  std::swap(result.site.types[0], result.site.types[1]);
  std::swap(result.site.constancy[0], result.site.constancy[1]);
}

class ProductReordering {
 public:
  ProductReordering(const Site& site, const Trigger& trigger, const Dialect& dialect,
                    std::pair<std::size_t, std::size_t> sides)
      : site_(site),
        trigger_(trigger),
        features_(dialect.features),
        max_rank_(dialect.rank_limit(*site.row)),
        left_(sides.first),
        right_(sides.second),
        result_(site.types.size() - 1),
        rows_(static_cast<int>(site.shape(result_).size()) - 2),
        columns_(rows_ + 1),
        inner_(rows_ + 2),
        map_(site, inner_ + 1) {}

  std::optional<Reordering> run() {
    if ((trigger_.shuffle.empty() && !is_too_high()) || is_channel(trigger_.tensor) ||
        !name(left_, rows_, inner_) || !name(right_, inner_, columns_) ||
        !name(result_, rows_, columns_) || !name_channels()) {
      return {};
    }
    const auto followed = map_.follow(trigger_);
    if (!followed) return {};
    order_ = *followed;
    if (!(trigger_.tensor == result_ ? complete_result() : complete_operand())) return {};
    if (!split_matrix() || !is_allowed()) return {};
    shrink();
    return build();
  }

 private:
  bool name(std::size_t tensor, int first, int second) {
    const std::size_t batch = site_.shape(tensor).size() - 2;
    if (batch > static_cast<std::size_t>(rows_)) return false;
    Small<int> labels = label_range(rows_ - batch, rows_);
    if (is_flipped(site_, tensor)) std::swap(first, second);
    labels.insert(labels.end(), {first, second});
    return map_.name(tensor, std::move(labels));
  }

  bool is_too_high() const { return highest_rank(site_) > max_rank_; }

  bool is_channel(std::size_t tensor) const {
    return tensor < site_.operand_count() && site_.role(tensor) == Role::channel;
  }

  /// Per-channel scales and zero points have an element for each column.
  bool name_channels() {
    for (std::size_t k = 0; k < site_.operand_count(); ++k) {
      if (!is_channel(k) || is_single(site_.types[k])) continue;
      if (site_.shape(right_).size() != 2 || !map_.name(k, {columns_})) return false;
      channels_.push_back(k);
    }
    return true;
  }

  Side side(Part part) const {
    if (part.label >= rows_) {
      return part.label == rows_ ? Side::row : part.label == columns_ ? Side::column : Side::inner;
    }
    const bool in_left = map_.size(left_, part) != 1;
    const bool in_right = map_.size(right_, part) != 1;
    if (in_left == in_right || map_.cut(part.label) == Cut::whole) return Side::batch;
    return in_left ? Side::row : Side::column;
  }

  bool is_ordered(int label) const { return std::ranges::count(order_, label, &Part::label) > 0; }

  /// The start of the run of `wanted` parts that ends at `end`.
  std::size_t run_start(std::size_t end, Side wanted) const {
    while (end > 0 && side(order_[end - 1]) == wanted) --end;
    return end;
  }

  /// Adds the rows or columns of size 1, which the trigger does not show.
  bool complete_result() {
    if (!is_ordered(columns_)) order_.push_back({columns_});
    if (!is_ordered(rows_)) {
      order_.insert(order_.begin() + run_start(order_.size(), Side::column), Part{rows_});
    }
    contracted_ = {Part{inner_}};
    return true;
  }

  /// Turns an operand's order into the result's: the other operand's own axis takes the place of
  /// the contracted one.
  bool complete_operand() {
    const auto is_inner = [&](Part part) { return part.label == inner_; };
    const auto first = std::ranges::find_if(order_, is_inner);
    const auto last = std::find_if_not(first, order_.end(), is_inner);
    if (last - first != map_.part_count(inner_)) return false;
    contracted_.assign(first, last);
    const bool from_left = trigger_.tensor == left_;
    std::size_t at = first - order_.begin();
    order_.erase(first, last);
    // In a side that is stored transposed, its own axis lies on the other side of the contracted
    // one.
    if (is_flipped(site_, trigger_.tensor))
      at = from_left ? order_.size() : run_start(at, Side::column);
    const auto place = order_.insert(order_.begin() + at, Part{from_left ? columns_ : rows_});
    const int own = from_left ? rows_ : columns_;
    if (!is_ordered(own)) order_.insert(from_left ? place : order_.end(), Part{own});
    for (int label = rows_; label-- > 0;) {
      if (!is_ordered(label) && !map_.is_unit(label)) order_.insert(order_.begin(), Part{label});
    }
    return true;
  }

  /// Cuts the order into batch axes and the two axes of the matrices.
  bool split_matrix() {
    const Side last = side(order_.back());
    if (last == Side::batch) return false;
    swapped_ = last == Side::row;
    const std::size_t minor = run_start(order_.size(), last);
    std::size_t major = run_start(minor, swapped_ ? Side::column : Side::row);
    if (major == minor) return false;
    // Against one matrix, leading axes are rows already, so they need not be merged.
    const bool one_matrix = !swapped_ && major == 0;
    const std::vector<Axis> leading = group(0, one_matrix ? minor : major);
    batch_.assign(leading.begin(), leading.end() - (one_matrix ? 1 : 0));
    major_ = one_matrix ? leading.back() : Axis(order_.begin() + major, order_.begin() + minor);
    minor_.assign(order_.begin() + minor, order_.end());
    place_units();
    return true;
  }

  /// Makes axes of some parts: whole axes as they are, and factors as the trigger's shape has them.
  std::vector<Axis> group(std::size_t begin, std::size_t end) const {
    std::vector<Axis> axes;
    Dim before;
    for (std::size_t k = begin; k < end; ++k) {
      const bool joins = k > begin && map_.is_factored() && !has_border(trigger_.shape, before) &&
                         map_.cut(order_[k].label) == Cut::free &&
                         map_.cut(order_[k - 1].label) == Cut::free &&
                         map_.go_together(order_[k - 1], order_[k]);
      if (!joins) axes.emplace_back();
      axes.back().push_back(order_[k]);
      before = *before.times(map_.size(trigger_.tensor, order_[k]));
    }
    return axes;
  }

  void place_units() {
    if (map_.is_factored()) {
      if (trigger_.shape.front() == 1 && batch_.size() + 2 < trigger_.shape.size()) {
        batch_.emplace(batch_.begin());
      }
      return;
    }
    for (int label = 0; label < rows_; ++label) {
      if (!map_.is_unit(label)) continue;
      batch_.insert(batch_.begin() + std::min<std::size_t>(label, batch_.size()),
                    Axis{Part{label}});
    }
  }

  /// Loses as few batch axes as it takes to keep within the rank limit.
  void shrink() {
    const auto is_idle = [&](const Axis& axis) {
      return axis.empty() || map_.is_unit(axis.front().label);
    };
    const auto can_merge = [&](Part a, Part b) { return map_.go_together(a, b); };
    while (batch_.size() + 2 > max_rank_ && lose_an_axis(batch_, is_idle, can_merge)) {
    }
  }

  bool is_batched(int label) const {
    return std::ranges::any_of(batch_, [&](const Axis& axis) {
      return std::ranges::count(axis, label, &Part::label) > 0;
    });
  }

  bool is_allowed() const {
    const bool plain = site_.operation.node.is("MatMul");
    if (swapped_ && !(plain && weights_allow(site_, right_, features_.left_weights))) return false;
    // Cutting a matrix into a batch of smaller ones pays only where the other side is weights.
    const bool live = site_.constancy[right_] == Constancy::live;
    if (live && (is_batched(rows_) || is_batched(columns_))) return false;
    if (!channels_.empty() && is_batched(columns_)) return false;
    return !is_batched(columns_) ||
           weights_allow(site_, right_, features_.per_head_weights, features_.quantised_heads);
  }

  void move(std::size_t tensor, const Axis& first, const Axis& second, Reordering& result) const {
    std::vector<Axis> axes = batch_;
    axes.insert(axes.end(), {first, second});
    if (is_flipped(site_, tensor)) std::swap(axes[batch_.size()], axes.back());
    map_.move(tensor, axes, result);
  }

  std::optional<Reordering> build() const {
    Reordering result = unmoved(site_);
    result.factored = map_.is_factored();
    move(swapped_ ? right_ : left_, major_, contracted_, result);
    move(swapped_ ? left_ : right_, contracted_, minor_, result);
    move(result_, major_, minor_, result);
    for (const std::size_t k : channels_) map_.move(k, std::span(&minor_, 1), result);
    const std::size_t left_rank = site_.shape(left_).size();
    const std::size_t right_rank = site_.shape(right_).size();
    if (left_rank != right_rank || site_.constancy[right_] != Constancy::live) {
      strip_units(*result.site.types[left_rank < right_rank ? left_ : right_].shape, 2);
    }
    if (site_.row->laid_out) {
      // Its kernel may take no more than one matrix on the right.
      if (right_rank == 2) strip_units(*result.site.types[right_].shape, 2);
      if (right_rank == 2 && result.site.shape(right_).size() != 2) return {};
      set_flipped(result.site, is_flipped(site_, left_), is_flipped(site_, right_));
    }
    if (!moves_elements(result) && highest_rank(result.site) == highest_rank(site_)) return {};
    if (swapped_) swap_operands(result);
    return result;
  }

  const Site& site_;
  const Trigger& trigger_;
  const Features& features_;
  const std::size_t max_rank_;
  const std::size_t left_, right_, result_;
  /// The labels after the batch axes'.
  const int rows_, columns_, inner_;
  AxisMap map_;
  /// The result's new order, which is cut into batch_, major_ and minor_.
  Small<Part> order_;
  std::vector<Axis> batch_;
  Axis major_, minor_, contracted_;
  Small<std::size_t> channels_;
  bool swapped_ = false;
};

/// A tensor as a matrix whose second axis is the tensor's last.
Shape as_matrix(const Shape& shape) {
  return {*element_count(std::span(shape).first(shape.size() - 1)), shape.back()};
}

Shuffle flip(const Shape& matrix) { return Shuffle::of(matrix, Perm{1, 0}); }

/// Rewrites a product as a Gemm on the same elements in the same order, if it is one.
bool make_gemm(Site& site, const Dialect& dialect) {
  if (site.operation.node.is("Gemm")) return site.shape(0).size() == 2;
  const DType dtype = site.types[0].dtype;
  const Shape& right = site.shape(1);
  // Before opset 11, Gemm needs an addend.
  if (!site.operation.node.is("MatMul") || opset_version(dialect.opsets, "") < 11 ||
      (dtype != DType::f32 && dtype != DType::f64 && dtype != DType::f16) ||
      as_matrix(right).front() != right[right.size() - 2]) {
    return false;
  }
  for (TensorType& type : site.types) type.shape = as_matrix(*type.shape);
  site.operation.node.op = "Gemm";
  site.row = dialect.row("", "Gemm");
  return site.row != nullptr;
}

void set_flag(Node& node, const char* flag, bool on) {
  node.erase(flag);
  if (on) node.set(flag, std::int64_t{1});
}

/// For a row that `flips`, where the trigger swaps the last two axes of a tensor. No left side is
/// newly stored transposed, since kernels answer that with a transpose of their own.
std::optional<Reordering> reorder_flips(const Site& site, const Trigger& trigger) {
  if (site.operand_count() != 2 || !find_sides(site)) return {};
  Reordering result = unmoved(site);
  const auto transpose = [&](std::size_t tensor) {
    permute_tensor(result, tensor, flipped_order(site.shape(tensor).size()));
  };
  transpose(trigger.tensor);
  if (trigger.shuffle.empty() || trigger.shuffle != result.shuffles[trigger.tensor]) return {};
  const bool left = is_flipped(site, 0);
  const bool right = is_flipped(site, 1);
  if (trigger.tensor < 2) {
    if (trigger.tensor == 0 && !left) return {};
    set_flipped(result.site, left && trigger.tensor != 0, right != (trigger.tensor == 1));
    return result;
  }
  // (AB)' = B'A'. Quantised kernels ask more of one side than of the other, so those stay.
  if (!is_float(site.types[0].dtype) || site.constancy != std::vector(2, Constancy::live))
    return {};
  if (!right) transpose(1);
  swap_operands(result);
  set_flipped(result.site, false, !left);
  return result;
}

/// An Einsum's terms, the result's last, with a letter for each axis of an ellipsis too. Nothing if
/// an ellipsis broadcasts, which letters need not do.
std::optional<std::vector<std::string>> spelled_terms(const Site& site) {
  std::vector<std::size_t> ranks;
  for (const TensorType& type : site.types) {
    if (!type.shape) return {};
    ranks.push_back(type.shape->size());
  }
  Einsum einsum = read_einsum(site.operation.node, std::span(ranks).first(site.operand_count()));
  einsum.operands.push_back(einsum.result);
  std::string spare = "abcdefghijklmnopqrstuvwxyz";
  for (const char used : string_or(site.operation.node, "equation", "")) std::erase(spare, used);
  std::vector<std::optional<Dim>> sizes(spare.size());
  std::vector<std::string> terms;
  for (const Ints& labels : einsum.operands) {
    const Shape& shape = site.shape(terms.size());
    if (shape.size() != labels.size()) return {};
    std::string& term = terms.emplace_back();
    for (const std::size_t label : labels) {
      if (label < Einsum::kLetters) {
        term += static_cast<char>(label);
        continue;
      }
      const std::size_t k = label - Einsum::kLetters;
      if (k >= spare.size() || (sizes[k] && sizes[k] != shape[term.size()])) return {};
      sizes[k] = shape[term.size()];
      term += spare[k];
    }
  }
  return terms;
}

/// The letters of one term of an Einsum follow that tensor's axes, and nothing else moves.
std::optional<Reordering> reorder_term(const Site& site, const Trigger& trigger) {
  auto terms = site.operation.results.size() == 1 ? spelled_terms(site) : std::nullopt;
  if (!terms || trigger.shuffle.empty()) return {};
  const std::string old = (*terms)[trigger.tensor];
  AxisMap map(site, old.size());
  for (int label = 0; label < map.label_count(); ++label) map.limit(label, Cut::whole);
  if (!map.name(trigger.tensor, label_range(0, old.size()))) return {};
  const auto order = map.follow(trigger);
  if (!order) return {};
  std::vector<Axis> axes;
  for (const Part part : *order) axes.push_back({part});
  for (int label = 0; label < map.label_count(); ++label) {
    if (map.is_unit(label)) axes.insert(axes.begin() + label, Axis{Part{label}});
  }
  Reordering result = unmoved(site);
  map.move(trigger.tensor, axes, result);
  for (std::size_t k = 0; k < axes.size(); ++k) (*terms)[trigger.tensor][k] = old[axes[k][0].label];
  std::string equation = terms->front();
  for (std::size_t k = 1; k < terms->size(); ++k) {
    equation += (k + 1 < terms->size() ? "," : "->") + (*terms)[k];
  }
  result.site.operation.node.set("equation", std::move(equation));
  return result;
}

}  // namespace

std::optional<Reordering> reorder_product(const Site& site, const Trigger& trigger,
                                          const Dialect& dialect) {
  const auto sides = find_sides(site);
  if (!sides) return {};
  return ProductReordering(site, trigger, dialect, *sides).run();
}

std::optional<Reordering> reorder_flags(const Site& site, const Trigger& trigger,
                                        const Dialect& dialect) {
  if (site.operation.node.is("Einsum")) return reorder_term(site, trigger);
  if (site.row->flips) return reorder_flips(site, trigger);
  if (!dialect.features.gemm_flags || trigger.shuffle.perm.size() != 2 || !find_sides(site)) {
    return {};
  }
  Reordering result = unmoved(site);
  if (!make_gemm(result.site, dialect)) return {};
  const std::size_t last = site.types.size() - 1;
  if ((trigger.tensor > 1 && trigger.tensor != last) ||
      trigger.shuffle != flip(result.site.shape(trigger.tensor))) {
    return {};
  }
  const auto transpose = [&](std::size_t tensor) {
    Shape& shape = *result.site.types[tensor].shape;
    shape.insert(shape.begin(), 2 - shape.size(), Dim(1));
    result.shuffles[tensor] = flip(shape);
    std::swap(shape[0], shape[1]);
  };
  transpose(trigger.tensor);
  Node& node = result.site.operation.node;
  const bool left_flipped = node.int_or("transA", 0) != 0;
  const bool right_flipped = node.int_or("transB", 0) != 0;
  if (trigger.tensor != last) {
    set_flag(node, "transA", left_flipped != (trigger.tensor == 0));
    set_flag(node, "transB", right_flipped != (trigger.tensor == 1));
    return result;
  }
  if (!weights_allow(site, 1, dialect.features.left_weights)) return {};
  if (site.operand_count() > 2 && !is_single(site.types[2])) {
    const auto& addend = site.types[2].shape;
    if (!addend || addend->size() > 2 || !is_movable(*addend)) return {};
    transpose(2);
  }
  set_flag(node, "transA", !right_flipped);
  set_flag(node, "transB", !left_flipped);
  swap_operands(result);
  return result;
}

}  // namespace untwist::rules
