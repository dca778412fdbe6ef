// Tokens and s-expressions: what rules, patterns and terms are written in.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/rewrite/language.hpp"
#include "engine/support/source.hpp"

namespace untwist::rewrite {

/// Rules are compiled by recursion. Ground terms have no such limit.
inline constexpr std::size_t kMaxNesting = 64;

struct Token {
  enum class Kind : std::uint8_t { End, Open, Close, Word, Variable, Quoted, At, Ellipsis };

  Kind kind = Kind::End;
  /// A view of the source. Quoted is a whole "string" or [list]; a number is a Word.
  std::string_view text;
  std::size_t offset = 0;

  bool is_word(std::string_view word) const { return kind == Kind::Word && text == word; }
  /// The parts of a variable: ?name:qualifier.
  std::string_view name() const { return text.substr(1, text.find(':') - 1); }
  std::optional<std::string_view> qualifier() const;
};

/// A token, or a list: then the token is its opening parenthesis.
struct Syntax {
  Token token;
  std::vector<Syntax> items;
  /// The ?y of ?y@this.
  std::optional<Token> binder;
  /// Whether "..." follows.
  bool repeated = false;
  /// The [a=1] of this[a=1], in a language with a notation.
  std::optional<Token> brackets;
  /// Where it ends in the source, without any "...".
  std::size_t end = 0;

  bool is(Token::Kind kind) const { return token.kind == kind; }
  bool is_list() const { return is(Token::Kind::Open); }
};

/// Reads a source from left to right, and resolves the names that all three forms share.
class Reader {
 public:
  Reader(Language& language, const Source& source);

  Language& language() const { return language_; }
  const Source& source() const { return source_; }

  const Token& peek() const { return next_; }
  bool at_end() const { return next_.kind == Token::Kind::End; }
  Token take();
  /// Takes the word if it is next.
  bool accept(std::string_view word);
  void expect(std::string_view word);
  /// Where the last token that was taken ends.
  std::size_t end_of_taken() const { return end_of_taken_; }
  /// One s-expression. A list is never empty.
  Syntax read(std::size_t depth = 0);

  [[noreturn]] void fail(const Token& at, std::string_view message,
                         std::string_view note = {}) const {
    source_.fail(at.offset, message, note);
  }
  /// Fails with "expected X, found Y".
  [[noreturn]] void fail_expected(const Token& at, std::string_view expected,
                                  std::string_view note = {}) const;

  /// The op of that name, which is declared now if the language allows it.
  OpId op(const Token& name, bool is_leaf) const;
  /// Fails unless the op can have `fixed` children or, if `or_more`, any more than that.
  void check_arity(const Token& name, OpId op, std::size_t fixed, bool or_more = false) const;
  /// Fails for an op whose attribute, its last argument, is missing.
  [[noreturn]] void fail_no_attribute(const Token& name, OpId op) const;
  Literal literal(const Token& token) const;
  AttrId attribute(const Token& token, Type sort) const;

 private:
  void skip_blanks();
  Token scan();
  std::size_t end_of_string(std::size_t open) const;
  std::size_t end_of_brackets() const;
  bool at_attributes() const;
  std::size_t end_of_word() const;

  Language& language_;
  const Source& source_;
  std::string_view text_;
  std::size_t position_ = 0;
  std::size_t end_of_taken_ = 0;
  Token next_;
};

/// The number, if the text is its one plain spelling: "-3", but not "+3" or "03".
std::optional<std::int64_t> parse_integer(std::string_view text);

/// The same for any number: "2", "-0.5", "1e-5" or "inf".
std::optional<double> parse_real(std::string_view text);

/// The text that Reader::literal reads back.
std::string print_literal(const Literal& literal);

}  // namespace untwist::rewrite
