"""Keeps two copies of a job from running at once, and closes the runs of jobs that died.

On one machine a file lock decides, and a run's owner is looked up by its process id. From another machine a
run counts as alive while its heartbeat is fresh.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
from filelock import FileLock, Timeout

import pipeline
from pipeline.data.leftovers import machine
from pipeline.errors import UnavailableError
from pipeline.home import home
from pipeline.track.store import Store

PREFIX = "svm_pipeline."
HEARTBEAT_SECONDS = 15
DEAD_AFTER_SECONDS = 90
log = logging.getLogger(__name__)


def owner_tags(job: str) -> dict[str, str]:
    tags = {"job": job, "version": pipeline.__version__, "machine": machine(), "heartbeat": int(time.time())}
    tags |= {"pid": os.getpid(), "pid_started": psutil.Process().create_time()}
    return {PREFIX + key: str(value) for key, value in tags.items()}


@contextmanager
def local_claim(job: str) -> Iterator[None]:
    lock = FileLock(home("locks") / f"{job}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UnavailableError(f"the same job ({job}) is already running on this machine") from None
    try:
        yield
    finally:
        lock.release()


def settle_runs(store: Store, experiment_id: str, job: str, own: Any = None) -> None:
    """Close dead runs, and yield to a living run of this job. Of two that started together, the first goes on."""
    for run in store.client.search_runs([experiment_id], f"attributes.status = 'RUNNING' and tags.`{PREFIX}job` != ''"):
        tags, run_id = run.data.tags, run.info.run_id
        if not _alive(tags):
            if store.client.get_run(run_id).info.status == "RUNNING":  # it may have ended well just now
                log.warning("closing the run %s, whose job died", run_id)
                store.client.set_tag(run_id, PREFIX + "error", "the job died without closing its run")
                store.client.set_terminated(run_id, "KILLED")
        elif tags[PREFIX + "job"] == job and (own is None or (run.info.start_time, run_id) < own):
            raise UnavailableError(
                f"the same job is already running, as the run {run_id} on {tags[PREFIX + 'machine'].split()[0]}"
            )


def _alive(tags: dict[str, str]) -> bool:
    if tags.get(PREFIX + "machine") != machine():
        return time.time() - float(tags.get(PREFIX + "heartbeat", 0)) < DEAD_AFTER_SECONDS
    try:
        process = psutil.Process(int(tags[PREFIX + "pid"]))
        return bool(
            abs(process.create_time() - float(tags[PREFIX + "pid_started"])) < 2
            and process.status() != psutil.STATUS_ZOMBIE
        )
    except psutil.NoSuchProcess:
        return False
