"""Solving one dense tile: pair steps, and a solve of the free variables whenever those have cost more than it."""

from svm_core.jit import compiled
from svm_core.solver.face import face_cost, solve_face
from svm_core.solver.smo import pair_steps
from svm_core.stored.matrices import Array

PATIENCE = 3  # pair steps for each variable, before the free ones are counted
MOST_PATIENCE = 20


@compiled
def solve_tile(
    tile: Array,
    groups: Array,
    gradient: Array,
    beta: Array,
    lower: Array,
    upper: Array,
    target: float,
    max_steps: int,
    work: Array,
    face: Array,
) -> int:
    """As `pair_steps`. `face` is from `face_scratch`."""
    steps = since = 0
    while steps < max_steps:
        allowed = min(max_steps - steps, 50 + PATIENCE * len(beta))
        taken = pair_steps(tile, groups, gradient, beta, lower, upper, target, allowed, work)
        steps, since, free = steps + taken, since + taken, 0
        if taken < allowed or steps == max_steps:
            break
        for t in range(len(beta)):
            free += lower[t] < beta[t] < upper[t]
        if since >= min(face_cost(free) / (50 + len(beta) / 2), 50 + MOST_PATIENCE * len(beta)):
            solve_face(tile, groups, gradient, beta, lower, upper, face)
            since = 0
    return steps
