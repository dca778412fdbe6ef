#include "tools/sandbox/workbench.hpp"

#include <fmt/core.h>

#include "engine/rewrite/pattern_parser.hpp"
#include "engine/support/error.hpp"

namespace untwist::sandbox {

using egraph::ClassId;

volatile std::sig_atomic_t interrupted = 0;

std::string counted(std::uint64_t count, std::string_view noun) {
  const bool hisses = noun.ends_with('s') || noun.ends_with("ch");
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : hisses ? "es" : "s");
}

Workbench::Workbench(GraphOptimizer& optimizer, const SearchLimits& limits)
    : graph_(optimizer.tensors().graph()),
      language_(optimizer.tensors().language()),
      runner_(optimizer.runner()),
      tensors_(&optimizer.tensors()),
      limits_{.nodes = limits.nodes, .memory_bytes = limits.memory_bytes},
      printer_(*tensors_, optimizer.graph(), optimizer.imported()) {
  const std::vector<ClassId>& classes = optimizer.imported().classes;
  for (ValueId value = 0; value < classes.size(); ++value) {
    const std::string& name = optimizer.graph().values[value].name;
    if (name.empty() || classes[value] == egraph::kNoClass) continue;
    if (names_.emplace(name, classes[value]).second) {
      ordered_names_.emplace_back(name, classes[value]);
    }
  }
}

Workbench::Workbench(egraph::EGraph& graph, rewrite::Language& language, rewrite::Runner& runner,
                     const SearchLimits& limits)
    : graph_(graph),
      language_(language),
      runner_(runner),
      limits_{.nodes = limits.nodes, .memory_bytes = limits.memory_bytes},
      printer_(graph, language) {}

Effect Workbench::apply(const Action& action) {
  using enum Action::Kind;
  Effect effect;
  const std::size_t nodes = graph_.node_id_count();
  switch (action.kind) {
    case declare: read_rules(action.line.source()); break;
    case enable:
    case disable:
      for (const auto& name : action.rules) runner_.set_enabled(name, action.kind == enable);
      break;
    case run: return {.run = run_rules(action.iterations)};
    case add:
    case mention:
      for (Line line = action.line; !line.at_end();) effect.terms.push_back(read_term(*this, line));
      break;
    case pattern: effect.query = read_pattern(action.line); break;
  }
  if (action.kind == add) roots_.insert(roots_.end(), effect.terms.begin(), effect.terms.end());
  if (tensors_ != nullptr) tensors_->add_literal_twins();
  graph_.rebuild();
  // A twin says nothing that the e-graph did not know.
  const bool grew = action.kind != pattern && graph_.node_id_count() != nodes;
  if (grew || action.kind == declare || action.kind == enable) saturated_ = false;
  return effect;
}

void Workbench::read_rules(const Source& source) {
  for (rewrite::Rule& rule : rewrite::parse_rules(language_, source)) {
    runner_.add_rule(std::move(rule));
  }
}

rewrite::RunResult Workbench::run_rules(std::uint64_t iterations) {
  rewrite::RunOptions options{.limits = limits_, .time_rules = true};
  options.limits.iterations = iterations;
  options.progress = [](const rewrite::Progress&) { return interrupted == 0; };
  const rewrite::RunResult result = runner_.run(graph_, options);
  // These two stop at a place that could not be found again.
  if (result.stop == rewrite::Stop::Cancelled || result.stop == rewrite::Stop::MemoryLimit) {
    throw InputError(fmt::format(
        "{} at {}{}. The run is undone.",
        result.stop == rewrite::Stop::Cancelled ? "interrupted" : "reached the limit on memory",
        size(), blame()));
  }
  saturated_ = result.stop == rewrite::Stop::Saturated;
  return result;
}

rewrite::Query Workbench::read_pattern(const Line& line) {
  rewrite::Reader reader(language_, line.source());
  reader.take();
  rewrite::Query query = rewrite::build_query(reader, rewrite::read_patterns(reader));
  if (!reader.at_end()) reader.fail_expected(reader.peek(), "the end of the pattern");
  return query;
}

std::function<std::string(ClassId)> Workbench::labels() const {
  std::map<ClassId, std::string_view> first;
  for (const auto& [name, id] : ordered_names_) first.emplace(graph_.find(id), name);
  return [this, first = std::move(first)](ClassId id) {
    const auto found = first.find(graph_.find(id));
    if (found != first.end()) return spelling(found->second);
    if (tensors_ == nullptr) {
      for (const egraph::NodeId node : graph_.nodes(id)) {
        if (graph_.children(node).empty()) return language_.op(graph_.op(node)).name;
      }
    }
    return fmt::format("%{}", index(graph_.find(id)));
  };
}

std::string Workbench::size() const {
  return counted(graph_.node_count(), "node") + " in " + counted(graph_.class_count(), "class");
}

std::string Workbench::blame() const {
  const rewrite::Rule* rule = runner_.fastest_growing();
  return rule == nullptr ? "" : fmt::format("; rule '{}' made the most nodes", rule->name);
}

}  // namespace untwist::sandbox
