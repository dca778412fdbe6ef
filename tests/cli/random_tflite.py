"""Seeded random TFLite graphs, full of permutes.

python tests/cli/random_tflite.py FIRST_SEED COUNT FOLDER
"""

import math
import random
import sys
from pathlib import Path

import numpy as np
import tflite_files as tfl
from tflite_files import options

#: The type of the activations, and that of the weights.
MODES = {
    "float": (np.float32, np.float32),
    "int8": (np.int8, np.int8),
    "half weights": (np.float32, np.float16),
    "dynamic range": (np.float32, np.int8),
    "int16": (np.int16, np.int8),
    "uint8": (np.uint8, np.uint8),
}


class Maker(tfl.Builder):
    """Each step takes a tensor and gives one, several, or None if it does not suit that tensor."""

    def __init__(self, seed):
        super().__init__()
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.pick, self.chance = self.random.choice, lambda p: self.random.random() < p
        self.mode = self.random.choices(list(MODES), [7, 7, 1, 1, 1, 1])[0]
        self.dtype, self.weights_dtype = map(np.dtype, MODES[self.mode])
        self.is_float = self.dtype == np.float32
        # Where all sizes are equal, a wrong order still fits.
        self.sizes = self.pick([[2], [4], [1, 2, 3, 4, 6], [2, 3, 4, 5], [1, 4, 6]])

    def make(self):
        shape = [self.pick(self.sizes) for _ in range(self.pick([2, 3, 3, 4, 4, 4, 4, 5]))]
        dynamic = self.random.sample(range(len(shape)), self.pick([0, 0, 0, 0, 1, 2]))
        self.pool = [self.input(shape, self.dtype, self.quant(), dynamic=dynamic)]
        steps = [step for name, step in vars(Maker).items() if name.startswith("step_")]
        steps += [Maker.step_binary, Maker.step_conv, Maker.step_product, Maker.step_shuffle]
        for _ in range(self.random.randint(3, 14)):
            x = self.pool[-1] if self.chance(0.75) else self.pick(self.pool)
            if x.rank > 1 and self.chance(0.55):
                self.pool.append(x := self.transpose(x, self.random.sample(range(x.rank), x.rank)))
            made = self.pick(steps)(self, x) if x.rank else None
            for each in made if isinstance(made, list) else [made] * (made is not None):
                self.pool += [each] * (math.prod(each.shape) <= 4000)
        last = self.pool[-1]
        last = (
            self.transpose(last, self.random.sample(range(last.rank), last.rank))
            if last.rank
            else last
        )
        read = {index for op in self.graph.operators for index in op.inputs}
        others = [
            x for x in self.pool[1:] if x != last and (x.index not in read or self.chance(0.05))
        ]
        return tfl.pack(self.finish(last, *others))

    # Parts.

    def quant(self):
        if self.is_float:
            return None
        scale = self.random.uniform(0.03, 0.09)
        if self.dtype == np.int16:
            return scale / 256, 0
        return scale, self.random.randint(-20, 20) + 128 * (self.dtype == np.uint8)

    def data(self, shape, dtype, quant=None):
        if np.issubdtype(dtype, np.floating):
            return self.constant(self.rng.uniform(-1, 1, shape).astype(dtype))
        most = 127 * (256 if dtype == np.int16 else 1)
        numbers = self.rng.integers(-most, most, shape) + 128 * (dtype == np.uint8)
        return self.constant(np.asarray(numbers).astype(dtype), quant)

    def stored(self, shape, quant=None):
        """A constant of the activations' type, which may be dequantised or permuted on each run."""
        order = self.random.sample(range(len(shape)), len(shape))
        if len(shape) > 1 and self.chance(0.15):
            turned = self.stored([shape[axis] for axis in np.argsort(order)], quant)
            return self.transpose(turned, order)
        if self.weights_dtype == self.dtype or not self.is_float:
            return self.data(shape, self.dtype, quant or self.quant())
        quant = None
        if self.weights_dtype == np.int8:
            count, axis = (shape[order[0]], order[0]) if shape else (1, 0)
            quant = self.rng.uniform(0.004, 0.01, count), self.rng.integers(-5, 5, count), axis
        packed = self.data(shape, self.weights_dtype, quant)
        return self.unary("DEQUANTIZE", packed, dtype=np.float32, quant=None)

    def weights_and_bias(self, x, shape, axis):
        channels = shape[axis]
        if self.mode in ("float", "half weights"):
            return self.stored(shape), self.stored([channels])
        # With float activations, a depthwise kernel takes only per-channel scales.
        per_axis = self.dtype != np.uint8 and (self.chance(0.7) or (self.is_float and axis == 3))
        scales = np.float32(self.rng.uniform(0.001, 0.004, channels if per_axis else 1))
        weights = self.data(
            shape, self.weights_dtype, (scales, 128 * (self.dtype == np.uint8), axis)
        )
        if self.is_float:
            return weights, self.data([channels], self.dtype)
        wide = np.int64 if self.dtype == np.int16 else np.int32
        return weights, self.data([channels], wide, (scales * np.float32(x.quant[0]), 0))

    def static_axis(self, x):
        axes = [k for k in range(x.rank) if k not in x.dynamic]
        return self.pick(axes) if axes else None

    def spelt(self, axis, rank):
        return axis - rank * self.chance(0.3)

    def resized(self, x, axis, size, **changes):
        return self.like(x, [*x.shape[:axis], size, *x.shape[axis + 1 :]], **changes)

    def without(self, x, axes, **changes):
        kept = [k for k in range(x.rank) if k not in axes]
        dynamic = [kept.index(k) for k in x.dynamic if k in kept]
        return self.like(x, [x.shape[k] for k in kept], dynamic=dynamic, **changes)

    def with_axis(self, x, axis, size):
        dynamic = [k + (k >= axis) for k in x.dynamic]
        return self.like(x, [*x.shape[:axis], size, *x.shape[axis:]], dynamic=dynamic)

    def partner(self, x):
        """Another tensor of the same shape, from the pool if a permute of one has it."""
        for other in self.random.sample(self.pool, len(self.pool)):
            order = self.random.sample(range(other.rank), other.rank)
            fits = tuple(other.shape[axis] for axis in order) == x.shape
            if fits and not x.dynamic and not other.dynamic:
                return self.transpose(other, order)
        return x

    def requantised(self, x, quant):
        return x if x.quant == quant else self.unary("QUANTIZE", x, quant=quant)

    def fused(self):
        return self.pick([0, 0, 1, 3])

    # Steps.

    def step_unary(self, x):
        if not self.is_float and self.chance(0.3):
            real = self.unary("DEQUANTIZE", x, dtype=np.float32, quant=None)
            return self.unary("QUANTIZE", real, dtype=x.dtype, quant=self.quant())
        names = ["RELU", "RELU6"] + [
            "TANH",
            "LOGISTIC",
            "ABS",
            "NEG",
            "SIN",
            "HARD_SWISH",
        ] * self.is_float
        if self.chance(0.2):
            return self.unary("LEAKY_RELU", x, options("LeakyRelu", alpha=self.pick([0.1, 0.3])))
        return self.unary(self.pick(names), x, quant=self.quant())

    def step_binary(self, x):
        name = self.pick(["ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"])
        if name in ("PRELU", "SQUARED_DIFFERENCE") and self.mode in ("int16", "uint8"):
            return None
        keeps = name in ("MAXIMUM", "MINIMUM")
        if self.chance(0.5) and name != "PRELU":
            y = self.partner(x)
            y = self.requantised(y, x.quant) if keeps else y
        else:
            sizes = [1 if k in x.dynamic or self.chance(0.4) else n for k, n in enumerate(x.shape)]
            y = self.stored(sizes[self.random.randint(0, x.rank - 1) :], x.quant if keeps else None)
        given = None
        if name in ("ADD", "SUB", "MUL"):
            given = options(name.title(), fusedActivationFunction=self.fused())
            given.potScaleInt16 = False
        operands = [x, y] if name == "PRELU" or self.chance(0.7) else [y, x]
        return self.op(
            name, operands, self.like(x, quant=x.quant if keeps else self.quant()), given
        )

    def step_select(self, x):
        if x.dynamic:
            return None
        mask = self.constant(self.rng.random([self.pick([1, n]) for n in x.shape]) < 0.5)
        return self.op(
            "SELECT_V2", [mask, x, self.requantised(self.partner(x), x.quant)], self.like(x)
        )

    def step_shuffle(self, x):
        """Cuts an axis in two, and may swap the parts and merge them again."""
        axis = self.static_axis(x)
        if axis is None or x.shape[axis] % 2 or x.rank > 4 or len(x.dynamic) > 1:
            return None
        shape = [*x.shape[:axis], 2, x.shape[axis] // 2, *x.shape[axis + 1 :]]
        cut = self.reshape(x, shape, [k + (k > axis) for k in x.dynamic])
        if self.chance(0.3):
            return cut
        order = [*range(axis), axis + 1, axis, *range(axis + 2, cut.rank)]
        return self.reshape(self.transpose(cut, order), x.shape, x.dynamic)

    def step_merge(self, x):
        axis = self.random.randrange(x.rank)
        if axis == 0 or len(x.dynamic) > 1:
            return None
        shape = [*x.shape[: axis - 1], x.shape[axis - 1] * x.shape[axis], *x.shape[axis + 1 :]]
        dynamic = [k - (k >= axis) for k in x.dynamic]
        if not x.dynamic or x.dynamic[0] != 0 or axis == 1:
            return self.reshape(x, shape, dynamic)
        # As Keras does: the batch size is read, and packed with the other sizes.
        sizes = self.op("SHAPE", [x], self.tensor([x.rank], np.int32), options("Shape", outType=2))
        first = options("StridedSlice", shrinkAxisMask=1)
        batch = self.op("STRIDED_SLICE", [sizes, [0], [1], [1]], self.tensor([], np.int32), first)
        packs = options("Pack", valuesCount=len(shape))
        target = self.op("PACK", [batch, *shape[1:]], self.tensor([len(shape)], np.int32), packs)
        return self.op("RESHAPE", [x, target], self.like(x, shape))

    def step_unit_axis(self, x):
        axis = self.static_axis(x)
        if axis is not None and x.shape[axis] == 1:
            return self.op(
                "SQUEEZE", [x], self.without(x, [axis]), options("Squeeze", squeezeDims=[axis])
            )
        axis = self.random.randint(0, x.rank)
        return self.op("EXPAND_DIMS", [x, axis], self.with_axis(x, axis, 1)) if x.rank < 5 else None

    def step_join(self, x):
        parts = [x, self.requantised(self.partner(x), x.quant)]
        parts += [self.stored(x.shape, x.quant)] if not x.dynamic and self.chance(0.3) else []
        if x.rank < 5 and self.chance(0.4):
            axis = self.random.randint(0, x.rank)
            given = options("Pack", valuesCount=len(parts), axis=self.spelt(axis, x.rank + 1))
            return self.op("PACK", parts, self.with_axis(x, axis, len(parts)), given)
        axis = self.random.randrange(x.rank)
        given = options("Concatenation", axis=self.spelt(axis, x.rank))
        return self.op(
            "CONCATENATION", parts, self.resized(x, axis, x.shape[axis] * len(parts)), given
        )

    def step_split(self, x):
        axis = self.static_axis(x)
        if axis is None or (size := x.shape[axis]) == 1:
            return None
        spelt = self.spelt(axis, x.rank)
        if size < 5 and self.chance(0.4):
            parts = [self.without(x, [axis]) for _ in range(size)]
            return self.op("UNPACK", [x], parts, options("Unpack", num=size, axis=spelt))
        if size % 2 == 0 and self.chance(0.5):
            halves = [self.resized(x, axis, size // 2) for _ in range(2)]
            return self.op("SPLIT", [spelt, x], halves, options("Split", numSplits=2))
        parts = [self.resized(x, axis, n) for n in (1, size - 1)]
        sizes = [1, self.pick([-1, size - 1])]
        return self.op("SPLIT_V", [x, sizes, spelt], parts, options("SplitV", numSplits=2))

    def step_slice(self, x):
        begin = [
            self.random.randrange(n) if k not in x.dynamic and self.chance(0.4) else 0
            for k, n in enumerate(x.shape)
        ]
        shape = [
            n - b if k in x.dynamic or self.chance(0.7) else 1
            for k, (n, b) in enumerate(zip(x.shape, begin, strict=True))
        ]
        size = [-1 if k in x.dynamic else n for k, n in enumerate(shape)]
        return self.op("SLICE", [x, begin, size], self.like(x, shape))

    def step_strided_slice(self, x):
        if x.rank > 4:
            return None
        index = []
        for k, n in enumerate(x.shape):
            cuts = [
                slice(None, None, -1),
                slice(None, None, 2),
                -1,
                0,
                slice(-n, n + 3),
                slice(n - 1, None),
            ]
            index.append(slice(None) if k in x.dynamic or self.chance(0.4) else self.pick(cuts))
        if not x.dynamic and x.rank > 1 and self.chance(0.4):
            index = self.pick([[..., index[-1]], [index[0], None, *index[1:]]])
        mask = lambda test: sum(1 << k for k, each in enumerate(index) if test(each))  # noqa: E731
        given = options(
            "StridedSlice",
            beginMask=mask(lambda each: isinstance(each, slice) and each.start is None),
            endMask=mask(lambda each: isinstance(each, slice) and each.stop is None),
            ellipsisMask=mask(lambda each: each is ...),
            newAxisMask=mask(lambda each: each is None),
            shrinkAxisMask=mask(lambda each: isinstance(each, int)),
        )
        cuts = [
            e if isinstance(e, slice) else slice(e, e + 1) if isinstance(e, int) else slice(0)
            for e in index
        ]
        lists = [
            [c.start or 0 for c in cuts],
            [c.stop or 0 for c in cuts],
            [c.step or 1 for c in cuts],
        ]
        dynamic = [k - sum(isinstance(each, int) for each in index[:k]) for k in x.dynamic]
        result = self.like(x, np.empty(x.shape)[tuple(index)].shape, dynamic=dynamic)
        return self.op("STRIDED_SLICE", [x, *lists], result, given)

    def step_pad(self, x):
        pads = [[self.pick([0, 0, 1]), self.pick([0, 0, 1])] for _ in x.shape]
        result = self.like(x, [n + sum(pair) for n, pair in zip(x.shape, pads, strict=True)])
        if self.chance(0.3):
            return self.op("MIRROR_PAD", [x, pads], result, options("MirrorPad", mode=1))
        if self.chance(0.5):
            return self.op("PADV2", [x, pads, self.data([], x.dtype, x.quant)], result)
        return self.op("PAD", [x, pads], result)

    def step_reduce(self, x):
        axes = self.random.sample(range(x.rank), self.random.randint(1, min(2, x.rank)))
        name = self.pick(["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
        if (name, self.mode) == ("SUM", "int16"):
            return None  # LiteRT's reference kernel gets even a sum of one element wrong.
        result = None
        if self.chance(0.5):
            shape = [1 if k in axes else n for k, n in enumerate(x.shape)]
            result = self.like(x, shape, dynamic=[k for k in x.dynamic if k not in axes])
        given = options("Reducer", keepDims=result is not None)
        spelt = [self.spelt(axis, x.rank) for axis in axes]
        return self.op(name, [x, spelt], result or self.without(x, axes), given)

    def step_along(self, x):
        axis = self.random.randrange(x.rank)
        if self.is_float and self.chance(0.3):
            return self.op(
                "CUMSUM", [x, axis], self.like(x), options("Cumsum", reverse=self.chance(0.5))
            )
        if self.chance(0.3):
            return self.op("REVERSE_V2", [x, [axis]], self.like(x))
        quant = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}.get(
            self.mode
        )
        return self.unary("SOFTMAX", x, options("Softmax", beta=self.pick([1.0, 0.5])), quant=quant)

    def step_gather(self, x):
        axis = self.static_axis(x)
        if axis is None:
            return None
        indices = self.rng.integers(0, x.shape[axis], self.pick([[], [3], [2, 2]][: 7 - x.rank]))
        dynamic = [k + (indices.ndim - 1) * (k > axis) for k in x.dynamic]
        result = self.like(
            x, [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]], dynamic=dynamic
        )
        return self.op(
            "GATHER", [x, indices], result, options("Gather", axis=self.spelt(axis, x.rank))
        )

    def step_repeat(self, x):
        if not x.dynamic and self.chance(0.5):
            shape = [2] * (x.rank < 4) + [3 if n == 1 else n for n in x.shape]
            return self.op("BROADCAST_TO", [x, shape], self.like(x, shape))
        repeats = [self.pick([1, 1, 2]) for _ in x.shape]
        return self.op("TILE", [x, repeats], self.like(x, np.multiply(x.shape, repeats)))

    def step_dense(self, x):
        if x.rank - 1 in x.dynamic:
            return None
        units, keeps = self.pick(self.sizes), self.chance(0.6)
        weights, bias = self.weights_and_bias(x, [units, x.shape[-1]], 0)
        rows = [math.prod(x.shape[:-1]), units]
        flat = (
            None if keeps else self.like(x, rows, quant=self.quant(), dynamic=[0] * bool(x.dynamic))
        )
        result = flat or self.resized(x, x.rank - 1, units, quant=self.quant())
        given = options("FullyConnected", keepNumDims=keeps, fusedActivationFunction=self.fused())
        return self.op(
            "FULLY_CONNECTED", [x, weights, bias if self.chance(0.7) else None], result, given
        )

    def step_product(self, x):
        if (
            not 2 <= x.rank <= 5
            or self.mode == "uint8"
            or {x.rank - 1, x.rank - 2} & set(x.dynamic)
        ):
            return None
        adj_x, adj_y = self.chance(0.2), self.chance(0.3)
        rows, inner = x.shape[-2:][:: -1 if adj_x else 1]
        if self.chance(0.6):
            y, columns = self.partner(x), rows
            y = (
                y
                if adj_x != adj_y
                else self.transpose(y, [*range(x.rank - 2), x.rank - 1, x.rank - 2])
            )
        else:
            columns = self.pick(self.sizes)
            y = self.stored([inner, columns][:: -1 if adj_y else 1])
        result = self.like(x, [*x.shape[:-2], rows, columns], quant=self.quant())
        return self.op(
            "BATCH_MATMUL", [x, y], result, options("BatchMatMul", adjX=adj_x, adjY=adj_y)
        )

    def window(self, x):
        """The options of a window, its sizes, and those of the result."""
        kernel, strides = ([self.pick([1, 2, most]) for _ in "hw"] for most in (3, 1))
        fits = all(
            n >= k and a not in x.dynamic
            for a, n, k in zip((1, 2), x.shape[1:], kernel, strict=False)
        )
        padding = self.pick([tfl.SAME, tfl.VALID]) if fits else tfl.SAME
        sizes = [
            -(-(n - (k - 1) * padding) // s)
            for n, k, s in zip(x.shape[1:], kernel, strides, strict=False)
        ]
        return {"padding": padding, "strideH": strides[0], "strideW": strides[1]}, kernel, sizes

    def step_conv(self, x):
        if x.rank != 4 or 3 in x.dynamic:
            return None
        fields, kernel, sizes = self.window(x)
        channels, kind = (
            self.pick(self.sizes),
            self.pick(["Conv2D", "DepthwiseConv2D", "TransposeConv"]),
        )
        if kind == "TransposeConv":
            if x.dynamic or self.mode == "dynamic range":
                return None
            shape = [
                x.shape[0],
                x.shape[1] * fields["strideH"],
                x.shape[2] * fields["strideW"],
                channels,
            ]
            weights, bias = self.weights_and_bias(x, [channels, *kernel, x.shape[3]], 0)
            given = options(kind, **{**fields, "padding": tfl.SAME})
            return self.op(
                "TRANSPOSE_CONV",
                [shape, weights, x, bias],
                self.like(x, shape, quant=self.quant()),
                given,
            )
        fields["fusedActivationFunction"] = self.fused()
        if fields["padding"] == tfl.SAME and fields["strideH"] == fields["strideW"] == 1:
            fields["dilationHFactor"] = self.pick([1, 2])
        if kind == "Conv2D":
            name, stored = "CONV_2D", self.weights_and_bias(x, [channels, *kernel, x.shape[3]], 0)
        else:
            fields["depthMultiplier"] = self.pick([1, 1, 2])
            channels = x.shape[3] * fields["depthMultiplier"]
            name, stored = "DEPTHWISE_CONV_2D", self.weights_and_bias(x, [1, *kernel, channels], 3)
        result = self.like(x, [x.shape[0], *sizes, channels], quant=self.quant())
        return self.op(name, [x, *stored], result, options(kind, **fields))

    def step_pool(self, x):
        if x.rank != 4:
            return None
        fields, kernel, sizes = self.window(x)
        if self.chance(0.6):
            given = options("Pool2D", **fields, filterHeight=kernel[0], filterWidth=kernel[1])
            result = self.like(x, [x.shape[0], *sizes, x.shape[3]])
            return self.op(self.pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"]), [x], result, given)
        sizes = [self.pick(self.sizes) + 1 for _ in "hw"]
        result = self.like(
            x, [x.shape[0], *sizes, x.shape[3]], dynamic=[k for k in x.dynamic if k in (0, 3)]
        )
        name = self.pick(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
        given = options(name.title().replace("_", ""), halfPixelCenters=self.chance(0.5))
        return self.op(name, [x, sizes], result, given)

    def step_wall(self, x):
        if x.rank != 4 or not self.is_float:
            return None
        given = options("LocalResponseNormalization", radius=1, bias=1.0, alpha=0.5, beta=0.5)
        return self.unary("LOCAL_RESPONSE_NORMALIZATION", x, given)


if __name__ == "__main__":
    start, number = map(int, sys.argv[1:3])
    for each in range(start, start + number):
        Path(sys.argv[3], f"{each}.tflite").write_bytes(Maker(each).make())
