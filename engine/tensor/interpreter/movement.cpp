// The ops that move, pick or make elements without computing on them.
#include <array>
#include <cmath>
#include <map>
#include <type_traits>
#include <utility>

#include "engine/tensor/interpreter/call.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::kernels {
namespace {

Results identity(const Call& call) { return {call.operand(0)}; }

Results transpose(const Call& call) {
  return {transposed(*call.operand(0), transpose_perm(call.node, call.dims(0).size()))};
}

Results reshape(const Call& call) {
  Ints dims = call.extents();
  for (std::size_t k = 0; k < dims.size(); ++k) {
    if (dims[k] == 0 && call.node.int_or("allowzero", 0) == 0) dims[k] = call.dims(0, k + 1)[k];
  }
  if (const auto open = std::ranges::find(dims, -1); open != dims.end()) {
    *open = 1;
    require(count_of(dims) != 0, "the -1 in the shape could be any size");
    *open = call.operand(0)->size() / count_of(dims);
  }
  return {reshaped(*call.operand(0), dims)};
}

Results flatten(const Call& call) {
  const Ints& dims = call.dims(0);
  const bool is_last = call.parameter(call.row.axes) == Ints{std::ssize(dims)};
  const std::size_t axis = is_last ? dims.size() : call.axis();
  return {reshaped(*call.operand(0), {count_of(dims, 0, axis), count_of(dims, axis, dims.size())})};
}

Results squeeze(const Call& call) {
  Ints dims = call.dims(0);
  const bool is_given = !call.parameter(call.row.axes).value_or(Ints{}).empty();
  for (const std::int64_t axis : is_given ? call.axes(dims.size()) : Ints{}) {
    require(dims[axis] == 1, "a squeezed axis must have size 1");
    dims[axis] = -1;
  }
  std::erase(dims, is_given ? -1 : 1);
  return {reshaped(*call.operand(0), dims)};
}

Results unsqueeze(const Call& call) {
  Ints dims = call.dims(0);
  const auto given = call.parameter(call.row.axes);
  require(given.has_value(), "the axes are missing");
  Ints axes = call.axes(dims.size() + given->size());
  std::ranges::sort(axes);
  for (const std::int64_t axis : axes) dims.insert(dims.begin() + axis, 1);
  return {reshaped(*call.operand(0), dims)};
}

Results shape(const Call& call) {
  const auto [first, end] = shape_range(call.node, call.dims(0).size());
  return {make_ints(std::span(call.dims(0)).subspan(first, end - first))};
}

Results size(const Call& call) {
  return {make_integers(DType::i64, {}, Ints{call.operand(0)->size()})};
}

Results concat(const Call& call) {
  for (std::size_t k = 0; k < call.operands.size(); ++k) call.operand(k);
  return {concatenate(call.operands, call.axis())};
}

Results split(const Call& call) {
  const std::size_t axis = call.axis();
  const std::int64_t total = call.dims(0)[axis];
  Ints sizes = call.parameter(call.row.extents).value_or(Ints{});
  if (sizes.empty()) sizes = even_parts(total, call.node.outputs.size());
  Grid grid = whole_grid(call.dims(0));
  Results parts;
  std::int64_t first = 0;
  for (const std::int64_t size : sizes) {
    require(size >= 0 && size <= total - first, "a part does not fit in the axis");
    grid[axis] = count_up(first, first + size);
    parts.push_back(take(*call.operand(0), grid));
    first += size;
  }
  require(first == total, "the parts do not fill the axis");
  return parts;
}

Results slice(const Call& call) {
  const Ints& dims = call.dims(0);
  const Ints starts = call.has(1) ? call.ints(1) : ints_or(call.node, "starts", {});
  const Ints ends = call.has(2) ? call.ints(2) : ints_or(call.node, "ends", {});
  const Ints steps = call.has(4) ? call.ints(4) : Ints(starts.size(), 1);
  Ints axes = call.axes(dims.size());
  if (!call.parameter(call.row.axes) && starts.size() < axes.size()) axes.resize(starts.size());
  require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "there must be one bound for each axis");
  Grid grid = whole_grid(dims);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const auto [first, count] = slice_range(dims[axes[k]], starts[k], ends[k], steps[k]);
    grid[axes[k]].resize(count);
    for (std::int64_t i = 0; i < count; ++i) grid[axes[k]][i] = first + i * steps[k];
  }
  return {take(*call.operand(0), grid)};
}

/// The positions along one padded axis. Negative pads crop first.
Ints padded_axis(std::int64_t size, std::int64_t before, std::int64_t after,
                 std::string_view mode) {
  require(std::min(before, after) >= -kMaxResult && std::max(before, after) <= kMaxResult,
          "a pad is too large");
  const std::int64_t first = std::max<std::int64_t>(-before, 0);
  const std::int64_t kept = size - first + std::min<std::int64_t>(after, 0);
  Ints positions(count_of(Ints{size + before + after}));
  for (std::int64_t i = 0; i < std::ssize(positions); ++i) {
    std::int64_t at = i - before - first;
    if (mode != "constant") {
      require(kept > 0, "an empty axis can be padded only with a constant");
      const std::int64_t period = mode == "wrap" ? kept : std::max<std::int64_t>(2 * kept - 2, 1);
      const std::int64_t phase = (at % period + period) % period;
      at = mode == "edge" ? std::clamp<std::int64_t>(at, 0, kept - 1)
           : phase < kept ? phase
                          : period - phase;
    }
    positions[i] = at >= 0 && at < kept ? first + at : kOutside;
  }
  return positions;
}

Results pad(const Call& call) {
  const Tensor& data = *call.operand(0);
  const Ints axes = call.axes(data.dims.size());
  const Ints pads = call.extents();
  require(pads.size() == 2 * axes.size(), "there must be two pads for each axis");
  Grid grid = whole_grid(data.dims);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    grid[axes[k]] = padded_axis(data.dims[axes[k]], pads[k], pads[axes.size() + k],
                                string_or(call.node, "mode", "constant"));
  }
  TensorPtr fill = call.has(2) && call.operand(2)->size() != 0 ? call.operand(2) : nullptr;
  if (const auto* value = call.node.get<float>("value")) fill = call.result({}, {*value});
  return {take(data, grid, fill.get())};
}

Results center_crop_pad(const Call& call) {
  const Ints& dims = call.dims(0);
  const Ints axes = call.axes(dims.size());
  const Ints sizes = call.ints(1);
  require(sizes.size() == axes.size(), "there must be one size for each axis");
  count_of(sizes);
  Grid grid = whole_grid(dims);
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const std::int64_t extra = sizes[k] - dims[axes[k]];
    grid[axes[k]] = padded_axis(dims[axes[k]], extra / 2, extra - extra / 2, "constant");
  }
  return {take(*call.operand(0), grid)};
}

Results tile(const Call& call) {
  const Ints repeats = call.extents();
  const Ints& dims = call.dims(0, repeats.size(), repeats.size());
  Grid grid;
  for (std::size_t k = 0; k < dims.size(); ++k) {
    grid.push_back(count_up(0, count_of(Ints{dims[k], repeats[k]})));
    for (std::int64_t& position : grid[k]) position %= dims[k];
  }
  return {take(*call.operand(0), grid)};
}

Results expand(const Call& call) {
  return {broadcast_to(call.operand(0), broadcast_dims(call.extents(), call.dims(0)))};
}

Results gather(const Call& call) {
  return {pick(*call.operand(0), call.axis(), call.ints(1), call.dims(1))};
}

Results compress(const Call& call) {
  const Tensor& data = *call.operand(0);
  const Ints condition = call.ints(1);
  Ints kept = count_up(0, std::ssize(condition));
  std::erase_if(kept, [&](std::int64_t position) { return condition[position] == 0; });
  if (call.parameter(call.row.axes)) return {pick(data, call.axis(), kept, {std::ssize(kept)})};
  return {pick(*reshaped(data, {data.size()}), 0, kept, {std::ssize(kept)})};
}

/// For each index of GatherElements or ScatterElements, the element of the data that it names.
Ints named_elements(const Call& call) {
  const Ints& dims = call.dims(0);
  const Ints& shape = call.dims(1, dims.size(), dims.size());
  const std::size_t axis = call.axis();
  for (std::size_t k = 0; k < dims.size(); ++k) {
    require(k == axis || shape[k] <= dims[k], "the indices are larger than the data");
  }
  Ints strides = strides_of(dims);
  const std::int64_t stride = std::exchange(strides[axis], 0);
  Ints at = offsets(whole_grid(shape), strides);
  const Ints indices = call.ints(1);
  for (std::size_t i = 0; i < at.size(); ++i)
    at[i] += element_index(indices[i], dims[axis]) * stride;
  return at;
}

/// The same for GatherND and ScatterND, whose indices name slices. `shape` gets those elements'.
Ints named_slices(const Call& call, Ints& shape) {
  shape = call.dims(1, 1);
  const auto depth = static_cast<std::size_t>(shape.back());
  shape.pop_back();
  const auto batch = static_cast<std::size_t>(call.node.int_or("batch_dims", 0));
  require(batch <= shape.size(), "'batch_dims' is out of range");
  const Ints& dims = call.dims(0, batch + depth);
  require(std::equal(shape.begin(), shape.begin() + batch, dims.begin()), "the batches differ");
  const Ints indices = call.ints(1);
  const std::int64_t per_batch = count_of(shape, batch, shape.size());
  Ints slices(count_of(shape));
  for (std::size_t i = 0; i < slices.size(); ++i) {
    slices[i] = static_cast<std::int64_t>(i) / per_batch;
    for (std::size_t k = 0; k < depth; ++k) {
      slices[i] =
          slices[i] * dims[batch + k] + element_index(indices[i * depth + k], dims[batch + k]);
    }
  }
  shape.insert(shape.end(), dims.begin() + batch + depth, dims.end());
  const std::int64_t run = count_of(dims, batch + depth, dims.size());
  return offsets({slices, count_up(0, run)}, {run, 1});
}

Results gather_elements(const Call& call) {
  return {take(*call.operand(0), call.dims(1), named_elements(call))};
}

Results gather_nd(const Call& call) {
  Ints shape;
  const Ints at = named_slices(call, shape);
  return {take(*call.operand(0), shape, at)};
}

/// `Sum` is T, or its unsigned form so that it may wrap.
template <class Sum, class T>
std::vector<T> accumulated(std::vector<T> data, const std::vector<T>& updates, const Ints& at,
                           std::string_view how) {
  std::map<std::int64_t, std::int64_t> counts;
  for (std::size_t i = 0; i < at.size(); ++i) {
    T& x = data[at[i]];
    const T y = updates[i];
    x = how == "max"   ? std::max(x, y)
        : how == "min" ? std::min(x, y)
        : how == "mul" ? static_cast<T>(static_cast<Sum>(x) * static_cast<Sum>(y))
                       : static_cast<T>(static_cast<Sum>(x) + static_cast<Sum>(y));
    if (how == "mean") ++counts[at[i]];
  }
  for (const auto& [offset, count] : counts) {
    const auto terms = static_cast<T>(count + 1);
    const T sum = std::exchange(data[offset], data[offset] / terms);
    // A mean of integers rounds down.
    if (std::is_integral_v<T> && data[offset] * terms > sum) --data[offset];
  }
  return data;
}

Results scatter(const Call& call) {
  const Tensor& data = *call.operand(0);
  Ints shape = call.dims(1);
  const Ints at = call.is("ScatterND") ? named_slices(call, shape) : named_elements(call);
  require(call.dims(2) == shape, "the updates do not fit the indices");
  const std::string_view how = string_or(call.node, "reduction", "none");
  if (how == "none") {
    Ints from = count_up(0, data.size());
    for (std::int64_t i = 0; i < std::ssize(at); ++i) from[at[i]] = std::ssize(from) + i;
    return {take(*pooled(data, *call.operand(2)), data.dims, from)};
  }
  if (is_float(data.dtype)) {
    return {call.result(data.dims, accumulated<double>(call.reals(0), call.reals(2), at, how))};
  }
  return {make_integers(data.dtype, data.dims,
                        accumulated<std::uint64_t>(call.ints(0), call.ints(2), at, how))};
}

Results trilu(const Call& call) {
  const Ints& dims = call.dims(0, 2);
  const std::int64_t diagonal = call.has(1) ? call.integer(1) : 0;
  const bool upper = call.node.int_or("upper", 1) != 0;
  Ints at = count_up(0, count_of(dims));
  for (std::int64_t& offset : at) {
    const std::int64_t above = offset % dims.back() - offset / dims.back() % dims[dims.size() - 2];
    if (upper ? above < diagonal : above > diagonal) offset = kOutside;
  }
  return {take(*call.operand(0), dims, at)};
}

Results move_blocks(const Call& call) {
  const Ints& dims = call.dims(0, 4, 4);
  const std::int64_t b = call.node.int_or("blocksize", 0);
  const std::int64_t area = count_of(Ints{b, b});
  require(b > 0, "'blocksize' must be positive");
  const bool to_space = call.is("DepthToSpace");
  const std::int64_t n = dims[0];
  const std::int64_t c = to_space ? dims[1] / area : dims[1];
  const std::int64_t h = to_space ? dims[2] : dims[2] / b;
  const std::int64_t w = to_space ? dims[3] : dims[3] / b;
  const bool depth_first = string_or(call.node, "mode", "DCR") == "DCR";
  const Perm perm = depth_first ? Perm{0, 3, 4, 1, 5, 2} : Perm{0, 1, 4, 2, 5, 3};
  const Ints deep = depth_first ? Ints{n, b, b, c, h, w} : Ints{n, c, b, b, h, w};
  const TensorPtr factors = reshaped(*call.operand(0), to_space ? deep : Ints{n, c, h, b, w, b});
  return {reshaped(*transposed(*factors, to_space ? perm : inverse_of(perm)),
                   to_space ? Ints{n, c, h * b, w * b} : Ints{n, c * area, h, w})};
}

Results constant(const Call& call) {
  const auto* value = call.node.get<TensorPtr>("value");
  require(value != nullptr, "'value' is missing");
  return {*value};
}

Results constant_of_shape(const Call& call) {
  const TensorPtr value = call.node.find("value") != nullptr
                              ? constant(call)[0]
                              : make_tensor(DType::f32, {}, Reals{0});
  require_complete(*value);
  return {broadcast_to(reshaped(*value, {}), call.ints(0))};
}

Results range(const Call& call) {
  if (is_integer(call.type())) {
    const std::int64_t start = call.integer(0);
    const std::int64_t delta = call.integer(2);
    Ints numbers = count_up(0, count_of(Ints{range_length(start, call.integer(1), delta)}));
    for (std::int64_t& x : numbers) x = start + x * delta;
    return {make_integers(call.type(), {std::ssize(numbers)}, numbers)};
  }
  const double start = call.scalar(0);
  const double delta = call.scalar(2);
  const double steps = std::ceil((call.scalar(1) - start) / delta);
  require(delta != 0 && steps <= kMaxResult, "the range is too long");
  Reals numbers(static_cast<std::size_t>(std::max(steps, 0.0)));
  for (std::size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = start + static_cast<double>(i) * delta;
  return {call.result({std::ssize(numbers)}, numbers)};
}

Results non_zero(const Call& call) {
  const Ints& dims = call.dims(0, 1);
  const Reals numbers = call.reals(0);
  Ints found = count_up(0, std::ssize(numbers));
  std::erase_if(found, [&](std::int64_t offset) { return numbers[offset] == 0; });
  const Ints strides = strides_of(dims);
  Ints positions;
  for (std::size_t k = 0; k < dims.size(); ++k) {
    for (const std::int64_t offset : found) positions.push_back(offset / strides[k] % dims[k]);
  }
  return {make_integers(DType::i64, {std::ssize(dims), std::ssize(found)}, positions)};
}

constexpr auto kMovementKernels = std::to_array<NamedKernel>({
    {"Identity", identity},
    {"Transpose", transpose},
    {"Reshape", reshape},
    {"Flatten", flatten},
    {"Squeeze", squeeze},
    {"Unsqueeze", unsqueeze},
    {"Shape", shape},
    {"Size", size},
    {"Concat", concat},
    {"Split", split},
    {"Slice", slice},
    {"Pad", pad},
    {"CenterCropPad", center_crop_pad},
    {"Tile", tile},
    {"Expand", expand},
    {"Gather", gather},
    {"Compress", compress},
    {"GatherElements", gather_elements},
    {"GatherND", gather_nd},
    {"Scatter", scatter},
    {"ScatterElements", scatter},
    {"ScatterND", scatter},
    {"Trilu", trilu},
    {"DepthToSpace", move_blocks},
    {"SpaceToDepth", move_blocks},
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"Range", range},
    {"NonZero", non_zero},
});

}  // namespace

std::span<const NamedKernel> movement_kernels() { return kMovementKernels; }

}  // namespace untwist::kernels
