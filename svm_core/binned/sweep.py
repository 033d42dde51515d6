"""One sweep of dual coordinate descent over some rows, in random order.

A batch of rows reads its scores from the weights, takes its steps one row after another, and then adds them all to the
weights. Meanwhile, what a step does to the later rows of the batch is taken from the Laplacian kernel itself, which
the grids' kernel is close to. So the optimum is that of the grids, but a step is only nearly the best one: the caller
checks that the dual objective has risen as promised. With batches of one row, it always has.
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
)
from svm_core.binned.drawing import Drawn
from svm_core.binned.losses import Loss, best_beta, dual_term
from svm_core.binned.rows import Rows
from svm_core.jit import compiled, read_only
from svm_core.kernels.simd import absolute, aligned_zeros, exp2, fma, item, lanes, load, splat, store
from svm_core.stored.matrices import Array


class Swept(NamedTuple):
    beta: Array
    weights: Array
    dual_terms: Array  # how much their sum has changed, for each output
    promised: float  # the rise in the dual objectives, had the Laplacian kernel been the grids' own


class _Room(NamedTuple):
    columns: Array
    cells: Array
    scores: Array  # as the weights give them, row by row
    running: Array  # the same with a line for each output, and with the steps of the batch so far
    steps: Array
    moved: Array  # the rows of the batch that took a step


def sweep(
    rows: Rows, order: Array, beta: Array, weights: Array, drawn: Drawn, gamma: float, loss: Loss, batch: int
) -> Swept:
    """`rows` are clipped to the grids' range. `beta` and the `widened` weights are left as they were."""
    grids, outputs = drawn.grids, beta.shape[1]
    width = len(weights) // grids.offsets[-1]
    scores, steps = (aligned_zeros(BATCH * width, np.float32) for _ in range(2))
    columns, cells = lines(rows.X.shape[1], np.float32), lines(len(grids), np.uint16)
    room = _Room(columns, cells, scores, lines(outputs, np.float32), steps, np.zeros(BATCH, np.int64))
    new_beta, new_weights, dual_terms = np.array(beta), aligned_zeros(len(weights), np.float32), np.zeros(outputs)
    new_weights[:] = weights
    kernel = np.float32(-gamma / np.log(2)), np.float32(drawn.collisions)
    fixed = Rows(*map(read_only, rows)), Layout.of(grids), kernel, loss._replace(intercepts=read_only(loss.intercepts))
    promised = _sweep(*fixed, order, batch, room, new_beta, new_weights, dual_terms)
    return Swept(new_beta, new_weights, dual_terms, promised)


@compiled
def _sweep(
    rows: Rows,
    layout: Layout,
    kernel: tuple[float, float],
    loss: Loss,
    order: Array,
    batch: int,
    room: _Room,
    beta: Array,
    weights: Array,
    dual_terms: Array,
) -> float:
    grids, width, moved, promised = len(layout.starts) - 1, len(room.steps) // BATCH, 0, 0.0
    for top in range(0, len(order) + batch, batch):  # the last batch is empty, and only adds the steps before it
        chosen = order[top : top + batch]
        load_columns(rows.X, chosen, room.columns)
        room.scores[: len(chosen) * width] = 0
        for first in range(0, grids, BUNDLE):
            last, cells = min(first + BUNDLE, grids), room.cells[first * STRIDE :]
            add_steps(layout.offsets, first, last, cells, room.moved[:moved], room.steps, width, weights)
            find_cells(layout, first, last, room.columns, len(chosen), cells)
            read_weights(layout.offsets, first, last, cells, len(chosen), weights, width, room.scores)
        moved, rise = _take_steps(rows, chosen, kernel, loss, grids, room, beta, dual_terms)
        promised += rise
    return promised


@compiled
def _take_steps(
    rows: Rows,
    chosen: Array,
    kernel: tuple[float, float],
    loss: Loss,
    grids: int,
    room: _Room,
    beta: Array,
    dual_terms: Array,
) -> tuple[int, float]:
    """Returns how many rows moved, and the promised rise."""
    outputs, width, moved, rise = beta.shape[1], len(room.steps) // BATCH, 0, 0.0
    for output in range(outputs):
        room.running[output * STRIDE : (output + 1) * STRIDE] = 0
        for at in range(len(chosen)):
            room.running[output * STRIDE + at] = room.scores[at * width + output]
    for at, row in enumerate(chosen):
        target, weight, has_moved = rows.targets[row], rows.weights[row], False
        for output in range(outputs):
            old, score = np.float64(beta[row, output]), np.float64(room.running[output * STRIDE + at])
            best = best_beta(loss, target, weight, output, score, old)
            beta[row, output] = best * (1 - 2.0**-24) if abs(np.float32(best)) > abs(best) else best  # stay in the box
            new = np.float64(beta[row, output])
            room.steps[at * width + output] = (new - old) / grids
            if new != old:
                change = dual_term(loss, target, weight, output, new) - dual_term(loss, target, weight, output, old)
                dual_terms[output] += change
                rise += change - (new - old) * (score + (new - old) / 2)
                has_moved = True
        if has_moved:
            room.moved[moved] = at
            moved += 1
            _tell_later_rows(at, len(chosen), rows.X.shape[1], outputs, kernel, grids, room)
    return moved, rise


@compiled
def _tell_later_rows(
    at: int, count: int, features: int, outputs: int, kernel: tuple[float, float], grids: int, room: _Room
) -> None:
    (rate, collisions), columns, step = kernel, room.columns, lanes(room.columns)
    own_steps = at * (len(room.steps) // BATCH)
    for top in range((at + 1) // step * step, count, step):
        distance = splat(columns, 0)
        for line in range(0, features * STRIDE, STRIDE):
            distance = distance + absolute(load(columns, line + top) - item(columns, line + at))
        shared = fma(exp2(distance * rate), grids * (1 - collisions), grids * collisions)
        for output in range(outputs):
            own = item(room.steps, own_steps + output)
            if own != 0:
                place = output * STRIDE + top
                store(room.running, place, fma(shared, own, load(room.running, place)))
