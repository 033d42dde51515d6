"""What the preprocessing needs to know of each column, in summaries that add up across chunks."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from svm_core.jit import compiled, read_only
from svm_core.stored.columns import Categories
from svm_core.stored.matrices import Array, Matrix, is_sparse

MOST_TRACKED = 20_000  # distinct values of a category; beyond that only the commonest are counted
# How far rounding may move a value, as a share of it. float64 has digits to spare, so a long sum's errors fit too.
DOUBLE_ROUNDING = 256 * float(np.finfo(np.float64).eps)
SINGLE_ROUNDING = 4 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Moments:
    """For each feature of a column, over its non-null values."""

    count: Array
    mean: Array
    squares: Array  # of the differences from the mean
    least: Array
    most: Array
    entries: int  # that are not zero
    sparse: bool
    doubles: Array | None = None  # of dense rows: see `_range_of_doubles`

    @property
    def varies(self) -> Array:
        """Whether each feature's values differ by more than rounding."""
        return _varies(self.least, self.most, self.doubles)

    @classmethod
    def of(cls, X: Matrix) -> "Moments":
        sums = np.zeros((5, X.shape[1]))
        sums[3], sums[4] = np.inf, -np.inf
        count, mean, squares, least, most = sums
        if is_sparse(X):
            stored = np.bincount(X.indices, minlength=X.shape[1])
            _sparse_moments(read_only(X.data, np.float64), read_only(X.indices, np.int64), sums)
            zeros, nothing = X.shape[0] - stored, np.zeros(X.shape[1])
            limit = np.where(zeros > 0, 0, np.inf)
            return cls(count, mean, squares, least, most, X.nnz, True) + cls(
                zeros, nothing, nothing, limit, -limit, 0, True
            )
        _dense_moments(read_only(X), sums)
        doubles = _range_of_doubles(X, least, most)
        return cls(count, mean, squares, least, most, int(np.count_nonzero(X)), False, doubles)

    def __add__(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque's update, which does not cancel when the mean is large."""
        count, difference = self.count + other.count, other.mean - self.mean
        share = other.count / np.maximum(count, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.squares + other.squares + difference * self.count * share * difference
        least, most = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        doubles = None
        if self.doubles is not None and other.doubles is not None:
            lower, upper = np.minimum(self.doubles[0], other.doubles[0]), np.maximum(self.doubles[1], other.doubles[1])
            doubles = np.array([lower, upper])
        return Moments(
            count,
            self.mean + difference * share,
            squares,
            least,
            most,
            self.entries + other.entries,
            self.sparse or other.sparse,
            doubles,
        )


@dataclass(frozen=True)
class Counts:
    values: Counter[str]
    rows: int  # not null
    repeats: int  # rows whose value had been seen before, as far as is known
    letters: int

    @classmethod
    def of(cls, column: Categories) -> "Counts":
        counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.names))
        values = Counter({name: count for name, count in zip(column.names, counts.tolist(), strict=True) if count})
        rows = values.total()
        return cls(
            _commonest(values), rows, rows - len(values), sum(len(name) * count for name, count in values.items())
        )

    def __add__(self, other: "Counts") -> "Counts":
        repeats = self.repeats + other.repeats + len(self.values.keys() & other.values.keys())
        return Counts(
            _commonest(self.values + other.values), self.rows + other.rows, repeats, self.letters + other.letters
        )


def _commonest(values: Counter[str]) -> Counter[str]:
    return values if len(values) <= MOST_TRACKED else Counter(dict(values.most_common(MOST_TRACKED)))


@compiled
def _dense_moments(X: Array, sums: Array) -> None:
    """Two passes: the mean, then the squares about it. One column at a time is summed in registers."""
    if X.shape[1] == 1:
        count, total, squares, least, most = 0, 0.0, 0.0, np.inf, -np.inf
        for i in range(len(X)):
            value = X[i, 0]
            if not np.isnan(value):
                count, total, least, most = count + 1, total + value, min(least, value), max(most, value)
        mean = total / max(count, 1)
        for i in range(len(X)):
            squares += 0.0 if np.isnan(X[i, 0]) else (X[i, 0] - mean) ** 2
        sums[0, 0], sums[1, 0], sums[2, 0], sums[3, 0], sums[4, 0] = count, mean, squares, least, most
        return
    for i in range(len(X)):
        for k in range(X.shape[1]):
            known, value = not np.isnan(X[i, k]), X[i, k]
            sums[0, k] += known
            sums[1, k] += value if known else 0.0
            sums[3, k] = value if value < sums[3, k] else sums[3, k]
            sums[4, k] = value if value > sums[4, k] else sums[4, k]
    for k in range(X.shape[1]):
        sums[1, k] /= max(sums[0, k], 1.0)
    for i in range(len(X)):
        for k in range(X.shape[1]):
            sums[2, k] += 0.0 if np.isnan(X[i, k]) else (X[i, k] - sums[1, k]) ** 2


@compiled
def _sparse_moments(values: Array, features: Array, sums: Array) -> None:
    """Welford's update, over the stored values."""
    for entry in range(len(values)):
        value, k = values[entry], features[entry]
        if not np.isnan(value):
            difference = value - sums[1, k]
            sums[0, k] += 1
            sums[1, k] += difference / sums[0, k]
            sums[2, k] += difference * (value - sums[1, k])
            sums[3, k], sums[4, k] = min(sums[3, k], value), max(sums[4, k], value)


def _varies(least: Array, most: Array, doubles: Array | None) -> Array:
    """For each feature, whether its values differ by more than rounding. `doubles` is its `_range_of_doubles`.

    Scaling would blow a constant's rounding up to the size of a real feature.
    """
    rounded = _close(least, most, DOUBLE_ROUNDING)
    if doubles is not None:
        # Epoch times and coordinates can lie as close as float32's rounding, but then they need float64's digits.
        one_double_at_most = (doubles[0] > doubles[1]) | _close(doubles[0], doubles[1], DOUBLE_ROUNDING)
        rounded |= _close(least, most, SINGLE_ROUNDING) & one_double_at_most
    return np.asarray((most > least) & ~rounded)


def _range_of_doubles(X: Array, least: Array, most: Array) -> Array:
    """(2, features): the least and the most of the values that cannot have come from a float32, or inf and -inf.

    Only features that lie within float32's rounding are looked at, because the others vary anyway.
    """
    found = np.full((2, len(least)), [[np.inf], [-np.inf]])
    close = _close(least, most, SINGLE_ROUNDING)
    if X.dtype == np.float64 and close.any():
        values = X[:, close] if (most > least)[close].any() else least[None, close]
        distinct, places = np.unique(values, return_inverse=True)
        doubles = np.where(_is_single(distinct)[places], np.nan, values)
        found[:, close] = np.fmin.reduce(doubles, initial=np.inf), np.fmax.reduce(doubles, initial=-np.inf)
    return found


def _close(least: Array, most: Array, share: float) -> Array:
    """Whether each range is within this share of its values. A step of 1 always counts, as between two long ids."""
    with np.errstate(over="ignore", invalid="ignore"):  # an infinite value is refused later
        span = most - least
    return np.asarray((span >= 0) & (span < 1) & (span <= share * np.abs(most)))


def _is_single(values: Array) -> Array:
    """Whether each value is a float32, either exactly or as a CSV file prints it."""
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    return np.asarray((singles == values) | (singles.astype(str).astype(np.float64) == values))
