"""Pairs of columns that act as one category, as a month and a day do as a date.

A kernel learns how two columns work together only where that is smooth. Cells that each go their own way need a mean.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pipeline.training.automatic.means import PairCells
from pipeline.training.search.sample import Sample
from svm_core.stored.inputs import Category, Input, Number
from svm_core.stored.matrices import Array
from svm_core.stored.rulers import Pair, nearest

LEAST_VALUES, MOST_VALUES = 3, 128
LEAST_CELLS, LEAST_CELL_ROWS = 50, 4  # the kernel can learn a smaller table by itself
MOST_COLUMNS, MOST_PAIRS = 24, 2  # that are tried, and kept
BLOCKS = 4  # along a number. What differs between blocks counts as smooth
CLEAR_ERRORS, LEAST_SHARE = 4.0, 0.01  # the latter of the signal's variance


class _Axis(NamedTuple):
    spec: Input
    values: Array
    places: Array  # of the sample's rows
    blocks: Array  # of each value, and of null


def telling_pairs(inputs: Sequence[Input], sample: Sample) -> list[tuple[PairCells, int]]:
    """The few whose cells differ most beyond what their columns explain singly, each with the signal that shows it."""
    axes = [axis for spec in inputs if (axis := _axis(spec, sample))]
    axes = sorted(axes, key=lambda axis: -len(axis.values))[:MOST_COLUMNS]
    assert sample.groups is not None
    signals, halves, found = sample.target.signals(sample.truth).T, (sample.groups % 2).astype(int), []
    for own, theirs in combinations(axes, 2):
        if LEAST_CELLS <= len(own.values) * len(theirs.values) <= len(sample) / LEAST_CELL_ROWS:
            steps = np.add.outer(own.blocks * (BLOCKS + 1), theirs.blocks).ravel()
            cells = PairCells(own.spec, theirs.spec, Pair(theirs.spec.name, own.values, theirs.values), steps)
            shares = [_rough_share(own, theirs, steps, signal, halves) for signal in signals]
            found.append((max(shares), cells, int(np.argmax(shares))))
    best = sorted(found, key=lambda each: -each[0])[:MOST_PAIRS]
    return [(cells, signal) for share, cells, signal in best if share > LEAST_SHARE]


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


def _rough_share(own: _Axis, theirs: _Axis, steps: Array, signal: Array, halves: Array) -> float:
    """Of the signal's variance, what the cells explain beyond their columns and blocks. Zero unless that is clear.

    It is what two halves of the rows agree on. An F-test would take a few noisy cells for an effect.
    """
    shape = (len(own.blocks), len(theirs.blocks))
    cells = own.places * shape[1] + theirs.places
    counts, totals = (np.bincount(2 * cells + halves, term, 2 * len(steps)).reshape(-1, 2).T for term in (None, signal))
    count = counts.sum(axis=0)
    totals = totals - counts * _additive_fit(count.reshape(shape), totals.sum(axis=0).reshape(shape)).ravel()
    totals -= counts * (np.bincount(steps, totals.sum(axis=0)) / np.maximum(np.bincount(steps, count), 1))[steps]
    agreement = count * np.prod(totals / np.maximum(counts, 1), axis=0)
    clear = agreement.sum() > CLEAR_ERRORS * np.linalg.norm(agreement)
    return float(agreement.sum() / len(signal) / signal.var()) if clear else 0.0


def _additive_fit(count: Array, total: Array) -> Array:
    """A term for each line of a table plus one for each column, by backfitting."""
    lines, columns = np.zeros(count.shape[0]), np.zeros(count.shape[1])
    for _ in range(10):
        lines = (total.sum(axis=1) - count @ columns) / np.maximum(count.sum(axis=1), 1)
        columns = (total.sum(axis=0) - lines @ count) / np.maximum(count.sum(axis=0), 1)
    return np.add.outer(lines, columns)
