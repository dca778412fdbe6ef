"""Writes the engine's answer back into the FX graph.

Each op is written anew where it stood, so the order of the nodes stays. A permute or a view is
written when a node first needs it. Then the old nodes go, and the new ones take their names.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch._prims_common import is_contiguous_or_false
from torch.fx import Node, map_arg
from torch.fx.passes.shape_prop import _extract_tensor_metadata

from untwist import _core
from untwist.torch._nodes import (
    Dialect,
    argument,
    evaluate,
    is_tensor,
    schema,
    schema_of,
    with_arguments,
)
from untwist.torch._ops import Call, Op
from untwist.torch._reader import DTYPES, Reader
from untwist.torch._sizes import Shape
from untwist.torch._strides import lie_alike, with_strides

_TORCH_DTYPES = {name: dtype for dtype, name in DTYPES.items()}
_MOVES = ("Transpose", "Reshape", "Identity", "Squeeze", "Unsqueeze", "Flatten", "View")
#: What a permute or a view takes from the node that it was made for.
_PROVENANCE = (
    *("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn", "from_node", "seq_nr"),
    *("debug_handle", "delegation_tag", "custom"),
)


class Writer:
    def __init__(self, reader: Reader, dialect: Dialect, emitted: Sequence[Any]) -> None:
        self._reader = reader
        self._engine = reader.engine
        self._graph = reader.graph
        self._constants = reader.constants
        self.shape = reader.shape
        self._dialect = dialect
        self._emitted = emitted
        self._old = {node.name: node for node in reader.replaced}
        self._moves: dict[int, _core.Node] = {}
        self._ops: dict[str, list[_core.Node]] = defaultdict(list)
        for node in self._engine.nodes():
            if node.op in _MOVES:
                self._moves[node.outputs[0]] = node
            else:
                self._ops[node.name].append(node)
        #: For a value of the engine, the node that holds its elements in order, in any shape.
        self._holders = dict(zip(self._engine.inputs(), reader.inputs, strict=True))
        self._shaped = functools.cache(self._reshape)
        self._contiguous = functools.cache(self._convert)
        #: For each holder that is the `q` of a quantised unit, the old `q` that it is a copy of.
        self._quantizers = {node: node for node in reader.inputs if node in reader.units.pairs}
        #: Those that follow a permute or a view.
        self._requantizers: set[Node] = set()
        #: The results of an op that the old graph did not read.
        self._spare_parts: set[Node] = set()
        self._heirs: dict[Node, Node] = {}
        #: The fake values as they were. In ATen their strides may change.
        self._before = {node: node.meta.get("val") for node in self._graph.nodes}
        self._outputs = self._engine.outputs()
        self._current: Node

    def run(self) -> None:
        for node in list(self._graph.nodes):
            self._current = node
            with self._graph.inserting_before(node):
                if node not in self._reader.replaced:
                    self._write_wall(node)
                elif node in self._reader.ops:
                    self._write_op(self._reader.ops[node])
                elif isinstance(node.meta.get("val"), int | torch.SymInt):
                    (size,) = self._argument((self._reader.sizes.dim(node.meta["val"]),), None)
                    for user in list(node.users):
                        _replace_operands(user, {node: size})
        self._erase_old_nodes()
        self._constants.update_signature()

    # Ops and walls.

    def _write_op(self, op: Op) -> None:
        for found in self._ops[op.node.name]:
            call = op.respell(self._as_left(op, found))
            waiting = defaultdict(list)
            for value, shape, old in zip(found.inputs, call.operands, op.operands, strict=False):
                waiting[old].append(
                    self._for_kernel(op.node.target, self._tensor(value, shape, old))
                )
            for old in op.unseen_operands():
                waiting[old].append(self._as_it_was(old))
            node = self._copy(op.node, call.arguments, waiting, call.results)
            node.meta.update(call.meta)
            if op.fused:
                node = self._copy(op.fused, call.fused_arguments, {op.node: [node]}, call.results)
            for k, value in enumerate(found.outputs):
                old, holder = self._result(op.fused or op.node, node, k)
                self._reader.sizes.offer(holder, self.shape(holder))
                for each in self._reader.units.tails.get(old, []):
                    if each in self._reader.replaced:
                        holder = self._apply(each, holder)
                self._holders[value] = holder

    def _as_left(self, op: Op, found: _core.Node) -> Call:
        """The op as the engine left it."""
        array = None if isinstance(op.operands[-1], Node) else self._data(found.inputs[-1])
        if op.as_matrices:
            shapes = [self.shape(each) for each in op.operands if isinstance(each, Node)]
            return Call(shapes, [self.shape(op.node)], found.attributes, array)
        operands, results = ([*map(self._engine.shape, v)] for v in (found.inputs, found.outputs))
        return Call(operands, results, found.attributes, array)

    def _result(self, old: Node, new: Node, index: int) -> tuple[Any, Node]:
        """The old node for one of an op's results, if there was one, and the new node."""
        if is_tensor(new):
            return old, new
        part = self._graph.call_function(operator.getitem, (new, index))
        twin = next((user for user in old.users if user.args[1] == index), None)
        part.meta = dict(twin.meta) if twin else _provenance(old)
        _set_value(part, new.meta["val"][index])
        if twin:
            self._heirs.setdefault(twin, part)
        else:
            self._spare_parts.add(part)
        return twin, part

    def _as_it_was(self, old: Node) -> Node:
        place = self._reader.outputs.get(old)
        return old if place is None else self._tensor(self._outputs[place], self.shape(old), old)

    def _write_wall(self, node: Node) -> None:
        is_stale = node.target is operator.getitem
        operands: dict[Node, Node] = {}
        for old in node.all_input_nodes:
            new = self._as_it_was(old)
            if node.op == "output" and new is not old:
                is_taken = new in operands.values() or new in node.all_input_nodes
                if new.op == "placeholder" or is_taken:
                    new = self._view(new, self.shape(old))
            if not self._dialect.is_edge and is_tensor(old):
                new = self._restored(new, self._before[old], node)
                is_stale |= not lie_alike(new.meta["val"], self._before[old])
            operands[old] = new
        _replace_operands(node, operands)
        # The strides of a result follow those of the operands.
        if is_stale and not self._dialect.is_edge and _can_rerun(node):
            _set_value(node, evaluate(node))
        if is_tensor(node):
            self._reader.sizes.offer(node, self.shape(node))

    def _restored(self, operand: Node, before: torch.Tensor, wall: Node) -> Node:
        """The operand of a wall: contiguous if it was, and with its old strides if they matter."""
        now = operand.meta["val"]
        if lie_alike(now, before):
            return operand
        lost_contiguity = is_contiguous_or_false(before) and not is_contiguous_or_false(now)
        if lost_contiguity or self._reader.effects.needs_strides(wall):
            with now.fake_mode:
                return with_strides(operand, before, self._add)
        return operand

    def _for_kernel(self, target: Any, operand: Node) -> Node:
        """A custom op that is crossed, or that permutes, may take its operand to be contiguous."""
        op, value = schema_of(target), operand.meta["val"]
        is_custom = op and not op.name.startswith(("aten::", "quantized_decomposed::"))
        if self._dialect.is_edge or not is_custom or is_contiguous_or_false(value):
            return operand
        return self._add(
            torch.ops.aten.clone.default, operand, memory_format=torch.contiguous_format
        )

    def _add(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        node = self._graph.call_function(target, args, kwargs)
        node.meta = _provenance(self._current)
        _set_value(node, evaluate(node))
        return node

    def _copy(
        self,
        old: Node,
        changes: dict[str, Any],
        operands: dict[Node, list[Node]],
        shapes: Sequence[Shape],
    ) -> Node:
        """Writes `old` anew. `operands` has a new node for each use of an old one, in turn."""
        changes = {
            name: self._argument(each, argument(old, name)) for name, each in changes.items()
        }
        args, kwargs = map_arg(
            with_arguments(old, changes), lambda n: operands[n].pop(0) if operands.get(n) else n
        )
        target = self._reader.effects.functional.get(old, old.target)
        node = self._graph.call_function(target, tuple(args), dict(kwargs))
        node.meta = dict(old.meta)
        node.meta.pop("spec", None)  # It holds the old shape. ExecuTorch works it out again.
        if old in self._reader.replaced:
            self._heirs.setdefault(old, node)
        if old in self._reader.units.pairs:
            self._quantizers[node] = old
        if not self._dialect.is_edge:
            _set_value(node, evaluate(node))
        elif not is_tensor(old):
            _set_value(node, list(map(self._empty, old.meta["val"], shapes)))
        elif shapes[0] != self.shape(old):
            _set_value(node, self._empty(old.meta["val"], shapes[0]))
        return node

    def _apply(self, old: Node, operand: Node) -> Node:
        """Writes a unary elementwise op anew."""
        return self._copy(old, {}, {old.args[0]: [operand]}, [self.shape(operand)])

    def _argument(self, value: Any, old: Any) -> Any:
        if isinstance(value, tuple):
            return [self._reader.sizes.argument(dim, self._graph) for dim in value]
        return self._constants.add(value, old) if isinstance(value, torch.Tensor) else value

    def _empty(self, like: torch.Tensor, shape: Shape) -> torch.Tensor:
        return like.new_empty([self._reader.sizes.value(dim) for dim in shape])

    # Permutes, views and constants.

    def _tensor(self, value: int, shape: Shape, old: Any) -> Node:
        """The node that holds a value of the engine in `shape`. It takes the place of `old`."""
        chain = []
        while value not in self._holders and value in self._moves:
            chain.append(self._moves[value])
            value = chain[-1].inputs[0]
        if value not in self._holders:
            self._holders[value] = self._constant(value, old)
        holder = self._holders[value]
        for move in reversed(chain):
            if move.op == "Transpose":
                holder = self._permute(holder, move)
            self._holders[move.outputs[0]] = holder
        node = self._shaped(holder, shape)
        if self._reader.units.is_dequantize(old) and node in self._quantizers:
            return self._apply(old, node)
        return node.args[0] if node in self._requantizers else self._dequantized(node)

    def _dequantized(self, node: Node) -> Node:
        """Each reader gets a `dq` of its own, so that each unit can go to another partition."""
        if node not in self._quantizers:
            return node
        return self._apply(self._reader.units.pairs[self._quantizers[node]], node)

    def _convert(self, node: Node) -> Node:
        """Edge kernels take operands in one dim order, which for all new nodes is the plain one."""
        target = self._dialect.find("dim_order_ops::_clone_dim_order.default")
        copy = self._move(target, (node,), self.shape(node), self._current)
        copy.kwargs = {"dim_order": list(range(len(self.shape(node))))}
        return copy

    def _constant(self, value: int, old: object) -> Node:
        memory = self._engine.memory(value)
        if memory is None:
            raise _core.InternalError(f"the operand of '{self._current.name}' was not written")
        source = self._reader.stored.get((*memory, self._engine.dtype(value)))
        if isinstance(source, Node):
            return source
        while isinstance(old, Node) and old.all_input_nodes:
            old = old.all_input_nodes[0]
        return self._constants.add(self._data(value), old if isinstance(old, Node) else None)

    def _data(self, value: int) -> torch.Tensor:
        while value in self._moves and self._moves[value].op != "Transpose":
            value = self._moves[value].inputs[0]
        dtype = _TORCH_DTYPES[self._engine.dtype(value)]
        memory = torch.frombuffer(self._engine.copy_data(value), dtype=dtype)
        return memory.reshape(self._engine.shape(value))

    def _reshape(self, node: Node, shape: Shape) -> Node:
        if self._reader.has_dim_order(node):
            return self._shaped(self._contiguous(node), shape)
        if self.shape(node) == shape:
            return node
        data = self._reader.data(node)
        return (
            self._view(node, shape)
            if data is None
            else self._constants.add(data.reshape(shape), node)
        )

    def _view(self, source: Node, shape: Shape) -> Node:
        if sum(isinstance(dim, tuple) for dim in shape) == 1:
            shape_argument: Any = [dim if isinstance(dim, int) else -1 for dim in shape]
        else:
            shape_argument = self._argument(shape, None)
        return self._move(
            self._dialect.aten("reshape"), (source, shape_argument), shape, self._current
        )

    def _permute(self, holder: Node, move: _core.Node) -> Node:
        order, start = move.attributes["perm"], self._engine.shape(move.inputs[0])
        assert isinstance(order, list)
        source = holder if self.shape(holder) == start else self._shaped(holder, start)
        old = self._old.get(move.name)
        target, arguments = self._permute_op(source.meta["val"].dtype, order, old)
        shape = tuple(start[axis] for axis in order)
        node = self._move(target, (source, *arguments), shape, old or self._current)
        if old:
            self._heirs.setdefault(old, node.args[0] if node in self._requantizers else node)
        return node

    def _permute_op(
        self, dtype: torch.dtype, order: list[int], old: Node | None
    ) -> tuple[Any, Any]:
        swapped = [axis for axis, source in enumerate(order) if axis != source]
        for target, dtypes in self._emitted:
            op = schema_of(target)
            if op and (not dtypes or DTYPES[dtype] in dtypes):
                if len(op.arguments) == 2:
                    return target, [order]
                if len(swapped) == 2:
                    return target, swapped
        # A permute that has not moved keeps its op.
        op = schema(old) if old and old.meta["val"].dtype == dtype and not old.kwargs else None
        if (
            old
            and op
            and is_tensor(old.args[0])
            and not op.mutates
            and self._reader.catalogue.permutation(old, op) == order
        ):
            return old.target, old.args[1:]
        return self._dialect.aten("permute"), [order]

    def _move(self, target: Any, args: tuple[Any, ...], shape: Shape, origin: Node) -> Node:
        source = self._for_kernel(target, self._dequantized(args[0]))
        node = self._graph.call_function(target, (source, *args[1:]))
        node.meta = _provenance(origin)
        qparams = (source.meta.get("output_qparams") or {}).get(0)
        if qparams is not None and not qparams.per_channel:
            node.meta.update(input_qparams={0: qparams}, output_qparams={0: qparams})
        is_edge = self._dialect.is_edge
        _set_value(node, self._empty(source.meta["val"], shape) if is_edge else evaluate(node))
        if args[0] in self._quantizers:
            node = self._apply(self._quantizers[args[0]], node)
            self._requantizers.add(node)
        return node

    def _erase_old_nodes(self) -> None:
        for node in self._requantizers | self._spare_parts:
            if not node.users:
                self._graph.erase_node(node)
        read: dict[Node, None] = {}
        for node in reversed(self._reader.replaced):
            read.update(dict.fromkeys(node.all_input_nodes))
            self._graph.erase_node(node)
        for old, new in self._heirs.items():
            new.name = old.name
        pending = [node for node in read if node not in self._reader.replaced]
        pending += [holder for holder in self._holders.values() if holder.op == "placeholder"]
        for node in pending:
            is_size = node.op == "call_function" and isinstance(node.meta.get("val"), torch.SymInt)
            is_spent = self._constants.data(node) is not None or (is_size and not node.is_impure())
            if is_spent and not node.users and not node._erased:
                pending.extend(node.all_input_nodes)
                self._graph.erase_node(node)


def _provenance(node: Node) -> dict[str, Any]:
    return {key: node.meta[key] for key in _PROVENANCE if key in node.meta}


def _can_rerun(wall: Node) -> bool:
    op = schema(wall)
    is_pure = wall.target is operator.getitem or (op is not None and not op.mutates)
    return is_pure and all(each.meta.get("val") is not None for each in wall.all_input_nodes)


def _replace_operands(node: Node, new: dict[Node, Any]) -> None:
    node.args, node.kwargs = map_arg((node.args, node.kwargs), lambda old: new.get(old, old))


def _set_value(node: Node, value: Any) -> None:
    node.meta["val"] = value
    if node.meta.get("tensor_meta") is not None and isinstance(value, torch.Tensor):
        node.meta["tensor_meta"] = _extract_tensor_metadata(value, include_contiguity=False)
