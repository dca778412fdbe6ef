// The op table: how each op, at each opset, treats the axes of its tensors. Shape inference,
// commutation and rule checking all read it. The standard rows are in standard.ops.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/support/source.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

enum class OpKind : std::uint8_t {
  wall,            ///< No permute crosses it.
  transpose,       ///< Transpose.
  view,            ///< Keeps its elements in order: Reshape, Flatten, Squeeze, Identity.
  shape,           ///< Reads only sizes: Shape, Size.
  elementwise,     ///< Data operands broadcast against each other.
  quantize,        ///< Elementwise, with channel operands: scalar, along `axes`, or blocked.
  along,           ///< Works along `axes`, and keeps the rank: Softmax, CumSum, TopK, Slice.
  concat,          ///< Joins its operands along `axes`.
  split,           ///< Cuts its operand along `axes`, into the sizes in `extents` if given.
  pad,             ///< `extents` holds a start for each of `axes` (default: all), then the ends.
  tile,            ///< `extents` holds a count of repeats for each axis.
  expand,          ///< Broadcasts against the shape in `extents`.
  reduce,          ///< Reduces `axes` (default: all), which stay as size 1 if `keepdims`.
  global_pool,     ///< Reduces axis 2 and later, as the reduction `equivalent` would.
  trailing,        ///< Covers every axis from `axes` on, in any order: LayerNormalization.
  trailing_fixed,  ///< Covers every axis from `axes` on, in their order: Trilu.
  gather,          ///< The axes of the indices replace `axes` of the data.
  matmul,          ///< A batched product of the left and the right operand.
  gemm,            ///< A rank-2 product with transA and transB, plus a data operand.
  conv,            ///< Batch, channel and spatial axes, with weights [out, in/group, ...].
  conv_transpose,  ///< As conv, with weights [in, out/group, ...].
  pool,            ///< A window over the spatial axes of each channel.
  channelwise,     ///< Treats each channel alone and all spatial axes alike: BatchNormalization.
};

/// Whether its axes are a batch, channels, and then those of space.
inline bool is_spatial(OpKind kind) {
  using enum OpKind;
  return kind == conv || kind == conv_transpose || kind == pool || kind == channelwise;
}

enum class Role : std::uint8_t {
  data,     ///< Has the op's axes.
  fixed,    ///< Is the same in every order: a scalar, a count, a list of bounds.
  channel,  ///< A scalar, or one element for each (output) channel.
  weights,  ///< A convolution's kernel.
  indices,  ///< A gather's indices.
  left,     ///< The left side of a product.
  right,    ///< The right side of a product.
};

/// Where a node keeps a list of integers: in an attribute or an operand.
struct Parameter {
  std::string attribute;
  int input = -1;
  /// Whether it is one integer, not a list.
  bool scalar = false;
  /// Its value when the node has none. With neither attribute nor input, its only value.
  std::optional<std::vector<std::int64_t>> fallback;

  /// Whether the row has this parameter at all.
  bool is_set() const { return !attribute.empty() || input >= 0 || fallback; }
};

inline constexpr std::int64_t kAnyOpset = std::numeric_limits<std::int64_t>::max();

struct OpRow {
  std::string domain;
  std::string name;
  /// The row holds from this opset until the op's next row.
  std::int64_t since = 1;
  OpKind kind = OpKind::wall;
  /// One for each operand.
  std::vector<Role> roles{Role::data};
  /// How many of the last roles repeat, in turn.
  int period = 1;
  Parameter axes;
  Parameter extents;
  /// A standard op that computes the same: the reduction of a global pool, or what the
  /// interpreter runs for an op that a user declared.
  std::string equivalent;
  /// Two such nodes with equal operands may differ (random ops), so they are never merged.
  bool impure = false;
  /// For `along`: the sizes of `axes` may change.
  bool resizes = false;
  /// A node keeps the layout that it comes with, whatever the backend: its format has no other.
  bool laid_out = false;
  /// For one of the walls that rules/reorder knows by name: it allows what orders it can.
  bool bends = false;
  /// For `matmul`: the right side may be stored transposed or not, as its node's layout says.
  bool flips = false;
  /// The result's DType: the attribute's value, or else the operand's type, or else the fallback.
  /// With none of them, the type of operand 0.
  Parameter type;
  /// If not 0, the row is only for nodes with this many operands.
  int operands = 0;
  /// The newest opset that the row's author knew. A later one may have changed the op.
  std::int64_t newest = kAnyOpset;
  /// Element types of operand 0 that the standard allows, but that runtimes have no kernel for.
  std::vector<DType> avoided;

  /// Whether it is this standard op, or is equivalent to it.
  bool is_like(std::string_view op) const {
    return equivalent == op || (domain.empty() && name == op);
  }
  Role role(std::size_t k) const {
    return roles[k < roles.size() ? k : roles.size() - period + (k - roles.size()) % period];
  }
  /// The operand whose axes `axes` counts: the first, but for a `concat` its first `data`.
  std::size_t subject() const {
    std::size_t k = 0;
    while (kind == OpKind::concat && k + 1 < roles.size() && roles[k] != Role::data) ++k;
    return k;
  }
};

/// Copies share their rows until one of them changes.
class OpTable {
 public:
  OpTable();
  /// The rows of standard.ops.
  static OpTable standard();

  /// Adds the rows of a file, which take the place of earlier ones for the same op and opset.
  void load(const Source& source);
  void add(OpRow row);

  /// Null for an op that has no row, and for a standard op at an opset newer than the table.
  /// The row stays valid until the table changes.
  const OpRow* find(std::string_view domain, std::string_view name, std::int64_t opset,
                    int operands = 0) const;
  /// The row for a node. Prefer this: some rows hold only for a certain number of operands.
  const OpRow* find(const Node& node, const std::vector<Opset>& opsets) const;
  std::span<const OpRow> rows() const;

 private:
  struct Rows;
  Rows& own_rows();

  std::shared_ptr<Rows> rows_;
};

/// The rows of a file.
std::vector<OpRow> parse_op_rows(const Source& source);

/// The names that rows give the kinds in the table's text, by OpKind.
std::span<const std::string_view> kind_names();
inline std::string_view kind_name(OpKind kind) {
  return kind_names()[static_cast<std::size_t>(kind)];
}

/// Whether a new node of a standard op may read this element type: the opset allows it, and the
/// op's row does not avoid it.
bool may_write(const OpTable& table, std::string_view op, DType dtype, std::int64_t opset);

/// A node's parameter, or its fallback. Nothing if it has neither, or if it is not known until
/// run time. Types must have been inferred.
std::optional<std::vector<Dim>> read_parameter(const Graph& graph, const Node& node,
                                               const Parameter& parameter);

/// The axes that a node works along, in the node's own sequence, none negative, and with every
/// default applied (Slice without axes, a reduction of all or, with noop_with_empty_axes, of none;
/// each trailing axis). They count the axes of operand 0 in the standard layout. Empty for a kind
/// that has none, for a view, and for quantisation by one scale. Nothing if they are not known
/// until run time, or are not axes of the operand.
std::optional<std::vector<std::int64_t>> working_axes(const Graph& graph, const Node& node,
                                                      const OpRow& row);

}  // namespace untwist
