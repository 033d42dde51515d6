"""Which of its variables a partition offers to the root."""

import numpy as np

from svm_core.methods.cascade.pieces import places_in
from svm_core.methods.cascade.plan import Plan
from svm_core.partitions.partition import Partition
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array

FREE_SHARE = 0.75  # of the places, at most
# The worst violators crowd into one region, where a few steps satisfy them all. So this share of the places that
# free support vectors leave goes to rows drawn at random from all that could move.
SPREAD = 0.6
STRETCH_SHARE = 0.9  # of the places. The rest go to the worst violators anywhere
TURN = (5**0.5 - 1) / 2  # of the free variables from one stretch to the next, so that their ends never repeat


def choose_candidates(
    partition: Partition, plan: Plan, version: int, active: Variables, movable: Array, quota: int
) -> Array:
    """The rising positions of `quota` variables at most.

    With a narrow kernel, a free variable gains little without its neighbours. So where the free ones do not all fit,
    most candidates come from one stretch of the regions, which is about the same in every partition.
    """
    if len(active) <= quota:
        return np.arange(len(active))
    draw, free = np.random.default_rng([partition.index, version]), active.free()
    room = int(STRETCH_SHARE * quota) - 2 * active.n_groups
    if plan.regions is None or room < 4 * active.n_groups or np.count_nonzero(free) <= FREE_SHARE * quota:
        return _from_all(active, movable, quota, draw)
    inside = _stretch(places_in(partition, plan)[active.kernel_rows], free, int(FREE_SHARE * room), version)
    if len(inside) > room:
        inside = inside[_from_all(active.take(inside), movable[inside], room, draw)]
    return np.sort(active.working_set(quota, inside))


def _from_all(variables: Variables, movable: Array, quota: int, draw: np.random.Generator) -> Array:
    """The free support vectors, the worst violators and a spread of others."""
    room, is_free = quota - 2 * variables.n_groups, variables.free()
    free = _at_most(np.flatnonzero(is_free), min(int(FREE_SHARE * quota), room), draw)
    spread = _at_most(np.flatnonzero(movable & ~is_free), int(SPREAD * (room - len(free))), draw)
    return np.sort(variables.working_set(quota, np.concatenate([free, spread])))


def _at_most(positions: Array, count: int, draw: np.random.Generator) -> Array:
    return positions if len(positions) <= count else draw.choice(positions, count, replace=False, shuffle=False)


def _stretch(places: Array, free: Array, count: int, version: int) -> Array:
    """The positions in a range of places that holds about `count` free variables. It may wrap around the end."""
    ordered = np.sort(places[free])
    first = int(version * TURN % 1 * len(ordered))
    after, before = places >= ordered[first], places <= ordered[(first + count - 1) % len(ordered)]
    return np.flatnonzero(after & before if first + count <= len(ordered) else after | before)
