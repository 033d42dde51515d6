"""Groups of partitions, whose rows meet in one place for a sweep or an audit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from svm_core.binned.drawing import Drawn
from svm_core.binned.rows import Rows, rows_of
from svm_core.binned.survey import Survey
from svm_core.partitions.interface import Gathering, Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.stored.matrices import Array

GROUP_ROWS = 1 << 18  # a sweep over so many takes far longer than sending it the weights
GROUP_BYTES = 64 << 20  # of features
FEWEST_PARTITIONS = 4  # in a group, whatever their size, or they would not mix


class Groups:
    """A group is an array of partition numbers."""

    def __init__(self, partitions: Partitions, weighting: Weighting, survey: Survey, drawn: Drawn) -> None:
        self.partitions, self._starts, self._used = partitions, survey.starts, np.flatnonzero(survey.counts)
        self._select = partial(_clipped_rows, weighting, drawn.low, drawn.high)
        most_rows = min(GROUP_ROWS, GROUP_BYTES // (4 * max(1, len(drawn.low))))
        self.count = max(1, min(int(-(-self._starts[-1] // most_rows)), len(self._used) // FEWEST_PARTITIONS))
        self._all_rows: Rows | None = None
        if self.count == 1:  # they need to be fetched only once
            self._all_rows = Rows.join(partitions.map(self._select, each=dict.fromkeys(self._used.tolist())))

    def deal(self, rng: np.random.Generator | None = None) -> list[Array]:
        """At random, or else in order."""
        order = self._used if rng is None else rng.permutation(self._used)
        return [np.sort(group) for group in np.array_split(order, self.count)]

    def places(self, group: Array) -> Array:
        """Of its rows among all the rows."""
        return np.concatenate([np.arange(self._starts[index], self._starts[index + 1]) for index in group])

    def run(self, jobs: Sequence[tuple[Array, Callable[[Rows], Any]]]) -> list[Any]:
        """Each function's result on the rows of its group."""
        if self._all_rows is not None:
            return [function(self._all_rows) for _, function in jobs]
        return self.partitions.gather(
            [Gathering(self._select, dict.fromkeys(group.tolist()), partial(_on_joined, work)) for group, work in jobs]
        )


def _clipped_rows(weighting: Weighting, low: Array, high: Array, partition: Partition, _: None) -> Rows:
    rows = rows_of(partition, weighting)
    rows.X.clip(low, high, out=rows.X)
    return rows


def _on_joined(function: Callable[[Rows], Any], pieces: list[Rows], threads: int) -> Any:
    return function(Rows.join(pieces))
