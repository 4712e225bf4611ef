"""MNN. Its one variant, static, saves MNN's gradients and Adam as one module with fixed shapes.

That is quicker than its optimizers, which build the backward graph again on every step.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import MNN
import numpy as np

# The wrappers in MNN.expr insert casts, which silently stop gradients.
from _mnncengine import _expr as expr

import cache
import layout
from graph import Floats, Pair, Shape, Tensor, Window, forward, lstm_cell
from job import Job, Step, adam, adam_rate

STATE = ("weight", "m", "v")


def _plain(x: Tensor) -> Tensor:
    return expr.convert(x, MNN.expr.NCHW)


def _packed(x: Tensor) -> Tensor:
    """Convolutions and pools work on blocks of channels."""
    return expr.convert(x, MNN.expr.NC4HW4)


def _padding(window: Window) -> object:
    return getattr(MNN.expr, window.padding)


def _relu6(x: Tensor) -> Tensor:
    return expr.relu6(x, 0.0, 6.0)


class Mnn:
    """Implements graph.Framework, with channels first. MNN lists widths before heights."""

    activations: Mapping[str, Callable[[Tensor], Tensor]] = {
        "RELU": lambda x: expr.relu(x, 0.0),
        "RELU6": _relu6,
        "RELU_N1_TO_1": lambda x: expr.relu6(x, -1.0, 1.0),
        "LOGISTIC": expr.sigmoid,
        "TANH": expr.tanh,
        "HARD_SWISH": lambda x: x * _relu6(x + 3.0) * (1 / 6),
        "GELU": lambda x: x * (expr.erf(x * 0.5**0.5) + 1.0) * 0.5,
    }

    def conv(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        groups, b = x.shape[1] // w.shape[1], self._bias(b, w.shape[0])
        stride, dilation = window.stride[::-1], window.dilation[::-1]
        return expr.conv2d(_packed(x), w, b, stride, (0, 0), dilation, groups, _padding(window))

    depthwise = conv

    def dense(self, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        y = expr.matmul(x, w, False, True)
        return y if b is None else y + b

    def max_pool(self, x: Tensor, window: Window) -> Tensor:
        return expr.max_pool(_packed(x), window.size[::-1], window.stride[::-1], _padding(window))

    def average_pool(self, x: Tensor, window: Window) -> Tensor:
        return expr.avg_pool(_packed(x), window.size[::-1], window.stride[::-1], _padding(window))

    def mean(self, x: Tensor, axes: Shape) -> Tensor:
        return expr.reduce_mean(_plain(x), axes, False)

    def pad(self, x: Tensor, pads: Sequence[Pair]) -> Tensor:
        amounts = expr.const(np.array(pads, np.int32), [len(pads), 2], MNN.expr.NCHW, MNN.expr.int)
        return expr.pad(_plain(x), amounts)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return expr.concat([_plain(part) for part in parts], axis)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return expr.reshape(_plain(x), shape)

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        return expr.transpose(_plain(x), order)

    def transposed_conv(self, x: Tensor, w: Tensor, b: Tensor | None, stride: Pair) -> Tensor:
        return expr.conv2d_transpose(_packed(x), w, self._bias(b, w.shape[1]), stride[::-1])

    def upsample(self, x: Tensor, factors: Pair) -> Tensor:
        samples, channels, height, width = x.shape
        ones = self.constant(np.ones((1, factors[0], 1, factors[1]), np.float32))
        y = self.reshape(x, (-1, 1, width, 1)) * ones
        return self.reshape(y, (samples, channels, height * factors[0], -1))

    def layer_norm(self, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor:
        last = [len(x.shape) - 1]
        centered = x - expr.reduce_mean(x, last, True)
        variance = expr.reduce_mean(expr.square(centered), last, True)
        return centered / expr.sqrt(variance + epsilon) * scale + offset

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        return expr.matmul(
            expr.softmax(expr.matmul(q, k, False, False) * scale, 3), v, False, False
        )

    def lstm(self, x: Tensor, w: Tensor, recurrent: Tensor, b: Tensor) -> Tensor:
        """Unrolled, since MNN's LSTM has no gradient."""
        samples, steps, features = x.shape
        rows = self.reshape(self.transpose(x, (1, 0, 2)), (-1, features))
        output = cell = self.constant(np.zeros((samples, recurrent.shape[1]), np.float32))
        for drive in expr.split(self.dense(rows, w, b), [steps], 0):
            gates = drive + self.dense(output, recurrent, None)
            output, cell = lstm_cell(self, expr.split(gates, [4], 1), cell)
        return output

    def constant(self, value: Floats) -> Tensor:
        return expr.const(value.copy(order="C"), list(value.shape), MNN.expr.NCHW, MNN.expr.float)

    def _bias(self, b: Tensor | None, channels: int) -> Tensor:
        return self.constant(np.zeros(channels, np.float32)) if b is None else b


def _named(x: Tensor, name: str) -> Tensor:
    x.name = name
    return x


def _input(name: str, shape: Shape) -> Tensor:
    return _named(expr.placeholder(list(shape), MNN.expr.NCHW, MNN.expr.float), name)


def _export(job: Job, folder: Path) -> None:
    """Saves a step from x, y, the rate and the state to the loss and the next state."""
    lib = Mnn()
    initial = job.graph.weights(layout.FILTER_AXES)
    state = {i: [_input(f"{part}{i}", w.shape) for part in STATE] for i, w in initial.items()}
    weights = {i: parts[0] for i, parts in state.items()}
    x, y, rate = _input("x", job.x.shape), _input("y", job.y.shape), _input("rate", ())
    rows = (-1, job.y.shape[-1])
    out, y = lib.reshape(forward(job.graph, lib, weights, x), rows), lib.reshape(y, rows)
    if job.graph.loss == "cce":
        loss = MNN.nn.loss.cross_entropy(expr.softmax(out, 1), y)
    else:
        loss = lib.mean(expr.square(out - y), (0, 1))
    _, grads = MNN.optim.Grad().grad([loss], [MNN.expr.scalar(1.0)], list(weights.values()))
    if len(grads) != len(weights):
        raise NotImplementedError("MNN lacks the gradient of an op")
    outputs = [_named(loss, "loss")]
    for (weight, m, v), grad in zip(state.values(), grads, strict=True):
        updated = adam(weight, m, v, grad, rate, expr.sqrt)
        for old, new in zip((weight, m, v), updated, strict=True):
            outputs.append(_named(new, f"next_{old.name}"))
    expr.save(outputs, str(folder / "step.mnn"), False)


def build(job: Job, variant: str) -> Step:
    job = layout.channels_first(job)
    expr.lazy_eval(True)
    expr.set_lazy_mode(0)
    folder = cache.folder(job, f"mnn:{variant}", partial(_export, job))
    lib, initial = Mnn(), job.graph.weights(layout.FILTER_AXES)
    names = [f"{part}{i}" for i in initial for part in STATE]
    settings = {"backend": "CPU", "precision": "high", "numThread": job.threads}
    module = MNN.nn.load_module_from_file(
        str(folder / "step.mnn"),
        ["x", "y", "rate", *names],
        ["loss", *(f"next_{name}" for name in names)],
        runtime_manager=MNN.nn.create_runtime_manager((settings,)),
        shape_mutable=False,
    )
    state = [lib.constant(part) for w in initial.values() for part in (w, 0 * w, 0 * w)]
    x, y = lib.constant(job.x), lib.constant(job.y)
    steps = itertools.count(1)

    def step() -> float:
        nonlocal state
        rate = MNN.expr.scalar(adam_rate(job.lr, next(steps)))
        loss, *state = module.forward([x, y, rate, *state])
        return float(loss.read_as_tuple()[0])

    return step
