"""A model, its data and its report appear whole or not at all, and the input is never damaged."""

import functools
import json
import math
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest
from conftest import PROGRAM
from onnx import TensorProto
from onnx_files import (
    assert_same,
    model_of,
    node,
    refer,
    region,
    run,
    save,
    save_external,
    snapshot,
    transposes,
    value,
    weighted_model,
    with_pooling,
)


@pytest.fixture(params=["onnx", "nhwc"])
def backend(request):
    return request.param


@pytest.fixture
def optimize(untwist, backend):
    return functools.partial(untwist, "optimize", "--backend", backend)


@pytest.fixture
def source(tmp_path, backend):
    model = with_pooling(weighted_model()) if backend == "nhwc" else weighted_model()
    return save_external(model, tmp_path / "m.onnx")


def large_model(path, count, size, one_file=True):
    """`count` weights of `size` bytes that no rule touches, in files that are mostly holes."""
    nodes, tensors, outputs = region(), [], [value("y")]
    for k in range(count):
        file, offset = (path.with_name("w"), k * size) if one_file else (path.with_name(f"w{k}"), 0)
        with open(file, "ab") as data:
            data.truncate(offset + size - 4)
            data.write(b"end%c" % k)
        tensor = TensorProto(name=f"w{k}", data_type=TensorProto.FLOAT, dims=[size // 16, 4])
        tensors.append(refer(tensor, file.name, offset=offset, length=size))
        nodes.append(node("Gather", [f"w{k}", "i"], [f"row{k}"]))
        outputs.append(value(f"row{k}", [4]))
    inputs = [value("x"), value("i", [], TensorProto.INT64)]
    return save(model_of(nodes, inputs, outputs, initializer=tensors), path)


def test_the_output_may_be_the_input_again_and_again(optimize, source):
    expected = run(source)
    original_data = Path(f"{source}.data").read_bytes()
    backup = source.with_name("backup.onnx")
    backup.write_bytes(source.read_bytes())
    for _ in range(3):
        optimize(source, "-o", source)
        assert transposes(onnx.load(source)) == 0
        assert_same(run(source), expected)
    assert Path(f"{source}.data").read_bytes() == original_data
    assert_same(run(backup), expected)


def test_an_input_with_inline_weights_may_be_the_output(optimize, tmp_path):
    source = save(weighted_model(), tmp_path / "m.onnx")
    source.chmod(0o640)
    expected = run(source)
    optimize(source, "-o", source)
    assert_same(run(source), expected)
    assert (list(tmp_path.iterdir()), source.stat().st_mode & 0o777) == ([source], 0o640)


def test_the_inputs_data_may_have_the_name_that_the_outputs_would(optimize, source):
    renamed = source.rename(source.with_name("renamed.onnx"))
    before = snapshot(source.parent)
    optimize(renamed, "-o", source)
    assert before.items() <= snapshot(source.parent).items()
    assert_same(run(source), run(renamed))


def test_a_renamed_output_keeps_its_data(untwist, optimize, source, tmp_path):
    untwist("convert", source, "-o", tmp_path / "out.onnx")
    earlier = (tmp_path / "out.onnx").rename(tmp_path / "earlier.onnx")
    optimize(source, "-o", tmp_path / "out.onnx")
    assert_same(run(earlier), run(source))


def test_a_second_run_gives_the_same_files(optimize, source, tmp_path):
    optimize(source, "-o", tmp_path / "out.onnx")
    first = snapshot(tmp_path)
    optimize(source, "-o", tmp_path / "out.onnx")
    assert snapshot(tmp_path) == first
    (tmp_path / "out.onnx").unlink()
    optimize(source, "-o", tmp_path / "out.onnx")
    assert snapshot(tmp_path) == first


@pytest.mark.parametrize(
    ("output", "report", "code"),
    [
        ("m.onnx.data", "r.json", 2),
        ("out.onnx", "m.onnx.data", 2),
        ("out.onnx", "m.onnx", 2),
        ("out.onnx", "out.onnx", 2),
        ("absent/out.onnx", "r.json", 4),
        ("out.onnx", "absent/r.json", 4),
        ("out.onnx", "x" * 300, 4),
        (".", "r.json", 4),
        ("out.onnx", "/dev/full", 4),
    ],
)
def test_a_bad_destination_changes_nothing(
    untwist, optimize, source, tmp_path, output, report, code
):
    untwist("convert", source, "-o", tmp_path / "out.onnx")
    before = snapshot(tmp_path)
    done = optimize(source, "-o", output, "--report", report, cwd=tmp_path, code=code)
    assert done.stderr.count("\n") == 1
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("output", ["m.onnx", "new.onnx", "new.utg"])
def test_running_out_of_room_changes_nothing(optimize, source, tmp_path, output):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    before = snapshot(tmp_path)
    done = optimize(source, "-o", tmp_path / output, code=4, preexec_fn=limit_files)
    assert "cannot write" in done.stderr and "File too large" in done.stderr
    assert snapshot(tmp_path) == before


def test_a_result_that_fails_its_check_is_not_written(untwist, tmp_path):
    # The interpreter cannot run this op, so its false row is taken on trust.
    (tmp_path / "false.ops").write_text("version 1\nMaxUnpool@9 : elementwise")
    (tmp_path / "g.utg").write_text("""x: f32[2,3,4]; i: i64[2,3,4]
        y = Transpose(MaxUnpool(Transpose(x), Transpose(i), kernel_shape=[2]))""")
    before = snapshot(tmp_path)
    done = untwist(
        "optimize", "g.utg", "--ops", "false.ops", "-o", "out.onnx", cwd=tmp_path, code=70
    )
    assert "bug in untwist" in done.stderr and "'y' is f32[2,3,5], not f32[3,3,4]" in done.stderr
    assert snapshot(tmp_path) == before


def test_a_result_past_the_backends_limits_is_not_written(untwist, tmp_path):
    (tmp_path / "b.toml").write_text(
        'format = 1\nname = "b"\n[limits.low]\nops = "*"\nmax_rank = 2'
    )
    (tmp_path / "g.utg").write_text("x: f32[2,2,2]; y = Relu(x)")
    before = snapshot(tmp_path)
    done = untwist("optimize", "g.utg", "-b", "b.toml", "-o", "out.onnx", cwd=tmp_path, code=3)
    assert "Relu" in done.stderr and "limit 'low'" in done.stderr
    assert snapshot(tmp_path) == before


def test_a_link_is_replaced_and_its_target_kept(optimize, tmp_path):
    blob = save(weighted_model(), tmp_path / "blob")
    link = tmp_path / "m.onnx"
    link.symlink_to("blob")
    optimize(link, "-o", link)
    assert (transposes(onnx.load(link)), blob.read_bytes()) == (
        0,
        weighted_model().SerializeToString(),
    )


@pytest.mark.parametrize("victim", ["m.onnx", "m.onnx.data"])
def test_a_report_alone_cannot_replace_the_input(optimize, source, tmp_path, victim):
    before = snapshot(tmp_path)
    assert "holds the input" in optimize(source, "--report", tmp_path / victim, code=2).stderr
    assert snapshot(tmp_path) == before


def test_the_summary_stays_out_of_a_piped_report(optimize, source):
    done = optimize(source, "--report", "/dev/stdout")
    assert json.loads(done.stdout) and "transposes" in done.stderr


def test_pipes(tmp_path, backend):
    model = weighted_model().SerializeToString()
    command = [PROGRAM, "optimize", "-b", backend, "/dev/stdin", "-o", "/dev/stdout"]
    (tmp_path / "out.onnx").write_bytes(subprocess.check_output(command, input=model, timeout=60))
    assert_same(run(tmp_path / "out.onnx"), run(save(weighted_model(), tmp_path / "in.onnx")))


def bytes_written(process):
    fields = dict(
        line.split(": ") for line in Path(f"/proc/{process.pid}/io").read_text().splitlines()
    )
    return int(fields["wchar"])


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_nothing(tmp_path, backend, stop):
    source = large_model(tmp_path / "m.onnx", 200, 16 << 20)
    (tmp_path / "out.onnx").write_bytes(b"old")
    before = sorted(tmp_path.iterdir())
    command = [PROGRAM, "optimize", source, "-o", "out.onnx", "--report", "r.json", "-b", backend]

    def allow_interrupts():  # a shell ignores them in a background job
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(command, cwd=tmp_path, preexec_fn=allow_interrupts) as process:
        while bytes_written(process) < 1 << 20:
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(stop)
    assert process.returncode == -stop
    assert (sorted(tmp_path.iterdir()), (tmp_path / "out.onnx").read_bytes()) == (before, b"old")


def peak_mib(*words):
    """A child inherits its parent's peak, so the command is started from a small process."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, PROGRAM, *words], timeout=280)
    return math.ceil(int(printed.split()[-1]) / 1024)


@pytest.mark.parametrize(("backend", "one_file"), [("onnx", True), ("nhwc", False)])
def test_three_gibibytes_pass_in_little_memory(tmp_path, backend, one_file):
    size = 1 << 30
    source, output = large_model(tmp_path / "m.onnx", 3, size, one_file), tmp_path / "out.onnx"
    assert peak_mib("optimize", source, "-o", output, "-b", backend) < 300
    result = onnx.load(output, load_external_data=False)
    assert (transposes(result), len(result.graph.initializer)) == (0, 3)
    with open(f"{output}.data", "rb") as data:
        os.unlink(data.name)
        for tensor in result.graph.initializer:
            data.seek(int(tensor.external_data[1].value) + size - 4)
            assert data.read(4) == b"end%c" % int(tensor.name[1:])


def test_a_model_that_would_pass_two_gibibytes_moves_to_external_data(optimize, tmp_path):
    size = 1 << 24
    (tmp_path / "w.bin").touch()
    os.truncate(tmp_path / "w.bin", size)
    lines = [f'w{k}: u8[{size}] = file("w.bin"); y{k} = a.Use(w{k})' for k in range(128)]
    (tmp_path / "m.utg").write_text("\n".join(lines))
    optimize(tmp_path / "m.utg", "-o", tmp_path / "out.onnx")
    data = tmp_path / "out.onnx.data"
    # The tensors share their bytes, in the output too.
    assert (data.stat().st_size, (tmp_path / "out.onnx").stat().st_size < 50_000) == (size, True)
    data.unlink()


def test_threads_permute_large_weights_to_the_same_bytes(untwist, optimize, tmp_path):
    (tmp_path / "g.utg").write_text(
        "x: f32[701,601]; y = Transpose(Mul(Transpose(x), f32[601,701] random))"
    )
    for threads in (1, 3):
        optimize("g.utg", "-o", f"{threads}.onnx", "--threads", threads, cwd=tmp_path)
    assert transposes(onnx.load(tmp_path / "3.onnx")) == 0
    assert (tmp_path / "1.onnx").read_bytes() == (tmp_path / "3.onnx").read_bytes()
    untwist("convert", "g.utg", "-o", "in.onnx", cwd=tmp_path)
    assert_same(run(tmp_path / "3.onnx"), run(tmp_path / "in.onnx"))
