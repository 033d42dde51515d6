"""What one partition contributes to a step of Newton's method.

A variable's slack is y (p - g), with y the sign of its box. The hinge is rounded off within a *band* of slacks around
zero, across which the variable's alpha rises evenly from 0 to its bound. A squared loss needs no rounding off,
and all its positive slacks count as within the band.

A partition caches a few numbers for each row. Any of them can be rebuilt from the `Point` alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from svm_core.budget.losses import Loss, loss_of
from svm_core.kernels.form import KernelForm
from svm_core.kernels.gram import Gram
from svm_core.kernels.rows import Rows
from svm_core.kernels.sources import distinct_rows, gram_between
from svm_core.partitions.interface import Partitions, add
from svm_core.partitions.partition import Partition
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array, Matrix

Result = TypeVar("Result")


@dataclass(frozen=True)
class BudgetTask:
    problem: Problem
    form: KernelForm
    vectors: Rows
    token: str

    @property
    def loss(self) -> Loss:
        return loss_of(self.problem)


class Point(NamedTuple):
    """A model, or a direction in which to change one."""

    coefficients: Array
    intercept: float
    number: int  # of the step that led to it
    length: float = 0.0  # of that step


class Slope(NamedTuple):
    """Sums over the variables. The first four are for each side apart."""

    pull: Array  # beta K(x, vectors)
    alpha: Array
    linear: Array  # p'beta
    ridge: Array  # what a squared loss adds to beta'K beta
    penalty: float  # the true loss
    excess: float  # the duality gap that smoothing leaves, if the loss is smoothed
    in_band: int
    band_bounds: float

    @property
    def balance(self) -> Array:
        """The factors on the two sides that make sum(beta) zero and keep it within the boxes."""
        return np.asarray(self.alpha.min() / np.maximum(self.alpha, 1e-300))


class Block(NamedTuple):
    """`rows` are those that take part. The rest has one entry for each variable."""

    rows: Rows
    places: Array  # of its row among `rows`
    positions: Array  # of its row in the partition
    y: Array
    linear: Array
    bounds: Array


def in_order(partitions: Partitions, function: Callable[..., Result], *shared: Any) -> Result:
    """As `total`, but added in one order, so that the number of workers changes no bit."""
    return reduce(add, partitions.map(function, *shared))


def block_of(partition: Partition, task: BudgetTask) -> Block:
    def build() -> Block:
        terms = task.problem.terms(partition)
        distinct, index = distinct_rows(terms.positions)
        rows, y = task.form.rows(partition.features(distinct)), 1.0 - 2 * terms.sides
        return Block(rows, index, terms.positions, y, terms.linear, task.problem.C * terms.weights)

    return partition.remember("budget.rows", task.token, build)


def _products(block: Block, task: BudgetTask, point: Point) -> Array:
    """y g(x) for each variable."""
    used = np.flatnonzero(point.coefficients)
    gram = gram_between(task.form, block.rows, task.vectors.writable())
    return np.asarray(block.y * (gram.product(block.places, used, point.coefficients[used]) + point.intercept))


def _cached(partition: Partition, name: str, key: object) -> Any:
    held = partition.cache.get(name)
    return held[1] if held is not None and held[0] == key else None


def _slacks(partition: Partition, task: BudgetTask, block: Block, point: Point) -> Array:
    """From those of the point before, if this partition has seen the step between them."""
    slacks = _cached(partition, "budget.slacks", (task.token, point.number))
    if slacks is None:
        before = _cached(partition, "budget.slacks", (task.token, point.number - 1))
        rates = _cached(partition, "budget.rates", (task.token, point.number))
        if before is None or rates is None:
            slacks = block.y * block.linear - _products(block, task, point)
        else:
            slacks = before - point.length * rates
        partition.cache["budget.slacks"] = ((task.token, point.number), slacks)
    return np.asarray(slacks)


def alphas(partition: Partition, task: BudgetTask, block: Block, point: Point, band: float) -> Array:
    return np.asarray(block.bounds * task.loss.shares(_slacks(partition, task, block, point) / band))


def towards(task: BudgetTask, targets: Rows, block: Block) -> Gram:
    """K(targets, the block's rows)"""
    return gram_between(task.form, targets.writable(), block.rows)


def largest_norm(partition: Partition, form: KernelForm) -> float:
    return float(form.norms(partition.features()).max(initial=0))


def moments(partition: Partition, problem: Problem) -> Array:
    """The number of variables, and the sums of p and of its square."""
    linear = problem.terms(partition).linear
    return np.array([len(linear), linear.sum(), np.sum(linear**2)])


def slope(partition: Partition, task: BudgetTask, point: Point, band: float) -> Slope:
    """Only the rows whose alpha has changed since the last call cost kernel values."""
    block, count = block_of(partition, task), len(point.coefficients)
    slacks, alpha = _slacks(partition, task, block, point), alphas(partition, task, block, point, band)
    before, pull = _cached(partition, "budget.pull", task.token) or (0.0, np.zeros((2, count)))
    change, gram, sides = block.y * (alpha - before), towards(task, task.vectors, block), (block.y > 0, block.y < 0)
    moved = [np.flatnonzero(side & (change != 0)) for side in sides]
    pull = pull + [gram.product(np.arange(count), block.places[at], change[at]) for at in moved]
    partition.cache["budget.pull"] = (task.token, (alpha, pull))

    gains, inside = alpha * block.y * block.linear, task.loss.curved(slacks / band)
    penalty, ridges = task.loss.penalty(block.bounds, slacks), alpha**2 * task.loss.ridges(block.bounds)
    sizes, linear, ridge = (np.array([each[side].sum() for side in sides]) for each in (alpha, gains, ridges))
    excess = penalty - float(np.sum(alpha * slacks))
    return Slope(pull, sizes, linear, ridge, penalty, excess, int(inside.sum()), float(block.bounds[inside].sum()))


def line(partition: Partition, task: BudgetTask, point: Point, band: float, direction: Point, lengths: Array) -> Array:
    """The loss's derivative along `direction`, after a step of each of the rising lengths."""
    block, key = block_of(partition, task), (task.token, direction.number)
    slacks, rates = _slacks(partition, task, block, point), _cached(partition, "budget.rates", key)
    if rates is None:
        rates = _products(block, task, direction)
        partition.cache["budget.rates"] = (key, rates)
    widths, falls, weights, shares = slacks / band, rates / band, block.bounds * rates, task.loss.shares
    return np.array([-np.einsum("i,i", shares(widths - length * falls), weights) for length in lengths])


def band_rows(partition: Partition, task: BudgetTask, point: Point, band: float, rate: float) -> tuple[Matrix, Array]:
    """Rows within the band, each with a chance of `rate` times its bound, and the bounds that they stand for."""
    block = block_of(partition, task)
    chances = np.minimum(rate * block.bounds, 1)
    drawn = lots(partition, task.problem, 1, len(chances)) < chances
    drawn &= task.loss.curved(_slacks(partition, task, block, point) / band)
    return features_at(partition, block.positions[drawn]), block.bounds[drawn] / chances[drawn]


def lots(partition: Partition, problem: Problem, purpose: int, count: int) -> Array:
    """Uniform numbers that are the same on any worker."""
    return np.random.default_rng([problem.weighting.seed, purpose, partition.index]).random(count)


def features_at(partition: Partition, positions: Array) -> Matrix:
    return partition.features(positions).astype(np.float64, copy=False)


def forget(partition: Partition) -> None:
    for name in [name for name in partition.cache if name.startswith("budget.")]:
        del partition.cache[name]
