// Which nodes keep within a backend's limits. The queries need no graph, so they can be asked of
// e-nodes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cost/node_view.hpp"
#include "backends/spec/backend.hpp"

namespace untwist {

struct Violation {
  Penalty penalty;
  /// "limit 'softmax': it works along axis 1, and only axis 3 is allowed".
  std::string text;
};

/// Axes as a backend file lists them, counted from the front and in ascending order.
std::vector<std::int64_t> sorted_axes(std::span<const std::int64_t> axes, std::size_t rank);

/// False if no node of the op can break a limit, so that no NodeView need be made.
bool has_limits(const BackendSpec& backend, std::string_view domain, std::string_view op);

/// The gravest limit that the node breaks.
std::optional<Violation> violation(const BackendSpec& backend, const NodeView& view);
/// The same for a node of a graph with inferred types.
std::optional<Violation> violation(const BackendSpec& backend, const Graph& graph, const Node& node,
                                   const OpRow* row);

/// Whether the limit is about the node's op, and the node does not keep within it.
bool breaks(const NodeView& view, const Limit& limit);

inline constexpr std::int64_t kAnyRank = 1 << 16;
/// The highest rank that the limits with at least this penalty allow an op, or kAnyRank.
std::int64_t max_rank(const BackendSpec& backend, std::string_view domain, std::string_view op,
                      Penalty least = Penalty::avoided);

}  // namespace untwist
