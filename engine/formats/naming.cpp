#include "engine/formats/naming.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "engine/formats/onnx/fields.hpp"
#include "engine/formats/onnx/wire.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/graphs.hpp"

namespace untwist {

using onnx::GraphProto;
using onnx::StringStringEntryProto;
using onnx::TensorAnnotation;

std::vector<std::string_view> annotated_tensors(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const wire::Field& annotation : wire::Fields(graph.passthrough)) {
    if (annotation.number != GraphProto::quantization_annotation) continue;
    for (const wire::Field& field : wire::Fields(annotation.bytes())) {
      if (field.number != TensorAnnotation::quant_parameter_tensor_names) continue;
      names.push_back(wire::find_bytes(field.bytes(), StringStringEntryProto::value));
    }
  }
  return names;
}

void keep_annotated(Graph& graph) {
  const std::vector<std::string_view> names = annotated_tensors(graph);
  const std::unordered_set<std::string_view> wanted(names.begin(), names.end());
  for (GraphValue& value : graph.values)
    value.is_kept = value.constant && wanted.contains(value.name);
}

Passthrough without_stale_sharding(const Node& node, std::span<const std::string_view> names) {
  const auto is_stale = [&](const wire::Field& field) {
    if (field.number != onnx::NodeDeviceConfigurationProto::sharding_spec) return false;
    const auto name = wire::find_bytes(field.bytes(), onnx::ShardingSpecProto::tensor_name);
    return std::ranges::find(names, name) == names.end();
  };
  Passthrough kept;
  for (const wire::Field& outer : wire::Fields(node.passthrough)) {
    if (outer.number != onnx::NodeProto::device_configurations) {
      kept += outer.encoded;
      continue;
    }
    std::string configuration;
    for (const wire::Field& field : wire::Fields(outer.bytes())) {
      if (!is_stale(field)) configuration += field.encoded;
    }
    wire::put_bytes(kept, outer.number, configuration);
  }
  return kept;
}

std::span<const Body> take_attribute(std::span<const Body>& bodies) {
  std::size_t count = 1;
  while (bodies[0].listed && count < bodies.size() && bodies[count].listed &&
         bodies[count].attribute == bodies[0].attribute) {
    ++count;
  }
  return std::exchange(bodies, bodies.subspan(count)).first(count);
}

void NamePool::reserve(std::string_view name) {
  if (!name.empty()) entries_.try_emplace(name);
}

std::string_view NamePool::claim(std::string_view wanted, std::string_view stem) {
  if (!wanted.empty()) stem = wanted;
  Entry& entry = entries_[stem];
  if (!wanted.empty() && !entry.claimed) {
    entry.claimed = true;
    return wanted;
  }
  std::string name;
  do {
    name = fmt::format("{}_{}", stem, ++entry.number);
  } while (entries_.contains(name));
  return entries_.emplace(made_.emplace_back(std::move(name)), Entry{true}).first->first;
}

Namer::Namer(const Graph& root)
    : root_(root), values_(root.values.size()), nodes_(root.nodes.size()) {
  graphs::for_each_graph(root, [&](const Graph& graph) {
    for (const GraphValue& value : graph.values) values_.reserve(value.name);
    for (const Node& node : graph.nodes) {
      nodes_.reserve(node.name);
      has_node_names_ |= !node.name.empty();
    }
  });
}

ValueNames Namer::name_root() {
  ValueNames names(root_.values.size());
  name_values(root_, names);
  const std::vector<std::string_view> kept = annotated_tensors(root_);
  if (kept.empty()) return names;
  std::unordered_set<std::string_view> missing(kept.begin(), kept.end());
  for (const std::string_view name : names) missing.erase(name);
  for (std::size_t id = 0; id < names.size(); ++id) {
    const GraphValue& value = root_.values[id];
    if (value.constant && names[id].empty() && missing.erase(value.name) != 0) {
      names[id] = values_.claim(value.name, "constant");
    }
  }
  return names;
}

ValueNames Namer::name_body(const Body& body, const ValueNames& outer) {
  ValueNames names(body.graph.values.size());
  for (std::size_t k = 0; k < body.captured.size(); ++k) {
    names[body.graph.captures[k]] = outer[body.captured[k]];
  }
  name_values(body.graph, names);
  return names;
}

void Namer::name_values(const Graph& graph, ValueNames& names) {
  std::vector<bool> defined(names.size());
  const auto name = [&](ValueId id, std::string_view stem) {
    if (names[id].empty()) names[id] = values_.claim(graph.values[id].name, stem);
  };
  const auto read = [&](ValueId id) {
    if (!defined[id] && !graph.values[id].constant) {
      throw InternalError("the value '" + graph.values[id].name + "' is read before it is defined");
    }
    name(id, "constant");
  };
  // Inputs and outputs have the first claim on their names.
  for (const ValueId id : graph.inputs) name(id, "input");
  for (const ValueId id : graph.outputs) name(id, "output");
  for (const ValueId id : graph.inputs) defined[id] = true;
  for (const ValueId id : graph.captures) defined[id] = true;
  for (const Node& node : graph.nodes) {
    graphs::for_each_read(node, read);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      if (defined[id]) throw InternalError(describe(graph, node) + " defines a value again");
      defined[id] = true;
      name(id, "value");
    }
  }
  for (const ValueId id : graph.outputs) read(id);
}

}  // namespace untwist
