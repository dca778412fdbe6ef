"""The tools that say what a model costs."""

import contextlib
import csv
import importlib.metadata
import io
import os
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from untwist._core import UsageError


@dataclass(frozen=True)
class Target:
    #: Gives what one run of a .tflite file costs, or None if the target cannot run it whole. It is
    #: called in another process, so it must be a function that can be pickled.
    measure: Callable[[Path], float | None]
    unit: str
    #: Says what is measured. A journal is resumed only by a target with the same description.
    description: str
    #: The backend that a new file extends.
    backend: str = "litert"
    #: NumPy's names for the types of activations. Most models have the first.
    dtypes: Sequence[str] = ("float32",)
    #: The cost for each element of a node that is left to the host, and for each such node.
    host: tuple[float, float] | None = None


def vela(accelerator: str, *options: str) -> Target:
    """Vela's estimate of the cycles. `options` are words of its own command line."""
    description = f"Vela {importlib.metadata.version('ethos-u-vela')} for {accelerator}"
    return Target(
        partial(_vela_cycles, ["--accelerator-config", accelerator, *options]),
        "cycles",
        " ".join([description, *options]),
        "ethos-u85" if "u85" in accelerator else "ethos-u55",
        ("int8", "int16", "int32"),
        # Vela says nothing of the CPU. This is a guess at a plain loop, and at a hand-over.
        host=(50, 10_000),
    )


def _vela_cycles(options: list[str], model: Path) -> float | None:
    from ethosu.vela.vela import main

    with tempfile.TemporaryDirectory() as folder:
        said = io.StringIO()
        try:
            with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
                failed = main([str(model), "--output-dir", folder, *options])
        except SystemExit:
            raise UsageError(said.getvalue().strip().splitlines()[-1]) from None
        except RuntimeError:  # It cannot compile this model.
            return None
        if failed:
            raise UsageError(f"Vela failed: {said.getvalue().strip()}")
        (compiled,), (summary,) = Path(folder).glob("*.tflite"), Path(folder).glob("*summary*.csv")
        root = schema.Model.GetRootAs(compiled.read_bytes())
        graph = root.Subgraphs(0)
        codes = (graph.Operators(k).OpcodeIndex() for k in range(graph.OperatorsLength()))
        if any(root.OperatorCodes(code).CustomCode() != b"ethos-u" for code in codes):
            return None
        return float(next(csv.DictReader(summary.read_text().splitlines()))["cycles_total"])


def litert(dtype: str = "float32") -> Target:
    """The CPU time of LiteRT with XNNPACK, on one thread of this machine."""
    version = importlib.metadata.version("ai-edge-litert")
    description = f"LiteRT {version} on one thread of {os.uname().machine}, in {dtype}"
    return Target(_litert_microseconds, "us", description, dtypes=(dtype,))


def _litert_microseconds(model: Path) -> float | None:
    try:
        runner = Interpreter(str(model), num_threads=1)
        runner.allocate_tensors()
    except (RuntimeError, ValueError):
        return None
    for each in runner.get_input_details():
        runner.set_tensor(each["index"], np.ones(each["shape"], each["dtype"]))
    # Whatever else the machine does only ever adds time, so the quickest run is the truest.
    times: list[int] = []
    while len(times) < 5 or (sum(times) < 3e6 and len(times) < 60):
        start = time.thread_time_ns()
        runner.invoke()
        times.append(time.thread_time_ns() - start)
    return min(times) / 1000


def command(line: str, unit: str, dtype: str = "float32") -> Target:
    """A program that prints the cost last, and fails if it cannot run `{model}`."""
    words = shlex.split(line)
    if not any("{model}" in word for word in words):
        raise UsageError("the command must name the file to measure, as {model}")
    return Target(partial(_printed_cost, words), unit, f"{line}, in {dtype}", dtypes=(dtype,))


def _printed_cost(words: list[str], model: Path) -> float | None:
    words = [word.replace("{model}", str(model)) for word in words]
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        raise UsageError(f"cannot run '{words[0]}': {error.strerror}") from None
    if done.returncode:
        return None
    try:
        return float(done.stdout.split()[-1])
    except (IndexError, ValueError):
        raise UsageError(
            f"'{words[0]}' must print a number last, not {done.stdout[-80:]!r}"
        ) from None
