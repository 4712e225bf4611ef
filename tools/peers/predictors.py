"""The two contenders of inference.py, and the inputs that they share."""

import json
import subprocess
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]
SHORTEST_GROUP = 100e-6  # calls are timed in groups, as in tools/predictbench
FEWEST_GROUPS = 3


class RefusedError(Exception):
    """A runtime cannot run the model."""


class LiteRT:
    """An interpreter with XNNPACK, or with the reference kernels alone."""

    def __init__(self, model: Path, threads: int = 1, reference: bool = False) -> None:
        resolver = OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO
        try:
            self._interpreter = Interpreter(
                model_path=str(model), num_threads=threads, experimental_op_resolver_type=resolver
            )
            self._interpreter.allocate_tensors()
        except (RuntimeError, ValueError) as error:
            raise RefusedError(f"LiteRT: {error}") from error
        self.inputs: list[dict[str, Any]] = self._interpreter.get_input_details()

    def predict(self, stored: Arrays) -> Arrays:
        """Takes the inputs as they are stored, and returns the outputs' real values."""
        try:
            for details, values in zip(self.inputs, stored, strict=True):
                self._interpreter.set_tensor(details["index"], values)
            self._interpreter.invoke()
        except (RuntimeError, ValueError) as error:
            raise RefusedError(f"LiteRT: {error}") from error
        outputs = self._interpreter.get_output_details()
        return [real(self._interpreter.get_tensor(d["index"]), d) for d in outputs]

    def call_seconds(self, seconds: float) -> list[float]:
        """Times invoke alone: no input is quantized or copied in, and no output is copied out."""
        invoke = self._interpreter.invoke
        times: list[float] = []
        calls = 1
        end = time.perf_counter() + seconds
        while time.perf_counter() < end or len(times) < FEWEST_GROUPS:
            start = time.perf_counter()
            for _ in range(calls):
                invoke()
            elapsed = time.perf_counter() - start
            times.append(elapsed / calls)
            if elapsed < SHORTEST_GROUP:
                calls *= 2
        return times


class Hone:
    """A Predictor in a process of tools/predictbench, which keeps its files in folder."""

    def __init__(
        self, command: Path, model: Path, folder: Path, threads: int, profile: bool
    ) -> None:
        self._folder = folder
        self._log = folder / f"log{threads}"
        arguments = [command, f"-threads={threads}", f"-profile={profile}", model, folder]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                list(map(str, arguments)),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        # The rows of the table that each input indexes, or zero.
        self.tables: list[int] = json.loads(self._answer())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()

    def finish(self) -> str:
        """Ends the process, and returns what it has written to standard error."""
        if self._process.returncode is None:
            self._process.communicate()
        return self._log.read_text()

    def predict(self, inputs: Arrays, outputs: int) -> Arrays:
        """Takes and returns real values."""
        for i, values in enumerate(inputs):
            values.astype(np.float32).tofile(self._folder / f"x{i}")
        self._ask("")
        return [np.fromfile(self._folder / f"y{i}", np.float32) for i in range(outputs)]

    def call_seconds(self, seconds: float) -> list[float]:
        """Times Predict: floats are copied in, and the outputs are allocated and copied out."""
        return list(json.loads(self._ask(str(seconds))))

    def _ask(self, request: str) -> str:
        print(request, file=self._process.stdin, flush=True)
        return self._answer()

    def _answer(self) -> str:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if not line:
            raise RefusedError(f"hone: {self.finish()}")
        return line


def real(stored: NDArray[Any], details: dict[str, Any]) -> NDArray[Any]:
    """Returns the flat real values of a tensor."""
    scale, zero = details["quantization"]
    values = stored.astype(np.float64).ravel()
    return (values - zero) * scale if scale and stored.dtype.kind != "f" else values


def plausible(details: dict[str, Any], table: int, random: np.random.Generator) -> NDArray[Any]:
    """Returns an input as it is stored: indices into its table, or a smooth signal with some noise.

    The signal fills a quantized input's range. A float image is in 0..1, and all else in -1..1.
    """
    shape, dtype = tuple(details["shape"]), np.dtype(details["dtype"])
    if dtype.kind == "b":
        return np.zeros(shape, dtype)
    if dtype.kind != "f" and not details["quantization"][0] and dtype.itemsize > 1:
        return random.integers(0, max(table, 2), shape).astype(dtype)
    signal = np.zeros(shape)
    for axis, position in enumerate(np.indices(shape, sparse=True)):
        signal = signal + np.sin(
            position * random.uniform(4, 20) / shape[axis] + random.uniform(0, 6)
        )
    unit = np.clip(0.5 + 0.2 * signal + random.normal(0, 0.05, shape), 0, 1)
    if dtype.kind == "f":
        is_image = len(shape) == 4 and 3 in shape[1:]
        return np.asarray(unit if is_image else 2 * unit - 1, dtype)
    ends = np.iinfo(dtype)
    return np.asarray(np.rint(ends.min + unit * (ends.max - ends.min)), dtype)
