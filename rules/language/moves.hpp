// Interned shapes and movements: the attributes of permute nodes, and their algebra by id.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <string>

#include "engine/egraph/hash_index.hpp"
#include "engine/egraph/ids.hpp"
#include "engine/support/name_map.hpp"
#include "engine/tensor/movement.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::rules {

using egraph::AttrId;
using egraph::ClassId;
using egraph::NodeId;
using egraph::OpId;

enum class ShapeId : std::uint32_t {};
/// For a tensor whose rank is unknown, and for a tuple.
inline constexpr ShapeId kNoShape{0};

/// Numbers keys from 0, in the order in which they first come.
class Interner {
 public:
  /// The key's number, and whether it is new.
  std::pair<std::uint32_t, bool> intern(std::string_view key);

 private:
  /// All the keys in a row, and the borders between them.
  std::string keys_;
  std::vector<std::size_t> borders_{0};
  egraph::HashIndex ids_;
};

struct Move {
  /// kNoShape for a literal: a permutation from a rule's text, which fits any tensor of its rank.
  ShapeId from;
  ShapeId to;
  const Shuffle& shuffle;
  Perm literal;
};

/// References that it gives out last as long as it does.
class Moves {
 public:
  Moves();
  Moves(const Moves&) = delete;

  ShapeId intern(const Shape& shape);
  ShapeId intern(const std::optional<Shape>& shape) { return shape ? intern(*shape) : kNoShape; }
  const Shape& shape(ShapeId id) const { return shapes_[egraph::index(id)]; }

  AttrId intern(ShapeId from, const Shuffle& shuffle, ShapeId to);
  /// The movement that transposes a movable shape.
  AttrId transpose(ShapeId from, const Perm& perm);
  AttrId literal(const Perm& perm);
  const std::vector<AttrId>& literals() const { return literals_; }

  const Move& operator[](AttrId id) const { return moves_[egraph::index(id)]; }
  std::size_t size() const { return moves_.size(); }
  bool is_literal(AttrId id) const { return summaries_[egraph::index(id)].key.from == kNoShape; }
  bool is_identity(AttrId id) const { return summaries_[egraph::index(id)].identity; }

  // Neither takes a literal.
  AttrId inverse(AttrId id);
  /// `first`, then `second`. Nothing unless that is one movement.
  std::optional<AttrId> compose(AttrId first, AttrId second);

 private:
  /// Movements between many shapes share a shuffle, so the algebra is worked out on shuffles.
  using ShuffleId = std::uint32_t;
  static constexpr ShuffleId kNoShuffle = ~ShuffleId{0};

  struct Key {
    ShapeId from, to;
    ShuffleId shuffle;

    friend bool operator==(const Key&, const Key&) = default;
    friend std::size_t hash_value(const Key& key) {
      const std::uint64_t shapes = egraph::pack(egraph::index(key.from), egraph::index(key.to));
      return shapes * 0x9E3779B97F4A7C15 + key.shuffle;
    }
  };
  /// What rules ask of a movement in nearly every match, kept apart so that it stays in cache.
  struct Summary {
    Key key;
    bool identity;
    /// kNoAttr until it is asked for.
    AttrId inverse = egraph::kNoAttr;
  };

  ShuffleId intern(const Shuffle& shuffle);
  AttrId intern(const Key& key);
  AttrId add(const Key& key, Perm literal = {});

  /// Compares what two pointers lead to.
  struct ByValue {
    std::size_t operator()(const Shape* shape) const;
    std::size_t operator()(const Shuffle* shuffle) const;
    bool operator()(const auto* a, const auto* b) const { return *a == *b; }
  };

  std::deque<Shape> shapes_;
  boost::unordered_flat_map<const Shape*, ShapeId, ByValue, ByValue> shape_ids_;
  std::deque<Shuffle> shuffles_;
  boost::unordered_flat_map<const Shuffle*, ShuffleId, ByValue, ByValue> shuffle_ids_;
  std::deque<Move> moves_;
  boost::unordered_flat_map<Key, AttrId> move_ids_;
  std::vector<AttrId> literals_;
  std::vector<Summary> summaries_;
  /// kNoShuffle for a pair that does not compose.
  boost::unordered_flat_map<std::uint64_t, ShuffleId> compositions_;
};

}  // namespace untwist::rules
