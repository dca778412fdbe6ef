#include "engine/formats/text/tokens.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "engine/formats/onnx/wire.hpp"
#include "engine/formats/reading.hpp"

namespace untwist::text {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_word(char c) { return ((c | 32) >= 'a' && (c | 32) <= 'z') || c == '_' || c == '/'; }
bool continues_word(char c) { return starts_word(c) || is_digit(c) || c == '.'; }
bool is_number_word(std::string_view word) {
  return word == "inf" || word == "nan" || word == "true" || word == "false";
}

/// The length of the character past ASCII that `text` begins with, or 0 if it is not valid UTF-8.
std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t k) { return static_cast<unsigned char>(text[k]); };
  const std::size_t length = byte(0) < 0xC2 ? 0 : byte(0) < 0xE0 ? 2 : byte(0) < 0xF0 ? 3 : 4;
  if (length == 0 || length > text.size() || byte(0) > 0xF4) return 0;
  std::uint32_t code = byte(0) & (0x7F >> length);
  for (std::size_t k = 1; k < length; ++k) {
    if ((byte(k) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte(k) & 0x3F);
  }
  constexpr std::array<std::uint32_t, 5> kLeast{0, 0, 0xA0, 0x800, 0x10000};
  return code < kLeast[length] || code > 0x10FFFF || code >> 11 == 0x1B ? 0 : length;
}

}  // namespace

bool Token::is_real() const {
  return kind == Kind::number && !is("true") && !is("false") &&
         text.find_first_of(".eEn") != std::string_view::npos;
}

Tokens::Tokens(const Source& source) : source_(source), text_(source.text()) {
  take();
  take();
}

Token Tokens::take() {
  const Token taken = std::exchange(ahead_[0], ahead_[1]);
  ahead_[1] = scan();
  taken_end_ = std::exchange(ends_[0], std::exchange(ends_[1], position_));
  return taken;
}

Token Tokens::scan() {
  // The text ends in a NUL, which stops each loop here.
  const char* const text = text_.data();
  Token token{.starts_line = position_ == 0};
  for (;; ++position_) {
    if (text[position_] == '#') position_ = std::min(text_.find('\n', position_), text_.size());
    if (text[position_] == '\n') token.starts_line = true;
    if (text[position_] != '\n' && text[position_] != ' ' && text[position_] != '\t') break;
  }
  token.offset = position_;
  if (position_ == text_.size()) return token;
  const char first = text[position_++];
  if (first == '"') return {Token::Kind::string, scan_string(), token.offset, token.starts_line};
  if (starts_word(first)) {
    token.kind = Token::Kind::word;
    while (continues_word(text[position_])) ++position_;
  } else if (is_digit(first) || first == '-' || (first == '.' && is_digit(text[position_]))) {
    token.kind = Token::Kind::number;
    const auto signs_exponent = [&] {
      return (text[position_] == '-' || text[position_] == '+') &&
             (text[position_ - 1] | 32) == 'e';
    };
    while (continues_word(text[position_]) || signs_exponent()) ++position_;
  } else if (std::string_view("()[]{},:;=@?*").find(first) != std::string_view::npos) {
    token.kind = Token::Kind::sign;
  } else {
    fail(token, "unexpected character",
         first == '\'' ? "strings take double quotes"
                       : "a name with this in it needs double quotes");
  }
  token.text = text_.substr(token.offset, position_ - token.offset);
  if (is_number_word(token.text)) token.kind = Token::Kind::number;
  return token;
}

std::string_view Tokens::scan_string() {
  const std::size_t start = position_;
  std::string plain;
  for (;;) {
    if (position_ == text_.size() || text_[position_] == '\n') {
      source_.fail(start - 1, "this string does not end on its line");
    }
    char c = text_[position_++];
    if (c == '"') break;
    if (c == '\\') {
      const std::string_view escape = text_.substr(position_, 3);
      const std::size_t simple = escape.empty() ? 4 : std::string_view("\\\"nt").find(escape[0]);
      unsigned code = 0;
      if (simple < 4) {
        c = "\\\"\n\t"[simple];
        position_ += 1;
      } else if (escape.size() == 3 && escape[0] == 'x' &&
                 std::from_chars(&escape[1], &escape[1] + 2, code, 16).ptr == &escape[1] + 2) {
        c = static_cast<char>(code);
        position_ += 3;
      } else {
        source_.fail(position_ - 1, "unknown escape", R"(there are \\, \", \n, \t and \xHH)");
      }
    }
    plain += c;
  }
  const std::string_view written = text_.substr(start, position_ - 1 - start);
  return written.size() == plain.size() ? written : unescaped_.emplace_back(std::move(plain));
}

bool Tokens::accept(std::string_view spelling) {
  if (!peek().is(spelling)) return false;
  take();
  return true;
}

void Tokens::expect(std::string_view spelling) {
  if (!accept(spelling)) expected(quote(spelling));
}

Token Tokens::name(std::string_view what) {
  if (!peek().is_name()) expected(what);
  return take();
}

std::string_view Tokens::string(std::string_view what) {
  if (peek().kind != Token::Kind::string) expected(fmt::format("{} in double quotes", what));
  return take().text;
}

std::int64_t Tokens::integer(std::string_view what) {
  if (peek().kind != Token::Kind::number) expected(what);
  const Token token = take();
  if (token.is("true") || token.is("false")) return token.is("true") ? 1 : 0;
  const auto number = to_number<std::int64_t>(token.text);
  if (!number) fail(token, quote(token.text) + " is not a 64-bit integer");
  return *number;
}

std::string_view Tokens::string_argument(std::string_view what) {
  expect("(");
  const std::string_view text = string(what);
  expect(")");
  return text;
}

std::string Tokens::fields_argument(std::initializer_list<std::uint32_t> interpreted) {
  const Token at = second();
  const std::string_view fields = string_argument("encoded fields");
  try {
    for (const wire::Field& field : wire::Fields(fields)) {
      if (std::ranges::find(interpreted, field.number) == interpreted.end()) continue;
      fail(at, fmt::format("field {} is stated by the text, and cannot be encoded", field.number));
    }
  } catch (const wire::Malformed&) {
    fail(at, "these are not protobuf fields");
  }
  return std::string(fields);
}

std::string Tokens::extra(std::initializer_list<std::uint32_t> interpreted) {
  if (!peek().is("@") || !second().is("extra")) return {};
  take();
  take();
  return fields_argument(interpreted);
}

void Tokens::fail(const Token& at, std::string_view message, std::string_view note) const {
  source_.fail(at.offset, message, note);
}

void Tokens::expected(std::string_view what) const {
  // What is missing at the end of a line is shown there, not on the next line.
  const bool line_ended =
      peek().kind == Token::Kind::end || (peek().starts_line && taken_end_ != 0);
  if (line_ended) source_.fail(taken_end_, fmt::format("expected {}", what));
  fail(peek(), fmt::format("expected {}, not {}", what, quote(peek().text)));
}

void Tokens::unknown(const Token& word, std::string_view what,
                     std::span<const std::string> known) const {
  constexpr std::size_t kLongestTyped = 100;
  fail(word, fmt::format("unknown {} {}", what, quote(word.text)),
       word.text.size() > kLongestTyped ? "" : suggest(word.text, known));
}

std::string in_quotes(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const char c = text[0];
    const std::size_t length = c >= ' ' && c <= '~' ? 1 : utf8_length(text);
    if (c == '"' || c == '\\') out += '\\';
    if (length != 0) {
      out += text.substr(0, length);
    } else {
      out += c == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out + '"';
}

std::string spell(std::string_view name) {
  const bool bare = !name.empty() && starts_word(name[0]) && name != "_" && !is_number_word(name) &&
                    std::ranges::all_of(name, continues_word);
  return bare ? std::string(name) : in_quotes(name);
}

}  // namespace untwist::text
