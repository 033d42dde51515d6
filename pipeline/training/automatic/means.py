"""The target's mean at each value of a column, which gives many categories an order and finds spikes in a number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.data.chunks import Batch, Chunk
from pipeline.prepare.examples import Examples
from pipeline.prepare.gauges import MEAN_FOLDS
from pipeline.prepare.labels import read_weights
from pipeline.prepare.sampling import select
from pipeline.prepare.targets import Target
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array
from svm_core.stored.rulers import Ruler, nearest

CLEAR_ERRORS, LASTING_ERRORS = 4.0, 3.0


class Cells(Protocol):
    """Groups of rows that get a mean each."""

    @property
    def spec(self) -> Input:
        """The column among whose features the means lie."""

    @property
    def steps(self) -> Array:
        """For each cell, the group within which it is compared with others."""

    def of(self, columns: Mapping[str, Column]) -> Array:
        """Each row's cell."""

    def means(self, sums: Array) -> tuple[Array, float]:
        """As `shrunk_means`."""

    def ruler(self, means: Array, stand_ins: Mapping[str, int]) -> Ruler:
        """`stand_ins` has the place of the category that a column's null counts as, if any."""


@dataclass(frozen=True)
class ValueCells:
    """The values of a column that get a mean each. The last cell is that of the nulls."""

    spec: Input
    values: Array  # rising readings. Any other counts as the nearest
    steps: Array

    def of(self, columns: Mapping[str, Column]) -> Array:
        return nearest(self.values, self.spec.readings(columns[self.spec.name])[:, 0])

    def ruler(self, means: Array, stand_ins: Mapping[str, int]) -> Ruler:
        return Ruler(0, self.values, means[:-1], float(means[stand_ins.get(self.spec.name, -1)]))

    def means(self, sums: Array) -> tuple[Array, float]:
        return shrunk_means(sums, self.steps)


class Means(NamedTuple):
    overall: Array  # for each cell
    by_fold: list[Array]  # without that fold's rows


def sums_of(
    cells: Sequence[Cells], columns: Mapping[str, Column], signals: Array, weights: Array | None, groups: Array
) -> list[Array]:
    """For each column (sums, folds, cells): the weights, then the weighted signals, then their squares."""
    terms = np.column_stack([np.ones(len(signals)), signals, signals**2]).T * (1.0 if weights is None else weights)
    folds, found = (groups % MEAN_FOLDS).astype(int), []
    for each in cells:
        places, size = folds * len(each.steps) + each.of(columns), MEAN_FOLDS * len(each.steps)
        found.append(np.array([np.bincount(places, term, size).reshape(MEAN_FOLDS, -1) for term in terms]))
    return found


def sums_in_chunk(chunk: Chunk, examples: Examples, cells: Sequence[Cells], target: Target) -> list[Array]:
    def of_batch(batch: Batch) -> list[Array]:
        rows, truth, columns = examples.choose(batch)
        weights = read_weights(batch.table, examples.roles.weight, rows) if examples.roles.weight else None
        groups = examples.groups(batch, columns)[rows]
        return sums_of(cells, select(columns, rows), target.signals(truth), weights, groups)

    return [
        np.sum(parts, axis=0)
        for parts in zip(*(batch.apply(of_batch) for batch in examples.batches(chunk)), strict=True)
    ]


def clear_means(cells: Cells, sums: Array, rows: int, usable: Sequence[int]) -> list[Means]:
    """Those of each `usable` signal that differs between the cells of a step by clearly more than chance."""
    sums, found = sums * rows / sums[0].sum(), []  # so that the mean weight is one
    for at in usable:
        own = _of_signal(sums, at)
        whole = own.sum(axis=1)
        overall, errors = cells.means(whole)
        if errors > CLEAR_ERRORS:
            found.append(Means(overall, [cells.means(whole - own[:, k])[0] for k in range(MEAN_FOLDS)]))
    return found


def lasting_signals(earlier: Array, later: Array, steps: Array) -> list[int]:
    """Those whose earlier means predict the later rows. Both are sums over the cells, with a mean weight of one.

    The means must lower the later squared error, and the periods must agree in clearly more cells than by chance.
    Cells are the evidence, not rows, since all the rows of a cell share its passing luck.
    """
    found = []
    for at in range(len(earlier) // 2):
        first, second = _of_signal(earlier, at), _of_signal(later, at)
        before, after = (shrunk_means(each, steps)[0] - _step_means(each, steps) for each in (first, second))
        count, excess = second[0], second[1] - second[0] * _step_means(second, steps)
        agreement, gain = before * after, np.sum(2 * before * excess - count * before**2)
        if gain > 0 and agreement.sum() > LASTING_ERRORS * np.linalg.norm(agreement):
            found.append(at)
    return found


def _of_signal(sums: Array, at: int) -> Array:
    return sums[[0, 1 + at, 1 + len(sums) // 2 + at]]


def _step_means(sums: Array, steps: Array) -> Array:
    """For each cell. A step without rows has the mean of all."""
    count, total, _ = sums
    totals = np.bincount(steps, total) + total.sum() / max(count.sum(), 1) * 1e-6
    return np.asarray((totals / (np.bincount(steps, count) + 1e-6))[steps])


def shrunk_means(sums: Array, steps: Array) -> tuple[Array, float]:
    """Empirical Bayes means of the cells, and the F-test of their differences within steps, in standard errors."""
    count, total, squares = sums
    step_count, filled = np.bincount(steps, count), count > 1e-9
    prior = _step_means(sums, steps)
    excess, freedom = total - prior * count, filled.sum() - np.sum(step_count > 1e-9)
    if freedom < 1:
        return prior, 0.0
    within = (squares.sum() - np.sum(total[filled] ** 2 / count[filled])) / max(count.sum() - filled.sum(), 1)
    ratio = np.sum(excess[filled] ** 2 / count[filled]) / freedom / max(within, 1e-12)
    rows_of_doubt = max(count.sum() / filled.sum() / max(ratio - 1, 1e-6), 1)
    return prior + excess / (count + rows_of_doubt), float((ratio - 1) * np.sqrt(freedom / 2))


def halves_in_time(times: Array | None) -> Array | None:
    """0 for each earlier row and 1 for each later one, or None if the rows have no order in time."""
    if times is None or not np.ptp(times):
        return None
    middle = np.sort(times)[len(times) // 2]
    return np.where(times < middle if middle > times.min() else times == middle, 0, 1)
