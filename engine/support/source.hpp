// Text files that people write, and diagnostics that point into them.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace untwist {

/// A data file compiled into the program by scripts/embed.py.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

/// A named text, with no byte-order mark and with "\n" for every line end.
class Source {
 public:
  Source(std::string name, std::string_view text);
  explicit Source(const EmbeddedFile& file) : Source(std::string(file.name), file.text) {}

  /// Throws InputError if the file cannot be read.
  static Source read(const std::string& path);

  const std::string& name() const { return name_; }
  const std::string& text() const { return text_; }

  /// "name:line:column" for a byte offset into text().
  std::string place(std::size_t offset) const;

  /// Throws an InputError with the place, the message, the line, a caret and the note, if any.
  [[noreturn]] void fail(std::size_t offset, std::string_view message,
                         std::string_view note = {}) const;

 private:
  std::string name_;
  std::string text_;
};

/// Removes the text before the first `separator`, and that separator, and returns the text.
inline std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

/// Nothing unless all of `text` is one number of that type.
template <class Number>
std::optional<Number> to_number(std::string_view text) {
  Number number{};
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, number);
  return error == std::errc{} && end == last ? std::optional(number) : std::nullopt;
}

/// "did you mean 'x'?" for the nearest of `known`, or `otherwise` if none is near.
std::string suggest(std::string_view word, std::span<const std::string> known,
                    std::string otherwise = {});

}  // namespace untwist
