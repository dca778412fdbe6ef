// What a rule does with a match: its clauses and its right side, as typed expression trees.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "engine/rewrite/rule.hpp"

namespace untwist::rewrite {

struct Expression {
  enum class Form : std::uint8_t {
    Constant,
    Variable,
    /// The child at the current index of a run variable, or of the node in the argument.
    RunItem,
    OperandItem,
    /// $i.
    Index,
    /// As an argument: its first argument, once for each index of the runs that follow it.
    Repeat,
    /// The length of the run in the argument.
    RunLength,
    /// Adds a node. The arguments are its operator and its children.
    Build,
    /// The operator of the op in `constant`, with the attribute in the argument.
    WithAttribute,
    Call,
    // Conversions of the one argument.
    ClassOfNode,
    OperatorOfNode,
    LeafOfInt,
    IntOfLeaf,
    FloatOfInt,
    // Built-in functions.
    Count,
    Not,
    And,
    Or,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
  };

  Form form = Form::Constant;
  Type type;
  Value constant;
  /// The pattern's variables come first, then those of `let`.
  VariableId variable = kNoVariable;
  const Function* function = nullptr;
  std::vector<Expression> arguments;
  /// Where it is written in the rule's source.
  std::size_t begin = 0, end = 0;
};

/// `let variable = value`, or with no variable `if value`.
struct Clause {
  VariableId variable = kNoVariable;
  Expression value;
};

struct Action {
  Language* language = nullptr;
  std::vector<Clause> clauses;
  /// The A of `A == B`. Without it, the root of the match.
  std::optional<Expression> left;
  Expression right;
  /// The sides of each further `and A == B`, in turn.
  std::vector<Expression> further;
  std::size_t variable_count = 0;
  /// The texts of the string constants.
  std::deque<std::string> strings;
  /// Those that the language's notation has made for this action.
  std::deque<Function> functions;
  /// If set, it stands for the clauses and both sides.
  Callback callback;
};

/// Whether a match that the action drops may hold later, though nothing in the match has changed.
bool looks_beyond_match(const Action& action);

/// A test that the node bound to a variable must pass.
struct Demand {
  VariableId node = kNoVariable;
  const NodeFilter* filter = nullptr;
};

/// What the function in the first clause asks of the node that it is given.
Demand demand_of(const Action& action);

}  // namespace untwist::rewrite
