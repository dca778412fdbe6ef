// untwist optimize
#include "library/optimizer/optimize.hpp"
#include "backends/spec/backend.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "engine/formats/files/input_file.hpp"
#include "engine/formats/model_file.hpp"
#include "engine/formats/tflite/tflite.hpp"
#include "engine/rewrite/stopwatch.hpp"
#include "tools/commands/optimize_options.hpp"
#include "tools/view/pictures.hpp"

namespace untwist::cli {
namespace {

using rewrite::Clock;
using rewrite::seconds_since;

/// A line on the terminal that shows once a run has passed a second, and is wiped at its end.
class ProgressLine {
 public:
  explicit ProgressLine(Clock::time_point start) : start_(start) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() {
    if (shown_) std::fputs("\r\033[K", stderr);
  }

  void show(std::size_t nodes) {
    const double seconds = seconds_since(start_);
    if (seconds < 1) return;
    shown_ = true;
    fmt::print(stderr, "\r\033[Ksearching: {} e-nodes, {:.0f} s", nodes, seconds);
  }

 private:
  Clock::time_point start_;
  bool shown_ = false;
};

void print_conflicts(const Report& report) {
  for (const Remaining& each : report.remaining) {
    const std::string size = report.cost ? format_cost(each.cost) : format_bytes(each.bytes);
    fmt::print("{:>10}  {}: between {} and {}\n", size, each.type, each.producer, each.consumer);
  }
}

void print_profile(const Report& report) {
  fmt::print("{:24}{:>12}{:>12}{:>10}\n", "rule", "matches", "new nodes", "ms");
  for (const RuleReport& rule : report.rules) {
    fmt::print("{:24}{:12}{:12}{:10.2f}\n", rule.name, rule.matches, rule.new_nodes,
               rule.seconds * 1000);
  }
}

int run_optimize(const Arguments& arguments) {
  const auto start = Clock::now();
  Options options = optimize_options(arguments);
  options.plain_domain = arguments.text("--plain-domain");
  options.inline_calls = arguments.has("--inline-calls");
  options.time_rules = arguments.has("--profile") || arguments.has("--html");
  Model model = load_model(arguments.text("MODEL"));
  const BackendSpec backend = BackendSpec::load(backend_name(arguments, model));
  Pictures pictures(
      {arguments.has("--html"), arguments.has("--dot"), arguments.has("--egraph-json")});
  Report report;
  {
    ProgressLine progress(start);
    if (isatty(STDERR_FILENO) != 0) options.progress = [&](std::size_t n) { progress.show(n); };
    report = optimize(model, backend, options, pictures.watcher());
  }
  OutputFiles files;
  protect_input(model, arguments.text("MODEL"), arguments.text("--output"), files);
  if (arguments.has("--output")) stage_model(model, arguments.text("--output"), files);
  report.seconds = seconds_since(start);
  if (arguments.has("--report")) files.add(arguments.text("--report"), to_json(report));
  if (arguments.has("--html")) {
    const std::string title = std::filesystem::path(arguments.text("MODEL")).filename().string();
    files.add(arguments.text("--html"), page(pictures.page_data(report, title)));
  }
  if (arguments.has("--dot")) files.add(arguments.text("--dot"), pictures.dot(report));
  if (arguments.has("--egraph-json"))
    files.add(arguments.text("--egraph-json"), pictures.egraph_json());
  files.commit();

  // What is printed must not run on into a file that went to standard output.
  for (const char* flag : {"--output", "--report", "--html", "--dot", "--egraph-json"}) {
    const std::string path = arguments.text(flag);
    if (path != "/dev/null" && same_file(path, "/dev/stdout")) dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  if (!arguments.has("--quiet")) fmt::print("{}", summary(report));
  if (report.after.transposes == report.before.transposes && !arguments.has("--quiet")) {
    if (const std::string why = why_frozen(model); !why.empty())
      fmt::print("left alone   {}\n", why);
  }
  if (arguments.has("--why")) print_conflicts(report);
  if (arguments.has("--profile")) print_profile(report);
  std::exit(kSuccess);  // Returning would free the model piece by piece.
}

}  // namespace

Command optimize_command() {
  return {
      "optimize", "Take the transposes out of a model",
      with_optimize_options({
          {"MODEL", "", "An ONNX or TFLite model, or a text graph", true},
          {"-o,--output", "FILE", "Where to write the result; without it, only report"},
          backend_option(),
          {"--report", "FILE", "Write the report as JSON"},
          {"--html", "FILE", "Write a page that draws the graphs and the e-graph"},
          {"--dot", "FILE", "Write the graph before and after, for Graphviz"},
          {"--egraph-json", "FILE", "Write the final e-graph in egraph-serialize's JSON"},
          {"--why", "", "For each transpose left, name the two ops that conflict"},
          {"--profile", "", "Show each rule's matches, new nodes and time"},
          {"-q,--quiet", "", "Print no summary"},
          {"--plain-domain", "DOMAIN", "Write calls as plain nodes in this domain, with no bodies"},
          {"--inline-calls", "", "Write each call as Transpose, op, Transpose, for a converter"},
      }),
      run_optimize};
}

}  // namespace untwist::cli
