// toml++, made safe for files from strangers.
#pragma once

// Compiled in, so that the program has one shared library less to load.
#define TOML_HEADER_ONLY 1
#define TOML_ENABLE_FORMATTERS 0
// Some of its assertions fail on bad input, such as "[.a]", just before it reports the error. With
// NDEBUG they would become assumptions.
#define TOML_ASSERT(condition) static_cast<void>(0)
#pragma push_macro("NDEBUG")
#undef NDEBUG
#include <toml++/toml.h>
#pragma pop_macro("NDEBUG")

#include "engine/support/source.hpp"

namespace untwist {

/// Refuses first what toml++ 3.3 is not safe on. It recurses once for each part of a dotted key,
/// and its test for white space is undefined on letters such as "é", which it asks outside of text.
inline toml::table parse_toml(const Source& source) {
  constexpr int kMaxDots = 10'000;
  const std::string_view text = source.text();
  const auto refuse_letter = [&](std::size_t at) {
    if (at >= text.size() || static_cast<unsigned char>(text[at]) < 0x80) return;
    source.fail(at, "only ASCII may stand here", "put other characters within quotes");
  };
  int dots = 0;
  std::string_view closing;  // What ends the comment or the text that is open.
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = text.substr(at);
    if (rest[0] == '.' && ++dots > kMaxDots) {
      source.fail(at, "the file passes the limit of " + std::to_string(kMaxDots) + " dots");
    }
    if (closing.empty()) {
      refuse_letter(at);
      if (rest[0] == '#') closing = "\n";
      if (rest[0] != '"' && rest[0] != '\'') continue;
      closing = rest.substr(0, rest.starts_with(std::string(3, rest[0])) ? 3 : 1);
      at += closing.size() - 1;
    } else if (closing[0] == '"' && rest[0] == '\\') {
      refuse_letter(text.find_first_not_of(" \t\n", ++at));
    } else if (rest.starts_with(closing)) {
      // Up to two more quotes before the last three belong to the text.
      if (closing.size() == 3) at = std::min(text.find_first_not_of(rest[0], at), text.size()) - 1;
      closing = {};
    }
  }
  return toml::parse(text);
}

}  // namespace untwist
