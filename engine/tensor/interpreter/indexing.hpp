// Moves elements of any type: a kernel works out where each element of its result comes from, and
// take() fetches them.
#pragma once

#include <span>
#include <vector>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/tensor.hpp"

namespace untwist::kernels {

/// The interpreter refuses to make a larger tensor.
inline constexpr std::int64_t kMaxResult = std::int64_t{1} << 28;
/// The offset of a place outside the tensor.
inline constexpr std::int64_t kOutside = -1;

/// The number of elements. Throws InputError for a negative size, or past kMaxResult.
std::int64_t count_of(std::span<const std::int64_t> dims);
/// The same for the axes from `first` to before `end`.
std::int64_t count_of(const Ints& dims, std::size_t first, std::size_t end);
Ints strides_of(const Ints& dims);
/// `index` in an axis of `size`, counted from the front.
std::int64_t element_index(std::int64_t index, std::int64_t size);

/// For each axis, the positions to visit, which may be kOutside.
using Grid = std::vector<Ints>;
/// Each position of each axis.
Grid whole_grid(const Ints& dims);
/// The offset of each combination of the grid's positions, in row-major order.
Ints offsets(const Grid& grid, const Ints& strides);

Ints broadcast_dims(Ints a, const Ints& b);
/// For each element of a tensor of sizes `to`, the one of `from` that broadcasts to it.
Ints broadcast_offsets(const Ints& from, const Ints& to);

/// Each offset counts blocks of `run` elements. For kOutside comes `fill`, or else zero.
TensorPtr take(const Tensor& source, Ints dims, const Ints& offsets, std::int64_t run = 1,
               const Tensor* fill = nullptr);
TensorPtr take(const Tensor& source, const Grid& grid, const Tensor* fill = nullptr);
/// Takes `positions` along an axis, which the axes of `shape` replace.
TensorPtr pick(const Tensor& data, std::size_t axis, Ints positions, const Ints& shape);
TensorPtr concatenate(std::span<const TensorPtr> parts, std::size_t axis);
/// The elements of one and then of the other, as a vector.
TensorPtr pooled(const Tensor& first, const Tensor& second);
TensorPtr reshaped(const Tensor& tensor, Ints dims);
TensorPtr transposed(const Tensor& tensor, const Perm& perm);
TensorPtr broadcast_to(const TensorPtr& tensor, const Ints& dims);

}  // namespace untwist::kernels
