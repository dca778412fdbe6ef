"""Translates between PyTorch's symbolic sizes and the engine's products of symbols.

A factor that is no product, such as `(s0 - 1) // 2 + 1`, is one symbol to the engine.
"""

import functools
import math
import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Graph, Node

from untwist.torch._nodes import evaluate

#: A number, or a coefficient followed by sorted symbols.
Dim = int | tuple[int, ...]
Shape = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    terms = [dim if isinstance(dim, tuple) else (dim,) for dim in dims]
    coefficient = math.prod(term[0] for term in terms)
    symbols = sorted(symbol for term in terms for symbol in term[1:])
    return (coefficient, *symbols) if symbols else coefficient


def as_matrix(shape: Shape) -> Shape:
    return (product(shape[:-1]), shape[-1])


def symbols_in(shape: Shape) -> set[int]:
    return {symbol for dim in shape if isinstance(dim, tuple) for symbol in dim[1:]}


def lone_symbols(shape: Shape) -> set[int]:
    """The symbols whose value can be read off a tensor of this shape."""
    return {dim[1] for dim in shape if isinstance(dim, tuple) and len(dim) == 2}


class Sizes:
    def __init__(self) -> None:
        self._symbols: dict[Any, int] = {}
        self._values: dict[int, torch.SymInt] = {}
        self._sources: dict[int, tuple[Node, int, int]] = {}
        self._nodes: dict[Dim, Node] = {}

    def dim(self, size: int | torch.SymInt) -> Dim:
        if isinstance(size, int):
            return size
        expression = size.node.expr
        coefficient, factors = expression.as_coeff_mul()
        if not coefficient.is_Integer or coefficient < 0:
            coefficient, factors = 1, (expression,)
        symbols: list[int] = []
        for factor in factors:
            base, power = factor.as_base_exp()
            repeated = [base] * int(power) if power.is_Integer and power > 0 else [factor]
            symbols += (self._symbols.setdefault(each, len(self._symbols)) for each in repeated)
        if len(symbols) == 1 and symbols[0] not in self._values:
            self._values[symbols[0]] = size if coefficient == 1 else size // int(coefficient)
        return (int(coefficient), *sorted(symbols)) if symbols else int(coefficient)

    def shape(self, tensor: torch.Tensor) -> Shape:
        return tuple(self.dim(size) for size in tensor.shape)

    def value(self, dim: Dim) -> Any:
        """As a fake tensor holds it."""
        if isinstance(dim, int):
            return dim
        return functools.reduce(operator.mul, (self._values[s] for s in dim[1:]), dim[0])

    def offer(self, node: Node, shape: Shape) -> None:
        """Lets later nodes read their sizes from this tensor."""
        for axis, dim in enumerate(shape):
            if isinstance(dim, tuple) and len(dim) == 2:
                self._sources.setdefault(dim[1], (node, axis, dim[0]))

    def argument(self, dim: Dim, graph: Graph) -> int | Node:
        """As an op takes it. Adds the nodes that compute it, at the graph's insertion point."""
        if isinstance(dim, int):
            return dim
        if dim not in self._nodes:
            factors = [self._read(symbol, graph) for symbol in dim[1:]]
            result = factors[0]
            for factor in [*factors[1:], *([dim[0]] if dim[0] != 1 else [])]:
                result = _compute(graph, operator.mul, result, factor)
            self._nodes[dim] = result
        return self._nodes[dim]

    def _read(self, symbol: int, graph: Graph) -> Node:
        if (1, symbol) not in self._nodes:
            tensor, axis, coefficient = self._sources[symbol]
            size = graph.call_function(torch.ops.aten.sym_size.int, (tensor, axis))
            size.meta["val"] = tensor.meta["val"].shape[axis]
            if coefficient != 1:
                size = _compute(graph, operator.floordiv, size, coefficient)
            self._nodes[1, symbol] = size
        return self._nodes[1, symbol]


def _compute(graph: Graph, function: Any, left: Node, right: Node | int) -> Node:
    node = graph.call_function(function, (left, right))
    node.meta["val"] = evaluate(node)
    return node
