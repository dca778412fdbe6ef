"""The kinds of op that a permute may cross: how each looks to the engine, and how it comes back.

One function reads each kind. It gives the engine a row of the op table (docs/ops.md), operands and
attributes. The engine hands back a `Call` with other shapes and attributes, and the op's `respell`
turns that into the shapes and arguments that the FX node takes.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from untwist._core import Row
from untwist.torch._nodes import (
    are_ints,
    argument,
    declared_arguments,
    is_tensor,
    rank,
    results_of,
    schema,
)
from untwist.torch._sizes import Shape, product

_ATEN = ("aten::", "quantized_decomposed::")
#: The other kinds rely on how ATen spells its arguments, which no row says.
_PLAIN_KINDS = ("elementwise", "along", "reduce", "concat", "matmul")


@dataclass(frozen=True)
class Call:
    operands: list[Shape]
    results: list[Shape]
    #: By name. A tuple is a shape, and a tensor becomes a constant of the program.
    arguments: dict[str, Any] = field(default_factory=dict)
    #: From the engine: what the op's last operand now holds, if that is an array.
    array: torch.Tensor | None = None
    #: For the FX node: changes to its `meta`, and to the arguments of the fused node.
    meta: dict[str, Any] = field(default_factory=dict)
    fused_arguments: dict[str, Any] = field(default_factory=dict)


@dataclass
class Op:
    node: Node
    #: What follows the colon in the engine's row. Empty where it is `equivalent` itself.
    row: str
    #: An array is a constant that only the engine sees.
    operands: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    #: Afterwards the writer drops whatever is no argument of the op.
    respell: Callable[[Call], Call] = lambda call: call
    #: The ONNX op that computes the same, if any. A limit on either name holds.
    equivalent: str = ""
    #: The engine sees its tensors as matrices, whose rows and columns may change order. The node
    #: keeps its shapes.
    as_matrices: bool = False
    moves_channel_qparams: bool = False
    #: An elementwise op that the hardware fuses with this one, so that nothing may come between.
    fused: Node | None = None

    def unseen_operands(self) -> list[Node]:
        """The uses of nodes that the engine is not told of. They keep their shapes and orders."""
        uses = Counter(n for n in tree_leaves((self.node.args, self.node.kwargs)) if is_tensor(n))
        return list((uses - Counter(self.operands)).elements())


def read(node: Node, row: Row | None) -> Op | None:
    """Nothing if this node's arguments make it a wall."""
    if not row or row.kind not in (_READERS if row.op.startswith(_ATEN) else _PLAIN_KINDS):
        return None
    arguments = tree_leaves([argument(node, name) for name in declared_arguments(node)])
    data = [each for k, each in enumerate(filter(is_tensor, arguments)) if row.is_data(k)]
    found = _READERS[row.kind](node, row, data) if data else None
    return found and replace(found, equivalent=found.equivalent or row.equivalent)


def _elementwise(node: Node, row: Row, operands: list[Node]) -> Op | None:
    order = list(argument(node, "dim_order") or [])
    formats = (torch.channels_last, torch.channels_last_3d)
    if order != sorted(order) or argument(node, "memory_format") in formats:
        return None
    if argument(node, "train") or not is_tensor(node):
        return None

    def respell(call: Call) -> Call:
        (result,) = call.results
        shapes = []
        for operand, shape in zip(operands, call.operands, strict=True):
            # Equal ranks stay equal, as TOSA demands. Rank 0 has a say in type promotion.
            least = len(result) if rank(operand) == rank(node) else 1
            shapes.append((1,) * (least - len(shape)) + shape if rank(operand) else ())
        return Call(shapes, [result], {"dim_order": list(range(len(result)))} if order else {})

    namesake = node.target.__name__.split(".")[-2].title().replace("_", "")
    return Op(node, "elementwise", operands, {}, respell, row.equivalent or namesake)


def _on_axes(node: Node, row: Row, operands: list[Node], kind: str) -> Op | None:
    """An op with its axis, or its list of axes, in one argument.

    One axis stays one axis, as TOSA's reductions demand; several may be cut into more.
    """
    given = argument(node, row.axes)
    axes = [given] if isinstance(given, int) else given
    if not rank(operands[0]) or not axes or not are_ints(axes):
        return None
    axes = [axis % rank(operands[0]) for axis in axes]
    if len(set(axes)) != len(axes):
        return None
    key = "axis" if len(axes) == 1 else "axes"

    def respell(call: Call) -> Call:
        moved = call.arguments[key]
        needs_list = key == "axis" and not isinstance(given, int)
        return replace(call, arguments={row.axes: [moved] if needs_list else moved})

    attributes = {key: axes[0] if key == "axis" else axes}
    return Op(node, f"{kind} {key}={key}", operands, attributes, respell)


def _reduce(node: Node, row: Row, operands: list[Node]) -> Op | None:
    found = _on_axes(node, row, operands, "reduce")
    if found:
        found.attributes["keepdims"] = int(results_of(node)[0].dim() == rank(operands[0]))
    return found


def _concat(node: Node, row: Row, operands: list[Node]) -> Op | None:
    if not is_tensor(node) or any(rank(each) != rank(node) for each in operands):
        return None
    found = _on_axes(node, row, operands, "concat")
    if found and not are_ints([n.meta["val"].shape[found.attributes["axis"]] for n in operands]):
        return _on_axes(node, row, operands, "along resizes")
    return found


def _quantize(node: Node, row: Row, operands: list[Node]) -> Op | None:
    # To the engine one scale is a scale for the whole tensor, with no axis to renumber.
    is_single = str(operands[1].meta["val"].numel()) == "1"
    kind = "along (data fixed)" if is_single else "quantize (data channel)"
    return _on_axes(node, row, operands, kind)


def _pad(node: Node, row: Row, operands: list[Node]) -> Op | None:
    """PyTorch lists a start and an end for each axis from the last; the engine all starts first."""
    data, pad = operands[0], argument(node, row.extents)
    if argument(node, "mode") not in (None, "constant") or not are_ints(pad):
        return None
    full = [*pad, *[0] * (2 * rank(data) - len(pad))]
    pads = [*reversed(full[0::2]), *reversed(full[1::2])]
    sizes = zip(data.meta["val"].shape, pads, pads[rank(data) :], strict=False)
    if any((before or after) and not isinstance(size, int) for size, before, after in sizes):
        return None

    def respell(call: Call) -> Call:
        moved, count = call.arguments["pads"], len(call.results[0])
        pairs = [(moved[axis], moved[count + axis]) for axis in reversed(range(count))]
        while len(pairs) > 1 and pairs[-1] == (0, 0):
            pairs.pop()
        return replace(call, arguments={row.extents: [size for pair in pairs for size in pair]})

    return Op(node, "pad extents=pads", [data], {"pads": pads}, respell)


def _tile(node: Node, row: Row, operands: list[Node]) -> Op | None:
    data, repeats = operands[0], argument(node, row.extents)
    if not are_ints(repeats) or len(repeats) != rank(data):
        return None
    return Op(node, f"tile extents={row.extents}", [data], {row.extents: list(repeats)})


def _expand(node: Node, row: Row, operands: list[Node]) -> Op | None:
    data, result = operands[0], node.meta["val"].shape
    before = [1] * (len(result) - rank(data)) + list(data.meta["val"].shape)
    sizes = [new if str(old) != str(new) else 1 for old, new in zip(before, result, strict=True)]

    def respell(call: Call) -> Call:
        return replace(call, arguments={row.extents: call.results[0]})

    op = Op(node, "expand extents=sizes", [data], {"sizes": sizes}, respell)
    return op if are_ints(sizes) else None


def _trailing(node: Node, row: Row, operands: list[Node]) -> Op | None:
    """The row's argument holds the sizes of the axes that the op covers."""
    data = operands[0]
    axis = rank(data) - len(argument(node, row.axes))
    return Op(node, "trailing_fixed axis=axis", [data], {"axis": axis})


def _matmul(node: Node, row: Row, operands: list[Node]) -> Op | None:
    if len(operands) != 2 or min(map(rank, operands)) < 2:
        return None
    if row.op == "aten::bmm" and _is_one_matrix(operands[1]):
        return Op(node, "trailing_fixed axis=axis", operands[:1], {"axis": 1}, as_matrices=True)

    def respell(call: Call) -> Call:
        """The engine may split the batch axis, which only `matmul` accepts."""
        left, right = call.operands
        if row.op == "aten::matmul":
            return Call(call.operands, call.results)
        batch = (product(right[:-2]),) if rank(node) == 3 else ()
        rows = product(left[:-1]) if batch in ((), (1,)) else left[-2]
        return Call([(*batch, rows, left[-1]), (*batch, *right[-2:])], [(*batch, rows, right[-1])])

    # Only the standard op may swap its sides, which would leave their zero points behind.
    is_plain = operands[0].meta["val"].dtype == node.meta["val"].dtype
    is_standard = row.equivalent == "MatMul" and is_plain and "input_qparams" not in node.meta
    return Op(node, "" if is_standard else "matmul (left right)", operands, {}, respell)


def _is_one_matrix(batch: Node) -> bool:
    """Whether it is a matrix that was expanded, as `to_edge` does to the weights of a `linear`.

    Each row of the other side then meets the same matrix, so rows may change batches.
    """
    node, matrix = batch, batch.meta["val"].shape[-2:]
    while (op := schema(node)) and op.family in ("aten::view", "aten::expand"):
        node = node.args[0]
        if not is_tensor(node) or str(node.meta["val"].shape[-2:]) != str(matrix):
            return False
    return rank(batch) > rank(node) == 2


def _gemm(node: Node, row: Row, operands: list[Node]) -> Op | None:
    is_linear = "weight" in declared_arguments(node)
    operands = operands if is_linear else [*operands[1:], operands[0]]
    if rank(operands[1]) != 2 or any(rank(bias) != 1 for bias in operands[2:]):
        return None
    return Op(
        node, "gemm (left right data)", operands, {"transB": int(is_linear)}, as_matrices=True
    )


_READERS: dict[str, Callable[[Node, Row, list[Node]], Op | None]] = {
    "elementwise": _elementwise,
    "along": lambda node, row, operands: _on_axes(node, row, operands, "along resizes"),
    "reduce": _reduce,
    "concat": _concat,
    "quantize": _quantize,
    "pad": _pad,
    "tile": _tile,
    "expand": _expand,
    "trailing_fixed": _trailing,
    "matmul": _matmul,
    "gemm": _gemm,
}
