#include "engine/tensor/perm.hpp"

#include <algorithm>

#include "engine/tensor/attributes.hpp"

namespace untwist {

bool is_permutation(std::span<const std::int64_t> perm) {
  return std::ranges::is_permutation(perm, identity_perm(perm.size()));
}

bool is_identity(std::span<const std::int64_t> perm) {
  std::int64_t next = 0;
  return std::ranges::all_of(perm, [&](std::int64_t axis) { return axis == next++; });
}

Perm identity_perm(std::size_t rank) { return count_up(0, static_cast<std::int64_t>(rank)); }

Perm flipped_order(std::size_t rank) {
  Perm perm = identity_perm(rank);
  std::swap(perm[rank - 1], perm[rank - 2]);
  return perm;
}

Perm inverted(std::span<const std::int64_t> perm) {
  Perm back(perm.size());
  for (std::size_t k = 0; k < perm.size(); ++k) back[perm[k]] = static_cast<std::int64_t>(k);
  return back;
}

Perm inverse_of(std::span<const std::int64_t> perm) {
  require(is_permutation(perm), "an order of axes is no permutation");
  return inverted(perm);
}

Shape permuted(std::span<const Dim> shape, std::span<const std::int64_t> perm) {
  Shape result;
  result.reserve(perm.size());
  for (const std::int64_t axis : perm) result.push_back(shape[axis]);
  return result;
}

Perm composed(const Perm& first, const Perm& second) {
  if (first.empty() || second.empty()) return first.empty() ? second : first;
  Perm result;
  result.reserve(second.size());
  for (const std::int64_t axis : second) result.push_back(first.at(axis));
  return result;
}

TensorType permuted(TensorType type, const Perm& perm) {
  if (perm.empty() || !type.shape) return type;
  Shape shape;
  shape.reserve(perm.size());
  for (const std::int64_t axis : perm) shape.push_back(type.shape->at(axis));
  return {type.dtype, std::move(shape)};
}

}  // namespace untwist
