// The movements that ops of their own do on a tensor with a batch, channels, a height and a width.
#pragma once

#include "engine/tensor/movement.hpp"

namespace untwist {

enum class BlockKind : std::uint8_t { depth_to_space, space_to_depth, channel_shuffle };

/// Empty for a channel shuffle, which the standard lacks.
std::string_view standard_op(BlockKind kind);

struct BlockOp {
  BlockKind kind;
  /// The side of a block, or the number of groups.
  std::int64_t block;
  /// How the operand and the result are stored, as in a Layout. Empty for channels first.
  Perm order;
  /// Whether a block's place is the inner factor of the channels, as in DepthToSpace's mode "CRD".
  bool has_inner_blocks = false;
};

struct BlockMove {
  rules::Shuffle shuffle;
  Shape result;
};

/// Nothing unless the operand is movable, has rank 4, and divides into such blocks.
std::optional<BlockMove> block_move(const BlockOp& op, std::span<const Dim> operand);

}  // namespace untwist
