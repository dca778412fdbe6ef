// A graph whose ops already stand in their backend's layouts, such as an FX graph. Each op brings
// its own row of the op table, so a dialect's ops need not be ONNX's.
#pragma once

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "library/optimizer/optimize.hpp"

namespace untwist::python {

struct LoweredOp {
  std::string name;
  /// As a limit names it: "aten::flip".
  std::string op;
  /// A standard op whose limits hold for it too.
  std::string like;
  /// What follows the colon in a row of the op table. Empty if the op is `like` itself.
  std::string row;
  std::vector<ValueId> operands;
  std::vector<Attribute> attributes;
  std::vector<TensorType> results;
};

class LoweredGraph {
 public:
  LoweredGraph();

  ValueId add_input(std::string name, TensorType type);
  ValueId add_constant(TensorPtr tensor);
  ValueId add_transpose(std::string name, ValueId operand, Perm perm);
  /// Gives the operand itself if it has that shape.
  ValueId add_reshape(ValueId operand, Shape shape);
  /// The node is never merged with another.
  std::vector<ValueId> add_op(LoweredOp op);
  /// Gives the value's place among the outputs.
  std::size_t add_output(ValueId value);

  /// Of the backend, only limits and prices hold, and no limit is an error.
  Report optimize(const Backend& backend, Options options);

  const Graph& graph() const { return model_.graph; }
  /// Throws InternalError for an id that is out of range.
  const Value& value(ValueId id) const;
  SymbolTable& symbols() { return model_.symbols; }

 private:
  std::vector<ValueId> append(Node node, std::vector<TensorType> results);
  Backend adapted(Backend backend) const;

  Model model_;
  /// The name that the engine knows an op by, for each `op`, `like` and `row`.
  std::map<std::array<std::string, 3>, std::string> op_names_;
  std::map<ValueId, std::size_t> output_places_;
};

}  // namespace untwist::python
