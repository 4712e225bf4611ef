"""One peer in a process and an environment of its own.

The process lives through all rounds, so that it compiles once. Run as a script, this file is that
process: it reads pickled requests on standard input and answers each on standard output.
"""

import functools
import importlib
import os
import pickle
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Self

import cache
from job import Job, Step

FLOAT32_PEERS = (
    "torch:eager",
    "torch:compile",
    "torch:whole",
    "jax:jit",
    "jax:tuned",
    "tf:graph",
    "tf:xla",
    "tf:litert",
    "onert:train",
)
BFLOAT16_PEERS = ("torch:bfloat16-eager", "torch:bfloat16-whole")
OPTIONAL_PEERS = ("ort:train", "mnn:static", "executorch:xnnpack")  # in float32
DEFAULT_PEERS = FLOAT32_PEERS + BFLOAT16_PEERS

SETTINGS = {
    "TF_ENABLE_ONEDNN_OPTS": "1",
    # Keeps glibc from returning activations to the system, and faulting them in, on every step.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}


@functools.cache
def install(environment: str) -> Path:
    """Returns the folder of an environment, and installs it there if need be."""
    setup = [str(Path(__file__).with_name("setup")), environment]
    return Path(subprocess.check_output(setup, text=True).strip()) / environment


class PeerError(Exception):
    """A peer cannot train the model: its process ended, or its losses are wrong."""


class Worker:
    """Starts a peer, named ENVIRONMENT:VARIANT, with its messages going to a log file."""

    def __init__(self, peer: str, job: Job, log: Path) -> None:
        environment, variant = peer.split(":")
        programs, kept = install(environment) / "bin", install(environment) / cache.FOLDER
        env = {
            name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")
        }
        env |= SETTINGS | {"PATH": f"{programs}{os.pathsep}{env['PATH']}"}
        env["TORCHINDUCTOR_CACHE_DIR"] = env["JAX_COMPILATION_CACHE_DIR"] = str(kept / "compiled")
        env["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        command = [str(programs / "python"), __file__, environment, variant]
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=env
            )
        self._job, self._log = job, log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()

    def first_losses(self, steps: int) -> list[float]:
        """Builds the model and trains it. Call this once, before step_ms."""
        return self._ask((self._job, steps))

    def step_ms(self, seconds: float) -> float:
        """Trains for about that long, and returns the median time of a step."""
        return 1e3 * statistics.median(self._ask(seconds))

    def _ask(self, request: object) -> list[float]:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            return list(pickle.load(self._process.stdout))
        except (EOFError, BrokenPipeError):
            status = self._process.wait()
            last_lines = self._log.read_text(errors="replace").strip().splitlines()[-3:]
            raise PeerError(f"exit status {status}: {' '.join(last_lines)[-400:]}") from None


def _time_steps(step: Step, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return times


def _serve(environment: str, variant: str) -> None:
    # The frameworks print, so the answers take over standard output and the rest goes to the log.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    job, steps = pickle.load(sys.stdin.buffer)
    step = importlib.import_module(f"peer_{environment}").build(job, variant)
    answer = [step() for _ in range(steps)]
    while True:
        pickle.dump(answer, answers)
        answers.flush()
        answer = _time_steps(step, pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
