// States the choice among a tensor e-graph's graphs as an extraction problem, and reads the answer.
//
// Classes that permutes join are a family: one tensor in several orders. The nodes that compute a
// family by one kind of op are a group, whose capacity is the number of copies in the input, so no
// computation is ever duplicated.
#pragma once

#include <set>

#include "backends/cost/cost.hpp"
#include "library/optimizer/emit/emit.hpp"
#include "library/optimizer/lower/boundaries.hpp"

namespace untwist {

class Selection {
 public:
  /// `imported` came from `original`. A boundary of `free` may take any order that its tensor has.
  Selection(const rules::TensorEGraph& tensors, const Graph& original,
            const rules::Imported& imported, CostModel& costs, std::span<const Boundary> free = {});

  const extract::Problem& problem() const { return problem_; }
  /// The e-node that a node of the problem stands for, or kNoNode for one that only links classes.
  /// The problem's first classes are the e-graph's, id for id.
  rules::NodeId node(std::uint32_t k) const { return nodes_[k]; }

  /// Not for a selection with free boundaries.
  rules::Choice choice(const extract::Solution& solution) const;
  /// The free boundaries, with their orders.
  std::vector<Boundary> boundaries(const extract::Solution& solution) const;

 private:
  struct FreeOrder {
    std::uint32_t node;
    std::size_t boundary;
    Perm perm;
  };

  std::uint32_t family(rules::ClassId id);
  bool is_conversion(rules::NodeId node) const;
  bool is_idle(rules::NodeId node) const;
  void find_families();
  void count_copies();
  std::uint32_t group_of(rules::NodeId node, bool imported);
  void find_units();
  std::uint32_t direct_twin(std::uint32_t eclass);
  std::uint32_t add(rules::NodeId node, std::uint32_t eclass, std::span<const std::uint32_t> reads,
                    const extract::Cost& cost, std::uint32_t group = extract::kNone);
  bool is_superseded(rules::NodeId node) const;
  bool rereads_sizes(rules::NodeId node) const;
  void add_node(rules::NodeId node, const extract::Cost& cost);
  void free_input(std::size_t boundary);
  void free_output(std::size_t boundary);

  const rules::TensorEGraph& tensors_;
  const egraph::EGraph& graph_;
  const Graph& original_;
  const rules::Imported& imported_;
  std::vector<Boundary> free_;
  extract::Problem problem_;
  std::vector<rules::NodeId> nodes_;

  /// A union-find over ClassId.
  std::vector<std::uint32_t> families_;
  /// By family and kind of op; and by family alone, the first.
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> groups_;
  std::vector<std::uint32_t> first_group_;
  /// By ClassId: the leaf that gives its data, if any.
  std::vector<rules::NodeId> leaves_;

  /// A runtime fuses DequantizeLinear, op, QuantizeLinear. So where a group reads a family within
  /// such a unit, it reads a twin class, which only an op gives for free.
  std::set<std::pair<std::uint32_t, std::uint32_t>> direct_reads_;
  std::vector<bool> is_read_directly_;
  std::vector<std::uint32_t> twins_;

  std::vector<FreeOrder> free_orders_;
  std::vector<std::uint32_t> reads_;
};

}  // namespace untwist
