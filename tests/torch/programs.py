"""Exports small functions, optimises them, and checks the results against eager PyTorch."""

import copy

import torch
import untwist.torch
from executorch.exir import EdgeCompileConfig, to_edge

NCHW, NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
UNCHECKED = EdgeCompileConfig(_check_ir_validity=False)


class Function(torch.nn.Module):
    """Calls `function(*inputs, **parameters)`."""

    def __init__(self, function, **parameters):
        super().__init__()
        self.function = function
        for name, data in parameters.items():
            self.register_parameter(name, torch.nn.Parameter(data, requires_grad=False))

    def forward(self, *inputs):
        return self.function(*inputs, **dict(self.named_parameters()))


@torch.library.custom_op("demo::strides_of", mutates_args=())
def strides_of(x: torch.Tensor) -> torch.Tensor:
    """The operand plus a number made of its strides, so that other strides give other values."""
    axes = enumerate(zip(x.shape, x.stride(), strict=True), 1)
    return x.contiguous() + sum(k * stride for k, (size, stride) in axes if size > 1) % 13


@strides_of.register_fake
def _(x):
    return x.new_empty(x.shape)


def export(module, inputs, dialect, **options):
    program = torch.export.export(module, inputs, **options)
    if dialect == "edge":
        return to_edge(program, compile_config=UNCHECKED).exported_program()
    return program


def calls(program, *words):
    """The nodes whose op has one of the words in its name."""
    nodes = (node for node in program.graph.nodes if node.op == "call_function")
    return [node for node in nodes if any(word in node.target.__name__ for word in words)]


def permutes(program):
    return calls(program, "permute.", "permute_copy", "transpose", "twirl")


class Checked(torch.fx.Interpreter):
    """Fails where a node's `val` is not true of what it computes."""

    def run_node(self, node):
        result = super().run_node(node)
        if isinstance(result, torch.Tensor):
            stated = node.meta["val"]
            assert (stated.dtype, stated.dim()) == (result.dtype, result.dim()), node
            for size, actual in zip(stated.shape, result.shape, strict=True):
                assert not isinstance(size, int) or size == actual, node
        return result


def assert_computes(program, module, inputs):
    program.validate()
    program.graph.lint()
    expected = copy.deepcopy(module)(*copy.deepcopy(inputs))
    flat = program._graph_module_flat_inputs(inputs, {})
    Checked(program.graph_module).run(*copy.deepcopy(flat))
    actual = copy.deepcopy(program.module())(*copy.deepcopy(inputs))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, equal_nan=True)


def optimized(module, inputs, dialect, **options):
    result, _ = untwist.torch.optimize(export(module, inputs, dialect), **options)
    assert_computes(result, module, inputs)
    return result
