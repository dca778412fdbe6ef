#include "engine/formats/text/type.hpp"

#include <fmt/format.h>

#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/formats/reading.hpp"

namespace untwist::text {
namespace {

using namespace onnx;

constexpr int kLastDType = static_cast<int>(DType::f6e3m2);

std::string field_of(std::uint32_t number, std::string_view bytes) {
  std::string out;
  wire::put_bytes(out, number, bytes);
  return out;
}

std::string parse_dim(Tokens& tokens) {
  std::string dim;
  bool product = false;
  do {
    product = product || !dim.empty();
    if (tokens.peek().is_name()) {
      wire::put_bytes(dim, Dimension::dim_param, tokens.take().text);
    } else if (tokens.accept("?")) {
      product = true;
    } else {
      wire::put_integer(dim, Dimension::dim_value, tokens.integer("a size, a name or '?'"));
    }
  } while (tokens.accept("*"));
  return product ? "" : dim;
}

std::string parse_tensor_type(Tokens& tokens) {
  std::string tensor;
  wire::put_integer(tensor, TensorTypeProto::elem_type, static_cast<int>(parse_dtype(tokens)));
  if (tokens.accept("[")) {
    std::string shape;
    tokens.list("]", [&] { wire::put_bytes(shape, TensorShapeProto::dim, parse_dim(tokens)); });
    wire::put_bytes(tensor, TensorTypeProto::shape, shape);
  }
  return field_of(TypeProto::tensor_type, tensor);
}

std::string parse_container(Tokens& tokens) {
  const Token kind = tokens.take();
  if (kind.is("encoded")) return tokens.fields_argument({});
  if (!kind.is("seq") && !kind.is("optional") && !kind.is("map")) {
    tokens.fail(kind, "a shape takes square brackets, as in f32[2,3]");
  }
  tokens.expect("(");
  std::string inner;
  if (kind.is("map")) {
    wire::put_integer(inner, MapTypeProto::key_type, static_cast<int>(parse_dtype(tokens)));
    tokens.expect(",");
  }
  int count = 0;
  tokens.list(")", [&] {
    if (++count > 1) tokens.expected("')'");
    if (kind.is("map")) return wire::put_bytes(inner, MapTypeProto::value_type, parse_type(tokens));
    wire::put_bytes(inner, SequenceTypeProto::elem_type, parse_type(tokens));
  });
  if (kind.is("map")) return field_of(TypeProto::map_type, inner);
  return field_of(kind.is("seq") ? TypeProto::sequence_type : TypeProto::optional_type, inner);
}

/// A TypeProto holds something that the text has no word for.
struct Unspeakable {};

/// The fields of `message`, which has at most `first` and `second`, once each.
std::array<wire::Field, 2> only(std::string_view message, std::uint32_t first,
                                std::uint32_t second) {
  std::array<wire::Field, 2> found;
  for (const wire::Field& field : wire::Fields(message)) {
    wire::Field& slot = found[field.number == first ? 0 : 1];
    if (slot.number != 0 || (field.number != first && field.number != second)) throw Unspeakable{};
    slot = field;
  }
  return found;
}

std::string print_dtype(const wire::Field& field) {
  if (field.number == 0 || field.integer() <= 0 || field.integer() > 255) throw Unspeakable{};
  return spell_dtype(static_cast<DType>(field.integer()));
}

std::string print_tensor_type(std::string_view message) {
  const auto [dtype, shape] = only(message, TensorTypeProto::elem_type, TensorTypeProto::shape);
  if (shape.number == 0) return print_dtype(dtype);
  std::string dims;
  for (const wire::Field& dim : wire::Fields(shape.bytes())) {
    const auto [size, name] = only(dim.bytes(), Dimension::dim_value, Dimension::dim_param);
    if (dim.number != TensorShapeProto::dim || (size.number != 0 && name.number != 0)) {
      throw Unspeakable{};
    }
    if (!dims.empty()) dims += ',';
    dims += size.number != 0   ? std::to_string(size.integer())
            : name.number != 0 ? spell(name.bytes())
                               : "?";
  }
  return fmt::format("{}[{}]", print_dtype(dtype), dims);
}

std::string print_nested(std::string_view encoded, int depth) {
  if (encoded.empty()) return "?";
  const wire::Field kind = *wire::Fields(encoded);
  if (kind.encoded.size() != encoded.size() || depth > 8) throw Unspeakable{};
  if (kind.number == TypeProto::tensor_type) return print_tensor_type(kind.bytes());
  if (kind.number == TypeProto::map_type) {
    const auto [key, value] = only(kind.bytes(), MapTypeProto::key_type, MapTypeProto::value_type);
    return fmt::format("map({}, {})", print_dtype(key), print_nested(value.bytes(), depth + 1));
  }
  const bool sequence = kind.number == TypeProto::sequence_type;
  if (!sequence && kind.number != TypeProto::optional_type) throw Unspeakable{};
  const wire::Field element = only(kind.bytes(), SequenceTypeProto::elem_type, 0)[0];
  return fmt::format("{}({})", sequence ? "seq" : "optional",
                     print_nested(element.bytes(), depth + 1));
}

std::string print_dim(const Dim& dim, const SymbolTable& symbols) {
  std::string text =
      dim.is_static() || dim.coefficient() != 1 ? std::to_string(dim.coefficient()) : "";
  for (const Symbol symbol : dim.symbols()) {
    if (symbols.name(symbol).empty()) return "?";
    if (!text.empty()) text += '*';
    text += spell(symbols.name(symbol));
  }
  return text;
}

}  // namespace

std::string spell_dtype(DType dtype) {
  const int number = static_cast<int>(dtype);
  return number > kLastDType ? fmt::format("type{}", number) : std::string(dtype_name(dtype));
}

std::optional<DType> find_dtype(std::string_view word) {
  if (!word.starts_with("type")) {
    const std::optional<DType> dtype = untwist::parse_dtype(word);
    return dtype == DType::unknown ? std::nullopt : dtype;
  }
  const std::uint8_t number = to_number<std::uint8_t>(word.substr(4)).value_or(0);
  return number != 0 ? std::optional(static_cast<DType>(number)) : std::nullopt;
}

DType parse_dtype(Tokens& tokens) {
  const Token word = tokens.name("a type, such as f32[2,3]");
  if (const std::optional<DType> dtype = find_dtype(word.text)) return *dtype;
  // The names that NumPy and ONNX use.
  for (const auto& [prefix, letters] : std::initializer_list<std::array<std::string_view, 2>>{
           {"float", "f"}, {"bfloat", "bf"}, {"int", "i"}, {"uint", "u"}}) {
    if (!word.text.starts_with(prefix)) continue;
    const std::string_view bits = word.text.substr(prefix.size());
    const std::string ours = fmt::format("{}{}", letters, bits.empty() ? "32" : bits);
    if (find_dtype(ours)) {
      tokens.fail(word, "unknown type " + quote(word.text), "did you mean " + quote(ours) + "?");
    }
  }
  std::vector<std::string> known;
  for (int k = 1; k <= kLastDType; ++k) known.push_back(spell_dtype(static_cast<DType>(k)));
  tokens.unknown(word, "type", known);
}

std::string parse_type(Tokens& tokens) {
  if (tokens.accept("?")) return {};
  return tokens.second().is("(") ? parse_container(tokens) : parse_tensor_type(tokens);
}

std::string print_type(std::string_view encoded) {
  const auto verbatim = [&] { return fmt::format("encoded({})", in_quotes(encoded)); };
  try {
    return print_nested(encoded, 0);
  } catch (const Unspeakable&) {
    return verbatim();
  } catch (const wire::Malformed&) {
    return verbatim();
  }
}

std::string print_type(const TensorType& type, const SymbolTable& symbols) {
  if (type.dtype == DType::unknown) return "?";
  if (!type.shape) return spell_dtype(type.dtype);
  std::vector<std::string> dims;
  for (const Dim& dim : *type.shape) dims.push_back(print_dim(dim, symbols));
  return fmt::format("{}[{}]", spell_dtype(type.dtype), fmt::join(dims, ","));
}

}  // namespace untwist::text
