#include "engine/rewrite/pattern.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/rewrite/matcher.hpp"
#include "engine/rewrite/pattern_parser.hpp"

namespace untwist::rewrite {
namespace {

VariableId variable_named(const Query& query, std::string_view name, bool must_be_run) {
  const VariableId id = find_variable(query.variables, name);
  if (id == kNoVariable || (must_be_run && !query.variables[id].is_run)) {
    throw UsageError(
        fmt::format("the pattern has no {} '?{}'", must_be_run ? "run" : "variable", name));
  }
  return id;
}

struct Enough {};

}  // namespace

Value Match::operator[](std::string_view name) const {
  return values[variable_named(*query, name, false)];
}

Run Match::run(std::string_view name) const { return runs[variable_named(*query, name, true)]; }

std::vector<const Pattern*> Query::nodes() const {
  std::vector<const Pattern*> all;
  const auto add = [&](const auto& self, const Pattern& each) -> void {
    if (each.form == Pattern::Form::Node) all.push_back(&each);
    for (const Pattern& child : each.children) self(self, child);
  };
  add(add, pattern);
  for (const Pattern& other : others) add(add, other);
  return all;
}

std::string mismatch(const Pattern& node, const Match& match) {
  if (!node.condition) return {};
  std::vector<ClassId> literals;
  for (const Pattern& child : node.children) {
    if (child.is_literal) literals.push_back(match.values[child.variable].as_class());
  }
  return node.condition->mismatch(match.values[node.node_variable].as_node(), literals);
}

std::vector<Match> search(const EGraph& graph, const Query& query, std::size_t limit) {
  if (graph.needs_rebuild()) throw UsageError("rebuild the e-graph before searching it");
  MatchIndex index;
  const Program program = compile(query, true, index);
  index.start(graph);
  const std::size_t width = program.row_for(graph).size();
  const std::size_t variables = query.variables.size();
  const std::vector<const Pattern*> nodes = query.nodes();
  std::vector<Match> matches;
  Rows rows;
  const auto take_rows = [&] {
    for (std::size_t at = 0; at < rows.size() && matches.size() < limit; at += width) {
      Match match{&query, {}, std::vector<Value>(variables), std::vector<Run>(variables)};
      unpack(&rows[at], match);
      const auto fits = [&](const Pattern* node) { return mismatch(*node, match).empty(); };
      if (std::ranges::all_of(nodes, fits)) matches.push_back(std::move(match));
    }
    rows.clear();
  };
  Matcher matcher([&] {
    take_rows();
    if (matches.size() == limit) throw Enough();
  });
  matcher.aim(graph, index, program, rows);
  try {
    const JoinOrder& from_root = program.plans[0];
    matcher.search(from_root, index.changed(from_root[0].atom.selector), false);
  } catch (const Enough&) {
    return matches;
  }
  take_rows();
  return matches;
}

}  // namespace untwist::rewrite
