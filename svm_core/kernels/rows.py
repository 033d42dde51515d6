"""Rows in the form that compiled code reads, dense or sparse, behind one set of operations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled, compiled_sums
from svm_core.kernels.simd import item
from svm_core.stored.matrices import Array


class Rows(NamedTuple):
    """CSR if `starts` is not empty, else row-major."""

    values: Array
    features: Array  # int32, one for each value
    starts: Array  # int64, rows + 1
    offsets: Array  # one for each row: its own term in the kernel's argument
    width: int

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.values, self.features, self.starts, self.offsets

    def take(self, index: Array) -> "Rows":
        if not len(self.starts):
            values = self.values.reshape(-1, self.width).take(index, axis=0).ravel()
            return self._replace(values=values, offsets=self.offsets[index])
        starts = np.concatenate([[0], np.cumsum(self.starts[index + 1] - self.starts[index])])
        values, features = np.empty(starts[-1], self.values.dtype), np.empty(starts[-1], np.int32)
        _copy_entries(self, index, values, features)
        return Rows(values, features, starts, self.offsets[index], self.width)

    @staticmethod
    def join(parts: "Sequence[Rows]") -> "Rows":
        starts = parts[0].starts
        if len(starts):
            starts = np.concatenate([[0], *(np.diff(part.starts) for part in parts)]).cumsum()
        values, features = (
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.features for part in parts]),
        )
        offsets = np.concatenate([part.offsets for part in parts])
        return Rows(values, features, starts, offsets, parts[0].width)

    def writable(self) -> "Rows":
        """Arrays that crossed a network may be read-only, a type for which everything would compile anew."""
        return Rows._make([*(np.require(array, requirements=["C", "A", "W"]) for array in self.arrays), self.width])

    def times(self, w: Array, index: Array) -> Array:
        """X[index] @ w"""
        out = np.empty(len(index))
        _dot_rows(self, index, w, out)
        return out

    def combine(self, index: Array, weights: Array) -> Array:
        """weights @ X[index]"""
        w = np.zeros(self.width)
        _add_rows(self, index, weights, w)
        return w


@compiled_sums
def dot_row(rows: Rows, row: int, w: Array) -> float:
    total = 0.0
    if len(rows.starts):
        for entry in range(item(rows.starts, row), item(rows.starts, row + 1)):
            total += item(w, item(rows.features, entry)) * item(rows.values, entry)
    else:
        for k in range(rows.width):
            total += item(w, k) * item(rows.values, row * rows.width + k)
    return total


@compiled
def add_row(rows: Rows, row: int, factor: float, w: Array) -> None:
    if len(rows.starts):
        for entry in range(item(rows.starts, row), item(rows.starts, row + 1)):
            w[np.uint64(item(rows.features, entry))] += factor * item(rows.values, entry)
    else:
        for k in range(rows.width):
            w[k] += factor * item(rows.values, row * rows.width + k)


@compiled
def _dot_rows(rows: Rows, index: Array, w: Array, out: Array) -> None:
    for position in range(len(index)):
        out[position] = dot_row(rows, index[position], w)


@compiled
def _add_rows(rows: Rows, index: Array, weights: Array, w: Array) -> None:
    for position in range(len(index)):
        add_row(rows, index[position], weights[position], w)


@compiled
def _copy_entries(rows: Rows, index: Array, values: Array, features: Array) -> None:
    target = np.uint64(0)
    for row in index:
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            values[target], features[target] = item(rows.values, entry), item(rows.features, entry)
            target += np.uint64(1)
