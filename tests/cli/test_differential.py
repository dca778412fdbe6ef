"""ONNX Runtime, with its optimiser off and on, must do with a result what it did with the input.

For a longer run: python tests/cli/test_differential.py FIRST_SEED COUNT
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from conftest import PROGRAM
from random_onnx import feeds, random_model

BACKENDS = ("onnx", "onnx", "onnx-fewest", "nhwc")


def runner(path, optimiser, backend):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if not optimiser:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if backend != "onnx":
        # From opset 21, its change of int8 to uint8 fails on a Transpose after DequantizeLinear.
        options.add_session_config_entry("session.qdqisint8allowed", "1")
    session = ort.InferenceSession(path, options, enable_fallback=False)
    return lambda feed: session.run(None, feed)


def attempt(function, *arguments):
    """None where ONNX Runtime refuses, which it does with many unrelated types."""
    try:
        return function and function(*arguments)
    except Exception:
        return None


def agree(wanted, found, tolerance):
    for want, got in zip(wanted, found, strict=True):
        if want.shape != got.shape:
            return False
        finite = np.isfinite(want)
        if not np.array_equal(finite, np.isfinite(got)):
            return False
        error = np.abs(want[finite].astype(float) - got[finite])
        largest = np.abs(want[finite]).max(initial=1)
        if not (error <= tolerance * largest).all():
            return False
    return True


def compare(seed, folder, totals):
    """Raises if the result of one graph is wrong."""
    model, given, result = random_model(seed), folder / "in.onnx", folder / "out.onnx"
    onnx.save(model, given)
    backend = BACKENDS[seed % len(BACKENDS)]
    before = [attempt(runner, given, optimiser, backend) for optimiser in (False, True)]
    data = list(feeds(model, seed))
    wanted = [[attempt(run, feed) for run in before] for feed in data]
    if all(plain is None for plain, _ in wanted):
        return
    command = [PROGRAM, "optimize", given, "-o", result, "-b", backend, "--report", "/dev/stdout"]
    done = subprocess.run([*command, "--step-limit", "3000000"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert "sizes" not in report["stopped_by"]
    is_quantised = any("Quantize" in node.op_type for node in model.graph.node)
    # Taking lowering's permutes out of quantised units may cost a transpose.
    if backend != "nhwc" or not is_quantised:
        assert report["after"]["transposes"] <= report["before"]["transposes"], "more transposes"
    totals.update(report["stopped_by"])
    totals.update(
        graphs=1, before=report["before"]["transposes"], after=report["after"]["transposes"]
    )
    if report["before"] == report["after"] and backend != "nhwc":
        totals.update(unchanged=1)
        assert list(onnx.load(result).graph.node) == list(model.graph.node), "changed for no gain"
    # A sum in another order may round to the next step of a quantised tensor. The optimiser's
    # integer kernels do so often.
    for optimiser, tolerance in enumerate((0.06, 0.15) if is_quantised else (1e-4, 1e-4)):
        # An input on which the runtime disagrees with itself proves nothing of its optimiser.
        runs = [
            (feed, want[optimiser])
            for feed, want in zip(data, wanted, strict=True)
            if None not in (want[0], want[optimiser]) and agree(want[0], want[optimiser], tolerance)
        ]
        after = runner(result, optimiser, backend) if runs else None
        for feed, want in runs:
            totals.update(runs=1, empty=feed["x"].size == 0, quantised=is_quantised)
            assert agree(want, after(feed), tolerance), f"{feed['x'].shape}, optimiser {optimiser}"


def compare_all(first, count, folder):
    totals, faults = Counter(), []
    for seed in range(first, first + count):
        try:
            compare(seed, folder, totals)
        except Exception as error:
            faults.append(f"seed {seed}: {' '.join(str(error).split())[-300:]}")
    return totals, faults


@pytest.mark.parametrize("first", [0, 200])
def test_onnx_runtime_agrees_on_random_graphs(first, tmp_path):
    totals, faults = compare_all(first, 200, tmp_path)
    assert not faults
    assert totals["graphs"] > 150
    assert min(totals["empty"], totals["quantised"], totals["unchanged"]) > 10
    assert totals["after"] < 0.7 * totals["before"]


def compare_apart(first, count, folder):
    """As compare_all, in another process: ONNX Runtime crashes on a few of the graphs."""
    try:
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(compare_all, first, count, folder).result()
    except BrokenProcessPool:
        if count == 1:
            return Counter(), [f"seed {first}: ONNX Runtime crashed"]
    half = count // 2
    a, b = compare_apart(first, half, folder), compare_apart(first + half, count - half, folder)
    return a[0] + b[0], a[1] + b[1]


if __name__ == "__main__":
    ort.set_default_logger_severity(4)
    first, count = map(int, sys.argv[1:])
    totals, faults = Counter(), []
    with tempfile.TemporaryDirectory() as scratch:
        for start in range(first, first + count, 200):
            more, found = compare_apart(start, min(200, first + count - start), Path(scratch))
            totals += more
            faults += found
    print(*faults, f"{len(faults)} to look at; {dict(totals)}", sep="\n")
    sys.exit(bool(faults))
