"""Works out the `meta["val"]` that an earlier pass did not set."""

import contextlib
import operator

import torch
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx import Graph, Node

from untwist.torch._constants import Constants
from untwist.torch._nodes import evaluate, schema

_DEPENDS_ON_DATA = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def fill_values(graph: Graph, constants: Constants) -> None:
    """Runs each node that lacks a value on the fake values of its operands."""
    missing = [node for node in graph.nodes if node.meta.get("val") is None and node.users]
    if not missing:
        return
    mode = detect_fake_mode([node.meta.get("val") for node in graph.nodes])
    mode = mode or FakeTensorMode(allow_non_fake_inputs=True)
    for node in missing:
        data = constants.data(node)
        if node.op == "get_attr":
            data = operator.attrgetter(node.target)(graph.owning_module)
        if isinstance(data, torch.Tensor):
            node.meta["val"] = mode.from_tensor(data, static_shapes=True)
        elif _can_run(node):
            # An op may have no fake kernel. It then stays a wall, and the report says why.
            with contextlib.suppress(RuntimeError, ValueError, AssertionError), mode:
                node.meta["val"] = evaluate(node)


def _can_run(node: Node) -> bool:
    if any(each.meta.get("val") is None for each in node.all_input_nodes):
        return False
    if op := schema(node):
        return not op.mutates and _DEPENDS_ON_DATA.isdisjoint(op.overload.tags)
    return getattr(node.target, "__module__", "") == "_operator"
