"""The e-graph engine against egg and egglog, on one thread. Needs Rust's cargo."""

import os
import shutil
from pathlib import Path

from engine.workloads import Measured, Workload, egglog_programs, saturate, workloads
from harness.bench import ROOT, Bench, Failed, Skipped, call, json_of
from harness.results import Row, Table, Target

MEBIBYTE = 1 << 20
ROUNDS = 3
# Seconds, for one round.
LONGEST_TO_REPEAT = 30


def build_peers() -> Path:
    if shutil.which("cargo") is None:
        raise Skipped("it needs cargo, to build egg and egglog")
    folder = ROOT / "bench/peers"
    target = Path(os.environ.get("CARGO_TARGET_DIR", folder / "target"))
    place = ["--manifest-path", folder / "Cargo.toml", "--target-dir", target]
    call("cargo", "build", "--quiet", "--release", "--locked", *place)
    return target / "release/peers"


def run_egg(bench: Bench, peers: Path, work: Workload) -> Measured:
    mode = ["egg-permute"] if work.is_permute else ["egg-algebra", work.rules]
    return Measured(**json_of(peers, *mode, work.write_terms(bench), work.iterations, work.repeats))


def run_egglog(bench: Bench, peers: Path, work: Workload) -> Measured:
    files = [bench.scratch / f"{work.name}.{part}.egg" for part in ("setup", "timed")]
    for file, program in zip(files, egglog_programs(work), strict=True):
        file.write_text(program)
    return Measured(**json_of(peers, "egglog", *files, work.repeats))


def compare(bench: Bench, program: Path, peers: Path, work: Workload) -> dict[str, Measured]:
    """Each engine's quickest run. They take turns, so a busy moment does not fall on one alone."""
    runs: dict[str, list[Measured]] = {"untwist": [], "egg": [], "egglog": []}
    for _ in range(ROUNDS):
        runs["untwist"].append(saturate(bench, program, work))
        runs["egg"].append(run_egg(bench, peers, work))
        runs["egglog"].append(run_egglog(bench, peers, work))
        if sum(side[-1].cpu_seconds for side in runs.values()) > LONGEST_TO_REPEAT:
            break
    return {name: min(side, key=lambda run: run.cpu_seconds) for name, side in runs.items()}


def run(bench: Bench) -> list[Table]:
    peers = build_peers()
    program = bench.program("bench/saturate")
    times: list[Row] = []
    memory: list[Row] = []
    for work in workloads(bench):
        sides = compare(bench, program, peers, work)
        ours, egg, egglog = sides.values()
        counts = {name: side.nodes for name, side in sides.items()}
        if set(counts.values()) != {work.nodes or ours.nodes}:
            raise Failed(f"{work.name}: the node counts are {counts}, the formula's {work.nodes}")
        times.append(
            {
                "workload": work.name,
                "nodes": ours.nodes,
                **{f"{name} ms": 1000 * side.cpu_seconds for name, side in sides.items()},
                "egg / untwist": egg.cpu_seconds / ours.cpu_seconds,
                "egglog / untwist": egglog.cpu_seconds / ours.cpu_seconds,
            }
        )
        if work.is_large:
            memory.append(
                {
                    "workload": work.name,
                    **{f"{name} MiB": side.peak_bytes / MEBIBYTE for name, side in sides.items()},
                    "untwist / egg": ours.peak_bytes / egg.peak_bytes,
                }
            )
    tiny = [row for row in times if row["workload"] == "tiny"]
    times = [row for row in times if row not in tiny]
    return [
        Table(
            "Engine time",
            f"CPU time (user and system) on one thread, the least of up to {ROUNDS} runs. "
            "All engines reach the same node count.",
            times,
            {"egg / untwist": Target(5), "egglog / untwist": Target(3)},
        ),
        Table("Tiny e-graphs", "Measured the same way.", tiny, {"egg / untwist": Target(10)}),
        Table(
            "Engine memory",
            "Peak resident memory of the process.",
            memory,
            {"untwist / egg": Target(0.5, at_most=True)},
        ),
    ]
