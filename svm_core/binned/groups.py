"""Groups of rows from several partitions, which meet in one place for a sweep or an audit.

Coordinate descent that takes one partition after another stalls: the weights follow each partition's own noise in
turn, and what its rows have in common is never corrected. So the rows of a group are shuffled together, and the groups
are dealt anew for each epoch.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from svm_core.binned.drawing import Drawn
from svm_core.binned.rows import Rows, rows_of
from svm_core.binned.survey import Survey
from svm_core.partitions.interface import Gathering, Partitions
from svm_core.partitions.partition import Weighting
from svm_core.stored.matrices import Array

GROUP_ROWS = 1 << 19  # a sweep over so many takes far longer than sending it the weights
GROUP_BYTES = 64 << 20  # of features, and as much again of coefficients
PIECES = 16  # in a group, at least. An error that a piece's rows share shrinks about this many times in an epoch


class Piece(NamedTuple):
    partition: int
    span: slice  # of its rows that have a weight


Group = list[Piece]


class Groups:
    def __init__(
        self, partitions: Partitions, weighting: Weighting, survey: Survey, drawn: Drawn, outputs: int
    ) -> None:
        self.partitions, self._starts = partitions, survey.starts
        self._select = partial(rows_of, weighting, drawn.low, drawn.high)
        most_rows = min(GROUP_ROWS, GROUP_BYTES // (4 * max(len(drawn.low), outputs)))
        self._pieces = [
            Piece(index, slice(rows * at // parts, rows * (at + 1) // parts))
            for index, rows in enumerate(survey.counts.tolist())
            for parts in [-(-rows * PIECES // most_rows)]
            for at in range(parts)
        ]
        self.count = int(-(-self._starts[-1] // most_rows))
        self._all_rows: Rows | None = None
        if self.count == 1:  # they need to be fetched only once
            self._all_rows = Rows.join(partitions.map(self._select, each=_by_partition(self._pieces)))

    def deal(self, parallel_sweeps: int = 1, rng: np.random.Generator | None = None) -> list[list[Group]]:
        """Waves of `parallel_sweeps` groups each. The pieces are dealt at random, or else in order."""
        order = np.arange(len(self._pieces)) if rng is None else rng.permutation(len(self._pieces))
        hands = np.array_split(order, -(-self.count // parallel_sweeps) * parallel_sweeps)
        groups = [[self._pieces[at] for at in np.sort(hand)] for hand in hands]
        return [groups[first : first + parallel_sweeps] for first in range(0, len(groups), parallel_sweeps)]

    def take(self, values: Array, group: Group) -> Array:
        """The group's part of an array with an entry for each row."""
        return np.concatenate([values[self._starts[index] :][span] for index, span in group])

    def put(self, values: Array, group: Group, own: Array) -> None:
        for index, span in group:
            values[self._starts[index] :][span], own = np.split(own, [span.stop - span.start])

    def run(self, groups: Sequence[Group], functions: Sequence[Callable[[Rows], Any]]) -> list[Any]:
        """Each function's result on the rows of its group."""
        if self._all_rows is not None:
            return [function(self._all_rows) for function in functions]
        jobs = zip(groups, functions, strict=True)
        return self.partitions.gather(
            [Gathering(self._select, _by_partition(group), partial(_on_joined, function)) for group, function in jobs]
        )


def _by_partition(group: Group) -> dict[int, list[slice]]:
    spans = defaultdict(list)
    for index, span in group:
        spans[index].append(span)
    return dict(spans)


def _on_joined(function: Callable[[Rows], Any], pieces: list[Rows], threads: int) -> Any:
    return function(Rows.join(pieces))
