#include "rules/language/vocabulary.hpp"

#include <algorithm>
#include <memory>
#include <set>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::rules {
namespace {

using egraph::index;
using egraph::Operator;
using rewrite::Arguments;
using rewrite::kBoolType;
using rewrite::kClassType;
using rewrite::kFloatType;
using rewrite::kIntType;
using rewrite::kNodeType;
using rewrite::kOperatorType;
using rewrite::kStringType;
using rewrite::Type;
using rewrite::Value;
using Result = std::optional<Value>;

/// The place of item `k` among `count`, where -1 is the last.
std::optional<std::size_t> place_of(const Dim& k, std::size_t count) {
  const auto size = static_cast<std::int64_t>(count);
  if (!k.is_static() || k.coefficient() < -size || k.coefficient() >= size) return {};
  return k.coefficient() + (k.coefficient() < 0 ? size : 0);
}

Result integer(const Dim& size) {
  return size.is_static() ? Result(Value::integer(size.coefficient())) : std::nullopt;
}

std::optional<Perm> as_perm(const Shape& list) {
  Perm perm = static_sizes(list);
  return is_static(list) && is_permutation(perm) ? std::optional(std::move(perm)) : std::nullopt;
}

class Vocabulary {
 public:
  explicit Vocabulary(TensorEGraph& tensors)
      : tensors_(tensors), moves_(tensors.moves()), imported_(tensors.graph().node_id_count()) {}

  /// The language's functions share ownership of `self`.
  static void declare(const std::shared_ptr<Vocabulary>& self) {
    using V = Vocabulary;
    using Member = Result (V::*)(Arguments);
    const auto add = [&](const char* name, std::vector<Type> parameters, Type result, Member member,
                         std::optional<Type> tail = {}) {
      const auto call = [self, member](egraph::EGraph&, Arguments a) { return (*self.*member)(a); };
      self->tensors_.language().add_function({name, std::move(parameters), result, call, tail});
    };
    const Type list = self->tensors_.list_sort();
    add("list", {}, list, &V::make_list, kIntType);
    add("range", {kIntType, kIntType}, list, &V::range);
    add("join", {}, list, &V::join, list);
    add("length", {list}, kIntType, &V::length);
    add("at", {list, kIntType}, kIntType, &V::at);
    add("pick", {list, list}, list, &V::pick);
    add("undo", {list}, list, &V::undo);

    add("opset", {}, kIntType, &V::opset);
    add("rank", {kClassType}, kIntType, &V::rank);
    add("shape", {kClassType}, list, &V::shape);
    add("dtype", {kClassType}, kStringType, &V::dtype);
    add("filled-with", {kClassType, kIntType}, kBoolType, &V::filled_with);
    add("perm", {self->tensors_.movement_sort()}, list, &V::perm);
    add("transpose", {kClassType, list}, kClassType, &V::transpose);
    add("reshape", {kClassType, list}, kClassType, &V::reshape);

    add("axis", {kNodeType}, kIntType, &V::axis);
    add("axes", {kNodeType}, list, &V::axes);
    add("with-axis", {kOperatorType, kIntType}, kOperatorType, &V::with_axis);
    add("with-axes", {kOperatorType, list}, kOperatorType, &V::with_axes);
    add("int", {kOperatorType, kStringType, kIntType}, kIntType, &V::get_int);
    add("ints", {kOperatorType, kStringType, list}, list, &V::get_ints);
    add("text", {kOperatorType, kStringType, kStringType}, kStringType, &V::get_text);
    add("float", {kOperatorType, kStringType, kFloatType}, kFloatType, &V::get_float);
    add("with-float", {kOperatorType, kStringType, kFloatType}, kOperatorType, &V::with);
    add("extents", {kNodeType}, list, &V::extents);
    add("with-extents", {kOperatorType, list}, kOperatorType, &V::with_extents);
    add("with-results", {kOperatorType, kIntType}, kOperatorType, &V::with_results);
    add("position", {kNodeType}, kIntType, &V::position);
    add("with-int", {kOperatorType, kStringType, kIntType}, kOperatorType, &V::with);
    add("with-ints", {kOperatorType, kStringType, list}, kOperatorType, &V::with);
    add("with-text", {kOperatorType, kStringType, kStringType}, kOperatorType, &V::with);
  }

 private:
  static constexpr std::int64_t kLongestRange = 1024;

  // Lists.

  Value list(const Shape& items) { return tensors_.list(items); }
  Value list(const Ints& numbers) { return list(Shape(numbers.begin(), numbers.end())); }
  const Shape& items(Value value) const { return tensors_.items(value); }
  Value text(std::string_view content) { return Value::string(*texts_.emplace(content).first); }

  Result make_list(Arguments a) {
    Ints numbers;
    for (const Value& number : a) numbers.push_back(number.as_int());
    return list(numbers);
  }
  Result range(Arguments a) {
    const std::int64_t first = a[0].as_int();
    const std::int64_t end = a[1].as_int();
    if (first < -kLongestRange || end > kLongestRange || first > end) return {};
    return list(count_up(first, end));
  }
  Result join(Arguments a) {
    Shape all;
    for (const Value& part : a) all.insert(all.end(), items(part).begin(), items(part).end());
    return list(all);
  }
  Result length(Arguments a) { return Value::integer(std::ssize(items(a[0]))); }
  Result at(Arguments a) {
    const auto place = place_of(a[1].as_int(), items(a[0]).size());
    return place ? integer(items(a[0])[*place]) : std::nullopt;
  }
  Result pick(Arguments a) {
    Shape picked;
    for (const Dim& k : items(a[1])) {
      const auto place = place_of(k, items(a[0]).size());
      if (!place) return {};
      picked.push_back(items(a[0])[*place]);
    }
    return list(picked);
  }
  Result undo(Arguments a) {
    const auto perm = as_perm(items(a[0]));
    return perm ? Result(list(inverted(*perm))) : std::nullopt;
  }

  // Tensors.

  ShapeId shape_of(Value tensor) const { return tensors_.facts(tensor.as_class()).shape; }
  bool can_move(ShapeId id) const { return id != kNoShape && is_movable(moves_.shape(id)); }

  Result opset(Arguments) { return Value::integer(opset_version(tensors_.dialect().opsets, "")); }
  Result shape(Arguments a) {
    return shape_of(a[0]) == kNoShape ? std::nullopt : Result(AttrId{index(shape_of(a[0]))});
  }
  Result rank(Arguments a) {
    const Result sizes = shape(a);
    return sizes ? length({&*sizes, 1}) : std::nullopt;
  }
  Result dtype(Arguments a) {
    const DType type = tensors_.facts(a[0].as_class()).dtype;
    return type == DType::unknown ? std::nullopt : Result(text(dtype_name(type)));
  }
  Result filled_with(Arguments a) {
    const TensorPtr data = tensors_.stored_data(a[0].as_class());
    if (!data || !is_numeric(data->dtype)) return Value::boolean(false);
    const auto wanted = static_cast<double>(a[1].as_int());
    return Value::boolean(std::ranges::count(to_doubles(*data), wanted) == data->size());
  }
  Result perm(Arguments a) {
    const Move& move = moves_[a[0].as_attr()];
    if (moves_.is_literal(a[0].as_attr())) {
      return move.literal.empty() ? std::nullopt : Result(list(move.literal));
    }
    const auto order = whole_axes(move.shuffle, moves_.shape(move.from), moves_.shape(move.to));
    return order ? Result(list(*order)) : std::nullopt;
  }
  Result transpose(Arguments a) {
    const ShapeId from = shape_of(a[0]);
    const auto order = as_perm(items(a[1]));
    if (!can_move(from) || !order || order->size() != moves_.shape(from).size()) return {};
    return moved(tensors_, a[0].as_class(), moves_.transpose(from, *order));
  }
  Result reshape(Arguments a) {
    const ShapeId from = shape_of(a[0]);
    if (!can_move(from)) return {};
    const Dim count = *element_count(moves_.shape(from));
    Shape to = items(a[1]);
    const auto rest = std::ranges::find(to, Dim(-1));
    if (rest != to.end()) *rest = 1;
    const auto given = element_count(to);
    if (!given || std::ranges::any_of(to, [](auto& size) { return size.coefficient() < 1; })) {
      return {};
    }
    if (rest != to.end()) *rest = count.over(*given).value_or(0);
    if (element_count(to) != count) return {};
    return moved(tensors_, a[0].as_class(), moves_.intern(from, {}, moves_.intern(to)));
  }

  Result position(Arguments a) {
    const std::uint32_t origin = index(tensors_.origin(a[0].as_node()));
    return origin < imported_ ? Result(Value::integer(origin)) : std::nullopt;
  }

  // Attributes. They speak of the axes of the standard op, so a rule that has not heard of layouts
  // must get no answer for a node in another. One that has, asks about (standard ?f).

  std::optional<Operation> operation(Value head) const {
    if (tensors_.row_of(head.as_operator().op) == nullptr) return {};
    Operation found = tensors_.operation_of(head.as_operator());
    if (!found.node.layout.is_standard() || found.instance != 0) return {};
    return found;
  }

  Result axes(Arguments a) {
    const SiteId id = tensors_.site_of(a[0].as_node());
    if (id == kNoSite) return {};
    const Site& site = tensors_.site(id);
    if (!site.axes || !site.operation.node.layout.is_standard()) return {};
    return list(*site.axes);
  }
  Result axis(Arguments a) {
    const Result all = axes(a);
    return all && items(*all).size() == 1 ? integer(items(*all)[0]) : std::nullopt;
  }
  Result with_axis(Arguments a) { return with_axes({{a[0], list(Ints{a[1].as_int()})}}); }
  Result with_axes(Arguments a) {
    auto changed = operation(a[0]);
    Shape wanted = items(a[1]);
    // No axes would mean all of them.
    if (!changed || wanted.empty() || !is_static(wanted)) return {};
    const OpRow& row = *tensors_.row_of(a[0].as_operator().op);
    if (row.axes.attribute.empty() && row.axes.input < 0) return {};
    if (row.kind == OpKind::trailing || row.kind == OpKind::trailing_fixed) {
      if (static_sizes(wanted) != count_up(-std::ssize(wanted), 0)) return {};
      wanted.resize(1);
    }
    if (row.axes.scalar && wanted.size() != 1) return {};
    changed->set(row.axes, std::move(wanted));
    return tensors_.head_of(*changed);
  }

  Result extents(Arguments a) {
    if (!operation(tensors_.graph().head(a[0].as_node()))) return {};
    const Site& site = tensors_.site(tensors_.site_of(a[0].as_node()));
    const auto sizes = site.row == nullptr ? std::nullopt : site.extents();
    return sizes ? Result(list(*sizes)) : std::nullopt;
  }
  Result with_extents(Arguments a) {
    auto changed = operation(a[0]);
    if (!changed) return {};
    const Parameter& where = tensors_.row_of(a[0].as_operator().op)->extents;
    if (where.input < 0 && (where.attribute.empty() || !is_static(items(a[1])))) return {};
    changed->set(where, items(a[1]));
    return tensors_.head_of(*changed);
  }
  Result with_results(Arguments a) {
    auto changed = operation(a[0]);
    if (!changed || a[1].as_int() < 1 || a[1].as_int() > kLongestRange) return {};
    changed->results.assign(a[1].as_int(), true);
    return tensors_.head_of(*changed);
  }

  /// The attribute that a[1] names, or a[2] if there is none. Nothing if it is of another kind.
  template <class T, class Wrap>
  Result get(Arguments a, Wrap wrap) {
    const auto found = operation(a[0]);
    if (!found) return {};
    if (found->node.find(a[1].as_string()) == nullptr) return a[2];
    const T* value = found->node.get<T>(a[1].as_string());
    return value == nullptr ? std::nullopt : Result(wrap(*value));
  }
  Result get_int(Arguments a) { return get<std::int64_t>(a, Value::integer); }
  Result get_float(Arguments a) { return get<float>(a, Value::real); }
  Result get_ints(Arguments a) {
    return get<Ints>(a, [this](const Ints& numbers) { return list(numbers); });
  }
  Result get_text(Arguments a) {
    return get<std::string>(a, [this](const std::string& content) { return text(content); });
  }
  Result with(Arguments a) {
    auto changed = operation(a[0]);
    if (!changed) return {};
    if (a[2].kind() == rewrite::Kind::Int) {
      changed->node.set(a[1].as_string(), a[2].as_int());
    } else if (a[2].kind() == rewrite::Kind::Float) {
      changed->node.set(a[1].as_string(), a[2].as_float());
    } else if (a[2].kind() == rewrite::Kind::String) {
      changed->node.set(a[1].as_string(), std::string(a[2].as_string()));
    } else if (is_static(items(a[2]))) {
      changed->node.set(a[1].as_string(), static_sizes(items(a[2])));
    } else {
      return {};
    }
    return tensors_.head_of(*changed);
  }

  TensorEGraph& tensors_;
  Moves& moves_;
  /// The nodes before this one are the model's.
  std::size_t imported_;
  /// A rule's string only points at its text.
  std::set<std::string> texts_;
};

}  // namespace

std::optional<Value> moved(TensorEGraph& tensors, ClassId operand, AttrId move) {
  if (tensors.moves().is_identity(move)) return operand;
  const egraph::Added added = tensors.graph().add({tensors.ops().permute, move}, {operand});
  return added ? Result(added.id) : std::nullopt;
}

OperandCount tensor_operand_count(const OpRow& row) {
  if (row.kind == OpKind::wall) return {};
  const bool is_standard = row.domain.empty() && is_standard_op(row.name);
  OperandCount count = is_standard ? operand_count(row.name) : OperandCount{1};
  for (const int list : {row.axes.input, row.extents.input}) {
    if (list >= 0) count.least = std::min<std::uint32_t>(count.least, list);
  }
  return count;
}

void declare_vocabulary(TensorEGraph& tensors) {
  Vocabulary::declare(std::make_shared<Vocabulary>(tensors));
  declare_data_functions(tensors);
  declare_layout_functions(tensors);
}

}  // namespace untwist::rules
