// Works out the data of constant classes.
#pragma once

#include <unordered_map>

#include "engine/tensor/rearrange.hpp"
#include "rules/language/tensor_egraph.hpp"

namespace untwist::rules {

class ConstantEvaluator {
 public:
  explicit ConstantEvaluator(const TensorEGraph& tensors, unsigned threads = 1)
      : tensors_(tensors), rearrange_(threads) {}

  /// The class must be computable or stored.
  TensorPtr evaluate(ClassId id);

 private:
  TensorPtr compute(NodeId node, std::span<const TensorPtr> operands);

  const TensorEGraph& tensors_;
  Rearranger rearrange_;
  std::unordered_map<ClassId, TensorPtr> known_;
};

}  // namespace untwist::rules
