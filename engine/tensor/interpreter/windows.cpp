// Convolutions and pools, over any number of spatial axes.
#include <array>
#include <cmath>

#include "engine/tensor/interpreter/call.hpp"

namespace untwist::kernels {
namespace {

/// Windows laid over an image. A transposed convolution's image is its result.
struct Sweep {
  std::vector<Window> windows;
  Ints image;
  /// The number of windows along each axis.
  Ints counts;

  std::int64_t taps() const {
    Ints kernel;
    for (const Window& window : windows) kernel.push_back(window.kernel);
    return count_of(kernel);
  }

  /// For each window, the element of the image under one tap of the kernel. With `padded`, only
  /// whether it is kOutside is meant, and the padding is inside.
  Ints under(std::int64_t tap, bool padded = false) const {
    Grid grid = whole_grid(counts);
    for (std::size_t k = grid.size(); k-- > 0; tap /= windows[k].kernel) {
      const Window& window = windows[k];
      for (std::int64_t& at : grid[k]) {
        at = at * window.stride + tap % window.kernel * window.dilation - window.before;
        if (padded) {
          at = at < image[k] + window.after ? 0 : kOutside;
        } else if (at < 0 || at >= image[k]) {
          at = kOutside;
        }
      }
    }
    return offsets(grid, strides_of(image));
  }
};

void share_padding(Window& window, std::int64_t total) {
  const std::int64_t half = total >> 1;
  window.before = window.padding == Window::Padding::same_upper ? half : total - half;
  window.after = total - window.before;
}

Sweep forward_sweep(const Call& call, const Ints& kernel) {
  const Ints& dims = call.dims(0, kernel.size() + 2, kernel.size() + 2);
  Sweep sweep{read_windows(call.node, kernel), {dims.begin() + 2, dims.end()}};
  for (std::size_t k = 0; k < kernel.size(); ++k) {
    Window& window = sweep.windows[k];
    const std::int64_t count = (sweep.image[k] + window.slack()) / window.stride;
    sweep.counts.push_back(count);
    if (window.padding == Window::Padding::given) continue;
    const std::int64_t covered = (count - 1) * window.stride + window.reach();
    share_padding(window, std::max<std::int64_t>(covered - sweep.image[k], 0));
  }
  return sweep;
}

Sweep transposed_sweep(const Call& call, const Ints& kernel) {
  const Ints& dims = call.dims(0, kernel.size() + 2, kernel.size() + 2);
  Sweep sweep{read_windows(call.node, kernel), {}, {dims.begin() + 2, dims.end()}};
  const Ints wanted = ints_or(call.node, "output_shape", {});
  count_of(wanted);
  for (std::size_t k = 0; k < kernel.size(); ++k) {
    Window& window = sweep.windows[k];
    const std::int64_t full = sweep.counts[k] * window.stride + window.growth();
    std::int64_t size = full - window.before - window.after;
    if (wanted.size() >= kernel.size() || window.padding != Window::Padding::given) {
      size = wanted.size() >= kernel.size() ? wanted[wanted.size() - kernel.size() + k]
                                            : sweep.counts[k] * window.stride;
      share_padding(window, std::max<std::int64_t>(full - size, 0));
    }
    sweep.image.push_back(size);
  }
  return sweep;
}

Ints with_batch(std::int64_t batch, std::int64_t channels, Ints spatial) {
  spatial.insert(spatial.begin(), {batch, channels});
  return spatial;
}

/// Returns the sums, whose sizes `dims` gets.
Reals convolve(const Call& call, const Reals& data, const Reals& weights, const Ints& weight_dims,
               Ints& dims) {
  const bool transposes = call.is("ConvTranspose");
  const Ints kernel(weight_dims.begin() + 2, weight_dims.end());
  const Sweep sweep = transposes ? transposed_sweep(call, kernel) : forward_sweep(call, kernel);
  // Weights are [a, b / groups], where a counts the channels of the windows and b of the image.
  const std::int64_t groups = call.node.int_or("group", 1);
  const std::int64_t a = weight_dims[0];
  const std::int64_t b = count_of(Ints{weight_dims[1], groups});
  require(groups > 0 && a % groups == 0 && call.dims(0)[1] == (transposes ? a : b),
          "the weights do not fit the channels");
  dims = with_batch(call.dims(0)[0], transposes ? b : a, transposes ? sweep.image : sweep.counts);
  Reals sums(count_of(dims));
  const std::int64_t area = count_of(sweep.image);
  for (std::int64_t tap = 0, taps = sweep.taps(); tap < taps; ++tap) {
    const Ints at = sweep.under(tap);
    for (std::int64_t plane = 0; plane < dims[0] * a; ++plane) {
      const std::int64_t first = plane / a * b + plane % a / (a / groups) * weight_dims[1];
      for (std::int64_t c = 0; c < weight_dims[1]; ++c) {
        const double weight = weights[(plane % a * weight_dims[1] + c) * taps + tap];
        for (std::size_t i = 0; i < at.size(); ++i) {
          if (at[i] == kOutside) continue;
          const std::size_t window = plane * at.size() + i;
          const std::size_t pixel = (first + c) * area + at[i];
          sums[transposes ? pixel : window] += weight * data[transposes ? window : pixel];
        }
      }
    }
  }
  return sums;
}

Results conv(const Call& call) {
  Ints dims;
  Reals sums = convolve(call, call.reals(0), call.reals(1), call.dims(1, 3), dims);
  const Reals bias = call.along(2, dims, 1, 0);
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += bias[i];
  return {call.result(dims, sums)};
}

Results quantized_conv(const Call& call) {
  const bool rescales = call.is("QLinearConv");
  const std::size_t weights = rescales ? 3 : 1;
  const auto centred = [&](std::size_t k, std::size_t zero_point) {
    Reals numbers = call.reals(k);
    const Reals zeros = call.along(zero_point, call.dims(k, 3), 0, 0);
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] -= zeros[i];
    return numbers;
  };
  Ints dims;
  Reals sums =
      convolve(call, centred(0, 2), centred(weights, weights + 2), call.dims(weights), dims);
  if (!rescales) return {call.result(dims, sums)};
  const Reals bias = call.along(8, dims, 1, 0);
  const Reals scales = call.along(4, dims, 1, 1);
  const double factor = call.scalar(1) / call.scalar(6);
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = (sums[i] + bias[i]) * scales[i] * factor;
  return {call.quantized(dims, std::move(sums), call.reals(7, dims, 0))};
}

/// Calls `visit(element of the result, element of the data)` for each tap that is in the data.
template <class Visit>
void each_tap(const Sweep& sweep, std::int64_t planes, Visit visit) {
  const std::int64_t area = count_of(sweep.image);
  for (std::int64_t tap = 0, taps = sweep.taps(); tap < taps; ++tap) {
    const Ints at = sweep.under(tap);
    for (std::int64_t plane = 0; plane < planes; ++plane) {
      for (std::size_t i = 0; i < at.size(); ++i) {
        if (at[i] != kOutside) visit(plane * at.size() + i, plane * area + at[i]);
      }
    }
  }
}

Results max_pool(const Call& call, const Sweep& sweep, const Ints& dims) {
  const Reals data = call.reals(0);
  Ints best(count_of(dims), kOutside);
  each_tap(sweep, dims[0] * dims[1], [&](std::size_t i, std::int64_t from) {
    if (best[i] == kOutside || data[from] > data[best[i]]) best[i] = from;
  });
  const TensorPtr values = take(*call.operand(0), dims, best);
  if (call.node.int_or("storage_order", 0) != 0) {
    Ints strides = strides_of({sweep.image.rbegin(), sweep.image.rend()});
    std::ranges::reverse(strides);
    const Ints by_column = offsets(whole_grid(sweep.image), strides);
    for (std::int64_t& at : best) {
      if (at != kOutside) at += by_column[at % std::ssize(by_column)] - at % std::ssize(by_column);
    }
  }
  return {values, make_integers(DType::i64, dims, best)};
}

Results pool(const Call& call) {
  const Sweep sweep = forward_sweep(call, ints_or(call.node, "kernel_shape", {}));
  const Ints dims = with_batch(call.dims(0)[0], call.dims(0)[1], sweep.counts);
  if (call.is("MaxPool")) return max_pool(call, sweep, dims);
  const bool averages = call.is("AveragePool");
  const auto p = static_cast<double>(call.node.int_or("p", 2));
  const Reals data = call.reals(0);
  Reals sums(count_of(dims));
  each_tap(sweep, dims[0] * dims[1], [&](std::size_t i, std::int64_t from) {
    sums[i] += averages ? data[from] : std::pow(std::abs(data[from]), p);
  });
  Reals counts(count_of(sweep.counts));
  for (std::int64_t tap = 0, taps = sweep.taps(); tap < taps; ++tap) {
    const Ints at = sweep.under(tap, call.node.int_or("count_include_pad", 0) != 0);
    for (std::size_t i = 0; i < at.size(); ++i) counts[i] += at[i] == kOutside ? 0 : 1;
  }
  for (std::size_t i = 0; i < sums.size(); ++i) {
    sums[i] = averages ? sums[i] / counts[i % counts.size()] : std::pow(sums[i], 1 / p);
  }
  return {call.result(dims, sums)};
}

constexpr auto kWindowKernels = std::to_array<NamedKernel>({
    {"Conv", conv},
    {"ConvTranspose", conv},
    {"ConvInteger", quantized_conv},
    {"QLinearConv", quantized_conv},
    {"MaxPool", pool},
    {"AveragePool", pool},
    {"LpPool", pool},
});

}  // namespace

std::span<const NamedKernel> window_kernels() { return kWindowKernels; }

}  // namespace untwist::kernels
