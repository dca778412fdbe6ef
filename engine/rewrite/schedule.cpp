#include "engine/rewrite/schedule.hpp"

#include <bit>
#include <utility>

namespace untwist::rewrite {
namespace {

std::uint64_t doubled(std::uint64_t amount, unsigned times) {
  return std::cmp_less(times, std::countl_zero(amount)) ? amount << times : kUnlimited;
}

}  // namespace

void Schedule::admit(const std::optional<BackOff>& back_off, std::uint64_t found, Pending& rows) {
  if (back_off && wait_ == 0 && found > doubled(back_off->matches, bans_)) {
    wait_ = doubled(std::max<std::uint64_t>(1, back_off->iterations), bans_++);
  }
  held_.append(rows);
  rows.clear();
  if (back_off && wait_ > 0) {
    --wait_;
    return;
  }
  std::swap(held_, rows);
  wait_ = 0;
}

}  // namespace untwist::rewrite
