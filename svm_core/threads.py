"""Runs GIL-free work on this process's threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def usable_cores() -> int:
    """Cores that this process may use, counting CPU affinity and container quotas."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean all cores, -2 all but one, and so on."""
    if n_jobs is None:
        return usable_cores()
    return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool for each process id, because threads do not survive a fork."""
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), thread_name_prefix="svm")


def in_background(function: Callable[[], Result]) -> Future[Result]:
    return _pool(os.getpid()).submit(function)


def run_each(function: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """Map in order. The caller works too, and an error or Ctrl-C stops the others at their next item."""
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: dict[int, Result] = {}
    queue = iter(range(len(items)))
    failed = threading.Event()

    def work() -> None:
        try:
            for position in queue:
                if failed.is_set():
                    return
                results[position] = function(items[position])
        except BaseException:
            failed.set()
            raise

    helpers = [_pool(os.getpid()).submit(work) for _ in range(min(threads, len(items)) - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        failed.set()
    return [results[position] for position in range(len(items))]


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, which must be loaded to be found)

    return ThreadpoolController()


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS from starting its own threads under ours. The last user to leave restores the setting."""
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
