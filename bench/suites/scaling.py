"""Time and memory on generated graphs of 10 thousand to 1 million nodes."""

import json
import random
from collections.abc import Callable, Iterator
from pathlib import Path

from generated import tflite_graphs
from harness.bench import ROOT, Bench, Failed, call
from harness.process import Usage, measure
from harness.results import Row, Table, Target

TO_FIRST, TO_LAST = "perm=[0,3,1,2]", "perm=[0,2,3,1]"
RUNS, ENOUGH_SECONDS = 3, 80
Lines = Iterator[str]


def chain(nodes: int) -> Lines:
    """One run of elementwise ops between a permute and its inverse."""
    yield f"x: f32[2,5,7,3]\nbias: f32[3,1,1] = random\nv0 = Transpose(x, {TO_FIRST})"
    for k in range(nodes - 2):
        yield f"v{k + 1} = " + [f"Add(v{k}, bias)", f"Tanh(v{k})", f"Neg(v{k})"][k % 3]
    yield f"output Transpose(v{nodes - 2}, {TO_LAST})"


def fan_out(nodes: int) -> Lines:
    """One permuted tensor has all the readers. Each permutes back, and one op joins them."""
    yield f"x: f32[2,5,7,3]\nt = Transpose(x, {TO_FIRST})"
    for k in range(nodes // 2):
        yield f"v{k} = Transpose(LeakyRelu(t, alpha={k}.5), {TO_LAST})"
    yield f"output Concat({', '.join(f'v{k}' for k in range(nodes // 2))}, axis=0)"


def dense_skips(nodes: int) -> Lines:
    """Each layer reads the eight before it, and wraps its convolution in permutes."""
    yield "v0: f32[2,5,7,3]\nw: f32[3,24,1,1] = random"
    for k in range(nodes // 5):
        joined = f"Concat({', '.join(f'v{max(k - back, 0)}' for back in range(8))}, axis=3)"
        yield f"v{k + 1} = Relu(Transpose(Conv(Transpose({joined}, {TO_FIRST}), w), {TO_LAST}))"
    yield f"output v{nodes // 5}"


def rank_six(nodes: int) -> Lines:
    """Regions of six random permutes, each followed by two ops, between walls."""
    generator = random.Random(0)
    yield "v0: f32[2,3,4,5,6,7]"
    for k in range(nodes // 19):
        term = f"v{k}"
        for _ in range(6):
            term = f"Tanh(Neg(Transpose({term}, perm={generator.sample(range(6), 6)})))"
        yield f"v{k + 1} = Trilu({term})"
    yield f"output v{nodes // 19}"


# With the fewest transposes that each can have, where that is known.
KINDS: dict[str, tuple[Callable[[int], Lines], int | None]] = {
    "chain": (chain, 0),
    "fan-out": (fan_out, 0),
    "dense-skips": (dense_skips, 2),
    "rank-6": (rank_six, None),
}


def run_one(program: Path, scratch: Path, kind: str, nodes: int) -> tuple[Usage, float, int]:
    """Gives the quickest run, MiB and transposes left."""
    text, report, memory = (scratch / name for name in ("graph.utg", "report.json", "memory"))
    model, output = (scratch / (name + (Path(kind).suffix or ".onnx")) for name in ("in", "out"))
    if kind in KINDS:
        generate, fewest = KINDS[kind]
        text.write_text("\n".join(generate(nodes)))
        call(program, "convert", text, "-o", model)
    else:
        fewest = None  # Its backend goes by time, not by the count.
        model.write_bytes(tflite_graphs.GRAPHS[kind](nodes))
    # A child's peak memory starts at its parent's, so the parent must be small.
    command = ["/usr/bin/time", "-f%M", "-o", memory, program, "optimize", model, "-o", output]
    runs: list[Usage] = []
    while len(runs) < RUNS and sum(each.cpu_seconds for each in runs) < ENOUGH_SECONDS:
        runs.append(measure(*command, "--report", report))
    result = json.loads(report.read_text())
    left = result["after"]["transposes"]
    if fewest is not None and (left != fewest or not result["optimal"]):
        raise Failed(f"{kind} of {nodes} nodes keeps {left} transposes, not a proved {fewest}")
    return min(runs, key=lambda each: each.cpu_seconds), int(memory.read_text()) / 1024, left


def run(bench: Bench) -> list[Table]:
    if bench.may_install:
        call(ROOT / "scripts/install-packages", "time")
    program = bench.program()
    rows: list[Row] = []
    for kind in filter(bench.wants, [*KINDS, *tflite_graphs.GRAPHS]):
        earlier = None
        for nodes in (1_000, 10_000) if bench.quick else (10_000, 100_000, 1_000_000):
            usage, mib, left = run_one(program, bench.scratch, kind, nodes)
            seconds, user = usage.cpu_seconds, usage.user_seconds
            row: Row = {"graph": f"{kind}, {nodes:,}", "left": left, "s": seconds, "MiB": mib}
            if earlier:
                row["time ×"] = seconds / earlier[0]
                # The kernel may charge a very short run no user time at all.
                row["user time ×"] = user / earlier[1] if earlier[1] else None
                row["memory ×"] = mib / earlier[2]
            rows.append(row)
            earlier = seconds, user, mib
    method = (
        "CPU time and peak memory of the whole process; × is against a tenth of the nodes. The "
        f"time is the least of {RUNS} runs, or of as many as start within {ENOUGH_SECONDS} s."
    )
    targets = {"time ×": Target(12, at_most=True), "memory ×": Target(10, at_most=True)}
    largest = [
        {column: row[column] for column in ("graph", "s", "MiB")}
        for row in rows
        if row["graph"] == "rank-6, 1,000,000"
    ]
    bounds = {"s": Target(100, at_most=True), "MiB": Target(3072, at_most=True)}
    return [
        Table("Scaling", method, rows, targets),
        Table("A million tangled nodes", "From the same runs.", largest, bounds),
    ]
