#include "engine/rewrite/tracer.hpp"

#include <algorithm>

namespace untwist::rewrite {

using egraph::kNoTerm;
using egraph::TermId;

Tracer::Tracer(EGraph& graph, const Rule& rule, Match& match, const std::uint32_t* nodes)
    : graph_(graph), history_(*graph.history()), match_(match), next_node_(nodes) {
  const TermId matched = instantiate(rule.left.pattern);
  for (const Pattern& other : rule.left.others) instantiate(other);
  root_ = with_term(match.root, matched);
  history_.set_cause({history_.rule_id(rule.name), rule.reversed, matched});
}

Value Tracer::with_term(Value value, TermId term) {
  value.term_ = index(term);
  return value;
}

TermId Tracer::term_of(Value value) const {
  if (TermId{value.term_} != kNoTerm) return TermId{value.term_};
  if (value.kind() == Kind::Node) return history_.term_of(value.as_node());
  return history_.spelling(graph_.find(value.as_class()));
}

// A variable that occurs twice keeps its first term.
TermId Tracer::bind(VariableId variable, TermId term) {
  if (variable == kNoVariable) return term;
  Value& value = match_.values[variable];
  if (TermId{value.term_} == kNoTerm) value = with_term(value, term);
  return TermId{value.term_};
}

// Variables take their terms from the matched nodes, which spares the proof many congruences.
TermId Tracer::instantiate(const Pattern& pattern) {
  const NodeId node{*next_node_++};
  const std::span<const TermId> own = history_.children(history_.term_of(node));
  std::vector children(own.begin(), own.end());
  std::size_t position = 0;
  for (const Pattern& child : pattern.children) {
    if (child.form == Pattern::Form::Run) {
      position += match_.runs[child.variable].count;
      continue;
    }
    TermId& term = children[position++];
    term = child.form == Pattern::Form::Node ? instantiate(child) : bind(child.variable, term);
  }
  const TermId term = history_.instance(node, graph_.head(node), children);
  // For functions that read the node's children from the graph.
  for (std::size_t i = 0; i < children.size(); ++i) {
    history_.choose_spelling(graph_.find(graph_.children(node)[i]), children[i]);
  }
  history_.choose_spelling(graph_.class_of(node), term);
  for (const Pattern& child : pattern.children) {
    if (child.form == Pattern::Form::Run) bind(child.variable, term);
  }
  bind(pattern.node_variable, term);
  bind(pattern.variable, term);
  return term;
}

Value Tracer::child(ClassId id, Value node, std::uint32_t position) const {
  return with_term(id, history_.children(term_of(node))[position]);
}

Value Tracer::built(const egraph::Added& added, Arguments children) {
  std::vector<TermId> terms;
  terms.reserve(children.size());
  for (const Value& child : children) terms.push_back(term_of(child));
  return with_term(added.id, history_.instance(added.node, graph_.head(added.node), terms));
}

// A class has one spelling at a time, but a match may hold several terms of it. So a function that
// picks a node's child, or builds a node from its arguments, is given the terms that it meant.
Value Tracer::result(Value value, Arguments arguments) {
  if (value.kind() != Kind::Class) return value;
  const auto owner = [&](TermId each) { return graph_.class_of(history_.node(each)); };
  const TermId term = term_of(value);
  if (arguments.size() == 2 && arguments[0].kind() == Kind::Node &&
      arguments[1].kind() == Kind::Int) {
    const std::span<const TermId> children = history_.children(term_of(arguments[0]));
    const auto k = static_cast<std::size_t>(arguments[1].as_int());
    if (k < children.size() && owner(children[k]) == owner(term)) {
      return with_term(value, children[k]);
    }
  }
  std::vector<TermId> given;
  for (const Value& argument : arguments) {
    if (argument.kind() == Kind::Class) given.push_back(term_of(argument));
  }
  if (given.size() < 2 || std::ranges::count(given, term) > 0 ||
      !std::ranges::equal(given, history_.children(term), {}, owner, owner)) {
    return with_term(value, term);
  }
  return with_term(value, history_.instance(history_.node(term), history_.head(term), given));
}

void Tracer::spell(Value value) {
  if (value.kind() != Kind::Class) return;
  history_.choose_spelling(graph_.find(value.as_class()), term_of(value));
}

}  // namespace untwist::rewrite
