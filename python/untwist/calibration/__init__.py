"""Measures what ops cost on a target, and writes a backend file. See docs/costs.md."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from untwist import _core
from untwist._costs import Node
from untwist._optimize import estimate
from untwist.calibration._backend_file import costs_part, kept_part
from untwist.calibration._families import FAMILIES, Draw, Family, chain
from untwist.calibration._fit import Array, Case, fit, predict
from untwist.calibration._journal import Journal
from untwist.calibration._targets import Target, command, litert, vela

__all__ = ["Errors", "Target", "calibrate", "command", "litert", "vela"]

#: Every so many models, one is held out of the fit.
_HELD_OUT = 8
_CHAINS = 100
_LEAST_MEASURED = 16


@dataclass(frozen=True)
class Errors:
    """How far estimates were off, as parts of the measurements, on models that were not fitted."""

    models: int
    median: float
    #: Nine models in ten were nearer than this.
    ninth_decile: float

    @classmethod
    def of(cls, errors: Array) -> "Errors":
        return cls(len(errors), *map(float, np.quantile(errors, [0.5, 0.9])))


def calibrate(
    target: Target,
    output: str | os.PathLike[str],
    *,
    effort: float = 1,
    journal: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Errors]:
    """Gives the errors for each family of ops, and under "models" those for chains of ops.

    Args:
        output: The backend file. If it exists, only its calibrated costs are replaced.
        effort: Scales the number of models, which is about 15,000 at 1.
        journal: A file that keeps the measurements, so that another run need not take them again.
            By default it lies beside `output`, and is deleted at the end.
        progress: Called after each model.
    """
    if not 0 < effort <= 1000:
        raise _core.UsageError("the effort must be above 0, and at most 1000")
    output = Path(output).resolve()
    kept = output.read_text("utf-8-sig") if output.exists() else None
    kept = kept_part(kept, str(output), target)
    counts = {family: max(2 * _LEAST_MEASURED, round(family.count * effort)) for family in FAMILIES}
    chains = max(_HELD_OUT, round(_CHAINS * min(effort, 1)))
    total = sum(counts.values()) + chains
    done = iter(range(1, total + 1))
    journal_path = Path(journal or f"{output}.journal")
    with (
        tempfile.TemporaryDirectory(dir=output.parent) as folder,
        contextlib.closing(Journal(target, journal_path)) as measured,
    ):
        draft = Path(folder, output.name)
        draft.write_text(kept, "utf-8")
        _core.Backend(str(output if output.exists() else draft))  # A fault shows before the wait.
        fitter = _Calibration(target, measured, lambda: progress(next(done), total))
        for family, count in counts.items():
            fitter.add(family, count)
        if not fitter.entries:
            raise _core.InputError(f"{target.description} ran too few of the models")
        error = float(np.minimum(np.concatenate(list(fitter.errors.values())), 1).mean())
        costs = costs_part(target, error, fitter.entries)
        draft.write_text(kept_part(None, "", target) + costs, "utf-8")
        fitter.check(draft, chains)
        draft.write_text(kept + costs, "utf-8")
        draft.replace(output)
    if journal is None:
        journal_path.unlink()
    return {name: Errors.of(errors) for name, errors in fitter.errors.items() if len(errors)}


class _Calibration:
    def __init__(self, target: Target, journal: Journal, step: Callable[[], None]) -> None:
        self._target = target
        self._journal = journal
        self._step = step
        self.entries: dict[Family, list[Case]] = {}
        self.errors: dict[str, Array] = {}
        # What a run costs beyond its ops, such as a call from Python. Half is left to the op.
        draw = Draw("", target.dtypes[0])
        least = draw.sketch.finish([draw.pad(draw.input((1,)))])
        self._overhead = (journal.cost(least) or 0) / 2

    def add(self, family: Family, count: int) -> None:
        rows, costs, wholes = [], [], []
        for seed in range(count):
            model, padding, place = family.sample(seed, self._target.dtypes)
            whole = self._journal.cost(model)
            twice = self._journal.cost(padding) if whole and padding else self._overhead
            if whole and twice is not None:
                rows.append(_nodes(model)[place].measures)
                # An op that is folded away still counts for a little, so that none is made idly.
                costs.append(max(whole - (twice + self._overhead) / 2, whole / 100))
                wholes.append(whole)
            self._step()
        if len(rows) < _LEAST_MEASURED:
            return
        table = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        measured, held = np.array(costs), np.arange(len(rows)) % _HELD_OUT == 0
        fitted = {name: column[~held] for name, column in table.items()}
        cases = self.entries[family] = fit(fitted, measured[~held], 3 + len(rows) // 60)
        self.errors[family.name] = (abs(predict(cases, table) - measured) / wholes)[held]

    def check(self, backend: Path, count: int) -> None:
        """Compares the engine's own estimates, from the file, with measurements."""
        errors = []
        for seed in range(count):
            model = chain(seed, self._target.dtypes[0])
            if cost := self._journal.cost(model):
                errors.append(abs((estimate(model, backend) + self._overhead) / cost - 1))
            self._step()
        self.errors["models"] = np.array(errors)


def _nodes(model: bytes) -> list[Node]:
    """Each node as the engine shows it to a cost."""
    nodes: list[Node] = []

    def note(node: Node) -> float:
        nodes.append(node)
        return 0

    estimate(model, "tosa", costs=note)
    return nodes
