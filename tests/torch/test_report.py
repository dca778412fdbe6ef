"""The report counts every permute, and says why each stays."""

import json

import pytest
import torch
import torch.nn.functional as F
import untwist.torch
from programs import NCHW, NHWC, Function, assert_computes, calls, export, permutes

X = (torch.randn(2, 3, 4, 5),)


def run(function, dialect="aten", **options):
    return untwist.torch.optimize(export(Function(function), X, dialect), **options)


def pooled(x):
    return F.max_pool2d(x.permute(NCHW).exp(), 1).relu().permute(NHWC)


def test_it_names_the_walls(dialect):
    _, report = run(pooled, dialect)
    assert (report.transposes_before, report.transposes_after, report.optimal) == (2, 2, True)
    assert report.bytes_after == 2 * 120 * 4
    first, second = report.why().splitlines()
    assert "f32[2,3,4,5]: between input 'inputs_0' and aten::max_pool2d" in first
    assert "between aten::max_pool2d" in second and second.endswith("and the output")


def written(x):
    y = x.exp()
    y.permute(NCHW).add_(1)
    return y


def in_a_block(x):
    with torch.no_grad():
        return x.permute(NCHW).exp()


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (written, {}, "pinned: its memory is written to"),
        (lambda x: x.permute(NCHW).as_strided([3], [2]), {}, "pinned: an alias"),
        (lambda x: x.exp().transpose_(0, 1), {}, "pinned: its memory is written to"),
        (in_a_block, {}, "inside a block"),
        (lambda x: x.mT.exp(), {"uncrossable": ["aten::mT"]}, "declared uncrossable"),
        (lambda x: x.nonzero().t(), {}, "its types or sizes"),
    ],
)
def test_a_permute_that_cannot_be_moved_is_counted(function, options, cause):
    _, report = run(function, **options)
    assert (report.transposes_before, report.transposes_after, report.optimal) == (1, 1, False)
    assert f"; {cause}" in report.why()


@pytest.mark.parametrize("known", [True, False])
def test_missing_values_are_worked_out_where_the_inputs_have_them(known, dialect):
    module = Function(lambda x: x.permute(NCHW).chunk(2)[1].relu().permute(NHWC))
    program = export(module, X, dialect)
    for node in program.graph.nodes:
        if node.op != "placeholder" or not known:
            node.meta.pop("val", None)
    result, report = untwist.torch.optimize(program)
    assert report.transposes_after == len(permutes(result)) == (0 if known else 2)
    if known:
        assert_computes(result, module, X)
    else:
        assert 'meta["val"] is missing' in report.why()


def test_a_pool_on_a_permuted_tensor_pins_nothing():
    def function(x):
        y = x.transpose(1, 3).tanh().transpose(1, 3).contiguous()
        return F.adaptive_avg_pool2d(y.permute(NCHW), 1)

    result, report = run(function, "edge")
    assert calls(result, "as_strided") and not permutes(result)
    assert (report.transposes_before, report.transposes_after) == (3, 0)
    assert_computes(result, Function(function), X)


def test_the_page_draws_the_whole_graph(dialect):
    assert run(pooled, dialect)[1].html is None
    _, report = run(lambda x: pooled(x.mT.mT), dialect, html=True)
    data = json.loads(report.html.split('type="application/json">')[1].split("</script>")[0])
    before, after = ([b for b in data[k] if b["kind"] == "transpose"] for k in ("before", "after"))
    assert (len(before), len(after)) == (4, 2)
    assert "max_pool2d" in after[0]["reason"]["consumer"]
    assert any("max_pool2d" in box["label"] for box in data["after"])
    assert data["report"] == report.details and len(data["iterations"]) > 1
