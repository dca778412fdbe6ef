"""Fits the cases of one family: a tree of bounds on measures, with a sum of terms at each leaf.

Errors are taken as ratios, since a model's nodes differ in cost by a factor of a million.
"""

import heapq
import itertools
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
#: Each measure by name, with an entry for each model.
Table = dict[str, Array]

#: Besides the price of each node.
_MOST_TERMS = 3
_LEAST_MODELS = 12
#: The fall in the sum of squared log errors that a further case must bring.
_LEAST_GAIN = 0.4


@dataclass
class Case:
    at_most: dict[str, float]
    prices: dict[str, float]


def _term_names(table: Table) -> list[str]:
    """Mostly volumes, counted in the blocks that hardware works on."""

    def blocks(measure: str, sizes: tuple[int, ...]) -> list[str]:
        return [measure, *(f"{measure}/{size}" for size in sizes), ""]

    products: list[tuple[str, ...]] = [("elements",), ("reads",), ("other",), ("macs",)]
    products += [("elements", name) for name in ("swaps", "inner_swaps", "far_swaps")]
    if table["macs"].any():
        sizes = blocks("out2", (2, 8)), blocks("out1", (8, 16)), blocks("depth", (16, 64))
        products += itertools.product(["out4 * out3"], *sizes)
    for side in ("in", "out"):
        outer = [blocks(f"{side}{axis}", (2, 4, 8, 16, 64)) for axis in (3, 2)]
        products += itertools.product([f"{side}4"], *outer, blocks(f"{side}1", (4, 8, 16, 32)))
    if table["along"].any():
        along, inner = blocks("along", (8, 16))[:-1], blocks("inner", (8, 16))
        products += itertools.product(["outer"], along, inner)
    names = [" * ".join(filter(None, each)) for each in products]
    return names + [f"{name} * width" for name in names] * bool(np.ptp(table["width"]))


def _values(term: str, table: Table) -> Array:
    product = np.ones_like(table["elements"])
    for factor in term.split(" * ") if term != "each" else []:
        measure, _, block = factor.partition("/")
        product = product * np.ceil(table[measure] / int(block or 1))
    return product


def predict(cases: list[Case], table: Table) -> Array:
    found = np.zeros_like(table["elements"])
    for case in reversed(cases):
        fits = np.ones(len(found), bool)
        for measure, most in case.at_most.items():
            fits &= table[measure] <= most
        found[fits] = sum(price * _values(term, table) for term, price in case.prices.items())[fits]  # type: ignore[index]
    return found


@dataclass
class _Leaf:
    models: NDArray[np.intp]
    prices: dict[int, float]
    loss: float
    #: Once it is split: the measure, its bound, and the leaves within and past that bound.
    split: tuple[str, float, "_Leaf", "_Leaf"] | None = field(default=None)


class _Fitter:
    def __init__(self, table: Table, costs: Array) -> None:
        self._table = table
        self._names = ["each", *_term_names(table)]
        #: By model and term: the part of the model's cost that the term gives at a price of 1.
        self._shares = np.stack([_values(name, table) / costs for name in self._names], axis=1)

    def leaf(self, models: NDArray[np.intp]) -> _Leaf:
        """Adds one term at a time, for as long as one helps and no price falls below 0."""
        shares = self._shares[models]
        best = _Leaf(models, {}, np.inf)
        spare, wanted = (
            shares / np.maximum(np.linalg.norm(shares, axis=0), 1e-300),
            np.ones(len(models)),
        )
        while len(best.prices) <= _MOST_TERMS:
            lengths = np.linalg.norm(spare, axis=0)
            gains = np.where(lengths > 1e-4, wanted @ spare / np.maximum(lengths, 1e-4), 0)
            # A tie goes to the earlier term, which is the plainer one.
            options = np.argsort(-gains.round(6), kind="stable")[:4].tolist()
            tried = [self._priced(models, shares, [*best.prices, term]) for term in [0, *options]]
            better = min(tried, key=lambda each: round(each.loss, 6))
            if not better.loss < 0.9 * best.loss - 1e-4 * len(models):
                break
            best = better
            direction = spare[:, list(best.prices)[-1]] / lengths[list(best.prices)[-1]]
            spare = spare - np.outer(direction, direction @ spare)
            wanted = wanted - direction * (direction @ wanted)
        return best

    @staticmethod
    def _priced(models: NDArray[np.intp], shares: Array, terms: list[int]) -> _Leaf:
        chosen = shares[:, terms]
        scales = np.maximum(chosen.max(axis=0), 1e-300)
        prices = np.linalg.lstsq(chosen / scales, np.ones(len(models)))[0] / scales
        ratios = chosen @ prices
        if len(set(terms)) < len(terms) or prices.min() <= 0 or ratios.min() <= 0:
            return _Leaf(models, {}, np.inf)
        # Least squares would sooner be too low than too high. This puts the middle right.
        errors = np.log(ratios)
        prices /= np.exp(errors.mean())
        return _Leaf(models, dict(zip(terms, prices, strict=True)), errors.var() * len(models))

    def _bounds(self, leaf: _Leaf) -> list[tuple[str, float]]:
        """The few bounds whose two sides a single term, or the leaf's own sum, fits best."""
        bounds, sides = [], []
        for measure, column in self._table.items():
            values = column[leaf.models]
            common = np.quantile(values, np.linspace(0, 1, 14), method="lower")
            for most in np.unique([*common, *np.unique(values)[:10]]):
                if _LEAST_MODELS <= np.sum(values <= most) <= len(values) - _LEAST_MODELS:
                    bounds.append((measure, float(most)))
                    sides.append(values <= most)
        if not bounds:
            return []
        shares = self._shares[leaf.models]
        own = shares[:, list(leaf.prices)] @ list(leaf.prices.values())
        errors = np.log(np.maximum(np.column_stack([own, shares]), 1e-30))
        errors = (errors - errors.mean(axis=0)).astype(np.float32)
        within = np.array(sides, np.float32)
        count, sums, squares = (
            within.sum(axis=1, keepdims=True),
            within @ errors,
            within @ errors**2,
        )
        inside = squares - sums**2 / count
        outside = (errors**2).sum(axis=0) - squares - sums**2 / (len(errors) - count)
        losses = inside.min(axis=1) + outside.min(axis=1)
        # The best bound of each measure, so that those which are tried differ.
        ranked: dict[str, float] = {}
        for k in np.argsort(losses, kind="stable"):
            ranked.setdefault(*bounds[k])
        return list(ranked.items())[:4]

    def best_split(self, leaf: _Leaf) -> tuple[float, tuple[str, float, _Leaf, _Leaf] | None]:
        best, loss = None, leaf.loss - _LEAST_GAIN
        for measure, most in self._bounds(leaf) if loss > 0 else []:
            fits = self._table[measure][leaf.models] <= most
            sides = self.leaf(leaf.models[fits]), self.leaf(leaf.models[~fits])
            if sides[0].loss + sides[1].loss < loss:
                best, loss = (measure, most, *sides), sides[0].loss + sides[1].loss
        return leaf.loss - loss, best

    def cases(self, leaf: _Leaf, at_most: dict[str, float]) -> list[Case]:
        """The first case that fits is taken, so the side past a bound need not state it."""
        if leaf.split is None:
            prices = sorted(leaf.prices.items())
            return [Case(at_most, {self._names[k]: float(f"{price:.3g}") for k, price in prices})]
        measure, most, within, past = leaf.split
        return self.cases(within, at_most | {measure: most}) + self.cases(past, at_most)


def fit(table: Table, costs: Array, most_cases: int) -> list[Case]:
    """`costs` are above 0. The leaf that gains most is split first."""
    fitter = _Fitter(table, costs)
    root = fitter.leaf(np.arange(len(costs)))
    waiting: list[tuple[float, int, _Leaf, tuple[str, float, _Leaf, _Leaf]]] = []
    fresh, serial = [root], itertools.count()
    # Compilers have other code for a broadcast, so what holds for one says little of the rest.
    sides = np.flatnonzero(table["stretched"] == 0), np.flatnonzero(table["stretched"])
    if min(map(len, sides)) >= _LEAST_MODELS:
        root.split = ("stretched", 0, fitter.leaf(sides[0]), fitter.leaf(sides[1]))
        fresh = list(root.split[2:])
    for _ in range(most_cases - 1):
        for leaf in fresh:
            gain, split = fitter.best_split(leaf)
            if split:
                heapq.heappush(waiting, (-gain, next(serial), leaf, split))
        if not waiting:
            break
        _, _, leaf, leaf.split = heapq.heappop(waiting)
        fresh = list(leaf.split[2:])
    return fitter.cases(root, {})
