// Types flow down: the type that a place wants decides what a literal means there, and whether a
// name such as + is the language's op or the built-in function.
#include "engine/rewrite/action_parser.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/rewrite/notation.hpp"
#include "engine/rewrite/pattern_parser.hpp"

namespace untwist::rewrite {
namespace {

using Form = Expression::Form;
using Wanted = std::optional<Type>;
using Items = std::span<const Syntax>;

struct Builtin {
  std::string_view name;
  Form form;
  /// Of every argument; with none, any type will do.
  Wanted parameter;
  Type result;
  std::size_t least;
  std::size_t most;
};

constexpr std::array<Builtin, 17> kBuiltins{{
    {"operands", Form::OperandItem, kNodeType, kClassType, 1, 1},
    {"value", Form::IntOfLeaf, kNodeType, kIntType, 1, 1},
    {"count", Form::Count, {}, kIntType, 0, kAnyArity},
    {"not", Form::Not, kBoolType, kBoolType, 1, 1},
    {"and", Form::And, kBoolType, kBoolType, 0, kAnyArity},
    {"or", Form::Or, kBoolType, kBoolType, 0, kAnyArity},
    {"=", Form::Equal, {}, kBoolType, 2, 2},
    {"!=", Form::NotEqual, {}, kBoolType, 2, 2},
    {"<", Form::Less, kIntType, kBoolType, 2, 2},
    {"<=", Form::LessOrEqual, kIntType, kBoolType, 2, 2},
    {">", Form::Greater, kIntType, kBoolType, 2, 2},
    {">=", Form::GreaterOrEqual, kIntType, kBoolType, 2, 2},
    {"+", Form::Add, kIntType, kIntType, 0, kAnyArity},
    {"*", Form::Multiply, kIntType, kIntType, 0, kAnyArity},
    {"-", Form::Subtract, kIntType, kIntType, 2, 2},
    {"/", Form::Divide, kIntType, kIntType, 2, 2},
    {"%", Form::Remainder, kIntType, kIntType, 2, 2},
}};

const Builtin* find_builtin(std::string_view name) {
  const auto* found = std::ranges::find(kBuiltins, name, &Builtin::name);
  return found == kBuiltins.end() ? nullptr : found;
}

Expression constant(Value value, Type type) { return {.type = type, .constant = value}; }

Expression wrap(Form form, Type type, Expression argument) {
  Expression result{.form = form, .type = type, .begin = argument.begin, .end = argument.end};
  result.arguments.push_back(std::move(argument));
  return result;
}

bool is_run(const Expression& e) { return e.form == Form::RunItem || e.form == Form::OperandItem; }

std::size_t count_fixed(Items items) { return std::ranges::count(items, false, &Syntax::repeated); }

class ActionParser {
 public:
  ActionParser(const Reader& reader, const Query& query, Action& action)
      : reader_(reader), language_(reader.language()), action_(action), scope_(query.variables) {}

  Clause clause(const ClauseSyntax& syntax) {
    if (!syntax.variable) return {kNoVariable, single(syntax.value, kBoolType)};
    const Token& name = *syntax.variable;
    if (name.qualifier()) reader_.fail(name, "only a pattern can name a family");
    if (find_variable(scope_, name.name()) != kNoVariable) {
      reader_.fail(name, fmt::format("'{}' is already bound", name.text));
    }
    Expression value = single(syntax.value, {});
    scope_.push_back({std::string(name.name()), value.type});
    return {static_cast<VariableId>(scope_.size() - 1), std::move(value)};
  }

  /// An expression in a place that holds exactly one value.
  Expression single(const Syntax& syntax, Wanted wanted) {
    if (syntax.repeated) reader_.fail(syntax.token, "one value is needed here, not a run");
    return typed(syntax, wanted);
  }

  std::size_t variable_count() const { return scope_.size(); }

 private:
  /// An expression in a list of any length.
  Expression spliced(const Syntax& syntax, Wanted wanted) {
    if (!syntax.repeated) return typed(syntax, wanted);
    std::vector<Expression> runs;
    std::vector<Expression>* outer = std::exchange(runs_, &runs);
    Expression body = typed(syntax, wanted);
    runs_ = outer;
    if (runs.empty()) {
      reader_.fail(syntax.token, "there is no run here for '...' to repeat over",
                   "a run is bound as ?xs... or made by (operands ?f)");
    }
    const Type type = body.type;
    Expression repeat = wrap(Form::Repeat, type, std::move(body));
    std::ranges::move(runs, std::back_inserter(repeat.arguments));
    return repeat;
  }

  Expression typed(const Syntax& syntax, Wanted wanted) {
    if (syntax.binder) reader_.fail(*syntax.binder, "'@' belongs in a pattern", "use let");
    Expression e = syntax.is_list()                   ? list(syntax, wanted)
                   : syntax.brackets                  ? with_attributes(syntax)
                   : syntax.is(Token::Kind::Variable) ? variable(syntax.token)
                                                      : atom(syntax.token, wanted);
    e.begin = syntax.token.offset;
    e.end = syntax.end;
    if (is_run(e)) {
      if (runs_ == nullptr) reader_.fail(syntax.token, "a run needs '...' after it or around it");
      runs_->push_back(e);
    }
    return wanted ? convert(std::move(e), *wanted, syntax.token) : e;
  }

  Expression convert(Expression e, Type wanted, const Token& at) const {
    if (e.type == wanted) return e;
    if (e.type == kNodeType && wanted == kClassType) {
      return wrap(Form::ClassOfNode, wanted, std::move(e));
    }
    if (e.type == kNodeType && wanted == kOperatorType) {
      return wrap(Form::OperatorOfNode, wanted, std::move(e));
    }
    if (e.type == kIntType && wanted == kFloatType) {
      return wrap(Form::FloatOfInt, wanted, std::move(e));
    }
    if (e.type == kIntType && wanted == kClassType && language_.allows_any_leaf()) {
      return wrap(Form::LeafOfInt, wanted, std::move(e));
    }
    reader_.fail(at, fmt::format("this has type {}, but type {} is needed",
                                 language_.type_name(e.type), language_.type_name(wanted)));
  }

  Expression variable(const Token& token) const {
    const VariableId id = find_variable(scope_, token.name());
    if (id == kNoVariable) {
      std::vector<std::string> known;
      for (const Variable& bound : scope_) {
        if (bound.name != "_") known.push_back("?" + bound.name);
      }
      reader_.fail(token, fmt::format("unbound variable '?{}'", token.name()),
                   suggest(token.text, known));
    }
    return {.form = scope_[id].is_run ? Form::RunItem : Form::Variable,
            .type = scope_[id].type,
            .variable = id};
  }

  Expression atom(const Token& token, Wanted wanted) {
    if (token.is_word("$i")) {
      if (runs_ == nullptr) reader_.fail(token, "'$i' is only defined inside '...'");
      return {.form = Form::Index, .type = kIntType};
    }
    if (wanted && wanted->kind == Kind::Attribute) {
      return constant(reader_.attribute(token, *wanted), *wanted);
    }
    if (token.text.starts_with('"')) {
      action_.strings.push_back(std::get<std::string>(reader_.literal(token)));
      return constant(Value::string(action_.strings.back()), kStringType);
    }
    if (wanted == kClassType && has_notation() && is_written_out({token})) {
      reader_.fail(token, "this can only be the operand of an op");
    }
    if (const auto x = parse_real(token.text); x && (wanted == kFloatType || is_float({token}))) {
      return constant(Value::real(static_cast<float>(*x)), kFloatType);
    }
    if (token.kind == Token::Kind::Quoted) reader_.fail(token, "only an attribute can be a list");
    if (wanted != kClassType) {
      if (const auto n = parse_integer(token.text)) return constant(Value::integer(*n), kIntType);
      if (token.is_word("true") || token.is_word("false")) {
        return constant(Value::boolean(token.is_word("true")), kBoolType);
      }
    }
    if (wanted == kOperatorType) return constant(Operator{reader_.op(token, false)}, *wanted);
    return build_named({token}, {});
  }

  Expression list(const Syntax& syntax, Wanted wanted) {
    const Syntax& head = syntax.items[0];
    const Items items = Items(syntax.items).subspan(1);
    if (!head.is(Token::Kind::Word) || head.brackets) {
      Expression op = single(head, kOperatorType);
      const std::optional<OpId> named = op_named_by(head);
      if (named) check_children(head.token, *named, items);
      return build(std::move(op), {named, head, items});
    }
    if (head.repeated || head.binder) reader_.fail_expected(head.token, "a plain op or function");

    const std::string_view name = head.token.text;
    const Function* function = language_.find_function(name);
    const Builtin* builtin = find_builtin(name);
    const bool is_op = language_.find_op(name).has_value();
    if (function == nullptr && builtin == nullptr) {
      if (!is_op && !language_.allows_any_op()) fail_unknown(head.token);
      return build_named(head, items);
    }
    const bool could_be_op = is_op || (language_.allows_any_op() && function == nullptr &&
                                       builtin->form != Form::OperandItem);
    if (could_be_op && (wanted ? wanted == kClassType : is_term(syntax))) {
      return build_named(head, items);
    }
    return function != nullptr ? call(head.token, *function, items)
                               : call(head.token, for_operands(*builtin, syntax), items);
  }

  bool has_notation() const { return language_.notation() != nullptr; }

  std::optional<OpId> op_named_by(const Syntax& head) const {
    if (!head.is(Token::Kind::Word)) return std::nullopt;
    return reader_.op(head.token, false);
  }

  /// Op[a=1] or ?f[a=1].
  Expression with_attributes(const Syntax& syntax) {
    Expression plain = typed({.token = syntax.token}, kOperatorType);
    Expression e = wrap(Form::Call, kOperatorType, std::move(plain));
    e.function = &action_.functions.emplace_back(
        language_.notation()->attribute_setter(reader_, {op_named_by(syntax), syntax, {}}));
    return e;
  }

  /// Arithmetic is on floats if any argument is one.
  Builtin for_operands(Builtin builtin, const Syntax& call) const {
    if (builtin.parameter != kIntType || !has_float_argument(call)) return builtin;
    builtin.parameter = kFloatType;
    if (builtin.result == kIntType) builtin.result = kFloatType;
    return builtin;
  }

  bool has_float_argument(const Syntax& call) const {
    return std::any_of(call.items.begin() + 1, call.items.end(),
                       [&](const Syntax& item) { return is_float(item); });
  }

  bool is_float(const Syntax& syntax) const {
    if (syntax.is(Token::Kind::Variable)) return variable(syntax.token).type == kFloatType;
    if (!syntax.is_list()) {
      // In other languages, 0.5 is a leaf.
      return has_notation() && parse_real(syntax.token.text) && !parse_integer(syntax.token.text);
    }
    const std::string_view name = syntax.items[0].token.text;
    if (const Function* function = language_.find_function(name)) {
      return function->result == kFloatType;
    }
    const Builtin* builtin = find_builtin(name);
    return builtin != nullptr && builtin->parameter == kIntType && builtin->result == kIntType &&
           has_float_argument(syntax);
  }

  /// Whether an expression stands for a class, where no type is wanted of it.
  bool is_term(const Syntax& syntax) const {
    if (syntax.is(Token::Kind::Variable)) {
      const Type type = variable(syntax.token).type;
      return type == kClassType || type == kNodeType;
    }
    if (!syntax.is_list()) {
      return syntax.is(Token::Kind::Word) && !parse_integer(syntax.token.text) &&
             !syntax.token.is_word("$i") && !is_float(syntax);
    }
    const std::string_view name = syntax.items[0].token.text;
    if (const Function* function = language_.find_function(name)) {
      return function->result == kClassType;
    }
    const Builtin* builtin = find_builtin(name);
    if (builtin == nullptr) return true;
    if (builtin->parameter == kNodeType || builtin->form == Form::Count) {
      return builtin->result == kClassType;
    }
    return std::any_of(syntax.items.begin() + 1, syntax.items.end(),
                       [&](const Syntax& item) { return is_term(item); });
  }

  [[noreturn]] void fail_unknown(const Token& name) const {
    std::vector<std::string> known = language_.function_names();
    std::ranges::move(language_.op_names(), std::back_inserter(known));
    for (const Builtin& builtin : kBuiltins) known.emplace_back(builtin.name);
    reader_.fail(name, fmt::format("unknown op or function '{}'", name.text),
                 suggest(name.text, known));
  }

  void check_children(const Token& name, OpId op, Items children) const {
    const std::size_t fixed = count_fixed(children);
    const std::size_t gaps = has_notation() ? std::ranges::count_if(children, is_gap) : 0;
    reader_.check_arity(name, op, fixed - std::min(fixed, gaps), fixed < children.size());
  }

  Expression build_named(const Syntax& written, Items items) {
    const Token& name = written.token;
    const OpId op = reader_.op(name, items.empty());
    Expression head = constant(Operator{op}, kOperatorType);
    const Wanted sort = language_.op(op).attribute;
    if (sort && (items.empty() || items.back().repeated)) reader_.fail_no_attribute(name, op);
    const Items children = items.first(items.size() - (sort ? 1 : 0));
    check_children(name, op, children);
    if (sort) {
      Expression attribute = single(items.back(), sort);
      if (attribute.form == Form::Constant) {
        head.constant = Operator{op, attribute.constant.as_attr()};
      } else {
        head.form = Form::WithAttribute;
        head.arguments.push_back(std::move(attribute));
      }
    }
    return build(std::move(head), {op, written, children});
  }

  Expression build(Expression head, const WrittenNode& written) {
    Expression node = wrap(Form::Build, kClassType, std::move(head));
    const bool is_noted = has_notation() && std::ranges::any_of(written.operands, is_written_out);
    if (is_noted) {
      node.form = Form::Call;
      node.function =
          &action_.functions.emplace_back(language_.notation()->builder(reader_, written));
    }
    for (const Syntax& child : written.operands) {
      if (!is_noted || !is_written_out(child)) node.arguments.push_back(spliced(child, kClassType));
    }
    return node;
  }

  void check_count(const Token& name, std::size_t count, std::size_t least,
                   std::size_t most) const {
    if (count >= least && count <= most) return;
    reader_.fail(name,
                 fmt::format("'{}' takes {}{} argument{}, but has {}", name.text,
                             most > least ? "at least " : "", least, least == 1 ? "" : "s", count));
  }

  Expression call(const Token& name, const Function& function, Items items) {
    const std::size_t fixed = function.parameters.size();
    check_count(name, items.size(), fixed, function.tail ? kAnyArity : fixed);
    Expression e{.form = Form::Call, .type = function.result, .function = &function};
    for (std::size_t i = 0; i < items.size(); ++i) {
      e.arguments.push_back(i < fixed ? single(items[i], function.parameters[i])
                                      : spliced(items[i], function.tail));
    }
    return e;
  }

  Expression call(const Token& name, const Builtin& builtin, Items items) {
    check_count(name, items.size(), builtin.least, builtin.most);
    Expression e{.form = builtin.form, .type = builtin.result};
    if (builtin.form == Form::Equal || builtin.form == Form::NotEqual) {
      e.arguments = comparands(items[0], items[1]);
      return e;
    }
    // A run's length is needed before any of its items, so it cannot depend on another run.
    std::vector<Expression>* outer = runs_;
    if (builtin.form == Form::OperandItem) runs_ = nullptr;
    for (const Syntax& item : items) {
      e.arguments.push_back(builtin.most == kAnyArity ? spliced(item, builtin.parameter)
                                                      : single(item, builtin.parameter));
    }
    runs_ = outer;
    if (builtin.form == Form::Count && items.size() == 1 && items[0].repeated &&
        is_run(e.arguments[0].arguments[0])) {
      return wrap(Form::RunLength, kIntType, std::move(e.arguments[0].arguments[0]));
    }
    return e;
  }

  /// The two sides of = get one type. A literal takes that of the other side.
  std::vector<Expression> comparands(const Syntax& a, const Syntax& b) {
    const bool a_leads = a.is_list() || a.is(Token::Kind::Variable);
    std::vector<Expression> sides;
    sides.push_back(single(a_leads ? a : b, {}));
    sides.push_back(single(a_leads ? b : a, sides[0].type));
    return sides;
  }

  const Reader& reader_;
  const Language& language_;
  Action& action_;
  std::vector<Variable> scope_;
  /// The runs inside the innermost '...', or null outside any.
  std::vector<Expression>* runs_ = nullptr;
};

}  // namespace

std::shared_ptr<const Action> build_action(const Reader& reader, const Query& query,
                                           const std::vector<ClauseSyntax>& clauses,
                                           std::span<const Syntax> sides, Type type) {
  auto action = std::make_shared<Action>();
  action->language = &reader.language();
  ActionParser parser(reader, query, *action);
  for (const ClauseSyntax& clause : clauses) action->clauses.push_back(parser.clause(clause));
  if (sides.size() > 1) action->left = parser.single(sides[0], type);
  action->right = parser.single(sides[sides.size() > 1 ? 1 : 0], type);
  for (std::size_t k = 2; k < sides.size(); ++k) {
    action->further.push_back(parser.single(sides[k], type));
  }
  action->variable_count = parser.variable_count();
  return action;
}

}  // namespace untwist::rewrite
