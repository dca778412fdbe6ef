// An e-graph of tensors: the language's ops, and what is known of each class and node.
//
// Besides one op for each of the op table's, the language has:
//   (permute x movement)       any reshape, permute, reshape (movement.hpp)
//   (result tuple k)           one result of an op that has several
//   (permute-each tuple plan)  each result of a reordered op, moved back; never extracted
//   (value k)                  an input, a capture or a constant
//   (evaluated class)          a constant expression, as data
//   (sizes k)                  a list of sizes, read from wherever they are at hand
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "engine/rewrite/language.hpp"
#include "engine/tensor/tally.hpp"
#include "rules/language/constants.hpp"
#include "rules/language/moves.hpp"
#include "rules/reorder/reorder.hpp"

namespace untwist::rules {

enum class SiteId : std::uint32_t {};
/// For a node that is none of the op table's ops.
inline constexpr SiteId kNoSite{~std::uint32_t{0}};

/// Bounds on the e-graph's growth. Reaching one of the first two withdraws "optimal".
struct Caps {
  /// The orders in which one op is tried.
  std::uint32_t orders = 48;
  /// The movements that lead to one tensor.
  std::uint32_t movements = 64;
  /// The largest tensor that is computed to fold a permute of a constant expression.
  double computed_bytes = 4 << 20;
  /// The largest stored constant that a permute is folded into.
  double folded_bytes = 2. * (1 << 30);
};

struct Facts {
  DType dtype = DType::unknown;
  Constancy constancy = Constancy::live;
  ShapeId shape = kNoShape;
  /// For a tuple, the site that gives it.
  SiteId tuple = kNoSite;
  /// The node by which the class got its constancy. Its children got theirs earlier, by `stamp`,
  /// so witnesses never form a cycle.
  NodeId witness = egraph::kNoNode;
  std::uint32_t stamp = 0;
};

struct Leaf {
  /// In the imported graph; kNoValue for a constant that a rule made.
  ValueId value = kNoValue;
  TensorType type;
  TensorPtr data;
};

class TensorEGraph final : private egraph::Analysis {
 public:
  struct Ops {
    OpId permute, result, permute_each, value, evaluated, sizes;
  };

  /// What `dialect` refers to, and `symbols`, must outlive it.
  TensorEGraph(const Dialect& dialect, SymbolTable& symbols, const Caps& caps,
               unsigned threads = 1);

  egraph::EGraph& graph() { return graph_; }
  const egraph::EGraph& graph() const { return graph_; }
  rewrite::Language& language() { return language_; }
  const rewrite::Language& language() const { return language_; }
  Moves& moves() { return moves_; }
  const Moves& moves() const { return moves_; }
  const Dialect& dialect() const { return dialect_; }
  const SymbolTable& symbols() const { return symbols_; }
  const Caps& caps() const { return caps_; }
  const Ops& ops() const { return ops_; }
  /// The types, in rules, of a movement, of a reordering plan and of a list of sizes.
  rewrite::Type movement_sort() const { return movement_sort_; }
  rewrite::Type plan_sort() const { return plan_sort_; }
  rewrite::Type list_sort() const { return list_sort_; }
  /// A list is interned as a shape is, so it may hold symbolic sizes, and `=` compares ids.
  rewrite::Value list(const Shape& items) { return AttrId{egraph::index(moves_.intern(items))}; }
  const Shape& items(rewrite::Value list) const {
    return moves_.shape(ShapeId{egraph::index(list.as_attr())});
  }

  const Facts& facts(ClassId id) const { return facts_[egraph::index(graph_.find(id))]; }
  TensorType type(ClassId id) const;
  /// Null unless the class is a constant leaf.
  TensorPtr stored_data(ClassId id) const;
  /// Null unless the optimiser can work the class out.
  TensorPtr known_data(ClassId id) const;
  /// It remembers what it has worked out.
  ConstantEvaluator& constants() const { return constants_; }

  SiteId intern(Site site);
  const Site& site(SiteId id) const { return sites_[egraph::index(id)].site; }
  std::size_t site_count() const { return sites_.size(); }
  SiteId site_of(NodeId node) const { return nodes_[egraph::index(node)].site; }
  /// The node that this one is a reordering of; itself, if none.
  NodeId origin(NodeId node) const { return nodes_[egraph::index(node)].origin; }
  /// The op and attribute that stand for an operation.
  egraph::Operator head_of(const Operation& operation);
  Operation operation_of(egraph::Operator head) const;
  /// Null for the language's own ops and for those that the table does not have.
  const OpRow* row_of(OpId op) const;

  /// The site's types are taken on trust. A node that a rule builds from an op and operands has its
  /// types inferred instead, and is refused if it can never run.
  egraph::Added add(SiteId site, std::span<const ClassId> operands,
                    NodeId origin = egraph::kNoNode);
  egraph::Added add_result(ClassId tuple, std::size_t k);
  egraph::Added add_leaf(Leaf leaf);
  /// For a constant that a rule makes. Equal data has one class.
  ClassId add_constant(const TensorPtr& data);
  egraph::Added add_sizes(const LiftedOperand& sizes);
  const Leaf& leaf(NodeId node) const { return leaves_[egraph::index(graph_.attr(node))]; }
  const LiftedOperand& sizes(NodeId node) const { return sizes_[egraph::index(graph_.attr(node))]; }

  /// Notes why a rule's node could not be made, for someone who asks about a dropped match.
  void refuse(std::string reason) { refusal_ = std::move(reason); }
  /// The last such reason since this was last called.
  std::string take_refusal() { return std::exchange(refusal_, {}); }

  /// The bodies of the operation with this `instance`; empty if it has none.
  std::vector<Body>& bodies(std::uint32_t instance) { return instances_[instance]; }
  const std::vector<Body>& bodies(std::uint32_t instance) const { return instances_[instance]; }
  std::uint32_t add_instance(std::vector<Body> bodies = {});

  /// A permute written with a literal, `(permute x [1 0])`, is a twin of the one with the real
  /// movement. Adds the twins that are missing; call it after parsing, if the graph is not empty.
  void add_literal_twins();

 private:
  struct InternedSite {
    Site site;
    egraph::Operator head;
    /// Those of its result, or of its tuple, if all operands are computable.
    Facts result;
  };
  struct NodeData {
    SiteId site;
    NodeId origin;
  };
  struct OpName {
    std::string domain, op;
    const OpRow* row = nullptr;
  };

  bool admits(const egraph::EGraph&, egraph::Operator head, std::span<const ClassId>) override;
  void make(const egraph::EGraph&, NodeId node, ClassId fresh) override;
  Merged merge(const egraph::EGraph&, ClassId into, ClassId from) override;
  bool update(const egraph::EGraph&, NodeId node, ClassId owner) override;
  void modify(egraph::EGraph&, ClassId) override { add_literal_twins(); }

  void declare_sorts_and_ops();
  OpId op_id(const std::string& domain, const std::string& op);
  SiteId infer_site(egraph::Operator head, std::span<const ClassId> operands);
  Constancy best_constancy(const Site& site) const;
  Facts facts_of(NodeId node);
  Facts facts_of(const TensorType& type, Constancy constancy);
  Constancy least_constancy(NodeId node) const;

  Dialect dialect_;
  SymbolTable& symbols_;
  Caps caps_;
  rewrite::Language language_;
  egraph::EGraph graph_{this};
  Moves moves_;
  mutable ConstantEvaluator constants_;
  Ops ops_{};
  rewrite::Type movement_sort_, plan_sort_, list_sort_;
  /// By OpId; empty for the language's own.
  std::vector<OpName> op_names_;

  std::vector<Facts> facts_;
  std::uint32_t stamp_ = 0;
  std::vector<NodeData> nodes_;
  /// What add() knows of the node that the e-graph is about to make.
  NodeData pending_{kNoSite, egraph::kNoNode};

  std::deque<InternedSite> sites_;
  Interner site_ids_;
  /// By AttrId, for the table's ops.
  std::deque<Operation> attributes_;
  Interner attribute_ids_;
  std::vector<Leaf> leaves_;
  /// Those that rules have made, by the hash of their bytes.
  std::multimap<std::size_t, NodeId> made_constants_;
  std::string refusal_;
  std::vector<LiftedOperand> sizes_;
  Interner size_ids_;
  std::deque<std::vector<Body>> instances_{1};

  /// How far add_literal_twins() has come.
  std::size_t twinned_nodes_ = 0;
  std::size_t twinned_literals_ = 0;
};

}  // namespace untwist::rules
