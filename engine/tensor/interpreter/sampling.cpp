// The ops that interpolate: Resize, Upsample and GridSample.
#include <array>
#include <cmath>
#include <utility>

#include "engine/tensor/interpreter/call.hpp"

namespace untwist::kernels {
namespace {

struct Tap {
  std::int64_t position;
  double weight;
};

/// The positions around `x`, which may lie outside the axis. `stretch` widens the filter.
std::vector<Tap> filter(double x, bool is_cubic, double a, double stretch = 1) {
  const double radius = (is_cubic ? 2 : 1) * stretch;
  require(std::abs(x) + radius < kMaxResult, "a coordinate is out of range");
  std::vector<Tap> taps;
  for (auto at = static_cast<std::int64_t>(std::floor(x - radius)) + 1; at < x + radius; ++at) {
    const double d = std::abs(static_cast<double>(at) - x) / stretch;
    const double cubic =
        d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
    taps.push_back({at, is_cubic ? cubic : 1 - d});
  }
  return taps;
}

struct ResizedAxis {
  std::size_t axis;
  std::int64_t from, to;
  double scale;
  double roi_start = 0, roi_end = 1;
};

std::vector<ResizedAxis> resized_axes(const Call& call) {
  const Ints& dims = call.dims(0);
  const Ints axes = ints_or(call.node, "axes", count_up(0, std::ssize(dims)));
  Ints from;
  for (const std::int64_t axis : axes) from.push_back(dims[axis_index(axis, dims.size())]);
  const Ints sizes = call.has(3) ? call.ints(3) : Ints{};
  Reals scales;
  if (const auto* given = call.node.get<std::vector<float>>("scales")) {
    scales.assign(given->begin(), given->end());
  } else if (sizes.empty()) {
    scales = call.reals(call.operands.size() > 2 ? 2 : 1);
  }
  require(sizes.size() + scales.size() == axes.size(),
          "there must be one scale or size for each axis");
  const auto common = sizes.empty() ? std::nullopt : common_scale(call.node, from, sizes);
  const Reals roi = call.operands.size() > 2 && call.has(1) ? call.reals(1) : Reals{};
  std::vector<ResizedAxis> result;
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const auto size = static_cast<double>(from[k]);
    double to =
        sizes.empty() ? static_cast<float>(size * scales[k]) : static_cast<double>(sizes[k]);
    const double scale = sizes.empty() ? scales[k] : common.value_or(to / size);
    if (common) to = std::round(size * scale);
    require(to >= 0 && to <= kMaxResult && (size > 0 || to < 1), "a size is out of range");
    result.push_back(
        {axis_index(axes[k], dims.size()), from[k], static_cast<std::int64_t>(to), scale});
    if (roi.size() != 2 * axes.size()) continue;
    result.back().roi_start = roi[k];
    result.back().roi_end = roi[axes.size() + k];
  }
  return result;
}

double source_coordinate(const ResizedAxis& axis, double x, std::string_view mode) {
  const auto from = static_cast<double>(axis.from);
  const auto to = static_cast<double>(axis.to);
  const double centred = (x + 0.5) / axis.scale - 0.5;
  if (mode == "asymmetric") return x / axis.scale;
  if (mode == "tf_half_pixel_for_nn") return centred + 0.5;
  if (mode == "align_corners") return to == 1 ? 0 : x * (from - 1) / (to - 1);
  if (mode == "pytorch_half_pixel") return to == 1 ? 0 : centred;
  if (mode == "half_pixel_symmetric") return centred + from / 2 * (1 - to / (axis.scale * from));
  if (mode != "tf_crop_and_resize") return centred;
  const double fraction = to == 1 ? 0.5 : x / (to - 1);
  return (axis.roi_start + fraction * (axis.roi_end - axis.roi_start)) * (from - 1);
}

/// Upsample, and Resize at opset 10, have no attributes for coordinates and rounding.
bool is_legacy(const Call& call) { return call.operands.size() <= 2; }

/// What each element of the resized axis is made of: nothing, if it is outside a crop.
std::vector<std::vector<Tap>> resize_taps(const Call& call, const ResizedAxis& axis) {
  const Node& node = call.node;
  const std::string_view mode = string_or(node, "mode", "nearest");
  const std::string_view coordinates =
      is_legacy(call) ? "asymmetric" : string_or(node, "coordinate_transformation_mode", "");
  const std::string_view rounding = !is_legacy(call) ? string_or(node, "nearest_mode", "")
                                    : axis.scale < 1 ? "ceil"
                                                     : "floor";
  const double stretch = node.int_or("antialias", 0) != 0 ? std::max(1.0, 1 / axis.scale) : 1;
  const auto last = static_cast<double>(axis.from - 1);
  std::vector<std::vector<Tap>> all(axis.to);
  for (std::int64_t i = 0; i < axis.to; ++i) {
    // Runtimes compute this in f32, which decides the ties of rounding.
    const double x =
        static_cast<float>(source_coordinate(axis, static_cast<double>(i), coordinates));
    if (coordinates == "tf_crop_and_resize" && (x < 0 || x > last)) continue;
    if (mode == "nearest") {
      const double nearest = rounding == "floor"               ? std::floor(x)
                             : rounding == "ceil"              ? std::ceil(x)
                             : rounding == "round_prefer_ceil" ? std::floor(x + 0.5)
                                                               : std::ceil(x - 0.5);
      all[i] = {{static_cast<std::int64_t>(std::fmin(std::fmax(nearest, 0), last)), 1}};
      continue;
    }
    all[i] = filter(x, mode == "cubic", float_or(node, "cubic_coeff_a", -0.75F), stretch);
    double total = 0;
    for (Tap& tap : all[i]) {
      const std::int64_t inside = std::clamp<std::int64_t>(tap.position, 0, axis.from - 1);
      if (inside != tap.position && node.int_or("exclude_outside", 0) != 0) tap.weight = 0;
      tap.position = inside;
      total += tap.weight;
    }
    for (Tap& tap : all[i]) tap.weight /= total;
  }
  return all;
}

/// Resizes one axis of `numbers`, whose sizes are `dims`.
Reals interpolated(const Reals& numbers, Ints& dims, const ResizedAxis& axis,
                   const std::vector<std::vector<Tap>>& taps, double outside) {
  const std::int64_t from = std::exchange(dims[axis.axis], axis.to);
  require(from == axis.from, "an axis is repeated");
  const std::int64_t inner = count_of(dims, axis.axis + 1, dims.size());
  Reals result(count_of(dims));
  for (std::int64_t i = 0; i < std::ssize(result); ++i) {
    const std::vector<Tap>& own = taps[i / inner % axis.to];
    const std::int64_t first = i / inner / axis.to * from * inner + i % inner;
    if (own.empty()) result[i] = outside;
    for (const Tap& tap : own) {
      if (tap.weight != 0) result[i] += tap.weight * numbers[first + tap.position * inner];
    }
  }
  return result;
}

Results resize(const Call& call) {
  Ints dims = call.dims(0);
  Reals numbers = call.reals(0);
  for (const ResizedAxis& axis : resized_axes(call)) {
    numbers = interpolated(numbers, dims, axis, resize_taps(call, axis),
                           float_or(call.node, "extrapolation_value", 0));
  }
  return {call.result(dims, numbers)};
}

/// The taps of one coordinate of a GridSample, without those that read padding of zeros.
std::vector<Tap> grid_taps(const Node& node, double unit, std::int64_t size) {
  const std::string_view mode = string_or(node, "mode", "linear");
  const std::string_view padding = string_or(node, "padding_mode", "zeros");
  const double low = node.int_or("align_corners", 0) != 0 ? 0 : -0.5;
  const double span = static_cast<double>(size - 1) - 2 * low;
  const auto padded = [&](double x) {
    if (padding == "zeros") return x;
    if (padding == "reflection" && span > 0) x = low + std::abs(std::remainder(x - low, 2 * span));
    return std::clamp(x, 0.0, static_cast<double>(size - 1));
  };
  const double x = static_cast<float>(low + (unit + 1) / 2 * span);
  std::vector<Tap> taps =
      filter(mode == "nearest" ? std::nearbyint(padded(x)) : x, mode.ends_with("cubic"), -0.75);
  for (Tap& tap : taps) tap.position = std::llround(padded(static_cast<double>(tap.position)));
  std::erase_if(taps, [&](const Tap& tap) { return tap.position < 0 || tap.position >= size; });
  return taps;
}

Results grid_sample(const Call& call) {
  const Ints& from = call.dims(0, 3);
  const Ints& grid_dims = call.dims(1, from.size(), from.size());
  const std::int64_t axes = std::ssize(from) - 2;
  const std::int64_t area = count_of(from, 2, from.size());
  require(grid_dims[0] == from[0] && grid_dims.back() == axes && area > 0,
          "the grid does not fit the data");
  Ints dims(grid_dims.begin(), grid_dims.end() - 1);
  dims.insert(dims.begin() + 1, from[1]);
  const std::int64_t points = count_of(dims, 2, dims.size());
  const Reals data = call.reals(0);
  const Reals grid = call.reals(1);
  Reals result(count_of(dims));
  for (std::int64_t point = 0; point < from[0] * points; ++point) {
    std::vector<Tap> taps{{0, 1}};
    for (std::int64_t k = 0; k < axes; ++k) {
      std::vector<Tap> wider;
      for (const Tap& own : grid_taps(call.node, grid[(point + 1) * axes - 1 - k], from[k + 2])) {
        for (const Tap& tap : taps) {
          wider.push_back({tap.position * from[k + 2] + own.position, tap.weight * own.weight});
        }
      }
      taps = std::move(wider);
    }
    for (std::int64_t c = 0; c < from[1]; ++c) {
      const std::int64_t plane = point / points * from[1] + c;
      for (const Tap& tap : taps) {
        result[plane * points + point % points] += tap.weight * data[plane * area + tap.position];
      }
    }
  }
  return {call.result(dims, result)};
}

constexpr auto kSamplingKernels = std::to_array<NamedKernel>({
    {"Resize", resize},
    {"Upsample", resize},
    {"GridSample", grid_sample},
});

}  // namespace

std::span<const NamedKernel> sampling_kernels() { return kSamplingKernels; }

}  // namespace untwist::kernels
