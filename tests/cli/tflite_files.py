"""Builds .tflite files, reads them back, and runs them in the LiteRT interpreter."""

import collections
from dataclasses import dataclass

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
NCHW, NHWC = [0, 3, 1, 2], [0, 2, 3, 1]
REFERENCE = OpResolverType.BUILTIN_REF
PLAIN = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
XNNPACK = OpResolverType.AUTO
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID


@dataclass(frozen=True)
class Tensor:
    index: int
    shape: tuple
    dtype: np.dtype
    #: The scales, the zero points and their axis, or None.
    quant: tuple | None
    #: The axes whose sizes are set at run time.
    dynamic: tuple = ()

    @property
    def rank(self):
        return len(self.shape)


def options(kind, **fields):
    made = getattr(schema, f"{kind}OptionsT")()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def pack(model):
    builder = flatbuffers.Builder(1024)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(content):
    content = content if isinstance(content, bytes) else content.read_bytes()
    return schema.ModelT.InitFromPackedBuf(content, 0)


class Builder:
    """One subgraph. A second Builder on the same model adds another."""

    def __init__(self, model=None):
        if model is None:
            model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[], metadata=[])
            model.buffers = [schema.BufferT()]
        self.model = model
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[], name="main")
        model.subgraphs.append(self.graph)

    def buffer(self, data):
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def metadata(self, name, data):
        self.model.metadata.append(schema.MetadataT(name=name, buffer=self.buffer(data)))

    def tensor(self, shape, dtype=np.float32, quant=None, dynamic=(), name=None):
        shape, dtype, index = tuple(map(int, shape)), np.dtype(dtype), len(self.graph.tensors)
        made = schema.TensorT(shape=list(shape), name=name or f"t{index}", hasRank=True)
        made.type = getattr(schema.TensorType, dtype.name.upper())
        if dynamic:
            made.shapeSignature = [-1 if k in dynamic else n for k, n in enumerate(shape)]
        if quant is not None:
            scales, zeros, axis = (*quant, 0)[:3]
            made.quantization = schema.QuantizationParametersT(
                scale=np.atleast_1d(np.float32(scales)),
                zeroPoint=np.broadcast_to(np.int64(zeros), np.size(scales)).copy(),
                quantizedDimension=axis,
            )
        self.graph.tensors.append(made)
        return Tensor(index, shape, dtype, quant, tuple(dynamic))

    def input(self, shape, *details, name=None, **more):
        made = self.tensor(shape, *details, name=name or f"x{len(self.graph.inputs)}", **more)
        self.graph.inputs.append(made.index)
        return made

    def constant(self, array, quant=None):
        made = self.tensor(array.shape, array.dtype, quant)
        self.graph.tensors[made.index].buffer = self.buffer(array.tobytes())
        return made

    def like(self, x, shape=None, **changes):
        details = {"dtype": x.dtype, "quant": x.quant, "dynamic": x.dynamic, **changes}
        return self.tensor(x.shape if shape is None else shape, **details)

    def op(self, name, inputs, results, given=None):
        """An input is a Tensor, None, or integers. Gives `results` back."""
        code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if code == schema.BuiltinOperator.CUSTOM else None
        codes = self.model.operatorCodes
        known = [(each.builtinCode, each.customCode) for each in codes]
        if (code, custom) not in known:
            known.append((code, custom))
            version = 2 if name == "BROADCAST_TO" else 1
            codes.append(schema.OperatorCodeT(min(code, 127), custom, version, code))
        op = schema.OperatorT(opcodeIndex=known.index((code, custom)))
        op.inputs = [self.index_of(each) for each in inputs]
        op.outputs = [each.index for each in (results if isinstance(results, list) else [results])]
        if given is not None:
            kind = type(given).__name__[:-1]
            if hasattr(schema.BuiltinOptions, kind):
                op.builtinOptionsType, op.builtinOptions = (
                    getattr(schema.BuiltinOptions, kind),
                    given,
                )
            else:
                op.builtinOptions2Type, op.builtinOptions2 = (
                    getattr(schema.BuiltinOptions2, kind),
                    given,
                )
        self.graph.operators.append(op)
        return results

    def index_of(self, operand):
        if operand is None:
            return -1
        return (operand if isinstance(operand, Tensor) else self.constant(np.int32(operand))).index

    def transpose(self, x, perm):
        dynamic = [k for k, axis in enumerate(perm) if axis in x.dynamic]
        result = self.like(x, [x.shape[axis] for axis in perm], dynamic=dynamic)
        return self.op("TRANSPOSE", [x, perm], result)

    def reshape(self, x, shape, dynamic=()):
        target = [-1 if k in dynamic else size for k, size in enumerate(shape)]
        return self.op("RESHAPE", [x, target], self.like(x, shape, dynamic=dynamic))

    def unary(self, name, x, given=None, **changes):
        return self.op(name, [x], self.like(x, **changes), given)

    def finish(self, *outputs):
        """Names the outputs, and gives the first subgraph a signature."""
        self.graph.outputs = [each.index for each in outputs]
        if self.graph is self.model.subgraphs[0]:
            sides = [
                [schema.TensorMapT(f"{side}{k}", index) for k, index in enumerate(indices)]
                for side, indices in (("in", self.graph.inputs), ("out", self.graph.outputs))
            ]
            self.model.signatureDefs = [schema.SignatureDefT(*sides, "serving_default")]
        return self.model


def op_name(model, op):
    code = model.operatorCodes[op.opcodeIndex]
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return code.customCode.decode() if code.customCode else NAMES.get(number, str(number))


def op_names(content):
    model = unpack(content)
    return [op_name(model, op) for op in model.subgraphs[0].operators or []]


def load(content, kernels=PLAIN, size=None):
    """With `size`, that is every dynamic size of the inputs."""
    runner = Interpreter(
        model_content=content, num_threads=1, experimental_op_resolver_type=kernels
    )
    for each in runner.get_input_details():
        if size and -1 in each["shape_signature"]:
            shape = [size if n < 0 else n for n in each["shape_signature"]]
            runner.resize_tensor_input(each["index"], shape, strict=True)
    runner.allocate_tensors()
    return runner


def feeds(runner):
    rng, made = np.random.default_rng(0), []
    for each in runner.get_input_details():
        if np.issubdtype(each["dtype"], np.floating):
            made.append(rng.standard_normal(each["shape"]).astype(each["dtype"]))
        else:
            limits = np.iinfo(each["dtype"])
            made.append(rng.integers(limits.min, limits.max, each["shape"], each["dtype"]))
    return made


def run(runner, inputs=None):
    for each, data in zip(runner.get_input_details(), inputs or feeds(runner), strict=True):
        runner.set_tensor(each["index"], data)
    runner.invoke()
    return [runner.get_tensor(each["index"]) for each in runner.get_output_details()]


def interface(runner):
    sides = (*runner.get_input_details(), *runner.get_output_details())
    tensors = [
        (t["name"], t["dtype"], list(t["shape_signature"]), t["quantization"]) for t in sides
    ]
    place = {each["index"]: each["name"] for each in sides}
    signatures = {
        (key, side, name, place[index])
        for key, sides in runner._get_full_signature_list().items()
        for side, entries in sides.items()
        for name, index in entries.items()
        if key == "serving_default"
    }
    return tensors, signatures, runner.get_signature_list()


def left_by_xnnpack(runner):
    """How many ops of each name run in LiteRT's own kernels."""
    ops = runner._get_ops_details()
    inner = [op for op in ops if op["op_name"] != "DELEGATE"]
    taken, producers = set(), {t: op for op in inner for t in op["outputs"]}
    for part in (op for op in ops if op["op_name"] == "DELEGATE"):
        pending = list(part["outputs"])
        while pending:
            op = producers.get(tensor := pending.pop())
            if op and tensor not in part["inputs"] and op["index"] not in taken:
                taken.add(op["index"])
                pending += list(op["inputs"])
    return collections.Counter(op["op_name"] for op in inner if op["index"] not in taken)


def assert_same(original, optimised, kernels=PLAIN, size=None):
    """Integers must have the same bits."""
    before, after = load(original, kernels, size), load(optimised, kernels, size)
    assert interface(before) == interface(after)
    for want, got in zip(run(before), run(after), strict=True):
        assert (want.shape, want.dtype) == (got.shape, got.dtype)
        if np.issubdtype(want.dtype, np.floating):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5 + 1e-4 * np.abs(want).max())
        else:
            np.testing.assert_array_equal(got, want)
