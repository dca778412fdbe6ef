"""Which ops are permutes, which may be crossed, and what a backend changes."""

import pytest
import torch
import untwist.torch
from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
from executorch.exir import to_edge, to_edge_transform_and_lower
from programs import (
    NCHW,
    NHWC,
    UNCHECKED,
    Function,
    assert_computes,
    calls,
    export,
    optimized,
    permutes,
)
from untwist.executorch import UntwistPass


@torch.library.custom_op("demo::twirl", mutates_args=())
def twirl(x: torch.Tensor, order: list[int]) -> torch.Tensor:
    return x.permute(order).clone(memory_format=torch.contiguous_format)


@twirl.register_fake
def _(x, order):
    return x.new_empty([x.shape[axis] for axis in order])


@torch.library.custom_op("demo::squash", mutates_args=())
def squash(x: torch.Tensor) -> torch.Tensor:
    return x.as_strided([x.numel()], [1]).tanh().view(x.shape)  # Only for contiguous tensors.


@squash.register_fake
def _(x):
    return x.new_empty(x.shape)


TWIRL = torch.ops.demo.twirl.default
X = (torch.randn(4, 4, 4, 4),)


@pytest.mark.parametrize(
    ("function", "left"),
    [
        (lambda x: twirl(x, NCHW).relu().permute(NHWC), 0),
        (lambda x: twirl(x.permute(NCHW), [1, 0, 2, 3]).transpose(2, 3), 1),
        (lambda x: (twirl(x, NCHW).relu(), x.permute(NCHW).exp()), 1),
    ],
    ids=["cancelled", "composed", "shared"],
)
def test_a_declared_permute_works_with_standard_ones(function, left, dialect):
    assert len(permutes(optimized(Function(function), X, dialect, permutes=[TWIRL]))) == left
    assert len(permutes(optimized(Function(function), X, dialect))) > left


def test_the_emitted_op_can_be_chosen(dialect):
    module = Function(lambda x: x.permute(NCHW).relu().transpose(0, 1))
    result = optimized(module, X, dialect, emit="demo::twirl")
    assert permutes(result) == calls(result, "twirl") != []


@pytest.mark.parametrize("op", ["aten::mean", torch.ops.aten.mean, torch.ops.aten.mean.dim])
def test_an_uncrossable_reduction_is_left_alone(op, dialect):
    module = Function(lambda x: x.permute(NCHW).mean(1, keepdim=True).permute(NCHW).exp())
    assert not permutes(optimized(module, X, dialect, uncrossable=["aten::sum"]))[1:]
    result = optimized(module, X, dialect, uncrossable=[op])
    (mean,) = calls(result, "mean")
    assert mean.args[1] == [1] and mean.args[0] in permutes(result)


def test_two_backends_extract_different_graphs(dialect):
    module = Function(lambda x: x.permute(NCHW).softmax(3).permute(NHWC))
    assert not permutes(optimized(module, X, dialect, backend="tosa"))
    result = optimized(module, X, dialect, backend="xnnpack")
    assert len(permutes(result)) == 2
    assert calls(result, "softmax")[0].args[1] in (3, -1)


def test_a_backend_file_declares_ops(tmp_path, dialect):
    path = tmp_path / "demo.toml"
    path.write_text(
        'format = 1\n[ops]\nrows = """\nversion 1\ndomain demo\nsquash : elementwise\n"""\n'
        '[permute.ops]\n"demo::twirl" = { order = "order" }\n'
    )
    module = Function(lambda x: squash(twirl(x, NCHW)).permute(NHWC))
    assert not permutes(optimized(module, X, dialect, backend=path))
    module = Function(lambda x: squash(twirl(x.sort(0).values, NCHW)).permute(NHWC))
    assert not permutes(optimized(module, (X[0].transpose(0, 2),), "aten", backend=path))


@pytest.mark.parametrize(
    "options",
    [
        {"backend": "tossa"},
        {"permutes": ["twirl"]},
        {"permutes": TWIRL},
        {"permutes": [torch.ops.aten.relu]},
        {"emit": "demo::missing"},
        {"objective": "speed"},
    ],
)
def test_a_bad_setting_is_a_usage_error(options):
    program = export(Function(lambda x: x.t().relu()), (torch.randn(2, 3),), "aten")
    with pytest.raises(untwist.UsageError):
        untwist.torch.optimize(program, **options)


def test_pass_lists_take_the_pass():
    module = Function(lambda x, c: (x.permute(NCHW) + c).permute(NHWC), c=torch.randn(4, 1, 1))

    edge = to_edge(torch.export.export(module, X)).transform([UntwistPass()])
    assert not permutes(edge.exported_program())
    assert_computes(edge.exported_program(), module, X)
    assert edge.to_executorch().buffer

    edge = to_edge_transform_and_lower(torch.export.export(module, X), [UntwistPass()])
    assert not permutes(edge.exported_program())

    classes = [UntwistPass.configured("cortex-m")]
    program = CortexMPassManager(export(module, X, "edge"), classes).transform()
    assert not permutes(program)
    assert_computes(program, module, X)


def test_a_list_that_hands_over_only_graph_modules_takes_the_pass():
    module = Function(lambda x: x.permute(NCHW).relu().transpose(1, 2).permute(0, 1, 3, 2).exp())
    kind = UntwistPass.configured("cadence")
    edge = to_edge(torch.export.export(module, X), compile_config=UNCHECKED)
    program = edge.transform([lambda graph_module: kind()(graph_module)]).exported_program()
    assert not permutes(program)
    assert_computes(program, module, X)


@torch.library.custom_op("demo::rank", mutates_args=())
def ranks(x: torch.Tensor, along: int) -> torch.Tensor:
    return x.argsort(along).float().contiguous()


@ranks.register_fake
def _(x, along):
    return x.new_empty(x.shape)


@pytest.mark.parametrize(("limited", "left"), [("Slice", 0), ("demo::rank", 2), ("TopK", 2)])
def test_a_row_gives_an_axis_and_a_limit_names_the_op(tmp_path, limited, left):
    path = tmp_path / "demo.toml"
    rows = "version 1\ndomain demo\nrank : along axis=along equivalent=TopK\n"
    limit = f'[limits.last]\nops = "{limited}"\naxes = -1\nhard = false\n'
    path.write_text(f'format = 1\n{limit}[ops]\nrows = """\n{rows}"""\n')
    module = Function(lambda x: ranks(x.permute(NCHW), 3).permute(NHWC))
    assert len(permutes(optimized(module, X, "aten", backend=path))) == left


@pytest.mark.parametrize(
    ("settings", "stays"),
    [
        ({"backend": "ethos-u55"}, True),
        ({"backend": "ethos-u55", "objective": "count"}, False),
        ({"backend": "tosa"}, False),
    ],
)
def test_permutes_stay_where_the_chip_is_faster_with_them(settings, stays):
    def function(x):
        y = x.permute(NCHW)
        return (y - y.amax(1, keepdim=True)).permute(NHWC)

    result = optimized(Function(function), (torch.randn(1, 2, 16, 8),), "aten", **settings)
    assert bool(permutes(result)) == stays
