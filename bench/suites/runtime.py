"""How fast ONNX Runtime and OpenVINO run each result, beside its original. Needs --models."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from harness.bench import Bench, Failed
from harness.process import measure
from harness.results import Row, Table, Target

# Sizes for symbols: a batch of one, and any other is a length.
BATCH, LENGTH = 1, 64
ROUNDS = 3


Inputs = dict[str, Any]
# Loads a model on one thread, and gives a function that runs it once.
Runtime = Callable[[Path, Inputs], Callable[[], object]]


def in_onnxruntime(model: Path, inputs: Inputs) -> Callable[[], object]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def in_openvino(model: Path, inputs: Inputs) -> Callable[[], object]:
    # Without this package, OpenVINO sends no usage data.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(data.shape) for name, data in inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": 1,
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(network, "CPU", settings)
    return lambda: compiled(inputs)


RUNTIMES: dict[str, Runtime] = {"ONNX Runtime": in_onnxruntime, "OpenVINO": in_openvino}


def make_inputs(model: Path) -> Inputs:
    graph = onnx.load(model, load_external_data=False).graph
    defaults = {tensor.name for tensor in graph.initializer}
    random = np.random.default_rng(0)
    inputs = {}
    for value in graph.input:
        if value.name in defaults:
            continue
        tensor = value.type.tensor_type
        shape = [d.dim_value or (LENGTH if k else BATCH) for k, d in enumerate(tensor.shape.dim)]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        data = random.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
        inputs[value.name] = data.astype(dtype)
    return inputs


def time_in_turn(runs: list[Callable[[], object]], seconds: float) -> Any:
    """A row of CPU times for each turn. A change in the machine's load reaches all of a row."""
    turns: list[list[float]] = []
    while len(turns) < 5 or sum(turn[0] for turn in turns) < seconds:
        turns.append([])
        for once in runs:
            start = time.process_time()
            once()
            turns[-1].append(time.process_time() - start)
    return np.array(turns[1:])


def ratio(runtime: Runtime, original: Path, optimised: Path, rounds: int) -> float | None:
    """None if the runtime does not take the original."""
    inputs = make_inputs(original)
    times = []
    for _ in range(rounds):
        try:
            first = runtime(original, inputs)
            first()
        except Exception:
            return None
        try:
            times.append(time_in_turn([first, runtime(optimised, inputs)], 0.3))
        except Exception as error:
            raise Failed(f"{original.name} runs, but its result does not: {error}") from error
    before, after = np.vstack(times).T
    return float(np.median(after / before))


def run(bench: Bench) -> list[Table]:
    rows: list[Row] = []
    output = bench.scratch / "optimised.onnx"
    rounds = 1 if bench.quick else ROUNDS
    for model in bench.models():
        if not bench.wants(model.stem):
            continue
        measure(bench.program(), "optimize", model, "-o", output)
        ratios = {name: ratio(each, model, output, rounds) for name, each in RUNTIMES.items()}
        rows.append({"model": model.stem, **ratios})
    method = (
        "The result's time over the original's, on one thread, with all of each runtime's own "
        f"optimisations. The two models run in turn, in {rounds} pairs of sessions; the figure is "
        "the median ratio of their CPU times. It is blank where the original does not run."
    )
    return [Table("Run time", method, rows, dict.fromkeys(RUNTIMES, Target(1.05, at_most=True)))]
