#include <doctest/doctest.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <random>
#include <span>
#include <thread>
#include <vector>

namespace {

struct Block {
  std::span<char> bytes;
  std::align_val_t alignment;
  char fill;
};

Block make_block(std::mt19937& random) {
  const std::size_t size = random() % 700;
  const std::align_val_t alignment{std::size_t{1} << random() % 8};
  const Block block{{static_cast<char*>(operator new(size, alignment)), size},
                    alignment,
                    static_cast<char>(random())};
  std::ranges::fill(block.bytes, block.fill);
  return block;
}

/// Frees the block, and says whether it was aligned and still held its bytes.
bool release(const Block& block) {
  const auto address = reinterpret_cast<std::uintptr_t>(block.bytes.data());
  const bool sound = address % static_cast<std::size_t>(block.alignment) == 0 &&
                     std::ranges::count(block.bytes, block.fill) == std::ssize(block.bytes);
  operator delete(block.bytes.data(), block.alignment);
  return sound;
}

TEST_CASE("blocks are aligned and never overlap, whichever thread frees them") {
  std::mt19937 random(1);
  std::vector<Block> held(2000);
  std::ranges::generate(held, [&] { return make_block(random); });
  int unsound = 0;
  const auto replace_many = [&] {
    for (int turn = 0; turn < 20'000; ++turn) {
      Block& block = held[random() % held.size()];
      unsound += release(block) ? 0 : 1;
      block = make_block(random);
    }
  };
  std::thread(replace_many).join();
  replace_many();
  CHECK(unsound == 0);
  CHECK(std::ranges::all_of(held, release));
}

TEST_CASE("a size that cannot be had is refused") {
  const volatile std::size_t largest = SIZE_MAX;
  CHECK_THROWS_AS(operator delete(operator new(largest)), std::bad_alloc);
  CHECK_THROWS_AS(operator delete(operator new(largest / 2)), std::bad_alloc);
}

}  // namespace
