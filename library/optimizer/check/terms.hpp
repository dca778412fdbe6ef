// Terms and nodes as people read them. In a tensor e-graph, tensors have their names and ops show
// their attributes: (Softmax[axis=1] (permute x [1 0])).
#pragma once

#include <map>

#include "engine/rewrite/printer.hpp"
#include "engine/rewrite/term.hpp"
#include "rules/language/import.hpp"

namespace untwist {

/// All that it is given must outlive it.
class TermPrinter {
 public:
  TermPrinter(const egraph::EGraph& graph, const rewrite::Language& language);
  /// `imported` came from `original`.
  TermPrinter(const rules::TensorEGraph& tensors, const Graph& original,
              const rules::Imported& imported);

  /// An op with its attributes, and no operands.
  std::string head(egraph::Operator head);
  /// With each child as `label` calls it: (Relu x).
  std::string node(egraph::NodeId node, const std::function<std::string(egraph::ClassId)>& label);
  /// The term of the chosen nodes, by default the oldest. A long one is cut off.
  std::string term(egraph::ClassId root, const rewrite::Choice& choose = {});

 private:
  /// An operator of `shown_` that is printed as `head` should be.
  egraph::Operator show(egraph::Operator head);
  egraph::Operator show(std::string_view name);

  const egraph::EGraph& graph_;
  const rewrite::Language& language_;
  const rules::TensorEGraph* tensors_ = nullptr;
  /// The name of the original tensor that a node gave.
  std::map<egraph::NodeId, std::string> names_;
  rewrite::Language shown_;
};

/// The oldest node of a class reads only classes that have older nodes still.
egraph::NodeId oldest_node(const egraph::EGraph& graph, egraph::ClassId id);

}  // namespace untwist
