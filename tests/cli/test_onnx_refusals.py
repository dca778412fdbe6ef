"""Bad files are refused in one line that names the cause and the place, under caps on memory and
time, and nothing is written."""

import gzip
import os
import pickle

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_files import capped, model_of, node, refer, region, save, value, weighted_model, weights


@pytest.fixture(params=["onnx", "nhwc"])
def refused(request, untwist, tmp_path):
    def check(content, *words):
        source, output = tmp_path / "in.onnx", tmp_path / "out.onnx"
        if content is not None:
            source.write_bytes(
                content if isinstance(content, bytes) else content.SerializeToString()
            )
        command = ["optimize", source, "-o", output, "-b", request.param]
        message = untwist(*command, code=3, errors="replace", **capped()).stderr
        assert message.count("\n") == 1 and len(message) < 1000, message
        for word in words:
            assert word in message
        assert not list(tmp_path.glob("out*"))

    return check


def test_missing_file(refused):
    refused(None, "in.onnx", "No such file")


def test_folder(refused, tmp_path):
    (tmp_path / "in.onnx").mkdir()
    refused(None, "folder")


def test_endless_device(refused, tmp_path):
    (tmp_path / "in.onnx").symlink_to("/dev/zero")
    refused(None, "not a regular file")


@pytest.mark.parametrize("kept", [2, 3, 100, 20000, -7, -6, -1])
def test_truncated(refused, kept):
    refused(weighted_model().SerializeToString()[:kept], "in.onnx", "truncated")


LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
OTHER_FORMATS = {
    "empty": b"",
    "Git LFS pointer": LFS,
    "zip archive": b"PK\x03\x04" + bytes(60),
    "pickle": pickle.dumps({"weight": 1}, 2),
    "gzip": gzip.compress(b"model", mtime=0),
    "ONNX Runtime": b"\x14\0\0\0ORTM" + bytes(60),
    "safetensors": b'\x08\0\0\0\0\0\0\0{"a": 1}',
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(60),
    "GGUF": b"GGUF\x03\0\0\0",
    "web page": b"\n<!DOCTYPE html><html>",
    "JSON": b'{"error": "not found"}',
    "text format": str(model_of(region())).encode(),
    "this is text": b"Entry not found",
    "not an ONNX model": weights("w", 3).SerializeToString(),
}


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats(refused, name):
    refused(OTHER_FORMATS[name], "in.onnx", name)


def adding(tensor):
    return model_of([node("Add", ["x", "w"], ["y"])], initializer=[tensor])


def floats(dims, **data):
    return adding(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=dims, **data))


def sparse(dims, index):
    indices = numpy_helper.from_array(np.int64([index]))
    return model_of(
        region(), sparse_initializer=[helper.make_sparse_tensor(weights("w", 1), indices, dims)]
    )


def transposing(perm):
    return model_of([node("Transpose", ["x"], ["y"], "turn", perm=perm)])


def reading_in_a_body(name):
    branch = helper.make_graph([node("Neg", [name], ["r"], "inner")], "b", [], [value("r")])
    return model_of([node("If", ["x"], ["y"], "choice", then_branch=branch, else_branch=branch)])


def training():
    model = adding(weights("w", 4))
    model.training_info.add().update_binding.add(key="w", value="new_w")
    return model


def with_functions(*calls):
    """A model with a function for each (name, the op that it calls)."""
    model = model_of([node(calls[0][0], ["x"], ["y"], domain="a")], domains=["a"])
    for name, callee in calls:
        body = [node(callee, ["p"], ["q"], domain="a")]
        model.functions.append(
            helper.make_function("a", name, ["p"], ["q"], body, model.opset_import)
        )
    return model


def with_default(default):
    model = with_functions("FG")
    model.functions[0].attribute_proto.append(helper.make_attribute("choice", default))
    return model


def importing_again(version):
    model = model_of(region())
    model.opset_import.add(domain="ai.onnx", version=version)
    return model


RELU = node("Relu", ["x"], ["y"], "relu")
MALFORMED = {
    "cycle": (
        model_of([node("Add", ["x", "y"], ["t"]), node("Relu", ["t"], ["y"])]),
        "cycle",
        "'t'",
    ),
    "self loop": (model_of([node("Relu", ["y"], ["y"], "relu")]), "cycle", "Relu 'relu'"),
    "cycle through a body": (reading_in_a_body("y"), "cycle", "If 'choice'"),
    "undefined": (model_of([node("Relu", ["a\nb"], ["y"], "relu")]), "Relu 'relu'", "'a?b'"),
    "undefined in a body": (reading_in_a_body("ghost"), "Neg 'inner'", "'ghost'"),
    "undefined output": (model_of([RELU], outputs=[value("z")]), "output 'z'", "nothing defines"),
    "repeated result": (model_of([RELU, RELU]), "Relu 'relu'", "'y' is defined twice"),
    "repeated input": (model_of([RELU], [value("x")] * 2), "input 'x'", "twice"),
    "repeated initializer": (model_of([RELU], initializer=[weights("w")] * 2), "'w'", "twice"),
    "repeated axis": (transposing([0, 1, 1]), "Transpose 'turn'", "[0,1,1] is not a permutation"),
    "negative axis": (transposing([0, -1, 1]), "Transpose 'turn'", "not a permutation"),
    "short perm": (transposing([1, 0]), "Transpose 'turn'", "perm"),
    "overflowing tensor": (floats([2**40, 2**40]), "initializer 'w'", "overflows"),
    "overflowing input": (model_of([RELU], [value("x", [2**31] * 3)]), "input 'x'", "overflows"),
    "negative size": (floats([-4]), "initializer 'w'", "negative size"),
    "short raw data": (floats([2**40], raw_data=bytes(8)), "initializer 'w'", "holds 8 bytes"),
    "long typed data": (floats([1], float_data=[1, 2]), "initializer 'w'", "need 4"),
    "no element type": (adding(TensorProto(name="w")), "initializer 'w'", "element type"),
    "sparse index": (sparse([4], 4), "initializer 'w'", "index 4"),
    "sparse size": (sparse([2**40], 0), "initializer 'w'", "limit of 1024 MiB"),
    "rank": (model_of([RELU], [value("x", [1] * 65)]), "input 'x'", "limit is 64"),
    "repeated function": (with_functions("FG", "FH"), "function 'F'", "twice"),
    "recursion": (with_functions("FG", "GH", "HG"), "function 'G'", "calls itself"),
    "sizes that never fit": (
        model_of([node("Add", ["x", "w"], ["y"], "two\nlines")], initializer=[weights("w", 5)]),
        "Add 'two?lines'",
    ),
    "a graph for a number": (
        model_of([node("Softmax", ["x"], ["y"], "soft", axis=helper.make_graph([], "b", [], []))]),
        "Softmax 'soft'",
        "'axis' cannot be a graph",
    ),
    "two opsets": (importing_again(11), "'ai.onnx' at 18 and then at 11"),
    "default graph": (with_default(model_of([RELU]).graph), "graph", "attribute 'choice'"),
    "external default": (with_default(refer(weights("w", 4), "w.bin")), "default attribute"),
    "segments": (floats([1], float_data=[1], segment={"end": 1}), "initializer 'w'", "segments"),
    "training": (training(), "training_info"),
}


@pytest.mark.parametrize("name", MALFORMED)
def test_malformed(refused, name):
    refused(*MALFORMED[name])


@pytest.mark.parametrize(
    ("location", "entries", "cause"),
    [
        ("absent.bin", {}, "No such file"),
        ("w.bin", {"offset": 4}, "too short"),
        ("w.bin", {"offset": 2**64 - 8}, "too short"),
        ("w.bin", {"length": 8}, "holds 8 bytes"),
        ("w.bin", {"offset": -1}, "not a size"),
        ("{folder}/w.bin", {}, "absolute path"),
        ("../{name}/w.bin", {}, "'..'"),
        ("sub/../w.bin", {}, "'..'"),
        ("", {}, "no file name"),
        ("sub", {}, "folder"),
        ("pipe", {}, "not a regular file"),
        ("pointer.bin", {}, "Git LFS pointer"),
    ],
)
def test_bad_external_data(refused, tmp_path, location, entries, cause):
    (tmp_path / "w.bin").write_bytes(bytes(16))
    (tmp_path / "pointer.bin").write_bytes(LFS)
    (tmp_path / "sub").mkdir()
    os.mkfifo(tmp_path / "pipe")
    location = location.format(folder=tmp_path, name=tmp_path.name)
    refused(adding(refer(weights("w", 4), location, **entries)), "initializer 'w'", cause)


def field(number, payload):
    """A protobuf field, for what the onnx package will not build."""
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def with_graph(graph):
    return b"\x08\x08" + field(7, graph) + field(8, b"\x10\x12")


SHAPED = field(2, field(1, b"\x08\x02"))
TENSOR_TYPE = field(1, b"\x08\x01" + SHAPED)
TENSOR = field(5, weights("w").SerializeToString())


@pytest.mark.parametrize(
    "graph",
    [
        field(11, field(1, b"x") + field(2, field(1, b"\x08\x01" + SHAPED * 2))),
        field(11, field(1, b"x") + field(2, TENSOR_TYPE) * 2),
        field(1, field(4, b"Constant") + field(5, field(1, b"value") + TENSOR * 2)),
    ],
    ids=["split shape", "split type", "split tensor"],
)
def test_split_messages(refused, graph):
    refused(with_graph(graph), "in.onnx", "bad field at byte")


def test_damaged_annotations(refused):
    relu = field(4, b"Relu") + field(3, b"r") + field(10, b"\xff")
    refused(with_graph(field(1, relu)), "Relu 'r'", "device configurations are damaged")
    refused(with_graph(field(14, b"\xff")), "quantization annotations are damaged")


def test_a_value_with_two_types(refused):
    graph = field(11, field(1, b"x") + field(2, TENSOR_TYPE + field(4, field(1, TENSOR_TYPE))))
    refused(with_graph(graph), "input 'x'", "more than one type")


@pytest.mark.parametrize("option", ["--rules", "--extra-rules", "--ops", "--backend"])
def test_an_endless_rule_row_or_backend_file(untwist, tmp_path, option):
    source = save(model_of(region()), tmp_path / "in.onnx")
    done = untwist("optimize", source, option, "/dev/zero", code=3, **capped())
    assert done.stderr == "untwist: /dev/zero: the file passes the limit of 64 MiB\n"


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("[.a]", "1:2", "expected bare key"),
        ("clé = 1", "1:3", "only ASCII"),
        ("a." * 1_000_000 + "b = 1", "1:20002", "limit of 10000 dots"),
        ("a = " + "[" * 1_000_000, "1:261", "nested"),
    ],
    ids=["no key", "accent", "deep key", "deep array"],
)
def test_a_backend_file_that_is_hard_on_its_parser(untwist, tmp_path, text, place, cause):
    source = save(model_of(region()), tmp_path / "in.onnx")
    (tmp_path / "b.toml").write_text(text)
    message = untwist("optimize", source, "-b", tmp_path / "b.toml", code=3, **capped()).stderr
    assert f"b.toml:{place}: " in message and cause in message and len(message) < 1000


@pytest.mark.parametrize(
    "words", [["-b", "absent"], ["--time-limit", "soon"], ["--what"], ["-o", ""]]
)
def test_bad_usage(untwist, tmp_path, words):
    source = save(model_of(region()), tmp_path / "in.onnx")
    assert untwist("optimize", source, *words, code=2, **capped()).stderr.count("\n") == 1


def test_a_huge_misspelt_name_is_refused_quickly(untwist, tmp_path):
    name = "n" * 1_000_000
    (tmp_path / "g.utg").write_text(f"input {name}a\ny = Relu({name}b)")
    assert "unknown value" in untwist("optimize", tmp_path / "g.utg", code=3, **capped()).stderr


def test_domain_limit(refused):
    refused(model_of(region(), domains=map(str, range(10_000))), "limit of 10000 domains")


def test_nesting_limit(refused):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    refused(with_graph(graph), "If", "limit of 32 levels")


def test_false_types_in_nested_branches_do_not_hang(untwist, tmp_path):
    body = "output Relu(x)"
    for k in range(30):
        body = f"""believed{k}: f32[2,3] = my.Op(x)
            inner{k} = If(c, then_branch={{ {body} }}, else_branch={{ output Neg(x) }})
            stale{k}: f32[5] = Relu(x)
            output Sum(believed{k}, inner{k}, stale{k})"""
    (tmp_path / "g.utg").write_text(f"x: f32[2,3]; c: bool[]\n{body}")
    assert "0 -> 0" in untwist("optimize", tmp_path / "g.utg", **capped()).stdout


@pytest.mark.parametrize(("condition", "code"), [("true", 3), ("false", 0), ("c", 0)])
def test_a_branch_that_cannot_run_is_refused_only_if_it_is_always_taken(
    untwist, tmp_path, condition, code
):
    (tmp_path / "g.utg").write_text(f"""x: f32[2,3]; z: f32[3,2]; c: bool[]
        y = If({condition}, then_branch={{ output Add(x, z) }}, else_branch={{ output Neg(x) }})
        t = Transpose(x)""")
    message = untwist("optimize", tmp_path / "g.utg", code=code).stderr
    assert ("Add producing 'y': sizes 2 and 3" in message) == (code == 3)


def test_a_node_that_folding_shows_to_be_broken_is_the_fault_of_the_input(untwist, tmp_path):
    (tmp_path / "g.utg").write_text("""x: f32[1,6,2,4]
        y = Upsample(x, Transpose(Trilu(Expand(1.0, [2,6]), 0)))""")
    assert "one scale for each axis" in untwist("optimize", tmp_path / "g.utg", code=3).stderr


def test_a_product_that_overflows_in_the_type_of_its_right_side_is_refused(untwist, tmp_path):
    (tmp_path / "g.utg").write_text("""x: ?
        v = Reshape(ReduceSumSquare(x), [0, 288230376151711746, 0, -1])
        y = Selu(MatMul(Transpose(v), f32[12,2] random))""")
    assert "overflows" in untwist("optimize", tmp_path / "g.utg", code=3).stderr


@pytest.mark.parametrize(("opset", "code"), [(18, 3), (1000, 0)])
def test_an_operand_too_many_is_refused_in_an_opset_that_we_know(untwist, tmp_path, opset, code):
    (tmp_path / "g.utg").write_text(f"opset {opset}\nx: f32[2,3]; y = Transpose(Relu(x, x))")
    message = untwist("optimize", tmp_path / "g.utg", code=code).stderr
    assert ("Relu: it has 2 operands, and the op takes at most 1" in message) == (code == 3)


@pytest.mark.parametrize("operands", [[], ["x"], ["x", ""]])
@pytest.mark.parametrize("op", ["Expand", "Pad", "Tile"])
def test_extents_that_are_left_out_are_refused(refused, op, operands):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, 3]) for name in "xy")
    graph = helper.make_graph([helper.make_node(op, operands, ["y"])], "g", [x], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
    refused(model, f"{op} producing 'y'", "operand 1 is missing")


def test_node_limit(refused):
    refused(with_graph(field(1, field(4, b"Relu")) * 2_000_001), "limit of 2000000 nodes")


def test_value_limit(refused):
    refused(with_graph(field(11, b"") * 4_000_001), "limit of 4000000 values")


def test_a_huge_constant_expression_is_not_computed(untwist, tmp_path):
    (tmp_path / "g.utg").write_text(
        "x: f32[2,1000000000]; y = Add(x, Transpose(Tile(f32[2,2] random, [500000000,1])))"
    )
    untwist("optimize", tmp_path / "g.utg", "-o", tmp_path / "out.onnx", **capped())
    assert (tmp_path / "out.onnx").stat().st_size < 1000


def test_file_size_limit(refused, tmp_path):
    os.truncate(save(model_of(region()), tmp_path / "in.onnx"), 2**31)
    refused(None, "2 GiB")


def test_a_long_chain_in_reverse_order_needs_no_deep_stack(untwist, tmp_path):
    count = 20_000
    nodes = [node("Neg", [str(k)], [str(k + 1)]) for k in reversed(range(count))]
    source = save(model_of(nodes, [value("0")], [value(str(count))]), tmp_path / "in.onnx")
    untwist("optimize", source, "-o", source, **capped(stack_kib=512))
    assert [n.input[0] for n in onnx.load(source).graph.node] == [str(k) for k in range(count)]
