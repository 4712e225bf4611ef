"""Measures hone as a user would: through `hone train`, with data loading included."""

import json
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from job import Job

REPOSITORY = Path(__file__).resolve().parents[2]
TIMED_EPOCHS = 3  # after one more that warms up
MIN_BATCHES = 8
MAX_DATA_BYTES = 128 << 20


@dataclass(frozen=True)
class Run:
    losses: list[float]  # by epoch
    step_ms: float  # the median over the epochs after the first
    peak_rss_mib: float


def build(folder: Path, tool: str = "hone") -> Path:
    """Builds a command of tools/ into folder, and returns its path."""
    command = folder / tool
    subprocess.run(["go", "build", "-o", command, f"./tools/{tool}"], cwd=REPOSITORY, check=True)
    return command


class Hone:
    """Runs one job with one kernel set ("" for the best), keeping its files in folder."""

    def __init__(self, command: Path, isa: str, model: Path, job: Job, folder: Path) -> None:
        self._command, self._isa, self._model, self._job = command, isa, model, job
        self._folder = folder
        self._rough_step_ms = 1.0
        self.peak_rss_mib = 0.0  # the most of any timed run

    def first_losses(self, steps: int) -> list[float]:
        """Trains on the job's batch alone, so that each epoch is one step."""
        data = self._folder / "batch.npz"
        np.savez(data, x=self._job.x, y=self._job.y)
        run = self._train(data, steps, "--no-shuffle")
        self._rough_step_ms = run.step_ms
        return run.losses

    def step_ms(self, seconds: float) -> float:
        """Trains for about that long on many random batches, and returns the time of a step."""
        data = self._folder / "random.npz"
        if not data.exists():
            wanted = int(1e3 * seconds / TIMED_EPOCHS / self._rough_step_ms)
            allowed = MAX_DATA_BYTES // (self._job.x.nbytes + self._job.y.nbytes)
            batches = max(MIN_BATCHES, min(wanted, allowed))
            x, y = self._job.graph.random_batch(batches * len(self._job.x))
            np.savez(data, x=x, y=y)
        run = self._train(data, 1 + TIMED_EPOCHS)
        self.peak_rss_mib = max(self.peak_rss_mib, run.peak_rss_mib)
        return run.step_ms

    def _train(self, data: Path, epochs: int, *more: str) -> Run:
        job, peak_kib = self._job, self._folder / "peak"
        flags = {
            "data": data,
            "out": self._folder / "tuned.tflite",
            "loss": job.graph.loss,
            "optimizer": "adam",
            "lr": job.lr,
            "batch-size": len(job.x),
            "epochs": epochs,
            "val-split": 0,
            "threads": job.threads,
        }
        # A child of Python would start with Python's peak memory as its own. GNU time's does not.
        command = ["time", "-f", "%M", "-o", str(peak_kib), str(self._command), "train"]
        command += [str(self._model), "--json", *more, *(f"--{k}={v}" for k, v in flags.items())]
        env = os.environ | ({"HONE_ISA": self._isa} if self._isa else {})
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        if done.returncode:
            raise SystemExit(f"hone failed on {self._model}:\n{done.stderr}")
        events = [e for e in map(json.loads, done.stdout.splitlines()) if e["event"] == "epoch"]
        return Run(
            losses=[e["loss"] for e in events],
            step_ms=statistics.median(e["step_ms"] for e in events[1:]),
            peak_rss_mib=int(peak_kib.read_text()) / 1024,
        )
