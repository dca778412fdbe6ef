#include "engine/rewrite/analysis_parser.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/rewrite/action.hpp"

namespace untwist::rewrite {
namespace {

DeclaredAnalysis::Join read_join(const Reader& reader, const Token& word, bool of_ints) {
  using enum DeclaredAnalysis::Join;
  if (word.is_word("same")) return Same;
  if (word.is_word(of_ints ? "min" : "and")) return Least;
  if (word.is_word(of_ints ? "max" : "or")) return Greatest;
  reader.fail_expected(word, of_ints ? "'same', 'min' or 'max'" : "'same', 'and' or 'or'");
}

/// A case runs while the graph is making a node, so it cannot make another.
void refuse_terms(const Reader& reader, const Expression& e) {
  if (e.form == Expression::Form::Build || e.form == Expression::Form::LeafOfInt) {
    reader.source().fail(e.begin, "a case cannot build a term", "a rule can");
  }
  for (const Expression& argument : e.arguments) refuse_terms(reader, argument);
}

}  // namespace

void declare_analysis(const Reader& reader, const Token& name, const Token& type,
                      const Token& join) {
  Language& language = reader.language();
  const std::string own(name.text);
  if (!language.allows_any_leaf() || language.notation() != nullptr) {
    reader.fail(name, "an analysis is for a language of your own", "declare its ops first");
  }
  for (const std::string& each : {own, "has-" + own}) {
    if (language.find_function(each) != nullptr || language.find_op(each)) {
      reader.fail(name, fmt::format("'{}' is already an op or a function", each));
    }
  }
  if (!type.is_word("int") && !type.is_word("bool")) reader.fail_expected(type, "'int' or 'bool'");
  const Type values = type.is_word("int") ? kIntType : kBoolType;
  const auto read = [own, k = language.analyses().size()](EGraph& graph, Arguments a) {
    const auto* analyses = dynamic_cast<const Analyses*>(graph.analysis());
    if (analyses == nullptr) {
      throw UsageError(fmt::format("a rule reads '{}', but the e-graph has no Analyses", own));
    }
    return analyses->value(k, a[0].as_class());
  };
  language.analyses().push_back(std::make_shared<DeclaredAnalysis>(
      DeclaredAnalysis{own, values, read_join(reader, join, values == kIntType)}));
  language.add_function({own, {kClassType}, values, read});
  language.add_function({"has-" + own, {kClassType}, kBoolType, [read](EGraph& graph, Arguments a) {
                           return Value::boolean(read(graph, a).has_value());
                         }});
}

DeclaredAnalysis& analysis_named(const Reader& reader, const Token& name) {
  std::vector<std::string> known;
  for (const auto& analysis : reader.language().analyses()) {
    if (analysis->name == name.text) return *analysis;
    known.push_back(analysis->name);
  }
  reader.fail(name, fmt::format("unknown analysis '{}'", name.text), suggest(name.text, known));
}

void add_case(const Reader& reader, const Syntax& pattern, DeclaredAnalysis& analysis,
              DeclaredAnalysis::Case added) {
  const Pattern& node = added.query.pattern;
  if (pattern.binder) reader.fail(*pattern.binder, "a case cannot read its own class");
  for (std::size_t k = 0; k < node.children.size(); ++k) {
    const Pattern& child = node.children[k];
    if (child.form == Pattern::Form::Node ||
        std::ranges::count(node.children, child.variable, &Pattern::variable) > 1 ||
        (child.form == Pattern::Form::Run &&
         std::ranges::count(node.children, child.form, &Pattern::form) > 1)) {
      reader.fail(pattern.items[k + 1].token,
                  "the operands of a case are distinct variables, with at most one run",
                  "ask an analysis about them");
    }
  }
  for (const Clause& clause : added.action->clauses) refuse_terms(reader, clause.value);
  refuse_terms(reader, added.action->right);
  analysis.cases.push_back(std::move(added));
}

}  // namespace untwist::rewrite
