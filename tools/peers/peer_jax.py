"""JAX: the whole step, Adam included, compiled by XLA with donated buffers.

Variants: jit, with XLA's defaults; and tuned, with TUNED_OPTIONS.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax

from graph import FILTERED, Floats, Pair, Shape, Tensor, Window, forward, lstm_cell
from job import Job, Step, adam, adam_rate

FILTER_AXES = dict.fromkeys(FILTERED, (1, 2, 3, 0))
TUNED_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_enable_fast_math": True}

State = dict[int, tuple[Tensor, Tensor, Tensor]]  # each weight with its two moments


class Jax:
    """Implements graph.Framework. XLA's grouped convolution is many times slower on a CPU than
    the forms used here."""

    activations: Mapping[str, Callable[[Tensor], Tensor]] = {
        "RELU": jax.nn.relu,
        "RELU6": jax.nn.relu6,
        "RELU_N1_TO_1": jax.nn.hard_tanh,
        "LOGISTIC": jax.nn.sigmoid,
        "TANH": jnp.tanh,
        "HARD_SWISH": jax.nn.hard_swish,
        "GELU": partial(jax.nn.gelu, approximate=False),
    }

    def conv(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        groups = x.shape[3] // w.shape[2]
        layouts = ("NHWC", "HWIO", "NHWC")
        parts = [
            lax.conv_general_dilated(
                *part, window.stride, window.pads, None, window.dilation, layouts
            )
            for part in zip(jnp.split(x, groups, 3), jnp.split(w, groups, 3), strict=True)
        ]
        return _add_bias(jnp.concatenate(parts, 3), b)

    def depthwise(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        x = jnp.pad(x, [(0, 0), *window.pads, (0, 0)])
        if w.shape[2] > x.shape[3]:
            x = jnp.repeat(x, w.shape[2] // x.shape[3], 3)
        (rows, columns), (down, across) = window.size, window.dilation

        def shifted(row: int, column: int) -> Tensor:
            bottom = x.shape[1] - (rows - 1 - row) * down
            right = x.shape[2] - (columns - 1 - column) * across
            start, end = (0, row * down, column * across, 0), (len(x), bottom, right, x.shape[3])
            return lax.slice(x, start, end, (1, *window.stride, 1))

        taps = itertools.product(range(rows), range(columns))
        return _add_bias(sum(shifted(i, j) * w[i, j, :, 0] for i, j in taps), b)

    def dense(self, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        return _add_bias(x @ w.T, b)

    def max_pool(self, x: Tensor, window: Window) -> Tensor:
        return _reduce(x, -jnp.inf, lax.max, window)

    def average_pool(self, x: Tensor, window: Window) -> Tensor:
        counts = _reduce(jnp.ones((1, *x.shape[1:3], 1)), 0.0, lax.add, window)
        return _reduce(x, 0.0, lax.add, window) / counts

    def mean(self, x: Tensor, axes: Shape) -> Tensor:
        return x.mean(axes)

    def pad(self, x: Tensor, pads: Sequence[Pair]) -> Tensor:
        return jnp.pad(x, pads)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return jnp.concatenate(parts, axis)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x.reshape(shape)

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        return x.transpose(order)

    def transposed_conv(self, x: Tensor, w: Tensor, b: Tensor | None, stride: Pair) -> Tensor:
        patches = jnp.einsum("nyxi,rcio->nyrxco", x, w)
        return _add_bias(patches.reshape(len(x), x.shape[1] * stride[0], -1, w.shape[3]), b)

    def upsample(self, x: Tensor, factors: Pair) -> Tensor:
        return x.repeat(factors[0], 1).repeat(factors[1], 2)

    def layer_norm(self, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor:
        return jax.nn.standardize(x, epsilon=epsilon) * scale + offset

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        return jax.nn.softmax(q @ k * scale) @ v

    def lstm(self, x: Tensor, w: Tensor, recurrent: Tensor, b: Tensor) -> Tensor:
        def step(state: tuple[Tensor, Tensor], drive: Tensor) -> tuple[tuple[Tensor, Tensor], None]:
            gates = drive + self.dense(state[0], recurrent, None)
            return lstm_cell(self, jnp.split(gates, 4, 1), state[1]), None

        zeros = jnp.zeros((len(x), recurrent.shape[1]))
        return lax.scan(step, (zeros, zeros), self.dense(x.swapaxes(0, 1), w, b))[0][0]

    def constant(self, value: Floats) -> Tensor:
        return jnp.array(value)


def _add_bias(y: Tensor, b: Tensor | None) -> Tensor:
    return y if b is None else y + b


def _reduce(x: Tensor, start: float, combine: Callable[..., Tensor], window: Window) -> Tensor:
    size, stride = (1, *window.size, 1), (1, *window.stride, 1)
    return lax.reduce_window(x, start, combine, size, stride, window.padding)


def build(job: Job, variant: str) -> Step:
    jax.config.update("jax_cpu_enable_async_dispatch", variant != "tuned")

    def loss_of(weights: dict[int, Tensor], x: Tensor, y: Tensor) -> Tensor:
        out = forward(job.graph, Jax(), weights, x)
        if job.graph.loss == "cce":
            return -(y * jax.nn.log_softmax(out)).sum(-1).mean()
        return ((out - y) ** 2).mean()

    def update(state: State, t: Tensor, x: Tensor, y: Tensor) -> tuple[State, Tensor, Tensor]:
        loss, grads = jax.value_and_grad(loss_of)({i: s[0] for i, s in state.items()}, x, y)
        rate = adam_rate(job.lr, t)
        return {i: adam(*s, grads[i], rate, jnp.sqrt) for i, s in state.items()}, t + 1, loss

    options = TUNED_OPTIONS if variant == "tuned" else None
    compiled = jax.jit(update, donate_argnums=(0, 1), compiler_options=options)
    weights = job.graph.weights(FILTER_AXES)
    state = {i: (jnp.array(w), jnp.zeros_like(w), jnp.zeros_like(w)) for i, w in weights.items()}
    t, x, y = jnp.float32(1), jnp.array(job.x), jnp.array(job.y)

    def step() -> float:
        nonlocal state, t
        state, t, loss = compiled(state, t, x, y)
        return float(loss)

    return step
