// The functions with which a rule acts on a node in a backend's layout.
#include "engine/tensor/attributes.hpp"
#include "rules/language/vocabulary.hpp"

namespace untwist::rules {
namespace {

using LayoutResult = std::optional<rewrite::Value>;

/// The order in which a node has an operand or a result, against the standard op's.
LayoutResult order_of(TensorEGraph& tensors, NodeId node, std::int64_t k, bool of_result) {
  if (tensors.site_of(node) == kNoSite) return {};
  const Site& site = tensors.site(tensors.site_of(node));
  const auto operands = static_cast<std::int64_t>(site.operand_count());
  if (k < 0 || k >= (of_result ? std::ssize(site.types) - operands : operands)) return {};
  const auto& shape = site.types[of_result ? operands + k : k].shape;
  if (!shape) return {};
  const Layout& layout = site.operation.node.layout;
  const Perm* order = of_result ? layout.output(k) : layout.input(site.operation.input_of(k));
  const Perm numbers = order != nullptr ? *order : count_up(0, std::ssize(*shape));
  return tensors.list({numbers.begin(), numbers.end()});
}

LayoutResult with_layout(TensorEGraph& tensors, egraph::Operator head, const Layout& layout) {
  if (tensors.row_of(head.op) == nullptr) return {};
  Operation operation = tensors.operation_of(head);
  if (operation.instance != 0) return {};
  operation.node.layout = layout;
  return tensors.head_of(operation);
}

}  // namespace

void declare_layout_functions(TensorEGraph& tensors) {
  using egraph::EGraph;
  using rewrite::Arguments, rewrite::kIntType, rewrite::kNodeType, rewrite::kOperatorType;
  rewrite::Language& language = tensors.language();
  for (const bool of_result : {false, true}) {
    language.add_function({of_result ? "result-layout" : "layout",
                           {kNodeType, kIntType},
                           tensors.list_sort(),
                           [&tensors, of_result](EGraph&, Arguments a) {
                             return order_of(tensors, a[0].as_node(), a[1].as_int(), of_result);
                           }});
  }
  language.add_function({"standard", {kOperatorType}, kOperatorType, [&](EGraph&, Arguments a) {
                           return with_layout(tensors, a[0].as_operator(), {});
                         }});
  language.add_function({"in-layout",
                         {kOperatorType, kNodeType},
                         kOperatorType,
                         [&](EGraph&, Arguments a) -> LayoutResult {
                           const SiteId site = tensors.site_of(a[1].as_node());
                           if (site == kNoSite) return {};
                           return with_layout(tensors, a[0].as_operator(),
                                              tensors.site(site).operation.node.layout);
                         }});
}

}  // namespace untwist::rules
