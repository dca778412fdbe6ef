// Patterns, and searching an e-graph for one.
//
//   const Query query = parse_query(language, Source("<query>", "(+ ?a ?a)"));
//   for (const Match& match : search(graph, query)) use(match.root, match["a"].as_class());
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/rewrite/language.hpp"
#include "engine/support/source.hpp"

namespace untwist::rewrite {

/// A place in Query::variables.
using VariableId = std::uint32_t;
inline constexpr VariableId kNoVariable = ~VariableId{0};

struct Variable {
  /// Without the question mark.
  std::string name;
  Type type;
  /// A run of classes, written ?xs...
  bool is_run = false;
};

/// What a language's notation asks of a matched node, beyond its op and its children's patterns.
class Condition {
 public:
  virtual ~Condition() = default;
  /// Why the node does not fit; empty if it does. `literals` are the children in the places of the
  /// pattern's literals.
  virtual std::string mismatch(NodeId node, std::span<const ClassId> literals) const = 0;
};

struct Pattern {
  enum class Form : std::uint8_t { Variable, Run, Node };

  Form form = Form::Variable;
  /// The variable or the run; for a node, the ?y of ?y@(...), if any.
  VariableId variable = kNoVariable;
  /// Whether it is a nameless variable in the place of a literal.
  bool is_literal = false;

  // The rest describes a node.
  /// The op, if it is written by name or as ?f:Name.
  std::optional<OpId> op;
  /// The family of ?f:family. With neither an op nor a family, any op matches.
  const Family* family = nullptr;
  /// The ?f of a head.
  VariableId node_variable = kNoVariable;
  /// The attribute that is required, if any.
  std::optional<AttrId> attribute;
  VariableId attribute_variable = kNoVariable;
  std::vector<Pattern> children;
  /// A node that has one has a `node_variable` too.
  std::shared_ptr<const Condition> condition;
};

/// A pattern whose root is a node, with its variables.
struct Query {
  const Language* language = nullptr;
  Pattern pattern;
  std::vector<Variable> variables;
  /// Further patterns that must match too. Each shares a class with an earlier one.
  std::vector<Pattern> others;

  /// Each node of all its patterns, before its children.
  std::vector<const Pattern*> nodes() const;
};

/// Some of a node's children, in a row.
struct Run {
  NodeId node;
  std::uint32_t first;
  std::uint32_t count;
};

/// One way in which a query matches. It refers to the query.
struct Match {
  const Query* query = nullptr;
  ClassId root{};
  /// By VariableId. A run's value is its node.
  std::vector<Value> values;
  /// By VariableId; set for runs only.
  std::vector<Run> runs;

  /// By name, without the question mark. Both throw UsageError if there is no such variable.
  Value operator[](std::string_view name) const;
  Run run(std::string_view name) const;
};

/// The mismatch of a node of the match's pattern; empty if that has no condition.
std::string mismatch(const Pattern& node, const Match& match);

/// One pattern, or several with `and` between them. Throws InputError with a place and a caret.
Query parse_query(Language& language, const Source& source);

/// The first `limit` matches in a rebuilt graph.
std::vector<Match> search(const EGraph& graph, const Query& query,
                          std::size_t limit = std::numeric_limits<std::size_t>::max());

}  // namespace untwist::rewrite
