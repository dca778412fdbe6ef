// What the writers share: above all, unique names. A name is kept wherever it can be.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "engine/support/name_map.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

/// The tensors that a graph's quantization annotations name as scales and zero points.
std::vector<std::string_view> annotated_tensors(const Graph& graph);
/// Sets Value::is_kept on the constants among them.
void keep_annotated(Graph& graph);

/// A node's passthrough, less the sharding specs for tensors that are not among `names`. A tensor
/// in another order has another name, so the axes of the specs that stay are still right.
Passthrough without_stale_sharding(const Node& node, std::span<const std::string_view> names);

/// Takes the bodies of one attribute from the front of `bodies`.
std::span<const Body> take_attribute(std::span<const Body>& bodies);

/// One namespace. The text of the names that it is given must outlive it.
class NamePool {
 public:
  explicit NamePool(std::size_t expected) : entries_(expected) {}

  /// Keeps made-up names away from one that will be claimed later.
  void reserve(std::string_view name);
  /// `wanted`, if it is not empty and nobody has claimed it. Otherwise it, or `stem`, numbered.
  std::string_view claim(std::string_view wanted, std::string_view stem);

 private:
  struct Entry {
    bool claimed = false;
    /// The last number that was put after this name.
    std::uint32_t number = 0;
  };
  NameMap<std::string_view, Entry> entries_;
  std::deque<std::string> made_;
};

/// The name of each value of a graph. Empty for a value that is not written.
using ValueNames = std::vector<std::string_view>;

/// Names the values of a main graph or a function, uniquely across all its bodies.
class Namer {
 public:
  explicit Namer(const Graph& root);

  /// A constant that nothing reads gets a name only if a quantization annotation refers to it.
  ValueNames name_root();
  ValueNames name_body(const Body& body, const ValueNames& outer);
  /// Empty in a graph that names none of its nodes.
  std::string_view name_node(const Node& node) { return claim_node(node.name, node.op); }
  /// Names for what a writer adds.
  std::string_view new_value(std::string_view stem) { return values_.claim({}, stem); }
  std::string_view new_node(std::string_view op) { return claim_node({}, op); }

 private:
  void name_values(const Graph& graph, ValueNames& names);

  std::string_view claim_node(std::string_view wanted, std::string_view op) {
    return has_node_names_ ? nodes_.claim(wanted, op) : wanted;
  }

  const Graph& root_;
  bool has_node_names_ = false;
  NamePool values_;
  NamePool nodes_;
};

}  // namespace untwist
