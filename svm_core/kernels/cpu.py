"""Kernel values from the compiled tiles, split over threads.

A product never holds more than one block of kernel values for each thread.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels import tiles
from svm_core.kernels.form import KernelForm
from svm_core.kernels.gram import Gram, padded
from svm_core.kernels.groups import alike_together, regroup
from svm_core.kernels.rows import Rows
from svm_core.kernels.simd import aligned_empty, aligned_zeros
from svm_core.kernels.tiles import Formula, Scratch
from svm_core.stored.matrices import Array, Matrix
from svm_core.threads import run_each

# Work is counted in multiply-adds. Under the first figure a second thread costs more than it saves; the
# second keeps a compiled call, which cannot be interrupted, to a few hundredths of a second.
_LEAST_SHARED_WORK = 1.5e7
_MOST_WORK_A_CALL = 2e9
_WORK_A_PIECE = 5e7  # a thread with more takes it in several pieces, so that a slow thread can be helped out
_FUNCTION_COST = 12
_LEAST_ARRANGED_ROWS = 256  # fewer do not repay the regrouping or copying of the columns
# Short columns that lie scattered each cost a miss of the cache, for every panel. So they are copied side by side.
_MOST_COPIED_TERMS = 200
_USUAL_HEIGHT = 4096  # predictions order their columns for it, so that the size of a batch does not change their sums
_local = threading.local()


def terms_per_row(rows: Rows) -> float:
    """The cost of one kernel value, in dense multiply-adds."""
    sparse_terms = 3 * len(rows.values) / max(1, len(rows.offsets))
    return (sparse_terms if len(rows.starts) else rows.width) + _FUNCTION_COST


class Prepared(NamedTuple):
    """The columns of one call, as the tiles read them."""

    formula: Formula
    columns: Rows
    column_index: Array
    order: Array | slice  # in which those that were asked for are read


class CpuGram(Gram):
    def __init__(self, form: KernelForm, rows: Rows, columns: Rows, threads: int) -> None:
        super().__init__(form.dtype)
        self.form, self.rows, self.columns, self.threads = form, rows, columns, threads

    def distinct_product(self, row_index: Array, column_index: Array, weights: Array) -> Array:
        return self._product(row_index, column_index, weights, len(row_index))

    def _product(self, row_index: Array, column_index: Array, weights: Array, height: int) -> Array:
        if self.form.kernel.name == "linear":  # through w, so that the cost is a sum and not a product
            return self.rows.times(self.columns.combine(column_index, weights), row_index)
        out = np.zeros(len(row_index))
        formula, columns, column_index, order = self._prepared(row_index, column_index, height)
        weights = weights[order].astype(self.form.dtype)

        def run(span: slice) -> None:
            index, scratch = row_index[span], scratch_for(self.rows, row_index[span])
            tiles.product(formula, self.rows, index, columns, column_index, weights, out[span], scratch)

        self._spread(run, len(row_index), len(column_index))
        return out

    def mutual(self, row_index: Array, row_weights: Array, column_index: Array, weights: Array) -> tuple[Array, Array]:
        """On one thread, so that the columns' sums have one order."""
        out, own = (
            (np.zeros(len(row_index)), np.zeros(len(column_index))),
            np.zeros(padded(len(row_index), self.dtype), self.dtype),
        )
        formula, columns, column_index, order = self._prepared(row_index, column_index, len(row_index))
        own[: len(row_index)], weights = row_weights, weights[order].astype(self.dtype)
        size = padded(int(_MOST_WORK_A_CALL / max(len(weights), 1) / terms_per_row(self.columns)) + 1, self.dtype)
        for top in range(0, len(row_index), size):
            index, sums = row_index[top : top + size], (out[0][top:], out[1])
            tiles.mutual(
                formula,
                self.rows,
                index,
                columns,
                column_index,
                (own[top:], weights),
                sums,
                scratch_for(self.rows, index),
            )
        out[1][order] = out[1].copy()
        return out

    def products(self, count: int, weights: Matrix) -> Array:
        """Each kernel value serves all the outputs."""
        row_index, column_index = np.arange(count), np.arange(weights.shape[0])
        if weights.shape[1] == 1:
            return self._product(row_index, column_index, weights.toarray().ravel(), _USUAL_HEIGHT)[:, None]
        out = np.empty((len(row_index), weights.shape[1]))
        formula, columns, column_index, order = self._prepared(row_index, column_index, _USUAL_HEIGHT)
        weights = weights if isinstance(order, slice) else weights[order]
        parts = (weights.data.astype(np.float64), weights.indices.astype(int), weights.indptr.astype(int))

        def run(span: slice) -> None:
            index, scratch = row_index[span], scratch_for(self.rows, row_index[span])
            sums = aligned_empty(out.shape[1] * padded(1, self.dtype), np.float64)
            tiles.products(formula, self.rows, index, columns, column_index, parts, out[span], sums, scratch)

        self._spread(run, len(row_index), len(column_index))
        return out

    def fill(self, row_index: Array, column_index: Array, out: Array) -> None:
        formula, columns, column_index, order = self._prepared(row_index, column_index, len(row_index))
        lines = np.arange(len(column_index))[order]

        def run(span: slice) -> None:
            index, scratch = row_index[span], scratch_for(self.rows, row_index[span])
            tiles.matrix(formula, self.rows, index, columns, column_index, out, lines, span.start, scratch)

        self._spread(run, len(row_index), len(column_index))

    def _prepared(self, row_index: Array, column_index: Array, height: int) -> Prepared:
        form, formula, columns, count = self.form, self.form.formula, self.columns, len(column_index)
        if len(row_index) < _LEAST_ARRANGED_ROWS:
            return Prepared(formula, columns, column_index, slice(None))
        if form.sparse and form.grouped and formula.measure == tiles.DOT:
            order = alike_together(columns, column_index, height)
            groups = regroup(columns, column_index[order])
            return Prepared(formula._replace(measure=tiles.GROUPED_DOT), groups, np.arange(count), order)
        if count < len(columns.offsets) and terms_per_row(columns) < _MOST_COPIED_TERMS:
            return Prepared(formula, columns.take(column_index), np.arange(count), slice(None))
        return Prepared(formula, columns, column_index, slice(None))

    def _spread(self, run: Callable[[slice], None], rows: int, columns: int) -> None:
        work = rows * columns * terms_per_row(self.columns)
        if rows == 0:
            return
        threads = max(1, min(self.threads, int(2 * work / _LEAST_SHARED_WORK)))
        each = min(int(work / threads / _WORK_A_PIECE) + 1, 4) if threads > 1 else 1
        pieces = max(work / _MOST_WORK_A_CALL, each * threads)
        size = padded(int(np.ceil(rows / pieces)), self.form.dtype)
        run_each(run, [slice(top, top + size) for top in range(0, rows, size)], threads)


def scratch_for(rows: Rows, index: Array, outputs: int = 1) -> Scratch:
    """This thread's buffers, grown when too small. Dense panels stay dirty, so sparse ones are apart."""
    dtype = rows.values.dtype
    step, sparse = padded(1, dtype), len(rows.starts) > 0
    wide = sparse and rows.width > 4096
    features = min(rows.width, _most_entries(rows.starts, index, step)) if wide else rows.width
    sizes = ((features + 2) * step, tiles.BLOCK * step, outputs * step, rows.width if sparse else 0)
    key = f"{step}{sparse}"
    held = vars(_local).get(key)
    if held is None or len(held.panel) < sizes[0] or len(held.sums) < sizes[2] or len(held.slots) < sizes[3]:
        panel, block, sums = (aligned_zeros(size, dtype) for size in sizes[:3])
        held = Scratch(panel, block, sums, np.zeros(sizes[3], np.int32))
        vars(_local)[key] = held
    return held


@compiled
def _most_entries(starts: Array, index: Array, step: int) -> int:
    """The most non-zeros in any one panel."""
    most = total = 0
    for position in range(len(index)):
        total = (total if position % step else 0) + starts[index[position] + 1] - starts[index[position]]
        most = max(most, total)
    return most
