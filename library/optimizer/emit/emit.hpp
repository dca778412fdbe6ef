// From a choice of e-nodes back to a tensor graph.
#pragma once

#include "rules/language/import.hpp"

namespace untwist::rules {

/// By canonical ClassId: the chosen node, or kNoNode for a class that is not needed.
using Choice = std::vector<NodeId>;

struct EmitOptions {
  std::size_t max_permute_rank = 8;
  /// If not empty, the graph's outputs are these classes, not those of the original.
  std::vector<ClassId> outputs;
  /// For permuting large weights.
  unsigned threads = 1;
};

/// The graph of the chosen nodes, with the interface of `original`, from which `imported` came.
/// What has not changed keeps its names and its other fields. Throws UnreadableSize.
Graph emit_graph(const TensorEGraph& tensors, const Graph& original, const Imported& imported,
                 const Choice& choice, const EmitOptions& options = {});

}  // namespace untwist::rules
