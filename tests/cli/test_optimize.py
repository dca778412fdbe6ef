"""`untwist optimize`: its summary, report, rules and limits."""

import json
import random
import re
import subprocess

import numpy as np
import onnx
import pytest
from conftest import PROGRAM, ROOT
from onnx_files import run, transposes


def assert_close(got, expected):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-3, atol=1e-3, strict=True)


@pytest.fixture
def example(untwist, tmp_path):
    untwist("convert", ROOT / "examples/keras_style.utg", "-o", tmp_path / "example.onnx")
    return tmp_path / "example.onnx"


@pytest.fixture
def optimize(untwist, tmp_path):
    """Checks the result by value in ONNX Runtime, and gives the summary and the report."""

    def call(model, *flags):
        output, report = tmp_path / "out.onnx", tmp_path / "report.json"
        done = untwist("optimize", model, "-o", output, "--report", report, *flags)
        onnx.checker.check_model(output, full_check=True)
        assert_close(run(output), run(model))
        return done.stdout, json.loads(report.read_text())

    return call


@pytest.mark.parametrize(("backend", "before", "after"), [("onnx", 6, 1), ("nhwc", 12, 0)])
def test_the_example(optimize, example, backend, before, after):
    summary, report = optimize(example, "--backend", backend)
    assert f"transposes   {before} -> {after}  (optimal)" in summary
    assert (report["before"]["transposes"], report["after"]["transposes"]) == (before, after)
    assert report["optimal"] and report["lower_bound"] == after
    assert transposes(onnx.load(example.with_name("out.onnx"))) == after


def test_the_report_has_the_keys_that_the_manual_lists(optimize, example):
    table = (ROOT / "docs/optimize.md").read_text().partition("## The report")[2]
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)))
    assert sorted(optimize(example, "-b", "ethos-u55")[1]) == sorted(listed)


def test_the_manual_has_every_option(untwist):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    options = re.findall(r"--[a-z-]+", untwist("optimize", "--help").stdout)
    assert len(options) > 15
    assert [option for option in options if option not in manual + "--help"] == []


def test_why_names_the_conflict(optimize, example):
    summary, report = optimize(example, "--why")
    (left,) = report["remaining"]
    assert (left["tensor"], left["perm"]) == ("image", [0, 3, 1, 2])
    assert "image" in left["producer"] and "Conv" in left["consumer"]
    assert f"between {left['producer']} and {left['consumer']}" in summary


def test_why_names_an_op_whose_amounts_come_at_run_time(untwist, tmp_path):
    (tmp_path / "pad.utg").write_text(
        "x: f32[2,4,3]; amounts: i64[6]\n"
        "output Transpose(Pad(Transpose(x, perm=[0,2,1]), amounts), perm=[0,2,1])"
    )
    summary = untwist("optimize", tmp_path / "pad.utg", "--why").stdout
    assert "between input 'x' and Pad" in summary and "between Pad" in summary


def test_with_no_rules_transposes_stay(optimize, example, tmp_path):
    (tmp_path / "empty.rules").touch()
    report = optimize(example, "--rules", tmp_path / "empty.rules")[1]
    assert report["after"] == report["before"]


def test_a_second_run_changes_nothing(untwist, example, tmp_path):
    first, second = tmp_path / "first.onnx", tmp_path / "second.onnx"
    untwist("optimize", example, "-o", first, "-b", "nhwc")
    assert "0 -> 0" in untwist("optimize", first, "-o", second, "-b", "nhwc").stdout
    assert [n.op_type for n in onnx.load(first).graph.node] == [
        n.op_type for n in onnx.load(second).graph.node
    ]


def test_a_crowded_search_starts_again_from_its_result(untwist, optimize, tmp_path):
    draw = random.Random(2)
    lines = ["v0: f32[2,3,4,5,1,2]"]
    for k in range(1500):
        lines.append(f"v{k + 1} = Neg(Transpose(v{k}, perm={draw.sample(range(6), 6)}))")
    (tmp_path / "chain.utg").write_text("\n".join(lines))
    untwist("convert", tmp_path / "chain.utg", "-o", tmp_path / "chain.onnx")
    report = optimize(tmp_path / "chain.onnx", "--growth-limit", 0)[1]
    assert report["stopped_by"] == ["growth"]
    # One round carries an order only to its nearest neighbours.
    assert report["after"]["transposes"] < report["before"]["transposes"] / 30


def test_a_plain_graph_is_proved_optimal_with_no_room_to_grow(untwist, optimize, tmp_path):
    lines = ["x: f32[2,3,4]", "v0 = Transpose(x, perm=[2,0,1])"]
    lines += [f"v{k + 1} = Neg(v{k})" for k in range(30_000)]
    (tmp_path / "chain.utg").write_text("\n".join([*lines, "y = Transpose(v30000, perm=[1,2,0])"]))
    untwist("convert", tmp_path / "chain.utg", "-o", tmp_path / "chain.onnx")
    untwist("optimize", "chain.onnx", "--growth-limit", 0, "--report", "report.json", cwd=tmp_path)
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["egraph"]["nodes"] > 100_000
    assert (report["after"]["transposes"], report["optimal"]) == (0, True)


def test_a_later_round_renumbers_the_axes_that_an_earlier_one_wrote(untwist, optimize, tmp_path):
    draw = random.Random(3)
    lines = ["v0: f32[3,3,3,3]"]
    for k in range(40):
        moved = f"Transpose(v{k}, perm={draw.sample(range(4), 4)})"
        lines.append(f"v{k + 1} = Pad(Slice({moved}, [0], [2]), [1,0,0,0,0,0,0,0])")
    (tmp_path / "chain.utg").write_text("\n".join(lines))
    untwist("convert", tmp_path / "chain.utg", "-o", tmp_path / "chain.onnx")
    report = optimize(tmp_path / "chain.onnx", "--order-limit", 3)[1]
    assert report["after"]["transposes"] <= 3


def test_random_graphs_agree_in_onnx_runtime(untwist, tmp_path):
    """The C++ property test trusts the reference interpreter; this one does not."""
    subprocess.run(
        [PROGRAM.parent / "tests/support/random_models", "1", "60", tmp_path], check=True
    )
    compared = 0
    for model in sorted(tmp_path.glob("*.onnx")):
        try:
            expected = run(model)
        except Exception:  # ONNX Runtime lacks kernels for some of the generator's types.
            continue
        for backend in ("onnx", "nhwc"):
            output = tmp_path / "out.result"
            untwist("optimize", model, "-o", output, "-b", backend, "--step-limit", 200_000)
            assert_close(run(output), expected)
        compared += 1
    assert compared >= 45


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--objective", "speed"], "count, bytes or time"),
        (["--backend", "nhcw"], "nhwc"),
        (["--time-limit", "soon"], "--time-limit"),
    ],
)
def test_bad_usage(untwist, example, tmp_path, flags, message):
    done = untwist("optimize", example, "-o", tmp_path / "out.onnx", *flags, code=2)
    assert message in done.stderr
    assert not (tmp_path / "out.onnx").exists()
