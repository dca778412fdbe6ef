"""`untwist rules check` passes what is true, and refutes what only looks so."""

import itertools
import re

import onnx
import pytest
from conftest import ROOT

SCHEMAS = [s for s in onnx.defs.get_all_schemas_with_history() if not s.domain]
SOFTMAX = "(?f:Softmax (permute ?x ?p)) => (permute ({} ?x) ?p)"
SHUFFLE = "?y@(permute ?x [1 0]) => (reshape (transpose (reshape ?x (shape {})) [1 0]) (shape ?y))"
FOLLOW = "let ?o = (follow-operand ?f (count ?a...) ?p)"

# Each is a true rule, and the same with a plausible slip.
PAIRS = {
    "composition-in-the-wrong-order": (
        "(permute (permute ?x ?p) ?q) => (transpose ?x (pick (perm ?p) (perm ?q)))",
        "(permute (permute ?x ?p) ?q) => (transpose ?x (pick (perm ?q) (perm ?p)))",
    ),
    "movements-composed-in-the-wrong-order": (
        "(permute (permute ?x ?p) ?q) => (moved ?x (compose ?p ?q))",
        "(permute (permute ?x ?p) ?q) => (moved ?x (compose ?q ?p))",
    ),
    "lower-rank-operand-reshaped": (
        """(Add (permute ?x [1 2 0]) ?b) if (= (rank ?b) 2)
           let ?padded = (reshape ?b (join [1] (shape ?b)))
           => (permute (Add ?x (permute ?padded [2 0 1])) [1 2 0])""",
        """(Add (permute ?x [2 1 0]) ?b) if (= (rank ?b) 2)
           let ?sizes = (pick (join [1] (shape ?b)) [2 1 0])
           => (permute (Add ?x (reshape ?b ?sizes)) [2 1 0])""",
    ),
    "axis-not-remapped": (
        SOFTMAX.format("(with-axis ?f (at (perm ?p) (axis ?f)))"),
        SOFTMAX.format("?f"),
    ),
    "axis-remapped-by-the-inverse": (
        SOFTMAX.format("(with-axes ?f (pick (perm ?p) (axes ?f)))"),
        SOFTMAX.format("(with-axis ?f (at (undo (perm ?p)) (axis ?f)))"),
    ),
    "true-only-when-sizes-are-equal": (
        SHUFFLE.format("?x"),
        SHUFFLE.format("?y"),
    ),
    "true-only-when-sizes-differ": (
        "?y@(permute ?x ?p) if (= (perm ?p) (range 0 (rank ?x))) => ?x",
        "?y@(permute ?x ?p) if (= (shape ?y) (shape ?x)) => ?x",
    ),
    "permute-as-reshape": (
        "?y@(permute ?x [1 0]) if (= (at (shape ?x) 0) 1) => (reshape ?x [-1 1])",
        "?y@(permute ?x ?p) if (= (at (shape ?x) 0) 1) => (reshape ?x (shape ?y))",
    ),
    "product-not-swapped": (
        "(MatMul (permute ?a [1 0]) (permute ?b [1 0])) => (permute (MatMul ?b ?a) [1 0])",
        "(MatMul (permute ?a [1 0]) (permute ?b [1 0])) => (permute (MatMul ?a ?b) [1 0])",
    ),
    "other-operands-not-moved": (
        f"(?f:elementwise ?a... (permute ?x ?p) ?b...) {FOLLOW}"
        " => (restore ?o (rebuild ?o (moved (operands ?f) (entry ?o $i))...))",
        f"(?f:elementwise ?a... (permute ?x ?p) ?b...) {FOLLOW}"
        " => (restore ?o (rebuild ?o ?a... ?x ?b...))",
    ),
    "triangle-not-flipped": (
        """(?f:Trilu (permute ?x [1 0]))
           => (permute ((with-int ?f "upper" (- 1 (int ?f "upper" 1))) ?x) [1 0])""",
        "(?f:Trilu (permute ?x [1 0])) => (permute (?f ?x) [1 0])",
    ),
    "broadcast-forgotten": (
        "?y@(Mul ?x ?c) if (filled-with ?c 1) if (= (shape ?y) (shape ?x)) => ?x",
        "(Mul ?x ?c) if (filled-with ?c 1) => ?x",
    ),
    "true-only-for-positive-numbers": ("(Neg (Neg ?x)) => ?x", "(Sqrt (Mul ?x ?x)) => ?x"),
    "true-only-without-zeros": (
        "(Sub (Add ?x ?y) ?y) if (= (shape ?x) (shape ?y)) => ?x",
        "(Div (Mul ?x ?y) ?y) if (= (shape ?x) (shape ?y)) => ?x",
    ),
    "cast-loses-bits": (
        '?z@(?f:Cast ?y@(?g:Cast ?x)) if (= (dtype ?y) "f64") if (same-type ?x ?z) => ?x',
        '?z@(?f:Cast ?y@(?g:Cast ?x)) if (= (dtype ?y) "f16") if (same-type ?x ?z) => ?x',
    ),
    "pool-ignores-its-window": (
        "(?f:MaxPool (Relu ?x)) => (Relu (?f ?x))",
        "(?f:MaxPool (permute ?x [0 1 3 2])) => (permute (?f ?x) [0 1 3 2])",
    ),
    "branches-get-the-old-order": (
        f"(?f:control ?a... (permute ?x ?p) ?b...) {FOLLOW}"
        " => (restore ?o (rebuild ?o (moved (operands ?f) (entry ?o $i))...))",
        f"(?f:control ?a... (permute ?x ?p) ?b...) {FOLLOW}"
        " => (rebuild ?o (moved (operands ?f) (entry ?o $i))...)",
    ),
}


def write(folder, text, name="mine.rules"):
    (folder / name).write_text(text + "\n")
    return folder / name


def test_every_standard_rule_passes(untwist):
    lines = untwist("rules", "check").stdout.splitlines()
    assert re.fullmatch(r"\d\d passed, 0 false, 0 unchecked", lines[-1])
    counts = [int(line.split()[-2]) for line in lines if line.startswith("passed")]
    assert min(counts) >= 5, "a rule has too few graphs"


def test_true_rules_pass(untwist, tmp_path):
    text = "\n".join(f"rule {name}: {pair[0]}" for name, pair in PAIRS.items())
    done = untwist("rules", "check", write(tmp_path, text))
    assert f"{len(PAIRS)} passed, 0 false, 0 unchecked" in done.stdout


@pytest.mark.parametrize("name", PAIRS)
def test_a_wrong_rule_gets_a_small_counterexample(untwist, tmp_path, name):
    rules = write(tmp_path, f"rule {name}: {PAIRS[name][1]}")
    graph = tmp_path / "found.utg"
    done = untwist("rules", "check", rules, "-o", graph, code=1)
    assert done.stdout.startswith(f"FALSE      {name}")
    text = graph.read_text()
    assert text in done.stdout
    assert len(re.findall(r"^t\d+:", text, re.MULTILINE)) <= 4
    assert len(text) < 1200
    # Pasted back, it refutes the wrong rule by itself, and not the true one.
    alone = ("--graph", graph, "--trials", 0)
    assert "1 false" in untwist("rules", "check", rules, *alone, code=1).stdout
    untwist("rules", "check", write(tmp_path, f"rule true: {PAIRS[name][0]}"), "--graph", graph)


def test_a_rule_that_is_wrong_in_one_attribute_or_shape_is_refuted(untwist, tmp_path):
    text = (ROOT / "tests/cli/slips.txt").read_text()
    count = text.count("\nrule ")
    assert count >= 40
    true, false = (re.sub(r"\{(.*?)\|(.*?)\}", side, text) for side in (r"\1", r"\2"))
    out = untwist("rules", "check", write(tmp_path, false), code=1).stdout
    assert out.endswith(f"0 passed, {count} false, 0 unchecked\n")
    out = untwist("rules", "check", write(tmp_path, true), "--trials", 30).stdout
    assert out.endswith(f"{count} passed, 0 false, 0 unchecked\n")


def test_a_verdict_names_what_went_untried(untwist, tmp_path):
    rules = write(tmp_path, "rule r: (?f:MaxPool (Relu ?x)) => (Relu (?f ?x))")
    assert "untried" not in untwist("rules", "check", rules).stdout
    graph = 'x: f32[1,1,4]\ny = MaxPool(Relu(x), kernel_shape=[2], auto_pad="VALID")'
    only = ("--graph", write(tmp_path, graph, "g.utg"), "--trials", 0)
    line = untwist("rules", "check", rules, *only).stdout.splitlines()[1]
    assert line.startswith('           untried: MaxPool\'s auto_pad="SAME_UPPER", ')
    assert "MaxPool's ceil_mode" in line
    assert "VALID" not in line
    assert "kernel_shape" not in line


def test_the_defaults_of_attributes_are_the_standards():
    checked = 0
    for line in (ROOT / "rules/language/standard.attributes").read_text().splitlines():
        ops, _, entries = line.partition(" : ")
        if line.startswith("#") or "::" in ops:
            continue
        for op, entry in itertools.product(ops.split(), entries.split()):
            name, default = entry.split("|")[0].split("=")
            versions = [s for s in SCHEMAS if s.name == op and name in s.attributes]
            proto = max(versions, key=lambda s: s.since_version).attributes[name].default_value
            if proto.type and default != "-":
                value = onnx.helper.get_attribute_value(proto)
                if isinstance(value, bytes):
                    assert default == value.decode(), (op, name)
                else:
                    assert float(default) == pytest.approx(value), (op, name)
                checked += 1
    assert checked > 100


def test_a_rule_that_holds_for_equal_sizes_passes_on_them_alone(untwist, tmp_path):
    rules = write(tmp_path, "rule square: " + PAIRS["true-only-when-sizes-are-equal"][1])
    text = "x: f32[3,3]\ny = Transpose(x)\noutput y"
    untwist("rules", "check", rules, "--graph", write(tmp_path, text, "g.utg"), "--trials", 0)


def test_each_direction_is_checked(untwist, tmp_path):
    rules = write(tmp_path, "rule r: (Relu (Abs ?x)) <=> (Abs ?x)\nrule s: (Abs ?x) <=> (Relu ?x)")
    out = untwist("rules", "check", rules, code=1).stdout
    assert "passed     r (right to left)" in out
    assert "FALSE      s (right to left)" in out


@pytest.mark.parametrize(
    "rule, reason",
    [
        ("(Relu ?x) if (> (rank ?x) 9) => ?x", "it matched, but a clause"),
        ("(Transpose (Transpose ?x)) => ?x", "each Transpose is a (permute ?x ?p)"),
        ("(Concat ?x) => ?x", "(?f:Concat ...) has any"),
        ("(Det (permute ?x [1 0])) => (Det ?x)", "the interpreter cannot run 'Det'"),
        ("(Relu ?x) => (Det ?x)", "the interpreter cannot run 'Det'"),
    ],
)
def test_a_rule_that_is_never_tested_does_not_pass(untwist, tmp_path, rule, reason):
    out = untwist("rules", "check", write(tmp_path, "rule r: " + rule), code=1).stdout
    assert out.startswith("UNCHECKED  r")
    assert reason in out


def test_an_op_of_the_users_runs_as_its_equivalent(untwist, tmp_path):
    ops = write(tmp_path, "version 1\ndomain acme\nFlip : elementwise equivalent=Neg", "acme.ops")
    text = "rule two: (acme::Flip (acme::Flip ?x)) => ?x\nrule one: (acme::Flip ?x) => ?x"
    out = untwist("rules", "check", write(tmp_path, text), "--ops", ops, code=1).stdout
    assert "passed     two" in out
    assert "FALSE      one" in out
    assert "= acme.Flip(x)" in out


def test_a_row_that_cannot_be_run_is_named(untwist, tmp_path):
    rows = "Flip : elementwise equivalent=Neg\nSquash : elementwise\nOpaque : wall"
    ops = write(tmp_path, "version 1\ndomain acme\n" + rows, "acme.ops")
    rule = write(tmp_path, "rule two: (Neg (Neg ?x)) => ?x")
    (warning,) = untwist("rules", "check", rule, "--ops", ops).stderr.splitlines()
    assert "the row of acme::Squash is not checked" in warning


@pytest.mark.parametrize(
    "text, message",
    [
        ("# nothing", "there is no rule to check"),
        ("op + 2\nrule r: (+ ?a ?b) => (+ ?b ?a)", "a language of its own"),
    ],
)
def test_what_cannot_be_checked_is_refused(untwist, tmp_path, text, message):
    assert message in untwist("rules", "check", write(tmp_path, text), code=3).stderr
