// Counts the transposes of a model, and says why each is there.
#pragma once

#include <span>

#include "backends/cost/prices.hpp"
#include "library/optimizer/report/report.hpp"

namespace untwist {

/// For each of the model's functions, how many times a run through every node calls it.
std::vector<std::int64_t> count_calls(const Model& model);

/// Each Transpose of the model, once; with costs, the dearest first. Types must have been inferred.
std::vector<Remaining> find_conflicts(const Model& model, const OpTable& table,
                                      const Prices& prices);

}  // namespace untwist
