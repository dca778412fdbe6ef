// Only the names and operand counts are indexed at start-up. The rest of a line is read when a
// question is asked of it, which happens once for each kind of new node.
#include "engine/tensor/schemas.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "engine/support/name_map.hpp"
#include "engine/support/source.hpp"

namespace untwist {

std::span<const EmbeddedFile> standard_schema_files();

namespace {

/// One line of standard.schemas, for one op.
struct Schema {
  std::int64_t since;
  /// "A B C?" and "C".
  std::string_view operands, results;
  /// "A=f32,i32 axis:int". Empty for an op that is withdrawn.
  std::string_view details;
  OperandCount count;
};

struct Schemas {
  std::int64_t newest = 0;
  NameMap<std::string_view, std::vector<Schema>> by_op;
};

OperandCount count_operands(std::string_view operands) {
  OperandCount count{0, 0};
  while (!operands.empty()) {
    const std::string_view operand = take_until(operands, ' ');
    ++count.most;
    if (!operand.ends_with('?') && operand != "_*") count.least = count.most;
    if (operand.ends_with('*')) count.most = OperandCount().most;
  }
  return count;
}

Schemas read_schemas() {
  Schemas all;
  for (std::string_view text = standard_schema_files()[0].text; !text.empty();) {
    std::string_view line = take_until(text, '\n');
    if (line.starts_with('#')) continue;
    std::string_view ops = take_until(line, ':');
    if (ops.starts_with("newest ")) {
      all.newest = to_number<std::int64_t>(ops.substr(ops.find(' ') + 1)).value();
      continue;
    }
    Schema schema{};
    for (std::string_view* list : {&schema.operands, &schema.results}) {
      take_until(line, '(');
      *list = take_until(line, ')');
    }
    schema.details = line;
    if (!line.empty()) schema.count = count_operands(schema.operands);
    while (!ops.empty()) {
      std::string_view version = take_until(ops, ' ');
      const std::string_view op = take_until(version, '@');
      schema.since = to_number<std::int64_t>(version).value_or(0);
      all.by_op[op].push_back(schema);
    }
  }
  return all;
}

const Schemas& schemas() {
  // Never destroyed, since a process may exit while another thread is optimising.
  static const auto* const all = new Schemas(read_schemas());
  return *all;
}

std::span<const Schema> schemas_of(std::string_view op) {
  const auto found = schemas().by_op.find(op);
  return found == schemas().by_op.end() ? std::span<const Schema>() : found->second;
}

const Schema* schema_at(std::string_view op, std::int64_t opset) {
  const Schema* latest = nullptr;
  for (const Schema& schema : schemas_of(op)) {
    if (schema.since <= opset && (latest == nullptr || schema.since > latest->since)) {
      latest = &schema;
    }
  }
  return opset <= schemas().newest ? latest : nullptr;
}

/// What follows `name` and `mark` among the details: a variable's types, or an attribute's kind.
std::optional<std::string_view> detail(const Schema& schema, std::string_view name, char mark) {
  for (std::string_view rest = schema.details; !rest.empty();) {
    const std::string_view word = take_until(rest, ' ');
    if (word.size() > name.size() && word.starts_with(name) && word[name.size()] == mark) {
      return word.substr(name.size() + 1);
    }
  }
  return {};
}

/// The word that stands for a type and its like.
std::string_view group_of(DType dtype) {
  using enum DType;
  if (dtype == f16 || dtype == f32 || dtype == f64) return "floats";
  if (dtype >= f8e4m3fn && dtype <= f8e5m2fnuz) return "f8s";
  if (!is_integer(dtype) || bit_width(dtype) < 8) return dtype_name(dtype);
  return dtype_name(dtype).starts_with('u') ? "uints" : "ints";
}

bool variable_takes(const Schema& schema, std::string_view variable, DType dtype) {
  auto types = detail(schema, variable, '=');
  if (!types || dtype == DType::unknown) return true;
  while (!types->empty()) {
    const std::string_view type = take_until(*types, ',');
    if (type == dtype_name(dtype) || type == group_of(dtype)) return true;
  }
  return false;
}

/// Checks a node's operands or its results. `bound` has the type that each variable took so far.
std::string slots_fault(const Schema& schema, std::string_view parameters,
                        std::span<const Slot> slots, std::string_view noun,
                        std::map<char, DType>& bound) {
  std::string_view parameter;
  for (std::size_t k = 0; k < slots.size() || !parameters.empty(); ++k) {
    if (!parameter.ends_with('*')) parameter = take_until(parameters, ' ');
    if (k >= slots.size() || !slots[k]) {
      if (parameter.size() == 1) return fmt::format("{} {} is missing", noun, k);
      continue;
    }
    if (parameter.empty()) return fmt::format("the op has no {} {}", noun, k);
    const DType dtype = *slots[k];
    if (parameter[0] == '_' || dtype == DType::unknown) continue;
    if (!variable_takes(schema, parameter.substr(0, 1), dtype) ||
        bound.try_emplace(parameter[0], dtype).first->second != dtype) {
      return fmt::format("{} {} cannot be {}", noun, k, dtype_name(dtype));
    }
  }
  return {};
}

std::string attributes_fault(const Schema& schema, const Node& node) {
  /// Indexed as AttributeValue is, up to the attributes that are not interpreted.
  constexpr auto kAttributeKinds = std::to_array<std::string_view>(
      {"int", "float", "string", "ints", "floats", "strings", "tensor"});
  for (const Attribute& attribute : node.attributes) {
    auto kind = detail(schema, attribute.name, ':');
    if (!kind) return fmt::format("the op has no attribute '{}'", attribute.name);
    const std::string_view wanted = take_until(*kind, '!');
    const std::size_t given = attribute.value.index();
    if (given < kAttributeKinds.size() && kAttributeKinds[given] != wanted) {
      return fmt::format("attribute '{}' must be of the kind '{}'", attribute.name, wanted);
    }
  }
  for (std::string_view rest = schema.details; !rest.empty();) {
    std::string_view word = take_until(rest, ' ');
    const std::string_view name = take_until(word, ':');
    if (word.ends_with('!') && word != "graph!" && node.find(name) == nullptr) {
      return fmt::format("attribute '{}' is missing", name);
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> standard_op_names() {
  std::vector<std::string> names;
  for (const auto& entry : schemas().by_op) names.emplace_back(entry.first);
  std::ranges::sort(names);
  return names;
}

bool is_standard_op(std::string_view op) { return !schemas_of(op).empty(); }

bool is_float_attribute(std::string_view op, std::string_view name) {
  return std::ranges::any_of(schemas_of(op), [&](const Schema& schema) {
    return detail(schema, name, ':').value_or("").starts_with("float");
  });
}

std::vector<std::string> attribute_names(std::string_view op, std::optional<std::int64_t> opset) {
  std::set<std::string> names;
  for (const Schema& schema : schemas_of(op)) {
    if (opset && &schema != schema_at(op, *opset)) continue;
    for (std::string_view rest = schema.details; !rest.empty();) {
      std::string_view word = take_until(rest, ' ');
      const std::string_view name = take_until(word, ':');
      if (!word.empty() && !word.starts_with("graph")) names.emplace(name);
    }
  }
  return {names.begin(), names.end()};
}

OperandCount operand_count(std::string_view op, std::optional<std::int64_t> opset) {
  if (opset) {
    const Schema* schema = schema_at(op, *opset);
    return schema == nullptr ? OperandCount() : schema->count;
  }
  std::optional<OperandCount> widest;
  for (const Schema& schema : schemas_of(op)) {
    if (schema.details.empty()) continue;
    const OperandCount so_far = widest.value_or(schema.count);
    widest = {std::min(so_far.least, schema.count.least), std::max(so_far.most, schema.count.most)};
  }
  return widest.value_or(OperandCount());
}

std::string schema_fault(const Node& node, std::span<const Slot> operands,
                         std::span<const Slot> results, std::int64_t opset) {
  const Schema* schema = node.domain.empty() ? schema_at(node.op, opset) : nullptr;
  if (schema == nullptr) return {};
  if (schema->details.empty()) return "the opset has withdrawn the op";
  std::map<char, DType> bound;
  std::string fault = slots_fault(*schema, schema->operands, operands, "operand", bound);
  if (fault.empty()) fault = slots_fault(*schema, schema->results, results, "result", bound);
  return fault.empty() ? attributes_fault(*schema, node) : fault;
}

bool takes_type(std::string_view op, DType dtype, std::int64_t opset) {
  const Schema* schema = schema_at(op, opset);
  return schema == nullptr || variable_takes(*schema, schema->operands.substr(0, 1), dtype);
}

}  // namespace untwist
