"""The inverse Hessian of the smoothed primal: from a sample of the band's rows, and corrected by L-BFGS."""

from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from svm_core.budget.basis import Basis
from svm_core.kernels.sources import kernel_matrix
from svm_core.stored.matrices import Array, Matrix
from svm_core.threads import run_each

BLOCK_ROWS = 2048
PANEL = 256  # coordinates in one matrix product. It does not follow the threads, which must not change the rounding
MEMORY = 30  # steps
MOST_ROUGH_WEIGHT = 1e3
Solve = Callable[[Array], Array]


class Curvature:
    """I + sum(weight * x x'), where x is a row's coordinates and then a 1, and I has no entry for the intercept."""

    def __init__(self, basis: Basis, X: Matrix, weights: Array, pulling: float, threads: int) -> None:
        """`pulling` is the weight of the rows that pull on the intercept. It sets that one's step in an empty band."""
        if not len(weights):
            self._solve: Solve = partial(np.multiply, np.append(np.ones(len(basis)), 1 / min(1.0, pulling or 1.0)))
        elif len(weights) < len(basis) / 2:
            self._solve = _through_the_rows(basis, X, weights, threads)
        else:
            self._solve = _through_the_vectors(basis, X, weights, threads)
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
        found = self._solve(rest)
        for (step, change), share in zip(self._steps, reversed(shares), strict=True):
            found += (share - change @ found / (step @ change)) * step
        return found


def _through_the_vectors(basis: Basis, X: Matrix, weights: Array, threads: int) -> Solve:
    size, stiff = len(basis) + 1, _is_stiff(basis, weights)
    hessian = np.zeros((size, size))
    for top in range(0, len(weights), BLOCK_ROWS):
        span = slice(top, top + BLOCK_ROWS)
        _add_moments(hessian, _coordinates(basis, X[span], stiff, threads), weights[span], threads)
    np.einsum("ii->i", hessian)[:-1] += 1
    return partial(cho_solve, _factorised(hessian), check_finite=False)


def _through_the_rows(basis: Basis, X: Matrix, weights: Array, threads: int) -> Solve:
    """By Woodbury's identity, which needs a little curvature for the intercept too."""
    units = np.append(np.ones(len(basis)), min(1.0, weights.sum() / 100) ** -0.5)
    scaled = _coordinates(basis, X, _is_stiff(basis, weights), threads) * np.sqrt(weights) * units[:, None]
    factor = _factorised(scaled.T @ scaled + np.eye(len(weights)))

    def solve(right: Array) -> Array:
        right = right * units
        return np.asarray(units * (right - scaled @ cho_solve(factor, right @ scaled, check_finite=False)))

    return solve


def _panels(size: int) -> list[slice]:
    """The costliest first."""
    return [slice(top, min(top + PANEL, size)) for top in reversed(range(0, size, PANEL))]


def _is_stiff(basis: Basis, weights: Array) -> bool:
    """Whether float32's rounding of the rows' terms could swamp the I."""
    return bool(weights.mean() * basis.lengths.max() ** 2 > MOST_ROUGH_WEIGHT)


def _coordinates(basis: Basis, X: Matrix, stiff: bool, threads: int) -> Array:
    """(vectors + 1, rows)"""
    whitener = basis.whitener if stiff else basis.rough_whitener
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
