"""How a tensor lies in memory, and copies that restore it."""

from collections.abc import Callable
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false
from torch.fx import Node

from untwist.torch._nodes import are_ints

_ATEN = torch.ops.aten


def lie_alike(one: torch.Tensor, other: torch.Tensor) -> bool:
    """For tensors of one shape. The stride of an axis of size 1 means nothing."""
    if one is other or one.layout != torch.strided:
        return True
    axes = zip(one.shape, one.stride(), other.stride(), strict=True)
    same_start = str(one.storage_offset()) == str(other.storage_offset())
    return same_start and all(str(size) == "1" or str(a) == str(b) for size, a, b in axes)


def dim_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory, as the edge dialect works them out."""
    strides = [each if isinstance(each, int) else each.node.hint or 0 for each in tensor.stride()]
    return sorted(range(tensor.dim()), key=lambda axis: -strides[axis])


def has_dim_order(tensor: torch.Tensor) -> bool:
    return dim_order(tensor) != list(range(tensor.dim()))


def only_restates(order: list[int], tensor: torch.Tensor) -> bool:
    """Whether a permute by `order` leaves a tensor with a dim order as it lies in memory."""
    moving = [
        [k for k in axes if str(tensor.shape[k]) != "1"] for axes in (order, dim_order(tensor))
    ]
    return has_dim_order(tensor) and moving[0] == moving[1]


def with_strides(node: Node, like: torch.Tensor, call: Callable[..., Node]) -> Node:
    """An ATen copy of `node` with the strides of `like`. `call(op, *arguments)` adds a node.

    With symbolic sizes the copy has the same order of axes in memory, but no gaps.
    """
    if is_contiguous_or_false(like):
        return call(_ATEN.clone.default, node, memory_format=torch.contiguous_format)
    # No copy can write to an axis of stride 0, so such an axis is cut down and expanded again.
    source = node
    for axis, stride in enumerate(like.stride()):
        if str(stride) == "0":
            source = call(_ATEN.slice.Tensor, source, axis, 0, 1)
    sizes: list[Any] = [
        size if isinstance(size, int) else call(_ATEN.sym_size.int, source, axis)
        for axis, size in enumerate(source.meta["val"].shape)
    ]
    kind = {"dtype": like.dtype, "device": like.device}
    if are_ints(like.stride()):
        empty = call(_ATEN.empty_strided.default, sizes, list(like.stride()), **kind)
    else:
        empty = call(_ATEN.empty_permuted.default, sizes, list(like.dim_order()), **kind)
    copy = call(_ATEN.slice_scatter.default, empty, source)
    return copy if source is node else call(_ATEN.expand_as.default, copy, node)
