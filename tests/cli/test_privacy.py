"""No output shows what its reader could not see before, and the only copy is never at risk."""

import os
import subprocess

import pytest
from onnx_files import save_external, weighted_model


@pytest.fixture
def source(tmp_path):
    (tmp_path / "model" / "data").mkdir(parents=True)
    path = save_external(weighted_model(), tmp_path / "model" / "m.onnx", location="data/w")
    for file in (path, path.parent / "data" / "w"):
        file.chmod(0o644)
    return path


def link_away(path, target):
    target.parent.mkdir(exist_ok=True)
    path.rename(target)
    path.symlink_to(target)


@pytest.mark.parametrize("link", ["data", "data/w"])
@pytest.mark.parametrize("target", ["private", "model-private/w"])
def test_a_link_cannot_leave_the_folder(untwist, source, tmp_path, link, target):
    link_away(source.parent / link, tmp_path / target)
    done = untwist("optimize", source, "-o", tmp_path / "out.onnx", code=3)
    assert "'data/w' is reached by a link that leaves the model's folder" in done.stderr
    assert not list(tmp_path.glob("out*"))


def test_nor_can_a_text_graphs(untwist, source, tmp_path):
    link_away(source.parent / "data", tmp_path / "private")
    text = source.with_name("g.utg")
    text.write_text('w: u8[4] = file("data/w")\ny = Neg(w)\n')
    assert "leaves the model's folder" in untwist("print", text, code=3).stderr


def test_links_within_the_folder_and_to_the_folder_are_followed(untwist, source, tmp_path):
    link_away(source.parent / "data" / "w", source.with_name("weights"))
    (tmp_path / "alias").symlink_to(source.parent)
    untwist("optimize", tmp_path / "alias" / "m.onnx", "-o", tmp_path / "out.onnx")


def modes(untwist, source, folder, umask=0o022):
    outputs = ["-o", folder / "out.onnx", "--report", folder / "out.json"]
    untwist("optimize", source, *outputs, "--html", folder / "out.html", umask=umask)
    written = list(folder.glob("out*"))
    assert len(written) == 4
    return {path.stat().st_mode & 0o777 for path in written}


@pytest.mark.parametrize("private", ["m.onnx", "data/w"])
@pytest.mark.parametrize(("given", "expected"), [(0o600, 0o600), (0o640, 0o640), (0o444, 0o644)])
def test_outputs_are_no_more_readable_than_any_input(
    untwist, source, tmp_path, private, given, expected
):
    (source.parent / private).chmod(given)
    assert modes(untwist, source, tmp_path) == {expected}


def test_an_older_output_does_not_lend_its_permissions(untwist, source, tmp_path):
    assert modes(untwist, source, tmp_path) == {0o644}
    source.chmod(0o600)
    assert modes(untwist, source, tmp_path) == {0o600}


def test_the_umask_still_holds(untwist, source, tmp_path):
    assert modes(untwist, source, tmp_path, umask=0o077) == {0o600}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_another_group_gains_nothing(untwist, source, tmp_path):
    os.chown(source, -1, os.getegid() + 1)
    source.chmod(0o640)
    assert modes(untwist, source, tmp_path) == {0o600}


def test_the_input_is_replaced_only_by_what_has_reached_the_disk(untwist, source, tmp_path):
    failing = tmp_path / "failing_disk.so"
    code = '#include <cerrno>\nextern "C" int fsync(int) { errno = EIO; return -1; }'
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", failing], input=code.encode(), check=True
    )
    env = {**os.environ, "LD_PRELOAD": str(failing), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    before = source.read_bytes(), sorted(source.parent.iterdir())
    assert "Input/output error" in untwist("optimize", source, "-o", source, code=4, env=env).stderr
    assert (source.read_bytes(), sorted(source.parent.iterdir())) == before
    untwist("optimize", source, "-o", tmp_path / "out.onnx", env=env)
