// Tensors in the text form: a type, and content that is a literal or a word such as `random`.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "engine/formats/reading.hpp"
#include "engine/formats/text/tokens.hpp"

namespace untwist::text {

/// Whether `word` makes a tensor's content: random, fill, file and the like.
bool is_content_word(std::string_view word);

/// A number that ends in ".0" if it would otherwise read as an integer.
std::string print_float(float number);
double parse_real(Tokens& tokens);

class TensorParser {
 public:
  TensorParser(Tokens& tokens, Reading& reading) : tokens_(tokens), reading_(reading) {}

  /// Whether the next tokens are a tensor that needs no declared type: a literal or a typed one.
  bool at_tensor() const;
  /// Such a tensor. A bare literal is i64, f32, bool or string, by how it is written.
  TensorPtr tensor();
  /// The content of a tensor of the declared type.
  TensorPtr content(const TensorType& type);
  /// From now on, data lies outside the text's folder. Each use must prove by its checksum that
  /// it knows the data, or a text graph could copy any file of the machine into a model.
  void require_checksums() { checksums_required_ = true; }

 private:
  struct Literal;

  void scan_literal(Literal& literal, std::size_t level);
  Tensor literal(std::optional<DType> dtype);
  Tensor plain_content(DType dtype, const std::vector<std::int64_t>& dims);
  Tensor random(DType dtype, std::uint64_t count);
  Tensor fill(DType dtype, std::uint64_t count);
  SharedBytes file(std::optional<std::uint64_t> size);
  TensorPtr sparse(DType dtype, std::vector<std::int64_t> dims, bool in_node);

  Tokens& tokens_;
  Reading& reading_;
  std::int64_t unseeded_ = 0;
  bool checksums_required_ = false;
  bool in_sparse_ = false;
};

/// `file(...)` for a tensor that is kept out of the text; otherwise nothing.
using Elsewhere = std::function<std::string(const Tensor&)>;

std::string print_tensor_type(const Tensor& tensor);
/// What TensorParser::content() reads back bit for bit.
std::string print_content(const Tensor& tensor, const Elsewhere& elsewhere);
/// What TensorParser::tensor() reads back: with no type, if `may_be_bare` and it needs none.
std::string print_tensor(const Tensor& tensor, const Elsewhere& elsewhere, bool may_be_bare);

}  // namespace untwist::text
