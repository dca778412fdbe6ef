// Seeded random models, full of permutes, reshapes and the ops that they must cross.
#pragma once

#include <cstdint>
#include <vector>

#include "library/optimizer/check/case.hpp"

namespace untwist::check {

/// The seed also picks the opset, whether some sizes are symbolic, and the kind of sizes: all
/// equal, distinct primes, products of small factors, or with many 1s.
Case random_case(std::uint64_t seed);

}  // namespace untwist::check
