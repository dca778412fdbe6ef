#include "engine/tensor/movement.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace untwist::rules {
namespace {

using Ints = std::vector<std::int64_t>;

/// The elements, viewed as `sizes` and permuted, by the definition.
Ints transposed(const Ints& elements, std::span<const Dim> sizes, const Perm& perm) {
  Ints result;
  for (std::int64_t at = 0; at < std::ssize(elements); ++at) {
    Ints index(sizes.size());
    std::int64_t rest = at;
    for (auto axis = perm.rbegin(); axis != perm.rend(); ++axis) {
      index[*axis] = rest % sizes[*axis].coefficient();
      rest /= sizes[*axis].coefficient();
    }
    std::int64_t from = 0;
    for (std::size_t k = 0; k < sizes.size(); ++k) from = from * sizes[k].coefficient() + index[k];
    result.push_back(elements[from]);
  }
  return result;
}

Ints shuffled(const Ints& elements, const Shuffle& shuffle) {
  if (shuffle.empty()) return elements;
  return transposed(elements, view(shuffle.factors), {shuffle.perm.begin(), shuffle.perm.end()});
}

/// A transpose of 72 elements, cut into up to five axes.
OnePermute random_transpose(std::mt19937& random) {
  Ints sizes(1 + random() % 5, 1);
  for (const int prime : {2, 2, 2, 3, 3}) sizes[random() % sizes.size()] *= prime;
  Perm perm(sizes.size());
  std::iota(perm.begin(), perm.end(), 0);
  std::ranges::shuffle(perm, random);
  return {{sizes.begin(), sizes.end()}, perm};
}

}  // namespace

TEST_CASE("a shuffle is canonical") {
  CHECK(Shuffle::of(Shape{2, 1, 1, 3}, Perm{0, 3, 1, 2}).empty());
  CHECK(Shuffle::of(Shape{2, 3, 5}, Perm{2, 0, 1}) == Shuffle::of(Shape{1, 6, 5}, Perm{0, 2, 1}));
}

TEST_CASE("shuffles whose factors do not refine each other do not compose") {
  const Shuffle flip = Shuffle::of(Shape{2, 3}, Perm{1, 0});
  CHECK_FALSE(flip.then(flip));
}

TEST_CASE("a movement is spelt within the rank limit where it can be") {
  const Shape from{2, 3, 5, 7, 11};
  const Perm perm{0, 1, 4, 2, 3};
  const Shuffle shuffle = Shuffle::of(from, perm);
  CHECK(as_one_permute(shuffle, from, permuted(from, perm), 5).perm == perm);
  CHECK(as_one_permute(shuffle, from, permuted(from, perm), 4).input == Shape{6, 35, 11});
}

TEST_CASE("inverses, compositions and spellings move the elements as their parts do") {
  std::mt19937 random(1);
  Ints elements(72);
  std::iota(elements.begin(), elements.end(), 0);
  int composed = 0;
  for (int round = 0; round < 500; ++round) {
    const OnePermute a = random_transpose(random);
    const OnePermute b = random_transpose(random);
    const Shuffle first = Shuffle::of(a.input, a.perm);
    const Ints once = transposed(elements, a.input, a.perm);
    REQUIRE(shuffled(elements, first) == once);
    REQUIRE(shuffled(once, first.inverse()) == elements);
    if (!first.empty()) {
      const OnePermute spelt = as_one_permute(first, a.input, b.input, 2 + random() % 4);
      REQUIRE(transposed(elements, spelt.input, spelt.perm) == once);
    }
    if (const auto both = first.then(Shuffle::of(b.input, b.perm))) {
      REQUIRE(shuffled(elements, *both) == transposed(once, b.input, b.perm));
      ++composed;
    }
  }
  CHECK(composed > 250);
}

}  // namespace untwist::rules
