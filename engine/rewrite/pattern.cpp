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

std::vector<Match> search(const EGraph& graph, const Query& query, std::size_t limit) {
  if (graph.needs_rebuild()) throw UsageError("rebuild the e-graph before searching it");
  MatchIndex index;
  const Program program = compile(query, true, index);
  index.start(graph);
  const std::size_t width = program.row_for(graph).size();
  Rows rows;
  Matcher matcher([&] {
    if (rows.size() / width >= limit) throw Enough();
  });
  matcher.aim(graph, index, program, rows);
  std::size_t count = limit;
  try {
    const JoinOrder& from_root = program.plans[0];
    matcher.search(from_root, index.changed(from_root[0].atom.selector), false);
    count = std::min(limit, rows.size() / width);
  } catch (const Enough&) {
    count = limit;
  }

  const std::size_t variables = query.variables.size();
  std::vector<Match> matches(
      count, {&query, {}, std::vector<Value>(variables), std::vector<Run>(variables)});
  for (std::size_t i = 0; i < count; ++i) unpack(&rows[i * width], matches[i]);
  return matches;
}

}  // namespace untwist::rewrite
