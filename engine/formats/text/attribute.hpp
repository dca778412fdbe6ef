// Attributes in the text form, apart from graphs.
#pragma once

#include <string>

#include "engine/formats/text/tensor.hpp"

namespace untwist::text {

/// With `floats`, whole numbers are floats too.
AttributeValue parse_attribute(Tokens& tokens, TensorParser& tensors, bool floats);
std::string print_attribute(const Node& node, const Attribute& attribute,
                            const Elsewhere& elsewhere);

/// The `@extra("...")` after an attribute, if there is one.
Passthrough parse_attribute_extra(Tokens& tokens);

}  // namespace untwist::text
