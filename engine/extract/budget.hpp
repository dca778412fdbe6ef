// Counts a search's work against its limits.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string_view>
#include <utility>

#include "engine/extract/problem.hpp"

namespace untwist::extract {

class Budget {
 public:
  explicit Budget(Limits limits) : limits_(std::move(limits)) {}

  /// Records work, and says whether the search may go on.
  bool spend(std::uint64_t steps) {
    spent_ += steps;
    if (spent_ >= next_check_) check();
    return !exhausted();
  }

  /// Adds to the steps that the linear passes may take whatever the limits.
  void allow(std::uint64_t steps) { allowance_ += steps; }

  /// Like spend(), for a pass that is linear on most problems: the allowance pays while it lasts.
  bool spend_linear(std::uint64_t steps) {
    if (steps > allowance_) return spend(steps);
    allowance_ -= steps;
    return true;
  }

  /// Gives up at once, unless there is room for so many more steps.
  void expect(std::uint64_t steps) {
    if (!exhausted() && steps > steps_left()) stopped_by_ = "steps";
  }

  /// For a part of the work: the same clock, and at most `steps` of those that are left.
  Budget part(std::uint64_t steps) const {
    Budget part({limits_.seconds, std::min(steps, steps_left()), limits_.poll});
    part.start_ = start_;
    return part;
  }

  std::uint64_t spent() const { return spent_; }
  bool exhausted() const { return !stopped_by_.empty(); }
  /// "steps" or "time", once exhausted.
  std::string_view stopped_by() const { return stopped_by_; }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::uint64_t kStepsBetweenClockReads = 1 << 14;

  std::uint64_t steps_left() const { return limits_.steps - std::min(spent_, limits_.steps); }

  void check() {
    if (exhausted()) return;
    if (limits_.poll) limits_.poll();
    if (spent_ >= limits_.steps) {
      stopped_by_ = "steps";
    } else if (std::chrono::duration<double>(Clock::now() - start_).count() >= limits_.seconds) {
      stopped_by_ = "time";
    }
    next_check_ = spent_ + kStepsBetweenClockReads;
    if (next_check_ > limits_.steps) next_check_ = limits_.steps;
  }

  Limits limits_;
  Clock::time_point start_ = Clock::now();
  std::uint64_t spent_ = 0;
  std::uint64_t allowance_ = 0;
  std::uint64_t next_check_ = 0;
  std::string_view stopped_by_;
};

}  // namespace untwist::extract
