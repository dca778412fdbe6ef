// Optimises a model and checks the result against the promises, with the reference interpreter.
#pragma once

#include <string>

#include "backends/spec/backend.hpp"
#include "library/optimizer/optimize.hpp"

namespace untwist::testing {

struct Checked {
  /// It has been through ONNX's encoding and back. Its calls are nodes with a layout again.
  Model model;
  Report report;
  /// Empty if the result computes the same on `inputs`, has no more of any computing op, and is no
  /// worse on its objective.
  std::string fault;
};

Checked optimize_and_check(const Model& original, std::span<const TensorPtr> inputs,
                           const BackendSpec& backend, const Options& options = {});

/// Seeded data for each input. Each symbol has a size of its own, from 2 up.
std::vector<TensorPtr> sample_inputs(const Model& model);

/// How many nodes of the main graph have this op.
int count_ops(const Model& model, std::string_view op);

}  // namespace untwist::testing
