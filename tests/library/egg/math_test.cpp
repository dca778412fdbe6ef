// Algebra and calculus, with constants folded and pruned by an analysis in C++.
#include <array>
#include <charconv>
#include <optional>

#include "prover.hpp"

namespace untwist::rewrite {
namespace {

const char* const kMathOps = R"(
  op + 2  op - 2  op * 2  op / 2  op pow 2  op d 2  op i 2
  op ln 1  op sqrt 1  op sin 1  op cos 1
)";

const char* const kSumRules = R"(
  rule swap-sum:    (+ ?a ?b) => (+ ?b ?a)
  rule regroup-sum: (+ ?a (+ ?b ?c)) => (+ (+ ?a ?b) ?c)
)";

const char* const kMathRules = R"(
  rule swap-product:    (* ?a ?b) => (* ?b ?a)
  rule regroup-product: (* ?a (* ?b ?c)) => (* (* ?a ?b) ?c)
  rule minus:     (- ?a ?b) => (+ ?a (* -1 ?b))
  rule over:      (/ ?a ?b) if (not (zero ?b)) => (* ?a (pow ?b -1))
  rule plus-0:    (+ ?a 0) => ?a
  rule times-0:   (* ?a 0) => 0
  rule times-1:   (* ?a 1) => ?a
  rule gain-0:    ?a@(?f ?xs...) => (+ ?a 0)
  rule gain-1:    ?a@(?f ?xs...) => (* ?a 1)
  rule minus-own: (- ?a ?a) => 0
  rule over-own:  (/ ?a ?a) if (not (zero ?a)) => 1
  rule expand:    (* ?a (+ ?b ?c)) <=> (+ (* ?a ?b) (* ?a ?c))

  rule powers:   (* (pow ?a ?b) (pow ?a ?c)) => (pow ?a (+ ?b ?c))
  rule power-0:  (pow ?a 0) if (not (zero ?a)) => 1
  rule power-1:  (pow ?a 1) => ?a
  rule square:   (pow ?a 2) => (* ?a ?a)
  rule inverse:  (pow ?a -1) if (not (zero ?a)) => (/ 1 ?a)
  rule undo:     (* ?a (/ 1 ?a)) if (not (zero ?a)) => 1

  rule d-own:     (d ?x ?x) if (symbol ?x) => 1
  rule d-other:   (d ?x ?c) if (and (symbol ?x) (!= ?c ?x) (or (known ?c) (symbol ?c))) => 0
  rule d-sum:     (d ?x (+ ?a ?b)) => (+ (d ?x ?a) (d ?x ?b))
  rule d-product: (d ?x (* ?a ?b)) => (+ (* ?a (d ?x ?b)) (* ?b (d ?x ?a)))
  rule d-sin:     (d ?x (sin ?x)) => (cos ?x)
  rule d-cos:     (d ?x (cos ?x)) => (* -1 (sin ?x))
  rule d-ln:      (d ?x (ln ?x)) if (not (zero ?x)) => (/ 1 ?x)
  rule d-pow:     (d ?x (pow ?f ?g)) if (not (or (zero ?f) (zero ?g)))
                  => (* (pow ?f ?g) (+ (* (d ?x ?f) (/ ?g ?f)) (* (d ?x ?g) (ln ?f))))

  rule i-1:     (i 1 ?x) => ?x
  rule i-pow:   (i (pow ?x ?c) ?x) if (known ?c) => (/ (pow ?x (+ ?c 1)) (+ ?c 1))
  rule i-cos:   (i (cos ?x) ?x) => (sin ?x)
  rule i-sin:   (i (sin ?x) ?x) => (* -1 (cos ?x))
  rule i-sum:   (i (+ ?f ?g) ?x) => (+ (i ?f ?x) (i ?g ?x))
  rule i-minus: (i (- ?f ?g) ?x) => (- (i ?f ?x) (i ?g ?x))
  rule i-parts: (i (* ?a ?b) ?x) => (- (* ?a (i ?b ?x)) (i (* (d ?x ?a) (i ?b ?x)) ?x))
)";

/// A number is a leaf that is named after it.
class Math final : egraph::Analysis {
 public:
  Math() {
    parse_rules(language, {"ops", kMathOps});
    const auto ask = [&](const char* name, auto holds) {
      language.add_function({name, {kClassType}, kBoolType, [this, holds](EGraph&, Arguments a) {
                               return Value::boolean(holds(facts_[index(a[0].as_class())]));
                             }});
    };
    ask("known", [](const Facts& facts) { return facts.number.has_value(); });
    ask("zero", [](const Facts& facts) { return facts.number == 0.0; });
    ask("symbol", [](const Facts& facts) { return facts.is_symbol; });
  }

  std::vector<Rule> rules() {
    return parse_rules(language, {"rules", std::string(kSumRules) + kMathRules});
  }

  Language language;
  EGraph graph{this};

 private:
  struct Facts {
    std::optional<double> number;
    bool is_symbol = false;
  };

  std::optional<double> number_of(NodeId node) const {
    const std::string& op = language.op(graph.op(node)).name;
    const auto operands = graph.children(node);
    if (operands.empty()) {
      double number = 0;
      const bool is_number =
          std::from_chars(op.data(), op.data() + op.size(), number).ptr != op.data();
      return is_number ? std::optional(number) : std::nullopt;
    }
    const auto a = facts_[index(graph.find(operands.front()))].number;
    const auto b = facts_[index(graph.find(operands.back()))].number;
    if (!a || !b) return {};
    if (op == "+") return *a + *b;
    if (op == "-") return *a - *b;
    if (op == "*") return *a * *b;
    return op == "/" && *b != 0 ? std::optional(*a / *b) : std::nullopt;
  }

  void make(const EGraph&, NodeId node, ClassId) override {
    const auto number = number_of(node);
    facts_.push_back({number, !number && graph.children(node).empty()});
  }

  Merged merge(const EGraph&, ClassId into, ClassId from) override {
    const Facts a = facts_[index(into)];
    const Facts b = facts_[index(from)];
    facts_[index(into)] = {a.number ? a.number : b.number, a.is_symbol || b.is_symbol};
    const auto adds = [](const Facts& more, const Facts& less) {
      return (more.number && !less.number) || (more.is_symbol && !less.is_symbol);
    };
    return {adds(b, a), adds(a, b)};
  }

  bool update(const EGraph&, NodeId node, ClassId owner) override {
    std::optional<double>& number = facts_[index(owner)].number;
    return !number && (number = number_of(node)).has_value();
  }

  void modify(EGraph&, ClassId id) override {
    const auto number = facts_[index(id)].number;
    if (!number) return;
    std::array<char, 32> text{};
    const std::string name(
        text.data(), std::to_chars(text.data(), text.data() + text.size(), *number + 0.0).ptr);
    graph.merge(id, add_term(graph, language, {"number", name}));
    for (const NodeId node : graph.nodes(id)) {
      if (!graph.children(node).empty()) graph.subsume(node);
    }
  }

  std::vector<Facts> facts_;
};

TEST_CASE("egg's math: simplifying, differentiating and integrating") {
  const std::vector<Problem> problems{
      {"(+ x y)", {"(/ x y)"}, false},
      {"(+ x (+ x (+ x x)))", {"(* 4 x)"}},
      {"(* (pow 2 x) (pow 2 y))", {"(pow 2 (+ x y))"}},
      {"(+ 1 (- a (* (- 2 1) a)))", {"1"}},
      {"(/ 1 (- (/ (+ 1 (sqrt five)) 2) (/ (- 1 (sqrt five)) 2)))",
       {"(/ 1 (sqrt five))"},
       true,
       {.nodes = 75'000, .iterations = 30}},
      {"(* (+ x 3) (+ x 1))", {"(+ (+ (* x x) (* 4 x)) 3)"}},
      {"(d x x)", {"1"}},
      {"(d x y)", {"0"}},
      {"(d x (+ 1 (* 2 x)))", {"2"}},
      {"(d x (+ 1 (* y x)))", {"y"}},
      {"(d x (ln x))", {"(/ 1 x)"}},
      {"(d x (pow x 3))", {"(* 3 (pow x 2))"}},
      {"(i 1 x)", {"x"}},
      {"(i (cos x) x)", {"(sin x)"}},
      {"(i (pow x 1) x)", {"(/ (pow x 2) 2)"}},
      {"(i (* x (cos x)) x)", {"(+ (* x (sin x)) (cos x))"}},
      {"(i (* (cos x) x) x)", {"(+ (* x (sin x)) (cos x))"}},
      {"(i (ln x) x)", {"(- (* x (ln x)) x)"}},
  };
  for (const Problem& problem : problems) {
    Math math;
    attempt(problem, math.language, math.graph, math.rules());
  }
}

TEST_CASE("egg's math: the harder power, whose answer is in the graph from the start") {
  const std::string answer = "(* x (- (* 3 x) 14))";
  Math math;
  add_term(math.graph, math.language, {"answer", answer});
  attempt(
      {"(d x (- (pow x 3) (* 7 (pow x 2))))", {answer}, true, {.nodes = 100'000, .iterations = 60}},
      math.language, math.graph, math.rules());
}

TEST_CASE("egg's math: a sum of seven terms has 127 classes") {
  Language language;
  Runner runner(parse_rules(language, {"rules", std::string(kMathOps) + kSumRules}));
  EGraph graph;
  const ClassId up = add_term(graph, language, {"up", "(+ 1 (+ 2 (+ 3 (+ 4 (+ 5 (+ 6 7))))))"});
  runner.run(graph, {.limits = {.nodes = 10'000, .iterations = 7}});
  CHECK(graph.class_count() == 127);
  CHECK(add_term(graph, language, {"down", "(+ 7 (+ 6 (+ 5 (+ 4 (+ 3 (+ 2 1))))))"}) ==
        graph.find(up));
}

TEST_CASE("egg's math: pruning lets a product by 1 saturate") {
  Math math;
  add_term(math.graph, math.language, {"term", "(* x 1)"});
  const RunOptions options{.limits = {.iterations = 3}, .back_off = BackOff{}};
  CHECK(Runner(math.rules()).run(math.graph, options).stop == Stop::Saturated);
}

}  // namespace
}  // namespace untwist::rewrite
