"""The duality gap over all rows, from sums in float64 that owe nothing to the descent's running weights."""

from typing import NamedTuple

import numpy as np

from svm_core.binned.cells import (
    BATCH,
    BUNDLE,
    Layout,
    add_steps,
    find_cells,
    lines,
    load_columns,
    read_weights,
    widened,
)
from svm_core.binned.losses import Loss, Sums
from svm_core.binned.rows import Rows
from svm_core.jit import compiled, read_only
from svm_core.kernels.simd import aligned_zeros
from svm_core.stored.grids import Grids
from svm_core.stored.matrices import Array


class BinnedCertificate(NamedTuple):
    """An entry for each output. No model on these grids, with this intercept, has an objective below `dual`."""

    primal: Array  # of the float32 weights that are stored
    dual: Array
    squared_norm: Array  # of w
    intercept: Array

    @property
    def gap(self) -> Array:
        """Relative to the primal objective."""
        return np.asarray(np.maximum(self.primal - self.dual, 0) / np.maximum(self.primal, 1e-300))

    def centred(self, sums: Sums, total_cost: float) -> "BinnedCertificate":
        """For least squares: with the intercept at which the weighted residuals add up to zero."""
        shift = sums.residuals / total_cost
        primal, dual = self.primal - shift * sums.residuals, self.dual - shift * sums.beta
        return BinnedCertificate(primal, dual, self.squared_norm, self.intercept + shift)


def audit_rows(rows: Rows, beta: Array, weights: Array, grids: Grids, loss: Loss) -> tuple[Sums, Array]:
    """These rows' sums under the `widened` weights, and the sum of their beta in each cell."""
    width = len(weights) // grids.offsets[-1]
    scores, cell_sums = np.zeros((len(beta), width)), aligned_zeros(len(weights), np.float64)
    workspace = lines(rows.X.shape[1], np.float32), lines(BUNDLE, np.uint16), np.zeros(BATCH, np.int64)
    fixed = read_only(rows.X), np.arange(len(beta)), beta.any(axis=1), widened(beta), Layout.of(grids)
    _audit(*fixed, read_only(weights), width, *workspace, scores.ravel(), cell_sums)
    return Sums.of(loss, rows, beta, scores[:, : beta.shape[1]]), cell_sums


@compiled
def _audit(
    X: Array,
    rows: Array,
    has_beta: Array,
    beta: Array,
    layout: Layout,
    weights: Array,
    width: int,
    columns: Array,
    cells: Array,
    support: Array,
    scores: Array,
    cell_sums: Array,
) -> None:
    grids = len(layout.starts) - 1
    for top in range(0, len(rows), BATCH):
        batch, count = rows[top : top + BATCH], 0
        load_columns(X, batch, columns)
        for at, row in enumerate(batch):
            support[count] = at
            count += has_beta[row]
        for first in range(0, grids, BUNDLE):
            last = min(first + BUNDLE, grids)
            find_cells(layout, first, last, columns, len(batch), cells)
            read_weights(layout.offsets, first, last, cells, len(batch), weights, width, scores[top * width :])
            add_steps(layout.offsets, first, last, cells, support[:count], beta[top * width :], width, cell_sums)
