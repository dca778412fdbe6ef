"""Builds small .tflite models. Their numbers mean nothing: only what they cost is asked."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

Shape = tuple[int, ...]


class Tensor(NamedTuple):
    id: int
    shape: Shape


class Sketch:
    """Every activation has one element type, and if that is quantised, one scale."""

    def __init__(self, dtype: str) -> None:
        self.dtype = np.dtype(dtype)
        self._graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self._model = schema.ModelT(3, [], [self._graph], buffers=[schema.BufferT()])

    def _tensor(self, shape: Sequence[int], dtype: np.dtype[Any], scale: float | None) -> Tensor:
        made = schema.TensorT(list(shape), getattr(schema.TensorType, dtype.name.upper()))
        made.name = f"t{len(self._graph.tensors)}"
        if scale and self.dtype.name in ("int8", "int16"):
            made.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[0])
        self._graph.tensors.append(made)
        return Tensor(len(self._graph.tensors) - 1, tuple(shape))

    def input(self, shape: Sequence[int]) -> Tensor:
        made = self._tensor(shape, self.dtype, _SCALE)
        self._graph.inputs.append(made.id)
        return made

    def _stored(self, data: Any, scale: float | None) -> Tensor:
        made = self._tensor(data.shape, data.dtype, scale)
        self._graph.tensors[made.id].buffer = len(self._model.buffers)
        self._model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        return made

    def numbers(self, values: Any) -> Tensor:
        return self._stored(np.array(values, np.int32), None)

    def weights(self, shape: Sequence[int]) -> Tensor:
        """They are spread as trained ones are, since an NPU compresses them."""
        data = np.random.default_rng(0).normal(0, 30, shape).clip(-127, 127)
        return self._stored(data.astype(self.dtype), _SCALE)

    def bias(self, size: int) -> Tensor:
        dtype = self.dtype if self.dtype.kind == "f" else np.int32
        return self._stored(np.ones(size, dtype), _SCALE * _SCALE)

    def op(
        self,
        name: str,
        operands: Sequence[Tensor],
        *shapes: Sequence[int],
        options: str = "",
        **fields: Any,
    ) -> list[Tensor]:
        """Adds a builtin with a result of each shape. `options` names its table, as in "Add"."""
        results = [self._tensor(shape, self.dtype, _SCALE) for shape in shapes]
        if name == "SOFTMAX" and self.dtype.kind == "i":  # Its kernels demand these.
            self._graph.tensors[-1].quantization.scale = [1 / 256]
            self._graph.tensors[-1].quantization.zeroPoint = [-128]
        code = getattr(schema.BuiltinOperator, name)
        version = 2 if name == "BROADCAST_TO" else 1
        made = schema.OperatorT(len(self._model.operatorCodes))
        self._model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), None, version, code))
        made.inputs, made.outputs = ([each.id for each in side] for side in (operands, results))
        if options:
            made.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            made.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self._graph.operators.append(made)
        return results

    def finish(self, outputs: Sequence[Tensor]) -> bytes:
        self._graph.outputs = [each.id for each in outputs]
        builder = flatbuffers.Builder(1024)
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


_SCALE = 0.03
