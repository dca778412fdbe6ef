"""Each shipped backend's output, checked from the ONNX file alone.

What the targets demand is restated here, and nothing is read from backends/ or from the report.
"""

import itertools
import math
from collections import Counter

import onnx
import pytest
from backend_models import GAUNTLET, TWO_CONVS, assert_same_values, attribute, ops, save, sizes
from onnx import TensorProto

CONVS = {"Conv", "ConvTranspose"}
PLANAR = CONVS | {"MaxPool", "Resize"}
NORMS = {"BatchNormalization"}
# The ops that must be channels-last, and their highest rank; then the weights' orders.
DEMANDS = {
    "onnx": (set(), 0, None, None),
    "onnx-fewest": (set(), 0, None, None),
    "nhwc": (PLANAR | NORMS, 5, "OHWI", "OHWI"),
    "tosa": (PLANAR, 5, "OHWI", "HWIO"),
    "ethos-u55": (PLANAR, 4, "OHWI", "HWIO"),
    "ethos-u85": (PLANAR, 5, "OHWI", "HWIO"),
    "cortex-m": (CONVS | {"MaxPool"}, 4, "OHWI", "IHWO"),
    "cadence": (set(), 4, "OHWI", "IHWO"),
    "xnnpack": (PLANAR | NORMS | {"ReduceMean"}, 4, "OHWI", "IHWO"),
    "qnn": (PLANAR | NORMS, 5, "HWIO", "HWIO"),
    "litert": (PLANAR, 5, "OHWI", "IHWO"),
    "litert-gpu": (PLANAR, 4, "OHWI", "IHWO"),
}
PERMUTES = {"Transpose", "transpose", "permute_copy", "transpose_copy"}


class Step:
    """A node, or the op that a call stands for, with the shapes that it sees in memory."""

    def __init__(self, node, types, functions):
        self.node = node
        self.op = "Transpose" if node.op_type in PERMUTES else node.op_type
        self.shapes = [sizes(types[name]) for name in node.input if name]
        self.result = sizes(types[node.output[0]])
        self.rank = len(self.shapes[0])
        self.dtype = types[node.input[0]].type.tensor_type.elem_type
        self.undo = {}  # for each operand of a call, the permute that gives the standard order
        if node.domain.startswith("untwist."):
            function = functions[node.op_type]
            (self.op,) = (n.op_type for n in function.node if n.op_type != "Transpose")
            moves = {n.input[0]: attribute(n, "perm") for n in function.node}
            self.undo = {k: moves[name] for k, name in enumerate(function.input) if moves.get(name)}

    def letters(self, operand, standard):
        perm = self.undo.get(operand, range(4))
        return "".join(letter for _, letter in sorted(zip(perm, standard, strict=True)))

    def axes(self, axes):
        perm = self.undo.get(0, range(self.rank))
        return sorted(perm[axis] for axis in axes)

    def stretched(self):
        return [shape for shape in self.shapes if shape != self.result and math.prod(shape) > 1]


def steps(model):
    graph = onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True).graph
    types = {v.name: v for v in (*graph.input, *graph.output, *graph.value_info)}
    for t in graph.initializer:
        types[t.name] = onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims)
    return [Step(node, types, {f.name: f for f in model.functions}) for node in graph.node]


def faults(model, backend):
    """Count the nodes that the target cannot take, by the reason."""
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    arm = backend == "tosa" or backend.startswith("ethos")
    found = Counter()
    for step in steps(model):
        op = step.op
        if op == "Transpose":
            found["rank"] += step.rank > {"cortex-m": 4, "qnn": 5, "litert-gpu": 4}.get(backend, 6)
            found["type"] += arm and step.dtype == TensorProto.INT64
        if op == "Softmax" and backend in ("cortex-m", "xnnpack", "qnn"):
            found["softmax"] += step.axes([attribute(step.node, "axis", -1)]) != [step.rank - 1]
        if op == "ReduceMean" and backend == "xnnpack":
            found["mean"] += step.axes(attribute(step.node, "axes")) != [1, 2]
        if op in ("Add", "Mul") and backend == "cortex-m":
            found["broadcast"] += any(math.prod(shape[:-1]) > 1 for shape in step.stretched())
        if op in ("Add", "Mul") and backend == "ethos-u55":
            found["broadcast"] += len(step.stretched()) > 1
        if op == "ReduceSum" and backend == "ethos-u55":
            (axis,) = step.axes(constants[step.node.input[1]])
            parts = itertools.pairwise([0, axis, axis + 1, step.rank])
            found["sum"] += any(math.prod(step.shapes[0][a:b]) > 65536 for a, b in parts)
    return +found


def optimise(untwist, source, backend):
    target = source.with_name(f"{source.stem}-{backend}.onnx")
    untwist("optimize", source, "-o", target, "--backend", backend)
    return target


@pytest.fixture(scope="module")
def gauntlet(tmp_path_factory):
    return save(tmp_path_factory.mktemp("gauntlet"), GAUNTLET)


@pytest.fixture(scope="module", params=DEMANDS)
def output(request, untwist, gauntlet):
    return request.param, optimise(untwist, gauntlet, request.param)


def test_every_shipped_backend_is_tested(untwist):
    assert [line.split()[0] for line in untwist("backends").stdout.splitlines()] == list(DEMANDS)


def test_the_values_are_the_same(gauntlet, output):
    assert_same_values(onnx.load(gauntlet), onnx.load(output[1]))


def test_ops_and_weights_are_in_the_targets_order(output):
    backend, path = output
    demanded, highest, weights, depthwise = DEMANDS[backend]
    model = onnx.load(path)
    stored = {tensor.name for tensor in model.graph.initializer}
    for step in steps(model):
        assert step.op not in CONVS or step.node.input[1] in stored
        if step.op in demanded and step.rank <= highest:
            assert step.undo[0] == [0, step.rank - 1, *range(1, step.rank - 1)], step.op
        assert not step.undo or step.rank <= highest
        if step.op in CONVS and step.undo and step.rank == 4:
            want = depthwise if attribute(step.node, "group", 1) > 1 else weights
            assert step.letters(1, "OIHW" if step.op == "Conv" else "IOHW") == want
            assert step.node.op_type.startswith(f"{step.op}_rank4_NHWC_{want}")
            assert step.node.domain == "untwist." + backend.replace("-", "_")


def test_no_node_is_made_that_the_target_cannot_take(gauntlet, output):
    backend, path = output
    assert not faults(onnx.load(path), backend) - faults(onnx.load(gauntlet), backend)


@pytest.mark.parametrize(
    "backend, reason", [("ethos-u55", "sum"), ("cortex-m", "softmax"), ("qnn", "softmax")]
)
def test_ignoring_a_limit_would_be_caught(untwist, gauntlet, backend, reason):
    assert reason not in faults(onnx.load(gauntlet), backend)
    assert reason in faults(onnx.load(optimise(untwist, gauntlet, "nhwc")), backend)


def test_a_second_run_adds_no_permute(untwist, output):
    backend, path = output
    once, twice = onnx.load(path), onnx.load(optimise(untwist, path, backend))
    assert Counter(ops(twice)) == Counter(ops(once))


def test_an_output_goes_back_to_portable_onnx(untwist, gauntlet, output):
    back = onnx.load(optimise(untwist, output[1], "onnx-fewest"))
    assert not back.functions
    assert [opset.domain for opset in back.opset_import] == [""]
    direct = onnx.load(optimise(untwist, gauntlet, "onnx-fewest"))
    assert ops(back).count("Transpose") == ops(direct).count("Transpose")
    assert_same_values(onnx.load(gauntlet), back)


def test_weights_that_the_input_reshapes_are_still_stored_in_the_targets_order(untwist, tmp_path):
    text = """g (float[1,3,4,4] x) => (float[1,2,3,3] y) <int64[4] shape = {2,3,2,2}> {
      w = Reshape (flat_24, shape)
      y = Conv (x, w)
    }"""
    source = save(tmp_path, text)
    model = onnx.load(optimise(untwist, source, "nhwc"))
    assert ops(model) == ["Transpose", "Conv_rank4_NHWC_OHWI", "Transpose"]
    assert_same_values(onnx.load(source), model)


def test_two_backends_extract_different_graphs(untwist, tmp_path):
    text = """g (float[2,3,4] x) => (float[2,3,4] y) {
      a = Transpose <perm = [0,2,1]> (x)
      b = Softmax <axis = -1> (a)
      y = Transpose <perm = [0,2,1]> (b)
    }"""
    source = save(tmp_path, text)
    assert ops(onnx.load(optimise(untwist, source, "tosa"))) == ["Softmax"]
    assert ops(onnx.load(optimise(untwist, source, "qnn"))) == ops(onnx.load(source))


@pytest.mark.parametrize("axis, channels_last", [(1, False), (2, True), (-1, True)])
def test_xnnpack_takes_a_spatial_maximum_as_a_pool(untwist, tmp_path, axis, channels_last):
    text = f"g (float[2,3,3,3] x) => (float[?,?,?,?] y) {{ y = ReduceMax <axes = [{axis}]> (x) }}"
    source = save(tmp_path, text)
    model = onnx.load(optimise(untwist, source, "xnnpack"))
    assert ("ReduceMax_rank4_NHWC" in ops(model)) == channels_last
    assert_same_values(onnx.load(source), model)


def test_cadence_changes_layout_only_where_it_pays(untwist, tmp_path):
    def calls(length):
        convs = "".join(f"v{k + 1} = Conv (v{k}, w_4x4x1x1) " for k in range(length))
        text = f"g (float[1,4,5,6] v0) => (float[1,4,5,6] v{length}) {{ {convs} }}"
        model = onnx.load(optimise(untwist, save(tmp_path, text), "cadence"))
        return sum(bool(step.undo) for step in steps(model))

    assert (calls(1), calls(3)) == (0, 3)


def test_compare_has_a_row_for_each_backend(untwist, tmp_path):
    source = save(tmp_path, TWO_CONVS)
    rows = {
        line.split()[0]: line.split() for line in untwist("compare", source).stdout.splitlines()
    }
    assert list(rows) == ["backend", *DEMANDS]
    assert rows["onnx"][1:3] == ["0", "0"]
    assert rows["nhwc"][1:3] == ["4", "2"]
    assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]


def test_compare_goes_on_past_a_backend_that_refuses(untwist, tmp_path):
    flat = tmp_path / "flat.toml"
    flat.write_text('format = 1\n[limits.rank]\nops = "*"\nmax_rank = 3')
    done = untwist("compare", save(tmp_path, TWO_CONVS), "-b", flat, "-b", "nhwc", code=1)
    _, refused, row = done.stdout.splitlines()
    assert refused.startswith("flat") and "limit 'rank'" in refused
    assert row.split()[:3] == ["nhwc", "4", "2"]


@pytest.mark.parametrize("backend", ["nhwc", "cortex-m", "qnn"])
def test_inlined_calls_are_standard_ops(untwist, tmp_path, backend):
    source, inlined = save(tmp_path, TWO_CONVS), tmp_path / "inlined.onnx"
    untwist("optimize", source, "-o", inlined, "-b", backend, "--inline-calls")
    model = onnx.load(inlined)
    assert not model.functions and [each.domain for each in model.opset_import] == [""]
    assert_same_values(onnx.load(source), model)
    producers = {node.output[0]: node for node in model.graph.node}
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    assert len(convs) == 2
    for conv in convs:
        (after,) = (node for node in model.graph.node if conv.output[0] in node.input)
        assert attribute(producers[conv.input[0]], "perm") == [0, 3, 1, 2]
        assert attribute(after, "perm") == [0, 2, 3, 1]


def test_calls_have_one_form(untwist, tmp_path):
    both = "--inline-calls", "--plain-domain", "com.acme"
    assert "both" in untwist("optimize", save(tmp_path, TWO_CONVS), *both, code=2).stderr
