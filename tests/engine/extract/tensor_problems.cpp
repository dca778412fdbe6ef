// Saturates seeded random tensor graphs, and compares each extraction with brute force.
//
//   tensor_problems FIRST_SEED COUNT
//
// Fails if a cost differs, or if brute force gives up on more than one problem in five.
#include <fmt/core.h>

#include "engine/support/error.hpp"
#include "library/optimizer/graph_optimizer.hpp"
#include "tests/engine/extract/oracle.hpp"
#include "tools/check/random_graph.hpp"

namespace untwist::extract::generated {
namespace {

constexpr std::int64_t kVisits = 100'000;

struct Totals {
  std::uint64_t equal = 0, too_large = 0, unproved = 0, wrong = 0, nodes = 0;
};

/// The seed also picks the objective, and whether the boundaries are free.
Problem problem_of(std::uint64_t seed, const BackendSpec& backend) {
  Model model = untwist::check::random_case(seed).model;
  Options options;
  options.objective = seed % 4 == 0 ? Objective::bytes : Objective::count;
  options.limits = {.nodes = 2000, .orders = 6, .movements = 12};
  if (seed % 5 == 0) options.input_layouts = options.output_layouts = {"free"};
  Job job(backend, options, model.symbols);
  const std::vector<Boundary> free = prepare(job, model);
  GraphOptimizer optimizer(job, model.graph, model.opsets);
  optimizer.saturate();
  return optimizer.select(free).problem();
}

/// What is wrong with the extractor's answer; empty if nothing.
std::string compare(const Problem& problem, Totals& totals) {
  const Solution found = solve(problem, {.steps = SearchLimits().steps});
  if (cost_if_valid(problem, found.choices) != found.cost) return "the choice is not valid";
  totals.unproved += found.optimal ? 0 : 1;
  const auto [complete, least] = brute_force_by_layers(problem, found.cost, kVisits);
  if (!complete) {
    ++totals.too_large;
    return {};
  }
  if (least != found.cost) return "brute force finds another cost";
  if (!found.optimal) return "it is optimal, and was not proved so";
  ++totals.equal;
  totals.nodes += problem.nodes.size();
  return {};
}

int run(std::uint64_t first, std::uint64_t count) {
  std::vector<BackendSpec> backends;
  for (const std::string& name : shipped_backends()) backends.push_back(BackendSpec::load(name));
  Totals totals;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const BackendSpec& backend = backends[seed % backends.size()];
    const std::string fault = compare(problem_of(seed, backend), totals);
    if (fault.empty()) continue;
    ++totals.wrong;
    fmt::print("seed {} on {}: {}\n", seed, backend.name, fault);
  }
  fmt::print("{} equal to brute force ({} nodes), {} too large for it, {} not proved, {} wrong\n",
             totals.equal, totals.nodes, totals.too_large, totals.unproved, totals.wrong);
  return totals.wrong == 0 && 5 * totals.too_large <= count ? 0 : 1;
}

}  // namespace
}  // namespace untwist::extract::generated

int main(int argc, char** argv) try {
  if (argc != 3) throw untwist::UsageError("usage: tensor_problems FIRST_SEED COUNT");
  return untwist::extract::generated::run(std::stoull(argv[1]), std::stoull(argv[2]));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
