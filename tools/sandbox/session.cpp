#include "tools/sandbox/session.hpp"

#include <algorithm>

#include "engine/formats/model_file.hpp"
#include "tools/commands/optimize_options.hpp"

namespace untwist::sandbox {
namespace {

constexpr std::uint64_t kDefaultNodeLimit = 1'000'000;

/// The word of a rule file's first statement; empty if it has none.
std::string first_statement(const Source& source) {
  Line line(source.name(), 1, source.text());
  if (line.peek() == "untwist-rules") {
    line.take();
    line.take();
  }
  return std::string(line.peek());
}

/// The options, with each op that `cost` has named at that cost. Any other op has the backend's
/// cost or, if the backend has none, 1. `backend` must outlive them.
Options with_costs(const State& state, const BackendSpec& backend) {
  Options options = *state.options;
  if (state.costs.empty()) return options;
  options.objective = Objective::time;
  options.costs = [costs = state.costs, prices = Prices(backend)](const NodeView& view) {
    const auto found = costs.find(qualified_name(view.domain, view.op));
    return found != costs.end() ? found->second : prices.has_times() ? prices.of(view).time : 1;
  };
  return options;
}

}  // namespace

std::vector<Source> State::files() const {
  std::vector<Source> all = options->rules.value_or(std::vector<Source>());
  all.insert(all.end(), options->extra_rules.begin(), options->extra_rules.end());
  return all;
}

bool State::has_own_language() const {
  std::string first;
  for (const Source& file : files()) {
    if (first.empty()) first = first_statement(file);
  }
  const auto typed = std::ranges::find(actions, Action::Kind::declare, &Action::kind);
  if (first.empty() && !model && typed != actions.end()) {
    first = first_statement(typed->line.source());
  }
  return first == "op" || first == "open";
}

void State::restart() {
  std::erase_if(actions, [](const Action& action) {
    return action.is_question() || action.kind == Action::Kind::run || action.has_terms();
  });
}

/// The members that are set depend on the language.
struct Session::World {
  explicit World(const State& state, bool records_history = false)
      : loaded(state.backend),
        backend(loaded),
        options(std::make_shared<Options>(with_costs(state, *state.backend))) {
    if (state.has_own_language()) {
      if (records_history) graph.record_history();
      start_own_language(state);
    } else {
      if (state.model) model = *state.model;
      backend = std::make_shared<BackendSpec>(fitted_to(model, *backend));
      job.emplace(*backend, *options, model.symbols);
      job->record_history = records_history;
      prepare(*job, model);
      optimizer.emplace(*job, model.graph, model.opsets);
      bench.emplace(*optimizer, options->limits);
    }
    if (state.has_step_limit) bench->set_steps(options->limits.steps);
    for (const Action& action : state.actions) bench->apply(action);
  }

  void start_own_language(const State& state) {
    for (const Source& file : state.files()) {
      for (rewrite::Rule& rule : parse_rules(language, file)) runner.add_rule(std::move(rule));
    }
    bench.emplace(graph, language, runner, options->limits);
    bench->set_costs(state.costs);
    if (state.terms) bench->roots() = add_terms(graph, language, *state.terms);
    graph.rebuild();
  }

  /// As it was loaded, and as it is fitted to the model.
  std::shared_ptr<const BackendSpec> loaded, backend;
  std::shared_ptr<const Options> options;

  Model model;
  std::optional<Job> job;
  std::optional<GraphOptimizer> optimizer;

  rewrite::Language language;
  egraph::EGraph graph;
  rewrite::Runner runner;

  std::optional<Workbench> bench;
};

Session::Session(const cli::Arguments& arguments, OnRead on_read)
    : arguments_(arguments), on_read_(std::move(on_read)) {
  state_.path = arguments.text("GRAPH");
  state_.backend_name = cli::backend_name(arguments, {});
  load_all(state_);
  bench();
}

Session::~Session() = default;

Workbench& Session::bench() {
  if (!world_) world_ = std::make_unique<World>(state_);
  return *world_->bench;
}

Effect Session::apply(const Action& action) {
  try {
    Action kept = portable(action);
    Effect effect = bench().apply(action);
    // A question is no step to undo, but the nodes that it added must come back in a replay.
    if (!action.is_question()) history_.emplace_back(state_.actions.size());
    state_.actions.push_back(std::move(kept));
    return effect;
  } catch (...) {
    world_.reset();
    throw;
  }
}

Action Session::portable(Action action) {
  if (action.has_terms() && bench().tensors() == nullptr)
    action.spelt_out = bench().spelt_out(action.line);
  return action;
}

void Session::replay(const Line& line, const std::function<void(Workbench&, const Effect&)>& ask) {
  const Action question = portable({Action::Kind::mention, line});
  World copy(state_, true);
  ask(*copy.bench, copy.bench->apply(question));
}

void Session::change(State next) {
  world_ = std::make_unique<World>(next);
  history_.emplace_back(std::exchange(state_, std::move(next)));
}

bool Session::undo() {
  if (history_.empty()) return false;
  if (const auto* count = std::get_if<std::size_t>(&history_.back())) {
    state_.actions.erase(state_.actions.begin() + *count, state_.actions.end());
  } else {
    state_ = std::get<State>(std::move(history_.back()));
  }
  history_.pop_back();
  world_.reset();
  return true;
}

Source Session::read(const std::string& path) {
  on_read_(path);
  return Source::read(path);
}

void Session::load(State& state, const std::string& path) {
  on_read_(path);
  if (state.has_own_language()) {
    state.terms = std::make_shared<Source>(Source::read(path));
    state.model.reset();
  } else {
    const std::string usual = default_backend(state.model ? *state.model : Model{});
    state.model = std::make_shared<Model>(load_model(path));
    if (state.backend_name == usual)
      load_backend(state, cli::backend_name(arguments_, *state.model));
    state.terms.reset();
  }
  state.path = path;
}

void Session::load_backend(State& state, const std::string& name) {
  if (std::ranges::count(shipped_backends(), name) == 0) on_read_(name);
  state.backend = std::make_shared<BackendSpec>(BackendSpec::load(name));
  state.backend_name = name;
}

void Session::load_all(State& state) {
  for (const char* option : {"--rules", "--extra-rules", "--ops"}) {
    for (const std::string& path : arguments_.list(option)) on_read_(path);
  }
  Options options = cli::optimize_options(arguments_);
  if (!arguments_.has("--node-limit")) options.limits.nodes = kDefaultNodeLimit;
  state.has_step_limit = arguments_.has("--step-limit");
  state.options = std::make_shared<Options>(std::move(options));
  load_backend(state, state.backend_name);
  if (!state.path.empty()) load(state, state.path);
}

Session::Extracted Session::extract(const BackendSpec* other) const {
  Extracted result{*state_.model};
  Watcher watcher;
  watcher.iteration = [&](GraphOptimizer& optimizer) {
    Workbench bench(optimizer, state_.options->limits);
    for (const Action& action : state_.actions) {
      // A term may name a class that only the present backend's e-graph has.
      if (other == nullptr || !(action.is_question() || action.has_terms())) bench.apply(action);
    }
    result.saturated = bench.is_saturated();
    for (const rewrite::Rule& rule : optimizer.runner().rules()) {
      optimizer.runner().set_enabled(rule.name, false);
    }
    return false;
  };
  const BackendSpec& backend = other != nullptr ? *other : *state_.backend;
  result.report = optimize(result.model, backend, with_costs(state_, backend), watcher);
  return result;
}

}  // namespace untwist::sandbox
