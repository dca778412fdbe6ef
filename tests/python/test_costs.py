"""Costs as a function, and their calibration."""

import math
import re
import subprocess
import sys
from pathlib import Path

import pytest
import untwist
from ai_edge_litert import schema_py_generated as schema
from untwist.calibration import Target, calibrate, litert, vela


def permuted(shape, perm):
    graph = untwist.GraphBuilder()
    return graph.build(y=graph.transpose(graph.input("x", shape), perm))


def test_a_function_chooses_two_cheap_permutes_for_a_dear_one():
    def cost(node):
        return node.measures["rank"] ** 4 if node.op == "Transpose" else 0

    model = permuted([2, 3, 5, 7], [0, 2, 1, 3])
    assert untwist.estimate(model, costs=cost) == 256
    report = untwist.optimize(model, costs=cost).report
    assert report.cost_before == 256 > report.cost_after
    assert report.transposes_after == 2


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs" / "costs.md").read_text()
    exec(re.search(r"(?s)```python\n(.*?)```", page)[1], {})


@pytest.mark.parametrize("cost", [-1, math.nan])
def test_a_function_must_give_a_cost(cost):
    with pytest.raises(untwist.UsageError, match="cost"):
        untwist.optimize(permuted([2, 3], [1, 0]), costs=lambda node: cost)


def test_an_exception_in_a_function_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        untwist.optimize(permuted([2, 3], [1, 0]), costs=lambda node: 1 / 0)


def made_up_cost(path):
    """Three for each element that a TRANSPOSE writes, and one for that of any other op."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = model.subgraphs[0]
    return sum(
        math.prod(map(int, graph.tensors[result].shape))
        * (3 if code.builtinCode == schema.BuiltinOperator.TRANSPOSE else 1)
        for op in graph.operators
        for code in [model.operatorCodes[op.opcodeIndex]]
        for result in op.outputs
    )


def never(path):
    raise AssertionError("this was measured before")


def test_calibration_finds_a_target_s_costs_and_resumes(tmp_path):
    backend, journal = tmp_path / "chip.toml", tmp_path / "journal"
    shown = []
    target = Target(made_up_cost, "ticks", "a made-up chip")
    errors = calibrate(
        target, backend, effort=0.01, journal=journal, progress=lambda *step: shown.append(step)
    )
    assert [done for done, _ in shown] == list(range(1, shown[0][1] + 1))
    assert errors["permute"].median < 0.05
    found = untwist.estimate(permuted([16, 24, 32], [2, 0, 1]), backend)
    # The builder names the output by an Identity, which costs 1 for each element.
    assert found == pytest.approx((3 + 1) * 16 * 24 * 32, rel=0.05)

    written = backend.read_text()
    backend.write_text("# Mine.\n" + written)
    calibrate(Target(never, "ticks", "a made-up chip"), backend, effort=0.01, journal=journal)
    assert backend.read_text() == "# Mine.\n" + written
    with pytest.raises(untwist.InputError, match="no journal of another chip"):
        calibrate(Target(never, "ticks", "another chip"), backend, journal=journal)


@pytest.mark.parametrize(
    ("target", "dtype"), [(vela("ethos-u85-256"), "int8"), (litert(), "float32")]
)
def test_the_shipped_targets_measure_a_model(target, dtype, tmp_path):
    from untwist.calibration._families import chain

    path = tmp_path / "model.tflite"
    path.write_bytes(chain(0, dtype))
    assert target.measure(path) > 0


def test_a_program_that_prints_no_number_is_named(tmp_path):
    words = ["calibrate", "command", "--run", "echo {model}", "--unit", "us", "-o", "b.toml"]
    done = subprocess.run(
        [sys.executable, "-m", "untwist", *words], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert "'echo' must print a number last" in done.stderr
    assert not (tmp_path / "b.toml").exists()


def test_a_report_ranks_what_is_left_by_its_cost():
    graph = untwist.GraphBuilder()
    small, large = graph.input("small", [4, 4]), graph.input("large", [64, 64])
    model = graph.build(y=graph.transpose(small, [1, 0]), z=graph.transpose(large, [1, 0]))
    result = untwist.optimize(model, costs=lambda node: node.measures["elements"])
    left = [(each["tensor"], each["cost"]) for each in result.report.details["remaining"]]
    assert left == [("large", 4096), ("small", 16)]
