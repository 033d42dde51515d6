"""The mini-batch perceptron, with iterative parameter mixing across partitions (McDonald et al., 2010).

More than two classes are trained one against the rest.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svm_core.errors import UnsolvableError
from svm_core.fitting import Fit
from svm_core.jit import compiled, read_only
from svm_core.kernels.rows import Rows, add_row, dot_row
from svm_core.kernels.simd import item, prefetch
from svm_core.linear.used_columns import UsedColumns
from svm_core.monitor import Event, Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.partitions.sample import sample_of
from svm_core.stored.machines import LinearMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse

LOOK_AHEAD = 12  # rows fetched early, which hides the cache misses of a shuffled order


@dataclass(frozen=True)
class PerceptronSettings:
    batch_size: int = 32
    learning_rate: float = 1.0
    max_epochs: int | None = None
    average: bool = True
    shuffle: bool = True
    seed: int = 0
    start: Array | None = None  # (outputs, features + 1), the intercept last

    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> "PerceptronFit":
        weights = fit_perceptron(partitions, self, weighting, sample_of(partitions), monitor)
        metrics = {"epochs": float(weights.epochs), "mistakes": weights.mistakes}
        return PerceptronFit(weights.machine(self.average), metrics=metrics, weights=weights)


class Weights(NamedTuple):
    """Both are (outputs, features + 1), with the intercept last."""

    current: Array
    mean: Array  # of the weights after each batch so far
    batches: float = 0.0
    epochs: int = 0
    mistakes: int = -1  # in the last epoch

    @classmethod
    def initial(cls, classes: int, features: int, start: Array | None) -> "Weights":
        shape = (1 if classes == 2 else classes, features + 1)
        if start is not None and start.shape != shape:
            raise UnsolvableError(
                f"the start weights must be {shape[0]} row(s) of {features} coefficients and an intercept, "
                f"not {start.shape[0]} of {start.shape[1] - 1}"
            )
        current = np.zeros(shape) if start is None else start.astype(np.float64)
        return cls(current, current)

    def machine(self, average: bool, finished: bool = True) -> LinearMachine:
        """Weights that make no mistake never change again, so they are the limit of their own average."""
        chosen = self.mean if average and not (finished and self.mistakes == 0) else self.current
        return LinearMachine(chosen[:, :-1].copy(), chosen[:, -1].copy())


@dataclass(frozen=True, kw_only=True)
class PerceptronFit(Fit):
    weights: Weights  # from which it can go on

    @property
    def converged(self) -> bool:
        """Whether an epoch had no mistake. On noisy data none has, yet the model is usable and `outcome` no failure."""
        return bool(self.weights.mistakes == 0)


class _Least(float):
    """A number whose sum over partitions is their minimum."""

    def __add__(self, other: float) -> "_Least":
        return _Least(min(self, other))


def fit_perceptron(
    partitions: Partitions, settings: PerceptronSettings, weighting: Weighting, sample: Matrix, monitor: Monitor
) -> Weights:
    used = UsedColumns.of(partitions, sample) if settings.start is None else UsedColumns(sample.shape[1])
    weights = Weights.initial(len(weighting.classes), used.count, settings.start)
    if saved := monitor.saved("perceptron"):
        current, mean = used.narrow(saved["current"]), used.narrow(saved["mean"])
        weights = Weights(current, mean, float(saved["batches"]), int(saved["epochs"]), int(saved["mistakes"]))
    # By default 20 epochs, and more for a small table, where 20 would be only a few updates.
    epochs = settings.max_epochs or int(np.clip(200_000 // partitions.total(len), 20, 1000))
    settings = replace(settings, max_epochs=epochs)
    while weights.epochs < epochs and weights.mistakes != 0:
        weights = run_epoch(partitions, settings, weighting, used, weights, monitor)
    return weights._replace(current=used.widen(weights.current), mean=used.widen(weights.mean))


def run_epoch(
    partitions: Partitions,
    settings: PerceptronSettings,
    weighting: Weighting,
    used: UsedColumns,
    weights: Weights,
    monitor: Monitor,
) -> Weights:
    """Every partition starts from the same weights; their changes are mixed in proportion to their batches."""
    shared = (replace(settings, start=None), weighting, used, weights.current, weights.epochs)
    change, mean_change, batches, mistakes, cost, margin = partitions.total(_epoch, *shared)
    seen, batches = weights.batches + batches, max(batches, 1)
    mean = weights.mean + (weights.current + mean_change / batches - weights.mean) * (batches / max(seen, 1))
    weights = Weights(weights.current + change / batches, mean, seen, weights.epochs + 1, mistakes)
    if not np.isfinite(weights.current).all() or not np.isfinite(cost):
        raise UnsolvableError("the perceptron's weights overflow: scale the features, or lower the learning rate")
    monitor.offer("perceptron", lambda: {name: np.asarray(value) for name, value in weights._asdict().items()})
    values = {"mistakes": mistakes, "cost": cost, "margin": float(margin)}
    monitor.report(Event("epoch", weights.epochs, values, settings.max_epochs))
    return weights


def plain_rows(X: Matrix) -> Rows:
    """X itself, without a copy."""
    values = X.data if is_sparse(X) else X
    values = read_only(values, values.dtype if values.dtype == np.float32 else np.float64).ravel()
    features, starts = (X.indices, X.indptr) if is_sparse(X) else ((), ())
    return Rows(values, read_only(features, np.int32), read_only(starts, np.int64), np.zeros(0), X.shape[1])


def _epoch(
    partition: Partition,
    settings: PerceptronSettings,
    weighting: Weighting,
    used: UsedColumns,
    start: Array,
    epoch: int,
) -> tuple[Array, Array, int, int, float, _Least]:
    rows = partition.remember("rows", ("plain", used.count), lambda: plain_rows(used.features(partition)))
    codes, rates = partition.codes, weighting.of(partition)
    order = np.flatnonzero(rates)
    if settings.shuffle:
        _shuffle(order, np.random.SeedSequence([settings.seed, epoch, partition.index]).generate_state(1, np.uint64)[0])
    batches = -(-len(order) // settings.batch_size)
    current, lag = start.copy(), np.zeros(start.shape)
    wrong, mistakes, cost, margin = np.empty(min(settings.batch_size, len(order)), np.int64), 0, 0.0, np.inf
    for output, (w, own_lag) in enumerate(zip(current, lag, strict=True)):
        signed = np.where(codes == (1 if len(start) == 1 else output), rates, -rates)
        count, loss, least = _sweep(rows, order, signed, settings.learning_rate, settings.batch_size, w, own_lag, wrong)
        norm = np.sqrt(np.sum(w[:-1] ** 2))
        mistakes, cost, margin = mistakes + count, cost + loss, min(margin, least / norm if norm else 0.0)
    return batches * (current - start), batches * (current - start) - lag, batches, mistakes, cost, _Least(margin)


@compiled
def _sweep(
    rows: Rows, order: Array, signed: Array, rate: float, batch_size: int, w: Array, lag: Array, wrong: Array
) -> tuple[int, float, float]:
    """One epoch of the rule. `signed` is y times the row's weight. Returns mistakes, cost and the least y g.

    `lag` gathers each update times the batches before it, so that the mean of w is w - lag / batches.
    """
    mistakes, cost, least, line = 0, 0.0, np.inf, 64 // rows.values.itemsize
    for batch, first in enumerate(range(0, len(order), batch_size)):
        count = 0
        for position in range(first, min(first + batch_size, len(order))):
            ahead = item(order, min(position + LOOK_AHEAD, len(order) - 1))
            prefetch(signed, ahead)
            if not len(rows.starts):
                for k in range(0, min(rows.width, 8 * line) + line - 1, line):
                    prefetch(rows.values, ahead * rows.width + min(k, rows.width - 1))
            row = item(order, position)
            value = (dot_row(rows, row, w) + w[rows.width]) * np.copysign(1.0, item(signed, row))
            least = min(least, value)
            wrong[np.uint64(count)] = row
            count += value <= 0
            cost -= min(value, 0.0) * abs(item(signed, row))
        for at in range(count):
            step = rate * item(signed, wrong[at])
            add_row(rows, wrong[at], step, w)
            add_row(rows, wrong[at], step * batch, lag)
            w[rows.width] += step
            lag[rows.width] += step * batch
        mistakes += count
    return mistakes, cost, least


@compiled
def _shuffle(order: Array, state: np.uint64) -> None:
    """Fisher and Yates, on SplitMix64: quicker than NumPy's, and the same in every NumPy version."""
    for last in range(len(order) - 1, 0, -1):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = ((bits >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]
