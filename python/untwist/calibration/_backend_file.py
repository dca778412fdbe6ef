"""Writes costs into a backend file."""

import json
import re
import textwrap

from untwist._core import InputError
from untwist.calibration._families import Family
from untwist.calibration._fit import Case
from untwist.calibration._targets import Target

_MARK = "# `untwist calibrate` wrote all that follows, and replaces it when it is run again."


def kept_part(text: str | None, name: str, target: Target) -> str:
    """What comes before the costs: the file's own settings, or those of a new file."""
    if text is None:
        return f"format = 1\nextends = {json.dumps(target.backend)}\n"
    kept = text.partition(_MARK)[0].rstrip() + "\n"
    if re.search(r"^\s*\[\s*costs\b", kept, re.MULTILINE):
        raise InputError(f"{name} has costs that were written by hand; name another file")
    return kept


def costs_part(target: Target, error: float, entries: dict[Family, list[Case]]) -> str:
    lines = [
        "",
        _MARK,
        *textwrap.wrap(target.description, 100, initial_indent="# ", subsequent_indent="# "),
    ]
    lines += ["[costs]", f"unit = {json.dumps(target.unit)}", f"error = {error:.2f}"]
    if target.dtypes[0] == "int8":
        lines.append(
            "float_width = 1  # A float tensor stands for one that is yet to be quantised."
        )
    if target.host:
        lines.append(f"host = {_inline({'each': target.host[1], 'reads': target.host[0]})}")
    for family, cases in entries.items():
        lines += ["", f"[costs.ops.{family.name}]"]
        for key, words in (("ops", family.ops), ("kinds", family.kinds)):
            lines += [f"{key} = {json.dumps(words.split())}"] * bool(words)
        lines.append("cases = [")
        for case in cases:
            bounds = {"at_most": case.at_most} if case.at_most else {}
            lines.append(f"  {_inline(bounds | case.prices)},")
        lines.append("]")
    return "\n".join(lines) + "\n"


def _inline(value: object) -> str:
    if not isinstance(value, dict):
        return f"{value:.12g}"
    pairs = (
        f"{key if key.isidentifier() else json.dumps(key)} = {_inline(each)}"
        for key, each in value.items()
    )
    return "{ " + ", ".join(pairs) + " }"
