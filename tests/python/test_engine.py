"""untwist.engine, and the examples that use the installed package."""

import gc
import itertools
import math
import random
import re
import signal
import subprocess
import sys
import weakref
from pathlib import Path
from xml.etree import ElementTree

import pytest
import untwist
from untwist.engine import Analysis, BackOff, EGraph, Id

ROOT = Path(__file__).resolve().parents[2]
SUMS = "rule swap: (+ ?a ?b) => (+ ?b ?a)  rule regroup: (+ ?a (+ ?b ?c)) => (+ (+ ?a ?b) ?c)"


class Constant(Analysis):
    """Folds and prunes sums."""

    def make(self, node, operands):
        if node.op.isdigit():
            return int(node.op)
        return sum(operands) if node.op == "+" and None not in operands else None

    def merge(self, a, b):
        if None not in (a, b) and a != b:
            raise ArithmeticError(f"{a} is not {b}")
        return b if a is None else a

    def modify(self, graph, id, fact):
        if fact is not None:
            graph.union(id, str(fact))
            for node in graph.nodes(id):
                if node.children:
                    graph.subsume(node)


@pytest.mark.parametrize("page, name", [("python-engine", "simplify"), ("python", "own_ir")])
def test_an_example_prints_what_its_page_says(page, name, tmp_path):
    text = (ROOT / "docs" / f"{page}.md").read_text()
    source = ROOT / "examples" / f"{name}.py"
    done = subprocess.run([sys.executable, source], capture_output=True, text=True, cwd=tmp_path)
    assert done.stdout == re.search(rf"(?ms)^\$ python {name}.py\n(.*?)^```", text)[1], done.stderr


def test_the_page_quotes_its_example():
    text = (ROOT / "docs" / "python-engine.md").read_text()
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", text)
    assert len(blocks) == 3
    assert all(block in (ROOT / "examples" / "simplify.py").read_text() for block in blocks)


@pytest.mark.parametrize("back_off", [None, BackOff(matches=5, iterations=1)])
def test_a_sum_saturates_to_all_its_subsets(back_off):
    graph = EGraph(SUMS)
    graph.add("(+ a (+ b (+ c (+ d e))))")
    assert graph.run(iterations=1, back_off=back_off).stop == "iterations"
    assert graph.run(back_off=back_off).stop == "saturated"
    assert (len(graph.classes()), len(graph)) == (2**5 - 1, 3**5 - 2**6 + 1 + 5)


def test_limits_and_goals_end_a_run():
    graph = EGraph("rule grow: (f ?a) => (f (g ?a))")
    graph.add("(f x)")
    assert graph.run(goal=lambda: len(graph.search("(g ?a)")) == 3)[:2] == ("goal", 3)
    assert graph.run(goal=lambda: graph.equal("(f x)", "(f (g (g (g (g x)))))")).stop == "goal"
    assert graph.run(nodes=50).stop == "nodes"
    assert graph.run(seconds=0).stop == "time"
    with pytest.raises(untwist.UsageError, match="negative"):
        graph.run(nodes=-1)


def test_a_signal_ends_an_endless_run():
    graph = EGraph("rule grow: (f ?a) => (f (g ?a))")
    graph.add("(f x)")
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        graph.run(nodes=None)
    signal.signal(signal.SIGALRM, previous)
    assert graph.equal("(f x)", "(f (g x))")


def test_congruence_agrees_with_a_plain_closure():
    for seed in range(20):
        chance = random.Random(seed)
        graph = EGraph()
        terms = [(name,) for name in "abc"]
        for _ in range(12):
            terms.append((chance.choice("fg"), *chance.choices(range(len(terms)), k=2)))
        ids = []
        for op, *operands in terms:
            ids.append(graph.node(op, *(ids[k] for k in operands)))
        labels = list(range(len(terms)))
        pending = [chance.sample(labels, 2) for _ in range(2)]
        for a, b in pending:
            graph.union(ids[a], ids[b])
        pairs = list(itertools.combinations(range(len(terms)), 2))
        while pending:
            old, new = (labels[k] for k in pending.pop())
            labels = [new if each == old else each for each in labels]
            keys = [(op, *(labels[k] for k in operands)) for op, *operands in terms]
            pending += [(a, b) for a, b in pairs if keys[a] == keys[b] and labels[a] != labels[b]][
                :1
            ]
        assert all(graph.equal(ids[a], ids[b]) == (labels[a] == labels[b]) for a, b in pairs)


def test_an_analysis_in_python_follows_merges_and_may_prune():
    constant = Constant()
    graph = EGraph(analyses=[constant])
    root = graph.add("(+ 1 (+ x 2))")
    assert graph.fact(constant, root) is None
    graph.union("x", "4")
    assert graph.fact(constant, root) == 7
    assert [node.op for node in graph.nodes(root)] == ["7"]
    assert graph.search("(+ ?a ?b)") == []


def test_an_analysis_can_be_declared_after_the_terms():
    graph = EGraph()
    root = graph.add("(f (f x))")
    graph.add_rules("analysis size int min  case size: (?f ?xs...) => (+ 1 (size ?xs)...)")
    assert graph.fact("size", root) == 3


def test_a_match_has_classes_runs_and_nodes():
    graph = EGraph()
    root = graph.add("(f a (g b) c d)")
    (match,) = graph.search("(?op ?first (g ?x) ?rest...)")
    assert (match.root, match["x"], match["op"]) == (root, graph.add("b"), root)
    assert match.run("rest") == [graph.add("c"), graph.add("d")]
    assert match.node("op") == graph.nodes(root)[0]


def test_extraction_pays_once_for_what_is_shared_and_keeps_to_what_is_allowed():
    graph = EGraph()
    graph.union("(pair (big x) (big x))", "(pair (small y) (small z))")
    prices = {"big": 4, "small": 2}
    best = graph.extract("(pair (big x) (big x))", cost=lambda node: prices.get(node.op, 1))
    assert (best.term, best.cost, best.optimal) == ("(pair (big x) (big x))", 6, True)
    assert sorted(node.op for node in best.nodes.values()) == ["big", "pair", "x"]
    prices["big"] = math.inf
    assert graph.extract(best.term, "y", cost=lambda node: prices.get(node.op, 1)).cost == 7


def test_mistakes_are_errors_that_name_their_cause():
    graph = EGraph("op neg 1")
    with pytest.raises(untwist.InputError, match=r"<rules>:1:\d+: unbound variable '\?b'"):
        graph.add_rules("rule r: (neg ?a) => ?b")
    for call, message in [
        (lambda: graph.node("neg", "a", "b"), "another number of operands"),
        (lambda: graph.nodes(Id(99)), "no class 99"),
        (lambda: graph.explain("a", "b"), "explanations=True"),
        (lambda: graph.fact("size", "a"), "no analysis 'size'"),
        (lambda: graph.fact(Constant(), "a"), "not made with"),
        (lambda: graph.extract("a", cost=lambda node: -1), "negative"),
        (lambda: graph.extract("a", cost=lambda node: graph.add("z")), "only read"),
        (lambda: graph.function(lambda a: a), "annotate 'a'"),
    ]:
        with pytest.raises(untwist.UsageError, match=message):
            call()


def test_a_callback_cannot_harm_a_run():
    graph = EGraph()
    graph.add("(f x)")
    deeds = [graph.run, lambda: graph.search("(f ?a)"), lambda: Id(99), lambda: 1 / 0]
    graph.rule("(f ?a)")(lambda match: deeds.pop()() if deeds else "y")
    for error in [ZeroDivisionError, *3 * [untwist.UsageError]]:
        with pytest.raises(error):
            graph.run()
    assert graph.run().stop == "saturated"
    assert graph.equal("(f x)", "y")

    @graph.function
    def weight(a: Id) -> int | None:
        return "many"

    graph.add_rules("rule r: (f ?a) if (> (weight ?a) 1) => z")
    with pytest.raises(untwist.UsageError, match="'weight' did not return its declared type"):
        graph.run()


def test_after_an_analysis_fails_the_graph_can_only_be_read():
    graph = EGraph("rule wrong: (+ ?a 1) => ?a", analyses=[Constant()])
    root = graph.add("(+ x 1)")
    graph.run()
    with pytest.raises(ArithmeticError, match="is not"):
        graph.union("x", "1")
        graph.classes()
    assert graph.nodes(root)
    with pytest.raises(untwist.UsageError, match="an analysis has failed"):
        graph.run()


def test_a_graph_whose_rules_refer_to_it_is_freed():
    def make():
        graph = EGraph()
        graph.rule("(f ?a)")(lambda match: graph.node("g"))
        return weakref.ref(graph)

    reference = make()
    gc.collect()
    assert reference() is None


def test_the_picture_has_each_node_and_keeps_names_as_text():
    graph = EGraph(SUMS)
    graph.node("<b>&\0", "(+ a b)")
    graph.run()
    svg = ElementTree.fromstring(graph._repr_svg_())
    assert sorted(each.text for each in svg.findall("{*}text")) == ["+", "+", "<b>&?", "a", "b"]
    assert len(svg.findall("{*}path")) == 5
    graph.add("(+ a (+ b (+ c (+ d (+ e (+ f g))))))")
    graph.run()
    assert "too large to draw" in graph.svg()
