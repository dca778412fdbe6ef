// The quick way to apply one match that nobody watches: a rule's action as straight-line code over
// plain words. An expression that has no instruction here, such as a run, goes to the Evaluator.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/rewrite/evaluator.hpp"

namespace untwist::rewrite {

class Script {
 public:
  /// Nothing for a callback, several equalities, or an action that computes strings. It refers to
  /// the rule's Action.
  static std::optional<Script> compile(const Rule& rule);

  /// Applies a row of the rule's Program, and says whether that changed a class. Nothing if the
  /// match is dropped. `evaluator` and `match` are working space.
  std::optional<bool> apply(EGraph& graph, const std::uint32_t* row, Evaluator& evaluator,
                            Match& match);

 private:
  /// A place in words_. The row comes first; any other place is written by one instruction.
  using Place = std::uint32_t;

  struct Operand {
    Place place;
    Kind kind;
  };

  struct Instruction {
    enum class Code : std::uint8_t {
      /// A node of up to two children.
      Build,
      /// The same, where the node is the right side and the root is the left.
      BuildInRoot,
      Call,
      ClassOfNode,
      Not,
      /// Drops the match unless its operand is true.
      Require,
      /// Its operands are the values of `let` so far.
      Evaluate,
    };

    Code code;
    const Expression* source;
    std::vector<Operand> operands;
    Place result;
    /// For a node: its tag, and the places of its attribute and children.
    std::uint32_t tag = 0;
    Place attribute = 0;
    std::array<Place, 2> children{};
  };

  class Compiler;

  Value value(const EGraph& graph, Operand operand) const;
  bool call(EGraph& graph, const Instruction& instruction);
  bool build(EGraph& graph, const Instruction& instruction, ClassId home);
  bool compute(EGraph& graph, const Instruction& instruction, const std::uint32_t* row,
               Evaluator& evaluator, Match& match);
  bool evaluate(EGraph& graph, const Instruction& instruction, Evaluator& evaluator, Match& match);

  const Action* action_ = nullptr;
  std::uint32_t width_ = 0;
  std::vector<Instruction> instructions_;
  std::vector<VariableId> lets_;
  Place left_ = 0;
  Place right_ = 0;
  /// The bits of values, whose kinds the instructions know.
  std::vector<std::uint64_t> words_;
  std::vector<Value> arguments_;
};

}  // namespace untwist::rewrite
