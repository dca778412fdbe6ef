"""The ops of Arm's TOSA dialect that a row cannot describe. The others are in tosa.toml."""

from typing import Any

import torch
from torch.fx import Node

from untwist._core import Row
from untwist.torch import _ops
from untwist.torch._constants import Constants
from untwist.torch._nodes import are_ints, argument, schema
from untwist.torch._ops import Call, Op


def read(node: Node, name: str, row: Row | None, constants: Constants) -> Op | None:
    found = _pointwise_conv(node, constants) if name == "tosa::CONV2D" else _ops.read(node, row)
    # Several scales are tied to the last axis.
    is_rescale = name == "tosa::RESCALE"
    if not found or (is_rescale and (len(node.args[2]) != 1 or _is_accumulator(node.args[0]))):
        return None
    if name == "tosa::TABLE":
        found.respell = _table
    if not _is_accumulator(node):
        return found
    # An integer product and the RESCALE of its accumulator are one op.
    found.fused, *others = node.users or [None]
    op = found.fused and schema(found.fused)
    return found if op and op.name == "tosa::RESCALE" and not others else None


def _table(call: Call) -> Call:
    """ExecuTorch keeps a TABLE off [N, 1, 1, C], which Ethos-U85 gets wrong after a product."""
    (shape,) = call.results
    shape = (1, 1, shape[0], shape[3]) if len(shape) == 4 and shape[1:3] == (1, 1) else shape
    return Call([shape], [shape])


def _pointwise_conv(node: Node, constants: Constants) -> Op | None:
    """A CONV2D with a 1x1 kernel, which is also how Arm's backend writes a linear layer.

    In place of the bias, the engine gets the numbers of the output channels. Their new order is
    then given to the bias and to the scales.
    """
    data, weights, bias, stride, pad = node.args[:5]
    if not are_ints(pad) or any(pad) or tuple(stride) != (1, 1):
        return None
    channels, *kernel, _ = weights.meta["val"].shape
    stored = constants.data(bias)
    if kernel != [1, 1] or stored is None or stored.shape != (channels,):
        return None

    def respell(call: Call) -> Call:
        assert call.array is not None
        order = call.array.flatten().tolist()
        moved = Call(call.operands, call.results)
        if order != sorted(order):
            moved.arguments["bias"] = stored[order]
            if qparams := node.meta.get("input_qparams"):
                moved.meta["input_qparams"] = {k: _reordered(q, order) for k, q in qparams.items()}
            if op.fused and len(scales := argument(op.fused, "scale")) > 1:
                moved.fused_arguments["scale"] = [scales[k] for k in order]
        return moved

    operands = [data, weights, torch.arange(channels)]
    op = Op(node, "gemm (left right data)", operands, {"transB": 1}, respell, "Conv")
    op.as_matrices = op.moves_channel_qparams = True
    return None if constants.data(weights) is None else op


def _reordered(qparams: Any, order: list[int]) -> Any:
    if not qparams.per_channel:
        return qparams
    scales, zero_points = qparams.get_scale_per_channel(), qparams.get_zp_per_channel()
    return qparams._replace(scale=[scales[k] for k in order], zp=[zero_points[k] for k in order])


def _is_accumulator(node: Node) -> bool:
    op = schema(node)
    widens = op and op.name.startswith("tosa::") and ("CONV" in op.name or "MATMUL" in op.name)
    return bool(widens and not node.meta["val"].dtype.is_floating_point)
