// What a valid node of a standard op has at each opset: its operands, their element types, and its
// attributes. The facts are in standard.schemas, which a test compares with the onnx package.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/graph.hpp"

namespace untwist {

/// Sorted.
std::vector<std::string> standard_op_names();
bool is_standard_op(std::string_view op);
/// Whether the attribute `name` of a standard op holds floats, at any opset.
bool is_float_attribute(std::string_view op, std::string_view name);

/// The attributes of a standard op at one opset or, with none, at any. Sorted, and without bodies.
std::vector<std::string> attribute_names(std::string_view op,
                                         std::optional<std::int64_t> opset = {});

/// By default, any number.
struct OperandCount {
  std::uint32_t least = 0;
  std::uint32_t most = ~std::uint32_t{0};
};

/// Of a standard op at one opset or, with none, at any. Any number if the op or the opset is
/// unknown.
OperandCount operand_count(std::string_view op, std::optional<std::int64_t> opset = {});

/// An operand or a result: its element type, which may be unknown, or nothing if it is left out.
using Slot = std::optional<DType>;

/// Why a node of a standard op is not valid at an opset. Empty if it is, and if the op or the opset
/// is unknown. Only the node's op and attributes are read.
std::string schema_fault(const Node& node, std::span<const Slot> operands,
                         std::span<const Slot> results, std::int64_t opset);

/// Whether a standard op's first operand may have this element type.
bool takes_type(std::string_view op, DType dtype, std::int64_t opset);

}  // namespace untwist
