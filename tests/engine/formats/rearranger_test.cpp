// Large weights, permuted by several threads into shared blocks.
#include <doctest/doctest.h>

#include <cstring>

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
  std::vector<std::pair<TensorPtr, TensorPtr>> results;
  {
    std::vector<Rearranger> rearrangers{Rearranger(2), Rearranger(7)};
    for (const auto& [dtype, dims, perm] : cases) {
      const TensorPtr source = counting(dtype, dims);
      const TensorPtr expected = rearrange(*source, dims, perm, {source->size()});
      for (Rearranger& rearranger : rearrangers) {
        results.emplace_back(rearranger(*source, dims, perm, {source->size()}), expected);
      }
    }
  }
  for (const auto& [got, expected] : results) {
    REQUIRE(got->bytes.size() == expected->bytes.size());
    CHECK(std::memcmp(got->bytes.data(), expected->bytes.data(), got->bytes.size()) == 0);
  }
}

}  // namespace
}  // namespace untwist
