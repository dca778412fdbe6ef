// Tests rules by value. docs/tensor-rules.md says on which graphs, and what a pass is worth.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "backends/spec/backend.hpp"
#include "engine/rewrite/pattern.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::check {

struct Request {
  /// The rules to check, after the backends' own; with none of either, the standard ones.
  std::vector<Source> files;
  std::vector<Source> ops;
  /// With none: one that has no layouts, one that demands a layout, and one that accepts two.
  std::vector<BackendSpec> backends;
  /// They are tried before any generated graph.
  std::vector<Model> graphs;
  /// In how many generated graphs each rule should apply.
  std::uint64_t trials = 100;
  std::uint64_t seed = 0;
};

enum class Status : std::uint8_t { passed, refuted, unchecked };

struct Verdict {
  /// With " (right to left)" for that half of a <=>.
  std::string rule;
  std::string place;
  Status status = Status::unchecked;
  /// The matches at which both sides were equal, and the graphs that had them.
  std::uint64_t matches = 0, graphs = 0;
  /// Why it is false or unchecked.
  std::string reason;
  /// For a rule that passed: what its pattern allows, but no graph had.
  std::vector<std::string> untried;
  /// For a false rule: a text graph, with the data as its inputs' defaults.
  std::string counterexample;
};

/// What stands in the way of a pattern's matching, where a newcomer would not expect it.
std::string pattern_hint(const rewrite::Query& query, const rules::TensorEGraph& tensors);

/// One for each rule, in order. Throws InputError for a mistake in a file.
std::vector<Verdict> check_rules(Request request);

/// A line for each rule, one for what went untried, the counterexamples, and the totals.
std::string describe(const std::vector<Verdict>& verdicts);

}  // namespace untwist::check
