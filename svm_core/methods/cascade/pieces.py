"""Rows that travel between partitions and nodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svm_core.kernels.gram import Gram
from svm_core.kernels.regions import Placed
from svm_core.kernels.rows import Rows
from svm_core.kernels.sources import distinct_rows, gram_between
from svm_core.methods.cascade.plan import Plan
from svm_core.partitions.partition import Partition
from svm_core.solver.variables import Variables
from svm_core.stored.matrices import Array


class Columns(NamedTuple):
    """Rows with a weight each: the coefficients, or a change in them."""

    rows: Rows
    weights: Array


class Piece(NamedTuple):
    """Variables with the rows that they need, which their `kernel_rows` count."""

    variables: Variables
    rows: Rows

    @classmethod
    def of(cls, partition: Partition, plan: Plan, variables: Variables) -> "Piece":
        positions, index = distinct_rows(variables.kernel_rows)
        return cls(replace(variables, kernel_rows=index), take_rows(partition, plan, positions))

    @classmethod
    def join(cls, pieces: "Sequence[Piece]") -> "Piece":
        variables = Variables.join([piece.variables for piece in pieces])
        firsts = np.cumsum([0, *(len(piece.rows.offsets) for piece in pieces[:-1])])
        variables.kernel_rows += np.repeat(firsts, [len(piece.variables) for piece in pieces])
        return cls(variables, Rows.join([piece.rows for piece in pieces]))


def rows_at(partition: Partition, plan: Plan, positions: Array) -> tuple[Rows, Array]:
    """Prepared rows, and where in them these rising positions are."""
    if partition.in_memory:
        return partition.remember("rows", plan.token, lambda: plan.form.rows(partition.features())), positions
    distinct, index = distinct_rows(positions)
    return plan.form.rows(partition.features(distinct)), index


def gram_at(partition: Partition, plan: Plan, positions: Array, columns: Rows) -> tuple[Gram, Array]:
    """As `rows_at`, with those rows' kernel values against some columns."""
    (rows, index), placed = rows_at(partition, plan, positions), None
    if plan.regions is not None:
        places = places_in(partition, plan)
        placed = Placed(plan.regions, places if partition.in_memory else places[distinct_rows(positions)[0]])
    return gram_between(plan.form, rows, columns, placed=placed), index


def take_rows(partition: Partition, plan: Plan, positions: Array) -> Rows:
    rows, index = rows_at(partition, plan, positions.copy())
    return rows.take(index)


def places_in(partition: Partition, plan: Plan) -> Array:
    """Each row's place in the plan's regions. They are kept even on disk."""
    assert plan.regions is not None
    token, places = partition.cache.get("places", (None, None))
    if token != plan.token:
        places = plan.regions.places(rows_at(partition, plan, np.arange(len(partition)))[0])
        partition.cache["places"] = plan.token, places
    return np.asarray(places)
