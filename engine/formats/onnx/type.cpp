#include "engine/formats/onnx/type.hpp"

#include "engine/formats/limits.hpp"
#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/wire.hpp"

namespace untwist {
namespace onnx {
namespace {

using wire::Field;
using wire::Fields;

/// A TypeProto, and whether the TensorType holds all of it.
struct Declared {
  TensorType type;
  bool plain = true;
};

std::optional<Dim> read_dim(std::string_view message, Declared& declared, Reading& reading) {
  std::int64_t size = -1;
  std::string_view name;
  for (const Field& field : Fields(message)) {
    if (field.number == Dimension::dim_value) {
      size = field.integer();
      name = {};
    } else if (field.number == Dimension::dim_param) {
      name = field.bytes();
      size = -1;
    } else {
      declared.plain = false;
    }
  }
  return size >= 0 ? Dim(size) : reading.symbol(name);
}

void read_shape(std::string_view message, Declared& declared, Reading& reading) {
  Shape shape;
  bool whole = true;
  for (const Field& field : Fields(message)) {
    if (field.number != TensorShapeProto::dim) continue;
    const std::optional<Dim> dim = read_dim(field.bytes(), declared, reading);
    whole = whole && dim;
    shape.push_back(dim.value_or(1));
    if (shape.size() > limits::kMaxRank) check_type({DType::unknown, shape});
  }
  if (whole) declared.type.shape = std::move(shape);
}

Declared read_type(std::string_view message, Reading& reading) {
  Declared declared;
  int kinds = 0;
  for (const Field& outer : Fields(message)) {
    const bool is_kind =
        outer.number <= TypeProto::optional_type && outer.number != TypeProto::denotation;
    if (is_kind && ++kinds > 1) throw Refusal{"it has more than one type"};
    if (outer.number != TypeProto::tensor_type) {
      declared.plain = false;
      continue;
    }
    for (const Field& field : Fields(outer.bytes())) {
      if (field.number == TensorTypeProto::shape) {
        read_shape(wire::find_message(outer.bytes(), field.number), declared, reading);
      }
      if (field.number != TensorTypeProto::elem_type) continue;
      const std::int64_t dtype = field.integer();
      if (dtype < 0 || dtype > 255)
        throw Refusal{std::to_string(dtype) + " is not an element type"};
      declared.type.dtype = static_cast<DType>(dtype);
    }
  }
  check_type(declared.type);
  return declared;
}

std::string write_shape(const Shape& shape, const SymbolTable& symbols, std::string_view earlier) {
  std::vector<std::string_view> old_dims;
  for (const Field& field : Fields(earlier)) {
    if (field.number == TensorShapeProto::dim) old_dims.push_back(field.bytes());
  }
  std::string out;
  for (std::size_t k = 0; k < shape.size(); ++k) {
    std::string dim;
    if (shape[k].is_static()) {
      wire::put_integer(dim, Dimension::dim_value, shape[k].coefficient());
    } else if (shape[k].is_symbol()) {
      wire::put_unless_empty(dim, Dimension::dim_param, symbols.name(shape[k].symbols()[0]));
    }
    if (old_dims.size() == shape.size()) {
      dim += wire::without(wire::without(old_dims[k], Dimension::dim_value), Dimension::dim_param);
    }
    wire::put_bytes(out, TensorShapeProto::dim, dim);
  }
  return out;
}

std::string write_info(const GraphValue& value, std::string_view name, std::string_view type) {
  std::string out;
  wire::put_bytes(out, ValueInfoProto::name, name);
  wire::put_unless_empty(out, ValueInfoProto::type, type);
  return out + wire::without(value.passthrough, ValueInfoProto::type);
}

bool is_tensor(std::string_view type) {
  return wire::find(type, TypeProto::tensor_type).number != 0;
}

/// A declared type with its axes, and so their names, in another order. Empty unless it has them.
std::string reordered_type(std::string_view type, const Perm& order) {
  const std::string_view tensor = wire::find_bytes(type, TypeProto::tensor_type);
  std::vector<std::string_view> dims;
  for (const Field& field : Fields(wire::find_bytes(tensor, TensorTypeProto::shape))) {
    if (field.number == TensorShapeProto::dim) dims.push_back(field.encoded);
  }
  if (dims.size() != order.size()) return {};
  std::string shape;
  for (const std::int64_t axis : order) shape += dims[axis];
  std::string reordered = wire::without(tensor, TensorTypeProto::shape);
  wire::put_bytes(reordered, TensorTypeProto::shape, shape);
  std::string out;
  wire::put_bytes(out, TypeProto::tensor_type, reordered);
  return out + wire::without(type, TypeProto::tensor_type);
}

}  // namespace

void read_declaration(std::string_view message, bool at_boundary, GraphValue& value,
                      Reading& reading) {
  value.passthrough.clear();
  for (const Field& field : Fields(message)) {
    if (field.number == ValueInfoProto::type) {
      Declared declared = read_type(wire::find_message(message, field.number), reading);
      if (!value.constant) value.type = std::move(declared.type);
      if (declared.plain && !at_boundary) continue;
    }
    if (field.number != ValueInfoProto::name) value.passthrough += field.encoded;
  }
}

std::string_view kept_type(const GraphValue& value) {
  return value.is_redeclared() ? "" : wire::find_bytes(value.passthrough, ValueInfoProto::type);
}

std::string write_type(const TensorType& type, const SymbolTable& symbols,
                       std::string_view earlier) {
  if (type.dtype == DType::unknown) return {};
  std::string tensor;
  wire::put_integer(tensor, TensorTypeProto::elem_type, static_cast<std::int64_t>(type.dtype));
  if (type.shape) {
    const std::string_view old_shape =
        wire::find_bytes(wire::find_bytes(earlier, TypeProto::tensor_type), TensorTypeProto::shape);
    wire::put_bytes(tensor, TensorTypeProto::shape, write_shape(*type.shape, symbols, old_shape));
  }
  std::string out;
  wire::put_bytes(out, TypeProto::tensor_type, tensor);
  return is_tensor(earlier) ? out + wire::without(earlier, TypeProto::tensor_type) : out;
}

std::string write_boundary(const GraphValue& value, std::string_view name,
                           const SymbolTable& symbols) {
  std::string kept(wire::find_bytes(value.passthrough, ValueInfoProto::type));
  if (value.is_redeclared()) kept = reordered_type(kept, value.new_order);
  return write_info(value, name, kept.empty() ? write_type(value.type, symbols) : kept);
}

std::string write_value_info(const GraphValue& value, std::string_view name,
                             const SymbolTable& symbols) {
  const std::string_view kept = kept_type(value);
  if (!kept.empty() && !is_tensor(kept)) return write_info(value, name, kept);
  const std::string type = write_type(value.type, symbols, kept);
  return type.empty() && value.passthrough.empty() ? "" : write_info(value, name, type);
}

}  // namespace onnx
}  // namespace untwist
