// What became of each transpose of a graph, and by which rules.
#pragma once

#include <map>
#include <set>

#include "engine/egraph/explain.hpp"
#include "library/optimizer/graph_optimizer.hpp"

namespace untwist::cli {

enum class Fate : std::uint8_t {
  stays,
  /// An earlier Transpose of the graph stays, and gives the same tensor.
  shared,
  /// It moves no element, so it is a reshape by definition and needs no rule.
  reshape,
  /// A permute that the rules made gives its tensor.
  replaced,
  /// Its tensor is no longer needed, or comes from something other than a permute.
  gone,
};

/// A tensor that the result has too: as the input computes it, and as the result does from the
/// nearest other tensors that both have.
struct Claim {
  ValueId value;
  egraph::TermId from;
  egraph::TermId to;
};

/// The rewrites of a proof in the order in which they are met, each once and as first applied.
std::vector<egraph::Rewrite> chain(const egraph::Explanation& explanation);

class Explainer {
 public:
  /// The optimiser has recorded history and extracted its result, and must outlive this.
  explicit Explainer(GraphOptimizer& optimizer);

  /// The term as which a value was imported; kNoTerm for a constant that is no tensor operand.
  egraph::TermId term(ValueId value) const { return terms_[value]; }

  /// `node` is the index of a Transpose among the graph's nodes.
  Fate fate(std::size_t node) const;
  /// The equalities that let the result do without it: for its own tensor, if the result has that,
  /// and else for the nearest tensors after it that the result has. None if nothing reads it.
  std::vector<Claim> claims(std::size_t node);

  /// "A = B" on two lines, each spelt out down to what the two share. Long parts become %1, %2 and
  /// so on, which a further line defines when they first occur.
  std::string equation(egraph::TermId left, egraph::TermId right, std::string_view indent);

 private:
  rules::NodeId chosen(ValueId value) const;
  egraph::TermId result_term(rules::NodeId top);
  bool moves_data(rules::NodeId node) const;
  std::set<egraph::TermId> near(egraph::TermId top) const;
  std::string spell(egraph::TermId term, const std::set<egraph::TermId>& shared, int depth);
  const std::string& brief(egraph::TermId top);

  const Graph& graph_;
  const rules::TensorEGraph& tensors_;
  const rules::Imported& imported_;
  const rules::Choice& choice_;
  egraph::History& history_;
  /// By ValueId.
  std::vector<egraph::TermId> terms_;
  /// By canonical class: the term as which the result reads it. That is an imported one, if any is.
  std::vector<egraph::TermId> operands_;
  /// The name of each imported term, and the text of each other one that has been shown.
  std::map<egraph::TermId, std::string> briefs_;
  std::size_t abbreviations_ = 0;
  /// The definitions that the current equation owes.
  std::vector<std::string> definitions_;
};

}  // namespace untwist::cli
