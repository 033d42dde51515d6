"""The inverse Hessian of the smoothed primal: from a sample of the band's rows, and corrected by L-BFGS."""

from collections import deque

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from svm_core.budget.basis import Basis
from svm_core.kernels.sources import kernel_matrix
from svm_core.stored.matrices import Array, Matrix
from svm_core.threads import run_each

BLOCK_ROWS = 2048
PANEL = 256  # coordinates in one matrix product. It does not follow the threads, which must not change the rounding
MEMORY = 30  # steps


class Curvature:
    """I + sum(weight * x x'), where x is a row's coordinates and then a 1, and I has no entry for the intercept."""

    def __init__(self, basis: Basis, X: Matrix, weights: Array, unseen: float, threads: int) -> None:
        """`unseen` is the weight of a row that the sample may have missed, in any one direction."""
        size = len(basis) + 1
        hessian = np.zeros((size, size))
        for top in range(0, len(weights), BLOCK_ROWS):
            span = slice(top, top + BLOCK_ROWS)
            _add_moments(hessian, _coordinates(basis, X[span], threads), weights[span], threads)
        diagonal = np.einsum("ii->i", hessian)
        if unseen:
            diagonal *= 1 + 0.05 * min(1.0, unseen * size / weights.sum() * 8)
        diagonal[:-1] += 1
        diagonal[-1] = diagonal[-1] or 1.0  # with no row in the band, the line search sets the intercept's step
        self._factor = _factorised(hessian)
        self._steps: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)

    def learn(self, step: Array, change: Array) -> None:
        """`change` is that of the gradient."""
        if step @ change > 0:
            self._steps.append((step, change))

    def direction(self, gradient: Array) -> Array:
        rest, shares = -gradient, []
        for step, change in reversed(self._steps):
            shares.append(step @ rest / (step @ change))
            rest = rest - shares[-1] * change
        found: Array = cho_solve(self._factor, rest, check_finite=False)
        for (step, change), share in zip(self._steps, reversed(shares), strict=True):
            found += (share - change @ found / (step @ change)) * step
        return found


def _panels(size: int) -> list[slice]:
    """The costliest first."""
    return [slice(top, min(top + PANEL, size)) for top in reversed(range(0, size, PANEL))]


def _coordinates(basis: Basis, X: Matrix, threads: int) -> Array:
    """(vectors + 1, rows)"""
    whitener = basis.rough_whitener
    values = kernel_matrix(basis.kernel, basis.vectors, X, threads).astype(whitener.dtype, copy=False)
    out = np.ones((len(basis) + 1, X.shape[0]), whitener.dtype)

    def fill(panel: slice) -> None:
        np.matmul(whitener[panel, : panel.stop], values[: panel.stop], out=out[panel])

    run_each(fill, _panels(len(basis)), threads)
    return out


def _add_moments(hessian: Array, coordinates: Array, weights: Array, threads: int) -> None:
    """To the lower triangle."""
    largest = weights.max()
    coordinates *= np.sqrt(weights / largest).astype(coordinates.dtype)

    def add(panel: slice) -> None:
        hessian[panel, : panel.stop] += largest * (coordinates[panel] @ coordinates[: panel.stop].T)

    run_each(add, _panels(len(hessian)), threads)


def _factorised(hessian: Array) -> tuple[Array, bool]:
    """Damped as far as its rounding needs."""
    diagonal = np.einsum("ii->i", hessian)
    for damping in (0.0, 1e-12, 1e-9, 1e-6, 1e-4, 1e-2):
        diagonal *= 1 + damping
        try:
            factor: tuple[Array, bool] = cho_factor(hessian.T, lower=False, check_finite=False)
            return factor
        except LinAlgError:
            continue
    return np.diag(np.sqrt(diagonal)), False
