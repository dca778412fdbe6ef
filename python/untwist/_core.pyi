from collections.abc import Callable, Mapping, Sequence

import numpy.typing

__version__: str

# A number, or a coefficient followed by the numbers of its symbols.
_Dim = int | tuple[int, ...]

class Error(Exception):
    """The base of untwist's exceptions."""

class UsageError(Error, ValueError):
    """An unknown backend, or an option that makes no sense."""

class InputError(Error, ValueError):
    """A model or a backend file is missing, malformed, or illegal for the backend."""

class OutputError(Error, OSError):
    """The result could not be written."""

class InternalError(Error, RuntimeError):
    """A fault in untwist itself."""

def shipped_backends() -> list[str]: ...
def format_bytes(size: float) -> str: ...
def format_cost(cost: float) -> str: ...
def page(data: str) -> str: ...

class Row:
    """Of the op table. `axes` and `extents` are names of attributes."""

    op: str
    kind: str
    axes: str
    extents: str
    equivalent: str
    operands: int
    def is_data(self, operand: int) -> bool: ...

class Backend:
    def __init__(self, name_or_path: str) -> None: ...
    def permutes(self) -> list[str]: ...
    def is_uncrossable(self, domain: str, op: str) -> bool: ...
    def emitted(self) -> list[tuple[str, list[str]]]:
        """The ops to write a permute with, best first, and the types that each is limited to."""
    def forbids_broadcast(self, op: str) -> bool: ...
    def with_native_ops(self) -> Backend: ...
    def rows(self, first: str) -> list[Row]:
        """The rows in a text, and then the backend's."""

class Cancel:
    def set(self) -> None: ...

class Options:
    input_layouts: list[str]
    output_layouts: list[str]
    plain_domain: str
    inline_calls: bool
    def __init__(self, objective: str | None) -> None: ...
    def set_costs(self, function: Callable[..., float]) -> None:
        """It is called with the fields of a `_costs.Node`."""
    def add_rules(self, path: str) -> None: ...
    def add_ops(self, path: str) -> None: ...
    def limit_time(self, seconds: float) -> None: ...

class Model:
    @staticmethod
    def load(path: str) -> Model: ...
    @staticmethod
    def parse(message: bytes) -> Model: ...
    def save(self, path: str) -> None: ...
    def serialize(self) -> bytes: ...
    def default_backend(self) -> str: ...
    def estimate(self, backend: Backend, options: Options) -> float: ...
    def optimize(
        self, backend: Backend, options: Options, title: str | None, cancel: Cancel
    ) -> tuple[str, str]:
        """Changes the model. Gives the report as JSON and, with a title, the data for `page`."""

class Node:
    op: str
    name: str
    inputs: list[int]
    outputs: list[int]
    attributes: dict[str, int | list[int]]

class Graph:
    """See python/binding/lowered_graph.hpp. A value is a number, which `optimize` changes."""

    def add_input(self, name: str, dtype: str, shape: Sequence[_Dim]) -> int: ...
    def add_constant(
        self, dtype: str, shape: Sequence[int], memory: numpy.typing.NDArray[numpy.uint8]
    ) -> int: ...
    def add_transpose(self, name: str, operand: int, order: Sequence[int]) -> int: ...
    def add_reshape(self, operand: int, shape: Sequence[_Dim]) -> int: ...
    def add_op(
        self,
        name: str,
        op: tuple[str, str, str],
        operands: Sequence[int],
        attributes: Mapping[str, int | Sequence[int]],
        dtype: str,
        shapes: Sequence[Sequence[_Dim]],
    ) -> list[int]: ...
    def add_output(self, value: int) -> int: ...
    def optimize(
        self, backend: Backend, options: Options, title: str | None, cancel: Cancel
    ) -> tuple[str, str]: ...
    def nodes(self) -> list[Node]: ...
    def inputs(self) -> list[int]: ...
    def outputs(self) -> list[int]: ...
    def dtype(self, value: int) -> str: ...
    def shape(self, value: int) -> tuple[_Dim, ...]: ...
    def memory(self, value: int) -> tuple[int, int] | None:
        """The address and the length of a constant's bytes."""
    def copy_data(self, value: int) -> bytearray: ...
