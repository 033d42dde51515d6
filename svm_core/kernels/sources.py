"""The one place where a `Gram` is built: between prepared rows, or over all the rows of a fit in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from svm_core.kernels.cpu import CpuGram
from svm_core.kernels.form import KernelForm
from svm_core.kernels.gram import Gram, padded, run_starts
from svm_core.kernels.precomputed import MatrixGram
from svm_core.kernels.rows import Rows
from svm_core.partitions.sample import sample_rows
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix, stack

PRECOMPUTED = Kernel("precomputed")  # the rows are the Gram matrix itself
Product = Callable[[Array], Array]  # from some rows to their sums


def gram_between(form: KernelForm, rows: Rows, columns: Rows, threads: int = 1) -> Gram:
    return CpuGram(form, rows, columns, threads)


def product_with(
    form: KernelForm, features: Callable[[Array], Matrix], columns: Rows, weights: Array, threads: int = 1
) -> Product:
    """K[rows, columns] @ weights, for a few rising rows at a time, which alone are prepared."""

    def product(rows: Array) -> Array:
        distinct, index = distinct_rows(rows)
        gram = gram_between(form, form.rows(features(distinct)), columns, threads)
        return gram.product(index, np.arange(len(weights)), weights)

    return product


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """Rising rows without their repeats, and where among those each row is."""
    starts = run_starts(rows)
    return rows[starts], np.repeat(np.arange(len(starts)), np.diff(starts, append=len(rows)))


def kernel_matrix(kernel: Kernel, X: Matrix, Z: Matrix, threads: int = 1) -> Array:
    """K(X, Z) in float64: one chunk of a Gram matrix."""
    if not X.shape[0] or not Z.shape[0]:
        return np.zeros((X.shape[0], Z.shape[0]))
    form = KernelForm.of(kernel, stack([sample_rows(X), sample_rows(Z)]))
    form = form.exact(max(form.norms(X).max(), form.norms(Z).max()))
    out = np.empty((X.shape[0], padded(Z.shape[0], np.float64)))
    gram_between(form, form.rows(Z), form.rows(X), threads).fill(np.arange(Z.shape[0]), np.arange(X.shape[0]), out)
    return out[:, : Z.shape[0]]


class Source(ABC):
    """Rows in memory, ready to give kernel values both quickly and exactly, to several solves at once."""

    norms: Array  # larger for a row whose kernel values round worse

    @abstractmethod
    def gram(self, exact: bool, threads: int) -> Gram: ...

    @abstractmethod
    def exact_product(self, columns: Array, weights: Array, threads: int) -> Product: ...

    @abstractmethod
    def rounding_scale(self, norms: Array | float) -> Array | float:
        """As `KernelForm.rounding_scale`."""

    @abstractmethod
    def radius(self, norm: float) -> float:
        """As `KernelForm.radius`."""


def source_of(kernel: Kernel, X: Matrix, allowed_error: float) -> Source:
    return MatrixSource(X) if kernel == PRECOMPUTED else RowSource(kernel, X, allowed_error)


class RowSource(Source):
    def __init__(self, kernel: Kernel, X: Matrix, allowed_error: float) -> None:
        form = KernelForm.of(kernel, sample_rows(X))
        self.X, self.norms = X, form.norms(X)
        self.exact = form.exact(largest := self.norms.max())
        self.fast = form.fastest(largest, allowed_error)
        self._fast_rows = self.fast.rows(X)

    @cached_property
    def _exact_rows(self) -> Rows:
        return self._fast_rows if self.fast.dtype is np.float64 else self.exact.rows(self.X)

    def gram(self, exact: bool, threads: int) -> Gram:
        rows = self._exact_rows if exact else self._fast_rows
        return gram_between(self.exact if exact else self.fast, rows, rows, threads)

    def exact_product(self, columns: Array, weights: Array, threads: int) -> Product:
        return product_with(self.exact, self.X.__getitem__, self.exact.rows(self.X[columns]), weights, threads)

    def rounding_scale(self, norms: Array | float) -> Array | float:
        scale: Array | float = self.exact.rounding_scale(norms)
        return scale

    def radius(self, norm: float) -> float:
        return self.exact.radius(norm)


class MatrixSource(Source):
    def __init__(self, matrix: Array) -> None:
        self.matrix, self.norms = np.ascontiguousarray(matrix, np.float64), np.abs(np.diag(matrix), dtype=np.float64)

    def gram(self, exact: bool, threads: int) -> Gram:
        return MatrixGram(self.matrix)

    def exact_product(self, columns: Array, weights: Array, threads: int) -> Product:
        return lambda rows: self.gram(True, threads).product(rows, columns, weights)

    def rounding_scale(self, norms: Array | float) -> Array | float:
        return norms

    def radius(self, norm: float) -> float:
        return float(np.sqrt(norm))
