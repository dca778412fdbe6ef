#include "library/optimizer/check/terms.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "engine/formats/text/attribute.hpp"

namespace untwist {

using egraph::ClassId;
using egraph::index;
using egraph::NodeId;
using egraph::Operator;

namespace {

constexpr std::size_t kLongestTerm = 2000;

std::string attributes_of(const rules::Operation& operation, const SymbolTable& symbols) {
  const auto nowhere = [](const Tensor& tensor) { return tensor.size() > 8 ? "..." : ""; };
  std::string text;
  for (const Attribute& attribute : operation.node.attributes) {
    text += "," + attribute.name + "=" + text::print_attribute(operation.node, attribute, nowhere);
  }
  for (const rules::LiftedOperand& list : operation.lifted) {
    text += fmt::format(",${}={}", list.input, symbols.to_string(list.elements));
  }
  if (const Perm* order = operation.node.layout.input(0)) {
    text += ",layout=" + symbols.to_string(Shape(order->begin(), order->end()));
  }
  return text.empty() ? text : "[" + text.substr(1) + "]";
}

/// A number or a short list, as a rule writes it. Empty for any other tensor.
std::string numbers_of(const TensorPtr& data) {
  if (!data || data->dims.size() > 1 || data->size() > 8 || !is_numeric(data->dtype)) return {};
  const std::string text = fmt::format("{:.7g}", fmt::join(to_doubles(*data), " "));
  return data->dims.empty() ? text : "[" + text + "]";
}

}  // namespace

NodeId oldest_node(const egraph::EGraph& graph, ClassId id) {
  const auto members = graph.nodes(id);
  return *std::min_element(members.begin(), members.end());
}

TermPrinter::TermPrinter(const egraph::EGraph& graph, const rewrite::Language& language)
    : graph_(graph), language_(language) {}

TermPrinter::TermPrinter(const rules::TensorEGraph& tensors, const Graph& original,
                         const rules::Imported& imported)
    : graph_(tensors.graph()), language_(tensors.language()), tensors_(&tensors) {
  for (ValueId value = 0; value < imported.classes.size(); ++value) {
    const std::string& name = original.values[value].name;
    if (name.empty() || imported.classes[value] == egraph::kNoClass) continue;
    names_.emplace(oldest_node(graph_, imported.classes[value]), name);
  }
}

std::string TermPrinter::head(Operator head) {
  const rewrite::OpInfo& info = language_.op(head.op);
  if (tensors_ == nullptr) return info.name;
  if (head.op == tensors_->ops().evaluated) return fmt::format("data-of-%{}", index(head.attr));
  if (head.op == tensors_->ops().sizes) {
    return tensors_->symbols().to_string(tensors_->sizes(graph_.lookup(head)).elements);
  }
  if (head.op == tensors_->ops().value) {
    const auto known = names_.find(graph_.lookup(head));
    if (known != names_.end()) return known->second;
    const std::string numbers = numbers_of(tensors_->leaf(graph_.lookup(head)).data);
    return numbers.empty() ? fmt::format("constant-{}", index(head.attr)) : numbers;
  }
  if (info.attribute || head.attr == egraph::kNoAttr) return info.name;
  return info.name + attributes_of(tensors_->operation_of(head), tensors_->symbols());
}

Operator TermPrinter::show(std::string_view name) {
  const std::string leaf(name);
  const auto known = shown_.find_op(leaf);
  return {known ? *known : shown_.add_op({leaf, 0, rewrite::kAnyArity})};
}

Operator TermPrinter::show(Operator original) {
  const rewrite::OpInfo& info = language_.op(original.op);
  if (!info.attribute || info.max_arity == 0) return show(head(original));
  if (!shown_.find_op(info.name)) {
    shown_.add_op({info.name, 0, 1, shown_.add_attribute_sort(language_.sort(*info.attribute))});
  }
  return {*shown_.find_op(info.name), original.attr};
}

std::string TermPrinter::node(NodeId node, const std::function<std::string(ClassId)>& label) {
  const auto children = graph_.children(node);
  auto [text, closing] = rewrite::print_head(shown_, show(graph_.head(node)), children.size());
  for (const ClassId child : children) text += " " + label(child);
  return text + closing;
}

std::string TermPrinter::term(ClassId root, const rewrite::Choice& choose) {
  const auto expand = [&](std::uint32_t id, std::vector<std::uint32_t>& children) {
    const ClassId own = graph_.find(ClassId{id});
    const NodeId node = choose ? choose(own) : oldest_node(graph_, own);
    for (const ClassId child : graph_.children(node)) children.push_back(index(child));
    return show(graph_.head(node));
  };
  return rewrite::print_tree(shown_, index(root), expand, kLongestTerm);
}

}  // namespace untwist
