"""Timers, memory gauges and tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil


def timed(call: Callable[[], Any], patience: float = 5.0) -> tuple[Any, float]:
    """The best of up to five runs; no more are started once `patience` seconds have gone."""
    times: list[float] = []
    while not times or (len(times) < 5 and sum(times) < patience):
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return result, min(times)


def isolated(function: Callable[..., Any], *arguments: Any) -> Any:
    """Its result, from a new process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def row(*cells: Any) -> None:
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


class MeasuredJob(NamedTuple):
    result: dict[str, Any]
    seconds: float
    driver_mib: int
    worker_mib: int
    cpu_seconds: float  # of the command and its children


def run_job(
    home: Path, *arguments: Any, source: Path | None = None, also_accept: int = 0, peaks_until: str | None = None
) -> MeasuredJob:
    """The real command, with the peak resident memory of its process and of its largest child.

    `source` is a folder with another build of the packages. `also_accept` is an exit code that is no failure.
    With `peaks_until`, the peaks are those from before the log has that text.
    """
    command = [sys.executable, "-m", "pipeline", *map(str, arguments), "--json"]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        began, cpu_before, driver, worker = time.perf_counter(), _children_cpu_seconds(), 0, 0
        process = subprocess.Popen(
            command, stdout=output, stderr=log, cwd=source, env=os.environ | {"SVM_PIPELINE_HOME": str(home)}
        )
        while True:
            with suppress(subprocess.TimeoutExpired):
                code = process.wait(0.05 if peaks_until else 1)
                break
            if peaks_until and peaks_until.encode() in os.pread(log.fileno(), 1 << 20, 0):
                continue
            with suppress(psutil.Error, OSError):
                own = psutil.Process(process.pid)
                driver, worker = max(driver, peak_bytes(own)), max([worker, *map(peak_bytes, own.children())])
        seconds = time.perf_counter() - began
        output.seek(0)
        log.seek(0)
        if code not in (0, also_accept):
            sys.exit(f"{' '.join(command)} ended with {code}:\n{log.read()[-3000:]}")
        return MeasuredJob(json.load(output), seconds, driver >> 20, worker >> 20, _children_cpu_seconds() - cpu_before)


def _children_cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def peak_bytes(process: Any) -> int:
    """Linux keeps the true peak. Elsewhere this is the present size."""
    with suppress(FileNotFoundError, IndexError):
        return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) << 10
    return int(process.memory_info().rss)
