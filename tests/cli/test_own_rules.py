"""A user's rules and rows are checked by value on the model that they are used for."""

import json

import onnx
import pytest

TRIANGLE = "rule triangle: (?f:Trilu (permute ?x [1 0])) => (permute (?f ?x) [1 0])"
GEMM = """rule gemm: (Add (MatMul ?a ?b) ?c) if (= (rank ?a) 2) if (= (rank ?b) 2)
    => (Gemm ?a ?b ?c)"""
# True only where the convolution is not dilated.
UNDILATED = """rule plain: (?f:Conv (permute ?x [0 1 3 2]) ?w) let ?p = (list 0 1 3 2)
    => (transpose (?f ?x (transpose ?w ?p)) ?p)"""


@pytest.fixture
def optimise(untwist, tmp_path):
    def run(graph, code=0, **files):
        (tmp_path / "g.utg").write_text(graph)
        words = []
        for kind, text in files.items():
            (tmp_path / f"own.{kind}").write_text(text)
            words += [{"rules": "--extra-rules", "ops": "--ops", "toml": "-b"}[kind], f"own.{kind}"]
        words += ["-o", "out.onnx", "--report", "report.json"]
        done = untwist("optimize", "g.utg", *words, cwd=tmp_path, code=code)
        assert (tmp_path / "out.onnx").exists() == (code == 0)
        return done

    return run


def ops_in(folder):
    return [node.op_type for node in onnx.load(folder / "out.onnx").graph.node]


def wrapped(call, shape="3,4"):
    return f"x: f32[{shape}]; y = Transpose({call.replace('#', 'Transpose(x)')})"


@pytest.mark.parametrize("shape", ["3,4", "n,m", "600,700"])
def test_a_false_rule_is_refused_with_a_counterexample(optimise, untwist, tmp_path, shape):
    message = optimise(wrapped("Trilu(#)", shape), code=3, rules=TRIANGLE).stderr
    first, example = message.split("\n", 1)
    assert "own.rules:1:1: rule 'triangle' is false" in first and len(example) < 600
    (tmp_path / "example.utg").write_text(example)
    words = ["own.rules", "--graph", "example.utg", "--trials", 0]
    assert "FALSE" in untwist("rules", "check", *words, cwd=tmp_path, code=1).stdout


def test_a_false_rule_is_found_in_a_body_behind_an_unknown_op(optimise):
    branch = "{ output Transpose(Trilu(Transpose(z))) }"
    graph = f"""x: f32[3,3]; c: bool[]; z: f32[3,3] = acme.Thing(x)
        y = If(c, then_branch={branch}, else_branch={{ output Neg(z) }})"""
    assert "rule 'triangle' is false" in optimise(graph, code=3, rules=TRIANGLE).stderr


@pytest.mark.parametrize(
    ("attributes", "code"), [("", 0), (", dilations=[2,1], pads=[1,0,0,0]", 3)]
)
def test_the_attributes_are_those_of_the_model(optimise, tmp_path, attributes, code):
    graph = f"""x: f32[1,2,6,6]; t = Transpose(x, perm=[0,1,3,2])
        y = Transpose(Conv(t, f32[2,2,2,2] random{attributes}), perm=[0,1,3,2])"""
    done = optimise(graph, code=code, rules=UNDILATED)
    assert "is false" in done.stderr if code else ops_in(tmp_path) == ["Conv"]


@pytest.mark.parametrize(
    ("row", "call"),
    [
        ("Softmax@13 : elementwise", "Softmax(#)"),
        ("Trilu@14 : elementwise", "Trilu(#)"),
        ("domain acme\nSoft : elementwise equivalent=Softmax", "acme.Soft(#)"),
        ("domain acme\nTop : elementwise equivalent=ReduceMax", "acme.Top(#)"),
    ],
)
@pytest.mark.parametrize("kind", ["ops", "toml"])
def test_a_false_row_is_refused(optimise, row, call, kind):
    rows = f"version 1\n{row}\n"
    text = rows if kind == "ops" else f'format = 1\n[ops]\nrows = """\n{rows}"""'
    message = optimise(wrapped(call), code=3, **{kind: text}).stderr
    assert f"own.{kind}: the row for " in message and "is false" in message


def test_a_rule_file_may_ask_what_the_first_release_asked(optimise, tmp_path):
    rules = """rule both: ?y@(?f:axis-op (permute ?x ?p)) let ?o = (follow-operand ?f 0 ?p)
        if (new ?o) if (has-room ?y) => (restore ?o (rebuild ?o ?x))"""
    optimise(wrapped("ReduceSum(#, [0])"), rules=rules)
    assert ops_in(tmp_path) == ["ReduceSum"]


def test_a_true_row_passes_in_silence(optimise, tmp_path):
    rows = "version 1\ndomain acme\nSoft : along axis=axis|-1 equivalent=Softmax"
    assert "trust" not in optimise(wrapped("acme.Soft(#)"), ops=rows).stdout
    assert ops_in(tmp_path) == ["Soft"]


def test_what_cannot_be_run_is_named(optimise, tmp_path):
    done = optimise(
        wrapped("acme.Odd(acme.Odd(#))"),
        ops="version 1\ndomain acme\nOdd : elementwise\nUnused : elementwise",
        rules="rule twice: (acme::Odd (acme::Odd ?x)) => (acme::Odd ?x)",
    )
    lines = json.loads((tmp_path / "report.json").read_text())["on_trust"]
    subjects = [line.split(", as ")[0] for line in lines]
    assert subjects == ["own.ops: the row for acme::Odd", "own.rules:1:1: rule 'twice'"]
    assert all(f"on trust     {line}\n" in done.stdout for line in lines)


@pytest.mark.parametrize(("readers", "ops"), [("a", ["Gemm"]), ("ab", ["MatMul", "Add", "Add"])])
def test_a_rule_fuses_a_product_only_if_that_repeats_nothing(optimise, tmp_path, readers, ops):
    sums = "".join(f"{name} = Add(m, f32[2] random); " for name in readers)
    optimise(f"x: f32[2,3]; m = MatMul(x, f32[3,2] random); {sums}", rules=GEMM)
    assert ops_in(tmp_path) == ops


def test_a_rule_does_not_spread_a_product_to_save_a_transpose(optimise, tmp_path):
    rule = "rule spread: (MatMul (Add ?a ?b) ?w) => (Add (MatMul ?a ?w) (MatMul ?b ?w))"
    graph = "a: f32[3,3]; b: f32[3,3]; y = MatMul(Add(Transpose(a), b), f32[3,3] random)"
    optimise(graph, rules=rule, toml='format = 1\nextends = "onnx-fewest"')
    assert sum(op in ("MatMul", "Gemm") for op in ops_in(tmp_path)) == 1


@pytest.mark.parametrize(
    ("opset", "dtype", "right", "is_valid"),
    [
        (18, "f32", "(?f ?x ?z)", True),
        (18, "f32", '((with-int ?f "nothing" 1) ?x ?z)', False),
        (13, "i32", "(Relu ?x)", False),
        (14, "i32", "(Relu ?x)", True),
    ],
)
def test_a_rule_makes_only_nodes_that_the_opset_has(
    optimise, tmp_path, opset, dtype, right, is_valid
):
    graph = f"opset {opset}\nx: {dtype}[2,3]; y = Max(Neg(Neg(x)), {dtype}[] 0)"
    optimise(graph, rules=f"rule r: (?f:Max (Neg (Neg ?x)) ?z) if (filled-with ?z 0) => {right}")
    assert (len(ops_in(tmp_path)) == 1) == is_valid
