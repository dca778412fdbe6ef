"""Lowers one model through ExecuTorch's Arm pipeline, and measures what comes out."""

import contextlib
import copy
import csv
import gc
import io
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from executorch.backends.arm import _passes as arm_passes
from executorch.backends.arm import quantizer
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.backends.arm.ethosu import backend as ethosu_backend
from executorch.backends.arm.test.runner_utils import TosaReferenceModelDispatch, run_tosa_graph
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.arm.tosa.partitioner import TOSAPartitioner
from executorch.exir import EdgeCompileConfig, to_edge_transform_and_lower
from torch.export import ExportedProgram
from torch.fx import Graph, GraphModule, Node
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

#: These are in int8, and go on through Vela. The other target is "float".
ETHOS_TARGETS = {"u55": "ethos-u55-128", "u85": "ethos-u85-256"}

STOCK_PASSES = (
    arm_passes.FuseIdenticalInputTransformsPass,
    arm_passes.PropagateViewCopyPermuteDownPass,
    arm_passes.PropagateViewCopyPermuteUpPass,
    arm_passes.CanonicalizeViewCopyPermutePass,
)


@dataclass
class Measurement:
    permutes: int = 0
    #: Of those, the ones outside the partitions, or next to a partition's input or output.
    at_borders: int = 0
    bytes_moved: int = 0
    #: The shape that each reads, and its order.
    listing: list[str] = field(default_factory=list)
    partitions: int = 0
    #: CPU time in the permute passes.
    seconds: float = 0
    #: untwist's estimate of the cycles, which leaves out convolutions and pools.
    estimate: float = 0
    #: Vela's estimates: cycles summed over the partitions, and the most memory that any needs.
    cycles: int = 0
    sram_kib: float = 0
    dram_kib: float = 0
    pte_bytes: int = 0
    #: What the TOSA reference model computes.
    output: list[float] = field(default_factory=list)
    #: Its largest difference from eager PyTorch, over the largest element.
    error: float = 0


def compile_spec(target: str) -> Any:
    if target == "float":
        return TosaCompileSpec("TOSA-1.0+FP")
    return EthosUCompileSpec(ETHOS_TARGETS[target])


def export(model: torch.nn.Module, inputs: tuple[Any, ...], target: str) -> ExportedProgram:
    program = torch.export.export(model, inputs)
    if target == "float":
        return program
    annotator = quantizer.EthosUQuantizer(compile_spec(target))
    annotator.set_global(quantizer.get_symmetric_quantization_config())
    observed = prepare_pt2e(program.module(check_guards=False), annotator)
    observed(*inputs)
    return torch.export.export(convert_pt2e(observed), inputs)


def lower(program: ExportedProgram, target: str) -> Any:
    kind = TOSAPartitioner if target == "float" else EthosUPartitioner
    return to_edge_transform_and_lower(
        program,
        partitioner=[kind(compile_spec(target))],
        compile_config=EdgeCompileConfig(_check_ir_validity=False),
    )


def is_op(node: Node, *names: str) -> bool:
    return node.op == "call_function" and any(n in node.target.__name__ for n in names)


def touches_border(permute: Node) -> bool:
    source = permute.all_input_nodes[0]
    while is_op(source, "view_copy", "RESHAPE"):
        source = source.all_input_nodes[0]
    readers = list(permute.users)
    for reader in readers:
        if is_op(reader, "view_copy", "RESHAPE"):
            readers.extend(reader.users)
    return source.op == "placeholder" or any(reader.op == "output" for reader in readers)


def count_permutes(graph: Graph, result: Measurement, *, delegated: bool) -> None:
    for node in graph.nodes:
        if is_op(node, "permute", "tosa.TRANSPOSE."):
            result.permutes += 1
            result.at_borders += not delegated or touches_border(node)
            result.bytes_moved += node.meta["val"].numel() * node.meta["val"].element_size()
            shape = node.all_input_nodes[0].meta["val"].shape
            result.listing.append(f"{list(shape)} by {list(node.args[1])}")


def estimate(program: ExportedProgram, module: GraphModule, target: str) -> float:
    from untwist.torch._pass import Rewriter

    # The pass would rewrite the graph and its program, so it is given copies.
    program = copy.copy(program)
    program._graph_signature = copy.deepcopy(program.graph_signature)
    program._state_dict, program._constants = dict(program.state_dict), dict(program.constants)
    graph = copy.deepcopy(module).graph
    _, report = Rewriter(f"ethos-{target}").rewrite(graph, program, has_dim_order=False)
    return report.cost_before or 0


class Reference(TosaReferenceModelDispatch):  # type: ignore[misc]
    """Runs a delegate in the TOSA reference model. For Ethos-U it runs what Vela was given."""

    def __init__(self, target: str) -> None:
        super().__init__()
        self.spec = compile_spec(target).tosa_spec
        #: TOSA graphs, by what Vela made of them.
        self.sources: dict[bytes, bytes] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch._higher_order_ops.executorch_call_delegate or not self.sources:
            return super().__torch_function__(func, types, args, kwargs)
        self.ran_tosa_dispatch = True
        delegate, *inputs = args
        output = delegate.original_module.graph.output_node()
        return run_tosa_graph(self.sources[delegate.processed_bytes], self.spec, inputs, output)


@contextlib.contextmanager
def watching(
    result: Measurement, timed: tuple[type, ...], reference: Reference, keep: Path, target: str
) -> Iterator[None]:
    """Adds the time of the `timed` passes, each partition's permutes and Vela's figures."""
    adapter = arm_passes.arm_pass_manager._ExportedProgramGraphPassAdapter
    run_pass = adapter.call
    run_pipeline = arm_passes.ArmPassManager.transform_to_backend_pipeline
    run_vela = ethosu_backend.vela_compile

    def time_pass(self: Any, program: ExportedProgram) -> Any:
        # The last permute pass has run by then, and the graph still has the ops that untwist reads.
        if isinstance(self.graph_pass, arm_passes.ExirToTosaPass) and target != "float":
            result.estimate += estimate(program, program.graph_module, target)
        if not isinstance(self.graph_pass, timed):
            return run_pass(self, program)
        # A full collection takes longer than a small model's passes, and falls on any of them.
        gc.disable()
        start = time.process_time()
        done = run_pass(self, program)
        result.seconds += time.process_time() - start
        gc.enable()
        return done

    def count_partition(*arguments: Any, **options: Any) -> Any:
        module = run_pipeline(*arguments, **options)
        result.partitions += 1
        count_permutes(module.graph, result, delegated=True)
        return module

    def read_vela(graph: bytes, flags: list[str], **options: Any) -> Any:
        folder = keep / str(result.partitions)
        folder.mkdir(parents=True, exist_ok=True)
        with contextlib.redirect_stdout(io.StringIO()):
            done = run_vela(graph, flags, **options | {"intermediate_path": str(folder)})
        reference.sources[done.processed_bytes] = graph
        (summary,) = folder.glob("output/*summary*.csv")
        (row,) = csv.DictReader(summary.read_text().splitlines())
        result.cycles += round(float(row["cycles_total"]))
        result.sram_kib = max(result.sram_kib, float(row["sram_memory_used"]))
        result.dram_kib = max(result.dram_kib, float(row["dram_memory_used"]))
        return done

    with (
        mock.patch.object(adapter, "call", time_pass),
        mock.patch.object(
            arm_passes.ArmPassManager, "transform_to_backend_pipeline", count_partition
        ),
        mock.patch.object(ethosu_backend, "vela_compile", read_vela),
    ):
        yield


def measure(
    program: ExportedProgram, target: str, *, ours: bool, keep: Path | None = None
) -> Measurement:
    """`keep` is a folder for Vela's inputs and outputs."""
    result, reference = Measurement(), Reference(target)
    inputs = program.example_inputs[0]
    with torch.no_grad():
        expected = program.module()(*inputs)
    with contextlib.ExitStack() as stack:
        keep = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        timed: tuple[type, ...] = STOCK_PASSES
        if ours:
            from untwist.executorch import UntwistPass, arm_pipeline

            timed += (UntwistPass,)
            stack.enter_context(arm_pipeline(ethos_u85=True))
        stack.enter_context(watching(result, timed, reference, keep, target))
        lowered = lower(program, target)
    count_permutes(lowered.exported_program().graph, result, delegated=False)
    if target == "float" and not ours:
        return result  # Nothing is compared with it, and the reference model is slow.
    with torch.no_grad(), reference:
        output = lowered.exported_program().module()(*inputs)
    result.output = output.flatten().tolist()
    result.error = float((output - expected).abs().max() / expected.abs().max())
    if target in ETHOS_TARGETS:
        result.pte_bytes = len(lowered.to_executorch().buffer)
    return result
