// What a rule can write only if its language says what it means:
//
//   (Concat[axis=1] ?a ?b)    attributes by name
//   (Max ?x 0.0)              an operand that is a number or a list
//   (Clip ?x _ ?most)         an operand that is left out
//
// The parser finds these, and hands the node to the language's Notation. In a pattern, a literal is
// then a child like any other, and a gap is none.
#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "engine/rewrite/pattern.hpp"
#include "engine/rewrite/syntax.hpp"

namespace untwist::rewrite {

inline bool is_gap(const Syntax& operand) { return operand.token.is_word("_"); }
inline bool is_literal(const Syntax& operand) {
  return operand.is(Token::Kind::Word) ? parse_real(operand.token.text).has_value()
                                       : operand.token.text.starts_with('[');
}
inline bool is_written_out(const Syntax& operand) { return is_gap(operand) || is_literal(operand); }

/// A node as a rule has it.
struct WrittenNode {
  /// If it is known before a match.
  std::optional<OpId> op;
  /// An op's name, a variable or a call, with its brackets.
  const Syntax& head;
  std::span<const Syntax> operands;
};

/// Each method reports a mistake through the reader.
class Notation {
 public:
  virtual ~Notation() = default;

  /// For a node of a pattern.
  virtual std::shared_ptr<const Condition> condition(const Reader& reader,
                                                     const WrittenNode& node) = 0;
  /// From an operator to the one that also has the attributes in the head's brackets.
  virtual Function attribute_setter(const Reader& reader, const WrittenNode& node) = 0;
  /// From an operator and the operands that are terms, to the class of the whole node.
  virtual Function builder(const Reader& reader, const WrittenNode& node) = 0;
};

}  // namespace untwist::rewrite
