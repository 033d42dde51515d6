"""Smaller kernel machines that imitate an exact one.

Vectors are chosen among its support vectors by randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber, 2022), which
spreads them over the kernel's feature space. Their coefficients are a weighted least-squares fit to its decision
values. The normal equations of a prefix of the vectors are a corner of the whole, so one factor serves every size.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import cho_solve, cholesky

from svm_core.kernels.sources import kernel_matrix
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine
from svm_core.stored.matrices import Array, Matrix

MOST_CANDIDATES = 8192
PIVOTS_AT_ONCE = 64
BLOCK_ROWS = 2048
NEGLIGIBLE = 1e-5  # of the largest kernel value
UNGUIDED = 0.02  # the share of guided pivots that only spread
RIDGE = 1e-12  # of the normal equations' trace


class Pivots:
    """Chooses up to `most` of the candidates, each with a chance that follows what the earlier ones miss of it."""

    def __init__(self, kernel: Kernel, candidates: Matrix, most: int, draw: np.random.Generator, threads: int) -> None:
        self.kernel, self._candidates, self.threads, self._draw = kernel, candidates, threads, draw
        blocks = _blocks(self._candidates, PIVOTS_AT_ONCE)
        self._residual = np.abs(np.concatenate([np.diag(self.values(block, block)) for block in blocks]))
        self._scale = self._residual.max() or 1.0
        self._factor = np.zeros((most, self._candidates.shape[0]), np.float32)
        self._chosen = np.zeros(0, np.int64)

    def values(self, X: Matrix, vectors: Matrix) -> Array:
        return kernel_matrix(self.kernel, X, vectors, self.threads)

    def vectors(self, count: int) -> Matrix:
        while (have := len(self._chosen)) < count:
            self._choose(min(count - have, PIVOTS_AT_ONCE, 4 + have // 4))
        return self._candidates[self._chosen[:count]]

    def _chances(self) -> Array:
        return np.asarray(np.maximum(self._residual, 1e-9 * self._scale))

    def _choose(self, count: int) -> None:
        have, chances = len(self._chosen), self._chances()
        chances[self._chosen] = 0
        pivots = self._draw.choice(len(chances), count, replace=False, p=chances / chances.sum())
        known = self._factor[:have]
        rest = self.values(self._candidates[pivots], self._candidates) / self._scale - known[:, pivots].T @ known
        sizes, axes = np.linalg.eigh(rest[:, pivots])
        # What float32 cannot tell from zero adds nothing, and neither does an indefinite kernel's negative part.
        whitener = (axes * (sizes > NEGLIGIBLE) / np.sqrt(np.maximum(sizes, NEGLIGIBLE))).T
        self._add(pivots, whitener, whitener @ rest)

    def _add(self, pivots: Array, whitener: Array, coordinates: Array) -> None:
        """`coordinates` are every candidate's, along the directions that the pivots add."""
        have = len(self._chosen)
        self._factor[have : have + len(pivots)] = coordinates
        self._residual = self._residual - self._scale * np.sum(coordinates**2, axis=0)
        self._chosen = np.append(self._chosen, pivots)


class GuidedPivots(Pivots):
    """Prefers the candidates at which the earlier ones miss most of some functions."""

    def follow(self, values: Array) -> None:
        """(candidates, functions), before any is chosen."""
        self._missed = values / (np.abs(values).max() or 1.0)

    def _chances(self) -> Array:
        spread, guided = super()._chances(), np.sum(self._missed**2, axis=1) ** 2
        guided[self._residual <= NEGLIGIBLE * self._scale] = 0
        return np.asarray(guided / (guided.sum() or 1.0) + UNGUIDED * spread / spread.sum())

    def _add(self, pivots: Array, whitener: Array, coordinates: Array) -> None:
        super()._add(pivots, whitener, coordinates)
        self._missed = self._missed - coordinates.T @ (whitener @ self._missed[pivots])


class Reduction(Pivots):
    def __init__(self, exact: KernelMachine, most: int, seed: int, threads: int) -> None:
        draw = np.random.default_rng(seed)
        candidates = exact.vectors[np.sort(draw.permutation(exact.vectors.shape[0])[:MOST_CANDIDATES])]
        super().__init__(exact.kernel, candidates, most, draw, threads)

    def fit(self, sizes: Sequence[int], X: Matrix, decisions: Array, weights: Array) -> list[Array]:
        """For each of the rising sizes, (1 + size, outputs): the intercepts, then the coefficients."""
        vectors, width = self.vectors(sizes[-1]), sizes[-1] + 1
        normal, right = np.zeros((width, width)), np.zeros((width, decisions.shape[1]))
        for block, targets, own in zip(*(_blocks(each, BLOCK_ROWS) for each in (X, decisions, weights)), strict=True):
            design = np.empty((len(own), width))
            design[:, 0] = np.sqrt(own)
            np.multiply(self.values(block, vectors), design[:, :1] / self._scale, out=design[:, 1:])
            normal += design.T @ design
            right += design.T @ (targets * design[:, :1])
        np.einsum("ii->i", normal)[:] += RIDGE * np.trace(normal)
        factor = cholesky(normal, lower=True, overwrite_a=True, check_finite=False)
        fits = [
            cho_solve((factor[: size + 1, : size + 1], True), right[: size + 1], check_finite=False) for size in sizes
        ]
        return [np.vstack([fit[:1], fit[1:] / self._scale]) for fit in fits]

    def machine(self, fit: Array) -> KernelMachine:
        return machine_on(self.kernel, self.vectors(len(fit) - 1), fit[1:].T, fit[0].copy())


def machine_on(kernel: Kernel, vectors: Matrix, coefficients: Array, intercepts: Array) -> KernelMachine:
    """One whose outputs all use every vector. `coefficients` is (outputs, vectors)."""
    outputs, count = coefficients.shape
    index, starts = np.tile(np.arange(count), outputs), np.arange(outputs + 1) * count
    return KernelMachine(kernel, vectors, coefficients.ravel(), index, starts, intercepts)


def _blocks(X: Matrix, rows: int) -> Iterator[Matrix]:
    return (X[top : top + rows] for top in range(0, X.shape[0], rows))
