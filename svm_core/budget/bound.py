"""A lower bound on the exact SVM's optimum, from the alphas that a model on a few vectors implies.

Any feasible beta gives one: p'beta - beta'K beta / 2, where a squared loss adds its ridge to K. The part of beta'K beta
within the vectors' span is known, and so is the ridge's. The rest is the sum over the rows of beta_i r(x_i), where r is
what the span misses of the function K beta. Each term costs a kernel value for every row, so beyond a certain size a
sample estimates the sum, and its error widens the bound.
"""

from typing import NamedTuple

import numpy as np

from svm_core.budget import passes
from svm_core.budget.basis import Basis
from svm_core.budget.descent import Descended
from svm_core.budget.passes import BudgetTask, Point, in_order
from svm_core.kernels.rows import Rows
from svm_core.kernels.sources import distinct_rows, gram_between
from svm_core.monitor import Event, Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition
from svm_core.solver.rounding import STANDARD_ERRORS
from svm_core.stored.matrices import Array, Matrix, stack

FIRST_ROWS = 4096  # of the sample, and the most that are held at once
SMALL_WORK = 1e10  # kernel values, up to which the sample may grow
MOST_WIDENING = 0.5  # of the gap, under which it stops growing
SUMMING_ERROR = 1e-10  # of an objective's terms


class _Dual(NamedTuple):
    """What a partition needs to find its part of beta."""

    task: BudgetTask
    point: Point
    band: float
    balance: Array


def exact_bounds(
    partitions: Partitions, task: BudgetTask, basis: Basis, found: Descended, monitor: Monitor
) -> tuple[float, float]:
    """The exact optimum lies between these."""
    balance, primal = found.slope.balance, found.primal * (1 + SUMMING_ERROR) + basis.rounding(found.w)
    dual, linear = _Dual(task, found.point, found.band, balance), float(balance @ found.slope.linear)
    support, size = in_order(partitions, _sizes, dual)
    if linear <= 0 or not size:
        return max(0.0, linear * (1 - SUMMING_ERROR)), primal
    pull = balance @ found.slope.pull
    spanned = basis.coefficients(basis.whitener @ pull)
    known, most = float(spanned @ pull + balance**2 @ found.slope.ridge), max(FIRST_ROWS, SMALL_WORK / support)
    rate, terms, sizes, before = 0.0, np.zeros(0), np.zeros(0), 0.0
    while True:
        before, rate = rate, np.inf if support <= len(terms) + 2 * FIRST_ROWS else rate + FIRST_ROWS / size
        X, beta, new = (stack(each) for each in zip(*partitions.map(_drawn, dual, before, rate), strict=True))
        terms, sizes = np.append(terms, beta * _missed(partitions, dual, X, spanned)), np.append(sizes, new)
        chances = np.minimum(rate * sizes, 1)
        estimate = known + max(0.0, float(np.sum(terms / chances)))
        error = STANDARD_ERRORS * np.sqrt(np.sum((1 - chances) * (terms / chances) ** 2))
        error += SUMMING_ERROR * (known + np.sum(np.abs(terms) / chances)) + basis.rounding(basis.whitener @ pull)
        hoped, bound = (best_dual(linear * (1 - SUMMING_ERROR), each) for each in (estimate, estimate + error))
        monitor.report(Event("bound", len(terms), {"gap": 1 - bound / primal}))
        if rate == np.inf or rate * size + FIRST_ROWS > most or hoped - bound <= MOST_WIDENING * (primal - hoped):
            return bound, primal


def best_dual(linear: float, squared_norm: float) -> float:
    """Any share of a feasible beta is feasible too."""
    share = 1.0 if squared_norm <= linear else linear / squared_norm
    return float(share * linear - share**2 * squared_norm / 2)


def _missed(partitions: Partitions, dual: _Dual, X: Matrix, spanned: Array) -> Array:
    """r at these rows."""
    form, count = dual.task.form, X.shape[0]
    if not count:
        return np.zeros(0)
    rows = form.rows(X)
    within = gram_between(form, rows, dual.task.vectors).product(np.arange(count), np.arange(len(spanned)), spanned)
    return np.asarray(in_order(partitions, _products, dual, rows) - within)


def _betas(partition: Partition, dual: _Dual) -> tuple[passes.Block, Array]:
    """One for each of the block's rows."""
    block = passes.block_of(partition, dual.task)
    alpha = passes.alphas(partition, dual.task, block, dual.point, dual.band)
    return block, np.bincount(block.places, alpha * np.where(block.y > 0, dual.balance[0], -dual.balance[1]))


def _support(partition: Partition, dual: _Dual) -> tuple[Array, Array, Array]:
    """The rows whose beta is not zero: their positions, their betas, and how large their terms may be."""
    (block, beta), form = _betas(partition, dual), dual.task.form
    positions, beta = distinct_rows(block.positions)[0][beta != 0], beta[beta != 0]
    lengths = 1.0 if form.kernel.radial else np.sqrt(form.largest_value(form.norms(partition.features(positions))))
    return positions, beta, np.abs(beta) * lengths


def _sizes(partition: Partition, dual: _Dual) -> tuple[int, float]:
    sizes = _support(partition, dual)[2]
    return len(sizes), float(sizes.sum())


def _drawn(partition: Partition, dual: _Dual, before: float, rate: float) -> tuple[Matrix, Array, Array]:
    """The rows that join the sample as each one's chance rises from `before` to `rate` times its size."""
    positions, beta, sizes = _support(partition, dual)
    with np.errstate(divide="ignore"):
        lots = passes.lots(partition, dual.task.problem, 2, len(sizes)) / sizes
    new = (before <= lots) & (lots < rate)
    return passes.features_at(partition, positions[new]), beta[new], sizes[new]


def _products(partition: Partition, dual: _Dual, rows: Rows) -> Array:
    block, beta = _betas(partition, dual)
    used = np.flatnonzero(beta)
    return passes.towards(dual.task, rows, block).product(np.arange(len(rows.offsets)), used, beta[used])
