"""The one place where a `Gram` is built: between prepared rows, or over all the rows of a fit in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svm_core.kernels import cuda, narrow
from svm_core.kernels.cache import LEAST_TERMS, CachedGram
from svm_core.kernels.cpu import CpuGram, terms_per_row
from svm_core.kernels.form import KernelForm
from svm_core.kernels.gpu import GpuGram
from svm_core.kernels.gram import Gram, padded, run_starts
from svm_core.kernels.leeway import fast_form
from svm_core.kernels.narrow import NarrowForm, most_skipped
from svm_core.kernels.near import NearGram
from svm_core.kernels.precomputed import MatrixGram
from svm_core.kernels.quantised import in_bytes
from svm_core.kernels.regions import Placed
from svm_core.kernels.rows import Rows
from svm_core.partitions.sample import sample_rows
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix, is_sparse, stack
from svm_core.threads import run_each

PRECOMPUTED = Kernel("precomputed")  # the rows are the Gram matrix itself
LEAST_SHARED_CELLS, MOST_JOINED_CELLS = 1 << 19, 1 << 24
Product = Callable[[Array], Array]  # from some rows to their sums


def gram_between(form: KernelForm, rows: Rows, columns: Rows, threads: int = 1, placed: Placed | None = None) -> Gram:
    """`placed` gives the rows' spatial order, where the form is narrow and that is already known."""
    if isinstance(form, NarrowForm):
        return NearGram(form, rows, columns, threads, placed)
    if form.device == "cuda" and not cuda.in_cpu_fallback():
        return GpuGram(form, rows, columns, threads)
    return CpuGram(form, rows, columns, threads)


def form_of(
    kernel: Kernel, X: Matrix, count: int, negligible: float = narrow.TYPICAL, device: str = "cpu"
) -> KernelForm:
    """The form for many products over `count` of these rows at a time: the narrow one, where that pays."""
    glance = sample_rows(X)
    form = KernelForm.of(kernel, glance, device=device)
    if narrow.may_be_narrow(form, glance, count):
        return narrow.narrowed(form, sample_rows(X, narrow.SAMPLE_ROWS), count, negligible)
    return form


def gram_within(form: KernelForm, rows: Rows, threads: int, cache_bytes: float, placed: Placed | None = None) -> Gram:
    """For a solve on these rows."""
    gram = gram_between(form, rows, rows, threads, placed)
    if isinstance(form, NarrowForm):  # a cached column would be mostly zeros
        return gram
    if isinstance(gram, GpuGram):  # it computes a value about as fast as the CPU would fetch it
        return gram
    worth_caching = form.kernel.name != "linear" and terms_per_row(rows) >= LEAST_TERMS
    return CachedGram(gram, len(rows.offsets), cache_bytes, threads) if worth_caching and cache_bytes else gram


@dataclass(frozen=True)
class AuditProduct:
    """K[rows, support] @ weights in float64, for a few rising rows at a time, which alone are prepared."""

    fast: KernelForm  # the form that the solver has used
    exact: KernelForm
    features: Callable[[Array], Matrix]
    support: Rows  # prepared for the exact form
    weights: Array
    threads: int = 1

    def __call__(self, rows: Array) -> Array:
        distinct, index = distinct_rows(rows)
        prepared = _prepared(self.exact, self.features(distinct), self.threads)
        gram = gram_between(self.exact, prepared, self.support, self.threads)
        return gram.product(index, np.arange(len(self.weights)), self.weights)


def _pieces(X: Matrix, threads: int) -> list[Matrix]:
    if threads == 1 or is_sparse(X) or X.size < LEAST_SHARED_CELLS:
        return [X]
    return list(np.array_split(X, 2 * threads))


def _prepared(form: KernelForm, X: Matrix, threads: int) -> Rows:
    """On several threads where the result is sparse, and so is cheap to join."""
    parts = run_each(form.rows, _pieces(X, threads if form.sparse and X.size < MOST_JOINED_CELLS else 1), threads)
    return parts[0] if len(parts) == 1 else Rows.join(parts)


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


def whole_matrix(kernel: Kernel, X: Matrix, threads: int) -> tuple[Array, float]:
    """K(X, X) in float64 with `padded` columns, and by what factor its rounding exceeds that of its size alone."""
    source, index = source_of(kernel, X, 0.0), np.arange(X.shape[0])
    return source.gram(True, threads).tile(index), float(
        source.rounding_scale(source.norms.max())
    ) if kernel.radial else 1.0


class GramSource(ABC):
    """Rows in memory, ready to give kernel values both quickly and exactly, to several solves at once."""

    norms: Array  # larger for a row whose kernel values round worse

    @abstractmethod
    def gram(self, exact: bool, threads: int, cache_bytes: float = 0) -> Gram: ...

    @abstractmethod
    def exact_product(self, columns: Array, weights: Array, threads: int, solved_in: Any) -> Product:
        """For the audit of a gradient that was computed in the precision `solved_in`."""

    @abstractmethod
    def rounding_scale(self, norms: Array | float) -> Array | float:
        """As `KernelForm.rounding_scale`."""

    @abstractmethod
    def radius(self, norm: float) -> float:
        """As `KernelForm.radius`."""

    def exactly_skipped(self, weights: Array) -> float:
        """A bound on what an exact product with these weights skips."""
        return 0.0


def source_of(
    kernel: Kernel, X: Matrix, allowed_error: float, threads: int = 1, solved_rows: int = 0, device: str = "cpu"
) -> GramSource:
    """`solved_rows` is the size of the largest problem. Only for a large one do products skip what is negligible."""
    if kernel == PRECOMPUTED:
        return MatrixSource(X)
    return RowSource(kernel, X, allowed_error, threads, solved_rows, device)


class RowSource(GramSource):
    def __init__(
        self, kernel: Kernel, X: Matrix, allowed_error: float, threads: int, solved_rows: int = 0, device: str = "cpu"
    ) -> None:
        form = form_of(kernel, X, solved_rows, device=device)
        self.X, self.norms = X, stack(run_each(form.norms, _pieces(X, threads), threads))
        largest = self.norms.max()
        self.exact = form.exact(largest)
        fast = fast_form(form, sample_rows(X), largest, allowed_error) if allowed_error else self.exact
        self.fast, self._fast_rows = in_bytes(fast, X, threads) or (fast, _prepared(fast, X, threads))
        self._placed = Placed.of(self._fast_rows) if isinstance(form, NarrowForm) else None

    @cached_property
    def _exact_rows(self) -> Rows:
        return self._fast_rows if self.fast.dtype is np.float64 else self.exact.rows(self.X)

    def gram(self, exact: bool, threads: int, cache_bytes: float = 0) -> Gram:
        rows = self._exact_rows if exact else self._fast_rows
        return gram_within(self.exact if exact else self.fast, rows, threads, cache_bytes, self._placed)

    def exact_product(self, columns: Array, weights: Array, threads: int, solved_in: Any) -> Product:
        prepared = _prepared(self.exact, self.X[columns], threads)
        fast = self.fast if solved_in is self.fast.dtype else self.exact
        return AuditProduct(fast, self.exact, self.X.__getitem__, prepared, weights, threads)

    def rounding_scale(self, norms: Array | float) -> Array | float:
        scale: Array | float = self.exact.rounding_scale(norms)
        return scale

    def radius(self, norm: float) -> float:
        return self.exact.radius(norm)

    def exactly_skipped(self, weights: Array) -> float:
        return most_skipped(self.exact, weights)


class MatrixSource(GramSource):
    def __init__(self, matrix: Array) -> None:
        self.matrix, self.norms = np.ascontiguousarray(matrix, np.float64), np.abs(np.diag(matrix), dtype=np.float64)

    def gram(self, exact: bool, threads: int, cache_bytes: float = 0) -> Gram:
        return MatrixGram(self.matrix)

    def exact_product(self, columns: Array, weights: Array, threads: int, solved_in: Any) -> Product:
        return lambda rows: self.gram(True, threads).product(rows, columns, weights)

    def rounding_scale(self, norms: Array | float) -> Array | float:
        return norms

    def radius(self, norm: float) -> float:
        return float(np.sqrt(norm))
