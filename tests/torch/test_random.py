"""Seeded random programs compute the same afterwards, with no more permutes."""

import random

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # noqa: F401
import torch.nn.functional as F
import untwist.torch
from programs import Function, assert_computes, calls, export, permutes, strides_of

Q = torch.ops.quantized_decomposed


class Random(torch.nn.Module):
    """Makes the same choices on every call."""

    def __init__(self, seed, reads_strides):
        super().__init__()
        self.seed, self.reads_strides = seed, reads_strides
        self.constants = torch.nn.ParameterList()

    def constant(self, shape):
        if self.used == len(self.constants):
            self.constants.append(torch.nn.Parameter(torch.randn(shape), requires_grad=False))
        self.used += 1
        return self.constants[self.used - 1]

    def step(self, pick, x, others):
        rank = x.dim()
        axis, size = pick.choice(list(enumerate(x.shape)))
        twin = pick.choice([each for each in others if each.shape == x.shape])
        narrow = [pick.choice([1, each]) for each in x.shape[pick.randrange(rank) :]]
        keeps = rank == 1 or pick.random() < 0.5
        splits = size % 2 == 0 and rank < 6
        return pick.choice(
            [
                *[lambda: x.permute(pick.sample(range(rank), rank))] * 7,
                lambda: x.transpose(axis, -1),
                lambda: x.tanh(),
                lambda: x * twin.sin(),
                lambda: x + self.constant(narrow),
                lambda: torch.cat([x, twin], axis),
                lambda: x.sum(axis, keepdim=keeps),
                lambda: x - x.mean(pick.sample(range(rank), min(rank, 2)), keepdim=True),
                lambda: x.softmax(axis),
                lambda: x.narrow(axis, size // 2, size - size // 2),
                lambda: x.chunk(2, axis)[-1],
                lambda: F.pad(x, [pick.randrange(2) for _ in range(2 * pick.randint(1, rank))]),
                lambda: x.unflatten(axis, (2, -1)) if splits else x,
                lambda: (
                    x.unflatten(axis, (2, -1)).transpose(axis, axis + 1).reshape(x.shape)
                    if splits
                    else x
                ),
                lambda: x.flatten(axis, min(axis + 1, rank - 1)),
                lambda: x.unsqueeze(axis) if rank < 6 else x,
                lambda: F.linear(x, self.constant([4, x.shape[-1]]), self.constant([4])).tanh(),
                lambda: (x @ twin.transpose(-1, -2)).tanh() if rank > 1 else x,
                lambda: x.sort(axis).values,
                lambda: x.contiguous(),
                lambda: strides_of(x) if self.reads_strides else x,
            ]
        )()

    def forward(self, x):
        pick, values, self.used = random.Random(self.seed), [x], 0
        for _ in range(16):
            source = values[-1] if pick.random() < 0.8 else pick.choice(values)
            values.append(self.step(pick, source, values))
        return values[-1] + 1, pick.choice(values) * 2


@pytest.mark.parametrize("seed", range(12))
def test_random_programs(seed, dialect):
    module = Random(seed, reads_strides=dialect == "aten")
    inputs = (torch.randn([(4, 4, 4, 4), (2, 4, 1, 6), (1, 2, 2)][seed % 3]),)
    module(*inputs)
    program = export(module, inputs, dialect)
    result, report = untwist.torch.optimize(program, ["onnx", "tosa"][seed % 2])
    assert_computes(result, module, inputs)
    assert report.transposes_after == len(permutes(result)) <= len(permutes(program))


def rounded(x):
    grid = (0.125, 3, -128, 127, torch.int8)
    return Q.dequantize_per_tensor(Q.quantize_per_tensor(x, *grid), *grid)


class Quantised(Random):
    """Each op is a quantised unit. These are exact in float32, so that no rounding can differ."""

    def step(self, pick, x, others):
        axis = pick.randrange(x.dim())
        twin = pick.choice([each for each in others if each.shape == x.shape])
        steps = [
            *[lambda: x.permute(pick.sample(range(x.dim()), x.dim()))] * 6,
            lambda: (x - twin).relu(),
            lambda: x * 0.75,
            lambda: x.amax(axis, keepdim=True) + x,
            lambda: x.chunk(2, axis)[-1],
            lambda: x.sort(axis).values,
        ]
        return rounded(pick.choice(steps)())


@pytest.mark.parametrize("seed", range(6))
def test_random_quantised_programs(seed, dialect):
    module = torch.nn.Sequential(Function(rounded), Quantised(seed, reads_strides=False))
    inputs = (torch.randn(4, 4, 4, 4),)
    program = export(module, inputs, dialect)
    result, _ = untwist.torch.optimize(program)
    assert_computes(result, module, inputs)
    assert len(permutes(result)) <= len(permutes(program))
    for node in calls(result, "quantize_per_tensor"):
        if "dequantize" not in str(node.target):
            assert all("dequantize" in str(user.target) for user in node.users)
    for node in calls(result, "sub.", "relu", "amax"):
        assert not set(node.users) & set(permutes(result))


@pytest.mark.parametrize("seed", range(4))
def test_random_programs_on_a_channels_last_input(seed):
    module = Random(seed, reads_strides=False)
    inputs = (torch.randn(2, 4, 4, 4).to(memory_format=torch.channels_last),)
    module(*inputs)
    program = export(module, inputs, "edge")
    result, report = untwist.torch.optimize(program)
    assert_computes(result, module, inputs)
    assert report.transposes_after == len(permutes(result)) <= len(permutes(program))
