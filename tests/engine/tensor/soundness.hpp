// Holds inference to what the interpreter computes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/tensor/graph.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist {

/// Runs a model whose types have been inferred. Returns a line for each value of the main graph
/// whose type, sizes or elements are not what inference said.
std::vector<std::string> false_claims(Model model, std::span<const TensorPtr> inputs,
                                      const OpTable& table);

}  // namespace untwist
