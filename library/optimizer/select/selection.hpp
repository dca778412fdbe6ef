// States the choice among a tensor e-graph's graphs as an extraction problem, and reads the answer.
//
// The cost model prices each node by itself. What ties nodes together is added here: no op is
// computed twice (orbits.hpp), quantised units stay whole (units.hpp), and a large constant is
// stored once.
#pragma once

#include <set>

#include "backends/cost/cost_model.hpp"
#include "engine/tensor/perm.hpp"
#include "library/optimizer/emit/emit.hpp"
#include "library/optimizer/lower/boundaries.hpp"
#include "library/optimizer/select/orbits.hpp"

namespace untwist {

class Selection {
 public:
  /// `imported` came from `original`. A boundary of `free` may take any order that its tensor has.
  Selection(const rules::TensorEGraph& tensors, const Graph& original,
            const rules::Imported& imported, const BackendSpec& backend, CostModel costs,
            std::span<const Boundary> free = {});
  Selection(const Selection&) = delete;
  Selection& operator=(const Selection&) = delete;

  const extract::Problem& problem() const { return problem_; }
  /// The e-node that a node of the problem stands for, or kNoNode for one that only links classes.
  /// The problem's first classes are the e-graph's, id for id.
  rules::NodeId node(std::uint32_t k) const { return nodes_[k]; }

  Speller& speller() { return costs_.speller(); }
  /// Not for a selection with free boundaries.
  rules::Selected selected(const extract::Solution& solution);
  /// The free boundaries, with their orders.
  std::vector<Boundary> boundaries(const extract::Solution& solution) const;

 private:
  struct FreeOrder {
    std::uint32_t node;
    std::size_t boundary;
    Perm perm;
  };

  void find_leaves();
  void add_units(bool tight);
  std::uint32_t direct_twin(std::uint32_t eclass);
  std::uint32_t add(rules::NodeId node, std::uint32_t eclass, std::span<const std::uint32_t> reads,
                    const extract::Cost& cost, std::uint32_t group = extract::kNone);
  bool is_stored_once(rules::NodeId node) const;
  bool is_superseded(rules::NodeId node) const;
  bool is_identity(rules::NodeId node) const;
  bool rereads_sizes(rules::NodeId node) const;
  bool is_misfused(rules::NodeId node) const;
  void add_node(rules::NodeId node);
  std::vector<rules::Fate> fates(const rules::Choice& choice);
  std::set<ValueId> exposed_outputs(const rules::Choice& choice) const;
  void free_input(std::size_t boundary);
  void free_output(std::size_t boundary);

  const rules::TensorEGraph& tensors_;
  const egraph::EGraph& graph_;
  const Graph& original_;
  const rules::Imported& imported_;
  CostModel costs_;
  std::vector<Boundary> free_;
  extract::Problem problem_;
  std::vector<rules::NodeId> nodes_;
  Orbits orbits_;

  /// By ClassId: the leaf that gives its data in place of any other node, if there is one.
  std::vector<rules::NodeId> leaves_;
  /// By orbit: the input's ops and outputs that read it.
  std::vector<std::uint32_t> readers_;
  /// By orbit: whether it is a constant of the enclosing graph.
  std::vector<bool> is_captured_;
  double max_copied_bytes_;

  /// Where a group reads an orbit within a quantised unit, it reads a twin class. An op gives the
  /// twin for free, and a permute only at the price of a fault.
  std::set<std::pair<std::uint32_t, std::uint32_t>> direct_reads_;
  std::vector<bool> is_read_directly_;
  std::vector<std::uint32_t> twins_;
  /// The orbits whose movements must read directly too, as all of the input's do.
  std::set<std::uint32_t> moved_directly_;
  std::set<rules::NodeId> fused_;
  std::set<ValueId> direct_outputs_;
  /// The outputs that are also quantised, in some order. No new movement may read one: ONNX Runtime
  /// would move the QuantizeLinear up past it, and round the output too.
  std::set<rules::ClassId> unmoved_outputs_;

  std::vector<FreeOrder> free_orders_;
  std::vector<std::uint32_t> reads_;
};

}  // namespace untwist
