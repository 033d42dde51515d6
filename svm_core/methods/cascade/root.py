"""The root of a feedback round: it solves for the partitions' candidates alone.

Every other coefficient stays fixed and enters through the gradient, so the root never needs all the support vectors.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svm_core.kernels.gram import Gram
from svm_core.kernels.sources import gram_between, gram_within
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.pieces import Columns, Piece
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.cascade.scan import Report
from svm_core.solver.descent import Budget
from svm_core.solver.patches import descent_on
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

REDUCTION = 0.2  # the root is solved to this share of the whole gap
NARROW_REDUCTION = 0.04  # with a narrow kernel, the rows outside the root undo less of its work
STEPS_PER_VARIABLE = 300
OVERLAP_FROM = 4  # active variables for each of the root's rows


class Move(NamedTuple):
    """What one round changes."""

    values: Coefficients  # new ones, with zeros
    change: Coefficients
    columns: Columns  # the change, by row
    objective: float  # this and the next two are gains
    linear: float
    n_support: int
    steps: float
    details: dict[str, float]


def solve_root(
    plan: Plan, reports: Sequence[Report], unseen: Move | None, tol: float, budget: Budget, n_support: int, threads: int
) -> Move:
    """`unseen` is a move that the reports do not know of yet."""
    began = time.perf_counter()
    before, rows = Piece.join([report.candidates for report in reports])
    sent = _size(*rows.arrays, *before.arrays)
    if len(before) > plan.max_rows:  # there are more partitions than places for their ends
        before = before.take(np.sort(before.working_set(plan.max_rows, before.keys[:0])))
    if unseen:
        _apply(unseen, before, gram_between(plan.form, rows, unseen.columns.rows, threads))
    has_all = len(before) == sum(report.active for report in reports)
    reduction = REDUCTION if plan.regions is None else NARROW_REDUCTION
    target = max(0.95 * tol, 0 if has_all else reduction * Extremes.over([each.extremes for each in reports]).gap)
    budget.steps = allowed = min(budget.steps, STEPS_PER_VARIABLE * len(before))
    before_step = plan.before_step if np.count_nonzero(before.beta) == n_support else None
    after = before.copy()
    gram = gram_within(plan.form, rows, threads, plan.settings.cache_bytes)
    descent_on(gram, budget, plan.settings.shrinking, before_step).run(after, target)

    moved = np.flatnonzero(after.beta != before.beta)
    before, after = before.take(moved), after.take(moved)
    change = Coefficients(after.keys, after.beta - before.beta)
    by_row = Coefficients.total([change._replace(keys=after.kernel_rows)])
    columns = Columns(rows.take(by_row.keys), by_row.values)
    details = {"root_rows": len(rows.offsets), "moved": len(moved), "root_seconds": time.perf_counter() - began}
    details |= {"bytes_up": sent, "bytes_down": _size(*columns.rows.arrays, columns.weights, *change)}
    price = allowed - budget.steps + len(rows.offsets)  # a round has one even if it takes few steps
    return Move(Coefficients(after.keys, after.beta), change, columns, *_gains(before, after), price, details)


def worth_overlapping(reports: Sequence[Report]) -> bool:
    """Older candidates cost a few more rounds, which pays only where a scan is far more work than the root."""
    offered = sum(len(report.candidates.rows.offsets) for report in reports)
    return len(reports) > 1 and sum(report.active for report in reports) >= OVERLAP_FROM * offered


def _apply(move: Move, variables: Variables, gram: Gram) -> None:
    _, own, theirs = np.intersect1d(variables.keys, move.values.keys, assume_unique=True, return_indices=True)
    variables.assign(own, move.values.values[theirs])
    weights = move.columns.weights
    variables.gradient -= gram.product(variables.kernel_rows, np.arange(len(weights)), weights)


def _gains(before: Variables, after: Variables) -> tuple[float, float, int]:
    change = after.beta - before.beta
    objective, linear = np.sum(change * (before.gradient + after.gradient)) / 2, np.sum(change * after.linear)
    return float(objective), float(linear), int(np.count_nonzero(after.beta) - np.count_nonzero(before.beta))


def _size(*arrays: Array) -> int:
    return sum(array.nbytes for array in arrays)
