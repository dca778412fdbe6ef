"""Lowers a model to the kernels of Cortex-M or Cadence, and measures what comes out."""

import contextlib
import copy
import hashlib
import sys
import typing
from dataclasses import dataclass
from typing import Any

import torch
import typing_extensions
from executorch.backends.cortex_m.edge_compile_config import cortex_m_edge_compile_config
from executorch.backends.cortex_m.passes.cortex_m_pass_manager import CortexMPassManager
from executorch.backends.cortex_m.quantizer.quantizer import CortexMQuantizer
from executorch.exir import to_edge
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from untwist.executorch import cadence_pipeline, cortex_m_pipeline

if sys.version_info < (3, 12):  # Cadence's passes import it.
    typing.override = typing_extensions.override  # type: ignore[attr-defined]

PIPELINES = {"cortex-m": cortex_m_pipeline, "cadence": cadence_pipeline}
_PERMUTES = ("permute_copy", "transpose_copy", "transpose", "TRANSPOSE", "permute")


@dataclass
class Measurement:
    permutes: int
    bytes_moved: int
    #: What ExecuTorch's Python versions of the kernels compute.
    output: list[float]
    #: A digest of each convolution's result. With random weights, little may reach the output.
    layers: list[str]


class Recorder(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: torch.fx.GraphModule) -> None:
        super().__init__(module)
        self.layers: list[str] = []

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        result = super().call_function(target, args, kwargs)
        if "conv" in target.__name__:
            self.layers.append(
                hashlib.sha256(result.contiguous().numpy().tobytes()).hexdigest()[:12]
            )
        return result


def cadence_compiler() -> Any:
    import executorch.backends.cadence.aot.ref_implementations  # noqa: F401
    from executorch.backends.cadence.aot import compiler

    return compiler


def export(model: torch.nn.Module, inputs: tuple[Any, ...], target: str) -> ExportedProgram:
    """In int8, by the target's own quantiser."""
    if target == "cadence":
        return cadence_compiler().quantize_pt2(model, inputs)
    captured = torch.export.export(model, inputs).module(check_guards=False)
    observed = prepare_pt2e(captured, CortexMQuantizer(use_explicit_layout=True))
    observed(*inputs)
    return torch.export.export(convert_pt2e(observed), inputs)


def lower(program: ExportedProgram, target: str) -> ExportedProgram:
    program = copy.deepcopy(program)
    if target == "cadence":
        return cadence_compiler()._lower_ep_to_cadence(program).exported_program()
    edge = to_edge(program, compile_config=cortex_m_edge_compile_config())
    return CortexMPassManager(edge.exported_program(), use_explicit_layout=True).transform()


def permutes(graph: torch.fx.Graph) -> list[torch.fx.Node]:
    """Found by name, so that the count does not rest on untwist."""
    calls = (node for node in graph.nodes if node.op == "call_function")
    return [node for node in calls if set(node.target.__name__.split(".")) & set(_PERMUTES)]


def measure(
    program: ExportedProgram, inputs: tuple[Any, ...], target: str, *, ours: bool
) -> Measurement:
    with PIPELINES[target]() if ours else contextlib.nullcontext():
        lowered = lower(program, target)
    recorder = Recorder(lowered.graph_module)
    with torch.no_grad():
        outputs = tree_leaves(recorder.run(*lowered._graph_module_flat_inputs(inputs, {})))
    moved = [node.meta["val"] for node in permutes(lowered.graph)]
    return Measurement(
        len(moved),
        sum(value.numel() * value.element_size() for value in moved),
        [number for output in outputs for number in output.flatten().tolist()],
        sorted(recorder.layers),
    )
