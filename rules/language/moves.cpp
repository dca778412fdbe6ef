#include "rules/language/moves.hpp"

#include <algorithm>

namespace untwist::rules {

using egraph::index;
using egraph::kNoAttr;

Moves::Moves() : shapes_(1) {
  shape_ids_.intern("none");
  add({kNoShape, kNoShape, intern(Shuffle{})}, {});  // kNoAttr
}

ShapeId Moves::intern(const Shape& shape) {
  const auto [id, added] =
      shape_ids_.intern({reinterpret_cast<const char*>(shape.data()), shape.size() * sizeof(Dim)});
  if (added) shapes_.push_back(shape);
  return ShapeId{id};
}

Moves::ShuffleId Moves::intern(const Shuffle& shuffle) {
  key_.assign(reinterpret_cast<const char*>(shuffle.factors.data()),
              shuffle.factors.size() * sizeof(Dim));
  key_.append(reinterpret_cast<const char*>(shuffle.perm.data()), shuffle.perm.size());
  const auto [id, added] = shuffle_ids_.intern(key_);
  if (added) shuffles_.push_back(shuffle);
  return id;
}

AttrId Moves::add(const Key& key, Move move) {
  summaries_.push_back({.key = key,
                        .identity = move.from == move.to && move.shuffle.empty() &&
                                    std::ranges::is_sorted(move.literal)});
  moves_.push_back(std::move(move));
  return AttrId{static_cast<std::uint32_t>(moves_.size() - 1)};
}

AttrId Moves::intern(const Key& key) {
  const auto [entry, added] = move_ids_.try_emplace(key);
  if (added) entry->second = add(key, {key.from, key.to, shuffles_[key.shuffle]});
  return entry->second;
}

AttrId Moves::intern(ShapeId from, const Shuffle& shuffle, ShapeId to) {
  if (from == kNoShape && to == kNoShape) return kNoAttr;
  return intern(Key{from, to, intern(shuffle)});
}

AttrId Moves::transpose(ShapeId from, const Perm& perm) {
  return intern(from, Shuffle::of(shape(from), perm), intern(permuted(shape(from), perm)));
}

AttrId Moves::literal(const Perm& perm) {
  for (const AttrId id : literals_) {
    if ((*this)[id].literal == perm) return id;
  }
  return literals_.emplace_back(add(summaries_[index(kNoAttr)].key, {.literal = perm}));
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
  const Key a = summaries_[index(first)].key;
  const Key b = summaries_[index(second)].key;
  if (a.to != b.from) return {};
  const auto [entry, added] =
      compositions_.try_emplace(egraph::pack(a.shuffle, b.shuffle), kNoShuffle);
  if (added) {
    if (const auto both = shuffles_[a.shuffle].then(shuffles_[b.shuffle])) {
      entry->second = intern(*both);
    }
  }
  if (entry->second == kNoShuffle) return {};
  return intern(Key{a.from, b.to, entry->second});
}

}  // namespace untwist::rules
