// What brackets, numbers, lists and gaps mean in a rule about tensors.
#pragma once

#include "engine/rewrite/notation.hpp"
#include "rules/language/brackets.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::rules {

/// An operand as it is written.
struct WrittenOperand {
  enum class Form : std::uint8_t { term, run, gap, number, list };

  Form form = Form::term;
  std::vector<double> numbers;
  /// The same, exactly, if each is written as an integer.
  std::optional<std::vector<std::int64_t>> integers;

  bool is_literal() const { return form == Form::number || form == Form::list; }
  /// Of a literal. Null if the type cannot hold it.
  TensorPtr data(DType dtype) const;
};

/// What a pattern asks of a node, besides its op. The rule checker builds graphs to fit it.
struct NodeCondition final : rewrite::Condition {
  explicit NodeCondition(const TensorEGraph& owner) : tensors(owner) {}
  std::string mismatch(NodeId node, std::span<const ClassId> literals) const override;

  const TensorEGraph& tensors;
  Brackets brackets;
  std::vector<WrittenOperand> operands;
  /// Whether the op is written by name, so that all else about it must be the default.
  bool is_exact = false;
};

/// It refers to `tensors`.
std::shared_ptr<rewrite::Notation> make_notation(TensorEGraph& tensors);

}  // namespace untwist::rules
