// Names from ONNX's standard domain, which let the readers and inference catch slips. Tests compare
// them with the onnx package's.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace untwist {

/// Sorted.
const std::vector<std::string>& standard_op_names();
bool is_standard_op(std::string_view op);
/// SIZE_MAX if there is no limit, or if the op or the opset is unknown.
std::size_t most_operands(const std::string& op, std::int64_t opset);
/// Whether the attribute `name` of a standard op holds floats, from opset 7 on.
bool is_float_attribute(std::string_view op, std::string_view name);

}  // namespace untwist
