"""Tells which op an FX node is, from the rows of aten.ops and of the backend files."""

import functools
import importlib.resources

import torch
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves

from untwist import _core
from untwist.torch import _cortex_m, _ops, _tosa
from untwist.torch._constants import Constants
from untwist.torch._nodes import (
    OpSet,
    Schema,
    are_ints,
    argument,
    is_tensor,
    permuted,
    rank,
    schema,
)

_CHIP_READERS = {"tosa": _tosa.read, "cortex_m": _cortex_m.read}
_ATEN_ROWS = (importlib.resources.files(__package__) / "aten.ops").read_text()


class Catalogue:
    def __init__(self, backend: _core.Backend, permutes: OpSet, uncrossable: OpSet) -> None:
        self._backend = backend
        self._permutes = permutes
        self._uncrossable = uncrossable
        self._backend_permutes = backend.permutes()
        self._rows = {(row.op, row.operands): row for row in backend.rows(_ATEN_ROWS)}

    def permutation(self, node: Node, op: Schema) -> list[int] | None:
        """The order of the axes, if the node is a permute of a tensor whose rank is known."""
        if not self._is_declared(node, op) or not is_tensor(data := permuted(node)):
            return None
        if op.name.startswith("aten::") and self._kind(node, op) == "transpose":
            return _probed_order(node, op)
        rest = [argument(node, name) for name in op.arguments][1:]
        order = list(range(rank(data)))
        if len(rest) == 1 and are_ints(rest[0]):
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

    def is_permute(self, node: Node) -> bool:
        """Whether a report counts it. A chip's own permute op counts under any backend."""
        if not (op := schema(node)):
            return False
        if op.name == "aten::einsum":
            return self.permutation(node, op) is not None
        return self._is_declared(node, op) or op.name in _chip_permutes()

    def _is_declared(self, node: Node, op: Schema) -> bool:
        named = op in self._permutes or op.name in self._backend_permutes
        return named or self._kind(node, op) == "transpose"

    def is_view(self, node: Node, op: Schema) -> bool:
        is_cast = op.full_name.endswith(".dtype")
        return self._kind(node, op) == "view" and not is_cast

    def crossable(self, node: Node, op: Schema, constants: Constants) -> _ops.Op | None:
        """Nothing for a wall."""
        read = _CHIP_READERS.get(op.name.partition("::")[0])
        row = self._row(node, op)
        found = read(node, op.name, row, constants) if read else _ops.read(node, row)
        if not found or self.is_barred(op) or self._backend.is_uncrossable("", found.equivalent):
            return None
        shapes = {str(each.meta["val"].shape) for each in found.operands if is_tensor(each)}
        if len(shapes) > 1 and self._backend.forbids_broadcast(op.name):
            return None
        if _has_channel_qparams(node) and not found.moves_channel_qparams:
            return None
        # A tensor that is written into the arguments has no node, so nothing could permute it.
        literals = (each for each in tree_leaves(node.args) if isinstance(each, torch.Tensor))
        return None if any(each.dim() for each in literals) else found

    def is_barred(self, op: Schema) -> bool:
        return op in self._uncrossable or self._backend.is_uncrossable(*op.name.split("::"))

    def _kind(self, node: Node, op: Schema) -> str:
        return row.kind if (row := self._row(node, op)) else "wall"

    def _row(self, node: Node, op: Schema) -> _core.Row | None:
        count = sum(map(is_tensor, [*node.args, *node.kwargs.values()]))
        tags = op.overload.tags
        is_tagged = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
        listed = self._rows.get((op.family, count)) or self._rows.get((op.family, 0))
        return listed or (self._rows["aten::pointwise", 0] if is_tagged else None)


@functools.cache
def _chip_permutes() -> set[str]:
    return {op for name in _core.shipped_backends() for op in _core.Backend(name).permutes()}


def _probed_order(node: Node, op: Schema) -> list[int] | None:
    """Runs one of ATen's many spellings on an empty tensor whose sizes all differ."""
    data = permuted(node)
    if node.all_input_nodes != [data]:
        return None
    sizes = list(range(2, rank(data) + 2))
    probe = torch.empty_strided(sizes, [0] * len(sizes), device="meta")
    args, kwargs = map_arg((node.args, node.kwargs), lambda _: probe)
    if op.name == "aten::einsum" and (len(args[1]) != 1 or _repeats_a_label(args[0])):
        return None
    if op.full_name in ("aten::permute.default", "aten::permute_copy.default"):
        return [axis % len(sizes) for axis in argument(node, "dims")]  # The common case, quickly.
    order = [size - 2 for size in op.overload(*args, **kwargs).shape]
    return order if len(order) == len(sizes) else None


def _repeats_a_label(equation: str) -> bool:
    labels = [each for each in equation.partition("->")[0] if each.isalpha()]
    return len(set(labels)) != len(labels)


def _has_channel_qparams(node: Node) -> bool:
    """Whether its `meta` has scales along an axis of one of its tensors.

    A pass may leave another node's scales there, such as those of a convolution's weights.
    """
    arguments = tree_leaves(node.args)
    for key, tensors in (("input_qparams", arguments), ("output_qparams", [node])):
        for k, qparams in (node.meta.get(key) or {}).items():
            is_scalar = k >= len(tensors) or not isinstance(tensors[k], Node)
            is_scalar = is_scalar or (is_tensor(tensors[k]) and rank(tensors[k]) == 0)
            if getattr(qparams, "per_channel", False) and not is_scalar:
                return True
    return False
