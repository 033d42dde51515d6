"""What one partition contributes to a Newton step on the smoothed hinge."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.form import KernelForm
from svm_core.kernels.rows import Rows, add_row, dot_row
from svm_core.kernels.simd import item
from svm_core.methods.conclusion import vectors_of
from svm_core.methods.solutions import Vectors
from svm_core.partitions.partition import Partition
from svm_core.problems.certificate import Sums
from svm_core.problems.problem import Problem
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

LINE_BINS = 256


@dataclass(frozen=True)
class NewtonTask:
    problem: Problem
    form: KernelForm
    token: str


class Point(NamedTuple):
    """w, then the intercept, for centred rows, as `base + theta`.

    Alpha is a large stiffness times a tiny slack. Once the rounding of a slack would show in it, most of the
    weights move to `base`: their rounding is then a fixed part of the problem, and `theta` can correct for it.
    """

    theta: Array
    stiffness: float
    base: Array

    @property
    def w(self) -> Array:
        return np.asarray(self.base[:-1] + self.theta[:-1])

    def rebased(self) -> "Point":
        return Point(np.zeros_like(self.theta), self.stiffness, self.base + self.theta)


class Slope(NamedTuple):
    """Sums over rows, with x extended by a 1."""

    pull: Array  # alpha y x
    free_pull: Array  # the same over the free rows
    curvature: Array  # weight x x' over the free rows; only the lower triangle is meant
    alpha: float
    free: float  # their weight
    free_slack: float  # weighted
    excess: float  # (C - alpha) * slack over the free rows: the duality gap that smoothing leaves
    support: float
    linear: float  # p'beta


class _Block(NamedTuple):
    """One entry for each variable. Its slack is y * (p - g), with y the sign of its box.

    Sparse rows are in order of length, so that the processor can predict where each one's loop ends.
    """

    rows: Rows
    y: Array
    linear: Array
    weights: Array
    order: Array  # each one's place among the problem's variables


def _block(partition: Partition, task: NewtonTask) -> _Block:
    def build() -> _Block:
        terms = task.problem.terms(partition)
        rows, order = task.form.rows(partition.features(terms.positions)), np.arange(len(terms.positions))
        if len(rows.starts):
            order = np.argsort(np.diff(rows.starts).astype(np.int16), kind="stable")
            rows = rows.take(order)
        return _Block(rows, 1.0 - 2 * terms.sides[order], terms.linear[order], terms.weights[order], order)

    return partition.remember("rows", task.token, build)


def _values(block: _Block, weights: Array) -> Array:
    return np.asarray(block.rows.times(weights[:-1].copy(), np.arange(len(block.y))) + weights[-1])


def _slacks(partition: Partition, task: NewtonTask, block: _Block, point: Point) -> Array:
    """Every pass takes them from here, so that all round alike."""

    def compute() -> Array:
        token = (task.token, point.base.tobytes())
        base = partition.remember("base", token, lambda: _values(block, point.base)) if point.base.any() else 0.0
        return np.asarray(block.y * (block.linear - base - _values(block, point.theta)))

    return partition.remember("slacks", (task.token, point.base.tobytes(), point.theta.tobytes()), compute)


def extent(partition: Partition, task: NewtonTask) -> tuple[float, int, Array]:
    """The largest squared norm, the features, and the variables on each side."""
    terms = task.problem.terms(partition)
    norms = task.form.norms(partition.features(terms.positions))
    return norms.max(initial=0), partition.width, np.bincount(terms.sides, minlength=2)


def slope(partition: Partition, task: NewtonTask, point: Point) -> Slope:
    block = _block(partition, task)
    rows, y, weights = block.rows, block.y, block.weights
    pulls, totals, free = np.zeros((2, rows.width + 1)), np.zeros(6), np.empty(len(y), np.int64)
    slacks = _slacks(partition, task, block, point)
    count = _slope(block, task.problem.bound, point.stiffness, slacks, pulls, totals, free)
    return Slope(pulls[0] + pulls[1], pulls[1], second_moments(rows, free[:count], weights[free[:count]]), *totals)


def second_moments(rows: Rows, index: Array, weights: Array) -> Array:
    """The lower triangle of sum(weight x x'), with x extended by a 1."""
    if len(rows.starts):
        out = np.zeros((rows.width + 1, rows.width + 1))
        _sparse_moments(rows, index, weights, out)
        return out
    scaled = np.empty((len(index), rows.width + 1))
    scaled[:, -1] = np.sqrt(weights)
    np.multiply(rows.values.reshape(-1, rows.width).take(index, axis=0), scaled[:, -1:], out=scaled[:, :-1])
    return np.asarray(scaled.T @ scaled)


def line_edges(low: float, high: float) -> Array:
    return np.asarray(low * np.exp(np.log(high / low) * np.arange(LINE_BINS + 1) / LINE_BINS))


def line(partition: Partition, task: NewtonTask, point: Point, direction: Array, low: float, high: float) -> Array:
    """Along `direction`, the loss's derivative at `line_edges[e]` is the sum over bins up to e of [0] + [1] * t."""
    block, bins = _block(partition, task), np.zeros((2, LINE_BINS + 1))
    _line(
        block,
        task.problem.bound,
        point.stiffness,
        _slacks(partition, task, block, point),
        direction.copy(),
        low,
        high,
        bins,
    )
    return bins


def variables_at(partition: Partition, task: NewtonTask, point: Point, w: Array) -> Variables:
    """The dual variables that `point` implies, with their gradient under `w`."""
    block, variables = _block(partition, task), task.problem.variables(partition)
    alpha = np.clip(point.stiffness * _slacks(partition, task, block, point), 0, task.problem.bound)
    variables.assign(block.order, block.y * alpha * block.weights)
    variables.gradient[block.order] -= block.rows.times(w.copy(), np.arange(len(variables)))
    return variables


def extremes(partition: Partition, task: NewtonTask, point: Point, w: Array) -> Extremes:
    return variables_at(partition, task, point, w).extremes()


def sums(partition: Partition, task: NewtonTask, point: Point, w: Array, offsets: Array, tol: float) -> Sums:
    return Sums.of(variables_at(partition, task, point, w), offsets, 1.0, tol)


def vectors(task: NewtonTask, point: Point, w: Array, offsets: Array, partition: Partition) -> Vectors:
    return vectors_of(task.problem, variables_at(partition, task, point, w), offsets)


@compiled
def _slope(block: _Block, C: float, stiffness: float, slacks: Array, pulls: Array, totals: Array, free: Array) -> int:
    rows, y, weights = block.rows, block.y, block.weights
    count = 0
    for row in range(len(y)):
        slack = slacks[row]
        if slack <= 0:
            continue
        is_free = stiffness * slack < C
        alpha = min(stiffness * slack, C) * weights[row]
        add_row(rows, row, alpha * y[row], pulls[int(is_free)])
        pulls[int(is_free), rows.width] += alpha * y[row]
        totals[0] += alpha
        totals[4] += 1
        totals[5] += alpha * y[row] * block.linear[row]
        if is_free:
            free[count] = row
            count += 1
            totals[1] += weights[row]
            totals[2] += weights[row] * slack
            totals[3] += (C * weights[row] - alpha) * slack if np.inf > C else 0.0
    return count


@compiled
def _line(
    block: _Block, C: float, stiffness: float, slacks: Array, direction: Array, low: float, high: float, bins: Array
) -> None:
    """A row's term is -alpha(t) * rate, where its slack is slack - t * rate. It has a kink at each clip."""
    rows, y, weights = block.rows, block.y, block.weights
    width, density, constant, gain = C / stiffness, LINE_BINS / np.log(high / low), 0.0, 0.0
    for row in range(len(y)):
        slack = slacks[row]
        rate = y[row] * (dot_row(rows, row, direction) + direction[rows.width])
        first, last, pull = slack - low * rate, slack - high * rate, stiffness * weights[row] * rate
        constant -= pull * (width if first >= width else slack if first > 0 else 0.0)
        gain += pull * rate if 0 < first < width else 0.0
        for level, crosses, enters in (
            (0.0, (first > 0) != (last > 0), first <= 0),
            (width, (first >= width) != (last >= width), first >= width),
        ):
            if crosses:
                at = min(max(int(np.log(max((slack - level) / rate / low, 1.0)) * density) + 1, 1), LINE_BINS)
                sign = 1.0 if enters else -1.0
                bins[0, at] -= sign * pull * (slack - level)
                bins[1, at] += sign * pull * rate
    bins[0, 0], bins[1, 0] = constant, gain


@compiled
def _sparse_moments(rows: Rows, index: Array, weights: Array, out: Array) -> None:
    """Each row's features must be in rising order."""
    for position, row in enumerate(index):
        start, weight = rows.starts[row], weights[position]
        for entry in range(start, rows.starts[row + 1]):
            target, factor = out[rows.features[entry]], weight * rows.values[entry]
            for other in range(start, entry + 1):
                target[np.uint64(item(rows.features, other))] += factor * item(rows.values, other)
        add_row(rows, row, weight, out[rows.width])
        out[rows.width, rows.width] += weight
