"""Print engine/tensor/standard.schemas from the installed onnx package.

.venv/bin/python scripts/write_schemas.py > engine/tensor/standard.schemas
"""

import re
from collections import defaultdict

import onnx
from onnx.defs import OpSchema

FIRST_OPSET = 7
HEAD = """\
# What a valid node of each standard op has, at each opset. scripts/write_schemas.py writes this.
#
#   OP@OPSET... : (OPERAND...) (RESULT...) VARIABLE=TYPE,... ATTRIBUTE:KIND...
#
# A line holds from OPSET until the op's next line, and one with nothing after the colon withdraws
# the op. An operand or a result is a variable, with `?` if it may be left out and `*` if it
# repeats. Those with one variable have one element type. `!` marks a required attribute.
newest {newest}"""
#: ONNX's name for an element type, where it is not untwist's.
RENAMED = {"float": "f32", "double": "f64", "bfloat16": "bf16"}
GROUPS = {
    "uints": {"u8", "u16", "u32", "u64"},
    "ints": {"i8", "i16", "i32", "i64"},
    "floats": {"f16", "f32", "f64"},
    "f8s": {"f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz"},
}
MARKS = {
    OpSchema.FormalParameterOption.Optional: "?",
    OpSchema.FormalParameterOption.Variadic: "*",
}


def element_types(spelt: list[str]) -> str:
    """Sequences and optionals have no element type here, and always pass."""
    names = {name[len("tensor(") : -1] for name in spelt if name.startswith("tensor(")}
    types = {
        RENAMED.get(n) or re.sub(r"^(u)int|^(i)nt|^(f)loat|^(c)omplex", shorten, n) for n in names
    }
    for group, members in GROUPS.items():
        if members <= types:
            types = types - members | {group}
    return ",".join(sorted(types))


def shorten(match: re.Match[str]) -> str:
    return match[match.lastindex or 0]


def facts(schema: OpSchema) -> str:
    if schema.deprecated:
        return ""
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    variables: dict[object, tuple[str, str]] = {}

    def spell(parameter: OpSchema.FormalParameter) -> str:
        mark = MARKS.get(parameter.option, "")
        if not parameter.is_homogeneous:
            return "_" + mark
        types = element_types(list(allowed.get(parameter.type_str, [parameter.type_str])))
        name = chr(ord("A") + len(variables))
        return variables.setdefault(parameter.type_str, (name, types))[0] + mark

    words = [f"({' '.join(map(spell, side))})" for side in (schema.inputs, schema.outputs)]
    words += [f"{name}={types}" for name, types in variables.values()]
    for name, attribute in sorted(schema.attributes.items()):
        kind = str(attribute.type).rpartition(".")[2]
        words.append(f"{name}:{kind.lower()}{'!' * attribute.required}")
    return " " + " ".join(words)


def main() -> None:
    newest = onnx.defs.onnx_opset_version()
    names = {each.name for each in onnx.defs.get_all_schemas_with_history() if not each.domain}
    ops: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(names):
        last = None
        for opset in range(FIRST_OPSET, newest + 1):
            now = facts(onnx.defs.get_schema(name, opset)) if onnx.defs.has(name, opset) else None
            if now != last:
                ops[now].append(f"{name}@{opset}")
            last = now
    print(HEAD.format(newest=newest))
    for text, versions in ops.items():
        print(f"{' '.join(versions)} :{text}")


if __name__ == "__main__":
    main()
