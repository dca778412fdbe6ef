#include "engine/rewrite/runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/rewrite/evaluator.hpp"
#include "engine/rewrite/finder.hpp"
#include "engine/rewrite/stopwatch.hpp"
#include "engine/support/parallel.hpp"

namespace untwist::rewrite {
namespace {

using egraph::Internals;

/// The line of a false rule that has its arrow, with a caret and what to do about it.
std::string point_at_arrow(const Rule& rule) {
  const std::size_t arrow = std::min(rule.text.rfind("=>"), rule.text.size());
  const std::size_t begin = rule.text.rfind('\n', arrow) + 1;
  std::string line = rule.text.substr(begin, rule.text.find('\n', arrow) - begin);
  std::ranges::replace(line, '\t', ' ');
  return fmt::format("  {}\n  {:{}}^ correct a side, or rule this case out with 'if'", line, "",
                     arrow - begin);
}

/// Thrown to leave an iteration.
struct Interrupted {
  Stop stop;
};

}  // namespace

class Runner::State {
 public:
  void add_rule(Rule rule);
  bool set_enabled(std::string_view name, bool enabled);
  RunResult run(EGraph& graph, const RunOptions& options);
  void rematch() { graph_ = nullptr; }

  std::vector<Rule> rules;
  std::vector<CompiledRule> compiled;
  std::vector<RuleProfile> profile;

 private:
  Stop iterate_until_stop();
  void update_index();
  void find_matches();
  bool hasten_schedules();
  static bool meets_conditions(CompiledRule& rule, const std::uint32_t* row);
  void apply_matches();
  std::size_t apply_recipes(std::size_t first);
  void apply_recipe(std::size_t rule, Need need);
  void apply_batches(std::size_t rule, Need need, const std::uint32_t* rows, std::size_t total);
  void apply_rule(std::size_t rule);
  void apply_each(std::size_t rule);
  void retry_waiting();
  std::optional<bool> apply_observed(std::size_t rule, const std::uint32_t* row);
  void rebuild();
  void check_nodes() const;
  void check_time_and_memory() { check_time_and_memory(pending_bytes(compiled)); }
  void check_time_and_memory(std::size_t match_bytes);
  double* timer(std::size_t rule) {
    return options_->time_rules ? &profile[rule].seconds : nullptr;
  }

  MatchIndex index_;
  Finder finder_{[this](std::size_t bytes) { check_time_and_memory(bytes); }};
  Evaluator evaluator_;
  Rows scratch_;
  /// The graph that the index describes.
  EGraph* graph_ = nullptr;

  /// Whether any rule's schedule holds matches.
  bool is_holding_ = false;

  // The run in progress.
  const RunOptions* options_ = nullptr;
  Clock::time_point start_;
  double next_progress_ = 0;
  std::uint64_t iterations_ = 0;
  /// Whether recipes and scripts may be used: nobody needs to see each match or each node.
  bool unobserved_ = false;
  /// Whether the graph may be rebuilt between the rows that are being applied.
  bool may_rebuild_ = false;
  std::size_t unchecked_rows_ = 0;
  /// The rules that merged in this iteration, which are the suspects if rebuilding fails.
  std::vector<std::size_t> merged_rules_;
};

void Runner::State::add_rule(Rule rule) {
  if (!rule.action) throw UsageError(fmt::format("rule '{}' has no action", rule.name));
  CompiledRule ready{.recipe = Recipe::compile(rule), .script = Script::compile(rule)};
  ready.program = compile(rule.left, !ready.recipe, index_, demand_of(*rule.action));
  ready.may_wait = looks_beyond_match(*rule.action);
  for (const Pattern* node : rule.left.nodes()) {
    if (node->condition) ready.conditional.push_back(*node);
  }
  ready.match.values.resize(rule.action->variable_count);
  ready.match.runs.resize(rule.left.variables.size());
  compiled.push_back(std::move(ready));
  rules.push_back(std::move(rule));
  profile.emplace_back();
  rematch();
}

bool Runner::State::set_enabled(std::string_view name, bool enabled) {
  bool found = false;
  for (std::size_t rule = 0; rule < rules.size(); ++rule) {
    if (rules[rule].name != name) continue;
    found = true;
    if (enabled && !compiled[rule].enabled) rematch();
    compiled[rule].enabled = enabled;
  }
  return found;
}

RunResult Runner::State::run(EGraph& graph, const RunOptions& options) {
  options_ = &options;
  start_ = Clock::now();
  next_progress_ = options.progress_seconds;
  iterations_ = 0;
  const bool unobserved = !options.observer && !options.dry_run && graph.history() == nullptr;
  // Rows that were sifted for a recipe are of no use to an observer.
  if (std::exchange(unobserved_, unobserved) != unobserved && is_holding_) rematch();
  graph.rebuild();
  if (graph_ != &graph) Internals::changes(graph).forget();
  graph_ = &graph;

  Stop stop = Stop::Saturated;
  try {
    stop = iterate_until_stop();
    if (options.dry_run) rematch();
  } catch (const Interrupted& interrupted) {
    stop = interrupted.stop;
    // Some matches were not applied, and the changes that led to them are forgotten.
    Internals::changes(graph).forget();
    rebuild();
  } catch (...) {
    rematch();
    throw;
  }
  return {stop, iterations_, seconds_since(start_)};
}

Stop Runner::State::iterate_until_stop() {
  while (!options_->goal || !options_->goal(*graph_)) {
    if (iterations_ == options_->limits.iterations) return Stop::IterationLimit;
    merged_rules_.clear();
    unchecked_rows_ = 0;
    check_nodes();
    check_time_and_memory(0);
    update_index();
    find_matches();
    Internals::changes(*graph_).catch_up(this, graph_->node_id_count());

    const std::pair before{graph_->node_id_count(), graph_->class_count()};
    const auto is_quiet = [&] {
      return before == std::pair{graph_->node_id_count(), graph_->class_count()};
    };
    apply_matches();
    rebuild();
    if (is_quiet()) retry_waiting();
    ++iterations_;
    if (is_quiet() && !hasten_schedules()) return Stop::Saturated;
  }
  return Stop::Goal;
}

void Runner::State::find_matches() {
  const bool is_scheduled = options_->back_off || is_holding_;
  const std::vector<RuleProfile> before = is_scheduled ? profile : std::vector<RuleProfile>();
  for (CompiledRule& rule : compiled) rule.pending.clear();
  finder_.find(
      {*graph_, index_, compiled, profile, unobserved_, options_->time_rules, options_->threads});
  is_holding_ = false;
  for (std::size_t k = 0; k < before.size(); ++k) {
    CompiledRule& rule = compiled[k];
    if (!rule.enabled) rule.schedule.forget();
    rule.schedule.admit(options_->back_off, profile[k].matches - before[k].matches, rule.pending);
    is_holding_ |= rule.schedule.is_holding();
  }
}

// With nothing else to do, the rule that is next to return does so at once. False if none sits out.
bool Runner::State::hasten_schedules() {
  std::uint64_t least = kUnlimited;
  for (const CompiledRule& rule : compiled) {
    if (rule.schedule.is_holding()) least = std::min(least, rule.schedule.wait());
  }
  for (CompiledRule& rule : compiled) rule.schedule.hasten(least);
  return is_holding_;
}

void Runner::State::update_index() {
  egraph::ChangeLog& log = Internals::changes(*graph_);
  if (log.reader() != this) {
    log.forget();
    index_.start(*graph_);
    for (CompiledRule& rule : compiled) {  // Every match is found anew.
      rule.waiting.clear();
      rule.schedule.forget();
    }
  } else {
    index_.update(*graph_);
  }
}

void Runner::State::retry_waiting() {
  for (std::size_t rule = 0; rule < rules.size(); ++rule) {
    CompiledRule& current = compiled[rule];
    if (current.waiting.empty() || !current.enabled) continue;
    current.pending.clear();
    for (const std::uint32_t word : std::exchange(current.waiting, {})) {
      current.pending[Need::All].push_back(word);
    }
    apply_rule(rule);
  }
  rebuild();
}

void Runner::State::apply_matches() {
  const bool may_batch = unobserved_ && graph_->analysis() == nullptr;
  for (std::size_t rule = 0; rule < rules.size();) {
    if (compiled[rule].pending.empty()) {
      ++rule;
    } else if (may_batch && compiled[rule].recipe) {
      rule = apply_recipes(rule);
    } else {
      apply_rule(rule++);
    }
  }
}

// Recipes cannot tell in which order they are applied, so a run of them goes by need. Returns the
// rule after the run.
std::size_t Runner::State::apply_recipes(std::size_t first) {
  std::size_t end = first;
  while (end < rules.size() && (compiled[end].recipe || compiled[end].pending.empty())) ++end;
  const bool is_large = graph_->node_id_count() > Recipe::kLargestCached;
  // Rebuilding early finds the nodes to repair still in the cache, and spares later matches from
  // making their doubles. Only recipes are indifferent to it: other rules name nodes.
  may_rebuild_ = end == rules.size();
  for (const Need need : kNeeds) {
    if (need != Need::All && !is_large) continue;
    for (std::size_t rule = first; rule < end; ++rule) {
      if (!compiled[rule].pending[need].empty()) apply_recipe(rule, need);
    }
  }
  return end;
}

// Many rows go in slabs, whose parts are condensed side by side just before they are applied.
void Runner::State::apply_recipe(std::size_t rule, Need need) {
  constexpr std::size_t kRowsInPart = 8192;
  constexpr std::size_t kPartsInSlab = 32;
  const Stopwatch stopwatch(timer(rule));
  const Recipe& recipe = *compiled[rule].recipe;
  Rows& rows = compiled[rule].pending[need];
  const std::size_t width = recipe.width(need);
  const std::size_t total = rows.size() / width;
  if (total < kRowsInPart || need == Need::Merge)
    return apply_batches(rule, need, rows.data(), total);
  for (std::size_t done = 0; done < total; done += kPartsInSlab * kRowsInPart) {
    if (may_rebuild_) graph_->rebuild();
    const std::size_t parts = std::min(kPartsInSlab, (total - done - 1) / kRowsInPart + 1);
    const auto first_of = [&](std::size_t part) { return done + part * kRowsInPart; };
    std::array<std::size_t, kPartsInSlab> kept{};
    in_parallel(options_->threads, parts, [&](std::size_t part) {
      const std::size_t count = std::min(kRowsInPart, total - first_of(part));
      kept[part] = recipe.condense(*graph_, need, &rows[first_of(part) * width], count);
    });
    for (std::size_t part = 0; part < parts; ++part) {
      apply_batches(rule, need, &rows[first_of(part) * width], kept[part]);
    }
  }
}

void Runner::State::apply_batches(std::size_t rule, Need need, const std::uint32_t* rows,
                                  std::size_t total) {
  constexpr std::size_t kRowsBetweenChecks = 8 * Recipe::kBatch;
  const Recipe& recipe = *compiled[rule].recipe;
  const std::size_t size = recipe.size(need);
  for (std::size_t done = 0; done < total;) {
    std::size_t count = std::min(Recipe::kBatch, total - done);
    const std::uint64_t room = options_->limits.nodes - graph_->node_count();
    if (count * size > room) count = std::max<std::size_t>(1, room / size);
    const std::size_t before = graph_->node_id_count();
    profile[rule].merges +=
        recipe.apply(*graph_, need, rows + done * recipe.width(need), count, scratch_);
    profile[rule].new_nodes += graph_->node_id_count() - before;
    done += count;
    check_nodes();
    unchecked_rows_ += count;
    if (unchecked_rows_ < kRowsBetweenChecks) continue;
    unchecked_rows_ = 0;
    // Merges make no nodes, and a node that waits is repaired once for many of them.
    if (may_rebuild_ && need != Need::Merge) graph_->rebuild();
    check_time_and_memory();
  }
}

void Runner::State::apply_rule(std::size_t rule) {
  const Stopwatch stopwatch(timer(rule));
  merged_rules_.push_back(rule);
  const std::uint64_t merges = profile[rule].merges;
  try {
    apply_each(rule);
  } catch (const egraph::Contradiction& contradiction) {
    graph_->rebuild();
    throw InputError(fmt::format("{}: rule '{}': {}\n{}", rules[rule].place, rules[rule].name,
                                 contradiction.what(), point_at_arrow(rules[rule])));
  }
  if (profile[rule].merges == merges) merged_rules_.pop_back();
}

void Runner::State::apply_each(std::size_t rule) {
  constexpr std::size_t kMatchesBetweenChecks = 32;
  CompiledRule& current = compiled[rule];
  current.match.query = &rules[rule].left;
  const std::size_t width = current.program.row_for(*graph_).size();
  Script* script = unobserved_ && current.script ? &*current.script : nullptr;
  RuleProfile& counts = profile[rule];
  std::size_t done = 0;
  const Rows& rows = current.pending[Need::All];
  for (const std::uint32_t* row = rows.begin(); row != rows.end(); row += width) {
    if (current.gate && !current.gate(ClassId{row[current.gated_word]})) continue;
    if (!current.conditional.empty() && !meets_conditions(current, row)) {
      counts.matches -= std::min<std::uint64_t>(counts.matches, 1);
      continue;
    }
    const std::size_t before = graph_->node_id_count();
    const std::optional<bool> merged = script != nullptr
                                           ? script->apply(*graph_, row, evaluator_, current.match)
                                           : apply_observed(rule, row);
    if (!merged && current.may_wait)
      current.waiting.insert(current.waiting.end(), row, row + width);
    counts.merges += merged.value_or(false) ? 1 : 0;
    counts.new_nodes += graph_->node_id_count() - before;
    check_nodes();
    if (++done % kMatchesBetweenChecks == 0) check_time_and_memory();
  }
}

bool Runner::State::meets_conditions(CompiledRule& rule, const std::uint32_t* row) {
  unpack(row, rule.match);
  return std::ranges::all_of(
      rule.conditional, [&](const Pattern& node) { return mismatch(node, rule.match).empty(); });
}

// Says whether it merged two classes. Nothing if the match is dropped.
std::optional<bool> Runner::State::apply_observed(std::size_t rule, const std::uint32_t* row) {
  CompiledRule& current = compiled[rule];
  unpack(row, current.match);
  std::optional<Tracer> tracer;
  if (graph_->history() != nullptr) {
    tracer.emplace(*graph_, rules[rule], current.match, row + current.program.row.size());
  }
  const std::size_t equalities =
      evaluator_.evaluate(*graph_, rules[rule], current.match, tracer ? &*tracer : nullptr);
  if (equalities == 0) return std::nullopt;
  bool merged = false;
  for (std::size_t k = 0; k < equalities; ++k) {
    const auto [left, right] = evaluator_.sides(k);
    if (options_->observer) {
      options_->observer(rules[rule], graph_->find(left), graph_->find(right));
    }
    merged |= !options_->dry_run && graph_->merge(left, right);
  }
  return merged;
}

void Runner::State::rebuild() {
  try {
    graph_->rebuild();
  } catch (const egraph::Contradiction& contradiction) {
    if (merged_rules_.empty()) throw;
    std::string suspects;
    for (const std::size_t rule : merged_rules_) {
      suspects += fmt::format("{}'{}'", suspects.empty() ? "" : " or ", rules[rule].name);
    }
    throw InputError(fmt::format("{}: following from rule {}: {}", rules[merged_rules_[0]].place,
                                 suspects, contradiction.what()));
  }
}

void Runner::State::check_nodes() const {
  if (graph_->node_count() > options_->limits.nodes) throw Interrupted{Stop::NodeLimit};
}

void Runner::State::check_time_and_memory(std::size_t match_bytes) {
  const Limits& limits = options_->limits;
  if (limits.memory_bytes != kUnlimited &&
      graph_->bytes() + index_.bytes() + match_bytes > limits.memory_bytes) {
    throw Interrupted{Stop::MemoryLimit};
  }
  if (std::isinf(limits.seconds) && !options_->progress) return;
  const double seconds = seconds_since(start_);
  if (seconds >= limits.seconds) throw Interrupted{Stop::TimeLimit};
  if (options_->progress && seconds >= next_progress_) {
    next_progress_ = seconds + options_->progress_seconds;
    if (!options_->progress({iterations_, graph_->node_count(), graph_->class_count(), seconds})) {
      throw Interrupted{Stop::Cancelled};
    }
  }
}

std::string_view name(Stop stop) {
  switch (stop) {
    case Stop::Saturated: return "saturated";
    case Stop::NodeLimit: return "nodes";
    case Stop::IterationLimit: return "iterations";
    case Stop::TimeLimit: return "time";
    case Stop::MemoryLimit: return "memory";
    case Stop::Goal: return "goal";
    case Stop::Cancelled: break;
  }
  return "cancelled";
}

Runner::Runner(std::vector<Rule> rules) : state_(std::make_unique<State>()) {
  for (Rule& rule : rules) add_rule(std::move(rule));
}
Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

void Runner::add_rule(Rule rule) { state_->add_rule(std::move(rule)); }
bool Runner::set_enabled(std::string_view name, bool enabled) {
  return state_->set_enabled(name, enabled);
}
bool Runner::is_enabled(std::size_t rule) const { return state_->compiled.at(rule).enabled; }
void Runner::set_gate(std::size_t rule, std::function<bool(ClassId)> admits) {
  const Rule& gated = state_->rules.at(rule);
  CompiledRule& compiled = state_->compiled[rule];
  compiled.gate = std::move(admits);
  const VariableId left = gated.action->left ? gated.action->left->variable : kNoVariable;
  if (left < gated.left.variables.size()) compiled.gated_word = column_of(gated.left, left);
}

void Runner::rematch() { state_->rematch(); }

RunResult Runner::run(EGraph& graph, const RunOptions& options) {
  return state_->run(graph, options);
}

RunResult Runner::step(EGraph& graph, RunOptions options) {
  options.limits.iterations = 1;
  return run(graph, options);
}

std::span<const Rule> Runner::rules() const { return state_->rules; }
std::span<const RuleProfile> Runner::profile() const { return state_->profile; }

const Rule* Runner::fastest_growing() const {
  const auto most = std::ranges::max_element(state_->profile, {}, &RuleProfile::new_nodes);
  if (most == state_->profile.end() || most->new_nodes == 0) return nullptr;
  return &state_->rules[most - state_->profile.begin()];
}

}  // namespace untwist::rewrite
