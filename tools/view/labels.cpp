#include "tools/view/labels.hpp"

#include <fmt/format.h>

#include "engine/rewrite/printer.hpp"

namespace untwist::cli {
namespace {

void append_word(std::string& text, std::string_view word) {
  text.append(text.empty() ? "" : " ").append(word);
}

std::string sizes_label(const SymbolTable& symbols, std::span<const Dim> sizes) {
  std::string text;
  for (const Dim& size : sizes) append_word(text, symbols.to_string(size));
  return "[" + text + "]";
}

}  // namespace

std::string list_label(std::span<const std::int64_t> numbers) {
  return fmt::format("[{}]", fmt::join(numbers, " "));
}

std::string attributes_label(const Node& node) {
  constexpr std::size_t kLongest = 32;
  std::string text;
  for (const Attribute& attribute : node.attributes) {
    std::string value = "...";
    if (const auto* number = std::get_if<std::int64_t>(&attribute.value)) {
      value = std::to_string(*number);
    } else if (const auto* real = std::get_if<float>(&attribute.value)) {
      value = fmt::format("{}", *real);
    } else if (const auto* list = std::get_if<Perm>(&attribute.value)) {
      if (list->size() <= kLongest) value = list_label(*list);
    } else if (const auto* word = std::get_if<std::string>(&attribute.value)) {
      if (word->size() <= kLongest) value = *word;
    }
    append_word(text, attribute.name + "=" + value);
  }
  if (const Perm* order = node.layout.input(0)) append_word(text, "layout=" + list_label(*order));
  return text;
}

std::pair<std::string, std::string> enode_label(const rules::TensorEGraph& tensors,
                                                const Graph& graph, rules::NodeId node) {
  const egraph::Operator head = tensors.graph().head(node);
  if (head.op == tensors.ops().value && tensors.leaf(node).value != kNoValue) {
    return {value_label(graph, tensors.leaf(node).value), ""};
  }
  if (head.op == tensors.ops().evaluated) return {fmt::format("%constant{}", index(head.attr)), ""};
  if (head.op == tensors.ops().permute_each) return {"(permute-each", ")"};
  if (head.op == tensors.ops().sizes) {
    return {"(sizes " + sizes_label(tensors.symbols(), tensors.sizes(node).elements), ")"};
  }
  if (tensors.site_of(node) == rules::kNoSite) {
    return rewrite::print_head(tensors.language(), head, tensors.graph().children(node).size());
  }
  const rules::Operation& operation = tensors.site(tensors.site_of(node)).operation;
  std::string details = attributes_label(operation.node);
  for (const rules::LiftedOperand& lifted : operation.lifted) {
    append_word(details, sizes_label(tensors.symbols(), lifted.elements));
  }
  const std::string& op = tensors.language().op(head.op).name;
  return {"(" + op + (details.empty() ? "" : "{" + details + "}"), ")"};
}

std::string value_label(const Graph& graph, ValueId value) {
  const std::string& name = graph.values[value].name;
  return name.empty() ? fmt::format("%v{}", value) : name;
}

}  // namespace untwist::cli
