"""Generated .tflite files of any size, with the same structure as the scaling suite's graphs."""

import struct
from collections.abc import Callable, Sequence

import flatbuffers

Shape = tuple[int, ...]
FIRST: Shape = (2, 3, 5, 7)
LAST: Shape = (2, 5, 7, 3)
# From the schema: builtin operators, and their options' places in the union.
ADD, CONCATENATION, CONV_2D, RELU, TANH, TRANSPOSE, NEG, LEAKY_RELU = 0, 2, 3, 19, 28, 39, 59, 98
OPTIONS = {CONV_2D: 1, CONCATENATION: 10, ADD: 11, LEAKY_RELU: 75}
FLOAT32, INT32 = 0, 2


class File:
    """One subgraph, whose input is tensor 0 and whose output is its last tensor."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.buffers = [self.table()]
        self.tensors: list[int] = []
        self.operators: list[int] = []
        self.codes: dict[int, int] = {}
        self.shapes: dict[Shape, int] = {}
        self.tensor(LAST)
        self.to_first = self.constant((4,), INT32, struct.pack("<4i", 0, 3, 1, 2))
        self.to_last = self.constant((4,), INT32, struct.pack("<4i", 0, 2, 3, 1))

    def table(self, *fields: tuple[str, int, float]) -> int:
        """Each field is its type, as the builder names it, its slot and its value."""
        self.builder.StartObject(max((slot + 1 for _, slot, _ in fields), default=0))
        for kind, slot, value in fields:
            getattr(self.builder, f"Prepend{kind}Slot")(slot, value, 0)
        return int(self.builder.EndObject())

    def vector(self, items: Sequence[int], kind: str = "Int32") -> int:
        self.builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            getattr(self.builder, f"Prepend{kind}")(item)
        return int(self.builder.EndVector())

    def tensor(self, shape: Shape, dtype: int = FLOAT32, buffer: int = 0) -> int:
        if shape not in self.shapes:
            self.shapes[shape] = self.vector(shape)
        fields = ("UOffsetTRelative", 0, self.shapes[shape]), ("Int8", 1, dtype)
        self.tensors.append(self.table(*fields, ("Uint32", 2, buffer)))
        return len(self.tensors) - 1

    def constant(self, shape: Shape, dtype: int, data: bytes) -> int:
        self.builder.Prep(16, len(data))
        self.buffers.append(
            self.table(("UOffsetTRelative", 0, self.builder.CreateByteVector(data)))
        )
        return self.tensor(shape, dtype, len(self.buffers) - 1)

    def floats(self, shape: Shape, count: int) -> int:
        return self.constant(shape, FLOAT32, struct.pack(f"<{count}f", *range(count)))

    def op(
        self, code: int, inputs: list[int], shape: Shape, *options: tuple[str, int, float]
    ) -> int:
        result = self.tensor(shape)
        fields = [
            ("Uint32", 0, self.codes.setdefault(code, len(self.codes))),
            ("UOffsetTRelative", 1, self.vector(inputs)),
            ("UOffsetTRelative", 2, self.vector([result])),
        ]
        if code in OPTIONS:
            fields += [("Uint8", 3, OPTIONS[code]), ("UOffsetTRelative", 4, self.table(*options))]
        self.operators.append(self.table(*fields))
        return result

    def finish(self) -> bytes:
        def tables(slot: int, offsets: list[int]) -> tuple[str, int, int]:
            return "UOffsetTRelative", slot, self.vector(offsets, "UOffsetTRelative")

        graph = self.table(
            tables(0, self.tensors),
            ("UOffsetTRelative", 1, self.vector([0])),
            ("UOffsetTRelative", 2, self.vector([len(self.tensors) - 1])),
            tables(3, self.operators),
        )
        codes = [self.table(("Int8", 0, code), ("Int32", 3, code)) for code in self.codes]
        model = self.table(
            ("Uint32", 0, 3), tables(1, codes), tables(2, [graph]), tables(4, self.buffers)
        )
        self.builder.Finish(model, b"TFL3")
        return bytes(self.builder.Output())


def chain(nodes: int) -> bytes:
    file = File()
    bias = file.floats((3, 1, 1), 3)
    value = file.op(TRANSPOSE, [0, file.to_first], FIRST)
    for k in range(nodes - 2):
        code = (ADD, TANH, NEG)[k % 3]
        value = file.op(code, [value, bias] if code == ADD else [value], FIRST)
    file.op(TRANSPOSE, [value, file.to_last], LAST)
    return file.finish()


def fan_out(nodes: int) -> bytes:
    file = File()
    shared = file.op(TRANSPOSE, [0, file.to_first], FIRST)
    parts = []
    for k in range(nodes // 2):
        value = file.op(LEAKY_RELU, [shared], FIRST, ("Float32", 0, k + 0.5))
        parts.append(file.op(TRANSPOSE, [value, file.to_last], LAST))
    file.op(CONCATENATION, parts, (2 * len(parts), 5, 7, 3))
    return file.finish()


def dense_skips(nodes: int) -> bytes:
    """Here the convolutions are channels-last, and the ops between them channels-first."""
    file = File()
    weights, bias = file.floats((3, 1, 1, 24), 72), file.floats((3,), 3)
    layers = [file.op(TRANSPOSE, [0, file.to_first], FIRST)] * 8
    for _ in range(nodes // 5):
        value = file.op(CONCATENATION, layers[-8:], (2, 24, 5, 7), ("Int32", 0, 1))
        value = file.op(TRANSPOSE, [value, file.to_last], (2, 5, 7, 24))
        value = file.op(CONV_2D, [value, weights, bias], LAST, ("Int32", 1, 1), ("Int32", 2, 1))
        layers.append(file.op(RELU, [file.op(TRANSPOSE, [value, file.to_first], FIRST)], FIRST))
    file.op(TRANSPOSE, [layers[-1], file.to_last], LAST)
    return file.finish()


GRAPHS: dict[str, Callable[[int], bytes]] = {
    "chain.tflite": chain,
    "fan-out.tflite": fan_out,
    "dense-skips.tflite": dense_skips,
}
