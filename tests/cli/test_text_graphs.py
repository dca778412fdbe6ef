"""The text form through the command."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_files import assert_same, model_of, region, run, save, transposes, weighted_model

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "text-graphs.md"
EXAMPLES = re.findall(r"```utg\n(.*?)```", MANUAL.read_text(), re.S)
TYPED = """x: f32[N,3,4]
t = Transpose(x, perm=[0,2,1])
y = Transpose(Add(t, [1.0, 2.0, 3.0]), perm=[0,2,1])
"""


def test_a_typed_graph_is_optimised_as_onnx_is(untwist, tmp_path):
    (tmp_path / "g.utg").write_text(TYPED)
    untwist("optimize", tmp_path / "g.utg", "-o", tmp_path / "out.onnx")
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert transposes(onnx.load(tmp_path / "out.onnx")) == 0
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    assert_same(run(tmp_path / "out.onnx", x=x), [x + np.float32([[1], [2], [3]])])


TEXT_FILES = {
    "g.utg": """# é
x: f32[1,4,4,2]
t = my.Op(Transpose(x, perm=[0,3,1,2]))
y = Transpose(MaxPool(t, kernel_shape=[2,2]), perm=[0,2,3,1])
""",
    "r.ops": "# é\nversion 1\ndomain my 1\nOp : elementwise\n",
    "b.toml": '# é\nformat = 1\nextends = "nhwc"\nname = "mine"\n',
    "r.rules": "untwist-rules 1\n# é\nrule mine:\n  (permute ?x ?p) if (identity ?p) => ?x\n",
}
SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "no final newline": str.rstrip,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_files_read_the_same_however_they_are_saved(untwist, tmp_path, form):
    def result(change):
        for name, text in TEXT_FILES.items():
            (tmp_path / name).write_bytes(change(text).encode())
        files = ["g.utg", "--ops", "r.ops", "--backend", "b.toml", "--extra-rules", "r.rules"]
        untwist("optimize", *files, "-o", "out.onnx", cwd=tmp_path)
        return onnx.load(tmp_path / "out.onnx")

    plain = result(str)
    assert [each.domain for each in plain.graph.node] == ["my", "untwist.mine"]
    assert result(SAVED_AS[form]) == plain


def test_print_shows_inferred_shapes(untwist, tmp_path):
    (tmp_path / "g.utg").write_text(TYPED)
    assert (
        "t: f32[N,4,3] = Transpose(x, perm=[0,2,1])\n"
        in untwist("print", tmp_path / "g.utg").stdout
    )


def test_print_shows_a_model_that_cannot_run_and_says_why(untwist, tmp_path):
    (tmp_path / "g.utg").write_text("x: f32[2]; y = Add(x, [1.0, 2.0, 3.0])")
    done = untwist("print", tmp_path / "g.utg")
    assert "y = Add(x" in done.stdout and "cannot run: Add producing 'y'" in done.stderr


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_examples_are_valid_and_run(untwist, tmp_path, example):
    (tmp_path / "g.utg").write_text(example)
    untwist("convert", tmp_path / "g.utg", "-o", tmp_path / "g.onnx")
    onnx.checker.check_model(tmp_path / "g.onnx", full_check=True)
    assert all(np.isfinite(output).all() for output in run(tmp_path / "g.onnx"))


def test_printed_text_is_small_and_notices_changed_weights(untwist, tmp_path):
    model = weighted_model()
    source, text = save(model, tmp_path / "m.onnx"), tmp_path / "m.utg"
    text.write_text(untwist("print", source).stdout)
    assert text.stat().st_size < 1000
    assert "weights" in untwist("convert", text, "-o", source, code=2).stderr
    model.graph.initializer[0].raw_data = model.graph.initializer[1].raw_data
    save(model, source)
    assert "has changed" in untwist("print", text, code=3).stderr


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('folder "{0}"\nw: u8[4] = file("private")', "needs its checksum"),
        ('folder "{0}"\nw: u8[4] = file("private", 0, "0123")', "has changed"),
        ('w: u8[4] = file("{0}/private")', "absolute path"),
        ('w: u8[4] = file("../private")', "'..'"),
    ],
)
def test_text_cannot_copy_a_file_from_another_folder(untwist, tmp_path, lines, cause):
    (tmp_path / "private").write_text("1234")
    (tmp_path / "graphs").mkdir()
    (tmp_path / "graphs" / "g.utg").write_text(lines.format(tmp_path) + "\noutput w")
    assert cause in untwist("print", tmp_path / "graphs" / "g.utg", code=3).stderr


def test_print_says_what_it_leaves_out(untwist, tmp_path):
    model = model_of(region())
    assert "left out" not in untwist("print", save(model, tmp_path / "m.onnx")).stdout
    model.doc_string = "why"
    assert "left out" in untwist("print", save(model, tmp_path / "m.onnx")).stdout


def test_print_infers_by_further_rows(untwist, tmp_path):
    (tmp_path / "g.utg").write_text("x: f32[2,3]\ny = acme.Squash(x)")
    (tmp_path / "own.ops").write_text("version 1\ndomain acme\nSquash : elementwise")
    assert "y: f32[2,3]" not in untwist("print", "g.utg", cwd=tmp_path).stdout
    assert "y: f32[2,3]" in untwist("print", "g.utg", "--ops", "own.ops", cwd=tmp_path).stdout
    untwist("convert", "g.utg", "--ops", "own.ops", "-o", "out.utg", cwd=tmp_path)
    assert "y: f32[2,3]" in (tmp_path / "out.utg").read_text()
