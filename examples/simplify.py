"""Simplifies arithmetic with untwist.engine, and says why the result is equal."""

from collections.abc import Sequence

from untwist.engine import Analysis, EGraph, Id, Match, Node

RULES = """
analysis known int same
case known: ?n:number => (value ?n)
case known: (+ ?a ?b) => (+ (known ?a) (known ?b))
fold known

rule factor: (+ (* ?a ?b) (* ?a ?c)) => (* ?a (+ ?b ?c))
rule zero:   (+ ?a 0) => ?a
"""


class Positive(Analysis[bool]):
    def make(self, node: Node, operands: Sequence[bool]) -> bool:
        return node.op == "exp" or (node.op in ("+", "*") and all(operands))

    def merge(self, a: bool, b: bool) -> bool:
        return a or b


positive = Positive()
graph = EGraph(RULES, analyses=[positive], explanations=True)


@graph.function
def is_positive(a: Id) -> bool:
    return graph.fact(positive, a)


graph.add_rules("rule drop: (abs ?a) if (is-positive ?a) => ?a")


@graph.rule("(* ?a 2)")
def double(match: Match) -> Id:
    return graph.node("+", match["a"], match["a"])


start = "(+ (* (abs (exp x)) 3) (* (abs (exp x)) -1))"
graph.add(start)
print(graph.run().stop)

best = graph.extract(start, cost=lambda node: 4 if node.op == "*" else 1)
print(best.term, "costs", best.cost)
for step in graph.explain(start, best.term) or []:
    print(f"{step.rule}: {step.term}")
