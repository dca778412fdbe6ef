"""Optimising .tflite files: which permutes go, and what the ops and tensors then are."""

import inspect
import json
import re

import numpy as np
import pytest
import tflite_differential
import tflite_files as tfl
from conftest import ROOT
from tflite_files import NCHW, NHWC, Builder, options, schema

RNG = np.random.default_rng(0)
SOURCES = ROOT / "engine" / "formats" / "tflite"
Q = (0.05, 3)


def floats(*shape):
    return RNG.standard_normal(shape, dtype=np.float32)


def int8s(*shape):
    return RNG.integers(-127, 127, shape, np.int8)


@pytest.fixture
def optimise(untwist, tmp_path):
    """Gives the bytes of the result, once it has been compared with the model in LiteRT."""

    def call(model, *words, compare=True):
        source, target = tmp_path / "in.tflite", tmp_path / "out.tflite"
        source.write_bytes(tfl.pack(model))
        untwist("optimize", source, "-o", target, *words)
        if compare:
            tfl.assert_same(source.read_bytes(), target.read_bytes(), tfl.REFERENCE)
        return target.read_bytes()

    return call


def first(content, name):
    """An op, its tensors, and its version."""
    model = tfl.unpack(content)
    graph = model.subgraphs[0]
    op = next(op for op in graph.operators if tfl.op_name(model, op) == name)
    tensors = [graph.tensors[t] for t in (*op.inputs, *op.outputs)]
    return op, tensors, model.operatorCodes[op.opcodeIndex].version


def wrapped(step, shape=(2, 4, 4, 4), dtype=np.float32, quant=None, back=NHWC, **details):
    b = Builder()
    made = step(b, b.transpose(b.input(shape, dtype, quant, **details), NCHW))
    return b.finish(*(b.transpose(y, back) for y in (made if isinstance(made, list) else [made])))


def conv(b, x, weights, bias, quant=None):
    given = options("Conv2D", strideH=1, strideW=1)
    return b.op(
        "CONV_2D",
        [x, weights, bias],
        b.like(x, [*x.shape[:3], weights.shape[0]], quant=quant),
        given,
    )


def shuffled(b, x):
    cut = b.reshape(x, [*x.shape[:3], 2, x.shape[3] // 2])
    return b.reshape(b.transpose(cut, [0, 1, 2, 4, 3]), x.shape)


CROSSED = {
    "ADD": lambda b, x: b.op(
        "ADD",
        [x, b.constant(floats(4, 1, 1))],
        b.like(x),
        options("Add", fusedActivationFunction=1),
    ),
    "GREATER": lambda b, x: b.op("GREATER", [x, b.constant(floats(4, 4))], b.like(x, dtype=bool)),
    "CAST": lambda b, x: b.unary("CAST", x, dtype=np.int32),
    "QUANTIZE": lambda b, x: b.unary("QUANTIZE", x, dtype=np.int8, quant=Q),
    "CONCATENATION": lambda b, x: b.op(
        "CONCATENATION", [x, x], b.like(x, [2, 8, 4, 4]), options("Concatenation", axis=-3)
    ),
    "SPLIT": lambda b, x: b.op(
        "SPLIT", [1, x], [b.like(x, [2, 2, 4, 4]) for _ in "ab"], options("Split", numSplits=2)
    ),
    "SPLIT_V": lambda b, x: b.op(
        "SPLIT_V",
        [x, [-1, 3], 2],
        [b.like(x, [2, 4, n, 4]) for n in (1, 3)],
        options("SplitV", numSplits=2),
    ),
    "SLICE": lambda b, x: b.op("SLICE", [x, [0, 1, 0, 2], [-1, 2, 3, -1]], b.like(x, [2, 2, 3, 2])),
    "STRIDED_SLICE": lambda b, x: b.op(
        "STRIDED_SLICE",
        [x, [0, 0, 1], [0, 0, 9], [1, -1, 2]],
        b.like(x, [2, 4, 2, 4]),
        options("StridedSlice", beginMask=3, endMask=3),
    ),
    "PAD": lambda b, x: b.op("PAD", [x, [[0, 0], [0, 2], [1, 0], [0, 0]]], b.like(x, [2, 6, 5, 4])),
    "MEAN": lambda b, x: b.op(
        "MEAN", [x, [2, -1]], b.like(x, [2, 4, 1, 1]), options("Reducer", keepDims=True)
    ),
    "GATHER": lambda b, x: b.op(
        "GATHER", [x, [3, 0, 1]], b.like(x, [2, 4, 3, 4]), options("Gather", axis=2)
    ),
    "TILE": lambda b, x: b.op("TILE", [x, [1, 2, 1, 3]], b.like(x, [2, 8, 4, 12])),
    "CUMSUM": lambda b, x: b.op("CUMSUM", [x, 2], b.like(x), options("Cumsum", exclusive=True)),
    "REVERSE_V2": lambda b, x: b.op("REVERSE_V2", [x, [1]], b.like(x)),
}


@pytest.mark.parametrize("name", CROSSED)
def test_two_permutes_cancel_through_an_op(optimise, name):
    assert tfl.op_names(optimise(wrapped(CROSSED[name]))) == [name]


RESHAPING = {
    "PACK": (
        lambda b, x: b.op(
            "PACK", [x, x], b.like(x, [2, 2, 4, 4, 4]), options("Pack", valuesCount=2, axis=1)
        ),
        [0, 1, 3, 4, 2],
    ),
    "UNPACK": (
        lambda b, x: b.op(
            "UNPACK", [x], [b.like(x, [4, 4, 4]) for _ in "ab"], options("Unpack", num=2)
        ),
        [1, 2, 0],
    ),
    "ARG_MAX": (
        lambda b, x: b.op(
            "ARG_MAX", [x, 2], b.tensor([2, 4, 4], np.int32), options("ArgMax", outputType=2)
        ),
        [0, 2, 1],
    ),
    "STRIDED_SLICE": (
        lambda b, x: b.op(
            "STRIDED_SLICE",
            [x, [-1], [0], [1]],
            b.like(x, [4, 4, 4]),
            options("StridedSlice", shrinkAxisMask=1),
        ),
        [1, 2, 0],
    ),
    "BROADCAST_TO": (
        lambda b, x: b.op("BROADCAST_TO", [x, [3, *x.shape]], b.like(x, [3, *x.shape])),
        [0, 1, 3, 4, 2],
    ),
}


@pytest.mark.parametrize("name", RESHAPING)
def test_and_through_one_that_changes_the_rank(optimise, name):
    step, back = RESHAPING[name]
    assert tfl.op_names(optimise(wrapped(step, back=back))) == [name]


def test_a_target_that_is_computed_from_the_batch_size_is_seen_through(optimise):
    b = Builder()
    x = b.transpose(b.input([1, 2, 3, 4], dynamic=[0]), NCHW)
    sizes = b.op("SHAPE", [x], b.tensor([4], np.int32), options("Shape", outType=2))
    first_size = options("StridedSlice", shrinkAxisMask=1)
    batch = b.op("STRIDED_SLICE", [sizes, [0], [1], [1]], b.tensor([], np.int32), first_size)
    target = b.op("PACK", [batch, 4, -1], b.tensor([3], np.int32), options("Pack", valuesCount=3))
    model = b.finish(b.transpose(b.op("RESHAPE", [x, target], b.like(x, [1, 4, 6])), [0, 2, 1]))
    result = optimise(model)
    assert tfl.op_names(result) == ["RESHAPE"]
    tfl.assert_same(tfl.pack(model), result, size=3)


def test_an_ellipsis_that_stands_for_no_axis_is_a_wall(optimise):
    def step(b, x):
        given = options("StridedSlice", ellipsisMask=1, endMask=31)
        return b.op("STRIDED_SLICE", [x, [0] * 5, [0] * 5, [1] * 5], b.like(x), given)

    assert optimise(wrapped(step), compare=False) == tfl.pack(wrapped(step))


def test_ethos_backends_keep_an_op_where_vela_takes_it(optimise):
    def mean(b, x):
        return b.op("MEAN", [x, [1]], b.like(x, [1, 1, 4, 4]), options("Reducer", keepDims=True))

    def stepped(b, x):
        lists = [0] * 4, [1, 4, 4, 4], [1, 2, 1, 1]
        return b.op("STRIDED_SLICE", [x, *lists], b.like(x, [1, 2, 4, 4]), options("StridedSlice"))

    for step in (mean, stepped):
        model = wrapped(step, (1, 4, 4, 4), np.int8, Q)
        assert "TRANSPOSE" not in tfl.op_names(optimise(model))
        for chip in ("ethos-u55", "ethos-u85"):
            assert "TRANSPOSE" in tfl.op_names(optimise(model, "-b", chip))


@pytest.mark.parametrize("rank", [2, 6])
@pytest.mark.parametrize("maker", ["RESHAPE", "ADD"])
def test_no_op_writes_over_a_tensor_that_is_still_needed(optimise, maker, rank):
    # Once the permute is a view, LiteRT would run MUL in the memory that COS has yet to read.
    b = Builder()
    tall, wide = [1] * (rank - 2) + [6, 1], [1] * (rank - 1) + [6]
    x = b.unary("NEG", b.input([6] if maker == "RESHAPE" else tall))
    kept = b.op(
        maker, [x, tall if maker == "RESHAPE" else b.constant(floats(*tall))], b.like(x, tall)
    )
    turned = b.transpose(kept, [*range(rank - 2), rank - 1, rank - 2])
    scaled = b.op("MUL", [turned, b.constant(floats(*wide))], b.like(turned))
    result = optimise(b.finish(b.unary("SIN", scaled), b.unary("COS", kept)))
    assert "TRANSPOSE" not in tfl.op_names(result)


def test_softmax_stays_on_the_last_axis(optimise):
    def softmax(order):
        b = Builder()
        x = b.transpose(b.input([3, 3, 3]), order)
        return b.finish(b.transpose(b.unary("SOFTMAX", x, options("Softmax", beta=1.0)), order))

    assert tfl.op_names(optimise(softmax([1, 0, 2]))) == ["SOFTMAX"]
    assert tfl.op_names(optimise(softmax([0, 2, 1]))) == ["TRANSPOSE", "SOFTMAX", "TRANSPOSE"]


@pytest.mark.parametrize(
    ("turned", "flags", "left"),
    [("y", (0, 0), 0), ("y", (0, 1), 0), ("x", (1, 0), 0), ("x", (0, 0), 1), ("result", (0, 1), 0)],
)
def test_a_product_takes_its_right_side_in_either_order(optimise, turned, flags, left):
    b = Builder()
    turn = lambda name, x: b.transpose(x, [0, 2, 1]) if name == turned else x  # noqa: E731
    x, y = (turn(name, b.input([2, 3, 3])) for name in "xy")
    given = options("BatchMatMul", adjX=flags[0], adjY=flags[1])
    result = optimise(b.finish(turn("result", b.op("BATCH_MATMUL", [x, y], b.like(x), given))))
    assert tfl.op_names(result).count("TRANSPOSE") == left
    assert not first(result, "BATCH_MATMUL")[0].builtinOptions.adjX


def test_a_flattening_permute_goes_into_dense_weights(optimise):
    b = Builder()
    x = b.transpose(b.input([1, 2, 3, 4]), NCHW)
    y = b.op(
        "FULLY_CONNECTED",
        [x, b.constant(floats(5, 24)), None],
        b.tensor([1, 5]),
        options("FullyConnected"),
    )
    assert "TRANSPOSE" not in tfl.op_names(optimise(b.finish(y)))


def test_per_channel_scales_follow_their_channels(optimise):
    b, scales = Builder(), np.float32(np.arange(1, 7) / 1000)
    x = b.input([1, 3, 3, 4], np.int8, Q)
    bias = b.constant(RNG.integers(-999, 999, 6, np.int32), (scales * np.float32(Q[0]), 0))
    y = conv(b, x, b.constant(int8s(6, 1, 1, 4), (scales, 0)), bias, Q)
    result = optimise(b.finish(shuffled(b, y)))
    assert tfl.op_names(result) == ["CONV_2D"]
    _, tensors, version = first(result, "CONV_2D")
    assert list(tensors[1].quantization.scale) == list(scales[[0, 3, 1, 4, 2, 5]])
    assert version == 3


@pytest.mark.parametrize("quant", [None, (np.arange(1, 5) / 50, np.arange(4), 1)])
def test_packed_constants_are_permuted_and_stay_packed(optimise, quant):
    data = floats(1, 4, 4, 4).astype(np.float16) if quant is None else int8s(1, 4, 4, 4)

    def step(b, x):
        real = b.unary("DEQUANTIZE", b.constant(data, quant), dtype=np.float32, quant=None)
        return b.op("MUL", [x, real], b.like(x))

    result = optimise(wrapped(step))
    assert tfl.op_names(result) == ["DEQUANTIZE", "MUL"]
    if quant:
        assert first(result, "DEQUANTIZE")[1][0].quantization.quantizedDimension == 3


def test_a_single_scale_loses_an_axis_that_is_gone(optimise):
    b = Builder()
    x = b.input([1, 3, 1], np.int8, (0.5, 0, 2))
    same = b.unary("RELU", b.transpose(b.reshape(b.transpose(x, [2, 0, 1]), [1, 1, 3]), [0, 2, 1]))
    flat = b.op(
        "RESHAPE", [b.constant(int8s(1, 4, 1), (0.5, 0, 2)), [4]], b.tensor([4], np.int8, (0.5, 0))
    )
    y = b.op("ADD", [same, flat], b.tensor([1, 3, 4], np.int8, Q), options("Add"))
    assert tfl.op_names(optimise(b.finish(y))) == ["RELU", "ADD"]


def test_results_that_differ_only_in_scale_stay_apart(optimise):
    twice = lambda b, x: [b.unary("RELU", x, quant=(scale, 0)) for scale in (0.02, 0.07)]  # noqa: E731
    assert tfl.op_names(optimise(wrapped(twice, dtype=np.int8, quant=Q))) == ["RELU", "RELU"]


def test_a_permute_that_changes_the_scale_stays(optimise):
    b = Builder()
    x = b.input([3, 3], np.int8, Q)
    y = b.transpose(b.op("TRANSPOSE", [x, [1, 0]], b.like(x, quant=(0.5, 0))), [1, 0])
    model = b.finish(b.unary("DEQUANTIZE", y, dtype=np.float32, quant=None))
    assert optimise(model) == tfl.pack(model)


def test_a_rule_cannot_equate_two_scales(untwist, tmp_path):
    model = wrapped(lambda b, x: b.unary("QUANTIZE", x, quant=(0.5, 0)), dtype=np.int8, quant=Q)
    (tmp_path / "m.tflite").write_bytes(tfl.pack(model))
    (tmp_path / "r.rules").write_text("rule idle: (?f:tflite::QUANTIZE ?x) => ?x")
    words = "optimize", "m.tflite", "-o", "out.tflite", "--extra-rules", "r.rules"
    assert "quantised otherwise" in untwist(*words, code=3, cwd=tmp_path).stderr


@pytest.mark.parametrize("dynamic", [[0], [0, 1, 2]])
def test_dynamic_sizes_stay_dynamic(optimise, dynamic):
    model = wrapped(lambda b, x: b.unary("TANH", b.unary("RELU", x)), (1, 1, 1, 3), dynamic=dynamic)
    result = optimise(model)
    assert tfl.op_names(result) == ["RELU", "TANH"]
    signature = [-1 if k in dynamic else n for k, n in enumerate((1, 1, 1, 3))]
    assert list(first(result, "RELU")[1][1].shapeSignature) == signature
    tfl.assert_same(tfl.pack(model), result, size=5)


@pytest.mark.parametrize(
    ("dtype", "version", "release"), [(np.float32, 4, b"2.3.0"), (np.int16, 5, b"2.4.0")]
)
def test_a_new_rank_raises_the_version_and_the_release(optimise, dtype, version, release):
    b = Builder()
    b.metadata("min_runtime_version", b"1.14.0".ljust(16, b"\0"))
    x = b.transpose(b.input([2, 3, 20, 7], dtype), [1, 0, 2, 3])
    x = b.transpose(b.reshape(x, [6, 4, 5, 7]), [2, 0, 3, 1])
    result = optimise(b.finish(x))
    assert tfl.op_names(result).count("TRANSPOSE") == 1
    assert first(result, "TRANSPOSE")[2] == version
    model = tfl.unpack(result)
    assert bytes(model.buffers[model.metadata[0].buffer].data) == release.ljust(16, b"\0")


@pytest.mark.parametrize("quant", [Q, (np.arange(1, 4) / 50, 0, 1)])
def test_boundaries_can_be_redeclared(optimise, untwist, tmp_path, quant):
    b = Builder()
    x = b.unary("DEQUANTIZE", b.input([1, 3, 4, 5], np.int8, quant), dtype=np.float32, quant=None)
    y = conv(b, b.transpose(x, NHWC), b.constant(floats(2, 1, 1, 3)), b.constant(floats(2)))
    model = b.finish(b.transpose(y, NCHW))
    result = optimise(model, "--input-layout", "nhwc", "--output-layout", "free", compare=False)
    before, after = tfl.load(tfl.pack(model)), tfl.load(result)
    (data,) = tfl.feeds(before)
    got = tfl.run(after, [data.transpose(NHWC).copy()])[0]
    np.testing.assert_allclose(got, tfl.run(before, [data])[0].transpose(NHWC), atol=1e-5)
    assert tfl.interface(before)[1:] == tfl.interface(after)[1:]
    if quant is Q:
        assert tfl.op_names(result) == ["DEQUANTIZE", "CONV_2D"]
    else:
        assert after.get_input_details()[0]["quantization_parameters"]["quantized_dimension"] == 3
    printed = untwist("print", tmp_path / "out.tflite").stdout
    assert 'metadata "untwist.input_layout.x0" "0,2,3,1"' in printed


def test_the_other_commands_take_these_files(untwist, tmp_path):
    b = Builder()
    x = b.transpose(b.unary("RELU", b.transpose(b.input([1, 3, 4, 5]), [0, 1, 3, 2])), [0, 3, 2, 1])
    model = b.finish(conv(b, x, b.constant(floats(2, 1, 1, 3)), b.constant(floats(2))))
    (tmp_path / "m.tflite").write_bytes(tfl.pack(model))
    say = lambda *words, **more: untwist(*words, cwd=tmp_path, **more).stdout  # noqa: E731
    assert re.search(r"f32\[1,4,5,2\] = tflite.CONV_2D\(", say("print", "m.tflite"))
    assert re.search(r"ethos-u55 +2 +1 ", say("compare", "m.tflite"))
    assert re.search(r"1 +gone .* t1", say("explain", "m.tflite"))
    assert "litert: transposes 2 -> 1" in say(
        "sandbox", "m.tflite", input="saturate\nextract -o s.tflite\n"
    )
    tfl.assert_same(tfl.pack(model), (tmp_path / "s.tflite").read_bytes())
    assert "CONV_2D" in say(
        "optimize", "m.tflite", "--why", "--html", "p.html", "--report", "r.json"
    )
    assert "CONV_2D" in (tmp_path / "p.html").read_text()
    assert json.loads((tmp_path / "r.json").read_text())["backend"] == "litert"


def test_converting_is_refused(untwist, tmp_path):
    (tmp_path / "m.tflite").write_bytes(tfl.pack(wrapped(CROSSED["ADD"])))
    (tmp_path / "m.utg").write_text("x: f32[2]\ny = Relu(x)\n")
    for command in ("optimize", "convert"):
        for source, target, converter in [
            ("m.tflite", "out.onnx", "tf2onnx"),
            ("m.utg", "out.tflite", "onnx2tf"),
        ]:
            assert converter in untwist(command, source, "-o", target, code=2, cwd=tmp_path).stderr
    assert not list(tmp_path.glob("out*"))


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_random_graphs(tmp_path, first_seed):
    before, after = sum(
        tflite_differential.check(seed, tmp_path) for seed in range(first_seed, first_seed + 100)
    )
    assert after < before / 2


def strings_of(constant):
    text = re.search(constant + r" =(.*?);", (SOURCES / "schema.cpp").read_text(), re.S)[1]
    return "".join(re.findall(r'"(.*?)"', text)).split()


def fields_of(table):
    """The name of each field, by its slot, and the letters that schema.hpp would give them."""
    count = int(
        re.search(r"StartObject\((\d+)", inspect.getsource(getattr(schema, f"{table}Start")))[1]
    )
    names, letters = {}, ["i"] * count
    for function in (name for name in vars(schema) if re.fullmatch(rf"{table}Add[A-Z]\w*", name)):
        kind, slot = re.search(
            r"Prepend(\w+)Slot\((\d+)", inspect.getsource(getattr(schema, function))
        ).groups()
        field = function.removeprefix(f"{table}Add")
        names[int(slot)] = field.lower()
        if vector := getattr(schema, f"{table}Start{field}Vector", None):
            letters[int(slot)] = "BH I   L"[
                int(re.search(r"StartVector\((\d)", inspect.getsource(vector))[1]) - 1
            ]
        else:
            letters[int(slot)] = (
                "s" if "Offset" in kind else "l" if "64" in kind else "i" if "32" in kind else "b"
            )
    return names, "".join(letters) or "-"


def members(union):
    return [name for name, number in vars(union).items() if name[0] != "_" and number]


def test_the_schemas_facts_are_litert_s():
    assert strings_of("kBuiltinNames") == list(tfl.NAMES.values())
    for constant, union in (
        ("kOptionFields", schema.BuiltinOptions),
        ("kMoreOptionFields", schema.BuiltinOptions2),
    ):
        assert strings_of(constant) == [fields_of(name)[1] for name in members(union)]
    slots = re.findall(
        r"struct (\w+) { enum : int {(.*?)}", (SOURCES / "schema.hpp").read_text(), re.S
    )
    assert len(slots) > 10
    for table, fields in slots:
        for name, slot in re.findall(r"(\w+) = (\d+)", fields):
            assert fields_of(table)[0][int(slot)] == name.replace("_", ""), table


def test_each_builtin_has_its_own_options():
    shared = {
        "Pool2D": "POOL",
        "Reducer": "MEAN|SUM|REDUCE",
        "MaximumMinimum": "IMUM",
        "L2Norm": "L2_NORM",
        "Select": "SELECT$",
    }
    rows = re.findall(
        r'{"(\w+)", Form::\w+, "[^"]*", ([1-9]\d*)', (SOURCES / "builtins.cpp").read_text()
    )
    assert len(rows) > 70
    for name, number in rows:
        kind = members(schema.BuiltinOptions)[int(number) - 1].removesuffix("Options")
        assert kind.upper() == name.replace("_", "") or re.search(shared[kind], name), name


@pytest.mark.parametrize("kernels", [tfl.REFERENCE, tfl.PLAIN])
def test_litert_has_each_version_that_may_be_written(kernels):
    text = (SOURCES / "builtins.cpp").read_text()
    text = text.replace("kNarrowAndWide}", '"i16=3"}').replace("kNarrow}", '"i8=2"}')
    b = Builder()
    model = b.finish(b.input([1]))
    for name, rest in re.findall(r'{"(\w+)", Form(.*?)}', text, re.S):
        code = getattr(schema.BuiltinOperator, name)
        for version in re.findall(r"=(\d+)", rest):
            model.operatorCodes.append(
                schema.OperatorCodeT(min(code, 127), None, int(version), code)
            )
    assert len(model.operatorCodes) > 90
    tfl.load(tfl.pack(model), kernels)


def pixel_shuffle():
    b = Builder()
    cut = b.reshape(b.input((1, 4, 5, 12)), [1, 4, 5, 2, 2, 3])
    return b.finish(b.reshape(b.transpose(cut, [0, 1, 3, 2, 4, 5]), [1, 8, 10, 3]))


def test_no_tensor_is_left_past_the_rank_of_the_gpu(optimise):
    result = tfl.unpack(optimise(pixel_shuffle(), "-b", "litert-gpu"))
    assert max(len(tensor.shape) for tensor in result.subgraphs[0].tensors) == 4


def test_a_native_op_is_written_where_it_is_cheaper(optimise, tmp_path):
    backend = tmp_path / "b.toml"
    native = "[permute.native.depth_to_space]\nprice = 0.5\n"
    backend.write_text(f'format = 1\nextends = "litert-gpu"\n{native}')
    assert tfl.op_names(optimise(pixel_shuffle(), "-b", backend)) == ["DEPTH_TO_SPACE"]


def test_a_permute_past_a_size_limit_is_done_in_slices(optimise, tmp_path):
    backend = tmp_path / "b.toml"
    limit = '[limits.size]\nops = "Transpose"\nmax_elements = 60\n'
    backend.write_text(f'format = 1\nextends = "litert-gpu"\n{limit}')
    b = Builder()
    model = b.finish(b.transpose(b.input((6, 4, 5), np.int8, Q), [0, 2, 1]))
    names = [name for name in tfl.op_names(optimise(model, "-b", backend)) if name != "RESHAPE"]
    assert names == ["SPLIT_V", "TRANSPOSE", "TRANSPOSE", "CONCATENATION"]
