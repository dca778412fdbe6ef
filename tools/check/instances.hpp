// Small graphs that are made to match a pattern, and data for graphs.
#pragma once

#include <optional>

#include "engine/rewrite/pattern.hpp"
#include "rules/language/tensor_egraph.hpp"
#include "tools/check/random_graph.hpp"

namespace untwist::check {

/// A graph in which `query`, of the language of `tensors`, is likely to match. The seed picks the
/// ops of families, ranks, sizes, movements, attributes, types and data. If no attempt gives a
/// graph that runs, nothing, and `obstacle` says what stopped the last one.
std::optional<Case> instantiate(const rewrite::Query& query, const rules::TensorEGraph& tensors,
                                std::uint64_t seed, std::string& obstacle);

}  // namespace untwist::check
