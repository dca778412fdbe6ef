#include "backends/spec/backend.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/support/error.hpp"

namespace untwist {

bool OpSet::contains(std::string_view domain, std::string_view op) const {
  return std::ranges::any_of(names, [&](std::string_view name) {
    if (name == "*") return true;
    if (domain.empty()) return name == op;
    return name.size() == domain.size() + 2 + op.size() && name.starts_with(domain) &&
           name.substr(domain.size(), 2) == "::" && name.ends_with(op);
  });
}

bool BackendSpec::crossable(const OpRow& row) const {
  if (row.kind == OpKind::transpose || row.kind == OpKind::view || row.kind == OpKind::shape) {
    return true;
  }
  return known.contains(row.domain, row.name) && !uncrossable.contains(row.domain, row.name);
}

std::int64_t BackendSpec::option(std::string_view option_name) const {
  const auto found = options.find(option_name);
  if (found == options.end()) {
    throw InternalError(fmt::format("no backend has an option '{}'", option_name));
  }
  return found->second;
}

std::string BackendSpec::domain() const {
  std::string result = "untwist." + name;
  std::ranges::replace(result, '-', '_');
  return result;
}

std::vector<std::string> BackendSpec::permute_names() const {
  std::vector<std::string> names;
  for (const PermuteOp& op : permutes) names.push_back(qualified_name(op.domain, op.op));
  return names;
}

std::vector<std::string> shipped_backends() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : backend_files()) {
    names.emplace_back(file.name.substr(0, file.name.rfind('.')));
  }
  return names;
}

std::string default_backend(const Model& model) {
  return model.storage.original ? "litert" : "onnx";
}

BackendSpec fitted_to(const Model& model, BackendSpec backend) {
  const bool is_tflite = model.storage.original != nullptr;
  std::erase_if(backend.natives,
                [&](const NativeOp& op) { return (op.domain == "tflite") != is_tflite; });
  if (!is_tflite) return backend;
  for (Limit& limit : backend.limits) {
    std::ranges::replace(limit.ops.names, std::string("tflite::TRANSPOSE"),
                         std::string("Transpose"));
  }
  for (Limit& limit : BackendSpec::load(default_backend(model)).limits) {
    backend.limits.push_back(std::move(limit));
  }
  backend.slicing_domain = "tflite";
  backend.split_op = "SPLIT_V";
  backend.concat_op = "CONCATENATION";
  backend.layouts.clear();
  backend.permutes.clear();
  backend.emitted.clear();
  backend.options["left_weights"] = backend.options["per_head_weights"] = 0;
  return backend;
}

OpTable op_table(const BackendSpec& backend, std::span<const Source> more) {
  OpTable table = OpTable::standard();
  for (const Source& rows : backend.op_rows) table.load(rows);
  for (const Source& rows : more) table.load(rows);
  return table;
}

}  // namespace untwist
