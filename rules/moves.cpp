#include "rules/moves.hpp"

#include <algorithm>

#include "engine/egraph/hash_index.hpp"
#include "rules/site.hpp"

namespace untwist::rules {

using egraph::index;
using egraph::kNoAttr;

Moves::Moves() : shapes_(1) {
  shape_ids_.intern("none");
  intern(Move{});  // kNoAttr
}

ShapeId Moves::intern(const Shape& shape) {
  key_.assign(reinterpret_cast<const char*>(shape.data()), shape.size() * sizeof(Dim));
  const auto [id, added] = shape_ids_.intern(key_);
  if (added) shapes_.push_back(shape);
  return ShapeId{id};
}

AttrId Moves::intern(Move move) {
  key_.clear();
  append_key(key_, move.from);
  append_key(key_, move.to);
  for (const Dim& factor : move.shuffle.factors) append_key(key_, factor);
  for (const std::uint8_t place : move.shuffle.perm) append_key(key_, place);
  for (const std::int64_t axis : move.literal) append_key(key_, axis);
  const auto [id, added] = move_ids_.intern(key_);
  if (added) {
    summaries_.push_back({.literal = move.from == kNoShape,
                          .identity = move.from == move.to && move.shuffle.empty() &&
                                      std::ranges::is_sorted(move.literal)});
    moves_.push_back(std::move(move));
  }
  return AttrId{id};
}

AttrId Moves::intern(ShapeId from, const Shuffle& shuffle, ShapeId to) {
  return intern(Move{from, to, shuffle});
}

AttrId Moves::transpose(ShapeId from, const Perm& perm) {
  return intern(from, Shuffle::of(shape(from), perm), intern(permuted(shape(from), perm)));
}

AttrId Moves::literal(const Perm& perm) {
  const AttrId id = intern(Move{.literal = perm});
  if (std::ranges::count(literals_, id) == 0) literals_.push_back(id);
  return id;
}

AttrId Moves::inverse(AttrId id) {
  if (summaries_[index(id)].inverse == kNoAttr) {
    const Move& move = (*this)[id];
    const AttrId back = intern(move.to, move.shuffle.inverse(), move.from);
    summaries_[index(id)].inverse = back;
  }
  return summaries_[index(id)].inverse;
}

std::optional<AttrId> Moves::compose(AttrId first, AttrId second) {
  const auto [entry, added] =
      compositions_.try_emplace(egraph::pack(index(first), index(second)), kNoAttr);
  if (added && (*this)[first].to == (*this)[second].from) {
    if (const auto both = (*this)[first].shuffle.then((*this)[second].shuffle)) {
      entry->second = intern((*this)[first].from, *both, (*this)[second].to);
    }
  }
  return entry->second == kNoAttr ? std::nullopt : std::optional(entry->second);
}

}  // namespace untwist::rules
