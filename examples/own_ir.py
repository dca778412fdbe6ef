"""A compiler's own IR goes through the optimiser, under the compiler's own cost."""

import untwist

# Each instruction is a result, an op, an operand and its arguments.
PROGRAM = [
    ("a", "shuffle", "x", [0, 3, 1, 2]),
    ("b", "clamp", "a", []),
    ("c", "normalise", "b", [1]),
    ("y", "shuffle", "c", [0, 2, 3, 1]),
]
# The ONNX op that each op is, and the attribute that holds its arguments.
OPS = {
    "shuffle": ("Transpose", "perm"),
    "clamp": ("Relu", ""),
    "normalise": ("MeanVarianceNormalization", "axes"),
}


def cycles(node: untwist.Node) -> float:
    return node.measures["elements"] * (4 if node.op == "Transpose" else 1)


graph = untwist.GraphBuilder()
values = {"x": graph.input("x", [1, 8, 8, 16])}
for result, op, operand, arguments in PROGRAM:
    standard, attribute = OPS[op]
    attributes = {attribute: arguments} if attribute else {}
    values[result] = graph.op(standard, values[operand], **attributes)

model, report = untwist.optimize(graph.build(y=values["y"]), costs=cycles)

own = {standard: op for op, (standard, _) in OPS.items()}
for node in model.graph.node:
    if node.op_type in own:
        print(own[node.op_type], *(number for each in node.attribute for number in each.ints))
print(f"{report.cost_before:.0f} -> {report.cost_after:.0f} cycles")
