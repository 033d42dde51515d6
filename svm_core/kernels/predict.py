"""A stored kernel machine's decision values, from the compiled tiles.

Stored models find `Predictor` by this name and pass their own copy of `KernelMachine`, so both must stay.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from svm_core.kernels.form import KernelForm
from svm_core.kernels.narrow import EXACT, NarrowForm
from svm_core.kernels.rows import Rows
from svm_core.kernels.sources import form_of, gram_between
from svm_core.partitions.sample import sample_rows
from svm_core.stored.matrices import Array, Matrix, is_sparse

BLOCK_VALUES = 4 << 20  # of the input, converted at a time
# Float32 errors in a sum grow as the L2 norm of its weights. This many times that estimate is taken as sure.
SAFETY = 64
BLOCK_SUMS = 2  # what the float32 sum over one block of vectors may add, in errors of a kernel value
WIDEST_DOUBT = 0.25  # of one decision value. A wider band would hold too many rows
LEAST_NARROW_ROWS, LEAST_NARROW_VECTORS = 1024, 2048  # fewer do not repay their order and boxes
USUAL_ROWS = 16_384  # of a large call, for which the form is chosen once


class Predictor:
    def __init__(self, machine: Any, form: KernelForm | None = None) -> None:
        self.vectors, self.intercepts = machine.vectors, machine.intercepts
        shape = (self.vectors.shape[0], len(self.intercepts))
        self.weights = csc_array((machine.beta, machine.index, machine.starts), shape=shape).tocsr()
        self.norms = np.sqrt(self.weights.multiply(self.weights).sum(axis=0))
        form = form or KernelForm.of(machine.kernel, sample_rows(self.vectors))
        self.largest_norm = float(form.norms(self.vectors).max())
        self.exact = form.exact(self.largest_norm)
        self.rough = replace(self.exact, dtype=np.float32)
        self._terms = np.diff(self.vectors.indptr).max() if is_sparse(self.vectors) else self.vectors.shape[1]
        self._machine = copy(machine)  # the machine holds this predictor, so the original would make a cycle

    @cached_property
    def _for_many_rows(self) -> "Predictor | None":
        """One that skips far vectors, if the kernel is narrow on them."""
        if self.vectors.shape[0] < LEAST_NARROW_VECTORS:
            return None
        form = form_of(self.exact.kernel, self.vectors, USUAL_ROWS, EXACT)
        return Predictor(self._machine, form) if isinstance(form, NarrowForm) else None

    @cached_property
    def _exact_rows(self) -> Rows:
        return self.exact.rows(self.vectors)

    @cached_property
    def _rough_rows(self) -> Rows:
        return self.rough.rows(self.vectors)

    @cached_property
    def _float32_pays(self) -> bool:
        in_range = 1e-9 < self.exact.largest_value(self.largest_norm) < 1e9
        if self.exact.kernel.name not in ("rbf", "laplacian", "poly") or not in_range:
            return False
        with np.errstate(over="ignore", invalid="ignore"):
            return bool(self._error(self.largest_norm) * self.norms.max() <= WIDEST_DOUBT / len(self.norms) ** 0.5)

    def __call__(self, X: Matrix, threads: int, signs_only: bool) -> Array:
        narrow = self._for_many_rows if X.shape[0] >= LEAST_NARROW_ROWS else None
        return (narrow or self)._in_blocks(X, threads, signs_only)

    def _in_blocks(self, X: Matrix, threads: int, signs_only: bool) -> Array:
        stays_sparse = self.exact.sparse and self.exact.centre is None
        height = max(256, BLOCK_VALUES * X.shape[0] // max(X.size, 1) if stays_sparse else BLOCK_VALUES // X.shape[1])
        decide = self._signs if signs_only and self._float32_pays else self._values
        return np.concatenate([decide(X[top : top + height], threads) for top in range(0, X.shape[0], height)])

    def _values(self, X: Matrix, threads: int) -> Array:
        gram = gram_between(self.exact, self.exact.rows(X), self._exact_rows, threads)
        return np.asarray(gram.products(X.shape[0], self.weights) + self.intercepts)

    def _signs(self, X: Matrix, threads: int) -> Array:
        """In float32, then again in float64 for the rows whose sign that leaves in doubt."""
        with np.errstate(over="ignore", invalid="ignore"):
            rows = self.rough.rows(X)
            norms: Array | float = self.largest_norm
            if not self.exact.kernel.radial:  # a radial kernel's values vanish for a far row, and their errors too
                norms = np.maximum(self.exact.norms(X), norms)
            errors = np.outer(self._error(norms), self.norms)
        gram = gram_between(self.rough, rows, self._rough_rows, threads)
        values = gram.products(X.shape[0], self.weights) + self.intercepts
        sure = (np.abs(values) > errors + gram.skipped) & np.isfinite(values)
        doubtful = np.flatnonzero(~sure.all(axis=1) | ~np.isfinite(rows.offsets))
        if len(doubtful):
            values[doubtful] = self._values(X[doubtful], threads)
        return np.asarray(values)

    def _error(self, norm: Array | float) -> Array | float:
        """What float32 can do to a sum of kernel values between rows of at most this norm, with weights of length 1."""
        kernel, largest = self.exact.kernel, self.exact.largest_value(norm)
        argument = 1 + kernel.gamma * norm if kernel.radial else kernel.degree * largest
        chain = 1 + np.sqrt(self._terms) / 8  # each term of the sum over the features rounds
        error: Array | float = SAFETY * np.finfo(np.float32).epsneg * (argument * chain + BLOCK_SUMS * largest)
        return error
