// Names each node that has a layout, and each permute, after the backend's kernel.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>

#include "backends/cost/limits.hpp"
#include "engine/support/error.hpp"
#include "engine/tensor/graphs.hpp"
#include "library/optimizer/calls/calls.hpp"
#include "library/optimizer/lower/lowering.hpp"

namespace untwist {
namespace {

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

class CallNamer {
 public:
  CallNamer(Model& model, const BackendSpec& backend, const std::string& plain_domain)
      : model_(model),
        backend_(backend),
        plain_(!plain_domain.empty()),
        domain_(plain_ ? plain_domain : backend.domain()) {}

  void run() {
    for (const auto& scope : graphs::scopes(model_)) {
      for (Node& node : scope.graph->nodes) {
        if (!node.layout.is_standard()) {
          name_op(scope, node);
        } else if (!backend_.emitted.empty() && node.is("Transpose")) {
          name_permute(scope, node);
        }
      }
    }
    for (auto& [name, kernel] : kernels_) model_.kernels.push_back(std::move(kernel));
  }

 private:
  bool model_defines(const std::string& domain, const std::string& name) const {
    return std::ranges::any_of(model_.functions, [&](const Function& function) {
      return function.domain == domain && function.name == name;
    });
  }

  /// Makes `node` call the kernel of that name. The first such node says what the kernel is.
  Kernel& redirect(const graphs::Scope<Graph>& scope, Node& node, const std::string& domain,
                   const std::string& name) {
    const auto [entry, is_new] = kernels_.try_emplace(qualified_name(domain, name));
    Kernel& kernel = entry->second;
    if (is_new) {
      kernel = {domain, name, {node.op, node.domain, node.overload}, {}, plain_};
      kernel.standard.layout = node.layout;
      ValueId next = 0;
      for (const ValueId id : node.inputs) {
        kernel.standard.inputs.push_back(id == kNoValue ? kNoValue : next++);
      }
    }
    for (const Attribute& attribute : node.attributes) {
      if (kernel.standard.find(attribute.name) == nullptr) {
        kernel.standard.attributes.push_back(attribute);
      }
    }
    for (const std::string& used : {std::string(), node.domain}) {
      graphs::import_domain(model_.opsets, used, opset_version(*scope.opsets, used));
    }
    graphs::import_domain(model_.opsets, domain, Kernel::kVersion);
    graphs::import_domain(*scope.opsets, domain, opset_version(model_.opsets, domain));
    node.op = name;
    node.domain = domain;
    node.overload.clear();
    return kernel;
  }

  void name_op(const graphs::Scope<Graph>& scope, Node& node) {
    if (!table_) table_ = op_table(backend_);
    if (has_own_layout(node, *table_, *scope.opsets)) return;
    while (!node.inputs.empty() && node.inputs.back() == kNoValue) node.inputs.pop_back();
    std::erase(node.outputs, kNoValue);
    if (node.outputs.size() != 1) {
      throw InternalError(describe(*scope.graph, node) + " has a layout and not one result");
    }
    const std::string wanted = call_name(node, table_->find(node, *scope.opsets));
    std::string& name = names_[{qualified_name(node.domain, wanted), node.overload,
                                node.layout.inputs, node.layout.outputs}];
    // Two ops of one name in different domains, or a function of the model's own, must not meet.
    if (name.empty()) {
      name = wanted;
      while (model_defines(domain_, name) || kernels_.contains(qualified_name(domain_, name))) {
        name += '_';
      }
    }
    redirect(scope, node, domain_, name);
    for (std::size_t k = node.layout.inputs.size(); k-- > 0;) {
      if (node.input(k) == kNoValue) node.layout.inputs.erase(node.layout.inputs.begin() + k);
    }
    std::erase(node.inputs, kNoValue);
  }

  void name_permute(const graphs::Scope<Graph>& scope, Node& node) {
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
      redirect(scope, node, op.domain, op.op).order = order_attribute(op);
      return;
    }
  }

  Model& model_;
  const BackendSpec& backend_;
  bool plain_;
  std::string domain_;
  std::optional<OpTable> table_;
  /// By qualified name.
  std::map<std::string, Kernel> kernels_;
  std::map<std::tuple<std::string, std::string, std::vector<Perm>, std::vector<Perm>>, std::string>
      names_;
};

}  // namespace

void name_calls(Model& model, const BackendSpec& backend, const std::string& plain_domain) {
  if (plain_domain == "ai.onnx" || plain_domain.starts_with("ai.onnx.")) {
    throw UsageError(
        fmt::format("the domain '{}' is the standard's; name one of your own", plain_domain));
  }
  CallNamer(model, backend, plain_domain).run();
}

void inline_calls(Model& model, const OpTable& table) {
  // Lowering for a backend that knows no layouts does just that. It moves a graph's nodes, and so
  // their bodies, which therefore come first.
  const auto scopes = graphs::scopes(model);
  for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
    lower(*scope->graph, *scope->opsets, table, BackendSpec{});
  }
}

}  // namespace untwist
