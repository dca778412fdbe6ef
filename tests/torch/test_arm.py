"""The pass inside ExecuTorch's Arm pipeline, checked by Arm's own tools."""

import contextlib

import arm
import pytest
import torch
import untwist
from executorch.backends.arm import _passes
from programs import Function
from torch import nn
from untwist.executorch import arm_pipeline


class Blocks(nn.Module):
    """A channel shuffle, then a channels-last block, then attention."""

    def __init__(self):
        super().__init__()
        self.stem, self.branch = nn.Conv2d(4, 8, 3, padding=1), nn.Conv2d(4, 4, 3, padding=1)
        self.mix, self.norm, self.qkv = nn.Conv2d(8, 8, 1), nn.LayerNorm(8), nn.Linear(8, 24)

    def forward(self, x):
        kept, changed = self.stem(x).relu().chunk(2, 1)
        x = nn.functional.channel_shuffle(torch.cat([kept, self.branch(changed)], 1), 2)
        x = self.mix(x).unflatten(1, (2, 4)).transpose(1, 2).flatten(1, 2)
        x = x + nn.functional.gelu(self.norm(x.permute(0, 2, 3, 1))).permute(0, 3, 1, 2)
        q, k, v = self.qkv(x.flatten(2).transpose(1, 2)).reshape(16, 3, 2, 4).permute(1, 2, 0, 3)
        return (q @ k.transpose(1, 2)).softmax(-1) @ v


def test_float_results_match_eager_pytorch():
    program = arm.export(Blocks().eval(), (torch.randn(1, 4, 4, 4),), "float")
    stock, ours = (arm.measure(program, "float", ours=ours) for ours in (False, True))
    assert ours.error < 1e-5
    assert ours.permutes < stock.permutes


def test_ethos_u55_gets_a_pte_file_with_the_stock_pipelines_values():
    program = arm.export(Blocks().eval(), (torch.randn(1, 4, 4, 4),), "u55")
    stock, ours = (arm.measure(program, "u55", ours=ours) for ours in (False, True))
    assert ours.output == stock.output and len(set(ours.output)) > 8
    assert ours.permutes < stock.permutes
    assert ours.cycles > 0 and ours.pte_bytes > 0


@pytest.mark.parametrize(("axis", "left"), [(1, 4), (2, 2)])
def test_ethos_u55_gets_only_flips_that_it_can_run(axis, left):
    flip = Function(lambda x: x.flip(axis))
    module = nn.Sequential(nn.Conv2d(2, 3, 1), flip, nn.Conv2d(3, 2, 1))
    ours = arm.measure(arm.export(module, (torch.randn(1, 2, 4, 5),), "u55"), "u55", ours=True)
    assert ours.permutes == left and ours.error < 0.05


def test_a_channels_last_input_needs_no_permute():
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3))
    x = torch.randn(1, 3, 8, 8).to(memory_format=torch.channels_last)
    ours = arm.measure(arm.export(module, (x,), "float"), "float", ours=True)
    assert ours.permutes == 0 and ours.error < 1e-5


def test_ethos_u85_is_opt_in():
    program = arm.export(nn.Conv2d(3, 4, 3), (torch.randn(1, 3, 8, 8),), "u85")
    with arm_pipeline() as reports, pytest.warns(UserWarning, match="ethos_u85=True"):
        arm.lower(program, "u85")
    assert reports == []
    with arm_pipeline(ethos_u85=True) as reports:
        assert arm.lower(program, "u85").to_executorch().buffer
    assert len(reports) == 1


def test_the_pipeline_is_restored():
    transform = _passes.ArmPassManager._transform
    with contextlib.suppress(KeyError), arm_pipeline():
        raise KeyError
    assert _passes.ArmPassManager._transform is transform


def test_other_hooks_are_refused(monkeypatch):
    monkeypatch.delattr(_passes, "PropagateViewCopyPermuteUpPass")
    with pytest.raises(untwist.UsageError, match="tested with 1.5.1"), arm_pipeline():
        pass
