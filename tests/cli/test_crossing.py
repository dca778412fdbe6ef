"""A permute crosses each op that the table describes, at each of its rows."""

import numpy as np
import onnx
import pytest
from runners import RUNNERS, table_rows

TURN = [2, 0, 3, 1]
LEADING = [1, 0, 2, 3]
ROWS = [2, 0, 1, 3]
SPATIAL = [0, 1, 3, 2]

# Every size is 4, so that only the values show a wrong order. x and y are floats; the rest are
# made from them.
PRELUDE = """
opset {opset}; opset com.microsoft 1
s: f32[4,4,4,4]; t: f32[4,4,4,4]
x = Transpose(s, perm={perm}); y = Transpose(t, perm={perm})
"""
WORDS = {
    "BOOLS": "Greater(x, y)",
    "BYTES": "Cast(Mul(Abs(x), 20.0), to=u8)",
    "PLACES": "Cast(Mul(Sigmoid(y), 3.9), to=i64)",
    "TEXT": "Cast(Cast(Mul(x, 3.0), to=i32), to=string)",
    "SCALE": "0.5, u8[] [3]",
    "SCALES": "[0.1, 0.2, 0.3, 0.4], u8[4] [1, 2, 3, 4]",
    "VECTOR": "f32[4] random(1, 0.5, 2)",
}


def each(names, opset, call, perm=TURN, back=None):
    """`back` is the permutation that should cancel `perm` after the op: by default its inverse."""
    return [
        pytest.param(name, opset, call.replace("OP", name), perm, back, id=f"{name}@{opset}")
        for name in names.split()
    ]


UNARY = """Abs Ceil Exp Floor Log Neg Reciprocal Sqrt Sign Round Erf Shrink Sin Cos Tan Asin Acos
Atan Sinh Cosh Tanh Asinh Acosh Atanh Relu LeakyRelu ThresholdedRelu Elu Celu Selu Gelu Mish
Sigmoid HardSigmoid HardSwish Softplus Softsign IsInf IsNaN Identity Dropout"""
REDUCTIONS = """ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1 ReduceL2 ReduceLogSum
ReduceLogSumExp ReduceSumSquare"""
COMPARISONS = "Equal Greater Less GreaterOrEqual LessOrEqual"
# ONNX Runtime has only a schema for it, so no values are compared.
WITHOUT_KERNEL = {"com.microsoft.QLinearReduceMean"}
SOFTMAX = "SCALE, 0.00390625, u8[] [0]"

EXAMPLES = [
    *each(UNARY, 20, "OP(x)"),
    *each("Swish", 24, "OP(x)"),
    *each("Expm1 Log1p", 29, "OP(x)"),
    *each("SwiGLU GeGLU", 29, "OP(x, y)"),
    *each(f"Add Sub Mul Div Pow PRelu Max Min {COMPARISONS}", 18, "OP(x, VECTOR)"),
    *each("Mean Sum", 18, "OP(x, y, f32[4,1,4] random)"),
    *each("Mod", 18, "OP(x, y, fmod=1)"),
    *each("Not", 18, "OP(BOOLS)"),
    *each("And Or Xor", 18, "OP(BOOLS, [true, false, true, true])"),
    *each("Where", 18, "OP(BOOLS, VECTOR, y)"),
    *each("BitwiseNot", 18, "OP(BYTES)"),
    *each("BitwiseAnd BitwiseOr BitwiseXor", 18, "OP(BYTES, u8[4] [1, 2, 3, 4])"),
    *each("BitShift", 18, 'OP(BYTES, u8[4] [0, 1, 2, 3], direction="RIGHT")'),
    *each("StringConcat", 20, "OP(TEXT, TEXT)"),
    *each("RegexFullMatch", 20, 'OP(TEXT, pattern="-.")'),
    *each("Cast BitCast", 26, "OP(x, to=i32)"),
    *each("CastLike", 18, "OP(x, [1, 2])"),
    *each("Dropout", 13, "OP(x, 0.5, false)"),
    *each("Clip", 10, "OP(x, min=0.0)"),
    *each("Clip", 11, "OP(x, _, 0.5)"),
    *each("QuantizeLinear", 10, "OP(x, SCALE)"),
    *each("QuantizeLinear", 13, "OP(x, SCALES)"),
    *each("QuantizeLinear", 21, "OP(x, f32[4,2,4,4] random(1, 0.1, 1), axis=1, block_size=2)"),
    *each("DequantizeLinear", 10, "OP(BYTES, SCALE)"),
    *each("DequantizeLinear", 13, "OP(BYTES, SCALES, axis=-1)"),
    *each(
        "DynamicQuantizeLinear",
        18,
        "q, scale, zero = OP(x); Mul(Cast(Sub(q, zero), to=f32), scale)",
    ),
    # Views, and sizes.
    *each("Reshape", 18, "OP(x, [0, 2, 2, 0, -1])", LEADING, [1, 2, 0, 3, 4]),
    *each("Flatten", 18, "OP(x, axis=2)", [2, 3, 0, 1], [1, 0]),
    *each("Unsqueeze", 12, "OP(x, axes=[1])", back=[2, 4, 0, 1, 3]),
    *each("Unsqueeze", 13, "OP(x, [-1])", back=[1, 3, 0, 4, 2]),
    *each("Squeeze", 12, "OP(ReduceMax(x, axes=[1]), axes=[1])", back=[2, 0, 1]),
    *each("Squeeze", 13, "OP(ReduceMax(x, axes=[1]), [1])", back=[2, 0, 1]),
    *each("Shape Size", 18, "Add(y, Cast(OP(x), to=f32))"),
    # Along some axes.
    *each("Softmax LogSoftmax Hardmax LpNormalization", 18, "OP(x)"),
    *each("MeanVarianceNormalization", 18, "OP(x)"),
    *each("CumSum CumProd", 26, "OP(x, -3, reverse=1)"),
    *each("LogCumSumExp", 29, "OP(x)"),
    *each("Scatter", 10, "OP(x, PLACES, y, axis=1)"),
    *each("ScatterElements", 18, 'OP(x, PLACES, y, reduction="add")'),
    *each("GatherElements", 18, "OP(x, PLACES, axis=-2)"),
    *each("TopK", 9, "top, place = OP(x, k=2); Add(top, Cast(place, to=f32))"),
    *each("TopK", 18, "top, place = OP(x, [2], axis=1); Add(top, Cast(place, to=f32))"),
    *each("Slice", 9, "OP(x, starts=[1, 0], ends=[3, -1])"),
    *each("Slice", 18, "OP(x, [1, 0], [3, -1])"),
    *each("Compress", 18, "OP(x, [true, false, true], axis=2)"),
    *each("CenterCropPad", 18, "OP(x, [2, 7], axes=[0, -1])"),
    *each("ReverseSequence", 18, "OP(x, [1, 2, 3, 4])", SPATIAL),
    *each("Pack", 29, "OP(Cast(BOOLS, to=u8), bits=4)"),
    *each("Unpack", 29, "OP(BYTES, 8, bits=4, axis=1)"),
    *each("Concat", 18, "OP(x, y, f32[4,1,4,4] random, axis=1)"),
    *each("Split", 12, "a, b = OP(x, split=[1, 3]); Sub(a, b)"),
    *each("Split", 18, "a, b = OP(x, axis=-1, num_outputs=2); Sub(a, b)"),
    *each("Pad", 10, "OP(x, pads=[0, 1, 2, 3, 1, 0, 0, 2])"),
    *each("Pad", 11, 'OP(x, [0, 1, 2, 3, 1, 0, 0, 2], mode="edge")'),
    *each("Pad", 18, "OP(x, [0, 1, 2, 3], 0.5, [-1, 1])"),
    *each("Tile", 18, "OP(x, [1, 2, 3, 1])"),
    *each("Expand", 18, "OP(ReduceMax(x, [2]), [3, 1])"),
    *each("ConstantOfShape", 18, "Add(x, OP(Shape(x), value=f32[1] [2]))"),
    *each("Gather", 18, "OP(x, [2, 0, 1], axis=2)"),
    *each("Gather", 13, "OP(x, 2, axis=1)", back=[2, 0, 1]),
    # Reductions.
    *each(REDUCTIONS, 12, "OP(x, axes=[1], keepdims=0)", back=[2, 0, 1]),
    *each(REDUCTIONS, 18, "OP(x, [-1])"),
    *each("ArgMax ArgMin", 18, "OP(x, axis=1, keepdims=0)", back=[2, 0, 1]),
    *each("GlobalAveragePool GlobalMaxPool", 18, "OP(x)"),
    # Every axis from one on.
    *each("Softmax LogSoftmax", 12, "OP(x, axis=2)", [1, 0, 3, 2]),
    *each("Hardmax", 12, "OP(x, axis=2)", LEADING),
    *each("LayerNormalization RMSNormalization", 23, "OP(x, f32[4,4] random, axis=2)", SPATIAL),
    *each("LayerNormalization SimplifiedLayerNormalization", 17, "OP(x, VECTOR)", ROWS),
    *each("Trilu", 18, "OP(x, 1)", LEADING),
    # Products.
    *each("MatMul", 18, "OP(x, y)", LEADING),
    *each("MatMul", 17, "OP(x, f32[4,3] random)", ROWS),
    *each("MatMulInteger", 18, "OP(BYTES, u8[4,3] random, u8[] [2])", ROWS),
    *each("MatMulInteger", 17, "OP(BYTES, u8[4,3] random, _, u8[3] [1, 2, 3])", ROWS),
    *each("QLinearMatMul", 18, "OP(BYTES, SCALE, u8[4,3] random, SCALE, SCALE)", ROWS),
    *each("QLinearMatMul", 17, "OP(BYTES, SCALE, u8[4,4] random, SCALES, SCALE)", ROWS),
    *each("Gemm", 18, "OP(Flatten(x, axis=2), f32[16,3] random, 0.5)", [2, 3, 0, 1], [0, 1]),
    *each("Gemm", 29, "OP(Flatten(x, axis=2), f32[16,3] random, 0.5)", [2, 3, 0, 1], [0, 1]),
    *each("Einsum", 18, 'OP(x, y, equation="...ij,...jk->...ik")'),
    # Windows.
    *each("Conv ConvTranspose", 18, "OP(x, f32[4,4,2,3] random, VECTOR, strides=[2, 1])", SPATIAL),
    *each("ConvInteger", 18, "OP(BYTES, u8[3,4,2,3] random, pads=[0, 1, 1, 0])", SPATIAL),
    *each("QLinearConv", 18, "OP(BYTES, SCALE, u8[4,4,1,2] random, SCALE, 2.0, u8[] [0])", SPATIAL),
    *each("AveragePool MaxPool LpPool", 18, "OP(x, kernel_shape=[2, 3])", SPATIAL),
    *each("BatchNormalization", 18, "OP(x, VECTOR, VECTOR, VECTOR, VECTOR)", SPATIAL),
    *each("InstanceNormalization", 18, "OP(x, VECTOR, VECTOR)", SPATIAL),
    # ONNX Runtime's own.
    *each("com.microsoft.Gelu com.microsoft.QuickGelu com.microsoft.FastGelu", 18, "OP(x)"),
    *each("com.microsoft.BiasGelu com.microsoft.FastGelu", 17, "OP(x, VECTOR)", ROWS),
    *each("com.microsoft.QuantizeLinear", 18, "OP(x, SCALES, axis=1)"),
    *each("com.microsoft.DequantizeLinear", 18, "OP(BYTES, SCALES, axis=1)"),
    *each("com.microsoft.QLinearSigmoid", 18, "OP(BYTES, SCALE, 0.004, u8[] [0])"),
    *each("com.microsoft.QLinearLeakyRelu", 18, "OP(BYTES, SCALE, SCALE)"),
    *each("com.microsoft.QLinearAdd", 18, "OP(BYTES, SCALE, u8[4] random, SCALE, SCALE)"),
    *each("com.microsoft.QLinearMul", 18, "OP(BYTES, SCALE, u8[4] random, SCALE, SCALE)"),
    *each("com.microsoft.QLinearConcat", 18, "OP(SCALE, BYTES, SCALE, BYTES, SCALE, axis=1)"),
    *each("com.microsoft.QLinearReduceMean", 18, "OP(BYTES, SCALE, SCALE, axes=[1], keepdims=1)"),
    *each("com.microsoft.QLinearSoftmax", 18, f"OP(BYTES, {SOFTMAX}, axis=1, opset=13)"),
    *each("com.microsoft.QLinearSoftmax", 12, f"OP(BYTES, {SOFTMAX}, axis=2, opset=12)", SPATIAL),
    *each("com.microsoft.DynamicQuantizeMatMul", 18, "OP(x, u8[4,4] random, SCALES)", ROWS),
    *each("com.microsoft.MatMulIntegerToFloat", 18, "OP(BYTES, u8[4,4] random, 0.5, VECTOR)", ROWS),
    *each("com.microsoft.QLinearWhere", 18, "OP(BOOLS, BYTES, SCALE, u8[4] random, SCALE, SCALE)"),
]


def graph_text(opset, call, perm, back):
    for word in sorted(WORDS, key=len, reverse=True):
        call = call.replace(word, WORDS[word])
    *steps, last = call.split("; ")
    back = back or np.argsort(perm).tolist()
    lines = [PRELUDE.format(opset=opset, perm=perm), *steps]
    return "\n".join([*lines, f"z = Transpose({last}, perm={back})", "output z"])


def results(runner, path):
    random = np.random.default_rng(0)
    return runner(path, {name: random.standard_normal([4] * 4, np.float32) for name in "st"})[0]


@pytest.mark.parametrize(("name", "opset", "call", "perm", "back"), EXAMPLES)
def test_the_permutes_cancel(untwist, tmp_path, name, opset, call, perm, back):
    text, before, after = tmp_path / "g.utg", tmp_path / "in.onnx", tmp_path / "out.onnx"
    text.write_text(graph_text(opset, call, perm, back))
    untwist("convert", text, "-o", before)
    untwist("optimize", before, "-o", after, "--backend", "onnx-fewest")
    assert "Transpose" not in [node.op_type for node in onnx.load(after).graph.node]
    for runner in RUNNERS:
        try:
            expected = results(runner, before)
        except Exception:  # It lacks the op or the opset.
            assert runner is not RUNNERS[-1] or name in WITHOUT_KERNEL
            continue
        found = results(runner, after)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)
        break


def test_each_described_row_has_an_example():
    rows = {(row["domain"], row["name"], row["since"]): row for row in table_rows()}
    missing = {key for key, row in rows.items() if row["kind"] not in ("wall", "transpose")}
    missing = {key for key in missing if key[0] != "tflite"}  # test_tflite.py has those.
    for example in EXAMPLES:
        name, opset = example.values[:2]
        domain, _, op = name.rpartition(".")
        missing.discard(max(key for key in rows if key[:2] == (domain, op) and key[2] <= opset))
    assert not missing
