// The nodes that a pattern matched, as a model of their own. They keep their attributes, shapes and
// constants, and what they read becomes an input.
#pragma once

#include "engine/rewrite/pattern.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::check {

/// Some e-nodes, each after those of them that it reads. It has the root of each pattern.
using Excerpt = std::vector<egraph::NodeId>;

/// One for each match of the query's pattern, up to `limit`.
std::vector<Excerpt> find_excerpts(const egraph::EGraph& graph, const rewrite::Query& query,
                                   std::size_t limit);

/// Each symbolic size becomes a small multiple of `unit`. Throws InputError if no model can be
/// made, or if running it would take the interpreter too long.
Model model_of(const Excerpt& excerpt, const rules::TensorEGraph& tensors, std::int64_t unit);

}  // namespace untwist::check
