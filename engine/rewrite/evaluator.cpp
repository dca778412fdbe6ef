#include "engine/rewrite/evaluator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/rewrite/syntax.hpp"

namespace untwist::rewrite {
namespace {

using Form = Expression::Form;

/// Overflow and division by zero give nothing.
std::optional<Value> arithmetic(Form form, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  bool failed = false;
  switch (form) {
    case Form::Less: return Value::boolean(a < b);
    case Form::LessOrEqual: return Value::boolean(a <= b);
    case Form::Greater: return Value::boolean(a > b);
    case Form::GreaterOrEqual: return Value::boolean(a >= b);
    case Form::Add: failed = __builtin_add_overflow(a, b, &result); break;
    case Form::Subtract: failed = __builtin_sub_overflow(a, b, &result); break;
    case Form::Multiply: failed = __builtin_mul_overflow(a, b, &result); break;
    default:
      failed = b == 0 || (b == -1 && a == std::numeric_limits<std::int64_t>::min());
      if (!failed) result = form == Form::Divide ? a / b : a % b;
  }
  return failed ? std::nullopt : std::optional(Value::integer(result));
}

std::optional<Value> float_arithmetic(Form form, float a, float b) {
  float result = 0;
  switch (form) {
    case Form::Less: return Value::boolean(a < b);
    case Form::LessOrEqual: return Value::boolean(a <= b);
    case Form::Greater: return Value::boolean(a > b);
    case Form::GreaterOrEqual: return Value::boolean(a >= b);
    case Form::Add: result = a + b; break;
    case Form::Subtract: result = a - b; break;
    case Form::Multiply: result = a * b; break;
    default:
      if (b == 0) return std::nullopt;
      result = form == Form::Divide ? a / b : std::fmod(a, b);
  }
  return std::isfinite(result) ? std::optional(Value::real(result)) : std::nullopt;
}

std::optional<Value> arithmetic(Form form, Value a, Value b) {
  return a.kind() == Kind::Float ? float_arithmetic(form, a.as_float(), b.as_float())
                                 : arithmetic(form, a.as_int(), b.as_int());
}

std::optional<Value> fold(const Expression& e, std::int64_t start, Arguments arguments) {
  std::optional<Value> total =
      e.type == kFloatType ? Value::real(static_cast<float>(start)) : Value::integer(start);
  for (const Value& argument : arguments) {
    if (total) total = arithmetic(e.form, *total, argument);
  }
  return total;
}

}  // namespace

void fail_result_type(const Language& language, const Function& function) {
  throw UsageError(fmt::format("function '{}' did not return its declared type, {}", function.name,
                               language.type_name(function.result)));
}

void Evaluator::begin(EGraph& graph, const Action& action, const Match& match, Tracer* tracer) {
  graph_ = &graph;
  language_ = action.language;
  match_ = &match;
  tracer_ = tracer;
  stack_.clear();
}

std::optional<Value> Evaluator::value_of(EGraph& graph, const Action& action, const Match& match,
                                         const Expression& e) {
  begin(graph, action, match, nullptr);
  return push(e) ? std::optional(stack_.back()) : std::nullopt;
}

std::optional<Value> Evaluator::result_of(EGraph& graph, const Action& action, Match& match) {
  begin(graph, action, match, nullptr);
  return passes(action, match) && push(action.right) ? std::optional(stack_.back()) : std::nullopt;
}

bool Evaluator::passes(const Action& action, Match& match) {
  for (const Clause& clause : action.clauses) {
    if (!push(clause.value)) return false;
    const Value value = stack_.pop_back();
    if (clause.variable != kNoVariable) {
      match.values[clause.variable] = value;
    } else if (!value.as_bool()) {
      return drop_at(clause.value, stack_.size(), true);
    }
  }
  return true;
}

bool Evaluator::drop_at(const Expression& e, std::size_t base, bool is_false) {
  dropped_at_ = &e;
  was_false_ = is_false;
  dropped_base_ = base;
  return false;
}

// The sides stay on the stack, two by two.
std::size_t Evaluator::evaluate(EGraph& graph, const Rule& rule, Match& match, Tracer* tracer) {
  const Action& action = *rule.action;
  begin(graph, action, match, tracer);
  dropped_at_ = nullptr;
  dropped_base_ = 0;
  if (action.callback) return call_back(action.callback, match) ? 1 : 0;
  if (!passes(action, match)) return 0;
  if (!action.left) stack_.push_back(root());
  if (action.left && !push(*action.left)) return 0;
  return push(action.right) && push_all(action.further) ? stack_.size() / 2 : 0;
}

bool Evaluator::call_back(const Callback& callback, Match& match) {
  match.root = graph_->find(match.root);
  canonicalise(match.values);
  const std::optional<ClassId> right = callback(*graph_, match);
  if (!right || index(*right) >= graph_->class_id_count()) return false;
  stack_.push_back(root());
  stack_.push_back(*right);
  return true;
}

Evaluator::Sides Evaluator::sides(std::size_t k) {
  const Value left = stack_[2 * k];
  const Value right = stack_[2 * k + 1];
  if (tracer_ != nullptr) {
    tracer_->spell(right);
    tracer_->spell(left);
  }
  return {left.as_class(), right.as_class()};
}

bool Evaluator::push(const Expression& e) {
  switch (e.form) {
    case Form::Constant: stack_.push_back(e.constant); return true;
    case Form::Variable: stack_.push_back(match_->values[e.variable]); return true;
    case Form::Index: stack_.push_back(Value::integer(index_)); return true;
    case Form::RunItem:
    case Form::OperandItem: return push_item(e);
    case Form::Repeat: return push_repeat(e);
    case Form::And:
    case Form::Or: return push_logic(e);
    case Form::RunLength: {
      const auto run = find_run(e.arguments[0]);
      if (run) stack_.push_back(Value::integer(run->first.count));
      return run.has_value();
    }
    default: break;
  }
  const std::size_t base = stack_.size();
  if (!push_all(e.arguments)) return false;
  const std::optional<Value> result = apply(e, std::span(stack_).subspan(base));
  if (!result) return drop_at(e, base);
  stack_.truncate(base);
  stack_.push_back(*result);
  return true;
}

bool Evaluator::push_all(std::span<const Expression> expressions) {
  for (const Expression& e : expressions) {
    if (e.form == Form::Variable) {
      stack_.push_back(match_->values[e.variable]);
    } else if (!push(e)) {
      return false;
    }
  }
  return true;
}

std::optional<std::pair<Run, Value>> Evaluator::find_run(const Expression& run) {
  if (run.form == Form::RunItem)
    return std::pair(match_->runs[run.variable], match_->values[run.variable]);
  if (!push(run.arguments[0])) return std::nullopt;
  const Value node = stack_.pop_back();
  const auto count = static_cast<std::uint32_t>(graph_->children(node.as_node()).size());
  return std::pair(Run{node.as_node(), 0, count}, node);
}

bool Evaluator::push_item(const Expression& run) {
  const auto found = find_run(run);
  if (!found || index_ >= found->first.count) return false;
  const std::uint32_t position = found->first.first + index_;
  const ClassId id = graph_->children(found->first.node)[position];
  stack_.push_back(tracer_ != nullptr ? tracer_->child(id, found->second, position) : Value(id));
  return true;
}

bool Evaluator::push_repeat(const Expression& e) {
  std::optional<std::uint32_t> count;
  for (const Expression& run : std::span(e.arguments).subspan(1)) {
    const auto found = find_run(run);
    if (!found) return false;
    if (count && *count != found->first.count) return drop_at(e, stack_.size());
    count = found->first.count;
  }
  const std::uint32_t outer = index_;
  for (std::uint32_t i = 0; i < *count; ++i) {
    index_ = i;
    if (!push(e.arguments[0])) return false;
  }
  index_ = outer;
  return true;
}

// Stops at the first argument that decides the answer.
bool Evaluator::push_logic(const Expression& e) {
  const Value decisive = Value::boolean(e.form == Form::Or);
  const std::size_t base = stack_.size();
  bool decided = false;
  for (std::size_t i = 0; i < e.arguments.size() && !decided; ++i) {
    if (!push(e.arguments[i])) return false;
    decided = std::find(stack_.begin() + base, stack_.end(), decisive) != stack_.end();
    stack_.truncate(base);
  }
  stack_.push_back(Value::boolean(decided == decisive.as_bool()));
  return true;
}

std::optional<Value> Evaluator::apply(const Expression& e, std::span<Value> arguments) {
  switch (e.form) {
    case Form::Build: return build(arguments[0].as_operator(), arguments.subspan(1));
    case Form::WithAttribute: return Operator{e.constant.as_operator().op, arguments[0].as_attr()};
    case Form::Call: return call(*e.function, arguments);
    case Form::ClassOfNode: {
      const ClassId id = graph_->class_of(arguments[0].as_node());
      return tracer_ != nullptr ? tracer_->class_of(id, arguments[0]) : Value(id);
    }
    case Form::OperatorOfNode: return graph_->head(arguments[0].as_node());
    case Form::LeafOfInt: return leaf(arguments[0].as_int());
    case Form::IntOfLeaf: {
      const auto n = parse_integer(language_->op(graph_->op(arguments[0].as_node())).name);
      return n ? std::optional(Value::integer(*n)) : std::nullopt;
    }
    case Form::FloatOfInt: return Value::real(static_cast<float>(arguments[0].as_int()));
    case Form::Count: return Value::integer(std::ssize(arguments));
    case Form::Not: return Value::boolean(!arguments[0].as_bool());
    case Form::Equal:
    case Form::NotEqual:
      canonicalise(arguments);
      return Value::boolean((arguments[0] == arguments[1]) == (e.form == Form::Equal));
    case Form::Add: return fold(e, 0, arguments);
    case Form::Multiply: return fold(e, 1, arguments);
    default: return arithmetic(e.form, arguments[0], arguments[1]);
  }
}

void Evaluator::canonicalise(std::span<Value> values) const {
  for (Value& value : values) {
    if (value.kind() != Kind::Class) continue;
    const ClassId id = graph_->find(value.as_class());
    if (tracer_ != nullptr) tracer_->spell(value);
    value = tracer_ != nullptr ? tracer_->class_of(id, value) : Value(id);
  }
}

std::optional<Value> Evaluator::call(const Function& function, std::span<Value> arguments) {
  canonicalise(arguments);
  const std::optional<Value> result = function.call(*graph_, arguments);
  if (!result || !is_usable(*language_, function, *result)) return std::nullopt;
  return tracer_ != nullptr ? tracer_->result(*result, arguments) : *result;
}

std::optional<Value> Evaluator::build(Operator head, Arguments children) {
  // A head or a length that is computed could not be checked when the rule was parsed.
  if (index(head.op) < language_->op_count()) {
    const OpInfo& info = language_->op(head.op);
    if (children.size() < info.min_arity || children.size() > info.max_arity) return std::nullopt;
  }
  children_.clear();
  for (const Value& child : children) children_.push_back(child.as_class());
  const egraph::Added added = graph_->add(head, children_);
  if (!added) return std::nullopt;
  return tracer_ != nullptr ? tracer_->built(added, children) : Value(added.id);
}

std::optional<Value> Evaluator::leaf(std::int64_t number) {
  const std::string name = std::to_string(number);
  const std::optional<OpId> known = language_->find_op(name);
  return build({known ? *known : language_->add_op({name})}, {});
}

}  // namespace untwist::rewrite
