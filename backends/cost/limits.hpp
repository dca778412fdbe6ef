// Which nodes keep within a backend's limits. The queries need no graph, so they can be asked of
// e-nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/spec/backend.hpp"

namespace untwist {

/// A node, as limits and prices see it.
struct NodeView {
  std::string_view domain;
  std::string_view op;
  /// Null for an op that has none. It tells data operands from parameters.
  const OpRow* row = nullptr;
  /// Null for the standard layout.
  const Layout* layout = nullptr;
  /// As the node takes and gives them, by position. A default type stands for one left out.
  std::span<const TensorType> inputs;
  std::span<const TensorType> outputs;
  /// As working_axes() gives them; empty if unknown.
  std::span<const std::int64_t> axes;
};

struct Violation {
  /// See Limit::hard.
  bool hard = true;
  /// "limit 'softmax': it works along axis 1, and only axis 3 is allowed".
  std::string text;
};

/// Axes as a backend file lists them, counted from the front and in ascending order.
std::vector<std::int64_t> sorted_axes(std::span<const std::int64_t> axes, std::size_t rank);

/// False if no node of the op can break a limit, so that no NodeView need be made.
bool has_limits(const BackendSpec& backend, std::string_view domain, std::string_view op);

/// A limit that the node breaks, a hard one if there is any.
std::optional<Violation> violation(const BackendSpec& backend, const NodeView& view);
/// The same for a node of a graph with inferred types.
std::optional<Violation> violation(const BackendSpec& backend, const Graph& graph, const Node& node,
                                   const OpRow* row);

/// Whether the limit is about the node's op, and the node does not keep within it.
bool breaks(const NodeView& view, const Limit& limit);

/// The highest rank that a permute may have, and that the limits on all ops ("*") allow.
/// Each is kAnyRank where there is no limit.
inline constexpr std::int64_t kAnyRank = 1 << 16;
std::int64_t max_permute_rank(const BackendSpec& backend);
std::int64_t max_rank(const BackendSpec& backend);

/// Checks a model with inferred types, before name_calls(). Throws InputError, naming the node and
/// the limit, if a node breaks a hard limit. Returns such a line for each node that is left to the
/// host. Nodes that read only constants and sizes are not the accelerator's, and always pass.
std::vector<std::string> check_limits(const Model& model, const OpTable& table,
                                      const BackendSpec& backend);

}  // namespace untwist
