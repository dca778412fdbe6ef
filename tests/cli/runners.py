"""Ways to run an ONNX file: two that are independent of untwist, and its own interpreter."""

import json
import subprocess
import warnings

import onnxruntime as ort
from conftest import PROGRAM
from onnx.reference import ReferenceEvaluator

DRIVER = PROGRAM.parent / "tests" / "engine" / "tensor" / "tensor_driver"


def in_onnx_runtime(path, feed):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options, enable_fallback=False).run(None, feed)


def in_reference(path, feed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ReferenceEvaluator(str(path)).run(None, feed)


RUNNERS = (in_onnx_runtime, in_reference)


def drive(*paths):
    """What tests/engine/tensor/driver.cpp says of each file."""
    done = subprocess.run([DRIVER, *paths], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def table_rows():
    return drive()[0]
