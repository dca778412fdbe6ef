"""A million nodes through the sandbox, as whole processes, against egg. Needs Rust's cargo."""

import re

from engine.workloads import Measured, calculus
from harness.bench import Bench, Failed, json_of, output_of
from harness.process import measure
from harness.results import Row, Table, Target
from suites.engine import build_peers

ROUNDS = 5


def number(pattern: str, text: str) -> int:
    found = re.search(pattern, text, re.MULTILINE)
    if found is None:
        raise Failed(f"the sandbox did not print '{pattern}'")
    return int(found[1])


def run(bench: Bench) -> list[Table]:
    work = calculus(4 if bench.quick else 8)
    if not bench.wants(work.name):
        return []
    peers, terms = build_peers(), work.write_terms(bench)
    saturating, extracting = bench.scratch / "saturate.txt", bench.scratch / "extract.txt"
    saturating.write_text(f"step {work.iterations}\n")
    extracting.write_text(f"step {work.iterations}\nextract\n")
    ours = [bench.program(), "sandbox", terms, "--rules", work.rules, "--node-limit", 10**7]
    theirs = [work.rules, terms, work.iterations, 1]

    answer = output_of(*ours, "--script", extracting)
    nodes = number(r"(\d+) nodes in", answer)
    if nodes != Measured(**json_of(peers, "egg-algebra", *theirs)).nodes:
        raise Failed("the sandbox and egg reach different node counts")
    commands = [*ours, "--script", saturating], [*ours, "--script", extracting]
    rounds = [
        [measure(*command).seconds for command in (*commands, [peers, "egg-algebra", *theirs])]
        for _ in range(ROUNDS)
    ]
    saturation, both, egg = map(min, zip(*rounds, strict=True))
    trees = Measured(**json_of(peers, "egg-extract", *theirs))
    whole: Row = {"workload": work.name, "nodes": nodes, "untwist s": saturation, "egg s": egg}
    chosen: Row = {
        "workload": work.name,
        "untwist s": both - saturation,
        "egg s": trees.cpu_seconds,
        "untwist nodes": number(r"^(\d+) nodes?(,|$)", answer),
        "egg nodes": trees.nodes,
    }
    return [
        Table(
            "Saturating in the sandbox",
            f"Wall time of the whole process, the least of {ROUNDS} runs.",
            [whole | {"egg / untwist": egg / saturation}],
            {"egg / untwist": Target(12)},
        ),
        Table(
            "Extracting in the sandbox",
            "The time that `extract` adds to the process, and the distinct nodes that it chooses. "
            "egg takes the smallest trees, and does not look for sharing.",
            [chosen],
            {"untwist s": Target(1, at_most=True)},
        ),
    ]
