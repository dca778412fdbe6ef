// A function of the caller's, which rules about tensors can call.
//
//   options.functions.push_back({"fits-sram", {RuleType::tensor}, RuleType::boolean,
//                                [](std::span<const RuleValue> a) -> std::optional<RuleValue> {
//                                  return size_of(std::get<RuleTensor>(a[0]).type) < 4096;
//                                }});
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/tensor/graph.hpp"

namespace untwist {

struct RuleTensor {
  TensorType type;
  /// Null unless the tensor is a constant. A result must have it, and needs no `type`.
  TensorPtr data;
};

/// Each names the alternative of RuleValue in the same place. An `op` is a Node with its attributes
/// and its layout, but no operands; it cannot be a result.
enum class RuleType : std::uint8_t { boolean, integer, real, text, list, tensor, op };
using RuleValue = std::variant<bool, std::int64_t, float, std::string, std::vector<std::int64_t>,
                               RuleTensor, Node>;

struct RuleFunction {
  std::string name;
  std::vector<RuleType> parameters;
  RuleType result = RuleType::boolean;
  /// Nothing drops the match. It must give the same answer for the same arguments, and is also
  /// called on the small graphs on which the rule is checked. What it throws ends the run.
  std::function<std::optional<RuleValue>(std::span<const RuleValue>)> call;
};

namespace rules {

class TensorEGraph;

/// `function` must outlive the language. Throws UsageError if it is malformed or its name is taken.
void declare_function(TensorEGraph& tensors, const RuleFunction& function);

}  // namespace rules
}  // namespace untwist
