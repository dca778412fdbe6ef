// Runs rules on one graph, and compares by value the two sides of each equality that they assert.
#pragma once

#include <optional>
#include <span>

#include "backends/spec/backend.hpp"
#include "library/optimizer/check/case.hpp"
#include "rules/language/rule_function.hpp"

namespace untwist::check {

/// How a trial runs. Rules are numbered through all of `files`, and each half of a <=> counts.
struct Setting {
  const BackendSpec* backend;
  std::span<const Source> files;
  std::span<const Source> ops;
  /// By rule. Those past the end do not run.
  std::vector<bool> enabled;
  std::span<const RuleFunction> functions;
};

/// A match at which the two sides were not shown to be equal.
struct Finding {
  std::size_t rule;
  /// False if a side could not be evaluated.
  bool refutes;
  std::string reason;
  std::string left, right;
};

struct Outcome {
  /// By rule: how often its pattern matched, and how often its two sides were equal.
  std::vector<std::uint64_t> matched, confirmed;
  /// The trial ends at the first, since what follows from a false equality proves nothing.
  std::optional<Finding> finding;
};

/// Throws InputError if the graph's types do not fit.
Outcome run_trial(const Case& given, const Setting& setting);

/// Whether a trial runs, and shows that rule to be false.
bool refutes(const Case& given, const Setting& setting, std::size_t rule);

}  // namespace untwist::check
