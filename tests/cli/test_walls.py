"""Ops that allow only some orders. Each result is run in ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest
from runners import in_onnx_runtime

IN, OUT = "perm=[0,3,1,2]", "perm=[0,2,3,1]"
SWAP = "perm=[0,1,3,2]"
SHUFFLE = "Reshape(Transpose(Reshape({}, [1,2,3,4,5]), perm=[0,2,1,3,4]), [1,6,4,5])"
Q = "f32[] 0.05, u8[] 120"
HEADS = "Transpose(Reshape({}, [2,5,3,4]), perm=[0,2,1,3])"
MERGED = "Reshape(Transpose({}, perm=[0,2,1,3]), [2,5,12])"

# Each has no transpose left.
CROSSED = {
    "a Pad whose amounts are computed": f"""
        x: f32[1,3,4,5]
        p: i64[8]
        output Transpose(Pad(Transpose(x, {IN}), p), {OUT})""",
    "GatherND": """
        x: f32[3,4,5,6]
        g = GatherND(Transpose(x, perm=[1,0,3,2]), i64[2,2] [3,0,1,2])
        output Transpose(g, perm=[0,2,1])""",
    "ScatterND": """
        x: f32[3,4,5]
        u: f32[2,5]
        s = ScatterND(Transpose(x, perm=[1,0,2]), i64[2,2] [3,0,1,2], u)
        output Transpose(s, perm=[1,0,2])""",
    "Resize with its scales swapped": f"""
        x: f32[1,2,3,4]
        output Transpose(Resize(Transpose(x, {SWAP}), _, f32[4] [1,1,2,3]), {SWAP})""",
    "GridSample with a constant grid": f"""
        x: f32[1,2,3,4]
        output Transpose(GridSample(Transpose(x, {SWAP}), f32[1,5,6,2] random), {SWAP})""",
    "GroupNormalization": f"""
        opset 21
        x: f32[1,4,3,5]
        n = GroupNormalization(Transpose(x, {SWAP}), f32[4] random, f32[4] random, num_groups=2)
        output Transpose(n, {SWAP})""",
    "Attention": f"""
        opset 23
        x: f32[2,5,12]
        q = {HEADS.format("x")}
        k = {HEADS.format("Neg(x)")}
        output {MERGED.format("Attention(q, k, q)")}""",
    "RotaryEmbedding": f"""
        opset 23
        x: f32[2,5,12]
        r = RotaryEmbedding({HEADS.format("x")}, f32[2,5,2] random, f32[2,5,2] random)
        output {MERGED.format("r")}""",
    "the positions of a 1x1 convolution": """
        x: f32[1,3,4,6]
        w = Reshape(Transpose(Reshape(x, [1,3,2,2,3,2]), perm=[0,1,2,4,3,5]), [1,3,6,4])
        c = Conv(w, f32[3,3,1,1] random)
        output Reshape(Transpose(Reshape(c, [1,3,2,3,2,2]), perm=[0,1,2,4,3,5]), [1,3,4,6])""",
    "a space-to-depth before a convolution": """
        x: f32[1,3,8,12]
        d = Reshape(Transpose(Reshape(x, [1,3,4,2,6,2]), perm=[0,1,3,5,2,4]), [1,12,4,6])
        output Conv(d, f32[5,12,3,3] random, pads=[1,1,1,1])""",
    "a space-to-batch around a convolution": """
        x: f32[1,3,8,12]
        b = Reshape(Transpose(Reshape(x, [1,3,4,2,6,2]), perm=[3,5,0,1,2,4]), [4,3,4,6])
        c = Conv(b, f32[5,3,3,3] random)
        output Reshape(Transpose(Reshape(c, [2,2,1,5,2,4]), perm=[2,3,4,0,5,1]), [1,5,4,8])""",
    "a constant that is dequantised by channel": f"""
        x: f32[1,3,4,5]
        k = DequantizeLinear(i8[1,5,3,4] random, f32[5] [1,2,3,4,5], axis=1)
        output Transpose(Add(Transpose(x, {IN}), k), {OUT})""",
    "QLinearConcat and QLinearSoftmax": f"""
        x: u8[1,3,4,5]
        t = Transpose(x, {IN})
        c = com.microsoft.QLinearConcat({Q}, t, {Q}, t, f32[] 0.1, u8[] 100, axis=1)
        s = com.microsoft.QLinearSoftmax(c, {Q}, f32[] 0.00390625, u8[] 0, axis=1, opset=13)
        output Transpose(s, {OUT})""",
    "a quantised pool": f"""
        x: u8[1,4,6,5]
        t = Transpose(x, {IN})
        p = com.microsoft.QLinearAveragePool(t, {Q}, {Q}, kernel_shape=[2,3])
        output Transpose(p, {OUT})""",
    "a symbolic size that is split": """
        x: f32[H,6]
        n = Div(Shape(x, end=1), [2])
        w = Transpose(Reshape(x, Concat(n, [2,6], axis=0)), perm=[1,0,2])
        output Reshape(Transpose(Relu(w), perm=[1,0,2]), Shape(x))""",
}

# In each, the transposes that are left.
KEPT = {
    "a Resize that mixes channels": (
        2,
        f"""
        x: f32[1,6,4,5]
        s = {SHUFFLE.format("x")}
        r = Resize(s, _, f32[4] [1,1.1,1,1], mode="linear")
        output Reshape(Transpose(Reshape(r, [1,3,2,4,5]), perm=[0,2,1,3,4]), [1,6,4,5])""",
    ),
    "a group norm's channels": (
        2,
        f"""
        opset 21
        x: f32[1,3,5,4]
        n = GroupNormalization(Transpose(x, {IN}), f32[4] random, f32[4] random, num_groups=2)
        output Transpose(n, {OUT})""",
    ),
}

PIXEL_SHUFFLE = """
    x: f32[1,12,4,5]
    output Reshape(Transpose(Reshape(x, [1,3,2,2,4,5]), perm=[0,1,4,2,5,3]), [1,3,8,10])"""
RANK_4 = '[limits.rank]\nops = "*"\nmax_rank = 4\n'


def feed(model):
    random = np.random.default_rng(0)
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [size.dim_value or 8 for size in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        data = random.uniform(-1, 1, shape) if dtype.kind == "f" else random.integers(0, 3, shape)
        yield value.name, (data * (100 if dtype == np.uint8 else 1)).astype(dtype)


@pytest.fixture
def optimised(untwist, tmp_path):
    """Gives the result with its shapes, and the report, once the values have been compared."""

    def run(text, *words, backend="onnx-fewest", settings=None):
        source, given, result = (tmp_path / name for name in ("g.utg", "in.onnx", "out.onnx"))
        source.write_text("\n".join(line.strip() for line in text.splitlines()))
        untwist("convert", source, "-o", given)
        if settings is not None:
            (tmp_path / "b.toml").write_text(f'format = 1\nextends = "{backend}"\n{settings}')
            backend = tmp_path / "b.toml"
        report = tmp_path / "report.json"
        untwist("optimize", given, "-o", result, "-b", backend, "--report", report, *words)
        inputs = dict(feed(onnx.load(given)))
        for want, got in zip(
            *(in_onnx_runtime(path, inputs) for path in (given, result)), strict=True
        ):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)
        model = onnx.shape_inference.infer_shapes(onnx.load(result), data_prop=True)
        return model, json.loads(report.read_text())

    return run


def ops(model):
    return [node.op_type for node in model.graph.node]


def shapes(model):
    return [
        [size.dim_value or size.dim_param for size in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.value_info, *model.graph.output)
    ]


@pytest.mark.parametrize("name", CROSSED)
def test_a_wall_is_crossed(optimised, name):
    model, report = optimised(CROSSED[name])
    assert report["before"]["transposes"] > 0
    assert "Transpose" not in ops(model)


@pytest.mark.parametrize("name", KEPT)
def test_an_order_that_would_change_the_result_is_not_taken(optimised, name):
    left, text = KEPT[name]
    assert ops(optimised(text)[0]).count("Transpose") == left


@pytest.mark.parametrize("name", ["Attention", "a space-to-depth before a convolution"])
def test_the_default_leaves_forms_that_may_harm_a_runtime(optimised, name):
    _, report = optimised(CROSSED[name], backend="onnx")
    assert report["after"]["transposes"] > 0


@pytest.mark.parametrize("backend", ["onnx-fewest", "nhwc"])
@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER"])
def test_a_convolution_that_pads_itself_is_not_dilated(optimised, backend, padding):
    text = f"""
        x: f32[1,3,8,12]
        b = Reshape(Transpose(Reshape(x, [1,3,4,2,6,2]), perm=[3,5,0,1,2,4]), [4,3,4,6])
        c = Conv(b, f32[5,3,3,3] random, auto_pad="{padding}")
        output Reshape(Transpose(Reshape(c, [2,2,1,5,4,6]), perm=[2,3,4,0,5,1]), [1,5,8,12])"""
    model, _ = optimised(text, backend=backend)
    assert not [a for node in model.graph.node for a in node.attribute if a.name == "dilations"]


@pytest.mark.parametrize(("batch", "left"), [("2", 0), ("n", 2)])
def test_a_batch_that_may_be_empty_does_not_become_part_of_an_image(optimised, batch, left):
    model, _ = optimised(f"""
        x: f32[4,5,{batch}]
        output Transpose(Conv(Transpose(x, perm=[2,0,1]), f32[3,4,1] random), perm=[1,2,0])""")
    assert ops(model).count("Transpose") == left


def test_a_split_size_keeps_its_name_at_the_boundaries(optimised):
    found = shapes(optimised(CROSSED["a symbolic size that is split"])[0])
    assert found[0] == found[-1] == ["H", 6]


def test_a_redeclared_output_keeps_the_names_of_its_sizes(untwist, tmp_path):
    text = "g (float[n,3,h,w] x) => (float[n,3,a,b] y) { y = MaxPool<kernel_shape=[2,2]>(x) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> {text}')
    given, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
    onnx.save(model, given)
    untwist("optimize", given, "-o", result, "--output-layout", "y=0,2,3,1")
    assert shapes(onnx.load(result))[-1] == ["n", "a", "b", 3]


# Legal graphs.


def test_a_permute_past_a_rank_limit_becomes_several(optimised):
    model, report = optimised(PIXEL_SHUFFLE, settings=RANK_4)
    assert max(map(len, shapes(model))) <= 4
    assert report["after"]["on_host"] == 0 < report["before"]["on_host"]


def test_a_permute_past_a_rank_limit_becomes_a_native_op(optimised):
    native = '[permute.native.depth_to_space]\nop = "DepthToSpace"\n'
    assert ops(optimised(PIXEL_SHUFFLE, settings=RANK_4 + native)[0]) == ["DepthToSpace"]


def test_a_permute_past_a_size_limit_is_done_in_slices(optimised):
    limit = '[limits.size]\nops = "Transpose"\nmax_elements = 40\n'
    model, _ = optimised("x: f32[6,4,5]\noutput Transpose(x, perm=[0,2,1])", settings=limit)
    moving = [op for op in ops(model) if op != "Reshape"]
    assert moving == ["Split", "Transpose", "Transpose", "Transpose", "Concat"]


def test_only_the_listed_orders_are_written(optimised):
    orders = [[0, 2, 1], [1, 0, 2]]
    limit = f'[limits.orders]\nops = "Transpose"\norders = {orders}\n'
    model, _ = optimised("x: f32[2,3,4]\noutput Transpose(x, perm=[2,1,0])", settings=limit)
    written = [list(n.attribute[0].ints) for n in model.graph.node if n.op_type == "Transpose"]
    assert written and all(order in orders for order in written)


def test_other_ops_come_down_in_rank_though_that_costs_transposes(optimised):
    text = """
        x: f32[2,5,36]
        t = Transpose(Reshape(x, [2,5,3,3,4]), perm=[2,0,3,1,4])
        q, k, v = Split(Add(t, f32[3,1,3,1,4] random), axis=0, num_outputs=3)
        output Squeeze(q, [0]), Squeeze(k, [0]), Squeeze(v, [0])"""
    model, report = optimised(text, settings=RANK_4 + "hard = false\n")
    assert max(map(len, shapes(model))) <= 4
    assert report["host_nodes"] == []


def test_a_limit_that_cannot_be_met_names_the_node_and_the_tensor(untwist, tmp_path):
    (tmp_path / "g.utg").write_text("x: f32[1,2,4,4,4]\ny = MaxPool(x, kernel_shape=[2,2,2])")
    (tmp_path / "b.toml").write_text("format = 1\n" + RANK_4)
    error = untwist("optimize", tmp_path / "g.utg", "-b", tmp_path / "b.toml", code=3).stderr
    assert "MaxPool" in error and "limit 'rank'" in error and "'x': f32[1,2,4,4,4]" in error
