#include "engine/tensor/graph.hpp"

#include <algorithm>

namespace untwist {

const Perm* Layout::input(std::size_t k) const {
  return k < inputs.size() && !inputs[k].empty() ? &inputs[k] : nullptr;
}

const Perm* Layout::output(std::size_t k) const {
  return k < outputs.size() && !outputs[k].empty() ? &outputs[k] : nullptr;
}

const AttributeValue* Node::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &found->value;
}

std::int64_t Node::int_or(std::string_view attribute, std::int64_t fallback) const {
  const auto* value = get<std::int64_t>(attribute);
  return value == nullptr ? fallback : *value;
}

void Node::set(std::string_view attribute, AttributeValue value) {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  if (found == attributes.end()) {
    attributes.push_back({std::string(attribute), std::move(value)});
  } else {
    found->value = std::move(value);
  }
}

void Node::erase(std::string_view attribute) {
  std::erase_if(attributes, [&](const Attribute& each) { return each.name == attribute; });
}

bool Node::has_opaque_attribute() const {
  return std::ranges::any_of(attributes, [](const Attribute& attribute) {
    return std::holds_alternative<OpaqueAttribute>(attribute.value);
  });
}

ValueId Graph::add_value(GraphValue value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(TensorPtr tensor, std::string value_name) {
  TensorType type = TensorType::of(*tensor);
  return add_value({std::move(value_name), std::move(type), std::move(tensor)});
}

std::int64_t opset_version(const std::vector<Opset>& opsets, std::string_view domain) {
  const auto found = std::ranges::find(opsets, domain, &Opset::domain);
  return found == opsets.end() ? 0 : found->version;
}

std::string qualified_name(std::string_view domain, std::string_view op) {
  return domain.empty() ? std::string(op) : std::string(domain).append("::").append(op);
}

std::string describe(const Graph& graph, const Node& node) {
  const auto on_one_line = [](std::string text) {
    std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, '?');
    return text;
  };
  if (!node.name.empty()) return on_one_line(node.op + " '" + node.name + "'");
  for (const ValueId output : node.outputs) {
    if (output != kNoValue && !graph.values[output].name.empty()) {
      return on_one_line(node.op + " producing '" + graph.values[output].name + "'");
    }
  }
  return on_one_line(node.op);
}

bool contradict(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype && a.dtype != DType::unknown && b.dtype != DType::unknown) return true;
  const auto may_equal = [](const Dim& x, const Dim& y) {
    return x == y || !x.is_static() || !y.is_static();
  };
  return a.shape && b.shape && !std::ranges::equal(*a.shape, *b.shape, may_equal);
}

std::string to_string(const TensorType& type, const SymbolTable& symbols) {
  return std::string(dtype_name(type.dtype)) + (type.shape ? symbols.to_string(*type.shape) : "");
}

}  // namespace untwist
