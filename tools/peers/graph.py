"""A model as plain data, and its forward pass over any framework, so all peers train the same."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tensor: TypeAlias = Any  # a framework's own; images are [samples, height, width, channels]
Floats = NDArray[np.float32]
Shape = tuple[int, ...]
Pair = tuple[int, int]

FILTERED = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
WEIGHTED = (*FILTERED, "FULLY_CONNECTED", "LAYER_NORM", "LSTM")


@dataclass(frozen=True)
class Window:
    """How a filter or a pool slides. Each field has the height's value, then the width's."""

    size: Pair
    stride: Pair
    dilation: Pair
    padding: Literal["SAME", "VALID"]
    pads: tuple[Pair, Pair]  # what padding comes to, before and after


@dataclass(frozen=True)
class Op:
    """An operator. Tensors go by their index in the file, and shapes leave out the sample axis."""

    kind: str
    inputs: list[int]  # -1 for an absent bias
    output: int
    shape: Shape  # of the output
    options: dict[str, Any]
    activation: str  # fused, and named as the op that does the same; or "NONE"
    window: Window | None


@dataclass(frozen=True)
class Graph:
    """A model with one input, whose last op gives its one output."""

    ops: list[Op]
    constants: dict[int, NDArray[Any]]  # dequantized
    input: int
    input_shape: Shape
    file: str  # a Path does not unpickle in an older Python

    @property
    def loss(self) -> Literal["cce", "mse"]:
        """A model that ends in softmax trains on cross-entropy from its logits."""
        return "cce" if self.ops[-1].kind == "SOFTMAX" else "mse"

    def weights(self, filter_axes: Mapping[str, Shape]) -> dict[int, Floats]:
        """Returns the trainable constants, with the filters of each kind of op transposed."""
        weights: dict[int, Floats] = {}
        for op in self.ops:
            if op.kind in WEIGHTED:
                weights |= {i: self.constants[i] for i in op.inputs[1:] if i in self.constants}
            if op.kind in FILTERED:
                filters = op.inputs[1]
                weights[filters] = self.constants[filters].transpose(filter_axes[op.kind])
        return weights

    def random_batch(self, size: int) -> tuple[Floats, Floats]:
        """Returns inputs and targets, the same on every call. A classifier's are one-hot."""
        rng = np.random.default_rng(0)
        x = rng.random((size, *self.input_shape), np.float32)
        shape = (size, *self.ops[-1].shape)
        if self.loss == "mse":
            return x, rng.random(shape, np.float32)
        classes = rng.integers(shape[-1], size=shape[:-1])
        return x, (classes[..., None] == np.arange(shape[-1])).astype(np.float32)


class Framework(Protocol):
    """The ops of one framework. Filters come in the layout that it gave to Graph.weights."""

    activations: Mapping[str, Callable[[Tensor], Tensor]]

    def conv(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor: ...
    def depthwise(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor: ...
    def dense(self, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor: ...
    def max_pool(self, x: Tensor, window: Window) -> Tensor: ...
    def average_pool(self, x: Tensor, window: Window) -> Tensor: ...
    def mean(self, x: Tensor, axes: Shape) -> Tensor: ...
    def pad(self, x: Tensor, pads: Sequence[Pair]) -> Tensor: ...
    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor: ...
    def reshape(self, x: Tensor, shape: Shape) -> Tensor: ...
    def transpose(self, x: Tensor, order: Shape) -> Tensor: ...
    def constant(self, value: Floats) -> Tensor: ...
    def upsample(self, x: Tensor, factors: Pair) -> Tensor: ...
    def layer_norm(self, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor: ...

    def transposed_conv(self, x: Tensor, w: Tensor, b: Tensor | None, stride: Pair) -> Tensor:
        """The filter is as large as the stride."""

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        """q and v are [samples, heads, tokens, width], and k has the last two swapped."""

    def lstm(self, x: Tensor, w: Tensor, recurrent: Tensor, b: Tensor) -> Tensor:
        """Returns the output after the last step of x, which is [samples, steps, features]."""


def lstm_cell(lib: Framework, gates: Sequence[Tensor], cell: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the next output and cell state, from the four gates before their activations."""
    sigmoid, tanh = lib.activations["LOGISTIC"], lib.activations["TANH"]
    admit, keep, candidate, show = gates
    cell = sigmoid(keep) * cell + sigmoid(admit) * tanh(candidate)
    return sigmoid(show) * tanh(cell), cell


def forward(graph: Graph, lib: Framework, weights: Mapping[int, Tensor], x: Tensor) -> Tensor:
    """Runs the graph on a batch. It stops before a final softmax."""
    values = {**weights, graph.input: x, -1: None}

    def operand(i: int) -> Tensor:
        if i in values:
            return values[i]
        constant = graph.constants[i]
        return lib.constant(constant) if constant.dtype == np.float32 else constant

    ops = graph.ops[:-1] if graph.loss == "cce" else graph.ops
    for op in ops:
        y = _apply(lib, op, [operand(i) for i in op.inputs])
        values[op.output] = y if op.activation == "NONE" else lib.activations[op.activation](y)
    return values[ops[-1].output]


def _apply(lib: Framework, op: Op, args: list[Tensor]) -> Tensor:
    operands: list[Tensor] = [*args, None, None]
    x, second, bias = operands[:3]

    def shaped(y: Tensor) -> Tensor:
        """Gives y the op's shape, at no cost if it has it already."""
        return y if tuple(y.shape[1:]) == op.shape else lib.reshape(y, (-1, *op.shape))

    match op.kind, op.window:
        case "CONV_2D", Window() as window:
            return lib.conv(x, second, bias, window)
        case "DEPTHWISE_CONV_2D", Window() as window:
            return lib.depthwise(x, second, bias, window)
        case "TRANSPOSE_CONV", Window() as window if window.size == window.stride:
            return lib.transposed_conv(x, second, bias, window.stride)
        case "UPSAMPLE", _:
            return lib.upsample(x, op.options["factors"])
        case "LAYER_NORM", _:
            return lib.layer_norm(x, second, bias, op.options["epsilon"])
        case "ATTENTION", _:
            return lib.attention(x, second, args[2], op.options["scale"])
        case "LSTM", _:
            return lib.lstm(*args)
        case "TRANSPOSE", _:
            return lib.transpose(x, tuple(second.tolist()))
        case "MAX_POOL_2D", Window() as window:
            return lib.max_pool(x, window)
        case "AVERAGE_POOL_2D", Window(padding="VALID", size=(h, w)) if op.shape[:2] == (1, 1):
            return shaped(lib.mean(x[:, :h, :w], (1, 2)))  # quicker than a pool everywhere
        case "AVERAGE_POOL_2D", Window() as window:
            return lib.average_pool(x, window)
        case "FULLY_CONNECTED", _:
            rows = x if len(x.shape) == 2 else lib.reshape(x, (-1, second.shape[1]))
            return shaped(lib.dense(rows, second, bias))
        case "MEAN", _:
            return shaped(lib.mean(x, tuple(second.reshape(-1).tolist())))
        case "PAD", _:
            return lib.pad(x, second.tolist())
        case "CONCATENATION", _:
            return lib.concatenate(args, op.options["axis"])
        case "RESHAPE" | "SQUEEZE", _:
            return shaped(x)
        case "ADD", _:
            return x + second
        case "SUB", _:
            return x - second
        case "MUL", _:
            return x * second
        case "DIV", _:
            return x / second
    if op.kind in lib.activations and not op.options.get("approximate"):
        return lib.activations[op.kind](x)
    raise NotImplementedError(f"the peers have no adapter for {op.kind}")
