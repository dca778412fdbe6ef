#!/usr/bin/env python3
"""Runs untwist and its peers on the same work, and writes tables, JSON and a plot.

It installs and builds what it needs. A suite is a module in bench/suites with a docstring and a
function `run(bench: Bench) -> list[Table]`.
"""

import argparse
import ast
import importlib
import os
import subprocess
import sys
from pathlib import Path

from harness.bench import ROOT, Bench, Failed, Skipped, environment
from harness.results import Table, describe_machine, markdown, write_results

SUITES = {path.stem: path for path in sorted((ROOT / "bench/suites").glob("[a-z]*.py"))}


def summary(suite: Path) -> str:
    # Read, not imported: the suite's packages may not be installed yet.
    return (ast.get_docstring(ast.parse(suite.read_text())) or "").partition("\n")[0]


def parse_arguments() -> argparse.Namespace:
    listing = "".join(f"\n  {name:18}{summary(path)}" for name, path in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="suites:" + listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="the workloads to run")
    add("--quick", action="store_true", help="small sizes, to check that the suites work")
    add("--models", type=Path, metavar="DIR", help="ONNX models, with their weights")
    add("--egraphs", type=Path, metavar="DIR", help="e-graphs, as extraction_gym.py reads them")
    add("--build", type=Path, metavar="DIR", default=ROOT / "build", help="default: build")
    add("--out", type=Path, metavar="DIR", help="default: bench-results in the build folder")
    add("--no-install", action="store_true", help="use this Python and the system as they are")
    options = parser.parse_args()
    for name in options.suites:
        if name not in SUITES:
            parser.error(f"there is no suite '{name}': choose from {', '.join(SUITES)}")
    for folder in (options.models, options.egraphs):
        if folder and not folder.is_dir():
            parser.error(f"{folder} is not a folder")
    return options


def main() -> int:
    options = parse_arguments()
    if not options.no_install:
        subprocess.run([ROOT / "scripts/install-packages", "python3-venv"], check=True)
        python = environment("bench", ROOT / "bench/requirements.txt")
        if Path(sys.prefix) != python.parents[1]:
            os.execv(python, [str(python), *sys.argv])

    out = options.out or options.build / "bench-results"
    bench = Bench(
        build=options.build.resolve(),
        scratch=out.resolve() / "scratch",
        only=options.only,
        quick=options.quick,
        may_install=not options.no_install,
        models_folder=options.models,
        egraphs_folder=options.egraphs,
    )
    bench.scratch.mkdir(parents=True, exist_ok=True)
    machine = describe_machine()
    results: dict[str, list[Table]] = {}
    failed = False
    for name in options.suites or SUITES:
        try:
            results[name] = importlib.import_module(f"suites.{name}").run(bench)
        except Skipped as reason:
            print(f"{name}: skipped: {reason}", file=sys.stderr)
        except (Failed, subprocess.CalledProcessError) as reason:
            print(f"{name}: failed: {reason}", file=sys.stderr)
            failed = True
        else:
            print(markdown(results[name]), flush=True)
            write_results(out, machine, results)
    if results:
        print(f"Wrote results.md, results.json and results.svg to {out}")
    return 1 if failed or not results else 0


if __name__ == "__main__":
    sys.exit(main())
