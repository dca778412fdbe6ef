#include "backends/cost/measures.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>
#include <utility>

#include "engine/tensor/op_table.hpp"
#include "engine/tensor/perm.hpp"
#include "engine/tensor/tally.hpp"

namespace untwist {
namespace {

using Extent = std::span<const Dim>;

Extent extent_of(const TensorType& type) { return type.shape ? Extent(*type.shape) : Extent(); }
double volume(Extent sizes) { return byte_size(DType::u8, sizes); }

std::array<double, 4> from_the_last(Extent sizes) {
  std::array<double, 4> found{1, 1, 1, 1};
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    found[std::min<std::size_t>(k, 3)] *= volume(sizes.subspan(sizes.size() - 1 - k, 1));
  }
  return found;
}

double rank_without_leading_units(Extent sizes) {
  const auto first = std::ranges::find_if(sizes, [](const Dim& size) { return size != 1; });
  return static_cast<double>(sizes.end() - first);
}

/// The largest power of two, up to 64, that divides a number of bytes.
double alignment(double bytes) {
  double power = 64;
  while (power > 1 && std::fmod(bytes, power) != 0) power /= 2;
  return power;
}

void measure_axes(const NodeView& view, Extent in, Measures& it) {
  std::int64_t first = std::ssize(in);
  std::int64_t last = -1;
  double along = 1;
  for (const std::int64_t standard : view.axes) {
    const std::int64_t axis = view.in_memory(standard);
    if (axis >= std::ssize(in)) return;
    // A Pad lists every axis, and a Slice may. They work only along those that change.
    const bool resizes = view.row->kind == OpKind::pad || view.row->is_like("Slice");
    const Extent out = extent_of(view.outputs[0]);
    if (resizes && out.size() == in.size() && out[axis] == in[axis]) continue;
    first = std::min(first, axis);
    last = std::max(last, axis);
    along *= volume(in.subspan(axis, 1));
  }
  if (last < 0 || along == 0) return;
  it.along = along;
  it.inner = volume(in.subspan(last + 1));
  it.outer = it.inner == 0 ? 0 : volume(in) / along / it.inner;
  it.axis = static_cast<double>(std::ssize(in) - last);
}

/// The multiplications of a product or a convolution; 0 for another op.
double multiplications(const NodeView& view, const Measures& it) {
  const auto channels = [&](const TensorType& type) {
    const auto axis = static_cast<std::size_t>(view.in_memory(1));
    return axis < extent_of(type).size() ? volume(extent_of(type).subspan(axis, 1)) : 1;
  };
  const double operand = volume(extent_of(view.inputs[0]));
  switch (view.row->kind) {
    case OpKind::conv: return it.elements * it.other / channels(view.outputs[0]);
    case OpKind::conv_transpose: return operand * it.other / channels(view.inputs[0]);
    case OpKind::gemm: return operand * it.out1;
    case OpKind::matmul:
      return it.elements * (view.layout != nullptr && view.layout->input(0) ? it.in2 : it.in1);
    default: return 0;
  }
}

void measure_order(std::span<const std::int64_t> order, Extent in, Measures& it) {
  const std::int64_t rank = std::ssize(order);
  const auto source = [&](std::int64_t k) {
    return static_cast<double>(k > rank ? k : rank - order[rank - k]);
  };
  it.from1 = source(1);
  it.from2 = source(2);
  it.from3 = source(3);
  // The place that each axis longer than 1 is to get, which a selection sort then puts in order.
  Perm places = inverted(order);
  std::erase_if(places, [&](std::int64_t place) { return in[order[place]] == 1; });
  const auto is_long = [&](std::int64_t axis) { return in[axis] != 1; };
  it.run = 1;
  std::int64_t later = rank;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (!is_long(*axis)) continue;
    if (*axis > later || volume(in.subspan(*axis + 1, later - *axis - 1)) != 1) break;
    it.run *= volume(in.subspan(later = *axis, 1));
  }
  for (auto next = places.begin(); next != places.end(); ++next) {
    const auto least = std::min_element(next, places.end());
    if (least == next) continue;
    std::iter_swap(next, least);
    ++it.swaps;
    if (next != places.begin() && least + 1 != places.end()) ++it.inner_swaps;
    if (least != next + 1) ++it.far_swaps;
  }
}

}  // namespace

std::span<const MeasureName> measure_names() {
  static constexpr auto kNames = std::to_array<MeasureName>({
      {"rank", &Measures::rank},
      {"long_axes", &Measures::long_axes},
      {"width", &Measures::width},
      {"operands", &Measures::operands},
      {"elements", &Measures::elements},
      {"reads", &Measures::reads},
      {"in1", &Measures::in1},
      {"in2", &Measures::in2},
      {"in3", &Measures::in3},
      {"in4", &Measures::in4},
      {"in_align", &Measures::in_align},
      {"out1", &Measures::out1},
      {"out2", &Measures::out2},
      {"out3", &Measures::out3},
      {"out4", &Measures::out4},
      {"out_align", &Measures::out_align},
      {"other", &Measures::other},
      {"other1", &Measures::other1},
      {"other2", &Measures::other2},
      {"other3", &Measures::other3},
      {"other4", &Measures::other4},
      {"stretched", &Measures::stretched},
      {"outer", &Measures::outer},
      {"along", &Measures::along},
      {"inner", &Measures::inner},
      {"axis", &Measures::axis},
      {"depth", &Measures::depth},
      {"macs", &Measures::macs},
      {"shared", &Measures::shared},
      {"run", &Measures::run},
      {"from1", &Measures::from1},
      {"from2", &Measures::from2},
      {"from3", &Measures::from3},
      {"swaps", &Measures::swaps},
      {"inner_swaps", &Measures::inner_swaps},
      {"far_swaps", &Measures::far_swaps},
  });
  return kNames;
}

Measures measures_of(const NodeView& view, double float_width) {
  Measures it{};
  if (view.inputs.empty() || view.outputs.empty()) return it;
  const auto width = [&](const TensorType& type) {
    return type.dtype == DType::f32 ? float_width : byte_size(type.dtype, {});
  };
  const auto size = [&](std::size_t k) { return volume(extent_of(view.inputs[k])); };
  // The main operand is the first, but where operands broadcast it is the largest.
  const bool broadcasts = view.row != nullptr && view.row->kind == OpKind::elementwise;
  const std::size_t first = view.row == nullptr ? 0 : view.row->subject();
  if (first >= view.inputs.size()) return it;
  std::size_t main = first;
  std::optional<std::size_t> other;
  for (std::size_t k = 0; k < view.inputs.size(); ++k) {
    if (!view.is_data(k) || (k > first && !view.inputs[k].shape)) continue;
    ++it.operands;
    it.reads += size(k);
    const std::size_t rest = broadcasts && size(k) > size(main) ? std::exchange(main, k) : k;
    const bool is_addend = other && view.row->kind == OpKind::gemm;
    if (k > first && !is_addend && (!other || size(rest) < size(*other))) other = rest;
  }
  const Extent in = extent_of(view.inputs[main]);
  const Extent out = extent_of(view.outputs[0]);
  for (const TensorType& type : view.outputs) it.elements += volume(extent_of(type));
  it.rank = std::max(rank_without_leading_units(in), rank_without_leading_units(out));
  it.long_axes = static_cast<double>(std::ssize(in) - std::ranges::count(in, Dim(1)));
  it.width = std::max(width(view.inputs[main]), width(view.outputs[0]));
  std::tie(it.in1, it.in2, it.in3, it.in4) = std::tuple_cat(from_the_last(in));
  std::tie(it.out1, it.out2, it.out3, it.out4) = std::tuple_cat(from_the_last(out));
  it.shared = view.is_shared ? 1 : 0;
  it.in_align = alignment(it.in1 * it.width);
  it.out_align = alignment(it.out1 * it.width);
  if (other) {
    it.other = size(*other);
    it.stretched = broadcasts && it.other > 1 && it.other < it.elements ? 1 : 0;
    std::tie(it.other1, it.other2, it.other3, it.other4) =
        std::tuple_cat(from_the_last(extent_of(view.inputs[*other])));
  }
  if (!view.order.empty() && view.order.size() == in.size()) measure_order(view.order, in, it);
  if (view.row == nullptr || it.elements == 0 || it.reads == 0) return it;
  measure_axes(view, in, it);
  it.macs = size(0) == 0 ? 0 : multiplications(view, it);
  it.depth = it.macs / it.elements;
  return it;
}

}  // namespace untwist
