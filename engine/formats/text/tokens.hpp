// The tokens of the text form, in and out.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "engine/support/source.hpp"

namespace untwist::text {

inline constexpr std::int64_t kVersion = 1;

struct Token {
  enum class Kind : std::uint8_t { end, word, string, number, sign };

  Kind kind = Kind::end;
  /// A string's text is without its quotes and escapes. It lives as long as the Tokens.
  std::string_view text;
  std::size_t offset = 0;
  bool starts_line = false;

  /// Whether it is this word or sign.
  bool is(std::string_view spelling) const { return kind != Kind::string && text == spelling; }
  bool is_name() const { return kind == Kind::word || kind == Kind::string; }
  /// Whether it is a number written as a float.
  bool is_real() const;
};

/// Each method that expects something fails with a caret if it is not there.
class Tokens {
 public:
  explicit Tokens(const Source& source);

  const Token& peek() const { return ahead_[0]; }
  const Token& second() const { return ahead_[1]; }
  Token take();
  /// Takes the next token if it is this word or sign.
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  Token name(std::string_view what);
  std::string_view string(std::string_view what);
  std::int64_t integer(std::string_view what);
  /// `("...")`.
  std::string_view string_argument(std::string_view what);
  /// The same, holding protobuf fields, none of which has a number in `interpreted`.
  std::string fields_argument(std::initializer_list<std::uint32_t> interpreted);
  /// The fields of an `@extra("...")`, if one comes next.
  std::string extra(std::initializer_list<std::uint32_t> interpreted);

  /// Calls `item` for each of a list with commas between, up to and including `close`.
  template <class Item>
  void list(std::string_view close, Item item) {
    if (++depth_ > kMaxDepth) fail(peek(), "brackets are nested past the limit of 100 levels");
    while (!accept(close)) {
      item();
      if (!accept(",") && !peek().is(close)) expected("',' or '" + std::string(close) + "'");
    }
    --depth_;
  }

  [[noreturn]] void fail(const Token& at, std::string_view message,
                         std::string_view note = {}) const;
  [[noreturn]] void expected(std::string_view what) const;
  /// "unknown WHAT 'word'", with the nearest of `known`.
  [[noreturn]] void unknown(const Token& word, std::string_view what,
                            std::span<const std::string> known) const;

 private:
  static constexpr std::size_t kMaxDepth = 100;

  Token scan();
  std::string_view scan_string();

  const Source& source_;
  std::string_view text_;
  std::size_t position_ = 0;
  std::size_t depth_ = 0;
  std::array<Token, 2> ahead_;
  /// Where each of those ends, and where the last token taken ended.
  std::array<std::size_t, 2> ends_{};
  std::size_t taken_end_ = 0;
  std::deque<std::string> unescaped_;
};

/// In quotes, with escapes for all but printable characters of valid UTF-8.
std::string in_quotes(std::string_view text);
/// Bare if it would read back as a name, and otherwise in quotes.
std::string spell(std::string_view name);

}  // namespace untwist::text
