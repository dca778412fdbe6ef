// An op apart from the graph that it stands in: all that reordering needs to know of a node.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/tensor/graph.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist::rules {

/// A layout that the target accepts for an op.
struct LayoutChoice {
  Layout layout;
  /// In permutes.
  double price = 0;
};

/// How much is known of a tensor before the model runs, from least to most.
enum class Constancy : std::uint8_t {
  live,        ///< Depends on an input.
  fixed,       ///< Depends on no input, but must stay computed: dequantised weights.
  computable,  ///< The optimiser can work it out.
  stored,      ///< Its data is at hand.
};

/// An operand that lists axes or sizes. It is held as an attribute, so that a new order of the op
/// differs in its attributes alone, whichever way the opset spells them.
struct LiftedOperand {
  int input;
  DType dtype;
  bool scalar;
  std::vector<Dim> elements;

  TensorType type() const;
  /// Null if an element is symbolic.
  TensorPtr data() const;
};

/// Everything of a node but its tensor operands.
struct Operation {
  /// The op, its attributes and its layout. It has no name, operands, results or bodies.
  Node node;
  std::vector<LiftedOperand> lifted;
  /// The optional inputs that are left out before the last that is given.
  std::vector<int> omitted;
  /// For each result, whether it is given.
  std::vector<bool> results{true};
  /// Not 0 for a node that must never be merged with another.
  std::uint32_t instance = 0;

  /// The node's input that holds tensor operand `k`.
  std::size_t input_of(std::size_t k) const;
  /// Whether one of its `operands` tensor operands holds `parameter`, which was thus not lifted.
  bool is_operand(const Parameter& parameter, std::size_t operands) const;
  /// Sets a parameter, as an attribute or a lifted operand of type `dtype`.
  void set(const Parameter& parameter, std::vector<Dim> values, DType dtype = DType::i64);
  /// The node, with these tensor operands, of which the last are those that `bodies` capture.
  /// `list` makes a value for each lifted operand, and then `result` one for each given result.
  Node unlift(std::span<const ValueId> operands,
              const std::function<ValueId(const LiftedOperand&)>& list,
              const std::function<ValueId(std::size_t)>& result,
              std::vector<Body> bodies = {}) const;
  /// Equal for operations that differ in their op at most. Empty for one with nothing but an op.
  std::string attribute_key() const;
};

/// An operation on tensors of given types.
struct Site {
  Operation operation;
  /// Null for an op that the table does not have.
  const OpRow* row = nullptr;
  /// The operands' types, then the results'.
  std::vector<TensorType> types;
  /// One for each operand.
  std::vector<Constancy> constancy;
  /// As working_axes() gives them.
  std::optional<std::vector<std::int64_t>> axes;

  std::size_t operand_count() const { return constancy.size(); }
  const Shape& shape(std::size_t tensor) const { return *types[tensor].shape; }
  Role role(std::size_t operand) const { return row->role(operation.input_of(operand)); }
  /// The row's `extents`, if the node has them and they are known.
  std::optional<std::vector<Dim>> extents() const;
};

/// The operation of `node`, and in `operands` the values that are not lifted into it.
Operation lift(const Graph& graph, const Node& node, const OpRow* row,
               std::vector<ValueId>& operands);

/// Why the opset does not allow the operation on these element types; empty if it does. `results`
/// may be empty.
std::string schema_fault(const Operation& operation, std::span<const DType> operands,
                         std::span<const DType> results, std::int64_t opset);
std::string schema_fault(const Site& site, std::int64_t opset);

/// What a Shape or a Size gives, if its operand's rank is known.
std::optional<LiftedOperand> sizes_read(const Site& site);

/// Appends the bytes of a plain value, for a key that is only compared and hashed.
template <class T>
void append_key(std::string& key, const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace untwist::rules
