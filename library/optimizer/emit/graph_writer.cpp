#include "library/optimizer/emit/graph_writer.hpp"

#include <algorithm>
#include <utility>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/movement.hpp"

namespace untwist::rules {
namespace {

TensorType list_type(std::size_t length) {
  return {DType::i64, Shape{static_cast<std::int64_t>(length)}};
}

}  // namespace

void GraphWriter::note(ValueId value) {
  const auto& shape = graph_.values[value].type.shape;
  for (std::int64_t axis = 0; shape && axis < std::ssize(*shape); ++axis) {
    const Dim& size = (*shape)[axis];
    if (size.is_static() || size.symbols().size() != 1) continue;
    if (!may_write(dialect_.table, "Reshape", graph_.values[value].type.dtype, opset_)) return;
    places_.try_emplace(size.symbols().front(), Place{value, axis, size.coefficient()});
  }
}

void GraphWriter::append(Node node) {
  for (const ValueId output : node.outputs) {
    if (output != kNoValue) note(output);
  }
  if (node.is("DequantizeLinear") && given_operands(node) == 2 && !node.outputs.empty()) {
    without_zero_point_[node.outputs[0]] = graph_.nodes.size();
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
  if (size.is_symbol()) {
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

void GraphWriter::change_units(const char* op, ValueId operand, const Ints& axes, ValueId result) {
  Node node{.op = op, .inputs = {operand}, .outputs = {result}};
  if (opset_ >= 13) {
    node.inputs.push_back(ints(axes));
  } else {
    node.set("axes", axes);
  }
  append(std::move(node));
}

void GraphWriter::reshape(ValueId operand, const Shape& from, const Shape& to, ValueId result) {
  using enum ReshapeSpelling::Form;
  const auto spelling = spell_reshape(from, to, opset_);
  if (!spelling) throw InternalError("a reshape was chosen that cannot be written");
  if (spelling->form != units) {
    Node node{.op = "Reshape", .inputs = {operand}, .outputs = {result}};
    node.inputs.push_back(spelling->form == constant ? ints(spelling->target) : compute(to));
    if (spelling->form == computed && opset_ >= kAllowZeroSince) {
      node.set("allowzero", std::int64_t{1});
    }
    return append(std::move(node));
  }
  if (spelling->unsqueezed.empty()) {
    return change_units("Squeeze", operand, spelling->squeezed, result);
  }
  if (!spelling->squeezed.empty()) {
    Shape bare = from;
    std::erase(bare, Dim(1));
    const ValueId squeezed = graph_.add_value({{}, {graph_.values[operand].type.dtype, bare}});
    change_units("Squeeze", std::exchange(operand, squeezed), spelling->squeezed, squeezed);
  }
  change_units("Unsqueeze", operand, spelling->unsqueezed, result);
}

void GraphWriter::move(ValueId operand, const Shuffle& shuffle, const Shape& from, const Shape& to,
                       ValueId result) {
  const DType dtype = graph_.values[result].type.dtype;
  const std::vector<Pass> passes = speller_.spell(dtype, shuffle, from, to).passes;
  has_written_passes_ |= passes.size() > 1;
  const Shape* now = &from;
  for (const Pass& pass : passes) {
    if (pass.input != *now) {
      const ValueId cut = graph_.add_value({{}, {dtype, pass.input}});
      reshape(std::exchange(operand, cut), *now, pass.input, cut);
    }
    now = &pass.output;
    const bool is_last = &pass == &passes.back() && *now == to;
    const ValueId moved = is_last ? result : graph_.add_value({{}, {dtype, *now}});
    if (!pass.slices.empty()) {
      write_slices(pass, std::exchange(operand, moved), moved);
      continue;
    }
    Node node = pass.native != nullptr
                    ? speller_.native_node(pass)
                    : Node{.op = "Transpose", .attributes = {{"perm", pass.perm}}};
    node.inputs = {std::exchange(operand, moved)};
    node.outputs = {moved};
    append(std::move(node));
  }
  if (operand != result) reshape(operand, *now, to, result);
}

void GraphWriter::write_slices(const Pass& pass, ValueId operand, ValueId result) {
  const BackendSpec& backend = speller_.backend();
  const DType dtype = graph_.values[result].type.dtype;
  Node split{.op = backend.split_op, .domain = backend.slicing_domain, .inputs = {operand}};
  Node concat{.op = backend.concat_op, .domain = backend.slicing_domain, .outputs = {result}};
  Ints sizes;
  for (const Pass::Slice& slice : pass.slices) {
    sizes.push_back(slice.size);
    split.outputs.push_back(graph_.add_value({{}, {dtype, slice_of(pass.input, slice.size)}}));
    concat.inputs.push_back(graph_.add_value({{}, {dtype, slice_of(pass.output, slice.size)}}));
  }
  for (Node* node : {&split, &concat}) node->set("axis", std::int64_t{1});
  if (const Parameter& where = dialect_.row(split.domain, split.op)->extents; where.input < 0) {
    split.set(where.attribute, sizes);
  } else {
    split.inputs.push_back(ints(sizes));
  }
  append(split);
  for (std::size_t k = 0; k < sizes.size(); ++k) {
    move(split.outputs[k], pass.slices[k].shuffle, slice_of(pass.input, sizes[k]),
         slice_of(pass.output, sizes[k]), concat.inputs[k]);
  }
  append(std::move(concat));
}

void GraphWriter::state_zero_point(ValueId dequantised) {
  const auto found = without_zero_point_.find(dequantised);
  if (found == without_zero_point_.end()) return;
  std::vector<ValueId>& inputs = graph_.nodes[found->second].inputs;
  without_zero_point_.erase(found);
  const DType dtype = graph_.values[inputs[0]].type.dtype;
  const auto& scales = graph_.values[inputs[1]].type.shape;
  if (!is_integer(dtype) || dtype == DType::u8 || !scales || !is_static(*scales)) return;
  const Ints zeros(element_count(*scales)->coefficient());
  inputs.resize(2);
  inputs.push_back(graph_.add_constant(make_integers(dtype, static_sizes(*scales), zeros)));
}

}  // namespace untwist::rules
