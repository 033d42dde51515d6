"""Rows as a binned fit reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array, to_dense

LARGEST = float(np.finfo(np.float32).max)


class Rows(NamedTuple):
    X: Array  # float32
    targets: Array  # of a regression, or else the class numbers
    weights: Array  # above zero

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: Array) -> "Rows":
        return Rows(*(array[places] for array in self))


def rows_of(partition: Partition, weighting: Weighting) -> Rows:
    """Those that have a weight."""
    weights = weighting.of(partition)
    kept = np.flatnonzero(weights > 0)
    with np.errstate(over="ignore"):
        X = to_dense(partition.features(kept)).astype(np.float32, order="C")
    targets = partition.codes if len(weighting.classes) > 1 else partition.targets
    assert targets is not None
    return Rows(X.clip(-LARGEST, LARGEST, out=X), targets[kept].astype(np.float64), weights[kept].astype(np.float64))
