// untwist extract: the cheapest terms of an e-graph that another tool wrote.
#include <algorithm>
#include <cstdio>

#include "engine/formats/egraph_json.hpp"
#include "engine/formats/files/output_files.hpp"
#include "engine/rewrite/stopwatch.hpp"
#include "engine/support/error.hpp"
#include "tools/commands/command.hpp"

namespace untwist::cli {
namespace {

constexpr double kDefaultSeconds = 10;

void choose_roots(NamedProblem& named, const Arguments& arguments) {
  const std::string path = arguments.text("FILE");
  if (arguments.has("--root")) named.problem.roots.clear();
  for (const std::string& root : arguments.list("--root")) {
    const auto found = std::ranges::find(named.class_ids, root);
    if (found == named.class_ids.end()) {
      throw UsageError(std::string(path).append(" has no class '").append(root).append("'"));
    }
    named.problem.roots.push_back(static_cast<std::uint32_t>(found - named.class_ids.begin()));
  }
  if (named.problem.roots.empty()) {
    throw InputError(path + ": there are no \"root_eclasses\"; name a class with --root");
  }
}

/// A limit on steps alone asks for the same result on every machine, so no clock runs with it.
extract::Limits limits_of(const Arguments& arguments) {
  extract::Limits limits;
  const bool counted = arguments.has("--step-limit");
  limits.seconds = arguments.number("--time-limit", counted ? limits.seconds : kDefaultSeconds);
  if (counted) {
    limits.steps = static_cast<std::uint64_t>(std::min(arguments.number("--step-limit", 0), 1e19));
  }
  return limits;
}

int run_extract(const Arguments& arguments) {
  const auto start = rewrite::Clock::now();
  extract::Limits limits = limits_of(arguments);
  const std::string path = arguments.text("FILE");
  NamedProblem named = read_egraph_json(path);
  choose_roots(named, arguments);
  // The limit covers the whole command. Finishing is given as long as reading took, and a little.
  limits.seconds = 0.99 * limits.seconds - 2 * rewrite::seconds_since(start);
  const bool greedy = arguments.has("--greedy");
  const extract::Solution solution =
      greedy ? extract::solve_greedily(named.problem) : extract::solve(named.problem, limits);
  if (solution.optimal && !solution.feasible) {
    throw InputError(path + ": the roots have no term without a cycle and within the capacities");
  }
  if (!solution.feasible) {
    throw InputError(path + ": no term was found, though one may exist; " +
                     (greedy ? "try without --greedy" : "try a higher limit"));
  }
  const std::string json = write_solution_json(named, solution);
  if (arguments.has("--output")) {
    OutputFiles files;
    files.add(arguments.text("--output"), json);
    files.commit();
  } else if (std::fputs(json.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw OutputError("cannot write to standard output");
  }
  return kSuccess;
}

}  // namespace

Command extract_command() {
  return {"extract",
          "Find the cheapest terms in an e-graph, counting a shared node once",
          {{"FILE", "", "An e-graph in egraph-serialize's JSON, gzipped or not", true},
           {"-o,--output", "FILE", "Write the result there, not to standard output"},
           {"--root", "CLASS", "Extract this class, not the file's roots", false, true},
           {"--time-limit", "SECONDS", "Then give the best so far (default 10; inf for none)"},
           {"--step-limit", "STEPS", "A limit that gives the same result on every machine"},
           {"--greedy", "", "Give a good choice at once, with no search and no proof"}},
          run_extract};
}

}  // namespace untwist::cli
