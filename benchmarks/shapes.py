"""Small and many-class fits on one thread, beside LIBSVM: every cell of a grid of shapes."""

import warnings
from argparse import Namespace
from itertools import product
from typing import Any

import numpy as np
from sklearn import svm
from threadpoolctl import threadpool_limits

from benchmarks.measuring import geometric_mean, header, row, timed
from svm_core import SVC

ROWS, FEATURES, CLASSES = (20, 200, 2000), (2, 50, 2000), (2, 10, 300)
KERNELS = ("rbf", "linear", "poly", "sigmoid", "laplacian")
FACTOR, SLACK = 1.5, 0.002  # the target: at most FACTOR times LIBSVM's seconds, and SLACK


def clouds(rows: int, features: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal clouds whose centres lie about four standard deviations apart."""
    draw, y = np.random.default_rng([rows, features, classes]), np.arange(rows) % classes
    return draw.normal(size=(rows, features)) + draw.normal(0, 3 / np.sqrt(features), (classes, features))[y], y


def shapes(options: Namespace) -> None:
    """LIBSVM has no Laplacian kernel, so ours is set beside its RBF."""
    warnings.simplefilter("ignore")
    header("rows", "features", "classes", "worst cell", "ours ms", "LIBSVM ms", "of the target", "mean speed-up")
    for shape in product(ROWS, FEATURES, CLASSES):
        if shape[0] < 2 * shape[2] or (options.only and "x".join(map(str, shape)) not in options.only):
            continue
        cells = {cell: _times(*clouds(*shape), *cell) for cell in product(KERNELS, (False, True))}
        shares = {cell: ours / (FACTOR * theirs + SLACK) for cell, (ours, theirs) in cells.items()}
        kernel, probability = worst = max(shares, key=shares.__getitem__)
        mean = geometric_mean(theirs / ours for ours, theirs in cells.values())
        row(
            *shape,
            f"{kernel}, probabilities" if probability else kernel,
            *(1e3 * each for each in cells[worst]),
            shares[worst],
            mean,
        )


def _times(X: np.ndarray, y: np.ndarray, kernel: str, probability: bool) -> tuple[float, float]:
    common: dict[str, Any] = {"probability": probability, "random_state": 0}
    ours, theirs = SVC(kernel=kernel, n_jobs=1, **common), svm.SVC(kernel=kernel.replace("laplacian", "rbf"), **common)
    with threadpool_limits(1):
        assert ours.fit(X, y).converged_
        return timed(lambda: ours.fit(X, y), 0.3)[1], timed(lambda: theirs.fit(X, y), 0.3)[1]
