"""`untwist sandbox`, driven by scripts. test_sandbox_terminal.py has the prompt itself."""

import random
import re
import subprocess

import numpy as np
import onnxruntime
import pytest
from conftest import PROGRAM

GRAPH = """x: f32[2,3,4]
t = Transpose(x, perm=[0,2,1])
u = Softmax(t, axis=1)
s = ReduceSum(u, [0])
y = Transpose(u, perm=[0,2,1])
output y
"""
CONV = "x: f32[1,3,8,8]\nw: f32[3,3,1,1] = random(1)\ny = Conv(Relu(Conv(x, w)), w)\noutput y\n"
ALGEBRA = """op + 2
op * 2
rule commute: (+ ?a ?b) => (+ ?b ?a)
rule factor:  (+ (* ?a ?b) (* ?a ?c)) <=> (* ?a (+ ?b ?c))
rule fold:    (+ ?a:number ?b:number) let ?n = (+ (value ?a) (value ?b)) => ?n
"""


@pytest.fixture
def sandbox(untwist, tmp_path):
    """Run commands, and give each one's answer; or, if one must fail, the error."""
    for name, text in {"g.utg": GRAPH, "conv.utg": CONV, "algebra.rules": ALGEBRA}.items():
        (tmp_path / name).write_text(text)

    def run(*commands, words=("g.utg",), code=0):
        done = untwist("sandbox", *words, input="\n".join(commands), cwd=tmp_path, code=code)
        if code > 1:
            return done.stderr
        answers = re.split(r"^untwist> .*\n(?:    \.\.\.> .*\n)*", done.stdout, flags=re.MULTILINE)
        return [answer.strip() for answer in answers[1:]]

    return run


def test_rules_run_a_step_at_a_time(sandbox):
    ask = "equal y (Softmax[axis=2] x)"
    before, step, _, after, best = sandbox(ask, "step", "saturate", ask, "extract")
    assert before.startswith("not equal yet")
    assert step.startswith("after 1 iteration:") and "axes-down 1" in step
    assert after == "equal"
    assert "Softmax(x, axis=2)" in best and "Transpose" not in best
    assert best.endswith("onnx: transposes 2 -> 0, bytes moved 192 B -> 0 B")


def test_extract_takes_the_e_graph_as_it_stands(sandbox):
    assert sandbox("extract")[0].endswith(
        "2 -> 2, bytes moved 192 B -> 192 B; the e-graph is not saturated"
    )


def test_equal_tells_why_not(sandbox):
    answers = sandbox("equal x t", "equal x y", "saturate", "equal x y", "equal y (Relu x)")
    assert answers[0] == "not equal: one is f32[2,3,4], the other f32[2,4,3]"
    assert answers[3] == "not equal by these rules"
    assert answers[4].startswith("not equal yet")


def test_a_rule_can_be_turned_off_and_on(sandbox):
    off, on = "disable axes-down axes-up", "enable all"
    answers = sandbox(off, "rules", "saturate", "extract", on, "saturate", "extract")
    assert re.search(r"^off +axes-down +commute.rules:\d+", answers[1], re.MULTILINE)
    assert "transposes 2 -> 2" in answers[3]
    assert "transposes 2 -> 0" in answers[6]


def test_matches_lists_the_bindings(sandbox):
    patterns = ["(permute ?x ?p)", "(?f:Softmax ?xs...)", "(permute ?_ [0 2 1])", "compose"]
    answers = sandbox(*(f"matches {pattern}" for pattern in patterns), "matches (permute ?x ?p)")
    assert answers[0] == "2 matches\n  at t  ?x = x  ?p = [0 2 1]\n  at y  ?x = u  ?p = [0 2 1]"
    assert answers[1] == "1 match\n  at u  ?f = Softmax[axis=1]  ?xs = [t]"
    assert answers[2] == "2 matches\n  at t\n  at y"
    assert answers[3] == "0 matches"
    assert answers[4] == answers[0]


def test_what_class_prints_can_be_typed_back(sandbox):
    shown = sandbox("saturate", "class s")[1]
    number = re.match(r"(%\d+) = s: f32\[1,4,3\]", shown)[1]
    members = [line.strip() for line in shown.split("read by")[0].splitlines()[1:]]
    assert len(members) >= 2
    answers = sandbox("saturate", *(f"equal {number} {member}" for member in members))
    assert answers[1:] == ["equal"] * len(members)


def test_a_reshape_can_be_typed_as_it_is_printed(sandbox):
    graph = "graph x: f32[2,3]; y = Reshape(x, [6])"
    answers = sandbox(graph, "class y", 'equal y (permute x "to [6]")')
    assert answers[1].endswith('(permute x "to [6]")') and answers[2] == "equal"


def test_a_term_may_have_new_attributes(sandbox):
    answers = sandbox("add (ReduceSum[keepdims=0, $1=[0, 2]] x) (Concat[axis=1] x x)")
    assert re.fullmatch(r"%\d+: f32\[3\]\n%\d+: f32\[2,6,4\]", answers[0])


def test_odd_names_go_in_quotes(sandbox):
    graph = 'graph "a b(": f32[2]; "%1" = Relu("a b(")'
    assert sandbox(graph, 'class "%1"')[1] == '%1 = "%1": f32[2]\n  (Relu "a b(")'


def test_extract_for_another_backend_agrees_with_optimize(sandbox, untwist, tmp_path):
    names = ["nhwc", "xnnpack", "onnx"]
    answers = sandbox("saturate", *(f"extract {name}" for name in names), words=["conv.utg"])
    for name, answer in zip(names, answers[1:], strict=True):
        summary = untwist("optimize", tmp_path / "conv.utg", "-b", name).stdout
        assert f"{name}: transposes {re.search(r'[0-9]+ -> [0-9]+', summary)[0]}," in answer
    assert "transposes 4 -> 2" in answers[1]
    assert "layout=" in sandbox("backend nhwc", "matches (?f ?a ?b)", words=["conv.utg"])[1]


def test_an_extracted_model_computes_the_same(sandbox, untwist, tmp_path):
    sandbox("step 2", "extract nhwc -o out.onnx", words=["conv.utg"])
    untwist("convert", "conv.utg", "-o", "in.onnx", cwd=tmp_path)
    x = np.random.default_rng(0).standard_normal((1, 3, 8, 8), np.float32)
    old, new = (
        onnxruntime.InferenceSession(tmp_path / name).run(None, {"x": x})[0]
        for name in ("in.onnx", "out.onnx")
    )
    np.testing.assert_allclose(new, old, atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_undo_brings_back_the_very_e_graph(sandbox, seed):
    changes = ["step", "step 2", "saturate", "reset", "reload", "backend nhwc", "load g.utg"]
    changes += ["disable compose invert", "enable all", "add (Relu (permute x [2 1 0]))"]
    changes += ["rule r: (?f:Softmax ?x) => (Abs (?f ?x))"]
    questions = ["class (Neg t)", "matches (permute ?x [0 2 1])"]
    look = ["matches (?f ?xs...)", "rules", "class y"]
    choose = random.Random(seed).choices
    start, more = choose(changes + questions, k=6), choose(changes, k=4)
    answers = sandbox(*start, *look, *more, *["undo"] * len(more), *look)
    assert answers[-3:] == answers[6:9]


def test_a_rule_is_typed_checked_and_replaced(sandbox):
    graph = "graph {\n  x: f32[2,3]\n\n  y = Neg(Relu(Neg(Neg(x))))\n}"
    wrong, right = "rule r: (Neg ?x)\n  => ?x", "rule r: (Neg\n (Neg ?x)) =>\n ?x"
    ask = ["equal y (Relu x)", "equal y (Neg (Relu x))"]
    answers = sandbox(
        graph,
        wrong,
        "saturate",
        ask[0],
        "check",
        right,
        "check",
        "saturate",
        *ask,
        words=[],
        code=1,
    )
    assert answers[3] == "equal"
    assert answers[4].startswith("FALSE") and "<stdin>:6:1" in answers[4]
    assert answers[5].startswith("replaced 'r'")
    assert answers[6].startswith("passed")
    assert answers[8].startswith("not equal") and answers[9] == "equal"


def test_a_rule_that_blows_up_is_named(sandbox):
    rule = "rule grow: (?f:Softmax ?x) => (?f (Neg (Neg ?x)))"
    answers = sandbox(rule, "saturate", "profile", words=["g.utg", "--node-limit", 500])
    assert answers[1].startswith("reached --node-limit")
    assert "rule 'grow' made the most nodes" in answers[1]
    assert re.search(r"^grow +\d+ +\d{3} ", answers[2], re.MULTILINE)


def test_a_language_of_ones_own(sandbox, tmp_path):
    (tmp_path / "sum.terms").write_text("let ?a = (* x 2)\n(+ ?a (* x 3))")
    commands = ["saturate", "extract", "equal (+ 3 2) 5", "class 5", "matches fold"]
    answers = sandbox(*commands, words=["sum.terms", "--rules", "algebra.rules"])
    assert answers[1:3] == ["(* x 5)\n3 nodes", "equal"]
    assert "  (+ 2 3)\n" in answers[3]
    assert "at 5  ?a = 2  ?b = 3" in answers[4]


def test_a_limit_on_steps_ends_the_proof(sandbox, tmp_path):
    (tmp_path / "sum.terms").write_text("(+ (* a (+ b c)) (* (+ a d) (+ c b)))")
    words = ["sum.terms", "--rules", "algebra.rules"]
    assert "not proved" not in sandbox("saturate", "extract", words=words)[1]
    short = sandbox("saturate", "extract", words=[*words, "--step-limit", "1"])[1]
    assert short.endswith("nodes, not proved the least")


def test_a_language_can_be_declared_at_the_prompt(sandbox):
    commands = ["op not 1", "rule twice: (not (not ?a)) => ?a", "add (not (not (not p)))"]
    answers = sandbox(*commands, "saturate", "extract", "rules", words=[])
    assert answers[4] == "(not p)\n2 nodes"
    assert len(answers[5].splitlines()) == 1


def test_a_script_stops_at_its_first_mistake(untwist, tmp_path):
    (tmp_path / "inner").write_text("# a comment\n\nstep\nstop\nsaturate\n")
    (tmp_path / "outer").write_text("source inner\nhelp\n")
    done = untwist("sandbox", "--script", "outer", cwd=tmp_path, code=3)
    assert (
        done.stderr
        == "untwist: inner:4:1: unknown command 'stop'\n  stop\n  ^ did you mean 'step'?\n"
    )
    assert "saturate\n" not in done.stdout and "help" not in done.stdout
    (tmp_path / "inner").write_text("source outer")
    assert "deep" in untwist("sandbox", "--script", "outer", cwd=tmp_path, code=3).stderr


def test_a_mistake_in_a_typed_graph_keeps_its_place(sandbox):
    assert "<stdin>:3:7: unknown op" in sandbox("graph {", "a: f32[2]", "  b = Rellu(a)}", code=3)


@pytest.mark.parametrize(
    "command, at, message",
    [
        ("class (Reul x)", "Reul", "did you mean 'Relu'?"),
        ("class xx", "xx", "did you mean 'x'?"),
        ("class %99", "%99", "there is no class %99"),
        ("class (Relu x x)", "Relu", "takes 1 operand, but has 2"),
        ("class (Add x t)", "Add", "not valid on f32[2,3,4], f32[2,4,3]"),
        ("class (permute x [1 0])", "[1 0]", "no permutation of the axes of f32[2,3,4]"),
        ("class (permute x)", "permute", "its last argument is its movement"),
        ("class (Softmax[axis] x)", "axis", "expected an attribute"),
        ("class (Relu x", "(Relu", "never closed"),
        ("class (Transpose x)", "Transpose", "each Transpose is a permute here"),
        ("class (permute[a=1] x [0 2 1])", "[a=1]", "this op has no attributes"),
        ("class ?x", "?x", "a term has no variables"),
        ("class x y", "y", "expected the end of the command"),
        ("equal x", None, "expected a term"),
        ("matches (Relu ?x) ?y", "?y", "expected the end of the pattern"),
        ("disable compoes", "compoes", "did you mean 'compose'?"),
        ("step 0", "0", "expected a number of iterations"),
        ("rule compose: (Relu ?x) => ?x", "compose", "a file already has a rule"),
        ("op Foo 1", "op", "declared with --ops"),
        ("undo", "undo", "nothing to undo"),
        ("check", "check", "you have added no rule"),
    ],
)
def test_a_mistake_gets_a_caret(sandbox, command, at, message):
    error = sandbox("rules", command, code=3)
    column = len(command) if at is None else command.index(at)
    assert error.startswith(f"untwist: <stdin>:2:{column + 1}: ")
    assert f"\n  {command}\n  {' ' * column}^" in error
    assert message in error


def test_a_garbled_command_is_answered_or_refused(tmp_path):
    (tmp_path / "g.utg").write_text(GRAPH)
    commands = [
        'equal (permute %1 "to [6]") (ReduceSum[keepdims=0,$1=[2]] (permute x [0 2 1]))',
        "add (Concat[axis=1] (Softmax[axis=1] u) (result t 0))",
        "matches ?y@(?f:elementwise ?a... (permute ?x [0 2 1]))",
        'graph { "a b": f32[2,N]; c = Transpose("a b") }',
        "rule r: (?f:Softmax ?x) if (= (axis ?f) 1) => (?f (Neg ?x))",
    ]
    chance = random.Random(0)
    codes = set()
    for _ in range(150):
        text = chance.choice(commands)
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(text))
            slip = chance.choice(["", *'()[]{}"\\#%$=,-?09 \n'])
            text = text[:at] + slip + text[at + chance.randint(0, 9) :]
        script = f"{text}\n\nstep 2\nextract".encode()
        done = subprocess.run(
            [PROGRAM, "sandbox", "g.utg"], input=script, cwd=tmp_path, capture_output=True
        )
        assert done.returncode in (0, 3), (text, done.stderr)
        codes.add(done.returncode)
    assert codes == {0, 3}


MODEL = (
    "graph x: f32[2,3]; n: i32[3]; r = Relu(x); s = Softmax(r, axis=0); m = Max(r, 1.0); "
    "a = Abs(n); output s, m, a"
)


@pytest.mark.parametrize(
    "rule, answer",
    [
        ("(Tanh ?x) => ?x", "there is no such 'Tanh' of 1 operand"),
        ("(Max (Neg ?x) ?y) => ?x", "at m: the pattern matches as far as its 'Neg' of 1 operand"),
        (
            "(Softmax ?x) => ?x",
            "(Softmax[axis=0] r) does not match: (Softmax ...) has no attributes",
        ),
        ("(Softmax[axis=1] ?x) => ?x", "does not match: it does not have axis=1"),
        ("(Max ?x 0) => ?x", "does not match: its operand 1 is not that constant"),
        ("(Relu ?x) and (Abs ?x) => ?x", "never with a repeated variable the same"),
        (
            "(Relu ?x) if (and true (> (rank ?x) 2)) => ?x",
            "(> (rank ?x) 2) is false, where (rank ?x) = 2",
        ),
        ("(Relu ?x) let ?n = (at (shape ?x) 5) => ?x", "has no value, where (shape ?x) = [2,3]"),
        ("(Relu ?x) => (MatMul ?x ?x)", "(MatMul ?x ?x) is refused: MatMul"),
        ("(Relu ?x) => (permute ?x [0 2 1])", "is ill-typed, where ?x = x: f32[2,3]"),
        ("(Relu ?x) => (Swish ?x)", "is refused: opset 18 does not have Swish"),
        ("(Abs ?x) => (Mul ?x 0.5)", "is refused: operand 1 does not fit in i32"),
        ("(Relu ?x) => (permute ?x [1 0])", "in a step, but it makes f32[2,3] equal to f32[3,2]"),
        (
            "(Abs ?x) => (Sqrt (Mul ?x ?x))",
            "Sqrt is not valid at opset 18: operand 0 cannot be i32",
        ),
        ("(Relu ?x) => (Max ?x 0)", "not chosen: it saves no transposes or bytes moved, and no op"),
        (
            "(Relu ?x) => (permute (Relu (permute ?x [1 0])) [1 0])",
            "transposes would be 2, against 0",
        ),
        (
            "(Max (Relu ?x) 1) => (Max ?x 1)",
            "at m: it would apply in a step, but its result is not",
        ),
        ("(Abs ?x) => ?x", "at a: it would apply in a step, and its result is chosen"),
    ],
)
def test_why_not_names_the_cause_and_changes_nothing(sandbox, rule, answer):
    *_, why, size = sandbox(MODEL, f"rule r: {rule}", "why-not r", "union x x", words=())
    assert answer in why
    assert size == "7 nodes in 7 classes"


def test_why_not_names_a_limit_and_a_cost(sandbox, tmp_path):
    (tmp_path / "b.toml").write_text('format = 1\n[limits.flat]\nops = "Max"\nmax_rank = 1')
    start = ("graph x: f32[2,3]; y = Relu(x)", "rule r: (Relu ?x) => (Max ?x 0)", "saturate")
    assert "Max breaks limit 'flat'" in sandbox(*start, "why-not r", words=("-b", "b.toml"))[-1]
    answers = sandbox(*start, "cost Max 7", "why-not r y", "cost Relu 9", "why-not r", "extract")
    assert (
        answers[4]
        == "at y: it has applied, but its result is not chosen: cost would be 7, against 1"
    )
    assert answers[6] == "at y: it has applied, and its result is chosen"
    assert "= Max(x, " in answers[7]
    assert answers[7].endswith("cost 9 -> 7")
    assert sandbox(*start, "why-not r x")[-1] == "at x: there is no such 'Relu' of 1 operand"


def test_union_explain_and_costs_in_a_language_of_ones_own(sandbox):
    answers = sandbox(
        "add (+ (* x 2) (* x 3))",
        "saturate",
        "union (* x 5) y",
        "explain (+ (* x 2) (* x 3)) y",
        "cost y 9",
        "extract",
        "why-not commute (+ 2 3)",
        "explain x y",
        "cost",
        "undo",
        "extract",
        words=("--rules", "algebra.rules"),
    )
    assert re.findall(r"(?m)^\S+", answers[3]) == ["factor", "fold", "union"]
    assert answers[5] == "(* x 5)\ncost 3"
    assert answers[6].startswith(
        "at 5: it has applied, but its result is not chosen: the best term"
    )
    assert answers[7] == "not known to be equal"
    assert answers[8].split() == ["y", "9", "any", "other", "1"]
    assert answers[10] == "y\n1 node"


def test_explain_follows_classes_that_were_named_by_number(sandbox):
    words = ("--rules", "algebra.rules")
    start = ("add (+ a b)", "saturate", "add (* c d)")
    number = sandbox(*start, words=words)[-1]
    why = sandbox(*start, f"union {number} e", f"explain (+ {number} a) (+ e a)", words=words)[-1]
    assert why.split() == ["union", "(*", "c", "d)", "=", "e"]


def test_explain_and_union_on_tensors(sandbox):
    why = sandbox("saturate", "explain y (Softmax[axis=2] x)")[-1]
    assert re.search(r"(?m)^axes-(down|up)", why)
    assert "it makes f32[2,3,4] equal to f32[2,4,3]" in sandbox("union x t", code=3)
    assert (
        sandbox("union (Max x 0) (Relu x)", "equal (Abs (Relu x)) (Abs (Max x 0.0))")[1] == "equal"
    )


def test_an_analysis_is_declared_at_the_prompt(sandbox):
    answers = sandbox(
        "op + 2",
        "add (+ 1 2)",
        "analysis known int same",
        "case known: ?n:number => (value ?n)",
        "case known: (+ ?a ?b) => (+ (known ?a) (known ?b))",
        "class (+ 1 2)",
        "fold known",
        "extract",
        words=(),
    )
    assert answers[5].startswith("%2: known = 3")
    assert answers[7] == "3\n1 node"
