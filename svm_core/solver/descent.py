"""The outer loop: working sets of about a thousand variables, inside nested shrunken problems."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svm_core.kernels.gram import Gram
from svm_core.kernels.simd import aligned_zeros
from svm_core.solver.face import face_scratch
from svm_core.solver.smo import work_rows
from svm_core.solver.tile import solve_tile
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

WORKING_SET = 1024
WIDER_SET = 1536  # once free variables crowd a working set
SHRINK_BELOW = 0.6  # of the variables may still move
TILE_REDUCTION = 0.1  # a tile is solved to this share of the whole gap: more would be undone by the next
TILE_STEPS = 30 * WORKING_SET


@dataclass
class Budget:
    steps: float = np.inf
    deadline: float = np.inf  # on time.monotonic()

    @property
    def spent(self) -> bool:
        return self.steps <= 0 or time.monotonic() > self.deadline


class Descent:
    """Improves variables in place, with kernel values of the Gram matrix's own precision.

    `before_step` sees the variables being worked on before each working set, and may change them.
    """

    def __init__(
        self,
        gram: Gram,
        budget: Budget,
        shrinking: bool = True,
        before_step: Callable[[Variables], None] | None = None,
    ) -> None:
        self.gram, self.budget, self.shrinking, self.before_step = gram, budget, shrinking, before_step
        self._size = WORKING_SET

    def run(self, variables: Variables, tol: float) -> bool:
        """Reach a gap of `tol`, or return False: the budget is spent, or rounding stops all movement."""
        kept, size = np.zeros(0, np.int64), self._size
        while True:
            if self.before_step:
                self.before_step(variables)
            extremes = variables.extremes()
            if extremes.gap <= tol:
                return True
            if self.budget.spent or not np.isfinite(extremes.gap):
                return False
            if self.shrinking and len(variables) > size:
                movable = variables.movable(extremes)
                if _few(movable):
                    if not self.run_shrunken(variables, movable, tol):
                        return False
                    kept = kept[:0]
                    continue
            chosen = (
                np.arange(len(variables)) if len(variables) <= size else self.choose(variables, extremes, size, kept)
            )
            if not self._improve(variables, chosen, extremes, tol):
                return False
            if len(chosen) < len(variables):
                kept, free = variables.worth_keeping(chosen, size // 2)
                size = self._size = WIDER_SET if free > WORKING_SET * 0.6 else WORKING_SET

    def choose(self, variables: Variables, extremes: Extremes, size: int, kept: Array) -> Array:
        """The positions of the next working set. `kept` are those of the last that are worth keeping."""
        if not len(kept):
            self.gram.focus(variables.kernel_rows)
        return variables.working_set(size, kept)

    def run_shrunken(self, variables: Variables, movable: Array, tol: float) -> bool:
        """Solve for the movable variables alone, then bring the others up to date."""
        positions = np.flatnonzero(movable)
        inner = variables.take(positions)
        solved = self.run(inner, tol)
        self.catch_up(variables, positions, np.flatnonzero(~movable), inner)
        return solved

    def catch_up(self, variables: Variables, positions: Array, others: Array, inner: Variables) -> None:
        """Put `inner` back at its positions. The others take its net change in one product."""
        change = inner.beta - variables.beta[positions]
        moved = np.flatnonzero(change)
        rows, columns = variables.kernel_rows[others], inner.kernel_rows[moved]
        variables.gradient[others] -= self.gram.product(rows, columns, change[moved])
        variables.put(positions, inner)

    def _improve(self, variables: Variables, chosen: Array, extremes: Extremes, tol: float) -> bool:
        part = variables.take(chosen)
        tile = self.gram.tile(part.kernel_rows, part.ridge)
        work = aligned_zeros(work_rows(part.n_groups) * tile.shape[1], tile.dtype).reshape(-1, tile.shape[1])
        centred = part.gradient - extremes.offsets[part.groups]
        reduction = TILE_REDUCTION if len(part) < len(variables) else 1e-3
        target, most = max(reduction * extremes.gap, 0.9 * tol), int(min(TILE_STEPS, self.budget.steps))
        state = (part.groups, centred, part.beta, part.lower, part.upper)
        steps = solve_tile(tile, *state, target, most, work, face_scratch(len(part)))
        self.budget.steps -= max(1, steps)
        change = part.beta - variables.beta[chosen]
        moved = np.flatnonzero(change)
        variables.assign(chosen, part.beta)
        variables.gradient -= self.gram.product(variables.kernel_rows, part.kernel_rows[moved], change[moved])
        return len(moved) > 0


def _few(movable: Array) -> bool:
    return bool(np.count_nonzero(movable) < SHRINK_BELOW * len(movable))
