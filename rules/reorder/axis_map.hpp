// The axes of one op, as labels that its tensors share, and the bookkeeping to cut and reorder
// them.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "rules/reorder/reorder.hpp"

namespace untwist::rules {

/// How an axis may be cut into factors.
enum class Cut : std::uint8_t {
  whole,   ///< Not at all.
  free,    ///< Anywhere, and the factors may go anywhere.
  within,  ///< Anywhere, but the factors stay one axis.
  outer,   ///< Its size differs between tensors; an inner factor that they share may be cut off.
};

/// One factor of a label.
struct Part {
  int label;
  int index = 0;

  friend bool operator==(const Part&, const Part&) = default;
};

/// An axis of a reordered tensor: the parts that it merges. None for a new size-1 axis.
using Axis = Small<Part, 2>;

class AxisMap {
 public:
  AxisMap(const Site& site, std::size_t label_count);

  /// Names the axes of one tensor. A tensor that is never named stays as it is. False if the tensor
  /// cannot move or has another rank.
  [[nodiscard]] bool name(std::size_t tensor, Small<int> labels);
  /// Lets a label be cut no more freely than `cut`.
  void limit(int label, Cut cut);
  /// Lets a label be cut anywhere. Each tensor that has it must have its size, or 1.
  void release(int label) { labels_[label].cut = Cut::free; }

  int label_count() const { return static_cast<int>(labels_.size()); }
  Cut cut(int label) const { return labels_[label].cut; }
  bool is_named(std::size_t tensor) const { return uses_[tensor].has_value(); }
  const Small<int>& labels_of(std::size_t tensor) const { return *uses_[tensor]; }
  bool has(std::size_t tensor, int label) const;
  /// Whether the label has size 1 in every tensor.
  bool is_unit(int label) const { return labels_[label].size == 1; }
  int part_count(int label) const { return static_cast<int>(labels_[label].inner.size()) + 1; }
  bool is_factored() const;
  /// The product of a label's factors but the outermost.
  Dim inner_size(int label) const { return *element_count(view(labels_[label].inner)); }

  /// Cuts the labels as the trigger cuts its tensor, and gives their parts in the trigger's order.
  /// Size-1 axes are left out. Nothing if that cuts a label which may not be cut; with `lenient`,
  /// such a label stays whole instead, where its outermost factor goes.
  std::optional<Small<Part>> follow(const Trigger& trigger, bool lenient = false);
  /// Undoes each cut whose two sides are still neighbours in `order`.
  void heal(Small<Part>& order);

  /// 1 if the tensor lacks the label or broadcasts along it.
  Dim size(std::size_t tensor, Part part) const;
  Dim size(std::size_t tensor, const Axis& axis) const;
  /// Whether each tensor has both parts or neither, so that they can be one axis.
  bool go_together(Part a, Part b) const;

  /// Records in `result` that a tensor now has `axes`, which must hold each part that it has.
  void move(std::size_t tensor, std::span<const Axis> axes, Reordering& result) const;

 private:
  struct Label {
    Cut cut = Cut::free;
    Dim size = 1;
    /// Its factors after the outermost, whose size is what each tensor has left.
    Small<Dim, 2> inner;
  };

  Dim size_of_label(std::size_t tensor, int label) const;
  bool can_cut(int label) const;

  const Site& site_;
  Small<Label> labels_;
  std::vector<std::optional<Small<int>>> uses_;
};

/// Makes one axis fewer: drops one that no tensor needs, or else merges the first two that
/// `can_merge` allows. False if it can do neither.
template <class IsIdle, class CanMerge>
bool lose_an_axis(std::vector<Axis>& axes, IsIdle is_idle, CanMerge can_merge) {
  auto lost = std::ranges::find_if(axes, is_idle);
  if (lost == axes.end()) {
    const auto kept = std::ranges::adjacent_find(
        axes, [&](const Axis& a, const Axis& b) { return can_merge(a.back(), b.front()); });
    if (kept == axes.end()) return false;
    lost = kept + 1;
    kept->insert(kept->end(), lost->begin(), lost->end());
  }
  axes.erase(lost);
  return true;
}

/// The trigger as an order of whole axes of its tensor, if it is one that moves elements.
std::optional<Perm> whole_order(const Site& site, const Trigger& trigger);
/// Records in `result` that a tensor, which has not moved yet, is permuted.
void permute_tensor(Reordering& result, std::size_t tensor, const Perm& perm);

/// A reordering in which nothing has moved yet.
Reordering unmoved(const Site& site);
bool moves_elements(const Reordering& reordering);

/// first, first + 1, ... up to but not including end.
Small<int> label_range(std::size_t first, std::size_t end);
/// Whether a shape has a border between axes after its first `count` elements' worth of axes.
bool has_border(std::span<const Dim> shape, const Dim& count);
/// Whether a tensor is known to have exactly one element.
bool is_single(const TensorType& type);
/// Drops leading size-1 axes while the rank is above `rank`.
void strip_units(Shape& shape, std::size_t rank);

}  // namespace untwist::rules
