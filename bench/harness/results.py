"""Tables of figures, and their three forms: Markdown, JSON and a plot."""

import dataclasses
import json
import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1

Cell = str | int | float | None
Row = dict[str, Cell]


@dataclass(frozen=True)
class Target:
    """What the figures of a column are to reach."""

    bound: float
    at_most: bool = False

    def is_missed(self, figure: Cell) -> bool:
        if not isinstance(figure, int | float):
            return False
        return figure > self.bound if self.at_most else figure < self.bound

    def __str__(self) -> str:
        return f"{'≤' if self.at_most else '≥'} {self.bound:g}"


@dataclass(frozen=True)
class Table:
    """A row's first cell names it, and a cell that does not apply is None or left out."""

    title: str
    # How the figures were measured.
    method: str
    rows: list[Row]
    # By column. These columns are plotted.
    targets: dict[str, Target] = field(default_factory=dict)
    # Two columns that should agree. They are plotted against each other, in scatter.svg.
    scatter: tuple[str, str] | None = None


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{name[1] if name else platform.machine()}, {os.cpu_count()} cores, {platform.system()}"


def spell(cell: Cell, target: Target | None = None) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    text = f"{cell:,.0f}" if isinstance(cell, int) or abs(cell) >= 100 else f"{cell:#.3g}"
    return f"{text} (missed)" if target and target.is_missed(cell) else text


def markdown(tables: list[Table]) -> str:
    lines = []
    for table in tables:
        if not table.rows:
            continue
        targets = table.targets
        columns = list(dict.fromkeys(column for row in table.rows for column in row))
        grid = [[f"{c} ({targets[c]})" if c in targets else c for c in columns]]
        grid += [[spell(row.get(c), targets.get(c)) for c in columns] for row in table.rows]
        first, *rest = (max(3, *map(len, column)) for column in zip(*grid, strict=True))
        grid.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
        lines += [f"## {table.title}", "", table.method, ""]
        for name, *cells in grid:
            lines.append(f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, rest)])} |")
        lines.append("")
    return "\n".join(lines)


def plot(path: Path, machine: str, tables: list[Table]) -> None:
    """A bar chart for each column that has a target."""
    from matplotlib.figure import Figure  # run.py imports this module before it installs that.

    charts: list[tuple[str, Target, dict[str, float]]] = []
    for table in tables:
        for column, target in table.targets.items():
            cells = {str(next(iter(row.values()))): row.get(column) for row in table.rows}
            bars = {name: cell for name, cell in cells.items() if isinstance(cell, int | float)}
            if bars:
                charts.append((f"{table.title}: {column} ({target})", target, bars))
    heights = [0.9 + 0.22 * len(bars) for _, _, bars in charts]
    figure = Figure(figsize=(8, 0.5 + sum(heights)), layout="constrained")
    figure.suptitle(machine, fontsize="small")
    column_of_axes: Any = (
        figure.subplots(len(charts), squeeze=False, height_ratios=heights) if charts else []
    )
    for (axes,), (title, target, bars) in zip(column_of_axes, charts, strict=True):
        colours = ["tab:orange" if target.is_missed(bar) else "tab:blue" for bar in bars.values()]
        drawn = axes.barh(list(bars), list(bars.values()), color=colours)
        axes.bar_label(drawn, [spell(bar) for bar in bars.values()], padding=3)
        axes.axvline(target.bound, color="black", linestyle="--", linewidth=1)
        axes.set_title(title, loc="left", fontsize="medium")
        axes.margins(x=0.1)
        axes.invert_yaxis()
    figure.savefig(path)


def scatter(path: Path, table: Table, x: str, y: str) -> None:
    """On logarithmic axes, so a row with a figure that is not above 0 is left out."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    points = [(float(row[x] or 0), float(row[y] or 0)) for row in table.rows if x in row]
    points = [point for point in points if min(point) > 0]
    ends = [min(map(min, points), default=1) / 2, max(map(max, points), default=1) * 2]
    axes.fill_between(ends, [0.8 * end for end in ends], [1.2 * end for end in ends], color="0.85")
    axes.loglog([a for a, _ in points], [b for _, b in points], "o", markersize=4)
    axes.set(xlabel=x, ylabel=y, xlim=ends, ylim=ends, title=f"{table.title}; grey is within 20%")
    figure.savefig(path)


def write_results(folder: Path, machine: str, suites: dict[str, list[Table]]) -> None:
    tables = [table for suite in suites.values() for table in suite]
    (folder / "results.md").write_text(f"# Benchmarks\n\n{machine}\n\n{markdown(tables)}")
    record = {"version": FORMAT_VERSION, "machine": machine, "suites": suites}
    (folder / "results.json").write_text(json.dumps(record, indent=1, default=dataclasses.asdict))
    plot(folder / "results.svg", machine, tables)
    for table in tables:
        if table.scatter:
            scatter(folder / "scatter.svg", table, *table.scatter)
