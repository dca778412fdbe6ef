// Propositional logic, with nothing but a rule file.
#include "prover.hpp"

namespace untwist::rewrite {
namespace {

const char* const kLogic = R"(
  op & 2  op | 2  op ~ 1  op -> 2

  analysis truth bool same
  case truth: true => true
  case truth: false => false
  case truth: (& ?a ?b) => (and (truth ?a) (truth ?b))
  case truth: (| ?a ?b) => (or (truth ?a) (truth ?b))
  case truth: (~ ?a) => (not (truth ?a))
  case truth: (-> ?a ?b) => (or (not (truth ?a)) (truth ?b))
  fold truth

  rule implies: (-> ?a ?b) <=> (| (~ ?a) ?b)
  rule twice:   ?a@(?f ?xs...) => (~ (~ ?a))
  rule swap-or: (| ?a ?b) => (| ?b ?a)
)";

// The second pattern makes it sound: the conclusion follows only from a premise that is true.
const char* const kCases = R"(
  rule swap-and: (& ?a ?b) => (& ?b ?a)
  rule by-cases: ?p@(& (-> ?a ?b) (-> (~ ?a) ?c)) and ?p@true => (| ?b ?c)
)";

/// The start is assumed to be true.
void prove(const std::string& rules, Problem problem) {
  Language language;
  std::vector<Rule> parsed = parse_rules(language, {"rules", rules});
  EGraph graph;
  Analyses analyses(language, graph);
  const auto both = add_terms(graph, language, {"premise", problem.start + " true"});
  graph.merge(both[0], both[1]);
  problem.limits = {.nodes = 5000, .iterations = 20};
  attempt(problem, language, graph, std::move(parsed));
}

TEST_CASE("egg's prop: the contrapositive") {
  prove(kLogic,
        {"(-> x y)",
         {"(| (~ x) y)", "(| (~ x) (~ (~ y)))", "(| (~ (~ y)) (~ x))", "(-> (~ y) (~ x))"}});
}

TEST_CASE("egg's prop: a chain of implications") {
  prove(std::string(kLogic) + kCases,
        {"(& (-> x y) (-> y z))",
         {"(& (-> (~ y) (~ x)) (-> y z))", "(& (-> y z) (-> (~ y) (~ x)))", "(| z (~ x))",
          "(| (~ x) z)", "(-> x z)"}});
}

TEST_CASE("egg's prop: constants fold with no rule") {
  Language language;
  parse_rules(language, {"rules", kLogic});
  EGraph graph;
  Analyses analyses(language, graph);
  const ClassId root = add_term(graph, language, {"term", "(| (& false true) (& true false))"});
  graph.rebuild();
  CHECK(print_term(graph, language, root) == "false");
}

}  // namespace
}  // namespace untwist::rewrite
