"""A partition's side of the feedback rounds: the gradient of its own rows.

That gradient is a cache. It carries a version, and a partition that lacks the expected one says so, to be
rebuilt from the coefficients. Shrinking is a stack of layers: only the last is kept up to date.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from svm_core.kernels.cpu import Gram
from svm_core.kernels.rows import Rows
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.settings import labels_of
from svm_core.methods.solutions import Listed
from svm_core.partitions.partition import Partition, keys_of, positions_of
from svm_core.problems.certificate import Balance, Sums, slack_of
from svm_core.solver.audit import audit
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array

# The worst violators crowd into one region, where a few steps satisfy them all. So this share of the places that
# free support vectors leave goes to rows drawn at random from all that could move.
SPREAD = 0.6


class Columns(NamedTuple):
    """Rows with a weight each: the coefficients, or a change in them."""

    rows: Rows
    weights: Array


class Report(NamedTuple):
    extremes: Extremes
    active: int
    movable: int
    objective: float  # this partition's share; whole only while it has one layer
    candidates: Variables  # whose `rows` are keys
    rows: Rows


@dataclass
class Scan:
    partition: Partition
    plan: Plan
    layers: list[int]  # the version at which each was made
    active: Variables  # the last layer; its `rows` are positions in the partition

    def subtract(self, variables: Variables, columns: Columns, at: Array | slice = slice(None)) -> None:
        positions = variables.rows[at]
        if len(positions) and len(columns.weights):
            rows, index = rows_at(self.partition, self.plan, positions)
            gram = Gram(self.plan.form, rows, columns.rows.writable())
            variables.gradient[at] -= gram.product(index, np.arange(len(columns.weights)), columns.weights.copy())

    def report(self, quota: int) -> Report:
        """Offer the root the free support vectors, the worst violators and a spread of others: `quota` at most."""
        active, extremes = self.active, self.active.extremes()
        if len(active) <= quota:
            chosen = np.arange(len(active))
        else:
            draw = np.random.default_rng([self.partition.index, self.partition.store["scan"][0][1]])
            free = _at_most(np.flatnonzero(active.free()), min(3 * quota // 4, quota - 2), draw)
            pool = np.flatnonzero(active.movable(extremes) & ~active.free())
            spread = _at_most(pool, int(SPREAD * (quota - 2 - len(free))), draw)
            chosen = np.sort(active.working_set(quota, np.concatenate([free, spread])))
        candidates = active.take(chosen)
        rows = take_rows(self.partition, self.plan, candidates.rows)
        candidates.rows = keys_of(self.partition.index, candidates.rows)
        support = np.flatnonzero(active.beta) if len(self.layers) == 1 else chosen[:0]
        objective = np.sum(active.beta[support] * (labels_of(active.upper[support]) + active.gradient[support])) / 2
        movable = int(np.count_nonzero(active.movable(extremes)))
        return Report(extremes, len(active), movable, float(objective), candidates, rows)


def _at_most(positions: Array, count: int, draw: np.random.Generator) -> Array:
    return positions if len(positions) <= count else draw.choice(positions, count, replace=False, shuffle=False)


def rows_at(partition: Partition, plan: Plan, positions: Array) -> tuple[Rows, Array]:
    """Prepared rows, and where in them these positions are."""
    if partition.in_memory:
        return partition.remember("rows", plan.token, lambda: plan.form.rows(partition.features())), positions
    return plan.form.rows(partition.features(positions)), np.arange(len(positions))


def take_rows(partition: Partition, plan: Plan, positions: Array) -> Rows:
    rows, index = rows_at(partition, plan, positions.copy())
    return rows.take(index)


def _save(scan: Scan, version: int) -> None:
    scan.partition.store[f"layer{len(scan.layers)}"] = scan.active
    scan.partition.store["scan"] = ((scan.plan.token, version), scan.layers)


def rebuild(partition: Partition, plan: Plan, version: int, quota: int, columns: Columns, own: Coefficients) -> Report:
    positions, y, lower, upper = plan.pair.terms(partition)
    beta = np.zeros(len(y))
    beta[np.searchsorted(positions, positions_of(own.keys))] = own.values
    scan = Scan(partition, plan, [version], Variables(positions, beta, lower, upper, y))
    scan.subtract(scan.active, columns)
    _save(scan, version)
    return scan.report(quota)


def open_scan(partition: Partition, plan: Plan, version: int) -> Scan | None:
    stamp, layers = partition.store.get("scan", (None, None))
    if stamp != (plan.token, version):
        return None
    return Scan(partition, plan, layers, partition.store[f"layer{len(layers)}"])


def step(
    partition: Partition, plan: Plan, version: int, quota: int, action: Callable[..., None], *arguments: Any
) -> Report | None:
    """Take the scan from the version before to this one, or return None if it is not there."""
    if (scan := open_scan(partition, plan, version - 1)) is None:
        return None
    del partition.store["scan"]  # an interrupted action must not pass for a whole one
    action(scan, version, *arguments)
    _save(scan, version)
    return scan.report(quota)


def advance(scan: Scan, version: int, values: Coefficients, change: Columns, narrow: Extremes | None) -> None:
    """Take in the root's new coefficients, first setting aside the rows that `narrow` says will not move."""
    own = values.within(scan.partition.index)
    moved = np.searchsorted(scan.active.rows, positions_of(own.keys))
    if narrow is not None:
        kept = scan.active.movable(narrow)
        kept[moved] = True
        scan.active, scan.layers = scan.active.take(np.flatnonzero(kept)), [*scan.layers, version]
        moved = np.searchsorted(scan.active.rows, positions_of(own.keys))
    scan.active.beta[moved] = own.values
    scan.subtract(scan.active, change)


def widen(scan: Scan, version: int, layer: int, net_change: Columns) -> None:
    """Drop a layer: the rows that it set aside catch up on all that has changed since."""
    if len(scan.layers) == 1 or scan.layers[-1] != layer:  # rebuilt since, so it never had that layer
        return
    inner, scan.layers = scan.active, scan.layers[:-1]
    scan.active = scan.partition.store[f"layer{len(scan.layers)}"]
    at = np.searchsorted(scan.active.rows, inner.rows)
    scan.active.put(at, inner)
    scan.subtract(scan.active, net_change, np.delete(np.arange(len(scan.active)), at))


def check(scan: Scan, version: int, extremes: Extremes, support: Columns) -> None:
    """The float64 audit of this partition's rows. `support` is prepared for the exact form."""
    form, active = scan.plan.in_float64().form, scan.active
    X, columns, weights = scan.partition.features(active.rows), support.rows.writable(), support.weights.copy()

    def exact(at: Array) -> Array:
        gram = Gram(form, form.rows(X[at]), columns)
        return labels_of(active.upper[at]) - gram.product(np.arange(len(at)), np.arange(len(weights)), weights)

    audit(active, extremes, exact, form.norms(X), sample=64)


def balance(partition: Partition, plan: Plan, version: int) -> Balance | None:
    scan = open_scan(partition, plan, version)
    return None if scan is None else Balance.of(scan.active)


def conclude(partition: Partition, plan: Plan, version: int, intercept: float) -> tuple[Sums, Listed] | None:
    if (scan := open_scan(partition, plan, version)) is None:
        return None
    support = scan.active.take(np.flatnonzero(scan.active.beta))
    listed = Listed(keys_of(partition.index, support.rows), support.beta, slack_of(support, intercept))
    return Sums.of(scan.active, intercept, plan.settings.tol), listed
