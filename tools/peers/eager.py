"""Compares package tensor with PyTorch. Run it in the torch environment.

`record` writes PyTorch's values and gradients to tensor/testdata, for the Go tests.
`time` prints the time of each op at both sizes beside PyTorch's.
"""

import argparse
import json
import os
import re
import subprocess
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as nn

ROOT = Path(__file__).resolve().parents[2]
Shapes = list[list[int]]


class Case(NamedTuple):
    """An op on inputs of the small shapes. It is timed only if it also has large ones."""

    function: Callable[..., Any]
    small: Shapes
    large: Shapes | None = None


SMALL, LARGE = [3, 5], [1024, 1024]
IMAGES, LARGE_IMAGES = [1, 2, 4, 5], [8, 32, 64, 64]


def unary(function: Callable[..., Any]) -> Case:
    return Case(function, [SMALL], [LARGE])


def binary(function: Callable[..., Any]) -> Case:
    return Case(function, [SMALL, SMALL], [LARGE, LARGE])


def on_images(function: Callable[..., Any]) -> Case:
    return Case(function, [IMAGES], [LARGE_IMAGES])


# hone's results are always dense, so PyTorch's strided views are made so too.
CASES = {
    "Abs": unary(torch.abs),
    "Add": binary(torch.add),
    "AddScalar": unary(lambda x: x + 1.5),
    "AvgPool2D": on_images(lambda x: nn.avg_pool2d(x, 2)),
    "Clamp": unary(lambda x: x.clamp(-0.3, 0.6)),
    "Concat": binary(lambda x, y: torch.cat([x, y], 1)),
    "Conv1D": Case(
        partial(nn.conv1d, padding=1),
        [[1, 2, 6], [3, 2, 3], [3]],
        [[8, 64, 1024], [64, 64, 3], [64]],
    ),
    "Conv2D": Case(
        partial(nn.conv2d, padding=1),
        [IMAGES, [3, 2, 3, 3], [3]],
        [LARGE_IMAGES, [32, 32, 3, 3], [32]],
    ),
    "Conv3D": Case(
        nn.conv3d,
        [[1, 2, 3, 3, 3], [2, 2, 2, 2, 2], [2]],
        [[2, 16, 16, 32, 32], [32, 16, 3, 3, 3], [32]],
    ),
    "Convert": unary(lambda x: x.int()),
    "Divide": binary(torch.div),
    "DivScalar": unary(lambda x: x / 1.5),
    "ELU": unary(nn.elu),
    "Flatten": on_images(lambda x: x.flatten(1, -1)),
    "GE": unary(lambda x: (x >= 0.25).float()),
    "GELU": unary(partial(nn.gelu, approximate="tanh")),
    "LeakyReLU": unary(lambda x: nn.leaky_relu(x, 0.1)),
    "LogSoftmax": unary(lambda x: x.log_softmax(-1)),
    "LT": unary(lambda x: (x < 0.25).float()),
    "MatMul": Case(torch.matmul, [SMALL, [5, 4]], [[512, 512], [512, 512]]),
    "MaxPool2D": on_images(lambda x: nn.max_pool2d(x, 2)),
    "Mean": unary(lambda x: x.mean(0)),
    "MulScalar": unary(lambda x: x * 1.5),
    "Multiply": binary(torch.mul),
    "Narrow": unary(lambda x: x.narrow(1, 1, x.shape[1] // 2).contiguous()),
    "Pad2D": on_images(lambda x: nn.pad(x, (1, 2, 0, 3))),
    "RDivScalar": unary(lambda x: 1.5 / x),
    "ReLU": unary(torch.relu),
    "Reshape": unary(lambda x: x.reshape(-1, 1)),
    "RSubScalar": unary(lambda x: 1.5 - x),
    "Sigmoid": unary(torch.sigmoid),
    "Sign": unary(torch.sign),
    "SiLU": unary(nn.silu),
    "Softmax": unary(lambda x: x.softmax(-1)),
    "Split": unary(lambda x: [p.contiguous() for p in x.split(x.shape[1] * 2 // 3, 1)][1]),
    "Sqrt": unary(torch.sqrt),
    "Squeeze": on_images(torch.squeeze),
    "SubScalar": unary(lambda x: x - 1.5),
    "Subtract": binary(torch.sub),
    "Sum": unary(torch.sum),
    "Transpose": unary(lambda x: x.mT.contiguous()),
    "Tril": unary(lambda x: x.tril(1)),
    "Unfold": unary(lambda x: x.unfold(1, 3, 2).contiguous()),
    "Unsqueeze": unary(lambda x: x.unsqueeze(-2)),
    "Upsample2D": on_images(lambda x: nn.interpolate(x, scale_factor=2)),
    "Variance": unary(lambda x: x.var(-1, correction=0)),
    # The other ops, and other forms of those above.
    "Exp": Case(torch.exp, [SMALL]),
    "Log": Case(torch.log, [SMALL]),
    "Tanh": Case(torch.tanh, [SMALL]),
    "Linear": Case(nn.linear, [[2, 3, 5], [4, 5], [4]]),
    "Linear of a vector": Case(nn.linear, [[5], [4, 5]]),
    "Permute": Case(lambda x: x.permute(2, 0, 3, 1), [IMAGES]),
    "Divide broadcast": Case(torch.div, [[2, 1, 3], [4, 1]]),
    "AvgPool2D padded": Case(lambda x: nn.avg_pool2d(x, 3, 2, 1), [IMAGES]),
    "AvgPool2D inside": Case(lambda x: nn.avg_pool2d(x, 3, 2, 1, False, False), [IMAGES]),
    "MaxPool2D padded": Case(lambda x: nn.max_pool2d(x, (3, 2), (2, 1), 1), [IMAGES]),
    "Conv1D grouped": Case(lambda x, w: nn.conv1d(x, w, None, 2, 2, 2, 2), [[2, 4, 7], [6, 2, 3]]),
    "Conv2D strided": Case(
        lambda x, w: nn.conv2d(x, w, None, (2, 1), (1, 2), (1, 2)), [IMAGES, [3, 2, 3, 2]]
    ),
    "Conv2D depthwise": Case(partial(nn.conv2d, groups=2), [IMAGES, [4, 1, 2, 3], [4]]),
    "Conv3D grouped": Case(
        partial(nn.conv3d, stride=(2, 1, 2), padding=1, dilation=(1, 2, 1), groups=2),
        [[1, 4, 3, 3, 3], [2, 2, 2, 2, 2], [2]],
    ),
    "ELU scaled": Case(lambda x: nn.elu(x, 0.5), [SMALL]),
    "MatMul batches": Case(torch.matmul, [[2, 1, 2, 3], [3, 3, 2]]),
    "MatMul vectors": Case(torch.matmul, [[5], [5]]),
    "MatMul row": Case(torch.matmul, [[3], [2, 3, 4]]),
    "MatMul column": Case(torch.matmul, [[2, 3, 4], [4]]),
    "Softmax of columns": Case(lambda x: x.softmax(1), [IMAGES]),
    "Sum of axes": Case(lambda x: x.sum((1, -1)), [IMAGES]),
    "Variance of all": Case(lambda x: x.var(correction=0), [SMALL]),
    "Tril below": Case(lambda x: x.tril(-1), [IMAGES]),
    "Unfold inner": Case(lambda x: x.unfold(2, 2, 1), [IMAGES]),
    "Upsample2D bilinear": Case(
        lambda x: nn.interpolate(x, scale_factor=(2, 3), mode="bilinear"), [[1, 2, 2, 3]]
    ),
    "Upsample2D corners": Case(
        lambda x: nn.interpolate(x, scale_factor=(3, 2), mode="bilinear", align_corners=True),
        [[1, 2, 2, 3]],
    ),
    "Block": Case(
        lambda x, w, s: torch.cat([nn.conv2d(x, w, padding=1).relu() * s + x, x], 1)[:, 1:, 1:],
        [IMAGES, [2, 2, 3, 3], [2, 1, 1]],
    ),
}


def inputs_of(name: str, shapes: Shapes) -> list[torch.Tensor]:
    """Multiples of 1/64 that are not zero, so that they are short in the file."""
    tensors = [torch.randint(1, 160, shape) / 64 for shape in shapes]
    if name in ("Sqrt", "Log"):
        return tensors
    return [x * (2 * torch.randint(0, 2, x.shape) - 1) for x in tensors]


def listed(x: torch.Tensor) -> dict[str, Any]:
    return {"shape": list(x.shape), "values": [float(f"{v:.7g}") for v in x.flatten().tolist()]}


def record() -> None:
    """The gradients are those of the sum of the result times `weights`, in float64."""
    torch.manual_seed(0)
    lines = []
    for name, case in CASES.items():
        inputs = [x.double().requires_grad_() for x in inputs_of(name, case.small)]
        result = case.function(*inputs)
        weights = torch.randint(-8, 9, result.shape) / 4
        if result.requires_grad:
            (result * weights).sum().backward()
        entry = {
            "name": name,
            "large": case.large,
            "inputs": [listed(x) for x in inputs],
            "result": listed(result),
            "weights": listed(weights),
            "gradients": [listed(x * 0 if x.grad is None else x.grad) for x in inputs],
        }
        lines.append(json.dumps(entry, separators=(",", ":")))
    (ROOT / "tensor/testdata/pytorch.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")


def time_hone(only: str, ms: float) -> dict[str, float]:
    pattern = f"Ops/^({only})$"
    command = ["go", "test", "./tensor", "-run=^$", f"-bench={pattern}", f"-benchtime={ms}ms"]
    text = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout
    rows = re.findall(r"BenchmarkOps/(\w+/\w+)\S*\s+\d+\s+([\d.]+) ns", text)
    return {key: float(nanoseconds) / 1e3 for key, nanoseconds in rows}


def time_torch(name: str, shapes: Shapes, ms: float) -> float:
    timer = timeit.Timer(partial(CASES[name].function, *inputs_of(name, shapes)))
    with torch.inference_mode():
        calls = max(3, int(ms / 1e3 / min(timer.repeat(3, 1))))
        return timer.timeit(calls) / calls * 1e6


def compare(only: str, rounds: int, ms: float) -> None:
    """Takes turns between the two, and keeps the best of each."""
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    timed = {n: (c.small, c.large) for n, c in CASES.items() if c.large and re.fullmatch(only, n)}
    best: dict[str, float] = {}
    for _ in range(rounds):
        times = time_hone(only, ms)
        for name, (small, large) in timed.items():
            times[f"{name}/torch small"] = time_torch(name, small, ms)
            times[f"{name}/torch large"] = time_torch(name, large, ms)
        best = {key: min(value, best.get(key, value)) for key, value in times.items()}
    print("| Op | Small, µs | PyTorch | Large, µs | PyTorch | Ratio | Large, not released |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in timed:
        cells = [best[f"{name}/{key}"] for key in ("small", "torch small", "large", "torch large")]
        cells += [cells[2] / cells[3], best[f"{name}/collected"]]
        print(f"| {name} | " + " | ".join(f"{c:.{2 if c < 10 else 0}f}" for c in cells) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["record", "time"])
    parser.add_argument("--only", default=".*", help="a pattern for the names of the ops to time")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--ms", type=float, default=10, help="the length of each timing")
    args = parser.parse_args()
    if args.job == "record":
        record()
    else:
        compare(args.only, args.rounds, args.ms)


if __name__ == "__main__":
    main()
