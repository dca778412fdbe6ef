"""Seeded random ONNX models, full of transposes, with symbolic sizes and quantised ops.

Unlike the generator behind `untwist rules check`, it shares nothing with untwist, and spells its
graphs as exporters and quantisers do. Some of its models cannot run; callers skip those.
"""

import math
import random
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SYMBOLS = ("n", "h", "w")
#: For each element type to quantise to, the first opset that has it.
QUANTISED = {
    TensorProto.UINT8: 10,
    TensorProto.INT8: 10,
    TensorProto.INT16: 21,
    TensorProto.INT4: 21,
    TensorProto.FLOAT8E4M3FN: 19,
}


class Tensor(NamedTuple):
    name: str
    #: Each is a number, or a name for a size that only the run tells.
    dims: tuple

    @property
    def rank(self):
        return len(self.dims)

    def static_axes(self, least=1):
        return [k for k, size in enumerate(self.dims) if isinstance(size, int) and size >= least]


class Unfit(Exception):
    """The op that was drawn does not fit its operand."""


def need(condition):
    if not condition:
        raise Unfit


class Maker:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.pick = self.random.choice
        self.opset = self.pick([11, 13, 13, 14, 17, 18, 19, 21, 21])
        self.sizes = self.pick([[2], [4], [2, 3, 5], [2, 4, 6], [1, 1, 2, 3, 4]])
        self.nodes, self.constants, self.inputs, self.pool = [], [], [], []
        self.count, self.undo = 0, None
        # As a quantiser does it: a pair after every op, with one scale for those that only move.
        self.all_quantised = self.pick([None] * 4 + [TensorProto.UINT8, TensorProto.INT8])
        self.scales = {}

    def chance(self, one_in):
        return self.random.randrange(one_in) == 0

    def fresh(self, stem="t"):
        self.count += 1
        return f"{stem}{self.count}"

    def axis(self, x, among=None):
        axes = range(x.rank) if among is None else among
        need(axes)
        return self.pick(axes)

    def signed(self, x, axis):
        return axis - x.rank if self.chance(3) else axis

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), self.fresh("c")))
        return self.constants[-1].name

    def ints(self, *numbers):
        return self.constant(np.array(numbers, np.int64))

    def floats(self, *dims):
        return self.constant(self.numbers.uniform(-1, 1, dims).astype(np.float32))

    def node(self, op, *inputs, results=1, **attributes):
        names = [self.fresh() for _ in range(results)]
        inputs = [x.name if isinstance(x, Tensor) else x for x in inputs]
        self.nodes.append(helper.make_node(op, inputs, names, self.fresh(op), **attributes))
        return names[0] if results == 1 else names

    def op(self, op, dims, *inputs, **attributes):
        return Tensor(self.node(op, *inputs, **attributes), tuple(dims))

    def with_axes(self, op, since, dims, x, axes, **attributes):
        if self.opset >= since:
            return self.op(op, dims, x, self.ints(*axes), **attributes)
        return self.op(op, dims, x, axes=axes, **attributes)

    def changed(self, x, axis, size):
        """The dims of x with one changed. `size` gets the old one, if that is a number."""
        old = x.dims[axis]
        new = size(old) if isinstance(old, int) else self.fresh("size")
        return (*x.dims[:axis], new, *x.dims[axis + 1 :])

    # Quantisation.

    def parameters(self, kind, dims):
        scale = self.numbers.uniform(0.02, 0.05, dims).astype(np.float32)
        zero = self.numbers.integers(0, 3, dims) + (125 if kind == TensorProto.UINT8 else 0)
        zero = zero * (kind != TensorProto.FLOAT8E4M3FN)
        return self.constant(scale), self.constant(
            np.asarray(zero).astype(helper.tensor_dtype_to_np_dtype(kind))
        )

    def requantise(self, x, kind, parameters, between=None, **attributes):
        q = self.op("QuantizeLinear", x.dims, x, *parameters, **attributes)
        q = between(q) if between else q
        result = self.op("DequantizeLinear", q.dims, q, *parameters, **attributes)
        self.scales[result.name] = (
            parameters if kind == self.all_quantised and not attributes else None
        )
        return result

    def quantise(self, x):
        kind = self.pick([kind for kind, since in QUANTISED.items() if self.opset >= since])
        if self.opset >= 13 and self.chance(3):
            axis = self.axis(x, x.static_axes())
            parameters = self.parameters(kind, (x.dims[axis],))
            return self.requantise(x, kind, parameters, axis=self.signed(x, axis))
        between = self.transpose if self.chance(4) else None
        return self.requantise(x, kind, self.parameters(kind, ()), between)

    def quantise_dynamically(self, x):
        need(x.rank >= 2 and isinstance(x.dims[-1], int))
        q, scale, zero = self.node("DynamicQuantizeLinear", x, results=3)
        width = self.pick(self.sizes)
        weights = self.constant(self.numbers.integers(0, 4, (x.dims[-1], width), np.uint8))
        product = self.node("Cast", self.node("MatMulInteger", q, weights, zero), to=1)
        return self.op("Mul", (*x.dims[:-1], width), product, scale)

    def weights(self, *dims):
        if self.all_quantised or self.chance(8):
            data = self.constant(self.numbers.integers(-30, 30, dims, np.int8))
            each = dims[:1] if self.opset >= 13 and self.chance(2) else ()
            scale = self.constant(self.numbers.uniform(0.01, 0.03, each).astype(np.float32))
            zero = [self.constant(np.zeros(each, np.int8))] * (not self.chance(4))
            return self.node("DequantizeLinear", data, scale, *zero, **{"axis": 0} if each else {})
        if len(dims) > 1 and self.chance(6):
            stored = self.floats(*dims[::-1])
            return self.node("Transpose", self.node(self.pick(["Identity", "Neg", "Tanh"]), stored))
        return self.floats(*dims)

    # Orders and views.

    def transposed(self, x, perm):
        return self.op("Transpose", [x.dims[k] for k in perm], x, perm=perm)

    def transpose(self, x):
        need(x.rank >= 2)
        undoes = self.undo and len(self.undo) == x.rank and not self.chance(3)
        perm = self.undo if undoes else self.random.sample(range(x.rank), x.rank)
        self.undo = None if undoes else np.argsort(perm).tolist()
        return self.transposed(x, perm)

    def size_of(self, x, axis):
        size = self.node("Gather", self.node("Shape", x), self.constant(np.int64(axis)))
        return self.with_axes("Unsqueeze", 13, (), size, [0]).name

    def reshape(self, x):
        """Cuts one axis in two, or merges two."""
        cuttable = [k for k in x.static_axes(4) if x.dims[k] % 2 == 0]
        cuts = cuttable and x.rank < 5 and self.chance(2)
        axis = self.axis(x, cuttable if cuts else range(x.rank - 1))
        end = axis + (1 if cuts else 2)
        old = x.dims[axis:end]
        is_static = all(isinstance(size, int) for size in old)
        new = (2, old[0] // 2) if cuts else (math.prod(old) if is_static else self.fresh("size"),)
        dims = (*x.dims[:axis], *new, *x.dims[end:])
        target = [s if isinstance(s, int) else 0 if k < axis else -1 for k, s in enumerate(dims)]
        if target.count(-1) <= 1 and self.chance(2):
            return self.op("Reshape", dims, x, self.ints(*target))
        middle = (
            self.ints(*new)
            if is_static
            else self.node("Mul", self.size_of(x, axis), self.size_of(x, axis + 1))
        )
        before, after = ([self.size_of(x, k) for k in r] for r in (range(axis), range(end, x.rank)))
        return self.op("Reshape", dims, x, self.node("Concat", *before, middle, *after, axis=0))

    def change_units(self, x):
        units = [k for k, size in enumerate(x.dims) if size == 1]
        if units and self.chance(2):
            k = self.pick(units)
            return self.with_axes("Squeeze", 13, x.dims[:k] + x.dims[k + 1 :], x, [k])
        need(x.rank < 5)
        k = self.random.randint(0, x.rank)
        return self.with_axes("Unsqueeze", 13, (*x.dims[:k], 1, *x.dims[k:]), x, [k])

    def flatten(self, x):
        k = self.axis(x)
        halves = [
            math.prod(half) if all(isinstance(s, int) for s in half) else self.fresh("size")
            for half in (x.dims[:k], x.dims[k:])
        ]
        return self.op("Flatten", halves, x, axis=k)

    # Ops.

    def unary(self, x):
        return self.op(self.pick(["Relu", "Tanh", "Neg", "Abs", "Sigmoid", "Identity"]), x.dims, x)

    def partner(self, x):
        """Another tensor of the shape of x, transposed to it if need be."""
        other = self.pick(
            [y for y in self.pool if sorted(map(str, y.dims)) == sorted(map(str, x.dims))]
        )
        if other.dims == x.dims and not self.chance(4):
            return other
        left, perm = self.random.sample(range(x.rank), x.rank), []
        for size in x.dims:
            perm.append(next(k for k in left if other.dims[k] == size))
            left.remove(perm[-1])
        return self.finish_op(other, self.transposed(other, perm), True) if x.rank else other

    def binary(self, x):
        op = self.pick(["Add", "Mul", "Sub", "Max"])
        if self.chance(2):
            return self.op(op, x.dims, x, self.partner(x))
        dims = [s if isinstance(s, int) and not self.chance(3) else 1 for s in x.dims]
        return self.op(op, x.dims, x, self.weights(*dims[self.random.randint(0, x.rank) :]))

    def along(self, x):
        axis = self.signed(x, self.axis(x))
        if self.chance(3):
            return self.op("CumSum", x.dims, x, self.constant(np.int64(axis)))
        return self.op("Softmax", x.dims, x, axis=axis)

    def layer_norm(self, x):
        need(self.opset >= 17 and x.rank - 1 in x.static_axes(3))
        return self.op("LayerNormalization", x.dims, x, self.floats(x.dims[-1]), epsilon=0.1)

    def reduce(self, x):
        axes = sorted({self.axis(x), self.axis(x)})
        keep = not self.chance(3)
        dims = [1 if k in axes else s for k, s in enumerate(x.dims) if keep or k not in axes]
        op, since = self.pick([("ReduceSum", 13), ("ReduceMean", 18), ("ReduceMax", 18)])
        return self.with_axes(op, since, dims, x, [self.signed(x, k) for k in axes], keepdims=keep)

    def concat(self, x):
        k = self.axis(x)
        dims = self.changed(x, k, lambda size: 2 * size)
        return self.op("Concat", dims, x, self.partner(x), axis=self.signed(x, k))

    def split(self, x):
        k = self.axis(x, [k for k in x.static_axes(2) if x.dims[k] % 2 == 0])
        count = {"num_outputs": 2} if self.opset >= 18 else {}
        halves = self.node("Split", x, results=2, axis=k, **count)
        return self.op("Sub", self.changed(x, k, lambda size: size // 2), *halves)

    def index(self, x):
        k = self.axis(x)
        if self.chance(2):
            bounds = map(self.ints, (0, 2**31 - 1, self.signed(x, k), 2))
            return self.op("Slice", self.changed(x, k, lambda size: (size + 1) // 2), x, *bounds)
        indices = self.pick([np.int64(-1), np.array([0, -1, 0]), np.array([[0], [-1]])])
        need(x.rank + indices.ndim <= 6)
        dims = x.dims[:k] + indices.shape + x.dims[k + 1 :]
        return self.op("Gather", dims, x, self.constant(indices), axis=k)

    def grow(self, x):
        k = self.axis(x)
        if self.chance(2):
            repeats = self.ints(*(2 if axis == k else 1 for axis in range(x.rank)))
            return self.op("Tile", self.changed(x, k, lambda size: 2 * size), x, repeats)
        pads = self.ints(*(int(axis == k) for axis in range(2 * x.rank)))
        mode = self.pick(["constant", "edge"])
        return self.op("Pad", self.changed(x, k, lambda size: size + 1), x, pads, mode=mode)

    def product(self, x):
        need(x.rank >= 2)
        if self.chance(3):
            swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
            other = self.partner(x)
            other = self.finish_op(other, self.transposed(other, swap), True)
            return self.op("MatMul", (*x.dims[:-1], x.dims[-2]), x, other)
        need(isinstance(x.dims[-1], int))
        width = self.pick(self.sizes)
        if x.rank == 2 and self.chance(2):
            operands = x, self.weights(width, x.dims[-1]), self.floats(width)
            return self.op("Gemm", (x.dims[0], width), *operands, transB=1)
        return self.op("MatMul", (*x.dims[:-1], width), x, self.weights(x.dims[-1], width))

    def window(self, x):
        need(3 <= x.rank <= 4 and isinstance(x.dims[1], int))
        spatial, channels = x.rank - 2, x.dims[1]
        kernel = [self.pick([1, 2, 3]) for _ in range(spatial)]
        op = self.pick(["Conv", "Conv", "ConvTranspose", "MaxPool", "AveragePool"])
        options = {"kernel_shape": kernel}
        if op != "ConvTranspose" and self.chance(2):
            options["pads"] = [size // 2 for size in kernel] + [(size - 1) // 2 for size in kernel]
            sizes = x.dims[2:]
        else:
            sizes = [self.fresh("size") for _ in kernel]
            options["strides"] = [self.pick([1, 2]) for _ in kernel]
            options["auto_pad"] = self.pick(["SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"])
            if self.chance(3) and (op != "AveragePool" or self.opset >= 19):
                options["dilations"] = [self.pick([1, 2]) for _ in kernel]
            if op.endswith("Pool") and self.chance(3):
                options["ceil_mode"] = 1
            if op == "ConvTranspose" and self.chance(3):
                options["output_shape"] = [self.pick([2, 3, 4]) for _ in kernel]
        if op.endswith("Pool"):
            return self.op(op, (*x.dims[:2], *sizes), x, **options)
        groups = channels if self.chance(4) else 1
        out = channels if groups > 1 else self.pick(self.sizes)
        first = (out, channels // groups) if op == "Conv" else (channels, out // groups)
        weights = self.weights(*first, *kernel)
        return self.op(op, (x.dims[0], out, *sizes), x, weights, group=groups, **options)

    def image(self, x):
        need(x.rank == 4 and isinstance(x.dims[1], int))
        if self.chance(3):
            return self.op("GlobalAveragePool", (*x.dims[:2], 1, 1), x)
        if self.chance(2):
            statistics = [self.floats(x.dims[1]) for _ in range(3)]
            variance = self.constant(np.ones(x.dims[1], np.float32))
            return self.op("BatchNormalization", x.dims, x, *statistics, variance)
        options = {"mode": self.pick(["nearest", "linear"])}
        lead = [1, 1]
        if self.opset >= 18 and self.chance(2):
            options["axes"], lead = self.pick([[2, 3], [-2, -1]]), []
            if self.chance(2):
                return self.op("Resize", (*x.dims[:2], 3, 4), x, "", "", self.ints(3, 4), **options)
        region = self.floats(0) if self.opset < 13 else ""
        scales = self.constant(np.array([*lead, 1, 2], np.float32))
        return self.op("Resize", self.changed(x, 3, lambda s: 2 * s), x, region, scales, **options)

    # The whole.

    def finish_op(self, x, result, only_moves):
        if not self.all_quantised or result.name in self.scales:
            return result
        kept = self.scales.get(x.name) if only_moves else None
        return self.requantise(
            result, self.all_quantised, kept or self.parameters(self.all_quantised, ())
        )

    def step(self, x):
        moves = [self.transpose] * 9 + [self.reshape] * 3 + [self.change_units, self.flatten]
        others = [self.unary, self.binary, self.product, self.window] * 2
        others += [self.along, self.layer_norm, self.reduce, self.concat, self.split, self.index]
        others += [self.grow, self.image, self.quantise, self.quantise_dynamically]
        make = self.pick(moves + others)
        result = make(x)
        need(math.prod(size if isinstance(size, int) else 6 for size in result.dims) < 20_000)
        return self.finish_op(x, result, make in moves)

    def model(self):
        dims = [self.pick(self.sizes) for _ in range(self.pick([2, 3, 3, 4, 4, 4]))]
        for symbol in SYMBOLS[: self.pick([0, 0, 1, 2, 3])]:
            dims[self.random.randrange(len(dims))] = symbol
        self.inputs.append(helper.make_tensor_value_info("x", TensorProto.FLOAT, dims))
        given = Tensor("x", tuple(dims))
        self.pool.append(self.finish_op(given, given, False))
        for _ in range(self.random.randint(4, 20)):
            mark = len(self.nodes)
            try:
                self.pool.append(
                    self.step(self.pick(self.pool) if self.chance(6) else self.pool[-1])
                )
            except Unfit:
                del self.nodes[mark:]
        read = {name for node in self.nodes for name in node.input}
        ends = [x for x in self.pool if x.name not in read and x.name != "x"]
        outputs = [helper.make_tensor_value_info(x.name, 1, [None] * x.rank) for x in ends]
        if self.chance(4) or not outputs:
            shape = self.node("Shape", self.pick(self.pool))
            outputs.append(helper.make_tensor_value_info(shape, TensorProto.INT64, [None]))
        read = {name for node in self.nodes for name in node.input}
        constants = [each for each in self.constants if each.name in read]
        graph = helper.make_graph(self.nodes, "random", self.inputs, outputs, constants)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)]
        )


def random_model(seed):
    return Maker(seed).model()


def feeds(model, seed):
    """Data of two sizes and, if any size is symbolic, data that is empty."""
    numbers = np.random.default_rng(seed)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    symbols = sorted({dim.dim_param for dim in dims} - {""})
    choices = [{"n": 2, "h": 5, "w": 4}]
    if symbols:
        choices += [{"n": 1, "h": 3, "w": 3}, {**choices[0], symbols[seed % len(symbols)]: 0}]
    for sizes in choices:
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in dims]
        yield {"x": numbers.uniform(-2, 2, shape).astype(np.float32)}
