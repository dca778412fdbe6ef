"""The families of ops that get costs, and the random models that measure each."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from untwist.calibration._sketch import Shape, Sketch, Tensor

#: Sizes that models often have: a small odd number times a power of two.
_COMMON = sorted({odd << power for odd in (1, 3, 5, 7, 9, 49) for power in range(16)})
_LONGEST = 65_535


class Draw:
    """One random model in the making."""

    def __init__(self, seed: str, dtype: str, *, padded: bool = False) -> None:
        self.random = random.Random(seed)
        self.sketch = Sketch(dtype)
        #: Whether each input passes through an op before it is used.
        self._padded = padded
        #: The shapes of the ops that stand around the one that is measured.
        self.pads: list[Shape] = []
        #: A compiler may give an op that does not broadcast any shape, and it then stores that op's
        #: tensors plainly. So the ops around one that broadcasts must do so too.
        self.pads_broadcast = False
        #: Outputs besides the op's own.
        self.others: list[Tensor] = []

    def size(self, wanted: float) -> int:
        wanted = min(max(wanted, 2), _LONGEST)
        if self.random.random() < 0.25:
            return round(wanted)
        return min(_COMMON[1:], key=lambda size: abs(math.log(size / wanted)) + (size > _LONGEST))

    def between(self, least: float, most: float) -> int:
        return self.size(least * (most / least) ** self.random.random())

    def shape(self, rank: int, most: float = 1e6) -> Shape:
        """Its number of elements is spread evenly over the orders of magnitude."""
        volume = 100 * (most / 100) ** self.random.random() ** 0.8
        shares = [self.random.gammavariate(1.3, 1) for _ in range(rank)]
        sizes = [self.size(volume ** (share / sum(shares))) for share in shares]
        if rank > 2 and self.random.random() < 0.12:
            sizes[self.random.randrange(rank)] = 1
        return tuple(sizes)

    def activation(self, most: float = 5e5) -> Shape:
        return self.shape(self.random.choices([1, 2, 3, 4, 5], [1, 6, 12, 4, 1])[0], most)

    def image(self) -> Shape:
        batch = self.between(2, 16) if self.random.random() < 0.1 else 1
        return (batch, *self.shape(2, 8000 / batch), self.between(2, 256))

    def input(self, shape: Shape) -> Tensor:
        made = self.sketch.input(shape)
        return self.pad(made) if self._padded else made

    def pad(self, x: Tensor) -> Tensor:
        self.pads.append(x.shape)
        other = self.sketch.input(x.shape[-1:]) if self.pads_broadcast else x
        return self.sketch.op("MUL", [x, other], x.shape, options="Mul")[0]


def _with(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _permute(draw: Draw, x: Tensor | None = None) -> list[Tensor]:
    if x is None:
        rank = draw.random.choices([2, 3, 4, 5, 6], [16, 54, 20, 8, 2])[0]
        shape = draw.shape(rank, 1e6 if rank < 4 else 3e5)
        batch = int(rank < 6 and draw.random.random() < 0.3)
        x = draw.input((1,) * batch + shape)
    first = int(x.shape[0] == 1 and len(x.shape) > 2 and draw.random.random() < 0.85)
    order = list(range(len(x.shape)))
    while order == sorted(order):
        order[first:] = draw.random.sample(order[first:], len(order) - first)
    return draw.sketch.op("TRANSPOSE", [x, draw.sketch.numbers(order)], [x.shape[k] for k in order])


def _view(draw: Draw) -> list[Tensor]:
    shape = draw.shape(draw.random.choice([3, 3, 4]))
    axis = draw.random.randrange(len(shape) - 1)
    merged = (*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :])
    start, end = draw.random.sample([shape, merged], 2)
    x = draw.input(start)
    if draw.random.random() < 0.4:
        draw.others.append(draw.pad(x))
    return draw.sketch.op("RESHAPE", [x, draw.sketch.numbers(end)], end)


def _unary(draw: Draw, x: Tensor | None = None) -> list[Tensor]:
    x = x or draw.input(draw.activation())
    if draw.sketch.dtype == np.int32:  # It has no tables. This is what a change of scale does.
        return draw.sketch.op("ADD", [x, draw.sketch.numbers(1)], x.shape, options="Add")
    return draw.sketch.op("TANH", [x], x.shape)


def _binary(name: str, table: str, draw: Draw, x: Tensor | None = None) -> list[Tensor]:
    shape = x.shape if x else draw.activation()
    chance = draw.random.choice([0, 0.4, 0.7])
    other = tuple(1 if draw.random.random() < chance else size for size in shape)
    draw.pads_broadcast = 1 < math.prod(other) < math.prod(shape)
    x = x or draw.input(shape)
    return draw.sketch.op(name, [x, draw.sketch.input(other)], x.shape, options=table)


def _reduce(name: str, draw: Draw) -> list[Tensor]:
    shape = draw.activation(3e5)
    first = draw.random.randrange(len(shape))
    axes = list(range(first, min(len(shape), first + draw.random.choice([1, 1, 1, 2]))))
    result = [1 if axis in axes else size for axis, size in enumerate(shape)]
    operands = [draw.input(shape), draw.sketch.numbers(axes)]
    return draw.sketch.op(name, operands, result, options="Reducer", keepDims=True)


def _softmax(draw: Draw) -> list[Tensor]:
    x = draw.input(draw.activation(2e5))
    return draw.sketch.op("SOFTMAX", [x], x.shape, options="Softmax", beta=1.0)


def _halves(draw: Draw) -> tuple[Shape, int, list[Shape]]:
    """A shape, one of its axes, and the two shapes that a cut along that axis leaves."""
    shape = draw.activation(3e5)
    axis = draw.random.choice([axis for axis, size in enumerate(shape) if size > 1])
    cut = draw.random.choice([shape[axis] // 2, draw.random.randrange(1, shape[axis])])
    return shape, axis, [_with(shape, axis, cut), _with(shape, axis, shape[axis] - cut)]


def _concat(draw: Draw) -> list[Tensor]:
    shape, axis, parts = _halves(draw)
    operands = list(map(draw.input, parts))
    return draw.sketch.op("CONCATENATION", operands, shape, options="Concatenation", axis=axis)


def _split(draw: Draw) -> list[Tensor]:
    shape, axis, parts = _halves(draw)
    lists = map(draw.sketch.numbers, ([part[axis] for part in parts], axis))
    operands = [draw.input(shape), *lists]
    return draw.sketch.op("SPLIT_V", operands, *parts, options="SplitV", numSplits=2)


def _slice(draw: Draw) -> list[Tensor]:
    shape, axis, (part, rest) = _halves(draw)
    begin = _with((0,) * len(shape), axis, draw.random.choice([0, rest[axis]]))
    operands = [draw.input(shape), *map(draw.sketch.numbers, (begin, part))]
    return draw.sketch.op("SLICE", operands, part)


def _pad(draw: Draw) -> list[Tensor]:
    shape = draw.shape(draw.random.choice([2, 3, 3, 4]), 3e5)
    axes = draw.random.sample(range(len(shape)), draw.random.choice([1, 2]))
    pads = [[int(axis in axes)] * 2 for axis in range(len(shape))]
    result = [size + sum(pad) for size, pad in zip(shape, pads, strict=True)]
    return draw.sketch.op("PAD", [draw.input(shape), draw.sketch.numbers(pads)], result)


def _gather(draw: Draw) -> list[Tensor]:
    shape, axis, (part, _) = _halves(draw)
    indices = draw.sketch.numbers(draw.random.sample(range(shape[axis]), part[axis]))
    return draw.sketch.op("GATHER", [draw.input(shape), indices], part, options="Gather", axis=axis)


def _tile(draw: Draw) -> list[Tensor]:
    shape = draw.activation(1e5)
    repeats = _with((1,) * len(shape), draw.random.randrange(len(shape)), draw.between(2, 8))
    operands = [draw.input(shape), draw.sketch.numbers(repeats)]
    return draw.sketch.op("TILE", operands, np.multiply(shape, repeats).tolist())


def _blocks(draw: Draw) -> list[Tensor]:
    block = draw.random.choice([2, 2, 3, 4])
    height, width, depth = draw.shape(3, 5e5 / block**2)
    deep, wide = (1, height, width, depth * block**2), (1, height * block, width * block, depth)
    name, table, start, end = draw.random.choice(
        [
            ("DEPTH_TO_SPACE", "DepthToSpace", deep, wide),
            ("SPACE_TO_DEPTH", "SpaceToDepth", wide, deep),
        ]
    )
    return draw.sketch.op(name, [draw.input(start)], end, options=table, blockSize=block)


def _matmul(draw: Draw) -> list[Tensor]:
    batch = draw.random.choice([(1,), (), (draw.between(2, 32),)])
    rows, depth, columns = (draw.between(2, 200) for _ in range(3))
    flips = draw.random.random() < 0.5
    right = (columns, depth) if flips else (depth, columns)
    operands = [draw.input((*batch, rows, depth)), draw.input((*batch, *right))]
    result = (*batch, rows, columns)
    return draw.sketch.op("BATCH_MATMUL", operands, result, options="BatchMatMul", adjY=flips)


def _dense(draw: Draw, x: Tensor | None = None) -> list[Tensor]:
    x = x or draw.input((*draw.shape(draw.random.choice([1, 2, 3]), 2000), draw.between(4, 512)))
    columns = draw.between(4, min(512, 4 + 3e7 / math.prod(x.shape)))
    operands = [x, draw.sketch.weights((columns, x.shape[-1])), draw.sketch.bias(columns)]
    result = (*x.shape[:-1], columns)
    return draw.sketch.op(
        "FULLY_CONNECTED", operands, result, options="FullyConnected", keepNumDims=True
    )


def _conv(draw: Draw, x: Tensor | None = None) -> list[Tensor]:
    x = x or draw.input(draw.image())
    side, stride = draw.random.choice([(1, 1), (1, 1), (3, 1), (3, 1), (3, 2), (5, 1)])
    channels = draw.between(1, min(128, 2 + 1e8 / side**2 / math.prod(x.shape)))
    weights = draw.sketch.weights((channels, side, side, x.shape[3]))
    result = (x.shape[0], *(-(-size // stride) for size in x.shape[1:3]), channels)
    operands = [x, weights, draw.sketch.bias(channels)]
    return draw.sketch.op(
        "CONV_2D", operands, result, options="Conv2D", strideW=stride, strideH=stride
    )


def _depthwise(draw: Draw) -> list[Tensor]:
    x, side = draw.input(draw.image()), draw.random.choice([3, 3, 5])
    operands = [x, draw.sketch.weights((1, side, side, x.shape[3])), draw.sketch.bias(x.shape[3])]
    fields = {"strideW": 1, "strideH": 1, "depthMultiplier": 1}
    return draw.sketch.op(
        "DEPTHWISE_CONV_2D", operands, x.shape, options="DepthwiseConv2D", **fields
    )


def _pool(draw: Draw) -> list[Tensor]:
    x, side = draw.input(draw.image()), draw.random.choice([2, 3])
    result = (x.shape[0], *(-(-size // 2) for size in x.shape[1:3]), x.shape[3])
    fields = {"strideW": 2, "strideH": 2, "filterWidth": side, "filterHeight": side}
    return draw.sketch.op("MAX_POOL_2D", [x], result, options="Pool2D", **fields)


class Sample(NamedTuple):
    model: bytes
    #: Without the op, and with each op around it twice in a row. None if it stands alone.
    padding: bytes | None
    #: Of the op among the model's.
    place: int


@dataclass(frozen=True)
class Family:
    name: str
    #: What its entry in a backend file is for: names of ops, and kinds of rows.
    ops: str
    kinds: str
    build: Callable[[Draw], list[Tensor]]
    #: The models that measure it at an effort of 1.
    count: int = 300
    #: Whether it is measured between other ops, whose own cost is then taken off. Compilers fold
    #: some ops into their neighbours, and store the tensors between ops in formats of their own.
    is_padded: bool = False
    #: Whether it is measured on each of the target's element types, and not only the first.
    has_widths: bool = False

    def sample(self, seed: int, dtypes: Sequence[str]) -> Sample:
        pick = random.Random(seed)
        dtype = pick.choice(dtypes) if self.has_widths and pick.random() < 0.4 else dtypes[0]
        draw = Draw(f"{self.name} {seed}", dtype, padded=self.is_padded)
        results = self.build(draw)
        place = len(draw.pads)
        if not self.is_padded:
            return Sample(draw.sketch.finish(results), None, place)
        results = list(map(draw.pad, results))
        pairs = Draw("", dtype, padded=True)
        pairs.pads_broadcast = draw.pads_broadcast
        twice = pairs.sketch.finish([pairs.pad(pairs.input(shape)) for shape in draw.pads])
        return Sample(draw.sketch.finish([*results, *draw.others]), twice, place)


#: A node takes the first entry that is for it, so the families that name ops come first.
FAMILIES = [
    Family("permute", "Transpose", "", _permute, 6000, has_widths=True),
    Family("view", "", "view", _view, is_padded=True),
    Family(
        "blocks",
        "DepthToSpace SpaceToDepth tflite::DEPTH_TO_SPACE tflite::SPACE_TO_DEPTH",
        "",
        _blocks,
    ),
    Family(
        "add",
        "Add Sub tflite::ADD tflite::SUB",
        "",
        partial(_binary, "ADD", "Add"),
        1500,
        has_widths=True,
        is_padded=True,
    ),
    Family(
        "multiply",
        "Mul tflite::MUL",
        "",
        partial(_binary, "MUL", "Mul"),
        1500,
        has_widths=True,
        is_padded=True,
    ),
    Family(
        "squared_difference",
        "tflite::SQUARED_DIFFERENCE",
        "",
        partial(_binary, "SQUARED_DIFFERENCE", "SquaredDifference"),
        is_padded=True,
    ),
    Family("elementwise", "", "elementwise", _unary, 500, has_widths=True, is_padded=True),
    Family("mean", "ReduceMean tflite::MEAN", "global_pool", partial(_reduce, "MEAN"), 800),
    Family("sum", "ReduceSum tflite::SUM", "", partial(_reduce, "SUM"), 1600, has_widths=True),
    Family("softmax", "Softmax LogSoftmax tflite::SOFTMAX tflite::LOG_SOFTMAX", "", _softmax),
    Family(
        "slice",
        "Slice tflite::SLICE tflite::STRIDED_SLICE tflite::STEPPED_SLICE tflite::UNPACK",
        "",
        _slice,
        is_padded=True,
    ),
    Family("split", "Split", "split", _split, is_padded=True),
    Family("gather", "Gather", "gather", _gather),
    Family("reduce", "", "reduce", partial(_reduce, "REDUCE_MAX"), 600),
    Family("concat", "", "concat", _concat, is_padded=True),
    Family("pad", "", "pad", _pad, is_padded=True),
    Family("tile", "", "tile expand", _tile, 200),
    Family("dense", "tflite::FULLY_CONNECTED", "gemm", _dense),
    Family("matmul", "", "matmul", _matmul),
    Family("depthwise", "tflite::DEPTHWISE_CONV_2D", "", _depthwise, 150),
    Family("conv", "", "conv conv_transpose", _conv),
    Family("pool", "", "pool", _pool, 100),
]


def chain(seed: int, dtype: str) -> bytes:
    """A model of several ops, which no cost was fitted to."""
    draw = Draw(f"chain {seed}", dtype)
    x = draw.input((1, *draw.shape(2, 2000), draw.between(8, 64)))
    steps: list[Callable[[Draw, Tensor], list[Tensor]]] = [
        _permute,
        _permute,
        _unary,
        _conv,
        _dense,
    ]
    steps += [partial(_binary, "ADD", "Add"), partial(_binary, "MUL", "Mul")]
    for _ in range(draw.random.randint(3, 6)):
        step = draw.random.choice(steps)
        is_image = x.shape[0] == 1 and x.shape[3] <= 512
        (x,) = step(draw, x) if is_image or step not in (_conv, _dense) else _unary(draw, x)
    return draw.sketch.finish([x])
