#include "engine/formats/text/attribute.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/formats/onnx/calls.hpp"
#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/tensor.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/formats/text/type.hpp"
#include "engine/tensor/number.hpp"

namespace untwist::text {
namespace {

using onnx::AttributeProto;

/// ONNX's attribute types, from number 1 on.
constexpr std::array<std::string_view, 8> kKinds{"float", "int",    "string", "tensor",
                                                 "graph", "floats", "ints",   "strings"};

OpaqueAttribute parse_reference(Tokens& tokens) {
  tokens.expect("(");
  const Token name = tokens.name("the name of the function's attribute");
  tokens.expect(",");
  const Token kind = tokens.name("its kind, such as float or ints");
  const auto* const found = std::ranges::find(kKinds, kind.text);
  if (found == kKinds.end()) {
    tokens.unknown(kind, "kind of attribute",
                   std::vector<std::string>(kKinds.begin(), kKinds.end()));
  }
  tokens.expect(")");
  return onnx::reference_to(name.text, found - kKinds.begin() + 1);
}

float parse_float(Tokens& tokens) {
  return static_cast<float>(
      decode_number(DType::f32, encode_number(DType::f32, parse_real(tokens))));
}

AttributeValue parse_list(Tokens& tokens, bool floats) {
  std::vector<std::string> strings;
  if (tokens.peek().kind == Token::Kind::string) {
    tokens.list("]", [&] { strings.emplace_back(tokens.string("a string")); });
    return strings;
  }
  std::vector<std::int64_t> integers;
  std::vector<float> reals;
  tokens.list("]", [&] {
    floats = floats || tokens.peek().is_real();
    if (!floats) integers.push_back(tokens.integer("a number"));
    reals.push_back(floats ? parse_float(tokens) : static_cast<float>(integers.back()));
  });
  return floats ? AttributeValue(std::move(reals)) : AttributeValue(std::move(integers));
}

AttributeValue parse_word(Tokens& tokens) {
  const Token word = tokens.take();
  if (word.is("ref")) return parse_reference(tokens);
  if (word.is("no_floats")) return std::vector<float>();
  if (word.is("no_strings")) return std::vector<std::string>();
  if (word.is("encoded")) {
    OpaqueAttribute opaque = onnx::opaque_attribute(tokens.fields_argument({AttributeProto::name}));
    onnx::check_opaque_attribute(opaque.encoded);
    return opaque;
  }
  if (const std::optional<DType> dtype = find_dtype(word.text))
    return static_cast<std::int64_t>(*dtype);
  tokens.fail(word, quote(word.text) + " is not the value of an attribute",
              "for a string, write " + in_quotes(word.text));
}

std::string print_opaque(const OpaqueAttribute& opaque) {
  const std::string& name = opaque.refers_to;
  for (std::size_t k = 0; k < kKinds.size(); ++k) {
    if (opaque.encoded == onnx::reference_to(name, static_cast<std::int64_t>(k) + 1).encoded) {
      return fmt::format("ref({}, {})", spell(name), kKinds[k]);
    }
  }
  return fmt::format("encoded({})", in_quotes(opaque.encoded));
}

struct AttributePrinter {
  const Elsewhere& elsewhere;

  std::string operator()(std::int64_t value) const { return std::to_string(value); }
  std::string operator()(float value) const { return print_float(value); }
  std::string operator()(const std::string& value) const { return in_quotes(value); }
  std::string operator()(const TensorPtr& tensor) const {
    return print_tensor(*tensor, elsewhere, false);
  }
  std::string operator()(const OpaqueAttribute& opaque) const { return print_opaque(opaque); }

  template <class Element>
  std::string operator()(const std::vector<Element>& list) const {
    if (list.empty() && std::is_same_v<Element, float>) return "no_floats";
    if (list.empty() && std::is_same_v<Element, std::string>) return "no_strings";
    std::vector<std::string> items;
    for (const Element& element : list) items.push_back((*this)(element));
    return fmt::format("[{}]", fmt::join(items, ","));
  }
};

}  // namespace

AttributeValue parse_attribute(Tokens& tokens, TensorParser& tensors, bool floats) {
  const Token& next = tokens.peek();
  if (next.kind == Token::Kind::string) return std::string(tokens.take().text);
  if (next.kind == Token::Kind::word) {
    return tensors.at_tensor() ? AttributeValue(tensors.tensor()) : parse_word(tokens);
  }
  if (tokens.accept("[")) return parse_list(tokens, floats);
  if (floats || next.is_real()) return parse_float(tokens);
  return tokens.integer("the attribute's value");
}

std::string print_attribute(const Node& node, const Attribute& attribute,
                            const Elsewhere& elsewhere) {
  const auto* number = std::get_if<std::int64_t>(&attribute.value);
  const bool is_dtype =
      node.domain.empty() && (attribute.name == "to" || attribute.name == "dtype");
  if (is_dtype && number != nullptr && *number > 0 && *number < 256) {
    return spell_dtype(static_cast<DType>(*number));
  }
  return std::visit(AttributePrinter{elsewhere}, attribute.value);
}

Passthrough parse_attribute_extra(Tokens& tokens) {
  return tokens.extra({AttributeProto::name, AttributeProto::type, AttributeProto::ref_attr_name,
                       AttributeProto::f, AttributeProto::i, AttributeProto::s, AttributeProto::t,
                       AttributeProto::g, AttributeProto::floats, AttributeProto::ints,
                       AttributeProto::strings, AttributeProto::graphs,
                       AttributeProto::sparse_tensor});
}

}  // namespace untwist::text
