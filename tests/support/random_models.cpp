// Sends seeded random graphs through every shipped backend, and checks each result by value.
//
//   random_models FIRST_SEED COUNT [FOLDER]
//
// With a folder, it writes the graphs there as ONNX instead.
#include <fmt/core.h>

#include "engine/formats/model_file.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/support/error.hpp"
#include "tests/support/checks.hpp"
#include "tools/check/random_graph.hpp"

namespace untwist::testing {
namespace {

struct Totals {
  std::uint64_t runs = 0, wrong = 0, refused = 0, unproved = 0, before = 0, after = 0;
};

/// Whether a second run leaves fewer nodes to the host, or gains on the objective's first measure.
bool improves(Checked first, const BackendSpec& backend, const Options& options) {
  const Report second = optimize(first.model, backend, options);
  if (second.host_nodes.size() < first.report.host_nodes.size()) return true;
  if (second.objective != Objective::time) return second.lower_bound < first.report.lower_bound;
  // Gains within the error are left on purpose, and a second run doubts only its own changes.
  return second.cost && second.cost->after < second.cost->before * (1 - backend.costs.error);
}

void check(std::uint64_t seed, const check::Case& given, const BackendSpec& backend,
           Totals& totals) {
  Options options;
  if (seed % 4 == 0) options.objective = seed % 8 == 0 ? Objective::bytes : Objective::count;
  // Tight limits keep the run short, and test that what comes after a stop is right too.
  options.limits = {.nodes = 20'000, .orders = 12, .movements = 24, .steps = 200'000};
  std::string fault;
  try {
    const Checked result = optimize_and_check(given.model, given.inputs, backend, options);
    fault = result.fault;
    if (fault.empty() && result.report.optimal && improves(result, backend, options)) {
      fault = "a second run improves what was called optimal";
    }
    totals.unproved += result.report.optimal ? 0 : 1;
    totals.before += result.report.before.transposes;
    totals.after += result.report.after.transposes;
  } catch (const Error& error) {
    const bool refused = dynamic_cast<const InputError*>(&error) != nullptr &&
                         std::string_view(error.what()).find("limit '") != std::string_view::npos;
    totals.refused += refused ? 1 : 0;
    if (!refused) fault = error.what();
  }
  ++totals.runs;
  if (fault.empty()) return;
  fmt::print("seed {} on {}: {}\n", seed, backend.name, fault);
  if (++totals.wrong == 1) fmt::print("{}\n", print_text_graph(given.model));
}

int run(std::uint64_t first, std::uint64_t count, const std::string& folder) {
  std::vector<BackendSpec> backends;
  for (const std::string& name : shipped_backends()) backends.push_back(BackendSpec::load(name));
  Totals totals;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const check::Case given = check::random_case(seed);
    if (!folder.empty()) {
      save_model(given.model, fmt::format("{}/{}.onnx", folder, seed));
      continue;
    }
    for (const BackendSpec& backend : backends) check(seed, given, backend, totals);
  }
  fmt::print("{} runs: {} wrong, {} past a backend's limits, {} not proved; transposes {} -> {}\n",
             totals.runs, totals.wrong, totals.refused, totals.unproved, totals.before,
             totals.after);
  return totals.wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace untwist::testing

int main(int argc, char** argv) try {
  if (argc < 3) throw untwist::UsageError("usage: random_models FIRST_SEED COUNT [FOLDER]");
  return untwist::testing::run(std::stoull(argv[1]), std::stoull(argv[2]), argc > 3 ? argv[3] : "");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
