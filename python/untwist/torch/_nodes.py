"""Reads FX nodes alike in the ATen dialect and in ExecuTorch's."""

import functools
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import Node, map_arg

from untwist._core import UsageError

#: An op, all overloads of an op, or a name: "aten::mean" or "aten::mean.dim".
OpLike = Any


@dataclass(frozen=True)
class Schema:
    overload: OpOverload
    #: "aten::mean".
    name: str
    #: "aten::mean.dim", "aten::relu.default".
    full_name: str
    #: `name` without the "_copy" that the edge dialect adds to each view.
    family: str
    arguments: dict[str, torch.Argument]
    mutates: bool
    #: Whether a result may share memory with an operand.
    aliases: bool


@functools.cache
def schema_of(target: Any) -> Schema | None:
    """Nothing for a Python function or a higher-order op."""
    overload = target if isinstance(target, OpOverload) else getattr(target, "_op", None)
    if not isinstance(overload, OpOverload):
        return None
    schema = overload._schema
    is_view_copy = torch.Tag.view_copy in overload.tags or "permute_copy" in schema.name
    # A composite op may return its operand without saying so, as dropout does.
    is_composite = overload.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )
    return Schema(
        overload,
        schema.name,
        f"{schema.name}.{schema.overload_name or 'default'}",
        schema.name.removesuffix("_copy") if is_view_copy else schema.name,
        {argument.name: argument for argument in schema.arguments},
        schema.is_mutable,
        any(result.alias_info for result in schema.returns)
        or (is_composite and not _makes_new_tensor(overload)),
    )


def _makes_new_tensor(overload: OpOverload) -> bool:
    layers = ("aten::conv", "aten::linear", "aten::matmul", "aten::max_pool", "aten::avg_pool")
    name = overload._schema.name
    return torch.Tag.pointwise in overload.tags or name.startswith(layers) or name.endswith("_norm")


def schema(node: Node) -> Schema | None:
    return schema_of(node.target) if node.op == "call_function" else None


def op_name(op: OpLike) -> str:
    if isinstance(op, str) and "::" in op:
        return op
    packet = getattr(op, "_parent_overload_packet", op)
    if isinstance(packet, OpOverloadPacket):
        return str(packet._qualified_op_name)
    if found := schema_of(op):
        return found.full_name
    raise UsageError(f"{op!r} is neither an op nor a name such as 'aten::mean'")


class OpSet:
    """Ops that a user named, in any dialect."""

    def __init__(self, *groups: Iterable[OpLike]) -> None:
        if any(isinstance(ops, str) or callable(ops) for ops in groups):
            raise UsageError("permutes and uncrossable each take a list of ops, not one op")
        self._names = {op_name(op) for ops in groups for op in ops}

    def __contains__(self, op: Schema) -> bool:
        return op.name in self._names or op.full_name in self._names


def declared_arguments(node: Node) -> dict[str, torch.Argument]:
    return schema_of(node.target).arguments  # type: ignore[union-attr]


def argument(node: Node, name: str) -> Any:
    """The argument of that name, or its default. None if the op has no such argument."""
    declared = declared_arguments(node)
    if name not in declared:
        return None
    position = list(declared).index(name)
    if position < len(node.args):
        return node.args[position]
    return node.kwargs.get(name, declared[name].default_value)


def with_arguments(node: Node, changes: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """The node's arguments with some replaced. ExecuTorch's passes expect them by position."""
    declared = declared_arguments(node)
    names = list(declared)
    args, kwargs = list(node.args), dict(node.kwargs)
    for name in filter(changes.__contains__, names):
        value = changes[name]
        if declared[name].kwarg_only or name in kwargs:
            kwargs[name] = value
            continue
        position = names.index(name)
        for missing in names[len(args) : position + 1]:
            args.append(kwargs.pop(missing, declared[missing].default_value))
        args[position] = value
    return args, kwargs


def is_tensor(value: object) -> bool:
    return isinstance(value, Node) and isinstance(value.meta.get("val"), torch.Tensor)


def bodies(node: Node) -> list[torch.fx.Graph]:
    """The graphs that a block runs, such as `cond`, `no_grad` or autocast."""
    names = (each.target for each in node.all_input_nodes if each.op == "get_attr")
    held = (operator.attrgetter(name)(node.graph.owning_module) for name in names)
    return [each.graph for each in held if isinstance(each, torch.fx.GraphModule)]


def evaluate(node: Node) -> Any:
    """Runs the node on its operands' fake values."""
    args, kwargs = map_arg((node.args, node.kwargs), lambda each: each.meta["val"])
    return node.target(*args, **kwargs)


def results_of(node: Node) -> list[Any]:
    """The fake value of each result."""
    value = node.meta.get("val")
    return list(value) if isinstance(value, list | tuple) else [value]


def permuted(node: Node) -> Any:
    """The node that a permute or a view reads."""
    return next(iter(node.all_input_nodes), None)


def rank(node: Node) -> int:
    return int(node.meta["val"].dim())


def are_ints(values: object) -> bool:
    return isinstance(values, list | tuple) and all(isinstance(each, int) for each in values)


@dataclass(frozen=True)
class Dialect:
    """The ops that a graph is written in."""

    #: In the edge dialect each op copies. In ATen a permute is a view, with strides of its own.
    is_edge: bool

    @classmethod
    def of(cls, graph: torch.fx.Graph) -> "Dialect":
        calls = (node for node in graph.nodes if schema(node))
        return cls(any(not isinstance(node.target, OpOverload) for node in calls))

    def find(self, name: str) -> Any:
        """The op "aten::mean.dim" or "cortex_m::transpose"; None if it is not registered."""
        namespace, _, rest = name.partition("::")
        packet_name, _, overload = rest.partition(".")
        packet = getattr(getattr(torch.ops, namespace), packet_name, None)
        if packet is None:
            return None
        overload = overload or packet.overloads()[0]
        if self.is_edge:
            from executorch.exir.dialects._ops import ops

            packet = getattr(getattr(ops.edge, namespace), packet_name)
        return getattr(packet, overload)

    def aten(self, view: str) -> Any:
        """ATen's `permute` or `reshape`, or the op that stands for it in the edge dialect."""
        copying = {"permute": "permute_copy", "reshape": "view_copy"}
        return self.find(f"aten::{copying[view] if self.is_edge else view}.default")
