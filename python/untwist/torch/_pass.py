"""Runs the engine on one FX graph."""

import json
import operator
import os
from collections.abc import Iterable
from functools import partial
from typing import Any, cast

from torch.export import ExportedProgram
from torch.fx import Graph

from untwist import _core
from untwist._costs import CostFunction, options_for
from untwist._report import Objective, Report
from untwist._waiting import interruptible
from untwist.torch._catalogue import Catalogue
from untwist.torch._census import Census
from untwist.torch._constants import Constants
from untwist.torch._metadata import fill_values
from untwist.torch._nodes import Dialect, OpLike, OpSet, op_name, schema_of
from untwist.torch._reader import DimOrders, Reader
from untwist.torch._sizes import product
from untwist.torch._strides import only_restates
from untwist.torch._writer import Writer

#: A graph with the same permutes is still written back if it has less of one of these.
_GAINS = ("cost", "on_host")


class Rewriter:
    """The settings of untwist.torch.optimize, checked."""

    def __init__(
        self,
        backend: str | os.PathLike[str] = "onnx",
        *,
        permutes: Iterable[OpLike] = (),
        emit: OpLike | None = None,
        uncrossable: Iterable[OpLike] = (),
        objective: Objective | None = None,
        costs: CostFunction | None = None,
        html: bool = False,
    ) -> None:
        self._backend = _core.Backend(os.fspath(backend)).with_native_ops()
        self._emit = None if emit is None else op_name(emit)
        declared = OpSet(permutes, [self._emit] if self._emit else [])
        self._catalogue = Catalogue(self._backend, declared, OpSet(uncrossable))
        self._options = options_for(objective, costs)
        self._html = html

    def rewrite(
        self, graph: Graph, program: ExportedProgram | None, *, has_dim_order: bool = True
    ) -> tuple[bool, Report]:
        """Changes the graph and the program's signature in place, and says whether it did.

        `has_dim_order` is false where the strides of an edge graph's values mean nothing.
        """
        dialect = Dialect.of(graph)
        emitted = self._emitted(dialect)
        constants = Constants(graph, program)
        fill_values(graph, constants)
        title = "graph" if self._html else None
        attempts = [DimOrders.CONVERT, DimOrders.KEEP] if dialect.is_edge and has_dim_order else []
        for dim_orders in attempts or [DimOrders.IGNORE]:
            reader = Reader(graph, self._catalogue, constants, dim_orders)
            sizes, moves = _permuted_sizes(reader.engine), _count_moves(reader)
            search = partial(reader.engine.optimize, self._backend, self._options, title)
            text, page = interruptible(search)
            # The engine knows nothing of dim orders, so it may have made more work than it saved.
            if all(map(operator.le, _count_moves(reader), moves)):
                break
        details, before = json.loads(text), Census(reader)
        details["before"] |= before.tally()
        drawn = before.boxes([]) if self._html else []
        changed = _permuted_sizes(reader.engine) != sizes or any(
            details["after"].get(key, 0) < details["before"].get(key, 0) for key in _GAINS
        )
        if changed:
            Writer(reader, dialect, emitted).run()
        after = Census(reader)
        details["after"] |= after.tally()
        details["remaining"] = _ranked(after.remaining(), details["remaining"])
        if any(each["cause"] for each in details["remaining"]):
            details["optimal"] = False
            details["stopped_by"].append("permutes that cannot be moved")
        if self._html:
            data = {"report": details, "before": drawn, "after": after.boxes(details["remaining"])}
            data["sizes"] = [_core.format_bytes(details[k]["bytes"]) for k in ("before", "after")]
            page = _core.page(json.dumps(json.loads(page) | data))
        return changed, Report.from_json(json.dumps(details), page)

    def _emitted(self, dialect: Dialect) -> list[tuple[Any, list[str]]]:
        """The ops to write a permute with, best first, and the types that each is limited to."""
        if self._emit is None:
            found = [(dialect.find(name), dtypes) for name, dtypes in self._backend.emitted()]
            return [(target, dtypes) for target, dtypes in found if target is not None]
        target = dialect.find(self._emit)
        if (op := schema_of(target)) is None or len(op.arguments) not in (2, 3):
            raise _core.UsageError(
                f"cannot emit {self._emit}: it must be a registered op that takes a tensor, "
                "and then a list of axes or two axes to swap"
            )
        return [(target, [])]


def _ranked(
    permutes: list[dict[str, Any]], estimated: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """Gives the graph's permutes the costs of the engine's, and puts the dearest first."""
    costs = {
        (*each["perm"], each["type"].partition("[")[2]): each.get("cost") for each in estimated
    }
    for each in permutes:
        if (cost := costs.get((*each["perm"], each["type"].partition("[")[2]))) is not None:
            each["cost"] = cost
    return sorted(permutes, key=lambda each: -each.get("cost", 0))


def _permuted_sizes(engine: _core.Graph) -> list[str]:
    permutes = (node.outputs[0] for node in engine.nodes() if node.op == "Transpose")
    return sorted(f"{engine.dtype(value)}{product(engine.shape(value))}" for value in permutes)


def _count_moves(reader: Reader) -> tuple[int, int]:
    """The copies that the engine's graph needs, and those of them that reorder data.

    A tensor with a dim order must be made contiguous for any reader but a permute. A permute that
    only restates the dim order reorders nothing.
    """
    inputs = zip(reader.engine.inputs(), reader.inputs, strict=True)
    ordered = {value: node.meta["val"] for value, node in inputs if reader.has_dim_order(node)}
    if not ordered:
        return 0, 0
    converted = ordered.keys() & reader.engine.outputs()
    permutes = restating = 0
    for node in reader.engine.nodes():
        if node.op != "Transpose":
            converted |= ordered.keys() & node.inputs
            continue
        permutes += 1
        source, order = ordered.get(node.inputs[0]), cast(list[int], node.attributes["perm"])
        restating += source is not None and only_restates(order, source)
    return permutes + len(converted), permutes + len(converted) - restating
