"""Walls that can tell how a tensor lies in memory, and writes that they hide."""

import pytest
import torch
import untwist.torch
from executorch.exir import to_edge
from executorch.runtime import Runtime
from programs import (
    NCHW,
    NHWC,
    Function,
    assert_computes,
    calls,
    export,
    optimized,
    permutes,
    strides_of,
)
from torch.export import Dim
from untwist.executorch import UntwistPass


def turned_sum(a, b):
    """Contiguous as written. With one permute in place of two, it is a permuted view."""
    return a.transpose(1, 2).contiguous() + b.transpose(1, 2).contiguous()


def turned_back(a, b):
    """A permuted view as written, and contiguous once the permutes have cancelled."""
    return turned_sum(a, b).transpose(1, 2)


def under(context, function):
    def block(x):
        with context():
            return function(x) + 1

    return block


def in_a_branch(function):
    return lambda x: torch.cond(x.sum() < 1e9, function, lambda y: -function(y), (x,))


def flat(x):
    return x.view(-1) * 2


def strided(x):
    return x.as_strided((5, 3), (7, 2)) * 2


def autocast():
    return torch.autocast("cpu")


PAIR = tuple(torch.randn(4, 4, 4, generator=torch.Generator().manual_seed(k)) for k in (1, 2))
WALLS = {
    "custom op": strides_of,
    "view under no_grad": under(torch.no_grad, flat),
    "view under autocast": under(autocast, flat),
    "view in cond": in_a_branch(flat),
    "as_strided": strided,
    "as_strided under no_grad": under(torch.no_grad, strided),
    "as_strided past a slice": under(torch.no_grad, lambda x: strided(x[:1])),
    "view as another type": lambda x: x.view(torch.int16),
    "attention kernel": lambda x: torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
        x[None], x[None], x[None]
    )[0],
}


@pytest.mark.parametrize("name", WALLS)
def test_a_contiguous_operand_stays_contiguous(name):
    module = Function(lambda a, b: WALLS[name](turned_sum(a, b)))
    assert len(permutes(optimized(module, PAIR, "aten"))) == 1


VIEWS = {
    "permuted": lambda x: x,
    "with gaps": lambda x: x[:, ::2],
    "expanded": lambda x: x[:, :1].expand(4, 3, 4),
    "behind a wall": lambda x: x.sort(0).values,
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_custom_op_gets_the_strides_that_it_had(name):
    module = Function(lambda a, b: strides_of(VIEWS[name](turned_back(a, b))))
    assert not permutes(optimized(module, PAIR, "aten"))


def test_symbolic_strides_keep_their_order():
    module = Function(lambda a, b: strides_of(turned_back(a, b)))
    sizes = {"inputs": ({1: Dim.DYNAMIC},) * 2}
    program = export(
        module, tuple(torch.randn(2, 5, 3) for _ in "ab"), "aten", dynamic_shapes=sizes
    )
    result, _ = untwist.torch.optimize(program)
    assert not permutes(result)
    assert_computes(result, module, tuple(torch.randn(2, 7, 3) for _ in "ab"))


def test_as_strided_sees_the_memory_around_a_slice():
    optimized(Function(lambda a, b: strided(turned_back(a, b)[1:2])), PAIR, "aten")


def test_a_random_op_draws_the_same_numbers():
    program = export(Function(lambda a, b: torch.rand_like(turned_back(a, b))), PAIR, "aten")
    result, _ = untwist.torch.optimize(program)
    assert not permutes(result)
    drawn = []
    for each in (program, result):
        torch.manual_seed(0)
        drawn.append(each.module()(*PAIR))
    assert drawn[0].equal(drawn[1])


@pytest.mark.parametrize("context", [torch.no_grad, autocast])
@pytest.mark.parametrize("target", [lambda y: y, lambda y: y[1:].t()], ids=["whole", "view"])
def test_a_write_inside_a_block_is_a_write(context, target):
    def function(x):
        y = x.exp()
        copy = y.t().reshape(-1)
        with context():
            target(y).neg_()
        return copy.tanh().reshape(4, 3).t(), y

    optimized(Function(function), (torch.randn(3, 4),), "aten")


def test_whether_reshape_copies_stays_the_same_before_a_write():
    def function(a, b):
        y = turned_back(a, b).exp()
        y.reshape(-1).zero_()
        return y + 1

    assert not permutes(optimized(Function(function), PAIR, "aten"))


def channels_last(*shape):
    return (torch.randn(shape).to(memory_format=torch.channels_last),)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.permute(NHWC).relu().permute(NCHW),
        lambda x: x.mT.softmax(1).mT,
        lambda x: x.exp().mT.mT,
    ],
)
def test_permutes_of_a_tensor_with_a_dim_order_cancel(function):
    inputs = channels_last(2, 4, 4, 4)
    edge = to_edge(torch.export.export(Function(function), inputs))
    orders = [output_order(edge.exported_program())]
    edge = edge.transform([UntwistPass()])
    assert not permutes(edge.exported_program())
    assert orders == [output_order(edge.exported_program())]
    # ExecuTorch's kernels refuse operands and results whose dim orders differ.
    program = Runtime.get().load_program(edge.to_executorch().buffer)
    torch.testing.assert_close(program.load_method("forward").execute(inputs)[0], function(*inputs))


def output_order(program):
    return program.graph.output_node().args[0][0].meta["val"].dim_order()


def test_a_permute_that_restates_a_dim_order_moves_nothing_and_stays():
    module = Function(lambda x: x.permute(NHWC).sum(1, keepdim=True))
    result, report = untwist.torch.optimize(export(module, channels_last(2, 3, 4, 5), "edge"))
    assert (report.transposes_after, report.bytes_after) == (1, 0)
    assert not calls(result, "clone")
