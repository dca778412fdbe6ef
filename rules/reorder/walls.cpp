// The ops that no axis signature describes, but that allow some orders all the same.
#include <algorithm>
#include <array>
#include <utility>

#include "engine/tensor/attributes.hpp"
#include "rules/reorder/spatial.hpp"

namespace untwist::rules {
namespace {

bool has_movable_shape(const TensorType& type) { return type.shape && is_movable(*type.shape); }

/// Whether these tensors can move, and have this rank.
bool have_rank(const Site& site, std::initializer_list<std::size_t> tensors, std::size_t rank) {
  return std::ranges::all_of(tensors, [&](std::size_t k) {
    return k < site.types.size() && has_movable_shape(site.types[k]) &&
           site.shape(k).size() == rank;
  });
}

/// `perm` for each of several lists that follow one another.
Ints for_each_list(const Perm& perm, std::int64_t lists) {
  Ints entries;
  for (std::int64_t list = 0; list < lists; ++list) {
    for (const std::int64_t axis : perm) entries.push_back(list * std::ssize(perm) + axis);
  }
  return entries;
}

/// Whether no two indices name the same slice of data of this shape.
bool are_distinct(const TensorPtr& indices, const Shape& data) {
  if (!indices) return false;
  const Ints numbers = to_ints(*indices);
  std::vector<Ints> all;
  for (auto next = numbers.begin(); next != numbers.end(); next += indices->dims.back()) {
    Ints& index = all.emplace_back(next, next + indices->dims.back());
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (index[axis] < 0 && !data[axis].is_static()) return false;
      if (index[axis] < 0) index[axis] += data[axis].coefficient();
    }
  }
  std::ranges::sort(all);
  return std::ranges::adjacent_find(all) == all.end();
}

/// Whether a Resize is known to leave each channel as it is. A scale just above 1 keeps their
/// number, but mixes them.
bool keeps_channels(const Site& site, const Trigger& trigger) {
  for (std::size_t k = 1; k < site.operand_count(); ++k) {
    const std::size_t scales = site.operation.input_of(site.operand_count() - 1) > 1 ? 2 : 1;
    if (site.operation.input_of(k) != scales) continue;
    const TensorPtr data = trigger.data_of(k);
    if (!data || (data->size() > 1 && to_doubles(*data)[1] != 1)) return false;
  }
  return string_or(site.operation.node, "keep_aspect_ratio_policy", "stretch") == "stretch";
}

/// ScatterND and GatherND. Each index names a slice of the data by its first k axes. Those axes may
/// change places if the index's entries do, and the slices' own axes may too.
///
/// The tensor of slices (the updates, or a gather's result) starts with the axes of the indices.
/// Where it has k of those, as in an assignment to a part of a tensor, they follow the data's.
std::optional<Reordering> reorder_indexed(const Site& site, const Trigger& trigger,
                                          const Dialect&) {
  constexpr std::size_t kIndices = 1, kSlices = 2;
  const auto order = whole_order(site, trigger);
  if (site.types.size() < 3 || !order || !std::ranges::all_of(site.types, has_movable_shape) ||
      trigger.tensor == kIndices || site.constancy[kIndices] < Constancy::computable ||
      site.operation.node.int_or("batch_dims", 0) != 0 || site.shape(kIndices).empty()) {
    return {};
  }
  const std::int64_t indexed = site.shape(kIndices).back().coefficient();
  const std::int64_t counted = std::ssize(site.shape(kIndices)) - 1;
  const std::int64_t rest = std::ssize(site.shape(0)) - indexed;
  if (rest < 0 || std::ssize(site.shape(kSlices)) != counted + rest) return {};
  const std::int64_t leading = trigger.tensor == kSlices ? counted : indexed;
  const Perm head(order->begin(), order->begin() + leading);
  if (!is_permutation(head)) return {};
  const auto order_after = [&](std::int64_t count, bool follows) {
    Perm perm = follows ? head : count_up(0, count);
    for (std::int64_t k = 0; k < rest; ++k) perm.push_back((*order)[leading + k] - leading + count);
    return perm;
  };
  const Perm of_data = order_after(indexed, trigger.tensor != kSlices || indexed == counted);
  const Perm of_slices = order_after(counted, trigger.tensor == kSlices || indexed == counted);
  Perm of_indices(of_slices.begin(), of_slices.begin() + counted);
  // Where an index repeats, runtimes let the last update win, so their sequence must then stay.
  if (site.types.size() == 4 && !is_identity(of_indices) &&
      !are_distinct(trigger.data_of(kIndices), site.shape(0))) {
    return {};
  }
  of_indices.push_back(counted);
  Reordering result = unmoved(site);
  for (std::size_t k = 0; k < site.types.size(); ++k) {
    permute_tensor(result, k, k == kIndices ? of_indices : k == kSlices ? of_slices : of_data);
  }
  result.relistings.push_back({kIndices, {of_data.begin(), of_data.begin() + indexed}});
  return result;
}

/// Names the first operand and the result of an op that keeps its batch and its channels, and
/// follows the trigger within those. Gives the new order of the standard op's axes too.
std::optional<std::pair<Reordering, Perm>> follow_image(const Site& site, const Trigger& trigger,
                                                        Cut channels, bool swap_spatial) {
  const std::size_t result = site.operand_count();
  const std::size_t rank = highest_rank(site);
  if (site.types.size() != result + 1 || rank < 3 || !have_rank(site, {0, result}, rank)) return {};
  AxisMap map(site, kSpatial + rank - 2);
  Small<int> labels = label_range(kSpatial, map.label_count());
  labels.insert(labels.begin(), {kBatch, kIn});
  for (const int label : labels) map.limit(label, label == kIn ? channels : Cut::whole);
  if (!name_stored(map, site, 0, labels) || !name_stored(map, site, result, labels)) return {};
  const auto order = map.follow(trigger, true);
  if (!order) return {};
  const Small<int> takers = places(map, *order, swap_spatial);
  Reordering moved = regrouped(map, site, parts_in_places(takers, *order));
  if (!moves_elements(moved)) return {};
  Perm perm{0, 1};
  for (std::size_t k = kSpatial; k < takers.size(); ++k) perm.push_back(takers[k] - kSpatial + 2);
  return std::pair(std::move(moved), std::move(perm));
}

/// Channels may be shuffled if they are not resized, and spatial axes swapped with their scales.
std::optional<Reordering> reorder_resize(const Site& site, const Trigger& trigger,
                                         const Dialect& dialect) {
  const Node& node = site.operation.node;
  const bool crops = string_or(node, "coordinate_transformation_mode", "") == "tf_crop_and_resize";
  if (crops || node.find("axes") != nullptr || node.find("scales") != nullptr) return {};
  auto found = follow_image(site, trigger, keeps_channels(site, trigger) ? Cut::within : Cut::whole,
                            dialect.features.swap_spatial);
  if (!found) return {};
  auto& [result, perm] = *found;
  for (std::size_t k = 1; k < site.operand_count(); ++k) {
    const auto& shape = site.types[k].shape;
    if (!shape || shape->size() != 1 || !is_static(*shape)) return {};
    const std::int64_t length = shape->front().coefficient();
    if (length % std::ssize(perm) != 0 || length > 2 * std::ssize(perm)) return {};
    result.relistings.push_back({k, for_each_list(perm, length / std::ssize(perm))});
  }
  return std::move(result);
}

/// GroupNormalization and LRN treat all positions alike.
std::optional<Reordering> reorder_norm(const Site& site, const Trigger& trigger,
                                       const Dialect& dialect) {
  auto found = follow_image(site, trigger, Cut::whole, dialect.features.swap_spatial);
  return found ? std::optional(std::move(found->first)) : std::nullopt;
}

/// The grid has the result's spatial axes, and then a coordinate for each of the data's, from the
/// last to the first.
std::optional<Reordering> reorder_grid_sample(const Site& site, const Trigger& trigger,
                                              const Dialect& dialect) {
  auto found = follow_image(site, trigger, Cut::within, dialect.features.swap_spatial);
  if (!found || !have_rank(site, {1}, found->second.size())) return {};
  auto& [result, perm] = *found;
  const std::int64_t rank = std::ssize(perm);
  // The coordinates of a grid that is computed would have to be swapped on every run.
  if (!is_identity(perm) && site.constancy[1] < Constancy::computable) return {};
  Perm of_grid{0};
  Ints coordinates;
  for (std::int64_t k = 2; k < rank; ++k) {
    of_grid.push_back(perm[k] - 1);
    coordinates.push_back(rank - 1 - perm[rank + 1 - k]);
  }
  of_grid.push_back(rank - 1);
  permute_tensor(result, 1, of_grid);
  result.relistings.push_back({1, coordinates});
  return std::move(result);
}

/// Attention and RotaryEmbedding take [batch, heads, tokens, size], or [batch, tokens, heads *
/// size] with the number of heads as an attribute. This turns either form into the other.
std::optional<Reordering> reorder_heads(const Site& site, const Trigger& trigger, const Dialect&) {
  using Tensors = std::vector<std::pair<std::size_t, const char*>>;
  const std::size_t out = site.operand_count();
  const Tensors tensors = site.row->is_like("Attention")
                              ? Tensors{{0, "q_num_heads"},
                                        {1, "kv_num_heads"},
                                        {2, "kv_num_heads"},
                                        {out, "q_num_heads"}}
                              : Tensors{{0, "num_heads"}, {out, "num_heads"}};
  const bool is_split = have_rank(site, {0}, 4);
  Reordering result = unmoved(site);
  for (const auto& [tensor, name] : tensors) {
    if (!have_rank(site, {tensor}, is_split ? 4 : 3)) return {};
    const Shape& shape = site.shape(tensor);
    const Dim heads = is_split ? shape[1] : Dim(site.operation.node.int_or(name, 0));
    const auto size = is_split || heads.coefficient() < 1 ? shape.back() : shape[2].over(heads);
    if (!heads.is_static() || heads.coefficient() < 1 || !size) return {};
    Shape& moved = *result.site.types[tensor].shape;
    if (!is_split) moved = {shape[0], shape[1], heads, *size};
    permute_tensor(result, tensor, {0, 2, 1, 3});
    if (is_split) moved = {shape[0], shape[2], *heads.times(*size)};
    result.site.operation.node.erase(name);
    if (is_split) result.site.operation.node.set(name, heads.coefficient());
  }
  if (trigger.shuffle.empty() || result.shuffles[trigger.tensor] != trigger.shuffle) return {};
  return result;
}

/// ONNX Runtime's quantised pools say by a flag where their channels are.
std::optional<Reordering> reorder_by_flag(const Site& site, const Trigger& trigger,
                                          const Dialect&) {
  const std::size_t rank = highest_rank(site);
  const std::size_t out = site.operand_count();
  if (rank < 3 || !have_rank(site, {0, out}, rank)) return {};
  const bool is_last = site.operation.node.int_or("channels_last", 0) != 0;
  Perm perm = identity_perm(rank);
  std::rotate(perm.begin() + 1, is_last ? perm.end() - 1 : perm.begin() + 2, perm.end());
  Reordering result = unmoved(site);
  for (const std::size_t tensor : {std::size_t{0}, out}) permute_tensor(result, tensor, perm);
  result.site.operation.node.set("channels_last", std::int64_t{is_last ? 0 : 1});
  if (trigger.shuffle.empty() || result.shuffles[trigger.tensor] != trigger.shuffle) return {};
  return result;
}

}  // namespace

Reorder reorder_for_wall(const OpRow& row) {
  static constexpr auto kWalls = std::to_array<std::pair<std::string_view, Reorder>>({
      {"Attention", reorder_heads},
      {"GatherND", reorder_indexed},
      {"GridSample", reorder_grid_sample},
      {"GroupNormalization", reorder_norm},
      {"LRN", reorder_norm},
      {"QLinearAveragePool", reorder_by_flag},
      {"QLinearGlobalAveragePool", reorder_by_flag},
      {"Resize", reorder_resize},
      {"RotaryEmbedding", reorder_heads},
      {"ScatterND", reorder_indexed},
      {"Upsample", reorder_resize},
  });
  const auto* found =
      std::ranges::find_if(kWalls, [&](auto& each) { return each.first == row.name; });
  return row.bends && found != kWalls.end() ? found->second : nullptr;
}

std::optional<Reordering> reorder_listed_pads(const Site& site, const Trigger& trigger,
                                              const Dialect& /*dialect*/) {
  const std::size_t out = site.operand_count();
  const auto order = whole_order(site, trigger);
  if (!order || !site.axes || (trigger.tensor != 0 && trigger.tensor != out) ||
      !have_rank(site, {0, out}, order->size()) || !site.operation.node.layout.is_standard()) {
    return {};
  }
  Reordering result = unmoved(site);
  for (const std::size_t tensor : {std::size_t{0}, out}) permute_tensor(result, tensor, *order);
  Operation& operation = result.site.operation;
  if (std::ranges::count(operation.lifted, site.row->axes.input, &LiftedOperand::input) > 0) {
    result.site.axes = composed(inverted(*order), *site.axes);
    operation.set(site.row->axes, Shape(result.site.axes->begin(), result.site.axes->end()));
    return result;
  }
  for (std::size_t k = 0; k < out && !site.row->axes.fallback; ++k) {
    if (std::cmp_not_equal(operation.input_of(k), site.row->extents.input)) continue;
    result.relistings.push_back({k, for_each_list(*order, 2)});
    return result;
  }
  return {};
}

}  // namespace untwist::rules
