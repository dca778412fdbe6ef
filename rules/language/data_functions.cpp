// The functions with which rules make constants, and read them.
#include <set>

#include "engine/tensor/attributes.hpp"
#include "rules/language/notation.hpp"
#include "rules/language/vocabulary.hpp"

namespace untwist::rules {
namespace {

using DataResult = std::optional<rewrite::Value>;

/// Whether a class's data can be worked out, and a rule may ask for it. That is more than the
/// optimiser folds unasked, but never dequantises weights.
bool is_foldable(const TensorEGraph& tensors, ClassId root) {
  const egraph::EGraph& graph = tensors.graph();
  std::set<ClassId> seen;
  for (std::vector<ClassId> stack{root}; !stack.empty();) {
    const ClassId id = graph.find(stack.back());
    stack.pop_back();
    const Facts& facts = tensors.facts(id);
    if (facts.constancy >= Constancy::computable || !seen.insert(id).second) continue;
    const TensorType type = tensors.type(id);
    const SiteId site = tensors.site_of(facts.witness);
    const bool is_typed = site != kNoSite && tensors.site(site).types.back().shape;
    const OpRow* row = is_typed ? tensors.site(site).row : nullptr;
    const bool is_movement = graph.op(facts.witness) == tensors.ops().permute;
    if (facts.constancy == Constancy::live || !type.shape || !is_static(*type.shape) ||
        byte_size(type) > tensors.caps().folded_bytes ||
        (!is_movement && (row == nullptr || row->kind == OpKind::quantize))) {
      return false;
    }
    const auto children = graph.children(facts.witness);
    stack.insert(stack.end(), children.begin(), children.end());
  }
  return true;
}

TensorPtr data_of(const TensorEGraph& tensors, rewrite::Value tensor) {
  const ClassId id = tensor.as_class();
  return is_foldable(tensors, id) ? tensors.constants().evaluate(id) : nullptr;
}

DataResult constant_of(TensorEGraph& tensors, const TensorPtr& data) {
  return data ? DataResult(tensors.add_constant(data)) : std::nullopt;
}

DataResult tensor_from_list(TensorEGraph& tensors, rewrite::Arguments a) {
  const Shape& items = tensors.items(a[0]);
  const auto dtype = a.size() == 1 ? DType::i64 : parse_dtype(a[1].as_string());
  if (!dtype || a.size() > 2 || !is_static(items)) return {};
  const Ints numbers = static_sizes(items);
  const WrittenOperand list{WrittenOperand::Form::list, {numbers.begin(), numbers.end()}, numbers};
  return constant_of(tensors, list.data(*dtype));
}

DataResult list_from_tensor(TensorEGraph& tensors, rewrite::Arguments a) {
  constexpr std::int64_t kLongest = 1024;
  const TensorType type = tensors.type(a[0].as_class());
  if (!is_integer(type.dtype) || !type.shape || type.shape->size() != 1 ||
      type.shape->front().coefficient() > kLongest) {
    return {};
  }
  const TensorPtr data = data_of(tensors, a[0]);
  if (!data) return {};
  const Ints numbers = to_ints(*data);
  return tensors.list({numbers.begin(), numbers.end()});
}

DataResult tensor_from_number(TensorEGraph& tensors, rewrite::Arguments a) {
  const WrittenOperand number{WrittenOperand::Form::number, {a[0].as_float()}};
  return constant_of(tensors, number.data(tensors.facts(a[1].as_class()).dtype));
}

DataResult number_from_tensor(TensorEGraph& tensors, rewrite::Arguments a) {
  const TensorType type = tensors.type(a[0].as_class());
  if (!type.shape || element_count(*type.shape) != Dim(1) || !is_numeric(type.dtype)) return {};
  const TensorPtr data = data_of(tensors, a[0]);
  if (!data) return {};
  const double number = to_doubles(*data)[0];
  const auto narrow = static_cast<float>(number);
  return narrow == number ? DataResult(rewrite::Value::real(narrow)) : std::nullopt;
}

DataResult folded(TensorEGraph& tensors, rewrite::Arguments a) {
  if (tensors.stored_data(a[0].as_class())) return a[0];
  return constant_of(tensors, data_of(tensors, a[0]));
}

}  // namespace

void declare_data_functions(TensorEGraph& tensors) {
  using rewrite::kClassType, rewrite::kFloatType;
  const auto on_tensors = [&tensors](auto function) {
    return [&tensors, function](egraph::EGraph&, rewrite::Arguments a) {
      return function(tensors, a);
    };
  };
  rewrite::Language& language = tensors.language();
  const rewrite::Type list = tensors.list_sort();
  language.add_function(
      {"tensor", {list}, kClassType, on_tensors(tensor_from_list), rewrite::kStringType});
  language.add_function({"items", {kClassType}, list, on_tensors(list_from_tensor)});
  language.add_function(
      {"scalar", {kFloatType, kClassType}, kClassType, on_tensors(tensor_from_number)});
  language.add_function({"number", {kClassType}, kFloatType, on_tensors(number_from_tensor)});
  language.add_function({"fold", {kClassType}, kClassType, on_tensors(folded)});
}

}  // namespace untwist::rules
