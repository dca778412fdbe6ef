// Naive lowering: each op that demands a layout is wrapped in the permutes that it needs.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/spec/backend.hpp"
#include "engine/tensor/tally.hpp"
#include "rules/language/site.hpp"

namespace untwist {

using rules::LayoutChoice;

/// Whether the node's row says that it keeps the layout that it came with.
bool has_own_layout(const Node& node, const OpTable& table, const std::vector<Opset>& opsets);

/// Whether operand `weights` of a node is that of a Conv with several groups of one input channel.
bool is_depthwise(const Graph& graph, const Node& node, const OpRow& row, std::size_t weights);

/// Tells which layouts a backend accepts for the nodes of one graph with inferred types. All four
/// arguments must outlive it, and the graph's nodes must not change.
class LayoutChooser {
 public:
  LayoutChooser(const Graph& graph, const std::vector<Opset>& opsets, const OpTable& table,
                const BackendSpec& backend);

  /// Cheapest first, and never empty: a node of which the backend demands nothing, or that it
  /// leaves to the host, has just the standard layout. The node may be in any layout now.
  std::vector<LayoutChoice> layouts(const Node& node) const;

  /// The orders that an entry of the backend's gives the node, blocks apart, if it is for the node.
  std::optional<Layout> layout(const LayoutRule& rule, const Node& node) const;

  /// Whether the value is a constant, or one that is only permuted, reshaped or dequantised, so
  /// that the rules fold a permute of it.
  bool is_stored(ValueId value) const { return stored_[value]; }

 private:
  Layout layout(const LayoutRule& rule, const Node& node, const OpRow* row,
                std::int64_t rank) const;

  const Graph& graph_;
  const std::vector<Opset>& opsets_;
  const OpTable& table_;
  const BackendSpec& backend_;
  std::vector<bool> stored_;
};

/// Gives each node of one graph (not of its bodies) the first of its layouts, with Transposes
/// between that and the layout that it had. A node that raise_calls() left in a layout which the
/// backend accepts keeps it, so lowering an optimised model adds nothing. Types must have been
/// inferred, and stay true. Each value that was there keeps its id, its name and its meaning.
///
/// A node that breaks a limit on its axes is wrapped too, to work along those that it may.
///
/// Returns the Transposes that it put on stored weights, which do not count as there "before".
Tally lower(Graph& graph, const std::vector<Opset>& opsets, const OpTable& table,
            const BackendSpec& backend);

}  // namespace untwist
