"""Times `hone train` on a folder of photos beside the same job in PyTorch.

Run it in the torch environment. Both decode each photo once, hold out a tenth, fit a new head,
train all weights for ten epochs with a flip and a crop, validate after each, and save the best.
hone is timed from its start to its exit. PyTorch's time leaves out its imports, reading the model,
and one step that warms up its kernels.
"""

import argparse
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

import hone
import reader
from graph import WEIGHTED, Graph, Shape, Tensor, forward
from peer_torch import Torch, initial_weights
from worker import SETTINGS

THREADS, EPOCHS, BATCH = 2, 10, 16
RATE = 2e-5
MARGIN = 1.125  # of a decoded photo over its crops
RESHAPING = ("SHAPE", "STRIDED_SLICE", "PACK", "RESHAPE")


def decode(size: Shape, path: Path) -> Tensor:
    with Image.open(path) as photo:
        photo.draft("RGB", size)  # a large JPEG is reduced while it is decoded
        resized = photo.convert("RGB").resize(size, Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(resized))


class Classifier:
    """A model's layers before its head, and a new head of zeros."""

    def __init__(self, graph: Graph, classes: int) -> None:
        head = max(i for i, op in enumerate(graph.ops) if op.kind in WEIGHTED)
        last = max(i for i, op in enumerate(graph.ops[:head]) if op.kind not in RESHAPING)
        ops = graph.ops[: last + 1]
        self.body, self.lib = dataclasses.replace(graph, ops=ops), Torch(torch.float32)
        self.weights = initial_weights(self.body, self.lib)
        self.filter, self.bias = torch.zeros(classes, ops[-1].shape[-1]), torch.zeros(classes)
        self.parameters = [
            w.requires_grad_() for w in (*self.weights.values(), self.filter, self.bias)
        ]

    def features(self, pixels: Tensor) -> Tensor:
        scaled = pixels.float().div_(127.5).sub_(1)
        return forward(self.body, self.lib, self.weights, scaled).flatten(1)

    def logits(self, features: Tensor) -> Tensor:
        return functional.linear(features, self.filter, self.bias)

    def fit_head(self, pixels: Tensor, y: Tensor) -> None:
        with torch.no_grad():
            features = torch.cat([self.features(batch) for batch in pixels.split(BATCH)])
        search = torch.optim.LBFGS(
            [self.filter, self.bias], max_iter=30, history_size=10, line_search_fn="strong_wolfe"
        )

        def objective() -> Tensor:
            search.zero_grad()
            loss = functional.cross_entropy(self.logits(features), y)
            loss = loss + 0.1 * self.filter.square().sum()
            torch.autograd.backward(loss)
            return loss

        search.step(objective)

    def step(self, optimizer: torch.optim.Optimizer, pixels: Tensor, y: Tensor) -> None:
        optimizer.zero_grad()
        torch.autograd.backward(functional.cross_entropy(self.logits(self.features(pixels)), y))
        optimizer.step()


def varied(photo: Tensor, height: int, width: int) -> Tensor:
    top, left, mirror = np.random.randint([len(photo) - height + 1, len(photo[0]) - width + 1, 2])
    crop = photo[top : top + height, left : left + width]
    return crop.flip(1) if mirror else crop


def train_in_torch(graph: Graph, folder: Path, out: Path) -> tuple[float, float]:
    """Returns the seconds and the saved weights' validation accuracy."""
    classes = sorted(path for path in folder.iterdir() if path.is_dir())
    height, width, _ = graph.input_shape
    spare, model = Classifier(graph, len(classes)), Classifier(graph, len(classes))
    blank = torch.zeros(BATCH, height, width, 3), torch.zeros(BATCH, dtype=torch.long)
    spare.step(torch.optim.Adam(spare.parameters, RATE, fused=True), *blank)

    start = time.perf_counter()
    files = [(path, i) for i, name in enumerate(classes) for path in sorted(name.iterdir())]
    size = round(width * MARGIN), round(height * MARGIN)
    with ThreadPoolExecutor(THREADS) as pool:
        photos = torch.stack(list(pool.map(partial(decode, size), (path for path, _ in files))))
    y = torch.tensor([i for _, i in files])
    held = torch.arange(len(y)) % 10 == 0
    top, left = (size[1] - height) // 2, (size[0] - width) // 2
    centres = photos[:, top : top + height, left : left + width]
    model.fit_head(centres[~held], y[~held])

    optimizer = torch.optim.Adam(model.parameters, RATE, fused=True)
    training, best, kept = (~held).nonzero().flatten(), -1.0, []
    for _ in range(EPOCHS):
        for batch in training[torch.randperm(len(training))].split(BATCH):
            pixels = torch.stack([varied(photos[i], height, width) for i in batch.tolist()])
            model.step(optimizer, pixels, y[batch])
        with torch.no_grad():
            logits = torch.cat(
                [model.logits(model.features(b)) for b in centres[held].split(BATCH)]
            )
            if (accuracy := float((logits.argmax(1) == y[held]).float().mean())) > best:
                best, kept = accuracy, [w.clone() for w in model.parameters]
    torch.save(kept, out)
    return time.perf_counter() - start, best


def train_in_hone(command: Path, model: Path, folder: Path, out: Path) -> tuple[float, float]:
    """Returns the seconds and the saved model's validation accuracy."""
    flags = [f"--data={folder}", "--input-range=-1:1", f"--threads={THREADS}", f"--out={out}"]
    start = time.perf_counter()
    done = subprocess.run(
        [command, "train", model, "--json", *flags], capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if done.returncode:
        raise SystemExit(f"hone failed on {model}:\n{done.stderr}")
    return seconds, json.loads(done.stdout.splitlines()[-1])["val_accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a float classifier that takes pixels of -1 to 1")
    parser.add_argument("photos", type=Path, help="a folder with a folder for each class")
    parser.add_argument("--rounds", type=int, default=2, help="the fastest counts (default: 2)")
    args = parser.parse_args()
    if not SETTINGS.items() <= os.environ.items():  # glibc reads them when a process starts
        os.execve(sys.executable, sys.orig_argv, os.environ | SETTINGS)
    torch.set_num_threads(THREADS)
    torch.set_flush_denormal(True)
    graph, ours, theirs = reader.read(args.model), [], []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        command = hone.build(scratch)
        for _ in range(args.rounds):
            ours.append(train_in_hone(command, args.model, args.photos, scratch / "tuned.tflite"))
            theirs.append(train_in_torch(graph, args.photos, scratch / "tuned.pt"))
    for who, (seconds, accuracy) in ("hone", min(ours)), ("PyTorch", min(theirs)):
        print(f"{who:8} {seconds:6.2f} s  validation accuracy {accuracy:.3f}")
    print(f"hone takes {min(ours)[0] / min(theirs)[0]:.2f} of PyTorch's time")


if __name__ == "__main__":
    main()
