#include "engine/formats/onnx/calls.hpp"

#include <algorithm>
#include <array>

#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/perm.hpp"

namespace untwist::onnx {
namespace {

std::int64_t attribute_type(const AttributeValue& value) {
  if (const auto* opaque = std::get_if<OpaqueAttribute>(&value)) {
    const wire::Field type = wire::find(opaque->encoded, AttributeProto::type);
    return type.number == 0 ? 0 : type.integer();
  }
  using T = AttributeType;
  constexpr std::array kTypes{T::INT,    T::FLOAT,   T::STRING, T::INTS,
                              T::FLOATS, T::STRINGS, T::TENSOR};
  return kTypes[value.index()];
}

Function function_of(const Kernel& kernel, const Model& model) {
  Function function{.name = kernel.name, .domain = kernel.domain};
  Graph& body = function.graph;
  const auto transpose = [&](ValueId from, ValueId to, const Perm& perm) {
    body.nodes.push_back(graphs::make_transpose(from, to, perm));
    return to;
  };
  Node node = kernel.standard;
  const Layout layout = std::exchange(node.layout, {});
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    if (node.inputs[k] == kNoValue) continue;
    const std::string name = "input_" + std::to_string(k);
    node.inputs[k] = body.inputs.emplace_back(body.add_value({name}));
    if (const Perm* perm = layout.input(k)) {
      node.inputs[k] =
          transpose(node.inputs[k], body.add_value({"standard_" + name}), inverted(*perm));
    }
  }
  for (Attribute& attribute : node.attributes) {
    function.attributes.push_back(attribute.name);
    attribute = reference_to(attribute);
  }
  if (!kernel.order.empty()) {
    node.name = Kernel::kPermuteMark;
    node.inputs.resize(1);
    node.attributes = {{"perm", reference_to(kernel.order, AttributeType::INTS)}};
  }
  for (const std::string& domain : {std::string(), node.domain}) {
    graphs::import_domain(function.opsets, domain, opset_version(model.opsets, domain));
  }
  body.outputs = {body.add_value({"output"})};
  const Perm* perm = layout.output(0);
  const ValueId result = perm == nullptr ? body.outputs[0] : body.add_value({"standard_output"});
  node.outputs = {result};
  body.nodes.push_back(std::move(node));
  if (perm != nullptr) transpose(result, body.outputs[0], *perm);
  return function;
}

}  // namespace

std::vector<Function> kernel_functions(const Model& model) {
  std::vector<Function> functions;
  for (const Kernel& kernel : model.kernels) {
    if (!kernel.is_plain) functions.push_back(function_of(kernel, model));
  }
  return functions;
}

bool calls_kernel(const Model& model, const Node& node) {
  return std::ranges::any_of(model.kernels, [&](const Kernel& kernel) {
    return kernel.name == node.op && kernel.domain == node.domain;
  });
}

OpaqueAttribute opaque_attribute(Passthrough encoded) {
  std::string name(wire::find_bytes(encoded, AttributeProto::ref_attr_name));
  return {std::move(encoded), std::move(name)};
}

Attribute reference_to(const Attribute& given) {
  return {given.name, reference_to(given.name, attribute_type(given.value))};
}

OpaqueAttribute reference_to(std::string_view name, std::int64_t type) {
  OpaqueAttribute opaque{.refers_to = std::string(name)};
  wire::put_integer(opaque.encoded, AttributeProto::type, type);
  wire::put_bytes(opaque.encoded, AttributeProto::ref_attr_name, name);
  return opaque;
}

}  // namespace untwist::onnx
