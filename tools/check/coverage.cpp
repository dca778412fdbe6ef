#include "tools/check/coverage.hpp"

#include <fmt/core.h>

#include "engine/tensor/schemas.hpp"
#include "rules/language/attribute_values.hpp"
#include "rules/language/notation.hpp"

namespace untwist::check {

Coverage::Coverage(const rewrite::Query& query, const rules::TensorEGraph& tensors) {
  for (const rewrite::Pattern* node : query.nodes()) {
    const auto* written = dynamic_cast<const rules::NodeCondition*>(node->condition.get());
    const bool is_exact = node->attribute || (written != nullptr && written->is_exact);
    for (std::uint32_t k = 0; !is_exact && k < tensors.language().op_count(); ++k) {
      const rules::OpId id{k};
      const OpRow* row = tensors.row_of(id);
      if (row == nullptr || node->op.value_or(id) != id ||
          (node->family != nullptr && !(*node->family)(id)) || row->kind == OpKind::transpose ||
          row->kind == OpKind::view) {
        continue;
      }
      const std::string name = qualified_name(row->domain, row->name);
      std::vector<std::string> open = attribute_names(name);
      for (const auto& values : rules::attribute_values(name)) open.push_back(values.name);
      Op& op = ops_[name];
      for (const std::string& attribute : open) {
        if (written == nullptr || !written->brackets.lists(attribute)) op.attributes[attribute];
      }
    }
  }
}

void Coverage::note(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    const auto op = ops_.find(qualified_name(node.domain, node.op));
    if (op == ops_.end()) continue;
    op->second.is_tried = true;
    for (const Attribute& attribute : node.attributes) {
      const auto open = op->second.attributes.find(attribute.name);
      const rules::AttributeValues* known = rules::attribute_values(op->first, attribute.name);
      if (open != op->second.attributes.end() &&
          (known == nullptr || !known->is_default(attribute.value))) {
        open->second.insert(rules::print_value(attribute.value));
      }
    }
  }
}

std::vector<std::string> Coverage::untried() const {
  std::vector<std::string> all;
  for (const auto& [name, op] : ops_) {
    if (!op.is_tried) all.push_back(name);
  }
  for (const auto& [name, op] : ops_) {
    for (const auto& [attribute, tried] : op.attributes) {
      if (op.is_tried && tried.empty()) all.push_back(fmt::format("{}'s {}", name, attribute));
      const rules::AttributeValues* known = rules::attribute_values(name, attribute);
      if (tried.empty() || known == nullptr) continue;
      for (const AttributeValue& value : known->others) {
        const std::string text = rules::print_value(value);
        if (!tried.contains(text)) all.push_back(fmt::format("{}'s {}={}", name, attribute, text));
      }
    }
  }
  return all;
}

}  // namespace untwist::check
