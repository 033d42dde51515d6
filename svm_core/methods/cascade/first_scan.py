"""The scan of all rows against all support vectors, which computes a value between two of those only once.

Each partition takes its own support vectors against those of the next half of the partitions, around a ring, and
returns the sums both ways. They are whole numbers of a tiny unit, so that they add up alike in any order.
"""

from typing import NamedTuple

import numpy as np

from svm_core.kernels.sources import gram_between
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.pieces import Columns
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.cascade.scan import Scan, begin
from svm_core.partitions.partition import Partition, span_of
from svm_core.stored.matrices import Array

LEAST_SAVED = 2e8  # kernel values, for the second round trip to pay


class SupportRows(NamedTuple):
    """All the support vectors, by row."""

    keys: Array
    columns: Columns
    partitions: int
    unit: float

    @classmethod
    def of(cls, plan: Plan, keys: Array, columns: Columns, partitions: int) -> "SupportRows":
        largest_sum = np.abs(columns.weights).sum() * plan.form.largest_value(plan.largest_norm)
        return cls(keys, columns, partitions, float(largest_sum / 2.0**61))


def pays(plan: Plan, n_support: int, partitions: int) -> bool:
    shared = partitions > 1 and n_support**2 / 2 > LEAST_SAVED
    return shared and plan.form.kernel.name != "linear" and plan.problem.per_row == 1 and plan.regions is None


def start(partition: Partition, plan: Plan, version: int, vectors: SupportRows) -> Array:
    """Save the gradient of this partition's other rows, and return its part of K beta over all the support vectors."""
    scan = begin(partition, plan, version, Coefficients(vectors.keys, vectors.columns.weights).within(partition.index))
    scan.subtract(vectors.columns, np.flatnonzero(scan.active.beta == 0))
    scan.save()
    rows, weights, index = vectors.columns.rows.writable(), vectors.columns.weights.copy(), np.arange(len(vectors.keys))
    ours, count = index[span_of(partition.index, vectors.keys)], vectors.partitions
    ahead = count // 2 if count % 2 or partition.index < count // 2 else count // 2 - 1  # opposites meet once
    spans = (span_of((partition.index + step) % count, vectors.keys) for step in range(1, ahead + 1))
    theirs, gram, sums = (
        np.concatenate([index[:0], *map(index.__getitem__, spans)]),
        gram_between(plan.form, rows, rows),
        np.zeros(len(index)),
    )
    sums[ours], sums[theirs] = gram.mutual(ours, weights[ours], theirs, weights[theirs])
    sums[ours] += gram.product(ours, ours, weights[ours])
    return np.rint(sums / vectors.unit).astype(np.int64)


def finish(scan: Scan, keys: Array, sums: Array) -> None:
    scan.active.gradient[scan.active.beta != 0] -= sums[span_of(scan.partition.index, keys)]
