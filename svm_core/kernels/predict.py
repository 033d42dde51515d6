"""A stored kernel machine's decision values, from the compiled tiles.

Stored models find `Predictor` by this name and pass their own copy of `KernelMachine`, so both must stay.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from svm_core.kernels.doubt import UNIT, Doubt
from svm_core.kernels.form import KernelForm
from svm_core.kernels.narrow import EXACT, NarrowForm
from svm_core.kernels.rows import Rows
from svm_core.kernels.sources import form_of, gram_between
from svm_core.partitions.sample import sample_rows
from svm_core.stored.matrices import Array, Matrix

BLOCK_VALUES = 4 << 20  # of the input, converted at a time
LEAST_NARROW_ROWS, LEAST_NARROW_VECTORS = 1024, 2048  # fewer do not repay their order and boxes
USUAL_ROWS = 16_384  # of a large call, for which the form is chosen once
GPU_ROUNDINGS = 12  # more than the CPU's, in a float32 term: 4 of its quick exponential, and 8 of a partial sum


class Predictor:
    def __init__(self, machine: Any, form: KernelForm | None = None) -> None:
        self.vectors, self.intercepts = machine.vectors, machine.intercepts
        shape = (self.vectors.shape[0], len(self.intercepts))
        self.weights = csc_array((machine.beta, machine.index, machine.starts), shape=shape).tocsr()
        device = getattr(machine, "device", "cpu")  # the copies in models of earlier releases have none
        form = form or KernelForm.of(machine.kernel, sample_rows(self.vectors), device=device)
        self.largest_norm = float(form.norms(self.vectors).max())
        self.exact = form.exact(self.largest_norm)
        self.rough = replace(self.exact, dtype=np.float32)
        self._machine = copy(machine)  # the machine holds this predictor, so the original would make a cycle

    @cached_property
    def _for_many_rows(self) -> "Predictor | None":
        """One that skips far vectors, if the kernel is narrow on them."""
        if self.vectors.shape[0] < LEAST_NARROW_VECTORS or self.exact.device != "cpu":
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
    def _doubt(self) -> Doubt:
        return Doubt(self.exact, self.vectors, self.largest_norm, self.weights)

    def __call__(self, X: Matrix, threads: int, signs_only: bool) -> Array:
        narrow = self._for_many_rows if X.shape[0] >= LEAST_NARROW_ROWS else None
        return (narrow or self)._in_blocks(X, threads, signs_only)

    def _in_blocks(self, X: Matrix, threads: int, signs_only: bool) -> Array:
        stays_sparse = self.exact.sparse and self.exact.centre is None
        height = max(256, BLOCK_VALUES * X.shape[0] // max(X.size, 1) if stays_sparse else BLOCK_VALUES // X.shape[1])
        decide = self._signs if signs_only and self._doubt.float32_pays else self._values
        return np.concatenate([decide(X[top : top + height], threads) for top in range(0, X.shape[0], height)])

    def _values(self, X: Matrix, threads: int) -> Array:
        gram = gram_between(self.exact, self.exact.rows(X), self._exact_rows, threads)
        return np.asarray(gram.products(X.shape[0], self.weights) + self.intercepts)

    def _signs(self, X: Matrix, threads: int) -> Array:
        """In float32, then again in float64 for the rows whose sign that leaves in doubt."""
        with np.errstate(over="ignore", invalid="ignore"):
            rows, errors = self.rough.rows(X), self._doubt.errors(X)
        if self.rough.device != "cpu":
            errors = errors + GPU_ROUNDINGS * UNIT * abs(self.weights).sum(axis=0)
        gram = gram_between(self.rough, rows, self._rough_rows, threads)
        values = gram.products(X.shape[0], self.weights) + self.intercepts
        sure = (np.abs(values) > errors + gram.skipped) & np.isfinite(values)
        doubtful = np.flatnonzero(~sure.all(axis=1) | ~np.isfinite(rows.offsets))
        if len(doubtful):
            values[doubtful] = self._values(X[doubtful], threads)
        return np.asarray(values)
