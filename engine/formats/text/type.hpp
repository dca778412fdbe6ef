// Types in the text form. They are read as TypeProtos, so that both formats declare values alike.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/formats/text/tokens.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist::text {

/// "f32", or "type29" for one that is newer than untwist.
std::string spell_dtype(DType dtype);
std::optional<DType> find_dtype(std::string_view word);
DType parse_dtype(Tokens& tokens);

/// A TypeProto. Empty for `?`.
std::string parse_type(Tokens& tokens);
/// Text that parse_type() reads as an equal TypeProto.
std::string print_type(std::string_view encoded);
/// What inference found. A product of sizes reads back as an unknown size.
std::string print_type(const TensorType& type, const SymbolTable& symbols);

}  // namespace untwist::text
