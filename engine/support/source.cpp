#include "engine/support/source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <numeric>
#include <system_error>
#include <vector>

#include "engine/support/error.hpp"

namespace untwist {
namespace {

/// Of a rule, op-table or backend file. It also ends the reading of an endless device.
constexpr std::size_t kMaxFileMib = 64;
/// No longer word is compared with others, which takes quadratic time.
constexpr std::size_t kLongestSuggestion = 200;

std::size_t line_start(std::string_view text, std::size_t offset) {
  return offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1;
}

bool same_letter(unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); }

/// Two neighbours that have changed places count as one slip.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> last = row;
  std::vector<std::size_t> before_last = row;
  for (std::size_t i = 1; i <= a.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replace = last[j - 1] + (same_letter(a[i - 1], b[j - 1]) ? 0 : 1);
      row[j] = std::min({replace, last[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

Source::Source(std::string name, std::string_view text) : name_(std::move(name)) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    throw InputError(name_ + ": the file is UTF-16; save it as UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  text_.reserve(text.size());
  for (std::size_t end = 0; (end = text.find('\r')) != std::string_view::npos;) {
    text_.append(text.substr(0, end));
    text.remove_prefix(end + 1);
    if (!text.starts_with('\n')) text_ += '\n';
  }
  text_.append(text);
}

Source Source::read(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  std::string text;
  std::array<char, 1 << 16> block;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (text.size() > kMaxFileMib << 20) {
      throw InputError(fmt::format("{}: the file passes the limit of {} MiB", path, kMaxFileMib));
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw InputError(path + ": " + std::generic_category().message(errno));
  }
  return {path, text};
}

std::string Source::place(std::size_t offset) const {
  offset = std::min(offset, text_.size());
  const auto line = std::count(text_.begin(), text_.begin() + offset, '\n') + 1;
  return fmt::format("{}:{}:{}", name_, line, offset - line_start(text_, offset) + 1);
}

void Source::fail(std::size_t offset, std::string_view message, std::string_view note) const {
  constexpr std::size_t kContext = 100;  // characters shown on each side of the caret
  offset = std::min(offset, text_.size());
  const std::size_t begin =
      std::max(line_start(text_, offset), offset - std::min(offset, kContext));
  const std::size_t end = std::min({text_.find('\n', offset), text_.size(), offset + kContext});
  std::string line = text_.substr(begin, end - begin);
  std::replace_if(line.begin(), line.end(), [](unsigned char c) { return c < ' '; }, ' ');
  const auto starts_character = [](unsigned char c) { return (c & 0xC0) != 0x80; };
  const auto column =
      std::count_if(line.begin(), line.begin() + (offset - begin), starts_character);
  throw InputError(fmt::format("{}: {}\n  {}\n  {:{}}^{}{}", place(offset), message, line, "",
                               column, note.empty() ? "" : " ", note));
}

std::string suggest(std::string_view word, std::span<const std::string> known,
                    std::string otherwise) {
  if (word.size() > kLongestSuggestion) return otherwise;
  std::size_t least = std::max<std::size_t>(2, word.size() / 3) + 1;
  const std::string* nearest = nullptr;
  for (const std::string& candidate : known) {
    if (const std::size_t distance = edit_distance(word, candidate); distance < least) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest == nullptr ? otherwise : fmt::format("did you mean '{}'?", *nearest);
}

}  // namespace untwist
