// Writes nodes that have a layout as calls, and permutes as the backend's own op.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "backends/cost/legality.hpp"
#include "engine/support/error.hpp"
#include "library/optimizer/calls/calls.hpp"
#include "library/optimizer/calls/format.hpp"
#include "library/optimizer/lower/graphs.hpp"

namespace untwist {
namespace {

constexpr std::int64_t kFunctionsSince = 8;  // the IR version

/// "Conv_rank4_NHWC_OHWI_x": after the op and the rank, a word for each operand.
std::string call_name(const Node& node, const OpRow* row) {
  std::size_t rank = graphs::order_at(node.layout.outputs, 0).size();
  std::string operands;
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    const Perm perm = graphs::order_at(node.layout.inputs, k);
    const std::string letters = graphs::axis_letters(graphs::leading_letters(row, k), perm.size());
    operands += '_';
    for (const std::int64_t axis : perm) operands += letters[axis];
    if (perm.empty()) operands += node.inputs[k] == kNoValue ? "none" : "x";
    rank = std::max(rank, perm.size());
  }
  return fmt::format("{}_rank{}{}", node.op, rank, operands);
}

/// Transpose, the op, Transpose. The op has no attributes yet.
Graph call_body(const Node& node) {
  Graph body;
  Node kernel{.op = node.op, .domain = node.domain, .overload = node.overload};
  for (std::size_t k = 0; k < node.inputs.size(); ++k) {
    kernel.inputs.push_back(kNoValue);
    if (node.inputs[k] == kNoValue) continue;
    const ValueId formal = body.add_value({fmt::format("input_{}", k)});
    body.inputs.push_back(formal);
    kernel.inputs[k] = formal;
    const Perm perm = graphs::order_at(node.layout.inputs, k);
    if (perm.empty()) continue;
    kernel.inputs[k] = body.add_value({fmt::format("standard_input_{}", k)});
    body.nodes.push_back(graphs::make_transpose(formal, kernel.inputs[k], inverted(perm)));
  }
  const ValueId output = body.add_value({"output"});
  const Perm perm = graphs::order_at(node.layout.outputs, 0);
  const ValueId result = perm.empty() ? output : body.add_value({"standard_output"});
  kernel.outputs = {result};
  body.nodes.push_back(std::move(kernel));
  if (!perm.empty()) body.nodes.push_back(graphs::make_transpose(result, output, perm));
  body.outputs = {output};
  return body;
}

/// Returns whether the attribute is new to the function.
bool declare_attribute(Function& function, const std::string& name) {
  if (std::ranges::count(function.attributes, name) > 0) return false;
  function.attributes.push_back(name);
  return true;
}

/// The values of the op's parameters for this order, or nothing if it cannot express it.
std::optional<std::vector<Perm>> arguments_for(const PermuteOp& op, const Perm& perm) {
  if (op.parameters.size() == 1) return std::vector<Perm>(1, perm);
  std::vector<Perm> moved;
  for (std::int64_t axis = 0; axis < std::ssize(perm); ++axis) {
    if (perm[axis] != axis) moved.push_back({axis});
  }
  return moved.size() == 2 ? std::optional(moved) : std::nullopt;
}

/// A Transpose in a body must be told its order by an attribute. So a call always has one that
/// holds it, beside whatever else the op takes.
std::string order_attribute(const PermuteOp& op) {
  const bool has_its_own = op.parameters.size() == 1 && !op.parameters[0].attribute.empty();
  return has_its_own ? op.parameters[0].attribute : "perm";
}

void set_parameter(Graph& graph, Node& node, const Parameter& place, const Perm& numbers) {
  if (!place.attribute.empty()) {
    node.set(place.attribute, place.scalar ? AttributeValue(numbers[0]) : AttributeValue(numbers));
    return;
  }
  TensorPtr tensor = make_ints(numbers);
  if (place.scalar) tensor = rearrange(*tensor, tensor->dims, Perm{0}, {});
  node.inputs.resize(std::max<std::size_t>(node.inputs.size(), place.input + 1), kNoValue);
  node.inputs[place.input] = graph.add_constant(std::move(tensor), "axes");
}

class Writer {
 public:
  Writer(Model& model, const Backend& backend, const CallOptions& options)
      : model_(model),
        backend_(backend),
        plain_(!options.plain_domain.empty()),
        domain_(plain_ ? options.plain_domain : backend.domain()) {}

  void run() {
    for (const auto& scope : graphs::scopes(model_)) {
      for (Node& node : scope.graph->nodes) {
        if (!node.layout.is_standard()) {
          write_call(scope, node);
        } else if (!backend_.emitted.empty() && node.is("Transpose")) {
          write_permute(scope, node);
        }
      }
    }
    if (plain_ || functions_.empty()) return;
    for (auto& [name, function] : functions_) model_.functions.push_back(std::move(function));
    model_.ir_version = std::max(model_.ir_version, kFunctionsSince);
  }

 private:
  bool model_defines(const std::string& domain, const std::string& name) const {
    return std::ranges::any_of(model_.functions, [&](const Function& function) {
      return function.domain == domain && function.name == name;
    });
  }

  /// Imports a domain that a new function's body uses, as the caller does.
  void import_as_caller(Function& function, const graphs::Scope<Graph>& caller,
                        const std::string& domain) {
    graphs::import_domain(model_.opsets, domain, opset_version(*caller.opsets, domain));
    graphs::import_domain(function.opsets, domain, opset_version(model_.opsets, domain));
  }

  void redirect(const graphs::Scope<Graph>& scope, Node& node, const Function& function) {
    node.op = function.name;
    node.domain = function.domain;
    node.overload.clear();
    node.layout = {};
    graphs::import_domain(model_.opsets, node.domain, calls::kVersion);
    graphs::import_domain(*scope.opsets, node.domain, opset_version(model_.opsets, node.domain));
  }

  /// Two ops of one name in different domains, or a function of the model's own, must not meet.
  std::string free_name(std::string name) const {
    while (model_defines(domain_, name) || functions_.contains(qualified_name(domain_, name))) {
      name += '_';
    }
    return name;
  }

  Function& function_for(const graphs::Scope<Graph>& scope, const Node& node) {
    if (!table_) table_ = op_table(backend_);
    const std::string name = call_name(node, table_->find(node, *scope.opsets));
    Function*& function = by_form_[{qualified_name(node.domain, name), node.overload,
                                    node.layout.inputs, node.layout.outputs}];
    if (function != nullptr) return *function;
    const std::string unique = free_name(name);
    function = &functions_[qualified_name(domain_, unique)];
    *function = {.name = unique, .domain = domain_, .graph = call_body(node)};
    import_as_caller(*function, scope, "");
    import_as_caller(*function, scope, node.domain);
    return *function;
  }

  void write_call(const graphs::Scope<Graph>& scope, Node& node) {
    while (!node.inputs.empty() && node.inputs.back() == kNoValue) node.inputs.pop_back();
    std::erase(node.outputs, kNoValue);
    if (node.outputs.size() != 1) {
      throw InternalError(describe(*scope.graph, node) + " has a layout and not one result");
    }
    Function& function = function_for(scope, node);
    Node& kernel = *std::ranges::find(function.graph.nodes, node.op, &Node::op);
    for (const Attribute& attribute : node.attributes) {
      if (!declare_attribute(function, attribute.name)) continue;
      kernel.attributes.push_back(calls::reference(attribute.name, attribute));
    }
    std::erase(node.inputs, kNoValue);
    redirect(scope, node, function);
  }

  const Function& permute_function(const graphs::Scope<Graph>& scope, const Node& call,
                                   const PermuteOp& op) {
    Function& function = functions_[qualified_name(op.domain, op.op)];
    if (!function.name.empty()) return function;
    function = {.name = op.op, .domain = op.domain};
    Graph& body = function.graph;
    for (std::size_t k = 0; k < call.inputs.size(); ++k) {
      body.inputs.push_back(body.add_value({fmt::format("input_{}", k)}));
    }
    body.outputs = {body.add_value({"output"})};
    for (const Attribute& attribute : call.attributes) declare_attribute(function, attribute.name);
    body.nodes.push_back({.op = "Transpose",
                          .name = std::string(calls::kPermuteMark),
                          .inputs = {body.inputs[0]},
                          .outputs = body.outputs,
                          .attributes = {calls::reference("perm", {order_attribute(op), Perm{}})}});
    import_as_caller(function, scope, "");
    return function;
  }

  void write_permute(const graphs::Scope<Graph>& scope, Node& node) {
    Graph& graph = *scope.graph;
    const Perm perm = graphs::transpose_order(graph, node);
    if (perm.empty() || violation(backend_, graph, node, nullptr)) return;
    const DType dtype = graph.values[node.inputs[0]].type.dtype;
    for (const std::size_t index : backend_.emitted) {
      const PermuteOp& op = backend_.permutes[index];
      const auto arguments = arguments_for(op, perm);
      const bool takes = op.dtypes.empty() || std::ranges::count(op.dtypes, dtype) > 0;
      if (!arguments || !takes || model_defines(op.domain, op.op)) continue;
      node.attributes.clear();
      for (std::size_t k = 0; k < arguments->size(); ++k) {
        set_parameter(graph, node, op.parameters[k], (*arguments)[k]);
      }
      if (!plain_) node.set(order_attribute(op), perm);
      redirect(scope, node, permute_function(scope, node, op));
      return;
    }
  }

  Model& model_;
  const Backend& backend_;
  bool plain_;
  std::string domain_;
  std::optional<OpTable> table_;
  /// By qualified name.
  std::map<std::string, Function> functions_;
  std::map<std::tuple<std::string, std::string, std::vector<Perm>, std::vector<Perm>>, Function*>
      by_form_;
};

}  // namespace

void write_calls(Model& model, const Backend& backend, const CallOptions& options) {
  if (options.plain_domain == "ai.onnx" || options.plain_domain.starts_with("ai.onnx.")) {
    throw UsageError(fmt::format("the domain '{}' is the standard's; name one of your own",
                                 options.plain_domain));
  }
  Writer(model, backend, options).run();
}

}  // namespace untwist
