"""A binned machine's decision values, compiled."""

import numpy as np

from svm_core.binned.cells import (
    BATCH,
    BUNDLE,
    Layout,
    find_cells,
    lines,
    load_columns,
    read_weights,
    widened,
    width_for,
)
from svm_core.jit import compiled, read_only
from svm_core.stored.machines import BinnedMachine
from svm_core.stored.matrices import Array, Matrix, to_dense
from svm_core.threads import run_each

TASK_ROWS = 8 * BATCH


class Predictor:
    def __init__(self, machine: BinnedMachine) -> None:
        self._layout, self._weights = Layout.of(machine.grids), widened(machine.weights)
        self._intercepts = machine.intercepts

    def __call__(self, X: Matrix, threads: int = 1) -> Array:
        return np.asarray(scores_of(X, self._layout, self._weights, len(self._intercepts), threads) + self._intercepts)


def scores_of(X: Matrix, layout: Layout, weights: Array, outputs: int, threads: int = 1) -> Array:
    """(rows, outputs): the sums of the `widened` weights of each row's cells, added up in float64."""
    scores, weights = np.zeros((X.shape[0], width_for(outputs))), read_only(weights)

    def score(top: int) -> None:
        with np.errstate(over="ignore"):
            rows = read_only(to_dense(X[top : top + TASK_ROWS]), np.float32)
        workspace = lines(X.shape[1], np.float32), lines(BUNDLE, np.uint16)
        _score(rows, np.arange(len(rows)), layout, weights, *workspace, scores.shape[1], scores[top:].ravel())

    run_each(score, range(0, X.shape[0], TASK_ROWS), threads)
    return scores[:, :outputs]


@compiled
def _score(
    X: Array, rows: Array, layout: Layout, weights: Array, columns: Array, cells: Array, width: int, scores: Array
) -> None:
    grids = len(layout.starts) - 1
    for top in range(0, len(rows), BATCH):
        batch = rows[top : top + BATCH]
        load_columns(X, batch, columns)
        for first in range(0, grids, BUNDLE):
            last = min(first + BUNDLE, grids)
            find_cells(layout, first, last, columns, len(batch), cells)
            read_weights(layout.offsets, first, last, cells, len(batch), weights, width, scores[top * width :])
