#include "library/optimizer/lower/boundaries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "engine/support/error.hpp"
#include "engine/support/source.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/movement.hpp"

namespace untwist {
namespace {

std::string_view side_name(Side side) { return side == Side::input ? "input" : "output"; }

std::string metadata_key(Side side, std::string_view name) {
  return fmt::format("untwist.{}_layout.{}", side_name(side), name);
}

/// "0,2,3,1". Empty unless it is a permutation.
Perm parse_numbers(std::string_view text) {
  Perm perm;
  for (const char *at = text.data(), *end = at + text.size(); at != end;) {
    if (*at == ' ' || (*at == ',' && !perm.empty())) {
      ++at;
      continue;
    }
    const auto [next, error] = std::from_chars(at, end, perm.emplace_back());
    if (error != std::errc{}) return {};
    at = next;
  }
  return is_permutation(perm) ? perm : Perm{};
}

/// "nhwc", as a permutation of the channels-first order. Empty unless it is one.
Perm parse_letters(std::string_view text) {
  const std::string standard = graphs::axis_letters("NC", text.size());
  Perm perm;
  for (const unsigned char letter : text) {
    const int upper = std::toupper(letter);
    const char axis = upper == 'L' && text.size() == 3 ? 'W' : static_cast<char>(upper);
    perm.push_back(static_cast<std::int64_t>(standard.find(axis)));
  }
  return is_permutation(perm) ? perm : Perm{};
}

/// How a node's first result is permuted against its operands. Empty if axes are not kept.
Perm carried_order(const Graph& graph, const Node& node, const OpRow& row, std::int64_t rank) {
  switch (row.kind) {
    case OpKind::transpose: return graphs::transpose_order(graph, node);
    case OpKind::view:  // It keeps them if it moves only those of size 1.
      return rules::whole_axes({}, *graph.values[node.inputs[0]].type.shape,
                               *graph.values[node.outputs[0]].type.shape)
          .value_or(Perm{});
    case OpKind::wall:
    case OpKind::gather:
    case OpKind::matmul: return {};
    default: return identity_perm(rank);
  }
}

bool has_channels(OpKind kind) { return is_spatial(kind) || kind == OpKind::global_pool; }

/// The order that a boundary has now, as a permutation of the channels-first one. It follows the
/// axes into the graph as far as the first op that tells; with none, channels come first.
Perm present_order(const Model& model, const OpTable& table, Side side, ValueId boundary) {
  const Graph& graph = model.graph;
  const std::int64_t rank = graphs::rank_of(graph, boundary);
  const bool forward = side == Side::input;
  std::vector<Perm> orders(graph.values.size());  // each value, as a permute of the boundary
  orders[boundary] = identity_perm(rank);
  const auto reached = [&](ValueId id) { return id != kNoValue && !orders[id].empty(); };
  for (std::size_t k = 0; k < graph.nodes.size(); ++k) {
    const Node& node = graph.nodes[forward ? k : graph.nodes.size() - 1 - k];
    const std::vector<ValueId>& near = forward ? node.inputs : node.outputs;
    const auto from = std::ranges::find_if(near, reached);
    const OpRow* row = table.find(node, model.opsets);
    if (from == near.end() || row == nullptr || node.outputs.empty()) continue;
    if (has_channels(row->kind) || !node.layout.is_standard()) {
      if (from != near.begin()) continue;
      const Perm taken = graphs::order_at(forward ? node.layout.inputs : node.layout.outputs, 0);
      return composed(taken, inverted(orders[*from]));
    }
    if (graphs::rank_of(graph, node.input(0)) != rank && row->kind != OpKind::elementwise) continue;
    if (graphs::rank_of(graph, node.outputs[0]) != rank) continue;
    const Perm step = carried_order(graph, node, *row, rank);
    if (step.empty()) continue;
    const Perm order = composed(orders[*from], forward ? step : inverted(step));
    for (const ValueId id : forward ? node.outputs : node.inputs) {
      if (graphs::rank_of(graph, id) == rank && !reached(id)) orders[id] = order;
    }
  }
  return identity_perm(rank);
}

class Parser {
 public:
  Parser(const Model& model, const OpTable& table, Side side)
      : model_(model),
        table_(table),
        side_(side),
        values_(side == Side::input ? model.graph.inputs : model.graph.outputs) {
    for (const ValueId id : values_) names_.push_back(model.graph.values[id].name);
  }

  void parse(const std::string& request) {
    request_ = request;
    const std::size_t equals = request.rfind('=');
    const std::string order = request.substr(equals + 1);
    const Perm letters = parse_letters(order);
    const Perm perm = letters.empty() ? parse_numbers(order) : letters;
    if (perm.empty() && order != "free") {
      fail("the order must be 'free', letters such as nhwc, or a permutation such as 0,2,3,1");
    }
    const auto indexes = equals == std::string::npos
                             ? all_that_fit(perm)
                             : std::vector{named(request.substr(0, equals), perm)};
    for (const std::size_t index : indexes) {
      if (std::ranges::count(found_, index, &Boundary::index) > 0) {
        fail(fmt::format("'{}' has been given an order already", names_[index]));
      }
      Boundary& boundary = found_.emplace_back(Boundary{side_, index, names_[index]});
      if (!perm.empty()) boundary.perm = perm;
      if (letters.empty()) continue;
      const Perm present = present_order(model_, table_, side_, values_[index]);
      boundary.perm = composed(inverted(present), letters);
    }
  }

  std::vector<Boundary> finish() { return std::move(found_); }

 private:
  [[noreturn]] void fail(std::string_view why) const {
    throw UsageError(fmt::format("{} layout '{}': {}", side_name(side_), request_, why));
  }

  /// Why a tensor cannot take the order; empty if it can. An empty order is `free`.
  std::string obstacle(std::size_t index, const Perm& perm) const {
    const Graph& graph = model_.graph;
    const ValueId id = values_[index];
    const std::int64_t rank = graphs::rank_of(graph, id);
    if (rank < 0) return "has no known rank";
    if (!perm.empty() && rank != std::ssize(perm)) {
      return fmt::format("has rank {}, and the order has {} axes", rank, perm.size());
    }
    if (std::ranges::count(graph.inputs, id) + std::ranges::count(graph.outputs, id) > 1) {
      return "stands more than once among the inputs and outputs";
    }
    return {};
  }

  std::size_t named(const std::string& name, const Perm& perm) const {
    const std::size_t index = std::ranges::find(names_, name) - names_.begin();
    if (index == names_.size()) {
      std::string hint = suggest(name, names_);
      if (hint.empty() && !names_.empty()) hint = fmt::format("the first is '{}'", names_[0]);
      fail(fmt::format("the model has no {} '{}'{}{}", side_name(side_), name,
                       hint.empty() ? "" : "; ", hint));
    }
    if (const std::string why = obstacle(index, perm); !why.empty()) {
      fail(fmt::format("'{}' {}", name, why));
    }
    return index;
  }

  /// Inputs with a default are weights in all but name, so they are left alone.
  std::vector<std::size_t> all_that_fit(const Perm& perm) const {
    std::vector<std::size_t> indexes;
    for (std::size_t index = 0; index < values_.size(); ++index) {
      if (obstacle(index, perm).empty() && !model_.graph.values[values_[index]].fallback) {
        indexes.push_back(index);
      }
    }
    if (indexes.empty()) fail(fmt::format("it fits no {} of the model", side_name(side_)));
    return indexes;
  }

  const Model& model_;
  const OpTable& table_;
  Side side_;
  const std::vector<ValueId>& values_;
  std::vector<std::string> names_;
  std::string request_;
  std::vector<Boundary> found_;
};

}  // namespace

std::vector<Boundary> parse_boundaries(const Model& model, const OpTable& table, Side side,
                                       std::span<const std::string> requests) {
  Parser parser(model, table, side);
  for (const std::string& request : requests) parser.parse(request);
  return parser.finish();
}

void apply_boundary(Model& model, const Boundary& boundary) {
  if (!boundary.perm || is_identity(*boundary.perm)) return;
  const Perm& perm = *boundary.perm;
  record_boundary(model, boundary.side, boundary.name, perm);
  Graph& graph = model.graph;
  ValueId& slot = (boundary.side == Side::input ? graph.inputs : graph.outputs)[boundary.index];
  const ValueId inner = slot;
  GraphValue& old = graph.values[inner];
  GraphValue outer{.name = old.name,
                   .type = permuted(old.type, perm),
                   .passthrough = std::exchange(old.passthrough, {}),
                   .new_order = composed(std::exchange(old.new_order, {}), perm)};
  if (const TensorPtr data = std::exchange(old.fallback, nullptr)) {
    outer.fallback = rearrange(*data, data->dims, perm, composed(data->dims, perm));
  }
  old.name += "_original";
  slot = graph.add_value(std::move(outer));
  if (boundary.side == Side::input) {
    graph.nodes.insert(graph.nodes.begin(), graphs::make_transpose(slot, inner, inverted(perm)));
  } else {
    graph.nodes.push_back(graphs::make_transpose(inner, slot, perm));
  }
}

void record_boundary(Model& model, Side side, std::string_view name, const Perm& perm) {
  const std::string key = metadata_key(side, name);
  const Perm earlier = recorded_boundary(model, side, name);
  if (!earlier.empty() && !perm.empty() && earlier.size() != perm.size()) {
    throw InputError(fmt::format("metadata '{}' is for a tensor of another rank", key));
  }
  const Perm total = composed(earlier, perm);
  std::erase_if(model.metadata, [&](const auto& entry) { return entry.first == key; });
  if (is_identity(total)) return;
  model.metadata.emplace_back(key, fmt::to_string(fmt::join(total, ",")));
}

Perm recorded_boundary(const Model& model, Side side, std::string_view name) {
  const std::string wanted = metadata_key(side, name);
  for (const auto& [key, text] : model.metadata) {
    if (key != wanted) continue;
    Perm perm = parse_numbers(text);
    if (perm.empty()) throw InputError(fmt::format("metadata '{}' is no permutation", key));
    return perm;
  }
  return {};
}

}  // namespace untwist
