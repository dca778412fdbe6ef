// ValueInfoProto, in and out. A GraphValue's passthrough holds the fields of its ValueInfoProto but
// the name. The type is among them if it must be written as it is: for an input or an output, and
// where it says more than a TensorType can.
#pragma once

#include <string>
#include <string_view>

#include "engine/formats/reading.hpp"

namespace untwist::onnx {

/// Gives `value` the type and the other fields of a ValueInfoProto.
void read_declaration(std::string_view message, bool at_boundary, GraphValue& value,
                      Reading& reading);

/// The TypeProto that was kept for `value`, or none.
std::string_view kept_type(const GraphValue& value);
/// A TypeProto for a tensor. Denotations and unknown fields come from `earlier`.
std::string write_type(const TensorType& type, const SymbolTable& symbols,
                       std::string_view earlier = {});

/// A ValueInfoProto for an input or an output: as it was declared, or else from its type.
std::string write_boundary(const GraphValue& value, std::string_view name,
                           const SymbolTable& symbols);
/// A ValueInfoProto for an inner value, true to its type. Empty if nothing is known.
std::string write_value_info(const GraphValue& value, std::string_view name,
                             const SymbolTable& symbols);

}  // namespace untwist::onnx
