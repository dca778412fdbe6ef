// From syntax to a pattern.
#pragma once

#include "engine/rewrite/pattern.hpp"
#include "engine/rewrite/syntax.hpp"

namespace untwist::rewrite {

/// One pattern, and a further one after each `and`.
std::vector<Syntax> read_patterns(Reader& reader);

/// Resolves the names and checks the arities and types. Throws InputError.
Query build_query(const Reader& reader, std::span<const Syntax> patterns);

/// kNoVariable if there is none of that name.
VariableId find_variable(std::span<const Variable> variables, std::string_view name);

}  // namespace untwist::rewrite
