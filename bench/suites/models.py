"""Whole models: transposes and time beside ONNX Runtime and onnxslim. Needs --models."""

import contextlib
import io
import json
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
import onnxslim

from harness.bench import Bench
from harness.process import measure
from harness.results import Row, Table, Target

LARGE_MIB = 50


def count_transposes(graph: onnx.GraphProto) -> int:
    bodies = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    own = sum(node.op_type == "Transpose" for node in graph.node)
    return own + sum(map(count_transposes, bodies))


def transposes_in(path: Path) -> int:
    return count_transposes(onnx.load(path, load_external_data=False).graph)


def files_of(model: Path) -> list[Path]:
    tensors = onnx.load(model, load_external_data=False).graph.initializer
    names = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    return [model, *(model.parent / name for name in sorted(names))]


def best_ms(folder: Path, repeats: int, work: Callable[[], object]) -> float:
    """Each run writes into an empty folder, and the last one's files stay."""
    times = []
    for _ in range(repeats):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def run_onnxruntime(model: Path, output: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(output)
    # Without this, the saved model would refer to weights that lie beside the input.
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", "out.data"
    )
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def report_of(program: Path, model: Path, backend: str, scratch: Path) -> Any:
    report = scratch / "report.json"
    measure(program, "optimize", model, "--backend", backend, "--report", report)
    return json.loads(report.read_text())


def compare(bench: Bench, program: Path, model: Path) -> tuple[Row, Row]:
    folder = bench.scratch / "model"
    output = folder / "out.onnx"
    repeats = 1 if bench.quick else 5
    files = files_of(model)
    mib = sum(file.stat().st_size for file in files) / 2**20

    ours = best_ms(folder, repeats, lambda: measure(program, "optimize", model, "-o", output))
    copy = best_ms(folder, repeats, lambda: measure("cp", *files, folder))
    runtime = best_ms(folder, repeats, lambda: run_onnxruntime(model, output))
    left_by_runtime = transposes_in(output)
    with contextlib.redirect_stdout(io.StringIO()):
        slim = best_ms(folder, min(repeats, 2), lambda: onnxslim.slim(str(model), str(output)))
    left_by_slim = transposes_in(output)
    shutil.rmtree(folder)

    first, fewest, last = (
        report_of(program, model, name, bench.scratch) for name in ("onnx", "onnx-fewest", "nhwc")
    )
    counts: Row = {
        "model": model.stem,
        "input": transposes_in(model),
        "ONNX Runtime": left_by_runtime,
        "onnxslim": left_by_slim,
        "untwist": first["after"]["transposes"],
        "onnx-fewest": fewest["after"]["transposes"],
        "MiB before": first["before"]["bytes"] / 2**20,
        "MiB after": first["after"]["bytes"] / 2**20,
        "nhwc before": last["before"]["transposes"],
        "nhwc after": last["after"]["transposes"],
    }
    times: Row = {
        "model": model.stem,
        "MiB": mib,
        "untwist ms": ours,
        "ONNX Runtime ÷ untwist": runtime / ours,
        "onnxslim ÷ untwist": slim / ours,
        "ONNX Runtime ÷ cp": runtime / copy,
        "untwist ÷ cp": ours / copy if mib > LARGE_MIB else None,
    }
    return counts, times


def column(rows: list[Row], name: str) -> list[Any]:
    return [row[name] for row in rows]


def run(bench: Bench) -> list[Table]:
    models = [model for model in bench.models() if bench.wants(model.stem)]
    if not models:
        return []
    program = bench.program()
    counts, times = map(list, zip(*(compare(bench, program, m) for m in models), strict=True))
    total: Row = {name: sum(column(counts, name)) for name in list(counts[0])[1:]}
    targets = {"ONNX Runtime ÷ untwist": Target(4.5), "onnxslim ÷ untwist": Target(30)}
    ratios = [*targets, "ONNX Runtime ÷ cp"]
    mean: Row = {name: statistics.geometric_mean(column(times, name)) for name in ratios}
    peers = f"ONNX Runtime {onnxruntime.__version__} (basic), onnxslim {onnxslim.__version__}"
    return [
        Table("Transposes", f"Left by each tool. {peers}.", [*counts, {"model": "total", **total}]),
        Table(
            "Time for each model",
            "Wall time to load, optimise and save, the best of 5 (onnxslim: of 2). For untwist and "
            "cp it is that of the whole process; the peers are timed inside a running Python.",
            times,
            {"ONNX Runtime ÷ untwist": Target(3), "untwist ÷ cp": Target(2, at_most=True)},
        ),
        Table("Time over the models", "The geometric mean.", [{"": "all", **mean}], targets),
    ]
