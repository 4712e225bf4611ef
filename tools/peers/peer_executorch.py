"""ExecuTorch's training module, with SGD, the one optimizer that it has.

Its one variant, xnnpack, hands XNNPACK all that it can take of the forward and backward graph.
"""

from functools import partial
from pathlib import Path

import torch
from executorch.extension import training
from executorch.extension.pybindings import portable_lib

import cache
import layout
from graph import Graph, Pair, Tensor, Window
from job import Job, Step
from peer_torch import Torch, batch_loss

FILTER_AXES = layout.FILTER_AXES | {"CONV_2D": (0, 1, 2, 3), "TRANSPOSE_CONV": (1, 2, 0, 3)}


class Products(Torch):
    """XNNPACK takes no convolution that trains, and ExecuTorch's own is many times slower than
    the matrix products used here."""

    def conv(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        if w.shape[3] != x.shape[3]:
            return self.depthwise(x, w.permute(layout.TO_FIRST).contiguous(), b, window)
        if window.pads != ((0, 0), (0, 0)):
            x = self.pad(x, [(0, 0), *window.pads, (0, 0)])
        patches = _patches(_patches(x, window, 1), window, 0)
        y = self.dense(patches.flatten(0, 2), w.flatten(1), b)
        return y.unflatten(0, patches.shape[:3])

    def depthwise(self, x: Tensor, w: Tensor, b: Tensor | None, window: Window) -> Tensor:
        planes = x.permute(0, 3, 1, 2).contiguous()  # its convolution's gradient needs this layout
        return super().conv(planes.permute(0, 2, 3, 1), w, b, window).contiguous()

    def dense(self, x: Tensor, w: Tensor, b: Tensor | None) -> Tensor:
        y = x @ _trainable(w).T
        return y if b is None else y + _trainable(b)

    def transposed_conv(self, x: Tensor, w: Tensor, b: Tensor | None, stride: Pair) -> Tensor:
        """ExecuTorch's own has no gradient."""
        samples, height, width, _ = x.shape
        y = self.dense(x.flatten(0, 2), w.flatten(0, 2), None)
        y = y.reshape(samples * height, width, stride[0], -1).transpose(1, 2)
        y = y.reshape(samples, height * stride[0], width * stride[1], -1)
        return y if b is None else y + _trainable(b)

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        """The fused form has no gradient here either."""
        return (q @ k * scale).softmax(-1) @ v


def _trainable(weight: Tensor) -> Tensor:
    """XNNPACK would take in a weight that it reads directly as a constant."""
    return torch.ops.aten.alias(weight)


def _patches(x: Tensor, window: Window, axis: int) -> Tensor:
    """Joins the pixels under a filter's height (axis 0) or width (axis 1), as channels."""
    size, stride, dilation = window.size[axis], window.stride[axis], window.dilation[axis]
    if size == stride == 1:
        return x
    span = x.shape[1 + axis] - (size - 1) * dilation
    starts = range(0, size * dilation, dilation)
    return torch.cat([torch.ops.aten.slice(x, 1 + axis, i, i + span, stride) for i in starts], 3)


class Model(torch.nn.Module):  # type: ignore[misc]
    """Gives the loss of a batch."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.lib = graph, Products(torch.float32)
        self.weights = torch.nn.ParameterDict()
        for i, value in graph.weights(FILTER_AXES).items():
            weight = self.lib.constant(value)
            self.weights[str(i)] = weight.clone(memory_format=torch.contiguous_format)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        weights = {int(i): w for i, w in self.weights.items()}
        return batch_loss(self.graph, self.lib, weights, x, y)


def _export(graph: Graph, batch: tuple[Tensor, Tensor], folder: Path) -> None:
    # These take seconds to import, and a cached program needs none of them.
    from executorch import exir
    from executorch.backends.xnnpack.partition import config, xnnpack_partitioner
    from torch.export.experimental import _export_forward_backward

    program = _export_forward_backward(torch.export.export(Model(graph), batch, strict=False))
    partitioner = xnnpack_partitioner.XnnpackPartitioner(
        configs=[c for c in config.ALL_PARTITIONER_CONFIGS if "Convolution" not in c.__name__],
        force_non_static_weights_for_f32_linear=True,
    )
    unchecked = exir.EdgeCompileConfig(_check_ir_validity=False)  # backward ops are not in its set
    edge = exir.to_edge_transform_and_lower(
        program, partitioner=[partitioner], compile_config=unchecked
    )
    (folder / "step.pte").write_bytes(edge.to_executorch().buffer)


def build(job: Job, variant: str) -> Step:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    portable_lib._unsafe_reset_threadpool(job.threads)
    batch = torch.tensor(job.x), torch.tensor(job.y)
    folder = cache.folder(job, f"executorch:{variant}", partial(_export, job.graph, batch))
    module = training._load_for_executorch_for_training(str(folder / "step.pte"))
    module.forward_backward("forward", batch)  # it has no parameters until then
    optimizer = training.get_sgd_optimizer(module.named_parameters(), job.lr, 0, 0, 0, False)

    def step() -> float:
        loss = module.forward_backward("forward", batch)[0]
        optimizer.step(module.named_gradients())
        return float(loss)

    return step
