// The names that rules and terms may use: ops, families of ops, sorts and functions.
//
//   Language language;
//   const OpId plus = language.add_op({.name = "+", .min_arity = 2, .max_arity = 2});
//   language.add_family("commutative", [plus](OpId op) { return op == plus; });
//   language.allow_any_leaf();
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "engine/egraph/egraph.hpp"
#include "engine/rewrite/value.hpp"

namespace untwist::rewrite {

using egraph::EGraph;

inline constexpr std::uint32_t kAnyArity = ~std::uint32_t{0};

struct OpInfo {
  std::string name;
  /// The number of children; the attribute is not one of them.
  std::uint32_t min_arity = 0;
  std::uint32_t max_arity = 0;
  /// The sort of the attribute, if it is written as the op's last argument. Without one, the op
  /// written by name matches and builds attribute 0 only.
  std::optional<Type> attribute;
};

/// An attribute as it is written: 3, [0 2 1] or "s".
using Literal = std::variant<std::int64_t, std::vector<std::int64_t>, std::string>;

struct Sort {
  std::string name;
  /// Interns a literal, or gives nothing if it is no value of this sort.
  std::function<std::optional<AttrId>(const Literal&)> parse;
  std::function<Literal(AttrId)> print;
};

using Arguments = std::span<const Value>;

/// Must be the same each time that it is asked about a node, on any thread.
using NodeFilter = std::function<bool(NodeId)>;

/// A function that rules can call. It runs when a match is applied, in order and on one thread.
/// It may keep state, add nodes and merge, but not rebuild. Returning nothing drops the match.
struct Function {
  std::string name;
  std::vector<Type> parameters;
  Type result;
  std::function<std::optional<Value>(EGraph&, Arguments)> call;
  /// The type of any further arguments.
  std::optional<Type> tail;
  /// If set, `call` gives nothing unless this is true of its first argument, a node. A rule whose
  /// first clause is such a call is then not matched at other nodes.
  NodeFilter takes;
};

/// Must be the same each time that it is asked about an op.
using Family = std::function<bool(OpId)>;

class Notation;
struct DeclaredAnalysis;

/// Rules refer to their language, which must outlive them. Anything may be added at any time,
/// during a run too. Adding a name twice throws UsageError.
class Language {
 public:
  Language();
  Language(const Language&) = delete;
  Language& operator=(const Language&) = delete;

  /// Ids count up from 0.
  OpId add_op(OpInfo info);
  void add_family(std::string name, Family contains);
  Type add_attribute_sort(Sort sort);
  /// A sort of opaque values that only functions make and read.
  Type add_handle_sort(std::string name);
  void add_function(Function function);

  /// From now on an unknown bare symbol or number declares a leaf.
  void allow_any_leaf() { any_leaf_ = true; }
  /// From now on any unknown name declares an op, which takes any number of children.
  void allow_any_op() { any_leaf_ = any_op_ = true; }
  /// A promise that each function's and callback's answer depends only on the nodes and classes
  /// that it is given, and on their analysis. It spares the runner from trying a dropped match
  /// again.
  void declare_functions_local() { functions_local_ = true; }
  bool has_local_functions() const { return functions_local_; }
  bool allows_any_leaf() const { return any_leaf_; }
  bool allows_any_op() const { return any_op_; }

  /// Lets rules write attributes in brackets, and operands that are literals; see notation.hpp.
  void set_notation(std::shared_ptr<Notation> notation) { notation_ = std::move(notation); }
  Notation* notation() const { return notation_.get(); }
  /// Those that rule files have declared; see analyses.hpp.
  std::vector<std::shared_ptr<DeclaredAnalysis>>& analyses() { return analyses_; }

  std::size_t op_count() const { return ops_.size(); }
  const OpInfo& op(OpId id) const { return ops_[index(id)]; }
  const Sort& sort(Type type) const { return sorts_[type.sort]; }
  std::string type_name(Type type) const;

  std::optional<OpId> find_op(std::string_view name) const;
  const Family* find_family(std::string_view name) const;
  const Function* find_function(std::string_view name) const;
  std::vector<std::string> op_names() const;
  std::vector<std::string> family_names() const;
  std::vector<std::string> function_names() const;

 private:
  template <class T>
  using ByName = std::map<std::string, T, std::less<>>;

  std::deque<OpInfo> ops_;
  std::deque<Sort> sorts_;
  std::unordered_map<std::string_view, OpId> op_ids_;
  ByName<Family> families_;
  ByName<Function> functions_;
  std::shared_ptr<Notation> notation_;
  std::vector<std::shared_ptr<DeclaredAnalysis>> analyses_;
  bool any_leaf_ = false;
  bool any_op_ = false;
  bool functions_local_ = false;
};

}  // namespace untwist::rewrite
