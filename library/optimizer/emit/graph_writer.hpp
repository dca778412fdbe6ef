// Appends nodes to a graph, and spells the reshapes and the lists of sizes that they need.
#pragma once

#include <map>

#include "engine/support/error.hpp"
#include "rules/language/site.hpp"

namespace untwist::rules {

/// A size was needed before any tensor that has it was written.
struct UnreadableSize : InternalError {
  explicit UnreadableSize(Symbol missing)
      : InternalError("a size is needed before any tensor has it"), symbol(missing) {}
  Symbol symbol;
};

class GraphWriter {
 public:
  GraphWriter(Graph& graph, std::int64_t opset) : graph_(graph), opset_(opset) {}

  /// Makes the sizes of a value's axes available to the nodes that follow.
  void note(ValueId value);
  /// Appends a node whose outputs are set, and notes them.
  void append(Node node);

  /// A tensor of these numbers. Throws UnreadableSize.
  ValueId sizes(const LiftedOperand& list);
  /// Writes `result` as `operand` in another shape. Right also when a symbol turns out to be 0.
  void reshape(ValueId operand, const Shape& from, const Shape& to, ValueId result);

 private:
  struct Place {
    ValueId value;
    std::int64_t axis;
    /// The axis is this many times the symbol.
    std::int64_t multiple;
  };

  ValueId apply(const char* op, std::vector<ValueId> inputs, TensorType type,
                std::vector<Attribute> attributes = {});
  ValueId ints(const std::vector<std::int64_t>& numbers);
  ValueId read_axes(ValueId value, const std::vector<std::int64_t>& axes);
  ValueId read_size(const Dim& size);
  ValueId compute(const Shape& list);
  bool change_units(ValueId operand, const Shape& from, const Shape& to, ValueId result);

  Graph& graph_;
  std::int64_t opset_;
  std::map<Symbol, Place> places_;
  // What has been written already.
  std::map<std::vector<std::int64_t>, ValueId> constants_;
  std::map<ValueId, ValueId> shapes_;
  std::map<Shape, ValueId> lists_;
};

}  // namespace untwist::rules
