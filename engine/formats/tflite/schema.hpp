// The facts of LiteRT's FlatBuffers schema, as of LiteRT 2.3. A test compares them with its
// package.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/tensor.hpp"

namespace untwist::tflite {

/// The fields of one type of table. That is all it takes to verify such a table and to copy it.
struct Schema {
  std::string_view name;
  /// A letter for each slot:
  ///   b i l    a number of 1, 4 or 8 bytes
  ///   B H I L  a vector of numbers of 1, 2, 4 or 8 bytes
  ///   s        a string
  ///   D        a vector of bytes that may be large
  ///   p        the place in the file of bytes that lie past the flatbuffer; their size comes next
  ///   t T      a table, and a vector of tables
  ///   u        one of a union's tables; the slot before it says which, counting from 1
  std::string_view fields;
  /// One for each t, T and u. That of a union has no fields, and its members as children.
  std::vector<const Schema*> children;

  /// The schema of the table in a slot. `member` picks one of a union's; null if there is none
  /// such.
  const Schema* child(int slot, std::int64_t member = 0) const;
};

const Schema& model_schema();

// The slots that untwist reads or changes, in each type of table.
// clang-format off
namespace slots {
struct Model { enum : int {
  version = 0, operator_codes = 1, subgraphs = 2, buffers = 4, metadata_buffer = 5, metadata = 6,
  signature_defs = 7 }; };
struct OperatorCode { enum : int {
  deprecated_builtin_code = 0, custom_code = 1, version = 2, builtin_code = 3 }; };
struct SubGraph { enum : int { tensors = 0, inputs = 1, outputs = 2, operators = 3, name = 4 }; };
struct Tensor { enum : int {
  shape = 0, type = 1, buffer = 2, name = 3, quantization = 4, is_variable = 5, sparsity = 6,
  shape_signature = 7, has_rank = 8, external_buffer = 10 }; };
struct QuantizationParameters { enum : int {
  min = 0, max = 1, scale = 2, zero_point = 3, details_type = 4, details = 5,
  quantized_dimension = 6 }; };
struct BlockwiseQuantization { enum : int { scales = 0, zero_points = 1 }; };
struct Operator { enum : int {
  opcode_index = 0, inputs = 1, outputs = 2, builtin_options_type = 3, builtin_options = 4,
  custom_options = 5, mutating_variable_inputs = 7, intermediates = 8, builtin_options_2 = 12 }; };
struct Buffer { enum : int { data = 0, offset = 1, size = 2 }; };
struct Metadata { enum : int { name = 0, buffer = 1 }; };
struct SignatureDef { enum : int { inputs = 0, outputs = 1, subgraph_index = 4 }; };
struct TensorMap { enum : int { tensor_index = 1 }; };
}  // namespace slots
// clang-format on

/// "CONV_2D". For a code that is newer than the list, "BUILTIN_" and the number.
std::string builtin_name(std::int64_t code);
/// -1 if there is no such builtin.
int builtin_code(std::string_view name);

/// Unknown for resources, variants and newer types.
DType dtype_of(std::int64_t tensor_type);
/// -1 if LiteRT has no such type.
int tensor_type(DType dtype);

}  // namespace untwist::tflite
