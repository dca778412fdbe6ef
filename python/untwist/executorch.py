"""untwist inside ExecuTorch. See docs/executorch.md."""

import contextlib
import importlib.metadata
import inspect
import os
import warnings
from collections.abc import Iterator
from typing import Any, cast
from unittest import mock

from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import (
    ExportedProgramPassBase,
    ExportedProgramPassResult,
    ExportPass,
    PassResult,
)
from torch.export import ExportedProgram
from torch.fx import GraphModule

from untwist._core import UsageError
from untwist._report import Report
from untwist.torch._pass import Rewriter

__all__ = ["UntwistPass", "arm_pipeline", "cadence_pipeline", "cortex_m_pipeline"]

TESTED_VERSION = "1.5.1"


class UntwistPass(ExportedProgramPassBase, ExportPass):  # type: ignore[misc]
    """Takes the permutes out of a graph. The arguments are those of `untwist.torch.optimize`.

    Where the pass manager gives only a graph module, the parameters are unknown, and no permute
    is folded into them.
    """

    def __init__(self, backend: str | os.PathLike[str] = "onnx", **options: Any) -> None:
        ExportPass.__init__(self)
        self._rewriter = Rewriter(backend, **options)
        #: Of the last run.
        self.report: Report | None = None

    @classmethod
    def configured(cls, *arguments: Any, **options: Any) -> type["UntwistPass"]:
        """A class with these arguments built in, for a list that holds classes of passes."""
        cls(*arguments, **options)

        class Configured(cls):  # type: ignore[valid-type, misc]
            def __init__(self) -> None:
                super().__init__(*arguments, **options)

        Configured.__name__ = cls.__name__
        return Configured

    def call(self, target: ExportedProgram | GraphModule) -> Any:
        program = target if isinstance(target, ExportedProgram) else None
        module = program.graph_module if program else target
        changed, self.report = self._rewriter.rewrite(module.graph, program)
        if changed:
            module.recompile()
        return (ExportedProgramPassResult if program else PassResult)(target, changed)


class _ArmPass(UntwistPass):
    #: Arm's pass manager sets it while the pass runs on a program's main graph.
    exported_program: ExportedProgram | None = None
    reports: list[Report]

    def call(self, target: ExportedProgram | GraphModule) -> Any:
        # By now the order of each input and output has been spelt out as a permute.
        changed, report = self._rewriter.rewrite(
            target.graph, self.exported_program, has_dim_order=False
        )
        self.reports.append(report)
        return PassResult(target, changed)


#: ExecuTorch's own permute passes. In Arm's pipeline ours takes the place of the first.
_ARM_PASSES = (
    "PropagateViewCopyPermuteDownPass",
    "PropagateViewCopyPermuteUpPass",
    "FuseIdenticalInputTransformsPass",
    "CanonicalizeViewCopyPermutePass",
)
_CORTEX_M_PASSES = ("CortexMCanonicalizeViewCopyPermutePass", "RemovePermutesAroundElementwiseOps")
_CADENCE_PASSES = (
    "FuseCascadedTransposeOrPermuteOps",
    "FuseTransposeOrPermuteOpPairsPass",
    "MovePermuteAfterConcat",
    "RemovePermuteBeforeMeanPass",
    "RemovePermutesAroundElementwiseOps",
)
_U85_WARNING = (
    "untwist leaves Ethos-U85 to ExecuTorch's own permute passes. Moving permutes has given wrong "
    "numbers on that chip: a TABLE on a tensor [N, 1, 1, C] is miscompiled. untwist avoids that "
    "shape too, but has not been run on the chip. Pass ethos_u85=True, and check the results."
)


@contextlib.contextmanager
def arm_pipeline(
    backend: str | os.PathLike[str] | None = None, *, ethos_u85: bool = False, **options: Any
) -> Iterator[list[Report]]:
    """While it is open, ExecuTorch's Arm backends run untwist in place of their permute passes.

    It gives a list, which gets a report for each partition. It holds for the whole process.

    Args:
        backend: By default "tosa", "ethos-u55" or "ethos-u85", as each compile spec says.
        ethos_u85: Whether to take over on Ethos-U85 too.
        options: Those of `UntwistPass`.
    """
    manager, stock = _arm_hooks()
    _ArmPass(backend or "tosa", **options)
    reports: list[Report] = []
    transform = manager._transform

    def with_untwist(self: Any, exported_program: ExportedProgram, graph_module: Any) -> Any:
        target = _arm_backend(self.compile_spec)
        if target == "ethos-u85" and not ethos_u85:
            warnings.warn(_U85_WARNING, stacklevel=1)
        else:
            ours = _ArmPass(backend or target, **options)
            ours.reports = reports
            self.passes = _substituted(self.passes, stock, ours)
        return transform(self, exported_program, graph_module)

    with mock.patch.object(manager, "_transform", with_untwist):
        yield reports


def _arm_backend(compile_spec: Any) -> str:
    """The passes are told only which TOSA profile and extensions the target has."""
    from executorch.backends.arm.ethosu import EthosUCompileSpec

    if compile_spec.tosa_spec.is_U55_subset:
        return "ethos-u55"
    is_u85 = compile_spec.tosa_spec == EthosUCompileSpec("ethos-u85-128").tosa_spec
    return "ethos-u85" if is_u85 else "tosa"


def _substituted(passes: list[Any], stock: list[type], ours: UntwistPass) -> list[Any]:
    if any(isinstance(each, _ArmPass) for each in passes):
        return passes
    names = [type(each).__name__ for each in passes]
    order = ["RewriteConvPass", _ARM_PASSES[0], "MatchArgRanksPass", "DecomposePermuteForU55Pass"]
    rest = iter(names)
    if names.count(_ARM_PASSES[0]) != 1 or not all(name in rest for name in order):
        raise _unsupported(f"its pipeline does not run {', '.join(order)} in that order")
    swapped = [ours if type(each) is stock[0] else each for each in passes]
    return [each for each in swapped if type(each) not in stock]


def _arm_hooks() -> tuple[Any, list[type]]:
    """Arm's pass manager and permute passes. ExecuTorch has no public way to skip a pass."""
    from executorch.backends.arm import _passes

    for name in ("ArmPassManager", *_ARM_PASSES):
        if not hasattr(_passes, name):
            raise _unsupported(f"its Arm backend has no {name}")
    transform = getattr(_passes.ArmPassManager, "_transform", None)
    expected = ["self", "exported_program", "graph_module"]
    if transform is None or list(inspect.signature(transform).parameters) != expected:
        raise _unsupported(f"it has no ArmPassManager._transform({', '.join(expected)})")
    return _passes.ArmPassManager, [getattr(_passes, name) for name in _ARM_PASSES]


class _PlainPermutes(ExportPass):  # type: ignore[misc]
    """Cortex-M refuses a layout's permute unless it is of int8. A plain one may be of any type."""

    def call(self, module: GraphModule) -> PassResult:
        layout = ops.edge.channels_last.permute_copy.default
        nodes = module.graph.find_nodes(op="call_function", target=layout)
        for node in nodes:
            node.target = ops.edge.aten.permute_copy.default
        return PassResult(module, bool(nodes))


@contextlib.contextmanager
def cortex_m_pipeline(
    backend: str | os.PathLike[str] = "cortex-m", **options: Any
) -> Iterator[list[Report]]:
    """While it is open, `CortexMPassManager` runs untwist in place of its permute passes.

    It gives a list, which gets a report for each program. It holds for the whole process. The
    arguments are those of `UntwistPass`.
    """
    from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager

    ours = UntwistPass(backend, **options)
    reports: list[Report] = []
    transform = CortexMPassManager.transform
    stock = _found(_CORTEX_M_PASSES, getattr(CortexMPassManager, "explicit_layout_pass_list", []))

    def with_untwist(self: Any) -> ExportedProgram:
        passes = [_PlainPermutes if each in stock else each for each in self.passes]
        # Ours runs last, on the kernels themselves, since some of them bring permutes along.
        with mock.patch.object(self, "passes", passes):
            program = ours.call(transform(self)).exported_program
        reports.append(cast(Report, ours.report))
        return program

    with mock.patch.object(CortexMPassManager, "transform", with_untwist):
        yield reports


@contextlib.contextmanager
def cadence_pipeline(
    backend: str | os.PathLike[str] = "cadence", **options: Any
) -> Iterator[list[Report]]:
    """While it is open, Cadence's compiler runs untwist in place of its permute passes.

    It gives a list, which gets a report for each method. It holds for the whole process. The
    arguments are those of `UntwistPass`.
    """
    from executorch.backends.cadence.aot import compiler, passes

    reports: list[Report] = []
    ours = UntwistPass(backend, **options)
    apply, get_passes = passes.apply_exir_ops_passes, passes.get_passes
    stock = _found(_CADENCE_PASSES, get_passes("default"))

    def without_stock(*arguments: Any, **named: Any) -> list[type]:
        return [each for each in get_passes(*arguments, **named) if each not in stock]

    # Inside Cadence's list a pass gets only the graph, and could fold nothing into the weights.
    def with_untwist(*arguments: Any, **named: Any) -> Any:
        with mock.patch.object(passes, "get_passes", without_stock):
            edge = apply(*arguments, **named)
        for method in sorted(edge.methods):
            ours.call(edge.exported_program(method))
            reports.append(cast(Report, ours.report))
        return edge

    with (
        mock.patch.object(passes, "apply_exir_ops_passes", with_untwist),
        mock.patch.object(compiler, "apply_exir_ops_passes", with_untwist),
    ):
        yield reports


def _found(names: tuple[str, ...], passes: list[type]) -> set[type]:
    if missing := set(names) - {each.__name__ for each in passes}:
        raise _unsupported(f"its pipeline has no {', '.join(sorted(missing))}")
    return {each for each in passes if each.__name__ in names}


def _unsupported(reason: str) -> UsageError:
    version = importlib.metadata.version("executorch")
    return UsageError(
        f"untwist cannot hook into ExecuTorch {version}: {reason}. "
        f"It is tested with {TESTED_VERSION}."
    )
