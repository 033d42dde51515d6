"""SMO on one dense tile, with the second-order pair selection of Fan, Chen and Lin (2005)."""

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.simd import fma, if_greater, lane_numbers, lanes, largest, load, maximum, splat, store
from svm_core.stored.matrices import Array

# The rows of `work`. Each group has two masks: added to G, they hide all but its variables that can rise, or fall.
GRADIENT, DIAGONAL, RISES, FALLS = range(4)
DIAGONAL_RANGE = 1e-20  # a variable whose diagonal is a smaller share of its tile's largest may take short steps


def work_rows(n_groups: int) -> int:
    return 2 + 2 * n_groups


@compiled
def _mark(t: int, group: int, beta: Array, lower: Array, upper: Array, work: Array) -> None:
    work[RISES + 2 * group, t] = 0.0 if beta[t] < upper[t] else -np.inf
    work[FALLS + 2 * group, t] = 0.0 if beta[t] > lower[t] else np.inf


@compiled
def _move_and_pick(tile: Array, i: int, j: int, step: float, group: int, work: Array) -> int:
    """Apply a step to G, and return the variable with the largest G among those of the group that can rise."""
    size = tile.shape[1]
    best, where, numbers = splat(work, -np.inf), splat(work, 0.0), lane_numbers(work)
    for t in range(0, size, lanes(work)):
        gradient = fma(load(tile, j * size + t) - load(tile, i * size + t), step, load(work, t))
        store(work, t, gradient)
        candidate = gradient + load(work, (RISES + 2 * group) * size + t)
        where = if_greater(candidate, best, numbers + t, where)
        best = maximum(candidate, best)
    return int(largest(if_greater(largest(best), best, -1.0, where)))


@compiled
def _pick_partner(tile: Array, i: int, group: int, least_curvature: float, work: Array) -> tuple[int, float]:
    """The variable whose fall, paired with the rise of i, gains most; and the group's KKT gap."""
    size = tile.shape[1]
    top, own = work[GRADIENT, i] + work[RISES + 2 * group, i], work[DIAGONAL, i]
    best, where, gap, numbers = splat(work, 0.0), splat(work, 0.0), splat(work, 0.0), lane_numbers(work)
    for t in range(0, size, lanes(work)):
        slope = maximum(top - (load(work, t) + load(work, (FALLS + 2 * group) * size + t)), 0.0)
        curvature = fma(load(tile, i * size + t), -2.0, load(work, DIAGONAL * size + t) + own)
        gain = slope * slope / maximum(curvature, least_curvature)
        where = if_greater(gain, best, numbers + t, where)
        best, gap = maximum(gain, best), maximum(slope, gap)
    return int(largest(if_greater(largest(best), best, -1.0, where))), largest(gap)


@compiled
def _lay_out(
    tile: Array, groups: Array, gradient: Array, beta: Array, lower: Array, upper: Array, work: Array
) -> float:
    """Fill `work`, and return the largest kernel value on the diagonal."""
    scale = 0.0
    for t in range(tile.shape[1]):
        work[GRADIENT, t], work[DIAGONAL, t] = 0.0, 0.0
        for row in range(RISES, len(work), 2):
            work[row, t], work[row + 1, t] = -np.inf, np.inf
    for t in range(len(beta)):
        work[GRADIENT, t], work[DIAGONAL, t] = gradient[t], tile[t, t]
        scale = max(scale, abs(tile[t, t]))
        _mark(t, np.int64(groups[t]), beta, lower, upper, work)
    return scale


@compiled
def pair_steps(
    tile: Array,
    groups: Array,
    gradient: Array,
    beta: Array,
    lower: Array,
    upper: Array,
    target: float,
    max_steps: int,
    work: Array,
) -> int:
    """Improve `beta` in place until the tile's gap is at most `target`, and return the steps taken.

    `tile` is (n, padded n) and `work` is (`work_rows`, padded n), of one dtype. The scans run in that dtype on
    the gradient, which the caller has centred; `beta` is float64 and meets its bounds exactly.
    The groups take turns.
    """
    scale = _lay_out(tile, groups, gradient, beta, lower, upper, work)
    least_diagonal, precision = (scale if scale > 0 else 1.0) * DIAGONAL_RANGE, 1e-7 if tile.itemsize == 4 else 1e-15
    n_groups, steps, idle, step = len(work) // 2 - 1, 0, 0, 0.0
    i = j = group = len(work) * 0  # not a literal, for which the helpers would be compiled once more
    while steps < max_steps and idle < n_groups:
        i = _move_and_pick(tile, i, j, step, group, work)
        # Duplicate rows and indefinite kernels have no curvature: the step then runs to a bound. The floor follows
        # this variable's own diagonal, or one with a huge ridge would shorten the steps of all the others.
        least_curvature = precision * max(abs(np.float64(work[DIAGONAL, i])), least_diagonal)
        j, gap = _pick_partner(tile, i, group, least_curvature, work)
        step = 0.0
        if gap > target and 0 <= j < len(beta):
            curvature = max(np.float64(work[DIAGONAL, i]) + work[DIAGONAL, j] - 2.0 * tile[i, j], least_curvature)
            room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
            step = min((np.float64(work[GRADIENT, i]) - work[GRADIENT, j]) / curvature, room_i, room_j)
        if step > 0:
            beta[i] = upper[i] if step == room_i else min(beta[i] + step, upper[i])
            beta[j] = lower[j] if step == room_j else max(beta[j] - step, lower[j])
            _mark(i, group, beta, lower, upper, work)
            _mark(j, group, beta, lower, upper, work)
            steps, idle = steps + 1, 0
        else:
            j, step, idle = i, 0.0, idle + 1
        group = group + 1 if group + 1 < n_groups else 0
    for t in range(len(beta)):
        gradient[t] = work[GRADIENT, t] + step * (tile[j, t] - tile[i, t])
    return steps
