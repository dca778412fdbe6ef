"""Backends that a user writes, plain nodes, and boundaries."""

import json
import re
from pathlib import Path

import onnx
import pytest
from backend_models import (
    TWO_CONVS,
    assert_close,
    assert_same_values,
    attribute,
    feed,
    ops,
    run,
    save,
    sizes,
)

SHUFFLE = '[permute.ops]\n"acme::shuffle" = { order = "axes" }\n'
SUM = """g (float[3,3,3] x) => (float[3,1,3] y) <int64[1] axes = {2}> {
  a = Transpose <perm = [0,2,1]> (x)
  b = ReduceSum (a, axes)
  y = Transpose <perm = [0,2,1]> (b)
}"""


@pytest.fixture
def optimise(untwist, tmp_path):
    """Optimise a model's text for a backend file's text. Give the output, or else the error."""

    def call(model, backend, *options, code=0):
        (tmp_path / "npu.toml").write_text("format = 1\n" + backend)
        out = tmp_path / "out.onnx"
        words = save(tmp_path, model), "-o", out, "--backend", tmp_path / "npu.toml", *options
        done = untwist("optimize", *words, code=code)
        assert out.exists() == (code == 0)
        return done.stderr if code else onnx.load(out)

    return call


def test_a_file_extends_a_file_beside_it(optimise, tmp_path):
    (tmp_path / "family.toml").write_bytes(b'\xef\xbb\xbfformat = 1\r\nextends = "nhwc"\r\n')
    model = optimise(
        TWO_CONVS, 'extends = "family.toml"\n[layouts.channels_last]\nweights = "HWIO"'
    )
    assert ops(model)[1] == "Conv_rank4_NHWC_HWIO_x"
    assert model.graph.node[1].domain == "untwist.npu"
    assert_same_values(onnx.load(tmp_path / "in.onnx"), model)


def test_mistakes_in_a_file(optimise):
    error = optimise(TWO_CONVS, '[limits.rank]\nops = "*"\nmax_rnak = 4', code=3)
    assert "npu.toml:4:1" in error and "did you mean 'max_rank'?" in error
    assert "circle" in optimise(TWO_CONVS, 'extends = "npu.toml"', code=3)


def test_the_example_in_the_manual(untwist, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "backend-file.md").read_text("utf-8")
    (tmp_path / "my_npu.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    described = untwist("backends", tmp_path / "my_npu.toml").stdout
    assert "weights HWIO" in described and "written: acme::shuffle" in described


def test_a_shipped_file_can_be_copied(untwist, tmp_path):
    (tmp_path / "ethos-u55.toml").write_text(untwist("backends", "ethos-u55", "--toml").stdout)
    copy = untwist("backends", tmp_path / "ethos-u55.toml")
    assert copy.stdout == untwist("backends", "ethos-u55").stdout


def test_a_custom_permute_is_composed_cancelled_and_shared(optimise):
    text = """g (float[2,3,4] x) => (float[2,3,4] back, float[4,3,2] both, float[3,4,2] shared) {
      a = acme.shuffle <axes = [1,2,0]> (x)
      b = Relu (a)
      back = Transpose <perm = [2,0,1]> (b)
      both = Transpose <perm = [1,0,2]> (a)
      same = Transpose <perm = [1,2,0]> (x)
      shared = Add (a, same)
    }"""
    assert ops(optimise(text, "")).count("shuffle") == 1
    model = optimise(text, SHUFFLE + '[permute]\nemit = "acme::shuffle"')
    assert sorted(ops(model)) == ["Add", "Relu", "shuffle", "shuffle"]
    inputs = feed(model)
    x = inputs["x"]
    wanted = x.clip(0), x.transpose(2, 1, 0), 2 * x.transpose(1, 2, 0)
    for got, want in zip(run(model, inputs), wanted, strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("form", ["order = 1", 'swap = ["a", "b"]', "swap = [1, 2]"])
def test_each_form_of_emitted_permute_runs(optimise, tmp_path, form):
    text = "g (float[3,3,3] x) => (float[3,3,3] y) { y = Transpose (x) }"
    model = optimise(text, f'[permute]\nemit = "acme::p"\nops."acme::p" = {{ {form} }}')
    assert ops(model) == ["p"]
    assert_same_values(onnx.load(tmp_path / "in.onnx"), model)


@pytest.mark.parametrize("wall", ['uncrossable = "ReduceSum"', 'known = "Relu"'])
def test_a_reduction_that_may_not_be_crossed_is_left_alone(optimise, wall):
    assert ops(optimise(SUM, "")) == ["ReduceSum"]
    model = optimise(SUM, "[ops]\n" + wall)
    assert ops(model)[:2] == ["Transpose", "ReduceSum"]
    assert attribute(model.graph.node[0], "perm") == [0, 2, 1]


def test_a_backends_own_op_is_crossed(optimise):
    text = (
        "g (float[2,3] x) => (float[2,3] y) {a = Transpose(x) b = acme.Swish(a) y = Transpose(b)}"
    )
    assert len(ops(optimise(text, ""))) == 3
    rows = '[ops]\nrows = """\nversion 1\ndomain acme\nSwish : elementwise\n"""'
    assert ops(optimise(text, rows)) == ["Swish"]


def test_an_input_is_made_legal_or_the_error_names_the_node_and_the_limit(optimise, tmp_path):
    text = "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax <axis = 1> (x) }"
    model = optimise(text, '[limits.last]\nops = "Softmax"\naxes = -1')
    assert ops(model) == ["Transpose", "Softmax", "Transpose"]
    assert attribute(model.graph.node[1], "axis", -1) in (2, -1)
    assert_same_values(onnx.load(tmp_path / "in.onnx"), model)
    (tmp_path / "out.onnx").unlink()
    error = optimise(text, '[limits.flat]\nops = "*"\nmax_rank = 2', code=3)
    assert "Softmax producing 'y'" in error and "'flat'" in error and "at most 2" in error


@pytest.mark.parametrize(
    "condition, why",
    [
        ("max_rank = 2", "the rank is 3"),
        ('dtypes = "i8"', "the element type is f32"),
    ],
)
def test_a_permute_past_a_limit_is_removed_refused_or_left_to_the_host(
    optimise, tmp_path, condition, why
):
    limit = f'[limits.dma]\nops = "Transpose"\n{condition}\n'
    head = "g (float[2,3,4] x) => "
    needed = head + "(float[4,3,2] y) { y = Transpose (x) }"
    error = optimise(needed, limit, code=3)
    assert "Transpose producing 'y'" in error and "limit 'dma'" in error and why in error
    needless = head + "(float[2,3,4] y) { a = Transpose (x) b = Relu (a) y = Transpose (b) }"
    assert ops(optimise(needless, limit)) == ["Relu"]
    report = tmp_path / "report.json"
    assert ops(optimise(needed, limit + "hard = false", "--report", report)) == ["Transpose"]
    (line,) = json.loads(report.read_text())["host_nodes"]
    assert why in line


def test_a_permute_moves_to_where_it_is_legal(optimise, tmp_path):
    text = """g (int8[2,3] x) => (float[3,2] y) {
      a = Cast <to = 6> (x)
      b = Cast <to = 1> (a)
      y = Transpose (b)
    }"""
    model = optimise(text, '[limits.dma]\nops = "Transpose"\ndtypes = "i32"')
    assert ops(model) == ["Cast", "Transpose", "Cast"]
    assert_same_values(onnx.load(tmp_path / "in.onnx"), model)


def test_calls_in_branches(optimise, tmp_path):
    text = """g (float[1,3,4,5] x) => (float[1,3,4,5] y) <float zero = {0}> {
      total = ReduceSum <keepdims = 0> (x)
      positive = Greater (total, zero)
      y = If (positive) <
        then_branch = t () => (float[1,3,4,5] a) { a = Conv (x, w_3x3x1x1) },
        else_branch = e () => (float[1,3,4,5] b) { b = MaxPool <kernel_shape = [1,1]> (x) }>
    }"""
    model = optimise(text, 'extends = "nhwc"')
    assert sorted(f.name.split("_")[0] for f in model.functions) == ["Conv", "MaxPool"]
    assert_same_values(onnx.load(tmp_path / "in.onnx"), model)


def test_plain_nodes(optimise):
    model = optimise(TWO_CONVS, 'extends = "nhwc"', "--plain-domain", "com.acme")
    assert not model.functions
    assert [n.domain for n in model.graph.node if n.op_type.startswith("Conv")] == ["com.acme"] * 2
    onnx.checker.check_model(model)


@pytest.mark.parametrize("orders", [("x=nhwc", "y=0,2,3,1"), ("free", "y=free")])
def test_boundaries(optimise, tmp_path, orders):
    options = "--input-layout", orders[0], "--output-layout", orders[1]
    report = tmp_path / "report.json"
    model = optimise(TWO_CONVS, 'extends = "nhwc"', *options, "--report", report)
    assert json.loads(report.read_text())["boundaries"] == [
        {"side": "input", "name": "x", "perm": [0, 2, 3, 1]},
        {"side": "output", "name": "y", "perm": [0, 2, 3, 1]},
    ]
    onnx.checker.check_model(model, full_check=True)
    assert "Transpose" not in ops(model)
    assert sizes(model.graph.input[0]) == ["N", 8, 6, 3]
    assert sizes(model.graph.output[0]) == ["N", 8, 6, 4]
    assert {entry.key: entry.value for entry in model.metadata_props} == {
        "untwist.input_layout.x": "0,2,3,1",
        "untwist.output_layout.y": "0,2,3,1",
    }
    original = onnx.load(tmp_path / "in.onnx")
    x = feed(original)["x"]
    got = run(model, {"x": x.transpose(0, 2, 3, 1).copy()})[0]
    assert_close(got, run(original, {"x": x})[0].transpose(0, 2, 3, 1))


def test_a_boundary_that_the_model_lacks(optimise):
    assert "no input 'image'" in optimise(TWO_CONVS, "", "--input-layout", "image=nhwc", code=2)
