// An orbit is one tensor in all its orders: the classes that permutes join. The nodes that compute
// an orbit by one kind of op are a group, whose capacity is the number of copies in the input. The
// extractor keeps to the capacities, so no computation is ever duplicated.
#pragma once

#include <map>

#include "rules/language/import.hpp"

namespace untwist {

class Orbits {
 public:
  /// Appends the groups' capacities to `capacities`, now and later. All must outlive it.
  Orbits(const rules::TensorEGraph& tensors, const rules::Imported& imported,
         std::vector<std::uint32_t>& capacities);

  /// A number below the e-graph's class_id_count().
  std::uint32_t of(rules::ClassId id) const { return orbits_[egraph::index(graph_.find(id))]; }
  std::uint32_t of(rules::NodeId node) const { return of(graph_.class_of(node)); }
  /// Whether the node only changes the order of its operand.
  bool is_movement(rules::NodeId node) const;
  /// Whether the node is an op, or takes a result of one.
  bool computes(rules::NodeId node) const;
  /// Whether the node reads its own class.
  bool is_idle(rules::NodeId node) const;

  /// The group of a node that computes.
  std::uint32_t group_of(rules::NodeId node);
  /// A group of one for the copies of an orbit's data.
  std::uint32_t storage_group(std::uint32_t orbit);

 private:
  /// How far down the nodes that a rule has built are followed.
  static constexpr int kBuiltDepth = 3;

  std::uint64_t key_of(rules::NodeId node) const;
  std::uint32_t add_group(std::uint32_t capacity);
  bool is_product(rules::NodeId node) const;
  bool reads_built_product(rules::NodeId node, int depth) const;
  std::uint32_t replaced_product(rules::NodeId node);
  void collect_operands(rules::NodeId node, int depth, std::vector<std::uint32_t>& orbits) const;

  const rules::TensorEGraph& tensors_;
  const egraph::EGraph& graph_;
  const rules::Imported& imported_;
  std::vector<std::uint32_t>& capacities_;
  /// By ClassId.
  std::vector<std::uint32_t> orbits_;
  /// By orbit and kind of op; and by orbit alone, the first.
  boost::unordered_flat_map<std::uint64_t, std::uint32_t> groups_;
  std::vector<std::uint32_t> first_group_;
  /// The input's products, by the orbit of each result and operand. Filled when first needed.
  std::multimap<std::uint32_t, rules::NodeId> products_;
};

}  // namespace untwist
