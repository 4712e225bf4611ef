"""Finds the layers that Keras's converter spells out, so that peers can use their fused forms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from graph import Op

Constants = Mapping[int, NDArray[Any]]


def fuse(ops: Sequence[Op], constants: Constants) -> list[Op]:
    fused: list[Op] = []
    for op in ops:
        fused.append(op)
        for pattern, rewrite in RUNS.items():
            kinds = pattern.split()
            if [o.kind for o in fused[-len(kinds) :]] == kinds:
                fused[-len(kinds) :] = [rewrite(fused[-len(kinds) :], constants)]
    return _attention(fused, constants)


def _layer_norm(run: list[Op], constants: Constants) -> Op:
    inputs = [run[0].inputs[0], run[6].inputs[1], run[8].inputs[1]]
    epsilon = constants[run[4].inputs[1]].item()
    return replace(run[-1], kind="LAYER_NORM", inputs=inputs, options={"epsilon": epsilon})


def _upsample(run: list[Op], constants: Constants) -> Op:
    factors = tuple(int(constants[tile.inputs[1]].max()) for tile in run[1::2])
    return replace(run[-1], kind="UPSAMPLE", inputs=run[0].inputs[:1], options={"factors": factors})


def _lstm(run: list[Op], constants: Constants) -> Op:
    """Takes the loop for an LSTM that gives its last state, with its weights in this order."""
    body = run[1].options["body"]
    recurrent, kernel = (op.inputs[1] for op in body if op.kind == "FULLY_CONNECTED")
    gates = constants[kernel].shape[:1]
    (bias,) = (
        i for op in body for i in op.inputs if i in constants and constants[i].shape == gates
    )
    return replace(run[-1], kind="LSTM", inputs=[run[0].inputs[0], kernel, recurrent, bias])


RUNS: dict[str, Callable[[list[Op], Constants], Op]] = {
    "MEAN NEG SQUARED_DIFFERENCE MEAN ADD RSQRT MUL MUL ADD MUL ADD": _layer_norm,
    "RESHAPE TILE RESHAPE TILE RESHAPE": _upsample,
    "RESHAPE WHILE STRIDED_SLICE": _lstm,
}


def _attention(ops: list[Op], constants: Constants) -> list[Op]:
    """Its four ops are not in a run, as the values are projected in between."""
    producers = {op.output: op for op in ops}
    for op in ops:
        chain = [op]
        while len(chain) < 4 and chain[0].inputs[0] in producers:
            chain.insert(0, producers[chain[0].inputs[0]])
        if [o.kind for o in chain] == ["BATCH_MATMUL", "MUL", "SOFTMAX", "BATCH_MATMUL"]:
            inputs = [*chain[0].inputs, op.inputs[1]]
            options = {"scale": constants[chain[1].inputs[1]].item()}
            producers[op.output] = replace(op, kind="ATTENTION", inputs=inputs, options=options)
            for inner in chain[:-1]:
                del producers[inner.output]
    return list(producers.values())
