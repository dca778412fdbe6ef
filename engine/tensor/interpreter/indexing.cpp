#include "engine/tensor/interpreter/indexing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/support/error.hpp"
#include "engine/tensor/number.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::kernels {
namespace {

/// Makes a tensor from runs of other tensors' elements, first to last.
class Assembler {
 public:
  Assembler(DType dtype, Ints dims) : width_(bit_width(dtype)), result_{dtype, std::move(dims)} {
    require(width_ != 0 || dtype == DType::string, "the type of the elements is unknown");
    const std::int64_t count = count_of(result_.dims);
    bytes_.resize((count * width_ + 7) / 8);
    result_.strings.resize(width_ == 0 ? count : 0);
  }

  void append(const Tensor& source, std::size_t from, std::size_t count) {
    if (width_ == 0) {
      std::copy_n(source.strings.begin() + from, count, result_.strings.begin() + next_);
    } else if (width_ % 8 != 0) {
      for (std::size_t i = 0; i < count; ++i) {
        store_bits(bytes_.data(), width_, next_ + i,
                   load_bits(source.bytes.data(), width_, from + i));
      }
    } else if (const std::size_t size = width_ / 8; size == 4 && count == 1) {
      std::memcpy(bytes_.data() + next_ * 4, source.bytes.data() + from * 4, 4);
    } else if (count != 0) {
      std::memcpy(bytes_.data() + next_ * size, source.bytes.data() + from * size, count * size);
    }
    next_ += count;
  }

  void skip(std::size_t count) { next_ += count; }

  TensorPtr finish() {
    if (width_ == 0) return std::make_shared<const Tensor>(std::move(result_));
    return make_tensor(result_.dtype, std::move(result_.dims), std::move(bytes_));
  }

 private:
  int width_;
  Tensor result_;
  std::vector<std::byte> bytes_;
  std::size_t next_ = 0;
};

Ints grid_dims(const Grid& grid) {
  Ints dims;
  for (const Ints& positions : grid) dims.push_back(std::ssize(positions));
  return dims;
}

}  // namespace

std::int64_t count_of(std::span<const std::int64_t> dims) {
  // An empty axis does not excuse the others, which kernels make lists of too.
  std::int64_t count = 1;
  for (const std::int64_t dim : dims) {
    require(dim >= 0, "a size is negative");
    if (dim > kMaxResult || (count *= std::max<std::int64_t>(dim, 1)) > kMaxResult) {
      throw InputError(fmt::format("a tensor has more than {} elements", kMaxResult));
    }
  }
  return std::ranges::count(dims, 0) == 0 ? count : 0;
}

std::int64_t count_of(const Ints& dims, std::size_t first, std::size_t end) {
  return count_of(std::span(dims).subspan(first, end - first));
}

Ints strides_of(const Ints& dims) {
  Ints strides(dims.size(), 1);
  for (std::size_t k = dims.size(); k-- > 1;) strides[k - 1] = strides[k] * dims[k];
  return strides;
}

std::int64_t element_index(std::int64_t index, std::int64_t size) {
  if (index < -size || index >= size) {
    throw InputError(fmt::format("index {} is outside an axis of size {}", index, size));
  }
  return index < 0 ? index + size : index;
}

Grid whole_grid(const Ints& dims) {
  count_of(dims);
  Grid grid;
  for (const std::int64_t dim : dims) grid.push_back(count_up(0, dim));
  return grid;
}

Ints offsets(const Grid& grid, const Ints& strides) {
  if (count_of(grid_dims(grid)) == 0) return {};
  Ints outer{0};
  for (std::size_t k = 0; k < grid.size(); ++k) {
    Ints inner(outer.size() * grid[k].size());
    auto next = inner.begin();
    for (const std::int64_t base : outer) {
      for (const std::int64_t at : grid[k]) {
        *next++ = base == kOutside || at == kOutside ? kOutside : base + at * strides[k];
      }
    }
    outer = std::move(inner);
  }
  return outer;
}

Ints broadcast_dims(Ints a, const Ints& b) {
  if (a.size() < b.size()) a.insert(a.begin(), b.size() - a.size(), 1);
  for (std::size_t k = 0; k < b.size(); ++k) {
    std::int64_t& size = a[a.size() - b.size() + k];
    if (size == 1) size = b[k];
    if (b[k] != size && b[k] != 1) {
      throw InputError(fmt::format("sizes {} and {} do not broadcast", size, b[k]));
    }
  }
  return a;
}

Ints broadcast_offsets(const Ints& from, const Ints& to) {
  require(broadcast_dims(to, from) == to, "an operand is too large to broadcast to the result");
  Ints strides = strides_of(from);
  for (std::size_t k = 0; k < from.size(); ++k) strides[k] *= from[k] == 1 ? 0 : 1;
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return offsets(whole_grid(to), strides);
}

TensorPtr take(const Tensor& source, Ints dims, const Ints& offsets, std::int64_t run,
               const Tensor* fill) {
  require(fill == nullptr || (fill->dtype == source.dtype && fill->size() == 1),
          "the fill must be one element of the data's type");
  Assembler result(source.dtype, std::move(dims));
  for (const std::int64_t offset : offsets) {
    if (offset != kOutside) {
      result.append(source, offset * run, run);
    } else if (fill != nullptr) {
      result.append(*fill, 0, 1);
    } else {
      result.skip(run);
    }
  }
  return result.finish();
}

TensorPtr take(const Tensor& source, const Grid& grid, const Tensor* fill) {
  return take(source, grid_dims(grid), offsets(grid, strides_of(source.dims)), 1, fill);
}

TensorPtr pick(const Tensor& data, std::size_t axis, Ints positions, const Ints& shape) {
  Ints dims = data.dims;
  for (std::int64_t& position : positions) position = element_index(position, dims[axis]);
  const Ints at = offsets({count_up(0, count_of(dims, 0, axis)), positions}, {dims[axis], 1});
  const std::int64_t run = count_of(dims, axis + 1, dims.size());
  dims.insert(dims.erase(dims.begin() + axis), shape.begin(), shape.end());
  return take(data, dims, at, run);
}

TensorPtr concatenate(std::span<const TensorPtr> parts, std::size_t axis) {
  Ints dims = parts[0]->dims;
  std::int64_t total = 0;
  for (const TensorPtr& part : parts) {
    require(part->dims.size() == dims.size(), "the operands differ in rank");
    total += dims[axis] = part->dims[axis];
    require(part->dims == dims && part->dtype == parts[0]->dtype,
            "the operands differ in type, or along another axis");
  }
  dims[axis] = total;
  Assembler result(parts[0]->dtype, dims);
  const std::int64_t inner = count_of(dims, axis + 1, dims.size());
  for (std::int64_t row = 0, rows = count_of(dims, 0, axis); row < rows; ++row) {
    for (const TensorPtr& part : parts) {
      result.append(*part, row * part->dims[axis] * inner, part->dims[axis] * inner);
    }
  }
  return result.finish();
}

TensorPtr pooled(const Tensor& first, const Tensor& second) {
  return concatenate(std::array{reshaped(first, {first.size()}), reshaped(second, {second.size()})},
                     0);
}

TensorPtr reshaped(const Tensor& tensor, Ints dims) {
  require(count_of(dims) == tensor.size(),
          "the shape has another number of elements than the data");
  return std::make_shared<const Tensor>(
      Tensor{tensor.dtype, std::move(dims), tensor.bytes, tensor.owner, tensor.strings});
}

TensorPtr transposed(const Tensor& tensor, const Perm& perm) {
  require(perm.size() == tensor.dims.size() && is_permutation(perm),
          "an order of axes does not fit its tensor");
  return rearrange(tensor, tensor.dims, perm, composed(tensor.dims, perm));
}

TensorPtr broadcast_to(const TensorPtr& tensor, const Ints& dims) {
  return tensor->dims == dims ? tensor : take(*tensor, dims, broadcast_offsets(tensor->dims, dims));
}

}  // namespace untwist::kernels
