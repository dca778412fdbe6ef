"""Cortex-M's and Cadence's pipelines, with their permute passes and with ours."""

from harness.bench import Bench, Failed
from harness.results import Row, Table, Target
from harness.torch_env import Record, both, torch_records

TITLES = {"cortex-m": "Cortex-M, int8", "cadence": "Cadence, int8"}
METHOD = (
    "ExecuTorch's passes → untwist. Values come from ExecuTorch's Python versions of the kernels."
)


def run(bench: Bench) -> list[Table]:
    records = torch_records(bench, "run_chips.py", ["ds_cnn.*"] if bench.quick else bench.only)
    return [
        Table(title, METHOD, rows, {"permutes saved": Target(0)})
        for target, title in TITLES.items()
        if (rows := [row(each) for each in records if each["target"] == target])
    ]


def row(record: Record) -> Row:
    if "skipped" in record:
        return {"model": record["model"], "values": "ExecuTorch's own pipeline fails"}
    stock, ours = record["stock"], record["ours"]
    workload = f"{record['model']}.{record['target']}"
    if len(set(ours["output"])) < 2 and len(set(ours["layers"])) < 2:
        raise Failed(f"{workload}: all outputs are equal, so they show nothing")
    if any(ours[key] != stock[key] for key in ("output", "layers")):
        raise Failed(f"{workload} differs from the stock pipeline's result")
    return {
        "model": record["model"],
        "permutes": both(stock, ours, "permutes"),
        "kB moved": both(stock, ours, "bytes_moved", unit=1e3),
        "permutes saved": stock["permutes"] - ours["permutes"],
        "values": "equal",
    }
