// Counts transposes, and the bytes that they move.
#pragma once

#include "engine/tensor/graph.hpp"

namespace untwist {

/// Transposes in bodies count once, and those in functions once for each call.
struct Tally {
  std::int64_t transposes = 0;
  /// Each symbolic size counts as kNominalSize.
  double bytes = 0;

  Tally& operator+=(const Tally& other) {
    transposes += other.transposes;
    bytes += other.bytes;
    return *this;
  }
};

inline constexpr int kNominalSize = 32;

/// The size of a tensor's data, with each symbol counted as kNominalSize.
double byte_size(DType dtype, std::span<const Dim> shape);
/// The same, and 0 if the rank is unknown.
inline double byte_size(const TensorType& type) {
  return type.shape ? byte_size(type.dtype, *type.shape) : 0;
}

/// Whether the node is a Transpose with an operand and a result.
bool is_transpose(const Node& node);
/// Of a graph and its bodies.
Tally count_transposes(const Graph& graph);

}  // namespace untwist
