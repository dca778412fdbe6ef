#include "engine/rewrite/pattern_parser.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/rewrite/notation.hpp"

namespace untwist::rewrite {
namespace {

/// A pattern has a plan for each of its nodes, so its compiled size is quadratic.
constexpr std::size_t kMaxPatternSize = 256;

class PatternParser {
 public:
  explicit PatternParser(const Reader& reader) : reader_(reader), language_(reader.language()) {}

  Query parse(std::span<const Syntax> patterns) {
    Query query{&language_, root(patterns[0])};
    for (const Syntax& other : patterns.subspan(1)) {
      earlier_ = variables_.size();
      shares_class_ = false;
      query.others.push_back(root(other));
      if (!shares_class_) {
        reader_.fail(other.token, "this pattern shares no class with those before it",
                     "use one of their variables here");
      }
    }
    query.variables = std::move(variables_);
    return query;
  }

 private:
  Pattern root(const Syntax& syntax) {
    Pattern made = pattern(syntax);
    if (made.form != Pattern::Form::Node) {
      reader_.fail(syntax.token, "a pattern needs an op at its root",
                   "(?f ?xs...) matches any node");
    }
    return made;
  }

  void count_part(const Syntax& syntax) {
    if (++size_ > kMaxPatternSize) {
      reader_.fail(syntax.token, fmt::format("a pattern has at most {} parts", kMaxPatternSize));
    }
  }

  Pattern pattern(const Syntax& syntax) {
    count_part(syntax);
    if (syntax.is(Token::Kind::Variable) && !syntax.token.qualifier()) {
      if (syntax.binder) reader_.fail_expected(syntax.token, "an op after '@'");
      if (syntax.brackets) reader_.fail(*syntax.brackets, "only an op has attributes");
      return {.form = syntax.repeated ? Pattern::Form::Run : Pattern::Form::Variable,
              .variable = bind(syntax.token, kClassType, syntax.repeated)};
    }
    if (syntax.repeated) reader_.fail(syntax.token, "in a pattern only a variable takes '...'");

    Pattern node{.form = Pattern::Form::Node};
    if (syntax.binder) node.variable = bind(*syntax.binder, kClassType);
    const Syntax& head = syntax.is_list() ? syntax.items[0] : syntax;
    std::span<const Syntax> arguments;
    if (syntax.is_list()) {
      if (head.binder || head.repeated) reader_.fail_expected(head.token, "a plain op");
      arguments = std::span(syntax.items).subspan(1);
    }
    if (head.is(Token::Kind::Variable)) {
      variable_head(head.token, node);
    } else {
      node.op = reader_.op(head.token, arguments.empty());
      arguments = take_attribute(head.token, arguments, node);
    }
    add_children(head.token, arguments, node);
    if (head.brackets || std::ranges::any_of(arguments, [&](auto& a) { return is_noted(a); })) {
      add_condition({node.op, head, arguments}, node);
    }
    return node;
  }

  bool is_noted(const Syntax& operand) const {
    return language_.notation() != nullptr && is_written_out(operand) && !operand.repeated &&
           !operand.binder;
  }

  void add_condition(const WrittenNode& written, Pattern& node) {
    node.condition = language_.notation()->condition(reader_, written);
    node.attribute.reset();
    if (node.node_variable == kNoVariable) node.node_variable = nameless(kNodeType);
  }

  VariableId nameless(Type type) {
    variables_.push_back({"_", type});
    return static_cast<VariableId>(variables_.size() - 1);
  }

  void variable_head(const Token& token, Pattern& node) {
    node.node_variable = declare(token, kNodeType, false);
    const std::optional<std::string_view> name = token.qualifier();
    if (!name) return;
    node.family = language_.find_family(*name);
    if (node.family == nullptr) node.op = language_.find_op(*name);
    if (node.family != nullptr || node.op) return;
    std::vector<std::string> known = language_.family_names();
    std::ranges::move(language_.op_names(), std::back_inserter(known));
    reader_.source().fail(token.offset + token.text.size() - name->size(),
                          fmt::format("unknown family or op '{}'", *name), suggest(*name, known));
  }

  /// Returns the arguments that are left, which are the children.
  std::span<const Syntax> take_attribute(const Token& name, std::span<const Syntax> arguments,
                                         Pattern& node) {
    const std::optional<Type> sort = language_.op(*node.op).attribute;
    if (!sort) {
      node.attribute = egraph::kNoAttr;
      return arguments;
    }
    if (arguments.empty() || arguments.back().repeated || arguments.back().binder ||
        arguments.back().is_list()) {
      reader_.fail_no_attribute(name, *node.op);
    }
    const Token& last = arguments.back().token;
    if (last.kind == Token::Kind::Variable) {
      node.attribute_variable = bind(last, *sort);
    } else {
      node.attribute = reader_.attribute(last, *sort);
    }
    return arguments.first(arguments.size() - 1);
  }

  void add_children(const Token& head, std::span<const Syntax> arguments, Pattern& node) {
    std::size_t runs = 0;
    for (const Syntax& argument : arguments) {
      if (argument.repeated && ++runs > 2) {
        reader_.fail(argument.token, "a node's pattern has at most two runs");
      }
      if (argument.repeated && runs == 2 && node.children.back().form == Pattern::Form::Run) {
        reader_.fail(argument.token, "two runs need a pattern between them");
      }
      if (!is_noted(argument)) {
        node.children.push_back(pattern(argument));
      } else if (is_literal(argument)) {
        count_part(argument);
        node.children.push_back({.variable = nameless(kClassType), .is_literal = true});
      }
    }
    if (node.op) reader_.check_arity(head, *node.op, node.children.size() - runs, runs > 0);
  }

  VariableId bind(const Token& token, Type type, bool is_run = false) {
    if (token.qualifier()) reader_.fail(token, "only a node can have a family");
    return declare(token, type, is_run);
  }

  VariableId declare(const Token& token, Type type, bool is_run) {
    const VariableId id = find_variable(variables_, token.name());
    if (id == kNoVariable) {
      variables_.push_back({std::string(token.name()), type, is_run});
      return static_cast<VariableId>(variables_.size() - 1);
    }
    if (is_run || variables_[id].is_run) {
      reader_.fail(token, fmt::format("the run '?{}' can be bound only once", token.name()));
    }
    if (variables_[id].type != type) {
      reader_.fail(
          token, fmt::format("'?{}' has type {} here, but {} before", token.name(),
                             language_.type_name(type), language_.type_name(variables_[id].type)));
    }
    shares_class_ |= id < earlier_ && type == kClassType;
    return id;
  }

  const Reader& reader_;
  const Language& language_;
  std::vector<Variable> variables_;
  std::size_t size_ = 0;
  /// How many variables the patterns before this one have, and whether it names a class of theirs.
  std::size_t earlier_ = 0;
  bool shares_class_ = false;
};

}  // namespace

VariableId find_variable(std::span<const Variable> variables, std::string_view name) {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  // Each ?_ is a variable of its own.
  if (name == "_" || found == variables.end()) return kNoVariable;
  return static_cast<VariableId>(found - variables.begin());
}

std::vector<Syntax> read_patterns(Reader& reader) {
  std::vector<Syntax> patterns;
  do {
    patterns.push_back(reader.read());
  } while (reader.accept("and"));
  return patterns;
}

Query build_query(const Reader& reader, std::span<const Syntax> patterns) {
  return PatternParser(reader).parse(patterns);
}

Query parse_query(Language& language, const Source& source) {
  Reader reader(language, source);
  Query query = build_query(reader, read_patterns(reader));
  if (!reader.at_end()) reader.fail_expected(reader.peek(), "the end of the pattern");
  return query;
}

}  // namespace untwist::rewrite
