"""The results of table.py, and their Markdown and JSON forms."""

import json
import statistics
from dataclasses import asdict, dataclass

from worker import TIMED_PEERS

LOSS_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Row:
    """One workload. The dictionaries are keyed by "hone", "hone:avx2" or a peer's name, and lack
    the peers that failed."""

    model: str
    batch: int
    step_ms: dict[str, float]
    loss_error: dict[str, float]  # the largest relative difference from the float64 losses
    peak_rss_mib: float  # hone's

    def peers(self, framework: str = "") -> list[str]:
        """Returns the peers whose names start with framework, fastest first."""
        names = [p for p in TIMED_PEERS if p in self.step_ms and p.startswith(framework)]
        return sorted(names, key=self.step_ms.__getitem__)

    @property
    def speedup(self) -> float:
        return self.step_ms[self.peers()[0]] / self.step_ms["hone"]

    @property
    def losses_match(self) -> bool:
        """Some models amplify float32 rounding, so hone may stray twice as far as most peers do."""
        usual = statistics.median(self.loss_error[p] for p in self.peers())
        ours = (error for name, error in self.loss_error.items() if name not in TIMED_PEERS)
        return all(error <= max(LOSS_TOLERANCE, 2 * usual) for error in ours)


def mean_speedup(rows: list[Row]) -> float:
    return statistics.geometric_mean(row.speedup for row in rows)


def as_json(rows: list[Row]) -> str:
    listed = [asdict(r) | {"speedup": r.speedup, "losses_match": r.losses_match} for r in rows]
    return json.dumps({"rows": listed, "geometric_mean": mean_speedup(rows)})


def as_markdown(rows: list[Row]) -> str:
    cells = [_cells(row) for row in rows]
    cells.append({"workload, batch": "geometric mean", "speed-up": f"{mean_speedup(rows):.2f}x"})
    titles = [title for title in cells[0] if any(line.get(title) for line in cells)]
    lines = [titles, ["---"] * len(titles), *([line.get(t, "") for t in titles] for line in cells)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cells(row: Row) -> dict[str, str]:
    """Returns a line of the table by column title. A framework shows its fastest variant."""

    def ms(name: str) -> str:
        value = row.step_ms.get(name)
        return "" if value is None else f"{value:.3g}" if value < 100 else f"{value:.0f}"

    def fastest(peers: list[str]) -> str:
        return f"{ms(peers[0])} ({peers[0].split(':')[1]})" if peers else ""

    return {
        "workload, batch": f"{row.model}, {row.batch}",
        "PyTorch": fastest(row.peers("torch")),
        "JAX": fastest(row.peers("jax")),
        "TensorFlow": fastest([p for p in row.peers("tf") if p != "tf:litert"]),
        "LiteRT": ms("tf:litert"),
        "onert": ms("onert:train"),
        "hone": ms("hone"),
        "hone, AVX2": ms("hone:avx2"),
        "speed-up": f"{row.speedup:.2f}x",
        "peak MiB": f"{row.peak_rss_mib:.1f}",
        "loss error": f"{row.loss_error['hone']:.0e}" + ("" if row.losses_match else " MISMATCH"),
    }
