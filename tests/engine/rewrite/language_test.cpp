// What rules and terms mean, and what is said when they are wrong.
#include "tests/engine/rewrite/fixture.hpp"

namespace untwist::rewrite {
namespace {

using doctest::Contains;

TEST_CASE_FIXTURE(PermuteWorld, "permutes compose, cancel and commute") {
  const std::vector<Rule> all = rules(kPermuteRules);
  CHECK(reaches(all, "(permute (permute x [1 2 0]) [0 2 1])", "(permute x [1 0 2])"));
  CHECK(reaches(all, "(permute (Relu (permute x [1 2 0])) [2 0 1])", "(Relu x)"));
  CHECK(reaches(all, "(Sum a (permute b [1 0]) (permute c [1 0]))",
                "(permute (Sum (permute a [1 0]) b c) [1 0])"));
  CHECK(reaches(all, "(permute (Sum a b) [1 0])", "(Sum (permute a [1 0]) (permute b [1 0]))"));
  CHECK_FALSE(reaches(all, "(permute (Wall (permute x [1 0])) [1 0])", "(Wall x)"));

  language.add_op({"Selu", 1, 1});  // joins the family after the rules were parsed
  CHECK(reaches(all, "(permute (Selu (permute x [1 0])) [1 0])", "(Selu x)"));
}

TEST_CASE_FIXTURE(PermuteWorld, "a head on the right is a variable or a call") {
  for (const std::string head : {"?f", "(operator-of ?f)"}) {
    const auto fold = rules("rule fold: (permute (?f:crossable (permute ?x ?s)) ?e) => (permute (" +
                            head + " ?x) (compose ?s ?e))");
    CHECK(reaches(fold, "(permute (Relu (permute x [1 2 0])) [0 2 1])",
                  "(permute (Relu x) [1 0 2])"));
  }
}

TEST_CASE_FIXTURE(PermuteWorld, "a bare op matches attribute 0 only, and a head variable any") {
  const ClassId x = add("x");
  const NodeId marked = graph.add({*language.find_op("Relu"), AttrId{7}}, {x}).node;
  add("(Relu (permute x [1 0]))");
  CHECK(count("(Relu ?x)") == 1);
  CHECK(count("(?f:Relu ?x)") == 2);
  CHECK(count("(permute ?x [1 0])") == 1);
  CHECK(count("(permute ?x [0 1])") == 0);
  CHECK(print_node(graph, language, marked) == "(Relu#7 c0)");
}

TEST_CASE_FIXTURE(PermuteWorld, "a rule shows its name, place, text and pattern") {
  const Rule rule = rules(kPermuteRules)[2];
  CHECK(rule.name == "invert");
  CHECK(rule.place == "test.rules:5:1");
  CHECK(rule.text.starts_with("rule invert:"));
  CHECK(rule.text.ends_with("(inverse ?p))"));
  CHECK(rule.left.pattern.op == language.find_op("permute"));
  CHECK(rule.left.variables[rule.left.pattern.variable].name == "y");
  CHECK(rule.left.variables[rule.left.pattern.attribute_variable].name == "p");
  CHECK(rules("").empty());
  CHECK(rules("# nothing\n").empty());
}

TEST_CASE_FIXTURE(World, "a file declares a language of its own, and computes") {
  const auto all = rules(R"(
    op + 2
    op / 2
    op list 0..
    op length 1
    op zip 2
    op sign 1
    family arithmetic (+ /)
    rule add: (+ ?a:number ?b:number) let ?n = (+ (value ?a) (value ?b)) => ?n
    rule divide: (/ ?a:number ?b:number)
      if (= 0 (% (value ?a) (value ?b))) let ?n = (/ (value ?a) (value ?b)) => ?n
    rule same: (/ ?a ?b) if (and (= ?a ?b) (!= ?a 0)) => 1
    rule comm: (+ ?a ?b) <=> (+ ?b ?a)
    rule length: (length (list ?xs...)) => (count ?xs...)
    rule zip: (zip (list ?xs...) (list ?ys...)) => (list (zip ?xs (+ ?ys $i))...)
    rule sign: (sign ?a:number) if (or (> (value ?a) 0) (< (/ 1 0) 0)) => plus
  )");
  CHECK(reaches(all, "(/ (+ 4 (+ -1 9)) 4)", "3"));
  CHECK_FALSE(reaches(all, "(/ 7 2)", "3"));
  CHECK_FALSE(reaches(all, "(/ 0 0)", "1"));
  CHECK_FALSE(reaches(all, "(+ 9223372036854775807 1)", "-9223372036854775808"));
  CHECK(reaches(all, "(/ (+ x y) (+ y x))", "1"));
  CHECK(reaches(all, "(length (list a b c d))", "4"));
  CHECK(reaches(all, "(length (list))", "0"));
  CHECK(reaches(all, "(zip (list a b) (list 5 5))", "(list (zip a 5) (zip b 6))"));
  CHECK_FALSE(reaches(all, "(zip (list a b) (list 5))", "(list (zip a 5))"));
  CHECK(reaches(all, "(sign 3)", "plus"));
  CHECK_FALSE(reaches(all, "(sign -3)", "plus"));
  add("(+ (/ a b) (/ (/ a b) c))");
  CHECK(count("(?f:arithmetic ?_ ?_)") == 3);
  CHECK(count("(?f (?f ?_...) ?_)") == 1);
}

TEST_CASE_FIXTURE(World, "an open language declares whatever is used") {
  const auto all = rules("open rule de-morgan: (not (and ?a ?b)) <=> (or (not ?a) (not ?b))");
  CHECK(reaches(all, "(if (or (not p) (not q)) 1 2)", "(if (not (and p q)) 1 2)"));
}

TEST_CASE_FIXTURE(World, "a callback sees the match, and a function its typed arguments") {
  rules("op f 1.. op g 1");
  const Rule last = make_rule(language, "last", "(f ?_ ?rest...)", [](EGraph& g, const Match& m) {
    const Run rest = m.run("rest");
    CHECK_THROWS_AS(m["other"], UsageError);
    if (rest.count == 0) return std::optional<ClassId>();
    return std::optional(g.children(rest.node)[rest.first + rest.count - 1]);
  });
  CHECK(reaches({last}, "(f a b c)", "c"));
  CHECK_FALSE(reaches({last}, "(f a)", "a"));

  language.add_function(
      {"is-named", {kNodeType, kStringType}, kBoolType, [&](EGraph& g, Arguments a) {
         return Value::boolean(language.op(g.op(a[0].as_node())).name == a[1].as_string());
       }});
  const auto named = rules(R"(rule named: (g (?leaf)) if (is-named ?leaf "a") => ?leaf)");
  CHECK(reaches(named, "(g a)", "a"));
  CHECK_FALSE(reaches(named, "(g b)", "b"));

  language.add_function(
      {"liar", {}, kClassType, [](EGraph&, Arguments) { return Value::integer(1); }});
  CHECK_THROWS_AS(Runner(rules("rule lie: (g ?x) => (liar)")).run(graph), UsageError);
}

TEST_CASE_FIXTURE(PermuteWorld, "a diagnostic has a place, a caret and a suggestion") {
  CHECK(input_error([&] { rules("\nrule r: (Rleu ?x) => ?x"); }) ==
        "test.rules:2:10: unknown op 'Rleu'\n"
        "  rule r: (Rleu ?x) => ?x\n"
        "           ^ did you mean 'Relu'?");
  const std::vector<std::pair<std::string, const char*>> cases{
      {"untwist-rules 2", "unknown version '2'"},
      {"rul r: (Relu ?x) => ?x", "did you mean 'rule'?"},
      {"rule r (Relu ?x) => ?x", "expected ':'"},
      {"rule r: (Relu ?x) -> ?x", "expected '=>'"},
      {"rule r: (Relu ?x => ?x", "never closed"},
      {"rule r: (Relu ?x) =>", "expected a term, found the end"},
      {"rule r: (Relu ?x) => ?x if true", "before the arrow"},
      {"rule r: (Relu ?x) => ?x rule r: (Wall ?x) => ?x", "already a rule named 'r'"},
      {"rule r: (Relu ?input) => ?inptu", "did you mean '?input'?"},
      {"rule r: (Sum ?x ?y) <=> (Relu ?x)", "unbound variable '?y'"},
      {"rule r: (Relu ?x) <=> ?x", "needs an op at its root"},
      {"rule r: (Relu ?x ?y) => ?x", "'Relu' takes 1 operand, but has 2"},
      {"rule r: (Relu ?x) => (Sum)", "takes at least 1 operand, but has 0"},
      {"rule r: (permute ?x) => ?x", "its last argument is its permutation"},
      {"rule r: (permute ?xs...) => x", "needs its permutation"},
      {"rule r: (permute ?x 3) => ?x", "no valid permutation"},
      {"rule r: (permute ?x [1 a]) => ?x", "expected an integer, found 'a'"},
      {"rule r: (permute ?x [1 0) => ?x", "bracket is never closed"},
      {"rule r: (permute ?x \"a) => ?x", "string is never closed"},
      {"rule r: (permute ?x ?x) => ?x", "'?x' has type class here, but permutation before"},
      {"rule r: (?f:crosable ?x) => ?x", "did you mean 'crossable'?"},
      {"rule r: (crossable ?x) => ?x", "write ?f:crossable"},
      {"rule r: (permute ?x ?p) if (identiy ?p) => ?x", "did you mean 'identity'?"},
      {"rule r: (permute ?x ?p) if (identity ?p ?p) => ?x", "takes 1 argument, but has 2"},
      {"rule r: (permute ?x ?p) if (identity ?x) => ?x", "but type permutation is needed"},
      {"rule r: (permute ?x ?p) => ?p", "but type class is needed"},
      {"rule r: (Relu ?x) let ?x = 1 => ?x", "already bound"},
      {"rule r: (Relu ?x) => ?y@(Relu ?x)", "belongs in a pattern"},
      {"rule r: (Sum ?a... ?b...) => x", "need a pattern between them"},
      {"rule r: (Sum ?a... x ?b... x ?c...) => x", "at most two runs"},
      {"rule r: (Sum ?a... x ?a...) => x", "bound only once"},
      {"rule r: (Sum ?a...) => (Sum ?a)", "needs '...'"},
      {"rule r: (Sum ?a) => (Sum ?a...)", "no run here"},
      {"rule r: (Sum ?a...) => ?a...", "one value is needed"},
      {"rule r: (Sum ?a) if (= $i 0) => ?a", "only defined inside"},
      {"rule r: () => x", "empty list"},
      {"op Relu 2", "already declared"},
      {"op f two", "expected an arity"},
      {"rule r: " + std::string(100'000, '('), "nested more than 64 deep"},
  };
  for (const auto& wrong : cases) {
    const std::string message = input_error([&] { rules(wrong.first); });
    CHECK(message.c_str() == Contains(wrong.second));
    CHECK(message.starts_with("test.rules:1:"));
  }
}

TEST_CASE("a rule file cut off anywhere is read or refused") {
  std::size_t refused = 0;
  for (std::size_t size = 0; size < kPermuteRules.size(); ++size) {
    PermuteWorld world;
    if (input_error([&] { world.rules(kPermuteRules.substr(0, size)); }) != "no error") ++refused;
  }
  CHECK(refused > kPermuteRules.size() / 2);
}

TEST_CASE_FIXTURE(PermuteWorld, "terms are read and printed") {
  const std::string text = "(Sum (permute x [1 0]) -3 (Relu y))";
  CHECK(print(add(text)) == text);
  CHECK(print(add("let ?a = (Relu x) let ?b = (Sum ?a ?a) (Wall ?b)")) ==
        "(Wall (Sum (Relu x) (Relu x)))");
  CHECK(add_terms(graph, language, Source("t", "x (Relu x) y")).size() == 3);
  graph.merge(add("(Relu (Relu z))"), add("z"));
  CHECK(print(add("(Wall (Relu (Relu z)))")) == "(Wall z)");
  for (const char* wrong : {"", "x y", "(Relu x", ")", "(Relu)", "(permute x)", "?a", "(Nope x)",
                            "(permute (Relu x))", "(Sum [1])", "let ?a = x let ?a = y x"}) {
    CHECK(input_error([&] { add(wrong); }).starts_with("term:1:"));
  }

  std::string deep;
  for (int i = 0; i < 50'000; ++i) deep += "(Relu ";
  deep += "x" + std::string(50'000, ')');
  const ClassId root = add(deep);
  CHECK(print(root) == deep);
  CHECK(print_term(graph, language, root, {}, 10) == "(Relu (Relu ...");
}

}  // namespace
}  // namespace untwist::rewrite
