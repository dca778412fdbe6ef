// Why a rule did not match, why it dropped a match, or why its result is not chosen.
#pragma once

#include <optional>

#include "engine/rewrite/evaluator.hpp"
#include "tools/sandbox/workbench.hpp"

namespace untwist::sandbox {

/// A line for each match of the rule, or for each at one class. The bench must record history, and
/// is of no further use: the rule is applied to it.
std::string why_not(Workbench& bench, const rewrite::Rule& rule, std::optional<egraph::ClassId> at);

// Its three parts.

/// For a rule whose pattern has no match there: how near it comes.
std::string why_no_match(Workbench& bench, const rewrite::Query& query,
                         std::optional<egraph::ClassId> at);

/// What dropped the match that `evaluator` has just tried.
std::string why_dropped(Workbench& bench, const rewrite::Rule& rule, const rewrite::Match& match,
                        const rewrite::Evaluator& evaluator);

/// Gives a function that says of a node whether the best graph has it, and if not, why. With
/// `is_wanted` false, it says why the best graph cannot do without it. The graph must not change.
using WhyChosen = std::function<std::string(egraph::NodeId node, bool is_wanted)>;
WhyChosen why_chosen(Workbench& bench);

}  // namespace untwist::sandbox
