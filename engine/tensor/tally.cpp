#include "engine/tensor/tally.hpp"

#include <cmath>

namespace untwist {

double byte_size(DType dtype, std::span<const Dim> shape) {
  constexpr int kAssumedBits = 32;  // for strings and unknown types
  double bits = bit_width(dtype) == 0 ? kAssumedBits : bit_width(dtype);
  for (const Dim& size : shape) {
    bits *= static_cast<double>(size.coefficient());
    if (!size.is_static()) bits *= std::pow(kNominalSize, size.symbols().size());
  }
  return std::ceil(bits / 8);
}

bool is_transpose(const Node& node) {
  return node.is("Transpose") && node.input(0) != kNoValue && node.outputs.size() == 1 &&
         node.outputs[0] != kNoValue;
}

Tally count_transposes(const Graph& graph) {
  Tally tally;
  for (const Node& node : graph.nodes) {
    if (is_transpose(node)) tally += {1, byte_size(graph.values[node.inputs[0]].type)};
    for (const Body& body : node.bodies) tally += count_transposes(body.graph);
  }
  return tally;
}

}  // namespace untwist
