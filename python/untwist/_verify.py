"""Checks by value, in ONNX Runtime or LiteRT, that two models compute the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from untwist import _runtimes
from untwist._core import InputError, UsageError
from untwist._runtimes import Array, Source

#: What each symbolic size is tried as, in turn. The larger ones suit models that downsample.
_TRIAL_SIZES = (2, 3, 32, 64, 224, 1)


@dataclass(frozen=True)
class Verification:
    """True if the models agree."""

    #: For each output, the largest difference over the largest element of the first model's.
    errors: dict[str, float]
    #: Empty if the models agree.
    problems: list[str]

    def __bool__(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        largest = max(self.errors.values(), default=0)
        return "\n".join(self.problems) or f"the models agree: the largest error is {largest:.1e}"


class _Runner:
    """A model, seen with its inputs and outputs in the order that untwist first saw them in."""

    def __init__(self, source: Source, label: str) -> None:
        self.label = label if isinstance(source, onnx.ModelProto | bytes) else str(source)
        self.runtime = _runtimes.load(source, self.label)
        self.inputs, self.outputs = self.runtime.inputs, self.runtime.outputs

    def order(self, side: str, name: str, rank: int) -> list[int]:
        key = f"untwist.{side}_layout.{name}"
        if key not in self.runtime.metadata:
            return list(range(rank))
        words = self.runtime.metadata[key].split(",")
        if sorted(words) != sorted(map(str, range(rank))):
            raise InputError(f"{self.label}: {key} is not an order of {rank} axes")
        return [int(word) for word in words]

    def original(self, side: str, name: str, array: Array) -> Array:
        return array.transpose(np.argsort(self.order(side, name, array.ndim)).tolist())

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        feeds = {n: a.transpose(self.order("input", n, a.ndim)).copy() for n, a in inputs.items()}
        try:
            values = self.runtime.run(feeds)
        except Exception as error:
            raise _RunError(f"{self.runtime.name} cannot run {self.label}: {error}") from None
        results = {}
        for name, value in zip(self.outputs, values, strict=True):
            if isinstance(value, np.ndarray):
                results[name] = self.original("output", name, value)
            else:
                results.update(_leaves(name, value))
        return results


class _RunError(InputError):
    pass


def verify(
    a: Source,
    b: Source,
    *,
    inputs: Mapping[str, Array] | None = None,
    sizes: Mapping[str, int] | None = None,
    tolerance: float = 1e-4,
    seed: int = 0,
) -> Verification:
    """Runs both models on two random inputs, and compares their outputs.

    An input or output whose layout untwist has changed is permuted to match.

    Args:
        inputs: Data to use in place of random data, as `a` declares it.
        sizes: Values for symbolic sizes. Others get the first two values at which `a` runs.
        tolerance: For float outputs, relative to the largest element. Others must be equal.
    """
    if not tolerance >= 0 or seed < 0:
        raise UsageError("the tolerance and the seed must not be negative")
    first, second = _Runner(a, "the first model"), _Runner(b, "the second model")
    if first.runtime.name != second.runtime.name:
        raise UsageError("one model is ONNX and the other TFLite; both must have one format")
    for side in ("inputs", "outputs"):
        names = [sorted(getattr(model, side)) for model in (first, second)]
        if names[0] != names[1]:
            return Verification({}, [f"the {side} differ: {names[0]} and {names[1]}"])
    errors: dict[str, float] = {}
    problems: dict[str, str] = {}
    for feeds, expected in _trials(first, inputs or {}, sizes or {}, seed):
        try:
            actual = second.run(feeds)
        except _RunError as error:
            return Verification(errors, [str(error)])
        for name in sorted(expected.keys() | actual.keys()):
            error_size, problem = _compare(expected.get(name), actual.get(name), tolerance)
            errors[name] = max(errors.get(name, 0), error_size)
            if problem:
                problems.setdefault(name, f"output '{name}' {problem}")
    return Verification(errors, list(problems.values()))


def _trials(
    model: _Runner, given: Mapping[str, Array], sizes: Mapping[str, int], seed: int
) -> list[tuple[dict[str, Array], dict[str, Array]]]:
    """Up to two sets of inputs on which the model runs, with its outputs."""
    symbols = {size for each in model.inputs.values() for size in each.shape}
    for name in sorted((given.keys() - model.inputs.keys()) | (sizes.keys() - symbols)):
        raise UsageError(f"{model.label} has no input or symbolic size '{name}'")
    generator = np.random.default_rng(seed)
    trials, failure = [], None
    for trial_size in _TRIAL_SIZES:
        feeds = {}
        for name, declared in model.inputs.items():
            if name in given:
                data = np.asarray(given[name])
            else:
                shape = [_size(s, k, sizes, trial_size) for k, s in enumerate(declared.shape)]
                data = _random(generator, name, declared.type, shape)
            feeds[name] = model.original("input", name, data)
        try:
            trials.append((feeds, model.run(feeds)))
        except _RunError as error:
            failure = failure or error
        if len(trials) == 2:
            break
    if not trials:
        raise InputError(f"{failure}\nGive sizes or inputs that it accepts.")
    return trials


def _size(declared: int | str | None, axis: int, sizes: Mapping[str, int], trial: int) -> int:
    if isinstance(declared, int):
        return declared
    # The first axis is a batch, which need not grow with the image.
    return sizes.get(declared or "", trial if axis or trial <= 3 else 2)


def _random(generator: np.random.Generator, name: str, kind: str, shape: list[int]) -> Array:
    element = kind.removeprefix("tensor(").removesuffix(")").upper()
    if element == "STRING" or element not in onnx.TensorProto.DataType.keys():  # noqa: SIM118
        raise UsageError(f"cannot make up a {kind} for input '{name}': give it as an input")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(element))
    if dtype.kind not in "biu":
        return np.asarray(generator.standard_normal(shape)).astype(dtype)
    # Wide integers are indices or masks, for which 0 and 1 are safe.
    is_data = dtype.kind != "b" and dtype.itemsize < 4
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_data else (0, 1)
    return np.asarray(generator.integers(low, high, shape, endpoint=True)).astype(dtype)


def _leaves(name: str, value: Any) -> dict[str, Array]:
    """The tensors in a sequence, a map or an optional."""
    if not isinstance(value, list | dict):
        return {} if value is None else {name: np.asarray(value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {n: a for key, each in items for n, a in _leaves(f"{name}[{key}]", each).items()}


def _compare(expected: Array | None, actual: Array | None, tolerance: float) -> tuple[float, str]:
    if expected is None or actual is None:
        return np.inf, "is missing from one model"
    if (expected.shape, expected.dtype) != (actual.shape, actual.dtype):
        kinds = [f"{array.dtype}{list(array.shape)}" for array in (expected, actual)]
        return np.inf, f"is {kinds[0]} in the first model, and {kinds[1]} in the second"
    if expected.dtype.kind != "f":
        count = int(np.count_nonzero(expected != actual))
        return (np.inf, f"differs in {count} of {expected.size} elements") if count else (0, "")
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return np.inf, "has NaN or infinity in other places"
    if expected.size and np.isnan(expected).all():
        return np.inf, "is all NaN in both models, so nothing was compared: give real inputs"
    left, right = expected[finite].astype(np.float64), actual[finite].astype(np.float64)
    error = float(np.abs(left - right).max(initial=0) / (np.abs(left).max(initial=0) or 1))
    allowed = max(tolerance, 2 * float(np.finfo(expected.dtype).eps)) if tolerance else 0
    return error, f"differs by {error:.1e} of its largest element" if error > allowed else ""
