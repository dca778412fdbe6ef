#include "engine/tensor/movement.hpp"

#include <algorithm>
#include <numeric>

namespace untwist::rules {
namespace {

/// A part of both one size of a first list, and one of a second.
struct Overlap {
  int first;
  int second;
  Dim size;
};

/// Cuts two factorisations of one number at each other's borders.
std::optional<Small<Overlap>> refine(std::span<const Dim> a, std::span<const Dim> b) {
  Small<Overlap> parts;
  int i = -1;
  int j = -1;
  Dim left_of_a;
  Dim left_of_b;
  while (true) {
    while (left_of_a == 1 && i + 1 < std::ssize(a)) left_of_a = a[++i];
    while (left_of_b == 1 && j + 1 < std::ssize(b)) left_of_b = b[++j];
    if (left_of_a == 1 || left_of_b == 1) break;
    if (left_of_a == left_of_b) {
      parts.push_back({i, j, left_of_b});
      left_of_a = left_of_b = 1;
    } else if (const auto rest_of_a = left_of_a.over(left_of_b)) {
      parts.push_back({i, j, left_of_b});
      left_of_a = *rest_of_a;
      left_of_b = 1;
    } else if (const auto rest_of_b = left_of_b.over(left_of_a)) {
      parts.push_back({i, j, left_of_a});
      left_of_b = *rest_of_b;
      left_of_a = 1;
    } else {
      return {};
    }
  }
  if (left_of_a != left_of_b) return {};
  return parts;
}

/// The indexes of `parts`, as `perm` orders the sizes of the second list.
Small<std::int64_t> in_order_of(const Small<Overlap>& parts, const Small<std::uint8_t>& perm) {
  Small<std::int64_t> order;
  for (const int factor : perm) {
    for (int k = 0; k < std::ssize(parts); ++k) {
      if (parts[k].second == factor) order.push_back(k);
    }
  }
  return order;
}

/// The axes of `longer` that `shorter` lacks, if they all have size 1 and the rest agree.
std::optional<Perm> extra_units(std::span<const Dim> longer, std::span<const Dim> shorter) {
  Perm axes;
  std::size_t next = 0;
  for (std::int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (next < shorter.size() && longer[axis] == shorter[next]) {
      ++next;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return {};
    }
  }
  return next == shorter.size() ? std::optional(axes) : std::nullopt;
}

}  // namespace

Shuffle Shuffle::of(std::span<const Dim> factors, std::span<const std::int64_t> perm) {
  // A run is a stretch of factors that are neighbours before and after, size-1 factors aside.
  struct Run {
    std::int64_t first;
    Dim size;
  };
  Small<Run> runs;
  std::int64_t expected = -1;
  for (const std::int64_t factor : perm) {
    if (factors[factor] == 1) continue;
    if (factor == expected) {
      runs.back().size = *runs.back().size.times(factors[factor]);
    } else {
      runs.push_back({factor, factors[factor]});
    }
    for (expected = factor + 1; expected < std::ssize(factors) && factors[expected] == 1;) {
      ++expected;
    }
  }
  Shuffle shuffle;
  if (runs.size() < 2) return shuffle;
  shuffle.factors.resize(runs.size());
  for (const Run& run : runs) {
    const auto place = std::count_if(runs.begin(), runs.end(),
                                     [&](const Run& other) { return other.first < run.first; });
    shuffle.factors[place] = run.size;
    shuffle.perm.push_back(static_cast<std::uint8_t>(place));
  }
  return shuffle;
}

Shuffle Shuffle::inverse() const {
  Shuffle back = *this;
  for (std::size_t k = 0; k < perm.size(); ++k) {
    back.factors[k] = factors[perm[k]];
    back.perm[perm[k]] = static_cast<std::uint8_t>(k);
  }
  return back;
}

std::optional<Shuffle> Shuffle::then(const Shuffle& next) const {
  if (empty()) return next;
  if (next.empty()) return *this;
  const Shuffle back = inverse();
  const auto parts = refine(view(back.factors), view(next.factors));
  if (!parts) return {};
  Small<Dim> sizes;
  Small<int> place(parts->size());
  for (const int moved : back.perm) {
    for (std::size_t k = 0; k < parts->size(); ++k) {
      if ((*parts)[k].first != moved) continue;
      place[k] = static_cast<int>(sizes.size());
      sizes.push_back((*parts)[k].size);
    }
  }
  Small<std::int64_t> order = in_order_of(*parts, next.perm);
  for (std::int64_t& part : order) part = place[part];
  return of(view(sizes), view(order));
}

std::optional<Arrangement> arrange(const Shuffle& shuffle, std::span<const Dim> shape) {
  const auto parts = refine(shape, shuffle.empty() ? shape : view(shuffle.factors));
  if (!parts) return {};
  Arrangement arranged;
  for (const Overlap& part : *parts) arranged.pieces.push_back({part.first, part.size});
  if (shuffle.empty()) {
    arranged.order.resize(parts->size());
    std::iota(arranged.order.begin(), arranged.order.end(), 0);
  } else {
    arranged.order = in_order_of(*parts, shuffle.perm);
  }
  return arranged;
}

std::optional<Perm> whole_axes(const Shuffle& shuffle, std::span<const Dim> from,
                               std::span<const Dim> to) {
  if (from.size() != to.size()) return {};
  const auto loose = keeping_units(shuffle, from);
  if (!loose) return {};
  Perm perm;
  auto unit = loose->begin();
  auto other = loose->begin();
  for (const Dim& size : to) {
    auto& next = size == 1 ? unit : other;
    next = std::find_if(next, loose->end(), [&](auto a) { return (from[a] == 1) == (size == 1); });
    if (next == loose->end() || from[*next] != size) return {};
    perm.push_back(*next++);
  }
  return perm;
}

std::optional<Perm> keeping_units(const Shuffle& shuffle, std::span<const Dim> from) {
  const auto arranged = arrange(shuffle, from);
  if (!arranged) return {};
  const auto units = std::count(from.begin(), from.end(), Dim(1));
  if (arranged->pieces.size() + units != from.size()) return {};
  Perm perm;
  const std::int64_t* next = arranged->order.data();
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    perm.push_back(from[axis] == 1 ? axis : arranged->pieces[*next++].axis);
  }
  return perm;
}

OnePermute as_one_permute(const Shuffle& shuffle, std::span<const Dim> from,
                          std::span<const Dim> to, std::size_t max_rank) {
  std::optional<OnePermute> best;
  if (from.size() <= max_rank) {
    if (auto perm = whole_axes(shuffle, from, to)) return {{from.begin(), from.end()}, *perm};
    if (auto perm = keeping_units(shuffle, from)) best = {{from.begin(), from.end()}, *perm};
  }
  if (to.size() <= max_rank && (!best || to.size() < from.size())) {
    if (auto back = keeping_units(shuffle.inverse(), to)) {
      best = {permuted(to, *back), inverted(*back)};
    }
  }
  if (best) return *best;
  return {{shuffle.factors.begin(), shuffle.factors.end()}, shuffle.order()};
}

std::optional<ReshapeSpelling> spell_reshape(std::span<const Dim> from, std::span<const Dim> to,
                                             std::int64_t opset) {
  using enum ReshapeSpelling::Form;
  // A symbolic size is 0, "as in the operand", where it is; or else -1, "whatever is left".
  Perm target;
  bool zeros_copy_zeros = true;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const Dim old = axis < from.size() ? from[axis] : Dim(1);
    target.push_back(to[axis].is_static() ? to[axis].coefficient() : old == to[axis] ? 0 : -1);
    zeros_copy_zeros &= std::ranges::includes(old.symbols(), to[axis].symbols());
  }
  // Beside a size that may be 0, "whatever is left" has no answer.
  const auto open = std::ranges::count(target, -1);
  if (open == 0 || (open == 1 && std::ranges::count(target, 0) == 0)) return {{constant, target}};
  if (auto axes = extra_units(from, to)) return {{units, {}, *axes}};
  if (auto axes = extra_units(to, from)) return {{units, {}, {}, *axes}};
  if (opset >= kAllowZeroSince || zeros_copy_zeros) return {{computed}};
  Shape bare(from.begin(), from.end());
  std::erase(bare, Dim(1));
  const auto axes = extra_units(to, bare);
  if (!axes) return {};
  return {{units, {}, *extra_units(from, bare), *axes}};
}

bool is_movable(std::span<const Dim> shape) {
  const auto count = element_count(shape);
  return count && count->coefficient() > 0;
}

}  // namespace untwist::rules
