// Permutes tensor data. Axes that stay together are merged, and the rest are halved until a block
// of the source and of the result fit in the cache together.
#include "engine/tensor/rearrange.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <numeric>

#include "engine/support/error.hpp"
#include "engine/tensor/number.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist {
namespace {

/// An axis of the result, with its strides in elements.
struct Axis {
  std::size_t size;
  std::size_t from;
  std::size_t to;
};

constexpr std::size_t kBlockElements = 4096;

std::vector<Axis> merged_axes(std::span<const std::int64_t> factors,
                              std::span<const std::int64_t> perm) {
  std::vector<std::size_t> strides(factors.size(), 1);
  for (std::size_t k = factors.size(); k-- > 1;) strides[k - 1] = strides[k] * factors[k];
  std::vector<Axis> axes;
  for (const std::int64_t source : perm) {
    const auto size = static_cast<std::size_t>(factors[source]);
    if (size == 1) continue;
    if (!axes.empty() && axes.back().from == strides[source] * size) {
      axes.back() = {axes.back().size * size, strides[source], 1};
    } else {
      axes.push_back({size, strides[source], 1});
    }
  }
  for (std::size_t k = axes.size(); k-- > 1;) axes[k - 1].to = axes[k].to * axes[k].size;
  return axes;
}

/// Calls `move(from, to)` for each element of a block that has two axes or more.
template <class Move>
void move_block(std::span<const Axis> axes, std::size_t from, std::size_t to, Move move) {
  Axis outer = axes[0];
  if (axes.size() > 2) {
    for (std::size_t i = 0; i < outer.size; ++i) {
      move_block(axes.subspan(1), from + i * outer.from, to + i * outer.to, move);
    }
    return;
  }
  Axis inner = axes[1];
  if (inner.size < 8 && inner.size < outer.size) std::swap(inner, outer);
  for (std::size_t i = 0; i < outer.size; ++i, from += outer.from, to += outer.to) {
    for (std::size_t j = 0; j < inner.size; ++j) move(from + j * inner.from, to + j * inner.to);
  }
}

/// Recurses no deeper than the logarithm of `count`, the number of elements.
template <class Move>
void move_all(std::span<Axis> axes, std::size_t count, std::size_t from, std::size_t to,
              Move move) {
  if (count <= kBlockElements) return move_block(axes, from, to, move);
  // Halving the axis that reaches furthest keeps long runs in both the source and the result.
  Axis& axis = *std::ranges::max_element(
      axes, {}, [](const Axis& each) { return (each.size - 1) * std::min(each.from, each.to); });
  const std::size_t size = axis.size;
  const std::size_t half = size / 2;
  axis.size = half;
  move_all(axes, count / size * half, from, to, move);
  axis.size = size - half;
  move_all(axes, count / size * (size - half), from + half * axis.from, to + half * axis.to, move);
  axis.size = size;
}

/// `Bytes` is a std::integral_constant for the common sizes, so that a move is one instruction.
template <class Bytes>
void move_bytes(std::span<Axis> axes, std::size_t count, const std::byte* source, std::byte* result,
                Bytes bytes) {
  move_all(axes, count, 0, 0, [=](std::size_t from, std::size_t to) {
    std::memcpy(result + to * bytes, source + from * bytes, bytes);
  });
}

template <std::size_t N>
constexpr std::integral_constant<std::size_t, N> kBytes;

void move_data(std::vector<Axis> axes, std::size_t count, int element_bits, const std::byte* source,
               std::byte* result) {
  std::size_t run = 1;
  if (axes.back().from == 1 && axes.back().size * element_bits % 8 == 0) {
    run = axes.back().size;
    axes.pop_back();
    for (Axis& axis : axes) axis = {axis.size, axis.from / run, axis.to / run};
  }
  const std::size_t bits = run * element_bits;
  if (bits % 8 != 0) {
    std::memset(result, 0, (count * bits + 7) / 8);
    return move_all(axes, count, 0, 0, [=](std::size_t from, std::size_t to) {
      store_bits(result, element_bits, to, load_bits(source, element_bits, from));
    });
  }
  switch (bits / 8) {
    case 1: return move_bytes(axes, count / run, source, result, kBytes<1>);
    case 2: return move_bytes(axes, count / run, source, result, kBytes<2>);
    case 4: return move_bytes(axes, count / run, source, result, kBytes<4>);
    case 8: return move_bytes(axes, count / run, source, result, kBytes<8>);
    default: return move_bytes(axes, count / run, source, result, bits / 8);
  }
}

/// Each thread takes a slice of one axis, and so writes bytes of its own.
void move_in_parallel(const std::vector<Axis>& axes, std::size_t count, int element_bits,
                      const std::byte* source, std::byte* result, unsigned threads) {
  constexpr std::size_t kWorthAThread = 1 << 19;
  const std::size_t width = element_bits / 8;
  std::size_t parts = std::min<std::size_t>(threads, count * width / kWorthAThread);
  if (parts < 2) return move_data(axes, count, element_bits, source, result);
  // An outer axis, so that the threads seldom meet in a page. A run that moves whole is not cut.
  const auto end = axes.end() - (axes.back().from == 1 ? 1 : 0);
  auto cut =
      std::find_if(axes.begin(), end, [&](const Axis& each) { return each.size >= 4 * parts; });
  if (cut == end) cut = std::ranges::max_element(axes.begin(), end, {}, &Axis::size);
  parts = std::min(parts, cut->size);
  const auto move_part = [&](std::size_t part) {
    const std::size_t first = cut->size * part / parts;
    const std::size_t size = cut->size * (part + 1) / parts - first;
    std::vector<Axis> slice = axes;
    slice[cut - axes.begin()].size = size;
    move_data(std::move(slice), count / cut->size * size, element_bits,
              source + first * cut->from * width, result + first * cut->to * width);
  };
  std::vector<std::future<void>> others;
  // The default policy falls back on this thread if no other can be started.
  for (std::size_t part = 1; part < parts; ++part) others.push_back(std::async(move_part, part));
  move_part(0);
  for (std::future<void>& other : others) other.get();
}

}  // namespace

TensorPtr rearrange(const Tensor& tensor, std::span<const std::int64_t> factors,
                    std::span<const std::int64_t> perm, std::vector<std::int64_t> dims) {
  return Rearranger(1)(tensor, factors, perm, std::move(dims));
}

std::shared_ptr<std::byte> Rearranger::allocate(std::size_t size) {
  constexpr std::size_t kHugePage = 1 << 21;
  if (size > free_.size()) {
    // The first few results have blocks of their own, and the blocks grow with what was asked for.
    const std::size_t room = std::max(size, std::min(allocated_, 16 * kHugePage));
    const std::align_val_t alignment{room < kHugePage ? 64 : kHugePage};
    block_ = {static_cast<std::byte*>(::operator new(room, alignment)),
              [alignment](std::byte* block) { ::operator delete(block, alignment); }};
    free_ = {block_.get(), room};
#ifdef MADV_HUGEPAGE
    if (room >= kHugePage) ::madvise(block_.get(), room, MADV_HUGEPAGE);
#endif
  }
  std::shared_ptr<std::byte> bytes(block_, free_.data());
  free_ = free_.subspan(std::min((size + 63) / 64 * 64, free_.size()));
  allocated_ += size;
  return bytes;
}

TensorPtr Rearranger::operator()(const Tensor& tensor, std::span<const std::int64_t> factors,
                                 std::span<const std::int64_t> perm,
                                 std::vector<std::int64_t> dims) {
  Tensor result{tensor.dtype, std::move(dims), tensor.bytes, tensor.owner, tensor.strings};
  const auto count = static_cast<std::size_t>(tensor.size());
  if (perm.size() != factors.size() || !is_permutation(perm) || result.size() != tensor.size() ||
      std::accumulate(factors.begin(), factors.end(), std::size_t{1}, std::multiplies{}) != count) {
    throw InternalError("a rearrangement does not fit its tensor");
  }
  std::vector<Axis> axes = merged_axes(factors, perm);
  if (count == 0 || axes.size() < 2) return std::make_shared<const Tensor>(std::move(result));
  require_complete(tensor);
  if (tensor.dtype == DType::string) {
    move_all(axes, count, 0, 0,
             [&](std::size_t from, std::size_t to) { result.strings[to] = tensor.strings[from]; });
  } else {
    const std::size_t size = (count * bit_width(tensor.dtype) + 7) / 8;
    std::shared_ptr<std::byte> data = allocate(size);
    move_in_parallel(axes, count, bit_width(tensor.dtype), tensor.bytes.data(), data.get(),
                     threads_);
    result.bytes = {data.get(), size};
    result.owner = std::move(data);
  }
  return std::make_shared<const Tensor>(std::move(result));
}

}  // namespace untwist
