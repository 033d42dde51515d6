"""SMO on one dense tile, with the second-order pair selection of Fan, Chen and Lin (2005)."""

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.simd import fma, if_greater, lane_numbers, lanes, largest, load, maximum, splat, store
from svm_core.stored.matrices import Array

WORK_ROWS = 4


@compiled
def _mark(t: int, beta: Array, lower: Array, upper: Array, work: Array) -> None:
    """Adding these to G hides a variable that cannot rise, or cannot fall, from the scans."""
    work[1, t] = 0.0 if beta[t] < upper[t] else -np.inf
    work[2, t] = 0.0 if beta[t] > lower[t] else np.inf


@compiled
def _move_and_pick(tile: Array, i: int, j: int, step: float, work: Array) -> int:
    """Apply a step to G, and return the variable with the largest G among those that can rise."""
    size = tile.shape[1]
    best, where, numbers = splat(work, -np.inf), splat(work, 0.0), lane_numbers(work)
    for t in range(0, size, lanes(work)):
        gradient = fma(load(tile, j * size + t) - load(tile, i * size + t), step, load(work, t))
        store(work, t, gradient)
        candidate = gradient + load(work, size + t)
        where = if_greater(candidate, best, numbers + t, where)
        best = maximum(candidate, best)
    return int(largest(if_greater(largest(best), best, -1.0, where)))


@compiled
def _pick_partner(tile: Array, i: int, least_curvature: float, work: Array) -> tuple[int, float]:
    """The variable whose fall, paired with the rise of i, gains most; and the tile's KKT gap."""
    size = tile.shape[1]
    top, own = work[0, i] + work[1, i], work[3, i]
    best, where, gap, numbers = splat(work, 0.0), splat(work, 0.0), splat(work, 0.0), lane_numbers(work)
    for t in range(0, size, lanes(work)):
        slope = maximum(top - (load(work, t) + load(work, 2 * size + t)), 0.0)
        curvature = maximum(fma(load(tile, i * size + t), -2.0, load(work, 3 * size + t) + own), least_curvature)
        gain = slope * slope / curvature
        where = if_greater(gain, best, numbers + t, where)
        best, gap = maximum(gain, best), maximum(slope, gap)
    return int(largest(if_greater(largest(best), best, -1.0, where))), largest(gap)


@compiled
def solve_tile(
    tile: Array, gradient: Array, beta: Array, lower: Array, upper: Array, target: float, max_steps: int, work: Array
) -> int:
    """Improve `beta` in place until the tile's gap is at most `target`, and return the steps taken.

    `tile` is (n, padded n) and `work` is (WORK_ROWS, padded n), of one dtype. The scans run in that dtype on
    a copy of the gradient, which the caller has centred; `beta` is float64 and meets its bounds exactly.
    """
    count, scale = len(beta), 0.0
    for t in range(tile.shape[1]):
        work[0, t], work[1, t], work[2, t], work[3, t] = 0.0, -np.inf, np.inf, 0.0
    for t in range(count):
        work[0, t], work[3, t] = gradient[t], tile[t, t]
        scale = max(scale, abs(tile[t, t]))
        _mark(t, beta, lower, upper, work)
    # Duplicate rows and indefinite kernels have no curvature: the step then runs to a bound.
    least_curvature = (scale if scale > 0 else 1.0) * (1e-7 if tile.itemsize == 4 else 1e-15)

    i = _move_and_pick(tile, 0, 0, 0.0, work)
    for steps in range(max_steps):
        j, gap = _pick_partner(tile, i, least_curvature, work)
        if gap <= target or not 0 <= j < count:
            return steps
        curvature = max(np.float64(work[3, i]) + work[3, j] - 2.0 * tile[i, j], least_curvature)
        room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
        step = min((np.float64(work[0, i]) - work[0, j]) / curvature, room_i, room_j)
        if not step > 0:
            return steps
        beta[i] = upper[i] if step == room_i else min(beta[i] + step, upper[i])
        beta[j] = lower[j] if step == room_j else max(beta[j] - step, lower[j])
        _mark(i, beta, lower, upper, work)
        _mark(j, beta, lower, upper, work)
        i = _move_and_pick(tile, i, j, step, work)
    return max_steps
