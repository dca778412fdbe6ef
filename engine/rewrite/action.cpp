#include "engine/rewrite/action.hpp"

#include <algorithm>

namespace untwist::rewrite {
namespace {

/// Whether an expression reads more of the graph than its match: it calls a function that may,
/// it asks whether classes are equal, or it is `in_clause` and asks about a term that it builds.
bool looks_beyond_match(const Expression& e, const Language& language, bool in_clause) {
  using Form = Expression::Form;
  const bool compares = e.form == Form::Equal || e.form == Form::NotEqual;
  return (e.form == Form::Call && !language.has_local_functions()) ||
         (in_clause && e.form == Form::Build) ||
         (compares && e.arguments[0].type.kind == Kind::Class) ||
         std::ranges::any_of(e.arguments, [&](const Expression& argument) {
           return looks_beyond_match(argument, language, in_clause);
         });
}

}  // namespace

bool looks_beyond_match(const Action& action) {
  const auto in_side = [&](const Expression& e) {
    return looks_beyond_match(e, *action.language, false);
  };
  if (action.callback) return !action.language->has_local_functions();
  return in_side(action.right) || (action.left && in_side(*action.left)) ||
         std::ranges::any_of(action.further, in_side) ||
         std::ranges::any_of(action.clauses, [&](const Clause& clause) {
           return looks_beyond_match(clause.value, *action.language, true);
         });
}

Demand demand_of(const Action& action) {
  if (action.clauses.empty()) return {};
  const Expression& call = action.clauses[0].value;
  const bool applies = call.form == Expression::Form::Call && call.function->takes &&
                       !call.arguments.empty() &&
                       call.arguments[0].form == Expression::Form::Variable;
  return applies ? Demand{call.arguments[0].variable, &call.function->takes} : Demand{};
}

}  // namespace untwist::rewrite
