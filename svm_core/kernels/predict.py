"""A stored kernel machine's decision values, from the compiled tiles.

Stored models find `Predictor` by this name and pass their own copy of `KernelMachine`, so both must stay.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from svm_core.kernels.form import KernelForm
from svm_core.kernels.rows import Rows
from svm_core.kernels.sources import gram_between
from svm_core.partitions.sample import sample_rows
from svm_core.stored.matrices import Array, Matrix

BLOCK_VALUES = 4 << 20  # of the input, converted at a time
# Float32 errors in a sum grow as the L2 norm of its weights. This many times that estimate is taken as sure.
SAFETY = 64


class Predictor:
    def __init__(self, machine: Any) -> None:
        self.vectors, self.intercepts = machine.vectors, machine.intercepts
        shape = (self.vectors.shape[0], len(self.intercepts))
        self.weights = csc_array((machine.beta, machine.index, machine.starts), shape=shape).tocsr()
        self.norms = np.sqrt(self.weights.multiply(self.weights).sum(axis=0))
        form = KernelForm.of(machine.kernel, sample_rows(self.vectors))
        self.largest_norm = float(form.norms(self.vectors).max())
        self.exact = form.exact(self.largest_norm)
        self.rough = replace(self.exact, dtype=np.float32)

    @cached_property
    def _exact_rows(self) -> Rows:
        return self.exact.rows(self.vectors)

    @cached_property
    def _rough_rows(self) -> Rows:
        return self.rough.rows(self.vectors)

    def __call__(self, X: Matrix, threads: int, signs_only: bool) -> Array:
        stays_sparse = self.exact.sparse and self.exact.centre is None
        height = max(256, BLOCK_VALUES * X.shape[0] // max(X.size, 1) if stays_sparse else BLOCK_VALUES // X.shape[1])
        decide = self._signs if signs_only and self.exact.kernel.radial else self._values
        return np.concatenate([decide(X[top : top + height], threads) for top in range(0, X.shape[0], height)])

    def _values(self, X: Matrix, threads: int) -> Array:
        gram = gram_between(self.exact, self.exact.rows(X), self._exact_rows, threads)
        return np.asarray(gram.products(X.shape[0], self.weights) + self.intercepts)

    def _signs(self, X: Matrix, threads: int) -> Array:
        """In float32, then again in float64 for the rows whose sign that leaves in doubt."""
        error = SAFETY * np.finfo(np.float32).epsneg * (1 + self.exact.kernel.gamma * self.largest_norm) * self.norms
        if error.max() > 0.05 / len(error) ** 0.5:
            return self._values(X, threads)
        with np.errstate(over="ignore", invalid="ignore"):
            rows = self.rough.rows(X)
        gram = gram_between(self.rough, rows, self._rough_rows, threads)
        values = gram.products(X.shape[0], self.weights) + self.intercepts
        doubtful = np.flatnonzero(~(np.abs(values) > error).all(axis=1) | ~np.isfinite(rows.offsets))
        if len(doubtful):
            values[doubtful] = self._values(X[doubtful], threads)
        return np.asarray(values)
