// What each e-node costs on a backend, or that it may not be chosen. It shows the e-node to
// Legality and to Prices as the real nodes that would be written for it, and weighs their answers.
#pragma once

#include <functional>
#include <optional>

#include "backends/cost/legality.hpp"
#include "backends/cost/prices.hpp"
#include "engine/extract/problem.hpp"
#include "rules/language/import.hpp"

namespace untwist {

class CostModel {
 public:
  /// The price of an op's node in the layout that it has, in permutes.
  using LayoutPrice = std::function<std::int64_t(rules::NodeId)>;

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
  };

  /// `imported` came from `original`. All arguments must outlive it.
  CostModel(const rules::TensorEGraph& tensors, const Graph& original,
            const rules::Imported& imported, const BackendSpec& backend, const Prices& prices,
            Objective objective, LayoutPrice layout_price = {});

  /// Nothing for a node that must not be chosen.
  std::optional<extract::Cost> cost(rules::NodeId node, Context context);
  /// For a movement, these are to the nodes that spell it afresh.
  Objections objections(rules::NodeId node);

 private:
  /// What does not depend on where the node stands.
  struct Assessment {
    Objections objections;
    Price price;
    int ops = 0;
    /// The transposes in its bodies, and those of them that are in a loop.
    std::int64_t inside = 0, looped = 0;
  };

  /// Null for a node that is neither an op nor a real movement.
  const Assessment* assess(rules::NodeId node);
  Assessment assess_movement(DType dtype, const rules::Move& move) const;
  Assessment assess_op(const rules::Site& site) const;
  Price price_of_transpose(const TensorType& type) const;
  std::optional<extract::Cost> leaf_cost(rules::NodeId node, Context context) const;

  const rules::TensorEGraph& tensors_;
  const Graph& original_;
  const rules::Imported& imported_;
  Legality legality_;
  const Prices& prices_;
  Objective objective_;
  LayoutPrice layout_price_;
  std::size_t max_permute_rank_;
  /// By SiteId.
  std::vector<std::optional<Assessment>> ops_;
  /// By movement and DType.
  boost::unordered_flat_map<std::uint64_t, Assessment> movements_;
};

}  // namespace untwist
