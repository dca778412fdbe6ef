"""Gives an FX graph to the engine.

The graph is cut at each wall: what a wall reads is an output to the engine, and what it gives is an
input. So walls keep their order and their effects, and the engine needs to know nothing of them.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from untwist import _core
from untwist.torch._catalogue import Catalogue
from untwist.torch._constants import Constants
from untwist.torch._effects import Effects
from untwist.torch._nodes import Schema, argument, is_tensor, schema, schema_of
from untwist.torch._ops import Op
from untwist.torch._sizes import Shape, Sizes, as_matrix, lone_symbols, product, symbols_in

DTYPES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.uint16: "u16",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "f8e4m3fn",
    torch.float8_e5m2: "f8e5m2",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


class Reader:
    def __init__(
        self, graph: Graph, catalogue: Catalogue, constants: Constants, *, keeps_dim_order: bool
    ) -> None:
        self.graph = graph
        self.catalogue = catalogue
        self.constants = constants
        self.effects = Effects(graph)
        self.sizes = Sizes()
        self.shape = functools.cache(lambda node: self.sizes.shape(node.meta["val"]))
        self.engine = _core.Graph()
        self.ops: dict[Node, Op] = {}
        #: The nodes that the engine's answer replaces.
        self.replaced: dict[Node, None] = {}
        #: What the engine's inputs and outputs stand for, in its order.
        self.inputs: list[Node] = []
        self.outputs: dict[Node, int] = {}
        #: The constants, by the address, length and type of their bytes.
        self.stored: dict[tuple[int, int, str], Node | torch.Tensor] = {}

        self._keeps_dim_order = keeps_dim_order
        self._values: dict[Node, int] = {}
        self._parts: dict[Node, list[int]] = {}
        self._fixed: set[Node] = set()
        #: The symbols that can be read off a wall's result, and off any tensor.
        self._given_symbols: set[int] = set()
        self._known_symbols: set[int] = set()
        for node in graph.nodes:
            self._read(node)

    def schema(self, node: Node) -> Any:
        """An in-place op that nothing observes counts as its functional twin."""
        return schema_of(self.effects.functional.get(node)) or schema(node)

    def _read(self, node: Node) -> None:
        if node in self.replaced:
            return
        if node.target is operator.getitem and node.args[0] in self._parts:
            self._values[node] = self._parts[node.args[0]][node.args[1]]
            if node.args[0] in self._fixed:
                self._fixed.add(node)
        elif not self._read_op(node):
            self._read_wall(node)
            return
        self.replaced[node] = None

    def _read_wall(self, node: Node) -> None:
        for operand in node.all_input_nodes:
            if operand in self.replaced and operand in self._values:
                self.outputs[operand] = self.engine.add_output(self._values[operand])
        if is_tensor(node):
            self._given_symbols |= lone_symbols(self.shape(node))
            self._known_symbols |= lone_symbols(self.shape(node))

    def _read_op(self, node: Node) -> bool:
        op = self.schema(node)
        if not op or op.mutates or node in self.effects.pinned:
            return False
        if self._reads_only_the_type(node, op):
            return True
        tensors = [each for each in node.all_input_nodes if is_tensor(each)]
        if not tensors or not self._is_plain(node) or not all(map(self._is_movable, tensors)):
            return False
        if not self._read_move(node, op):
            found = self.catalogue.crossable(node, op, self.constants)
            if found is None or not self._is_sound(found):
                return False
            self._add_op(found)
        if all(map(self._is_fixed, tensors)):
            self._fixed.add(node)
        return True

    def _reads_only_the_type(self, node: Node, op: Schema) -> bool:
        """Such a node must not keep its operand alive in the old order."""
        if op.name == "aten::_assert_tensor_metadata":
            is_static = argument(node, "size") is None and argument(node, "stride") is None
            return is_static and node.args[0] in self.replaced
        if op.full_name == "aten::sym_size.int" and node.args[0] in self.replaced:
            return symbols_in((self.sizes.dim(node.meta["val"]),)) <= self._given_symbols
        return False

    def _is_plain(self, node: Node) -> bool:
        """Whether the node gives dense tensors, of sizes that do not depend on data."""
        value = node.meta.get("val")
        if isinstance(value, list | tuple):
            if any(user.target is not operator.getitem for user in node.users):
                return False
        else:
            value = [value]
        # Arm's backend marks 48-bit and packed tensors, which no permute can move.
        return not node.meta.get("tosa_special_dtype") and all(map(self._is_plain_tensor, value))

    def _is_plain_tensor(self, value: object) -> bool:
        if not isinstance(value, torch.Tensor) or value.dtype not in DTYPES:
            return False
        sizes = value.shape
        if not all(size > 0 if isinstance(size, int) else size.node.has_hint() for size in sizes):
            return False
        if value.layout != torch.strided or not self._keeps_dim_order:
            return bool(value.layout == torch.strided)
        strides = [each if isinstance(each, int) else each.node.hint for each in value.stride()]
        return strides == sorted(strides, reverse=True)

    def _is_movable(self, node: Node) -> bool:
        if node in self._values:
            return True
        return self._is_plain(node) and symbols_in(self.shape(node)) <= self._known_symbols

    def _read_move(self, node: Node, op: Schema) -> bool:
        source = node.args[0] if node.args else None
        if not isinstance(source, Node) or not is_tensor(source) or not is_tensor(node):
            return False
        order = self.catalogue.permutation(node, op)
        if order is not None:
            self._values[node] = self.engine.add_transpose(node.name, self._value(source), order)
        elif self.catalogue.is_view(node, op) and product(self.shape(source)) == product(
            self.shape(node)
        ):
            self._values[node] = self.engine.add_reshape(self._value(source), self.shape(node))
        return node in self._values

    def _is_sound(self, op: Op) -> bool:
        """Whether the shapes bear the op out, in sizes that the engine can compare."""
        operands = [self.shape(each) for each in op.operands if isinstance(each, Node)]
        results = [self.sizes.shape(value) for value in _results(op.fused or op.node)]
        known = self._known_symbols.union(*map(lone_symbols, results))
        if not all(symbols_in(shape) <= known for shape in results):
            return False
        if op.fused and (op.fused in self.effects.pinned or not self._is_plain(op.fused)):
            return False
        if op.row == "elementwise":
            return _broadcast(operands) == results[0]
        if op.row in ("", "matmul (left right)"):
            # The engine may broadcast a constant right side, which a batched product cannot take.
            is_fixed = any(map(self._is_fixed, op.operands))
            batch = _broadcast([shape[:-2] for shape in operands])
            fits = operands[0][-1] == operands[1][-2] and batch == results[0][:-2]
            return fits and not (
                is_fixed and product(results[0][:-2]) != 1 and len(operands[1]) > 2
            )
        return True

    def data(self, node: Node) -> torch.Tensor | None:
        return None if node in self.effects.written else self.constants.data(node)

    def _is_fixed(self, node: Node | torch.Tensor) -> bool:
        """Whether it depends on no input."""
        return not isinstance(node, Node) or node in self._fixed or self.data(node) is not None

    def _add_op(self, op: Op) -> None:
        last = op.fused or op.node
        results = _results(last)
        shapes = [self.shape(n) if isinstance(n, Node) else tuple(n.shape) for n in op.operands]
        shapes += [self.sizes.shape(value) for value in results]
        seen = list(shapes)
        if op.as_matrices:
            seen[0], seen[1], seen[-1] = map(as_matrix, (seen[0], seen[1], seen[-1]))
        operands = [
            self.engine.add_reshape(self._value(operand), shape)
            for operand, shape in zip(op.operands, seen, strict=False)
        ]
        count = len(operands)
        described = (self.schema(op.node).name, op.equivalent, op.row)
        values = self.engine.add_op(
            op.node.name, described, operands, op.attributes, DTYPES[results[0].dtype], seen[count:]
        )
        self.ops[op.node] = op
        self._known_symbols.update(*map(lone_symbols, shapes[count:]))
        if is_tensor(last):
            self._values[last] = self.engine.add_reshape(values[0], shapes[count])
        else:
            self._parts[last] = values
        if op.fused:
            self.replaced.update({op.node: None, op.fused: None})

    def _value(self, operand: Node | torch.Tensor) -> int:
        if isinstance(operand, torch.Tensor):
            return self._add_constant(operand, operand)
        if operand not in self._values:
            if (data := self.data(operand)) is not None:
                self._values[operand] = self._add_constant(data, operand)
            else:
                dtype = DTYPES[operand.meta["val"].dtype]
                self._values[operand] = self.engine.add_input(
                    operand.name, dtype, self.shape(operand)
                )
                self.inputs.append(operand)
        return self._values[operand]

    def _add_constant(self, data: torch.Tensor, source: Node | torch.Tensor) -> int:
        memory = data.contiguous().reshape(-1).view(torch.uint8)
        self.stored[memory.data_ptr(), memory.numel(), DTYPES[data.dtype]] = source
        return self.engine.add_constant(DTYPES[data.dtype], list(data.shape), memory.numpy())


def _results(node: Node) -> Sequence[torch.Tensor]:
    value = node.meta["val"]
    return value if isinstance(value, list | tuple) else [value]


def _broadcast(shapes: Sequence[Shape]) -> Shape | None:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(sizes) > 1:
            return None
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)
