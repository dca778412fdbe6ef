// untwist rules check
#include "tools/commands/command.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/model_file.hpp"
#include "engine/support/error.hpp"
#include "tools/check/checker.hpp"

namespace untwist::cli {
namespace {

std::uint64_t count(const Arguments& arguments, const std::string& name) {
  return static_cast<std::uint64_t>(std::min(arguments.number(name, 0), 1e9));
}

int run_rules(const Arguments& arguments) {
  check::Request request{.seed = count(arguments, "--seed")};
  if (arguments.has("--trials")) request.trials = count(arguments, "--trials");
  for (const auto& path : arguments.list("FILE")) request.files.push_back(Source::read(path));
  for (const auto& path : arguments.list("--ops")) request.ops.push_back(Source::read(path));
  for (const auto& path : arguments.list("--graph")) request.graphs.push_back(load_model(path));
  if (arguments.has("--backend")) {
    request.backends.push_back(BackendSpec::load(arguments.text("--backend")));
  }
  const std::vector<check::Verdict> verdicts = check::check_rules(std::move(request));
  if (verdicts.empty()) throw InputError(arguments.text("FILE") + ": there is no rule to check");
  fmt::print("{}", check::describe(verdicts));
  const auto refuted = std::ranges::find(verdicts, check::Status::refuted, &check::Verdict::status);
  if (refuted != verdicts.end() && arguments.has("--output")) {
    OutputFiles files;
    files.add(arguments.text("--output"), refuted->counterexample);
    files.commit();
  }
  const auto passed = std::ranges::count(verdicts, check::Status::passed, &check::Verdict::status);
  return passed == std::ssize(verdicts) ? kSuccess : kCheckFailed;
}

}  // namespace

Command rules_check_command() {
  return {"rules check",
          "Test rules by value, and find a counterexample to each that is false",
          {{"FILE", "", "Rule files (default: the standard rules)", false, true},
           {"--ops", "FILE", "Add rows to the op table", false, true},
           {"--graph", "FILE", "Try this small graph too, such as a counterexample", false, true},
           {"-b,--backend", "NAME|FILE",
            "Lower for this backend (default: several, which differ in layouts and ranks)"},
           {"-o,--output", "FILE", "Write the first counterexample as a text graph"},
           {"--trials", "N", "In how many generated graphs each rule should apply (default: 100)"},
           {"--seed", "N", "Make other graphs (default: 0)"}},
          run_rules};
}

}  // namespace untwist::cli
