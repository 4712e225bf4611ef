"""Times a float32 training step (forward, backward, Adam on every weight) in hone and its peers.

Prints the median milliseconds of each, hone's speed-up over the fastest float32 peer and over
PyTorch in bfloat16, hone's peak memory, and how far its first losses are from PyTorch's in float64.
Exits with 1 if they are too far.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import hone
import reader
import reference
import report
from job import Job
from worker import DEFAULT_PEERS, OPTIONAL_PEERS, PeerError, Worker, install

ROWS = (
    "toycar_ae_f32:32",
    "kws_dscnn_dr:32",
    "resnet8_cifar_f32:32",
    "vww_mbv1_f32:32",
    "resnet_large_cifar_f32:32",
    "mobilenet_v2_random:8",
    "resnet8_cifar_f32:1",
    "vww_mbv1_f32:1",
    "lstm:32",
    "transformer:32",
    "unet:8",
    "mobilenet_v3:8",
)
NETWORKS = ("lstm", "transformer", "unet", "mobilenet_v3")  # made by networks.py
LEARNING_RATE = 1e-5
SETTLE_SECONDS = 0.25  # OpenMP's idle threads spin for 0.2 s, which would slow whoever is next

Contender = hone.Hone | Worker


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="table", description=__doc__)
    add = parser.add_argument
    default_models = hone.REPOSITORY.parent / "shared" / "models"
    add("--models", type=Path, default=default_models, metavar="DIR", help="where rows' files are")
    add("--rows", nargs="+", default=ROWS, metavar="FILE:BATCH", help="a path, or a name in DIR")
    peers, left_out = DEFAULT_PEERS + OPTIONAL_PEERS, ", ".join(OPTIONAL_PEERS)
    add("--peers", nargs="+", default=DEFAULT_PEERS, choices=peers, help=f"default: not {left_out}")
    add("--rounds", type=int, default=5, help="turns that each contender takes (default: 5)")
    add("--seconds", type=float, default=1, help="length of a turn (default: 1)")
    add("--threads", type=int, default=2, help="threads, and cores to run on (default: 2)")
    add("--avx2", action="store_true", help="also time hone with HONE_ISA=avx2")
    add("--json", action="store_true", help="print JSON, with every variant, instead of Markdown")
    args = parser.parse_args()
    if min(args.rounds, args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    try:
        args.rows = [parse_row(row, args.models) for row in args.rows]
    except ValueError as error:
        parser.error(str(error))
    return args


def parse_row(row: str, models: Path) -> tuple[Path, int]:
    name, _, batch = row.rpartition(":")
    if not batch.isdecimal() or int(batch) < 1:
        raise ValueError(f"the row {row} is not FILE:BATCH")
    for path in Path(name), models / name, models / f"{name}.tflite":
        if path.is_file():
            return path, int(batch)
    if name in NETWORKS:
        return network(name), int(batch)
    raise ValueError(f"there is no model {name}, here or in {models}")


def network(name: str) -> Path:
    """Returns a model of networks.py, which is converted once and kept with the environments."""
    environment = install("tf")
    path = environment.parent / "networks" / f"{name}.tflite"
    if not path.is_file():
        script = Path(__file__).with_name("networks.py")
        command = [environment / "bin" / "python", script, path.parent]
        subprocess.run([*command, name], check=True)
    return path


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def measure(command: Path, model: Path, batch: int, args: argparse.Namespace) -> report.Row:
    note(f"{model.stem}, batch {batch}")
    graph = reader.read(model)
    job = Job(graph, *graph.random_batch(batch), LEARNING_RATE, args.threads)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kernels = {"hone": "", "hone:avx2": "avx2"} if args.avx2 else {"hone": ""}
        ours = {name: hone.Hone(command, isa, model, job, folder) for name, isa in kernels.items()}
        peers = {p: stack.enter_context(Worker(p, job, folder / f"{p}.log")) for p in args.peers}
        # hone starts alone, as its first steps decide how much data it is timed on.
        loss_error = start(ours, job, 1) | start(peers, job, args.threads)
        if loss_error.keys().isdisjoint(ours):
            raise SystemExit(f"there are no reference losses for {model}")
        contenders: dict[str, Contender] = {**ours, **peers}
        step_ms = take_turns({name: contenders[name] for name in loss_error}, args)

    for name, ms in step_ms.items():
        note(f"  {name:20} {ms:9.3f} ms, loss error {loss_error[name]:.0e}")
    return report.Row(model.stem, batch, step_ms, loss_error, ours["hone"].peak_rss_mib)


def start(contenders: Mapping[str, Contender], job: Job, at_once: int) -> dict[str, float]:
    """Runs the first steps, and returns the loss errors of those who can train the model."""
    with ThreadPoolExecutor(at_once) as pool:
        runs = {n: pool.submit(c.first_losses, reference.STEPS) for n, c in contenders.items()}
    errors = {}
    for name, run in runs.items():
        try:
            errors[name] = reference.loss_error(name, job, run.result())
        except PeerError as error:
            note(f"  {name} failed with {error}")
    return errors


def take_turns(contenders: Mapping[str, Contender], args: argparse.Namespace) -> dict[str, float]:
    """Returns median step times. Taking turns spreads the machine's slow spells over everyone."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(args.rounds):
        for name, contender in contenders.items():
            time.sleep(SETTLE_SECONDS)
            times[name].append(contender.step_ms(args.seconds))
    return {name: statistics.median(rounds) for name, rounds in times.items()}


def main() -> None:
    args = parse_arguments()
    # Every contender inherits these cores. JAX has no other way to limit its threads.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    with tempfile.TemporaryDirectory() as folder:
        command = hone.build(Path(folder))
        rows = [measure(command, model, batch, args) for model, batch in args.rows]
    print(report.as_json(rows) if args.json else report.as_markdown(rows))
    if not all(row.losses_match for row in rows):
        raise SystemExit("hone's losses differ from the reference")


if __name__ == "__main__":
    main()
