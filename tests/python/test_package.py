"""The installed package and its command. scripts/test-python runs these in a new environment."""

import importlib.metadata
import importlib.resources
import json
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import untwist

NCHW, NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
RANDOM = np.random.default_rng(0)
BIAS = RANDOM.standard_normal((4, 4, 4), dtype=np.float32)
WEIGHTS = RANDOM.standard_normal((4, 4, 3, 3), dtype=np.float32)


def sandwich(bias=BIAS, back=NHWC):
    graph = untwist.GraphBuilder()
    x = graph.transpose(graph.input("x", ["batch", 4, 4, 4]), NCHW)
    return graph.build(y=graph.transpose(graph.op("Relu", graph.op("Add", x, bias)), back))


def convolution():
    graph = untwist.GraphBuilder()
    x = graph.input("x", ["batch", 4, "height", "width"])
    return graph.build(y=graph.op("Relu", graph.op("Conv", x, WEIGHTS)))


def transposes(model):
    return sum(node.op_type == "Transpose" for node in model.graph.node)


def command(*words, code=0):
    program = Path(sysconfig.get_path("scripts")) / "untwist"
    done = subprocess.run([program, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_a_model_in_memory_is_optimised_and_not_changed():
    original = sandwich()
    model, report = untwist.optimize(original)
    assert (transposes(original), transposes(model)) == (2, 0)
    assert (report.transposes_before, report.transposes_after, report.optimal) == (2, 0, True)
    assert report.bytes_before > report.bytes_after == 0
    assert "2 -> 0" in str(report)
    assert untwist.verify(original, model)


def test_a_file_with_external_data_is_optimised(tmp_path):
    source, target = tmp_path / "model.onnx", tmp_path / "out" / "model.onnx"
    target.parent.mkdir()
    onnx.save(sandwich(), source, save_as_external_data=True, size_threshold=0)
    assert untwist.verify(source, untwist.optimize(source).model)
    assert transposes(untwist.optimize(source, output=target).model) == 0
    assert untwist.verify(source, target)


def test_a_private_model_stays_private_and_its_links_stay_inside(tmp_path):
    source, target = tmp_path / "in" / "model.onnx", tmp_path / "out.onnx"
    source.parent.mkdir()
    onnx.save(sandwich(), source, save_as_external_data=True, size_threshold=0, location="w")
    source.chmod(0o600)
    untwist.optimize(source, output=target)
    assert target.stat().st_mode & 0o777 == 0o600
    source.with_name("w").symlink_to(source.with_name("w").rename(tmp_path / "private"))
    with pytest.raises(untwist.InputError, match="leaves the model's folder"):
        untwist.optimize(source)


def test_the_report_says_why_and_may_hold_the_page():
    assert untwist.optimize(convolution(), "nhwc").report.html is None
    report = untwist.optimize(convolution(), "nhwc", html=True).report
    assert "between input 'x' and Conv" in report.why()
    data = json.loads(report.html.split('type="application/json">')[1].split("</script>")[0])
    assert sum("reason" in box for box in data["after"]) == report.transposes_after == 2


def test_calls_may_be_inlined():
    model = untwist.optimize(convolution(), "nhwc", inline_calls=True).model
    assert not model.functions and {node.domain for node in model.graph.node} == {""}
    assert untwist.verify(convolution(), model)


def test_a_backend_is_a_name_or_a_file(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('format = 1\nextends = "nhwc"\n')
    assert "nhwc" in untwist.backends()
    for backend in ("nhwc", path):
        model, report = untwist.optimize(convolution(), backend)
        assert transposes(model) == len(report.details["remaining"]) == 2
        assert untwist.verify(convolution(), model)


@pytest.mark.parametrize("layout", ["nhwc", "free", {"x": NHWC}])
def test_verify_allows_for_changed_boundaries(layout):
    model, _ = untwist.optimize(convolution(), "nhwc", input_layouts=layout, output_layouts="nhwc")
    assert transposes(model) == 0
    assert untwist.verify(convolution(), model)
    assert untwist.verify(model, convolution())
    del model.metadata_props[:]
    assert not untwist.verify(convolution(), model)


def test_verify_tells_a_wrong_axis_though_all_sizes_are_equal():
    for wrong in (sandwich(bias=BIAS.transpose(1, 2, 0)), sandwich(back=[0, 3, 2, 1])):
        result = untwist.verify(sandwich(), wrong)
        assert not result and result.errors["y"] > 0.1
        assert "output 'y' differs" in str(result)


def test_verify_does_not_pass_what_it_could_not_compare():
    broken = sandwich(bias=np.full(4, np.nan, np.float32))
    assert not untwist.verify(sandwich(), broken)
    assert "all NaN" in str(untwist.verify(broken, broken))


def test_verify_takes_sizes_and_inputs():
    shifted = sandwich(bias=BIAS + 1)
    assert not untwist.verify(sandwich(), shifted)
    assert untwist.verify(sandwich(), shifted, inputs={"x": np.full((1, 4, 4, 4), -9, np.float32)})
    with pytest.raises(untwist.InputError, match="Give sizes"):
        untwist.verify(convolution(), convolution(), sizes={"height": 1})
    with pytest.raises(untwist.UsageError, match="hieght"):
        untwist.verify(convolution(), convolution(), sizes={"hieght": 8})


def test_each_kind_of_error_has_its_class(tmp_path):
    (tmp_path / "junk.onnx").write_bytes(b"\xff" * 9)
    with pytest.raises(untwist.UsageError, match="nhwc"):
        untwist.optimize(sandwich(), "nhcw")
    with pytest.raises(untwist.UsageError, match="speed"):
        untwist.optimize(sandwich(), objective="speed")
    for name in ("junk.onnx", "missing.onnx"):
        with pytest.raises(untwist.InputError, match=name):
            untwist.optimize(tmp_path / name)
    with pytest.raises(untwist.OutputError) as caught:
        untwist.optimize(sandwich(), output=tmp_path / "missing" / "out.onnx")
    assert isinstance(caught.value, untwist.Error) and isinstance(caught.value, OSError)
    with pytest.raises(untwist.InputError, match="the model"):
        untwist.optimize(b"bytes")
    with pytest.raises(TypeError, match="ModelProto"):
        untwist.optimize(7)


def test_the_builder_refuses_what_cannot_run():
    graph = untwist.GraphBuilder()
    x = graph.input("x", [2, 3])
    for mistake in (lambda: graph.op("Rleu", x), lambda: graph.op("Relu", "z"), graph.build):
        with pytest.raises(untwist.UsageError):
            mistake()
    left, right = graph.op_with_results("Split", 2, x, num_outputs=2)
    assert len(graph.build(left=left, right=graph.op("Mul", right, 2.0)).graph.output) == 2
    with pytest.raises(untwist.InputError, match="MatMul"):
        graph.build(y=graph.op("MatMul", x, x))


def test_threads_get_the_same_bytes():
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda _: untwist.optimize(sandwich(), "tosa").model, range(16))
    assert len({model.SerializeToString() for model in results}) == 1


ENDLESS = """
import signal, sys, threading, time, untwist
graph = untwist.GraphBuilder()
x = graph.input("x", [2] * 6)
for k in range(300):
    perm = [*range(1, 6 - k % 3), 0, *range(6 - k % 3, 6)]
    x = graph.op("Add", x, graph.op("Transpose", x, perm=perm))
model = graph.build(y=x)
def work():
    while True:
        untwist.optimize(model)
"""


def test_ctrl_c_ends_a_search():
    script = (
        ENDLESS
        + """
def interrupt(*_):
    global searching
    searching = [thread for thread in threading.enumerate()[1:] if thread.is_alive()]
    if searching:
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise KeyboardInterrupt

signal.signal(signal.SIGALRM, interrupt)
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
try:
    work()
except KeyboardInterrupt:
    for thread in searching:
        thread.join()
    print("interrupted", len(searching))
"""
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "interrupted 1\n"


@pytest.mark.parametrize("layers", [3, 300])
def test_python_exits_beside_a_thread_that_is_optimising(layers):
    script = ENDLESS.replace("300", str(layers))
    script += "threading.Thread(target=work, daemon=True).start(); time.sleep(0.3)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_package_is_typed_and_needs_no_torch():
    assert (importlib.resources.files("untwist") / "py.typed").is_file()
    assert untwist.__version__ == importlib.metadata.version("untwist")
    assert "torch" not in sys.modules


def test_the_command_optimises_and_verifies(tmp_path):
    source, target, wrong = (tmp_path / f"{name}.onnx" for name in ("a", "b", "c"))
    onnx.save(sandwich(), source)
    onnx.save(sandwich(back=[0, 3, 2, 1]), wrong)
    command("optimize", source, "-o", target, "--report", tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text())["after"]["transposes"] == 0
    assert "agree" in command("verify", source, target, "--size", "batch=5")
    assert "differs" in command("verify", source, wrong, code=1)
    assert "NAME=N" in command("verify", source, target, "--size", "5", code=2)
    assert "missing.onnx" in command("verify", source, tmp_path / "missing.onnx", code=3)
    assert "missing.onnx" in command("optimize", tmp_path / "missing.onnx", code=3)
    assert "verify" in command("--help")
    assert untwist.__version__ in command("--version")


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    scope = {}
    exec(page.split("```python\n")[1].split("```")[0], scope)
    assert scope["report"].optimal


def tflite_sandwich(scale=1.0):
    sys.path.append(str(Path(__file__).parents[1] / "cli"))
    import tflite_files as tfl

    b = tfl.Builder()
    x = b.transpose(b.input([1, 4, 4, 4], dynamic=[0]), NCHW)
    x = b.op("MUL", [x, b.constant(BIAS * np.float32(scale))], b.like(x))
    return tfl.pack(b.finish(b.transpose(x, NHWC)))


def test_a_tflite_model_is_bytes_or_a_file(tmp_path):
    original, source = tflite_sandwich(), tmp_path / "m.tflite"
    source.write_bytes(original)
    model, report = untwist.optimize(original)
    assert (report.backend, report.transposes_before, report.transposes_after) == ("litert", 2, 0)
    assert untwist.verify(original, model) and not untwist.verify(tflite_sandwich(2), model)
    assert untwist.optimize(source, output=tmp_path / "out.tflite").model == model
    assert "agree" in command("verify", source, tmp_path / "out.tflite")
    assert untwist.verify(source, untwist.optimize(source, input_layouts={"x0": NCHW}).model)
    with pytest.raises(untwist.UsageError, match="tf2onnx"):
        untwist.optimize(source, output=tmp_path / "out.onnx")
    with pytest.raises(untwist.UsageError, match="one format"):
        untwist.verify(source, sandwich())
    with pytest.raises(untwist.InputError, match="truncated"):
        untwist.optimize(original[:100])
