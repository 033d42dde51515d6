"""The cascade's tree: loose solves of each partition, then of ever larger unions of their support vectors.

Siblings share no rows and each has sum(beta) = 0, so the union of their solutions is a feasible start.
"""

import time
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from svm_core.kernels.cpu import Gram
from svm_core.kernels.rows import Rows
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.cascade.scan import take_rows
from svm_core.methods.settings import SLICE_SECONDS
from svm_core.monitor import Event, Monitor, State
from svm_core.partitions.interface import Job, Partitions
from svm_core.partitions.partition import Partition, keys_of, positions_of
from svm_core.problems import hard_margin
from svm_core.solver.converge import start
from svm_core.solver.descent import Budget, Descent
from svm_core.stored.matrices import Array

LOOSE_GAP = 0.1
FAN_IN = 4
STEPS_PER_ROW = 100


@dataclass(frozen=True)
class Node:
    partitions: list[int]
    support: Coefficients
    objective: float = 0.0
    gap: float = 0.0
    rows: int = 0


class Piece(NamedTuple):
    """One partition's share of a node."""

    rows: Rows
    keys: Array
    y: Array
    lower: Array
    upper: Array
    beta: Array


class Tree:
    def __init__(self, partitions: Partitions, plan: Plan, monitor: Monitor, saved: State | None) -> None:
        self.partitions, self.plan, self.monitor = partitions, plan, monitor
        self.nodes: list[Node] = []
        self.level = 0
        if saved:
            self.level, owners = int(saved["level"]), saved["owners"]
            for number, (objective, gap, rows) in enumerate(saved["nodes"].tolist()):
                own = owners[saved["keys"] >> 32] == number
                support = Coefficients(saved["keys"][own], saved["values"][own])
                self.nodes.append(Node(np.flatnonzero(owners == number).tolist(), support, objective, gap, int(rows)))

    def coefficients(self) -> Coefficients:
        return Coefficients.latest([node.support for node in self.nodes])

    def solve_leaves(self) -> None:
        done = {index for node in self.nodes for index in node.partitions}
        remaining = [index for index in range(len(self.partitions)) if index not in done]
        for wave in self.partitions.waves(remaining, 16):
            threads = self.partitions.threads if len(self.partitions) == 1 else 1
            solved = self.partitions.map(_solve_leaf, self.plan, each=dict.fromkeys(wave, threads))
            self.nodes = sorted(self.nodes + solved, key=lambda node: node.partitions)
            self._offer()
            self.monitor.report(Event("leaves", len(self.nodes), total=len(self.partitions)))
        if remaining:
            self._report(self.nodes)

    def merge(self) -> bool:
        """Solve one more level, or return False when no two neighbours fit in one node."""
        groups: list[list[Node]] = [[]]
        for node in self.nodes:
            size = sum(len(each.support.keys) for each in [*groups[-1], node])
            if groups[-1] and (size > self.plan.max_rows or len(groups[-1]) == FAN_IN):
                groups.append([])
            groups[-1].append(node)
        if len(groups) == len(self.nodes):
            return False
        unions = [_union(group) for group in groups]
        busy = [at for at, group in enumerate(groups) if len(group) > 1 and len(unions[at].support.keys)]
        self.nodes, self.level = unions, self.level + 1
        for wave in self.partitions.waves(busy, 4):
            for at, node in zip(wave, self.partitions.gather([self._job(unions[at]) for at in wave]), strict=True):
                self.nodes[at] = node
            self._offer()
        self._report(self.nodes)
        return True

    def _job(self, union: Node) -> Job:
        shares = {index: share for index in union.partitions if len((share := union.support.within(index)).keys)}
        return Job(partial(_support_piece, self.plan), shares, partial(_solve_node, self.plan, union.partitions))

    def _report(self, nodes: list[Node]) -> None:
        whole = _union(nodes)
        values = {"objective": whole.objective, "gap": whole.gap, "n_support": len(whole.support.keys)}
        self.monitor.report(Event("level", self.level, values | {"nodes": len(nodes), "largest_node": whole.rows}))

    def _offer(self) -> None:
        nodes, level = list(self.nodes), self.level

        def state() -> State:
            owners = np.full(len(self.partitions), -1)
            for number, node in enumerate(nodes):
                owners[node.partitions] = number
            figures = np.array([(node.objective, node.gap, node.rows) for node in nodes])
            return _union(nodes).support._asdict() | {"owners": owners, "nodes": figures, "level": np.array(level)}

        self.monitor.offer("cascade", state)


def _union(nodes: list[Node]) -> Node:
    return Node(
        sorted({index for node in nodes for index in node.partitions}),
        Coefficients.latest([node.support for node in nodes]),
        sum(node.objective for node in nodes),
        max(node.gap for node in nodes),
        max(node.rows for node in nodes),
    )


def _solve_leaf(partition: Partition, plan: Plan, threads: int) -> Node:
    """A partition larger than a node is solved in interleaved slices."""
    terms = plan.pair.terms(partition)
    count = max(1, -(-len(terms.y) // plan.max_rows))
    nodes = []
    for first in range(count):
        positions, y, lower, upper = (np.ascontiguousarray(column[first::count]) for column in terms)
        rows = take_rows(partition, plan, positions)
        piece = Piece(rows, keys_of(partition.index, positions), y, lower, upper, np.zeros(len(y)))
        nodes.append(_solve_node(plan, [partition.index], [piece], threads, SLICE_SECONDS / count))
    return _union(nodes)


def _support_piece(plan: Plan, partition: Partition, support: Coefficients) -> Piece:
    terms, positions = plan.pair.terms(partition), positions_of(support.keys)
    at = np.searchsorted(terms.positions, positions)
    rows = take_rows(partition, plan, positions)
    return Piece(rows, support.keys, terms.y[at], terms.lower[at], terms.upper[at], support.values)


def _solve_node(
    plan: Plan, partitions: list[int], pieces: list[Piece], threads: int, seconds: float = SLICE_SECONDS
) -> Node:
    rows = Rows.join([piece.rows for piece in pieces])
    keys, y, lower, upper, beta = (np.concatenate([piece[field] for piece in pieces]) for field in range(1, 6))
    gram = Gram(plan.form, rows, rows, threads)
    variables = start(gram, np.arange(len(y)), y, lower, upper, beta)
    stretch = partial(hard_margin.stretch, plan.radius) if plan.settings.hard else None
    budget = Budget(min(STEPS_PER_ROW * len(y), plan.settings.step_limit(len(y))), time.monotonic() + seconds)
    Descent(gram, budget, before_step=stretch).run(variables, max(LOOSE_GAP, plan.settings.tol))
    support = np.flatnonzero(variables.beta)
    objective = float(np.sum(variables.beta * (y + variables.gradient)) / 2)
    return Node(
        partitions, Coefficients(keys[support], variables.beta[support]), objective, variables.extremes().gap, len(y)
    )
