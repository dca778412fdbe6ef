// Rewrite rules, from text (docs/rule-language.md) or from a callback.
//
//   const auto rules = parse_rules(language, Source("mine.rules", "rule zero: (+ ?a 0) => ?a"));
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/rewrite/language.hpp"
#include "engine/rewrite/pattern.hpp"
#include "engine/support/source.hpp"

namespace untwist::rewrite {

struct Action;

/// Cheap to copy. A rule written with <=> is two of these, with one name.
struct Rule {
  std::string name;
  /// Whether this is the right-to-left half of a <=>.
  bool reversed = false;
  /// "file:line:column".
  std::string place;
  /// As it was written, from the word "rule" on.
  std::string text;
  Query left;
  /// The clauses and the right side.
  std::shared_ptr<const Action> action;
  /// Where `text` begins in its source.
  std::size_t offset = 0;
};

/// The rules of a file, in order. Its ops, families and analyses are added to the language.
/// Throws InputError with a place, a caret and, where there is one, a suggestion.
std::vector<Rule> parse_rules(Language& language, const Source& source);

/// Gives the class to merge with the match's root, or nothing to drop the match.
/// It runs as a Function does.
using Callback = std::function<std::optional<ClassId>(EGraph&, const Match&)>;

Rule make_rule(Language& language, std::string name, std::string_view pattern, Callback callback);

}  // namespace untwist::rewrite
