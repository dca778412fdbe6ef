#include "library/optimizer/emit/graph_writer.hpp"

#include <algorithm>

namespace untwist::rules {
namespace {

using Ints = std::vector<std::int64_t>;

TensorType list_type(std::size_t length) {
  return {DType::i64, Shape{static_cast<std::int64_t>(length)}};
}

/// The axes of `longer` that `shorter` lacks, if they all have size 1 and the rest agree.
std::optional<Ints> extra_units(const Shape& longer, const Shape& shorter) {
  Ints axes;
  std::size_t next = 0;
  for (std::int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (next < shorter.size() && longer[axis] == shorter[next]) {
      ++next;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return {};
    }
  }
  return next == shorter.size() && !axes.empty() ? std::optional(axes) : std::nullopt;
}

}  // namespace

void GraphWriter::note(ValueId value) {
  const auto& shape = graph_.values[value].type.shape;
  for (std::int64_t axis = 0; shape && axis < std::ssize(*shape); ++axis) {
    const Dim& size = (*shape)[axis];
    if (size.is_static() || size.symbols().size() != 1) continue;
    places_.try_emplace(size.symbols().front(), Place{value, axis, size.coefficient()});
  }
}

void GraphWriter::append(Node node) {
  for (const ValueId output : node.outputs) {
    if (output != kNoValue) note(output);
  }
  graph_.nodes.push_back(std::move(node));
}

ValueId GraphWriter::apply(const char* op, std::vector<ValueId> inputs, TensorType type,
                           std::vector<Attribute> attributes) {
  const ValueId result = graph_.add_value({{}, std::move(type)});
  append({.op = op,
          .inputs = std::move(inputs),
          .outputs = {result},
          .attributes = std::move(attributes)});
  return result;
}

ValueId GraphWriter::ints(const Ints& numbers) {
  const auto [entry, added] = constants_.try_emplace(numbers);
  if (added) entry->second = graph_.add_constant(make_ints(numbers));
  return entry->second;
}

ValueId GraphWriter::read_axes(ValueId value, const Ints& axes) {
  const std::size_t rank = graph_.values[value].type.shape->size();
  const auto [shape, added] = shapes_.try_emplace(value);
  if (added) shape->second = apply("Shape", {value}, list_type(rank));
  return apply("Gather", {shape->second, ints(axes)}, list_type(axes.size()));
}

ValueId GraphWriter::read_size(const Dim& size) {
  if (size.is_static()) return ints({size.coefficient()});
  if (size.coefficient() == 1 && size.symbols().size() == 1) {
    const auto found = places_.find(size.symbols().front());
    if (found == places_.end()) throw UnreadableSize(size.symbols().front());
    const Place place = found->second;
    const ValueId read = read_axes(place.value, {place.axis});
    return place.multiple == 1 ? read : apply("Div", {read, ints({place.multiple})}, list_type(1));
  }
  const Dim first = Dim::of(size.symbols().front());
  return apply("Mul", {compute({first}), compute({*size.over(first)})}, list_type(1));
}

ValueId GraphWriter::compute(const Shape& list) {
  if (is_static(list)) return ints(static_sizes(list));
  if (const auto found = lists_.find(list); found != lists_.end()) return found->second;
  if (list.size() == 1) return lists_[list] = read_size(list.front());
  std::vector<ValueId> parts;
  for (auto begin = list.begin(); begin != list.end();) {
    const auto end = begin->is_static()
                         ? std::find_if_not(begin, list.end(), std::mem_fn(&Dim::is_static))
                         : begin + 1;
    parts.push_back(compute({begin, end}));
    begin = end;
  }
  return lists_[list] = apply("Concat", parts, list_type(list.size()), {{"axis", std::int64_t{0}}});
}

ValueId GraphWriter::sizes(const LiftedOperand& list) {
  const bool plain = list.dtype == DType::i64 && !list.scalar;
  if (!plain && is_static(list.elements)) return graph_.add_constant(list.data());
  ValueId value = compute(list.elements);
  if (list.scalar) value = apply("Reshape", {value, ints({})}, {DType::i64, Shape{}});
  if (list.dtype == DType::i64) return value;
  return apply("Cast", {value}, list.type(), {{"to", static_cast<std::int64_t>(list.dtype)}});
}

bool GraphWriter::change_units(ValueId operand, const Shape& from, const Shape& to,
                               ValueId result) {
  const bool grows = to.size() > from.size();
  const auto axes = grows ? extra_units(to, from) : extra_units(from, to);
  if (!axes) return false;
  Node node{.op = grows ? "Unsqueeze" : "Squeeze", .inputs = {operand}, .outputs = {result}};
  if (opset_ >= 13) {
    node.inputs.push_back(ints(*axes));
  } else {
    node.set("axes", *axes);
  }
  append(std::move(node));
  return true;
}

void GraphWriter::reshape(ValueId operand, const Shape& from, const Shape& to, ValueId result) {
  Node node{.op = "Reshape", .inputs = {operand}, .outputs = {result}};
  // A symbolic size is 0, "as in the operand", where it is; or else -1, "whatever is left".
  Ints target;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const bool kept = axis < from.size() && from[axis] == to[axis];
    target.push_back(to[axis].is_static() ? to[axis].coefficient() : kept ? 0 : -1);
  }
  const auto unknown = std::ranges::count(target, -1);
  // Beside a size that may be 0, "whatever is left" has no answer.
  const bool risky = unknown == 1 && std::ranges::count(target, 0) > 0;
  const bool has_allowzero = opset_ >= 14;
  if ((unknown > 1 || risky) && change_units(operand, from, to, result)) return;
  if (unknown > 1 || (risky && has_allowzero)) {
    node.inputs.push_back(compute(to));
    if (has_allowzero) node.set("allowzero", std::int64_t{1});
  } else {
    node.inputs.push_back(ints(target));
  }
  append(std::move(node));
}

}  // namespace untwist::rules
