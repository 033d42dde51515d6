"""Keeps two copies of a job from running at once, and tells whether a run's job is still alive.

On one machine a file lock decides, and a run's owner is looked up by its process id. From another machine a
run counts as alive while its heartbeat is fresh.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from filelock import FileLock, Timeout

import pipeline
from pipeline.data.leftovers import machine
from pipeline.errors import UnavailableError
from pipeline.home import home

PREFIX = "svm_pipeline."
HEARTBEAT_SECONDS = 15
DEAD_AFTER_SECONDS = 90


def owner_tags(job: str) -> dict[str, str]:
    tags = {"job": job, "version": pipeline.__version__, "machine": machine(), "heartbeat": int(time.time())}
    tags |= {"pid": os.getpid(), "pid_started": psutil.Process().create_time()}
    return {PREFIX + key: str(value) for key, value in tags.items()}


@contextmanager
def local_claim(job: str) -> Iterator[None]:
    try:
        held = FileLock(home("locks") / f"{job}.lock").acquire(timeout=0)
    except Timeout:
        raise UnavailableError(f"the same job ({job}) is already running on this machine") from None
    with held:
        yield


def is_alive(tags: dict[str, str]) -> bool:
    if tags.get(PREFIX + "machine") != machine():
        return time.time() - float(tags.get(PREFIX + "heartbeat", 0)) < DEAD_AFTER_SECONDS
    try:
        process = psutil.Process(int(tags[PREFIX + "pid"]))
        same_process = abs(process.create_time() - float(tags[PREFIX + "pid_started"])) < 2
        return bool(same_process and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
