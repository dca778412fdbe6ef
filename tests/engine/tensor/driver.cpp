// Lets tests/cli/test_operators.py see into inference and the interpreter. With no arguments it
// prints the op table. For each ONNX file, whose inputs have defaults, it prints one line of JSON:
// the inferred types of the outputs, and their values.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/formats/model_file.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "engine/tensor/interpreter/interpreter.hpp"
#include "tests/engine/tensor/soundness.hpp"

namespace untwist {
namespace {

using nlohmann::json;

json describe_rows(const OpTable& table) {
  json rows = json::array();
  for (const OpRow& row : table.rows()) {
    rows.push_back(
        {{"domain", row.domain},
         {"name", row.name},
         {"since", row.since},
         {"newest", row.newest},
         {"kind", kind_name(row.kind)},
         {"attributes", {row.axes.attribute, row.extents.attribute, row.type.attribute}},
         {"axes_input", row.axes.input},
         {"extents_input", row.extents.input},
         {"axes_default", row.axes.fallback.value_or(std::vector<std::int64_t>{})},
         {"runs", can_evaluate({row.name, row.domain}, {{row.domain, row.since}}, table)}});
  }
  return rows;
}

/// A symbolic size is a string.
json describe_type(const TensorType& type, const SymbolTable& symbols) {
  json shape = type.shape ? json::array() : json();
  for (const Dim& dim : type.shape.value_or(Shape{})) {
    shape.push_back(dim.is_static() ? json(dim.coefficient()) : json(symbols.to_string(dim)));
  }
  return {{"dtype", type.dtype}, {"shape", shape}};
}

json describe_tensor(const Tensor& tensor) {
  std::string hex;
  for (const std::byte byte : tensor.bytes) {
    hex += "0123456789abcdef"[static_cast<int>(byte) / 16];
    hex += "0123456789abcdef"[static_cast<int>(byte) % 16];
  }
  return {
      {"dtype", tensor.dtype}, {"dims", tensor.dims}, {"hex", hex}, {"strings", tensor.strings}};
}

json describe_model(const std::string& path, const OpTable& table) {
  json report = json::object();
  try {
    Model model = load_model(path);
    infer_types(model, table);
    for (const ValueId output : model.graph.outputs) {
      report["types"].push_back(describe_type(model.graph.values[output].type, model.symbols));
    }
    const std::vector<TensorPtr> defaults(model.graph.inputs.size());
    for (const TensorPtr& result : run(model, defaults, table)) {
      report["values"].push_back(describe_tensor(*result));
    }
    report["false_claims"] = false_claims(model, defaults, table);
  } catch (const InputError& error) {
    report["error"] = error.what();
  }
  return report;
}

}  // namespace
}  // namespace untwist

int main(int count, char** words) try {
  const auto table = untwist::OpTable::standard();
  if (count == 1) fmt::print("{}\n", untwist::describe_rows(table).dump());
  for (int k = 1; k < count; ++k)
    fmt::print("{}\n", untwist::describe_model(words[k], table).dump());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
