// Slow extractors and a checker that share no code with the real ones.
#pragma once

#include <optional>
#include <vector>

#include "engine/extract/problem.hpp"

namespace untwist::extract::generated {

/// The cost of choices that are complete, acyclic, within the capacities and all needed.
std::optional<Cost> cost_if_valid(const Problem& problem,
                                  const std::vector<std::uint32_t>& choices);

/// The least cost, by trying every choice.
std::optional<Cost> brute_force(const Problem& problem);

struct Exhausted {
  /// False if the search gave up.
  bool complete = false;
  std::optional<Cost> least;
};

/// The same for a larger problem whose cycles are small. It leaves out choices that cost more than
/// `ceiling`, and gives up after `visits` partial ones.
Exhausted brute_force_by_layers(const Problem& problem, const Cost& ceiling, std::int64_t visits);

}  // namespace untwist::extract::generated
