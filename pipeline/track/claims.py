"""Keeps two copies of a job from running at once, and tells whether a run's job is still alive.

On one machine a file lock decides, and a run's owner is looked up by its process id. From another machine a
run counts as alive while its heartbeat is fresh.

A Python process outlives its job, and cannot close the job's run while MLflow is down. So a run also names its job's
lock file, and is dead once that lock has been given up.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from pipeline.data.leftovers import machine
from pipeline.errors import BusyError
from pipeline.home import home, home_path
from pipeline.version import __version__

PREFIX = "svm_pipeline."
HEARTBEAT_SECONDS = 15
DEAD_AFTER_SECONDS = 90


def _lock_file(job: str) -> Path:
    return home_path() / "locks" / f"{job}.lock"


def owner_tags(job: str) -> dict[str, str]:
    tags = {"job": job, "version": __version__, "machine": machine(), "heartbeat": int(time.time())}
    tags |= {"pid": os.getpid(), "pid_started": psutil.Process().create_time()}
    tags |= {"lock": str(_lock_file(job))} if _lock_file(job).exists() else {}
    return {PREFIX + key: str(value) for key, value in tags.items()}


@contextmanager
def local_claim(job: str) -> Iterator[None]:
    """Each job has a lock file of its own. One lock on the folder keeps its removal apart from another job's claim."""
    folder = home("locks")
    door, own = FileLock(folder / ".folder.lock"), FileLock(_lock_file(job), blocking=False)
    try:
        with door:
            own.acquire()
    except Timeout:
        raise BusyError(f"the same job ({job}) is already running on this machine") from None
    try:
        yield
    finally:
        own.release()
        with suppress(OSError), door:
            for path in folder.glob("[!.]*.lock"):  # also those of jobs that were killed
                with suppress(Timeout, OSError):
                    with FileLock(path, blocking=False):
                        pass  # so nobody holds it
                    path.unlink()


def is_alive(tags: dict[str, str], claimed: str | None = None) -> bool:
    """Whether the job of a run with these tags still runs. `claimed` is the job whose lock the caller holds."""
    if tags.get(PREFIX + "machine") != machine():
        return time.time() - float(tags.get(PREFIX + "heartbeat", 0)) < DEAD_AFTER_SECONDS
    if lock := tags.get(PREFIX + "lock"):
        removed = os.access(Path(lock).parent, os.X_OK) and not os.path.exists(lock)
        if removed or (claimed and Path(lock) == _lock_file(claimed)):
            return False
    try:
        process = psutil.Process(int(tags[PREFIX + "pid"]))
        same_process = abs(process.create_time() - float(tags[PREFIX + "pid_started"])) < 2
        return bool(same_process and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
