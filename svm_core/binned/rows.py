"""Rows as a binned fit reads them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled, read_only
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array, to_dense

CHUNK_VALUES = 1 << 16  # are scaled at a time, so that their float64 copy stays in the cache


class Rows(NamedTuple):
    X: Array  # float32
    targets: Array  # of a regression, or else the class numbers
    weights: Array  # above zero

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, places: Array) -> "Rows":
        return Rows(*(array[places] for array in self))


def rows_of(
    weighting: Weighting, low: Array, high: Array, partition: Partition, spans: Sequence[slice] = (slice(None),)
) -> Rows:
    """Spans of the rows that have a weight, with each feature clipped to low..high."""
    weights = weighting.of(partition)
    weighted = np.flatnonzero(weights > 0)
    kept = np.concatenate([weighted[span] for span in spans])
    X, height = np.empty((len(kept), len(low)), np.float32), max(256, CHUNK_VALUES // max(1, len(low)))
    for top in range(0, len(kept), height):
        chunk = kept[top : top + height]
        is_unbroken = chunk[-1] - chunk[0] == len(chunk) - 1
        features = to_dense(partition.features(slice(chunk[0], chunk[-1] + 1) if is_unbroken else chunk))
        _clip(read_only(features, np.float64), read_only(low), read_only(high), X[top:])
    targets = partition.codes if len(weighting.classes) > 1 else partition.targets
    assert targets is not None
    return Rows(X, targets[kept].astype(np.float64), weights[kept].astype(np.float64))


@compiled
def _clip(X: Array, low: Array, high: Array, out: Array) -> None:
    for row in range(X.shape[0]):
        for feature in range(X.shape[1]):
            out[row, feature] = min(max(np.float32(X[row, feature]), low[feature]), high[feature])
