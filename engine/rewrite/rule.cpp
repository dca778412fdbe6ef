// The statements of a rule file.
#include "engine/rewrite/rule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "engine/rewrite/action_parser.hpp"
#include "engine/rewrite/analysis_parser.hpp"
#include "engine/rewrite/pattern_parser.hpp"

namespace untwist::rewrite {
namespace {

constexpr std::string_view kVersion = "1";

class FileParser {
 public:
  FileParser(Language& language, const Source& source)
      : language_(language), reader_(language, source) {}

  std::vector<Rule> parse() {
    if (reader_.accept("untwist-rules")) version();
    while (!reader_.at_end()) statement(reader_.take());
    return std::move(rules_);
  }

 private:
  void version() {
    const Token number = word("the version");
    if (number.text != kVersion) {
      reader_.fail(number, fmt::format("unknown version '{}' of the rule language", number.text),
                   fmt::format("this program reads version {}", kVersion));
    }
  }

  void statement(const Token& keyword) {
    if (keyword.is_word("rule")) return rule(keyword);
    if (keyword.is_word("op")) return declare_op();
    if (keyword.is_word("family")) return declare_family();
    if (keyword.is_word("open")) return language_.allow_any_op();
    if (keyword.is_word("analysis")) return declare_analysis();
    if (keyword.is_word("case")) return add_case();
    if (keyword.is_word("fold") || keyword.is_word("prune")) return fold(keyword);
    const std::array<std::string, 8> known{"rule",     "op",   "family", "open",
                                           "analysis", "case", "fold",   "prune"};
    reader_.fail_expected(keyword, "'rule', 'op', 'family', 'open' or 'analysis'",
                          keyword.kind == Token::Kind::Word ? suggest(keyword.text, known) : "");
  }

  Token word(std::string_view what) {
    if (reader_.peek().kind != Token::Kind::Word) reader_.fail_expected(reader_.peek(), what);
    return reader_.take();
  }

  // op NAME 2, op NAME 1..3 or op NAME 1..
  void declare_op() {
    const Token name = word("the op's name");
    const Token arity = word("the op's arity");
    const auto number = [&](std::string_view text) {
      const std::optional<std::int64_t> n = parse_integer(text);
      if (!n || *n < 0 || *n >= kAnyArity) {
        reader_.fail_expected(arity, "an arity such as 2, 1..3 or 1..");
      }
      return static_cast<std::uint32_t>(*n);
    };
    const std::size_t dots = arity.text.find("..");
    const std::uint32_t least = number(arity.text.substr(0, dots));
    std::uint32_t most = least;
    if (dots != std::string_view::npos) {
      most = dots + 2 == arity.text.size() ? kAnyArity : number(arity.text.substr(dots + 2));
    }
    if (most < least) reader_.fail(arity, "this range of arities is empty");

    language_.allow_any_leaf();
    const std::optional<OpId> known = language_.find_op(name.text);
    if (!known) {
      language_.add_op({std::string(name.text), least, most});
    } else if (const OpInfo& info = language_.op(*known);
               info.min_arity != least || info.max_arity != most || info.attribute) {
      reader_.fail(name, fmt::format("'{}' is already declared otherwise", name.text));
    }
  }

  // family NAME (op op ...)
  void declare_family() {
    const Token name = word("the family's name");
    if (language_.find_family(name.text) != nullptr) {
      reader_.fail(name, fmt::format("the family '{}' is already declared", name.text));
    }
    const Syntax list = reader_.read();
    if (!list.is_list()) reader_.fail_expected(list.token, "the family's ops in parentheses");
    std::set<OpId> members;
    for (const Syntax& item : list.items) members.insert(reader_.op(item.token, false));
    language_.add_family(std::string(name.text),
                         [members = std::move(members)](OpId op) { return members.contains(op); });
  }

  // analysis NAME TYPE JOIN
  void declare_analysis() {
    const Token name = word("the analysis's name");
    const Token type = word("'int' or 'bool'");
    rewrite::declare_analysis(reader_, name, type, word("how two values are joined"));
  }

  // case NAME: PATTERN CLAUSES => EXPRESSION
  void add_case() {
    DeclaredAnalysis& analysis = analysis_named(reader_, label("the analysis's name"));
    const Syntax pattern = reader_.read();
    Query query = build_query(reader_, {&pattern, 1});
    const std::vector<ClauseSyntax> conditions = clauses();
    reader_.expect("=>");
    const Syntax value = reader_.read();
    auto action = build_action(reader_, query, conditions, {&value, 1}, analysis.type);
    rewrite::add_case(reader_, pattern, analysis, {std::move(query), std::move(action)});
  }

  // fold NAME, or prune NAME
  void fold(const Token& keyword) {
    const Token name = word("the analysis's name");
    DeclaredAnalysis& analysis = analysis_named(reader_, name);
    if (analysis.join != DeclaredAnalysis::Join::Same) {
      reader_.fail(name, "only an analysis whose values are joined by 'same' can be folded");
    }
    analysis.folds = true;
    analysis.prunes |= keyword.is_word("prune");
  }

  /// A word with a colon after it, without that.
  Token label(std::string_view what) {
    Token token = word(what);
    if (token.text.size() > 1 && token.text.ends_with(':')) {
      token.text.remove_suffix(1);
    } else if (!reader_.accept(":")) {
      reader_.fail_expected(reader_.peek(), fmt::format("':' after {}", what));
    }
    return token;
  }

  std::string rule_name() {
    const Token name = label("the rule's name");
    if (!names_.insert(name.text).second) {
      reader_.fail(name, fmt::format("there is already a rule named '{}'", name.text));
    }
    return std::string(name.text);
  }

  /// TERM, or A == B and C == D ...
  std::vector<Syntax> sides() {
    std::vector<Syntax> all{reader_.read()};
    if (!reader_.accept("==")) return all;
    for (all.push_back(reader_.read()); reader_.accept("and"); all.push_back(reader_.read())) {
      all.push_back(reader_.read());
      reader_.expect("==");
    }
    return all;
  }

  std::vector<ClauseSyntax> clauses() {
    std::vector<ClauseSyntax> all;
    while (true) {
      if (reader_.accept("if")) {
        all.push_back({std::nullopt, reader_.read()});
      } else if (reader_.accept("let")) {
        const Token variable = reader_.take();
        if (variable.kind != Token::Kind::Variable) reader_.fail_expected(variable, "a variable");
        reader_.expect("=");
        all.push_back({variable, reader_.read()});
      } else {
        return all;
      }
    }
  }

  void rule(const Token& keyword) {
    Rule rule{.name = rule_name(), .place = reader_.source().place(keyword.offset)};
    rule.offset = keyword.offset;
    const std::vector<Syntax> patterns = read_patterns(reader_);
    rule.left = build_query(reader_, patterns);
    const std::vector<ClauseSyntax> conditions = clauses();
    const Token arrow = reader_.take();
    if (!arrow.is_word("=>") && !arrow.is_word("<=>")) {
      reader_.fail_expected(arrow, "'=>', '<=>', 'if' or 'let'");
    }
    if (arrow.is_word("<=>") && patterns.size() > 1) {
      reader_.fail(arrow, "a rule with several patterns goes one way", "write =>");
    }
    const std::vector<Syntax> right = arrow.is_word("=>") ? sides() : std::vector{reader_.read()};
    if (reader_.peek().is_word("if") || reader_.peek().is_word("let")) {
      reader_.fail(reader_.peek(), "a clause goes before the arrow");
    }
    rule.text =
        reader_.source().text().substr(keyword.offset, reader_.end_of_taken() - keyword.offset);
    rule.action = build_action(reader_, rule.left, conditions, right);
    rules_.push_back(rule);
    if (arrow.is_word("<=>")) {
      rule.reversed = true;
      rule.left = build_query(reader_, right);
      rule.action = build_action(reader_, rule.left, conditions, patterns);
      rules_.push_back(std::move(rule));
    }
  }

  Language& language_;
  Reader reader_;
  std::vector<Rule> rules_;
  std::set<std::string_view> names_;
};

}  // namespace

std::vector<Rule> parse_rules(Language& language, const Source& source) {
  return FileParser(language, source).parse();
}

Rule make_rule(Language& language, std::string name, std::string_view pattern, Callback callback) {
  if (!callback) throw UsageError(fmt::format("rule '{}' has no callback", name));
  const Source source(fmt::format("<rule {}>", name), pattern);
  Rule rule{.place = source.place(0),
            .text = fmt::format("rule {}: {} => <callback>", name, pattern),
            .left = parse_query(language, source)};
  rule.name = std::move(name);
  rule.action = std::make_shared<Action>(Action{.language = &language,
                                                .variable_count = rule.left.variables.size(),
                                                .callback = std::move(callback)});
  return rule;
}

}  // namespace untwist::rewrite
