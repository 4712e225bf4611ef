"""Prints the losses of the first Adam steps on one random batch, from PyTorch in float64.

The output is {"loss": "cce" or "mse", "losses": [...]}. Run it in the torch environment.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import peer_torch
import reader
from job import Job


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--lr", type=float, default=1e-5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--data", type=Path, help="an .npz file to write the batch to, as x and y")
    args = parser.parse_args()

    graph = reader.read(args.model)
    x, y = graph.random_batch(args.batch_size)
    if args.data:
        with args.data.open("wb") as file:
            np.savez(file, x=x, y=y)
    step = peer_torch.build(Job(graph, x, y, args.lr, args.threads), "float64-eager")
    print(json.dumps({"loss": graph.loss, "losses": [step() for _ in range(args.steps)]}))


if __name__ == "__main__":
    main()
