// What each e-node costs on a backend, or that it may not be chosen. It shows the e-node to
// Legality and to Prices as the real nodes that would be written for it, and weighs their answers.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>

#include "backends/cost/speller.hpp"
#include "engine/extract/problem.hpp"
#include "rules/language/import.hpp"

namespace untwist {

class CostModel {
 public:
  /// The price of an op's node in the layout that it has, in permutes. Infinity forbids it.
  using LayoutPrice = std::function<double(rules::NodeId)>;

  /// What an e-node's neighbours add to what it is by itself.
  struct Context {
    /// It is a Transpose of the input that runtimes fuse with the quantisation around it.
    bool is_fused = false;
    /// It is a movement within a quantised unit, which has room for one op.
    bool is_in_unit = false;
    /// It is a movement of a constant, which the runtime works out as it loads the model.
    bool is_folded = false;
    /// It is a constant in a new order, whose old order others read too.
    bool is_second_copy = false;
    /// It is a movement of a tensor that several ops read, in one order or another.
    bool is_shared = false;
  };

  /// `imported` came from `original`. All arguments must outlive it.
  CostModel(const rules::TensorEGraph& tensors, const Graph& original,
            const rules::Imported& imported, const BackendSpec& backend, const Prices& prices,
            Objective objective, LayoutPrice layout_price = {});

  /// Nothing for a node that must not be chosen.
  std::optional<extract::Cost> cost(rules::NodeId node, Context context);
  /// To the nodes that would be written for it.
  Objections objections(rules::NodeId node);
  /// Whether a Transpose of the input is better written in another way.
  bool is_respelt(rules::NodeId node);
  Speller& speller() { return speller_; }

 private:
  /// What does not depend on where the node stands.
  struct Verdict : Assessment {
    /// The transposes in its bodies, and those of them that are in a loop.
    std::int64_t inside = 0, looped = 0;
    /// For a Transpose of the input: whether this is about another spelling.
    bool is_respelt = false;
    /// For a movement: the time that it takes more if others read its operand too.
    double sharing = 0;
  };

  /// Null for a node that is neither an op nor a real movement. It lasts until the next call.
  const Verdict* assess(rules::NodeId node);
  Verdict assess_movement(rules::NodeId node, const Node* transpose);
  Verdict assess_op(const rules::Site& site) const;
  std::optional<extract::Cost> leaf_cost(rules::NodeId node, Context context) const;
  double time_of(rules::NodeId node, double time, bool is_new);
  void survey_times();

  const rules::TensorEGraph& tensors_;
  const Graph& original_;
  const rules::Imported& imported_;
  const Prices& prices_;
  Objective objective_;
  LayoutPrice layout_price_;
  Speller speller_;
  /// By SiteId.
  std::vector<std::optional<Verdict>> ops_;
  /// By movement and DType; and for the input's Transposes, by node.
  boost::unordered_flat_map<std::uint64_t, Verdict> movements_, transposes_;
  /// The times of the input's nodes, by op.
  std::map<rules::OpId, std::set<double>> given_times_;
  /// Times are rounded to this, so that their sums are exact and equal ones tie.
  double tick_ = 1;
};

}  // namespace untwist
