"""The cascade's whole state: every variable that is not zero, by its key."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svm_core.partitions.partition import span_of
from svm_core.stored.matrices import Array


class Coefficients(NamedTuple):
    keys: Array  # sorted
    values: Array

    @classmethod
    def none(cls) -> "Coefficients":
        return cls(np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def latest(cls, history: Sequence["Coefficients"]) -> "Coefficients":
        """Each key's last value, without the zeros."""
        keys, values = map(np.concatenate, zip(cls.none(), *history, strict=True))
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], values[order]
        kept = (np.diff(keys, append=-1) != 0) & (values != 0)
        return cls(keys[kept], values[kept])

    @classmethod
    def total(cls, changes: Sequence["Coefficients"]) -> "Coefficients":
        """Each key's sum, without the zeros."""
        keys, values = map(np.concatenate, zip(cls.none(), *changes, strict=True))
        keys, where = np.unique(keys, return_inverse=True)
        values = np.bincount(where, values, len(keys)).astype(np.float64)
        return cls(keys[values != 0], values[values != 0])

    def within(self, partition: int) -> "Coefficients":
        span = span_of(partition, self.keys)
        return Coefficients(self.keys[span], self.values[span])
