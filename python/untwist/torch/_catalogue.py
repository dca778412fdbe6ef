"""Tells which op an FX node is. What is not found here is a wall."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node, map_arg

from untwist import _core
from untwist.torch import _ops
from untwist.torch._constants import Constants
from untwist.torch._nodes import OpSet, Schema, are_ints, argument, is_tensor, rank, schema
from untwist.torch._ops import Attributes, Op


def _names(namespace: str, names: str) -> list[str]:
    return [f"{namespace}::{name}" for name in names.split()]


PERMUTES = {*_names("aten", "permute transpose swapaxes swapdims t"), "channels_last::permute"}
VIEWS = {
    *_names("aten", "view _unsafe_view reshape view_as reshape_as alias"),
    *_names("aten", "flatten unflatten squeeze unsqueeze"),
}

#: Elementwise ops that lack torch.Tag.pointwise. Each tensor operand is data.
_ELEMENTWISE = {
    *_names("aten", "hardswish hardsigmoid hardtanh relu6 leaky_relu elu gelu log_sigmoid"),
    *_names("aten", "_to_copy to contiguous clone detach dropout where floor_divide"),
    *_names("aten", "full_like zeros_like ones_like"),
    *_names("dim_order_ops", "_to_dim_order_copy _clone_dim_order"),
    *_names("cortex_m", "minimum maximum"),
    *_names("tosa", "ABS ADD SUB MUL POW INTDIV NEGATE RECIPROCAL RSQRT EXP LOG SIN COS CEIL"),
    *_names("tosa", "FLOOR CLZ CLAMP ERF SIGMOID TANH MAXIMUM MINIMUM SELECT CAST EQUAL GREATER"),
    *_names("tosa", "GREATER_EQUAL ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR"),
    *_names("tosa", "BITWISE_NOT LOGICAL_AND LOGICAL_OR LOGICAL_XOR LOGICAL_NOT"),
    *_names("tosa", "LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT"),
}
#: Only the first operand is data; the others are tables and scales.
_UNARY = re.compile(
    r"(quantized_decomposed|cortex_m|cadence)::(de)?quantize_per_tensor(_asym\w+)?"
    r"|cadence::(requantize|quantized_relu\w*)|cortex_m::quantized_activation"
    r"|tosa::(TABLE|RESCALE)"
)
#: Elementwise only for operands of one shape: their kernels broadcast along a fixed axis.
_UNBROADCAST = re.compile(r"(cortex_m|cadence)::quantized_(add|mul|div)\w*")

#: Ops that work along some axes and keep the rank: the ONNX op, and the argument with the axes.
_ALONG = {
    **dict.fromkeys(_names("aten", "slice narrow index_select glu"), ("Slice", "dim")),
    **dict.fromkeys(_names("aten", "split split_with_sizes chunk"), ("Split", "dim")),
    **dict.fromkeys(_names("aten", "softmax _softmax _safe_softmax"), ("Softmax", "dim")),
    **dict.fromkeys(_names("aten", "log_softmax _log_softmax"), ("LogSoftmax", "dim")),
    **dict.fromkeys(_names("aten", "flip roll"), ("Slice", "dims")),
    "aten::cumsum": ("CumSum", "dim"),
    "aten::repeat_interleave": ("Tile", "dim"),
    "tosa::REVERSE": ("Slice", "axis"),
}
_REDUCTIONS = {
    **dict.fromkeys(["aten::sum", "tosa::REDUCE_SUM"], "ReduceSum"),
    **dict.fromkeys(["aten::prod", "tosa::REDUCE_PRODUCT"], "ReduceProd"),
    **dict.fromkeys(
        ["aten::amax", "aten::any", "tosa::REDUCE_MAX", "tosa::REDUCE_ANY"], "ReduceMax"
    ),
    **dict.fromkeys(
        ["aten::amin", "aten::all", "tosa::REDUCE_MIN", "tosa::REDUCE_ALL"], "ReduceMin"
    ),
    **dict.fromkeys(_names("aten", "mean var std"), "ReduceMean"),
    "aten::logsumexp": "ReduceLogSumExp",
    "aten::argmax": "ArgMax",
    "aten::argmin": "ArgMin",
    "aten::select": "Gather",
}


@dataclass
class Catalogue:
    backend: _core.Backend
    permutes: OpSet
    uncrossable: OpSet
    constants: Constants

    def __post_init__(self) -> None:
        self._own_ops = self.backend.elementwise_ops()

    def permutation(self, node: Node, op: Schema) -> list[int] | None:
        """The order of the axes, if the node is a permute."""
        declared = op in self.permutes or self.backend.is_permute(*op.name.split("::"))
        if not (declared or op.family in PERMUTES) or self._is_barred(op):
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
        if order and op in self.permutes:
            raise _core.UsageError(
                f"{op.full_name} cannot be a permute: it must take a tensor, "
                "and then a list of axes or two axes to swap"
            )
        return None

    def is_view(self, op: Schema) -> bool:
        return (
            op.family in VIEWS and not op.full_name.endswith(".dtype") and not self._is_barred(op)
        )

    def crossable(self, node: Node, op: Schema) -> Op | None:
        if self._is_barred(op) or not (describe := self._describer(op)):
            return None
        found = describe(node, op)
        if found is None or self.backend.is_uncrossable("", found.like):
            return None
        if _has_channel_qparams(node) and not isinstance(found, _ops.PointwiseConv):
            return None
        # What the engine does not see must be there whatever it does.
        hidden: Counter[Any] = Counter()
        map_arg((node.args, node.kwargs), lambda each: hidden.update([each]))
        hidden -= Counter(found.operands)
        return None if any(is_tensor(n) and n.op != "placeholder" for n in hidden) else found

    def _is_barred(self, op: Schema) -> bool:
        return op in self.uncrossable or self.backend.is_uncrossable(*op.name.split("::"))

    def _describer(self, op: Schema) -> Callable[[Node, Schema], Op | None] | None:
        if op.family == "tosa::CONV2D":
            return self._pointwise_conv
        if op.family in _ALONG:
            return _along
        if op.family in _REDUCTIONS:
            return _reduction
        if op.family in _DESCRIBERS:
            return _DESCRIBERS[op.family]
        tags = op.overload.tags
        tagged = torch.Tag.pointwise in tags and torch.Tag.nondeterministic_seeded not in tags
        listed = op.name in _ELEMENTWISE or _UNARY.fullmatch(op.name)
        own = _UNBROADCAST.fullmatch(op.name) or op.name in self._own_ops
        return self._elementwise if tagged or listed or own else None

    def _elementwise(self, node: Node, op: Schema) -> Op | None:
        operands = [each for name in op.arguments if is_tensor(each := argument(node, name))]
        if _UNARY.fullmatch(op.name):
            operands = operands[:1]
        elif _UNBROADCAST.fullmatch(op.name):
            operands = [argument(node, name) for name in op.arguments if name in _SIDES]
            if len({str(each.meta["val"].shape) for each in operands}) != 1:
                return None
        elif op.name not in _ELEMENTWISE:
            roles = self._own_ops.get(op.name, [True])
            operands = [n for k, n in enumerate(operands) if roles[min(k, len(roles) - 1)]]
        if not operands or _names_an_axis(node, op) or argument(node, "train"):
            return None
        if op.name == "tosa::RESCALE" and _is_accumulator(operands[0]):
            return None
        like = op.name.partition("::")[2].title().replace("_", "")
        return _ops.Elementwise(node, like, "elementwise type=to", list(operands))

    def _pointwise_conv(self, node: Node, op: Schema) -> Op | None:
        data, weights, bias, stride, pad = (argument(node, name) for name in list(op.arguments)[:5])
        if not are_ints(pad) or any(pad) or tuple(stride) != (1, 1):
            return None
        channels, *kernel, _ = weights.meta["val"].shape
        stored = self.constants.data(bias)
        if kernel != [1, 1] or stored is None or stored.shape != (channels,):
            return None
        if self.constants.data(weights) is None:
            return None
        operands = [data, weights, torch.arange(channels)]
        return _fusing(_ops.PointwiseConv(node, "Conv", _LINEAR, operands, {"transB": 1}))


_SIDES = ("self", "other", "X", "Y")
_LINEAR = "gemm (left right data) type=to"


def _has_channel_qparams(node: Node) -> bool:
    tables = (node.meta.get(key) or {} for key in ("input_qparams", "output_qparams"))
    return any(getattr(each, "per_channel", False) for table in tables for each in table.values())


def _names_an_axis(node: Node, op: Schema) -> bool:
    """Whether an elementwise op has a memory format or scales that are tied to an axis."""
    if op.name == "tosa::RESCALE":
        return len(argument(node, "scale")) != 1
    order = list(argument(node, "dim_order") or [])
    channels_last = (torch.channels_last, torch.channels_last_3d)
    return order != sorted(order) or argument(node, "memory_format") in channels_last


def _is_accumulator(node: Node) -> bool:
    op = schema(node)
    widens = op and op.name.startswith("tosa::") and ("CONV" in op.name or "MATMUL" in op.name)
    return bool(widens and not node.meta["val"].dtype.is_floating_point)


def _fusing(op: Op) -> Op | None:
    """Makes one op of an integer product and the RESCALE of its accumulator."""
    if not _is_accumulator(op.node):
        return op
    readers = [(user, schema(user)) for user in op.node.users]
    if len(readers) != 1 or not readers[0][1] or readers[0][1].name != "tosa::RESCALE":
        return None
    op.fused = readers[0][0]
    return op


def _first(node: Node, op: Schema) -> Any:
    return argument(node, next(iter(op.arguments)))


def _axes(node: Node, name: str, data: Node) -> tuple[str, Attributes] | None:
    """The row's text and the attribute for the axes in an argument.

    One axis stays one axis, as TOSA's reductions demand; several may be cut into more.
    """
    given = argument(node, name)
    axes = [given] if isinstance(given, int) else given
    if not is_tensor(data) or not rank(data) or not axes or not are_ints(axes):
        return None
    axes = [axis % rank(data) for axis in axes]
    if len(set(axes)) != len(axes):
        return None
    return ("axis=axis", {"axis": axes[0]}) if len(axes) == 1 else ("axes=axes", {"axes": axes})


def _along(node: Node, op: Schema) -> Op | None:
    like, name = _ALONG[op.family]
    data = _first(node, op)
    if not (axes := _axes(node, name, data)):
        return None
    row = f"along {axes[0]} resizes type=to"
    return _ops.WithAxes(node, like, row, [data], axes[1], argument=name)


def _reduction(node: Node, op: Schema) -> Op | None:
    name = "dim" if "dim" in op.arguments else "axis"
    data = _first(node, op)
    if not is_tensor(node) or not (axes := _axes(node, name, data)):
        return None
    attributes = axes[1] | {"keepdims": int(rank(node) == rank(data))}
    row = f"reduce {axes[0]} type=to"
    return _ops.WithAxes(node, _REDUCTIONS[op.family], row, [data], attributes, argument=name)


def _concat(node: Node, op: Schema) -> Op | None:
    name = "dim" if "dim" in op.arguments else "axis"
    parts = list(_first(node, op))
    if not (axes := _axes(node, name, node)) or any(rank(each) != rank(node) for each in parts):
        return None
    is_static = all(isinstance(each.meta["val"].shape[axes[1]["axis"]], int) for each in parts)
    row = "concat axis=axis type=to" if is_static else "along axis=axis resizes type=to"
    return _ops.WithAxes(node, "Concat", row, parts, axes[1], argument=name)


def _per_channel_quantize(node: Node, op: Schema) -> Op | None:
    data, *channels = (argument(node, name) for name in ("input", "scales", "zero_points"))
    if not (axes := _axes(node, "axis", data)):
        return None
    like = "DequantizeLinear" if "dequantize" in op.name else "QuantizeLinear"
    operands = [data, *filter(is_tensor, channels)]
    # To the engine one scale is a scale for the whole tensor, with no axis to renumber.
    is_single = str(data.meta["val"].shape[axes[1]["axis"]]) == "1"
    row = f"{'along (data fixed)' if is_single else 'quantize (data channel)'} axis=axis type=to"
    return _ops.WithAxes(node, like, row, operands, axes[1], argument="axis")


def _pad(node: Node, op: Schema) -> Op | None:
    data, pad = _first(node, op), argument(node, "pad")
    if argument(node, "mode") not in (None, "constant") or not are_ints(pad):
        return None
    full = [*pad, *[0] * (2 * rank(data) - len(pad))]
    pads = [*reversed(full[0::2]), *reversed(full[1::2])]
    sizes = zip(data.meta["val"].shape, pads, pads[rank(data) :], strict=False)
    if any((before or after) and not isinstance(size, int) for size, before, after in sizes):
        return None
    return _ops.Pad(node, "Pad", "pad extents=pads", [data], {"pads": pads})


def _repeat(node: Node, op: Schema) -> Op | None:
    data, repeats = _first(node, op), argument(node, "repeats")
    if not are_ints(repeats) or len(repeats) != rank(data):
        return None
    return _ops.Repeat(node, "Tile", "tile extents=repeats", [data], {"repeats": list(repeats)})


def _expand(node: Node, op: Schema) -> Op | None:
    data, result = _first(node, op), node.meta["val"].shape
    before = [1] * (len(result) - rank(data)) + list(data.meta["val"].shape)
    sizes = [new if str(old) != str(new) else 1 for old, new in zip(before, result, strict=True)]
    if not are_ints(sizes):
        return None
    return _ops.Expand(node, "Expand", "expand extents=sizes", [data], {"sizes": sizes})


def _layer_norm(node: Node, op: Schema) -> Op | None:
    data = _first(node, op)
    axis = rank(data) - len(argument(node, "normalized_shape"))
    return Op(node, "LayerNormalization", "trailing_fixed axis=axis", [data], {"axis": axis})


def _product(node: Node, op: Schema) -> Op | None:
    left, right = (argument(node, name) for name in list(op.arguments)[:2])
    if min(rank(left), rank(right)) < 2:
        return None
    # Only the standard op may swap its sides, which would leave their zero points behind.
    is_plain = left.meta["val"].dtype == node.meta["val"].dtype and "input_qparams" not in node.meta
    row = "" if is_plain else "matmul (left right) type=to"
    return _fusing(_ops.Product(node, "MatMul", row, [left, right]))


def _linear(node: Node, op: Schema) -> Op | None:
    is_addmm = op.name == "aten::addmm"
    names = ("mat1", "mat2", "self") if is_addmm else ("input", "weight", "bias")
    operands = [each for name in names if is_tensor(each := argument(node, name))]
    if rank(operands[1]) != 2 or any(rank(bias) != 1 for bias in operands[2:]):
        return None
    return _ops.Linear(node, "Gemm", _LINEAR, operands, {"transB": int(not is_addmm)})


_DESCRIBERS: dict[str, Callable[[Node, Schema], Op | None]] = {
    **dict.fromkeys(["aten::cat", "aten::concat", "tosa::CONCAT"], _concat),
    **dict.fromkeys(
        _names("quantized_decomposed", "quantize_per_channel dequantize_per_channel"),
        _per_channel_quantize,
    ),
    **dict.fromkeys(_names("aten", "constant_pad_nd pad"), _pad),
    **dict.fromkeys(_names("aten", "layer_norm rms_norm"), _layer_norm),
    **dict.fromkeys(["aten::mm", "aten::bmm", "aten::matmul", "tosa::MATMUL"], _product),
    **dict.fromkeys(_names("aten", "linear addmm"), _linear),
    "aten::repeat": _repeat,
    "aten::expand": _expand,
}
