"""The examples in the docs run, and print what the docs say.

A block whose first line is `# NAME` is saved under that name, for the `console` blocks that follow
it. Any other block of a known language must be accepted as it is. With UPDATE_DOCS=1, the
`console` blocks are rewritten with what the commands print.
"""

import os
import re
import shlex
import subprocess

import pytest
from conftest import PROGRAM, ROOT

PAGES = [
    "tutorial",
    "sandbox",
    "tensor-rules",
    "rule-language",
    "backend-file",
    "ops",
    "architecture",
    "costs",
]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
TYPED = re.compile(r"^(?:untwist|    \.\.\.)> (.*)$", re.MULTILINE)
READERS = {
    "utg": ["print"],
    "toml": ["backends"],
    "rules": ["sandbox", "--extra-rules"],
    "terms": ["sandbox", "--rules", "open.rules"],
}
# Times, and the counts that any change to the checker's generator moves.
UNSTEADY = re.compile(r"(?m) +\d+\.\d+( ms)?$|\d+ matches in \d+ graphs")


def transcript(block, folder):
    text = ""
    for command, shown in re.findall(r"(?ms)^\$ (untwist .*?)\n(.*?)(?=^\$ |\Z)", block):
        done = subprocess.run(
            [PROGRAM, *shlex.split(command)[1:]],
            input="\n".join(TYPED.findall(shown)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=folder,
            timeout=300,
        )
        text += f"$ {command}\n{done.stdout}"
    return text


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(untwist, tmp_path, page):
    path = ROOT / "docs" / f"{page}.md"
    (tmp_path / "open.rules").write_text("open")
    tried = []

    def run(block):
        language, text = block.groups()
        if named := re.match(r"# ([\w-]+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
        elif language == "console":
            tried.append(text)
            return f"```console\n{transcript(text, tmp_path)}```"
        elif language in READERS:
            tried.append(text)
            (tmp_path / f"example.{language}").write_text(text)
            untwist(*READERS[language], f"example.{language}", cwd=tmp_path, input="")
        return block[0]

    printed = BLOCK.sub(run, path.read_text())
    assert tried
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(printed)
    assert UNSTEADY.sub("", printed) == UNSTEADY.sub("", path.read_text())


def test_the_tutorial_lowers_the_count_with_an_op_and_then_with_a_rule():
    text = (ROOT / "docs" / "tutorial.md").read_text()
    assert re.findall(r"^transposes +4 -> (\d)", text, re.MULTILINE) == ["3", "2", "0"]


def test_every_sandbox_command_is_documented(untwist):
    page = (ROOT / "docs" / "sandbox.md").read_text()
    lines = untwist("sandbox", input="help").stdout.splitlines()[1:]
    assert len(lines) > 20
    assert [line for line in lines if not re.search(rf"`{line.split()[0]}[ `]", page)] == []


def test_every_op_kind_is_documented():
    kinds = re.search(
        r"(?s)enum class OpKind.*?};", (ROOT / "engine/tensor/op_table.hpp").read_text()
    )
    page = (ROOT / "docs" / "ops.md").read_text().split("## Kinds")[1].split("\n## ")[0]
    names = re.findall(r"(?m)^  (\w+),", kinds[0])
    assert len(names) > 20
    assert [name for name in names if f"`{name}`" not in page] == []


def test_every_standard_rule_is_documented():
    files = sorted((ROOT / "rules").glob("*.rules"))
    rules = {
        (f.name, name) for f in files for name in re.findall(r"(?m)^rule (\S+):", f.read_text())
    }
    listed, file = set(), None
    for line in (ROOT / "docs" / "rules.md").read_text().splitlines():
        if row := re.match(r"\| (?:`(\S+\.rules)` )?\| (`.*?) \|", line):
            file = row[1] or file
            listed |= {(file, name) for name in re.findall(r"`(\S+)`", row[2])}
    assert listed == rules
