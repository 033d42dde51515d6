"""The columns of wide, sparse rows that hold any value. The others' weights stay zero, so a fit leaves them out."""

from dataclasses import dataclass

import numpy as np

from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_sparse


@dataclass(frozen=True)
class UsedColumns:
    width: int  # of the rows
    kept: Array | None = None  # sorted; None keeps all

    @classmethod
    def of(cls, partitions: Partitions, sample: Matrix) -> "UsedColumns":
        width = sample.shape[1]
        if not is_sparse(sample):
            return cls(width)
        kept = partitions.total(_used).columns
        return cls(width, kept) if 0 < len(kept) < width / 2 else cls(width)

    @property
    def count(self) -> int:
        return self.width if self.kept is None else len(self.kept)

    def features(self, partition: Partition) -> Matrix:
        X = partition.features()
        if self.kept is None:
            return X
        return to_sparse((X.data, np.searchsorted(self.kept, X.indices), X.indptr), (X.shape[0], len(self.kept)))

    def narrow(self, weights: Array) -> Array:
        """Of (outputs, features + 1), with the intercept last. A checkpoint may hold either width."""
        if self.kept is None or weights.shape[1] <= self.width:
            return weights
        return weights.take(np.append(self.kept, self.width), axis=1)

    def widen(self, weights: Array) -> Array:
        if self.kept is None:
            return weights
        whole = np.zeros((len(weights), self.width + 1))
        whole[:, np.append(self.kept, self.width)] = weights
        return whole


@dataclass(frozen=True)
class _Union:
    columns: Array

    def __add__(self, other: "_Union") -> "_Union":
        return _Union(np.union1d(self.columns, other.columns))


def _used(partition: Partition) -> _Union:
    X = partition.X
    return _Union(np.unique(X.indices) if is_sparse(X) else np.arange(X.shape[1]))
