#include "tools/sandbox/line.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/rewrite/syntax.hpp"

namespace untwist::sandbox {
namespace {

bool is_space(char c) { return static_cast<unsigned char>(c) <= ' '; }
bool is_mark(char c) { return c == '(' || c == ')' || c == '{' || c == '}'; }

/// The place of the quote that closes the one at `open`, or of the last character of its line.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  const std::size_t last = std::min(text.find('\n', open), text.size()) - 1;
  std::size_t at = open + 1;
  while (at < last && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at, last);
}

}  // namespace

Line::Line(const std::string& name, std::size_t number, std::string_view text)
    : source_(std::make_shared<Source>(name, std::string(number - 1, '\n').append(text))),
      position_(number - 1) {}

std::string_view Line::peek() const {
  const std::string_view text = source_->text();
  std::size_t begin = position_;
  while (begin < text.size() && (is_space(text[begin]) || text[begin] == '#')) {
    begin = text[begin] == '#' ? std::min(text.find('\n', begin), text.size()) : begin + 1;
  }
  if (begin == text.size()) return text.substr(position_, 0);
  if (is_mark(text[begin])) return text.substr(begin, 1);
  std::size_t end = begin;
  for (int brackets = 0; end < text.size(); ++end) {
    const char c = text[end];
    if (is_mark(c) || c == '#' || (brackets <= 0 && is_space(c))) break;
    if (c == '"') end = closing_quote(text, end);
    if (c == '[') ++brackets;
    if (c == ']') --brackets;
  }
  return text.substr(begin, end - begin);
}

std::string_view Line::take() {
  const std::string_view token = peek();
  position_ = offset(token) + token.size();
  return token;
}

std::string Line::take_word(std::string_view what) {
  if (at_end() || is_mark(peek()[0])) fail(peek(), fmt::format("expected {}", what));
  return unquoted(take());
}

void Line::expect_end() const {
  if (!at_end()) fail(peek(), "expected the end of the command");
}

bool is_unfinished(std::string_view text) {
  Line line("", 1, text);
  const bool is_rule = line.peek() == "rule" || line.peek() == "case";
  bool has_arrow = false;
  int parentheses = 0;
  int braces = 0;
  std::string_view last;
  while (!line.at_end()) {
    last = line.take();
    parentheses += static_cast<int>(last == "(") - static_cast<int>(last == ")");
    braces += static_cast<int>(last == "{") - static_cast<int>(last == "}");
    has_arrow = has_arrow || last.ends_with("=>");
  }
  if (braces > 0) return true;
  // An empty line gives up, so that the mistake is shown.
  if (text.ends_with('\n')) return false;
  return parentheses > 0 ||
         (is_rule && (!has_arrow || last.ends_with("=>") || last == "==" || last == "and"));
}

std::string spelling(std::string_view name) {
  const auto is_special = [](char c) {
    return is_space(c) || is_mark(c) || c == '#' || c == '"' || c == '[' || c == ']';
  };
  const bool plain = std::ranges::none_of(name, is_special) && !name.starts_with('%');
  return plain ? std::string(name) : rewrite::print_literal(std::string(name));
}

std::string unquoted(std::string_view token) {
  if (token.size() < 2 || token.front() != '"' || token.back() != '"') return std::string(token);
  std::string text;
  for (std::size_t k = 1; k + 1 < token.size(); ++k) {
    const bool escaped = token[k] == '\\';
    if (escaped) ++k;
    text += escaped && token[k] == 'n' ? '\n' : token[k];
  }
  return text;
}

}  // namespace untwist::sandbox
