#include "engine/extract/network.hpp"

#include <doctest/doctest.h>

#include "bench/generated/problems.hpp"

namespace untwist::extract::generated {
namespace {

/// Every pair of variables shares a factor, so no order of elimination is narrow.
Network dense_network(std::uint32_t seed) {
  Dice dice(seed);
  Network network;
  for (std::uint32_t a = 0; a < 4; ++a) {
    network.add_variable(7 + dice.below(2));
    for (std::uint32_t b = 0; b <= a; ++b) {
      for (Cost& cost : network.add_factor(a == b ? std::vector{a} : std::vector{a, b})) {
        const double first = dice.below(4), second = dice.below(4);
        cost = dice.one_in(6) ? kImpossible : Cost{first, second};
      }
    }
  }
  return network;
}

Cost total(const Network& network, Ids values) {
  Cost sum{};
  for (const Network::Factor& factor : network.factors) sum += network.at(factor, values);
  return sum;
}

Cost least_total(const Network& network) {
  std::vector<std::uint32_t> values(network.domains.size());
  Cost best = kImpossible;
  for (std::size_t k = 0; k < values.size();) {
    improve(best, total(network, values));
    for (k = 0; k < values.size() && ++values[k] == network.domains[k]; ++k) values[k] = 0;
  }
  return best;
}

TEST_CASE("a wide network is minimised exactly, and bounded when there is no budget") {
  int gaps = 0;
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    const Network network = dense_network(seed);
    const Cost best = least_total(network);
    Budget unlimited({}), none({.steps = 0});
    const Assignment exact = minimize(dense_network(seed), unlimited);
    REQUIRE(exact.optimal);
    REQUIRE(total(network, exact.values) == best);
    REQUIRE(exact.lower_bound == best);
    // Half may finish their linear passes, and the others are stopped somewhere in them.
    none.allow(seed % 2 == 0 ? 1'000'000 : 40 * seed);
    const Assignment hurried = minimize(dense_network(seed), none);
    REQUIRE((hurried.lower_bound <= best));
    if (hurried.optimal) REQUIRE(total(network, hurried.values) == best);
    gaps += hurried.optimal ? 0 : 1;
  }
  CHECK(gaps > 10);
}

}  // namespace
}  // namespace untwist::extract::generated
