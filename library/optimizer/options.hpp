// What a caller of optimize() can choose.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "backends/cost/measures.hpp"
#include "backends/cost/objective.hpp"
#include "engine/support/source.hpp"
#include "rules/language/rule_function.hpp"

namespace untwist {

/// Past one of these, the result is the best valid graph so far, and the report names the limit.
struct SearchLimits {
  /// Of the whole search. The only limit that may stop at another place on another machine.
  double seconds = 600;
  /// Of one e-graph.
  std::uint64_t nodes = 50'000'000;
  std::uint64_t memory_bytes = std::uint64_t{8} << 30;
  /// The orders in which one op is tried.
  std::uint32_t orders = 48;
  /// The movements that lead to one tensor.
  std::uint32_t movements = 64;
  /// Past this many e-nodes for each of the input's, and 100,000 more, few further orders are
  /// tried. Past as many as 200,000 of the input's would allow, fewer still.
  std::uint32_t growth = 12;
  /// Of the extractor's search; about 10^8 take a second.
  std::uint64_t steps = 300'000'000;
};

struct Options {
  /// By default `time` if there are costs, and else `count`.
  std::optional<Objective> objective;
  /// Gives a node's cost, in the place of the backend's costs. It is asked on the caller's thread,
  /// of the input's nodes and of those that could replace them. What it throws ends the run.
  std::function<double(const NodeView&)> costs;
  /// In place of the standard rules.
  std::optional<std::vector<Source>> rules;
  /// After the standard rules, or after `rules`.
  std::vector<Source> extra_rules;
  /// Further rows of the op table.
  std::vector<Source> ops;
  /// Each is NAME=ORDER, or ORDER for all; see docs/backends.md.
  std::vector<std::string> input_layouts;
  std::vector<std::string> output_layouts;
  /// If not empty, ops in another layout are plain nodes in this domain, with no function.
  std::string plain_domain;
  /// If true, there are no calls: an op in another layout is Transpose, the op, Transpose.
  bool inline_calls = false;
  /// If false, every value must come with its true type, as in a graph that a framework traced.
  bool infer_types = true;
  SearchLimits limits;
  /// The result is the same with any number.
  unsigned threads = 1;
  /// Whether the report has the time of each rule.
  bool time_rules = false;
  /// Called about ten times a second during the search, with the number of nodes in the e-graph at
  /// hand. What it throws ends the run.
  std::function<void(std::size_t)> progress;
  /// Further functions that rules can call.
  std::vector<RuleFunction> functions;
};

}  // namespace untwist
