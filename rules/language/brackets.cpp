#include "rules/language/brackets.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/formats/text/attribute.hpp"
#include "engine/formats/text/text.hpp"
#include "engine/rewrite/syntax.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/attributes.hpp"
#include "engine/tensor/schemas.hpp"
#include "rules/language/attribute_values.hpp"

namespace untwist::rules {
namespace {

constexpr std::int64_t kLastInput = 255;

/// The input that "$1" stands for, or -1 for the name of an attribute.
int input_named(std::string_view name) {
  return name.starts_with('$') ? static_cast<int>(*rewrite::parse_integer(name.substr(1))) : -1;
}

std::optional<Ints> integers_of(const AttributeValue* value) {
  if (const auto* one = std::get_if<std::int64_t>(value)) return Ints{*one};
  const auto* list = std::get_if<Ints>(value);
  return list == nullptr ? std::nullopt : std::optional(*list);
}

/// The parameter of `row` that `name` spells at some opset, or null.
const Parameter* parameter_named(std::string_view name, const OpRow& row, const OpTable& table) {
  const auto spells = [&](const Parameter& each) {
    return name.starts_with('$') ? each.input == input_named(name) : each.attribute == name;
  };
  for (const OpRow& other : table.rows()) {
    if (other.name != row.name || other.domain != row.domain) continue;
    if (spells(other.axes)) return &row.axes;
    if (spells(other.extents)) return &row.extents;
  }
  return nullptr;
}

/// What the node itself says for a parameter.
std::optional<Shape> stated(const Operation& operation, const Parameter& parameter) {
  const auto found = std::ranges::find(operation.lifted, parameter.input, &LiftedOperand::input);
  if (found != operation.lifted.end()) return found->elements;
  const auto numbers = integers_of(operation.node.find(parameter.attribute));
  return numbers ? std::optional(Shape(numbers->begin(), numbers->end())) : std::nullopt;
}

/// With nothing wanted, whether the parameter has its default.
bool has_parameter(const Site& site, const Parameter& parameter, std::optional<Ints> wanted) {
  const std::optional<Shape> own = stated(site.operation, parameter);
  if (own && !is_static(*own)) return false;
  std::optional<Ints> found = own ? static_sizes(*own) : parameter.fallback;
  if (!wanted) wanted = parameter.fallback;
  if (&parameter == &site.row->axes && found && wanted && site.types[0].shape) {
    for (Ints* axes : {&*found, &*wanted}) {
      for (std::int64_t& axis : *axes) axis += axis < 0 ? std::ssize(site.shape(0)) : 0;
    }
  }
  return found == wanted;
}

/// A whole number is a float where the op takes one.
AttributeValue as_taken(const Node& node, const Attribute& attribute) {
  const AttributeValues* known =
      attribute_values(qualified_name(node.domain, node.op), attribute.name);
  const bool takes_float =
      (node.domain.empty() && is_float_attribute(node.op, attribute.name)) ||
      node.get<float>(attribute.name) != nullptr ||
      (known != nullptr && known->fallback && std::holds_alternative<float>(*known->fallback));
  if (!takes_float) return attribute.value;
  if (const auto* one = std::get_if<std::int64_t>(&attribute.value)) {
    return static_cast<float>(*one);
  }
  const auto* list = std::get_if<Ints>(&attribute.value);
  return list == nullptr ? attribute.value : std::vector<float>(list->begin(), list->end());
}

bool has_default(const Node& node, std::string_view name, const AttributeValue& value) {
  const AttributeValues* known = attribute_values(qualified_name(node.domain, node.op), name);
  return known != nullptr && known->is_default(value);
}

}  // namespace

std::string print_value(const AttributeValue& value) {
  return text::print_attribute({}, {"", value}, [](const Tensor&) { return "..."; });
}

Brackets::Brackets(const Source& source, std::string_view text, std::string_view op)
    : is_written_(true) {
  for (std::string_view rest = text.substr(1, text.size() - 2);;) {
    rest.remove_prefix(std::min(rest.size(), rest.find_first_not_of(", \n\t")));
    if (rest.empty()) return;
    std::size_t end = 0;
    bool in_string = false;
    for (int depth = 0; end < rest.size() && (depth > 0 || in_string || rest[end] != ','); ++end) {
      in_string ^= rest[end] == '"';
      if (!in_string)
        depth += static_cast<int>(rest[end] == '[') - static_cast<int>(rest[end] == ']');
    }
    read_item(source, rest.substr(0, end), op);
    rest.remove_prefix(end);
  }
}

void Brackets::read_item(const Source& source, std::string_view item, std::string_view op) {
  const std::size_t offset = item.data() - source.text().data();
  std::string_view name = take_until(item, '=');
  name = name.substr(0, name.find_last_not_of(' ') + 1);
  if (item.find('?') < item.find('"')) {
    source.fail(offset, "an attribute in brackets cannot be a variable",
                "match (?f:Op ...), and use the functions on attributes");
  }
  // A rule's lists need no commas, but a text graph's do.
  std::string spelt(item);
  for (std::size_t k = 1; spelt.starts_with('[') && k + 1 < spelt.size(); ++k) {
    const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
    const std::size_t next = spelt.find_first_not_of(' ', k);
    if (spelt[k] == ' ' && is_digit(spelt[k - 1]) && next != std::string::npos &&
        (is_digit(spelt[next]) || spelt[next] == '-')) {
      spelt[k] = ',';
    }
  }
  std::optional<AttributeValue> value;
  try {
    const Model model = parse_text_graph({"", fmt::format("y = Relu(a={})", spelt)});
    const std::vector<Attribute>& parsed = model.graph.nodes.back().attributes;
    if (parsed.size() == 1) value = parsed[0].value;
  } catch (const Error&) {
    value.reset();
  }
  if (name.starts_with('$')) {
    const auto input = rewrite::parse_integer(name.substr(1));
    if (!input || *input < 0 || *input > kLastInput || !value || !integers_of(&*value)) {
      source.fail(offset, "expected an operand's number and a list, such as $1=[0,2]");
    }
  } else if (name.empty() || !value || std::holds_alternative<OpaqueAttribute>(*value)) {
    source.fail(offset, "expected an attribute, such as axis=1");
  } else if (const auto known = attribute_names(op);
             name == "layout" && std::holds_alternative<Ints>(*value)) {
    layout_ = std::get<Ints>(*value);
    return;
  } else if (is_standard_op(op) && std::ranges::count(known, name) == 0) {
    source.fail(offset, fmt::format("'{}' has no attribute '{}'", op, name), suggest(name, known));
  }
  if (lists(name)) source.fail(offset, fmt::format("'{}' is given twice", name));
  attributes_.push_back({std::string(name), std::move(*value)});
}

bool Brackets::lists(std::string_view name) const {
  return std::ranges::count(attributes_, name, &Attribute::name) > 0;
}

std::string Brackets::set(Operation& operation, const OpRow& row, const OpTable& table) const {
  for (const Attribute& attribute : attributes_) {
    const Parameter* parameter = parameter_named(attribute.name, row, table);
    const std::optional<Ints> numbers = integers_of(&attribute.value);
    if (parameter == nullptr && !attribute.name.starts_with('$')) {
      operation.node.set(attribute.name, as_taken(operation.node, attribute));
    } else if (parameter != nullptr && numbers && (!parameter->scalar || numbers->size() == 1) &&
               (parameter->input >= 0 || !parameter->attribute.empty())) {
      operation.set(*parameter, {numbers->begin(), numbers->end()});
    } else {
      return fmt::format("at this opset, {} takes no {}={}", row.name, attribute.name,
                         print_value(attribute.value));
    }
  }
  std::ranges::sort(operation.lifted, {}, &LiftedOperand::input);
  return {};
}

std::string Brackets::mismatch(const Site& site, const OpTable& table, bool exact) const {
  const Node& node = site.operation.node;
  const Perm* order = node.layout.input(0);
  if (layout_ ? order == nullptr || *order != *layout_
              : (exact || is_written_) && !node.layout.is_standard()) {
    return node.layout.is_standard() ? "it is in the standard layout" : "it is in another layout";
  }
  std::vector<const Parameter*> unlisted{&site.row->axes, &site.row->extents};
  for (const Attribute& attribute : attributes_) {
    const Parameter* parameter = parameter_named(attribute.name, *site.row, table);
    std::erase(unlisted, parameter);
    const AttributeValue wanted = as_taken(node, attribute);
    const AttributeValue* own = node.find(attribute.name);
    const bool fits =
        parameter != nullptr
            ? integers_of(&wanted) && has_parameter(site, *parameter, integers_of(&wanted))
        : own != nullptr ? *own == wanted
                         : has_default(node, attribute.name, wanted);
    if (!fits) return fmt::format("it does not have {}={}", attribute.name, print_value(wanted));
  }
  if (!exact) return {};
  for (const Parameter* parameter : unlisted) {
    if (has_parameter(site, *parameter, {})) continue;
    return fmt::format("it has {}, which the pattern does not list",
                       parameter == &site.row->axes ? "axes" : "sizes");
  }
  const bool has_weights =
      site.row->kind == OpKind::conv || site.row->kind == OpKind::conv_transpose;
  for (const auto& [name, value, passthrough] : node.attributes) {
    if (lists(name) || parameter_named(name, *site.row, table) != nullptr ||
        has_default(node, name, value) || (has_weights && name == "kernel_shape")) {
      continue;
    }
    return fmt::format("it has {}={}, which the pattern does not list", name, print_value(value));
  }
  return {};
}

}  // namespace untwist::rules
