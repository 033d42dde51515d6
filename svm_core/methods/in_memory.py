"""Pairs of classes whose rows fit in one place, each solved whole."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from svm_core.errors import NotSeparableError
from svm_core.methods.newton.newton import fit_hinge, suits_newton
from svm_core.methods.settings import Pair, SvmSettings
from svm_core.methods.solutions import Listed, PairFit
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems import hard_margin
from svm_core.problems.certificate import Balance, Certificate, Sums, intercept_of, slack_of
from svm_core.solver.converge import KernelRows, Outcome, allowed_error, solve, start
from svm_core.solver.descent import Budget
from svm_core.threads import run_each

# Pairs under this many rows are too short for threads to help within one, so they run side by side.
SIDE_BY_SIDE_ROWS = 20_000


def solve_pairs(partition: Partition, settings: SvmSettings, pairs: Sequence[Pair], threads: int) -> list[PairFit]:
    """The keys of the support vectors are positions in `partition`."""
    X, deadline = partition.features(), time.monotonic() + settings.max_seconds
    sizes = np.bincount(partition.codes, minlength=len(pairs[0].weighting.classes))
    largest = max(sizes[pair.first] + sizes[pair.second] for pair in pairs)
    outer = threads if len(pairs) >= 2 * threads and largest <= SIDE_BY_SIDE_ROWS else 1
    if suits_newton(settings, X.shape[1]):
        return run_each(partial(_linear_pair, partition, settings, threads // outer), pairs, outer)
    largest_bound = settings.C * max(pairs[0].weighting.of(partition).max(), 1e-300)
    data = KernelRows(settings.kernel, X, allowed_error(settings.tol, largest_bound))
    return run_each(partial(_kernel_pair, partition, data, settings, deadline, threads // outer), pairs, outer)


def _kernel_pair(
    partition: Partition, data: KernelRows, settings: SvmSettings, deadline: float, threads: int, pair: Pair
) -> PairFit:
    positions, y, lower, upper = pair.terms(partition)
    limit = settings.step_limit(len(y))
    budget, outcome = Budget(limit, deadline), Outcome.CONVERGED
    variables = start(data.gram(False, threads), positions, y, lower, upper)
    if len(y):
        radius = hard_margin.radius_of(data.exact, data.reach[positions].max())
        stretch = partial(hard_margin.stretch, radius) if settings.hard else None
        outcome = solve(data, variables, y, settings.tol, budget, threads, settings.shrinking, stretch)

    balance = Balance.of(variables)
    intercept = intercept_of([balance])
    sums = Sums.of(variables, intercept, settings.tol)
    gave_up = outcome is not Outcome.CONVERGED and settings.max_steps is None and time.monotonic() < deadline
    if settings.hard and gave_up and balance.extremes.gap >= hard_margin.SEPARATED_GAP:
        raise NotSeparableError(hard_margin.margin_bound(sums.alpha, sums.squared_norm))
    support = variables.take(np.flatnonzero(variables.beta))
    listed = Listed(support.rows, support.beta, slack_of(support, intercept))
    certificate = Certificate(outcome, balance.extremes.gap, sums, settings.hard)
    return PairFit(listed, intercept, certificate, steps=int(limit - budget.steps))


def _linear_pair(partition: Partition, settings: SvmSettings, threads: int, pair: Pair) -> PairFit:
    members = np.flatnonzero((partition.codes == pair.first) | (partition.codes == pair.second))
    X = partition.features(members)
    blocks = InMemory.of(X, partition.codes[members], pair.weighting.of(partition)[members], threads)
    fit = fit_hinge(
        blocks, replace(pair, weighting=Weighting(np.ones_like(pair.weighting.classes))), settings, Monitor()
    )

    def listed(block: Partition) -> Listed:
        positions, beta, slack = fit.support.rows(block)
        return Listed(members[block.store["row_ids"][positions]], beta, slack)

    return replace(fit, support=Listed.join(blocks.map(listed)))
