// Appends nodes to a graph, and spells the movements and the lists of sizes that they need.
#pragma once

#include <map>

#include "backends/cost/speller.hpp"
#include "engine/support/error.hpp"

namespace untwist::rules {

/// A size was needed before any tensor that has it was written.
struct UnreadableSize : InternalError {
  explicit UnreadableSize(Symbol missing)
      : InternalError("a size is needed before any tensor has it"), symbol(missing) {}
  Symbol symbol;
};

class GraphWriter {
 public:
  GraphWriter(Graph& graph, const Dialect& dialect, Speller& speller)
      : graph_(graph),
        dialect_(dialect),
        speller_(speller),
        opset_(opset_version(dialect.opsets, "")) {}

  /// Makes the sizes of a value's axes available to the nodes that follow.
  void note(ValueId value);
  /// Appends a node whose outputs are set, and notes them.
  void append(Node node);

  /// A tensor of these numbers. Throws UnreadableSize.
  ValueId sizes(const LiftedOperand& list);
  /// Writes `result` as a movement of `operand`, in the ops that the speller finds best.
  void move(ValueId operand, const Shuffle& shuffle, const Shape& from, const Shape& to,
            ValueId result);
  /// Whether any movement so far took several passes.
  bool has_written_passes() const { return has_written_passes_; }
  /// Gives the DequantizeLinear that wrote this value, if there is one, the zero point that it left
  /// out. To move a Transpose past one without, ONNX Runtime requantises as if the type were u8.
  void state_zero_point(ValueId dequantised);

 private:
  struct Place {
    ValueId value;
    std::int64_t axis;
    /// The axis is this many times the symbol.
    std::int64_t multiple;
  };

  ValueId apply(const char* op, std::vector<ValueId> inputs, TensorType type,
                std::vector<Attribute> attributes = {});
  void reshape(ValueId operand, const Shape& from, const Shape& to, ValueId result);
  void write_slices(const Pass& pass, ValueId operand, ValueId result);
  ValueId ints(const std::vector<std::int64_t>& numbers);
  ValueId read_axes(ValueId value, const std::vector<std::int64_t>& axes);
  ValueId read_size(const Dim& size);
  ValueId compute(const Shape& list);
  void change_units(const char* op, ValueId operand, const std::vector<std::int64_t>& axes,
                    ValueId result);

  Graph& graph_;
  const Dialect& dialect_;
  Speller& speller_;
  std::int64_t opset_;
  bool has_written_passes_ = false;
  std::map<Symbol, Place> places_;
  /// The index of each DequantizeLinear that has no zero point, by its result.
  std::map<ValueId, std::size_t> without_zero_point_;
  // What has been written already.
  std::map<std::vector<std::int64_t>, ValueId> constants_;
  std::map<ValueId, ValueId> shapes_;
  std::map<Shape, ValueId> lists_;
};

}  // namespace untwist::rules
