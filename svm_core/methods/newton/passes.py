"""What one partition contributes to a Newton step on the smoothed hinge."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_core.jit import compiled
from svm_core.kernels.form import KernelForm
from svm_core.kernels.rows import Rows, add_row, dot_row
from svm_core.kernels.simd import item
from svm_core.methods.settings import Pair
from svm_core.partitions.partition import Partition
from svm_core.problems.certificate import Balance, Sums
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array

LINE_BINS = 256


@dataclass(frozen=True)
class Task:
    pair: Pair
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


class _Block(NamedTuple):
    rows: Rows
    positions: Array
    y: Array
    weights: Array


def _block(partition: Partition, task: Task) -> _Block:
    def build() -> _Block:
        positions, y, _, _ = task.pair.terms(partition)
        rows = task.form.rows(partition.features(positions))
        return _Block(rows, positions, y, task.pair.weighting.of(partition)[positions])

    return partition.remember("rows", task.token, build)


def _slacks(block: _Block, point: Point) -> Array:
    """1 - y g. Every pass takes it from here, so that all round alike."""
    slacks, index = np.ones(len(block.y)), np.arange(len(block.y))
    for part in (point.base, point.theta):
        if part.any():
            slacks -= block.y * (block.rows.times(part[:-1].copy(), index) + part[-1])
    return slacks


def extent(partition: Partition, task: Task) -> tuple[float, int, int, int]:
    """The largest squared norm, the features, and the rows of each class."""
    positions, y, _, _ = task.pair.terms(partition)
    X = partition.features(positions)
    return task.form.norms(X).max(initial=0), X.shape[1], int(np.sum(y < 0)), int(np.sum(y > 0))


def slope(partition: Partition, task: Task, point: Point) -> Slope:
    rows, _, y, weights = block = _block(partition, task)
    pulls, totals, free = np.zeros((2, rows.width + 1)), np.zeros(5), np.empty(len(y), np.int64)
    count = _slope(rows, y, weights, task.pair.C, point.stiffness, _slacks(block, point), pulls, totals, free)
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


def line(partition: Partition, task: Task, point: Point, direction: Array, low: float, high: float) -> Array:
    """Along `direction`, the loss's derivative at `line_edges[e]` is the sum over bins up to e of [0] + [1] * t."""
    rows, _, y, weights = block = _block(partition, task)
    bins = np.zeros((2, LINE_BINS + 1))
    _line(rows, y, weights, task.pair.C, point.stiffness, _slacks(block, point), direction.copy(), low, high, bins)
    return bins


def variables_at(partition: Partition, task: Task, point: Point, w: Array) -> Variables:
    """The dual variables that `point` implies, with their gradient under `w`."""
    rows, positions, y, weights = block = _block(partition, task)
    index, bound = np.arange(len(y)), y * task.pair.C * weights
    beta = y * np.clip(point.stiffness * _slacks(block, point), 0, task.pair.C) * weights
    return Variables(positions, beta, np.minimum(bound, 0), np.maximum(bound, 0), y - rows.times(w.copy(), index))


def balance(partition: Partition, task: Task, point: Point, w: Array) -> Balance:
    return Balance.of(variables_at(partition, task, point, w))


def sums(partition: Partition, task: Task, point: Point, w: Array, intercept: float, tol: float) -> Sums:
    return Sums.of(variables_at(partition, task, point, w), intercept, tol)


@compiled
def _slope(
    rows: Rows,
    y: Array,
    weights: Array,
    C: float,
    stiffness: float,
    slacks: Array,
    pulls: Array,
    totals: Array,
    free: Array,
) -> int:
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
        if is_free:
            free[count] = row
            count += 1
            totals[1] += weights[row]
            totals[2] += weights[row] * slack
            totals[3] += (C * weights[row] - alpha) * slack if np.inf > C else 0.0
    return count


@compiled
def _line(
    rows: Rows,
    y: Array,
    weights: Array,
    C: float,
    stiffness: float,
    slacks: Array,
    direction: Array,
    low: float,
    high: float,
    bins: Array,
) -> None:
    """A row's term is -alpha(t) * rate, where its slack is slack - t * rate. It has a kink at each clip."""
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
