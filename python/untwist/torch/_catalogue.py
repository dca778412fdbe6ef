"""Tells which op an FX node is, from the rows of aten.ops and of the backend files."""

import importlib.resources
from collections import Counter
from typing import Any

import torch
from torch.fx import Node, map_arg

from untwist import _core
from untwist.torch import _ops, _tosa
from untwist.torch._constants import Constants
from untwist.torch._nodes import OpSet, Schema, are_ints, argument, is_tensor, rank

_ATEN_ROWS = (importlib.resources.files(__package__) / "aten.ops").read_text()


class Catalogue:
    def __init__(self, backend: _core.Backend, permutes: OpSet, uncrossable: OpSet) -> None:
        self._backend = backend
        self._permutes = permutes
        self._uncrossable = uncrossable
        self._rows = {(row.op, row.operands): row for row in backend.rows(_ATEN_ROWS)}

    def permutation(self, node: Node, op: Schema) -> list[int] | None:
        """The order of the axes, if the node is a permute."""
        declared = op in self._permutes or self._backend.is_permute(*op.name.split("::"))
        if not (declared or self._kind(node, op) == "transpose") or self._is_barred(op):
            return None
        data, *rest = (argument(node, name) for name in op.arguments)
        order = list(range(rank(data))) if is_tensor(data) else []
        if op.family == "aten::t":
            return order[::-1]
        if order and len(rest) == 1 and are_ints(rest[0]):
            return [order[axis] for axis in rest[0]]
        if order and len(rest) == 2 and are_ints(rest):
            order[rest[0]], order[rest[1]] = order[rest[1]], order[rest[0]]
            return order
        if order and op in self._permutes:
            raise _core.UsageError(
                f"{op.full_name} cannot be a permute: it must take a tensor, "
                "and then a list of axes or two axes to swap"
            )
        return None

    def is_view(self, node: Node, op: Schema) -> bool:
        is_cast = op.full_name.endswith(".dtype")
        return self._kind(node, op) == "view" and not is_cast and not self._is_barred(op)

    def crossable(self, node: Node, op: Schema, constants: Constants) -> _ops.Op | None:
        """Nothing for a wall."""
        row = self._row(node, op)
        is_tosa = op.name.startswith("tosa::")
        found = _tosa.read(node, op.name, row, constants) if is_tosa else _ops.read(node, row)
        if not found or self._is_barred(op) or self._backend.is_uncrossable("", found.equivalent):
            return None
        shapes = {str(each.meta["val"].shape) for each in found.operands if is_tensor(each)}
        if len(shapes) > 1 and self._backend.forbids_broadcast(op.name):
            return None
        if _has_channel_qparams(node) and not found.moves_channel_qparams:
            return None
        # What the engine does not see must be there whatever it does.
        hidden: Counter[Any] = Counter()
        map_arg((node.args, node.kwargs), lambda each: hidden.update([each]))
        hidden -= Counter(found.operands)
        return None if any(is_tensor(n) and n.op != "placeholder" for n in hidden) else found

    def _is_barred(self, op: Schema) -> bool:
        return op in self._uncrossable or self._backend.is_uncrossable(*op.name.split("::"))

    def _kind(self, node: Node, op: Schema) -> str:
        return row.kind if (row := self._row(node, op)) else "wall"

    def _row(self, node: Node, op: Schema) -> _core.Row | None:
        count = sum(map(is_tensor, [*node.args, *node.kwargs.values()]))
        tags = op.overload.tags
        is_tagged = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
        listed = self._rows.get((op.family, count)) or self._rows.get((op.family, 0))
        return listed or (self._rows["aten::pointwise", 0] if is_tagged else None)


def _has_channel_qparams(node: Node) -> bool:
    tables = (node.meta.get(key) or {} for key in ("input_qparams", "output_qparams"))
    return any(getattr(each, "per_channel", False) for table in tables for each in table.values())
