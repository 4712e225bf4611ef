"""The results of table.py, and their Markdown and JSON forms."""

import json
import statistics
from collections.abc import Iterable
from dataclasses import asdict, dataclass

from worker import BFLOAT16_PEERS, FLOAT32_PEERS, OPTIONAL_PEERS

LOSS_TOLERANCE = 1e-4
COUNTED_PEERS = FLOAT32_PEERS + OPTIONAL_PEERS
SPEEDUPS = {"speed-up": COUNTED_PEERS, "over bfloat16": BFLOAT16_PEERS}


@dataclass(frozen=True)
class Row:
    """One workload. The dictionaries are keyed by "hone", "hone:avx2" or a peer's name, and lack
    the peers that failed."""

    model: str
    batch: int
    step_ms: dict[str, float]
    loss_error: dict[str, float]  # the largest relative difference from the float64 losses
    peak_rss_mib: float  # hone's

    def fastest(self, peers: Iterable[str]) -> str | None:
        timed = [peer for peer in peers if peer in self.step_ms]
        return min(timed, key=self.step_ms.__getitem__, default=None)

    def speedup(self, peers: Iterable[str]) -> float | None:
        peer = self.fastest(peers)
        return self.step_ms[peer] / self.step_ms["hone"] if peer else None

    @property
    def losses_match(self) -> bool:
        """Some models amplify float32 rounding, so hone may stray twice as far as most peers do."""
        theirs = [self.loss_error[peer] for peer in FLOAT32_PEERS if peer in self.loss_error]
        usual = statistics.median(theirs or [0])
        ours = (error for name, error in self.loss_error.items() if name.startswith("hone"))
        return all(error <= max(LOSS_TOLERANCE, 2 * usual) for error in ours)


def mean_speedup(rows: list[Row], peers: Iterable[str]) -> float | None:
    """Returns the geometric mean over the rows that one of the peers trains."""
    speedups = list(filter(None, (row.speedup(peers) for row in rows)))
    return statistics.geometric_mean(speedups) if speedups else None


def as_json(rows: list[Row]) -> str:
    listed = [
        asdict(row)
        | {"speedup": row.speedup(COUNTED_PEERS), "bfloat16_speedup": row.speedup(BFLOAT16_PEERS)}
        | {"losses_match": row.losses_match}
        for row in rows
    ]
    means = {
        "geometric_mean": mean_speedup(rows, COUNTED_PEERS),
        "bfloat16_geometric_mean": mean_speedup(rows, BFLOAT16_PEERS),
    }
    return json.dumps({"rows": listed} | means)


def as_markdown(rows: list[Row]) -> str:
    means = {title: _ratio(mean_speedup(rows, peers)) for title, peers in SPEEDUPS.items()}
    cells = [*map(_cells, rows), {"workload, batch": "geometric mean"} | means]
    titles = [title for title in cells[0] if any(line.get(title) for line in cells)]
    lines = [titles, ["---"] * len(titles), *([line.get(t, "") for t in titles] for line in cells)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _ratio(speedup: float | None) -> str:
    return f"{speedup:.2f}x" if speedup else ""


def _cells(row: Row) -> dict[str, str]:
    """Returns a line of the table by column title. A framework shows its fastest variant."""

    def ms(name: str) -> str:
        value = row.step_ms.get(name)
        return "" if value is None else f"{value:.3g}" if value < 100 else f"{value:.0f}"

    def fastest(prefix: str, among: Iterable[str] = FLOAT32_PEERS) -> str:
        peer = row.fastest(p for p in among if p.startswith(prefix) and p != "tf:litert")
        return f"{ms(peer)} ({peer.removeprefix(prefix)})" if peer else ""

    return {
        "workload, batch": f"{row.model}, {row.batch}",
        "PyTorch": fastest("torch:"),
        "JAX": fastest("jax:"),
        "TensorFlow": fastest("tf:"),
        "LiteRT": ms("tf:litert"),
        "onert": ms("onert:train"),
        "ONNX Runtime": ms("ort:train"),
        "MNN": ms("mnn:static"),
        "ExecuTorch": ms("executorch:xnnpack"),
        "PyTorch, bfloat16": fastest("torch:bfloat16-", BFLOAT16_PEERS),
        "hone": ms("hone"),
        "hone, AVX2": ms("hone:avx2"),
        **{title: _ratio(row.speedup(peers)) for title, peers in SPEEDUPS.items()},
        "peak MiB": f"{row.peak_rss_mib:.1f}",
        "loss error": f"{row.loss_error['hone']:.0e}" + ("" if row.losses_match else " MISMATCH"),
    }
