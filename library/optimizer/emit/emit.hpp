// From a choice of e-nodes back to a tensor graph.
//
// The e-graph has forgotten how the input spelt things: twins are one node, and a Reshape has lost
// the arithmetic that gave it its shape. Fusers match on that spelling. So wherever the choice is
// the input's own, the input's own nodes are written, with their names and in their sequence.
#pragma once

#include <set>

#include "backends/cost/speller.hpp"
#include "rules/language/import.hpp"

namespace untwist::rules {

/// By canonical ClassId: the chosen node, or kNoNode for a class that is not needed.
using Choice = std::vector<NodeId>;

/// What becomes of a node of the input.
enum class Fate : std::uint8_t {
  stays,     ///< It was chosen.
  may_stay,  ///< It was not, but it does no harm: it stays if the nodes that it reads do.
  goes,
};

struct Selected {
  Choice choice;
  /// By node of the input.
  std::vector<Fate> fates;
  /// Outputs that are written as copies if their own nodes go, so that no other node reads them.
  std::set<ValueId> copied_outputs;
};

/// What is known of a graph that has been written.
struct Emitted {
  /// For each of its nodes, whether it is one of the original's.
  std::vector<bool> is_kept;
  /// Whether a movement has become several, with orders between them that the e-graph lacks.
  bool has_new_orders = false;
};

/// The graph of the chosen nodes, with the interface of `original`, from which `imported` came.
/// Throws UnreadableSize.
Graph emit_graph(const TensorEGraph& tensors, const Graph& original, const Imported& imported,
                 const Selected& selected, Speller& speller, Emitted& emitted);

}  // namespace untwist::rules
