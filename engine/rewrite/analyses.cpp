#include "engine/rewrite/analyses.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/rewrite/evaluator.hpp"

namespace untwist::rewrite {
namespace {

/// A value that goes on changing, as a count does around a cycle, would hold up rebuild() for ever.
constexpr std::uint32_t kMostUpdates = 10'000;

std::string leaf_name(Value value) {
  if (value.kind() == Kind::Bool) return value.as_bool() ? "true" : "false";
  return std::to_string(value.as_int());
}

std::optional<Value> joined(const DeclaredAnalysis& analysis, std::optional<Value> a,
                            std::optional<Value> b) {
  if (!a || !b || a == b) return a ? a : b;
  if (analysis.join == DeclaredAnalysis::Join::Same) {
    throw egraph::Contradiction(fmt::format("it makes a term whose '{}' is {} equal to one with {}",
                                            analysis.name, leaf_name(*a), leaf_name(*b)));
  }
  return (a->as_int() < b->as_int()) == (analysis.join == DeclaredAnalysis::Join::Least) ? a : b;
}

/// Fills in the match, if the node fits the pattern of a case.
bool bind_node(const EGraph& graph, NodeId node, const Pattern& pattern, Match& match) {
  const auto [op, attr] = graph.head(node);
  const std::span<const ClassId> children = graph.children(node);
  const bool has_run = std::ranges::count(pattern.children, Pattern::Form::Run, &Pattern::form) > 0;
  const std::size_t fixed = pattern.children.size() - (has_run ? 1 : 0);
  if (pattern.op.value_or(op) != op || pattern.attribute.value_or(attr) != attr ||
      (has_run ? children.size() < fixed : children.size() != fixed) ||
      (pattern.family != nullptr && !(*pattern.family)(op))) {
    return false;
  }
  if (pattern.node_variable != kNoVariable) match.values[pattern.node_variable] = node;
  if (pattern.attribute_variable != kNoVariable) match.values[pattern.attribute_variable] = attr;
  std::uint32_t at = 0;
  for (const Pattern& child : pattern.children) {
    if (child.form != Pattern::Form::Run) {
      match.values[child.variable] = children[at++];
      continue;
    }
    match.values[child.variable] = node;
    match.runs[child.variable] = {node, at, static_cast<std::uint32_t>(children.size() - fixed)};
    at += match.runs[child.variable].count;
  }
  return true;
}

}  // namespace

Analyses::Analyses(Language& language, EGraph& graph)
    : language_(language),
      graph_(graph),
      cells_(language.analyses().size(), std::vector<Cell>(graph.class_id_count())),
      evaluator_(std::make_unique<Evaluator>()) {
  graph.set_analysis(this);
}

Analyses::~Analyses() = default;

void Analyses::refresh() {
  cells_.resize(language_.analyses().size());
  for (std::vector<Cell>& column : cells_) column.resize(graph_.class_id_count());
  graph_.reanalyse();
  graph_.rebuild();
}

std::optional<Value> Analyses::value(std::string_view name, ClassId id) const {
  for (std::size_t k = 0; k < language_.analyses().size(); ++k) {
    if (language_.analyses()[k]->name == name) return value(k, id);
  }
  throw UsageError(fmt::format("the language has no analysis '{}'", name));
}

std::optional<Value> Analyses::value(std::size_t analysis, ClassId id) const {
  if (analysis >= cells_.size()) throw UsageError("refresh the analyses after declaring one");
  return cells_[analysis][index(graph_.find(id))].value;
}

std::optional<Value> Analyses::value_of(const DeclaredAnalysis& analysis, NodeId node) {
  for (const auto& [query, action] : analysis.cases) {
    match_.query = &query;
    match_.values.resize(action->variable_count);
    match_.runs.resize(query.variables.size());
    if (!bind_node(graph_, node, query.pattern, match_)) continue;
    if (const auto found = evaluator_->result_of(graph_, *action, match_)) return found;
  }
  return std::nullopt;
}

void Analyses::make(const EGraph&, NodeId node, ClassId) {
  for (std::vector<Cell>& column : cells_) column.emplace_back();
  for (std::size_t k = 0; k < cells_.size(); ++k) {
    cells_[k].back().value = value_of(*language_.analyses()[k], node);
  }
}

Analyses::Merged Analyses::merge(const EGraph&, ClassId into, ClassId from) {
  const auto both = [&](std::size_t k) {
    return joined(*language_.analyses()[k], cells_[k][index(into)].value,
                  cells_[k][index(from)].value);
  };
  // Nothing changes until all have agreed.
  Merged merged;
  for (std::size_t k = 0; k < cells_.size(); ++k) {
    merged.into_changed |= both(k) != cells_[k][index(into)].value;
    merged.from_changed |= both(k) != cells_[k][index(from)].value;
  }
  for (std::size_t k = 0; k < cells_.size(); ++k) cells_[k][index(into)].value = both(k);
  return merged;
}

bool Analyses::update(const EGraph&, NodeId node, ClassId owner) {
  bool changed = false;
  for (std::size_t k = 0; k < cells_.size(); ++k) {
    const DeclaredAnalysis& analysis = *language_.analyses()[k];
    Cell& cell = cells_[k][index(graph_.find(owner))];
    const std::optional<Value> now = joined(analysis, cell.value, value_of(analysis, node));
    if (now == cell.value) continue;
    if (++cell.updates > kMostUpdates) {
      throw InputError(fmt::format(
          "the analysis '{}' does not settle: a class that holds '{}' has had {} values",
          analysis.name, language_.op(graph_.op(node)).name, kMostUpdates));
    }
    cell.value = now;
    changed = true;
  }
  return changed;
}

void Analyses::modify(EGraph&, ClassId id) {
  for (std::size_t k = 0; k < cells_.size(); ++k) {
    const DeclaredAnalysis& analysis = *language_.analyses()[k];
    if (const auto known = value(k, id); known && analysis.folds) fold(analysis, id, *known);
  }
}

void Analyses::fold(const DeclaredAnalysis& analysis, ClassId id, Value value) {
  const std::string name = leaf_name(value);
  const std::optional<OpId> known = language_.find_op(name);
  const egraph::Added leaf = graph_.add({known ? *known : language_.add_op({name})});
  if (!leaf) return;
  egraph::History* history = graph_.history();
  if (history != nullptr) history->set_cause({history->rule_id("fold " + analysis.name)});
  graph_.merge(id, leaf.id);
  if (history != nullptr) history->set_cause({});
  if (!analysis.prunes) return;
  for (const NodeId node : graph_.nodes(id)) {
    if (!graph_.children(node).empty()) graph_.subsume(node);
  }
}

}  // namespace untwist::rewrite
