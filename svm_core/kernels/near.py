"""Kernel values of a narrow form, whose products skip the columns that are far from a box of rows.

Rows are put in spatial order, and each run of them gets a bounding box. A column's distance to the box bounds its
kernel values with all those rows. Where that bound is negligible, none of them is computed.
"""

from functools import cached_property
from itertools import islice

import numpy as np

from svm_core.kernels import space
from svm_core.kernels.boxes import MOST_COLUMNS, MOST_HEIGHT, boxes_around, memory_for, outer_rows, within_reach
from svm_core.kernels.cpu import CpuGram, scratch_for
from svm_core.kernels.gram import padded
from svm_core.kernels.narrow import NarrowForm, most_skipped
from svm_core.kernels.regions import Placed
from svm_core.kernels.rows import Rows
from svm_core.kernels.space import Boxes
from svm_core.stored.matrices import Array, Matrix
from svm_core.threads import run_each

LEAST_BOXES = 256  # where the rows suffice
LEAST_ROWS = 16  # fewer do not repay their box
MOST_VALUES_A_CALL = 1e8  # before any is skipped, so that a compiled call can be interrupted soon
LEAST_SHARED_VALUES = 1e7


class NearGram(CpuGram):
    """`placed` puts the rows in spatial order. Unless it is given, it comes from a tree of the rows' own."""

    form: NarrowForm

    def __init__(self, form: NarrowForm, rows: Rows, columns: Rows, threads: int, placed: Placed | None = None) -> None:
        super().__init__(form, rows, columns, threads)
        self.reach, self._squared, self._placed = form.reach, form.kernel.name == "rbf", placed
        self.computed = 0  # kernel values, in products
        self._last: tuple[Array, Boxes] | None = None

    @cached_property
    def placed(self) -> Placed:
        return self._placed or Placed.of(self.rows)

    def distinct_product(self, row_index: Array, column_index: Array, weights: Array) -> Array:
        if len(row_index) < LEAST_ROWS:
            return super().distinct_product(row_index, column_index, weights)
        self.skipped += most_skipped(self.form, weights)
        boxes, formula = self._boxes(row_index), self.form.formula
        out, weights, count = np.zeros(len(row_index)), weights.astype(self.dtype), len(boxes.widths)
        threads = self.threads if len(out) * len(weights) > LEAST_SHARED_VALUES else 1
        pieces = max(len(out) * min(len(weights), MOST_COLUMNS) / MOST_VALUES_A_CALL, 8 * (threads - 1), 1)
        size = int(np.ceil(count / pieces))

        def run(box: int) -> int:
            span, memory = (box, min(box + size, count)), (memory_for(self.columns), scratch_for(self.rows, row_index))
            computed = 0
            for first in range(0, len(weights), MOST_COLUMNS):
                own = slice(first, first + MOST_COLUMNS)
                columns = (self.columns, column_index[own], weights[own])
                computed += space.product(formula, boxes, span, *columns, self.reach, out, *memory)
            return computed

        self.computed += sum(run_each(run, range(0, count, size), threads))
        return out

    def around(self, row_index: Array, column: int, reach: float) -> tuple[Array, Array]:
        """The positions in `row_index` of the rows within reach of a column, and their distances: -log2 of K."""
        out = np.empty(len(row_index) + 1, np.int64), np.empty(len(row_index) + 1)
        centre = (self.columns, np.array([column]), self._squared, reach)
        count = space.around(self._boxes(row_index), *centre, memory_for(self.columns), out)
        return out[0][:count], out[1][:count]

    def products(self, count: int, weights: Matrix) -> Array:
        """With many outputs, each outer box takes the weights of its own columns."""
        if weights.shape[1] == 1:
            return self.product(np.arange(count), np.arange(weights.shape[0]), weights.toarray().ravel())[:, None]
        self.skipped += most_skipped(self.form, weights.data)
        boxes = boxes_around(
            self.rows, np.arange(count), self.placed.places, self._height(min(count, 32 * LEAST_BOXES))
        )
        out, height = np.zeros((count, weights.shape[1])), outer_rows(boxes)
        near = enumerate(within_reach(boxes, self.columns, self._squared, self.reach))

        def run(task: tuple[int, Array]) -> None:
            box, index = task
            own = boxes.positions[box * height : (box + 1) * height]
            if len(index):
                rows, columns = self._without_fixed(self.rows.take(own), self.columns.take(index))
                out[own] = CpuGram(self.form, rows, columns, 1).products(len(own), weights[index])

        while tasks := list(islice(near, 8 * self.threads)):
            run_each(run, tasks, self.threads)
        return out

    def fill(self, row_index: Array, column_index: Array, out: Array) -> None:
        """Nothing is skipped."""
        rows, columns = self._without_fixed(self.rows.take(row_index), self.columns.take(column_index))
        gram = CpuGram(self.form, rows, columns, self.threads)
        gram.fill(np.arange(len(row_index)), np.arange(len(column_index)), out)

    def _without_fixed(self, rows: Rows, columns: Rows) -> tuple[Rows, Rows]:
        """Leave out the features that are the same in all the rows. What they add becomes the columns' offset."""
        X, Z = rows.values.reshape(-1, rows.width), columns.values.reshape(-1, rows.width)
        fixed = (X[:1] == X).all(axis=0)
        if not fixed.any():
            return rows, columns
        gaps, width = np.abs(Z[:, fixed] - X[:1, fixed]), int(np.count_nonzero(~fixed))
        offsets = np.einsum("ij,ij->i", gaps, gaps) if self._squared else gaps.sum(axis=1)
        return (
            rows._replace(values=X[:, ~fixed].ravel(), width=width),
            columns._replace(values=Z[:, ~fixed].ravel(), offsets=offsets, width=width),
        )

    def _height(self, count: int) -> int:
        """The rows in an inner box, in whole panels. Fewer rows lie farther apart, so they get smaller boxes."""
        return padded(min(max(count // LEAST_BOXES, 1), MOST_HEIGHT), self.dtype)

    def _boxes(self, index: Array) -> Boxes:
        """The last ones are kept, since a descent asks for the same rows many times."""
        if self._last is None or not np.array_equal(self._last[0], index):
            self._last = index.copy(), boxes_around(self.rows, index, self.placed.places, self._height(len(index)))
        return self._last[1]
