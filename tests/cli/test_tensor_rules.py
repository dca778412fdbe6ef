"""What a rule about tensors can say: the files of examples/rules, and each form of the language."""

import json

import numpy as np
import onnx
import pytest
from conftest import ROOT
from runners import in_onnx_runtime

EXAMPLES = ROOT / "examples" / "rules"
RESULTS = {
    "resize": ["Resize"],
    "scaled-conv": ["Conv", "Relu"],
    "swish": ["QuickGelu", "QuickGelu"],
    "gemm": ["Gemm"],
    "merged-products": ["MatMul", "Split"],
    "fused-matmul": ["FusedMatMul"],
}
BLOCKED = """
format = 1
name = "simd"
[layouts.blocked]
ops = ["Conv", "MaxPool"]
activations = "NCHW4c"
weights = "OIHW4i4o"
depthwise_weights = "OIHW4o"
[layouts.other]
ops = "Conv"
activations = "NHWC"
"""
NETWORK = """
x: f32[N,3,H,6]
stem = Relu(Conv(x, f32[8,3,1,1] random))
a = Relu(Conv(stem, f32[8,8,3,3] random, f32[8] random, pads=[1,1,1,1]))
b = Conv(a, f32[8,1,1,2] random, group=8, pads=[0,0,0,1])
c = MaxPool(Add(a, Mul(b, f32[8,1,1] random)), kernel_shape=[2,2])
y = Conv(c, f32[12,8,1,1] random, strides=[1,2])
"""


@pytest.fixture
def optimize(untwist, tmp_path):
    """Optimises a text graph, checks the result in ONNX Runtime, and gives it with its report."""

    def run(graph, *words, rules=None):
        (tmp_path / "in.utg").write_text(graph)
        if rules:
            (tmp_path / "mine.rules").write_text(rules)
            words += ("--extra-rules", "mine.rules")
        untwist("convert", "in.utg", "-o", "in.onnx", cwd=tmp_path)
        untwist("optimize", "in.onnx", "-o", "out.onnx", "--report", "r.json", *words, cwd=tmp_path)
        model = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(model, full_check=True)
        random = np.random.default_rng(0)
        feed = {}
        for each in model.graph.input:
            tensor = each.type.tensor_type
            sizes = [size.dim_value or 3 for size in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            feed[each.name] = (4 * random.standard_normal(sizes)).astype(dtype)
        before, after = (in_onnx_runtime(tmp_path / f"{k}.onnx", feed) for k in ("in", "out"))
        for a, b in zip(before, after, strict=True):
            np.testing.assert_allclose(b, a, rtol=1e-4, atol=1e-4 * np.abs(a).max())
        return model, json.loads((tmp_path / "r.json").read_text())

    return run


def ops(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("name", RESULTS)
def test_an_example_is_true_and_is_chosen(untwist, optimize, name):
    graph, rules = (EXAMPLES / f"{name}.utg").read_text(), EXAMPLES / f"{name}.rules"
    untwist("rules", "check", rules, "--trials", 20, "--graph", EXAMPLES / f"{name}.utg")
    # With no standard rule, only the example's can have done it.
    for flag in ["--rules", "--extra-rules"] if name != "resize" else ["--extra-rules"]:
        model, report = optimize(graph, flag, rules, "-b", EXAMPLES / "costs.toml")
        assert ops(model) == RESULTS[name]
        assert report["on_trust"] == []


def test_each_example_is_tested():
    assert {path.stem for path in EXAMPLES.glob("*.rules")} == set(RESULTS)


def test_an_op_of_the_opset_is_taken_and_no_domain_is_left_over(optimize):
    graph = "opset 24\n" + (EXAMPLES / "swish.utg").read_text()
    model, _ = optimize(graph, "--extra-rules", EXAMPLES / "swish.rules")
    assert ops(model) == ["Swish", "Swish"]
    assert [each.domain for each in model.opset_import] == [""]


@pytest.mark.parametrize("backend", ["onnx", "nhwc", "cadence"])
def test_a_rule_acts_in_a_backends_layout(optimize, backend):
    graph = (ROOT / "examples" / "keras_style.utg").read_text()
    model, _ = optimize(graph, "-b", backend, "--extra-rules", EXAMPLES / "scaled-conv.rules")
    assert "Mul" not in ops(model)


def test_an_op_that_a_rule_builds_gets_the_backends_layout(optimize, tmp_path):
    (tmp_path / "b.toml").write_text(
        'format = 1\nextends = "nhwc"\n[costs]\nunit = "s"\n[costs.ops.a]\nops = "Mul"\neach = 9'
    )
    rule = """rule r: (Mul ?x ?s) if (= (shape ?s) (list (at (shape ?x) 1) 1 1))
              => ((with-int Conv "group" (at (shape ?x) 1)) ?x (fold (reshape ?s [-1 1 1 1])))"""
    model, _ = optimize(
        "x: f32[1,4,3,3]\ny = Mul(x, f32[4,1,1] random)", "-b", "b.toml", rules=rule
    )
    assert ops(model) == ["Transpose", "Conv_rank4_NHWC_OHWI", "Transpose"]


RELU = "rule r: (Neg (Max ?x 0.0)) => (Min (Neg ?x) 0)  rule s: (Neg (Neg ?x)) => ?x"
JOINED = "rule r: (Concat[axis=1] (Abs ?a) (Abs ?b)) => (Abs (Concat[axis=1] ?a ?b))"
SUMMED = "rule r: (ReduceSum[axes=[1]] (ReduceSum[$1=[0]] ?x)) => (ReduceSum[axes=[0 1]] ?x)"
CLIPPED = "rule r: (Clip (Relu ?x) _ ?most) if (>= (number ?most) 0) => (Clip ?x 0 ?most)"
SLOPES = """rule r: (?f:LeakyRelu (?g:LeakyRelu ?x)) let ?a = (float ?g "alpha" 0.01) if (> ?a 0)
            => ((with-float ?f "alpha" (* ?a (float ?f "alpha" 0.01))) ?x)"""
PLAIN = "rule r: (Neg (Gemm[transB=1] (Neg ?a) ?b)) => (Gemm[transB=1] ?a ?b)"
PICKED = "rule r: (Gather (Gather ?x [1 0]) [1 0]) if (= (at (shape ?x) 0) 2) => ?x"


@pytest.mark.parametrize(
    "rule, graph, expected",
    [
        (RELU, "y = Neg(Max(Neg(x), 0.0))", "Min"),
        (RELU, "y = Neg(Max(Neg(x), f32[3] [0,0,0]))", "Min"),
        (RELU, "y = Neg(Max(Neg(x), f32[1,1,1] [0]))", "Neg Max Neg"),
        (RELU, "y = Neg(Max(Neg(x), 0.5))", "Neg Max Neg"),
        (RELU, "n: i32[3]\ny = Neg(Max(Neg(n), i32[] [0]))", "Min"),
        (JOINED, "z: f32[2,1]\ny = Concat(Abs(x), Abs(z), axis=-1)", "Concat Abs"),
        (JOINED, "z: f32[1,3]\ny = Concat(Abs(x), Abs(z), axis=0)", "Abs Abs Concat"),
        (SUMMED, "y = ReduceSum(ReduceSum(x, [0]), [-1], keepdims=1)", "ReduceSum"),
        (SUMMED, "opset 11\ny = ReduceSum(ReduceSum(x, axes=[0]), axes=[1])", "ReduceSum"),
        (SUMMED, "y = ReduceSum(ReduceSum(x, [0]), [1], keepdims=0)", "ReduceSum ReduceSum"),
        (CLIPPED, "y = Clip(Relu(x), _, 2.0)", "Clip"),
        (CLIPPED, "y = Clip(Relu(x), 2.0)", "Relu Clip"),
        (SLOPES, "y = LeakyRelu(LeakyRelu(x, alpha=0.5), alpha=0.25)", "LeakyRelu"),
        (PLAIN, "y = Neg(Gemm(Neg(x), x, alpha=1.0, transA=0, transB=1))", "Gemm"),
        (PLAIN, "y = Neg(Gemm(Neg(x), x, alpha=2.0, transB=1))", "Neg Gemm Neg"),
        (PICKED, "y = Abs(Gather(Gather(x, [1,0]), [1,0]))", "Abs"),
        (PICKED, "y = Abs(Gather(Gather(x, [1,1]), [1,0]))", "Gather Gather Abs"),
    ],
)
def test_constants_attributes_and_gaps(optimize, rule, graph, expected):
    *head, last = graph.split("\n")
    model, _ = optimize("\n".join([*head, "x: f32[2,3]", last]), rules=rule)
    assert ops(model) == expected.split()


@pytest.mark.parametrize(
    "rule, column, message",
    [
        ("(Concat[axsi=1] ?a) => ?a", 9, "did you mean 'axis'"),
        ("(Concat[axis=?k] ?a) => ?a", 9, "cannot be a variable"),
        ("(Concat[axis=1,axis=2] ?a) => ?a", 16, "given twice"),
        ("(Concat[axis=] ?a) => ?a", 9, "expected an attribute"),
        ("(Concat[axis=1 ?a) => ?a", 8, "never closed"),
        ("(ReduceSum ?x [1]) => ?x", 15, "write ReduceSum[$1=[1]]"),
        ("(Gather ?x [1 z]) => ?x", 15, "expected a number"),
        ("(Sub ?x ?x) => 0.0", 16, "only be the operand of an op"),
        ("(?f:Clip ?xs... _ ?y) => ?y", 17, "cannot follow a run"),
        ("(Relu ?x[a=1]) => ?x", 9, "only an op has attributes"),
        ("(permute 1 ?p) => 1", 10, "operand is a term"),
        ("(Relu ?x) => (Conv[layout=[0,2,1]] ?x ?x)", 19, "in-layout"),
    ],
)
def test_a_mistake_has_its_place(untwist, tmp_path, rule, column, message):
    (tmp_path / "r.rules").write_text("rule r:\n" + rule)
    error = untwist("rules", "check", "r.rules", cwd=tmp_path, code=3).stderr
    assert f"r.rules:2:{column}:" in error
    assert message in error


def test_a_backend_carries_rules_which_are_checked(untwist, optimize, tmp_path):
    family = "family odd (Neg Sin)\nrule twice: (?f:odd (Neg ?x)) => (Neg (?f ?x))"
    (tmp_path / "base.toml").write_text(f"format = 1\nrules = '''\n{family}\n'''")
    own = "format = 1\nextends = 'base.toml'\nrules = '''\nrule idle: (Neg (Neg ?x)) => {}\n'''"
    (tmp_path / "b.toml").write_text(own.format("?x"))
    model, _ = optimize("x: f32[2]\ny = Neg(Sin(Neg(x)))", "-b", "b.toml")
    assert ops(model) == ["Sin"]
    assert "2 passed" in untwist("rules", "check", "-b", "b.toml", cwd=tmp_path).stdout
    (tmp_path / "b.toml").write_text(own.format("(Abs ?x)"))
    error = untwist("optimize", "in.onnx", "-b", "b.toml", cwd=tmp_path, code=3).stderr
    assert "b.toml:4:1: rule 'idle' is false" in error


@pytest.mark.parametrize("opset", [11, 18])
def test_a_blocked_layout_holds_where_the_channels_divide(untwist, optimize, tmp_path, opset):
    (tmp_path / "b.toml").write_text(BLOCKED)
    model, report = optimize(f"opset {opset}" + NETWORK, "-b", "b.toml")
    assert [node.op_type for node in model.graph.node if node.domain] == [
        "Conv_rank4_NHWC_x",
        "Conv_rank4_NCHW4c_OIHW4i4o_x",
        "Conv_rank4_NCHW4c_OIHW4o",
        "MaxPool_rank4_NCHW4c",
        "Conv_rank4_NCHW4c_OIHW4i4o",
    ]
    # Into the stem's order, from that into blocks, and out of them.
    assert (report["before"]["transposes"], ops(model).count("Transpose")) == (10, 3)
    weights = {each.name: each for each in onnx.load(tmp_path / "in.onnx").graph.initializer}
    (plain,) = (onnx.numpy_helper.to_array(w) for w in weights.values() if w.dims[0] == 12)
    (stored,) = (w for w in model.graph.initializer if w.name == model.graph.node[-4].input[1])
    expected = plain.reshape(3, 4, 2, 4, 1, 1).transpose(0, 2, 4, 5, 3, 1)
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(stored), expected)

    untwist("optimize", "out.onnx", "-o", "again.onnx", "-b", "b.toml", cwd=tmp_path)
    again = onnx.load(tmp_path / "again.onnx")
    assert (ops(again), len(again.functions)) == (ops(model), len(model.functions))
    inlined, _ = optimize(f"opset {opset}" + NETWORK, "-b", "b.toml", "--inline-calls")
    assert ops(inlined).count("Conv") == 4
    assert not inlined.functions


@pytest.mark.parametrize(
    "order", ["NCHW1c", "NCHW16", "NCHW4h", "NCHW4c4c", "NCHW99999999999999999999c"]
)
def test_a_malformed_block_is_refused(untwist, tmp_path, order):
    (tmp_path / "b.toml").write_text(BLOCKED.replace("NCHW4c", order))
    error = untwist("backends", "b.toml", cwd=tmp_path, code=3).stderr
    assert "b.toml:6:15: a block is a size" in error
