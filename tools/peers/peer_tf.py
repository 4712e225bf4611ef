"""TensorFlow.

Variants: graph, a graph function on oneDNN; xla, the same compiled by XLA; and litert, LiteRT's
on-device training through a `train` signature.
"""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

import cache
from graph import FILTERED, Floats, Pair, Shape, Tensor, Window, forward, lstm_cell
from job import BETA1, BETA2, EPSILON, Job, Step, adam, adam_rate

FILTER_AXES = dict.fromkeys(FILTERED, (1, 2, 3, 0)) | {"TRANSPOSE_CONV": (1, 2, 0, 3)}


class TensorFlow:
    """Implements graph.Framework."""

    activations: Mapping[str, Callable[[Tensor], Tensor]] = {
        "RELU": tf.nn.relu,
        "RELU6": tf.nn.relu6,
        "RELU_N1_TO_1": lambda x: tf.clip_by_value(x, -1, 1),
        "LOGISTIC": tf.sigmoid,
        "TANH": tf.tanh,
        "HARD_SWISH": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
        "GELU": tf.nn.gelu,
    }

    def __init__(self, can_dilate: bool) -> None:
        self.can_dilate = can_dilate  # only oneDNN and XLA have the gradients of dilated filters

    def conv(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        def convolve(x: Tensor, w: Tensor) -> Tensor:
            def undilated(x: Tensor, _rank: int, padding: str) -> Tensor:
                return tf.nn.conv2d(x, w, window.stride, padding)

            if self.can_dilate:
                return tf.nn.conv2d(x, w, window.stride, window.padding, dilations=window.dilation)
            return tf.nn.with_space_to_batch(x, window.dilation, window.padding, undilated, w.shape)

        groups = x.shape[3] // w.shape[2]
        if groups == 1:
            return _add_bias(convolve(x, w), b)
        # The CPU kernels have no gradient for groups.
        parts = map(convolve, tf.split(x, groups, 3), tf.split(w, groups, 3))
        return _add_bias(tf.concat(list(parts), 3), b)

    def depthwise(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        if w.shape[2] != x.shape[3]:
            w = tf.reshape(w, (*window.size, x.shape[3], -1))
        stride = (1, *window.stride, 1)
        y = tf.nn.depthwise_conv2d(x, w, stride, window.padding, dilations=window.dilation)
        return _add_bias(y, b)

    def dense(self, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        return _add_bias(tf.matmul(x, w, transpose_b=True), b)

    def max_pool(self, x: Tensor, window: Window) -> Tensor:
        return tf.nn.max_pool2d(x, window.size, window.stride, window.padding)

    def average_pool(self, x: Tensor, window: Window) -> Tensor:
        return tf.nn.avg_pool2d(x, window.size, window.stride, window.padding)

    def mean(self, x: Tensor, axes: Shape) -> Tensor:
        return tf.reduce_mean(x, axes)

    def pad(self, x: Tensor, pads: Sequence[Pair]) -> Tensor:
        return tf.pad(x, pads)

    def concatenate(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return tf.concat(parts, axis)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return tf.reshape(x, shape)

    def transpose(self, x: Tensor, order: Shape) -> Tensor:
        return tf.transpose(x, order)

    def transposed_conv(self, x: Tensor, w: Tensor, b: Tensor | None, stride: Pair) -> Tensor:
        shape = (x.shape[0], x.shape[1] * stride[0], x.shape[2] * stride[1], w.shape[2])
        return _add_bias(tf.nn.conv2d_transpose(x, w, shape, stride, "VALID"), b)

    def upsample(self, x: Tensor, factors: Pair) -> Tensor:
        return tf.repeat(tf.repeat(x, factors[0], 1), factors[1], 2)

    def layer_norm(self, x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> Tensor:
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + epsilon) * scale + offset

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        return tf.nn.softmax(q @ k * scale) @ v

    def lstm(self, x: Tensor, w: Tensor, recurrent: Tensor, b: Tensor) -> Tensor:
        """Unrolled, with all the steps' inputs projected at once."""
        rows = tf.reshape(tf.transpose(x, (1, 0, 2)), (-1, x.shape[2]))
        output = cell = tf.zeros((x.shape[0], recurrent.shape[1]))
        for drive in tf.split(self.dense(rows, w, b), x.shape[1]):
            gates = drive + self.dense(output, recurrent, None)
            output, cell = lstm_cell(self, tf.split(gates, 4, 1), cell)
        return output

    def constant(self, value: Floats) -> Tensor:
        return tf.constant(value)


def _add_bias(y: Tensor, b: Tensor | None) -> Tensor:
    return y if b is None else tf.nn.bias_add(y, b)


def build(job: Job, variant: str) -> Step:
    tf.config.threading.set_intra_op_parallelism_threads(job.threads)
    initial = job.graph.weights(FILTER_AXES)
    lib = TensorFlow(can_dilate=variant != "litert")
    net = tf.Module()
    net.weights = [tf.Variable(w) for w in initial.values()]
    net.m, net.v = ([tf.Variable(np.zeros_like(w)) for w in initial.values()] for _ in range(2))
    net.t = tf.Variable(0.0)

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        out = forward(job.graph, lib, dict(zip(initial, net.weights, strict=True)), x)
        if job.graph.loss == "cce":
            return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(y, out))
        return tf.reduce_mean(tf.square(out - y))

    def train(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        with tf.GradientTape() as tape:
            loss = loss_of(x, y)
        grads = tape.gradient(loss, net.weights)
        t = net.t.assign_add(1.0)
        rate, powers = adam_rate(job.lr, t), {"beta1_power": BETA1**t, "beta2_power": BETA2**t}
        for w, m, v, grad in zip(net.weights, net.m, net.v, grads, strict=True):
            if variant == "litert":  # which has no fused Adam
                for old, new in zip((w, m, v), adam(w, m, v, grad, rate, tf.sqrt), strict=True):
                    old.assign(new)
            else:
                state = {"var": w.handle, "m": m.handle, "v": v.handle}
                tf.raw_ops.ResourceApplyAdam(
                    **state,
                    **powers,
                    lr=job.lr,
                    beta1=BETA1,
                    beta2=BETA2,
                    epsilon=EPSILON,
                    grad=grad,
                )
        return {"loss": loss}

    signature = [tf.TensorSpec(job.x.shape), tf.TensorSpec(job.y.shape)]
    net.train = tf.function(train, signature, autograph=False, jit_compile=variant == "xla")
    if variant == "litert":
        model = cache.folder(job, "tf:litert", partial(_convert, net)) / "train.tflite"
        interpreter = tf.lite.Interpreter(str(model), num_threads=job.threads)
        run = interpreter.get_signature_runner("train")
        return lambda: float(run(x=job.x, y=job.y)["loss"])
    run, x, y = net.train.get_concrete_function(), tf.constant(job.x), tf.constant(job.y)
    return lambda: float(run(x, y)["loss"])


def _convert(net: tf.Module, folder: Path) -> None:
    """Writes net.train for LiteRT."""
    with tempfile.TemporaryDirectory() as saved:
        tf.saved_model.save(net, saved, signatures={"train": net.train.get_concrete_function()})
        converter = tf.lite.TFLiteConverter.from_saved_model(saved)
        op_sets = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
        converter.target_spec.supported_ops = op_sets
        (folder / "train.tflite").write_bytes(converter.convert())
