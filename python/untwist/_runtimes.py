"""The programs in which `verify` runs a model: ONNX Runtime, and the LiteRT interpreter."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray

from untwist._core import InputError, UsageError

Source = str | os.PathLike[str] | onnx.ModelProto | bytes
Array = NDArray[Any]


class Input(NamedTuple):
    #: As ONNX spells it: "tensor(float)".
    type: str
    shape: list[int | str | None]


class Runtime(Protocol):
    """One loaded model."""

    name: str
    inputs: dict[str, Input]
    outputs: list[str]
    metadata: Mapping[str, str]

    def run(self, feeds: Mapping[str, Array]) -> list[Any]: ...


def is_tflite(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def load(source: Source, label: str) -> Runtime:
    given = source.SerializeToString() if isinstance(source, onnx.ModelProto) else source
    head = given
    if not isinstance(head, bytes):
        try:
            with open(head, "rb") as file:
                head = file.read(8)
        except OSError as error:
            raise InputError(f"cannot load {label}: {error.strerror}") from None
    runtime = _LiteRt if is_tflite(head) else _OnnxRuntime
    try:
        return runtime(given)
    except UsageError:
        raise
    except Exception as error:
        raise InputError(f"{runtime.name} cannot load {label}: {error}") from None


class _OnnxRuntime:
    name = "ONNX Runtime"

    def __init__(self, given: str | os.PathLike[str] | bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Its optimiser has faults of its own, and its fused quantised ops round otherwise.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(given, options, ["CPUExecutionProvider"])
        self.metadata: Mapping[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.inputs = {x.name: Input(x.type, x.shape) for x in self._session.get_inputs()}
        self.outputs = [each.name for each in self._session.get_outputs()]

    def run(self, feeds: Mapping[str, Array]) -> list[Any]:
        return list(self._session.run(self.outputs, feeds))


class _LiteRt:
    name = "LiteRT"

    def __init__(self, given: str | os.PathLike[str] | bytes) -> None:
        try:
            from ai_edge_litert import interpreter, schema_py_generated
        except ImportError:
            raise UsageError("a TFLite model needs LiteRT: install untwist[tflite]") from None

        content = given if isinstance(given, bytes) else Path(given).read_bytes()
        kinds = interpreter.OpResolverType

        def start(kernels: Any) -> Any:
            return interpreter.Interpreter(
                model_content=content, experimental_op_resolver_type=kernels
            )

        # The reference kernels round alike in every order, but LiteRT lists some of them only up to
        # an older version than converters write.
        try:
            self._runner = start(kinds.BUILTIN_REF)
        except ValueError:
            self._runner = start(kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        model = schema_py_generated.Model.GetRootAs(content)
        entries = (model.Metadata(k) for k in range(model.MetadataLength()))
        self.metadata: Mapping[str, str] = {
            entry.Name().decode(): model.Buffers(entry.Buffer()).DataAsNumpy().tobytes().decode()
            for entry in entries
            if (entry.Name() or b"").startswith(b"untwist.")
        }
        self._inputs = _by_name(self._runner.get_input_details())
        self._outputs = _by_name(self._runner.get_output_details())
        self.inputs = {name: _declared(each) for name, each in self._inputs.items()}
        self.outputs = list(self._outputs)

    def run(self, feeds: Mapping[str, Array]) -> list[Any]:
        for name, data in feeds.items():
            self._runner.resize_tensor_input(self._inputs[name]["index"], data.shape)
        self._runner.allocate_tensors()
        for name, data in feeds.items():
            self._runner.set_tensor(self._inputs[name]["index"], data)
        self._runner.invoke()
        return [np.asarray(self._runner.get_tensor(t["index"])) for t in self._outputs.values()]


def _by_name(tensors: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """A file need not give its tensors names of their own."""
    named: dict[str, dict[str, Any]] = {}
    for k, each in enumerate(tensors):
        named[f"{each['name']}:{k}" if each["name"] in named else each["name"]] = each
    return named


def _declared(tensor: dict[str, Any]) -> Input:
    dtype = np.dtype(object if tensor["dtype"] is np.bytes_ else tensor["dtype"])
    element = onnx.TensorProto.DataType.Name(onnx.helper.np_dtype_to_tensor_dtype(dtype))
    shape = [None if size < 0 else int(size) for size in tensor["shape_signature"]]
    return Input(f"tensor({element.lower()})", list(shape))
