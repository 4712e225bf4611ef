"""Reads a .tflite file into a Graph, with LiteRT's schema and none of hone's code."""

from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

import fusions
from graph import FILTERED, Graph, Op, Pair, Shape, Window


def _names(enum: type) -> dict[int, str]:
    return {value: name for name, value in vars(enum).items() if name.isupper()}


OP_NAMES = _names(schema.BuiltinOperator)
TYPE_NAMES = _names(schema.TensorType)
ACTIVATION_NAMES = _names(schema.ActivationFunctionType)


def read(path: Path) -> Graph:
    """Reads the first subgraph, which must have one input and one output."""
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    subgraph = model.subgraphs[0]
    if len(subgraph.inputs) != 1 or list(subgraph.outputs) != [subgraph.operators[-1].outputs[0]]:
        raise NotImplementedError(f"{path}: the peers take models with one input and one output")
    constants: dict[int, NDArray[Any]] = {}
    ops = fusions.fuse(_read_ops(model, 0, constants), constants)
    source = int(subgraph.inputs[0])
    shape = tuple(map(int, subgraph.tensors[source].shape[1:]))
    return Graph(ops, constants, source, shape, str(path))


def _read_ops(model: schema.ModelT, number: int, constants: dict[int, NDArray[Any]]) -> list[Op]:
    """Reads a subgraph, and adds to constants. Its tensors are numbered on from those before it."""
    subgraph, first = model.subgraphs[number], sum(len(g.tensors) for g in model.subgraphs[:number])
    shapes: dict[int, Shape] = {-1: ()}
    for i, tensor in enumerate(subgraph.tensors, first):
        shapes[i] = () if tensor.shape is None else tuple(map(int, tensor.shape))
        data = model.buffers[tensor.buffer].data
        if data is not None and len(data):
            stored = np.frombuffer(bytes(data), TYPE_NAMES[tensor.type].lower()).reshape(shapes[i])
            constants[i] = _dequantize(stored, tensor.quantization)

    ops = []
    for op in subgraph.operators:
        code = model.operatorCodes[op.opcodeIndex]
        kind = OP_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)]
        inputs = [first + int(i) if i >= 0 else -1 for i in op.inputs]
        output = first + int(op.outputs[0])
        options = dict(vars(op.builtinOptions)) if op.builtinOptions else {}
        if kind == "TRANSPOSE_CONV":  # in the order of the other convolutions
            inputs = [inputs[2], inputs[1], *inputs[3:]]
        if kind == "WHILE":
            options["body"] = _read_ops(model, options["bodySubgraphIndex"], constants)
        activation = ACTIVATION_NAMES[options.get("fusedActivationFunction", 0)]
        window = _window(kind, options, [shapes[i] for i in inputs])
        ops.append(Op(kind, inputs, output, shapes[output][1:], options, activation, window))
    return ops


def _dequantize(stored: NDArray[Any], quantization: schema.QuantizationParametersT) -> NDArray[Any]:
    if quantization is None or quantization.scale is None:
        return stored.astype(np.float32 if stored.dtype == np.float16 else stored.dtype)
    per_axis = [1] * stored.ndim
    if len(quantization.scale) > 1:
        per_axis[min(quantization.quantizedDimension, stored.ndim - 1)] = -1
    zero, scale = quantization.zeroPoint.reshape(per_axis), quantization.scale.reshape(per_axis)
    return np.asarray((stored - zero) * scale, np.float32)


def _window(kind: str, options: dict[str, Any], inputs: list[Shape]) -> Window | None:
    if kind in FILTERED:
        size = (inputs[1][1], inputs[1][2])
    elif kind.endswith("POOL_2D"):
        size = (options["filterHeight"], options["filterWidth"])
    else:
        return None
    stride = (options["strideH"], options["strideW"])
    dilation = (options.get("dilationHFactor", 1), options.get("dilationWFactor", 1))
    if options["padding"] == schema.Padding.VALID:
        return Window(size, stride, dilation, "VALID", ((0, 0), (0, 0)))

    def pads(axis: int) -> Pair:
        length = inputs[0][1 + axis]
        last_start = (length - 1) // stride[axis] * stride[axis]
        total = max(last_start + (size[axis] - 1) * dilation[axis] + 1 - length, 0)
        return total // 2, total - total // 2

    return Window(size, stride, dilation, "SAME", (pads(0), pads(1)))
