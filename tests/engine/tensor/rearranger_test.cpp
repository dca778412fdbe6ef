// Weights, permuted in squares and by several threads into shared blocks.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <random>

#include "engine/tensor/perm.hpp"
#include "engine/tensor/rearrange.hpp"

namespace untwist {
namespace {

TensorPtr counting(DType dtype, const std::vector<std::int64_t>& dims) {
  std::vector<std::byte> bytes((Tensor{dtype, dims}.size() * bit_width(dtype) + 7) / 8);
  for (std::size_t k = 0; k < bytes.size(); ++k) bytes[k] = static_cast<std::byte>(k % 251);
  return make_tensor(dtype, dims, std::move(bytes));
}

TEST_CASE("any number of threads gives the same bytes, and no result overwrites another") {
  struct Case {
    DType dtype;
    std::vector<std::int64_t> dims;
    Perm perm;
  };
  const std::vector<Case> cases{{DType::f32, {257, 171, 3, 3}, {0, 2, 3, 1}},
                                {DType::f32, {3, 5}, {1, 0}},
                                {DType::f16, {1031, 769}, {1, 0}},
                                {DType::f64, {3, 2, 40001}, {1, 0, 2}},
                                {DType::u8, {3, 550001}, {1, 0}},
                                {DType::u8, {550001, 3}, {1, 0}},
                                {DType::i4, {1501, 1499}, {1, 0}},
                                {DType::c128, {7, 9, 11, 151}, {3, 1, 0, 2}}};
  std::vector<TensorPtr> sources;
  std::vector<Rearrangement> all;
  for (const auto& [dtype, dims, perm] : cases) {
    sources.push_back(counting(dtype, dims));
    all.push_back({sources.back().get(), dims, perm, {sources.back()->size()}});
  }
  for (const unsigned threads : {2, 7}) {
    const std::vector<TensorPtr> results = Rearranger(threads)(all);
    REQUIRE(results.size() == all.size());
    for (std::size_t k = 0; k < all.size(); ++k) {
      const TensorPtr alone = rearrange(*all[k].tensor, all[k].factors, all[k].perm, all[k].dims);
      CHECK(std::ranges::equal(results[k]->bytes, alone->bytes));
    }
  }
}

TEST_CASE("each element goes where its index says, at any size and width") {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const DType dtype = std::array{DType::u8, DType::f16, DType::f32, DType::f64}[round % 4];
    std::vector<std::int64_t> dims(2 + random() % 3);
    for (std::int64_t& size : dims)
      size = 1 + static_cast<std::int64_t>(random() % (dims.size() == 2 ? 90 : 13));
    Perm perm = identity_perm(dims.size());
    std::ranges::shuffle(perm, random);
    const TensorPtr source = counting(dtype, dims);
    const TensorPtr result = rearrange(*source, dims, perm, {source->size()});

    const std::size_t width = bit_width(dtype) / 8;
    std::vector<std::byte> expected;
    for (std::int64_t to = 0; to < source->size(); ++to) {
      std::vector<std::int64_t> place(dims.size());
      std::int64_t rest = to;
      for (std::size_t axis = dims.size(); axis-- > 0; rest /= dims[perm[axis]]) {
        place[perm[axis]] = rest % dims[perm[axis]];
      }
      std::int64_t from = 0;
      for (std::size_t axis = 0; axis < dims.size(); ++axis) from = from * dims[axis] + place[axis];
      const auto element = source->bytes.subspan(from * width, width);
      expected.insert(expected.end(), element.begin(), element.end());
    }
    CAPTURE(round);
    CHECK(std::ranges::equal(result->bytes, expected));
  }
}

}  // namespace
}  // namespace untwist
