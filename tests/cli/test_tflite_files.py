"""All in a .tflite file that untwist does not understand survives, and damage is refused."""

import io
import random
import struct
import subprocess
import zipfile

import flatbuffers
import numpy as np
import pytest
import tflite_files as tfl
from conftest import PROGRAM
from onnx_files import capped
from tflite_files import NCHW, NHWC, Builder, options, schema

WEIGHTS = np.random.default_rng(0).standard_normal((4, 8, 8), dtype=np.float32)


@pytest.fixture
def optimise(untwist, tmp_path):
    def call(model, *words, code=0):
        source, target = tmp_path / "in.tflite", tmp_path / "out.tflite"
        source.write_bytes(model if isinstance(model, bytes) else tfl.pack(model))
        done = untwist(
            "optimize", source, "-o", target, *words, code=code, errors="replace", **capped()
        )
        assert target.exists() == (code == 0)
        return done.stderr if code else target.read_bytes()

    return call


def region(b, x):
    """Two permutes that cancel, around weights that have to move."""
    t = b.transpose(x, NCHW)
    return b.transpose(b.op("MUL", [t, b.constant(WEIGHTS)], b.like(t)), NHWC)


def around(wall=lambda b, x: x):
    b = Builder()
    return b.finish(region(b, wall(b, region(b, b.input([1, 8, 8, 4])))))


def plain(thing):
    """A table of the schema as dicts and lists."""
    if isinstance(thing, np.ndarray | list):
        return [plain(each) for each in thing]
    return {k: plain(v) for k, v in vars(thing).items()} if hasattr(thing, "__dict__") else thing


def meaning(content, subgraph, op_index):
    """An operator, with what its numbers refer to in their place."""
    model = tfl.unpack(content)
    graph = model.subgraphs[subgraph]
    op = graph.operators[op_index]

    def tensor(index):
        found = plain(graph.tensors[index])
        found["buffer"] = plain(model.buffers[found["buffer"]].data)
        if details := (found["quantization"] or {}).get("details"):
            details["scales"] = tensor(details["scales"])
        return found

    found = {**plain(op), "opcodeIndex": plain(model.operatorCodes[op.opcodeIndex])}
    for side in ("inputs", "outputs", "intermediates"):
        found[side] = [tensor(index) if index >= 0 else None for index in found[side] or []]
    return found


def custom(b, x):
    y = b.op("acme.Warp", [x, None, b.constant(WEIGHTS)], b.like(x))
    b.graph.operators[-1].customOptions = list(b"\x01settings")
    b.graph.operators[-1].intermediates = [b.tensor([0], np.int16, (0.5, 0)).index]
    return y


def newer_builtin(b, x):
    y = b.unary("SIN", x)
    b.model.operatorCodes[-1].builtinCode, b.model.operatorCodes[-1].deprecatedBuiltinCode = (
        999,
        127,
    )
    return y


def inner_graph(b):
    inner = Builder(b.model)
    inner.finish(region(inner, inner.input([1, 8, 8, 4])))
    return len(b.model.subgraphs) - 1


def composite(b, x):
    given = schema.StableHLOCompositeOptionsT("acme.norm", inner_graph(b), list(b"flex"), 0, 2)
    return b.unary("STABLEHLO_COMPOSITE", x, given)


def branch(b, x):
    given = options("If", thenSubgraphIndex=inner_graph(b), elseSubgraphIndex=inner_graph(b))
    return b.op("IF", [b.constant(np.array([True])), x], b.like(x), given)


def variable(b, x):
    state = b.like(x)
    b.graph.tensors[state.index].isVariable = True
    return b.op("ADD", [x, state], b.like(x), options("Add"))


def sparse(b, x):
    weights = b.constant(np.float32([1, 2]))
    dense = schema.DimensionMetadataT(denseSize=1)
    rows = schema.DimensionMetadataT(
        1, 0, 1, schema.Int32VectorT([0, 2]), 3, schema.Uint8VectorT([0, 3])
    )
    stored = b.graph.tensors[weights.index]
    stored.shape, stored.sparsity = [1, 4], schema.SparsityParametersT([0, 1], None, [dense, rows])
    return b.op("MUL", [x, weights], b.like(x))


def blockwise(b, x):
    weights = b.constant(np.ones([4, 4], np.int8), (1, 0))
    parameters = b.graph.tensors[weights.index].quantization
    scales = b.constant(np.float16([1, 2, 3, 4]))
    parameters.detailsType, parameters.details = (
        2,
        schema.BlockwiseQuantizationT(scales.index, -1, 4),
    )
    return b.op(
        "FULLY_CONNECTED", [x, weights], b.like(x), options("FullyConnected", keepNumDims=True)
    )


@pytest.mark.parametrize(
    "wall", [custom, newer_builtin, composite, branch, variable, sparse, blockwise]
)
def test_what_is_not_understood_survives(optimise, wall):
    original = tfl.pack(around(wall))
    result = optimise(original)
    assert tfl.op_names(result) == ["MUL", tfl.op_names(original)[3], "MUL"]
    assert meaning(result, 0, 1) == meaning(original, 0, 3)
    for subgraph in range(1, len(tfl.unpack(original).subgraphs)):
        for op in range(3):
            assert meaning(result, subgraph, op) == meaning(original, subgraph, op)
    if wall in (branch, variable):
        tfl.assert_same(original, result)


@pytest.mark.parametrize("wall", [custom, newer_builtin, variable])
def test_no_permute_crosses_it(optimise, wall):
    b = Builder()
    model = b.finish(b.transpose(wall(b, b.transpose(b.input([1, 4, 4, 4]), NCHW)), NHWC))
    assert optimise(model) == tfl.pack(model)


def test_a_row_lets_permutes_cross_a_custom_op(optimise, tmp_path):
    (tmp_path / "acme.ops").write_text("version 1\ndomain tflite.custom\nSnake : elementwise\n")
    b = Builder()
    model = b.finish(b.transpose(b.unary("Snake", b.transpose(b.input([1, 2, 3, 4]), NCHW)), NHWC))
    assert tfl.op_names(optimise(model, "--ops", tmp_path / "acme.ops")) == ["Snake"]


def test_resource_variables_are_read_and_written_in_order(optimise):
    def twice(b, x):
        handle = b.op(
            "VAR_HANDLE", [], b.tensor([], np.int32), options("VarHandle", sharedName="v")
        )
        b.graph.tensors[handle.index].type = schema.TensorType.RESOURCE
        reads = []
        for value in (x, b.unary("SIN", x)):
            b.op("ASSIGN_VARIABLE", [handle, value], [])
            reads.append(b.op("READ_VARIABLE", [handle], b.like(x)))
        return b.op("SUB", reads[::-1], b.like(x), options("Sub"))

    model = around(twice)
    result = optimise(model)
    assert "TRANSPOSE" not in tfl.op_names(result)
    tfl.assert_same(tfl.pack(model), result)


class WithNewField:
    """A table with one more field than the schema has: a string."""

    def __init__(self, slot):
        self.slot = slot

    def Pack(self, builder):  # noqa: N802
        text = builder.CreateString("from the future")
        builder.StartObject(self.slot + 1)
        builder.PrependUOffsetTRelativeSlot(self.slot, text, 0)
        return builder.EndObject()


@pytest.mark.parametrize("kind", [schema.BuiltinOptions.AddOptions, 250])
def test_newer_options_survive(optimise, kind):
    model = around(lambda b, x: b.op("ADD", [x, x], b.like(x)))
    op = model.subgraphs[0].operators[3]
    op.builtinOptionsType, op.builtinOptions = kind, WithNewField(9)
    result = optimise(model)
    operators = schema.Model.GetRootAs(result).Subgraphs(0)
    assert operators.OperatorsLength() == 3
    table = operators.Operators(1).BuiltinOptions()
    assert table.String(table.Pos + table.Offset(4 + 2 * 9)) == b"from the future"
    tfl.assert_same(tfl.pack(model), result)
    assert optimise(result) == result


def test_names_and_metadata_survive(optimise):
    model = around()
    model.description = "by hand"
    model.buffers.append(schema.BufferT(data=list(b"labels")))
    model.metadata.append(schema.MetadataT("TFLITE_METADATA", len(model.buffers) - 1))
    model.metadataBuffer = [len(model.buffers) - 1]
    result = tfl.unpack(content := optimise(model))
    tfl.assert_same(tfl.pack(model), content)
    assert (result.description, result.subgraphs[0].name) == (b"by hand", b"main")
    assert [entry.name for entry in result.metadata] == [b"TFLITE_METADATA"]
    assert list(result.metadataBuffer) == [result.metadata[0].buffer]
    assert bytes(result.buffers[result.metadata[0].buffer].data) == b"labels"
    assert len(content) < len(tfl.pack(model)) and len(result.operatorCodes) == 1


@pytest.mark.parametrize("from_file_start", [True, False])
def test_an_appended_archive_survives(optimise, from_file_start):
    model = tfl.pack(around())
    stream = io.BytesIO(model if from_file_start else b"")
    with zipfile.ZipFile(stream, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("vocabulary.txt", "word\n" * 500)
    result = optimise(stream.getvalue() if from_file_start else model + stream.getvalue())
    assert "TRANSPOSE" not in tfl.op_names(result)
    with zipfile.ZipFile(io.BytesIO(result)) as archive:
        assert archive.read("labels.txt") == b"cat\ndog\n"
        assert archive.read("vocabulary.txt") == b"word\n" * 500
    size, place = struct.unpack("<II", result[-10:-2])
    assert (place + size == len(result) - 22) == from_file_start


def outside(model, padding=0):
    """The model's bytes, with its large buffers past the flatbuffer."""
    large = [(buffer, bytes(buffer.data)) for buffer in model.buffers[1:] if len(buffer.data) > 100]
    for buffer, data in large:
        buffer.data, buffer.offset, buffer.size = None, 1, len(data)
    place = start = -(-len(tfl.pack(model)) // 16) * 16 + padding
    for buffer, data in large:
        buffer.offset, place = place, place + len(data)
    return tfl.pack(model), start, b"".join(data for _, data in large)


def test_buffers_past_the_flatbuffer_stay_there(optimise):
    head, start, rest = outside(
        around(lambda b, x: b.op("MUL", [x, b.constant(WEIGHTS.T)], b.like(x)))
    )
    original = head.ljust(start, b"\0") + rest
    result = optimise(original)
    tfl.assert_same(original, result)
    large = [buffer for buffer in tfl.unpack(result).buffers if buffer.size]
    assert len(large) == 3 and all(each.offset % 16 == 0 and each.data is None for each in large)


def test_a_file_may_pass_two_gibibytes(untwist, tmp_path):
    head, start, rest = outside(around(), padding=3 << 30)
    with open(tmp_path / "in.tflite", "wb") as file:
        file.write(head)
        file.seek(start)
        file.write(rest)
    untwist("optimize", tmp_path / "in.tflite", "-o", tmp_path / "out.tflite")
    tfl.assert_same(tfl.pack(around()), (tmp_path / "out.tflite").read_bytes())


def with_memory_plan(model):
    plan = np.int32(
        [1, 0, len(model.subgraphs[0].tensors), *[-1] * len(model.subgraphs[0].tensors)]
    )
    model.buffers.append(schema.BufferT(data=plan.view(np.uint8)))
    model.metadata.append(schema.MetadataT("OfflineMemoryAllocation", len(model.buffers) - 1))


def with_newer_tensor(model):
    model.subgraphs[0].tensors.append(WithNewField(20))


def with_tensor_written_twice(model):
    model.subgraphs[0].operators.append(model.subgraphs[0].operators[1])


@pytest.mark.parametrize("freeze", [with_memory_plan, with_newer_tensor, with_tensor_written_twice])
def test_a_model_that_cannot_be_renumbered_is_left_alone(optimise, untwist, tmp_path, freeze):
    freeze(model := around())
    assert "cannot be changed" in optimise(model, "--input-layout", "0,3,1,2", code=2)
    assert optimise(model) == tfl.pack(model)
    said = untwist("optimize", tmp_path / "in.tflite").stdout
    assert "4 -> 4" in said and "left alone" in said


def test_a_file_with_nothing_to_gain_keeps_its_bytes(optimise):
    b = Builder()
    x = b.reshape(b.reshape(b.input([2, 3, 4]), [6, 4]), [3, 2, 4])
    twins = [b.unary("RELU", x) for _ in "ab"]
    y = b.op("PACK", twins, b.like(x, [2, *x.shape]), options("Pack", valuesCount=2))
    y = b.op(
        "STRIDED_SLICE", [y, [1], [2], [1]], b.like(x), options("StridedSlice", shrinkAxisMask=1)
    )
    y = b.reshape(y, [2, 3, 4])
    b.unary("SIN", y)
    y = b.op(
        "FULLY_CONNECTED",
        [y, b.constant(WEIGHTS[0, :5, :4])],
        b.like(y, [6, 5]),
        options("FullyConnected"),
    )
    model = b.finish(b.transpose(b.unary("SOFTMAX", y, options("Softmax", beta=1.0)), [1, 0]))
    for backend in ("litert", "ethos-u55", "ethos-u85"):
        assert optimise(model, "-b", backend) == tfl.pack(model)


def test_shapes_that_are_out_of_date_are_not_believed(optimise):
    b = Builder()
    x = b.input([2, 3, 4])
    x = b.op("RELU", [x], b.like(x, [1, 3, 4]))
    x = b.unary("SIN", b.transpose(x, [1, 0, 2]))
    model = b.finish(x)
    tfl.assert_same(tfl.pack(model), optimise(model))


DAMAGE = {
    "operator 0: it refers to tensor 99": lambda m, g: setattr(g.operators[0], "inputs", [99, 1]),
    "operator 1: it refers to operator code 7": lambda m, g: setattr(
        g.operators[1], "opcodeIndex", 7
    ),
    "tensor 0: it refers to buffer 50": lambda m, g: setattr(g.tensors[0], "buffer", 50),
    "subgraph 0: it refers to tensor -1": lambda m, g: setattr(g, "outputs", [-1]),
    "signature 0: it refers to subgraph 3": lambda m, g: setattr(
        m.signatureDefs[0], "subgraphIndex", 3
    ),
    "negative": lambda m, g: setattr(g.tensors[0], "shape", [-5]),
    "overflow": lambda m, g: setattr(g.tensors[0], "shape", [2**30] * 3),
    "the limit is 64": lambda m, g: setattr(g.tensors[0], "shape", [1] * 65),
    "it needs 1024 bytes, and its buffer has 8": lambda m, g: setattr(
        m.buffers[2], "data", [0] * 8
    ),
    "the buffer at byte": lambda m, g: m.buffers.append(schema.BufferT(offset=64, size=2**40)),
    "no subgraph": lambda m, g: setattr(m, "subgraphs", []),
    "version 2": lambda m, g: setattr(m, "version", 2),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_refused_with_its_cause(optimise, cause):
    model = around()
    DAMAGE[cause](model, model.subgraphs[0])
    message = optimise(model, code=3)
    assert "in.tflite: " in message and cause in message and message.count("\n") == 1


@pytest.mark.parametrize("kept", [5, 8, 30, 1000, -200, -8])
def test_a_truncated_file_is_refused(optimise, kept):
    assert "truncated" in optimise(tfl.pack(around())[:kept], code=3)


def test_other_content_is_named(optimise):
    assert "empty" in optimise(b"", code=3)
    assert "Git LFS pointer" in optimise(b"version https://git-lfs.github.com/spec/v1\n", code=3)
    assert "identifier" in optimise(b"\x1c\0\0\0XXXX" + bytes(60), code=3)


def test_a_small_file_cannot_unfold_into_a_large_one(optimise):
    builder = flatbuffers.Builder(0)
    shared = schema.TensorT(name="n" * 10_000).Pack(builder)
    same = type("Same", (), {"Pack": lambda *_: shared})()
    builder.Finish(
        schema.ModelT(3, subgraphs=[schema.SubGraphT([same] * 10_000)]).Pack(builder), b"TFL3"
    )
    assert "too often" in optimise(bytes(builder.Output()), code=3)


def test_changed_bytes_are_taken_or_refused(tmp_path):
    original, rng, codes = tfl.pack(around(custom)), random.Random(0), set()
    for _ in range(150):
        content = bytearray(original)
        content[rng.randrange(len(content))] = rng.choice([0, 1, 4, 128, 255])
        (tmp_path / "in.tflite").write_bytes(content)
        words = PROGRAM, "optimize", tmp_path / "in.tflite", "-o", tmp_path / "out.tflite"
        codes.add(subprocess.run(words, capture_output=True, timeout=60).returncode)
    assert codes == {0, 3}
