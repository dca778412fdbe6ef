"""Takes the permutes out of a `torch.export` program. See docs/executorch.md."""

import copy
import os
from collections.abc import Iterable

from torch.export import ExportedProgram

from untwist._costs import CostFunction
from untwist._report import Objective, Report
from untwist.torch._nodes import OpLike
from untwist.torch._pass import Rewriter

__all__ = ["optimize"]


def optimize(
    program: ExportedProgram,
    backend: str | os.PathLike[str] = "onnx",
    *,
    permutes: Iterable[OpLike] = (),
    emit: OpLike | None = None,
    uncrossable: Iterable[OpLike] = (),
    objective: Objective | None = None,
    costs: CostFunction | None = None,
    html: bool = False,
) -> tuple[ExportedProgram, Report]:
    """Gives a program that computes the same with the fewest permutes. `program` is not changed.

    Args:
        backend: A shipped backend or a file. Its limits, costs, permute ops and own ops hold.
        permutes: More ops that are permutes. Each takes a tensor, and then a list of axes or two
            axes to swap. An op is given as itself or by name, as "cortex_m::transpose".
        emit: The op to write permutes with, in place of the backend's.
        uncrossable: Ops that no permute may cross.
        objective, costs: As for `untwist.optimize`.
        html: Whether the report gets a page that draws the graphs and the e-graph.
    """
    if not isinstance(program, ExportedProgram):
        raise TypeError(f"expected what torch.export.export gives, not {type(program).__name__}")
    rewriter = Rewriter(
        backend,
        permutes=permutes,
        emit=emit,
        uncrossable=uncrossable,
        objective=objective,
        costs=costs,
        html=html,
    )
    result = copy.copy(program)
    result._graph_module = copy.deepcopy(program.graph_module)
    result._graph_signature = copy.deepcopy(program.graph_signature)
    result._state_dict = dict(program.state_dict)
    result._constants = dict(program.constants)
    changed, report = rewriter.rewrite(result.graph, result)
    if not changed:
        return program, report
    result.graph_module.recompile()
    for target in _targets(program) - _targets(result):
        result.state_dict.pop(target, None)
        result.constants.pop(target, None)
    return result, report


def _targets(program: ExportedProgram) -> set[str]:
    return {spec.target for spec in program.graph_signature.input_specs if spec.target}
