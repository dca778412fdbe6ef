// What reading and writing calls must agree on.
#pragma once

#include <string>
#include <string_view>

#include "engine/tensor/graph.hpp"

namespace untwist::calls {

inline constexpr std::string_view kDomainPrefix = "untwist.";
/// The version of the contract, which is the opset of a backend's domain.
inline constexpr std::int64_t kVersion = 1;
/// The name of the one node in the function that untwist writes for a backend's permute op.
inline constexpr std::string_view kPermuteMark = "untwist.permute";

/// The attribute of a function's node that takes its value from the call's attribute `given`.
Attribute reference(const std::string& name, const Attribute& given);
/// The call's attribute that such an attribute refers to. Empty for any other.
std::string referent(const Attribute& attribute);

}  // namespace untwist::calls
