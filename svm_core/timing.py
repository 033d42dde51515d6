"""Timing a fit without the code that numba compiles or loads on its way."""

import time
from collections.abc import Callable
from typing import TypeVar

from numba.core.event import install_timer

Result = TypeVar("Result")


def without_loading(run: Callable[[], Result], is_late: Callable[[Result], bool]) -> tuple[Result, float]:
    """Its result and its seconds. It runs once more if loading may be what has made it late."""
    for _ in range(2):
        began, loading = time.perf_counter(), list[float]()
        with install_timer("numba:compiler_lock", loading.append):
            result = run()
        seconds = max(time.perf_counter() - began - sum(loading), 1e-4)
        if not (loading and is_late(result)):
            break
    return result, seconds
