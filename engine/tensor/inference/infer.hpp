// Shape and type inference, with symbolic sizes and constant evaluation of size arithmetic.
#pragma once

#include "engine/support/error.hpp"
#include "engine/tensor/graph.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist {

/// A node of the outermost graph can never run.
struct BrokenNode : InputError {
  BrokenNode(const std::string& message, const Node& broken) : InputError(message), node(&broken) {}
  const Node* node;
};

/// A size that a Reshape of the main graph cuts into equal pieces, so that it is `pieces`.
struct SplitSize {
  Symbol whole;
  /// A number times one symbol.
  Dim pieces;
};

/// States the sizes of a graph's values in terms of their pieces.
void restate(Graph& graph, std::span<const SplitSize> splits);

/// Sets Value::type and Value::elements in the main graph, its bodies and the model's functions.
///
/// What it states is true on every run that succeeds. A declared type is believed only for graph
/// inputs, and where inference knows nothing. A size that it cannot work out is a symbol, which
/// first appears as one axis of an input or a result. A function's values get the
/// types that hold at all of its calls. Throws BrokenNode.
///
/// Returns the sizes that are split. The main graph's values are restated by those, but for its
/// inputs and outputs. A run on empty data is set aside there, as its sizes need not divide.
std::vector<SplitSize> infer_types(Model& model, const OpTable& table);

/// The same for one graph, whose inputs and captures have their types.
void infer_types(Graph& graph, const std::vector<Opset>& opsets, SymbolTable& symbols,
                 const OpTable& table);

}  // namespace untwist
