"""How one kernel is evaluated on one data set: the centre, dense or sparse form, the precision and the device."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from svm_core.errors import KernelOverflowError
from svm_core.jit import compiled, compiled_sums, read_only
from svm_core.kernels import tiles
from svm_core.kernels.groups import worth_grouping
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import item
from svm_core.kernels.tiles import Formula
from svm_core.stored.kernel import EXPANSION_LIMIT, Kernel
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense

# A sparse term costs about three dense ones, because it cannot reuse a loaded register.
SPARSE_BELOW = 0.3
# A dense overlap takes two operations, so a sparse one costs under two of those, while the panel stays in the cache.
SPARSE_OVERLAPS_BELOW, MOST_CACHED_FEATURES = 0.55, 200
_LOG2_E = 1 / np.log(2)
_FUNCTIONS = {"linear": tiles.IDENTITY, "poly": tiles.POWER, "sigmoid": tiles.TANH}
_NO_FEATURES, _NO_STARTS = np.zeros(0, np.int32), np.zeros(0, np.int64)


def gpu_covers(kernel: Kernel, sparse: bool) -> bool:
    """Whether a GPU can compute these kernel values. `sparse` is whether the rows are stored as a sparse matrix."""
    return kernel.radial and not sparse


@dataclass(frozen=True)
class KernelForm:
    kernel: Kernel
    centre: Array | None  # subtracted from dense rows
    sparse: bool
    dtype: Any = np.float64
    grouped: bool = False  # sparse, with columns taken in groups
    direct: bool = False  # a radial kernel from differences, where the faster expansion would cancel
    device: str = "cpu"  # or "cuda", for a dense form of a radial kernel

    @classmethod
    def of(cls, kernel: Kernel, sample: Matrix, centred: bool = False, device: str = "cpu") -> "KernelForm":
        """Choose the form from a sample of the rows.

        A radial kernel is always centred, which leaves it unchanged. `centred` asks the same of another.
        `device` is a wish: the form has it only if that device can compute this kernel on these rows.
        """
        device = device if gpu_covers(kernel, is_sparse(sample)) else "cpu"
        overlaps = kernel.name == "laplacian" and sample.shape[1] <= MOST_CACHED_FEATURES
        sparse_below = SPARSE_OVERLAPS_BELOW if overlaps else SPARSE_BELOW
        if is_sparse(sample):
            sparse = sample.nnz < sparse_below * np.prod(sample.shape, dtype=float)
            return cls(kernel, None, bool(sparse), grouped=worth_grouping(sample))
        # The median, unlike the mean, turns a column's dominant value into zeros, even after scaling.
        centre = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64) if kernel.radial or centred else None
        if device != "cpu":  # it computes the zeros of an image faster than the CPU skips them
            return cls(kernel, centre, False, device=device)
        pattern = sample != (0 if centre is None else centre)
        sparse = bool(pattern.mean() < sparse_below)
        if centre is not None and not (kernel.radial or sparse) and (np.abs(centre) <= np.ptp(sample, axis=0)).all():
            centre = None  # near enough already, and the rows can then be used as they are
        return cls(kernel, centre, sparse, grouped=worth_grouping(pattern))

    @property
    def formula(self) -> Formula:
        if self.kernel.name == "laplacian":
            return Formula(tiles.ABSOLUTE_DISTANCE if self.direct else tiles.OVERLAP, tiles.EXP2, 0)
        measure = tiles.SQUARED_DISTANCE if self.direct else tiles.DOT
        return Formula(measure, _FUNCTIONS.get(self.kernel.name, tiles.EXP2), self.kernel.degree)

    @property
    def scale(self) -> float:
        """The factor on the rows that leaves the tiles no multiplication by gamma."""
        name, gamma = self.kernel.name, self.kernel.gamma
        if name == "laplacian":
            return float(gamma * _LOG2_E * (1 if self.direct else 2))
        if name == "rbf":
            return float(np.sqrt(gamma * _LOG2_E * (1 if self.direct else 2)))
        return 1.0 if name == "linear" else float(np.sqrt(gamma))

    def norms(self, X: Matrix) -> Array:
        """Each row's distance from the centre: L1 for the Laplacian kernel, else squared L2."""
        absolute = self.kernel.name == "laplacian"
        out = np.empty(X.shape[0])
        if is_sparse(X) and self.centre is not None:
            X = to_dense(X)
        if is_sparse(X):
            _sparse_norms(read_only(X.data, np.float64), read_only(X.indptr, np.int64), absolute, out)
        else:
            _dense_norms(_floats(X), self._centre(X), absolute, out)
        return out

    def largest_value(self, norm: Any) -> Any:
        """A bound on |K| between rows of at most this norm."""
        kernel = self.kernel
        if kernel.name == "poly":
            with np.errstate(over="ignore"):
                return np.power(kernel.gamma * norm + abs(kernel.coef0), kernel.degree)
        return norm if kernel.name == "linear" else 1.0

    def rounding_scale(self, norm: Any) -> Any:
        """The size of the terms whose rounding ends up in a kernel value. Norms that cancel count in full."""
        cancels = self.kernel.radial and (self.sparse or not self.direct)
        return 1 + self.kernel.gamma * norm if cancels else self.largest_value(norm)

    def radius(self, norm: float) -> float:
        """About how far rows of at most this norm extend in the kernel's feature space."""
        if self.kernel.radial:
            return float(np.sqrt(min(1.0, 2 * self.kernel.gamma * norm)))
        return float(np.sqrt(self.largest_value(norm)))

    def exact(self, norm: float) -> "KernelForm":
        """The float64 form for rows of at most this norm."""
        if not (norm < 1e300 and self.largest_value(norm) < 1e300):
            degree = f" of degree {self.kernel.degree}" if self.kernel.name == "poly" else ""
            raise KernelOverflowError(
                f"the {self.kernel.name} kernel{degree} overflows float64 on these rows: "
                f"scale the features, or lower gamma{' or the degree' if degree else ''}"
            )
        cancels = self.kernel.radial and self.kernel.gamma * norm > EXPANSION_LIMIT
        if cancels and (self.centre is not None or not self.sparse):
            return replace(self, dtype=np.float64, direct=True, sparse=False)
        return replace(self, dtype=np.float64, direct=False)

    def fastest(self, norm: float, allowed_error: float) -> "KernelForm":
        """The quickest form whose kernel values are within about `allowed_error` of the true ones."""
        exact, kernel = self.exact(norm), self.kernel
        unit, size = float(np.finfo(np.float32).epsneg), kernel.gamma * norm
        if kernel.name in ("poly", "linear"):
            largest = self.largest_value(norm)
            error = unit * largest * (kernel.degree if kernel.name == "poly" else 1)
            return replace(exact, dtype=np.float32) if error <= allowed_error and 1e-9 < largest < 1e9 else exact
        if unit * (1 + size + abs(kernel.coef0)) <= allowed_error:
            return replace(exact, dtype=np.float32)
        if kernel.name == "rbf" and not exact.sparse and unit * (1 + np.sqrt(size)) <= allowed_error:
            return replace(exact, dtype=np.float32, direct=True)
        return exact

    def rows(self, X: Matrix) -> Rows:
        """Centre, scale and round rows for the tiles."""
        count, width = X.shape
        if is_sparse(X) and (not self.sparse or (self.centre is not None and self.centre.any())):
            X = to_dense(X)
        features, starts = _NO_FEATURES, _NO_STARTS
        if is_sparse(X):
            values = (X.data.astype(np.float64) * self.scale).astype(self.dtype, copy=False)
            features, starts = X.indices.astype(np.int32), X.indptr.astype(np.int64)
        elif self.sparse:
            X, centre, starts = _floats(X), self._centre(X), np.zeros(count + 1, np.int64)
            _count_nonzeros(X, centre, starts)
            values, features = np.empty(starts[-1] + 1, self.dtype), np.empty(starts[-1] + 1, np.int32)
            _compress(X, centre, self.scale, values, features)
            values, features = values[:-1], features[:-1]
        elif self.centre is None and self.scale == 1 and X.dtype == self.dtype:
            values = np.require(X, requirements=["C", "A", "W"]).ravel()
        else:
            values = np.empty(count * width, self.dtype)
            _rescale(_floats(X), self._centre(X), self.scale, values)
        if self.sparse and self.kernel.name == "laplacian":
            _split_signs(values, features, width)
            width *= 2
        return Rows(values, features, starts, self._offsets(values, starts, count, width), width)

    def converted(self, rows: Rows, source: "KernelForm") -> Rows:
        """Dense rows that `source` has prepared, in this form. The two have one kernel and one centre."""
        values = (rows.values * (self.scale / source.scale if source.scale else 1.0)).astype(self.dtype)
        return rows._replace(values=values, offsets=self._offsets(values, rows.starts, len(rows.offsets), rows.width))

    def _offsets(self, values: Array, starts: Array, count: int, width: int) -> Array:
        name = self.kernel.name
        if not self.kernel.radial:
            return np.full(count, 0 if name == "linear" else self.kernel.coef0 / 2, self.dtype)
        norms = np.zeros(count)
        if self.direct:
            return norms.astype(self.dtype)
        if self.sparse:
            _sparse_norms(read_only(values), read_only(starts), name == "laplacian", norms)
        elif name == "laplacian":
            norms = np.einsum("ij->i", values.reshape(count, width), dtype=np.float64)
        else:
            _dense_norms(read_only(values.reshape(count, width)), read_only(np.zeros(width)), False, norms)
        return (-norms / 2).astype(self.dtype, copy=False)

    def _centre(self, X: Matrix) -> Array:
        return read_only(np.zeros(X.shape[1]) if self.centre is None else self.centre)


def _floats(X: Array) -> Array:
    return read_only(X, X.dtype if X.dtype == np.float32 else np.float64)


@compiled_sums
def _dense_norms(X: Array, centre: Array, absolute: bool, out: Array) -> None:
    for i in range(X.shape[0]):
        total = 0.0
        for k in range(X.shape[1]):
            value = X[i, k] - centre[k]
            total += abs(value) if absolute else value * value
        out[i] = total


@compiled_sums
def _sparse_norms(values: Array, starts: Array, absolute: bool, out: Array) -> None:
    for i in range(len(out)):
        total = 0.0
        for entry in range(starts[i], starts[i + 1]):
            value = np.float64(item(values, entry))
            total += abs(value) if absolute else value * value
        out[i] = total


@compiled
def _rescale(X: Array, centre: Array, scale: float, values: Array) -> None:
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            values[np.uint64(i * X.shape[1] + k)] = (X[i, k] - centre[k]) * scale


@compiled
def _split_signs(values: Array, features: Array, width: int) -> None:
    """Move the size of each negative value to a second feature, `width` further on.

    L1 distances stay as they are, and min(x, 0) is then zero, so that an overlap needs only the non-zeros.
    """
    for entry in range(len(values)):
        features[entry] += width * (values[entry] < 0)
        values[entry] = abs(values[entry])


@compiled
def _count_nonzeros(X: Array, centre: Array, starts: Array) -> None:
    for i in range(X.shape[0]):
        count = 0
        for k in range(X.shape[1]):
            count += X[i, k] != centre[k]
        starts[i + 1] = starts[i] + count


@compiled
def _compress(X: Array, centre: Array, scale: float, values: Array, features: Array) -> None:
    """Branch-free: every element is written, and a zero is overwritten. The outputs have one spare place."""
    entry = np.uint64(0)
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            values[entry], features[entry] = (X[i, k] - centre[k]) * scale, k
            entry += np.uint64(X[i, k] != centre[k])
