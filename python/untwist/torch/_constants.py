"""The constants of an exported program, and its signature."""

import dataclasses
from typing import Any

import torch
from torch._subclasses.fake_tensor import is_fake
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, TensorArgument
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class Constants:
    """With no program there are none: every placeholder is an input."""

    def __init__(self, graph: Graph, program: ExportedProgram | None) -> None:
        self._graph = graph
        self._program = program
        self._specs: dict[Node, InputSpec] = {}
        self._data: dict[Node, torch.Tensor] = {}
        if program is None:
            return
        signature = program.graph_signature
        placeholders = [node for node in graph.nodes if node.op == "placeholder"]
        self._specs = dict(zip(placeholders, signature.input_specs, strict=True))
        mutated = {s.target for s in signature.output_specs if s.kind != OutputKind.USER_OUTPUT}
        for node, spec in self._specs.items():
            if spec.kind in _KINDS and spec.target not in mutated:
                data = program.state_dict.get(spec.target, program.constants.get(spec.target))
                if _has_plain_data(data):
                    self._data[node] = data.detach()

    def data(self, node: Node) -> torch.Tensor | None:
        return self._data.get(node)

    def add(self, data: torch.Tensor, like: Node | None) -> Node:
        """Adds a placeholder of the same kind as the constant `like`, and next to it."""
        assert self._program is not None
        if like is None or like not in self._data:
            like = next(iter(self._data))
        stores = (self._program.state_dict, self._program.constants)
        name = f"{like.name}_moved"
        with self._graph.inserting_after(like):
            node = self._graph.placeholder(name)
        node.target = target = node.name
        while any(target in store for store in stores):
            target += "_"
        spec = dataclasses.replace(self._specs[like], arg=TensorArgument(node.name), target=target)
        if spec.kind == InputKind.PARAMETER:
            stores[0][target] = torch.nn.Parameter(data, requires_grad=False)
        else:
            stores[0 if spec.kind == InputKind.BUFFER and spec.persistent else 1][target] = data
        self._specs[node] = spec
        self._data[node] = data
        node.meta["val"] = like.meta["val"].fake_mode.from_tensor(data, static_shapes=True)
        return node

    def update_signature(self) -> None:
        """Makes the signature name the graph's present placeholders and outputs.

        It changes in place, as the graph does, because pass managers hold shallow copies of the
        program. The data of a placeholder that went stays stored: other programs may share it.
        """
        if self._program is None:
            return
        signature = self._program.graph_signature
        inputs = [node for node in self._graph.nodes if node.op == "placeholder"]
        signature.input_specs[:] = [_naming(self._specs[node], node) for node in inputs]
        results = tree_leaves(self._graph.output_node().args[0])
        signature.output_specs[:] = map(_naming, signature.output_specs, results)


def _naming(spec: Any, node: object) -> Any:
    if not isinstance(node, Node) or spec.arg.name == node.name:
        return spec
    return dataclasses.replace(spec, arg=dataclasses.replace(spec.arg, name=node.name))


def _has_plain_data(data: object) -> bool:
    if not isinstance(data, torch.Tensor) or type(data) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return data.layout == torch.strided and data.is_cpu and not is_fake(data)
