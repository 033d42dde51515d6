"""One sweep of dual coordinate descent over some rows, in random order.

A batch of rows reads its scores from the weights, takes its steps one row after another, and then adds them all to the
weights. Meanwhile, what a step does to the later rows of the batch is taken from the Laplacian kernel itself, which
the grids' kernel is close to. So the optimum is that of the grids, but a step is only nearly the best one: the caller
checks that the dual objective has risen as promised. With batches of one row, it always has.

Each of several parallel sweeps multiplies the kernel by their number, as if the others took the same steps
as it does, and their weights are then averaged (CoCoA+, of Ma and others, 2015).
"""

from typing import NamedTuple

import numpy as np

from svm_core.binned.cells import (
    BATCH,
    BUNDLE,
    STRIDE,
    Layout,
    add_steps,
    find_cells,
    lines,
    load_columns,
    read_weights,
    width_for,
)
from svm_core.binned.drawing import Drawn
from svm_core.binned.losses import Loss, best_beta, dual_term
from svm_core.binned.rows import Rows
from svm_core.jit import compiled, inlined, read_only
from svm_core.kernels.simd import (
    absolute,
    aligned_empty,
    aligned_zeros,
    exp2,
    fma,
    item,
    lanes,
    load,
    prefetch,
    splat,
    store,
)
from svm_core.stored.matrices import Array

# Half of the rows at zero sit out a sweep. That saved a fifth of the time where half were support vectors, and cost an
# epoch where six in seven were.
MOST_SUPPORT_TO_SKIP = 0.7
TILE = 4  # rows whose kernel values are worked out together, from one reading of the batch's features


class Swept(NamedTuple):
    beta: Array
    weights: Array
    dual_terms: Array  # how much their sum has changed, for each output
    promised: float  # the rise in the dual objectives, had the Laplacian kernel been the grids' own


class _Workspace(NamedTuple):
    columns: Array
    cells: Array
    scores: Array  # as the weights give them, row by row
    running: Array  # the same with a line for each output, and with the steps of the batch so far
    shared: Array  # for each row of a tile, about how many grids it shares with each later row of the batch
    steps: Array
    moved: Array  # the rows of the batch that took a step


class _Kernel(NamedTuple):
    """The grids' kernel is about collisions + (1 - collisions) 2^(rate distance)."""

    rate: float
    collisions: float
    grids: int
    parallel_sweeps: int


class Sweep(NamedTuple):
    weights: Array  # `widened`
    drawn: Drawn
    loss: Loss
    batch: int
    parallel_sweeps: int
    may_skip: bool  # some of the rows whose coefficients are all zero

    def run(self, rows: Rows, beta: Array, seed: list[int]) -> Swept:
        """`rows` are clipped to the grids' range. `beta` and the weights are left as they were, for a second try."""
        drawn, grids, outputs = self.drawn, self.drawn.grids, beta.shape[1]
        scores, steps = (aligned_zeros(BATCH * width_for(outputs), np.float32) for _ in range(2))
        columns, cells = lines(rows.X.shape[1], np.float32), lines(len(grids), np.uint16)
        workspace = _Workspace(
            columns,
            cells,
            scores,
            lines(outputs, np.float32),
            lines(TILE, np.float32),
            steps,
            np.zeros(BATCH, np.int64),
        )
        beta, weights, dual_terms = np.array(beta), aligned_empty(len(self.weights), np.float32), np.zeros(outputs)
        weights[:] = self.weights
        kernel = _Kernel(-drawn.gamma / np.log(2), drawn.collisions, len(grids), self.parallel_sweeps)
        loss = self.loss._replace(intercepts=read_only(self.loss.intercepts))
        order = self._order(beta, rows.weights, np.random.default_rng(seed))
        fixed = Rows(*map(read_only, rows)), Layout.of(grids), kernel, loss, order, self.batch
        promised = _sweep(*fixed, workspace, beta, weights, dual_terms)
        return Swept(beta, weights, dual_terms, promised)

    def _order(self, beta: Array, row_weights: Array, rng: np.random.Generator) -> Array:
        """Importance sampling (Zhao and Zhang, 2015): a row's visits follow 1 + 2 C_i, and are at least one."""
        importance = 1 + 2 * self.loss.C * row_weights
        visits = np.maximum(importance * (len(beta) / max(importance.sum(), 1)), 1).astype(np.int64)
        is_visited = beta.any(axis=1)
        if self.may_skip and is_visited.mean() <= MOST_SUPPORT_TO_SKIP:
            visits *= is_visited | (visits > 1) | (rng.random(len(beta)) < 0.5)
        return rng.permutation(np.repeat(np.arange(len(beta)), visits))


@compiled
def _sweep(
    rows: Rows,
    layout: Layout,
    kernel: _Kernel,
    loss: Loss,
    order: Array,
    batch: int,
    workspace: _Workspace,
    beta: Array,
    weights: Array,
    dual_terms: Array,
) -> float:
    grids, width, moved, promised = kernel.grids, len(workspace.steps) // BATCH, 0, 0.0
    for top in range(0, len(order) + batch, batch):  # the last batch is empty, and only adds the steps before it
        chosen = order[top : top + batch]
        load_columns(rows.X, chosen, workspace.columns)
        workspace.scores[: len(chosen) * width] = 0
        for row in chosen:
            prefetch(rows.targets, row)
            prefetch(rows.weights, row)
            prefetch(beta, row * beta.shape[1])
        for first in range(0, grids, BUNDLE):
            last, cells = min(first + BUNDLE, grids), workspace.cells[first * STRIDE :]
            add_steps(layout.offsets, first, last, cells, workspace.moved[:moved], workspace.steps, width, weights)
            find_cells(layout, first, last, workspace.columns, len(chosen), cells)
            read_weights(layout.offsets, first, last, cells, len(chosen), weights, width, workspace.scores)
        moved, rise = _take_steps(rows, chosen, kernel, loss, workspace, beta, dual_terms)
        promised += rise
    return promised


@compiled
def _take_steps(
    rows: Rows,
    chosen: Array,
    kernel: _Kernel,
    loss: Loss,
    workspace: _Workspace,
    beta: Array,
    dual_terms: Array,
) -> tuple[int, float]:
    """Returns how many rows moved, and the promised rise."""
    outputs, width, moved, rise = beta.shape[1], len(workspace.steps) // BATCH, 0, 0.0
    tile = -TILE
    for output in range(outputs):
        workspace.running[output * STRIDE : (output + 1) * STRIDE] = 0
        for at in range(len(chosen)):
            workspace.running[output * STRIDE + at] = workspace.scores[at * width + output]
    for at, row in enumerate(chosen):
        target, weight, has_moved = rows.targets[row], rows.weights[row], False
        for output in range(outputs):
            old, score = np.float64(beta[row, output]), np.float64(workspace.running[output * STRIDE + at])
            best = best_beta(loss, target, weight, output, score, old, kernel.parallel_sweeps)
            is_outside = not loss.is_squared and abs(np.float32(best)) > loss.C * weight  # only by rounding
            beta[row, output] = best * (1 - 2.0**-23) if is_outside else best
            new = np.float64(beta[row, output])
            workspace.steps[at * width + output] = (new - old) * (kernel.parallel_sweeps / kernel.grids)
            if new != old:
                change = dual_term(loss, target, weight, output, new) - dual_term(loss, target, weight, output, old)
                dual_terms[output] += change
                rise += change - (new - old) * (score + kernel.parallel_sweeps * (new - old) / 2)
                has_moved = True
        if has_moved:
            workspace.moved[moved] = at
            moved += 1
            if at >= tile + TILE:
                tile = at
                _fill_tile(tile, len(chosen), rows.X.shape[1], kernel, workspace.columns, workspace.shared)
            for output in range(outputs):
                step, shared = workspace.steps[at * width + output], workspace.shared[(at - tile) * STRIDE :]
                if step != 0:
                    _add_from(at + 1, len(chosen), step, shared, workspace.running[output * STRIDE :])
    return moved, rise


@compiled
def _fill_tile(first: int, count: int, features: int, kernel: _Kernel, columns: Array, shared: Array) -> None:
    step = lanes(columns)
    least, rest = kernel.grids * kernel.collisions, kernel.grids * (1 - kernel.collisions)
    for top in range((first + 1) // step * step, count, step):
        a = b = c = d = splat(columns, 0)
        for line in range(0, features * STRIDE, STRIDE):
            later = load(columns, line + top)
            a = a + absolute(later - item(columns, line + first))
            b = b + absolute(later - item(columns, line + first + 1))
            c = c + absolute(later - item(columns, line + first + 2))
            d = d + absolute(later - item(columns, line + first + 3))
        store(shared, top, fma(exp2(a * kernel.rate), rest, least))
        store(shared, top + STRIDE, fma(exp2(b * kernel.rate), rest, least))
        store(shared, top + 2 * STRIDE, fma(exp2(c * kernel.rate), rest, least))
        store(shared, top + 3 * STRIDE, fma(exp2(d * kernel.rate), rest, least))


@inlined
def _add_from(first: int, count: int, factor: float, line: Array, out: Array) -> None:
    """Also spoils a few entries before `first`, whose rows have had their turn."""
    step = lanes(line)
    for top in range(first // step * step, count, step):
        store(out, top, fma(load(line, top), factor, load(out, top)))
