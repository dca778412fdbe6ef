"""Before a partitioner, each quantised op stays between its dequantise and quantise."""

import pytest
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from programs import calls, permutes
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from untwist.executorch import UntwistPass


class Mixer(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.first, self.second, self.last = (nn.Linear(4, 4) for _ in range(3))
        self.middle = middle

    def forward(self, x):
        return self.last(self.middle(self.first(x), self.second(x)))


@pytest.mark.parametrize(
    ("middle", "left"),
    [
        (lambda a, b: (a.permute(0, 2, 1) + b.permute(0, 2, 1)).relu(), 1),
        (lambda a, b: (a.permute(0, 2, 1) * b.permute(0, 2, 1)).permute(0, 2, 1), 0),
    ],
    ids=["shared", "cancelled"],
)
def test_xnnpack_keeps_one_delegate_with_the_same_bits(middle, left):
    inputs = (torch.randn(4, 4, 4),)
    config = xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    captured = torch.export.export(Mixer(middle).eval(), inputs).module(check_guards=False)
    observed = prepare_pt2e(captured, xnnpack.XNNPACKQuantizer().set_global(config))
    observed(*inputs)
    program = torch.export.export(convert_pt2e(observed), inputs)
    ours, outputs = UntwistPass("xnnpack"), []
    for passes in ([], [ours]):
        lowered = to_edge_transform_and_lower(program, passes, [XnnpackPartitioner()])
        assert len(calls(lowered.exported_program(), "call_delegate")) == 1
        assert not permutes(lowered.exported_program())
        loaded = Runtime.get().load_program(lowered.to_executorch().buffer)
        outputs.append(loaded.load_method("forward").execute(inputs)[0].clone())
    assert ours.report.transposes_before > ours.report.transposes_after == left
    assert outputs[0].equal(outputs[1])
