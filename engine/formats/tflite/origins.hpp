// How the writer finds its way back from a graph to the file that it was read from. The reader puts
// numbers in the passthrough of nodes and values, which the optimiser carries along.
#pragma once

#include <cstdint>

#include "engine/tensor/graph.hpp"

namespace untwist::tflite {

/// The attribute that marks a node which is written back as its operator was, with the operator's
/// number. It keeps two such nodes from being taken for equal.
inline constexpr std::string_view kOperatorAttribute = "operator";
/// A node that stands for a tensor which no operator writes and whose data untwist does not read: a
/// variable, or sparse weights.
inline constexpr std::string_view kStoredTensor = "TENSOR";

/// For the node or the value that comes from the operator or the tensor of that number.
Passthrough origin_mark(std::int64_t index);
/// -1 for what the optimiser has made.
std::int64_t origin_of(const Passthrough& passthrough);

bool is_verbatim(const Node& node);

/// Notes in the model how it looks now, so that is_as_read() can tell whether it has changed.
void seal(Model& model);
/// Nodes that nothing needs do not count, unless they are Transposes.
bool is_as_read(const Model& model);

}  // namespace untwist::tflite
