#include "library/optimizer/optimize.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backends/cost/estimate.hpp"
#include "backends/spec/backend.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/known.hpp"
#include "library/optimizer/calls/calls.hpp"
#include "library/optimizer/check/own_rules.hpp"
#include "library/optimizer/graph_optimizer.hpp"
#include "library/optimizer/lower/plain_forms.hpp"
#include "library/optimizer/report/census.hpp"

namespace untwist {
namespace {

/// Calls `visit(graph, opsets, runs)` for the main graph and each function.
template <class Visit>
void for_each_root(Model& model, Visit visit) {
  const std::vector<std::int64_t> calls = count_calls(model);
  visit(model.graph, model.opsets, std::int64_t{1});
  for (std::size_t k = 0; k < calls.size(); ++k) {
    visit(model.functions[k].graph, model.functions[k].opsets, calls[k]);
  }
}

Tally times(const Tally& tally, std::int64_t runs) {
  return {tally.transposes * runs, tally.bytes * static_cast<double>(runs)};
}

/// A function counts once for each call.
Estimate estimate_all(const Job& job, Model& model) {
  Estimate all;
  for_each_root(model, [&](Graph& graph, const std::vector<Opset>& opsets, std::int64_t runs) {
    Estimate one = estimate(graph, opsets, job.table, job.prices);
    all.time += one.time * static_cast<double>(runs);
    all.peak_bytes = std::max(all.peak_bytes, one.peak_bytes);
    std::ranges::move(one.offenders, std::back_inserter(all.offenders));
  });
  return all;
}

/// Reports the nodes of the result that are left to the host. Throws InputError for one that
/// breaks a hard limit.
void report_offenders(Job& job, const Model& model, std::span<const Offender> offenders) {
  for (const auto& [graph, node, violation] : offenders) {
    std::string line =
        fmt::format("{} breaks {}'s {}", describe(*graph, *node), job.backend.name, violation.text);
    if (node->input(0) != kNoValue) {
      const GraphValue& operand = graph->values[node->inputs[0]];
      line += fmt::format("; it reads {}{}", operand.name.empty() ? "" : "'" + operand.name + "': ",
                          to_string(operand.type, model.symbols));
    }
    if (violation.penalty == Penalty::error) throw InputError(line);
    job.report.host_nodes.push_back(std::move(line));
  }
}

/// A backend's native op may be of a domain that the model has not used so far.
void import_native_domains(const BackendSpec& backend, Model& model) {
  for (const NativeOp& native : backend.natives) {
    if (native.domain.empty()) continue;
    for (const auto& scope : graphs::scopes(model)) {
      if (std::ranges::count(scope.graph->nodes, native.domain, &Node::domain) == 0) continue;
      graphs::import_domain(*scope.opsets, native.domain, 1);
      graphs::import_domain(model.opsets, native.domain, 1);
    }
  }
}

bool has_unknown_ranks(Model& model) {
  return std::ranges::any_of(graphs::scopes(model), [](const auto& scope) {
    return std::ranges::any_of(scope.graph->values,
                               [](const GraphValue& value) { return !value.type.shape; });
  });
}

void number_nodes(Model& model) {
  std::uint32_t count = 0;
  for (const auto& scope : graphs::scopes(model)) {
    for (Node& node : scope.graph->nodes) node.lineage = ++count;
  }
}

void apply(Job& job, Model& model, const Boundary& boundary) {
  if (!boundary.perm || is_identity(*boundary.perm)) return;
  apply_boundary(model, boundary);
  job.report.boundaries.push_back({boundary.side == Side::input, boundary.name, *boundary.perm});
}

/// A first extraction, in which the boundaries are free, tells their best orders.
void choose_boundaries(Job& job, Model& model, std::span<const Boundary> free) {
  std::vector<Boundary> chosen;
  {
    GraphOptimizer optimizer(job, model.graph, model.opsets);
    optimizer.saturate();
    const Selection selection = optimizer.select(free);
    chosen = selection.boundaries(optimizer.solve(selection));
  }
  for (const Boundary& boundary : chosen) apply(job, model, boundary);
}

/// Infers the result's types afresh, and compares them with those that it was built with.
void check_types(Job& job, Model& model) {
  std::vector<std::vector<TensorType>> built;
  for (const auto& scope : graphs::scopes(model)) {
    built.emplace_back().reserve(scope.graph->values.size());
    for (const GraphValue& value : scope.graph->values) built.back().push_back(value.type);
  }
  // Folded constants can show that a node of the input was broken all along.
  std::optional<std::string> fault_of_input;
  try {
    job.infer(model);
  } catch (const BrokenNode& error) {
    if (!job.is_kept.at(error.node - model.graph.nodes.data())) {
      throw InternalError(std::string("the result cannot run: ") + error.what());
    }
    fault_of_input = error.what();
  }
  auto types = built.begin();
  for (const auto& scope : graphs::scopes(model)) {
    for (ValueId id = 0; id < types->size(); ++id) {
      const GraphValue& value = scope.graph->values[id];
      if (!contradict((*types)[id], value.type)) continue;
      throw InternalError("the result's tensor '" + value.name + "' is " +
                          to_string(value.type, model.symbols) + ", not " +
                          to_string((*types)[id], model.symbols));
    }
    ++types;
  }
  if (fault_of_input) throw InputError(*fault_of_input);
}

/// Replaces `graph`, which is one of the model's, by the best that the rules reach, and returns the
/// lower bound.
///
/// Where a cap has kept orders out, the result has fewer of them, and each then reaches further. So
/// the search starts again from its result for as long as that pays. It also does where a movement
/// was written in several passes: to hold the orders between the passes of every movement would
/// fill the e-graph with whole groups, so only those of the chosen ones are tried.
double search(Job& job, Model& model, Graph& graph, const std::vector<Opset>& opsets,
              const Watcher& watcher) {
  constexpr int kRounds = 4;
  constexpr double kWorthAnother = 0.75;
  const std::vector<std::string> stopped_before = job.report.stopped_by;
  const auto measure = [&](const Graph& each) {
    const Tally tally = count_transposes(each);
    return job.report.objective == Objective::bytes ? tally.bytes
                                                    : static_cast<double>(tally.transposes);
  };
  if (&graph != &model.graph && job.is_out_of_time()) return 0;
  for (int round = 1;; ++round) {
    // A size that is split stands as its factors, until the inputs get their own types back.
    std::vector<TensorType> declared;
    for (const ValueId input : graph.inputs) declared.push_back(graph.values[input].type);
    if (&graph == &model.graph) restate(graph, job.splits);
    GraphOptimizer optimizer(job, graph, opsets);
    optimizer.saturate(round == 1 ? watcher.iteration : nullptr);
    Graph best = optimizer.extract();
    if (round == 1 && watcher.extracted) watcher.extracted(optimizer);
    const bool has_new_orders = job.options.infer_types && optimizer.emitted().has_new_orders;
    const bool is_promising = optimizer.planner().caps_reached().empty()
                                  ? has_new_orders
                                  : measure(best) < kWorthAnother * measure(graph);
    const bool again = is_promising && round < kRounds && job.options.infer_types &&
                       job.seconds() < job.options.limits.seconds;
    if (!again && has_new_orders && job.report.optimal) job.stop("rounds");
    std::ranges::copy_if(graph.values, std::back_inserter(best.values), &GraphValue::is_kept);
    graph = std::move(best);
    for (std::size_t k = 0; k < declared.size(); ++k)
      graph.values[graph.inputs[k]].type = declared[k];
    if (&graph == &model.graph) job.is_kept = optimizer.emitted().is_kept;
    if (!again) return optimizer.lower_bound();
    check_types(job, model);  // This also finds the elements of the new lists of axes and sizes.
    job.report.stopped_by = stopped_before;
    job.report.optimal = stopped_before.empty();
    job.report.fastest_growing_rule.clear();
  }
}

}  // namespace

std::vector<Boundary> prepare(Job& job, Model& model) {
  raise_calls(model, job.backend);
  job.infer(model);
  bool respelt = false;
  for (const auto& scope : graphs::scopes(model))
    respelt |= spell_plainly(*scope.graph, job.backend);
  if (respelt) job.infer(model);
  std::vector<Boundary> boundaries =
      parse_boundaries(model, job.table, Side::input, job.options.input_layouts);
  std::ranges::move(parse_boundaries(model, job.table, Side::output, job.options.output_layouts),
                    std::back_inserter(boundaries));
  for (const Boundary& boundary : boundaries) apply(job, model, boundary);
  std::erase_if(boundaries, [](const Boundary& boundary) { return boundary.perm.has_value(); });
  if (job.blocked.applies_to(model)) {
    job.blocked.set_functions_aside(model);
    for_each_root(model, [&](Graph& graph, const std::vector<Opset>& opsets, std::int64_t runs) {
      job.report.before += times(job.blocked.make_calls(graph, opsets), -runs);
    });
    job.infer(model);
  }
  bool changed = false;
  bool has_transposes = false;
  for_each_root(model, [&](Graph& graph, const std::vector<Opset>& opsets, std::int64_t runs) {
    graphs::for_each_graph(graph, [&](Graph& each) {
      job.report.before += times(lower(each, opsets, job.table, job.backend), -runs);
    });
    const Tally lowered = count_transposes(graph);
    job.report.before += times(lowered, runs);
    has_transposes |= lowered.transposes > 0;
  });
  // With no transposes, no size will become a constant.
  if (has_transposes) {
    for_each_root(model, [&](Graph& graph, auto&&...) { changed |= apply_known_shapes(graph); });
  }
  // More can be known now: a layout tells a rank, and a branch that is always taken has become part
  // of its graph. A node that this shows to be broken is the input's fault.
  changed |= !job.backend.layouts.empty() && has_unknown_ranks(model);
  changed |= job.domains.offer(model, job.table);
  if (changed) job.infer(model);
  return boundaries;
}

Backend::Backend(BackendSpec spec) : spec_(std::make_shared<const BackendSpec>(std::move(spec))) {}

Backend Backend::load(const std::string& name_or_path) {
  return Backend(BackendSpec::load(name_or_path));
}

Backend Backend::parse(const Source& source) { return Backend(BackendSpec::parse(source)); }

double estimate_cost(Model model, const BackendSpec& target, Options options) {
  const BackendSpec backend = fitted_to(model, target);
  options.objective = Objective::time;
  Job job(backend, options, model.symbols);
  prepare(job, model);
  return estimate_all(job, model).time;
}

Report optimize(Model& model, const BackendSpec& backend, const Options& options) {
  return optimize(model, backend, options, {});
}

Report optimize(Model& model, const BackendSpec& target, const Options& options,
                const Watcher& watcher) {
  const BackendSpec backend = fitted_to(model, target);
  if (options.inline_calls && !options.plain_domain.empty()) {
    throw UsageError("calls cannot be both inlined and written in a plain domain");
  }
  Job job(backend, options, model.symbols);
  job.record_history = watcher.record_history;
  job.check = check::own_rules_check(job, model);
  Report& report = job.report;
  const std::vector<Boundary> free = prepare(job, model);
  if (watcher.lowered) {
    number_nodes(model);
    watcher.lowered(model);
  }
  const Estimate before = estimate_all(job, model);
  if (!free.empty()) choose_boundaries(job, model, free);
  for_each_root(model, [&](Graph& graph, const std::vector<Opset>& opsets, std::int64_t runs) {
    const double bound =
        search(job, model, graph, opsets, &graph == &model.graph ? watcher : Watcher{});
    report.lower_bound += bound * static_cast<double>(runs);
    report.after += times(count_transposes(graph), runs);
  });
  job.domains.withdraw_unused(model);
  import_native_domains(backend, model);
  if (options.infer_types) check_types(job, model);
  const Estimate after = estimate_all(job, model);
  if (report.cost) report.cost = {before.time, after.time, report.cost->unit};
  report.peak_bytes = {before.peak_bytes, after.peak_bytes};
  report.host_nodes_before = before.offenders.size();
  report_offenders(job, model, after.offenders);
  report.remaining = find_conflicts(model, job.table, job.prices);
  if (watcher.optimized) watcher.optimized(model);
  if (options.inline_calls) {
    inline_calls(model, job.table);
  } else {
    name_calls(model, backend, options.plain_domain);
  }
  job.blocked.finish(model);
  report.seconds = job.seconds();
  return std::move(report);
}

}  // namespace untwist
