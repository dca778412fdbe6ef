"""Runs a script of bench/executorch_backends where PyTorch and ExecuTorch are installed."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from harness.bench import ROOT, Bench, call, output_of

Record = dict[str, Any]


def torch_records(bench: Bench, script: str, globs: list[str]) -> list[Record]:
    environment = dict(os.environ)
    python = Path(sys.executable)
    if bench.may_install:
        bench.program()
        wheel = output_of(ROOT / "scripts/build-wheel", bench.build).strip()
        python = Path(output_of(ROOT / "scripts/torch-env").strip()) / "bin/python"
        package = bench.scratch / "package"
        call(python, "-m", "pip", "install", "-q", "--no-deps", "-U", "--target", package, wheel)
        environment["PYTHONPATH"] = str(package)
    command = [str(python), str(ROOT / "bench/executorch_backends" / script), *globs]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    return [json.loads(line) for line in lines]


def both(stock: Record, ours: Record, key: str, style: str = ",.0f", unit: float = 1) -> str:
    return f"{stock[key] / unit:{style}} → {ours[key] / unit:{style}}"
