// The cost model: what each e-node costs on a backend, or that it may not be used.
#pragma once

#include <functional>
#include <optional>

#include "backends/spec/backend.hpp"
#include "engine/extract/problem.hpp"
#include "library/optimizer/options.hpp"
#include "rules/language/import.hpp"

namespace untwist {

/// The four amounts of a cost, which are compared in this order.
enum CostLevel : std::size_t {
  /// Broken quantised units, and nodes of the input that the backend cannot run.
  kFaults,
  /// Transposes at the backend's prices and bytes moved, in the objective's order.
  kFirstMeasure,
  kSecondMeasure,
  /// Fewer ops, and of those fewer that differ from the input's.
  kTies,
};

class CostModel {
 public:
  /// The price of an op's node in the layout that it has, in permutes.
  using LayoutPrice = std::function<std::int64_t(rules::NodeId)>;

  CostModel(const rules::TensorEGraph& tensors, const rules::Imported& imported,
            const Backend& backend, Objective objective, LayoutPrice layout_price);

  /// Nothing for a node that must not be chosen.
  std::optional<extract::Cost> cost(rules::NodeId node);

 private:
  /// What does not depend on whether the node is the input's.
  struct Price {
    bool known = false;
    bool legal = true;
    /// Only where it is not legal: whether it is an error, not a node for the host.
    bool hard = false;
    double transposes = 0;
    double bytes = 0;
    int ops = 1;
    /// The transposes in a loop's body.
    std::int64_t looped = 0;
    /// The size of a tensor that the op's kernel transposes there and back by itself.
    double hidden_bytes = 0;
    /// Whether its kernel rearranges more than the backend's max_hidden_bytes.
    bool hides_too_much = false;
  };

  Price price_permute(DType dtype, const rules::Move& move) const;
  Price price_op(const rules::Site& site) const;
  void check_reshape(DType dtype, const Shape& from, const Shape& to, Price& price) const;
  std::optional<extract::Cost> leaf_cost(rules::NodeId node) const;
  bool is_imported(rules::NodeId node) const;

  const rules::TensorEGraph& tensors_;
  const rules::Imported& imported_;
  const Backend& backend_;
  Objective objective_;
  LayoutPrice layout_price_;
  std::size_t max_permute_rank_;
  double max_hidden_bytes_;
  /// By SiteId.
  std::vector<Price> op_prices_;
  /// By movement and DType.
  boost::unordered_flat_map<std::uint64_t, Price> permute_prices_;
};

}  // namespace untwist
