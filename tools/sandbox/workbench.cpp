#include "tools/sandbox/workbench.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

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
      optimizer_(&optimizer),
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
      printer_(graph, language) {
  refresh_analyses();
}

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
    case merge:
    case mention: read_terms(action, effect); break;
    case pattern: effect.query = read_pattern(action.line); break;
  }
  if (action.kind == merge) merge_terms(action.line, effect);
  if (action.kind == add) roots_.insert(roots_.end(), effect.terms.begin(), effect.terms.end());
  if (tensors_ != nullptr) tensors_->add_literal_twins();
  graph_.rebuild();
  // A twin says nothing that the e-graph did not know.
  const bool grew = action.kind != pattern && graph_.node_id_count() != nodes;
  if (grew || action.kind == declare || action.kind == enable || action.kind == merge)
    saturated_ = false;
  return effect;
}

void Workbench::read_rules(const Source& source) {
  for (rewrite::Rule& rule : rewrite::parse_rules(language_, source)) {
    runner_.add_rule(std::move(rule));
  }
  refresh_analyses();
}

void Workbench::refresh_analyses() {
  if (language_.analyses().empty() || tensors_ != nullptr) return;
  if (!analyses_) analyses_.emplace(language_, graph_);
  analyses_->refresh();
}

void Workbench::read_terms(const Action& action, Effect& effect) {
  const egraph::History* history = graph_.history();
  for (Line line = history != nullptr ? action.spelt_out.value_or(action.line) : action.line;
       !line.at_end();) {
    const ClassId id = effect.terms.emplace_back(read_term(*this, line));
    if (history != nullptr) effect.exact_terms.push_back(history->spelling(graph_.find(id)));
  }
}

void Workbench::merge_terms(const Line& line, const Effect& terms) {
  egraph::History* history = graph_.history();
  for (std::size_t k = 0; k < terms.exact_terms.size(); ++k) {
    history->choose_spelling(graph_.find(terms.terms[k]), terms.exact_terms[k]);
  }
  try {
    graph_.merge(terms.terms[0], terms.terms[1]);
    graph_.rebuild();
  } catch (const egraph::Contradiction& contradiction) {
    line.fail(line.peek(), contradiction.what());
  }
}

extract::Extraction Workbench::cheapest(
    const std::vector<ClassId>& roots,
    const std::function<bool(egraph::NodeId)>& is_ruled_out) const {
  const auto cost = [&](egraph::NodeId node) {
    if (is_ruled_out && is_ruled_out(node)) return std::numeric_limits<double>::infinity();
    const auto found = costs_.find(language_.op(graph_.op(node)).name);
    return found == costs_.end() ? 1.0 : found->second;
  };
  const std::uint64_t suited = std::min(SearchLimits().steps, extract::suited_steps(graph_));
  return extract::cheapest(graph_, roots, cost, {.steps = steps_.value_or(suited)});
}

std::string Workbench::describe(ClassId id) {
  constexpr std::size_t kLongest = 60;
  std::string label = labels()(id);
  if (!label.starts_with('%')) return label;
  if (tensors_ != nullptr) return printer_.node(oldest_node(graph_, id), labels());
  const std::string term = printer_.term(id);
  return term.size() > kLongest ? term.substr(0, term.rfind(' ', kLongest)) + " ..." : term;
}

std::string Workbench::type_of(ClassId id) const {
  std::string values;
  for (std::size_t k = 0; analyses_ && k < language_.analyses().size(); ++k) {
    const auto value = analyses_->value(k, id);
    if (!value) continue;
    values += fmt::format("{} {} = {}", values.empty() ? ":" : ",", language_.analyses()[k]->name,
                          value->kind() == rewrite::Kind::Int ? std::to_string(value->as_int())
                          : value->as_bool()                  ? "true"
                                                              : "false");
  }
  if (tensors_ == nullptr) return values;
  if (tensors_->facts(id).tuple != rules::kNoSite) return ": several results";
  const bool constant = tensors_->facts(id).constancy != rules::Constancy::live;
  return ": " + to_string(tensors_->type(id), tensors_->symbols()) + (constant ? ", constant" : "");
}

Line Workbench::spelt_out(Line line) {
  const Line whole = line;
  std::string text;
  bool has_class = false;
  while (!line.at_end()) {
    const std::string_view word = line.take();
    const auto id = word.starts_with('%') ? rewrite::parse_integer(word.substr(1)) : std::nullopt;
    const bool is_class = id && *id >= 0 && std::cmp_less(*id, graph_.class_id_count());
    if (id && !is_class) line.fail(word, fmt::format("there is no class {}", word));
    text +=
        (is_class ? printer_.term(ClassId{static_cast<std::uint32_t>(*id)}) : std::string(word)) +
        " ";
    has_class |= is_class;
  }
  return has_class ? Line(whole.source().name(), 1, text) : whole;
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
