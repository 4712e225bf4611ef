"""What every peer is asked to do: train all weights of a graph on one batch, with Adam."""

from collections.abc import Callable
from dataclasses import dataclass

from graph import Floats, Graph, Tensor

# Adam as Keras and hone have it: epsilon is added before the bias correction.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-7

Step = Callable[[], float]
"""Runs forward, backward and the update once, and returns the loss from before the update."""


@dataclass(frozen=True)
class Job:
    graph: Graph
    x: Floats
    y: Floats
    lr: float
    threads: int


def adam_rate(lr: float, t: Tensor) -> Tensor:
    """Returns the bias-corrected rate of step t, counted from 1."""
    return lr * (1 - BETA2**t) ** 0.5 / (1 - BETA1**t)


def adam(
    weight: Tensor,
    m: Tensor,
    v: Tensor,
    grad: Tensor,
    rate: Tensor,
    sqrt: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the next weight and moments, for a compiler to fuse."""
    m = BETA1 * m + (1 - BETA1) * grad
    v = BETA2 * v + (1 - BETA2) * grad * grad
    return weight - rate * m / (sqrt(v) + EPSILON), m, v
