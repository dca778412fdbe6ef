// From syntax to a type-checked action.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/rewrite/action.hpp"
#include "engine/rewrite/syntax.hpp"

namespace untwist::rewrite {

struct ClauseSyntax {
  /// The variable of a `let`; an `if` has none.
  std::optional<Token> variable;
  Syntax value;
};

/// `sides` is the right side alone, or else A and B of each `A == B`. Throws InputError.
std::shared_ptr<const Action> build_action(const Reader& reader, const Query& query,
                                           const std::vector<ClauseSyntax>& clauses,
                                           std::span<const Syntax> sides, Type type = kClassType);

}  // namespace untwist::rewrite
