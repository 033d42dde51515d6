"""Compiled loops over a batch of rows: find their cells, read the cells' weights, and add to those weights.

They go grid by grid, so that a grid's weights stay in the processor's nearest cache while the whole batch visits them.
All arrays are flat. A batch's `columns` and `cells` have a line of `STRIDE` entries for each feature or grid. Weights,
scores and steps have `width` entries for each cell or row: 1, or the outputs rounded up to whole runs.
"""

from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled, inlined, read_only
from svm_core.kernels.simd import (
    RUN,
    add_if_greater,
    aligned_zeros,
    item,
    lanes,
    load,
    load_run,
    prefetch,
    splat,
    store,
    store_masked_bits,
)
from svm_core.stored.grids import Grids
from svm_core.stored.matrices import Array

BATCH = 512  # rows
STRIDE = BATCH + 32  # not a power of two, or the lines would compete for the same places in the cache
BUNDLE = 8  # grids that are worked on together, so that an addition to a cell does not wait for the one before


class Layout(NamedTuple):
    """`Grids`, in the types for which the loops are compiled."""

    features: Array
    cuts: Array
    keys: Array
    starts: Array
    offsets: Array

    @classmethod
    def of(cls, grids: Grids) -> "Layout":
        arrays = grids.features, grids.cuts, grids.keys, grids.starts, grids.offsets
        return cls(*map(read_only, arrays, (np.int32, np.float32, np.uint32, np.int64, np.int64)))


def width_for(outputs: int) -> int:
    return 1 if outputs == 1 else -(-outputs // RUN) * RUN


def widened(values: Array) -> Array:
    """A flat float32 copy of (cells or rows, outputs), with `width_for(outputs)` entries for each."""
    count, outputs = values.shape
    flat = aligned_zeros(count * width_for(outputs), np.float32)
    flat.reshape(count, width_for(outputs))[:, :outputs] = values
    return flat


def lines(count: int, dtype: type) -> Array:
    return aligned_zeros(count * STRIDE, dtype)


@compiled
def load_columns(X: Array, rows: Array, columns: Array) -> None:
    features = X.shape[1]
    for at in range(len(rows)):
        ahead = rows[min(at + 8, len(rows) - 1)] * features
        for feature in range(0, features + 15, 16):
            prefetch(X, ahead + feature)
        for feature in range(features):
            columns[np.uint64(feature * STRIDE + at)] = item(X, rows[at] * features + feature)


@compiled
def find_cells(layout: Layout, first: int, last: int, columns: Array, count: int, cells: Array) -> None:
    """Fill a line of `cells` for each of the grids `first:last`, with the rows' cell numbers within that grid."""
    features, cuts, keys, starts, offsets = layout
    step = lanes(columns)
    for grid in range(first, last):
        mask, line, top = offsets[grid + 1] - offsets[grid] - 1, (grid - first) * STRIDE, 0
        while top + 3 * step < count:
            a = b = c = d = splat(keys, 0)
            for at in range(starts[grid], starts[grid + 1]):
                place, cut, key = item(features, at) * STRIDE + top, item(cuts, at), item(keys, at)
                a = add_if_greater(a, load(columns, place), cut, key)
                b = add_if_greater(b, load(columns, place + step), cut, key)
                c = add_if_greater(c, load(columns, place + 2 * step), cut, key)
                d = add_if_greater(d, load(columns, place + 3 * step), cut, key)
            store_masked_bits(cells, line + top, a, mask)
            store_masked_bits(cells, line + top + step, b, mask)
            store_masked_bits(cells, line + top + 2 * step, c, mask)
            store_masked_bits(cells, line + top + 3 * step, d, mask)
            top += 4 * step
        while top < count:
            a = splat(keys, 0)
            for at in range(starts[grid], starts[grid + 1]):
                a = add_if_greater(a, load(columns, item(features, at) * STRIDE + top), item(cuts, at), item(keys, at))
            store_masked_bits(cells, line + top, a, mask)
            top += step


@inlined
def _bundle(offsets: Array, at: int) -> tuple[int, ...]:
    """As a tuple they stay in registers."""
    low = (offsets[at], offsets[at + 1], offsets[at + 2], offsets[at + 3])
    return low + (offsets[at + 4], offsets[at + 5], offsets[at + 6], offsets[at + 7])  # noqa: RUF005


@compiled
def read_weights(
    offsets: Array, first: int, last: int, cells: Array, count: int, weights: Array, width: int, scores: Array
) -> None:
    """Add to each row's scores the weights of its cells in the grids `first:last`, which are at most a bundle."""
    if last - first < BUNDLE:
        for grid in range(first, last):
            for row in range(count):
                cell = offsets[grid] + item(cells, (grid - first) * STRIDE + row)
                for output in range(width):
                    scores[row * width + output] += weights[cell * width + output]
        return
    bases = _bundle(offsets, first)
    if width == 1:
        for row in range(count):
            total = item(scores, row)
            for grid in range(BUNDLE):
                total += item(weights, bases[grid] + item(cells, grid * STRIDE + row))
            scores[np.uint64(row)] = total
        return
    for output in range(0, width, RUN):
        for row in range(count):
            run = load_run(scores, row * width + output, scores)
            for grid in range(BUNDLE):
                run = run + load_run(weights, (bases[grid] + item(cells, grid * STRIDE + row)) * width + output, scores)
            store(scores, row * width + output, run)


@compiled
def add_steps(
    offsets: Array, first: int, last: int, cells: Array, rows: Array, steps: Array, width: int, weights: Array
) -> None:
    """Add the steps of these rows of a batch to their cells in the grids `first:last`, which are at most a bundle."""
    if last - first < BUNDLE:
        for grid in range(first, last):
            for row in rows:
                cell = offsets[grid] + item(cells, (grid - first) * STRIDE + row)
                for output in range(width):
                    weights[cell * width + output] += steps[row * width + output]
        return
    bases = _bundle(offsets, first)
    if width == 1:
        for row in rows:
            step = item(steps, row)
            for grid in range(BUNDLE):
                weights[np.uint64(bases[grid] + item(cells, grid * STRIDE + row))] += step
        return
    for output in range(0, width, RUN):
        for row in rows:
            run = load_run(steps, row * width + output, weights)
            for grid in range(BUNDLE):
                place = (bases[grid] + item(cells, grid * STRIDE + row)) * width + output
                store(weights, place, load_run(weights, place, weights) + run)
