// Runs any action on one match. Script and Recipe are quicker ways, for the common cases.
#pragma once

#include <optional>

#include "engine/rewrite/action.hpp"
#include "engine/rewrite/tracer.hpp"

namespace untwist::rewrite {

[[noreturn]] void fail_result_type(const Language& language, const Function& function);

/// Whether a match can go on with what a function returned. Throws UsageError for a wrong type.
inline bool is_usable(const Language& language, const Function& function, const Value& result) {
  const Kind kind = result.kind();
  if (kind != function.result.kind) fail_result_type(language, function);
  // A function may pass on what a refused add() gave it.
  return (kind != Kind::Class || result.as_class() != egraph::kNoClass) &&
         (kind != Kind::Node || result.as_node() != egraph::kNoNode);
}

class Evaluator {
 public:
  /// The two classes that a rule says are equal.
  struct Sides {
    ClassId left;
    ClassId right;
  };

  /// Where a match was dropped.
  struct Drop {
    /// A condition that was false, or an expression that had no value. Null for a callback.
    const Expression* at = nullptr;
    bool is_false = false;
    /// If it had no value: those of its arguments.
    Arguments arguments;
  };

  /// Builds all sides, and gives how many equalities those make: 0 if the match is dropped. `let`
  /// adds to match.values. `tracer` is null unless the graph records history.
  std::size_t evaluate(EGraph& graph, const Rule& rule, Match& match, Tracer* tracer);
  /// Of equality `k`, just before they are merged.
  Sides sides(std::size_t k);
  Drop drop() const { return {dropped_at_, was_false_, Arguments(stack_).subspan(dropped_base_)}; }

  /// The value of an action's right side, if its clauses hold. It is for a case of an analysis.
  std::optional<Value> result_of(EGraph& graph, const Action& action, Match& match);
  /// One expression of an action, in a graph that records no history.
  std::optional<Value> value_of(EGraph& graph, const Action& action, const Match& match,
                                const Expression& e);

 private:
  void begin(EGraph& graph, const Action& action, const Match& match, Tracer* tracer);
  bool passes(const Action& action, Match& match);
  /// Always false.
  bool drop_at(const Expression& e, std::size_t base, bool is_false = false);
  // Each pushes its result, or returns false to drop the match.
  bool push(const Expression& e);
  bool push_all(std::span<const Expression> expressions);
  bool push_repeat(const Expression& e);
  bool push_logic(const Expression& e);
  bool push_item(const Expression& run);

  /// A run, with its node as a value.
  std::optional<std::pair<Run, Value>> find_run(const Expression& run);
  bool call_back(const Callback& callback, Match& match);
  Value root() const { return tracer_ != nullptr ? tracer_->root() : Value(match_->root); }
  /// The value of an expression whose arguments have been evaluated.
  std::optional<Value> apply(const Expression& e, std::span<Value> arguments);
  std::optional<Value> call(const Function& function, std::span<Value> arguments);
  std::optional<Value> build(Operator head, Arguments children);
  std::optional<Value> leaf(std::int64_t number);
  void canonicalise(std::span<Value> values) const;

  EGraph* graph_ = nullptr;
  Language* language_ = nullptr;
  const Match* match_ = nullptr;
  Tracer* tracer_ = nullptr;
  /// $i.
  std::uint32_t index_ = 0;
  const Expression* dropped_at_ = nullptr;
  std::size_t dropped_base_ = 0;
  bool was_false_ = false;
  egraph::Column<Value> stack_;
  egraph::Column<ClassId> children_;
};

}  // namespace untwist::rewrite
