"""The largest engine workloads on two threads against one."""

from engine.workloads import saturate, workloads
from harness.bench import Bench, Failed
from harness.results import Row, Table, Target

ROUNDS = 5


def run(bench: Bench) -> list[Table]:
    program = bench.program("bench/saturate")
    rows: list[Row] = []
    for work in workloads(bench):
        if not work.is_large:
            continue
        runs = [saturate(bench, program, work, threads) for threads in [1, 2] * ROUNDS]
        if len({(run.nodes, run.digest) for run in runs}) != 1:
            raise Failed(f"{work.name}: the graph depends on the number of threads")
        one, two = (1000 * min(run.wall_seconds for run in runs[first::2]) for first in (0, 1))
        rows.append({"workload": work.name, "one ms": one, "two ms": two, "speed-up": one / two})
    method = f"Wall time, the least of {ROUNDS} runs. The graphs are the same, id for id."
    return [Table("Threads", method, rows, {"speed-up": Target(1.6)})]
