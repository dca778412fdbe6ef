// Permutes tensor data. Axes that stay together are merged, and the rest are halved until a block
// of the source and of the result fit in the cache together.
#include "engine/tensor/rearrange.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/support/error.hpp"
#include "engine/support/parallel.hpp"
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

/// The side of a square of elements that is transposed at once.
constexpr std::size_t kSide = 4;

/// Moves the elements of a plane that lies together along `outer` in the source, and along `inner`
/// in the result. The last square of a row or a column overlaps the one before it.
template <class Move>
void move_squares(Axis outer, Axis inner, std::size_t from, std::size_t to, Move move) {
  for (std::size_t row = 0; row < outer.size; row += kSide) {
    const std::size_t i = std::min(row, outer.size - kSide);
    for (std::size_t column = 0; column < inner.size; column += kSide) {
      const std::size_t j = std::min(column, inner.size - kSide);
      move.square(from + i + j * inner.from, inner.from, to + i * outer.to + j, outer.to);
    }
  }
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
  if constexpr (requires { &Move::square; }) {
    if (outer.from == 1 && inner.to == 1 && std::min(outer.size, inner.size) >= kSide) {
      return move_squares(outer, inner, from, to, move);
    }
  }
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

/// Moves elements of the size of a `Word`.
template <class Word>
struct WordMover {
  using Row [[gnu::vector_size(kSide * sizeof(Word))]] = Word;

  void operator()(std::size_t from, std::size_t to) const {
    std::memcpy(result + to * sizeof(Word), source + from * sizeof(Word), sizeof(Word));
  }

  /// Each stride is from one row of the square to the next.
  void square(std::size_t from, std::size_t from_stride, std::size_t to,
              std::size_t to_stride) const {
    Row a, b, c, d;
    const auto load = [&](Row& row, std::size_t k) {
      std::memcpy(&row, source + (from + k * from_stride) * sizeof(Word), sizeof row);
    };
    const auto store = [&](const Row& row, std::size_t k) {
      std::memcpy(result + (to + k * to_stride) * sizeof(Word), &row, sizeof row);
    };
    load(a, 0);
    load(b, 1);
    load(c, 2);
    load(d, 3);
    // Interleaving the rows twice transposes them.
    const Row e = __builtin_shufflevector(a, c, 0, 4, 1, 5);
    const Row f = __builtin_shufflevector(a, c, 2, 6, 3, 7);
    const Row g = __builtin_shufflevector(b, d, 0, 4, 1, 5);
    const Row h = __builtin_shufflevector(b, d, 2, 6, 3, 7);
    store(__builtin_shufflevector(e, g, 0, 4, 1, 5), 0);
    store(__builtin_shufflevector(e, g, 2, 6, 3, 7), 1);
    store(__builtin_shufflevector(f, h, 0, 4, 1, 5), 2);
    store(__builtin_shufflevector(f, h, 2, 6, 3, 7), 3);
  }

  const std::byte* source;
  std::byte* result;
};

/// Elements that one thread moves: a tensor, or a slice of one.
struct Chore {
  std::vector<Axis> axes;
  std::size_t count;
  int element_bits;
  const std::byte* source;
  std::byte* result;

  std::size_t bytes() const { return (count * element_bits + 7) / 8; }
};

void move_data(Chore chore) {
  std::vector<Axis>& axes = chore.axes;
  const std::size_t count = chore.count;
  const int element_bits = chore.element_bits;
  const std::byte* const source = chore.source;
  std::byte* const result = chore.result;
  std::size_t run = 1;
  if (axes.back().from == 1 && axes.back().size * element_bits % 8 == 0) {
    run = axes.back().size;
    axes.pop_back();
    for (Axis& axis : axes) axis = {axis.size, axis.from / run, axis.to / run};
  }
  const std::size_t bits = run * element_bits;
  if (bits % 8 != 0) {
    std::memset(result, 0, chore.bytes());
    return move_all(axes, count, 0, 0, [=](std::size_t from, std::size_t to) {
      store_bits(result, element_bits, to, load_bits(source, element_bits, from));
    });
  }
  // The last two axes are then those along which the source and the result lie together.
  const auto together = std::ranges::find(axes.begin(), axes.end() - 1, 1U, &Axis::from);
  if (together != axes.end() - 1 && together->size >= kSide)
    std::rotate(together, together + 1, axes.end() - 1);
  const auto move = [&](auto mover) { move_all(axes, count / run, 0, 0, mover); };
  switch (const std::size_t bytes = bits / 8) {
    case 1: return move(WordMover<std::uint8_t>{source, result});
    case 2: return move(WordMover<std::uint16_t>{source, result});
    case 4: return move(WordMover<std::uint32_t>{source, result});
    case 8: return move(WordMover<std::uint64_t>{source, result});
    default:
      return move([=](std::size_t from, std::size_t to) {
        std::memcpy(result + to * bytes, source + from * bytes, bytes);
      });
  }
}

constexpr std::size_t kWorthAThread = 1 << 20;

/// Appends `whole` in up to `parts` slices of one axis, which write bytes of their own.
void add_slices(Chore whole, std::size_t parts, std::vector<Chore>& chores) {
  const std::size_t width = whole.element_bits / 8;
  parts = std::min(parts, whole.count * width / kWorthAThread);
  if (parts < 2) return chores.push_back(std::move(whole));
  // An outer axis, so that the threads seldom meet in a page. A run that moves whole is not cut.
  std::vector<Axis>& axes = whole.axes;
  const auto end = axes.end() - (axes.back().from == 1 ? 1 : 0);
  auto cut =
      std::find_if(axes.begin(), end, [&](const Axis& each) { return each.size >= 4 * parts; });
  if (cut == end) cut = std::ranges::max_element(axes.begin(), end, {}, &Axis::size);
  const std::size_t size = cut->size;
  parts = std::min(parts, size);
  for (std::size_t part = 0; part < parts; ++part) {
    const std::size_t first = size * part / parts;
    cut->size = size * (part + 1) / parts - first;
    chores.push_back({axes, whole.count / size * cut->size, whole.element_bits,
                      whole.source + first * cut->from * width,
                      whole.result + first * cut->to * width});
  }
}

/// Each thread takes a run of chores. Their results lie in a row, so two seldom wait for one page.
void move_in_parallel(std::span<Chore> chores, std::size_t threads) {
  std::vector<std::size_t> middles;
  std::size_t total = 0;
  for (const Chore& chore : chores) {
    middles.push_back(total + chore.bytes() / 2);
    total += chore.bytes();
  }
  const std::size_t parts = std::clamp<std::size_t>(total / kWorthAThread, 1, threads);
  in_parallel(parts, parts, [&](std::size_t part) {
    for (std::size_t k = 0; k < chores.size(); ++k) {
      if (middles[k] * parts / (total + 1) == part) move_data(std::move(chores[k]));
    }
  });
}

}  // namespace

TensorPtr rearrange(const Tensor& tensor, std::span<const std::int64_t> factors,
                    std::span<const std::int64_t> perm, std::vector<std::int64_t> dims) {
  const Rearrangement one{
      &tensor, {factors.begin(), factors.end()}, {perm.begin(), perm.end()}, std::move(dims)};
  return Rearranger(1)({&one, 1})[0];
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

std::vector<TensorPtr> Rearranger::operator()(std::span<const Rearrangement> all) {
  std::vector<TensorPtr> results;
  std::vector<Chore> chores;
  for (const auto& [tensor, factors, perm, dims] : all) {
    Tensor result{tensor->dtype, dims, tensor->bytes, tensor->owner, tensor->strings};
    const auto count = static_cast<std::size_t>(tensor->size());
    if (perm.size() != factors.size() || !is_permutation(perm) || result.size() != tensor->size() ||
        std::accumulate(factors.begin(), factors.end(), std::size_t{1}, std::multiplies{}) !=
            count) {
      throw InternalError("a rearrangement does not fit its tensor");
    }
    Chore whole{merged_axes(factors, perm), count, bit_width(tensor->dtype), tensor->bytes.data()};
    const bool moves = count > 0 && whole.axes.size() >= 2;
    if (moves) require_complete(*tensor);
    if (moves && tensor->dtype == DType::string) {
      const std::vector<std::string>& strings = tensor->strings;
      move_all(whole.axes, count, 0, 0,
               [&](std::size_t from, std::size_t to) { result.strings[to] = strings[from]; });
    } else if (moves) {
      std::shared_ptr<std::byte> data = allocate(whole.bytes());
      whole.result = data.get();
      result.bytes = {data.get(), whole.bytes()};
      result.owner = std::move(data);
      add_slices(std::move(whole), threads_, chores);
    }
    results.push_back(std::make_shared<const Tensor>(std::move(result)));
  }
  move_in_parallel(chores, threads_);
  return results;
}

}  // namespace untwist
