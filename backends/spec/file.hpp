// A backend's TOML file, and the reading of its values.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "backends/spec/backend.hpp"
#include "backends/spec/toml.hpp"
#include "engine/formats/limits.hpp"

namespace untwist::spec {

using Toml = const toml::node&;
using Names = std::vector<std::string>;

inline constexpr auto kMaxAxis = static_cast<std::int64_t>(limits::kMaxRank);

inline std::string suggest_or_list(std::string_view word, const Names& known) {
  return suggest(word, known, fmt::format("expected one of: {}", fmt::join(known, ", ")));
}

/// A parsed TOML file, whose readers fail with the place of the value.
class File {
 public:
  struct Key {
    std::string name;
    std::function<void(Toml)> read;
  };

  explicit File(Source source) : source_(std::move(source)) {
    try {
      root_ = parse_toml(source_);
    } catch (const toml::parse_error& error) {
      source_.fail(offset(error.source().begin), error.description());
    }
  }

  const Source& source() const { return source_; }
  const toml::table& root() const { return root_; }

  template <class Located>
  [[noreturn]] void fail(const Located& at, std::string_view message,
                         std::string_view note = {}) const {
    source_.fail(offset(at.source().begin), message, note);
  }

  /// The entries of a table, in the order in which they are written.
  std::vector<std::pair<const toml::key*, const toml::node*>> entries(Toml value) const {
    if (!value.is_table()) fail(value, "expected a table", "open one with a [header] line");
    std::vector<std::pair<const toml::key*, const toml::node*>> found;
    for (const auto& [key, node] : *value.as_table()) found.emplace_back(&key, &node);
    std::ranges::sort(found, [](const auto& a, const auto& b) {
      return a.first->source().begin < b.first->source().begin;
    });
    return found;
  }

  void read_table(Toml value, const std::vector<Key>& keys) const {
    for (const auto& [key, node] : entries(value)) {
      const auto found = std::ranges::find(keys, key->str(), &Key::name);
      if (found == keys.end()) {
        Names known;
        for (const Key& each : keys) known.push_back(each.name);
        fail(*key, fmt::format("unknown key '{}'", key->str()), suggest_or_list(key->str(), known));
      }
      found->read(*node);
    }
  }

  const std::string& text(Toml value) const {
    if (!value.is_string()) fail(value, "expected text", "put it in quotes");
    return value.as_string()->get();
  }

  bool flag(Toml value) const {
    if (!value.is_boolean()) fail(value, "expected true or false");
    return value.as_boolean()->get();
  }

  std::int64_t number(Toml value, std::int64_t low = 0, std::int64_t high = INT64_MAX) const {
    if (!value.is_integer()) fail(value, "expected a whole number");
    const std::int64_t found = value.as_integer()->get();
    if (found < low) fail(value, fmt::format("expected at least {}", low));
    if (found > high) fail(value, fmt::format("expected at most {}", high));
    return found;
  }

  /// A number that need not be whole.
  double amount(Toml value, double low = 0, double high = 1e30) const {
    const std::optional<double> found = value.is_number() ? value.value<double>() : std::nullopt;
    if (!found) fail(value, "expected a number");
    if (!(*found >= low)) fail(value, fmt::format("expected at least {}", low));
    if (*found > high) fail(value, fmt::format("expected at most {}", high));
    return *found;
  }

  /// The index of the value among `words`.
  std::size_t choice(Toml value, std::string_view what, const Names& words) const {
    const auto found = std::ranges::find(words, text(value));
    if (found == words.end()) {
      fail(value, fmt::format("unknown {} '{}'", what, text(value)),
           suggest_or_list(text(value), words));
    }
    return found - words.begin();
  }

  /// Reads each element of an array. Any other value is a list of one.
  template <class Read>
  static auto list(Toml value, const Read& read) {
    std::vector<std::decay_t<decltype(read(value))>> result;
    if (!value.is_array()) return decltype(result){read(value)};
    for (Toml element : *value.as_array()) result.push_back(read(element));
    return result;
  }

  std::vector<std::int64_t> numbers(Toml value, std::int64_t low) const {
    return list(value, [&](Toml each) { return number(each, low, kMaxAxis); });
  }

  /// A string as a source of its own, whose line numbers are those of this file.
  Source excerpt(Toml value) const {
    const std::string_view rest =
        std::string_view(source_.text()).substr(offset(value.source().begin));
    const bool starts_below = rest.starts_with("\"\"\"\n") || rest.starts_with("'''\n");
    const std::size_t lines_before = value.source().begin.line - (starts_below ? 0 : 1);
    return {source_.name(), std::string(lines_before, '\n') + text(value)};
  }

 private:
  /// Columns count characters, not bytes.
  std::size_t offset(const toml::source_position& position) const {
    const std::string& all = source_.text();
    std::size_t at = 0;
    for (std::size_t line = 1; line < position.line && at < all.size(); ++at) {
      if (all[at] == '\n') ++line;
    }
    for (std::size_t column = 1; column < position.column && at < all.size(); ++column) {
      do ++at;
      while (at < all.size() && (all[at] & 0xC0) == 0x80);
    }
    return at;
  }

  Source source_;
  toml::table root_;
};

/// Applies a file's `[costs]` on top of the inherited ones. `ops` reads a list of op names.
void read_costs(const File& file, Toml table, const std::function<OpSet(Toml)>& ops, Costs& costs);

}  // namespace untwist::spec
