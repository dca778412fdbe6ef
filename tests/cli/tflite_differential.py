"""Compares random TFLite graphs in LiteRT, before and after untwist.

python tests/cli/tflite_differential.py FIRST_SEED COUNT
"""

import collections
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tflite_files as tfl
from conftest import PROGRAM
from random_tflite import Maker

MOVEMENTS = {"TRANSPOSE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SHAPE"}
MOVEMENTS |= {"DEPTH_TO_SPACE", "SPACE_TO_DEPTH"}


def agree(want, got):
    return all(np.allclose(a, b, atol=1e-3, rtol=1e-3) for a, b in zip(want, got, strict=True))


def copies(content):
    """The SLICE and CONCATENATION ops whose result is the whole of their first operand."""
    model = tfl.unpack(content)
    graph = model.subgraphs[0]
    return collections.Counter(
        name
        for op in graph.operators or []
        if (name := tfl.op_name(model, op)) in ("SLICE", "CONCATENATION")
        and np.array_equal(graph.tensors[op.inputs[0]].shape, graph.tensors[op.outputs[0]].shape)
    )


def check(seed, folder):
    """Optimises one graph and compares. Gives its transposes before and after."""
    maker = Maker(seed)
    original = maker.make()
    source, target = folder / "in.tflite", folder / "out.tflite"
    source.write_bytes(original)
    backend = ["litert", "litert", "ethos-u55", "ethos-u85", "onnx-fewest"][seed % 5]
    command = [PROGRAM, "optimize", source, "-o", target, "-b", backend, "--order-limit", "12"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    optimised = target.read_bytes()
    for size in (None, 3)[: 1 + bool(maker.pool[0].dynamic)]:
        tfl.assert_same(original, optimised, tfl.PLAIN if maker.is_float else tfl.REFERENCE, size)
    before, after = (collections.Counter(tfl.op_names(each)) for each in (original, optimised))
    gained = after - before - copies(optimised)
    assert gained.keys() <= MOVEMENTS, f"more ops: {gained}"
    if backend == "litert":
        runners = [tfl.load(each, tfl.XNNPACK) for each in (original, optimised)]
        lost = tfl.left_by_xnnpack(runners[1]) - tfl.left_by_xnnpack(runners[0])
        assert lost.keys() <= MOVEMENTS, f"XNNPACK has lost {lost}"
        # XNNPACK miscomputes some inputs, such as one with a TRANSPOSE before an adj_y side.
        if maker.mode == "float" and agree(tfl.run(tfl.load(original)), tfl.run(runners[0])):
            tfl.assert_same(original, optimised, tfl.XNNPACK)
    return np.array([before["TRANSPOSE"], after["TRANSPOSE"]])


def main(first, count):
    totals, failed = np.zeros(2, int), 0
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                totals += check(seed, Path(folder))
            except (AssertionError, RuntimeError, ValueError) as error:
                failed += 1
                print(f"seed {seed}: {' '.join(str(error).split())[:200]}", flush=True)
    print(f"{count} graphs, {failed} failed; transposes {totals[0]} -> {totals[1]}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
