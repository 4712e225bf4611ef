"""Measures LoRA on MiniLM's int8 file: rank 8, batches of 8 sentences of 128 tokens.

  speed      times a step in hone and in PyTorch with peft, taking turns, and gives their memory
  gradients  compares the adapters' gradients with those that the float file gives
  accuracy   trains both files on part of Banking77, and scores the saved models in LiteRT

MODELS is a folder with minilm_f32.tflite and minilm_int8.tflite: all-MiniLM-L6-v2 with mean
pooling, from token IDs and a mask to a unit vector. Run this with a Python that has torch,
transformers, peft and ai-edge-litert.
"""

import argparse
import csv
import json
import multiprocessing
import os
import statistics
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

import hone
import lora_torch
from lora_torch import BATCH, CLASSES, RANK, REPOSITORY, TOKENS
from worker import SETTINGS

Arrays = dict[str, NDArray[Any]]
INPUTS = ("serving_default_args_0", "serving_default_args_1")
TIMED_BATCHES = 3


@dataclass(frozen=True)
class Command:
    """Runs `hone train` with adapters, and keeps its files in a folder."""

    program: Path
    folder: Path
    classes: int

    def train(self, model: Path, data: Arrays, *flags: str) -> list[dict[str, Any]]:
        """Returns the events. The model goes to tuned.tflite, and its weights to tuned.npz."""
        save(self.folder / "data.npz", data)
        names = self.folder / "classes.txt"
        names.write_text("".join(f"class {i}\n" for i in range(self.classes)))
        command = [self.program, "train", model, "--json", f"--train=lora:{RANK}"]
        command += [f"--batch-size={BATCH}", f"--classes={names}", "--no-protect", *flags]
        paths = {"data": "data.npz", "out": "tuned.tflite", "weights-out": "tuned.npz"}
        command += [f"--{flag}={self.folder / name}" for flag, name in paths.items()]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"hone failed on {model}:\n{done.stderr}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def weights(self) -> Arrays:
        with np.load(self.folder / "tuned.npz") as file:
            return dict(file)


def save(path: Path, arrays: Arrays) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def banking(path: Path, classes: int, each: int) -> Arrays:
    """Tokenizes the first questions of each of the first classes, by name, in a mixed order."""
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    texts, labels = [], []
    for label, name in enumerate(sorted({row["category"] for row in rows})[:classes]):
        chosen = [row["text"] for row in rows if row["category"] == name][:each]
        texts += chosen
        labels += [label] * len(chosen)
    tokenizer = transformers.AutoTokenizer.from_pretrained(REPOSITORY)
    tokens = tokenizer(texts, padding="max_length", truncation=True, max_length=TOKENS)
    columns = tokens["input_ids"], tokens["attention_mask"], labels
    order = np.random.default_rng(0).permutation(len(texts))
    names = (*INPUTS, "y")
    return {n: np.array(c, np.int32)[order] for n, c in zip(names, columns, strict=True)}


def hone_turn(command: Command, model: Path, *flags: str) -> tuple[float, float]:
    """Returns the seconds of a step, and the peak MiB of the whole job, saving included."""
    random, samples = np.random.default_rng(0), TIMED_BATCHES * BATCH
    ids = random.integers(1000, 30000, (samples, TOKENS), np.int32)
    data = {INPUTS[0]: ids, INPUTS[1]: np.ones_like(ids), "y": np.arange(samples, dtype=np.int32)}
    plain = "--optimizer=adam", "--lr=1e-5", "--val-split=0", "--epochs=4"
    events = command.train(model, data, *plain, *flags)
    steps = [event["step_ms"] for event in events if event["event"] == "epoch"]
    return statistics.median(steps[1:]) / 1e3, events[-1]["peak_rss_mib"]


def speed(command: Command, args: argparse.Namespace) -> None:
    os.environ.update(SETTINGS)  # for the peers' processes
    limit, context = f"--memory-limit={args.memory_limit}", multiprocessing.get_context("spawn")
    ours = {"hone": (), f"hone in {args.memory_limit}": (limit,)}
    turns: dict[tuple[str, int], list[tuple[float, float]]] = {}
    with ExitStack() as stack:
        peers = {
            variant: stack.enter_context(ProcessPoolExecutor(1, context))
            for variant in lora_torch.variants()
        }
        for threads in args.threads * args.rounds:
            for name, flags in ours.items():
                turn = hone_turn(command, args.model, f"--threads={threads}", *flags)
                turns.setdefault((name, threads), []).append(turn)
            for variant, process in peers.items():
                turn = process.submit(lora_torch.turn, variant, threads).result()
                turns.setdefault((f"PyTorch, {variant}", threads), []).append(turn)
    pick = min if args.best else statistics.median
    seconds = {key: pick([step for step, _ in each]) for key, each in turns.items()}
    print("| | threads | ms a step | against PyTorch's best | peak MiB |\n|---|--:|--:|--:|--:|")
    for (name, threads), step in seconds.items():
        best = min(s for (n, t), s in seconds.items() if t == threads and n not in ours)
        peak = max(mib for _, mib in turns[name, threads])
        print(f"| {name} | {threads} | {1e3 * step:.0f} | {best / step:.2f}x | {peak:.0f} |")


def gradient(command: Command, model: Path, start: Arrays, batch: Arrays) -> NDArray[np.float64]:
    """Returns that of all adapters at some weights, from a step of SGD with a rate of 1."""
    one_step = "--optimizer=sgd", "--schedule=constant", "--val-split=0", "--epochs=1"
    command.train(model, batch, *one_step)  # for this file's names and fingerprint
    pairs = zip(command.weights().items(), start.values(), strict=True)
    before = {name: own if name.startswith("hone/") else given for (name, own), given in pairs}
    path = command.folder / "start.npz"
    save(path, before)
    command.train(model, batch, *one_step, "--lr=1", f"--weights-in={path}")
    after = command.weights()
    steps = [(before[name] - after[name]).ravel() for name in before if "/lora_" in name]
    return np.concatenate(steps).astype(np.float64)


def gradients(command: Command, args: argparse.Namespace) -> None:
    command.train(args.floats, banking(args.data / "train.csv", args.classes, 4), "--epochs=1")
    start = command.weights()
    test = banking(args.data / "test.csv", args.classes, 4)
    for first in range(0, args.rounds * BATCH, BATCH):
        batch = {name: values[first : first + BATCH] for name, values in test.items()}
        got, want = (gradient(command, m, start, batch) for m in (args.model, args.floats))
        cosine = got @ want / np.linalg.norm(got) / np.linalg.norm(want)
        print(f"batch {first // BATCH + 1}: cosine {cosine:.4f} over {got.size} values")


def score(model: Path, test: Arrays) -> float:
    """Returns a classifier's accuracy in LiteRT."""
    interpreter = Interpreter(str(model), num_threads=2)
    interpreter.allocate_tensors()
    (output,), right = interpreter.get_output_details(), 0
    for i, label in enumerate(test["y"]):
        for details in interpreter.get_input_details():
            interpreter.set_tensor(details["index"], test[details["name"]][i : i + 1])
        interpreter.invoke()
        right += int(interpreter.get_tensor(output["index"]).argmax() == label)
    return right / len(test["y"])


def accuracy(command: Command, args: argparse.Namespace) -> None:
    train = banking(args.data / "train.csv", args.classes, args.each)
    test = banking(args.data / "test.csv", args.classes, 40)
    print(f"{len(train['y'])} questions train, and {len(test['y'])} test")
    for model in args.floats, args.model:
        last = command.train(model, train, f"--epochs={args.epochs}")[-1]
        result = score(command.folder / "tuned.tflite", test)
        print(f"{model.name}: accuracy {result:.4f}, peak {last['peak_rss_mib']:.0f} MiB")


def parse_arguments() -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    add = parser.add_argument
    add("measure", choices=["speed", "gradients", "accuracy"])
    add("models", type=Path, metavar="MODELS")
    add("--file", default="minilm_int8.tflite", help="the quantized one (default: %(default)s)")
    add("--threads", nargs="+", type=int, default=[1, 2], help="for speed (default: 1 2)")
    add("--memory-limit", default="128MiB", help="for speed's second row (default: 128MiB)")
    add("--rounds", type=int, default=3, help="turns, or batches of gradients (default: 3)")
    add("--best", action="store_true", help="take the best turn, for a busy machine")
    data = hone.REPOSITORY.parent / "shared" / "data" / "banking"
    add("--data", type=Path, default=data, help="the folder of train.csv and test.csv")
    add("--classes", type=int, default=CLASSES, help="how many of them count (default: all 77)")
    add("--each", type=int, default=8, help="questions of a class that train (default: 8)")
    add("--epochs", type=int, default=2, help="for accuracy (default: 2)")
    args = parser.parse_args()
    args.model, args.floats = args.models / args.file, args.models / "minilm_f32.tflite"
    return args


def main() -> None:
    args = parse_arguments()
    measure = {"speed": speed, "gradients": gradients, "accuracy": accuracy}[args.measure]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure(Command(hone.build(folder), folder, args.classes), args)


if __name__ == "__main__":
    main()
