"""Kernel columns kept for the rows that a solve has narrowed down to. It pays only for wide rows."""

from collections.abc import Callable

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.gram import Gram, padded, run_starts
from svm_core.kernels.precomputed import add_columns
from svm_core.kernels.simd import aligned_empty, fma, item, lanes, load, load_float64, store
from svm_core.stored.matrices import Array
from svm_core.threads import run_each

LEAST_TERMS = 100  # a kernel value of fewer multiply-adds is computed about as fast as it is fetched
LEAST_COLUMNS = 0.25  # as a share of the rows: a smaller cache would turn over before it is read
MOSTLY = 0.8  # of the rows in focus must be cached ones, or the cache starts anew
# Of the cached rows. So few in focus start anew too if their columns do not all fit, since shorter ones make room.
NARROWER = 0.7
FEW_WANTED = 1 / 8  # of the cached rows. For more, to sum whole vectors costs less than to pick values
STRIP = 192  # columns of a tile that are computed at once


class CachedGram(Gram):
    """Over one set of `size` rows. New columns take the places of the oldest."""

    def __init__(self, inner: Gram, size: int, most_bytes: float, threads: int) -> None:
        super().__init__(inner.dtype)
        self.inner, self.threads, self._room = inner, threads, int(most_bytes / np.dtype(inner.dtype).itemsize)
        self._places, self._slots = np.full(size, -1), np.full(size, -1)  # of each row, and of each column
        self._rows = self._owners = np.zeros(0, np.int64)
        self._memory = self._values = np.zeros((0, 0), inner.dtype)
        self._next = 0

    def focus(self, rows: Array) -> None:
        rows = rows[run_starts(rows)]
        crowded = len(self._owners) < len(rows) < NARROWER * len(self._rows)
        if LEAST_COLUMNS * len(rows) ** 2 > self._room or (np.mean(self._places[rows] >= 0) >= MOSTLY and not crowded):
            return
        self._places[self._rows], self._slots[:] = -1, -1
        self._rows, self._places[rows], width = rows, np.arange(len(rows)), padded(len(rows), self.dtype)
        self._owners, self._next = np.full(min(max(self._room // width, 1), len(rows)), -1), 0
        if self._memory.size < (size := len(self._owners) * width):
            self._memory = self._values = np.zeros((0, 0), self.dtype)  # so that two are never held
            self._memory = aligned_empty(size, self.dtype)
        self._values = self._memory.ravel()[:size].reshape(-1, width)

    def distinct_product(self, rows: Array, columns: Array, weights: Array) -> Array:
        inside = self._places[rows] >= 0
        if not inside.any():
            return self.inner.distinct_product(rows, columns, weights)
        out, places = np.empty(len(rows)), self._places[rows[inside]]
        out[~inside] = self.inner.product(rows[~inside], columns, weights)
        held = self._slots[columns] >= 0
        sums = self._add(places, columns[held], weights[held])
        columns, weights = columns[~held], weights[~held]
        if self._store(columns, len(places)):
            out[inside] = sums + self._add(places, columns, weights)
        else:
            out[inside] = sums + self.inner.product(rows[inside], columns, weights)
        return out

    def fill(self, rows: Array, columns: Array, out: Array) -> None:
        """Of a tile, the cached columns give their own rows too, by symmetry. Only what is left is computed."""
        if rows is not columns:
            self.inner.fill(rows, columns, out)
            return
        places, slots = self._places[rows], self._slots[rows]
        held = (slots >= 0) & (places >= 0)
        lines, missing = np.flatnonzero(held), np.flatnonzero(~held)
        if len(lines):
            order = np.argsort(places)[np.count_nonzero(places < 0) :]

            def copy(span: slice) -> None:
                _pick(self._values, slots[lines[span]], places[order], order, out, lines[span])
                _mirror(out, lines[span], missing)

            self._in_parts(copy, len(lines))
        out[:, len(rows) :] = 0
        self._complete(out, rows, lines, np.flatnonzero(places < 0))
        for first in range(0, len(missing), STRIP):  # about half of their square
            self._complete(out, rows, missing[first:], missing[first : first + STRIP])

    def _complete(self, tile: Array, rows: Array, across: Array, down: Array) -> None:
        """Compute a tile's values between two sets of its positions, and write them on both sides."""
        if len(across) and len(down):
            block = aligned_empty(len(down) * padded(len(across), self.dtype), self.dtype).reshape(len(down), -1)
            self.inner.fill(rows[across], rows[down], block)
            _scatter(block, across, down, tile)
            _mirror(tile, down, across)

    def _store(self, columns: Array, wanted_rows: int) -> bool:
        """Compute these columns over all the cached rows, unless most of that would be wasted."""
        if len(columns) > len(self._owners) or 4 * wanted_rows < len(self._rows):
            return False
        first = self._next if self._next + len(columns) <= len(self._owners) else 0
        span, self._next = slice(first, first + len(columns)), first + len(columns)
        evicted = self._owners[span]
        self._slots[evicted[evicted >= 0]] = -1
        self._owners[span], self._slots[columns] = columns, np.arange(span.start, span.stop)
        if len(columns):
            self.inner.fill(self._rows, columns, self._values[span])
        return True

    def _add(self, places: Array, columns: Array, weights: Array) -> Array:
        slots = self._slots[columns]
        if len(places) < FEW_WANTED * len(self._rows):
            add_columns(self._values, places, slots, weights, out := np.zeros(len(places)))
            return out
        out = np.zeros(self._values.shape[1])
        self._in_parts(lambda span: _add_lines(self._values, slots, weights, span.start, out[span]), len(out))
        return np.asarray(out[places])

    def _in_parts(self, run: Callable[[slice], None], count: int) -> None:
        size = padded(-(-count // self.threads), self.dtype)
        run_each(run, [slice(top, top + size) for top in range(0, count, size)], self.threads)


@compiled
def _add_lines(values: Array, slots: Array, weights: Array, first: int, out: Array) -> None:
    """out += weights @ values[slots, first:], four lines at a time, which the memory serves side by side."""
    for j in range(0, len(slots), 4):
        for at in range(0, len(out), lanes(out)):
            total = load(out, at)
            for k in range(j, min(j + 4, len(slots))):
                total = fma(
                    load_float64(values, item(slots, k) * values.shape[1] + first + at), item(weights, k), total
                )
            store(out, at, total)


@compiled
def _pick(values: Array, slots: Array, places: Array, positions: Array, tile: Array, lines: Array) -> None:
    """tile[lines, positions] = values[slots, places]. The places rise, so that each line is read from end to end."""
    for j in range(len(lines)):
        source, target = values[slots[j]], tile[lines[j]]
        for i in range(len(places)):
            target[np.uint64(positions[i])] = source[np.uint64(places[i])]


@compiled
def _scatter(block: Array, across: Array, down: Array, tile: Array) -> None:
    for j in range(len(down)):
        line = tile[down[j]]
        for i in range(len(across)):
            line[np.uint64(across[i])] = block[j, i]


@compiled
def _mirror(tile: Array, known: Array, wanted: Array) -> None:
    """tile[wanted, known] = tile[known, wanted], eight lines at a time, which stay in the first-level cache."""
    for first in range(0, len(known), 8):
        for i in wanted:
            for j in known[first : first + 8]:
                tile[np.uint64(i), np.uint64(j)] = tile[np.uint64(j), np.uint64(i)]
