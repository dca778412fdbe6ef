#include "rules/language/site.hpp"

#include <algorithm>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/schemas.hpp"

namespace untwist::rules {
namespace {

struct KeyWriter {
  std::string& key;

  template <class T>
  void operator()(const T& value) const {
    append_key(key, value);
  }
  void operator()(const std::string& text) const {
    append_key(key, text.size());
    key += text;
  }
  template <class T>
  void operator()(const std::vector<T>& list) const {
    append_key(key, list.size());
    for (const T& item : list) (*this)(item);
  }
  void operator()(const TensorPtr& tensor) const {
    append_key(key, reinterpret_cast<std::uintptr_t>(tensor.get()));
  }
  void operator()(const OpaqueAttribute& opaque) const { (*this)(opaque.encoded); }
};

}  // namespace

TensorType LiftedOperand::type() const {
  return {dtype, scalar ? Shape{} : Shape{std::ssize(elements)}};
}

TensorPtr LiftedOperand::data() const {
  if (!is_static(elements)) return nullptr;
  return make_integers(dtype, static_sizes(*type().shape), static_sizes(elements));
}

std::size_t Operation::input_of(std::size_t k) const {
  if (lifted.empty() && omitted.empty()) return k;
  for (int input = 0;; ++input) {
    const bool skipped = std::ranges::count(omitted, input) > 0 ||
                         std::ranges::count(lifted, input, &LiftedOperand::input) > 0;
    if (!skipped && k-- == 0) return input;
  }
}

bool Operation::is_operand(const Parameter& parameter, std::size_t operands) const {
  for (std::size_t k = 0; parameter.input >= 0 && k < operands; ++k) {
    if (static_cast<int>(input_of(k)) == parameter.input) return true;
  }
  return false;
}

void Operation::set(const Parameter& parameter, std::vector<Dim> values, DType dtype) {
  if (parameter.input >= 0) {
    const auto found = std::ranges::find(lifted, parameter.input, &LiftedOperand::input);
    if (found != lifted.end()) {
      found->elements = std::move(values);
      return;
    }
    std::erase(omitted, parameter.input);
    lifted.push_back({parameter.input, dtype, parameter.scalar, std::move(values)});
  } else if (!parameter.attribute.empty()) {
    const std::vector<std::int64_t> numbers = static_sizes(values);
    node.set(parameter.attribute, parameter.scalar ? AttributeValue(numbers.front()) : numbers);
  }
}

Node Operation::unlift(std::span<const ValueId> operands,
                       const std::function<ValueId(const LiftedOperand&)>& list,
                       const std::function<ValueId(std::size_t)>& result,
                       std::vector<Body> bodies) const {
  Node whole = node;
  whole.bodies = std::move(bodies);
  for (auto body = whole.bodies.rbegin(); body != whole.bodies.rend(); ++body) {
    std::ranges::copy(operands.last(body->captured.size()), body->captured.begin());
    operands = operands.first(operands.size() - body->captured.size());
  }
  whole.inputs.reserve(operands.size() + lifted.size());
  const auto place = [&](std::size_t input, ValueId value) {
    if (whole.inputs.size() <= input) whole.inputs.resize(input + 1, kNoValue);
    whole.inputs[input] = value;
  };
  for (std::size_t k = 0; k < operands.size(); ++k) place(input_of(k), operands[k]);
  for (const LiftedOperand& operand : lifted) place(operand.input, list(operand));
  for (const bool given : results)
    whole.outputs.push_back(given ? result(whole.outputs.size()) : kNoValue);
  return whole;
}

std::string Operation::attribute_key() const {
  std::string key;
  if (node.attributes.empty() && node.layout.is_standard() && lifted.empty() && omitted.empty() &&
      results.size() == 1 && instance == 0) {
    return key;
  }
  const KeyWriter write{key};
  std::vector<const Attribute*> sorted;
  sorted.reserve(node.attributes.size());
  for (const Attribute& attribute : node.attributes) sorted.push_back(&attribute);
  std::ranges::sort(sorted, {}, &Attribute::name);
  write(sorted.size());
  for (const Attribute* attribute : sorted) {
    write(attribute->name);
    write(attribute->value.index());
    std::visit(write, attribute->value);
  }
  write(node.layout.inputs);
  write(node.layout.outputs);
  write(lifted.size());
  for (const LiftedOperand& operand : lifted) {
    write(operand.input);
    write(operand.dtype);
    write(operand.scalar);
    write(operand.elements);
  }
  write(omitted);
  write(results);
  write(instance);
  return key;
}

std::optional<std::vector<Dim>> Site::extents() const {
  const Parameter& where = row->extents;
  const auto found = std::ranges::find(operation.lifted, where.input, &LiftedOperand::input);
  if (found != operation.lifted.end()) return found->elements;
  if (const auto* list = operation.node.get<std::vector<std::int64_t>>(where.attribute)) {
    return Shape(list->begin(), list->end());
  }
  if (operation.is_operand(where, operand_count())) return {};
  return Shape{};
}

Operation lift(const Graph& graph, const Node& node, const OpRow* row,
               std::vector<ValueId>& operands) {
  Operation operation;
  operation.node.op = node.op;
  operation.node.domain = node.domain;
  operation.node.overload = node.overload;
  operation.node.attributes = node.attributes;
  operation.node.layout = node.layout;
  operands.clear();
  const int given = given_operands(node);
  for (int k = 0; k < given; ++k) {
    if (node.inputs[k] == kNoValue) {
      operation.omitted.push_back(k);
      continue;
    }
    const GraphValue& value = graph.values[node.inputs[k]];
    const bool parameter = row != nullptr && (row->axes.input == k || row->extents.input == k);
    if (parameter && value.elements && value.type.shape && value.type.shape->size() <= 1) {
      operation.lifted.push_back({k, value.type.dtype, value.type.shape->empty(), *value.elements});
    } else {
      operands.push_back(node.inputs[k]);
    }
  }
  for (const Body& body : node.bodies) {
    operands.insert(operands.end(), body.captured.begin(), body.captured.end());
  }
  operation.results.clear();
  for (const ValueId output : node.outputs) operation.results.push_back(output != kNoValue);
  return operation;
}

std::string schema_fault(const Operation& operation, std::span<const DType> operands,
                         std::span<const DType> results, std::int64_t opset) {
  std::vector<Slot> inputs;
  const auto place = [&](std::size_t input, DType dtype) {
    inputs.resize(std::max(inputs.size(), input + 1));
    inputs[input] = dtype;
  };
  for (std::size_t k = 0; k < operands.size(); ++k) place(operation.input_of(k), operands[k]);
  for (const LiftedOperand& list : operation.lifted) place(list.input, list.dtype);
  std::vector<Slot> outputs(operation.results.size());
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (operation.results[k]) outputs[k] = k < results.size() ? results[k] : DType::unknown;
  }
  return untwist::schema_fault(operation.node, inputs, outputs, opset);
}

std::string schema_fault(const Site& site, std::int64_t opset) {
  std::vector<DType> dtypes;
  dtypes.reserve(site.types.size());
  for (const TensorType& type : site.types) dtypes.push_back(type.dtype);
  return schema_fault(site.operation, std::span(dtypes).first(site.operand_count()),
                      std::span(dtypes).subspan(site.operand_count()), opset);
}

std::optional<LiftedOperand> sizes_read(const Site& site) {
  const Node& node = site.operation.node;
  if (site.row == nullptr || site.operand_count() != 1 || !site.types[0].shape) return {};
  const Shape& shape = site.shape(0);
  if (const auto count = element_count(shape); count && node.is("Size")) {
    return LiftedOperand{0, DType::i64, true, {*count}};
  }
  if (!node.is("Shape")) return {};
  const auto [first, end] = shape_range(node, shape.size());
  return LiftedOperand{0, DType::i64, false, {shape.begin() + first, shape.begin() + end}};
}

}  // namespace untwist::rules
