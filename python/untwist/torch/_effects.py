"""Finds the nodes whose meaning depends on more than their operands' values."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg

from untwist.torch._nodes import argument, bodies, is_tensor, schema, schema_of

#: The starts of names. The first kind sees the memory around its operand's elements too.
_READS_STORAGE = ("aten::as_strided", "aten::_reshape_alias", "aten::sym_storage", "aten::storage")
_READS_STRIDES = ("aten::view", "aten::sym_stride", "aten::stride", "aten::sym_is_", "aten::is_")


class Effects:
    def __init__(self, graph: Graph) -> None:
        #: In-place ops that nothing can observe, and the op that computes the same.
        self.functional: dict[Node, Any] = {}
        for node in graph.nodes:
            if (op := schema(node)) and op.mutates and (twin := self._functional_twin(node)):
                self.functional[node] = twin
        writers = (node for node in graph.nodes if node not in self.functional)
        #: The tensors that share memory with one that is written to.
        self.written = _reach(
            (each for node in writers for each in _written_operands(node)), self._sharing_memory
        )
        exposed = (n for node in graph.nodes if _reads_storage(node) for n in node.all_input_nodes)
        #: The nodes that must stay as and where they are, and why.
        self.pinned = dict.fromkeys(
            filter(self._may_alias, _reach(exposed, self._aliased)),
            "pinned: an alias whose memory is read by strides",
        )
        for node in self.written:
            self.pinned |= dict.fromkeys([node, *node.users], "pinned: its memory is written to")

    def needs_strides(self, wall: Node) -> bool:
        """Whether it may act differently on the same values in another order in memory.

        Only PyTorch's public and core ops promise not to. Even so, a random op draws in the order
        of memory, and whether a pinned `reshape` copies decides what a later write reaches.
        """
        op = schema(wall)
        if not op or wall in self.pinned or wall.meta.get("unbacked_bindings"):
            return bool(wall.op != "output")
        tags = op.overload.tags
        is_private = op.name.startswith("aten::_") and torch.Tag.core not in tags
        return (
            is_private
            or not op.name.startswith("aten::")
            or op.name.startswith(_READS_STORAGE + _READS_STRIDES)
            or torch.Tag.nondeterministic_seeded in tags
        )

    def _functional_twin(self, node: Node) -> Any:
        op, written = schema(node), node.args[0] if node.args else None
        if not (op and op.name.startswith("aten::") and isinstance(written, Node)):
            return None
        if len(written.users) != 1 or not schema(written) or self._may_alias(written):
            return None
        dtypes = {each.meta["val"].dtype for each in node.all_input_nodes if is_tensor(each)}
        packet = getattr(torch.ops.aten, op.name.removeprefix("aten::").removesuffix("_"))
        twin = getattr(packet, op.full_name.partition(".")[2], None)
        found = schema_of(twin)
        same = found and not found.mutates and list(found.arguments) == list(op.arguments)
        return twin if same and len(dtypes) == 1 else None

    def _may_alias(self, node: Node) -> bool:
        if node.op != "call_function" or node in self.functional:
            return False
        op = schema(node)
        return op.aliases if op else node.target is operator.getitem or bool(node.all_input_nodes)

    def _sharing_memory(self, node: Node) -> list[Node]:
        readers = [user for user in node.users if node in self._aliased(user)]
        return readers + self._aliased(node)

    def _aliased(self, node: Node) -> list[Node]:
        """The operands that the node's result may share memory with."""
        if not self._may_alias(node):
            return []
        op = schema(node)
        return _written_operands(node) if op and op.mutates else node.all_input_nodes


def _reads_storage(node: Node) -> bool:
    if op := schema(node):
        return op.name.startswith(_READS_STORAGE)
    return any(_reads_storage(each) for body in bodies(node) for each in body.nodes)


def _written_operands(node: Node) -> list[Node]:
    written: list[Node] = []
    if op := schema(node):
        names = (name for name, each in op.arguments.items() if op.mutates and each.alias_info)
        map_arg([argument(node, name) for name in names], written.append)
    elif graphs := bodies(node):
        # Each kind of block hands operands to its body in its own way, so all of them count.
        if any(each.op == "placeholder" for body in graphs for each in Effects(body).written):
            written = node.all_input_nodes
    elif node.op in ("call_method", "call_module") or "mutation" in str(node.target):
        written = node.all_input_nodes
    return written


def _reach(start: Iterable[Node], neighbours: Callable[[Node], list[Node]]) -> set[Node]:
    pending = list(start)
    seen = set(pending)
    while pending:
        fresh = set(neighbours(pending.pop())) - seen
        seen |= fresh
        pending.extend(fresh)
    return seen
