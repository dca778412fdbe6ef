// Checks the caller's own rules and rows of the op table by value, on the model's own nodes.
//
// Once an e-graph is saturated, each match of an own rule, and each match of any rule at an op with
// an own row, is cut out as a small model (excerpt.hpp). The rule runs there alone, and the
// interpreter compares its two sides (trial.hpp).
#pragma once

#include "library/optimizer/graph_optimizer.hpp"

namespace untwist::check {

/// What Job::check is to be; empty if the job has only standard rules and rows. The check throws
/// InputError with a counterexample, and adds to Report::on_trust what it cannot run. Both
/// arguments must outlive it.
std::function<void(GraphOptimizer&)> own_rules_check(Job& job, const Model& model);

}  // namespace untwist::check
