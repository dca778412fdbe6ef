// A loop whose turns are independent, on several threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <system_error>
#include <thread>
#include <vector>

namespace untwist {

/// Calls `turn(i)`, which must not throw, for each i below `count`. The caller is one of the
/// threads.
template <class Turn>
void in_parallel(unsigned threads, std::size_t count, const Turn& turn) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&]() noexcept {
    for (std::size_t i = next++; i < count; i = next++) turn(i);
  };
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < std::min<std::size_t>(threads, count)) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    return work();  // The threads that did start take all the turns.
  }
  work();
}

}  // namespace untwist
