// Makes a counterexample small.
#pragma once

#include "library/optimizer/check/trial.hpp"

namespace untwist::check {

struct Counterexample {
  Finding finding;
  /// A text graph with the data as its inputs' defaults, under comments that show the finding.
  std::string text;
};

/// `given` must refute the rule. The counterexample has fewer nodes, smaller sizes, plainer numbers
/// and short names, and refutes it too.
Counterexample shrink(Case given, const Setting& setting, std::size_t rule);

}  // namespace untwist::check
