// Reordering an op whose axes have fixed places: convolutions, pools, batch norms and Gemm.
//
// The order within a batch or channel axis is free if the weights follow it, and the spatial axes
// may change places if the kernel, strides and pads do. The rest of a trigger is ignored.
#include <algorithm>

#include "rules/reorder/axis_map.hpp"

namespace untwist::rules {
namespace {

enum ConvLabel : int { kBatch, kIn, kOut, kGroupShare, kSpatial };
enum GemmLabel : int { kRows, kInner, kColumns };

const Perm& entry(const std::vector<Perm>& perms, std::size_t k) {
  static const Perm standard;
  return k < perms.size() ? perms[k] : standard;
}

/// How the layout stores one tensor of a site.
const Perm& storage(const Site& site, const Layout& layout, std::size_t tensor) {
  return tensor < site.operand_count() ? entry(layout.inputs, site.operation.input_of(tensor))
                                       : entry(layout.outputs, tensor - site.operand_count());
}

/// Names a tensor's axes, given as the standard layout has them.
bool name_stored(AxisMap& map, const Site& site, std::size_t tensor, const Small<int>& labels) {
  const Perm& perm = storage(site, site.operation.node.layout, tensor);
  if (perm.empty()) return map.name(tensor, labels);
  if (perm.size() != labels.size()) return false;
  Small<int> stored;
  for (const std::int64_t axis : perm) stored.push_back(labels[axis]);
  return map.name(tensor, std::move(stored));
}

Dim channel_count(const Site& site, std::size_t tensor) {
  const Perm& perm = storage(site, site.operation.node.layout, tensor);
  return site.shape(tensor)[perm.empty() ? 1 : inverted(perm)[1]];
}

bool name_spatial_op(AxisMap& map, const Site& site) {
  const OpKind kind = site.row->kind;
  const std::size_t result = site.operand_count();
  const auto with_spatial = [&](int first, int second) {
    Small<int> labels = label_range(kSpatial, map.label_count());
    labels.insert(labels.begin(), {first, second});
    return labels;
  };
  const bool convolves = kind == OpKind::conv || kind == OpKind::conv_transpose;
  const Dim groups = site.operation.node.int_or("group", 1);
  const bool grouped = convolves && groups != 1;
  const bool depthwise =
      grouped && groups == channel_count(site, 0) && groups == channel_count(site, result);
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

bool name_gemm(AxisMap& map, const Site& site) {
  const auto matrix = [&](const char* flag, int first, int second) {
    const bool flipped = site.operation.node.int_or(flag, 0) != 0;
    return flipped ? Small<int>{second, first} : Small<int>{first, second};
  };
  if (site.operand_count() > 2 && !is_single(site.types[2])) {
    const bool vector = site.types[2].shape && site.shape(2).size() == 1;
    if (!map.name(2, vector ? Small<int>{kColumns} : Small<int>{kRows, kColumns})) return false;
  }
  return name_stored(map, site, 0, matrix("transA", kRows, kInner)) &&
         name_stored(map, site, 1, matrix("transB", kInner, kColumns)) &&
         name_stored(map, site, site.operand_count(), {kRows, kColumns});
}

/// For each label's place, the label that takes it.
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

bool permute_window(Node& node, const Small<int>& takers) {
  if (std::ranges::is_sorted(takers)) return true;
  const std::size_t count = takers.size() - kSpatial;
  for (const std::string_view name :
       {"kernel_shape", "strides", "dilations", "pads", "output_padding", "output_shape"}) {
    const auto* old = node.get<std::vector<std::int64_t>>(name);
    if (old == nullptr) continue;
    if (old->size() != (name == "pads" ? 2 * count : count)) return false;
    std::vector<std::int64_t> moved(old->size());
    for (std::size_t k = 0; k < moved.size(); ++k) {
      moved[k] = (*old)[k - k % count + takers[kSpatial + k % count] - kSpatial];
    }
    node.set(name, std::move(moved));
  }
  return true;
}

}  // namespace

std::optional<Reordering> reorder_within(const Site& site, const Trigger& trigger,
                                         const Dialect& dialect) {
  const auto& first = site.types.front().shape;
  if (trigger.shuffle.empty() || site.operation.results.size() != 1 || !first ||
      first->size() < 2 || !site.types.back().shape || site.types.back().shape->size() < 2) {
    return {};
  }
  const bool gemm = site.row->kind == OpKind::gemm;
  AxisMap map(site, gemm ? 3 : kSpatial + first->size() - 2);
  if (!(gemm ? name_gemm(map, site) : name_spatial_op(map, site))) return {};
  const auto order = map.follow(trigger, true);
  if (!order) return {};

  const Small<int> takers = places(map, *order, dialect.features.swap_spatial);
  Reordering result = unmoved(site);
  for (std::size_t tensor = 0; tensor < site.types.size(); ++tensor) {
    if (!map.is_named(tensor)) continue;
    std::vector<Axis> axes;
    for (const int place : map.labels_of(tensor)) {
      Axis& axis = axes.emplace_back();
      std::ranges::copy_if(*order, std::back_inserter(axis),
                           [&](Part part) { return part.label == takers[place]; });
      if (axis.empty()) axis.push_back({takers[place]});
    }
    map.move(tensor, axes, result);
  }
  if (!moves_elements(result) || !permute_window(result.site.operation.node, takers)) return {};
  return result;
}

Reordering relayout(const Site& site, const Layout& layout) {
  Reordering result = unmoved(site);
  result.site.operation.node.layout = layout;
  for (std::size_t tensor = 0; tensor < site.types.size(); ++tensor) {
    const Perm& from = storage(site, site.operation.node.layout, tensor);
    const Perm& to = storage(site, layout, tensor);
    if (from == to) continue;
    const Perm back = inverted(from);
    Perm perm = to.empty() ? back : to;
    if (!to.empty() && !back.empty()) {
      for (std::int64_t& axis : perm) axis = back[axis];
    }
    result.shuffles[tensor] = Shuffle::of(site.shape(tensor), perm);
    result.site.types[tensor].shape = permuted(site.shape(tensor), perm);
  }
  return result;
}

}  // namespace untwist::rules
