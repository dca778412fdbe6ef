"""The graphs of ExecuTorch's own tests of its permute passes, given to untwist."""

from harness.bench import Bench, Failed
from harness.results import Row, Table, Target
from harness.torch_env import Record, torch_records

METHOD = (
    "Each graph that a test gives to a permute pass, or to Arm's pipeline. `fewer` and `more` "
    "compare untwist's count of permutes with ExecuTorch's. `cannot run` are graphs that give no "
    "values to compare even as they come."
)


def run(bench: Bench) -> list[Table]:
    records = torch_records(bench, "run_tests.py", ["*tosa_ops*"] if bench.quick else bench.only)
    if not records:
        raise Failed("no test gave a graph")
    if wrong := [each["test"] for each in records if each["values"] == "wrong"]:
        raise Failed(f"wrong values in {', '.join(wrong)}")
    files: dict[str, list[Record]] = {}
    for record in records:
        files.setdefault(record["test"].partition("::")[0], []).append(record)
    rows = [row(name, chosen) for name, chosen in (files | {"all": records}).items()]
    return [Table("ExecuTorch's tests", METHOD, rows, {"more": Target(0, at_most=True)})]


def row(name: str, records: list[Record]) -> Row:
    return {
        "file": name,
        "graphs": len(records),
        "fewer": sum(each["ours"] < each["stock"] for each in records),
        "more": sum(each["ours"] > each["stock"] for each in records),
        "cannot run": sum(each["values"] == "cannot run" for each in records),
    }
