// A graph whose ops already stand in their backend's layouts, such as an FX graph. Each op brings
// its own row of the op table, so a dialect's ops need not be ONNX's.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "library/optimizer/graph_optimizer.hpp"

namespace untwist::python {

/// A chip's kernel is the same under any backend. So this adds what each shipped backend says of
/// the ops in its own namespace, such as cortex-m.toml's rows and limits for "cortex_m::minimum".
BackendSpec with_native_ops(BackendSpec backend);

/// An op's name, as "aten::flip"; the standard op that computes the same, if any; and what follows
/// the colon in its row of the op table. With no row, the node is that standard op.
using OpDescription = std::tuple<std::string, std::string, std::string>;

class LoweredGraph {
 public:
  LoweredGraph();

  ValueId add_input(std::string name, TensorType type);
  ValueId add_constant(TensorPtr tensor);
  ValueId add_transpose(std::string name, ValueId operand, Perm perm);
  /// Gives the operand itself if it has that shape.
  ValueId add_reshape(ValueId operand, Shape shape);
  /// The node is never merged with another. A limit or a cost on either of the op's names holds for
  /// it.
  std::vector<ValueId> add_op(Node node, const OpDescription& op, std::vector<TensorType> results);
  /// Gives the value's place among the outputs.
  std::size_t add_output(ValueId value);

  /// Of the backend, only limits, prices and costs hold, and no limit is an error.
  Report optimize(const BackendSpec& backend, Options options, const Watcher& watcher);

  const Graph& graph() const { return model_.graph; }
  /// Throws InternalError for an id that is out of range.
  const GraphValue& value(ValueId id) const;
  SymbolTable& symbols() { return model_.symbols; }

 private:
  std::vector<ValueId> append(Node node, std::vector<TensorType> results);
  BackendSpec adapted(BackendSpec backend) const;

  Model model_;
  /// The name that the engine knows each op by.
  std::map<OpDescription, std::string> op_names_;
  std::map<ValueId, std::size_t> output_places_;
};

}  // namespace untwist::python
