// The tensor graph: plain data that every stage reads and writes. Ops are ONNX's, as they are at
// the model's opset.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/tensor/dim.hpp"
#include "engine/tensor/tensor.hpp"

namespace untwist {

/// An index into Graph::values.
using ValueId = std::uint32_t;
/// An optional operand or result that is left out.
inline constexpr ValueId kNoValue = ~ValueId{0};

/// Encoded fields that untwist does not interpret, which the writer puts back as they are.
using Passthrough = std::string;

struct TensorType {
  /// Unknown also for sequences, maps and optionals.
  DType dtype = DType::unknown;
  /// Absent if even the rank is unknown.
  std::optional<Shape> shape;

  static TensorType of(const Tensor& data) {
    return {data.dtype, Shape(data.dims.begin(), data.dims.end())};
  }
  friend bool operator==(const TensorType&, const TensorType&) = default;
};

/// Whether no tensor can have both types.
bool contradict(const TensorType& a, const TensorType& b);
/// "f32[batch,3]".
std::string to_string(const TensorType& type, const SymbolTable& symbols);

struct GraphValue {
  /// May be empty, or repeat another: writers make names unique, and keep those of the main
  /// graph's inputs and outputs.
  std::string name;
  /// As declared by a reader; infer_types() replaces it with what is true.
  TensorType type;
  /// Set for a constant, which no node produces.
  TensorPtr constant;
  /// Set for a graph input that has a default. That is no constant.
  TensorPtr fallback;
  /// The elements of a small integer tensor, where infer_types() could work them out.
  std::optional<std::vector<Dim>> elements;
  Passthrough passthrough;
  /// For an input or an output that has been redeclared: the order that it now has, against the
  /// type that its file declared.
  Perm new_order;
  /// A constant that stays though no node reads it, because its file refers to it by name.
  bool is_kept = false;

  bool is_redeclared() const { return !new_order.empty(); }
};

/// An attribute of a kind that untwist does not interpret, or one that refers to an attribute of
/// the enclosing function. No rule moves a node that has one.
struct OpaqueAttribute {
  Passthrough encoded;
  /// The attribute of the enclosing function that it stands for, if any.
  std::string refers_to;

  friend bool operator==(const OpaqueAttribute&, const OpaqueAttribute&) = default;
};

using AttributeValue =
    std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>,
                 std::vector<std::string>, TensorPtr, OpaqueAttribute>;

struct Attribute {
  std::string name;
  AttributeValue value;
  Passthrough passthrough;
};

/// The order in which a node takes its operands and gives its results: tensor k is the standard
/// op's tensor k, permuted by entry k. An empty or missing entry is the standard order.
struct Layout {
  std::vector<Perm> inputs;
  std::vector<Perm> outputs;

  /// Null for a tensor in the standard order.
  const Perm* input(std::size_t k) const;
  const Perm* output(std::size_t k) const;
  bool is_standard() const { return inputs.empty() && outputs.empty(); }
  friend bool operator==(const Layout&, const Layout&) = default;
};

struct Body;

struct Node {
  std::string op;
  /// Empty for standard ONNX.
  std::string domain;
  std::string overload;
  std::string name;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Attribute> attributes;
  /// Graph attributes.
  std::vector<Body> bodies;
  /// In a result of optimize(), a node in another layout is named after a Kernel.
  Layout layout;
  Passthrough passthrough;
  /// A number that the optimiser hands on to the node that takes this one's place. 0 for none.
  std::uint32_t lineage = 0;

  const AttributeValue* find(std::string_view attribute) const;
  /// Null if the attribute is absent or of another kind.
  template <class T>
  const T* get(std::string_view attribute) const {
    return std::get_if<T>(find(attribute));
  }
  std::int64_t int_or(std::string_view attribute, std::int64_t fallback) const;
  void set(std::string_view attribute, AttributeValue value);
  void erase(std::string_view attribute);
  bool has_opaque_attribute() const;
  /// kNoValue past the end.
  ValueId input(std::size_t k) const { return k < inputs.size() ? inputs[k] : kNoValue; }
  bool is(std::string_view standard_op) const { return domain.empty() && op == standard_op; }
};

struct Graph {
  std::string name;
  /// A value that nothing refers to is not written.
  std::vector<GraphValue> values;
  /// Each after those that produce what it reads, through its bodies too.
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  /// In the main graph, no value stands here under two names. Elsewhere any value may stand here,
  /// and writers add the Identity that their format needs.
  std::vector<ValueId> outputs;
  /// In a body: the values that stand for those of the enclosing graph. A body nested deeper
  /// captures through each level.
  std::vector<ValueId> captures;
  Passthrough passthrough;

  ValueId add_value(GraphValue value);
  ValueId add_constant(TensorPtr tensor, std::string value_name = {});
};

struct Body {
  std::string attribute;
  Graph graph;
  /// For each of graph.captures, the value of the enclosing graph.
  std::vector<ValueId> captured;
  /// Whether the attribute is a list of graphs, each a Body of that name.
  bool listed = false;
  Passthrough passthrough;
};

struct Opset {
  std::string domain;
  std::int64_t version = 0;
};

/// The version of `domain`, or 0 if it is not imported.
std::int64_t opset_version(const std::vector<Opset>& opsets, std::string_view domain);

struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<Opset> opsets;
  /// The attributes that have no default.
  std::vector<std::string> attributes;
  Graph graph;
  Passthrough passthrough;
  /// Whether its file stated the types of its inner values.
  bool lists_types = false;
};

/// An op of a backend's, which nodes call by its domain and name: a standard op in another layout,
/// or a permute.
struct Kernel {
  /// The start of the domain of a backend's calls, and the version of their contract.
  static constexpr std::string_view kDomainPrefix = "untwist.";
  static constexpr std::int64_t kVersion = 1;
  /// Where a permute is written as a function, the name of its one node.
  static constexpr std::string_view kPermuteMark = "untwist.permute";

  std::string domain;
  std::string name;
  /// The standard op and its layout. Each input is the index of one of the call's, or kNoValue. The
  /// attributes are those that any call has, each with the value from the first such call.
  Node standard;
  /// For a permute, the attribute in which a call holds the order.
  std::string order;
  /// Whether files leave it undefined, for a reader that knows it by its name.
  bool is_plain = false;
};

/// A file that a model was read from, as it was at that time.
struct SourceFile {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint32_t mode = 0;
  std::uint32_t group = 0;
};

/// How a model was stored. Writers store it the same way.
struct Storage {
  /// Whether the types of inner values were stated.
  bool lists_types = false;
  /// Whether large tensors were kept out of the model's file.
  bool external_data = false;
  /// The other files that it reads tensors from, which no writer replaces.
  std::vector<std::string> data_files;
  /// Those files and its own. What is written from the model is no more readable than they are.
  std::vector<SourceFile> sources;
  /// The whole file, for a format whose writer takes from there what no Model holds.
  TensorPtr original;
};

struct Model {
  std::int64_t ir_version = 8;
  std::vector<Opset> opsets;
  Graph graph;
  std::vector<Function> functions;
  /// Those that optimize() has made nodes call.
  std::vector<Kernel> kernels;
  std::vector<std::pair<std::string, std::string>> metadata;
  SymbolTable symbols;
  Passthrough passthrough;
  Storage storage;
};

/// "Conv", "cortex_m::transpose": an op's name in rules and in backend files.
std::string qualified_name(std::string_view domain, std::string_view op);

/// "Conv 'stem'", or "Conv producing 'y'" for a node with no name.
std::string describe(const Graph& graph, const Node& node);

}  // namespace untwist
