#include "rules/language/attribute_values.hpp"

#include <algorithm>
#include <map>

#include "engine/rewrite/syntax.hpp"
#include "engine/support/source.hpp"

namespace untwist {
std::span<const EmbeddedFile> standard_attribute_files();
}  // namespace untwist

namespace untwist::rules {
namespace {

using ValuesByOp = std::map<std::string, std::vector<AttributeValues>, std::less<>>;

AttributeValue read_value(std::string_view word) {
  if (const auto integer = rewrite::parse_integer(word)) return *integer;
  if (const auto real = rewrite::parse_real(word)) return static_cast<float>(*real);
  return std::string(word);
}

AttributeValues read_values(std::string_view entry) {
  AttributeValues values{std::string(take_until(entry, '='))};
  std::string_view fallback = take_until(entry, '|');
  values.is_repeated = fallback.ends_with('*');
  if (fallback != "-") values.fallback = read_value(take_until(fallback, '*'));
  while (!entry.empty()) values.others.push_back(read_value(take_until(entry, '|')));
  return values;
}

ValuesByOp read_attribute_file() {
  ValuesByOp all;
  for (std::string_view text = standard_attribute_files()[0].text; !text.empty();) {
    std::string_view line = take_until(text, '\n');
    if (line.empty() || line.starts_with('#')) continue;
    const std::size_t colon = line.find(" : ");
    for (std::string_view ops = line.substr(0, colon); !ops.empty();) {
      std::vector<AttributeValues>& own = all[std::string(take_until(ops, ' '))];
      for (std::string_view entries = line.substr(colon + 3); !entries.empty();) {
        own.push_back(read_values(take_until(entries, ' ')));
      }
    }
  }
  return all;
}

}  // namespace

bool AttributeValues::is_default(const AttributeValue& value) const {
  if (!is_repeated) return fallback == value;
  const auto* list = std::get_if<std::vector<std::int64_t>>(&value);
  return list != nullptr &&
         std::ranges::count(*list, std::get<std::int64_t>(*fallback)) == std::ssize(*list);
}

std::span<const AttributeValues> attribute_values(std::string_view op) {
  // Never destroyed, since a process may exit while another thread is optimising.
  static const auto* const all = new ValuesByOp(read_attribute_file());
  const auto found = all->find(op);
  return found == all->end() ? std::span<const AttributeValues>() : found->second;
}

const AttributeValues* attribute_values(std::string_view op, std::string_view name) {
  const auto all = attribute_values(op);
  const auto found = std::ranges::find(all, name, &AttributeValues::name);
  return found == all.end() ? nullptr : &*found;
}

}  // namespace untwist::rules
