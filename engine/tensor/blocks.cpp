#include "engine/tensor/blocks.hpp"

#include <algorithm>
#include <array>
#include <boost/container/static_vector.hpp>

namespace untwist {
namespace {

/// The factors into which a batch, channels, a height and a width are cut.
enum BlockFactor : std::uint8_t { kImage, kChannel, kRow, kColumn, kDown, kAcross };
using BlockAxes = std::array<boost::container::static_vector<BlockFactor, 3>, 4>;

}  // namespace

std::string_view standard_op(BlockKind kind) {
  if (kind == BlockKind::channel_shuffle) return {};
  return kind == BlockKind::depth_to_space ? "DepthToSpace" : "SpaceToDepth";
}

std::optional<BlockMove> block_move(const BlockOp& op, std::span<const Dim> operand) {
  constexpr std::array<std::int64_t, 4> kStandard{0, 1, 2, 3};
  const auto order = op.order.empty() ? kStandard : std::span<const std::int64_t>(op.order);
  if (operand.size() != 4 || order.size() != 4 || op.block < 1 || !rules::is_movable(operand)) {
    return {};
  }
  BlockAxes from{{{kImage}, {kDown, kAcross, kChannel}, {kRow}, {kColumn}}};
  BlockAxes to{{{kImage}, {kChannel}, {kRow, kDown}, {kColumn, kAcross}}};
  if (op.has_inner_blocks) from[1] = {kChannel, kDown, kAcross};
  if (op.kind == BlockKind::space_to_depth) std::swap(from, to);
  if (op.kind == BlockKind::channel_shuffle) {
    from[1] = {kDown, kChannel};
    to = {{{kImage}, {kChannel, kDown}, {kRow}, {kColumn}}};
  }

  std::array<Dim, 6> sizes{1, 1, 1, 1, op.block, op.block};
  rules::Small<BlockFactor> stored;
  for (std::size_t k = 0; k < 4; ++k) {
    // Each axis has one factor that is no block's, and that is what the blocks leave of it.
    std::optional<Dim> rest = operand[k];
    for (const BlockFactor factor : from[order[k]]) {
      if (factor >= kDown && rest) rest = rest->over(op.block);
      stored.push_back(factor);
    }
    if (!rest) return {};
    sizes[std::ranges::min(from[order[k]])] = *rest;
  }
  rules::Small<Dim> factors;
  for (const BlockFactor factor : stored) factors.push_back(sizes[factor]);
  BlockMove move{{}, Shape(4)};
  rules::Small<std::int64_t> perm;
  for (std::size_t k = 0; k < 4; ++k) {
    for (const BlockFactor factor : to[order[k]]) {
      move.result[k] = *move.result[k].times(sizes[factor]);
      perm.push_back(std::ranges::find(stored, factor) - stored.begin());
    }
  }
  move.shuffle = rules::Shuffle::of(rules::view(factors), rules::view(perm));
  return move;
}

}  // namespace untwist
