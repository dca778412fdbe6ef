"""The default result loads, computes the same, and keeps what fusers and quantisers match on."""

import itertools
import json

import numpy as np
import onnx
import onnx.parser
import pytest
from test_differential import attempt, runner

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def parsed(opset, text, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')
    for node in model.graph.node:
        node.ClearField("domain")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    return model


@pytest.fixture
def optimised(untwist, tmp_path):
    """Optimises a model, checks the result on each of `inputs`, and returns its nodes' ops."""

    def run(model, *inputs, backend="onnx", optimisers=(False, True)):
        given, result = tmp_path / "in.onnx", tmp_path / "out.onnx"
        onnx.save(model, given)
        assert "(optimal)" in untwist("optimize", given, "-o", result, "-b", backend).stdout
        onnx.checker.check_model(result, full_check=True)
        for x, optimiser in itertools.product(inputs, optimisers):
            want, got = (runner(path, optimiser, backend)({"x": x}) for path in (given, result))
            for a, b in zip(want, got, strict=True):
                np.testing.assert_allclose(b, a, rtol=1e-4, atol=1e-4, strict=True)
        return [node.op_type for node in onnx.load(result).graph.node]

    return run


# What gains nothing stays.

HEADS = """(float[b,s,8] x) => (float[b,2,s,4] y)
  <int64 zero={0}, int64 one={1}, int64[1] first={0}, int64[2] heads={2,4}> {
    whole = Shape(x)  b = Gather(whole, zero)  again = Shape(x)  s = Gather(again, one)
    bs = Unsqueeze(b, first)  ss = Unsqueeze(s, first)  target = Concat<axis=0>(bs, ss, heads)
    same = Identity(x)  cast = Cast<to=1>(same)  unread = Neg(x)
    a = Relu(cast)  twin = Relu(cast)  sum = Add(a, twin)  cut = Reshape(sum, target)
    %s }"""


def test_a_graph_that_gains_nothing_comes_out_as_it_went_in(optimised, tmp_path):
    model = parsed(18, HEADS % "y = Transpose<perm=[0,2,1,3]>(cut)")
    optimised(model, normal(2, 3, 8))
    assert onnx.load(tmp_path / "out.onnx").graph.node == model.graph.node


def test_so_does_a_region_beside_one_that_gains(optimised, tmp_path):
    tail = """t = Transpose<perm=[0,2,1,3]>(cut)  n = LRN<size=1>(t)
        u = Transpose<perm=[1,0,2,3]>(n)  v = Tanh(u)  y = Transpose<perm=[1,0,2,3]>(v)"""
    model = parsed(18, HEADS % tail)
    optimised(model, normal(2, 3, 8))
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    assert nodes[:-1] == model.graph.node[:-3] and nodes[-1].op_type == "Tanh"


@pytest.mark.parametrize("declared", ["2,3", "7"])
def test_a_domain_that_is_used_but_not_imported_is_read_as_if_it_were(untwist, tmp_path, declared):
    text = f"""(float[2,3] x) => (float[{declared}] y) {{
        t = Transpose(x)  g = Gelu(t)  y = Transpose(g) }}"""
    model, given, result = parsed(18, text), tmp_path / "in.onnx", tmp_path / "out.onnx"
    model.graph.node[1].domain = "com.microsoft"
    onnx.save(model, given)
    untwist("optimize", given, "-o", result)
    assert [node.op_type for node in onnx.load(result).graph.node] == ["Gelu"]
    assert "com.microsoft" in [opset.domain for opset in onnx.load(result).opset_import]


# Quantised units.


def pairs(*steps, opset=18):
    """The steps in turn, with a QuantizeLinear and a DequantizeLinear around each."""
    lines, last = [], "x"
    for k, step in enumerate(["Identity", *steps]):
        if k:
            lines.append(f"o{k} = {step}({last})")
        result = "y" if k == len(steps) else f"d{k}"
        lines.append(f"q{k} = QuantizeLinear({f'o{k}' if k else 'x'}, s, z)")
        lines.append(f"{result} = DequantizeLinear(q{k}, s, z)")
        last = result
    head = "(float[2,3,4] x) => (float[?,?,?] y) <float s={0.05}, int8 z={3}>"
    return parsed(opset, f"{head} {{ {' '.join(lines)} }}")


THERE, BACK = "Transpose<perm=[2,0,1]>", "Transpose<perm=[1,2,0]>"
PAIR = ["QuantizeLinear", "DequantizeLinear"]


@pytest.mark.parametrize("backend", ["onnx", "onnx-fewest", "nhwc"])
def test_a_transpose_that_stays_keeps_its_unit(optimised, backend):
    model = pairs("Relu", THERE, "MaxPool<kernel_shape=[1]>" if backend != "nhwc" else "Tanh")
    ops = optimised(model, normal(2, 3, 4), backend=backend)
    assert ops == [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("backend", ["onnx", "onnx-fewest"])
def test_a_transpose_that_goes_takes_its_pair_along(optimised, backend):
    ops = optimised(pairs(THERE, "Relu", BACK), normal(2, 3, 4), backend=backend)
    assert ops == [*PAIR, "Relu", *PAIR]


def test_two_transposes_become_one_within_a_unit(optimised):
    ops = optimised(pairs("LpPool<kernel_shape=[1]>", THERE, THERE, opset=21), normal(2, 3, 4))
    assert ops == [*PAIR, "LpPool", *PAIR, "Transpose", *PAIR]


def test_a_pair_with_another_scale_is_not_idle(optimised):
    text = f"""(float[2,3,4] x) => (float[2,3,4] y) <float s={{0.05}}, float coarse={{0.5}}> {{
        q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  t = {THERE}(d)
        r = QuantizeLinear(t, coarse)  e = DequantizeLinear(r, coarse)  y = {BACK}(e) }}"""
    assert optimised(parsed(18, text), normal(2, 3, 4)) == PAIR * 2


@pytest.mark.parametrize("flipped", [False, True])
@pytest.mark.parametrize("along", ["columns", "the sum"])
def test_weights_with_scales_along_the_sum_do_not_go_to_a_gemm(optimised, along, flipped):
    text = f"""(float[3,2] x) => (float[2,3] y) <float s={{0.03125}}, uint8 z={{128}}> {{
        t = Transpose(x)  q = QuantizeLinear(t, s, z)  d = DequantizeLinear(q, s, z)
        v = DequantizeLinear<axis={int((along == "columns") != flipped)}>(w, scales, zeros)
        {"u = Transpose(v)  p = MatMul(d, u)" if flipped else "p = MatMul(d, v)"}
        r = QuantizeLinear(p, s, z)  y = DequantizeLinear(r, s, z) }}"""
    w = np.int8([[1, -2, 3], [2, 1, -1], [-3, 1, 2]])
    model = parsed(21, text, w=w, scales=np.float32([1, 2, 4]), zeros=np.int8([0, 0, 0]))
    x = np.float32([[1, -2], [3, 1], [-1, 2]]) / 32
    assert ("Gemm" in optimised(model, x, backend="onnx-fewest")) == (along == "columns")


def test_an_output_is_not_permuted_into_a_quantiser(optimised):
    text = """(float[2,3,4,5] x) => (float[2,3,5] y, float[3,5,2] z)
      <float s={0.01}, int8 zero={0}, int64[1] last={3}> {
        t = Transpose<perm=[0,3,1,2]>(x)  sum = ReduceSum<keepdims=0>(t, last)
        y = Transpose<perm=[0,2,1]>(sum)  q = QuantizeLinear(sum, s, zero)
        d = DequantizeLinear(q, s, zero)  z = Transpose<perm=[2,1,0]>(d) }"""
    assert optimised(parsed(13, text), normal(2, 3, 4, 5)).count("Transpose") < 3


def test_an_output_does_not_become_the_operand_of_a_permute_into_a_quantiser(optimised):
    text = """(float[2,3,4] x) => (float[2,3,4] y, float[1,2,4,3] z)
      <float s={0.01}, int8 zero={0}, int64[1] first={0}> {
        a = Abs(x)  t = Transpose<perm=[0,2,1]>(a)  back = Transpose<perm=[0,2,1]>(t)
        y = Transpose<perm=[0,1,2]>(back)  wide = Unsqueeze(t, first)
        q = QuantizeLinear(wide, s, zero)  d = DequantizeLinear(q, s, zero)  z = Neg(d) }"""
    assert optimised(parsed(13, text), normal(2, 3, 4)).count("Transpose") == 1


@pytest.mark.parametrize(("backend", "left"), [("onnx", 2), ("onnx-fewest", 1)])
def test_two_transposes_stay_where_one_would_have_seven_axes(optimised, backend, left):
    text = """(float[2,3,2,3,2,6] x) => (float[3,2,3,2,2,6] y) <int64[6] cut={6,3,2,2,2,3}> {
        t = Transpose<perm=[1,0,3,2,4,5]>(x)  r = Reshape(t, cut)
        y = Transpose<perm=[5,3,1,4,2,0]>(r) }"""
    ops = optimised(parsed(18, text), normal(2, 3, 2, 3, 2, 6), backend=backend)
    assert ops.count("Transpose") == left


@pytest.mark.parametrize(("backend", "left"), [("onnx", 1), ("onnx-fewest", 0)])
def test_a_channel_shuffle_stays_before_a_convolution(optimised, backend, left):
    text = """(float[1,6,2,2] x) => (float[1,4,2,2] y)
      <int64[5] halves={1,2,3,2,2}, int64[4] whole={1,6,2,2}> {
        cut = Reshape(x, halves)
        t = Transpose<perm=[0,2,1,3,4]>(cut)  mixed = Reshape(t, whole)  y = Conv(mixed, w) }"""
    model = parsed(18, text, w=normal(4, 6, 1, 1))
    assert optimised(model, normal(1, 6, 2, 2), backend=backend).count("Transpose") == left


def test_signed_weights_get_a_zero_point_before_a_call(optimised, tmp_path):
    text = """(float[1,2,4,4] x) => (float[1,3,3,3] y) <float s={0.1}> {
        w = DequantizeLinear(q, s)  y = Conv(x, w) }"""
    model = parsed(13, text, q=RANDOM.integers(-99, 99, (3, 2, 2, 2), np.int8))
    optimised(model, normal(1, 2, 4, 4), backend="nhwc")
    nodes = onnx.load(tmp_path / "out.onnx").graph.node
    assert [len(node.input) for node in nodes if node.op_type == "DequantizeLinear"] == [3]


# Slower or larger.

TIED = """(int64[5] x) => (float[5,600] y) {
    e = Gather(w, x)  t = Transpose<perm=[1,0]>(w)  y = MatMul(e, t) }"""


@pytest.mark.parametrize(("backend", "left"), [("onnx", 1), ("onnx-fewest", 0)])
def test_tied_weights_are_stored_once_by_default(optimised, tmp_path, backend, left):
    ops = optimised(parsed(18, TIED, w=normal(600, 16)), np.arange(5), backend=backend)
    assert ops.count("Transpose") == left
    assert len(onnx.load(tmp_path / "out.onnx").graph.initializer) == 2 - left


def test_shared_weights_move_if_all_their_readers_want_that(optimised):
    text = """(float[5,32] x) => (float[5,32] y) {
        t = Transpose<perm=[1,0]>(w)  h = MatMul(x, t)  y = MatMul(h, t) }"""
    assert optimised(parsed(18, text, w=normal(32, 32)), normal(5, 32)) == ["MatMul"] * 2


def test_a_fill_is_not_stored(optimised, tmp_path):
    text = """(float[300,200] x) => (float[300,200] y) <int64[2] s={200,300}> {
        e = Expand(row, s)  m = Trilu(e)  t = Transpose<perm=[1,0]>(m)  y = Add(x, t) }"""
    optimised(parsed(18, text, row=normal(300)), normal(300, 200))
    assert (tmp_path / "out.onnx").stat().st_size < 2000


@pytest.mark.parametrize(("backend", "axis"), [("onnx", 0), ("onnx-fewest", 1)])
def test_a_gather_of_rows_stays_one(optimised, tmp_path, backend, axis):
    text = """(int64[6,6] x) => (float[8,6,6] y) {
        e = Gather<axis=0>(w, x)  y = Transpose<perm=[2,0,1]>(e) }"""
    optimised(parsed(18, text, w=normal(4, 8)), RANDOM.integers(0, 4, (6, 6)), backend=backend)
    assert onnx.load(tmp_path / "out.onnx").graph.node[0].attribute[0].i == axis


# Nodes that the opset or the runtime does not have.


@pytest.mark.parametrize("backend", ["onnx", "onnx-fewest"])
@pytest.mark.parametrize(("opset", "dtype"), [(19, 17), (21, 17), (21, 22), (21, 21)])
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 1, 4)])
def test_narrow_types_get_no_node_that_they_lack(optimised, backend, opset, dtype, shape):
    given = "z" if opset < 21 else '""'
    kind = f"<output_dtype={dtype}>" * (opset >= 21)
    quantise = f"q = QuantizeLinear{kind}(%s, s, {given})"
    steps = f"t = {THERE}(x) {quantise % 't'} y = DequantizeLinear(q, s)"
    if dtype != 17:
        steps = f"{quantise % 'x'} t = Transpose<perm=[0,2,1]>(q) y = DequantizeLinear(t, s)"
    head = f"(float{list(shape)} x) => (float[?,?,?] y) <float s={{0.5}}, float8e4m3fn z={{0}}>"
    optimised(
        parsed(opset, f"{head} {{ {steps} }}"), normal(*shape), backend=backend, optimisers=[False]
    )


# Folding.


@pytest.mark.parametrize(
    ("steps", "folds"),
    [
        ("d = Abs(c)", True),
        ("h = Cast<to=11>(c)  d = Cast<to=1>(h)", True),
        ("h = Cast<to=22>(c)  d = Cast<to=1>(h)", False),
        ("h = Cast<to=10>(c)  d = Cast<to=1>(h)", False),
        ("h = Cast<to=2>(c)  d = Cast<to=1>(h)", False),
        ("h = Cast<to=8>(c)  d = Cast<to=1>(h)", False),
        ('d = Resize<mode="nearest">(c, "", "", same)', False),
    ],
)
def test_only_what_every_runtime_computes_alike_is_folded(optimised, steps, folds):
    """No permute crosses the Trilu, so the Transpose goes only if all before it is worked out."""
    text = f"""(float[1,1,3,2] x) => (float[1,1,3,2] y) <int64[4] same={{1,1,2,3}}> {{
        {steps}  m = Trilu(d)  t = Transpose<perm=[0,1,3,2]>(m)  y = Add(x, t) }}"""
    c = np.array([0.6, 1.7, -2.8, 3.6, 2.2, -0.7], np.float32).reshape(1, 1, 2, 3)
    ops = optimised(parsed(21, text, c=c), normal(1, 1, 3, 2), optimisers=[False])
    assert ("Transpose" not in ops) == folds


# Sizes.


def window_variants():
    pads = ["SAME_UPPER", "SAME_LOWER", "VALID", "NOTSET"]
    for size, kernel, stride, dilation, pad in itertools.product(
        (4, 5, 7), (1, 2, 3), (1, 2, 3), (1, 2), pads
    ):
        given = (
            f'kernel_shape=[{kernel}], strides=[{stride}], dilations=[{dilation}], auto_pad="{pad}"'
        )
        given += f", pads=[{kernel // 2},{kernel - 1}]" * (pad == "NOTSET")
        for op, ceil in itertools.product(("MaxPool", "AveragePool", "LpPool"), (0, 1)):
            yield size, f"{op}<{given}, ceil_mode={ceil}>(x)"
        for op in ("Conv", "ConvTranspose"):
            yield size, f"{op}<{given}>(x, w{kernel})"


@pytest.mark.parametrize("opset", [19, 22])
def test_a_size_is_known_only_where_onnx_runtime_agrees(optimised, tmp_path, opset):
    """Each Shape reads a Transpose that goes, so a size that untwist knows becomes a constant."""
    weights = {f"w{kernel}": normal(2, 2, kernel) for kernel in (1, 2, 3)}
    for size, variants in itertools.groupby(window_variants(), key=lambda each: each[0]):
        x, head = normal(3, 2, size), f"(float[3,2,{size}] x)"

        def runs(call, x=x, head=head):
            alone = parsed(opset, f"{head} => (float[?,?,?] y) {{ y = {call} }}", **weights)
            return attempt(attempt(runner, alone.SerializeToString(), False, "onnx"), {"x": x})

        calls = {call: results[0].shape for _, call in variants if (results := runs(call))}
        steps = [
            f"p{k} = {call} t{k} = {THERE}(p{k}) y{k} = Shape(t{k})" for k, call in enumerate(calls)
        ]
        # As outputs, the results are not given buffers of the sizes that ONNX infers.
        outputs = ", ".join(f"int64[3] y{k}, float[?,?,?] p{k}" for k in range(len(calls)))
        model = parsed(opset, f"{head} => ({outputs}) {{ {' '.join(steps)} }}", **weights)
        ops = optimised(model)
        found = runner(tmp_path / "out.onnx", False, "onnx")({"x": x})[::2]
        assert [(n, c, w) for w, n, c in found] == list(calls.values())
        assert "Transpose" not in ops and 0 < ops.count("Shape") < len(calls) / 3


@pytest.mark.parametrize("opset", [11, 13, 14])
@pytest.mark.parametrize("perm", [[0, 2, 1, 3], [2, 0, 3, 1], [0, 3, 1, 2], [3, 0, 1, 2]])
def test_a_size_may_be_zero_at_any_opset(optimised, opset, perm):
    text = f"(float[a,1,b,1] x) => (float[?,?,?,?] y) {{ y = Transpose<perm={perm}>(x) }}"
    inputs = [normal(a, 1, b, 1) for a in (0, 2) for b in (0, 3)]
    assert ("Transpose" in optimised(parsed(opset, text), *inputs)) == (perm[0] == 2)


@pytest.mark.parametrize(
    "call",
    [
        'Resize<axes=[2,3], mode="linear">(x, "", "", sizes)',
        'Resize<axes=[-1,2]>(x, "", scales)',
        'Resize<axes=[3,2], coordinate_transformation_mode="tf_crop_and_resize">(x,roi,"",sizes)',
        "ConvTranspose<output_shape=[2,5]>(x, w)",
        'ConvTranspose<output_shape=[3,3], strides=[2,1], auto_pad="SAME_UPPER">(x, w)',
    ],
)
@pytest.mark.parametrize("batch", ["2", "n"])
def test_awkward_spellings_take_a_layout(optimised, call, batch):
    text = f"""(float[{batch},2,4,4] x) => (float[?,?,?,?] y)
        <int64[2] sizes={{6,5}}, float[2] scales={{2,3}}, float[4] roi={{0.1,0.2,0.8,0.9}}>
        {{ y = {call} }}"""
    model = parsed(18, text, w=normal(2, 2, 2, 2))
    assert any("_NHWC" in op for op in optimised(model, normal(2, 2, 4, 4), backend="nhwc"))


# Scale.


def nested_loops(depth):
    body = "r0 = Relu(t1)"
    for k in range(1, depth + 1):
        body = f"""r{k} = Loop(n, c, {"x" if k == depth else f"t{k + 1}"}) <body = b{k}
            (int64 i{k}, bool c{k}, s{k}) => (bool e{k}, o{k}) {{
            t{k} = {THERE}(s{k})  {body}  o{k} = {BACK}(r{k - 1})  e{k} = Identity(c{k}) }}>"""
    return parsed(18, f"(float[2,3,4] x, int64 n, bool c) => (float[2,3,4] r{depth}) {{ {body} }}")


def test_the_work_on_nested_loops_grows_with_their_depth(untwist, tmp_path):
    nodes = []
    for depth in (6, 24):
        onnx.save(nested_loops(depth), tmp_path / "in.onnx")
        done = untwist("optimize", tmp_path / "in.onnx", "--report", "/dev/stdout")
        report = json.loads(done.stdout)
        assert report["after"]["transposes"] == 0
        nodes.append(report["egraph"]["nodes"])
    assert nodes[1] < 6 * nodes[0]


def test_past_the_time_limit_no_further_body_is_searched(untwist, tmp_path):
    branch = "{ output Transpose(Relu(Transpose(x))) }"
    steps = [f"y{k} = If(c, then_branch={branch}, else_branch={branch})" for k in range(200)]
    (tmp_path / "g.utg").write_text("\n".join(["x: f32[2,3]; c: bool[]", *steps]))
    done = untwist("optimize", tmp_path / "g.utg", "--time-limit", 0, "--report", "/dev/stdout")
    report = json.loads(done.stdout)
    assert report["stopped_by"] == ["time"] and report["egraph"]["nodes"] < 300
