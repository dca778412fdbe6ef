// Quantised units. A runtime fuses DequantizeLinear, op, QuantizeLinear into one integer kernel,
// and runs the op in float if anything else stands between them.
#pragma once

#include <vector>

#include "engine/tensor/op_table.hpp"

namespace untwist {

struct Units {
  /// `reader` must go on reading `value`, in whatever order, straight from the op that gives it.
  struct Edge {
    /// Null for an output of the graph.
    const Node* reader;
    ValueId value;
  };

  std::vector<Edge> edges;
  /// The Transposes that are themselves the op of a unit.
  std::vector<const Node*> fused_transposes;
  /// With `tight`: all that QuantizeLinear reads.
  std::vector<ValueId> quantised;
};

/// The units of a lowered graph. With `tight`, every edge into a DequantizeLinear from a
/// QuantizeLinear counts too, and so does every edge out of one: ONNX Runtime matches these to pick
/// its kernels, whatever stands around them.
Units find_units(const Graph& graph, const OpTable& table, const std::vector<Opset>& opsets,
                 bool tight);

}  // namespace untwist
