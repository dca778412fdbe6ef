"""Hold the op table, inference and the interpreter to ONNX's schemas and operator tests."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from operator_cases import agree, inputs_of, operator_cases, outputs_of
from runners import drive, table_rows

FIRST_OPSET = 7
# The ops for which inference may leave a size open.
VAGUE = """Attention AveragePool CausalConvWithState Compress DFT DequantizePacked GroupedMatMul
ImageDecoder LinearAttention Loop MelWeightMatrix NonMaxSuppression NonZero OptionalGetElement Pack
STFT Scan StringNormalizer StringSplit TfIdfVectorizer Unique Unpack"""
# The cases whose expected values the interpreter does not give.
DISPUTED = (
    # They cast floats that are out of range, which the standard leaves undefined.
    r"test_cast(like)?_FLOAT(16)?_to_U?INT[24]",
    # Its expected values were not computed in the float16 that its nodes have.
    r"test_logsoftmax_small_log_probability_float16_.*_expanded",
    # It counts the overhang of ceil_mode as padding, which ONNX Runtime does not.
    r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
)


@pytest.fixture(scope="module")
def rows():
    return [row for row in table_rows() if row["domain"] == ""]


def schemas_with_rows(rows):
    """Each standard op at each opset, with the row that holds for it or None."""
    names = {s.name for s in onnx.defs.get_all_schemas_with_history() if s.domain == ""}
    for name in sorted(names):
        own = sorted((row for row in rows if row["name"] == name), key=lambda row: -row["since"])
        for opset in range(FIRST_OPSET, onnx.defs.onnx_opset_version() + 1):
            if onnx.defs.has(name, opset):
                holding = (row for row in own if row["since"] <= opset <= row["newest"])
                yield onnx.defs.get_schema(name, opset), next(holding, None)


def test_every_standard_op_is_described_or_a_wall(rows):
    assert not {(s.name, s.since_version) for s, row in schemas_with_rows(rows) if row is None}


def test_rows_name_what_the_schemas_have(rows):
    for schema, row in schemas_with_rows(rows):
        if row["kind"] == "wall":
            continue
        place = (schema.name, schema.since_version)
        operands = {operand.name: k for k, operand in enumerate(schema.inputs)}
        for name in ("axis", "axes"):
            assert (name in schema.attributes) == (name == row["attributes"][0]), place
            assert name not in operands or operands[name] == row["axes_input"], place
        for name in ("pads", "split", "repeats"):
            assert name not in operands or operands[name] == row["extents_input"], place
        assert max(row["axes_input"], row["extents_input"]) < len(operands), place
        axes = schema.attributes.get(row["attributes"][0])
        if axes and axes.default_value.type:
            default = helper.get_attribute_value(axes.default_value)
            assert np.ravel(default).tolist() == row["axes_default"], place


def test_described_ops_have_kernels(rows):
    missing = {row["name"] for row in rows if row["kind"] != "wall" and not row["runs"]}
    assert missing == {"Pack", "Unpack", "RegexFullMatch", "ReverseSequence"}


def prepared(case, symbolic):
    """The case with its data inside it, and with nothing declared but the inputs.

    If `symbolic`, float inputs of rank 2 or more get symbolic sizes; all else is constant.
    """
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    graph = model.graph
    inputs = []
    for value, data in zip(graph.input, inputs_of(case), strict=True):
        tensor = numpy_helper.from_array(data, value.name)
        graph.initializer.append(tensor)
        if symbolic and tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            sizes = [f"{value.name}_{axis}" for axis in range(len(tensor.dims))]
            inputs.append(helper.make_tensor_value_info(value.name, tensor.data_type, sizes))
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    for output in graph.output:
        output.ClearField("type")
    return model


def reports(folder, symbolic):
    cases = operator_cases()
    paths = [folder / f"{k}.onnx" for k in range(len(cases))]
    for case, path in zip(cases, paths, strict=True):
        onnx.save(prepared(case, symbolic), path)
    return list(zip(cases, drive(*paths), strict=True))


@pytest.fixture(scope="module")
def static(tmp_path_factory):
    return reports(tmp_path_factory.mktemp("static"), symbolic=False)


@pytest.fixture(scope="module")
def symbolic(tmp_path_factory):
    return reports(tmp_path_factory.mktemp("symbolic"), symbolic=True)


def expected(case):
    return [numpy_helper.from_array(data) for data in outputs_of(case)]


def fits(inferred, tensor):
    if inferred["dtype"] not in (0, tensor.data_type):
        return False
    shape = inferred["shape"]
    return shape is None or (
        len(shape) == len(tensor.dims)
        and all(isinstance(a, str) or a == b for a, b in zip(shape, tensor.dims, strict=True))
    )


@pytest.mark.parametrize("sizes", ["static", "symbolic"])
def test_inference_says_nothing_false(sizes, request):
    faults = {
        case.name: (report.get("error"), report.get("types"), report.get("false_claims"))
        for case, report in request.getfixturevalue(sizes)
        if "types" not in report
        or report.get("false_claims")
        or not all(map(fits, report["types"], expected(case)))
    }
    assert not faults


def test_inference_finds_static_shapes(static):
    vague = {
        case.model.graph.node[0].op_type
        for case, report in static
        if len(case.model.graph.node) == 1
        and case.model.graph.node[0].domain == ""
        and [t["shape"] for t in report["types"]] != [list(t.dims) for t in expected(case)]
    }
    assert vague <= set(VAGUE.split())


def same_values(case, found, tensor):
    if (found["dtype"], found["dims"]) != (tensor.data_type, list(tensor.dims)):
        return False
    if tensor.data_type == onnx.TensorProto.STRING:
        return found["strings"] == [text.decode() for text in tensor.string_data]
    own = onnx.TensorProto(data_type=tensor.data_type, dims=tensor.dims)
    own.raw_data = bytes.fromhex(found["hex"])
    return agree(case, numpy_helper.to_array(own), numpy_helper.to_array(tensor))


def test_the_interpreter_gives_the_expected_values(static):
    ran = [(case, report["values"]) for case, report in static if "values" in report]
    wrong = {
        case.name
        for case, values in ran
        if not all(same_values(case, *pair) for pair in zip(values, expected(case), strict=True))
    }
    assert not {name for name in wrong if not re.match("|".join(DISPUTED), name)}
    assert len(ran) > 0.75 * len(static)


def test_the_interpreter_refuses_only_what_it_documents(static):
    reasons = ("no kernel", "random in training", "type string holds no real numbers")
    errors = {case.name: report["error"] for case, report in static if "error" in report}
    assert not {name: text for name, text in errors.items() if not any(r in text for r in reasons)}
