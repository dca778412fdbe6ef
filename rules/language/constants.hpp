// Works out the data of constant classes.
#pragma once

#include <algorithm>
#include <unordered_map>

#include "engine/egraph/ids.hpp"
#include "engine/tensor/rearrange.hpp"

namespace untwist::rules {

class TensorEGraph;

class ConstantEvaluator {
 public:
  /// Large weights are moved by at least two threads: much of that time is a wait for memory.
  explicit ConstantEvaluator(const TensorEGraph& tensors, unsigned threads = 1)
      : tensors_(tensors), rearrange_(std::max(threads, 2U)) {}

  /// The class must be computable or stored. Null if an op fails on these numbers, or if runtimes
  /// may differ on them.
  TensorPtr evaluate(egraph::ClassId id);
  /// Does ahead, and side by side, the moving that evaluate() needs for these distinct classes.
  void prepare(std::span<const egraph::ClassId> ids);
  /// Whether evaluate() has an answer. It moves no stored data to find out.
  bool can_evaluate(egraph::ClassId id);

 private:
  Rearrangement rearrangement(egraph::NodeId permute, const Tensor& data) const;
  TensorPtr compute(egraph::NodeId node, std::span<const TensorPtr> operands);

  const TensorEGraph& tensors_;
  Rearranger rearrange_;
  std::unordered_map<egraph::ClassId, TensorPtr> known_;
};

}  // namespace untwist::rules
