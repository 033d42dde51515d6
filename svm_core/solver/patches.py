"""Working sets for a narrow kernel: two patches of the feature space, around the two worst violators.

The worst violators lie far apart, where they hardly interact. A step on them mostly moves the violation to their
neighbours, and those move it back. A patch holds the neighbours too, and settles that within one tile.
"""

from collections.abc import Callable

import numpy as np

from svm_core.kernels.gram import Gram, repeats, run_starts
from svm_core.kernels.near import NearGram
from svm_core.solver.descent import Budget, Descent
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

FREE_SHARE = 0.7  # of a patch, at most. The rest is for the worst violators among them
PATCH = 512  # variables
RADIUS = 20.0  # of a patch at most, in halvings of the kernel value


class PatchDescent(Descent):
    gram: NearGram

    def choose(self, variables: Variables, extremes: Extremes, size: int, kept: Array) -> Array:
        if extremes.free.sum() <= FREE_SHARE * size:  # one set holds them all
            return super().choose(variables, extremes, size, kept)
        ends = _worst_pair(variables, extremes)
        chosen = np.unique(np.concatenate([ends, *(self._patch(variables, end) for end in ends)]))
        return variables.working_set(2 * PATCH, chosen) if len(chosen) < PATCH else chosen

    def _patch(self, variables: Variables, centre: int) -> Array:
        """The free variables that are nearest to this one, and the worst violators that lie among those."""
        inside, distances = self._around(variables.kernel_rows, centre)
        beta, most = variables.beta[inside], int(FREE_SHARE * PATCH)
        free = (beta > variables.lower[inside]) & (beta < variables.upper[inside])
        if np.count_nonzero(free) > most:
            near = distances <= np.partition(distances[free], most - 1)[most - 1]
            inside, free = inside[near], free[near]
        if len(inside) <= PATCH:
            return inside
        return inside[variables.take(inside).working_set(PATCH, np.flatnonzero(free)[:most])]

    def _around(self, rows: Array, centre: int) -> tuple[Array, Array]:
        """As `NearGram.around`. A product sees a row once where two variables share it, so its boxes serve here."""
        if not repeats(rows):
            return self.gram.around(rows, rows[centre], RADIUS)
        starts = run_starts(rows)
        found, distances = self.gram.around(rows[starts], rows[centre], RADIUS)
        first, second = starts[found], np.minimum(starts[found] + 1, len(rows) - 1)
        shared = (second > first) & (rows[second] == rows[first])
        return np.append(first, second[shared]), np.append(distances, distances[shared])


def _worst_pair(variables: Variables, extremes: Extremes) -> list[int]:
    """The positions of the two variables that make the gap."""
    group = np.argmax(extremes.top - extremes.bottom)

    def at(gradient: float, bounds: Array) -> int:
        found = np.flatnonzero(variables.gradient == gradient)
        return int(found[(variables.groups[found] == group) & (variables.beta[found] != bounds[found])][0])

    return [at(extremes.top[group], variables.upper), at(extremes.bottom[group], variables.lower)]


def descent_on(gram: Gram, budget: Budget, shrinking: bool, before_step: Callable[[Variables], None] | None) -> Descent:
    """The descent that suits this Gram matrix."""
    return (PatchDescent if isinstance(gram, NearGram) else Descent)(gram, budget, shrinking, before_step)
