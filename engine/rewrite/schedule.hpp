// Back-off: a rule that finds too many matches sits out some iterations, so that rules such as
// associativity cannot crowd out the rest. A match is found only once, so those of a rule that sits
// out are held for its return.
#pragma once

#include <algorithm>

#include "engine/rewrite/recipe.hpp"
#include "engine/rewrite/runner.hpp"

namespace untwist::rewrite {

/// Of one rule.
class Schedule {
 public:
  /// Takes the rule's new rows, of `found` matches, and leaves in `rows` all that are due now.
  void admit(const std::optional<BackOff>& back_off, std::uint64_t found, Pending& rows);
  /// For when every match will be found anew.
  void forget() { held_.clear(); }

  bool is_holding() const { return !held_.empty(); }
  /// The further iterations that it sits out.
  std::uint64_t wait() const { return wait_; }
  void hasten(std::uint64_t iterations) { wait_ -= std::min(wait_, iterations); }
  std::size_t bytes() const { return held_.bytes(); }

 private:
  Pending held_;
  std::uint64_t wait_ = 0;
  /// How often it has sat out.
  unsigned bans_ = 0;
};

}  // namespace untwist::rewrite
