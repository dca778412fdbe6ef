"""The sandbox's prompt, and --watch, through a real terminal."""

import os
import signal

import pytest
from terminal import Terminal

GRAPH = 'image: f32[2,3]\nt = Transpose(image)\n"größe" = Relu(t)\ny = Transpose("größe")\n'
UP, LEFT, TAB, HOME, ERASE_WORD, ERASE_LINE = "\x1b[A", "\x1b[D", "\t", "\x01", "\x17", "\x15"
CTRL_C, CTRL_D, CTRL_R = "\x03", "\x04", "\x12"


def start(folder):
    (folder / "graph.utg").write_text(GRAPH)
    terminal = Terminal(folder, "sandbox", "graph.utg")
    terminal.expect(r"4 nodes in 4 classes, \d+ rules.*\nuntwist> ")
    terminal.wait_until_editing()
    return terminal


@pytest.fixture
def prompt(tmp_path):
    with start(tmp_path) as terminal:
        yield terminal


def test_a_line_can_be_edited(prompt):
    assert prompt.enter("equal t t wrong" + ERASE_WORD) == "equal"
    assert prompt.enter("qual t t" + HOME + "e") == "equal"
    assert "= größe: f32[3,2]" in prompt.enter("class grße" + LEFT * 2 + "ö")


def test_history_is_recalled_and_outlives_the_program(tmp_path):
    with start(tmp_path) as first:
        answer = first.enter("class image")
        assert first.enter("equal t t") == "equal"
        assert first.enter(UP + UP) == answer
        first.wait_until_editing()
        first.press(CTRL_D)
        assert first.process.wait(60) == 0
        assert not first.is_editing()
    with start(tmp_path) as second:
        assert second.enter(UP) == answer
        second.wait_until_editing()
        second.press(CTRL_R + "equ\r")
        second.expect(r"\nequal\n")


def test_tab_completes(prompt):
    assert prompt.enter(f"load gra{TAB}") == "4 nodes in 4 classes"
    assert prompt.enter(f"mat{TAB}(?f:elementw{TAB}?x)").startswith("1 match")
    assert prompt.enter(f"rules fold-e{TAB}").startswith("rule fold-end:")
    assert prompt.enter(f"sat{TAB}").startswith("saturated")
    assert prompt.enter(f"eq{TAB}y (Rel{TAB}ima{TAB})") == "equal"
    assert "xnnpack: transposes 2 -> 0" in prompt.enter(f"extract xn{TAB}")
    prompt.wait_until_editing()
    prompt.press("re" + TAB)
    prompt.expect(r"\nreload  reset *\n.*untwist> re")


def test_a_rule_may_take_several_lines(prompt):
    prompt.enter("rule mine: (Relu")
    prompt.enter("  ?x)")
    prompt.enter("  => (Abs (Relu ?x))")
    assert prompt.enter("rules mine") == "rule mine: (Relu\n  ?x)\n  => (Abs (Relu ?x))"
    prompt.enter("rule broken: (Relu ?x)")
    assert "expected '=>'" in prompt.enter("")


def test_a_command_that_fails_changes_nothing(prompt):
    everything = prompt.enter("matches (?f ?x)")
    assert "did you mean 'image'?" in prompt.enter("add (Neg t) imge")
    prompt.enter("rule drop: (permute ?x ?p) => ?x")
    assert "rule 'drop': it makes f32[" in prompt.enter("saturate")
    assert "No such file" in prompt.enter("load missing.onnx")
    assert prompt.enter("matches (?f ?x)") == everything


@pytest.mark.parametrize(
    ("settings", "keys"),
    [("", "quit"), ("", CTRL_R + "qu"), ("bind -v\n", "quit"), ("bind -v\n", "quit\x1b0")],
    ids=["typing", "searching", "vi", "vi-command"],
)
def test_ctrl_c_drops_a_line_however_soon_it_follows_a_key(tmp_path, settings, keys):
    (tmp_path / ".editrc").write_text(settings)
    with start(tmp_path) as prompt:
        for _ in range(20):
            prompt.press(keys + CTRL_C)
            prompt.expect("\nuntwist> ")
        assert prompt.enter("equal t t") == "equal"


def test_ctrl_c_undoes_a_run(tmp_path):
    (tmp_path / "endless.rules").write_text("op f 1\nop g 1\nrule grow: (f ?x) => (f (g ?x))")
    with Terminal(tmp_path, "sandbox", "--rules", "endless.rules", "--node-limit", 1e9) as prompt:
        prompt.expect("untwist> ")
        prompt.enter("add (f a)")
        prompt.wait_until_editing()
        prompt.press("saturate\r")
        prompt.wait_until_editing(False)
        prompt.press(CTRL_C)
        prompt.expect(r"interrupted at \d+ nodes.*rule 'grow' made the most nodes.*\nuntwist> ")
        assert prompt.enter("matches (f ?x)").startswith("1 match\n")


def test_reload_repeats_the_session_on_the_saved_files(prompt, tmp_path):
    prompt.enter("saturate")
    (tmp_path / "graph.utg").write_text(GRAPH.replace("Relu", "Abs"))
    prompt.enter("reload")
    assert prompt.enter("equal y (Abs image)") == "equal"


def test_watch_reruns_at_each_save_and_survives_a_mistake(tmp_path):
    graph, rules, spare = tmp_path / "graph.utg", tmp_path / "my.rules", tmp_path / "spare"
    graph.write_text("x: f32[2,3]\ny = Transpose(Transpose(x))")
    rules.write_text("")
    with Terminal(tmp_path, "sandbox", "graph.utg", "--rules", "my.rules", "--watch") as terminal:
        assert "transposes 2 -> 2" in terminal.expect("watching 2 files")
        rules.write_text("rule both: (permute (permute ?x [1 0]) [1 0]) => ?y")
        assert "unbound variable '?y'" in terminal.expect("watching")
        spare.write_text(rules.read_text().replace("?y", "?x"))
        os.replace(spare, rules)
        assert "transposes 2 -> 0" in terminal.expect("watching")
        graph.write_text("x: f32[2,3]\ny = Transpose(x)")
        assert "transposes 1 -> 1" in terminal.expect(r"(?s)graph.utg changed.*watching")
        terminal.press(CTRL_C)
        assert terminal.process.wait(60) == -signal.SIGINT
