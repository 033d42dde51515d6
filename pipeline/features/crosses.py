"""Feature crosses: two columns that act as one category, as a month and a day make a date.

A kernel learns a smooth interaction by itself. Where each pair of values goes its own way, the pair is target encoded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pipeline.columns.kinds import kind_for
from pipeline.features.rows import LabelledRows
from pipeline.features.target_encoding import LEAST_EFFECT_Z, shrunk_means
from svm_core.stored.columns import Column
from svm_core.stored.inputs import Input
from svm_core.stored.matrices import Array
from svm_core.stored.transforms import Cross, PiecewiseLinear, nearest

# These bound the work: a cross has at most 128² cells.
LEAST_VALUES, MOST_VALUES = 3, 128
MOST_TRIED, MOST_KEPT = 300, 12
# These were set by hand on the quality suite.
LEAST_CELLS, LEAST_CELL_ROWS = 50, 4  # the kernel can learn a smaller table by itself
BLOCKS = 4  # along a number. What differs between blocks is left to the kernel
LEAST_SHARE = 0.01  # of the target's variance, that a cross must explain


@dataclass(frozen=True)
class CrossCells:
    """A cell for each pair of two columns' values. See `target_encoding.Cells`."""

    spec: Input
    partner: Input
    cross: Cross
    blocks: Array

    def of(self, columns: Mapping[str, Column]) -> Array:
        return self.cross.cells(*(each.readings(columns[each.name])[:, 0] for each in (self.spec, self.partner)))

    def means(self, sums: Array) -> tuple[Array, float]:
        """A cell with few rows is shrunk towards the sum of the two columns' main effects."""
        count, total, squares = sums
        additive = _additive_fit(count, total, self.cross.shape)
        rest = np.array([count, total - count * additive, squares - 2 * additive * total + count * additive**2])
        interaction, significance = shrunk_means(rest, self.blocks)
        return additive + interaction, significance

    def source(self, means: Array, null_places: Mapping[str, int]) -> PiecewiseLinear:
        table = means.reshape(self.cross.shape).copy()
        table[-1] = table[null_places.get(self.spec.name, -1)]
        table[:, -1] = table[:, null_places.get(self.partner.name, -1)]
        return PiecewiseLinear(0, np.arange(table.size, dtype=float), table.ravel(), float(table[-1, -1]), self.cross)


class _Axis(NamedTuple):
    spec: Input
    values: Array
    places: Array  # of the sample's rows among `values`
    blocks: Array  # of each value, and of null


def find_crosses(inputs: Sequence[Input], sample: LabelledRows) -> list[tuple[CrossCells, int]]:
    """Returns the crosses with the strongest interactions, each with the target that shows it.

    Two halves of the rows must agree on an interaction. Rows in time are split into the earlier and the later, so that
    passing luck makes no cross.
    """
    halves = sample.halves_in_time()
    halves = (sample.groups % 2).astype(int) if halves is None else halves
    weights, found = sample.relative_weights, []
    for own, theirs in _candidates(inputs, sample):
        blocks = np.add.outer(own.blocks * (BLOCKS + 1), theirs.blocks).ravel()
        cells = CrossCells(own.spec, theirs.spec, Cross(theirs.spec.name, own.values, theirs.values), blocks)
        places = halves * len(blocks) + own.places * cells.cross.shape[1] + theirs.places
        counts = np.bincount(places, weights, 2 * len(blocks)).reshape(2, -1)
        for at, target in enumerate(sample.targets.T):
            totals = np.bincount(places, weights * target, 2 * len(blocks)).reshape(2, -1)
            variance = _interaction_variance(cells, counts, totals)
            if variance and variance > LEAST_SHARE * (whole := np.cov(target, aweights=weights)):
                found.append((variance / whole, cells, at))
    best: dict[tuple[str, str], tuple[CrossCells, int]] = {}
    found.sort(key=lambda each: -each[0])
    for share, cells, at in found:
        if share > found[0][0] / 2:  # keeping one of several equal crosses would draw the model away from the others
            best.setdefault((cells.spec.name, cells.partner.name), (cells, at))
    return list(best.values())[:MOST_KEPT]


def _candidates(inputs: Sequence[Input], sample: LabelledRows) -> list[tuple[_Axis, _Axis]]:
    """Each has the column with more values first. Where there are too many, the earlier columns' pairs are kept."""
    axes, found = [axis for spec in inputs if (axis := _axis(spec, sample))], []
    for first, second in combinations(axes, 2):
        if LEAST_CELLS <= len(first.values) * len(second.values) <= len(sample) / LEAST_CELL_ROWS:
            found.append((first, second) if len(first.values) >= len(second.values) else (second, first))
    return found[:MOST_TRIED]


def _axis(spec: Input, sample: LabelledRows) -> _Axis | None:
    kind, column = kind_for(spec), sample.columns[spec.name]
    values = kind.levels(spec, column)
    if values is None or not LEAST_VALUES <= len(values) <= MOST_VALUES:
        return None
    if kind.is_categorical:
        blocks = np.zeros(len(values) + 1, int)
    else:
        blocks = np.append(np.arange(len(values)) * BLOCKS // len(values), BLOCKS)
    return _Axis(spec, values, nearest(values, spec.readings(column)[:, 0]), blocks)


def _interaction_variance(cells: CrossCells, counts: Array, totals: Array) -> float:
    """Returns the variance that the cells explain beyond main effects and blocks, or zero unless it is significant.

    It is the covariance of the two halves' residual means. An F-test would mistake a few noisy cells for an effect.
    """
    means = []
    for count, total in zip(counts, totals, strict=True):
        rest = total - count * _additive_fit(count, total, cells.cross.shape)
        in_blocks = np.bincount(cells.blocks, rest) / np.maximum(np.bincount(cells.blocks, count), 1e-9)
        means.append((rest - count * in_blocks[cells.blocks]) / np.maximum(count, 1e-9))
    agreement = counts.sum(axis=0) * means[0] * means[1]
    significant = agreement.sum() > LEAST_EFFECT_Z * np.linalg.norm(agreement)
    return float(agreement.sum() / counts.sum()) if significant else 0.0


def _additive_fit(count: Array, total: Array, shape: tuple[int, int]) -> Array:
    """Returns, for each cell, the overall mean plus the main effects of its line and its column, by backfitting."""
    mean = total.sum() / max(count.sum(), 1e-9)
    count, total = count.reshape(shape), (total - count * mean).reshape(shape)
    lines, columns = np.zeros(shape[0]), np.zeros(shape[1])
    for _ in range(10):  # the added 1 shrinks the effects of rare values
        lines = (total.sum(axis=1) - (count * columns).sum(axis=1)) / (count.sum(axis=1) + 1)
        columns = (total.sum(axis=0) - (count.T * lines).sum(axis=1)) / (count.sum(axis=0) + 1)
    return np.asarray(mean + np.add.outer(lines, columns).ravel())
