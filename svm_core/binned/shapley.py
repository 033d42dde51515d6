"""A binned machine's outputs while a row's columns are exchanged one by one, for Shapley values by permutations.

A cell's number is a sum of keys, so each column adds a *term* of its own to it. Exchanging a column then takes one
addition and one look-up in each grid that cuts the column, and nothing in the other grids.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from svm_core.jit import compiled, inlined, read_only
from svm_core.stored.grids import Grids
from svm_core.stored.machines import BinnedMachine
from svm_core.stored.matrices import Array, Matrix, to_dense


class _Layout(NamedTuple):
    """Where the terms are. They are sorted by grid."""

    offsets: Array  # of each grid's cells
    starts: Array  # of each grid's terms
    grid: Array  # of each term
    by_column: Array  # the terms, sorted by column
    column_starts: Array  # in `by_column`


class _CrossCuts(NamedTuple):
    """The cuts of feature crosses. A cross changes with either of its columns, so a cut is listed under two terms."""

    starts: Array  # of each term's cuts
    cross: Array
    cuts: Array
    keys: Array
    first_keys: Array  # the same, but zero at a cut's second listing


class CellTerms:
    """There is a term for each grid and each column that it cuts."""

    def __init__(self, machine: BinnedMachine, spans: Sequence[slice], crosses: Sequence[tuple[int, int, int]]) -> None:
        """`spans` are each column's features. A cross is its feature, and the places of its two columns."""
        grids, columns = machine.grids, len(spans)
        column = np.searchsorted([span.stop for span in spans], grids.features, side="right")
        grid = np.repeat(np.arange(len(grids)), np.diff(grids.starts))
        cross, parents = np.full(len(grid), -1), np.array(crosses, np.int64).reshape(-1, 3)[:, 1:]
        for at, (feature, _, _) in enumerate(crosses):
            cross[grids.features == feature] = at
        plain, crossed = np.flatnonzero(cross < 0), np.flatnonzero(cross >= 0)
        # A term's name is its grid and its column, in one number.
        of_plain = grid[plain] * columns + column[plain]
        of_crossed = (grid[crossed, None] * columns + parents[cross[crossed]]).ravel()
        names = np.union1d(of_plain, of_crossed)

        order, starts = _grouped(of_plain, names)
        plain, sizes = plain[order], np.full(len(names), 1 << 16)
        self._features, places = np.unique(grids.features[plain], return_inverse=True)
        self._sums = Grids(places, grids.cuts[plain], grids.keys[plain], starts, sizes)  # a "grid" for each term

        order, starts = _grouped(of_crossed, names)
        crossed = crossed[order // 2]
        keys = grids.keys[crossed].astype(np.int64)
        self._cross_cuts = _CrossCuts(starts, cross[crossed], grids.cuts[crossed], keys, keys * (order % 2 == 0))

        grid, column = np.divmod(names, columns)
        starts = np.searchsorted(grid, np.arange(len(grids) + 1))
        self._layout = _Layout(grids.offsets.astype(np.int64), starts, grid, *_grouped(column, np.arange(columns)))
        self._weights, self._outputs = read_only(machine.weights, np.float32).ravel(), len(machine.intercepts)

    def __len__(self) -> int:
        return len(self._sums)

    def of(self, X: Matrix) -> Array:
        """(rows, terms), without the feature crosses."""
        cells = self._sums.cells(to_dense(X[:, self._features]))
        return np.asfortranarray(cells.astype(np.uint16))  # which takes off the offsets, as multiples of 65,536

    def walk(self, terms: Array, background: Array, order: Array, crosses: Array) -> Array:
        """(rows, 2, columns + 1, outputs): the sum of the cells' weights at each step of two walks.

        The first starts from the `background` row's terms and takes the row's columns in this `order`. The second
        starts from the row, and gives them up in the same order. `crosses` has the feature crosses at each step.
        """
        rows, steps, outputs = len(terms), len(order) + 1, self._outputs
        with np.errstate(over="ignore"):
            crosses = read_only(crosses.transpose(3, 2, 1, 0).reshape(-1, steps, 2 * rows), np.float32)
        ordered = np.empty((2, len(self)), np.int64)
        _put_in_order(self._layout, read_only(order, np.int64), self._layout.starts.copy(), *ordered)
        inputs = (read_only(terms.T), read_only(background), crosses, *ordered)
        scratch = (np.empty(2 * rows, np.uint16), np.empty(2 * rows, np.float32), np.empty((outputs, 2 * rows)))
        changes = np.zeros((steps, outputs, 2 * rows))
        _walk(self._layout, self._cross_cuts, self._weights, inputs, scratch, changes)
        return np.cumsum(changes, axis=0).reshape(steps, outputs, 2, rows).transpose(3, 2, 0, 1)


def _grouped(values: Array, groups: Array) -> tuple[Array, Array]:
    """The order that sorts `values`, and where each of the sorted `groups` starts in it."""
    order = np.argsort(values, kind="stable")
    return order, np.append(np.searchsorted(values[order], groups), len(order))


@compiled
def _put_in_order(layout: Any, order: Array, next_place: Array, sequence: Array, steps: Array) -> None:
    """Lists each grid's terms in the order of their columns, with the step at which each is exchanged."""
    for step, column in enumerate(order):
        for at in range(layout.column_starts[column], layout.column_starts[column + 1]):
            term = layout.by_column[at]
            place = next_place[layout.grid[term]]
            sequence[place], steps[place] = term, step + 1
            next_place[layout.grid[term]] = place + 1


@inlined
def _look_up(weights: Array, first: int, size: int, scratch: Any, changes: Array, step: int) -> None:
    """Adds to `changes` by how much a grid's weights differ from those that were looked up last.

    The loop that fetches them does nothing else, so that the other one vectorises.
    """
    sums, fetched, last = scratch
    outputs, mask = np.uint64(len(last)), np.uint64(size - 1)
    for output in range(len(last)):
        base = np.uint64(first * len(last) + output)
        for walk in range(len(sums)):
            fetched[walk] = weights[base + (sums[walk] & mask) * outputs]
        for walk in range(len(sums)):
            changes[step, output, walk] += np.float64(fetched[walk]) - last[output, walk]
            last[output, walk] = fetched[walk]


@compiled
def _walk(layout: Any, crossed: Any, weights: Array, inputs: Any, scratch: Any, changes: Array) -> None:
    """Fills `changes` (steps, outputs, walks). The walks are each row's first one, and then each row's second.

    It takes a grid at a time, so that its weights stay in the cache.
    """
    (terms, background, crosses, sequence, steps), (sums, _, last) = inputs, scratch
    rows = terms.shape[1]
    taking, giving = sums[:rows], sums[rows:]
    for grid in range(len(layout.starts) - 1):
        start, stop, first = layout.starts[grid], layout.starts[grid + 1], layout.offsets[grid]
        size = layout.offsets[grid + 1] - first
        sums[:], last[:] = 0, 0
        for term in range(start, stop):
            other = background[term]
            for row in range(rows):
                taking[row] += other
                giving[row] += terms[term, row]
        for at in range(crossed.starts[start], crossed.starts[stop]):
            cross, cut, key = crossed.cross[at], crossed.cuts[at], crossed.first_keys[at]
            for walk in range(len(sums)):
                sums[walk] += key * (crosses[cross, 0, walk] > cut)
        _look_up(weights, first, size, scratch, changes, 0)
        for place in range(start, stop):
            term, step = sequence[place], steps[place]
            other = background[term]
            for row in range(rows):
                taking[row] += terms[term, row] - other
                giving[row] -= terms[term, row] - other
            for at in range(crossed.starts[term], crossed.starts[term + 1]):
                cross, cut, key = crossed.cross[at], crossed.cuts[at], crossed.keys[at]
                for walk in range(len(sums)):
                    sums[walk] += key * (crosses[cross, step, walk] > cut) - key * (
                        crosses[cross, step - 1, walk] > cut
                    )
            _look_up(weights, first, size, scratch, changes, step)
