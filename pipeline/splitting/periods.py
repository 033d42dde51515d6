"""Folds in time: each tests on one period, and trains on all the rows before it."""

from dataclasses import dataclass

import numpy as np

from pipeline.duplicates.seen import MOST_VALUES
from svm_core.stored.matrices import Array

FIRST_SHARE = 3 / 8  # of the rows, which every fold trains on


@dataclass(frozen=True)
class Occurrences:
    """When each row first and last occurs, for the rows of lowest hash. These add up."""

    hashes: Array  # sorted
    first: Array
    last: Array

    @classmethod
    def of(cls, hashes: Array, first: Array, last: Array) -> "Occurrences":
        if not len(hashes):
            return cls(hashes, first, last)
        order = np.argsort(hashes, kind="stable")
        distinct, starts = np.unique(hashes[order], return_index=True)
        first, last = np.minimum.reduceat(first[order], starts), np.maximum.reduceat(last[order], starts)
        return cls(distinct[:MOST_VALUES], first[:MOST_VALUES], last[:MOST_VALUES])

    def __add__(self, other: "Occurrences") -> "Occurrences":
        return Occurrences.of(*map(np.append, vars(self).values(), vars(other).values()))

    def repeated(self) -> "Occurrences":
        """Returns those of the rows that occur again later."""
        again = self.first != self.last
        return Occurrences(self.hashes[again], self.first[again], self.last[again])

    def first_of(self, hashes: Array, times: Array) -> Array:
        """Returns when each of these rows first occurred. One that is not recorded keeps its own time."""
        if not len(self.hashes):
            return times
        at = np.minimum(self.hashes.searchsorted(hashes), len(self.hashes) - 1)
        return np.where(self.hashes[at] == hashes, self.first[at], times)


@dataclass(frozen=True)
class Periods:
    """A row that occurs again counts in the period of its first occurrence, so that duplicates stay together."""

    cuts: Array  # rising. Fold 0 tests the rows after the last one
    repeated: Occurrences

    @classmethod
    def of(cls, occurrences: Occurrences, folds: int) -> "Periods | None":
        """Up to so many periods, with equal numbers of rows. None if all rows have one time."""
        times = np.sort(occurrences.first)
        earlier = times[times < times[-1]]
        if not len(earlier):
            return None
        places = np.linspace(FIRST_SHARE, 1, folds, endpoint=False) * len(times)
        cuts = np.unique(earlier.take(places.astype(int) - 1, mode="clip"))
        return cls(cuts, occurrences.repeated())

    def folds(self, hashes: Array, times: Array) -> Array:
        """The fold that tests each row. The oldest rows get a number beyond the last fold's."""
        before = self.cuts.searchsorted(self.repeated.first_of(hashes, times))
        return np.where(before > 0, len(self.cuts) - before, np.iinfo(np.int8).max).astype(np.int8)
