#include "library/optimizer/graph_optimizer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "backends/cost/limits.hpp"
#include "library/optimizer/emit/graph_writer.hpp"
#include "library/optimizer/lower/built_nodes.hpp"
#include "rules/language/standard.hpp"

namespace untwist {
namespace {

using egraph::index;
using rules::NodeId;

/// The e-nodes that any graph may have, however small, before SearchLimits::growth applies.
constexpr std::size_t kFreeGrowth = 100'000;
/// A graph's nodes beyond so many earn it no more e-nodes.
constexpr std::size_t kLargeGraph = 200'000;

rules::Dialect dialect_of(const Job& job, const std::vector<Opset>& opsets) {
  const BackendSpec& backend = job.backend;
  const rules::Features features{
      .gemm_flags = backend.option("gemm_flags") != 0,
      .left_weights = static_cast<double>(backend.option("left_weights")),
      .per_head_weights = static_cast<double>(backend.option("per_head_weights")),
      .swap_spatial = backend.option("swap_spatial") != 0,
      .interleave = backend.option("interleave") != 0,
      .quantised_heads = backend.option("quantised_heads") != 0,
      .positions_in_batch = backend.option("positions_in_batch") != 0,
      .block_stride = backend.option("block_stride"),
      .dilate = backend.option("dilate") != 0,
  };
  // Axes are merged only for a backend that cannot run more. Elsewhere it can cost time.
  const auto rank_limit = [&backend](const OpRow& row) {
    if (max_rank(backend, row.domain, row.name, Penalty::host) == kAnyRank)
      return rules::kHighestRank;
    const auto most = static_cast<std::size_t>(max_rank(backend, row.domain, row.name));
    return std::min(most, rules::kHighestRank);
  };
  const auto has_layouts = [&backend](const OpRow& row) {
    const auto covers = [&](const LayoutRule& rule) {
      return !rule.is_blocked() && rule.ops.contains(row.domain, row.name);
    };
    return std::ranges::any_of(backend.layouts, covers);
  };
  return {job.table,   opsets,
          features,    [&backend](const OpRow& row) { return backend.crossable(row); },
          has_layouts, rank_limit};
}

rules::Caps caps_of(const Job& job) {
  rules::Caps caps{job.options.limits.orders, job.options.limits.movements};
  if (const std::int64_t most = job.backend.option("max_copied_bytes"); most > 0) {
    caps.computed_bytes = std::min(caps.computed_bytes, static_cast<double>(most));
  }
  return caps;
}

/// Tells apart the versions of one body, which differ in the Transposes at their edges.
std::string orders_key(const Graph& body) {
  std::string key;
  for (const Node& node : body.nodes) {
    const Perm* perm = is_transpose(node) ? node.get<Perm>("perm") : nullptr;
    if (perm == nullptr) continue;
    rules::append_key(key, std::array{node.inputs[0], node.outputs[0]});
    key.append(perm->begin(), perm->end());
  }
  for (const auto* edge : {&body.inputs, &body.captures, &body.outputs}) {
    for (const ValueId value : *edge) rules::append_key(key, value);
  }
  return key;
}

}  // namespace

Job::Job(const BackendSpec& backend, const Options& options, SymbolTable& symbols)
    : backend(backend),
      options(options),
      symbols(symbols),
      table(op_table(backend, options.ops)),
      prices(backend, options.costs),
      blocked(backend, table, options) {
  if (options.rules) {
    rule_files = *options.rules;
  } else {
    for (const EmbeddedFile& file : standard_rule_files()) rule_files.emplace_back(file);
  }
  rule_files.insert(rule_files.end(), backend.rules.begin(), backend.rules.end());
  rule_files.insert(rule_files.end(), options.extra_rules.begin(), options.extra_rules.end());
  report.backend = backend.name;
  report.objective =
      options.objective.value_or(prices.has_times() ? Objective::time : Objective::count);
  if (report.objective == Objective::time && !prices.has_times()) {
    throw UsageError(fmt::format(
        "the objective 'time' needs costs, and {} has none; `untwist calibrate` measures them",
        backend.name));
  }
  if (prices.has_times()) report.cost = {.unit = options.costs ? "" : backend.costs.unit};
}

void Job::infer(Model& model) {
  if (options.infer_types) splits = infer_types(model, table);
}

double Job::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool Job::is_out_of_time() {
  if (seconds() < options.limits.seconds) return false;
  stop("time");
  return true;
}

void Job::show_progress(std::size_t nodes) {
  constexpr double kPause = 0.1;
  if (!options.progress || seconds() < next_progress_) return;
  next_progress_ = seconds() + kPause;
  options.progress(nodes);
}

void Job::stop(std::string_view limit) {
  report.optimal = false;
  if (std::ranges::count(report.stopped_by, limit) == 0) report.stopped_by.emplace_back(limit);
}

GraphOptimizer::GraphOptimizer(Job& job, const Graph& graph, const std::vector<Opset>& opsets,
                               std::span<const TensorPtr> captured)
    : job_(job),
      graph_(graph),
      opsets_(opsets),
      tensors_(dialect_of(job, opsets), job.symbols, caps_of(job), job.options.threads),
      planner_(tensors_) {
  job.show_progress(graph.nodes.size());
  if (job.record_history) tensors_.graph().record_history();
  imported_ = rules::import_graph(tensors_, graph, captured);
  rules::declare_functions(tensors_, planner_);
  for (const RuleFunction& own : job.options.functions) rules::declare_function(tensors_, own);
  for (const Source& source : job.rule_files) {
    for (rewrite::Rule& rule : rewrite::parse_rules(tensors_.language(), source)) {
      runner_.add_rule(std::move(rule));
    }
  }
  planner_.limit_movements(runner_);
  tensors_.add_literal_twins();
  tensors_.graph().rebuild();
  const std::size_t growth = job.options.limits.growth;
  planner_.set_crowding(kFreeGrowth + growth * tensors_.graph().node_count(),
                        kFreeGrowth + growth * kLargeGraph);

  if (job.backend.layouts.size() > 1) {
    const LayoutChooser chooser(graph, opsets, job.table, job.backend);
    for (std::size_t k = 0; k < graph.nodes.size(); ++k) {
      std::vector<LayoutChoice> choices = chooser.layouts(graph.nodes[k]);
      if (choices.size() > 1) layouts_.try_emplace(imported_.nodes[k], std::move(choices));
    }
  }
  planner_.set_layouts([this](NodeId origin) { return layouts_of(origin); });
}

std::span<const LayoutChoice> GraphOptimizer::layouts_of(NodeId origin) const {
  if (const auto found = layouts_.find(origin); found != layouts_.end()) return found->second;
  const rules::SiteId site = tensors_.site_of(origin);
  if (index(origin) < imported_.sources.size() || site == rules::kNoSite) return {};
  return layouts_[origin] =
             layouts_of_built(tensors_.site(site), opsets_, job_.table, job_.backend);
}

double GraphOptimizer::layout_price(NodeId node) const {
  const NodeId origin = tensors_.origin(node);
  const std::span<const LayoutChoice> accepted = layouts_of(origin);
  if (accepted.empty()) return 0;
  const Layout& layout = tensors_.site(tensors_.site_of(node)).operation.node.layout;
  const auto found = std::ranges::find(accepted, layout, &LayoutChoice::layout);
  if (found != accepted.end()) return found->price;
  return index(origin) < imported_.sources.size() ? 0 : std::numeric_limits<double>::infinity();
}

rewrite::RunOptions GraphOptimizer::run_options() const {
  const Options& options = job_.options;
  rewrite::RunOptions run{
      .limits = {.nodes = options.limits.nodes,
                 .seconds = std::max(0.0, options.limits.seconds - job_.seconds()),
                 .memory_bytes = options.limits.memory_bytes},
      .threads = options.threads,
      .time_rules = options.time_rules};
  if (options.progress) {
    run.progress = [this](const rewrite::Progress& progress) {
      job_.show_progress(progress.nodes);
      return true;
    };
  }
  return run;
}

void GraphOptimizer::saturate(const std::function<bool(GraphOptimizer&)>& watch) {
  Report& report = job_.report;
  rewrite::RunResult result{rewrite::Stop::IterationLimit};
  while (result.stop == rewrite::Stop::IterationLimit) {
    result = watch && watch(*this) ? runner_.step(tensors_.graph(), run_options())
                                   : runner_.run(tensors_.graph(), run_options());
    report.iterations += result.iterations;
  }
  if (result.stop != rewrite::Stop::Saturated) {
    job_.stop(name(result.stop));
    if (const auto* rule = runner_.fastest_growing()) report.fastest_growing_rule = rule->name;
  }
  for (const std::string& cap : planner_.caps_reached()) job_.stop(cap);
  report.nodes += tensors_.graph().node_count();
  report.classes += tensors_.graph().class_count();
  for (std::size_t k = 0; k < runner_.rules().size(); ++k) {
    const std::string& rule = runner_.rules()[k].name;
    auto row = std::ranges::find(report.rules, rule, &RuleReport::name);
    if (row == report.rules.end()) row = report.rules.insert(row, {rule});
    row->matches += runner_.profile()[k].matches;
    row->new_nodes += runner_.profile()[k].new_nodes;
    row->seconds += runner_.profile()[k].seconds;
  }
}

void GraphOptimizer::optimize_bodies() {
  // A node's index changes with the Transposes around a body, but its place among these does not.
  std::map<NodeId, std::size_t> places;
  for (std::size_t k = 0; k < graph_.nodes.size(); ++k) {
    if (!graph_.nodes[k].bodies.empty()) places.emplace(imported_.nodes[k], places.size());
  }
  if (places.empty()) return;
  const egraph::EGraph& graph = tensors_.graph();
  for (const NodeId node : graph.nodes()) {
    if (tensors_.site_of(node) == rules::kNoSite) continue;
    const std::uint32_t instance = tensors_.site(tensors_.site_of(node)).operation.instance;
    std::vector<Body>& bodies = tensors_.bodies(instance);
    if (bodies.empty() || !finished_bodies_.insert(instance).second) continue;
    auto operands = graph.children(node);
    for (auto body = bodies.rbegin(); body != bodies.rend(); ++body) {
      std::vector<TensorPtr> captured;
      for (const rules::ClassId operand : operands.last(body->captured.size())) {
        captured.push_back(tensors_.stored_data(operand));
      }
      operands = operands.first(operands.size() - captured.size());
      const std::size_t place = places.at(tensors_.origin(node));
      optimize_body(body->graph, fmt::format("{}{}.{}/", place_, place, bodies.rend() - body),
                    captured);
    }
  }
}

void GraphOptimizer::optimize_body(Graph& body, const std::string& place,
                                   std::span<const TensorPtr> captured) {
  const std::string key = place + ":" + orders_key(body);
  auto known = body_cache_->find(key);
  if (known == body_cache_->end()) {
    if (job_.is_out_of_time()) return;
    GraphOptimizer inner(job_, body, opsets_, captured);
    inner.body_cache_ = body_cache_;
    inner.place_ = place;
    inner.saturate();
    known = body_cache_->emplace(key, inner.extract()).first;
  }
  body = known->second;
}

Selection GraphOptimizer::select(std::span<const Boundary> free) {
  optimize_bodies();
  CostModel costs(tensors_, graph_, imported_, job_.backend, job_.prices, job_.report.objective,
                  [this](NodeId node) { return layout_price(node); });
  return {tensors_, graph_, imported_, job_.backend, std::move(costs), free};
}

extract::Solution GraphOptimizer::solve(const Selection& selection) {
  const SearchLimits& limits = job_.options.limits;
  extract::Solution solution = extract::solve(
      selection.problem(), {std::max(0.0, limits.seconds - job_.seconds()), limits.steps,
                            [this] { job_.show_progress(tensors_.graph().node_count()); }});
  if (!solution.feasible) throw InternalError("the e-graph has lost the input graph");
  if (!solution.optimal) job_.stop(solution.stopped_by);
  return solution;
}

Graph GraphOptimizer::extract() {
  if (job_.check) job_.check(*this);
  // A tensor of which only a size is read must still be computed. That is rare, so it is found out
  // by trying.
  for (std::set<Symbol> kept;;) {
    // The problem is freed before the graph is built.
    auto [selected, speller] = [&] {
      Selection selection = select();
      const extract::Solution solution = solve(selection);
      lower_bound_ = solution.lower_bound[kFirstMeasure];
      return std::pair{selection.selected(solution), std::move(selection.speller())};
    }();
    choice_ = selected.choice;
    try {
      return rules::emit_graph(tensors_, graph_, imported_, selected, speller, emitted_);
    } catch (const rules::UnreadableSize& missing) {
      const auto birth = imported_.births.find(missing.symbol);
      if (birth == imported_.births.end() || !kept.insert(missing.symbol).second) {
        job_.stop("sizes");
        emitted_ = {std::vector(graph_.nodes.size(), true)};
        return graph_;
      }
      imported_.roots.push_back(imported_.classes[birth->second]);
    }
  }
}

}  // namespace untwist
