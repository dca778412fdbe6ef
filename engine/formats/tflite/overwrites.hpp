// Finds where LiteRT would overwrite a tensor that is still needed.
//
// Its memory planner gives a view the memory of its operand, and lets some ops write over theirs.
// Before an op may do so, it asks whether that operand and the first owner of the memory have other
// readers. It does not ask this of the tensors between the two.
#pragma once

#include <set>
#include <utility>

#include "engine/tensor/graph.hpp"

namespace untwist::tflite {

/// The ops that must be given a copy, each with the operand that it would write over.
std::set<std::pair<const Node*, ValueId>> unsafe_overwrites(const Graph& graph);

}  // namespace untwist::tflite
