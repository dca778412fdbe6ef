// Arithmetic on permutations of axes. Only inverse_of() checks that it is given one.
#pragma once

#include <span>

#include "engine/tensor/graph.hpp"

namespace untwist {

/// Whether each of 0 to size - 1 is there once.
bool is_permutation(std::span<const std::int64_t> perm);
bool is_identity(std::span<const std::int64_t> perm);
Perm identity_perm(std::size_t rank);
/// The order of a batch of matrices that are stored transposed.
Perm flipped_order(std::size_t rank);

Perm inverted(std::span<const std::int64_t> perm);
/// For an order that comes from a model. Throws InputError unless it is a permutation.
Perm inverse_of(std::span<const std::int64_t> perm);
Shape permuted(std::span<const Dim> shape, std::span<const std::int64_t> perm);

// In these two, an empty Perm is the identity of any rank.

/// Permuting by `first`, then by `second`.
Perm composed(const Perm& first, const Perm& second);
TensorType permuted(TensorType type, const Perm& perm);

}  // namespace untwist
