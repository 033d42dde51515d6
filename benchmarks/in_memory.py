"""Large fits in memory: how much of each is serial, and which of the two methods is faster."""

import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import dask.array as da
import numpy as np

from benchmarks import cases
from benchmarks.measuring import header, row
from pipeline import CascadeSVC
from svm_core import SVC
from svm_core.methods import cascade_in_memory
from svm_core.stored.matrices import Array
from svm_core.threads import usable_cores


def _generated(rows: int, noise: float) -> tuple[Array, Array]:
    draw = np.random.default_rng(0)
    X = draw.standard_normal((rows, 10))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3:].mean(axis=1) + noise * draw.normal(size=rows) > 0


def _rows(data: Path, name: str) -> tuple[Array, Array]:
    """`name` is poker-1000k, or noise0.3-250k for generated rows with that much noise."""
    kind, _, size = name.partition("-")
    if kind == "poker":
        return cases.load(data, name)[:2]
    return _generated(1000 * int(size.removesuffix("k")), float(kind.removeprefix("noise")))


def _timed(fit: Callable[[Array, Array], SVC], X: Array, y: Array) -> tuple[float, float, SVC]:
    """Returns the seconds, and their serial share: that in which all cores but one are idle, by the CPU time."""
    began, used, cores = time.perf_counter(), time.process_time(), usable_cores()
    model = fit(X, y)
    seconds, used = time.perf_counter() - began, time.process_time() - used
    return seconds, (cores - used / seconds) / max(cores - 1, 1), model


def _on_dask_threads(X: Array, y: Array) -> SVC:
    return CascadeSVC(gamma=0.1).fit(da.from_array(X, (65_536, -1), name=False), da.from_array(y, 65_536, name=False))


def in_memory(options: Namespace) -> None:
    for fit in (SVC(gamma=0.1).fit, _on_dask_threads):
        fit(*_generated(100_000, 1.0))
    header("case", "support vectors", "SVC.fit s", "serial", "by SMO alone s", "serial", "CascadeSVC.fit s")
    for name in options.only or ("poker-1000k", "noise0.3-1000k", "noise0.6-250k", "noise1-250k"):
        X, y = _rows(options.data, name)
        seconds, serial, model = _timed(SVC(gamma=0.1).fit, X, y)
        with patch.object(cascade_in_memory, "LEAST_ROWS", np.inf):
            smo, smo_serial, _ = _timed(SVC(gamma=0.1).fit, X, y)
        cascade = _timed(_on_dask_threads, X, y)[0]
        row(name, len(model.support_), seconds, f"{serial:.1%}", smo, f"{smo_serial:.1%}", cascade)
