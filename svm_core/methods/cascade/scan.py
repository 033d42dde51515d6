"""A partition's side of the feedback rounds: the gradient of its own rows.

That gradient is a cache. It carries a version, and a partition that lacks the expected one says so, to be
rebuilt from the coefficients. Shrinking is a stack of layers: only the last is kept up to date.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from svm_core.kernels.sources import AuditProduct
from svm_core.methods.cascade.candidates import choose_candidates
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.pieces import Columns, Piece, gram_at
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.conclusion import Share
from svm_core.methods.cross_checked import audit_on_device
from svm_core.partitions.partition import Partition
from svm_core.solver.rounding import Demand, Rounding
from svm_core.solver.variables import Extremes, Variables
from svm_core.stored.matrices import Array


class Report(NamedTuple):
    extremes: Extremes
    active: int
    movable: int
    objective: float  # this partition's share; whole only while it has one layer
    linear: float  # the same of p'beta
    rounding: Rounding  # after an audit
    candidates: Piece


class Stamp(NamedTuple):
    """What a partition's saved gradient is the gradient of."""

    token: str
    version: int
    layers: list[int]  # the version at which each was made


@dataclass
class Scan:
    partition: Partition
    plan: Plan
    version: int
    layers: list[int]
    active: Variables  # the last layer; its kernel rows are positions in the partition
    rounding: Rounding = field(default_factory=Rounding)

    def subtract(self, columns: Columns, at: Array | slice = slice(None)) -> None:
        positions = self.active.kernel_rows[at]
        if len(positions) and len(columns.weights):
            gram, index = gram_at(self.partition, self.plan, positions, columns.rows.writable())
            self.active.gradient[at] -= gram.product(index, np.arange(len(columns.weights)), columns.weights.copy())

    def save(self) -> None:
        self.partition.cache[f"layer{len(self.layers)}"] = self.active
        self.partition.cache["scan"] = Stamp(self.plan.token, self.version, self.layers)

    def report(self, quota: int) -> Report:
        active, extremes = self.active, self.active.extremes()
        movable = active.movable(extremes)
        offered = choose_candidates(self.partition, self.plan, self.version, active, movable, quota)
        candidates = Piece.of(self.partition, self.plan, active.take(offered))
        objective, linear = active.objective, active.linear_sum
        return Report(extremes, len(active), int(movable.sum()), objective, linear, self.rounding, candidates)


def begin(partition: Partition, plan: Plan, version: int, own: Coefficients) -> Scan:
    """Its gradient still lacks the kernel's part."""
    variables = plan.problem.variables(partition)
    variables.assign(np.searchsorted(variables.keys, own.keys), own.values)
    return Scan(partition, plan, version, [version], variables)


def rebuild(partition: Partition, plan: Plan, version: int, quota: int, columns: Columns, own: Coefficients) -> Report:
    scan = begin(partition, plan, version, own)
    scan.subtract(columns)
    scan.save()
    return scan.report(quota)


def open_scan(partition: Partition, plan: Plan, version: int) -> Scan | None:
    stamp = partition.cache.get("scan")
    if stamp is None or (stamp.token, stamp.version) != (plan.token, version):
        return None
    return Scan(partition, plan, version, stamp.layers, partition.cache[f"layer{len(stamp.layers)}"])


def step(
    partition: Partition, plan: Plan, version: int, quota: int, action: Callable[..., None], *arguments: Any
) -> Report | None:
    """Take the scan from the version before to this one, or return None if it is not there."""
    if (scan := open_scan(partition, plan, version - 1)) is None:
        return None
    del partition.cache["scan"]  # an interrupted action must not pass for a whole one
    scan.version = version
    action(scan, *arguments)
    scan.save()
    return scan.report(quota)


def advance(scan: Scan, values: Coefficients, change: Columns, narrow: Extremes | None) -> None:
    """Take in the root's new coefficients, first setting aside the rows that `narrow` says will not move."""
    own = values.within(scan.partition.index)
    if narrow is not None:
        kept = scan.active.movable(narrow)
        kept[np.searchsorted(scan.active.keys, own.keys)] = True
        scan.active, scan.layers = scan.active.take(np.flatnonzero(kept)), [*scan.layers, scan.version]
    scan.active.assign(np.searchsorted(scan.active.keys, own.keys), own.values)
    scan.subtract(change)


def rescale(scan: Scan, factor: float) -> None:
    """Multiply every coefficient by one factor, which needs no kernel value."""
    active = scan.active
    active.beta *= factor
    active.gradient = active.linear - factor * (active.linear - active.gradient)


def widen(scan: Scan, layer: int, net_change: Columns) -> None:
    """Drop a layer: the rows that it set aside catch up on all that has changed since."""
    if len(scan.layers) == 1 or scan.layers[-1] != layer:  # rebuilt since, so it never had that layer
        return
    inner, scan.layers = scan.active, scan.layers[:-1]
    scan.active = scan.partition.cache[f"layer{len(scan.layers)}"]
    at = np.searchsorted(scan.active.keys, inner.keys)
    scan.active.put(at, inner)
    scan.subtract(net_change, np.delete(np.arange(len(scan.active)), at))


def check(scan: Scan, extremes: Extremes, support: Columns, demand: Demand, skipped: float) -> None:
    """The float64 audit of this partition's rows. `support` is prepared for the exact form."""
    form, rows, features = scan.plan.in_float64().form, scan.active.kernel_rows, scan.partition.features
    vectors, weights, norms = support.rows.writable(), support.weights.copy(), form.norms(features())[rows]
    product = AuditProduct(scan.plan.form, form, features, vectors, weights)
    scan.rounding = audit_on_device(scan.active, extremes, product, norms, demand, skipped, scan.plan.settings.tol)


def share(partition: Partition, plan: Plan, version: int, offsets: Array) -> Share | None:
    scan = open_scan(partition, plan, version)
    return None if scan is None else Share.of(plan.problem, scan.active, offsets, plan.settings.tol)
