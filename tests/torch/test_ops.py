"""A permute crosses each kind of op. All sizes are equal, so only values show a wrong axis."""

import re
from pathlib import Path

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # noqa: F401
import torch.nn.functional as F
from programs import NCHW, NHWC, Function, calls, optimized, permutes

Q = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


def per_tensor(x):
    return Q.dequantize_per_tensor(Q.quantize_per_tensor(x, 0.05, 3, *INT8), 0.05, 3, *INT8)


CROSSED = {
    "pointwise that no table names": lambda x: torch.special.i0e(x) + torch.atan2(x, x * x),
    "hardswish": F.hardswish,
    "cast": lambda x: x.to(torch.float64),
    "where": lambda x: torch.where(x > 0, x, 2.0),
    "in place": lambda x: (x * 2).relu_(),
    "cat": lambda x: torch.cat([x, x.exp()], 1),
    "cat on the default axis": lambda x: torch.cat([x, x.exp()]),
    "mean": lambda x: x.mean((2, 3), keepdim=True) * x,
    "sum": lambda x: x.sum(-1, keepdim=True) + x,
    "amax": lambda x: x - x.amax(1, keepdim=True),
    "softmax": lambda x: x.softmax(1),
    "cumsum": lambda x: x.cumsum(2),
    "slice": lambda x: x[:, 1:3, :, ::2],
    "split": lambda x: torch.mul(*x.chunk(2, 1)),
    "split with an unused part": lambda x: x.split([1, 3], 3)[1],
    "select and unsqueeze": lambda x: x[:, 2].unsqueeze(1) + x,
    "flip": lambda x: x.flip(1, 3),
    "pad": lambda x: F.pad(x, (1, 2, 0, 3), value=0.5),
    "repeat": lambda x: x.repeat(1, 2, 1, 3),
    "repeat_interleave": lambda x: x.repeat_interleave(2, dim=2),
    "expand": lambda x: x[:, :1].expand(-1, 3, -1, -1).exp(),
    "view": lambda x: x.flatten(2).tanh().unflatten(2, (2, 8)),
    "squeeze": lambda x: x.unsqueeze(2).tanh().squeeze(2),
    "quantise": per_tensor,
    "narrow": lambda x: x.narrow(1, 1, 2),
    "index_select": lambda x: x.index_select(1, torch.arange(3).flip(0)),
    "log_softmax": lambda x: x.log_softmax(2),
    "roll": lambda x: x.roll((1, 2), (1, 3)),
    "glu": lambda x: F.glu(x, 1),
    "prod": lambda x: x.prod(1, keepdim=True),
    "amin": lambda x: x.amin((1, 2), keepdim=True),
    "any": lambda x: (x > 1).any(1, keepdim=True),
    "all": lambda x: (x > -1).all(2, keepdim=True),
    "var": lambda x: x.var((1, 3), keepdim=True),
    "std": lambda x: x.std(1, keepdim=True),
    "var_mean": lambda x: torch.mul(*torch.var_mean(x, 1, keepdim=True)),
    "logsumexp": lambda x: x.logsumexp(1, keepdim=True),
    "argmax": lambda x: x.argmax(1, keepdim=True),
    "argmin": lambda x: x.argmin(3, keepdim=True),
    "max": lambda x: torch.mul(*x.max(1, keepdim=True)),
    "min": lambda x: x.min(2, keepdim=True).values,
    "reshape": lambda x: x.reshape(4, 4, 16).exp().reshape(4, 4, 4, 4),
}
#: These treat all but the last axes alike. `w` is a matrix, and `b` a vector.
ROWS = {
    "layer_norm": lambda x, w, b: F.layer_norm(x, [4], b, b.exp()),
    "layer_norm with its statistics": lambda x, w, b: sum(torch.native_layer_norm(x, [4], b, b, 1)),
    "rms_norm": lambda x, w, b: F.rms_norm(x, [4], b),
    "linear": lambda x, w, b: F.linear(x, w, b),
    "matmul": lambda x, w, b: x @ w,
    "mm": lambda x, w, b: torch.mm(x.reshape(16, 4), w).reshape(4, 4, 4),
    "addmm": lambda x, w, b: torch.addmm(b, x.reshape(16, 4), w).reshape(4, 4, 4),
}
SPELLINGS = {
    "T": lambda x: x.T,
    "mT": lambda x: x.mT,
    "mH": lambda x: x.mH,
    "adjoint": lambda x: x.adjoint(),
    "movedim": lambda x: x.movedim(0, 2),
    "moveaxis": lambda x: x.moveaxis((0, 1), (-1, 0)),
    "swapaxes": lambda x: x.swapaxes(0, -1),
    "swapdims": lambda x: x.swapdims(0, 1),
    "einsum": lambda x: torch.einsum("ijk->kij", x),
}


def test_each_op_that_the_docs_list_has_a_case():
    page = (Path(__file__).parents[2] / "docs" / "executorch.md").read_text()
    table = page.split("## What a permute crosses")[1].split("\n#")[0]
    source = Path(__file__).read_text()
    listed = re.findall(r"`([a-z_]+)`", table)
    assert len(listed) > 30
    assert [op for op in listed if not re.search(rf"\.{op}\(|F\.{op}\b|\"{op}\b", source)] == []


@pytest.mark.parametrize("name", ROWS)
def test_permutes_of_the_rows_cancel(name, dialect):
    def function(x, w, b):
        return ROWS[name](x.transpose(0, 1), w, b).transpose(0, 1)

    module = Function(function, w=torch.randn(4, 4), b=torch.randn(4))
    result = optimized(module, (torch.randn(4, 4, 4),), dialect)
    assert not permutes(result)
    assert all(node.users for node in calls(result, "getitem"))


@pytest.mark.filterwarnings("ignore:The use of `x.T`")
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_is_a_permute(name):
    sizes = SPELLINGS[name](torch.empty(2, 3, 4)).shape
    back = [sizes.index(size) for size in (2, 3, 4)]
    module = Function(lambda x: SPELLINGS[name](x).tanh().permute(back))
    result = optimized(module, (torch.randn(4, 4, 4),), "aten")
    assert calls(result, ".") == calls(result, "tanh")


@pytest.mark.parametrize("equation", ["iij->ji", "ijk->ki"])
def test_an_einsum_that_computes_is_no_permute(equation):
    module = Function(lambda x: torch.einsum(equation, x).tanh().t())
    assert calls(optimized(module, (torch.randn(4, 4, 4),), "aten"), "einsum")


@pytest.mark.parametrize("name", CROSSED)
def test_permutes_around_an_op_cancel(name, dialect):
    module = Function(lambda x: CROSSED[name](x.permute(NCHW)).permute(NHWC))
    assert not permutes(optimized(module, (torch.randn(4, 4, 4, 4),), dialect))


@pytest.mark.parametrize("shape", [(4, 4, 4), (4,), (4, 1, 1), (1, 4, 1), ()])
def test_a_constant_of_lower_rank_is_really_permuted(shape, dialect):
    module = Function(lambda x, c: (x.permute(NCHW) + c).permute(NHWC), c=torch.randn(shape))
    result = optimized(module, (torch.randn(4, 4, 4, 4),), dialect)
    assert not permutes(result)
    assert len(result.state_dict) == 1


def test_a_reduction_that_drops_axes_is_renumbered(dialect):
    module = Function(lambda x: x.permute(NCHW).sum(2).transpose(1, 2))
    assert not permutes(optimized(module, (torch.randn(4, 4, 4, 4),), dialect))


def test_the_axis_of_per_channel_quantisation_follows(dialect):
    def function(x, scales, zeros):
        stored = Q.quantize_per_channel(x.permute(NCHW), scales, zeros, 1, *INT8)
        return Q.dequantize_per_channel(stored, scales, zeros, 1, *INT8).permute(NHWC)

    module = Function(function, scales=torch.rand(4).double() + 0.1, zeros=torch.arange(4))
    result = optimized(module, (torch.randn(4, 4, 4, 4),), dialect)
    assert not permutes(result)
    assert [node.args[3] for node in calls(result, "per_channel")] == [3, 3]


@pytest.mark.parametrize("op", [Q.quantize_per_channel, Q.dequantize_per_channel])
def test_the_axis_of_a_single_channel_follows(op, dialect):
    def function(x, scales, zeros):
        return op(x.permute(2, 1, 0), scales, zeros, 2, *INT8).permute(2, 1, 0)

    module = Function(function, scales=torch.tensor([0.5]).double(), zeros=torch.tensor([1]))
    x = torch.randn(1, 3, 4) * 9
    result = optimized(module, (x if op is Q.quantize_per_channel else x.to(torch.int8),), dialect)
    (node,) = calls(result, "per_channel")
    assert not permutes(result)
    assert node.args[0].meta["val"].shape[node.args[3]] == 1


def test_rank_0_keeps_its_say_in_type_promotion(dialect):
    module = Function(
        lambda x, a, b: ((x.permute(NCHW) * a).permute(NHWC), (x.permute(NCHW) * b).permute(NHWC)),
        a=torch.tensor(2.0, dtype=torch.float64),
        b=torch.tensor([2.0], dtype=torch.float64),
    )
    assert not permutes(optimized(module, (torch.randn(4, 4, 4, 4),), dialect))


def test_a_transposed_product_swaps_its_sides(dialect):
    module = Function(lambda a, b: torch.bmm(a.transpose(1, 2), b.transpose(1, 2)).transpose(1, 2))
    assert not permutes(optimized(module, (torch.randn(4, 4, 4), torch.randn(4, 4, 4)), dialect))


def test_windows_pass_through_a_linear_layer(dialect):
    def function(x, w, b):
        windows = x.reshape(2, 2, 2, 2, 4).transpose(1, 2).reshape(4, 4, 4)
        return F.linear(windows, w, b).reshape(2, 2, 2, 2, 4).transpose(1, 2).reshape(4, 4, 4)

    module = Function(function, w=torch.randn(4, 4), b=torch.randn(4))
    assert not permutes(optimized(module, (torch.randn(4, 4, 4),), dialect))


def shuffle(x):
    return x.reshape(3, 2, 3).transpose(1, 2).reshape(3, 6)


@pytest.mark.parametrize(
    "function",
    [lambda x, w, b: F.linear(shuffle(x), w, b), lambda x, w, b: shuffle(F.linear(x, w, b))],
    ids=["before", "after"],
)
def test_weights_absorb_a_channel_shuffle(function, dialect):
    module = Function(function, w=torch.randn(6, 6), b=torch.randn(6))
    assert not permutes(optimized(module, (torch.randn(3, 6),), dialect))


def test_an_unknown_op_is_a_wall(dialect):
    module = Function(lambda x: F.max_pool2d(x.permute(NCHW), 2).permute(NHWC))
    assert len(permutes(optimized(module, (torch.randn(4, 4, 4, 4),), dialect))) == 2


def test_a_dear_permute_becomes_cheaper_ones_of_fewer_axes():
    module = Function(lambda x: x.reshape(4, 4, 4, 4, 32).permute(0, 2, 1, 3, 4))
    result = optimized(module, (torch.randn(16, 16, 32),), "edge", backend="ethos-u85")
    assert [len(permute.args[1]) for permute in permutes(result)] == [3, 3]
