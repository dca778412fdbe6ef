// Running an op in another order. Given an order that exists for one of its tensors, these work out
// the op that runs in it, and how each other tensor must move to match.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/tensor/movement.hpp"
#include "rules/language/site.hpp"

namespace untwist::rules {

/// The forms of an op that the target can run, or gains by.
struct Features {
  /// Gemm exists, with transA and transB.
  bool gemm_flags = true;
  /// Float weights of up to this many bytes may multiply from the left.
  double left_weights = 0;
  /// Float weights of up to this many bytes may be held head by head.
  double per_head_weights = 0;
  /// A convolution or pool may run with its spatial axes in another order.
  bool swap_spatial = true;
  /// Concat and Split may work on the outer factor of an axis.
  bool interleave = true;
  /// Quantised weights may be held head by head too.
  bool quantised_heads = false;
  /// An op that treats each position alone may count positions as images of its batch.
  bool positions_in_batch = false;
  /// A convolution may take a space-to-depth into its kernel, up to this stride.
  std::int64_t block_stride = 0;
  /// A convolution may take a space-to-batch as a dilation.
  bool dilate = false;
};

/// No op is given more axes than this, on any target.
inline constexpr std::size_t kHighestRank = 8;

struct Dialect {
  const OpTable& table;
  const std::vector<Opset>& opsets;
  Features features;
  /// Whether a permute may cross an op.
  std::function<bool(const OpRow&)> crossable;
  /// Whether the target may accept more than one layout for an op.
  std::function<bool(const OpRow&)> has_layouts;
  std::function<std::size_t(const OpRow&)> rank_limit = [](const OpRow&) { return kHighestRank; };

  const OpRow* row(const std::string& domain, const std::string& op) const {
    return table.find(domain, op, opset_version(opsets, domain));
  }
};

/// An order that exists for one tensor of a site.
struct Trigger {
  /// An index into Site::types.
  std::size_t tensor;
  /// From the tensor as the site has it, to that order.
  Shuffle shuffle;
  std::span<const Dim> shape;
  /// For a wall: the data of one of its operands, or null if that is not known.
  std::function<TensorPtr(std::size_t)> data_of;
};

/// An operand that has an entry for each axis, along its last, and the entries to take in turn.
struct Relisting {
  std::size_t operand;
  std::vector<std::int64_t> entries;
};

struct Reordering {
  Site site;
  /// For each tensor of the old site: from its old order to its new one.
  std::vector<Shuffle> shuffles;
  /// The first two operands change places: `site` has them in their new places.
  bool swaps = false;
  /// Axes were cut into factors, so other shapes would do as well as those in `site`.
  bool factored = false;
  /// The op's new bodies, if it has any.
  std::vector<Body> bodies;
  std::vector<Relisting> relistings;
};

/// Each gives nothing if the op cannot follow the trigger, or would not change by it.
using Reorder = std::optional<Reordering> (*)(const Site&, const Trigger&, const Dialect&);

/// For ops whose axes may stand anywhere once their attributes are renumbered.
std::optional<Reordering> reorder_axes(const Site&, const Trigger&, const Dialect&);
/// For ops whose axes have fixed places: only the order within an axis can change, into the
/// weights, and that of the spatial axes.
std::optional<Reordering> reorder_within(const Site&, const Trigger&, const Dialect&);
/// For the walls that allow a few orders: see walls.cpp. Null for any other op.
Reorder reorder_for_wall(const OpRow& row);
/// For a Pad whose amounts are computed at run time.
std::optional<Reordering> reorder_listed_pads(const Site&, const Trigger&, const Dialect&);
/// For batched matrix products.
std::optional<Reordering> reorder_product(const Site&, const Trigger&, const Dialect&);
/// For a product of two matrices, where the trigger transposes one: gives a Gemm.
std::optional<Reordering> reorder_flags(const Site&, const Trigger&, const Dialect&);

/// For If, Loop and Scan: each state, capture and result of the trigger's shape takes its order.
/// Wraps `bodies` in the Transposes that make up for it, for the optimiser to remove.
std::optional<Reordering> reorder_bodies(const Site&, const Trigger&, std::vector<Body>& bodies);

/// For Loop and Scan: the first permutation that the body applies to an operand, or to a tensor of
/// the same shape that it computes from it.
std::optional<Perm> first_inside(const Site&, std::size_t operand, const std::vector<Body>& bodies);

/// The most axes that any of its tensors has.
std::size_t highest_rank(const Site& site);

/// The same op in another layout.
Reordering relayout(const Site& site, const Layout& layout);

}  // namespace untwist::rules
