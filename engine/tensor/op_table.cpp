#include "engine/tensor/op_table.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <tuple>

#include "engine/support/name_map.hpp"
#include "engine/tensor/attributes.hpp"
#include "engine/tensor/schemas.hpp"

namespace untwist {

std::span<const EmbeddedFile> standard_op_files();

namespace {

/// Whether the node gives the parameter itself, known or not.
bool is_given(const Node& node, const Parameter& parameter) {
  if (parameter.input >= 0) return node.input(parameter.input) != kNoValue;
  return !parameter.attribute.empty() && node.find(parameter.attribute) != nullptr;
}

bool is_per_tensor(const Graph& graph, const Node& node) {
  if (node.input(1) == kNoValue || node.int_or("block_size", 0) != 0) return false;
  const auto& scale = graph.values[node.input(1)].type.shape;
  return scale && (scale->empty() || (scale->size() == 1 && scale->front() == 1));
}

/// In training, which elements a Dropout drops depends on their order.
bool may_drop(const Graph& graph, const Node& node) {
  return node.is("Dropout") && node.input(2) != kNoValue &&
         graph.values[node.input(2)].elements != std::vector<Dim>{0};
}

/// A Slice without axes works along one axis for each of its starts.
std::optional<Ints> sliced_axes(const Graph& graph, const Node& node, std::int64_t rank) {
  std::int64_t count = -1;
  if (const auto* starts = node.get<Ints>("starts")) {
    count = std::ssize(*starts);
  } else if (node.input(1) != kNoValue) {
    const auto& shape = graph.values[node.input(1)].type.shape;
    if (shape && shape->size() == 1 && is_static(*shape)) count = shape->front().coefficient();
  }
  if (count < 0 || count > rank) return {};
  return count_up(0, count);
}

/// Nothing unless each is static, in range, and there once.
std::optional<Ints> normalized(std::span<const Dim> given, std::int64_t rank) {
  Ints axes;
  for (const Dim& dim : given) {
    const std::int64_t axis = dim.coefficient() + (dim.coefficient() < 0 ? rank : 0);
    if (!dim.is_static() || axis < 0 || axis >= rank || std::ranges::count(axes, axis) != 0) {
      return {};
    }
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace

struct OpTable::Rows {
  std::vector<OpRow> all;
  NameMap<std::string, boost::container::small_vector<std::uint32_t, 4>> by_name;
};

OpTable::OpTable() : rows_(std::make_shared<Rows>()) {}

std::span<const OpRow> OpTable::rows() const { return rows_->all; }

OpTable::Rows& OpTable::own_rows() {
  if (rows_.use_count() > 1) rows_ = std::make_shared<Rows>(*rows_);
  return *rows_;
}

OpTable OpTable::standard() {
  // A compiler optimises many small graphs in one process, so it is parsed once.
  // It is never destroyed, since a process may exit while another thread is optimising.
  static const OpTable* const parsed = [] {
    auto* table = new OpTable;
    for (const EmbeddedFile& file : standard_op_files()) table->load(Source(file));
    return table;
  }();
  return *parsed;
}

void OpTable::load(const Source& source) {
  std::vector<OpRow> parsed = parse_op_rows(source);
  own_rows().all.reserve(rows().size() + parsed.size());
  for (OpRow& row : parsed) add(std::move(row));
}

void OpTable::add(OpRow row) {
  auto& [all, by_name] = own_rows();
  auto& indices = by_name[row.name];
  for (const std::uint32_t index : indices) {
    OpRow& old = all[index];
    if (old.domain == row.domain && old.since == row.since && old.operands == row.operands) {
      old = std::move(row);
      return;
    }
  }
  indices.push_back(static_cast<std::uint32_t>(all.size()));
  all.push_back(std::move(row));
}

const OpRow* OpTable::find(std::string_view domain, std::string_view name, std::int64_t opset,
                           int operands) const {
  const auto found = rows_->by_name.find(name);
  if (found == rows_->by_name.end()) return nullptr;
  const OpRow* best = nullptr;
  for (const std::uint32_t index : found->second) {
    const OpRow& row = rows_->all[index];
    if (row.domain != domain || row.since > opset) continue;
    if (row.operands != 0 && row.operands != operands) continue;
    if (best == nullptr ||
        std::tie(row.since, row.operands) > std::tie(best->since, best->operands)) {
      best = &row;
    }
  }
  return best != nullptr && opset <= best->newest ? best : nullptr;
}

const OpRow* OpTable::find(const Node& node, const std::vector<Opset>& opsets) const {
  std::int64_t opset = opset_version(opsets, node.domain);
  // This one says for itself which opset's Softmax it stands for.
  if (opset > 0 && !node.domain.empty() && node.op == "QLinearSoftmax")
    opset = node.int_or("opset", 1);
  return find(node.domain, node.op, opset, given_operands(node));
}

bool may_write(const OpTable& table, std::string_view op, DType dtype, std::int64_t opset) {
  const OpRow* row = table.find("", op, opset);
  return takes_type(op, dtype, opset) &&
         (row == nullptr || std::ranges::count(row->avoided, dtype) == 0);
}

std::optional<std::vector<Dim>> read_parameter(const Graph& graph, const Node& node,
                                               const Parameter& parameter) {
  const auto as_dims = [](const Ints& ints) { return std::vector<Dim>(ints.begin(), ints.end()); };
  if (!is_given(node, parameter)) {
    if (parameter.fallback) return as_dims(*parameter.fallback);
    return {};
  }
  if (parameter.input >= 0) {
    const GraphValue& value = graph.values[node.input(parameter.input)];
    if (value.elements) return value.elements;
    if (value.constant && is_integer(value.constant->dtype)) {
      return as_dims(to_ints(*value.constant));
    }
    if (value.type.shape == Shape{0}) return std::vector<Dim>{};
    return {};
  }
  if (const auto* one = node.get<std::int64_t>(parameter.attribute)) return as_dims({*one});
  if (const auto* list = node.get<Ints>(parameter.attribute)) return as_dims(*list);
  return {};
}

std::optional<std::vector<std::int64_t>> working_axes(const Graph& graph, const Node& node,
                                                      const OpRow& row) {
  using enum OpKind;
  const OpKind kind = row.kind;
  if (may_drop(graph, node)) return {};
  if (!row.axes.is_set() && kind != pad && kind != global_pool) return Ints{};
  if (kind == view || (kind == quantize && is_per_tensor(graph, node))) return Ints{};
  const ValueId subject = node.input(row.subject());
  if (subject == kNoValue || !graph.values[subject].type.shape) return {};
  const std::int64_t rank = std::ssize(*graph.values[subject].type.shape);
  if (kind == global_pool) return count_up(std::min<std::int64_t>(2, rank), rank);

  const auto given = read_parameter(graph, node, row.axes);
  if (!given && is_given(node, row.axes)) return {};
  if (row.axes.scalar && (!given || given->size() != 1)) return {};
  if (!given && node.is("Slice")) return sliced_axes(graph, node, rank);
  if (!given || (given->empty() && kind != pad && !row.resizes)) {
    const bool none = kind == reduce && node.int_or("noop_with_empty_axes", 0) != 0;
    return count_up(0, none ? 0 : rank);
  }
  auto axes = normalized(*given, rank);
  if (axes && (kind == trailing || kind == trailing_fixed)) return count_up(axes->front(), rank);
  return axes;
}

}  // namespace untwist
