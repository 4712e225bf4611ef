"""Rewrites a graph for the runtimes whose images are [samples, channels, height, width]."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graph import FILTERED, Graph, Op, Shape
from job import Job

TO_FIRST, TO_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
# The filters of such runtimes, for Graph.weights.
FILTER_AXES = dict.fromkeys(FILTERED, (3, 0, 1, 2)) | {"CONV_2D": TO_FIRST}

BINARY = ("ADD", "SUB", "MUL", "DIV")
UNARY = ("RELU", "RELU6", "RELU_N1_TO_1", "LOGISTIC", "TANH", "HARD_SWISH", "GELU")


def channels_first(job: Job) -> Job:
    """Returns a job with the same losses. Images are transposed only for the ops that need it."""
    rewriter = _Rewriter(job.graph)
    for op in job.graph.ops:
        rewriter.add(op)
    x, y = job.x, job.y
    if job.graph.input in rewriter.first:
        x = np.ascontiguousarray(x.transpose(TO_FIRST))
    if job.graph.ops[-1].output in rewriter.first:
        y = np.ascontiguousarray(y.transpose(TO_FIRST))
    ops, constants = rewriter.ops, rewriter.constants
    graph = replace(job.graph, ops=ops, constants=constants, input_shape=x.shape[1:])
    return replace(job, graph=graph, x=x, y=y)


def _permuted(shape: Shape, order: Shape) -> Shape:
    return tuple(shape[axis - 1] for axis in order[1:])


class _Rewriter:
    def __init__(self, graph: Graph) -> None:
        self.ops: list[Op] = []
        self.constants = dict(graph.constants)
        self.first = {graph.input} if len(graph.input_shape) == 3 else set()  # channels first
        self._shapes = {graph.input: graph.input_shape} | {op.output: op.shape for op in graph.ops}
        self._last_index = max(*self._shapes, *self.constants)

    def add(self, op: Op) -> None:
        if self._pools_everything(op):
            axes = self._constant(np.array([1, 2]))
            op = replace(op, kind="MEAN", inputs=[op.inputs[0], axes], window=None)
        rewritten = self._on_channels_first(op)
        if rewritten is None:
            self.ops.append(replace(op, inputs=[self._as_last(i) for i in op.inputs]))
        elif len(op.shape) == 3:
            self.first.add(op.output)
            self.ops.append(replace(rewritten, shape=_permuted(op.shape, TO_FIRST)))
        else:
            self.ops.append(rewritten)

    def _pools_everything(self, op: Op) -> bool:
        if op.kind != "AVERAGE_POOL_2D" or op.window is None or op.shape[:2] != (1, 1):
            return False
        return op.window.size == self._shapes[op.inputs[0]][:2]

    def _on_channels_first(self, op: Op) -> Op | None:
        """Returns None for an op that keeps the file's layout."""
        x, *rest = op.inputs
        if op.window or op.kind == "UPSAMPLE":
            return replace(op, inputs=[self._as_first(x), *rest])
        if self.first.isdisjoint(op.inputs):
            return None
        if op.kind in BINARY + UNARY:
            return replace(op, inputs=[self._as_first(i) for i in op.inputs])
        if op.kind == "CONCATENATION":
            options = {"axis": TO_LAST[op.options["axis"]]}
            return replace(op, inputs=[self._as_first(i) for i in op.inputs], options=options)
        if op.kind == "PAD":
            pads = self.constants[rest[0]][list(TO_FIRST)]
            return replace(op, inputs=[x, self._constant(pads)])
        if op.kind == "MEAN" and sorted(self.constants[rest[0]].flat) == [1, 2]:
            return replace(op, inputs=[x, self._constant(np.array([2, 3]))])
        return None

    def _as_first(self, i: int) -> int:
        if i in self.first:
            return i
        if i in self.constants:
            return self._constant(np.array(self.constants[i], ndmin=4).transpose(TO_FIRST))
        if len(self._shapes[i]) != 3:
            raise NotImplementedError("an image is broadcast with a tensor of a lower rank")
        return self._transpose(i, TO_FIRST, _permuted(self._shapes[i], TO_FIRST))

    def _as_last(self, i: int) -> int:
        return self._transpose(i, TO_LAST, self._shapes[i]) if i in self.first else i

    def _transpose(self, i: int, order: Shape, shape: Shape) -> int:
        moves_nothing = self._shapes[i][:2] == (1, 1)
        kind = "RESHAPE" if moves_nothing else "TRANSPOSE"
        inputs = [i, self._constant(np.array(order))]
        self.ops.append(Op(kind, inputs, self._new_index(), shape, {}, "NONE", None))
        return self.ops[-1].output

    def _constant(self, value: NDArray[Any]) -> int:
        index = self._new_index()
        self.constants[index] = value
        return index

    def _new_index(self) -> int:
        self._last_index += 1
        return self._last_index
