// What standard.attributes says: the default of each attribute, and other values worth trying.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/graph.hpp"

namespace untwist::rules {

struct AttributeValues {
  std::string name;
  std::optional<AttributeValue> fallback;
  /// Whether the default is a list that has `fallback` for each axis.
  bool is_repeated = false;
  std::vector<AttributeValue> others;

  bool is_default(const AttributeValue& value) const;
};

/// `op` is "Conv" or "com.microsoft::QuickGelu". Empty for an op that the file does not have.
std::span<const AttributeValues> attribute_values(std::string_view op);
/// Null for an attribute that the file does not have.
const AttributeValues* attribute_values(std::string_view op, std::string_view name);

}  // namespace untwist::rules
