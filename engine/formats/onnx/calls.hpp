// ONNX has no layouts. So each of a model's kernels is written as a local function that says what
// it computes: Transpose, the standard op, Transpose. docs/backends.md has the contract.
#pragma once

#include <vector>

#include "engine/tensor/graph.hpp"

namespace untwist::onnx {

/// The IR version that brought functions.
inline constexpr std::int64_t kFunctionsSince = 8;

/// They follow the model's own functions in its file.
std::vector<Function> kernel_functions(const Model& model);
/// Whether the node calls one of the model's kernels, whose name states the node's layout.
bool calls_kernel(const Model& model, const Node& node);

/// Reads an AttributeProto that has no name.
OpaqueAttribute opaque_attribute(Passthrough encoded);
/// The value, of ONNX's attribute type `type`, that the caller of a function gives to `name`.
OpaqueAttribute reference_to(std::string_view name, std::int64_t type);
/// For a node of a function: the attribute that stands for one like `given`, of a call.
Attribute reference_to(const Attribute& given);

}  // namespace untwist::onnx
