"""Optimises an ONNX or a TFLite model."""

import os
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import onnx

from untwist import _core
from untwist._costs import CostFunction, options_for
from untwist._report import Objective, Report
from untwist._runtimes import is_tflite
from untwist._waiting import interruptible

Path = str | os.PathLike[str]
#: "nhwc", "free", or a permutation.
Order = str | Sequence[int]


class Result(NamedTuple):
    #: An onnx.ModelProto, or the bytes of a .tflite file.
    model: Any
    report: Report


def optimize(
    model: Path | onnx.ModelProto | bytes,
    backend: Path | None = None,
    *,
    output: Path | None = None,
    objective: Objective | None = None,
    costs: CostFunction | None = None,
    input_layouts: str | Mapping[str, Order] | None = None,
    output_layouts: str | Mapping[str, Order] | None = None,
    rules: Iterable[Path] = (),
    ops: Iterable[Path] = (),
    plain_domain: str | None = None,
    inline_calls: bool = False,
    time_limit: float | None = None,
    html: bool = False,
) -> Result:
    """Gives a model that computes the same with the fewest transposes. `model` is not changed.

    Args:
        model: A model, its file's bytes, or the path of an ONNX or TFLite file or a text graph.
        backend: The name of a shipped backend, or the path of a backend file. The default is
            `litert` for a TFLite model, and else `onnx`.
        output: A file to write the result to. Weights that were in external files stay out
            of the model that is returned, so this serves models of more than 2 GiB.
        objective: What comes first: the number of transposes, the bytes that they move, or the
            estimated time. The default is time if there are costs, and else the number.
        costs: Gives the cost of a node, in the place of the backend's costs.
        input_layouts: The order to declare inputs in, by name; or one order for all that it fits.
        output_layouts: The same for outputs.
        rules: Files of rewrite rules, to use beside the standard ones.
        ops: Files of further rows for the op table.
        plain_domain: Writes ops in another layout as plain nodes in this domain, not as calls.
        inline_calls: Writes each as Transpose, op, Transpose, for a converter that takes no calls.
        time_limit: Seconds after which the best graph so far is taken.
        html: Whether the report gets a page that draws the graphs and the e-graph.
    """
    options = options_for(objective, costs)
    options.input_layouts = _requests(input_layouts)
    options.output_layouts = _requests(output_layouts)
    options.plain_domain = plain_domain or ""
    options.inline_calls = inline_calls
    for path in _paths(rules):
        options.add_rules(path)
    for path in _paths(ops):
        options.add_ops(path)
    if time_limit is not None:
        options.limit_time(time_limit)
    if output is not None and os.fspath(output).endswith(".utg"):
        raise _core.UsageError("`output` is a model's file; `untwist convert` writes text graphs")

    loaded = interruptible(lambda _: _load(model))
    target = _backend(loaded, backend)
    title = os.path.basename(model) if isinstance(model, str | os.PathLike) else "model"
    text, data = interruptible(partial(loaded.optimize, target, options, title if html else None))
    report = Report.from_json(text, _core.page(data) if html else "")
    if output is None:
        content = loaded.serialize()
    else:
        loaded.save(os.fspath(output))
        content = pathlib.Path(output).read_bytes()
    return Result(content if is_tflite(content) else onnx.ModelProto.FromString(content), report)


def estimate(
    model: Path | onnx.ModelProto | bytes,
    backend: Path | None = None,
    *,
    costs: CostFunction | None = None,
) -> float:
    """The estimated cost of one run of the model as it is. The arguments are as for `optimize`."""
    loaded = _load(model)
    return loaded.estimate(_backend(loaded, backend), options_for("time", costs))


def backends() -> list[str]:
    """The names of the shipped backends."""
    return _core.shipped_backends()


def _backend(model: _core.Model, backend: Path | None) -> _core.Backend:
    return _core.Backend(model.default_backend() if backend is None else os.fspath(backend))


def _load(model: Path | onnx.ModelProto | bytes) -> _core.Model:
    if isinstance(model, bytes):
        return _core.Model.parse(model)
    if isinstance(model, onnx.ModelProto):
        return _core.Model.parse(model.SerializeToString())
    if isinstance(model, str | os.PathLike):
        return _core.Model.load(os.fspath(model))
    raise TypeError(
        f"expected a path, bytes or an onnx.ModelProto, not {type(model).__name__}; "
        "for a torch.export program, use untwist.torch.optimize"
    )


def _paths(paths: Path | Iterable[Path]) -> list[str]:
    return [
        os.fspath(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def _requests(layouts: str | Mapping[str, Order] | None) -> list[str]:
    if isinstance(layouts, str):
        return [layouts]
    return [
        f"{name}={order if isinstance(order, str) else ','.join(map(str, order))}"
        for name, order in (layouts or {}).items()
    ]
