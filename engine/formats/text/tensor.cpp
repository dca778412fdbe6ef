#include "engine/formats/text/tensor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/tensor.hpp"
#include "engine/formats/text/type.hpp"
#include "engine/support/source.hpp"
#include "engine/tensor/number.hpp"

namespace untwist::text {
namespace {

constexpr std::array<std::string_view, 6> kContentWords{"random", "fill",   "file",
                                                        "bytes",  "sparse", "sparse_initializer"};

/// The bits of an element of a real type. Nothing if `text` is no such element.
std::optional<std::uint64_t> to_bits(DType dtype, std::string_view text) {
  if (text == "true" || text == "false") text = text == "true" ? "1" : "0";
  if (is_float(dtype)) {
    const std::optional<double> number = to_number<double>(text);
    return number ? std::optional(encode_number(dtype, *number, false)) : std::nullopt;
  }
  if (dtype == DType::u64) return to_number<std::uint64_t>(text);
  const std::optional<std::int64_t> number = to_number<std::int64_t>(text);
  if (!number || (dtype == DType::boolean && *number != 0 && *number != 1)) return {};
  const std::uint64_t bits = *number & (~std::uint64_t{0} >> (64 - bit_width(dtype)));
  return decode_integer(dtype, bits) == *number ? std::optional(bits) : std::nullopt;
}

template <class Number>
std::string shortest(Number number) {
  std::array<char, 32> digits;
  std::string text(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

/// Nothing if no number reads back as these bits, as for a NaN with a payload.
std::optional<std::string> print_element(const Tensor& tensor, std::size_t index) {
  if (tensor.dtype == DType::string) return in_quotes(tensor.strings[index]);
  const std::uint64_t bits = load_bits(tensor.bytes.data(), bit_width(tensor.dtype), index);
  std::string text;
  if (is_float(tensor.dtype)) {
    const double number = decode_number(tensor.dtype, bits);
    text = tensor.dtype == DType::f64 ? shortest(number) : shortest(static_cast<float>(number));
  } else if (tensor.dtype == DType::boolean) {
    text = bits != 0 ? "true" : "false";
  } else {
    text = tensor.dtype == DType::u64 ? std::to_string(bits)
                                      : std::to_string(decode_integer(tensor.dtype, bits));
  }
  return to_bits(tensor.dtype, text) == bits ? std::optional(text) : std::nullopt;
}

/// A flat list, or for a scalar its element.
std::optional<std::string> print_literal(const Tensor& tensor) {
  constexpr std::int64_t kPerLine = 16;
  if (!is_real(tensor.dtype) && tensor.dtype != DType::string) return {};
  if (tensor.dims.empty()) return print_element(tensor, 0);
  std::string text = "[";
  for (std::int64_t k = 0, count = tensor.size(); k < count; ++k) {
    const std::optional<std::string> element = print_element(tensor, k);
    if (!element) return {};
    if (k != 0) text += k % kPerLine == 0 ? ",\n    " : ", ";
    text += *element;
  }
  return text + "]";
}

bool is_uniform(const Tensor& tensor) {
  const std::size_t width = bit_width(tensor.dtype) / 8;
  if (!is_real(tensor.dtype) || width == 0 || tensor.size() <= 8) return false;
  const std::string_view bytes = as_chars(tensor.bytes);
  return bytes.substr(width) == bytes.substr(0, bytes.size() - width);
}

/// SplitMix64. The format fixes it, so a seed means the same numbers everywhere.
std::uint64_t next_random(std::uint64_t& state) {
  std::uint64_t z = state += 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

Tensor holding(DType dtype, SharedBytes bytes) {
  return {.dtype = dtype, .bytes = as_bytes(bytes.view), .owner = std::move(bytes.owner)};
}

/// `count` elements of a real type, whose bits are `element(0)`, `element(1)` and so on.
template <class Element>
Tensor generate(DType dtype, std::uint64_t count, Element element) {
  std::string bytes(byte_count(dtype, count), '\0');
  const int width = bit_width(dtype);
  for (std::uint64_t k = 0; k < count; ++k) {
    store_bits(reinterpret_cast<std::byte*>(bytes.data()), width, k, element(k));
  }
  return holding(dtype, SharedBytes::own(std::move(bytes)));
}

DType implied_dtype(std::span<const Token> elements) {
  if (elements.empty()) return DType::i64;
  if (elements[0].kind == Token::Kind::string) return DType::string;
  if (elements[0].is("true") || elements[0].is("false")) return DType::boolean;
  return std::ranges::any_of(elements, &Token::is_real) ? DType::f32 : DType::i64;
}

}  // namespace

bool is_content_word(std::string_view word) {
  return std::ranges::find(kContentWords, word) != kContentWords.end();
}

std::string print_float(float number) {
  // A few floats' shortest digits round to their neighbour when they are read as a double first.
  const std::string text = shortest(number);
  return static_cast<float>(*to_number<double>(text)) == number ? text : shortest<double>(number);
}

double parse_real(Tokens& tokens) {
  if (tokens.peek().kind != Token::Kind::number) tokens.expected("a number");
  const Token token = tokens.take();
  const std::optional<double> number = to_number<double>(token.text);
  if (!number) tokens.fail(token, quote(token.text) + " is not a number");
  return *number;
}

struct TensorParser::Literal {
  std::vector<Token> elements;
  /// -1 for a list whose first instance is still open.
  std::vector<std::int64_t> dims;
};

bool TensorParser::at_tensor() const {
  const Token& next = tokens_.peek();
  return next.kind == Token::Kind::number || next.is("[") ||
         (next.kind == Token::Kind::word && tokens_.second().is("["));
}

TensorPtr TensorParser::tensor() {
  if (tokens_.peek().kind != Token::Kind::word) return std::make_shared<Tensor>(literal({}));
  TensorType type{parse_dtype(tokens_), Shape()};
  tokens_.expect("[");
  tokens_.list("]", [&] { type.shape->emplace_back(tokens_.integer("a size")); });
  return content(type);
}

TensorPtr TensorParser::content(const TensorType& type) {
  const Token start = tokens_.peek();
  if (type.dtype == DType::unknown || (type.shape && !is_static(*type.shape))) {
    tokens_.fail(start, "a constant needs a tensor type with known sizes");
  }
  if (!type.shape) {
    if (start.kind != Token::Kind::word) return std::make_shared<Tensor>(literal(type.dtype));
    tokens_.fail(start, "this constant needs a shape, as in f32[2,3]");
  }
  std::vector<std::int64_t> dims = static_sizes(*type.shape);
  if (start.is("sparse") || start.is("sparse_initializer")) {
    return sparse(type.dtype, std::move(dims), tokens_.take().is("sparse"));
  }
  Tensor tensor = plain_content(type.dtype, dims);
  tensor.dims = std::move(dims);
  using onnx::TensorProto;
  Passthrough extra = tokens_.extra({TensorProto::dims, TensorProto::data_type,
                                     TensorProto::segment, TensorProto::name, TensorProto::raw_data,
                                     TensorProto::external_data, TensorProto::data_location});
  if (!extra.empty()) {
    tensor.origin =
        std::make_shared<TensorOrigin>(TensorOrigin{.passthrough = extra, .external = true});
  }
  return std::make_shared<Tensor>(std::move(tensor));
}

Tensor TensorParser::plain_content(DType dtype, const std::vector<std::int64_t>& dims) {
  const std::uint64_t count = checked_count(dtype, dims);
  const Token start = tokens_.peek();
  if (start.kind != Token::Kind::word) {
    Tensor tensor = literal(dtype);
    if (tensor.dims == dims || (tensor.dims.size() <= 1 && std::cmp_equal(tensor.size(), count)))
      return tensor;
    tokens_.fail(start,
                 fmt::format("this is {}, and the declared shape has {} elements",
                             print_tensor_type(tensor), count),
                 tensor.dims.empty() ? "to repeat a number, write fill(number)" : "");
  }
  if (!is_content_word(start.text)) {
    tokens_.unknown(start, "content",
                    std::vector<std::string>(kContentWords.begin(), kContentWords.end()));
  }
  tokens_.take();
  const bool raw = start.is("file") || start.is("bytes");
  if (raw ? dtype == DType::string : !is_real(dtype)) {
    tokens_.fail(start,
                 fmt::format("{} cannot make a tensor of {}", start.text, spell_dtype(dtype)));
  }
  const std::uint64_t size = byte_count(dtype, count);
  if (!raw) {
    reading_.count_generated(size);
    return start.is("fill") ? fill(dtype, count) : random(dtype, count);
  }
  const bool known = bit_width(dtype) != 0;
  if (start.is("file")) return holding(dtype, file(known ? std::optional(size) : std::nullopt));
  const std::string_view bytes = tokens_.string_argument("the bytes");
  if (known && bytes.size() != size) {
    tokens_.fail(start,
                 fmt::format("these are {} bytes, and the type needs {}", bytes.size(), size));
  }
  return holding(dtype, SharedBytes::own(std::string(bytes)));
}

void TensorParser::scan_literal(Literal& literal, std::size_t level) {
  const Token start = tokens_.peek();
  const auto ragged = [&] { tokens_.fail(start, "the rows of this list differ in shape"); };
  if (!tokens_.accept("[")) {
    if (start.kind != Token::Kind::number && start.kind != Token::Kind::string) {
      tokens_.expected("a number or a list");
    }
    if (level != literal.dims.size()) ragged();
    literal.elements.push_back(tokens_.take());
    return;
  }
  if (level == literal.dims.size()) {
    if (!literal.elements.empty()) ragged();
    literal.dims.push_back(-1);
  }
  std::int64_t count = 0;
  tokens_.list("]", [&] {
    scan_literal(literal, level + 1);
    ++count;
  });
  if (literal.dims[level] != -1 && literal.dims[level] != count) ragged();
  literal.dims[level] = count;
}

Tensor TensorParser::literal(std::optional<DType> declared) {
  const Token start = tokens_.peek();
  Literal literal;
  scan_literal(literal, 0);
  const DType dtype = declared.value_or(implied_dtype(literal.elements));
  checked_count(dtype, literal.dims);
  const auto refuse = [&](const Token& element) {
    tokens_.fail(element,
                 fmt::format("{} is not a value of {}", quote(element.text), spell_dtype(dtype)));
  };
  Tensor tensor{dtype};
  if (dtype == DType::string) {
    for (const Token& element : literal.elements) {
      if (element.kind != Token::Kind::string) refuse(element);
      tensor.strings.emplace_back(element.text);
    }
  } else if (is_real(dtype)) {
    tensor = generate(dtype, literal.elements.size(), [&](std::size_t k) {
      const Token& element = literal.elements[k];
      const std::optional<std::uint64_t> bits = to_bits(dtype, element.text);
      if (!bits || element.kind != Token::Kind::number) refuse(element);
      return *bits;
    });
  } else {
    tokens_.fail(start, "a tensor of " + spell_dtype(dtype) + " is written as bytes(\"...\")");
  }
  tensor.dims = std::move(literal.dims);
  return tensor;
}

Tensor TensorParser::random(DType dtype, std::uint64_t count) {
  const Token start = tokens_.peek();
  // Without a seed, the first random tensor has -1, the next -2, and so on.
  std::int64_t seed = 0;
  bool seeded = false;
  std::vector<double> range;
  if (tokens_.accept("(")) {
    tokens_.list(")", [&] {
      if (std::exchange(seeded, true)) return range.push_back(parse_real(tokens_));
      seed = tokens_.integer("a seed");
    });
  }
  if (!seeded) seed = --unseeded_;
  std::string recipe = fmt::format("random({}", seed);
  for (const double bound : range) recipe += fmt::format(", {}", bound);
  if (range.empty())
    range = {is_float(dtype) ? -1.0 : 0.0, is_float(dtype)                                   ? 1.0
                                           : bit_width(dtype) < 4 || dtype == DType::boolean ? 2.0
                                                                                             : 8.0};
  if (range.size() != 2 || !(range[0] <= range[1]) || !std::isfinite(range[1] - range[0])) {
    tokens_.fail(start, "expected random(seed) or random(seed, low, high)");
  }
  auto state = static_cast<std::uint64_t>(seed);
  Tensor tensor = generate(dtype, count, [&](std::uint64_t) {
    const double unit = static_cast<double>(next_random(state) >> 11) * 0x1p-53;
    const double number = std::fma(unit, range[1] - range[0], range[0]);
    return encode_number(dtype, is_float(dtype) ? number : std::floor(number));
  });
  tensor.origin =
      std::make_shared<TensorOrigin>(TensorOrigin{.external = true, .recipe = recipe + ")"});
  return tensor;
}

Tensor TensorParser::fill(DType dtype, std::uint64_t count) {
  tokens_.expect("(");
  if (tokens_.peek().kind != Token::Kind::number) tokens_.expected("a number");
  const std::uint64_t bits = load_bits(literal(dtype).bytes.data(), bit_width(dtype), 0);
  tokens_.expect(")");
  return generate(dtype, count, [&](std::uint64_t) { return bits; });
}

SharedBytes TensorParser::file(std::optional<std::uint64_t> size) {
  tokens_.expect("(");
  const Token name = tokens_.peek();
  tokens_.string("the name of a file");
  const std::int64_t offset = tokens_.accept(",") ? tokens_.integer("an offset") : 0;
  const std::string_view stated = tokens_.accept(",") ? tokens_.string("a checksum") : "";
  tokens_.expect(")");
  if (stated.empty() && checksums_required_) {
    tokens_.fail(name, "data in another folder needs its checksum, which 'untwist print' writes");
  }
  SharedBytes bytes = reading_.data(name.text, offset, size);
  if (!stated.empty() && stated != fmt::format("{:016x}", checksum(bytes))) {
    tokens_.fail(name,
                 "the data in " + quote(name.text) + " has changed since this text was written");
  }
  return bytes;
}

TensorPtr TensorParser::sparse(DType dtype, std::vector<std::int64_t> dims, bool in_node) {
  if (std::exchange(in_sparse_, true)) throw Refusal{"the parts of a sparse tensor are dense"};
  TensorOrigin origin{.sparse_in_node = in_node};
  tokens_.expect("(");
  origin.sparse_values = tensor();
  tokens_.expect(",");
  origin.sparse_indices = tensor();
  tokens_.expect(")");
  in_sparse_ = false;
  if (origin.sparse_values->dtype != dtype)
    throw Refusal{"its values are not " + spell_dtype(dtype)};
  return onnx::make_dense(std::move(origin), std::move(dims), reading_);
}

std::string print_tensor_type(const Tensor& tensor) {
  return print_type(TensorType::of(tensor), SymbolTable());
}

std::string print_content(const Tensor& tensor, const Elsewhere& elsewhere) {
  if (onnx::is_sparse(tensor)) {
    const TensorOrigin& origin = *tensor.origin;
    const std::string values = print_tensor(*origin.sparse_values, elsewhere, true);
    return fmt::format("{}({}, {})", origin.sparse_in_node ? "sparse" : "sparse_initializer",
                       values, print_tensor(*origin.sparse_indices, elsewhere, true));
  }
  if (tensor.origin && !tensor.origin->recipe.empty()) return tensor.origin->recipe;
  if (bit_width(tensor.dtype) != 0) {
    if (std::string reference = elsewhere(tensor); !reference.empty()) return reference;
  }
  if (is_uniform(tensor)) {
    if (const auto element = print_element(tensor, 0)) return "fill(" + *element + ")";
  }
  const std::optional<std::string> literal = print_literal(tensor);
  return literal ? *literal : "bytes(" + in_quotes(as_chars(tensor.bytes)) + ")";
}

std::string print_tensor(const Tensor& tensor, const Elsewhere& elsewhere, bool may_be_bare) {
  const std::string content = print_content(tensor, elsewhere);
  const bool implied =
      tensor.dtype == DType::i64 ||
      (tensor.size() != 0 && (tensor.dtype == DType::f32 || tensor.dtype == DType::boolean));
  const bool bare = may_be_bare && implied && tensor.dims.size() <= 1 && !content.ends_with(')');
  return bare ? content : print_tensor_type(tensor) + " " + content;
}

}  // namespace untwist::text
