#include "rules/language/rule_function.hpp"

#include <array>
#include <set>

#include "rules/language/tensor_egraph.hpp"

namespace untwist::rules {
namespace {

/// Carries values between a rule and one function of the caller's.
class CallerFunction {
 public:
  CallerFunction(TensorEGraph& tensors, const RuleFunction& function)
      : tensors_(tensors), function_(function) {}

  std::optional<rewrite::Value> operator()(egraph::EGraph&, rewrite::Arguments arguments) {
    std::vector<RuleValue> given;
    for (const RuleType type : function_.parameters) {
      std::optional<RuleValue> value = outwards(type, arguments[given.size()]);
      if (!value) return {};
      given.push_back(std::move(*value));
    }
    const std::optional<RuleValue> result = function_.call(given);
    if (!result) return {};
    const auto* tensor = std::get_if<RuleTensor>(&*result);
    if (result->index() != static_cast<std::size_t>(function_.result) ||
        (tensor != nullptr && !tensor->data)) {
      throw UsageError("function '" + function_.name + "' did not return its declared type");
    }
    return inwards(*result);
  }

 private:
  std::optional<RuleValue> outwards(RuleType type, rewrite::Value value) const {
    switch (type) {
      case RuleType::boolean: return value.as_bool();
      case RuleType::integer: return value.as_int();
      case RuleType::real: return value.as_float();
      case RuleType::text: return std::string(value.as_string());
      case RuleType::list:
        if (!is_static(tensors_.items(value))) return {};
        return static_sizes(tensors_.items(value));
      case RuleType::tensor:
        return RuleTensor{tensors_.type(value.as_class()), tensors_.known_data(value.as_class())};
      case RuleType::op: break;
    }
    if (tensors_.row_of(value.as_operator().op) == nullptr) return {};
    return tensors_.operation_of(value.as_operator()).node;
  }

  rewrite::Value inwards(const RuleValue& value) {
    using rewrite::Value;
    if (const auto* truth = std::get_if<bool>(&value)) return Value::boolean(*truth);
    if (const auto* number = std::get_if<std::int64_t>(&value)) return Value::integer(*number);
    if (const auto* real = std::get_if<float>(&value)) return Value::real(*real);
    if (const auto* text = std::get_if<std::string>(&value)) {
      return Value::string(*texts_.insert(*text).first);
    }
    if (const auto* list = std::get_if<Perm>(&value)) {
      return tensors_.list({list->begin(), list->end()});
    }
    const TensorPtr& data = std::get<RuleTensor>(value).data;
    require_complete(*data);
    return tensors_.add_constant(data);
  }

  TensorEGraph& tensors_;
  const RuleFunction& function_;
  /// A rule's string only points at its text.
  std::set<std::string> texts_;
};

}  // namespace

void declare_function(TensorEGraph& tensors, const RuleFunction& function) {
  if (!function.call || function.result == RuleType::op) {
    throw UsageError("function '" + function.name + "' needs a `call`, and a result that is no op");
  }
  const std::array types{rewrite::kBoolType,    rewrite::kIntType,   rewrite::kFloatType,
                         rewrite::kStringType,  tensors.list_sort(), rewrite::kClassType,
                         rewrite::kOperatorType};
  const auto type_of = [&](RuleType type) { return types.at(static_cast<std::size_t>(type)); };
  rewrite::Function declared{
      function.name, {}, type_of(function.result), CallerFunction(tensors, function)};
  for (const RuleType type : function.parameters) declared.parameters.push_back(type_of(type));
  tensors.language().add_function(std::move(declared));
}

}  // namespace untwist::rules
