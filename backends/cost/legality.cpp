#include "backends/cost/legality.hpp"

#include <algorithm>

#include "backends/cost/prices.hpp"
#include "engine/tensor/movement.hpp"
#include "engine/tensor/schemas.hpp"
#include "engine/tensor/tally.hpp"

namespace untwist {
namespace {

/// A kernel that works row by row is slow on rows of fewer elements.
constexpr double kShortRow = 16;

/// The product of the static sizes before a matrix's two.
double static_batch(const Shape& shape) {
  double count = 1;
  for (std::size_t k = 0; k + 2 < shape.size(); ++k) {
    if (shape[k].is_static()) count *= static_cast<double>(shape[k].coefficient());
  }
  return count;
}

/// A product with several matrices of weights packs them anew for each matrix that they meet.
double repacked_bytes(const rules::Site& site) {
  const bool shaped = std::ranges::all_of(site.types, [](auto& type) { return !!type.shape; });
  if (!site.operation.node.is("MatMul") || site.types.size() != 3 || !shaped ||
      site.constancy[1] == rules::Constancy::live || static_batch(site.shape(1)) <= 1) {
    return 0;
  }
  const double repeats = static_batch(site.shape(2)) / static_batch(site.shape(1));
  return std::max(0.0, repeats - 1) * byte_size(site.types[1]);
}

bool fits_schema(const rules::Site& site, std::int64_t opset) {
  // No rule makes or retypes a node that is never merged.
  return site.operation.instance != 0 || schema_fault(site, opset).empty();
}

}  // namespace

Objections& Objections::operator|=(const Objections& other) {
  penalty = std::max(penalty, other.penalty);
  is_invalid |= other.is_invalid;
  is_slow |= other.is_slow;
  shortness = std::max(shortness, other.shortness);
  return *this;
}

Legality::Legality(const BackendSpec& backend, const OpTable& table, std::int64_t opset)
    : backend_(backend),
      table_(table),
      opset_(opset),
      max_hidden_bytes_(static_cast<double>(backend.option("max_hidden_bytes"))) {}

Objections Legality::to_limits(const NodeView& view) const {
  const auto broken = violation(backend_, view);
  return {broken ? broken->penalty : Penalty::none};
}

Objections Legality::to_movement(const NodeView& view) const {
  Objections found = to_limits(view);
  if (!view.domain.empty()) return found;
  found.is_invalid = !may_write(table_, view.op, view.inputs[0].dtype, opset_) ||
                     (view.op == "Reshape" &&
                      !rules::spell_reshape(*view.inputs[0].shape, *view.outputs[0].shape, opset_));
  return found;
}

Objections Legality::to_op(const NodeView& view, const rules::Site& site) const {
  Objections found = to_limits(view);
  found.is_invalid = !fits_schema(site, opset_) ||
                     (view.row != nullptr && !view.inputs.empty() &&
                      std::ranges::count(view.row->avoided, view.inputs[0].dtype) > 0);
  if (max_hidden_bytes_ == 0) return found;
  found.is_slow = repacked_bytes(site) > max_hidden_bytes_;
  const auto stride = stride_of(view);
  if (!stride || view.outputs.empty()) return found;
  if (backend_.last_axis.contains(view.domain, view.op) && *stride != 1) {
    found.is_slow = byte_size(view.inputs[0]) > max_hidden_bytes_;
  }
  if (backend_.by_rows.contains(view.domain, view.op) &&
      byte_size(view.outputs[0]) > max_hidden_bytes_) {
    // A piece of a Split lies together whole.
    const double row =
        view.row->kind == OpKind::split
            ? byte_size(DType::u8, std::span(*view.outputs[0].shape).subspan(view.axes[0]))
            : *stride;
    if (row < kShortRow) found.shortness = kShortRow / row;
  }
  return found;
}

}  // namespace untwist
