"""Past a limit of the search comes a valid graph that is no worse, and a line that says so. Each
run is under a cap on memory and time."""

import json

import numpy as np
import onnx
import pytest
from onnx_files import assert_same, capped, model_of, node, run, save, transposes, value

# Every sum is equal to ever more sums, so the e-graph never stops growing.
ENDLESS = """untwist-rules 1
rule swap: (Add ?a ?b) => (Add ?b ?a)
rule regroup: (Add (Add ?a ?b) ?c) <=> (Add ?a (Add ?b ?c))
"""


def tangle(rank=4, length=24):
    """Sums of earlier tensors in many orders. The numbers are whole, so any grouping is exact."""
    random, nodes, shape = np.random.default_rng(1), [], [2] * rank
    for k in range(length):
        perm = random.permutation(rank).tolist()
        nodes.append(node("Transpose", [f"x{random.integers(k + 1)}"], [f"t{k}"], perm=perm))
        nodes.append(node("Add", [f"x{k}", f"t{k}"], [f"x{k + 1}"]))
    return model_of(nodes, [value("x0", shape)], [value(f"x{length}", shape)])


@pytest.fixture(params=["onnx", "nhwc"])
def stopped(request, untwist, tmp_path):
    def check(model, limit, *words):
        source, output = save(model, tmp_path / "in.onnx"), tmp_path / "out.onnx"
        command = [source, "-o", output, "-b", request.param, "--report", "r.json", *words]
        printed = untwist("optimize", *command, cwd=tmp_path, **capped()).stdout
        report = json.loads((tmp_path / "r.json").read_text())
        assert limit in report["stopped_by"] and not report["optimal"]
        assert f"reached the limit on {', '.join(report['stopped_by'])}" in printed
        onnx.checker.check_model(output, full_check=True)
        left = transposes(onnx.load(output))
        assert report["lower_bound"] <= left == report["after"]["transposes"] <= transposes(model)
        shape = [each.dim_value for each in model.graph.input[0].type.tensor_type.shape.dim]
        x = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
        assert_same(run(output, x0=x), run(source, x0=x))
        return report

    return check


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("time", ["--time-limit", 0]),
        ("nodes", ["--node-limit", 0]),
        ("nodes", ["--node-limit", 300]),
        ("memory", ["--memory-limit", 0]),
        ("orders", ["--order-limit", 2]),
        ("movements", ["--movement-limit", 3]),
        ("steps", []),
        ("steps", ["--step-limit", 1]),
    ],
)
def test_each_limit(stopped, limit, words):
    steps = [] if "--step-limit" in words else ["--step-limit", 100_000]
    stopped(tangle(), limit, *steps, *words)


@pytest.mark.parametrize(
    ("limit", "words"),
    [
        ("time", ["--time-limit", 0.2]),
        ("nodes", ["--node-limit", 5000]),
        ("memory", ["--memory-limit", 4]),
    ],
)
def test_rules_that_never_saturate(stopped, tmp_path, limit, words):
    (tmp_path / "endless.rules").write_text(ENDLESS)
    report = stopped(tangle(), limit, "--rules", "endless.rules", "--step-limit", 100_000, *words)
    assert report["fastest_growing_rule"] == "regroup"
    if limit == "memory":
        assert any("too many matches" in each for each in report["on_trust"])
