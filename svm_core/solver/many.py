"""Many small problems with one sum each, solved and audited in one compiled call, from one float64 Gram matrix."""

from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.gram import padded
from svm_core.kernels.simd import aligned_empty, as_rows, lanes
from svm_core.solver.converge import AIM, AUDITS
from svm_core.solver.face import face_scratch
from svm_core.solver.smo import work_rows
from svm_core.solver.tile import solve_tile
from svm_core.solver.variables import extremes_of, offset_of
from svm_core.stored.matrices import Array
from svm_core.threads import run_each

STEPS_PER_VARIABLE = 300  # a problem that needs more is left unfinished, for a method that can be interrupted
VALUES_A_CALL = 4e6  # of tiles
GAP, OFFSET, NOISE, STEPS = range(4)  # the rows of `ends`
_WORK_ROWS = work_rows(1)


class Many(NamedTuple):
    """Problem p has the variables from `starts[p]` to `starts[p + 1]`. They begin at zero, and their rows rise."""

    starts: Array
    kernel_rows: Array
    linear: Array
    lower: Array
    upper: Array
    beta: Array
    gradient: Array
    ends: Array  # (4, problems)

    @classmethod
    def of(cls, starts: Array, kernel_rows: Array, linear: Array, bounds: Array) -> "Many":
        box, ends = (np.minimum(bounds, 0), np.maximum(bounds, 0)), np.zeros((4, len(starts) - 1))
        return cls(starts, kernel_rows, linear, *box, np.zeros(len(bounds)), linear.copy(), ends)


def solve_many(matrix: Array, many: Many, tol: float, max_steps: int | None, threads: int) -> None:
    """In place. `matrix` has `padded` columns."""
    sizes = many.starts[1:] - many.starts[:-1]
    largest, values = int(sizes.max()), float(sizes @ sizes) + 2000 * len(sizes)
    calls = min(len(sizes), int(values / VALUES_A_CALL) + 1)
    width, groups = padded(largest, np.float64), np.zeros(largest, np.int8)

    def run(call: int) -> None:
        first, last = len(sizes) * call // calls, len(sizes) * (call + 1) // calls
        memory = aligned_empty((largest + _WORK_ROWS) * width, np.float64)
        _solve(
            matrix,
            many,
            first,
            last,
            float(tol),
            -1 if max_steps is None else max_steps,
            groups,
            memory,
            face_scratch(largest),
        )

    run_each(run, range(calls), threads)


@compiled
def _gather(matrix: Array, rows: Array, tile: Array) -> None:
    """Run by run, since a problem's rows are mostly neighbours."""
    start = 0
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and rows[stop] == rows[stop - 1] + 1:
            stop += 1
        for j in range(len(rows)):
            source, target = matrix[rows[j], rows[start] :], tile[j, start:]
            for i in range(stop - start):
                target[i] = source[i]
        start = stop
    for j in range(len(rows)):
        for i in range(len(rows), tile.shape[1]):
            tile[j, i] = 0.0


@compiled
def _refresh(tile: Array, linear: Array, beta: Array, gradient: Array) -> float:
    """Compute the gradient anew, and return its `rounding_floor`."""
    largest = squares = 0.0
    for t in range(len(beta)):
        gradient[t], largest = linear[t], max(largest, abs(tile[t, t]))
    for j in range(len(beta)):
        weight, line = beta[j], tile[j]
        if weight != 0:
            squares += weight**2 * abs(line[j])
            for t in range(len(beta)):
                gradient[t] -= weight * line[t]
    return float(2.0**-52 * np.sqrt(largest * squares))


@compiled
def _solve(
    matrix: Array,
    many: Many,
    first: int,
    last: int,
    tol: float,
    max_steps: int,
    zeros: Array,
    memory: Array,
    face: Array,
) -> None:
    for problem in range(first, last):
        start, stop = many.starts[problem], many.starts[problem + 1]
        size, linear, beta, gradient = (
            stop - start,
            many.linear[start:stop],
            many.beta[start:stop],
            many.gradient[start:stop],
        )
        lower, upper, groups = many.lower[start:stop], many.upper[start:stop], zeros[:size]
        width = -(-size // lanes(memory)) * lanes(memory)
        work, tile = as_rows(memory, 0, _WORK_ROWS, width), matrix
        if size < len(matrix):
            tile = as_rows(memory, _WORK_ROWS * width, size, width)
            _gather(matrix, many.kernel_rows[start:stop], tile)
        steps, limit = 0, 10_000 + STEPS_PER_VARIABLE * size
        limit = limit if max_steps < 0 else min(limit, max_steps)
        for _ in range(AUDITS if size else 0):
            steps += solve_tile(tile, groups, gradient, beta, lower, upper, AIM * tol, limit - steps, work, face)
            many.ends[NOISE, problem] = _refresh(tile, linear, beta, gradient)
            top, bottom, free_gradient, free = extremes_of(len(work) * 0, groups, beta, lower, upper, gradient)
            many.ends[GAP, problem], many.ends[STEPS, problem] = max(top - bottom, 0.0), steps
            many.ends[OFFSET, problem] = offset_of(top, bottom, free_gradient, free)
            if top - bottom <= tol:
                break
