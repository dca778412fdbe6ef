// The CPU time of extraction alone.
//
//   extraction                     large regular graphs, each at two sizes
//   extraction BACKEND MODEL...    the main graphs of models, beside the time of their saturation
#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <filesystem>

#include "bench/generated/problems.hpp"
#include "engine/formats/model_file.hpp"
#include "engine/support/error.hpp"
#include "library/optimizer/graph_optimizer.hpp"

namespace untwist::extract {
namespace {

template <class Work>
double least_seconds(int repeats, const Work& work) {
  double least = std::numeric_limits<double>::infinity();
  for (int k = 0; k < repeats; ++k) {
    const std::clock_t start = std::clock();
    work();
    least = std::min(least, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return least;
}

const char* verdict(const Solution& solution) { return solution.optimal ? "yes" : "no"; }

void time_regular_graph(std::string_view name, std::uint32_t ops, const Problem& problem) {
  Solution solution;
  const double seconds =
      least_seconds(1, [&] { solution = solve(problem, {.steps = SearchLimits().steps}); });
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto nodes = static_cast<double>(problem.nodes.size());
  fmt::print("{:12}{:9}{:10}{:9.3f}{:10.0f}{:12.0f}  {}\n", name, ops, nodes, seconds,
             1e9 * seconds / nodes, 1024 * static_cast<double>(usage.ru_maxrss) / nodes,
             verdict(solution));
}

/// Each row has a process of its own, so that the peak memory is that row's.
void time_regular_graphs() {
  using Make = Problem (*)(std::uint32_t);
  const std::pair<std::string_view, Make> shapes[] = {
      {"chain", [](std::uint32_t ops) { return generated::residual_chain(ops, 2); }},
      {"fan", [](std::uint32_t ops) { return generated::fan(ops, 2); }},
      {"near skips", [](std::uint32_t ops) { return generated::dense_skips(ops, 2, 3); }},
      {"far skips", [](std::uint32_t ops) { return generated::dense_skips(ops, 2, ops); }},
  };
  fmt::print("graph             ops     nodes  seconds   ns/node  bytes/node  optimal\n");
  for (const auto& [name, make] : shapes) {
    for (const std::uint32_t ops : {100'000U, 1'000'000U}) {
      std::fflush(stdout);
      const pid_t child = fork();
      if (child == 0) {
        time_regular_graph(name, ops, make(ops));
        _exit(std::fflush(stdout) == 0 ? 0 : 1);
      }
      int status = 0;
      if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
        throw InternalError(fmt::format("the row '{}' failed", name));
      }
    }
  }
}

void time_model(const std::filesystem::path& path, const BackendSpec& backend) {
  constexpr int kRepeats = 5;
  Model model = load_model(path.string());
  const Options options;
  Job job(backend, options, model.symbols);
  prepare(job, model);
  GraphOptimizer optimizer(job, model.graph, model.opsets);
  const double saturating = least_seconds(1, [&] { optimizer.saturate(); });
  const double pricing = least_seconds(kRepeats, [&] { optimizer.select(); });
  const Selection selection = optimizer.select();
  Solution solution;
  const double solving = least_seconds(kRepeats, [&] { solution = optimizer.solve(selection); });
  fmt::print("{:28}{:9}{:13.2f}{:10.2f}{:10.2f}  {}\n", path.stem().string(),
             selection.problem().nodes.size(), 1e3 * saturating, 1e3 * pricing, 1e3 * solving,
             verdict(solution));
}

}  // namespace
}  // namespace untwist::extract

int main(int argc, char** argv) try {
  using namespace untwist;
  if (argc == 2) throw UsageError("usage: extraction [BACKEND MODEL...]");
  if (argc == 1) {
    extract::time_regular_graphs();
    return 0;
  }
  const BackendSpec backend = BackendSpec::load(argv[1]);
  fmt::print("model                           nodes  saturate ms  price ms  solve ms  optimal\n");
  for (int k = 2; k < argc; ++k) extract::time_model(argv[k], backend);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
