#include "rules/language/moves.hpp"

#include <algorithm>

namespace untwist::rules {

using egraph::index;
using egraph::kNoAttr;

namespace {

std::uint64_t hash_of(std::span<const Dim> sizes) {
  std::uint64_t hash = sizes.size();
  for (const Dim& size : sizes) {
    hash = egraph::mix(hash, size.coefficient());
    if (size.is_static()) continue;
    for (const Symbol symbol : size.symbols()) hash = egraph::mix(hash, symbol);
  }
  return hash;
}

}  // namespace

std::pair<std::uint32_t, bool> Interner::intern(std::string_view key) {
  const auto hash = static_cast<std::uint32_t>(TextHash()(key));
  const std::size_t place = ids_.probe(hash, [&](std::uint32_t id) {
    return keys_.compare(borders_[id], borders_[id + 1] - borders_[id], key) == 0;
  });
  if (ids_.at(place) != egraph::HashIndex::kEmpty) return {ids_.at(place), false};
  const auto id = static_cast<std::uint32_t>(ids_.size());
  borders_.push_back(keys_.append(key).size());
  ids_.insert(place, hash, id);
  return {id, true};
}

std::size_t Moves::ByValue::operator()(const Shape* shape) const { return hash_of(*shape); }

std::size_t Moves::ByValue::operator()(const Shuffle* shuffle) const {
  std::uint64_t hash = hash_of(view(shuffle->factors));
  for (const std::uint8_t place : shuffle->perm) hash = hash * 67 + place;
  return hash;
}

Moves::Moves() : shapes_(1) {
  add({kNoShape, kNoShape, intern(Shuffle{})});  // kNoAttr
}

ShapeId Moves::intern(const Shape& shape) {
  if (const auto found = shape_ids_.find(&shape); found != shape_ids_.end()) return found->second;
  const auto id = static_cast<ShapeId>(shapes_.size());
  return shape_ids_[&shapes_.emplace_back(shape)] = id;
}

Moves::ShuffleId Moves::intern(const Shuffle& shuffle) {
  const auto found = shuffle_ids_.find(&shuffle);
  if (found != shuffle_ids_.end()) return found->second;
  const auto id = static_cast<ShuffleId>(shuffles_.size());
  return shuffle_ids_[&shuffles_.emplace_back(shuffle)] = id;
}

AttrId Moves::add(const Key& key, Perm literal) {
  const Shuffle& shuffle = shuffles_[key.shuffle];
  summaries_.push_back(
      {key, key.from == key.to && shuffle.empty() && std::ranges::is_sorted(literal)});
  moves_.push_back({key.from, key.to, shuffle, std::move(literal)});
  return AttrId{static_cast<std::uint32_t>(moves_.size() - 1)};
}

AttrId Moves::intern(const Key& key) {
  const auto [entry, added] = move_ids_.try_emplace(key);
  if (added) entry->second = add(key);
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
  return literals_.emplace_back(add(summaries_[index(kNoAttr)].key, perm));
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
