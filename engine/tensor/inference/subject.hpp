// One node, as the rules of inference see it: in the standard layout, with its operands' types.
#pragma once

#include <optional>
#include <vector>

#include "engine/tensor/attributes.hpp"
#include "engine/tensor/graph.hpp"
#include "engine/tensor/inference/sizes.hpp"
#include "engine/tensor/op_table.hpp"

namespace untwist::inference {

/// Elements are followed for tensors of at most this many.
inline constexpr std::int64_t kMaxElements = 64;

using Elements = std::vector<Dim>;

struct Subject {
  const Node& node;
  const OpRow& row;
  /// Rules change only the rank of an operand that had none.
  Graph& graph;
  /// By ValueId: the small float tensors that size arithmetic has computed.
  std::vector<TensorPtr>& floats;
  Sizes& sizes;
  /// One for each of the node's results. Each starts with the row's type, and no shape.
  std::vector<TensorType>& results;

  bool has(std::size_t k) const { return node.input(k) != kNoValue; }
  /// Throws InputError if it is left out.
  GraphValue& operand(std::size_t k) const;
  /// Null if the rank is unknown.
  const Shape* shape(std::size_t k) const;
  /// The shape of an operand that must have this rank, which it gets if it had none.
  const Shape& shape(std::size_t k, std::size_t rank) const;
  /// Null if they are unknown, or the operand is left out.
  const Elements* elements(std::size_t k) const;
  /// The operand's elements, if they are all static.
  std::optional<Ints> ints(std::size_t k) const;
  /// The data of a small operand; null if it is unknown.
  TensorPtr data(std::size_t k) const;
  /// The number of elements of an operand, if that is static and small.
  std::optional<std::size_t> length(std::size_t k) const;
  /// The operand as a shape, with kUnknown for what is not known of it.
  std::optional<Shape> as_shape(std::size_t k) const;

  /// As working_axes(), but throws InputError for an axis that the operand does not have.
  std::optional<Ints> axes() const;
  std::optional<Elements> extents() const { return read_parameter(graph, node, row.extents); }

  /// Each does nothing for a result that the node does not have.
  void set(std::size_t k, Shape shape) const;
  void set(std::size_t k, DType dtype) const;
  /// Gives result `k` the shape of an operand, known or not.
  void copy_shape(std::size_t k, std::size_t from) const;
};

/// Nothing unless each is static.
std::optional<Ints> static_ints(std::span<const Dim> dims);
/// The number of elements, if that is static and at most kMaxElements.
std::optional<std::size_t> small_count(const std::optional<Shape>& shape);

using Rule = void (*)(const Subject&);

/// The rule that the kind of a row implies.
Rule rule_for(OpKind kind);
/// The rule of a standard op whose kind does not say enough; null for the others.
Rule rule_for(std::string_view op);
/// The same for an op of the domain com.microsoft.
Rule rule_for_fused(std::string_view op);

/// The shape of MatMul's result.
Shape product_shape(Sizes& sizes, const Shape& left, const Shape& right);

/// Rules that several of those use.
void infer_broadcast(const Subject& subject);
void infer_conv(const Subject& subject);
void infer_gemm(const Subject& subject);
void infer_reshape(const Subject& subject);
void infer_flatten(const Subject& subject);
void infer_squeeze(const Subject& subject);
void infer_unsqueeze(const Subject& subject);
void infer_slice(const Subject& subject);

/// Works out the contents of the node's results, which have their types, if they are small.
void infer_elements(const Subject& subject, const std::vector<Opset>& opsets, const OpTable& table);
/// Gives a small integer constant its elements.
void set_elements(GraphValue& value, const Tensor& data);

}  // namespace untwist::inference
