// untwist compare: one model on several backends, as a table.
#include <fmt/core.h>

#include <algorithm>

#include "backends/spec/backend.hpp"
#include "engine/formats/model_file.hpp"
#include "engine/support/error.hpp"
#include "library/optimizer/optimize.hpp"
#include "tools/commands/optimize_options.hpp"

namespace untwist::cli {
namespace {

struct Row {
  std::string backend;
  Report report;
  /// Why the backend refused the model, if it did.
  std::string error;
};

Row try_backend(Model model, const BackendSpec& backend, const Options& options) {
  try {
    return {backend.name, optimize(model, backend, options)};
  } catch (const InputError& error) {
    return {backend.name, {}, error.what()};
  }
}

void print_table(const std::vector<Row>& rows) {
  std::size_t width = std::string_view("backend").size();
  for (const Row& row : rows) width = std::max(width, row.backend.size());
  constexpr std::string_view kLine = "{:{}} {:>7} {:>6} {:>13} {:>12} {:>8}  {}\n";
  fmt::print(kLine, "backend", width, "before", "after", "bytes before", "bytes after", "on host",
             "optimal");
  for (const auto& [backend, report, error] : rows) {
    if (!error.empty()) {
      fmt::print("{:{}} {}\n", backend, width, error);
      continue;
    }
    fmt::print(kLine, backend, width, report.before.transposes, report.after.transposes,
               format_bytes(report.before.bytes), format_bytes(report.after.bytes),
               report.host_nodes.size(), report.optimal ? "yes" : "not proved");
  }
}

int run(const Arguments& arguments) {
  std::vector<BackendSpec> backends;
  for (const std::string& name :
       arguments.has("--backend") ? arguments.list("--backend") : shipped_backends()) {
    backends.push_back(BackendSpec::load(name));
  }
  const Options options = optimize_options(arguments);
  const Model model = load_model(arguments.text("MODEL"));
  std::vector<Row> rows;
  rows.reserve(backends.size());
  for (const BackendSpec& backend : backends) rows.push_back(try_backend(model, backend, options));
  // What every backend refuses alike is a fault of the model or of the rules.
  if (!rows[0].error.empty() &&
      std::ranges::count(rows, rows[0].error, &Row::error) == std::ssize(rows)) {
    throw InputError(rows[0].error);
  }
  print_table(rows);
  return std::ranges::count(rows, "", &Row::error) == std::ssize(rows) ? kSuccess : kCheckFailed;
}

}  // namespace

Command compare_command() {
  return {"compare", "Show the transposes that a model keeps on each backend",
          with_optimize_options({
              {"MODEL", "", "An ONNX or TFLite model, or a text graph", true},
              {"-b,--backend", "NAME|FILE", "Compare only these (default: all shipped ones)", false,
               true},
          }),
          run};
}

}  // namespace untwist::cli
