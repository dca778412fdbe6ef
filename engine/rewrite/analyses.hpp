// Analyses that a rule file declares, and the egraph::Analysis that keeps their values.
//
//   analysis known int same
//   case known: ?n:number => (value ?n)
//   case known: (+ ?a ?b) => (+ (known ?a) (known ?b))
//   fold known
//
//   EGraph graph;
//   Analyses analyses(language, graph);
//   const ClassId sum = add_term(graph, language, {"term", "(+ 1 2)"});
//   analyses.value("known", sum)->as_int();  // 3
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/rewrite/rule.hpp"

namespace untwist::rewrite {

class Evaluator;

struct DeclaredAnalysis {
  /// What two values of one class give. False is less than true.
  enum class Join : std::uint8_t { Same, Least, Greatest };
  /// The pattern is one node, whose children are variables.
  struct Case {
    Query query;
    std::shared_ptr<const Action> action;
  };

  std::string name;
  Type type;
  Join join;
  /// A node gets its value from the first that has one for it.
  std::vector<Case> cases;
  /// Whether a class that has a value gains it as a leaf, and whether it keeps only its leaves.
  bool folds = false;
  bool prunes = false;
};

/// To keep further data of your own, derive from it, and call each method that you override.
class Analyses : public egraph::Analysis {
 public:
  /// Becomes the graph's analysis. Both arguments must outlive it. If the graph is not empty, call
  /// refresh() next.
  Analyses(Language& language, EGraph& graph);
  Analyses(const Analyses&) = delete;
  Analyses& operator=(const Analyses&) = delete;
  ~Analyses() override;

  /// Works out the values of all that the graph holds, by what the language has been told so far,
  /// and rebuilds the graph.
  void refresh();
  /// Nothing if no case has given the class one. Throws UsageError for an unknown name.
  std::optional<Value> value(std::string_view name, ClassId id) const;
  /// The same, by the analysis's place in the language.
  std::optional<Value> value(std::size_t analysis, ClassId id) const;

  void make(const EGraph& graph, NodeId node, ClassId fresh) override;
  Merged merge(const EGraph& graph, ClassId into, ClassId from) override;
  bool update(const EGraph& graph, NodeId node, ClassId owner) override;
  void modify(EGraph& graph, ClassId id) override;

 private:
  struct Cell {
    std::optional<Value> value;
    /// How often a node has improved it.
    std::uint32_t updates = 0;
  };

  std::optional<Value> value_of(const DeclaredAnalysis& analysis, NodeId node);
  void fold(const DeclaredAnalysis& analysis, ClassId id, Value value);

  Language& language_;
  EGraph& graph_;
  /// By analysis and class.
  std::vector<std::vector<Cell>> cells_;
  std::unique_ptr<Evaluator> evaluator_;
  Match match_;
};

}  // namespace untwist::rewrite
