// A lambda calculus with explicit substitution. Constants are analyses of the rule file's, and free
// variables are one in C++.
#include <set>

#include "prover.hpp"

namespace untwist::rewrite {
namespace {

const char* const kLambdaOps = R"(
  op var 1  op + 2  op = 2  op app 2  op lam 2  op fix 2  op let 3  op if 3

  analysis num int same
  case num: ?n:number => (value ?n)
  case num: (+ ?a ?b) => (+ (num ?a) (num ?b))
  fold num

  analysis truth bool same
  case truth: true => true
  case truth: false => false
  case truth: (= ?a ?b) => (= (num ?a) (num ?b))
  case truth: (= ?a ?b) => (= (truth ?a) (truth ?b))
  fold truth
)";

const char* const kLambdaRules = R"(
  rule then:    (if true ?a ?b) => ?a
  rule else:    (if false ?a ?b) => ?b
  rule either:  (if (= (var ?x) ?e) ?a ?b) if (= (let ?x ?e ?a) (let ?x ?e ?b)) => ?b
  rule swap:    (+ ?a ?b) => (+ ?b ?a)
  rule regroup: (+ (+ ?a ?b) ?c) => (+ ?a (+ ?b ?c))
  rule mirror:  (= ?a ?b) => (= ?b ?a)
  rule unroll:  (fix ?v ?e) => (let ?v (fix ?v ?e) ?e)
  rule apply:   (app (lam ?v ?body) ?e) => (let ?v ?e ?body)

  rule into-app:   (let ?v ?e (app ?a ?b)) => (app (let ?v ?e ?a) (let ?v ?e ?b))
  rule into-sum:   (let ?v ?e (+ ?a ?b)) => (+ (let ?v ?e ?a) (let ?v ?e ?b))
  rule into-test:  (let ?v ?e (= ?a ?b)) => (= (let ?v ?e ?a) (let ?v ?e ?b))
  rule constant:   (let ?v ?e ?c) if (or (has-num ?c) (has-truth ?c)) => ?c
  rule into-if:    (let ?v ?e (if ?c ?a ?b)) => (if (let ?v ?e ?c) (let ?v ?e ?a) (let ?v ?e ?b))
  rule own:        (let ?v ?e (var ?v)) => ?e
  rule other:      (let ?v ?e (var ?w)) if (!= ?v ?w) => (var ?w)
  rule shadowed:   (let ?v ?e (lam ?v ?body)) => (lam ?v ?body)
  rule into-lam:   (let ?v ?e (lam ?w ?body)) if (!= ?v ?w) if (not (free ?w ?e))
                   => (lam ?w (let ?v ?e ?body))
  rule rename:     ?all@(let ?v ?e (lam ?w ?body)) if (!= ?v ?w) if (free ?w ?e)
                   let ?new = (fresh ?all)
                   => (lam ?new (let ?v ?e (let ?w (var ?new) ?body)))
)";

class FreeVariables final : public Analyses {
 public:
  FreeVariables(Language& language, EGraph& graph)
      : Analyses(language, graph), language_(language) {
    language.add_function(
        {"free", {kClassType, kClassType}, kBoolType, [this](EGraph&, Arguments a) {
           return Value::boolean(free_[index(a[1].as_class())].contains(a[0].as_class()));
         }});
    language.add_function(
        {"fresh", {kClassType}, kClassType, [&language](EGraph& own, Arguments a) {
           const std::string name = "_" + std::to_string(index(a[0].as_class()));
           return Value(add_term(own, language, {"name", name}));
         }});
  }

 private:
  using Names = std::set<ClassId>;

  Names free_in(const EGraph& graph, NodeId node) const {
    const std::string& op = language_.op(graph.op(node)).name;
    const auto operands = graph.children(node);
    if (op == "var") return {operands[0]};
    const bool binds = op == "let" || op == "lam" || op == "fix";
    Names all;
    for (std::size_t k = 0; k < operands.size(); ++k) {
      Names own = free_[index(graph.find(operands[k]))];
      if (binds && k + 1 == operands.size()) own.erase(operands[0]);
      all.merge(own);
    }
    return all;
  }

  /// A variable is free in a class only if it is free in each of its terms.
  bool narrow(ClassId id, const Names& other) {
    return std::erase_if(free_[index(id)], [&](ClassId name) { return !other.contains(name); }) > 0;
  }

  void make(const EGraph& graph, NodeId node, ClassId fresh) override {
    Analyses::make(graph, node, fresh);
    free_.push_back(free_in(graph, node));
  }
  Merged merge(const EGraph& graph, ClassId into, ClassId from) override {
    Merged merged = Analyses::merge(graph, into, from);
    merged.into_changed |= narrow(into, free_[index(from)]);
    merged.from_changed |= free_[index(into)] != free_[index(from)];
    return merged;
  }
  bool update(const EGraph& graph, NodeId node, ClassId owner) override {
    const bool changed = Analyses::update(graph, node, owner);
    return narrow(owner, free_in(graph, node)) || changed;
  }

  const Language& language_;
  std::vector<Names> free_;
};

TEST_CASE("egg's lambda calculus") {
  const auto with_compose = [](const std::string& body) {
    return "(let compose (lam f (lam g (lam x (app (var f) (app (var g) (var x))))))" + body + ")";
  };
  const auto with_add1 = [](const std::string& body) {
    return "(let add1 (lam y (+ (var y) 1)) " + body + ")";
  };
  const auto composed = [](int times) {
    std::string term = "(var add1)";
    while (times-- > 0) term = "(app (app (var compose) (var add1)) " + term + ")";
    return term;
  };
  const std::string repeat = R"(
    (fix repeat (lam fun (lam n
      (if (= (var n) 0)
          (lam i (var i))
          (app (app (var compose) (var fun)) (app (app (var repeat) (var fun)) (+ (var n) -1))))))))";
  const std::string fibonacci = R"(
    (fix fib (lam n
      (if (= (var n) 0) 0
      (if (= (var n) 1) 1
          (+ (app (var fib) (+ (var n) -1)) (app (var fib) (+ (var n) -2))))))))";
  const std::vector<Problem> problems{
      {"(lam x (+ 4 (app (lam y (var y)) 4)))", {"(lam x 8)"}},
      {"(if (= (var a) (var b)) (+ (var a) (var a)) (+ (var a) (var b)))", {"(+ (var a) (var b))"}},
      {"(let x 0 (let y 1 (+ (var x) (var y))))", {"1"}},
      {"(let x 1 (lam x (var x)))", {"(lam x 1)"}, false},
      {"(let y (+ (var x) (var x)) (lam x (var y)))", {"(lam x (+ (var x) (var x)))"}, false},
      {"(let five 5 (let add-five (lam x (+ (var x) (var five))) (let five 6 (app (var add-five) "
       "1))))",
       {"7"},
       false},
      {with_compose(with_add1(composed(1))),
       {"(lam ?x (+ 1 (app (lam ?y (+ 1 (var ?y))) (var ?x))))", "(lam ?x (+ (var ?x) 2))"}},
      {"(if (= 1 1) 7 9)", {"7"}},
      {with_compose(with_add1(composed(6))), {"(lam ?x (+ (var ?x) 7))"}},
      {with_compose("(let repeat " + repeat + with_add1("(app (app (var repeat) (var add1)) 2)") +
                    ")"),
       {"(lam ?x (+ (var ?x) 2))"},
       true,
       {.nodes = 150'000, .iterations = 60}},
      {"(let zeroone (lam x (if (= (var x) 0) 0 1)) (+ (app (var zeroone) 0) (app (var zeroone) "
       "10)))",
       {"1"}},
      {"(let fib " + fibonacci + " (app (var fib) 4))",
       {"3"},
       true,
       {.nodes = 50'000, .iterations = 60}},
  };
  for (const Problem& problem : problems) {
    Language language;
    parse_rules(language, {"ops", kLambdaOps});
    EGraph graph;
    FreeVariables analysis(language, graph);
    attempt(problem, language, graph, parse_rules(language, {"rules", kLambdaRules}));
  }
}

}  // namespace
}  // namespace untwist::rewrite
