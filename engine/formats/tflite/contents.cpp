#include "engine/formats/tflite/contents.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/formats/reading.hpp"
#include "engine/formats/tflite/archive.hpp"

namespace untwist::tflite {
namespace {

constexpr std::int64_t kSchemaVersion = 3;

/// Metadata that lists tensors or operators by their numbers.
constexpr std::array<std::string_view, 3> kIndexingMetadata{
    "OfflineMemoryAllocation", "model_control_dependencies", "COMPRESSION_METADATA"};

void check_index(std::int64_t index, std::size_t count, std::string_view what,
                 std::int64_t least = 0) {
  if (index >= least && index < static_cast<std::int64_t>(count)) return;
  throw Refusal{fmt::format("it refers to {} {}, and there are {}", what, index, count)};
}

/// Runs `check` on each table, and adds the table's place to a refusal.
template <class Check>
void check_each(std::span<const Table> tables, Check check) {
  for (std::size_t k = 0; k < tables.size(); ++k) {
    try {
      check(tables[k]);
    } catch (const Refusal& refusal) {
      throw Refusal{fmt::format("{} {}: {}", tables[k].schema->name, k, refusal.cause)};
    }
  }
}

void check_subgraph(const Table& model, const Table& graph, Reading& counts) {
  const std::size_t tensors = graph.tables(slots::SubGraph::tensors).size();
  const auto check_tensors = [&](const Table& table, int slot, std::int64_t least) {
    for (const std::int64_t index : table.ints(slot)) check_index(index, tensors, "tensor", least);
  };
  check_tensors(graph, slots::SubGraph::inputs, 0);
  check_tensors(graph, slots::SubGraph::outputs, 0);
  check_each(graph.tables(slots::SubGraph::tensors), [&](const Table& tensor) {
    counts.count_value();
    const std::size_t buffers = model.tables(slots::Model::buffers).size();
    check_index(tensor.number(slots::Tensor::buffer), std::max<std::size_t>(buffers, 1), "buffer");
    // Some writers mark a dynamic size in the shape too, and not only in its signature.
    Ints shape = tensor.ints(slots::Tensor::shape);
    std::ranges::replace(shape, -1, 1);
    checked_count(DType::c128, shape);
    for_each_parameter_tensor(tensor, [&](const Table& details, int slot) {
      check_index(details.number(slot), tensors, "tensor", -1);
    });
  });
  check_each(graph.tables(slots::SubGraph::operators), [&](const Table& op) {
    counts.count_node();
    check_index(op.number(slots::Operator::opcode_index),
                model.tables(slots::Model::operator_codes).size(), "operator code");
    for (const int slot :
         {slots::Operator::inputs, slots::Operator::outputs, slots::Operator::intermediates}) {
      check_tensors(op, slot, -1);
    }
  });
}

/// A newer table can stay where it lies only if it is an operator's options, which name no tensor.
bool has_newer_structure(const Table& table) {
  const bool is_operator = table.schema != nullptr && table.schema->name == "operator";
  return table.newer_at != 0 ||
         (!is_operator && std::ranges::any_of(table.fields, [](const Table::Field& field) {
           return std::ranges::any_of(field.tables, has_newer_structure);
         }));
}

/// Whether each tensor is written at most once, and before it is read.
bool is_in_order(const Table& model) {
  const Table& graph = main_subgraph(model);
  std::vector<bool> seen(graph.tables(slots::SubGraph::tensors).size());
  for (const std::int64_t input : graph.ints(slots::SubGraph::inputs)) {
    if (seen[input]) return false;
    seen[input] = true;
  }
  for (const Table& op : graph.tables(slots::SubGraph::operators)) {
    for (const std::int64_t input : op.ints(slots::Operator::inputs)) {
      if (input >= 0) seen[input] = true;
    }
    for (const std::int64_t output : op.ints(slots::Operator::outputs)) {
      if (output < 0) continue;
      if (seen[output]) return false;
      seen[output] = true;
    }
  }
  return true;
}

bool signs_inner_tensor(const Table& model) {
  const Table& graph = main_subgraph(model);
  std::vector<bool> outer(graph.tables(slots::SubGraph::tensors).size());
  for (const int side : {slots::SubGraph::inputs, slots::SubGraph::outputs}) {
    for (const std::int64_t index : graph.ints(side)) outer[index] = true;
  }
  for (const Table& signature : model.tables(slots::Model::signature_defs)) {
    if (signature.number(slots::SignatureDef::subgraph_index) != 0) continue;
    for (const int side : {slots::SignatureDef::inputs, slots::SignatureDef::outputs}) {
      for (const Table& entry : signature.tables(side)) {
        if (!outer[entry.number(slots::TensorMap::tensor_index)]) return true;
      }
    }
  }
  return false;
}

}  // namespace

void check_contents(const File& file) {
  const Table& model = file.model;
  if (const std::int64_t version = model.number(slots::Model::version); version != kSchemaVersion) {
    throw Refusal{
        fmt::format("its schema has version {}, and only {} is known", version, kSchemaVersion)};
  }
  const auto graphs = model.tables(slots::Model::subgraphs);
  if (graphs.empty()) throw Refusal{"it has no subgraph"};
  Reading counts({});
  check_each(graphs, [&](const Table& graph) { check_subgraph(model, graph, counts); });
  const std::size_t buffers = model.tables(slots::Model::buffers).size();
  for (const std::int64_t index : model.ints(slots::Model::metadata_buffer))
    check_index(index, buffers, "buffer");
  check_each(model.tables(slots::Model::metadata), [&](const Table& entry) {
    check_index(entry.number(slots::Metadata::buffer), buffers, "buffer");
  });
  check_each(model.tables(slots::Model::signature_defs), [&](const Table& signature) {
    const std::int64_t index = signature.number(slots::SignatureDef::subgraph_index);
    check_index(index, graphs.size(), "subgraph");
    for (const int side : {slots::SignatureDef::inputs, slots::SignatureDef::outputs}) {
      for (const Table& entry : signature.tables(side)) {
        check_index(entry.number(slots::TensorMap::tensor_index),
                    graphs[index].tables(slots::SubGraph::tensors).size(), "tensor");
      }
    }
  });
}

std::string why_frozen(const File& file) {
  for (const Table& entry : file.model.tables(slots::Model::metadata)) {
    const std::string_view name = entry.bytes(slots::Metadata::name);
    if (std::ranges::count(kIndexingMetadata, name) > 0) {
      return fmt::format("its metadata '{}' refers to tensors or operators by number", name);
    }
  }
  if (has_newer_structure(file.model)) return "it has fields that are newer than untwist";
  if (!is_in_order(file.model)) return "it writes a tensor twice, or after it is read";
  if (signs_inner_tensor(file.model)) return "a signature names an inner tensor";
  if (has_wide_archive(file.bytes.view.substr(file.end))) return "it ends in a Zip64 archive";
  return {};
}

const Table& main_subgraph(const Table& model) { return model.tables(slots::Model::subgraphs)[0]; }

std::int64_t code_of(const Table& code) {
  // Old files have only the first field, which is too small for the newer codes.
  return std::max(code.number(slots::OperatorCode::deprecated_builtin_code),
                  code.number(slots::OperatorCode::builtin_code));
}

std::int64_t code_of(const Table& model, const Table& op) {
  return code_of(
      model.tables(slots::Model::operator_codes)[op.number(slots::Operator::opcode_index)]);
}

std::int64_t version_of(const Table& model, const Table& op) {
  return model.tables(slots::Model::operator_codes)[op.number(slots::Operator::opcode_index)]
      .number(slots::OperatorCode::version, 1);
}

SharedBytes buffer_data(const Table& model, std::int64_t buffer) {
  const auto buffers = model.tables(slots::Model::buffers);
  if (buffers.empty()) return {};
  for (const int slot : {slots::Buffer::data, slots::Buffer::offset}) {
    if (!buffers[buffer].bytes(slot).empty()) return buffers[buffer].find(slot)->bytes;
  }
  return {};
}

Quantization quantization_of(const Table& tensor) {
  using Slots = slots::QuantizationParameters;
  const Table* stored = tensor.table(slots::Tensor::quantization);
  if (stored == nullptr) return {};
  Quantization found{stored->list<float>(Slots::scale)};
  if (!found.scales.empty()) found.zero_points = stored->list<std::int64_t>(Slots::zero_point);
  if (found.is_per_axis()) found.axis = stored->number(Slots::quantized_dimension);
  // A scale that is no number equals no other, not even itself.
  found.is_special = stored->has(Slots::details) ||
                     std::ranges::any_of(found.scales, [](float x) { return std::isnan(x); });
  return found;
}

}  // namespace untwist::tflite
