"""PyTorch, with channels-last convolutions on oneDNN.

Variants: eager, with fused Adam; compile, the same with the model under torch.compile; whole, with
the whole step compiled and called from C++; and sgd, which is eager with SGD.

A prefix picks a type other than float32. float64- gives the reference for losses. bfloat16- runs
the whole model in that type, but keeps the weights and Adam in float32, as autocast does: a
bfloat16 weight would round most updates away.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from graph import Floats, Graph, Pair, Shape, Tensor, Window, forward
from job import BETA1, BETA2, EPSILON, Job, Step, adam, adam_rate
from layout import FILTER_AXES

Weights = dict[int, Tensor]
Loss = Callable[[Weights, Tensor, Tensor], Tensor]


class Torch:
    """Implements graph.Framework. The permutes only relabel axes, and move no data."""

    activations: Mapping[str, Callable[[Tensor], Tensor]] = {
        "RELU": functional.relu,
        "RELU6": functional.relu6,
        "RELU_N1_TO_1": functional.hardtanh,
        "LOGISTIC": torch.sigmoid,
        "TANH": torch.tanh,
        "HARD_SWISH": functional.hardswish,
        "GELU": functional.gelu,
    }

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def conv(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        x = x.permute(0, 3, 1, 2)
        (top, bottom), (left, right) = window.pads
        if (top, left) != (bottom, right):  # conv2d pads both sides alike
            x, top, left = functional.pad(x, (left, right, top, bottom)), 0, 0
        groups = x.shape[1] // w.shape[1]
        y = functional.conv2d(x, w, b, window.stride, (top, left), window.dilation, groups)
        return y.permute(0, 2, 3, 1)

    depthwise = conv

    def dense(self, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        return functional.linear(x, w, b)

    def max_pool(self, x: Tensor, window: Window) -> Tensor:
        return _pool(functional.max_pool2d, x, window)

    def average_pool(self, x: Tensor, window: Window) -> Tensor:
        return _pool(partial(functional.avg_pool2d, count_include_pad=False), x, window)

    def mean(self, x: Tensor, axes: Shape) -> Tensor:
        return x.mean(axes)

    def pad(self, x: Tensor, pads: Sequence[Pair]) -> Tensor:
        return functional.pad(x, [n for pair in reversed(pads) for n in pair])

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(parts, axis)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x.reshape(shape)

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        return x.permute(order)

    def transposed_conv(self, x: Tensor, w: Tensor, b: Tensor | None, stride: Pair) -> Tensor:
        return functional.conv_transpose2d(x.permute(0, 3, 1, 2), w, b, stride).permute(0, 2, 3, 1)

    def upsample(self, x: Tensor, factors: Pair) -> Tensor:
        y = functional.interpolate(x.permute(0, 3, 1, 2), scale_factor=factors)
        return y.permute(0, 2, 3, 1)

    def layer_norm(self, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor:
        return functional.layer_norm(x, x.shape[-1:], scale.flatten(), offset.flatten(), epsilon)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        return functional.scaled_dot_product_attention(q, k.mT, v, scale=scale)

    def lstm(self, x: Tensor, w: Tensor, recurrent: Tensor, b: Tensor) -> Tensor:
        """Calls what nn.LSTM calls, which is oneDNN's. Its second bias stays zero."""
        zeros = x.new_zeros(1, len(x), recurrent.shape[1])
        weights = [w, recurrent, b, torch.zeros_like(b)]
        options = {"num_layers": 1, "dropout": 0.0, "train": True, "bidirectional": False}
        _, last, _ = torch.lstm(x, (zeros, zeros), weights, True, batch_first=True, **options)
        return last[0]

    def constant(self, value: Floats) -> Tensor:
        return torch.tensor(value, dtype=self.dtype)


def _pool(pool: Callable[..., Tensor], x: Tensor, window: Window) -> Tensor:
    """Pools with no padded copy, although SAME may pad one more after than before.

    ceil_mode supplies that one at strides above 1. At stride 1, both sides get it and the first
    output is dropped.
    """
    (top, bottom), (left, right) = window.pads
    skip_rows = bottom - top if window.stride[0] == 1 else 0
    skip_columns = right - left if window.stride[1] == 1 else 0
    padding = (top + skip_rows, left + skip_columns)
    same = window.padding == "SAME"
    y = pool(x.permute(0, 3, 1, 2), window.size, window.stride, padding, ceil_mode=same)
    return y.permute(0, 2, 3, 1)[:, skip_rows:, skip_columns:]


def initial_weights(graph: Graph, lib: Torch) -> Weights:
    weights = {}
    for i, value in graph.weights(FILTER_AXES).items():
        layout = torch.channels_last if value.ndim == 4 else torch.contiguous_format
        weights[i] = lib.constant(value).clone(memory_format=layout)
    return weights


def batch_loss(graph: Graph, lib: Torch, weights: Weights, x: Tensor, y: Tensor) -> Tensor:
    """Runs the graph in the type of lib, and takes the loss in the type of y."""
    weights = {i: weight.to(lib.dtype) for i, weight in weights.items()}
    out = forward(graph, lib, weights, x).to(y.dtype)
    if graph.loss == "cce":
        return functional.cross_entropy(out.flatten(0, -2), y.flatten(0, -2))
    return functional.mse_loss(out, y)


def build(job: Job, variant: str) -> Step:
    torch.set_num_threads(job.threads)
    torch.set_flush_denormal(True)
    precision, _, mode = variant.rpartition("-")
    lib = Torch(getattr(torch, precision or "float32"))
    stored = Torch(torch.promote_types(lib.dtype, torch.float32))
    weights = initial_weights(job.graph, stored)
    x, y = lib.constant(job.x), stored.constant(job.y)
    loss_of = partial(batch_loss, job.graph, lib)

    if mode == "whole":
        return _whole_step(loss_of, weights, x, y, job.lr)
    for weight in weights.values():
        weight.requires_grad_()
    if mode == "compile":
        traced = make_fx(partial(loss_of, weights))(x, y)
        return _adam_step(partial(torch.compile(traced), x, y), weights, job.lr)
    if mode == "sgd":
        optimizer = torch.optim.SGD(weights.values(), job.lr)
        return partial(_train, partial(loss_of, weights, x, y), optimizer)
    return _adam_step(partial(loss_of, weights, x, y), weights, job.lr)


def _train(next_loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer) -> float:
    optimizer.zero_grad()
    loss = next_loss()
    loss.backward()
    optimizer.step()
    return float(loss.item())


def _adam_step(next_loss: Callable[[], Tensor], weights: Weights, lr: float) -> Step:
    optimizer = torch.optim.Adam(weights.values(), lr, (BETA1, BETA2), fused=True)
    steps = itertools.count(1)

    def step() -> float:
        # PyTorch adds epsilon after the bias correction.
        optimizer.param_groups[0]["eps"] = EPSILON / (1 - BETA2 ** next(steps)) ** 0.5
        return _train(next_loss, optimizer)

    return step


def _whole_step(loss_of: Loss, weights: Weights, x: Tensor, y: Tensor, lr: float) -> Step:
    def update(state: dict[int, list[Tensor]], rate: Tensor, x: Tensor, y: Tensor) -> Tensor:
        current = {i: weight for i, (weight, _, _) in state.items()}
        grads, loss = torch.func.grad_and_value(loss_of)(current, x, y)
        for i, (weight, m, v) in state.items():
            updated = adam(weight, m, v, grads[i], rate, torch.sqrt)
            for old, new in zip(state[i], updated, strict=True):
                old.copy_(new)
        return loss

    state = {i: [w, torch.zeros_like(w), torch.zeros_like(w)] for i, w in weights.items()}
    rate = torch.zeros(())  # tracing runs the update, which at this rate moves only the moments
    traced = make_fx(update)(state, rate, x, y)
    for _, m, v in state.values():
        m.zero_()
        v.zero_()
    compiled = torch.compile(traced, options={"cpp_wrapper": True})
    steps = itertools.count(1)
    return lambda: float(compiled(state, rate.fill_(adam_rate(lr, next(steps))), x, y))
