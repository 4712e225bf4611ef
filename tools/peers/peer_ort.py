"""ONNX Runtime's on-device training, with its own gradient graph and its AdamW without decay.

Its one variant is train.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper, shape_inference

import cache
import layout
from graph import Pair, Shape, Tensor, Window, forward
from job import BETA1, BETA2, EPSILON, Job, Step

# The package's __init__ imports PyTorch for mixed precision, which on-device training never uses.
sys.modules["onnxruntime.training"] = ModuleType("onnxruntime.training")
sys.modules["onnxruntime.training"].__path__ = [f"{onnxruntime.__path__[0]}/training"]
from onnxruntime.training import api, artifacts, onnxblock  # noqa: E402

OPSET = 17


@dataclass(frozen=True)
class Value:
    """A tensor of the graph that lib is building."""

    lib: "Onnx"
    name: str
    shape: Shape

    def __add__(self, other: "Value") -> "Value":
        return self.lib.node("Add", self, other)

    def __sub__(self, other: "Value") -> "Value":
        return self.lib.node("Sub", self, other)

    def __mul__(self, other: "Value") -> "Value":
        return self.lib.node("Mul", self, other)

    def __truediv__(self, other: "Value") -> "Value":
        return self.lib.node("Div", self, other)


class Onnx:
    """Implements graph.Framework, with channels first, by writing down ONNX nodes."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, onnx.TensorProto] = {}
        self._types: dict[str, onnx.TypeProto] = {}
        self.activations: Mapping[str, Callable[[Tensor], Tensor]] = {
            "RELU": partial(self.node, "Relu"),
            "RELU6": partial(self._clip, 0, 6),
            "RELU_N1_TO_1": partial(self._clip, -1, 1),
            "LOGISTIC": partial(self.node, "Sigmoid"),
            "TANH": partial(self.node, "Tanh"),
            "HARD_SWISH": lambda x: (
                x * self._clip(0, 1, x * self._number(1 / 6) + self._number(0.5))
            ),
            "GELU": self._gelu,
        }

    def node(
        self, kind: str, *inputs: Value | None, outputs: int = 1, **attributes: object
    ) -> Value:
        """Returns the first output. The gradients of some ops read the others."""
        name = f"{kind}{len(self.nodes)}"
        names = [value.name if value else "" for value in inputs]
        results = [name, *(f"{name}_{i}" for i in range(1, outputs))]
        self.nodes.append(helper.make_node(kind, names, results, name, **attributes))
        types = {n: self._types.get(n, onnx.TypeProto()) for n in names}
        known = {n: self.initializers[n] for n in names if n in self.initializers}
        schema = onnx.defs.get_schema(kind, OPSET)
        self._types |= shape_inference.infer_node_outputs(schema, self.nodes[-1], types, known)
        shape = tuple(axis.dim_value for axis in self._types[name].tensor_type.shape.dim)
        return Value(self, name, shape)

    def input(self, name: str, example: NDArray[Any]) -> Value:
        element = helper.np_dtype_to_tensor_dtype(example.dtype)
        self._types[name] = helper.make_tensor_type_proto(element, example.shape)
        return Value(self, name, example.shape)

    def model(self, inputs: Sequence[Value], output: Value) -> onnx.ModelProto:
        *fed, fetched = (
            helper.make_value_info(v.name, self._types[v.name]) for v in (*inputs, output)
        )
        graph = helper.make_graph(self.nodes, "model", fed, [fetched], self.initializers.values())
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])

    def constant(self, value: NDArray[Any]) -> Value:
        name = f"constant{len(self.initializers)}"
        self.initializers[name] = numpy_helper.from_array(value, name)
        return self.input(name, value)

    def conv(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        options = {"dilations": window.dilation, "group": x.shape[1] // w.shape[1]}
        return self.node("Conv", *_present(x, w, b), **options, **_sliding(window))

    depthwise = conv

    def dense(self, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        return self.node("Gemm", *_present(x, w, b), transB=1)

    def max_pool(self, x: Tensor, window: Window) -> Tensor:
        return self.node("MaxPool", x, **_sliding(window))

    def average_pool(self, x: Tensor, window: Window) -> Tensor:
        return self.node("AveragePool", x, **_sliding(window))

    def mean(self, x: Tensor, axes: Shape) -> Tensor:
        return self.node("ReduceMean", x, axes=axes, keepdims=0)

    def pad(self, x: Tensor, pads: Sequence[Pair]) -> Tensor:
        return self.node("Pad", x, self._integers(_starts_then_ends(pads)))

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return self.node("Concat", *parts, axis=axis)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return self.node("Reshape", x, self._integers(shape))

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        return self.node("Transpose", x, perm=order)

    def transposed_conv(self, x: Tensor, w: Tensor, b: Tensor | None, stride: Pair) -> Tensor:
        """ConvTranspose has no gradient on a CPU, so this is a 1x1 filter and a shuffle."""
        (_, channels, *_), (samples, _, height, width) = w.shape, x.shape
        filters = self.reshape(self.transpose(w, (1, 2, 3, 0)), (-1, x.shape[1], 1, 1))
        y = self.node("Conv", x, filters, kernel_shape=(1, 1))
        y = self.reshape(y, (samples, channels, *stride, height, width))
        y = self.transpose(y, (0, 1, 4, 2, 5, 3))
        y = self.reshape(y, (samples, channels, height * stride[0], -1))
        return y if b is None else y + self.reshape(b, (-1, 1, 1))

    def upsample(self, x: Tensor, factors: Pair) -> Tensor:
        """Resize has no gradient on a CPU."""
        samples, channels, height, width = x.shape
        y = self.reshape(x, (-1, 1, width, 1))
        y = self.node("Expand", y, self._integers((1, factors[0], 1, factors[1])))
        return self.reshape(y, (samples, channels, height * factors[0], -1))

    def layer_norm(self, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor:
        scale, offset = self.reshape(scale, (-1,)), self.reshape(offset, (-1,))
        return self.node("LayerNormalization", x, scale, offset, outputs=3, epsilon=epsilon)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        scores = self.node("MatMul", q, k) * self._number(scale)
        return self.node("MatMul", self.node("Softmax", scores, axis=-1), v)

    def lstm(self, x: Tensor, w: Tensor, recurrent: Tensor, b: Tensor) -> Tensor:
        """ONNX has the output gate second, and another bias, which stays zero."""
        units = recurrent.shape[1]

        def reordered(weight: Tensor) -> Tensor:
            gates = self.reshape(weight, (4, -1))
            gates = self.node("Gather", gates, self._integers((0, 3, 1, 2)))
            return self.reshape(gates, (1, *weight.shape))

        biases = self.concatenate([reordered(b), self.constant(np.zeros((1, 4 * units), "f"))], 1)
        inputs = self.transpose(x, (1, 0, 2)), reordered(w), reordered(recurrent), biases
        unused = [None] * 4  # lengths, initial states and peepholes, which its gradient counts
        outputs = self.node("LSTM", *inputs, *unused, outputs=3, hidden_size=units)
        last = self.node("Gather", outputs, self._integers([x.shape[1] - 1]))
        return self.reshape(last, (-1, units))

    def _gelu(self, x: Tensor) -> Tensor:
        """In the form that ONNX Runtime fuses."""
        erf = self.node("Erf", x / self._number(2**0.5))
        return x * (erf + self._number(1)) * self._number(0.5)

    def _clip(self, low: float, high: float, x: Value) -> Value:
        return self.node("Clip", x, self._number(low), self._number(high))

    def _number(self, value: float) -> Value:
        return self.constant(np.array(value, np.float32))

    def _integers(self, values: Sequence[int]) -> Value:
        return self.constant(np.array(values, np.int64))


def _present(*inputs: Value | None) -> list[Value]:
    return [value for value in inputs if value]


def _starts_then_ends(pads: Sequence[Pair]) -> list[int]:
    return [pair[side] for side in (0, 1) for pair in pads]


def _sliding(window: Window) -> dict[str, Any]:
    pads = _starts_then_ends(window.pads)
    return {"kernel_shape": window.size, "strides": window.stride, "pads": pads}


def _export(job: Job, folder: Path) -> None:
    lib = Onnx()
    weights = {i: lib.constant(w) for i, w in job.graph.weights(layout.FILTER_AXES).items()}
    x = lib.input("x", job.x)
    out = forward(job.graph, lib, weights, x)
    loss = artifacts.LossType.MSELoss
    if job.graph.loss == "cce":
        loss, out = artifacts.LossType.CrossEntropyLoss, lib.reshape(out, (-1, out.shape[-1]))
    artifacts.generate_artifacts(
        lib.model([x], out),
        requires_grad=[weight.name for weight in weights.values()],
        loss=loss,
        optimizer=onnxblock.optim.AdamW(betas=(BETA1, BETA2), eps=EPSILON, weight_decay=0.0),
        artifact_directory=folder,
    )


def build(job: Job, variant: str) -> Step:
    job = layout.channels_first(job)
    folder = cache.folder(job, f"ort:{variant}", partial(_export, job))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    state = api.CheckpointState.load_checkpoint(folder / "checkpoint")
    module = api.Module(folder / "training_model.onnx", state, session_options=options)
    optimizer = api.Optimizer(folder / "optimizer_model.onnx", module)
    optimizer.set_learning_rate(job.lr)
    y = job.y.argmax(-1).reshape(-1) if job.graph.loss == "cce" else job.y

    def step() -> float:
        loss = module(job.x, y)
        optimizer.step()
        module.lazy_reset_grad()
        return float(loss)

    return step
