"""The pass inside Cadence's compiler, checked by its reference kernels."""

import chips
import torch
from programs import permutes
from torch import nn
from untwist.executorch import cadence_pipeline


def test_a_cnn_gets_a_pte_file_with_fewer_permutes_and_the_same_bits():
    layers = [nn.Conv2d(2, 4, 3), nn.MaxPool2d(2), nn.Conv2d(4, 3, 2)]
    inputs = (torch.randn(1, 2, 10, 10),)
    program = chips.export(nn.Sequential(*layers), inputs, "cadence")
    stock, ours = (chips.measure(program, inputs, "cadence", ours=k) for k in (False, True))
    assert ours.permutes == 2 < stock.permutes
    assert ours.output == stock.output and len(set(ours.output)) > 8

    with cadence_pipeline() as reports:
        lowered = chips.cadence_compiler()._lower_ep_to_cadence_gen_etrecord(program)
    assert lowered.buffer
    assert [each.transposes_after for each in reports] == [
        len(permutes(lowered.exported_program()))
    ]
