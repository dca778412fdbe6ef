"""Measures models in a process of their own, and keeps each answer so that a run can resume."""

import hashlib
import math
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from untwist._core import InputError, UsageError
from untwist.calibration._targets import Target

_FORMAT = "untwist measurements 1"


class Journal:
    """Its file has a first line, and then a line for each model: a digest and a cost."""

    def __init__(self, target: Target, path: Path) -> None:
        self._target = target
        heading = f"{_FORMAT}: {target.description!r}"
        text = path.read_text(errors="replace") if path.exists() else ""
        # A run that was killed may have left half a line, which is measured again.
        first, *lines = text[: text.rfind("\n") + 1].splitlines() or [heading]
        if first != heading or not (heading.startswith(text) or "\n" in text):
            raise InputError(f"{path} is no journal of {target.description}; name another")
        try:
            self._known = {key: float(cost) for key, cost in map(str.split, lines)}
        except ValueError:
            raise InputError(f"{path} is damaged; delete it to start again") from None
        self._file = path.open("a", buffering=1)
        self._file.truncate(len(text[: text.rfind("\n") + 1].encode()))
        if "\n" not in text:
            print(heading, file=self._file)
        self._worker = _new_worker()

    def close(self) -> None:
        self._worker.shutdown(cancel_futures=True)
        self._file.close()

    def cost(self, model: bytes) -> float | None:
        key = hashlib.sha256(model).hexdigest()[:24]
        if key not in self._known:
            try:
                cost = self._worker.submit(_measure, self._target.measure, model).result()
            except BrokenProcessPool:  # The tool has crashed on this model.
                cost, self._worker = None, _new_worker()
            if cost is not None and not 0 <= cost < math.inf:
                raise UsageError(f"the target gave {cost}, and a cost is at least 0")
            self._known[key] = math.nan if cost is None else cost
            print(key, self._known[key], file=self._file)
        return None if math.isnan(self._known[key]) else self._known[key]


def _new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _silence)


def _silence() -> None:
    """What a tool's native code prints would break the progress line. Ctrl-C is the parent's."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def _measure(measure: Callable[[Path], float | None], model: bytes) -> float | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tflite")
        path.write_bytes(model)
        return measure(path)
