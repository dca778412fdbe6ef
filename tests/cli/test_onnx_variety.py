"""Ordinary variety in ONNX files just works, through the optimiser and through the text form."""

import copy
import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_files import (
    SHAPE,
    assert_same,
    model_of,
    node,
    region,
    run,
    save,
    save_external,
    transposes,
    value,
    weighted_model,
    weights,
    with_pooling,
)

FORMATS = Path(__file__).resolve().parents[2] / "engine" / "formats"


@pytest.fixture(params=["onnx", "nhwc", "convert", "print"])
def rewrite(request, untwist, tmp_path):
    """Send a model through a backend or a text command, and check the ONNX that comes out."""
    optimizes = request.param in ("onnx", "nhwc")

    def through(model, *, left=0, runs=True, valid=True, like=None, pools=True):
        pools = request.param == "nhwc" and pools and not isinstance(model, Path)
        if pools:
            model, like = (each and with_pooling(copy.deepcopy(each)) for each in (model, like))
        source = model if isinstance(model, Path) else save(model, tmp_path / "in.onnx")
        text, output, report = (tmp_path / name for name in ("text.utg", "out.onnx", "r.json"))
        if optimizes:
            untwist("optimize", source, "-o", output, "-b", request.param, "--report", report)
            assert json.loads(report.read_text())
        else:
            if request.param == "print":
                text.write_text(untwist("print", source).stdout)
            else:
                untwist("convert", source, "-o", text)
            untwist("convert", text, "-o", output)
        if valid:
            onnx.checker.check_model(output, full_check=True)
        if runs:
            assert_same(run(output), run(save(like, tmp_path / "like.onnx") if like else source))
        result = onnx.load(output)
        assert not optimizes or transposes(result) <= left
        if pools:
            (call,) = (each for each in result.graph.node if each.domain == "untwist.nhwc")
            result.graph.node.remove(call)
            del result.graph.input[-1], result.graph.output[-1]
        return result

    through.command, through.optimizes = request.param, optimizes
    return through


def ir3_model():
    nodes = [*region("x", "t", "Add", "w"), node("Conv", ["t", "k"], ["y"])]
    tensors = [weights("w", 3, 4, 2), weights("k", 3, 3, 1)]
    inputs = [value("x"), value("w", [3, 4, 2]), value("k", [3, 3, 1])]
    return model_of(nodes, inputs, opset=8, ir=3, initializer=tensors)


def test_ir3_initializers_are_constants_and_stay_listed(rewrite):
    if rewrite.command == "nhwc":
        pytest.skip("calls raise the IR version; see the next test")
    result = rewrite(ir3_model())
    assert result.ir_version == 3
    assert [i.name for i in result.graph.input[1:]] == [t.name for t in result.graph.initializer]


def test_ir3_weights_do_not_become_overridable_when_functions_raise_the_ir(untwist, tmp_path):
    source, output = save(ir3_model(), tmp_path / "in.onnx"), tmp_path / "out.onnx"
    untwist("optimize", source, "-o", output, "--backend", "nhwc")
    onnx.checker.check_model(output, full_check=True)
    result = onnx.load(output)
    assert (result.ir_version, [i.name for i in result.graph.input]) == (8, ["x"])
    np.testing.assert_allclose(run(output), run(source), atol=1e-5)


def test_a_default_can_still_be_overridden(rewrite, tmp_path):
    inputs = [value("x"), value("w", [2])]
    rewrite(model_of(region("x", "y", "Add", "w"), inputs, initializer=[weights("w", 2)]))
    w = np.float32([5, 7])
    assert_same(run(tmp_path / "out.onnx", w=w), run(tmp_path / "in.onnx", w=w))


def test_nodes_out_of_order(rewrite):
    nodes = [*region("x", "t"), *region("t", "y", "Abs")]
    rewrite(model_of(nodes[::-1]), like=model_of(nodes))


def test_stale_value_info_is_corrected_and_none_is_invented(rewrite):
    nodes = [*region("x", "t"), node("Abs", ["t"], ["u"]), node("Neg", ["u"], ["y"])]
    stale = [value("u", [9, 9]), value("gone")]
    result = rewrite(model_of(nodes, value_info=stale), like=model_of(nodes))
    assert value("u") in result.graph.value_info
    if rewrite.optimizes:
        assert not rewrite(model_of(nodes)).graph.value_info


@pytest.mark.parametrize("shape", [["N", 3, None], ["?", "?", -1], ["None", "", "a b"]])
def test_inputs_and_outputs_stay_as_declared(rewrite, shape):
    model = model_of(region(), [value("x", shape)], [value("y", ["other", None, None])])
    result = rewrite(model, runs=False)
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)


def test_unknown_rank(rewrite, tmp_path):
    model = model_of([node("Transpose", ["x"], ["y"])], [value("x", None)], [value("y", None)])
    rewrite(model, left=1, runs=False, valid=False)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_same(run(tmp_path / "out.onnx", x=x)[:1], [x.T])


def test_zero_size_and_rank_zero(rewrite):
    nodes = [*region("x", "t", "Add", "empty"), *region("t", "y", "Mul", "scalar")]
    tensors = [weights("empty", 0, 4, 2), weights("scalar")]
    model = model_of(nodes, [value("x", [2, 0, 4])], [value("y", [2, 0, 4])], initializer=tensors)
    rewrite(model, left=4)  # no rule moves a tensor with no elements
    rewrite(model_of(region("x", "y", "Mul", "scalar"), initializer=tensors))


def test_omitted_operands_and_results(rewrite):
    nodes = [*region("x", "t", "Clip", "", "top"), node("Dropout", ["t"], ["y", ""])]
    rewrite(model_of(nodes, initializer=[weights("top")]))


def test_the_long_name_of_the_standard_domain(rewrite):
    model = model_of(region())
    for each in (*model.graph.node, model.opset_import[0]):
        each.domain = "ai.onnx"
    rewrite(model, like=model_of(region()))


def test_a_domain_that_is_imported_again_at_a_higher_version(untwist, tmp_path):
    model = model_of(region(op="Softmax"), opset=11)
    model.opset_import.add(domain="", version=13)
    untwist("optimize", save(model, tmp_path / "in.onnx"), "-o", tmp_path / "out.onnx")
    assert [each.version for each in onnx.load(tmp_path / "out.onnx").opset_import] == [13]
    assert np.allclose(run(tmp_path / "out.onnx"), run(tmp_path / "in.onnx"))


def test_a_newer_opset_and_type(rewrite):
    future = TensorProto(name="w", data_type=99, dims=[3], raw_data=b"abcde")
    nodes = [*region("x", "t"), node("Novel", ["t", "w"], ["y"], mode="new")]
    model = model_of(nodes, opset=99, ir=40, initializer=[future])
    result = rewrite(model, left=2, runs=False, valid=False, pools=False)
    assert (result.ir_version, result.opset_import) == (40, model.opset_import)
    assert list(result.graph.initializer) == [future]


@pytest.mark.parametrize("raw", [False, True])
def test_every_type_of_tensor(rewrite, raw):
    nodes, outputs, tensors, expected = [], [], [], {}
    for dtype in helper.get_all_tensor_dtypes():
        name = TensorProto.DataType.Name(dtype)
        numbers = np.array([1, 0, 1, 1, 2, -2, 1, -1, 0, 1, 3, 1, 1, 0, 2]).reshape(3, 5)
        if dtype == TensorProto.STRING:
            array = np.char.add(numbers.astype(str), 'é"\n').astype(object)
        else:
            array = (abs(numbers) + 1 if "E8M0" in name else numbers).astype(
                helper.tensor_dtype_to_np_dtype(dtype)
            )
        typed = helper.make_tensor(name, dtype, array.shape, array.flatten())
        tensors.append(numpy_helper.from_array(array, name) if raw else typed)
        expected[name] = numpy_helper.to_array(tensors[-1])
        nodes.append(node("Transpose", [name], [f"{name}_t"], perm=[1, 0]))
        outputs.append(value(f"{name}_t", [5, 3], dtype))
    model = model_of(nodes, [], outputs, opset=25, ir=13, initializer=tensors)
    result = rewrite(model, runs=False, valid=False)
    stored = {t.name: numpy_helper.to_array(t) for t in result.graph.initializer}
    assert len(result.graph.node) == len(expected) >= 26
    for each in result.graph.node:
        got = stored[each.input[0]] if each.op_type == "Transpose" else stored[each.input[0]].T
        want = expected[each.output[0].removesuffix("_t")]
        assert (got.dtype, got.tolist()) == (want.dtype, want.tolist())


def sparse(name, coordinates):
    indices = [[0, 1, 2], [1, 2, 3]] if coordinates else [6, 23]
    index = numpy_helper.from_array(np.int64(indices), "i")
    return helper.make_sparse_tensor(weights(name, 2), index, SHAPE)


@pytest.mark.parametrize("coordinates", [False, True])
def test_sparse_initializers_stay_sparse(rewrite, coordinates):
    nodes = [*region("x", "t"), node("Add", ["t", "w"], ["y"])]
    result = rewrite(model_of(nodes, sparse_initializer=[sparse("w", coordinates)]), valid=False)
    assert len(result.graph.sparse_initializer) == 1


def test_a_sparse_initializer_is_permuted_by_value(rewrite):
    shape = [4, 2, 3]
    model = model_of(region("x", "y", "Add", "w"), [value("x", shape)], [value("y", shape)])
    model.graph.sparse_initializer.append(sparse("w", True))
    rewrite(model, valid=False)


def test_every_form_of_constant(rewrite):
    forms = [
        ("value", weights("w", 2), [2], TensorProto.FLOAT),
        ("value_float", 1.5, [], TensorProto.FLOAT),
        ("value_floats", [1.5, 2], [2], TensorProto.FLOAT),
        ("value_int", -3, [], TensorProto.INT64),
        ("value_ints", [1, 2**62], [2], TensorProto.INT64),
        ("value_string", "é", [], TensorProto.STRING),
        ("value_strings", ["a", ""], [2], TensorProto.STRING),
    ]
    nodes = [node("Constant", [], [name], **{name: content}) for name, content, _, _ in forms]
    nodes += [
        node("Constant", [], ["s"], sparse_value=sparse("s", False)),
        node("Add", ["x", "s"], ["y"]),
    ]
    outputs = [value("y"), *(value(name, shape, dtype) for name, _, shape, dtype in forms)]
    rewrite(model_of(nodes, outputs=outputs))


def test_sequences(rewrite):
    nodes = [
        *region("x", "t"),
        node("SequenceConstruct", ["t", "t"], ["pair"]),
        node("SequenceInsert", ["pair", "x"], ["y"]),
    ]
    pair, y = (helper.make_tensor_sequence_value_info(n, 1, SHAPE) for n in ("pair", "y"))
    result = rewrite(model_of(nodes, outputs=[y], value_info=[pair]))
    assert list(result.graph.output) == [y] and pair in result.graph.value_info


def test_outputs_that_are_inputs_constants_or_equal(rewrite):
    nodes = [*region("x", "a", "Identity"), *region("x", "b"), *region("x", "c")]
    outputs = [value(name) for name in ("x", "a", "b", "c", "w")]
    result = rewrite(model_of(nodes, outputs=outputs, initializer=[weights("w", *SHAPE)]))
    assert list(result.graph.output) == outputs


def test_bodies_capture_through_two_levels_and_reuse_names(rewrite):
    def branch(nodes):
        return helper.make_graph(nodes, "branch", [], [value("r")])

    leaves = {
        "then_branch": branch([node("Add", ["t", "w"], ["r"])]),
        "else_branch": branch([node("Neg", ["t"], ["r"])]),
    }
    inner = helper.make_graph([node("If", ["yes"], ["s"], **leaves)], "inner", [], [value("s")])
    nodes = [
        node("If", ["yes"], ["y"], then_branch=inner, else_branch=leaves["else_branch"]),
        *region("x", "t"),
    ]
    tensors = [weights("w", 4), numpy_helper.from_array(np.array(True), "yes")]
    rewrite(model_of(nodes, initializer=tensors))


def test_functions_with_references_and_defaults(rewrite):
    leaky = node("LeakyRelu", ["a"], ["b"])
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    body = [leaky, node("Constant", [], ["k"], value_float=3.0), node("Mul", ["b", "k"], ["c"])]
    default = helper.make_attribute("slope", 0.25)
    opsets = [helper.make_opsetid("", 18)]
    calls = [
        node("F", ["x"], ["t"], domain="a.b"),
        node("F", ["t"], ["y"], domain="a.b", slope=2.0),
    ]
    model = model_of(calls, ir=9, domains=["a.b"])
    model.functions.append(
        helper.make_function("a.b", "F", ["a"], ["c"], body, opsets, [], [default])
    )
    rewrite(model)


def test_odd_names_and_paths(rewrite, tmp_path):
    names = ['入力 "x"\\\n', "_", "0", "true", "output"]
    nodes = [n for a, b in itertools.pairwise(names) for n in region(a, b)]
    model = model_of(nodes, [value(names[0])], [value(name) for name in names[1:]])
    result = rewrite(save(model, tmp_path / "modèle 1.onnx"))
    assert (result.graph.input, result.graph.output) == (model.graph.input, model.graph.output)


def test_annotations_and_unknown_fields_survive(rewrite):
    if rewrite.command == "print":
        pytest.skip("print says that it leaves them out")
    nodes = [*region("x", "t"), node("Gemm2", ["t", "w"], ["y"], "mine", "why", "other", k=[1])]
    tensors = [weights("w", 2), weights("scale")]
    model = model_of(nodes, ir=10, domains=["other"], initializer=tensors, doc_string="graph")
    graph = model.graph
    model.producer_name, model.doc_string, model.model_version = "me", "model", 7
    model.metadata_props.add(key="k", value="v")
    graph.node[-1].attribute[0].doc_string = graph.initializer[0].doc_string = "doc"
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    annotation = graph.quantization_annotation.add(tensor_name="y")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    marked = (model, graph, graph.node[-1], graph.initializer[0], graph.output[0])
    marks = [b"\xc2\x3e\x05mark%d" % k for k in range(len(marked))]  # field 1000
    for message, mark in zip(marked, marks, strict=True):
        message.MergeFromString(mark)
    result = rewrite(model, runs=False)
    assert [mark for mark in marks if mark not in result.SerializeToString()] == []
    for field in ("producer_name", "doc_string", "model_version", "metadata_props"):
        assert getattr(result, field) == getattr(model, field)
    for field in ("name", "doc_string", "input", "output", "quantization_annotation"):
        assert getattr(result.graph, field) == getattr(graph, field)
    assert {t.name: t for t in result.graph.initializer} == {t.name: t for t in graph.initializer}
    for field in ("name", "doc_string", "attribute"):
        assert getattr(result.graph.node[-1], field) == getattr(graph.node[-1], field)


def test_sharding_stays_only_for_tensors_that_are_unchanged(untwist, tmp_path):
    model = model_of([*region("x", "t"), node("Neg", ["t"], ["y"])], ir=11)
    model.configuration.add(name="pair", num_devices=2)
    for each in model.graph.node[1::2]:
        sharding = each.device_configurations.add(configuration_id="pair", pipeline_stage=1)
        sharding.sharding_spec.add(tensor_name=each.output[0], device=[0, 1]).sharded_dim.add(
            axis=0
        )
    untwist("optimize", save(model, tmp_path / "in.onnx"), "-o", tmp_path / "out.onnx")
    relu, neg = (n.device_configurations[0] for n in onnx.load(tmp_path / "out.onnx").graph.node)
    assert (relu.pipeline_stage, len(relu.sharding_spec)) == (1, 0)
    assert neg == model.graph.node[-1].device_configurations[0]


def test_names_that_are_not_utf8(untwist, tmp_path):
    model = model_of([node("Transpose", ["in?"], ["y"])], [value("in?")], [value("y", SHAPE[::-1])])
    source, report = tmp_path / "m.onnx", tmp_path / "r.json"
    source.write_bytes(model.SerializeToString().replace(b"in?", b"in\xe9"))
    untwist("optimize", source, "-o", source, "--report", report)
    assert source.read_bytes().count(b"in\xe9") == 2
    assert json.loads(report.read_text())


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_is_written_as_one_aligned_file(rewrite, tmp_path, one_file):
    (tmp_path / "in").mkdir()
    source = tmp_path / "in" / "m.onnx"
    rewrite(save_external(weighted_model(), source, all_tensors_to_one_file=one_file))
    tensors = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer
    places = [{entry.key: entry.value for entry in tensor.external_data} for tensor in tensors]
    assert [(p["location"], int(p["offset"]) % 4096) for p in places] == [("out.onnx.data", 0)] * 2


def test_the_links_of_a_hugging_face_cache(rewrite, tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "abc"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    save_external(weighted_model(), snapshot / "model.onnx", location="model.onnx_data")
    for k, path in enumerate(sorted(snapshot.iterdir())):
        path.rename(blobs / str(k))
        path.symlink_to(f"../../blobs/{k}")
    rewrite(snapshot / "model.onnx", like=weighted_model())


def test_field_numbers_are_those_of_onnx_proto():
    types = onnx.TypeProto
    aliases = {
        "AttributeType": onnx.AttributeProto.AttributeType,
        "DataLocation": TensorProto.DataLocation,
        "Dimension": onnx.TensorShapeProto.Dimension,
        "TensorTypeProto": types.Tensor,
        "SequenceTypeProto": types.Sequence,
        "MapTypeProto": types.Map,
    }
    structs = re.findall(
        r"struct (\w+) {(.*?)}", (FORMATS / "onnx" / "fields.hpp").read_text(), re.S
    )
    assert len(structs) > 15
    for name, fields in structs:
        descriptor = (aliases.get(name) or getattr(onnx, name)).DESCRIPTOR
        theirs = getattr(descriptor, "fields_by_name", None) or descriptor.values_by_name
        for field, number in re.findall(r"(\w+) = (\d+)", fields):
            assert theirs[field].number == int(number), (name, field)


def test_the_schemas_are_those_of_onnx():
    root = FORMATS.parents[1]
    fresh = subprocess.check_output([sys.executable, root / "scripts/write_schemas.py"], text=True)
    assert (root / "engine/tensor/standard.schemas").read_text() == fresh
