"""Lowers models with ExecuTorch's Arm permute passes and with untwist's. Prints JSON lines.

It runs in the environment of scripts/torch-env; bench/suites/executorch.py starts it there.
Exported programs and results are kept, by the code that made them, so a run can be resumed.
"""

import argparse
import dataclasses
import fnmatch
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

import models
import torch
from arm import ETHOS_TARGETS, export, measure
from blocks import BLOCKS
from streams import results_stream

SIDES = ("stock", "untwist")
WORKLOADS = [
    f"{name}.{target}"
    for target in ["float", *ETHOS_TARGETS]
    for name in (models.ARCHITECTURES if target == "float" else models.QUANTISED | BLOCKS)
]


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def default_cache() -> Path:
    packages = ("torch", "executorch", "ethos-u-vela", "tosa-tools")
    key = digest(importlib.metadata.version(each).encode() for each in packages)
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return root / "untwist" / f"executorch-arm-{key}"


def untwist_version() -> str:
    spec = importlib.util.find_spec("untwist")
    if not spec or not spec.origin:
        sys.exit("the untwist package is not installed")
    files = sorted(Path(spec.origin).parent.rglob("*"))
    return digest(each.read_bytes() for each in files if each.suffix in (".py", ".so"))


def measured(cache: Path, workload: str, side: str, version: str) -> str:
    path = cache / f"{workload}.{version}.json"
    if not path.exists():
        name, target = workload.split(".")
        program, partial = cache / f"{workload}.pt2", cache / f"partial-{os.getpid()}.pt2"
        if not program.exists():
            torch.export.save(
                export(*models.build((models.ARCHITECTURES | BLOCKS)[name]), target), partial
            )
            partial.rename(program)
        keep = path.with_suffix("")
        result = measure(torch.export.load(program), target, ours=side == "untwist", keep=keep)
        record = {"model": name, "target": target, "side": side} | dataclasses.asdict(result)
        partial.write_text(json.dumps(record))
        partial.rename(path)
    return path.read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=["*"], help="such as 'resnet18.*' or '*.u55'")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--cache", type=Path, default=default_cache())
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    results = results_stream()

    versions = {side: side if side == "stock" else untwist_version() for side in options.sides}
    wanted = (each for pattern in options.only for each in fnmatch.filter(WORKLOADS, pattern))
    for workload in dict.fromkeys(wanted):
        for side, version in versions.items():
            print(f"executorch: {workload}, {side}", file=sys.stderr)
            print(measured(options.cache, workload, side, version), file=results, flush=True)


if __name__ == "__main__":
    main()
