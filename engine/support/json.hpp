// How JSON is written. The header is slow to build, so only sources include it.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>

namespace untwist {

/// Keeps keys in the order in which they come. It finds one by looking at each.
using Json = nlohmann::ordered_json;

/// On one line, unless `indent` is given. Bytes that are not UTF-8 are replaced.
inline std::string json_text(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

/// A whole number is written as one for as long as that is exact.
inline Json json_number(double number) {
  const bool is_whole = std::abs(number) < 0x1p53 && number == std::trunc(number);
  return is_whole ? Json(static_cast<std::int64_t>(number)) : Json(number);
}

}  // namespace untwist
