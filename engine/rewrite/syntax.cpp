#include "engine/rewrite/syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

namespace untwist::rewrite {
namespace {

using enum Token::Kind;

constexpr std::string_view kEllipsis = "...";
constexpr std::string_view kListSeparators = " \t\n,";

bool is_blank(char c) { return static_cast<unsigned char>(c) <= ' '; }

bool ends_word(char c) {
  return is_blank(c) || c == '(' || c == ')' || c == '[' || c == ']' || c == '"' || c == '#';
}

std::string unquote(std::string_view quoted) {
  std::string text;
  for (std::size_t i = 1; i + 1 < quoted.size(); ++i) {
    const bool escaped = quoted[i] == '\\';
    if (escaped) ++i;
    text += escaped && quoted[i] == 'n' ? '\n' : quoted[i];
  }
  return text;
}

std::string describe_arity(const OpInfo& info) {
  const auto plural = [](std::uint32_t n) { return n == 1 ? "" : "s"; };
  if (info.max_arity == kAnyArity) {
    return fmt::format("at least {} operand{}", info.min_arity, plural(info.min_arity));
  }
  if (info.min_arity == info.max_arity) {
    return fmt::format("{} operand{}", info.min_arity, plural(info.min_arity));
  }
  return fmt::format("{} to {} operands", info.min_arity, info.max_arity);
}

}  // namespace

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  if (text.starts_with("-0") || (text.size() > 1 && text[0] == '0')) return std::nullopt;
  return value;
}

std::optional<double> parse_real(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || std::isnan(value)) return {};
  return value;
}

std::string print_literal(const Literal& literal) {
  if (const auto* number = std::get_if<std::int64_t>(&literal)) return std::to_string(*number);
  if (const auto* list = std::get_if<std::vector<std::int64_t>>(&literal)) {
    return fmt::format("[{}]", fmt::join(*list, " "));
  }
  std::string text = "\"";
  for (const char c : std::get<std::string>(literal)) {
    if (c == '"' || c == '\\' || c == '\n') text += '\\';
    text += c == '\n' ? 'n' : c;
  }
  return text + '"';
}

std::optional<std::string_view> Token::qualifier() const {
  const std::size_t colon = text.find(':');
  if (colon == std::string_view::npos) return std::nullopt;
  return text.substr(colon + 1);
}

Reader::Reader(Language& language, const Source& source)
    : language_(language), source_(source), text_(source.text()) {
  take();
}

void Reader::skip_blanks() {
  while (position_ < text_.size()) {
    if (text_[position_] == '#') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (is_blank(text_[position_])) {
      ++position_;
    } else {
      return;
    }
  }
}

std::size_t Reader::end_of_string(std::size_t open) const {
  for (std::size_t end = open + 1; end < text_.size() && text_[end] != '\n'; ++end) {
    if (text_[end] == '"') return end + 1;
    if (text_[end] == '\\') ++end;
  }
  source_.fail(open, "this string is never closed");
}

std::size_t Reader::end_of_brackets() const {
  std::size_t depth = 0;
  for (std::size_t at = position_; at < text_.size() && text_[at] != '(' && text_[at] != ')';) {
    if (text_[at] == '[') ++depth;
    if (text_[at] == ']' && --depth == 0) return at + 1;
    at = text_[at] == '"' ? end_of_string(at) : at + 1;
  }
  source_.fail(position_, "this bracket is never closed");
}

// A list has no '=', so `(permute ?x[1 0])` has no attributes.
bool Reader::at_attributes() const {
  return next_.offset == end_of_taken_ && next_.text.starts_with('[') &&
         (next_.text == "[]" || next_.text.find('=') != std::string_view::npos);
}

std::size_t Reader::end_of_word() const {
  const bool is_variable = text_[position_] == '?';
  std::size_t end = position_ + 1;
  while (end < text_.size() && !ends_word(text_[end]) && !(is_variable && text_[end] == '@') &&
         !(text_[end] == '.' && text_.substr(end).starts_with(kEllipsis))) {
    ++end;
  }
  return end;
}

Token Reader::scan() {
  const bool follows_variable = next_.kind == Token::Kind::Variable;
  skip_blanks();
  const auto token_to = [&](Token::Kind kind, std::size_t end) {
    const std::size_t begin = std::exchange(position_, end);
    return Token{kind, text_.substr(begin, end - begin), begin};
  };
  if (position_ == text_.size()) return token_to(End, position_);
  const char first = text_[position_];
  if (first == '(') return token_to(Open, position_ + 1);
  if (first == ')') return token_to(Close, position_ + 1);
  if (first == '@' && follows_variable) return token_to(At, position_ + 1);
  if (first == '"') return token_to(Quoted, end_of_string(position_));
  if (first == ']') source_.fail(position_, "this bracket closes nothing");
  if (first == '[') return token_to(Quoted, end_of_brackets());
  if (text_.substr(position_).starts_with(kEllipsis)) {
    return token_to(Ellipsis, position_ + kEllipsis.size());
  }
  const Token token = token_to(first == '?' ? Token::Kind::Variable : Word, end_of_word());
  if (token.kind == Token::Kind::Variable && token.name().empty())
    fail(token, "a variable needs a name");
  return token;
}

Token Reader::take() {
  end_of_taken_ = position_;
  return std::exchange(next_, scan());
}

bool Reader::accept(std::string_view word) {
  if (!next_.is_word(word)) return false;
  take();
  return true;
}

void Reader::expect(std::string_view word) {
  if (!accept(word)) fail_expected(next_, fmt::format("'{}'", word));
}

void Reader::fail_expected(const Token& at, std::string_view expected,
                           std::string_view note) const {
  constexpr std::size_t kShown = 40;
  const std::string found =
      at.kind == End ? "the end" : fmt::format("'{}'", at.text.substr(0, kShown));
  fail(at, fmt::format("expected {}, found {}", expected, found), note);
}

Syntax Reader::read(std::size_t depth) {
  Syntax syntax{.token = take()};
  if (syntax.is(Token::Kind::Variable) && next_.kind == At) {
    take();
    syntax.binder = std::exchange(syntax.token, take());
  }
  if (syntax.is_list()) {
    if (depth == kMaxNesting) {
      fail(syntax.token, fmt::format("nested more than {} deep", kMaxNesting));
    }
    while (next_.kind != Close) {
      if (at_end() || next_.is_word("=>") || next_.is_word("<=>")) {
        fail(syntax.token, "this parenthesis is never closed");
      }
      syntax.items.push_back(read(depth + 1));
    }
    take();
    if (syntax.items.empty()) fail(syntax.token, "an empty list", "write (op operands)");
  } else if (!syntax.is(Word) && !syntax.is(Token::Kind::Variable) && !syntax.is(Quoted)) {
    fail_expected(syntax.token, "a term");
  }
  if (!syntax.is_list() && !syntax.is(Quoted) && at_attributes()) {
    if (language_.notation() == nullptr) fail(next_, "this language has no attributes by name");
    syntax.brackets = take();
  }
  syntax.end = end_of_taken_;
  syntax.repeated = next_.kind == Ellipsis;
  if (syntax.repeated) take();
  return syntax;
}

OpId Reader::op(const Token& name, bool is_leaf) const {
  if (name.kind != Word) fail_expected(name, is_leaf ? "a term" : "an op");
  if (const std::optional<OpId> known = language_.find_op(name.text)) return *known;
  if (language_.allows_any_op() || (is_leaf && language_.allows_any_leaf())) {
    const std::uint32_t most = language_.allows_any_op() ? kAnyArity : 0;
    return language_.add_op({.name = std::string(name.text), .max_arity = most});
  }
  fail(name, fmt::format("unknown op '{}'", name.text),
       language_.find_family(name.text) != nullptr
           ? fmt::format("to match the family, write ?f:{}", name.text)
           : suggest(name.text, language_.op_names()));
}

void Reader::check_arity(const Token& name, OpId op, std::size_t fixed, bool or_more) const {
  const OpInfo& info = language_.op(op);
  if (fixed <= info.max_arity && (or_more || fixed >= info.min_arity)) return;
  fail(name,
       fmt::format("'{}' takes {}, but has {}{}", info.name, describe_arity(info),
                   or_more ? "at least " : "", fixed),
       info.attribute && name.kind == Word
           ? fmt::format("its last argument is its {}", language_.type_name(*info.attribute))
           : "");
}

void Reader::fail_no_attribute(const Token& name, OpId op) const {
  const OpInfo& info = language_.op(op);
  fail(name, fmt::format("'{}' needs its {} as its last argument", info.name,
                         language_.type_name(*info.attribute)));
}

Literal Reader::literal(const Token& token) const {
  const auto integer = [&](std::string_view text, std::size_t offset) {
    if (const std::optional<std::int64_t> value = parse_integer(text)) return *value;
    fail_expected({Word, text, offset}, "an integer");
  };
  if (token.kind == Word && parse_integer(token.text)) return integer(token.text, token.offset);
  if (token.kind != Quoted) fail_expected(token, "a number, a [list] or a \"string\"");
  if (token.text[0] == '"') return unquote(token.text);

  const std::string_view inside = token.text.substr(1, token.text.size() - 2);
  std::vector<std::int64_t> items;
  std::size_t begin = inside.find_first_not_of(kListSeparators);
  while (begin != std::string_view::npos) {
    const std::size_t end = inside.find_first_of(kListSeparators, begin);
    items.push_back(integer(inside.substr(begin, end - begin), token.offset + 1 + begin));
    begin = inside.find_first_not_of(kListSeparators, end);
  }
  return items;
}

AttrId Reader::attribute(const Token& token, Type sort) const {
  const Sort& info = language_.sort(sort);
  const Literal written = literal(token);
  const std::optional<AttrId> id = info.parse ? info.parse(written) : std::nullopt;
  if (!id) fail(token, fmt::format("this is no valid {}", info.name));
  return *id;
}

}  // namespace untwist::rewrite
