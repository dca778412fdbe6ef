"""The installed library, as a program outside the checkout meets it."""

import json
import os
import re
import shutil
import subprocess

import onnx
import pytest
from conftest import PROGRAM, ROOT

PAGE = (ROOT / "docs" / "cpp-api.md").read_text()


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check_output(folder, name):
    """The program prints what the manual says that it does."""
    promised = re.search(rf"^\$ \./{name}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert run(folder / name, cwd=folder) == promised[1]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stage")
    run("meson", "install", "-C", PROGRAM.parent, "--no-rebuild", "--destdir", folder)
    return folder


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "examples")


def test_headers_keep_to_their_folder(stage):
    (include,) = stage.rglob("include")
    assert os.listdir(include) == ["untwist"]
    assert sorted(os.listdir(include / "untwist")) == ["engine.hpp", "internal", "optimize.hpp"]
    for header in include.rglob("*.hpp"):
        text = header.read_text()
        assert text.startswith("// Internal") == (header.parent.name != "untwist")
        for name in re.findall(r"^#include (.*)", text, re.MULTILINE):
            assert re.fullmatch(r'"untwist/internal/.*"|<\w+>|<emmintrin\.h>', name), header


@pytest.mark.parametrize("name", ["tensor_graph", "own_ir", "arithmetic", "analysis"])
def test_pkg_config(stage, examples, name):
    (description,) = stage.rglob("untwist.pc")
    staged = {"PKG_CONFIG_PATH": str(description.parent), "PKG_CONFIG_SYSROOT_DIR": str(stage)}
    flags = run("pkg-config", "--cflags", "--libs", "untwist", env=os.environ | staged).split()
    run("c++", "-std=c++20", "-Wall", "-Werror", f"{name}.cpp", "-o", name, *flags, cwd=examples)
    check_output(examples, name)
    if name == "tensor_graph":
        onnx.checker.check_model(examples / "optimized.onnx", full_check=True)


def test_cmake(stage, examples):
    (include,) = stage.rglob("include")
    build = examples / "build"
    run(
        "cmake", "-G", "Ninja", "-S", examples, "-B", build, f"-DCMAKE_PREFIX_PATH={include.parent}"
    )
    run("cmake", "--build", build, "-j", 1, "--target", "arithmetic")
    check_output(build, "arithmetic")
    assert run(build / "arithmetic", "(* (+ y 0) (+ 1 0))") == "y costs 1 (saturated)\n"


def test_meson_subproject(examples):
    """Building it compiles the library again, so that is left to UNTWIST_BUILD_SUBPROJECT=1."""
    (examples / "subprojects").mkdir()
    (examples / "subprojects" / "untwist").symlink_to(ROOT)
    build = examples / "build"
    run("meson", "setup", build, examples, "--wrap-mode=forcefallback", "--buildtype=plain")
    targets = json.loads(run("meson", "introspect", "--targets", build))
    assert ("untwist", "static library") in {(each["subproject"], each["type"]) for each in targets}
    # This much shows that the headers are made in time, and found.
    run("ninja", "-C", build, "arithmetic.p/arithmetic.cpp.o")
    if os.environ.get("UNTWIST_BUILD_SUBPROJECT"):
        for name in ["tensor_graph", "arithmetic"]:
            run("ninja", "-C", build, "-j", 1, name)
            check_output(build, name)


def test_a_source_build_names_the_libraries_that_it_lacks(tmp_path):
    blind = os.environ | {"CXX": "c++ -nostdinc"}
    done = subprocess.run(
        ["meson", "setup", tmp_path, ROOT], capture_output=True, text=True, env=blind
    )
    packages = re.search(r"ERROR: .*xxhash\.h.* apt-get install (.*)", done.stdout)[1].split()
    assert len(packages) > 10
    for file in ["scripts/install-packages", "docs/python.md"]:
        assert set(packages) <= set((ROOT / file).read_text().split()), file


def test_the_manual_quotes_the_examples():
    sources = [path.read_text() for path in (ROOT / "examples").iterdir() if path.is_file()]
    blocks = re.findall(r"^```(?:cpp|cmake|meson)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
    assert len(blocks) >= 5
    for block in blocks:
        assert any("".join(block.split()) in "".join(text.split()) for text in sources), block
    assert len((ROOT / "examples" / "arithmetic.cpp").read_text().splitlines()) < 60
