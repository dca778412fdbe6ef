// What the reorderings of ops with a batch, channels and spatial axes share.
#pragma once

#include "rules/reorder/axis_map.hpp"

namespace untwist::rules {

/// The labels of such an op. Each spatial axis has one, from kSpatial on.
enum SpatialLabel : int { kBatch, kIn, kOut, kGroupShare, kSpatial };

/// How a layout stores one tensor of a site. Empty for the standard order.
const Perm& storage(const Site& site, const Layout& layout, std::size_t tensor);
/// Where a tensor's channels lie.
std::size_t channel_axis(const Site& site, std::size_t tensor);
/// Names a tensor's axes, given as the standard layout has them.
bool name_stored(AxisMap& map, const Site& site, std::size_t tensor, const Small<int>& labels);
/// Names all its tensors' axes, for a map with a label for each spatial axis.
bool name_spatial_op(AxisMap& map, const Site& site);

/// For each label's place, the label that takes it.
Small<int> places(const AxisMap& map, const Small<Part>& order, bool swap_spatial);
/// Moves each named tensor so that the place of each label has the parts of `axes[label]`.
Reordering regrouped(const AxisMap& map, const Site& site, std::span<const Axis> axes);
/// For each label's place, the parts of its taker as `order` has them.
std::vector<Axis> parts_in_places(const Small<int>& takers, const Small<Part>& order);

/// For a 1×1 convolution or a batch norm, which may take its positions in any order. Nothing for
/// another op, or if the trigger has the channels where the op cannot.
std::optional<Reordering> reorder_positions(const Site&, const Trigger&, const Dialect&);

}  // namespace untwist::rules
