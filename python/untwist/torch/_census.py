"""Counts every permute of an FX graph, says why each stays, and draws the graph for the page."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from untwist import _core
from untwist.torch._nodes import bodies, is_tensor, permuted, results_of, schema
from untwist.torch._reader import DTYPES, DimOrders, Reader
from untwist.torch._strides import only_restates

#: As in the engine's reports.
_SYMBOLIC_SIZE = 32
#: The kinds of op that a permute crosses in some orders only.
_FIXES_SOME_AXES = ("gemm", "matmul", "trailing_fixed", "")


class Census:
    """Of the reader's graph as it is now, in the JSON forms of docs/optimize.md."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._graphs = list(_with_bodies(reader.graph))
        nodes = (node for graph in self._graphs for node in graph.nodes)
        self._permutes = dict.fromkeys(filter(reader.catalogue.is_permute, nodes))
        # A node that is written anew keeps its name.
        kinds = {node.name: op.row.partition(" ")[0] for node, op in reader.ops.items()}
        self._fixers = {name for name, kind in kinds.items() if kind in _FIXES_SOME_AXES}

    def tally(self) -> dict[str, int]:
        return {"transposes": len(self._permutes), "bytes": sum(map(self._bytes, self._permutes))}

    def remaining(self) -> list[dict[str, Any]]:
        return [self._reason(node) for node in self._permutes]

    def boxes(self, reasons: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """As tools/view/page/page.js reads them."""
        boxes: list[dict[str, Any]] = []
        places: dict[Node, int] = {}
        by_name = {each["node"]: each for each in reasons}
        for part, graph in enumerate(self._graphs):
            for node in graph.nodes:
                if self._is_stored(node):
                    continue
                operands = node.all_input_nodes
                reads = [places[each] for each in operands if each in places]
                box = {
                    "kind": {"placeholder": "input", "output": "output"}.get(node.op, "op"),
                    "label": _op_name(node) if node.op == "call_function" else node.name,
                    "name": node.name,
                    "tensor": node.name,
                    "type": _type(node),
                    "attributes": ", ".join(str(a) for a in node.args if not _has_nodes(a)),
                    "scope": f"body {part}" if part else "",
                    "part": part,
                    "reads": reads,
                    "constants": [f"{n.name}: {_type(n)}" for n in operands if n not in places],
                    "isConstant": bool(operands) and all(boxes[k]["isConstant"] for k in reads),
                }
                if node in self._permutes:
                    size = self._bytes(node)
                    perm = str(self._order(node)).replace(" ", "")
                    box |= {"kind": "transpose", "perm": perm, "bytes": size}
                    box |= {"size": _core.format_bytes(size)}
                    box |= {"reason": by_name[node.name]} if node.name in by_name else {}
                places[node] = len(boxes)
                boxes.append(box)
        return boxes

    def _is_stored(self, node: Node) -> bool:
        return node.op == "get_attr" or self._reader.constants.data(node) is not None

    def _order(self, node: Node) -> list[int]:
        return self._reader.catalogue.permutation(node, self._reader.schema(node)) or []

    def _bytes(self, node: Node) -> int:
        source = permuted(node)
        if not is_tensor(source):
            return 0
        value = source.meta["val"]
        has_orders = self._reader.dim_orders is not DimOrders.IGNORE
        if has_orders and only_restates(self._order(node), value):
            return 0
        dims = self._reader.shape(source)
        sizes = (d if isinstance(d, int) else d[0] * _SYMBOLIC_SIZE ** len(d[1:]) for d in dims)
        return int(math.prod(sizes) * value.element_size())

    def _reason(self, node: Node) -> dict[str, Any]:
        """`cause` is empty for a permute that the optimiser was free to move."""
        cause = self._reader.walls.get(node)
        if node.graph is not self._reader.graph:
            cause = "inside a block"
        return {
            "node": node.name,
            "tensor": permuted(node).name,
            "type": _type(permuted(node)),
            "perm": self._order(node),
            "bytes": self._bytes(node),
            "producer": self._fixer(node, forward=False),
            "consumer": self._fixer(node, forward=True),
            "cause": "" if cause is None else cause or "this backend does not declare the op",
        }

    def _fixer(self, permute: Node, *, forward: bool) -> str:
        """The nearest node that fixes the order before a permute, or after it."""
        queue, seen = [permute], {permute}
        for current in queue:
            for node in current.users if forward else current.all_input_nodes:
                if node in seen or self._is_stored(node) or _is_vector(node):
                    continue
                is_wall = node in self._reader.walls or node.graph is not self._reader.graph
                if node.name in self._fixers or (is_wall and node.target is not operator.getitem):
                    return self._describe(node)
                seen.add(node)
                queue.append(node)
        return self._describe(next(iter(permute.users), permute) if forward else permuted(permute))

    def _describe(self, node: Node) -> str:
        if node.op == "output":
            return "the output"
        cause = self._reader.walls.get(node)
        kind = _op_name(node) if node.op == "call_function" else "input"
        return f"{kind} '{node.name}'" + (f" ({cause})" if cause else "")


def _with_bodies(graph: Graph) -> Iterator[Graph]:
    yield graph
    for node in graph.nodes:
        for body in bodies(node):
            yield from _with_bodies(body)


def _op_name(node: Node) -> str:
    return op.name if (op := schema(node)) else getattr(node.target, "__name__", str(node.target))


def _is_vector(node: Node) -> bool:
    """Or a number. Neither has an order."""
    value = node.meta.get("val")
    return value.dim() < 2 if is_tensor(node) else isinstance(value, int | torch.SymInt)


def _has_nodes(value: object) -> bool:
    return any(isinstance(each, Node) for each in tree_leaves(value))


def _type(node: Node) -> str:
    """Of its first result."""
    value = next(iter(results_of(node)), None)
    if not isinstance(value, torch.Tensor):
        return ""
    return f"{DTYPES.get(value.dtype, value.dtype)}[{','.join(map(str, value.shape))}]"
