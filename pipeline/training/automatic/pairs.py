"""Pairs of columns that act as one category, as a month and a day do as a date.

A kernel learns how two columns work together in broad strokes. Cells that each go their own way need a mean.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pipeline.training.automatic.means import halves_in_time, shrunk_means
from pipeline.training.search.sample import Sample
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Category, Input, Number
from svm_core.stored.matrices import Array
from svm_core.stored.rulers import Pair, Ruler, nearest

LEAST_VALUES, MOST_VALUES = 3, 128
LEAST_CELLS, LEAST_CELL_ROWS = 50, 4  # the kernel can learn a smaller table by itself
MOST_TRIED, MOST_KEPT = 300, 12  # pairs
BLOCKS = 4  # along a number. What differs between blocks is left to the kernel
CLEAR_ERRORS, LEAST_SHARE = 4.0, 0.01  # the latter of the signal's variance


@dataclass(frozen=True)
class PairCells:
    """The `Cells` of two columns' values together."""

    spec: Input
    partner: Input
    pair: Pair
    steps: Array

    def of(self, columns: Mapping[str, Column]) -> Array:
        return self.pair.cells(*(each.readings(columns[each.name])[:, 0] for each in (self.spec, self.partner)))

    def means(self, sums: Array) -> tuple[Array, float]:
        """A cell with few rows keeps what its two columns say singly."""
        count, total, squares = sums
        additive = _additive_fit(count, total, self.pair.shape)
        rest = np.array([count, total - count * additive, squares - 2 * additive * total + count * additive**2])
        beyond, errors = shrunk_means(rest, self.steps)
        return additive + beyond, errors

    def ruler(self, means: Array, stand_ins: Mapping[str, int]) -> Ruler:
        table = means.reshape(self.pair.shape).copy()
        table[-1] = table[stand_ins.get(self.spec.name, -1)]
        table[:, -1] = table[:, stand_ins.get(self.partner.name, -1)]
        return Ruler(0, np.arange(table.size, dtype=float), table.ravel(), float(table[-1, -1]), self.pair)


class _Axis(NamedTuple):
    spec: Input
    values: Array
    places: Array  # of the sample's rows
    blocks: Array  # of each value, and of null


def telling_pairs(inputs: Sequence[Input], sample: Sample) -> list[tuple[PairCells, int]]:
    """Those whose cells differ most beyond what their columns explain singly, each with the signal that shows it.

    Two halves of the rows must agree on that. In time they are the earlier and the later, so passing luck is no pair.
    """
    assert sample.groups is not None
    halves = halves_in_time(sample.times)
    halves = (sample.groups % 2).astype(int) if halves is None else halves
    weights = sample.relative_weights
    signals, found = sample.target.signals(sample.truth).T, []
    for own, theirs in _candidates(inputs, sample):
        steps = np.add.outer(own.blocks * (BLOCKS + 1), theirs.blocks).ravel()
        cells = PairCells(own.spec, theirs.spec, Pair(theirs.spec.name, own.values, theirs.values), steps)
        places = halves * len(steps) + own.places * cells.pair.shape[1] + theirs.places
        counts = np.bincount(places, weights, 2 * len(steps)).reshape(2, -1)
        for at, signal in enumerate(signals):
            totals = np.bincount(places, weights * signal, 2 * len(steps)).reshape(2, -1)
            variance = _agreed_variance(cells, counts, totals)
            if variance and variance > LEAST_SHARE * (whole := np.cov(signal, aweights=weights)):
                found.append((variance / whole, cells, at))
    best: dict[tuple[str, str], tuple[PairCells, int]] = {}
    found.sort(key=lambda each: -each[0])
    for share, cells, at in found:
        if share > found[0][0] / 2:  # one of several that matter alike would draw the model away from the others
            best.setdefault((cells.spec.name, cells.partner.name), (cells, at))
    return list(best.values())[:MOST_KEPT]


def _candidates(inputs: Sequence[Input], sample: Sample) -> list[tuple[_Axis, _Axis]]:
    """Each has the column with more values first. Where there are too many, those of the earlier columns."""
    axes, found = [axis for spec in inputs if (axis := _axis(spec, sample))], []
    for first, second in combinations(axes, 2):
        if LEAST_CELLS <= len(first.values) * len(second.values) <= len(sample) / LEAST_CELL_ROWS:
            found.append((first, second) if len(first.values) >= len(second.values) else (second, first))
    return found[:MOST_TRIED]


def _axis(spec: Input, sample: Sample) -> _Axis | None:
    if not isinstance(spec, Category | Number):
        return None
    readings = spec.readings(sample.columns[spec.name])[:, 0]
    if isinstance(spec, Category):
        values = np.arange(len(spec.categories) + 1.0)
        blocks = np.zeros(len(values) + 1, int)
    else:
        values = np.unique(readings[~np.isnan(readings)]).astype(np.float64)
        blocks = np.append(np.arange(len(values)) * BLOCKS // max(len(values), 1), BLOCKS)
    if not LEAST_VALUES <= len(values) <= MOST_VALUES:
        return None
    return _Axis(spec, values, nearest(values, readings), blocks)


def _agreed_variance(cells: PairCells, counts: Array, totals: Array) -> float:
    """What the cells explain beyond their columns and blocks, or zero unless that is clear. The sums are by half.

    An F-test would take a few noisy cells for an effect.
    """
    means = []
    for count, total in zip(counts, totals, strict=True):
        rest = total - count * _additive_fit(count, total, cells.pair.shape)
        in_blocks = np.bincount(cells.steps, rest) / np.maximum(np.bincount(cells.steps, count), 1e-9)
        means.append((rest - count * in_blocks[cells.steps]) / np.maximum(count, 1e-9))
    agreement = counts.sum(axis=0) * means[0] * means[1]
    clear = agreement.sum() > CLEAR_ERRORS * np.linalg.norm(agreement)
    return float(agreement.sum() / counts.sum()) if clear else 0.0


def _additive_fit(count: Array, total: Array, shape: tuple[int, int]) -> Array:
    """For each cell, the mean of all, plus a term for its line and one for its column. They come by backfitting."""
    mean = total.sum() / max(count.sum(), 1e-9)
    count, total = count.reshape(shape), (total - count * mean).reshape(shape)
    lines, columns = np.zeros(shape[0]), np.zeros(shape[1])
    for _ in range(10):  # one row of doubt keeps the terms of rare values small
        lines = (total.sum(axis=1) - (count * columns).sum(axis=1)) / (count.sum(axis=1) + 1)
        columns = (total.sum(axis=0) - (count.T * lines).sum(axis=1)) / (count.sum(axis=0) + 1)
    return np.asarray(mean + np.add.outer(lines, columns).ravel())
