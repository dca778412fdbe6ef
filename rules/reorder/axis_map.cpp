#include "rules/reorder/axis_map.hpp"

#include <algorithm>
#include <numeric>

namespace untwist::rules {

AxisMap::AxisMap(const Site& site, std::size_t label_count)
    : site_(site), labels_(label_count), uses_(site.types.size()) {}

bool AxisMap::name(std::size_t tensor, Small<int> labels) {
  const auto& shape = site_.types[tensor].shape;
  if (!shape || shape->size() != labels.size() || !is_movable(*shape)) return false;
  for (std::size_t axis = 0; axis < labels.size(); ++axis) {
    Label& label = labels_[labels[axis]];
    const Dim& size = (*shape)[axis];
    if (size == 1) continue;
    if (label.size != 1 && label.size != size && label.cut != Cut::outer) label.cut = Cut::whole;
    label.size = size;
  }
  uses_[tensor] = std::move(labels);
  return true;
}

void AxisMap::limit(int label, Cut cut) {
  if (labels_[label].cut != Cut::whole) labels_[label].cut = cut;
}

bool AxisMap::has(std::size_t tensor, int label) const {
  return is_named(tensor) && std::ranges::count(*uses_[tensor], label) > 0;
}

bool AxisMap::is_factored() const {
  return std::ranges::any_of(labels_, [](const Label& label) { return !label.inner.empty(); });
}

Dim AxisMap::size_of_label(std::size_t tensor, int label) const {
  if (!is_named(tensor)) return 1;
  const Small<int>& labels = *uses_[tensor];
  const auto found = std::ranges::find(labels, label);
  return found == labels.end() ? Dim(1) : site_.shape(tensor)[found - labels.begin()];
}

bool AxisMap::can_cut(int label) const {
  if (cut(label) != Cut::outer) return cut(label) != Cut::whole;
  const Dim inner = inner_size(label);
  for (std::size_t tensor = 0; tensor < uses_.size(); ++tensor) {
    if (has(tensor, label) && !size_of_label(tensor, label).over(inner)) return false;
  }
  return true;
}

std::optional<Small<Part>> AxisMap::follow(const Trigger& trigger, bool lenient) {
  if (!is_named(trigger.tensor)) return {};
  const auto arranged = arrange(trigger.shuffle, site_.shape(trigger.tensor));
  if (!arranged) return {};
  Small<Part> parts;
  for (const Piece& piece : arranged->pieces) {
    const int label = labels_of(trigger.tensor)[piece.axis];
    const bool continues = !parts.empty() && parts.back().label == label;
    parts.push_back({label, continues ? parts.back().index + 1 : 0});
    if (continues) labels_[label].inner.push_back(piece.size);
  }
  for (int label = 0; label < label_count(); ++label) {
    if (part_count(label) == 1 || can_cut(label)) continue;
    if (!lenient) return {};
    labels_[label].inner.clear();
  }
  Small<Part> order;
  for (const std::int64_t piece : arranged->order) {
    if (parts[piece].index < part_count(parts[piece].label)) order.push_back(parts[piece]);
  }
  return order;
}

void AxisMap::heal(Small<Part>& order) {
  for (std::size_t k = order.size(); k-- > 1;) {
    const auto [label, index] = order[k];
    if (order[k - 1] != Part{label, index - 1}) continue;
    auto& inner = labels_[label].inner;
    if (index > 1) inner[index - 2] = *inner[index - 2].times(inner[index - 1]);
    inner.erase(inner.begin() + index - 1);
    order.erase(order.begin() + k);
    for (Part& part : order) {
      if (part.label == label && part.index > index) --part.index;
    }
  }
}

Dim AxisMap::size(std::size_t tensor, Part part) const {
  const Dim whole = size_of_label(tensor, part.label);
  if (whole == 1 || labels_[part.label].inner.empty()) return whole;
  return part.index > 0 ? labels_[part.label].inner[part.index - 1]
                        : *whole.over(inner_size(part.label));
}

Dim AxisMap::size(std::size_t tensor, const Axis& axis) const {
  if (axis.size() == 1) return size(tensor, axis.front());
  Dim product;
  for (const Part part : axis) product = *product.times(size(tensor, part));
  return product;
}

bool AxisMap::go_together(Part a, Part b) const {
  for (std::size_t tensor = 0; tensor < uses_.size(); ++tensor) {
    if ((size(tensor, a) == 1) != (size(tensor, b) == 1)) return false;
  }
  return true;
}

void AxisMap::move(std::size_t tensor, std::span<const Axis> axes, Reordering& result) const {
  Small<Part> parts;
  Small<Dim> factors;
  for (const int label : labels_of(tensor)) {
    for (int index = 0; index < part_count(label); ++index) {
      parts.push_back({label, index});
      factors.push_back(size(tensor, parts.back()));
    }
  }
  Small<std::int64_t> perm;
  Shape shape;
  shape.reserve(axes.size());
  for (const Axis& axis : axes) {
    shape.push_back(size(tensor, axis));
    for (const Part part : axis) {
      const auto found = std::ranges::find(parts, part);
      if (found != parts.end()) perm.push_back(found - parts.begin());
    }
  }
  result.shuffles[tensor] = Shuffle::of(view(factors), view(perm));
  result.site.types[tensor].shape = std::move(shape);
}

std::size_t highest_rank(const Site& site) {
  std::size_t rank = 0;
  for (const TensorType& type : site.types) {
    if (type.shape) rank = std::max(rank, type.shape->size());
  }
  return rank;
}

std::optional<Perm> whole_order(const Site& site, const Trigger& trigger) {
  const Shape& from = site.shape(trigger.tensor);
  if (trigger.shuffle.empty()) return {};
  if (auto perm = whole_axes(trigger.shuffle, from, trigger.shape)) return perm;
  OnePermute one = as_one_permute(trigger.shuffle, from, from, from.size());
  return one.input == from ? std::optional(std::move(one.perm)) : std::nullopt;
}

void permute_tensor(Reordering& result, std::size_t tensor, const Perm& perm) {
  Shape& shape = *result.site.types[tensor].shape;
  result.shuffles[tensor] = Shuffle::of(shape, perm);
  shape = permuted(shape, perm);
}

Reordering unmoved(const Site& site) { return {site, std::vector<Shuffle>(site.types.size())}; }

bool moves_elements(const Reordering& reordering) {
  return !std::ranges::all_of(reordering.shuffles, &Shuffle::empty);
}

Small<int> label_range(std::size_t first, std::size_t end) {
  Small<int> labels(end - first);
  std::iota(labels.begin(), labels.end(), static_cast<int>(first));
  return labels;
}

bool has_border(std::span<const Dim> shape, const Dim& count) {
  Dim product;
  for (const Dim& size : shape) {
    product = *product.times(size);
    if (product == count) return true;
  }
  return false;
}

bool is_single(const TensorType& type) {
  return type.shape && std::ranges::all_of(*type.shape, [](const Dim& size) { return size == 1; });
}

void strip_units(Shape& shape, std::size_t rank) {
  while (shape.size() > rank && shape.front() == 1) shape.erase(shape.begin());
}

}  // namespace untwist::rules
