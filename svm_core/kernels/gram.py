"""The one interface to kernel values. `sources` chooses what stands behind it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.simd import VECTOR_BYTES, aligned_empty
from svm_core.stored.matrices import Array, Matrix


def padded(count: int, dtype: Any) -> int:
    """`count`, rounded up to whole vectors."""
    step = VECTOR_BYTES // np.dtype(dtype).itemsize
    return -(-count // step) * step


class Gram(ABC):
    """K(rows, columns). Methods take int64 indices into both, so that a caller never copies a subset.

    One solve at a time may use it.
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.skipped = 0.0  # a bound on what all its products together have left out of any one row's sums
        self._tile_memory = np.zeros(0, dtype)
        self._tile_rows = np.zeros(0, np.int64)

    def product(self, rows: Array, columns: Array, weights: Array) -> Array:
        """K[rows, columns] @ weights, in float64. An index that follows its equal is computed once."""
        if repeats(columns):
            starts = run_starts(columns)
            totals = np.add.reduceat(weights, starts)
            columns, weights = columns[starts[totals != 0]], totals[totals != 0]
        if not len(rows) or not len(columns):
            return np.zeros(len(rows))
        if not repeats(rows):
            return self.distinct_product(rows, columns, weights)
        starts = run_starts(rows)
        return np.repeat(self.distinct_product(rows[starts], columns, weights), np.diff(starts, append=len(rows)))

    def tile(self, rows: Array, ridge: Array | None = None) -> Array:
        """K[rows, rows], with `padded` columns and `ridge` added to its diagonal. It is valid until the next call."""
        shape = (len(rows), padded(len(rows), self.dtype))
        if len(self._tile_memory) < shape[0] * shape[1]:
            self._tile_memory = aligned_empty(shape[0] * shape[1], self.dtype)
        tile = self._tile_memory[: shape[0] * shape[1]].reshape(shape)
        if not np.array_equal(rows, self._tile_rows):
            self.fill(rows, rows, tile)
            self._tile_rows = rows
        if ridge is not None:
            tile[np.diag_indices(len(rows))] += ridge
            self._tile_rows = rows[:0]  # it no longer holds their kernel values
        return tile

    @abstractmethod
    def distinct_product(self, rows: Array, columns: Array, weights: Array) -> Array:
        """`product`, for rows and columns that are not empty."""

    @abstractmethod
    def fill(self, rows: Array, columns: Array, out: Array) -> None:
        """out[j, i] = K[rows[i], columns[j]]; `out` has `padded(len(rows))` columns."""

    def focus(self, rows: Array) -> None:  # noqa: B027
        """A hint that the next products are over these rising rows, and have their columns among them."""

    def mutual(self, rows: Array, row_weights: Array, columns: Array, weights: Array) -> tuple[Array, Array]:
        """K[rows, columns] @ weights, and row_weights @ K[rows, columns]. The default needs K to be symmetric."""
        return self.product(rows, columns, weights), self.product(columns, rows, row_weights)

    def products(self, count: int, weights: Matrix) -> Array:
        """K[:count] @ weights, for CSR weights of shape (columns, outputs)."""
        rows, outputs = np.arange(count), weights.T.tocsr()
        return np.column_stack([self.product(rows, each.indices.astype(int), each.data) for each in _lines(outputs)])


def _lines(matrix: Matrix) -> list[Matrix]:
    return [matrix[at : at + 1] for at in range(matrix.shape[0])]


def run_starts(index: Array) -> Array:
    """Where each run of equal indices begins."""
    return np.flatnonzero(np.diff(index, prepend=-1))


@compiled
def repeats(index: Array) -> bool:
    found = False
    for at in range(len(index) - 1):
        found |= index[at] == index[at + 1]
    return found
