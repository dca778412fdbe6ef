#include "tools/sandbox/why_not.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "engine/rewrite/syntax.hpp"

namespace untwist::sandbox {
namespace {

using egraph::ClassId;
using egraph::NodeId;
using rewrite::Expression;
using rewrite::Value;

/// Tells of the expressions of one rule, at one match.
class Inquiry {
 public:
  Inquiry(Workbench& bench, const rewrite::Rule& rule, const rewrite::Match& match)
      : bench_(bench), rule_(rule), match_(match) {}

  /// A condition that is false, down to the part that makes it so.
  std::string falsity(const Expression& e) const {
    for (const Expression& part : e.arguments) {
      if (e.form == Expression::Form::And && value_of(part) == Value::boolean(false)) {
        return falsity(part);
      }
    }
    std::vector<Value> values;
    for (const Expression& argument : e.arguments) {
      if (const auto value = value_of(argument)) values.push_back(*value);
    }
    return text(e) + " is false" + given(e, values);
  }

  std::string failure(const Expression& e, rewrite::Arguments arguments) const {
    if (e.form == Expression::Form::Repeat) return text(e) + " repeats runs of different lengths";
    rules::TensorEGraph* tensors = bench_.tensors();
    const std::string refusal = tensors == nullptr ? "" : tensors->take_refusal();
    if (!refusal.empty()) return text(e) + " is refused: " + refusal + given(e, arguments);
    if (e.form == Expression::Form::Build) return text(e) + " is ill-typed" + given(e, arguments);
    const bool is_plan = tensors != nullptr && e.type == tensors->plan_sort();
    return text(e) + " has no value" + given(e, arguments) +
           (is_plan ? "; a plan that has been used is not offered again" : "");
  }

 private:
  std::optional<Value> value_of(const Expression& e) const {
    if (e.form == Expression::Form::Repeat) return {};
    return rewrite::Evaluator().value_of(bench_.graph(), *rule_.action, match_, e);
  }

  /// As the rule has it, on one line.
  std::string text(const Expression& e) const {
    std::string line;
    for (const char c : rule_.text.substr(e.begin - rule_.offset, e.end - e.begin)) {
      if (static_cast<unsigned char>(c) > ' ' || !line.ends_with(' ')) line += c == '\n' ? ' ' : c;
    }
    return line;
  }

  /// ", where ?x = t: f32[2,3] and (rank ?y) = 2".
  std::string given(const Expression& e, rewrite::Arguments values) const {
    std::string all;
    for (std::size_t k = 0; values.size() == e.arguments.size() && k < values.size(); ++k) {
      const Expression& argument = e.arguments[k];
      if (argument.end <= argument.begin) continue;  // The parser made it.
      const std::string value = shown(values[k], argument.type);
      if (argument.form == Expression::Form::Constant || value.empty() || value == text(argument)) {
        continue;
      }
      all += fmt::format("{}{} = {}", all.empty() ? ", where " : " and ", text(argument), value);
    }
    return all;
  }

  std::string shown(Value value, rewrite::Type type) const {
    const rules::TensorEGraph* tensors = bench_.tensors();
    switch (type.kind) {
      case rewrite::Kind::Class:
        return bench_.describe(value.as_class()) + bench_.type_of(value.as_class());
      case rewrite::Kind::Node: return bench_.printer().head(bench_.graph().head(value.as_node()));
      case rewrite::Kind::Operator: return bench_.printer().head(value.as_operator());
      case rewrite::Kind::Int: return std::to_string(value.as_int());
      case rewrite::Kind::Float: return fmt::format("{}", value.as_float());
      case rewrite::Kind::Bool: return value.as_bool() ? "true" : "false";
      case rewrite::Kind::String: return rewrite::print_literal(std::string(value.as_string()));
      default: break;
    }
    if (tensors != nullptr && type == tensors->list_sort()) {
      return tensors->symbols().to_string(tensors->items(value));
    }
    const auto& print = bench_.language().sort(type).print;
    return print ? rewrite::print_literal(print(value.as_attr())) : "";
  }

  Workbench& bench_;
  const rewrite::Rule& rule_;
  const rewrite::Match& match_;
};

/// A match that the rule does not drop.
struct Applied {
  std::size_t line;
  /// The top of its right side. With none, that side is a class that was there.
  NodeId built;
  /// What the pattern's root matched.
  NodeId matched;
};

/// The rule's pattern, with a variable for the node at its root.
rewrite::Query with_root_node(rewrite::Query query) {
  if (query.pattern.node_variable != rewrite::kNoVariable) return query;
  query.pattern.node_variable = static_cast<rewrite::VariableId>(query.variables.size());
  query.variables.push_back({"_", rewrite::kNodeType});
  return query;
}

}  // namespace

std::string why_dropped(Workbench& bench, const rewrite::Rule& rule, const rewrite::Match& match,
                        const rewrite::Evaluator& evaluator) {
  const auto [at, is_false, arguments] = evaluator.drop();
  const Inquiry inquiry(bench, rule, match);
  if (at == nullptr) return "a run is too short";
  return is_false ? inquiry.falsity(*at) : inquiry.failure(*at, arguments);
}

std::string why_not(Workbench& bench, const rewrite::Rule& rule, std::optional<ClassId> at) {
  constexpr std::size_t kMostMatches = 100'000;
  constexpr std::size_t kMostTried = 2'000;
  constexpr std::size_t kMostLines = 20;
  egraph::EGraph& graph = bench.graph();
  const rewrite::Query query = with_root_node(rule.left);
  std::vector<rewrite::Match> matches = search(graph, query, kMostMatches);
  std::erase_if(matches, [&](const auto& match) { return at && match.root != graph.find(*at); });
  if (matches.empty()) return why_no_match(bench, rule.left, at) + "\n";

  const std::size_t total = matches.size();
  matches.resize(std::min(total, kMostTried));
  std::vector<std::string> lines;
  std::vector<Applied> applied;
  std::vector<std::pair<std::size_t, rewrite::Evaluator::Sides>> equalities;
  for (rewrite::Match& match : matches) {
    if (applied.size() == kMostLines) break;
    const NodeId matched = match.values[query.pattern.node_variable].as_node();
    const std::string place = "at " + bench.describe(match.root) + ": ";
    match.values.resize(std::max(match.values.size(), rule.action->variable_count));
    if (bench.tensors() != nullptr) bench.tensors()->take_refusal();
    rewrite::Evaluator evaluator;
    const std::size_t count = evaluator.evaluate(graph, rule, match, nullptr);
    if (count == 0) {
      // Matches that are dropped do not crowd out one that applies.
      if (lines.size() >= kMostLines) continue;
      lines.push_back(place + why_dropped(bench, rule, match, evaluator));
      continue;
    }
    std::string& line = lines.emplace_back(place);
    for (std::size_t k = 0; k < count; ++k) {
      equalities.emplace_back(lines.size() - 1, evaluator.sides(k));
    }
    const auto [left, right] = evaluator.sides(0);
    const bool is_built = rule.action->right.form != Expression::Form::Variable;
    const egraph::History& history = *graph.history();
    applied.push_back(
        {lines.size() - 1,
         is_built ? history.node(history.spelling(graph.find(right))) : egraph::kNoNode, matched});
    line += graph.find(left) == graph.find(right) ? "it has applied" : "it would apply in a step";
  }
  for (const auto& [line, sides] : equalities) {
    try {
      graph.merge(sides.left, sides.right);
    } catch (const egraph::Contradiction& contradiction) {
      lines[line] += fmt::format(", but {}", contradiction.what());
      std::erase_if(applied,
                    [at_line = line](const Applied& each) { return each.line == at_line; });
    }
  }
  graph.rebuild();
  const WhyChosen chosen = applied.empty() ? WhyChosen() : why_chosen(bench);
  for (const auto& [line, built, matched] : applied) {
    const bool is_wanted = built != egraph::kNoNode;
    lines[line] += chosen(graph.live(is_wanted ? built : matched), is_wanted);
  }
  std::string text;
  std::set<std::string> seen;
  for (const std::string& line : lines) text += seen.insert(line).second ? line + "\n" : "";
  const std::size_t untold = total - lines.size();
  return untold == 0 ? text : fmt::format("{}and {} more; name a term\n", text, untold);
}

}  // namespace untwist::sandbox
