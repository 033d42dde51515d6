"""A GPU beside all the cores. It needs only NumPy, SciPy, numba, scikit-learn, PyArrow and CuPy."""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from svm_core import SVC
from svm_core.errors import NoDeviceError
from svm_core.kernels import cuda
from svm_core.methods.cascade.sizes import GPU_LEAF_ROWS, node_rows
from svm_core.monitor import Monitor
from svm_core.partitions.interface import BLOCK_ROWS, InMemory
from svm_core.partitions.partition import Weighting
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.threads import usable_cores
from svm_core.training import fit

WARM_UP_ROWS = 20_000
AGREEMENT = 1e-4  # of the two devices' results. Each objective is within about 1e-5 of the optimum
Run = Callable[[np.ndarray, np.ndarray, str], Callable[[], float]]  # prepares a call that gives a figure to compare


def read(data: Path, name: str, part: str) -> tuple[np.ndarray, np.ndarray]:
    """As `cases.read`, whose module needs pandas."""
    table = pq.ParquetFile(data / name / f"{part}.parquet").read()
    y, columns = np.array(table["label"].to_pylist()), table.drop_columns("label").columns
    if len(columns) == 1:
        return np.from_dlpack(columns[0].combine_chunks().flatten()).reshape(len(y), -1).astype(float), y
    return np.column_stack([np.from_dlpack(column.combine_chunks()) for column in columns]).astype(float), y


def _standardised(X: np.ndarray) -> np.ndarray:
    return np.asarray((X - X.mean(axis=0)) / X.std(axis=0), np.float32)


def _skin(data: Path) -> tuple[np.ndarray, np.ndarray]:
    X, y = read(data, "skin", "train")
    return _standardised(X), y


def _poker(data: Path) -> tuple[np.ndarray, np.ndarray]:
    X, y = read(data, "poker", "test")
    return _standardised(X), (y != 0).astype(int)


def _mnist(data: Path) -> tuple[np.ndarray, np.ndarray]:
    X, y = read(data, "mnist", "train")
    return (X / 255).astype(np.float32), y


def _mnist_parity(data: Path) -> tuple[np.ndarray, np.ndarray]:
    X, y = _mnist(data)
    return X, y % 2


def _fit(X: np.ndarray, y: np.ndarray, device: str, **parameters: Any) -> Callable[[], float]:
    return lambda: float(SVC(device=device, **parameters).fit(X, y).dual_objective_)


def _predict(X: np.ndarray, y: np.ndarray, device: str, **parameters: Any) -> Callable[[], float]:
    model = SVC(device=device, **parameters).fit(X, y)
    return lambda: float(np.abs(model.decision_function(X)).mean())


def _cascade(X: np.ndarray, y: np.ndarray, device: str, gamma: float) -> Callable[[], float]:
    partitions = InMemory.of(X, y, None, usable_cores(), BLOCK_ROWS if device == "cpu" else GPU_LEAF_ROWS)
    settings = SvmSettings(Kernel("rbf", gamma), max_rows=node_rows(len(y), X[0].nbytes, device), device=device)
    return lambda: fit(partitions, settings, Weighting(np.ones(2)), Monitor()).metrics["dual_objective"]


CASES: dict[str, tuple[Callable[[Path], tuple[np.ndarray, np.ndarray]], Run]] = {
    "mnist-parity": (_mnist_parity, partial(_fit, C=10, gamma=0.02)),
    "mnist": (_mnist, partial(_fit, C=10, gamma=0.02)),
    "mnist-predict": (_mnist_parity, partial(_predict, C=10, gamma=0.02)),
    "skin": (_skin, partial(_fit, C=10, gamma=1)),  # few support vectors, so `SVC.fit` stays with SMO
    "poker-cascade": (_poker, partial(_cascade, gamma=0.1)),
    "poker": (_poker, partial(_fit, gamma=0.1)),
}


def _timed(run: Run, X: np.ndarray, y: np.ndarray, device: str) -> tuple[float, float]:
    few = slice(None, None, max(1, len(y) // WARM_UP_ROWS))  # the rows may be sorted by class
    run(X[few], y[few], device)()  # compiles
    call, began = run(X, y, device), time.perf_counter()
    return call(), time.perf_counter() - began


def gpu(options: argparse.Namespace) -> None:
    """One run of each case on each device. It fails if their results differ."""
    if unknown := set(options.only or ()) - set(CASES):
        sys.exit(f"there is no case {min(unknown)}: choose from {', '.join(CASES)}")
    try:
        name = cuda.gpu().name
    except NoDeviceError as error:
        sys.exit(str(error))
    print(f"| case | rows | {name}, s | {usable_cores()} cores, s | ratio | results differ by |\n" + "| --- " * 6 + "|")
    for case in options.only or CASES:
        load, run = CASES[case]
        X, y = load(options.data)
        (found, seconds), (expected, cpu_seconds) = (_timed(run, X, y, device) for device in ("cuda", "cpu"))
        difference = abs(found / expected - 1)
        figures = f"{seconds:.3g} | {cpu_seconds:.3g} | {cpu_seconds / seconds:.2g} | {difference:.0e}"
        print(f"| {case} | {len(y):,} | {figures} |", flush=True)
        if not difference <= AGREEMENT:
            sys.exit(f"{case}: the GPU gives {found}, and the CPU {expected}")
