"""One block of training rows."""

from collections.abc import Callable, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from svm_core.jit import compiled, read_only
from svm_core.stored.matrices import Array, Matrix, is_sparse
from svm_core.stored.scaling import Scaling

Value = TypeVar("Value")
FOLDS = 5


@dataclass
class Partition:
    """Rows that never change, and a cache for what a solver works out from them. Both may lie on disk.

    `arrays` holds the rows under the names of the properties below, with one entry for each row.
    """

    index: int
    arrays: Mapping[str, Any]
    scaling: Scaling | None = None
    cache: MutableMapping[str, Any] = field(default_factory=dict)  # its users must be able to rebuild all of it

    @property
    def X(self) -> Matrix:
        """Unscaled, in any exact dtype. A model is fitted on `features`."""
        return self.arrays["X"]

    @property
    def codes(self) -> Array:
        """Class numbers, all 0 where there are no classes."""
        return np.asarray(self.arrays["codes"])

    @property
    def row_ids(self) -> Array:
        """Each row's number in the input."""
        return np.asarray(self.arrays["row_ids"])

    @property
    def weights(self) -> Array | None:
        return self.arrays.get("weights")

    @property
    def targets(self) -> Array | None:
        """Of a regression."""
        return self.arrays.get("targets")

    @property
    def ids(self) -> Any | None:
        """A table of the user's own id columns."""
        return self.arrays.get("ids")

    @property
    def groups(self) -> Array | None:
        """Equal for rows that stay together in a fold."""
        return self.arrays.get("groups")

    @property
    def periods(self) -> Array | None:
        """The fold that tests each row, counting back in time."""
        return self.arrays.get("periods")

    @property
    def in_memory(self) -> bool:
        return isinstance(self.cache, dict)

    @property
    def width(self) -> int:
        return int(self.X.shape[1])

    def __len__(self) -> int:
        return len(self.codes)

    def features(self, positions: Array | slice | None = None) -> Matrix:
        X = self.X
        if positions is not None and not _all_in_order(positions, X.shape[0]):
            X = X[positions]
        if self.scaling is None or is_sparse(X):
            return self.scaling.apply(X) if self.scaling else X
        out = np.empty(X.shape)
        _scale(read_only(X), read_only(self.scaling.shift), read_only(self.scaling.factor), out)
        return out

    def remember(self, name: str, token: object, build: Callable[[], Value]) -> Value:
        """`build()`, kept for as long as the token stays the same. On disk, nothing is kept."""
        if not self.in_memory:
            return build()
        if name not in self.cache or self.cache[name][0] != token:
            self.cache[name] = (token, build())
        value: Value = self.cache[name][1]
        return value

    def folds(self, seed: int) -> Array:
        """Each row's fold. Rows are dealt class by class, in an order that their values alone decide."""
        if f"folds{seed}" not in self.cache:
            X = self.features()
            projection = X @ np.random.default_rng(seed).normal(size=X.shape[1])
            folds = np.empty(len(self), np.int8)
            folds[np.lexsort((projection, self.codes))] = (np.arange(len(self)) + self.index) % FOLDS
            self.cache[f"folds{seed}"] = folds
        return np.asarray(self.cache[f"folds{seed}"])


@dataclass(frozen=True)
class Weighting:
    """What each row counts for in one fit: its own weight times its class's, or nothing if it is held out."""

    classes: Array
    held_out: int | None = None
    seed: int = 0
    grouped: bool = False  # the rows of a group share a fold

    def of(self, partition: Partition) -> Array:
        own = partition.weights
        weights = self.classes[partition.codes] * (1.0 if own is None else own)
        if self.held_out is not None:
            folds = self._folds(partition)
            later = folds < self.held_out if partition.periods is not None else False
            weights[(folds == self.held_out) | later] = 0
        return np.asarray(weights)

    def unseen(self, partition: Partition) -> Array:
        """The rows that this fold tests."""
        return np.asarray(self._folds(partition) == self.held_out)

    def _folds(self, partition: Partition) -> Array:
        if partition.periods is not None:
            return partition.periods
        if self.grouped and partition.groups is not None:
            return partition.groups % FOLDS
        return partition.folds(self.seed)

    def class_totals(self, partition: Partition) -> Array:
        return np.bincount(partition.codes, self.of(partition), len(self.classes))


def _all_in_order(positions: Array | slice, count: int) -> bool:
    return not isinstance(positions, slice) and len(positions) == count and bool((positions[1:] > positions[:-1]).all())


@compiled
def _scale(X: Array, shift: Array, factor: Array, out: Array) -> None:
    """`Scaling.apply` in one pass, which a partition on disk pays each time it is read."""
    for i in range(X.shape[0]):
        for k in range(X.shape[1]):
            out[i, k] = (X[i, k] - shift[k]) * factor[k]


# A row's key is its partition's index and its position there, in one sortable integer.
def keys_of(partition: int, positions: Array) -> Array:
    return (partition << 32) + positions.astype(np.int64)


def partitions_of(keys: Array) -> Array:
    return keys >> 32


def positions_of(keys: Array) -> Array:
    return keys & 0xFFFFFFFF


def span_of(partition: int, keys: Array) -> slice:
    """The part of sorted keys that lies in one partition."""
    return slice(*np.searchsorted(keys, [partition << 32, (partition + 1) << 32]))


def by_partition(keys: Array) -> dict[int, Array]:
    """The positions that sorted keys name in each partition."""
    owners = partitions_of(keys)
    return {
        int(index): positions_of(keys[span_of(int(index), keys)]) for index in owners[np.diff(owners, prepend=-1) > 0]
    }
