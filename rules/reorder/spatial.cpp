#include "rules/reorder/spatial.hpp"

#include <algorithm>
#include <array>

#include "engine/tensor/attributes.hpp"

namespace untwist::rules {
namespace {

bool is_pointwise(const Site& site) {
  const Node& node = site.operation.node;
  if (node.is("BatchNormalization")) return true;
  if (site.row->kind != OpKind::conv) return false;
  const auto all_are = [&](const char* name, std::int64_t value) {
    return std::ranges::all_of(ints_or(node, name, {}), [&](auto each) { return each == value; });
  };
  for (std::size_t k = 0; k < site.operand_count(); ++k) {
    if (site.role(k) != Role::weights) continue;
    const Perm& stored = storage(site, node.layout, k);
    const Shape kernel = stored.empty() ? site.shape(k) : permuted(site.shape(k), inverted(stored));
    if (element_count(std::span(kernel).subspan(2)) != Dim(1)) return false;
  }
  return all_are("strides", 1) && all_are("pads", 0);
}

/// A shape of the old one's rank, with its channels in their place and `before` positions ahead of
/// them. It is the trigger's if that will do, and else as near the old one as it can be.
Shape shape_for_positions(const Shape& old, std::size_t channels, const Dim& before,
                          std::span<const Dim> wanted) {
  const bool fits = wanted.size() == old.size() && wanted[channels] == old[channels] &&
                    wanted[0] == (channels == 1 ? before : old[0]);
  if (fits) return {wanted.begin(), wanted.end()};
  if (channels != 1 || before == old[0]) return old;
  Shape shape(old.size());
  shape[0] = before;
  shape[1] = old[1];
  shape.back() = *element_count(old)->over(before)->over(old[1]);
  return shape;
}

}  // namespace

const Perm& storage(const Site& site, const Layout& layout, std::size_t tensor) {
  static const Perm standard;
  const Perm* stored = tensor < site.operand_count() ? layout.input(site.operation.input_of(tensor))
                                                     : layout.output(tensor - site.operand_count());
  return stored == nullptr ? standard : *stored;
}

std::size_t channel_axis(const Site& site, std::size_t tensor) {
  const Perm& perm = storage(site, site.operation.node.layout, tensor);
  return perm.empty() ? 1 : inverted(perm)[1];
}

bool name_stored(AxisMap& map, const Site& site, std::size_t tensor, const Small<int>& labels) {
  const Perm& perm = storage(site, site.operation.node.layout, tensor);
  if (perm.empty()) return map.name(tensor, labels);
  if (perm.size() != labels.size()) return false;
  Small<int> stored;
  for (const std::int64_t axis : perm) stored.push_back(labels[axis]);
  return map.name(tensor, std::move(stored));
}

bool name_spatial_op(AxisMap& map, const Site& site) {
  const OpKind kind = site.row->kind;
  const std::size_t result = site.operand_count();
  const auto with_spatial = [&](int first, int second) {
    Small<int> labels = label_range(kSpatial, map.label_count());
    labels.insert(labels.begin(), {first, second});
    return labels;
  };
  const auto channels = [&](std::size_t k) { return site.shape(k)[channel_axis(site, k)]; };
  const bool convolves = kind == OpKind::conv || kind == OpKind::conv_transpose;
  const Dim groups = site.operation.node.int_or("group", 1);
  const bool grouped = convolves && groups != 1;
  const bool depthwise = grouped && groups == channels(0) && groups == channels(result);
  const int out = convolves && !depthwise ? kOut : kIn;
  for (int label = 0; label < map.label_count(); ++label) {
    const bool windowed = label >= kSpatial && kind != OpKind::channelwise;
    const bool in_groups = grouped && !depthwise && label != kBatch;
    map.limit(label, windowed || in_groups ? Cut::whole : Cut::within);
  }
  for (std::size_t k = 0; k < result; ++k) {
    bool named = true;
    if (site.role(k) == Role::data) {
      named = name_stored(map, site, k, with_spatial(kBatch, kIn));
    } else if (site.role(k) == Role::weights) {
      const bool transposed = kind == OpKind::conv_transpose;
      const int second = grouped ? kGroupShare : transposed ? kOut : kIn;
      named = name_stored(map, site, k, with_spatial(transposed ? kIn : out, second));
    } else if (site.role(k) == Role::channel && !is_single(site.types[k])) {
      named = map.name(k, {out});
    }
    if (!named) return false;
  }
  return name_stored(map, site, result, with_spatial(kBatch, out));
}

Small<int> places(const AxisMap& map, const Small<Part>& order, bool swap_spatial) {
  Small<int> takers = label_range(0, map.label_count());
  Small<int> spatial;
  for (const Part part : order) {
    if (swap_spatial && part.label >= kSpatial && part.index == 0) spatial.push_back(part.label);
  }
  Small<int> sorted = spatial;
  std::ranges::sort(sorted);
  for (std::size_t k = 0; k < sorted.size(); ++k) takers[sorted[k]] = spatial[k];
  return takers;
}

std::vector<Axis> parts_in_places(const Small<int>& takers, const Small<Part>& order) {
  std::vector<Axis> axes;
  for (const int taker : takers) {
    Axis& axis = axes.emplace_back();
    std::ranges::copy_if(order, std::back_inserter(axis),
                         [&](Part part) { return part.label == taker; });
    if (axis.empty()) axis.push_back({taker});
  }
  return axes;
}

Reordering regrouped(const AxisMap& map, const Site& site, std::span<const Axis> axes) {
  Reordering result = unmoved(site);
  for (std::size_t tensor = 0; tensor < site.types.size(); ++tensor) {
    if (!map.is_named(tensor)) continue;
    std::vector<Axis> own;
    for (const int place : map.labels_of(tensor)) own.push_back(axes[place]);
    map.move(tensor, own, result);
  }
  return result;
}

std::optional<Reordering> reorder_positions(const Site& site, const Trigger& trigger,
                                            const Dialect& dialect) {
  const std::size_t result = site.operand_count();
  const std::size_t rank = site.shape(0).size();
  AxisMap map(site, kSpatial + rank - 2);
  if ((trigger.tensor != 0 && trigger.tensor != result) || !name_spatial_op(map, site) ||
      !is_pointwise(site)) {
    return {};
  }
  const std::size_t channels = channel_axis(site, 0);
  if (channels != channel_axis(site, result) || (channels != 1 && channels != rank - 1)) return {};
  if (rank == 2 && !dialect.features.positions_in_batch) return {};
  map.release(kBatch);
  for (int label = kSpatial; label < map.label_count(); ++label) {
    if (map.size(0, Part{label}) != map.size(result, Part{label})) return {};
    map.release(label);
  }
  const auto order = map.follow(trigger);
  if (!order) return {};
  const auto is_channel = [](Part part) { return part.label == kIn || part.label == kOut; };
  auto first = std::ranges::find_if(*order, is_channel);
  if (first == order->end() && channels == 1)
    first = order->begin() + std::ranges::count(*order, kBatch, &Part::label);
  const auto last = std::find_if_not(first, order->end(), is_channel);
  if (std::any_of(last, order->end(), is_channel) || (channels != 1 && last != order->end())) {
    return {};
  }
  // All positions ahead of the channels take the batch's place, and all behind them the first
  // spatial axis's. The weights have no such parts, so they keep their shape.
  std::vector<Axis> axes = parts_in_places(label_range(0, map.label_count()), *order);
  axes.resize(kSpatial);
  axes.resize(kSpatial + rank - 1);
  axes[kBatch].assign(order->begin(), first);
  axes[kSpatial].assign(last, order->end());
  const Dim before = map.size(0, axes[kBatch]);
  if (channels == 1 && before != site.shape(0)[0] && !dialect.features.positions_in_batch)
    return {};
  // A batch may turn out to be empty, and runtimes refuse an image that is.
  const auto may_be_empty = [&](Part part) {
    return part.label == kBatch && !map.size(0, part).is_static();
  };
  if (std::ranges::any_of(axes[kSpatial], may_be_empty)) return {};

  Reordering moved = regrouped(map, site, axes);
  Shape old = site.shape(trigger.tensor);
  // A batch norm of a matrix gains an axis for the positions behind its channels.
  if (rank == 2 && last != order->end()) {
    old.emplace_back(1);
    const std::array wider{axes[kBatch], axes[kIn], axes[kSpatial]};
    for (const std::size_t tensor : {std::size_t{0}, result}) map.move(tensor, wider, moved);
  }
  Shape shape = shape_for_positions(old, channels, before, trigger.shape);
  for (const std::size_t tensor : {std::size_t{0}, result}) {
    shape[channels] = site.shape(tensor)[channels];
    moved.site.types[tensor].shape = shape;
  }
  moved.factored = true;
  return moves_elements(moved) ? std::optional(std::move(moved)) : std::nullopt;
}

}  // namespace untwist::rules
