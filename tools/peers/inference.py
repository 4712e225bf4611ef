"""Times hone's Predictor and LiteRT with XNNPACK on each model that both run.

Prints the microseconds of a call, hone's speed-up, and how far the outputs of each lie from those
of LiteRT's reference kernels. LiteRT's time is invoke alone. hone's also covers quantizing and
copying the inputs, and filling the outputs with floats.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import hone
from predictors import Arrays, Hone, LiteRT, RefusedError, plausible, real

SETTLE_SECONDS = 0.02  # idle threads spin for a while, which would slow whoever is next


@dataclass(frozen=True)
class Row:
    """One model. The times are in seconds, by the number of threads."""

    model: str
    litert: dict[int, float]
    hone: dict[int, float]
    # The distances from the reference kernels' outputs. They are None if those cannot run.
    litert_error: float | None
    hone_error: float | None

    def speedup(self, threads: int) -> float:
        return self.litert[threads] / self.hone[threads]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="inference", description=__doc__)
    add = parser.add_argument
    shared = hone.REPOSITORY.parent / "shared"
    folders = [shared / "models", shared / "detectors"]
    add("pattern", nargs="?", default="", help="a regular expression that picks models by name")
    add("--models", nargs="+", type=Path, default=folders, metavar="DIR", help="where they are")
    add("--threads", nargs="+", type=int, default=[1, 2], help="default: 1 2")
    add("--rounds", type=int, default=5, help="turns that each contender takes (default: 5)")
    add("--seconds", type=float, default=0.06, help="length of a turn (default: 0.06)")
    add(
        "--best",
        action="store_true",
        help="take the fastest call, for a busy machine, not the median",
    )
    add("--profile", action="store_true", help="also print the time of each of hone's nodes")
    add("--json", action="store_true", help="print JSON instead of Markdown")
    args = parser.parse_args()
    if min(args.rounds, *args.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")
    return args


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def distance(outputs: Arrays, reference: Arrays | None) -> float | None:
    """Returns the largest, over the outputs, of the error's norm relative to the reference's."""
    if reference is None:
        return None
    errors = [
        np.linalg.norm(got - want) / (np.linalg.norm(want) or 1)
        if got.size == want.size
        else np.inf
        for got, want in zip(outputs, reference, strict=True)
    ]
    return float(np.max(np.array(errors)))


def reference_outputs(model: Path, stored: Arrays) -> Arrays | None:
    try:
        return LiteRT(model, reference=True).predict(stored)
    except RefusedError:
        return None


def measure(command: Path, model: Path, args: argparse.Namespace) -> Row:
    theirs = {threads: LiteRT(model, threads) for threads in args.threads}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ours = {
            threads: stack.enter_context(Hone(command, model, folder, threads, args.profile))
            for threads in args.threads
        }
        details, tables = theirs[args.threads[0]].inputs, ours[args.threads[0]].tables
        if len(details) != len(tables):
            raise RefusedError("the two run different signatures")
        random = np.random.default_rng(0)
        stored = [plausible(d, table, random) for d, table in zip(details, tables, strict=True)]
        inputs = [real(values, d) for values, d in zip(stored, details, strict=True)]
        for threads in args.threads:
            their_outputs = theirs[threads].predict(stored)
            our_outputs = ours[threads].predict(inputs, len(their_outputs))
        times = take_turns([*theirs.values(), *ours.values()], args)
        if args.profile:
            for threads, contender in ours.items():
                note(f"{model.stem}, threads {threads}\n{contender.finish()}")
    reference = reference_outputs(model, stored)
    return Row(
        model.stem,
        litert={threads: times[contender] for threads, contender in theirs.items()},
        hone={threads: times[contender] for threads, contender in ours.items()},
        litert_error=distance(their_outputs, reference),
        hone_error=distance(our_outputs, reference),
    )


def take_turns(
    contenders: list[LiteRT | Hone], args: argparse.Namespace
) -> dict[LiteRT | Hone, float]:
    """Returns the time of a call. Taking turns spreads the machine's slow spells over everyone."""
    turns: dict[LiteRT | Hone, list[float]] = {contender: [] for contender in contenders}
    typical = min if args.best else statistics.median
    for _ in range(args.rounds):
        for contender, times in turns.items():
            time.sleep(SETTLE_SECONDS)
            times.append(typical(contender.call_seconds(args.seconds)))
    return {contender: typical(times) for contender, times in turns.items()}


def mean_speedup(rows: list[Row], threads: int) -> float:
    return statistics.geometric_mean(row.speedup(threads) for row in rows)


def as_markdown(rows: list[Row], thread_counts: list[int]) -> str:
    def microseconds(seconds: float) -> str:
        return f"{1e6 * seconds:.3g}" if seconds < 100e-6 else f"{1e6 * seconds:.0f}"

    def error(value: float | None) -> str:
        return "" if value is None else f"{value:.1e}"

    titles, mean, median = ["model"], ["geometric mean"], ["median"]
    lines = [[row.model] for row in rows]
    for threads in thread_counts:
        titles += [f"LiteRT, {threads}", f"hone, {threads}", "speed-up"]
        mean += ["", "", f"{mean_speedup(rows, threads):.2f}x"]
        median += ["", "", f"{statistics.median(row.speedup(threads) for row in rows):.2f}x"]
        for line, row in zip(lines, rows, strict=True):
            line += [microseconds(row.litert[threads]), microseconds(row.hone[threads])]
            line.append(f"{row.speedup(threads):.2f}x")
    titles += ["XNNPACK's error", "hone's error"]
    for line, row in zip(lines, rows, strict=True):
        line += [error(row.litert_error), error(row.hone_error)]
    table = [titles, ["---"] * len(titles), *lines, [*mean, "", ""], [*median, "", ""]]
    return "\n".join(f"| {' | '.join(line)} |" for line in table)


def main() -> None:
    args = parse_arguments()
    files = sorted(path for folder in args.models for path in folder.iterdir())
    models = [path for path in files if path.suffix in (".tflite", ".circle")]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        command = hone.build(Path(folder), "predictbench")
        for model in filter(lambda path: re.search(args.pattern, path.stem), models):
            try:
                rows.append(measure(command, model, args))
            except RefusedError as error:
                note(f"{model.stem} is left out. {str(error).splitlines()[0]:.100}")
    if not rows:
        raise SystemExit("there is no model that both run")
    if args.json:
        means = {threads: mean_speedup(rows, threads) for threads in args.threads}
        print(json.dumps({"rows": list(map(asdict, rows)), "geometric_mean": means}))
    else:
        print(as_markdown(rows, args.threads))


if __name__ == "__main__":
    main()
