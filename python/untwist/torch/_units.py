"""Finds the quantised units of a graph that has not been partitioned yet.

A partitioner takes an op only as dequantise, op, quantise, and a permute is such an op too:

    conv -> relu -> q -> dq -> permute -> q -> dq -> linear

So the engine sees only the floats that a `dq` gives. It sees `relu -> q -> dq` as a part of the
convolution, and nothing of the second pair, which changes no value. The writer gives each permute
or view of such a tensor a pair of its own again.
"""

from collections.abc import Callable
from typing import Any

from torch.fx import Graph, Node

from untwist.torch._nodes import permuted, schema

_QUANTIZE = "quantized_decomposed::quantize_per_tensor.default"
_DEQUANTIZE = "quantized_decomposed::dequantize_per_tensor.default"
#: Partitioners fuse these with the op before them.
_ACTIVATIONS = ("aten::relu", "aten::relu6", "aten::hardtanh", "aten::clamp")


class Units:
    def __init__(
        self, graph: Graph, is_crossable: Callable[[Node], bool], is_move: Callable[[Node], bool]
    ) -> None:
        #: For each `q` whose result is only dequantised again, one of its `dq`s.
        self.pairs: dict[Node, Node] = {}
        #: The nodes from an op's result up to its `q`, which nothing may come between.
        self.tails: dict[Node, list[Node]] = {}

        def can_lead(node: Node) -> bool:
            is_op = node.op == "call_function" and not is_move(node)
            return is_op and len(node.users) == 1 and not self.is_dequantize(node)

        for node in graph.nodes:
            if not _is_paired(node) or not all(map(is_crossable, [node, *node.users])):
                continue
            self.pairs[node] = next(iter(node.users))
            head, tail = node.args[0], [node]
            is_fused = _is_activation(head) and is_crossable(head) and can_lead(head)
            if is_fused and can_lead(head.args[0]):
                head, tail = head.args[0], [head, node]
            if can_lead(head):
                self.tails[head] = tail

    def is_dequantize(self, node: object) -> bool:
        return isinstance(node, Node) and permuted(node) in self.pairs


def grid(node: Node) -> Any:
    """The scale, zero point, range and type of a `q` or a `dq`."""
    return node.args[1:6]


def _name(node: Node) -> str:
    return op.full_name if (op := schema(node)) else ""


def _is_activation(node: Node) -> bool:
    return _name(node).partition(".")[0] in _ACTIVATIONS and len(node.all_input_nodes) == 1


def _is_paired(node: Node) -> bool:
    if _name(node) != _QUANTIZE or not node.users or len(node.all_input_nodes) != 1:
        return False
    dtype = getattr(node.args[0].meta.get("val"), "dtype", None)
    return all(
        _name(user) == _DEQUANTIZE
        and grid(user) == grid(node)
        and getattr(user.meta.get("val"), "dtype", None) == dtype
        for user in node.users
    )
