// What the ONNX and the text reader share: names, order, limits and data files.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/formats/files/input_file.hpp"
#include "engine/support/name_map.hpp"
#include "engine/tensor/graph.hpp"

namespace untwist {

/// A cause with no place yet. Each reader catches it, and throws an InputError with the place.
struct Refusal {
  std::string cause;
};

/// `name` in quotes, on one line, and cut short if it is long.
std::string quote(std::string_view name);

/// The elements of a tensor. Refuses a negative size, too high a rank, and a size that overflows.
std::uint64_t checked_count(DType dtype, std::span<const std::int64_t> dims);
/// The bytes of `count` elements, which checked_count() has passed.
std::uint64_t byte_count(DType dtype, std::uint64_t count);
/// Refuses too high a rank, and known sizes whose product overflows.
void check_type(const TensorType& type);
/// Refuses more values than a model may have.
void check_value_count(std::size_t count);
/// Refuses a node that is plainly malformed, whatever its operands are.
void check_node(const Node& node);
/// Refuses two functions with one name, and a function that calls itself, however indirectly.
void check_functions(std::span<const Function> functions);

/// The standard domain has two names, and this gives the empty one.
std::string_view plain_domain(std::string_view domain);
/// The entry for `domain`, which is added with version 0 if there is none.
Opset& import_opset(std::vector<Opset>& opsets, std::string_view domain);

/// The tensor that a Constant node holds. Null for any other node, and for one that takes its
/// value from a function's attribute.
TensorPtr constant_of(const Node& node);
void make_constant(GraphValue& value, TensorPtr tensor);

/// Puts each node after those that it reads, and moves none that is in order. Refuses a cycle.
void sort_nodes(Graph& graph);

/// The state of reading one model.
class Reading {
 public:
  /// `path` is the model's file. With none, a reference to a data file is refused.
  explicit Reading(const std::optional<std::string>& path);

  Model model;

  /// These refuse what passes a limit.
  void count_node();
  void count_value();
  void count_generated(std::uint64_t count, std::uint64_t bytes_each = 1);

  /// A declared size with no number: the symbol `name`, or a new one if that names nothing.
  /// Nothing once declarations have had their share of the symbols.
  std::optional<Dim> symbol(std::string_view name);

  /// Where data files are looked for from now on. A relative path starts at the present folder.
  /// That may be anywhere, so the caller must ask for proof that the author has seen the data.
  void change_folder(std::string_view folder);
  /// Bytes of the file `location` in the model's folder; with no length, to its end.
  SharedBytes data(std::string_view location, std::uint64_t offset,
                   std::optional<std::uint64_t> length);

 private:
  std::optional<std::string> folder_;
  /// Where links may lead: the model's folder, and that of the file which its own path leads to,
  /// as in a download cache. Empty for anywhere.
  std::vector<std::string> allowed_folders_;
  NameMap<std::string, SharedBytes> files_;
  std::size_t nodes_ = 0;
  std::size_t values_ = 0;
  std::uint64_t generated_ = 0;
  Symbol last_symbol_ = 0;
};

/// The names of one graph. Their text must outlive it.
class Scope {
 public:
  Scope(Reading& reading, Graph& graph) : reading_(reading), graph_(graph) {}
  /// Refuses too deep a nesting.
  Scope(Scope& outer, Body& body);

  Graph& graph() { return graph_; }
  bool is_body() const { return outer_ != nullptr; }
  void reserve(std::size_t values);
  /// Adds a value. Refuses a name that this graph already has.
  ValueId define(std::string_view name);
  /// kNoValue unless this graph has the name.
  ValueId find_here(std::string_view name) const;
  /// The same, but captures a value of an enclosing graph.
  ValueId find(std::string_view name);
  /// Every name in sight, for suggestions.
  std::vector<std::string> visible() const;

 private:
  Reading& reading_;
  Graph& graph_;
  Scope* outer_ = nullptr;
  Body* body_ = nullptr;
  std::size_t depth_ = 0;
  NameMap<std::string_view, ValueId> names_;
};

}  // namespace untwist
