"""Timing a whole process."""

import os
import subprocess
import time
from dataclasses import dataclass

from harness.bench import Failed


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    # Of those, the ones outside the kernel.
    user_seconds: float


def measure(*command: object) -> Usage:
    """From the start of the process to its end. Its standard output is dropped."""
    words = [str(word) for word in command]
    start = time.perf_counter()
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise Failed(f"`{' '.join(words)}` exited with {process.returncode}")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_utime)
