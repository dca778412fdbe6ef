//! The workloads in egg, with a language of fixed arities (its fastest kind) and no back-off.

use crate::{Outcome, cpu_time, permutation};
use egg::*;
use std::time::Duration;

define_language! {
    enum Algebra {
        "+" = Add([Id; 2]),
        "-" = Subtract([Id; 2]),
        "*" = Multiply([Id; 2]),
        "/" = Divide([Id; 2]),
        "pow" = Pow([Id; 2]),
        "diff" = Diff([Id; 2]),
        "int" = Int([Id; 2]),
        "exp" = Exp(Id),
        "ln" = Ln(Id),
        "sin" = Sin(Id),
        "cos" = Cos(Id),
        Leaf(Symbol),
    }
}

// egg has no attributes, so a number is a leaf. Those leaves are left out of the node count.
define_language! {
    enum Tensor {
        "input" = Input(Id),
        "permute" = Permute([Id; 2]),
        "map" = Map([Id; 2]),
        "zip" = Zip([Id; 3]),
        "wall" = Wall([Id; 3]),
        Number(u32),
    }
}

fn saturate<L: Language>(
    terms: &[RecExpr<L>],
    rules: &[Rewrite<L, ()>],
    iterations: usize,
) -> EGraph<L, ()> {
    let mut runner = Runner::default()
        .with_scheduler(SimpleScheduler)
        .with_iter_limit(iterations)
        .with_node_limit(usize::MAX)
        .with_time_limit(Duration::MAX);
    for term in terms {
        runner = runner.with_expr(term);
    }
    runner.run(rules).egraph
}

fn parse_rules(rules: &str) -> Vec<Rewrite<Algebra, ()>> {
    let parse_rule = |line: &str| {
        let (name, sides) = line.strip_prefix("rule ")?.split_once(':')?;
        let (left, right) = sides.split_once("=>")?;
        let pattern = |text: &str| text.trim().parse::<Pattern<Algebra>>().unwrap();
        Some(Rewrite::new(name, pattern(left), pattern(right)).unwrap())
    };
    rules.lines().filter_map(parse_rule).collect()
}

fn parse_terms(lines: &str) -> Vec<RecExpr<Algebra>> {
    lines.lines().map(|line| line.parse().unwrap()).collect()
}

/// Times only the extraction of the smallest trees, and counts their distinct nodes.
pub fn extract(rules: &str, terms: &str, iterations: usize) -> Outcome {
    let terms = parse_terms(terms);
    let graph = saturate(&terms, &parse_rules(rules), iterations);
    let start = cpu_time();
    let extractor = Extractor::new(&graph, AstSize);
    let mut chosen = EGraph::<Algebra, ()>::default();
    for term in &terms {
        chosen.add_expr(&extractor.find_best(graph.lookup_expr(term).unwrap()).1);
    }
    (chosen.total_size(), cpu_time() - start)
}

pub fn algebra(rules: &str, terms: &str, iterations: usize) -> Outcome {
    let rules = parse_rules(rules);
    let graphs: Vec<Vec<_>> = terms.split("\n\n").map(parse_terms).collect();
    let start = cpu_time();
    let count = |terms: &Vec<_>| saturate(terms, &rules, iterations).total_number_of_nodes();
    (graphs.iter().map(count).sum(), cpu_time() - start)
}

fn number(graph: &EGraph<Tensor, ()>, id: Id) -> i64 {
    match graph.id_to_node(id) {
        Tensor::Number(n) => *n as i64,
        other => panic!("{other} is no number"),
    }
}

/// Binds ?r to a function of ?p and ?q, then applies a pattern.
struct Computed {
    function: fn(i64, i64) -> i64,
    variables: [Var; 3],
    pattern: Pattern<Tensor>,
}

fn computed(function: fn(i64, i64) -> i64, pattern: &str) -> Computed {
    let variables = ["?p", "?q", "?r"].map(|name| name.parse().unwrap());
    Computed { function, variables, pattern: pattern.parse().unwrap() }
}

impl Applier<Tensor, ()> for Computed {
    fn apply_one(
        &self,
        graph: &mut EGraph<Tensor, ()>,
        class: Id,
        bound: &Subst,
        searched: Option<&PatternAst<Tensor>>,
        rule: Symbol,
    ) -> Vec<Id> {
        let [p, q, r] = self.variables;
        let value = |variable| bound.get(variable).map_or(0, |id| number(graph, *id));
        let result = (self.function)(value(p), value(q));
        let mut bound = bound.clone();
        bound.insert(r, graph.add(Tensor::Number(result as u32)));
        self.pattern.apply_one(graph, class, &bound, searched, rule)
    }
}

/// The rules of bench/engine/permute.rules.
fn permute_rules() -> Vec<Rewrite<Tensor, ()>> {
    let p: Var = "?p".parse().unwrap();
    let identity = move |graph: &mut EGraph<Tensor, ()>, _, bound: &Subst| {
        permutation::is_identity(number(graph, bound[p]))
    };
    let inverted = |pattern| computed(|p, _| permutation::inverse(p), pattern);
    vec![
        rewrite!("compose"; "(permute (permute ?x ?p) ?q)"
            => { computed(permutation::compose, "(permute ?x ?r)") }),
        rewrite!("cancel"; "(permute ?x ?p)" => "?x" if identity),
        rewrite!("map-down"; "(map (permute ?x ?p) ?k)" => "(permute (map ?x ?k) ?p)"),
        rewrite!("map-up"; "(permute (map ?x ?k) ?p)" => "(map (permute ?x ?p) ?k)"),
        rewrite!("zip-left"; "(zip (permute ?x ?p) ?y ?k)"
            => { inverted("(permute (zip ?x (permute ?y ?r) ?k) ?p)") }),
        rewrite!("zip-right"; "(zip ?x (permute ?y ?p) ?k)"
            => { inverted("(permute (zip (permute ?x ?r) ?y ?k) ?p)") }),
        rewrite!("zip-up"; "(permute (zip ?x ?y ?k) ?p)"
            => "(zip (permute ?x ?p) (permute ?y ?p) ?k)"),
    ]
}

/// Each line is `let ?tN = (op ?tA ?tB number)`, with N counting from 0.
pub fn permute(terms: &str, iterations: usize) -> Outcome {
    let mut term = RecExpr::default();
    let mut ids: Vec<Id> = vec![];
    for line in terms.lines() {
        let mut words = line.split(['(', ')']).nth(1).unwrap().split(' ');
        let op = words.next().unwrap();
        let child = |word: &str| match word.strip_prefix("?t") {
            Some(n) => ids[n.parse::<usize>().unwrap()],
            None => term.add(Tensor::Number(word.parse().unwrap())),
        };
        let children = words.map(child).collect();
        ids.push(term.add(Tensor::from_op(op, children).unwrap()));
    }
    let (terms, rules) = ([term], permute_rules());
    let start = cpu_time();
    let graph = saturate(&terms, &rules, iterations);
    let (total, counting) = (graph.total_number_of_nodes(), cpu_time());
    let numbers = graph.classes().filter(|class| class.nodes[0].is_leaf()).count();
    let counted = cpu_time();
    drop(graph);
    (total - numbers, (counting - start) + (cpu_time() - counted))
}
