"""Gives an FX graph to the engine.

The graph is cut at each wall: what a wall reads is an output to the engine, and what it gives is an
input. So walls keep their order and their effects, and the engine needs to know nothing of them.
"""

import enum
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from untwist import _core
from untwist.torch._catalogue import Catalogue
from untwist.torch._constants import Constants
from untwist.torch._effects import Effects
from untwist.torch._nodes import (
    Schema,
    argument,
    is_tensor,
    permuted,
    results_of,
    schema,
    schema_of,
)
from untwist.torch._ops import Op
from untwist.torch._sizes import Shape, Sizes, as_matrix, lone_symbols, product, symbols_in
from untwist.torch._strides import has_dim_order
from untwist.torch._units import Units, grid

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


class DimOrders(enum.Enum):
    """What to do about a tensor whose strides are not those of a contiguous one."""

    #: In ATen, and where the strides mean nothing.
    IGNORE = enum.auto()
    #: Only a permute may read it. If that permute goes, a copy makes the tensor contiguous.
    CONVERT = enum.auto()
    #: Whatever reads it is a wall.
    KEEP = enum.auto()


class Reader:
    def __init__(
        self,
        graph: Graph,
        catalogue: Catalogue,
        constants: Constants,
        dim_orders: DimOrders,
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

        #: Why each wall is one, where its op does not say it.
        self.walls: dict[Node, str] = {}
        self.dim_orders = dim_orders
        self.units = Units(graph, self._is_crossable, self._is_move)

        #: For each node of a unit's tail, the op's result.
        self._heads = {each: head for head, tail in self.units.tails.items() for each in tail}
        #: The scales that a tensor has been rounded to, and since only moved.
        self._grids: dict[Node, Any] = {}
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

    def has_dim_order(self, *nodes: Node) -> bool:
        values = (value for node in nodes for value in results_of(node))
        return self.dim_orders is not DimOrders.IGNORE and any(map(has_dim_order, values))

    def _read(self, node: Node) -> None:
        if node in self.replaced:
            return
        source = permuted(node)
        if node.target is operator.getitem and source in self._parts:
            self._values[node] = self._parts[source][node.args[1]]
        elif self._is_unseen(node):
            self._values[node] = self._value(source)
            if self.units.is_dequantize(node):
                self._grids[node] = grid(node)
        elif (cause := self._read_op(node)) is not None:
            self.walls[node] = cause
            self._add_outputs(node.all_input_nodes)
            if is_tensor(node):
                self._given_symbols |= lone_symbols(self.shape(node))
                self._known_symbols |= lone_symbols(self.shape(node))
            return
        if all(map(self._is_fixed, filter(_holds_tensors, node.all_input_nodes))):
            self._fixed.add(node)
        self.replaced[node] = None

    def _is_unseen(self, node: Node) -> bool:
        """Whether the engine takes the node for its operand. See _units.py."""
        if self.units.is_dequantize(node):
            return self._is_movable(node.args[0])
        if node in self._heads:
            return self._heads[node] in self._values and not self._is_fixed(self._heads[node])
        return node in self.units.pairs and self._grids.get(node.args[0]) == grid(node)

    def _add_outputs(self, operands: Iterable[Node]) -> None:
        for operand in operands:
            if operand in self.replaced and operand in self._values:
                self.outputs[operand] = self.engine.add_output(self._values[operand])

    def _read_op(self, node: Node) -> str | None:
        """Nothing if the engine now has the node. For a wall, the cause or ""."""
        op = self.schema(node)
        if cause := self.effects.pinned.get(node):
            return cause
        if not op or op.mutates or node in self._heads:
            return ""
        if self._reads_only_the_type(node, op):
            return None
        if self.catalogue.is_barred(op):
            return "declared uncrossable"
        if any(each.meta.get("val") is None for each in [node, *node.all_input_nodes]):
            return 'meta["val"] is missing' if node.users else ""
        tensors = [each for each in node.all_input_nodes if is_tensor(each)]
        order = self.catalogue.permutation(node, op)
        may_convert = order is not None and self.dim_orders is DimOrders.CONVERT
        if not tensors or not self._is_plain(node) or not all(map(self._is_movable, tensors)):
            return "its types or sizes are beyond the optimiser" if tensors else ""
        if self.has_dim_order(node) or (not may_convert and self.has_dim_order(*tensors)):
            return "a tensor has a dim_order"
        if order is not None or self.catalogue.is_view(node, op):
            return self._add_move(node, order)
        found = self.catalogue.crossable(node, op, self.constants)
        if found is None or not self._is_sound(found):
            return ""
        self._add_op(found)
        return None

    def _is_move(self, node: Node) -> bool:
        op = schema(node)
        return bool(op and (self.catalogue.is_permute(node) or self.catalogue.is_view(node, op)))

    def _is_crossable(self, node: Node) -> bool:
        """For a unary elementwise op."""
        op, both = schema(node), (node, permuted(node))
        if not op or node in self.effects.pinned or not all(map(self._is_plain, both)):
            return False
        return not self.has_dim_order(*both) and bool(
            self.catalogue.crossable(node, op, self.constants)
        )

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
        if not is_tensor(node) and any(user.target is not operator.getitem for user in node.users):
            return False
        # Arm's backend marks 48-bit and packed tensors, which no permute can move.
        return not node.meta.get("tosa_special_dtype") and all(map(_is_dense, results_of(node)))

    def _is_movable(self, node: Node) -> bool:
        if node in self._values:
            return True
        return self._is_plain(node) and symbols_in(self.shape(node)) <= self._known_symbols

    def _add_move(self, node: Node, order: list[int] | None) -> str | None:
        source = permuted(node)
        before, after = self.shape(source), self.shape(node)
        if order is None:
            if product(before) != product(after):
                return "its sizes cannot be compared"
            self._values[node] = self.engine.add_reshape(self._value(source), after)
        elif tuple(before[axis] for axis in order) != after:
            return 'meta["val"] is not the permuted shape'
        else:
            self._values[node] = self.engine.add_transpose(node.name, self._value(source), order)
        self._grids[node] = self._grids.get(source)
        return None

    def _is_sound(self, op: Op) -> bool:
        """Whether the shapes bear the op out, in sizes that the engine can compare."""
        operands = [self.shape(each) for each in op.operands if isinstance(each, Node)]
        results = [self.sizes.shape(value) for value in results_of(op.fused or op.node)]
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
        results = results_of(last)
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
        dtype = self._dtype(last)
        values = self.engine.add_op(
            op.node.name, described, operands, op.attributes, dtype, seen[count:]
        )
        self.ops[op.node] = op
        self._add_outputs(op.unseen_operands())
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
                dtype, shape = self._dtype(operand), self.shape(operand)
                self._values[operand] = self.engine.add_input(operand.name, dtype, shape)
                self.inputs.append(operand)
        return self._values[operand]

    def _dtype(self, node: Node) -> str:
        return DTYPES[results_of(self.units.pairs.get(node, node))[0].dtype]

    def _add_constant(self, data: torch.Tensor, source: Node | torch.Tensor) -> int:
        memory = data.contiguous().reshape(-1).view(torch.uint8)
        self.stored[memory.data_ptr(), memory.numel(), DTYPES[data.dtype]] = source
        return self.engine.add_constant(DTYPES[data.dtype], list(data.shape), memory.numpy())


def _holds_tensors(node: Node) -> bool:
    return any(isinstance(each, torch.Tensor) for each in results_of(node))


def _is_dense(value: object) -> bool:
    if not isinstance(value, torch.Tensor) or value.dtype not in DTYPES:
        return False
    known = (size > 0 if isinstance(size, int) else size.node.has_hint() for size in value.shape)
    return value.layout == torch.strided and all(known)


def _broadcast(shapes: Sequence[Shape]) -> Shape | None:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(sizes) > 1:
            return None
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)
