// Reads calls back. A function's name proves nothing: only its body says what a call computes.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "engine/support/error.hpp"
#include "engine/tensor/graphs.hpp"
#include "engine/tensor/inference/infer.hpp"
#include "library/optimizer/calls/calls.hpp"

namespace untwist {
namespace {

/// A domain, a name and an overload.
using Callee = std::tuple<std::string, std::string, std::string>;

Callee callee(const Node& node) { return {node.domain, node.op, node.overload}; }
Callee callee(const Function& called) { return {called.domain, called.name, called.overload}; }

/// The one op of a function, with its layout. Its inputs count the function's own.
struct Meaning {
  Node node;
  std::int64_t opset = 0;
};

/// The call's attribute that an attribute in a function refers to. Empty for any other.
std::string referent(const Attribute& attribute) {
  const auto* opaque = std::get_if<OpaqueAttribute>(&attribute.value);
  return opaque == nullptr ? std::string() : opaque->refers_to;
}

/// The literal order of the Transpose that gives `value`, and what it reads.
std::pair<Perm, ValueId> undo_transpose(const Graph& body, ValueId value) {
  for (const Node& node : body.nodes) {
    if (node.outputs != std::vector{value} || node.find("perm") == nullptr) continue;
    if (Perm perm = graphs::transpose_order(body, node); !perm.empty()) {
      return {std::move(perm), node.inputs[0]};
    }
  }
  return {{}, value};
}

/// An attribute with a default, or under another name, is more than the contract allows.
bool has_plain_references(const Function& function, const Node& node) {
  return std::ranges::all_of(node.attributes, [&](const Attribute& attribute) {
    const std::string name = referent(attribute);
    return name.empty() ||
           (name == attribute.name && std::ranges::count(function.attributes, name) > 0);
  });
}

std::optional<Meaning> read_kernel(const Function& function) {
  const Graph& body = function.graph;
  const auto computes = [](const Node& node) { return !node.is("Transpose"); };
  if (!function.domain.starts_with(Kernel::kDomainPrefix) || body.outputs.size() != 1 ||
      std::ranges::count_if(body.nodes, computes) != 1) {
    return std::nullopt;
  }
  Node node = *std::ranges::find_if(body.nodes, computes);
  const auto [leave, result] = undo_transpose(body, body.outputs[0]);
  if (node.outputs != std::vector{result} || !node.bodies.empty() ||
      !has_plain_references(function, node)) {
    return std::nullopt;
  }
  graphs::set_order(node.layout.outputs, 0, leave);
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    if (node.inputs[k] == kNoValue) continue;
    const auto [enter, source] = undo_transpose(body, node.inputs[k]);
    const auto formal = std::ranges::find(body.inputs, source);
    if (formal == body.inputs.end()) return std::nullopt;
    node.inputs[k] = formal - body.inputs.begin();
    graphs::set_order(node.layout.inputs, k, inverted(enter));
  }
  const std::int64_t opset = opset_version(function.opsets, node.domain);
  return Meaning{std::move(node), opset};
}

/// The attribute that holds the order, if this is the function of a permute op that we emitted.
std::string emitted_order(const Function& function) {
  const Graph& body = function.graph;
  if (body.nodes.size() != 1 || body.inputs.empty()) return {};
  const Node& node = body.nodes[0];
  if (node.name != Kernel::kPermuteMark || !node.is("Transpose") || node.attributes.size() != 1 ||
      node.attributes[0].name != "perm" || node.input(0) != body.inputs[0] ||
      node.outputs != body.outputs) {
    return {};
  }
  return referent(node.attributes[0]);
}

bool raise_kernel(Node& call, const Meaning& kernel, std::vector<Opset>& opsets) {
  const std::int64_t opset = opset_version(opsets, kernel.node.domain);
  if (call.outputs.size() != 1 || !call.bodies.empty() || (opset != 0 && opset != kernel.opset)) {
    return false;
  }
  Node node = kernel.node;
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    node.inputs[k] = call.input(node.inputs[k]);
    if (node.inputs[k] == kNoValue && !graphs::order_at(node.layout.inputs, k).empty())
      return false;
  }
  node.attributes.clear();
  for (const Attribute& attribute : kernel.node.attributes) {
    const auto given = std::ranges::find(call.attributes, attribute.name, &Attribute::name);
    if (referent(attribute).empty()) {
      node.attributes.push_back(attribute);
    } else if (given != call.attributes.end()) {
      node.attributes.push_back(*given);
    }
  }
  node.name = std::move(call.name);
  node.outputs = std::move(call.outputs);
  node.passthrough = std::move(call.passthrough);
  call = std::move(node);
  graphs::import_domain(opsets, call.domain, kernel.opset);
  return true;
}

/// The order of a declared permute op, if it can be told from what is known so far.
std::optional<Perm> declared_order(const Graph& graph, const Node& node, const PermuteOp& op,
                                   std::int64_t rank) {
  Perm axes;
  for (const Parameter& place : op.parameters) {
    const auto given = read_parameter(graph, node, place);
    if (!given || !is_static(*given)) return std::nullopt;
    for (const Dim& axis : *given) axes.push_back(axis.coefficient());
  }
  const bool swaps = op.parameters.size() == 2;
  if (!swaps) rank = std::ssize(axes);
  if (rank <= 0) return std::nullopt;
  for (std::int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  const auto in_range = [&](std::int64_t axis) { return axis >= 0 && axis < rank; };
  if (swaps ? axes.size() != 2 || !std::ranges::all_of(axes, in_range) : !is_permutation(axes)) {
    throw InputError(fmt::format("{}: its axes give no order for a tensor of rank {}",
                                 describe(graph, node), rank));
  }
  if (!swaps) return axes;
  Perm perm = identity_perm(rank);
  std::swap(perm[axes[0]], perm[axes[1]]);
  return perm;
}

class Raiser {
 public:
  Raiser(Model& model, const BackendSpec& backend) : model_(model), backend_(backend) {
    for (const Function& function : model.functions) {
      if (auto kernel = read_kernel(function)) kernels_[callee(function)] = std::move(*kernel);
      if (auto name = emitted_order(function); !name.empty()) emitted_[callee(function)] = name;
      standard_opset_ = std::max(standard_opset_, opset_version(function.opsets, ""));
    }
    for (Kernel& kernel : std::exchange(model.kernels, {})) {
      const Callee key{kernel.domain, kernel.name, ""};
      for (Attribute& each : kernel.standard.attributes)
        each.value = OpaqueAttribute{{}, each.name};
      const std::int64_t opset = opset_version(model.opsets, kernel.standard.domain);
      if (kernel.order.empty()) kernels_[key] = {std::move(kernel.standard), opset};
      if (!kernel.order.empty()) emitted_[key] = kernel.order;
    }
    if (const std::int64_t main = opset_version(model.opsets, "")) standard_opset_ = main;
  }

  void run() {
    if (kernels_.empty() && emitted_.empty() && backend_.permutes.empty()) return;
    for (const auto& scope : graphs::scopes(model_)) {
      for (Node& node : scope.graph->nodes) raise(scope, node);
    }
    while (raise_with_types()) {
    }
    drop_unused();
  }

 private:
  const PermuteOp* declared(const Node& node) const {
    if (node.input(0) == kNoValue || node.outputs.size() != 1 || !node.bodies.empty()) {
      return nullptr;
    }
    const auto found = std::ranges::find_if(backend_.permutes, [&](const PermuteOp& op) {
      return op.op == node.op && op.domain == node.domain;
    });
    return found == backend_.permutes.end() ? nullptr : &*found;
  }

  void raise(const graphs::Scope<Graph>& scope, Node& node) {
    if (node.domain.empty()) return;
    const Callee key = callee(node);
    if (const auto kernel = kernels_.find(key); kernel != kernels_.end()) {
      node.layout = {};
      if (raise_kernel(node, kernel->second, *scope.opsets)) raised_.insert(key);
    } else if (const auto order = emitted_.find(key); order != emitted_.end()) {
      const auto* perm = node.get<Perm>(order->second);
      if (perm != nullptr && !node.inputs.empty()) make_transpose(scope, node, *perm);
    } else if (const PermuteOp* op = declared(node)) {
      if (auto perm = declared_order(*scope.graph, node, *op, -1)) {
        make_transpose(scope, node, std::move(*perm));
      }
    }
  }

  void make_transpose(const graphs::Scope<Graph>& scope, Node& node, Perm perm) {
    raised_.insert(callee(node));
    node.op = "Transpose";
    node.domain = node.overload = {};
    node.inputs.resize(1);
    node.attributes = {{"perm", std::move(perm)}};
    graphs::import_domain(*scope.opsets, "", standard_opset_);
  }

  /// A swap of two axes needs its operand's rank, and an order may be computed. Both are inferred
  /// on a copy, where a Tile with unknown repeats stands for each such op: it keeps the rank and
  /// says nothing of the sizes. Returns whether it raised any.
  bool raise_with_types() {
    const auto scopes = graphs::scopes(model_);
    std::vector<std::pair<std::size_t, std::size_t>> pending;  // a scope, and a node in it
    for (std::size_t s = 0; s < scopes.size(); ++s) {
      for (std::size_t k = 0; k < scopes[s].graph->nodes.size(); ++k) {
        if (declared(scopes[s].graph->nodes[k]) != nullptr) pending.emplace_back(s, k);
      }
    }
    if (pending.empty()) return false;
    Model copy = model_;
    const auto typed = graphs::scopes(copy);
    for (const auto& [s, k] : pending) {
      Node& node = typed[s].graph->nodes[k];
      const ValueId repeats = typed[s].graph->add_value({});
      node = {.op = "Tile", .inputs = {node.inputs[0], repeats}, .outputs = node.outputs};
      graphs::import_domain(*typed[s].opsets, "", standard_opset_);
    }
    infer_types(copy, op_table(backend_));
    bool raised = false;
    for (const auto& [s, k] : pending) {
      Node& node = scopes[s].graph->nodes[k];
      const std::int64_t rank = graphs::rank_of(*typed[s].graph, node.inputs[0]);
      if (auto perm = declared_order(*typed[s].graph, node, *declared(node), rank)) {
        make_transpose(scopes[s], node, std::move(*perm));
        raised = true;
      }
    }
    return raised;
  }

  void drop_unused() {
    std::set<Callee> called;
    std::map<std::vector<Opset>*, std::set<std::string>> domains;
    for (const auto& scope : graphs::scopes(model_)) {
      std::set<std::string>& used = domains[scope.opsets];
      for (const Node& node : scope.graph->nodes) {
        if (node.domain.empty()) continue;
        called.insert(callee(node));
        used.insert(node.domain);
        domains[&model_.opsets].insert(node.domain);
      }
    }
    const auto is_dead = [&](const Function& function) {
      return raised_.contains(callee(function)) && !called.contains(callee(function));
    };
    for (const Function& function : model_.functions) {
      if (!is_dead(function)) domains[&model_.opsets].insert(function.domain);
    }
    for (const auto& [opsets, used] : domains) {
      for (const auto& [domain, name, overload] : raised_) {
        const auto found = std::ranges::find(*opsets, domain, &Opset::domain);
        if (found != opsets->end() && !used.contains(domain)) opsets->erase(found);
      }
    }
    std::erase_if(model_.functions, is_dead);
  }

  Model& model_;
  const BackendSpec& backend_;
  std::map<Callee, Meaning> kernels_;
  std::map<Callee, std::string> emitted_;
  std::set<Callee> raised_;
  /// For a graph that does not import the standard ops yet.
  std::int64_t standard_opset_ = 13;
};

}  // namespace

void raise_calls(Model& model, const BackendSpec& backend) { Raiser(model, backend).run(); }

}  // namespace untwist
