// Reordering an op whose axes have fixed places: convolutions, pools, batch norms and Gemm.
//
// The order within a batch or channel axis is free if the weights follow it, and the spatial axes
// may change places if the kernel, strides and pads do. A convolution can also take in a factor of
// its channels or its batch that the trigger has within a spatial axis. The rest is ignored.
#include <algorithm>

#include "engine/tensor/attributes.hpp"
#include "rules/reorder/spatial.hpp"

namespace untwist::rules {
namespace {

enum GemmLabel : int { kRows, kInner, kColumns };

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

/// Where the order has factors of the channels right after a spatial axis, a space-to-depth has cut
/// them from that axis. They go back, into the kernel too, and the stride steps over them. (So a
/// channels-last image is a channels-first one with one channel and wider rows.) Factors of the
/// batch come from a space-to-batch, and going back they dilate the kernel.
void take_in_blocks(const AxisMap& map, const Small<Part>& order, const Features& features,
                    Site& site, std::vector<Axis>& axes) {
  Node& node = site.operation.node;
  const std::size_t count = axes.size() - kSpatial;
  const bool is_channels_last = channel_axis(site, 0) != 1;
  std::size_t weights = 0;
  while (weights < site.operand_count() && site.role(weights) != Role::weights) ++weights;
  for (auto at = order.begin(); at != order.end() && at + 1 != order.end(); ++at) {
    const int from = at[1].label;
    if (at->label < kSpatial || (from != kIn && (from != kBatch || map.part_count(from) == 1)))
      continue;
    const Axis block(
        at + 1, std::find_if(at + 1, order.end(), [&](Part part) { return part.label != from; }));
    const bool is_last = at + 1 + std::ssize(block) == order.end();
    const Dim size = map.size(0, block);
    const Dim kernel = map.size(weights, *at);
    const std::size_t k = at->label - kSpatial;
    Ints strides = ints_or(node, "strides", Ints(count, 1));
    Ints dilations = ints_or(node, "dilations", Ints(count, 1));
    Ints pads = ints_or(node, "pads", Ints(2 * count));
    Ints window = ints_or(node, "kernel_shape", Ints(count));
    const auto is_small = [](std::int64_t each) { return each >= 0 && each < 1 << 20; };
    if (!size.is_static() || !kernel.is_static() || strides.size() != count ||
        dilations.size() != count || window.size() != count || pads.size() != 2 * count ||
        !std::ranges::all_of(
            Ints{size.coefficient(), strides[k], dilations[k], pads[k], pads[count + k]},
            is_small)) {
      return;
    }
    const std::int64_t factor = size.coefficient();
    // Padding that the op works out for itself scales only where it is the same on both sides.
    const bool pads_itself = string_or(node, "auto_pad", "").starts_with("SAME");
    if (pads_itself && (strides[k] != 1 || kernel.coefficient() % 2 == 0)) continue;
    // The standard allows it beside a dilation, but ONNX Runtime does not run that.
    if (pads_itself && from == kBatch) continue;
    if (from == kIn ? (is_channels_last && is_last) || node.int_or("group", 1) != 1 ||
                          dilations[k] != 1 || strides[k] * factor > features.block_stride
                    : !features.dilate || strides[k] != 1) {
      continue;
    }
    (from == kIn ? strides : dilations)[k] *= factor;
    node.set(from == kIn ? "strides" : "dilations", from == kIn ? strides : dilations);
    window[k] = kernel.coefficient() * (from == kIn ? factor : 1);
    pads[k] *= factor;
    pads[count + k] *= factor;
    if (node.find("kernel_shape") != nullptr) node.set("kernel_shape", window);
    if (node.find("pads") != nullptr) node.set("pads", pads);
    Axis& spatial = *std::ranges::find_if(
        axes, [&](const Axis& axis) { return !axis.empty() && axis[0] == *at; });
    for (const Part part : block) {
      spatial.push_back(part);
      axes[from].erase(std::ranges::find(axes[from], part));
    }
  }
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
  if (auto moved = gemm ? std::nullopt : reorder_positions(site, trigger, dialect)) return moved;
  AxisMap map(site, gemm ? 3 : kSpatial + first->size() - 2);
  if (!(gemm ? name_gemm(map, site) : name_spatial_op(map, site))) return {};
  const auto order = map.follow(trigger, true);
  if (!order) return {};

  const Small<int> takers = places(map, *order, dialect.features.swap_spatial);
  std::vector<Axis> axes = parts_in_places(takers, *order);
  Site changed = site;
  if (site.row->kind == OpKind::conv) take_in_blocks(map, *order, dialect.features, changed, axes);
  Reordering result = regrouped(map, changed, axes);
  if (!moves_elements(result) || !permute_window(result.site.operation.node, takers)) return {};
  return result;
}

Reordering relayout(const Site& site, const Layout& layout) {
  Reordering result = unmoved(site);
  result.site.operation.node.layout = layout;
  for (std::size_t tensor = 0; tensor < site.types.size(); ++tensor) {
    const Perm& from = storage(site, site.operation.node.layout, tensor);
    const Perm& to = storage(site, layout, tensor);
    if (from != to) permute_tensor(result, tensor, composed(inverted(from), to));
  }
  return result;
}

}  // namespace untwist::rules
