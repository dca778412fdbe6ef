"""Runs the tests that ExecuTorch ships for its permute passes, with untwist on the same graphs.

Their assertions name the nodes that one greedy pass leaves, so they cannot judge another pass.
Instead, each graph is compared by its count of permutes and by value. It prints JSON lines.
bench/suites/executorch_tests.py starts it in the environment of scripts/torch-env.
"""

import contextlib
import copy
import importlib
import json
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TextIO
from unittest import mock

import chips
import executorch.backends.transforms
import pytest
import torch
from executorch.backends.arm._passes import ArmPassManager
from executorch.backends.arm.test.tester.test_pipeline import BasePipeline, TosaPipelineINT
from streams import results_stream
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import GraphModule, Interpreter
from untwist.executorch import UntwistPass, arm_pipeline

BACKENDS = Path(executorch.backends.transforms.__file__).parents[1]
#: Each of these hands a graph to one pass.
PASS_TESTS = (
    "transforms/test/test_permute_optimization_passes.py",
    "transforms/test/test_propagate_view_copy_permute_pass.py",
    "cadence/aot/tests/test_fusion_ops_passes.py",
    "cadence/aot/tests/test_remove_ops_passes.py",
    "cadence/aot/tests/test_reorder_ops_passes.py",
    "cadence/aot/tests/test_replace_ops_passes.py",
    "arm/test/passes/test_canonicalize_view_copy_permute_pass.py",
    "arm/test/passes/test_convert_permute_singleton_to_view_pass.py",
    "arm/test/passes/test_fuse_identical_input_transforms_pass.py",
    "arm/test/passes/test_propagate_permutes_views_pass.py",
    "arm/test/passes/test_remove_permutes_around_elementwise_tosa_ops.py",
)
#: Each of these lowers a module through Arm's whole pipeline.
PIPELINE_TESTS = (
    "arm/test/misc/test_high_rank_permute_view_invariants.py",
    "arm/test/misc/test_transpose_counts.py",
)
PASSES = {
    "transforms.canonicalize_view_copy_permute_pass": ["CanonicalizeViewCopyPermutePass"],
    "transforms.fuse_cascaded_transpose_or_permute_ops": ["FuseCascadedTransposeOrPermuteOps"],
    "transforms.fuse_identical_input_transforms_pass": ["FuseIdenticalInputTransformsPass"],
    "transforms.fuse_transpose_or_permute_op_pairs_pass": ["FuseTransposeOrPermuteOpPairsPass"],
    "transforms.postpone_permute_below_squeeze_view": [
        "PostponePermuteOpBelowSqueezeOrUnsqueezeLikeView"
    ],
    "transforms.propagate_view_copy_permute_pass": ["PropagateViewCopyPermutePass"],
    "transforms.remove_permutes_around_elementwise_ops": ["RemovePermutesAroundElementwiseOps"],
    "transforms.replace_nop_transpose_or_permute_with_view": [
        "ReplaceNopTransposeOrPermuteWithViewPass"
    ],
    "cadence.aot.remove_ops": ["RemovePermuteBeforeMeanPass"],
    "cadence.aot.reorder_ops": ["MovePermuteAfterConcat", "MoveSliceBeforePermutePass"],
    "arm._passes": ["ConvertPermuteSingletonToViewPass"],
}


class WithTosa(Interpreter):  # type: ignore[misc]
    """TOSA's ops have no kernels in Python. These two treat the axes as the real ones do."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if "tosa.RESCALE" in target.__name__:
            data, dtype, scales, before, after = args
            return ((data.double() - before) * torch.tensor(scales) + after).round().to(dtype)
        if "tosa.TABLE" in target.__name__:
            return args[1].flatten()[args[0].long() % args[1].numel()]
        return super().call_function(target, args, kwargs)


def compare_values(original: GraphModule, ours: GraphModule) -> str:
    try:
        values = [node.meta["val"] for node in original.graph.find_nodes(op="placeholder")]
        inputs = [(torch.rand([int(n) for n in v.shape]) * 9).to(v.dtype) for v in values]
        expected = WithTosa(original).run(*copy.deepcopy(inputs))
    except Exception as error:  # Some graphs were built only to be looked at.
        print(f"cannot run: {error}".partition("\n")[0], file=sys.stderr)
        return "cannot run"
    try:
        torch.testing.assert_close(WithTosa(ours).run(*inputs), expected, equal_nan=True)
    except Exception as error:
        print(error, file=sys.stderr)
        return "wrong"
    return "right"


class Comparison:
    """A pytest plugin."""

    def __init__(self, results: TextIO) -> None:
        self._results = results
        self._test = ""
        self._is_in_a_pass = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: Any) -> Iterator[None]:
        torch.manual_seed(0)
        self._test = f"{item.path.relative_to(BACKENDS)}::{item.name}"
        with contextlib.ExitStack() as stack:
            if self._test.startswith(PIPELINE_TESTS):
                self._compare_pipelines(item)
                stack.enter_context(mock.patch.object(item, "runtest"))
            for module, names in PASSES.items():
                for name in names:
                    kind = getattr(importlib.import_module(f"executorch.backends.{module}"), name)
                    stack.enter_context(mock.patch.object(kind, "call", self._beside(kind.call)))
            return (yield)

    def _record(self, stock: int, ours: int, values: str) -> None:
        record = {"test": self._test, "stock": stock, "ours": ours, "values": values}
        print(json.dumps(record), file=self._results, flush=True)

    def _beside(self, call: Any) -> Any:
        def both(stock: Any, module: GraphModule) -> Any:
            if self._is_in_a_pass or not chips.permutes(module.graph):
                return call(stock, module)
            original, ours = copy.deepcopy(module), copy.deepcopy(module)
            with mock.patch.object(self, "_is_in_a_pass", True):
                result = call(stock, module)
            try:
                UntwistPass().call(ours)
                with unset_fake_temporarily():
                    values = compare_values(original, ours)
            except Exception as error:  # It must be counted, not taken for the test's failure.
                print(repr(error), file=sys.stderr)
                values = "wrong"
            left = (len(chips.permutes(each.graph)) for each in (result.graph_module, ours))
            self._record(next(left), next(left), values)
            return result

        return both

    def _compare_pipelines(self, item: Any) -> None:
        """The test itself checks the values, in the TOSA reference model."""
        lower, start = ArmPassManager.transform_to_backend_pipeline, TosaPipelineINT.__init__
        counts: list[int] = []
        passed = []

        def with_values(*arguments: Any, **options: Any) -> None:
            start(*arguments, **options | {"run_on_tosa_ref_model": True})

        def counting(*arguments: Any, **options: Any) -> Any:
            module = lower(*arguments, **options)
            counts[-1] += len(chips.permutes(module.graph))
            return module

        for passes in (contextlib.nullcontext(), arm_pipeline()):
            counts.append(0)
            with (
                passes,
                mock.patch.object(ArmPassManager, "transform_to_backend_pipeline", counting),
                mock.patch.object(BasePipeline, "count_tosa_ops"),
                mock.patch.object(TosaPipelineINT, "__init__", with_values),
            ):
                passed.append(pytest.CallInfo.from_call(item.runtest, "call").excinfo is None)
        values = "right" if passed[1] else "wrong" if passed[0] else "cannot run"
        self._record(counts[0], counts[1], values)


def main() -> None:
    chips.cadence_compiler()
    # One test imports a type checker's helper, which ExecuTorch does not depend on.
    sys.modules.setdefault("pyre_extensions", mock.Mock(none_throws=lambda value: value))
    plugin = Comparison(results_stream())
    globs = sys.argv[1:] or ["*"]
    files = [each for each in PASS_TESTS + PIPELINE_TESTS if any(fnmatch(each, g) for g in globs)]
    options = [
        "-qs",
        "--tb=line",
        "--disable-warnings",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:logging",
    ]
    options += ["--import-mode=importlib", "--noconftest"]
    status = pytest.main([*options, *(str(BACKENDS / each) for each in files)], plugins=[plugin])
    # A test may fail with ExecuTorch's own passes. That is not ours to judge.
    sys.exit(0 if status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED) else 1)


if __name__ == "__main__":
    main()
