// Extraction by variable elimination, for problems made of ops and orbits (see orbits.hpp).
#pragma once

#include "engine/extract/budget.hpp"
#include "engine/extract/lists.hpp"

namespace untwist::extract {

/// Linear and exact when the ops form a narrow, acyclic graph. On any other problem the lower bound
/// still holds, and the result is valid if it is feasible. `incumbent` is empty, or holds just what
/// its roots need.
Solution solve_by_orbits(const Problem& problem, Ids incumbent, Budget& budget);

}  // namespace untwist::extract
