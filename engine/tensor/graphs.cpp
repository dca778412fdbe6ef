#include "engine/tensor/graphs.hpp"

#include <algorithm>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/tally.hpp"

namespace untwist::graphs {
namespace {

template <class G, class M>
std::vector<Scope<G>> all_scopes(M& model) {
  std::vector<Scope<G>> found{{&model.graph, &model.opsets}};
  for (auto& function : model.functions) found.push_back({&function.graph, &function.opsets});
  for (std::size_t k = 0; k < found.size(); ++k) {
    const Scope<G> scope = found[k];
    for (auto& node : scope.graph->nodes) {
      for (auto& body : node.bodies) found.push_back({&body.graph, scope.opsets});
    }
  }
  return found;
}

}  // namespace

std::vector<Scope<Graph>> scopes(Model& model) { return all_scopes<Graph>(model); }

std::vector<Scope<const Graph>> scopes(const Model& model) {
  return all_scopes<const Graph>(model);
}

std::vector<const Node*> producers(const Graph& graph) {
  std::vector<const Node*> found(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId value : node.outputs) {
      if (value != kNoValue) found[value] = &node;
    }
  }
  return found;
}

std::vector<TensorType> types_of(const Graph& graph, std::span<const ValueId> values) {
  std::vector<TensorType> types;
  types.reserve(values.size());
  for (const ValueId id : values) {
    types.push_back(id == kNoValue ? TensorType{} : graph.values[id].type);
  }
  return types;
}

std::int64_t rank_of(const Graph& graph, ValueId value) {
  if (value == kNoValue || !graph.values[value].type.shape) return -1;
  return std::ssize(*graph.values[value].type.shape);
}

void import_domain(std::vector<Opset>& opsets, const std::string& domain, std::int64_t version) {
  if (opset_version(opsets, domain) == 0 && version > 0) opsets.push_back({domain, version});
}

Perm order_at(const std::vector<Perm>& orders, std::size_t k) {
  return k < orders.size() ? orders[k] : Perm{};
}

void set_order(std::vector<Perm>& orders, std::size_t k, Perm perm) {
  orders.resize(std::max(orders.size(), k + 1));
  orders[k] = is_identity(perm) ? Perm{} : std::move(perm);
  while (!orders.empty() && orders.back().empty()) orders.pop_back();
}

Node make_transpose(ValueId input, ValueId output, Perm perm) {
  Node node{.op = "Transpose", .inputs = {input}, .outputs = {output}};
  node.set("perm", std::move(perm));
  return node;
}

Perm transpose_order(const Graph& graph, const Node& node) {
  if (!is_transpose(node) || node.inputs.size() != 1) return {};
  if (const auto* perm = node.get<Perm>("perm")) return is_permutation(*perm) ? *perm : Perm{};
  if (node.find("perm") != nullptr) return {};
  return transpose_perm(node, std::max<std::int64_t>(0, rank_of(graph, node.input(0))));
}

std::string axis_letters(std::string_view leading, std::size_t rank) {
  constexpr std::string_view kSpatial = "PQRSTDHW";
  const std::size_t spatial = rank - std::min(rank, leading.size());
  const std::size_t named = std::min(spatial, kSpatial.size());
  std::string letters(leading.substr(0, rank));
  return letters.append(spatial - named, 'X').append(kSpatial.substr(kSpatial.size() - named));
}

std::string_view leading_letters(const OpRow* row, std::size_t operand) {
  if (row == nullptr || row->role(operand) != Role::weights) return "NC";
  return row->kind == OpKind::conv_transpose ? "IO" : "OI";
}

}  // namespace untwist::graphs
