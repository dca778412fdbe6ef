"""Costs that a caller gives as a function."""

from collections.abc import Callable
from typing import Any, NamedTuple

from untwist import _core
from untwist._report import Objective


class TensorType(NamedTuple):
    dtype: str
    #: None for a size, or a rank, that is not known before the model runs.
    shape: list[int | None] | None


class Node(NamedTuple):
    """A node of the input, or one that could replace it."""

    #: "Transpose", "tflite::MEAN", "aten::softmax".
    op: str
    #: That of its row in the op table, such as "elementwise".
    kind: str
    inputs: list[TensorType]
    outputs: list[TensorType]
    #: The axes that it works along.
    axes: list[int]
    #: Of a Transpose.
    order: list[int]
    #: The numbers that a backend file's costs can use, by name.
    measures: dict[str, float]


CostFunction = Callable[[Node], float]


def options_for(objective: Objective | None, costs: CostFunction | None) -> _core.Options:
    options = _core.Options(objective)
    if costs is not None:

        def call(op: str, kind: str, inputs: list[Any], outputs: list[Any], *rest: Any) -> float:
            types = ([TensorType(*each) for each in side] for side in (inputs, outputs))
            return float(costs(Node(op, kind, next(types), next(types), *rest)))

        options.set_costs(call)
    return options
