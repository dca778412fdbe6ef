"""An e-graph for any language: rules, analyses, extraction and explanations.

>>> graph = EGraph("rule zero: (+ ?a 0) => ?a")
>>> root = graph.add("(* (+ x 0) 2)")
>>> graph.run().stop
'saturated'
>>> graph.extract(root).term
'(* x 2)'
"""

import abc
import inspect
import math
import os
import pathlib
import types
import typing
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, NewType, TypeVar, overload

from untwist import _core, _engine_picture
from untwist._core import UsageError

__all__ = [
    "Analysis",
    "BackOff",
    "EGraph",
    "Extraction",
    "Id",
    "Match",
    "Node",
    "RunResult",
    "Step",
    "Term",
]

#: A class of equal terms. After a merge, several ids stand for one class.
Id = NewType("Id", int)
#: A class, or a term as text, such as "(+ x 1)", which is added if it is new.
Term = Id | str

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
_TYPES: dict[Any, str] = {Id: "class", int: "int", float: "float", bool: "bool", str: "string"}
_UNLIMITED = 2**64 - 1


@dataclass(frozen=True)
class Node:
    """An op and the classes that it reads. A leaf's op is its text, such as "x" or "2"."""

    op: str
    children: tuple[Id, ...]
    _number: int = field(repr=False, compare=False)


class Match:
    """One way in which a pattern matches. Variables are named without their question mark."""

    def __init__(self, data: "_core._Match") -> None:
        root, self._classes, self._runs, self._nodes = data
        self.root = Id(root)

    def __getitem__(self, name: str) -> Id:
        return Id(self._classes[name])

    def run(self, name: str) -> list[Id]:
        """The classes of `?name...`."""
        return [Id(each) for each in self._runs[name]]

    def node(self, name: str) -> Node:
        """The node of `(?name ...)`."""
        return _node(self._nodes[name])

    def __repr__(self) -> str:
        return f"Match(root={self.root}, {self._classes | self._runs})"


class Analysis(abc.ABC, Generic[T]):
    """A fact about each class. Facts are compared with ==, and are never changed in place."""

    @abc.abstractmethod
    def make(self, node: Node, operands: Sequence[T]) -> T:
        """What a node implies, given the facts of its children."""

    @abc.abstractmethod
    def merge(self, a: T, b: T) -> T:
        """What holds of a class of which both hold. Merging again must come to an end."""

    def modify(self, graph: "EGraph", id: Id, fact: T) -> None:  # noqa: B027
        """Called for a class that is new or whose fact has changed. It may add and merge."""


class BackOff(NamedTuple):
    """A rule that finds over `matches` new ones sits out for `iterations`. Then both double."""

    matches: int = 1000
    iterations: int = 5


class RunResult(NamedTuple):
    stop: Literal["saturated", "goal", "nodes", "iterations", "time"]
    iterations: int
    seconds: float


class Extraction(NamedTuple):
    #: One for each root.
    terms: list[str]
    #: A node with several readers is paid for once.
    cost: float
    #: False if the time ran out first.
    optimal: bool
    #: The chosen node of each class that the roots need, by the id that `find` gives.
    nodes: Mapping[Id, Node]

    @property
    def term(self) -> str:
        return self.terms[0]


class Step(NamedTuple):
    #: Empty for a union of yours, or of an analysis in Python.
    rule: str
    #: Whether the rule ran from right to left.
    backward: bool
    #: The whole term after this step.
    term: str


class EGraph:
    """Any name is an op, with any number of operands, unless a rule file declares it otherwise."""

    def __init__(
        self,
        rules: str | os.PathLike[str] = "",
        *,
        analyses: Iterable[Analysis[Any]] = (),
        explanations: bool = False,
    ) -> None:
        self._analyses = list(analyses)
        # By analysis and class.
        self._facts: list[list[Any]] = [[] for _ in self._analyses]
        self._callbacks: list[Callable[..., Any]] = []
        self._engine = _core.Engine(weakref.proxy(self), bool(self._analyses), explanations)
        self.add_rules(rules)

    # Rules.

    def add_rules(self, rules: str | os.PathLike[str]) -> None:
        """Takes text in the rule language, or the path of a file of it."""
        if isinstance(rules, str):
            self._engine.add_rules("<rules>", rules)
        else:
            self._engine.add_rules(os.fspath(rules), pathlib.Path(rules).read_text("utf-8"))

    def rule(
        self, pattern: str
    ) -> Callable[[Callable[[Match], Term | None]], Callable[[Match], Term | None]]:
        """Decorates a function that gives a term equal to the match's root, or None."""

        def add(function: Callable[[Match], Term | None]) -> Callable[[Match], Term | None]:
            self._engine.add_callback(_name(function), pattern, len(self._callbacks))
            self._callbacks.append(function)
            return function

        return add

    def function(self, function: F) -> F:
        """Lets later rules call a function, with `-` for each `_` of its name.

        Its parameters and result are annotated as Id, int, float, bool or str. A result of None
        drops the match.
        """
        hints = typing.get_type_hints(function)
        kinds = []
        for name in [*inspect.signature(function).parameters, "return"]:
            options = set(typing.get_args(hints.get(name)) or [hints.get(name)]) - {types.NoneType}
            if len(options) != 1 or not options <= _TYPES.keys():
                raise UsageError(
                    f"{_name(function)}: annotate '{name}' as Id, int, float, bool or str"
                )
            kinds.append(_TYPES[options.pop()])
        self._engine.add_function(_name(function), kinds, len(self._callbacks))
        self._callbacks.append(function)
        return function

    def run(
        self,
        *,
        nodes: int | None = 1_000_000,
        iterations: int | None = None,
        seconds: float | None = None,
        back_off: BackOff | None = None,
        goal: Callable[[], bool] | None = None,
    ) -> RunResult:
        """Applies the rules until nothing changes, a limit is reached, or `goal()` is true."""
        if not all(limit is None or limit >= 0 for limit in (nodes, iterations, seconds)):
            raise UsageError("a limit must not be negative")
        stop, *rest = self._engine.run(
            _UNLIMITED if nodes is None else nodes,
            _UNLIMITED if iterations is None else iterations,
            math.inf if seconds is None else seconds,
            back_off,
            goal and (lambda: bool(goal())),
        )
        return RunResult._make([stop, *rest])

    # Changing the graph.

    def add(self, term: Term) -> Id:
        """The term's class."""
        if isinstance(term, str):
            return Id(self._engine.add_term(term))
        return Id(self._engine.find(term))

    def node(self, op: str, *operands: Term) -> Id:
        """The class of an op on these operands."""
        return Id(self._engine.add_node(op, [self.add(each) for each in operands]))

    def union(self, a: Term, b: Term) -> bool:
        """States that two terms are equal, and says whether that is news."""
        return self._engine.merge(self.add(a), self.add(b))

    def subsume(self, node: Node) -> None:
        """Hides a node from patterns, from extraction and from `nodes`."""
        self._engine.subsume(node._number)

    # Asking.

    def find(self, term: Term) -> Id:
        """The one id that stands for the term's class now."""
        added = self.add(term)
        self._engine.settle()
        return self.add(added)

    def equal(self, a: Term, b: Term) -> bool:
        first, second = self.add(a), self.add(b)
        return self.find(first) == self.find(second)

    def classes(self) -> list[Id]:
        self._engine.settle()
        return [Id(each) for each in self._engine.classes()]

    def nodes(self, term: Term) -> list[Node]:
        """Those of the term's class, oldest first."""
        return [_node(each) for each in self._engine.nodes(self.find(term))]

    def __len__(self) -> int:
        """The number of nodes."""
        self._engine.settle()
        return self._engine.node_count()

    @overload
    def fact(self, analysis: Analysis[T], term: Term) -> T: ...
    @overload
    def fact(self, analysis: str, term: Term) -> int | bool | None: ...
    def fact(self, analysis: Analysis[Any] | str, term: Term) -> Any:
        """What an analysis of this graph, or one that its rules name, knows of a term."""
        if isinstance(analysis, str):
            return self._engine.value(analysis, self.find(term))
        for own, facts in zip(self._analyses, self._facts, strict=True):
            if own is analysis:
                return facts[self.find(term)]
        raise UsageError("the e-graph was not made with this analysis")

    def search(self, pattern: str) -> list[Match]:
        self._engine.settle()
        return [Match(each) for each in self._engine.search(pattern)]

    def extract(
        self,
        *roots: Term,
        cost: Callable[[Node], float] | None = None,
        seconds: float | None = None,
    ) -> Extraction:
        """The cheapest equal terms. A node costs 1, or `cost(node)`; infinity forbids it."""
        if not roots:
            raise UsageError("there is no term to extract")
        ids = [self.add(each) for each in roots]
        self._engine.settle()
        price = None if cost is None else lambda data: float(cost(_node(data)))
        terms, total, optimal, chosen = self._engine.extract(ids, price, seconds)
        return Extraction(terms, total, optimal, {Id(k): _node(n) for k, n in chosen.items()})

    def explain(self, start: str, end: str) -> list[Step] | None:
        """The rewrites that lead from one term to the other; None if they are not known equal."""
        steps = self._engine.explain(start, end)
        return None if steps is None else [Step(*each) for each in steps]

    def svg(self) -> str:
        """A picture of the graph, which a notebook shows by itself."""
        if len(self) > _engine_picture.MOST_NODES:
            return _engine_picture.notice(f"{self!r} is too large to draw")
        return _engine_picture.draw({id: self._engine.nodes(id) for id in self.classes()})

    _repr_svg_ = svg

    def __repr__(self) -> str:
        return f"<EGraph of {len(self)} nodes in {len(self.classes())} classes>"

    # The engine calls these.

    def _apply(self, number: int, match: "_core._Match") -> Id | None:
        term = self._callbacks[number](Match(match))
        return None if term is None else self.add(term)

    def _call(self, number: int, arguments: list[Any]) -> Any:
        return self._callbacks[number](*arguments)

    def _implied(self, data: "_core._Node") -> list[Any]:
        node = _node(data)
        return [
            analysis.make(node, [facts[child] for child in node.children])
            for analysis, facts in zip(self._analyses, self._facts, strict=True)
        ]

    def _join(self, id: int, others: list[Any]) -> bool:
        changed = False
        for analysis, facts, other in zip(self._analyses, self._facts, others, strict=True):
            joined = analysis.merge(facts[id], other)
            changed |= bool(joined != facts[id])
            facts[id] = joined
        return changed

    def _make(self, node: "_core._Node") -> None:
        for facts, fact in zip(self._facts, self._implied(node), strict=True):
            facts.append(fact)

    def _merge(self, into: int, absorbed: int) -> tuple[bool, bool]:
        changed = self._join(into, [facts[absorbed] for facts in self._facts])
        return changed, any(facts[into] != facts[absorbed] for facts in self._facts)

    def _update(self, node: "_core._Node", owner: int) -> bool:
        return self._join(owner, self._implied(node))

    def _modify(self, id: Id) -> None:
        for analysis, facts in zip(self._analyses, self._facts, strict=True):
            analysis.modify(self, self.add(id), facts[self.add(id)])


def _node(data: "_core._Node") -> Node:
    op, children, number = data
    return Node(op, tuple(map(Id, children)), number)


def _name(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__name__", "callback")).replace("_", "-")
