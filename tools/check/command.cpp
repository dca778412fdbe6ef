// untwist rules check
#include "tools/commands/command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/formats/model_file.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "rules/language/domains.hpp"
#include "tools/check/checker.hpp"
#include "tools/commands/optimize_options.hpp"

namespace untwist::cli {
namespace {

std::uint64_t count(const Arguments& arguments, const std::string& name) {
  return static_cast<std::uint64_t>(std::min(arguments.number(name, 0), 1e9));
}

/// No graph has an op that the interpreter cannot run, so a pass says nothing about its row.
void warn_of_untried_rows(const std::vector<Source>& files) {
  OpTable table = OpTable::standard();
  std::map<std::string, Node> ops;
  for (const Source& file : files) {
    table.load(file);
    for (const OpRow& row : parse_op_rows(file)) {
      if (row.kind == OpKind::wall) continue;
      ops[qualified_name(row.domain, row.name)] = {
          .op = row.name, .domain = row.domain, .inputs = std::vector<ValueId>(row.operands)};
    }
  }
  for (const auto& [name, node] : ops) {
    if (can_evaluate(node, rules::newest_opsets(table), table)) continue;
    fmt::print(stderr,
               "untwist: warning: the row of {} is not checked: the interpreter cannot run it; a "
               "row can name an equivalent= that it runs\n",
               name);
  }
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
  const std::vector<check::Verdict> verdicts = check::check_rules(request);
  warn_of_untried_rows(request.ops);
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
           ops_option(),
           {"--graph", "FILE", "Try this small graph too, such as a counterexample", false, true},
           {"-b,--backend", "NAME|FILE",
            "Lower for this backend (default: several, which differ in layouts and ranks)"},
           {"-o,--output", "FILE", "Write the first counterexample as a text graph"},
           {"--trials", "N", "In how many generated graphs each rule should apply (default: 100)"},
           {"--seed", "N", "Make other graphs (default: 0)"}},
          run_rules};
}

}  // namespace untwist::cli
