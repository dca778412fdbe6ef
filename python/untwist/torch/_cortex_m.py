"""The op of Cortex-M that a row cannot describe. The others are in cortex-m.toml."""

from torch._ops import OpOverload
from torch.fx import Node

from untwist._core import Row
from untwist.torch import _ops
from untwist.torch._constants import Constants
from untwist.torch._nodes import are_ints, argument, rank
from untwist.torch._ops import Call, Op
from untwist.torch._sizes import Shape


def read(node: Node, name: str, row: Row | None, constants: Constants) -> Op | None:
    return _pad(node) if name == "cortex_m::pad" else _ops.read(node, row)


def _pad(node: Node) -> Op | None:
    """It takes four starts and four ends, whatever the rank."""
    data = argument(node, "input")
    shape = tuple(data.meta["val"].shape)
    order = (0, 3, 1, 2) if _passes_for_channels_last(shape) else range(4 - rank(data), 4)
    pads = [argument(node, side)[k] for side in ("pre_pad", "post_pad") for k in order]
    # An axis of size 1 that is not padded can be dropped again, as `respell` may have to.
    pads_a_unit = any(pad and size == 1 for pad, size in zip(pads, shape * 2, strict=True))
    # In ATen a permute is a view, whose strides would tell the op to read its pads otherwise.
    if not are_ints(shape) or pads_a_unit or isinstance(node.target, OpOverload):
        return None

    def respell(call: Call) -> Call:
        (before,), (after,), moved = call.operands, call.results, call.arguments["pads"]
        drops = _passes_for_channels_last(before)
        axes = [k for k, size in enumerate(before) if size != 1 or not drops]
        sides = {
            side: [0] * (4 - len(axes)) + [moved[start + k] for k in axes]
            for side, start in (("pre_pad", 0), ("post_pad", len(before)))
        }
        return Call([tuple(before[k] for k in axes)], [tuple(after[k] for k in axes)], sides)

    return Op(node, "pad extents=pads", [data], {"pads": pads}, respell, "Pad")


def _passes_for_channels_last(shape: Shape) -> bool:
    """ExecuTorch takes such a tensor for a channels-last one, and reads the pads in that order."""
    return len(shape) == 4 and (shape[1] == 1 or shape[2] == shape[3] == 1)
