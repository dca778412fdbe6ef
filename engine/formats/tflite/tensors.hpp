// Finds or makes the file's tensor for each value of a graph.
//
// The optimiser sees only stored numbers. What they mean, a new tensor takes from an old one that
// it is `like`: the result of the operator that computed it before it moved, or for weights the
// operand that their reader had.
#pragma once

#include <map>
#include <optional>
#include <tuple>

#include "engine/formats/tflite/editor.hpp"

namespace untwist::tflite {

class Tensors {
 public:
  /// Defines the graph's inputs. Both arguments must outlive it.
  Tensors(const Graph& graph, Editor& editor);

  /// The tensor of a value that has been defined.
  std::int64_t of(ValueId value) const;
  /// A value that an operator writes: the input's own tensor, if it is one of those.
  std::int64_t define(ValueId value, const Table& like);
  /// The same, but any data that the tensor has in the file stays with it.
  std::int64_t keep(ValueId value, const Table& like);
  /// A tensor that stands for no value.
  std::int64_t add(const TensorType& type, const Table& like);

  /// Null unless the value is a constant, or has been folded.
  const TensorPtr& data(ValueId value) const { return data_[value]; }
  void fold(ValueId value, TensorPtr data) { data_[value] = std::move(data); }
  /// The tensor by which an op reads a value with data, seen with `sizes`. `was` is the number of
  /// the tensor that it read there in the input, or -1. `channels` replaces its per-channel
  /// parameters.
  std::int64_t constant(ValueId value, const Ints& sizes, std::int64_t was,
                        const std::optional<Quantization>& channels = {});
  std::int64_t output(ValueId value);

 private:
  Table shaped(const TensorType& type, Table like);
  void learn_examples(const GraphValue& value);

  const Graph& graph_;
  Editor& editor_;
  /// By ValueId.
  std::vector<std::int64_t> tensors_;
  std::vector<TensorPtr> data_;
  /// The size that the input's shapes show for each symbol.
  std::map<Symbol, std::int64_t> examples_;
  /// The input's tensors that have been given a value.
  std::map<std::int64_t, ValueId> taken_;
  std::map<std::tuple<ValueId, std::int64_t, Ints>, std::vector<std::int64_t>> constants_;
};

/// Sets a tensor's scales, zero points and axis. Its ranges go, since nothing says how they moved.
void set_quantization(Table& tensor, const Quantization& parameters);

/// `tensor` as a permute of it must be described: a per-axis quantisation follows its axis.
Table after_permute(Table tensor, const Perm& perm);
/// The same for a view from one shape to another.
Table after_view(Table tensor, const Shape& from, const Shape& to);
/// Where a view leaves an axis whole; -1 if it does not.
std::int64_t axis_after_view(const Shape& from, const Shape& to, std::int64_t axis);

/// Throws InputError unless two tensors, which a rule has found equal, mean the same by their
/// numbers.
void require_same_meaning(const Table& found, const Table& wanted);

}  // namespace untwist::tflite
