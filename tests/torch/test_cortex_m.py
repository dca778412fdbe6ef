"""MobileNetV2 in Cortex-M's own ops, with a cortex_m::transpose on each side of each conv."""

import chips
import pytest
import torch
import torchvision
import untwist.torch
from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
from executorch.backends.cortex_m.passes.passes_utils import to_physical_order
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from executorch.exir import to_edge
from programs import NCHW, NHWC, Function, calls, export, optimized, permutes
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from untwist.executorch import UntwistPass, cortex_m_pipeline

OPS = torch.ops.cortex_m
HALF = (1 << 30, 0)


class Conv(nn.Module):
    def __init__(self, conv):
        super().__init__()
        outputs, inputs, *kernel = conv.weight.shape
        self.window = [list(conv.stride), list(conv.padding), [1, 1]]
        self.is_depthwise = conv.groups > 1
        shape = (1, *kernel, outputs) if self.is_depthwise else (outputs, *kernel, inputs)
        shift = -round((inputs * kernel[0] * kernel[1]).bit_length() / 2)
        self.register_buffer("weight", torch.randint(-3, 4, shape, dtype=torch.int8))
        self.register_buffer("multipliers", torch.full([outputs], HALF[0], dtype=torch.int32))
        self.register_buffer("shifts", torch.full([outputs], shift + 1, dtype=torch.int32))
        self.register_buffer("scratch", torch.zeros(1, dtype=torch.uint8))

    def forward(self, x):
        start = (OPS.transpose(x, NHWC), self.weight, None, *self.window)
        rest = (0, 0, self.multipliers, self.shifts, -128, 127, self.scratch)
        if self.is_depthwise:
            return OPS.transpose(OPS.quantized_depthwise_conv2d_nhwc(*start, 1, *rest), NCHW)
        return OPS.transpose(OPS.quantized_conv2d_nhwc(*start, *rest), NCHW)


class MobileNetV2(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = torchvision.models.mobilenet_v2().features
        self.is_residual = [getattr(block, "use_res_connect", False) for block in blocks]
        self.blocks = nn.ModuleList(
            nn.Sequential(*(Conv(each) for each in block.modules() if isinstance(each, nn.Conv2d)))
            for block in blocks
        )

    def forward(self, x):
        x = OPS.quantize_per_tensor(x, 0.03, 0, -128, 127, torch.int8)
        for block, is_residual in zip(self.blocks, self.is_residual, strict=True):
            y = block(x)
            if is_residual:
                y = OPS.quantized_add(x, 0, *HALF, y, 0, *HALF, 0, 1 << 30, -18, -128, 127)
            x = y
        return OPS.dequantize_per_tensor(x, 0.03, 0, -128, 127, torch.int8).mean((2, 3))


@pytest.fixture(scope="module")
def program():
    torch.manual_seed(0)
    return export(MobileNetV2(), (torch.randn(1, 3, 64, 64),), "edge")


@pytest.mark.parametrize("options", [{"backend": "cortex-m"}, {"emit": OPS.transpose}])
def test_one_transpose_is_left(program, options):
    result, _ = untwist.torch.optimize(program, **options)
    assert len(permutes(result)) == len(calls(result, "cortex_m.transpose")) == 1
    x = torch.randn(1, 3, 64, 64)
    expected = program.module()(x)
    assert len(expected.unique()) > 20
    torch.testing.assert_close(result.module()(x), expected)


def test_they_stay_if_the_op_is_not_declared_a_permute(program):
    result, report = untwist.torch.optimize(program)
    assert report.transposes_after == len(calls(result, "cortex_m.transpose")) == 104


def test_the_pass_takes_the_place_of_cortex_ms_own():
    block = torchvision.models.mobilenetv2.InvertedResidual(4, 4, stride=1, expand_ratio=2)
    inputs = (torch.randn(1, 4, 4, 4),)
    captured = torch.export.export(block.eval(), inputs).module(check_guards=False)
    observed = prepare_pt2e(captured, CortexMQuantizer(use_explicit_layout=True))
    observed(*inputs)
    quantised = torch.export.export(convert_pt2e(observed), inputs)
    standard = CortexMPassManager.explicit_layout_pass_list
    passes = [each for each in standard if "Permute" not in each.__name__]
    passes.append(UntwistPass.configured("cortex-m"))

    def lowered(passes):
        edge = to_edge(quantised, compile_config=cortex_m_edge_compile_config())
        return CortexMPassManager(edge.exported_program(), passes).transform()

    stock, ours = lowered(standard), lowered(passes)
    assert len(permutes(ours)) == len(calls(ours, "cortex_m.transpose")) == 2
    assert ours.module()(*inputs).equal(stock.module()(*inputs))


@pytest.mark.parametrize(
    ("op", "backend"),
    [(OPS.minimum, "cortex-m"), (OPS.maximum, "onnx"), (torch.minimum, "cortex-m")],
)
def test_a_kernel_of_four_sizes_gets_no_fifth(op, backend):
    def regrouped(x, rows):
        return x.reshape(3, rows, -1, 2, 5).transpose(1, 2).reshape(x.shape)

    module = Function(lambda x, y: regrouped(op(regrouped(x, 2), y), 4))
    shapes = [(3, 8, 2, 5), (3, 1, 2, 1)]
    inputs = tuple(torch.randint(-9, 9, shape, dtype=torch.int8) for shape in shapes)
    (node,) = calls(optimized(module, inputs, "edge", backend=backend), "imum")
    assert node.meta["val"].dim() <= 4


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 1, 4, 5), (2, 4, 5, 1), (1, 4, 1, 1)])
def test_a_pad_is_crossed_at_every_shape(shape):
    def function(x):
        y = x.permute(NCHW).contiguous()
        before = [k + 1 if size > 1 else 0 for k, size in enumerate(y.shape)]
        after = [int(size > 1) for size in y.shape]
        return OPS.pad(y, to_physical_order(before, y), to_physical_order(after, y), 7).permute(
            NHWC
        )

    x = torch.randint(-9, 9, shape, dtype=torch.int8)
    assert not permutes(optimized(Function(function), (x,), "edge", backend="cortex-m"))


def test_one_call_crosses_a_hardswish_and_a_pad():
    layers = [nn.Conv2d(2, 3, 1), nn.Hardswish(), nn.ZeroPad2d((1, 0, 2, 1)), nn.Conv2d(3, 2, 1)]
    inputs = (torch.randn(1, 2, 3, 4),)
    program = chips.export(nn.Sequential(*layers), inputs, "cortex-m")
    stock, ours = (chips.measure(program, inputs, "cortex-m", ours=k) for k in (False, True))
    assert ours.permutes == stock.permutes == 2
    assert ours.output == stock.output and len(set(ours.output)) > 8


def test_one_call_takes_a_layout_permute_that_is_not_of_int8():
    layout = torch.ops.channels_last.permute_copy
    module = Function(lambda x: layout(layout(x, NHWC).exp(), NCHW))
    program = export(module, (torch.randn(1, 2, 3, 4),), "edge")
    with cortex_m_pipeline() as reports:
        result = CortexMPassManager(program, use_explicit_layout=True).transform()
    assert not permutes(result)
    assert [(each.transposes_before, each.transposes_after) for each in reports] == [(2, 0)]
