#include "tools/commands/optimize_options.hpp"

#include <algorithm>

namespace untwist::cli {
namespace {

std::vector<Source> read_all(const std::vector<std::string>& paths) {
  std::vector<Source> sources;
  sources.reserve(paths.size());
  for (const std::string& path : paths) sources.push_back(Source::read(path));
  return sources;
}

template <class T>
void read_count(const Arguments& arguments, const std::string& name, T& count, double unit = 1) {
  if (!arguments.has(name)) return;
  const double most = static_cast<double>(std::numeric_limits<T>::max()) / 2;
  count = static_cast<T>(std::min(arguments.number(name, 0) * unit, most));
}

}  // namespace

Option backend_option() {
  return {"-b,--backend", "NAME|FILE",
          "The target: see `untwist backends` (default: onnx, or litert for .tflite)"};
}

Option ops_option() { return {"--ops", "FILE", "Add rows to the op table", false, true}; }

std::string backend_name(const Arguments& arguments, const Model& model) {
  return arguments.text("--backend", default_backend(model));
}

std::vector<Option> with_optimize_options(std::vector<Option> own) {
  own.insert(own.end(),
             {
                 {"--objective", "count|bytes|time",
                  "What comes first (default: time if the backend has costs, else count)"},
                 {"--input-layout", "NAME=ORDER", "Redeclare an input: nhwc, 0,2,3,1 or free",
                  false, true},
                 {"--output-layout", "NAME=ORDER", "Redeclare an output likewise", false, true},
                 {"--rules", "FILE", "Use these rules in place of the standard ones", false, true},
                 {"--extra-rules", "FILE", "Use these rules as well", false, true},
                 ops_option(),
                 {"--threads", "N", "The result is the same with any number (default: 1)"},
                 {"--time-limit", "SECONDS",
                  "Stop the search, and take the best graph so far (default: 600)"},
                 {"--node-limit", "N", "Likewise, at this many e-nodes (default: 50,000,000)"},
                 {"--memory-limit", "MIB", "Likewise, at this size of e-graph (default: 8192)"},
                 {"--order-limit", "N", "The orders in which one op is tried (default: 48)"},
                 {"--movement-limit", "N", "The movements that lead to one tensor (default: 64)"},
                 {"--growth-limit", "N", "Try few orders past N e-nodes a node (default: 12)"},
                 {"--step-limit", "N", "Of the extractor's search (default: 300,000,000)"},
             });
  return own;
}

Options optimize_options(const Arguments& arguments) {
  Options options;
  if (arguments.has("--objective")) {
    options.objective = parse_objective(arguments.text("--objective"));
  }
  if (arguments.has("--rules")) options.rules = read_all(arguments.list("--rules"));
  options.extra_rules = read_all(arguments.list("--extra-rules"));
  options.ops = read_all(arguments.list("--ops"));
  options.input_layouts = arguments.list("--input-layout");
  options.output_layouts = arguments.list("--output-layout");
  SearchLimits& limits = options.limits;
  limits.seconds = arguments.number("--time-limit", limits.seconds);
  read_count(arguments, "--node-limit", limits.nodes);
  read_count(arguments, "--memory-limit", limits.memory_bytes, 1 << 20);
  read_count(arguments, "--order-limit", limits.orders);
  read_count(arguments, "--movement-limit", limits.movements);
  read_count(arguments, "--growth-limit", limits.growth);
  read_count(arguments, "--step-limit", limits.steps);
  read_count(arguments, "--threads", options.threads);
  options.threads = std::clamp(options.threads, 1U, 256U);
  return options;
}

}  // namespace untwist::cli
