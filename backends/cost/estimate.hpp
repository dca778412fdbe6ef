// What a run of a whole graph costs on a backend.
#pragma once

#include "backends/cost/prices.hpp"

namespace untwist {

/// A node that breaks a limit, and runs on the host or not at all.
struct Offender {
  const Graph* graph;
  const Node* node;
  Violation violation;
};

struct Estimate {
  /// 0 unless the prices have times. A body counts once.
  double time = 0;
  /// The most that the tensors which depend on an input take at once, with the nodes run in their
  /// sequence. A view shares its operand's memory.
  double peak_bytes = 0;
  std::vector<Offender> offenders;
};

/// For a graph with inferred types, and its bodies. Nodes that read only constants and sizes are
/// not the accelerator's: they cost nothing, and break no limit.
Estimate estimate(const Graph& graph, const std::vector<Opset>& opsets, const OpTable& table,
                  const Prices& prices);

}  // namespace untwist
