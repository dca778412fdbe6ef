// Movements: every way to rearrange a tensor by reshape, permute, reshape.
#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/tensor/dim.hpp"
#include "engine/tensor/perm.hpp"
#include "engine/tensor/tensor.hpp"

namespace untwist::rules {

template <class T, std::size_t N = 8>
using Small = boost::container::small_vector<T, N>;

template <class T, std::size_t N>
std::span<const T> view(const Small<T, N>& list) {
  return {list.data(), list.size()};
}

/// What a movement does to the elements: it views them as `factors`, and permutes those.
///
/// It is canonical: no factor is 1, and no two that stay neighbours are kept apart. So equal
/// shuffles compare equal whatever the shapes around them, and one that moves no element (a
/// reshape, or a permute of size-1 axes) is empty.
struct Shuffle {
  Small<Dim, 4> factors;
  Small<std::uint8_t> perm;

  /// The canonical form of permuting `factors` by `perm`. Their product must be a Dim, and not 0.
  static Shuffle of(std::span<const Dim> factors, std::span<const std::int64_t> perm);

  bool empty() const { return perm.empty(); }
  Perm order() const { return {perm.begin(), perm.end()}; }
  Shuffle inverse() const;
  /// This, then `next`. Nothing unless their factors refine each other.
  std::optional<Shuffle> then(const Shuffle& next) const;

  friend bool operator==(const Shuffle&, const Shuffle&) = default;
};

/// A part of an axis.
struct Piece {
  int axis;
  Dim size;
};

/// A shuffle, told in the axes of one shape.
struct Arrangement {
  /// The axes, cut where the shuffle cuts them, outermost first. Size-1 axes have no piece.
  Small<Piece> pieces;
  /// Indexes into `pieces`, in their new order.
  Small<std::int64_t> order;
};

/// Nothing if a factor straddles a border between axes.
std::optional<Arrangement> arrange(const Shuffle& shuffle, std::span<const Dim> shape);

/// The permutation of whole axes that takes shape `from` to shape `to` by `shuffle`, if there is
/// one. Size-1 axes keep their sequence.
std::optional<Perm> whole_axes(const Shuffle& shuffle, std::span<const Dim> from,
                               std::span<const Dim> to);

/// A movement as one Transpose: reshape to `input`, transpose by `perm`, reshape to the target.
struct OnePermute {
  Shape input;
  Perm perm;
};

/// The permutation of the whole axes of `from` that does `shuffle`, with size-1 axes in place.
std::optional<Perm> keeping_units(const Shuffle& shuffle, std::span<const Dim> from);

/// The one with the fewest reshapes among those of at most `max_rank`, and of those the one of the
/// lowest rank. If even the lowest rank is too high, that one. The shuffle must not be empty.
OnePermute as_one_permute(const Shuffle& shuffle, std::span<const Dim> from,
                          std::span<const Dim> to, std::size_t max_rank);

/// A reshape as real ops.
struct ReshapeSpelling {
  enum class Form : std::uint8_t {
    constant,  ///< A Reshape to `target`, in which 0 and -1 stand for the symbolic sizes.
    computed,  ///< A Reshape to sizes that are read at run time.
    units,     ///< A Squeeze of `squeezed`, then an Unsqueeze of `unsqueezed`. Either may be empty.
  };
  Form form;
  std::vector<std::int64_t> target, squeezed, unsqueezed;
};

/// The opset from which a Reshape can be told that 0 means 0.
inline constexpr std::int64_t kAllowZeroSince = 14;

/// A spelling that is right also when a symbol turns out to be 0. Before kAllowZeroSince, a
/// reshape that merges symbolic sizes may have none.
std::optional<ReshapeSpelling> spell_reshape(std::span<const Dim> from, std::span<const Dim> to,
                                             std::int64_t opset);

/// Whether a tensor of this shape can take part in movements: it is not empty, and its size fits.
bool is_movable(std::span<const Dim> shape);

}  // namespace untwist::rules
