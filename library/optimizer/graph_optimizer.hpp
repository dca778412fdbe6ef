// One lowered graph on its way through the e-graph, a step at a time. optimize() drives it to the
// end; the sandbox stops between the steps.
#pragma once

#include <chrono>
#include <memory>

#include "engine/rewrite/runner.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "library/optimizer/lower/blocked.hpp"
#include "library/optimizer/lower/lowering.hpp"
#include "library/optimizer/report/report.hpp"
#include "library/optimizer/select/selection.hpp"
#include "rules/language/domains.hpp"
#include "rules/language/planner.hpp"

namespace untwist {

class GraphOptimizer;

/// What all the graphs of one model share.
struct Job {
  /// `symbols` is the model's. All three must outlive the job.
  Job(const BackendSpec& backend, const Options& options, SymbolTable& symbols);

  /// Infers the types afresh, unless the options say that they are given, and keeps the `splits`.
  void infer(Model& model);
  double seconds() const;
  /// Says so in the report too.
  bool is_out_of_time();
  /// Calls Options::progress, unless that was called a moment ago.
  void show_progress(std::size_t nodes);
  /// Notes in the report that a limit was reached.
  void stop(std::string_view limit);

  const BackendSpec& backend;
  const Options& options;
  SymbolTable& symbols;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  /// With the backend's rows and those of the options.
  OpTable table;
  Prices prices;
  std::vector<Source> rule_files;
  rules::OfferedDomains domains;
  BlockedCalls blocked;
  /// Whether e-graphs keep what egraph::explain() needs.
  bool record_history = false;
  /// If set, extract() checks the caller's own rules and rows on what they matched.
  std::function<void(GraphOptimizer&)> check;
  /// For each node of the main graph, once that is optimised: whether it is the input's own.
  std::vector<bool> is_kept;
  /// The symbolic sizes that the main graph splits, as its types were last inferred.
  std::vector<SplitSize> splits;
  Report report;

 private:
  double next_progress_ = 0;
};

class GraphOptimizer {
 public:
  /// Imports `graph`, which is lowered and has inferred types, and reads the job's rules. All
  /// arguments must outlive it. `captured` is as for rules::import_graph().
  GraphOptimizer(Job& job, const Graph& graph, const std::vector<Opset>& opsets,
                 std::span<const TensorPtr> captured = {});

  const Job& job() const { return job_; }
  const Graph& graph() const { return graph_; }
  rules::TensorEGraph& tensors() { return tensors_; }
  rules::Planner& planner() { return planner_; }
  const rules::Imported& imported() const { return imported_; }
  rewrite::Runner& runner() { return runner_; }

  /// Infinite for an op that a rule has built, while its layout is one that the backend refuses.
  double layout_price(rules::NodeId node) const;
  /// The job's limits, threads and progress.
  rewrite::RunOptions run_options() const;
  /// Runs the rules to the end, and adds the e-graph's size and profile to the job's report.
  /// `watch` is called before the first iteration and after each that changes something, until it
  /// is false.
  void saturate(const std::function<bool(GraphOptimizer&)>& watch = {});
  /// The extraction problem for the e-graph as it stands. Optimises the bodies first.
  Selection select(std::span<const Boundary> free = {});
  extract::Solution solve(const Selection& selection);
  /// The best graph that the e-graph holds now.
  Graph extract();

  /// After extract(): what it chose, and the least that the objective's first measure could be.
  const rules::Choice& choice() const { return choice_; }
  const rules::Emitted& emitted() const { return emitted_; }
  double lower_bound() const { return lower_bound_; }

 private:
  /// Bodies that have been optimised, by their place in the outermost graph and their orders.
  /// Without it, each order of a loop would optimise the loops inside it anew.
  using BodyCache = std::map<std::string, Graph>;

  std::span<const LayoutChoice> layouts_of(rules::NodeId origin) const;
  void optimize_bodies();
  void optimize_body(Graph& body, const std::string& place, std::span<const TensorPtr> captured);

  Job& job_;
  const Graph& graph_;
  const std::vector<Opset>& opsets_;
  rules::TensorEGraph tensors_;
  rules::Planner planner_;
  rules::Imported imported_;
  rewrite::Runner runner_;
  /// For each imported node that may have more than one layout, and each that a rule has built.
  mutable std::map<rules::NodeId, std::vector<LayoutChoice>> layouts_;
  /// The instances whose bodies have been optimised.
  std::set<std::uint32_t> finished_bodies_;
  /// Shared with the optimisers of the bodies, which have a `place_` in the outermost graph.
  std::shared_ptr<BodyCache> body_cache_ = std::make_shared<BodyCache>();
  std::string place_;
  rules::Choice choice_;
  rules::Emitted emitted_;
  double lower_bound_ = 0;
};

/// Makes a model ready for GraphOptimizer: raises its calls, infers its types, applies the fixed
/// boundaries, lowers every graph, and sets Report::before. Returns the boundaries that are free.
std::vector<Boundary> prepare(Job& job, Model& model);

/// How pictures and explanations see optimize() at work. Any function may be empty.
struct Watcher {
  bool record_history = false;
  /// The model before the search and after it, with types, and with layouts in place of calls.
  /// Each node of the first has a Node::lineage of its own.
  std::function<void(const Model&)> lowered, optimized;
  /// Of the main graph's e-graph: as for saturate(), and once extract() has chosen.
  std::function<bool(GraphOptimizer&)> iteration;
  std::function<void(GraphOptimizer&)> extracted;
};

/// The result is the same as with no watcher.
Report optimize(Model& model, const BackendSpec& backend, const Options& options,
                const Watcher& watcher);

}  // namespace untwist
