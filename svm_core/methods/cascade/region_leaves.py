"""The cascade's start for a narrow kernel: leaves that are regions of the feature space, and no merges.

The partitions stay as they are. A leaf's rows are gathered from all of them, solved, and dropped.
"""

import time
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from svm_core.kernels.sources import gram_between
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.pieces import Piece, places_in
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.settings import SLICE_SECONDS
from svm_core.monitor import Event, Monitor, State
from svm_core.partitions.interface import Gathering, Partitions
from svm_core.partitions.partition import Partition
from svm_core.solver.descent import Budget
from svm_core.solver.patches import PatchDescent
from svm_core.solver.region_start import solve_regions
from svm_core.stored.matrices import Array


class Leaf(NamedTuple):
    """The rows in a range of places. A place that is larger than a node is shared among several leaves."""

    first: int
    stop: int
    share: int
    shares: int


def solve_region_leaves(partitions: Partitions, plan: Plan, monitor: Monitor, saved: State | None) -> Coefficients:
    leaves = _leaves(partitions, plan)
    objectives, found = np.full(len(leaves), np.nan), [Coefficients.none()]  # NaN until a leaf is solved
    if saved and len(saved.get("leaves", ())) == len(leaves):
        objectives, found = saved["leaves"].copy(), [Coefficients(saved["keys"], saved["values"])]
    remaining = np.flatnonzero(np.isnan(objectives)).tolist()
    for wave in partitions.waves(remaining, 8):
        everywhere = (dict.fromkeys(range(len(partitions)), leaves[at]) for at in wave)
        gatherings = [Gathering(partial(_select, plan), each, partial(_solve, plan)) for each in everywhere]
        for at, (support, objective) in zip(wave, partitions.gather(gatherings), strict=True):
            found, objectives[at] = [*found, support], objective
        monitor.offer("cascade", partial(_state, found, objectives.copy()))
        monitor.report(Event("leaves", int(np.count_nonzero(~np.isnan(objectives))), total=len(leaves)))
    start = Coefficients.latest(found)
    if remaining:
        monitor.report(
            Event("level", 0, {"objective": objectives.sum(), "n_support": len(start.keys), "nodes": len(leaves)})
        )
    return start


def _state(found: list[Coefficients], objectives: Array) -> State:
    return Coefficients.latest(found)._asdict() | {"leaves": objectives}


def _leaves(partitions: Partitions, plan: Plan) -> list[Leaf]:
    assert plan.regions is not None
    counts, leaves = partitions.total(_counts, plan), []
    for first, stop in pairwise(plan.regions.cut(counts, plan.max_rows).tolist()):
        shares = -(-int(counts[first:stop].sum()) // plan.max_rows)
        leaves += [Leaf(first, stop, share, shares) for share in range(shares)]
    return leaves


def _counts(partition: Partition, plan: Plan) -> Array:
    """The problem's rows in each place."""
    assert plan.regions is not None
    return np.bincount(places_in(partition, plan)[plan.problem.members(partition)[0]], minlength=plan.regions.size)


def _select(plan: Plan, partition: Partition, leaf: Leaf) -> Piece:
    variables = plan.problem.variables(partition)
    places = places_in(partition, plan)[variables.kernel_rows]
    rows = np.flatnonzero((leaf.first <= places) & (places < leaf.stop)).reshape(-1, plan.problem.per_row)
    own = rows[(leaf.share + partition.index) % leaf.shares :: leaf.shares]
    return Piece.of(partition, plan, variables.take(own.ravel()))


def _solve(plan: Plan, pieces: list[Piece], threads: int) -> tuple[Coefficients, float]:
    (variables, rows), settings = Piece.join(pieces), plan.settings
    budget = Budget(settings.step_limit(len(variables)), time.monotonic() + SLICE_SECONDS)
    descent = PatchDescent(gram_between(plan.form, rows, rows, threads), budget, settings.shrinking, plan.before_step)
    objective, support = solve_regions(descent, variables, plan.problem.start, settings.tol), variables.support()
    return Coefficients(support.keys, support.beta), objective
