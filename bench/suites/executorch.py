"""ExecuTorch's Arm pipeline, with its permute passes and with ours. Takes an hour, once."""

from harness.bench import Bench, Failed
from harness.results import Row, Table, Target
from harness.torch_env import Record, both, torch_records

TITLES = {"float": "TOSA, float32", "u55": "Ethos-U55, int8", "u85": "Ethos-U85, int8"}
#: Of the largest element of eager PyTorch's result.
FLOAT_TOLERANCE = 1e-3


def run(bench: Bench) -> list[Table]:
    return tables(torch_records(bench, "run_arm.py", ["bert.float"] if bench.quick else bench.only))


def tables(records: list[Record]) -> list[Table]:
    """Each record of the stock pipeline is followed by ours."""
    pairs = list(zip(records[::2], records[1::2], strict=True))
    result = []
    for target, title in TITLES.items():
        chosen = [(stock, ours) for stock, ours in pairs if stock["target"] == target]
        if chosen:
            result.append(permute_table(title, chosen))
        if chosen and target != "float":
            result.append(vela_table(title, chosen))
    if on_chips := [pair for pair in pairs if pair[0]["target"] != "float"]:
        result.append(estimate_table(on_chips))
    return result


def permute_table(title: str, pairs: list[tuple[Record, Record]]) -> Table:
    rows: list[Row] = [
        {
            "model": stock["model"],
            "permutes": both(stock, ours, "permutes"),
            "at borders": both(stock, ours, "at_borders"),
            "MB moved": both(stock, ours, "bytes_moved", ".2f", 1e6),
            "pass seconds": both(stock, ours, "seconds", ".2f"),
            "values": check_values(stock, ours),
            "speed-up": stock["seconds"] / ours["seconds"],
        }
        for stock, ours in pairs
    ]
    stock, ours = ({"seconds": sum(pair[k]["seconds"] for pair in pairs)} for k in (0, 1))
    seconds = both(stock, ours, "seconds", ".2f")
    rows.append(
        {"model": "all", "pass seconds": seconds, "speed-up": stock["seconds"] / ours["seconds"]}
    )
    method = (
        "ExecuTorch's passes → untwist. `at borders` are those of the permutes that lie outside "
        "a partition or at its edge. Time is CPU time, conversion included. Values come from the "
        "TOSA reference model: the error against eager PyTorch, or for int8 the stock result."
    )
    return Table(title, method, rows, {"speed-up": Target(1)})


def vela_table(title: str, pairs: list[tuple[Record, Record]]) -> Table:
    rows: list[Row] = [
        {
            "model": stock["model"],
            "cycles": both(stock, ours, "cycles"),
            "SRAM KiB": both(stock, ours, "sram_kib"),
            ".pte KiB": both(stock, ours, "pte_bytes", unit=1024),
            "cycles saved, %": 100 * (1 - ours["cycles"] / stock["cycles"]),
        }
        for stock, ours in pairs
    ]
    method = "Vela's estimates: cycles summed over the partitions, and the most SRAM of any."
    return Table(f"{title}, by Vela", method, rows, {"cycles saved, %": Target(-1)})


def estimate_table(pairs: list[tuple[Record, Record]]) -> Table:
    columns = ("cycles saved, by Vela", "cycles saved, by untwist's estimate")
    rows: list[Row] = []
    for stock, ours in pairs:
        savings = [round(stock[key] - ours[key]) for key in ("cycles", "estimate")]
        name: Row = {"model": f"{stock['model']}.{stock['target']}"}
        rows.append(name | dict(zip(columns, savings, strict=True)))
    method = "The estimate of the graph that ExecuTorch's passes leave, less that of untwist's."
    return Table("Estimated savings", method, rows, scatter=columns)


def check_values(stock: Record, ours: Record) -> str:
    workload = f"{ours['model']}.{ours['target']}"
    if len(set(ours["output"])) < 2:
        raise Failed(f"{workload}: all outputs are equal, so they show nothing")
    if ours["target"] == "float":
        if not ours["error"] <= FLOAT_TOLERANCE:
            raise Failed(f"{workload} differs from eager PyTorch by {ours['error']:.1e}")
        return f"{ours['error']:.0e}"
    if ours["output"] != stock["output"]:
        raise Failed(f"{workload} differs from the stock pipeline's result")
    return "equal"
