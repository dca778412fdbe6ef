"""Runs the engine on one FX graph."""

import os
from collections.abc import Iterable
from typing import Any

from torch.export import ExportedProgram
from torch.fx import Graph

from untwist import _core
from untwist._report import Objective, Report
from untwist.torch._catalogue import Catalogue
from untwist.torch._constants import Constants
from untwist.torch._nodes import Dialect, OpLike, OpSet, op_name, schema_of
from untwist.torch._reader import Reader
from untwist.torch._sizes import product
from untwist.torch._writer import Writer


class Rewriter:
    """The settings of untwist.torch.optimize, checked."""

    def __init__(
        self,
        backend: str | os.PathLike[str] = "onnx",
        *,
        permutes: Iterable[OpLike] = (),
        emit: OpLike | None = None,
        uncrossable: Iterable[OpLike] = (),
        objective: Objective = "count",
    ) -> None:
        self._backend = _core.Backend(os.fspath(backend)).with_native_ops()
        self._emit = None if emit is None else op_name(emit)
        declared = OpSet(permutes, [self._emit] if self._emit else [])
        self._catalogue = Catalogue(self._backend, declared, OpSet(uncrossable))
        self._options = _core.Options(objective)

    def rewrite(
        self, graph: Graph, program: ExportedProgram | None, *, has_dim_order: bool = True
    ) -> tuple[bool, Report]:
        """Changes the graph and the program's signature in place, and says whether it did.

        `has_dim_order` is false where the strides of an edge graph's values mean nothing.
        """
        dialect = Dialect.of(graph)
        emitted = self._emitted(dialect)
        keeps_dim_order = dialect.is_edge and has_dim_order
        constants = Constants(graph, program)
        reader = Reader(graph, self._catalogue, constants, keeps_dim_order=keeps_dim_order)
        before = _permuted_sizes(reader.engine)
        report = Report.from_json(reader.engine.optimize(self._backend, self._options))
        if _permuted_sizes(reader.engine) == before:
            return False, report
        Writer(reader, dialect, emitted).run()
        return True, report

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


def _permuted_sizes(engine: _core.Graph) -> list[str]:
    permutes = (node.outputs[0] for node in engine.nodes() if node.op == "Transpose")
    return sorted(f"{engine.dtype(value)}{product(engine.shape(value))}" for value in permutes)
