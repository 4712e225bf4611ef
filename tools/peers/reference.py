"""The first losses of a job in float64, and how far a contender's may be from them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import cache
from job import Job
from worker import BFLOAT16_PEERS, OPTIONAL_PEERS, PeerError, Worker

STEPS = 5
SGD_PEERS = ("executorch:xnnpack",)

# The largest relative errors of a loss, and of its fall over the steps. The second shows that the
# weights train, since the loss may fall by less than the first allows.
TOLERANCES = dict.fromkeys(BFLOAT16_PEERS, (0.1, 0.5)) | dict.fromkeys(OPTIONAL_PEERS, (1e-3, 0.05))


def loss_error(name: str, job: Job, losses: list[float]) -> float:
    """Returns the largest relative error. Raises PeerError for a peer that is out of tolerance."""
    wanted = _losses(job, "sgd" if name in SGD_PEERS else "eager")
    error = float(np.abs(losses / wanted - 1).max())
    if name in TOLERANCES:
        fall_error = abs((losses[0] - losses[-1]) / (wanted[0] - wanted[-1]) - 1)
        close = np.less_equal((error, fall_error), TOLERANCES[name]).all()
        if not close:
            raise PeerError(f"losses off by {error:.1e}, and their fall by {fall_error:.0%}")
    return error


def _losses(job: Job, mode: str) -> NDArray[np.float64]:
    peer = f"torch:float64-{mode}"

    def compute(folder: Path) -> None:
        with Worker(peer, job, folder / "log") as worker:
            np.save(folder / "losses.npy", worker.first_losses(STEPS))

    return np.asarray(np.load(cache.folder(job, f"{peer}:{STEPS}", compute) / "losses.npy"))
