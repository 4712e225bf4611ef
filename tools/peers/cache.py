"""Keeps what is slow to make from one run to the next, inside the environment that made it."""

import hashlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from job import Job

FOLDER = "cache"
ROOT = Path(sys.prefix) / FOLDER
SHARED_SCRIPTS = ("reader.py", "fusions.py", "graph.py", "layout.py", "job.py", "peer_torch.py")


def folder(job: Job, peer: str, fill: Callable[[Path], object]) -> Path:
    """Returns a folder that fill has written. Another job, or an edit of the scripts that define
    the peer's step, gets a new one."""
    environment = peer.split(":")[0]
    digest = hashlib.sha256(Path(job.graph.file).read_bytes())
    digest.update(repr((peer, job.x.shape, job.lr, job.threads)).encode())
    for script in (*SHARED_SCRIPTS, f"peer_{environment}.py"):
        digest.update(Path(__file__).with_name(script).read_bytes())
    path = ROOT / digest.hexdigest()[:16]
    if not path.is_dir():
        ROOT.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=ROOT) as unfinished:
            fill(Path(unfinished))
            Path(unfinished).rename(path)
    return path
