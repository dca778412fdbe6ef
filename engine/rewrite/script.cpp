#include "engine/rewrite/script.hpp"

#include <algorithm>

#include "engine/egraph/internals.hpp"
#include "engine/rewrite/program.hpp"

namespace untwist::rewrite {

using egraph::Internals;
using Form = Expression::Form;

class Script::Compiler {
 public:
  explicit Compiler(const Rule& rule) : query_(rule.left) {
    script_.action_ = rule.action.get();
    const auto count = static_cast<VariableId>(query_.variables.size());
    script_.width_ = column_of(query_, count);
    script_.words_.resize(script_.width_);
    places_.resize(rule.action->variable_count);
    for (VariableId id = 0; id < count; ++id) places_[id] = column_of(query_, id);
  }

  Script compile() {
    const Action& action = *script_.action_;
    for (const Clause& clause : action.clauses) {
      const Operand value = add(clause.value);
      if (clause.variable == kNoVariable) {
        emit(Code::Require, clause.value, {value});
        continue;
      }
      places_[clause.variable] = value.place;
      script_.lets_.push_back(clause.variable);
      let_values_.push_back(value);
    }
    if (action.left) script_.left_ = add(*action.left).place;
    script_.right_ = add(action.right).place;
    if (!action.left && is_narrow_build(action.right) && has_plain_arguments(action.right)) {
      script_.instructions_.back().code = Code::BuildInRoot;
    }
    return std::move(script_);
  }

 private:
  using Code = Instruction::Code;

  static bool has_plain_arguments(const Expression& e) {
    return std::ranges::none_of(e.arguments, [](const Expression& argument) {
      return argument.form == Form::Repeat || argument.type == kStringType;
    });
  }

  static bool is_narrow_build(const Expression& e) {
    return e.form == Form::Build && e.arguments.size() <= 3 &&
           (e.arguments[0].form == Form::Constant || e.arguments[0].form == Form::WithAttribute);
  }

  Place new_word(std::uint64_t bits) {
    script_.words_.push_back(bits);
    return static_cast<Place>(script_.words_.size() - 1);
  }

  Operand emit(Code code, const Expression& source, std::vector<Operand> operands) {
    script_.arguments_.resize(std::max(script_.arguments_.size(), operands.size()));
    script_.instructions_.push_back({code, &source, std::move(operands), new_word(0)});
    return {script_.instructions_.back().result, source.type.kind};
  }

  std::vector<Operand> add_all(std::span<const Expression> expressions) {
    std::vector<Operand> operands;
    for (const Expression& e : expressions) operands.push_back(add(e));
    return operands;
  }

  Operand add_build(const Expression& e) {
    const Expression& head = e.arguments[0];
    const Operator fixed = head.constant.as_operator();
    const Place attribute = head.form == Form::WithAttribute ? add(head.arguments[0]).place
                                                             : new_word(index(fixed.attr));
    const std::vector<Operand> children = add_all(std::span(e.arguments).subspan(1));
    const Operand result = emit(Code::Build, e, {});
    Instruction& build = script_.instructions_.back();
    build.tag = Internals::make_tag(fixed.op, children.size());
    build.attribute = attribute;
    std::ranges::transform(children, build.children.begin(), &Operand::place);
    return result;
  }

  Operand add(const Expression& e) {
    if (e.form == Form::Variable) return {places_[e.variable], e.type.kind};
    if (e.form == Form::Constant) return {new_word(e.constant.as_handle()), e.type.kind};
    if (e.form == Form::RunLength && e.arguments[0].form == Form::RunItem) {
      return {places_[e.arguments[0].variable] + 2, Kind::Int};
    }
    if (has_plain_arguments(e)) {
      if (e.form == Form::Call) return emit(Code::Call, e, add_all(e.arguments));
      if (e.form == Form::ClassOfNode) return emit(Code::ClassOfNode, e, add_all(e.arguments));
      if (e.form == Form::Not) return emit(Code::Not, e, add_all(e.arguments));
      if (is_narrow_build(e)) return add_build(e);
    }
    return emit(Code::Evaluate, e, let_values_);
  }

  const Query& query_;
  Script script_;
  /// By variable.
  std::vector<Place> places_;
  std::vector<Operand> let_values_;
};

std::optional<Script> Script::compile(const Rule& rule) {
  const auto is_string = [](const Clause& clause) { return clause.value.type == kStringType; };
  if (rule.action->callback || !rule.action->further.empty() ||
      std::ranges::any_of(rule.action->clauses, is_string)) {
    return std::nullopt;
  }
  return Compiler(rule).compile();
}

[[gnu::always_inline]] inline Value Script::value(const EGraph& graph, Operand operand) const {
  const std::uint64_t bits = words_[operand.place];
  if (operand.kind == Kind::Class) return graph.find(static_cast<ClassId>(bits));
  if (operand.kind == Kind::Attribute) return static_cast<AttrId>(bits);
  switch (operand.kind) {
    case Kind::Node: return static_cast<NodeId>(bits);
    case Kind::Operator: return Value::handle(bits).as_operator();
    case Kind::Int: return Value::integer(static_cast<std::int64_t>(bits));
    case Kind::Float: return Value::real(Value::handle(bits).as_float());
    case Kind::Bool: return Value::boolean(bits != 0);
    default: return Value::handle(bits);
  }
}

[[gnu::always_inline]] inline bool Script::call(EGraph& graph, const Instruction& instruction) {
  Value* end = arguments_.data();
  for (const Operand operand : instruction.operands) *end++ = value(graph, operand);
  const Function& function = *instruction.source->function;
  const std::optional<Value> result = function.call(graph, {arguments_.data(), end});
  if (!result || !is_usable(*action_->language, function, *result)) return false;
  words_[instruction.result] = result->as_handle();
  return true;
}

// A new node joins `home`, if that is a class.
[[gnu::always_inline]] inline bool Script::build(EGraph& graph, const Instruction& instruction,
                                                 ClassId home) {
  const std::uint32_t arity = instruction.tag & Internals::Node::kWide;
  const auto child = [&](std::size_t i) {
    return i < arity ? graph.find(static_cast<ClassId>(words_[instruction.children[i]]))
                     : ClassId{};
  };
  const Internals::Key key{
      instruction.tag, static_cast<AttrId>(words_[instruction.attribute]), {child(0), child(1)}};
  ClassId id{};
  if (graph.analysis() == nullptr) {
    id = Internals::add(graph, key, Internals::hash(key), home);
  } else {
    const OpId op{key.tag >> Internals::Node::kOpShift};
    const std::array children{key.children[0], key.children[1]};
    id = graph.add({op, key.attr}, std::span(children).first(arity)).id;
  }
  words_[instruction.result] = index(id);
  return id != egraph::kNoClass;
}

// `match` holds the row.
bool Script::evaluate(EGraph& graph, const Instruction& instruction, Evaluator& evaluator,
                      Match& match) {
  for (std::size_t i = 0; i < instruction.operands.size(); ++i) {
    match.values[lets_[i]] = value(graph, instruction.operands[i]);
  }
  const std::optional<Value> result =
      evaluator.value_of(graph, *action_, match, *instruction.source);
  if (result) words_[instruction.result] = result->as_handle();
  return result.has_value();
}

[[gnu::always_inline]] inline bool Script::compute(EGraph& graph, const Instruction& instruction,
                                                   const std::uint32_t* row, Evaluator& evaluator,
                                                   Match& match) {
  using Code = Instruction::Code;
  if (instruction.code == Code::Call) return call(graph, instruction);
  if (instruction.code == Code::Evaluate) {
    unpack(row, match);
    return evaluate(graph, instruction, evaluator, match);
  }
  const std::uint64_t operand = words_[instruction.operands[0].place];
  if (instruction.code == Code::Require) return operand != 0;
  if (instruction.code == Code::Not) {
    words_[instruction.result] = operand == 0 ? 1 : 0;
  } else {
    words_[instruction.result] = index(graph.class_of(static_cast<NodeId>(operand)));
  }
  return true;
}

std::optional<bool> Script::apply(EGraph& graph, const std::uint32_t* row, Evaluator& evaluator,
                                  Match& match) {
  using Code = Instruction::Code;
  std::copy_n(row, width_, words_.data());
  for (const Instruction& instruction : instructions_) {
    if (instruction.code != Code::Build && instruction.code != Code::BuildInRoot) {
      if (!compute(graph, instruction, row, evaluator, match)) return std::nullopt;
      continue;
    }
    const bool may_join = instruction.code == Code::BuildInRoot && graph.analysis() == nullptr;
    const std::size_t before = graph.node_id_count();
    if (!build(graph, instruction, may_join ? graph.find(ClassId{row[0]}) : egraph::kNoClass))
      return std::nullopt;
    if (may_join && graph.node_id_count() != before) return true;
  }
  return words_[left_] != words_[right_] &&
         graph.merge(static_cast<ClassId>(words_[left_]), static_cast<ClassId>(words_[right_]));
}

}  // namespace untwist::rewrite
