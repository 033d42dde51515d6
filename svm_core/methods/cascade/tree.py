"""The cascade's tree: loose solves of each partition, then of ever larger unions of their support vectors.

Siblings share no rows and each keeps its share of the fixed sums, so the union of their solutions is a feasible start.

Of L nodes, each would fit the whole function, and their sum would be up to L times too large. Undoing that can move
every variable once more. So a node is solved with its C times sqrt(L), and its coefficients are divided by that. With
L itself the sum is the mean of L models of all the rows, as in CoCoA+, but those are slower to find, and noisier.
"""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from svm_core.kernels.sources import gram_within
from svm_core.methods.cascade.coefficients import Coefficients
from svm_core.methods.cascade.pieces import Piece
from svm_core.methods.cascade.plan import Plan
from svm_core.methods.settings import SLICE_SECONDS
from svm_core.monitor import Event, Monitor, State
from svm_core.partitions.interface import Gathering, Partitions
from svm_core.partitions.partition import Partition, partitions_of
from svm_core.solver.descent import Budget, Descent
from svm_core.solver.variables import Variables

LOOSE_GAP = 0.1
FAN_IN = 4
MOST_MERGED_ROWS = 16_384  # a larger merge costs more than the rounds that it saves
NODE_CACHE_SHARE = 1 / 8  # several nodes may run in one process
STEPS_PER_ROW = 100


@dataclass(frozen=True)
class Node:
    partitions: list[int]
    support: Coefficients
    objective: float = 0.0
    gap: float = 0.0
    rows: int = 0


class Tree:
    def __init__(self, partitions: Partitions, plan: Plan, monitor: Monitor, saved: State | None) -> None:
        self.partitions, self.plan, self.monitor = partitions, plan, monitor
        self.nodes: list[Node] = []
        self.level = 0
        if saved:
            self.level, owners = int(saved["level"]), saved["owners"]
            for number, (objective, gap, rows) in enumerate(saved["nodes"].tolist()):
                own = owners[partitions_of(saved["keys"])] == number
                support = Coefficients(saved["keys"][own], saved["values"][own])
                self.nodes.append(Node(np.flatnonzero(owners == number).tolist(), support, objective, gap, int(rows)))

    def coefficients(self) -> Coefficients:
        return Coefficients.latest([node.support for node in self.nodes])

    def solve_leaves(self) -> None:
        done = {index for node in self.nodes for index in node.partitions}
        remaining = [index for index in range(len(self.partitions)) if index not in done]
        for wave in self.partitions.waves(remaining, 16):
            threads = self.partitions.threads if len(self.partitions) == 1 else 1
            solved = self.partitions.map(
                _solve_leaf, self.plan, len(self.partitions), each=dict.fromkeys(wave, threads)
            )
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
            if groups[-1] and (size > min(self.plan.max_rows, MOST_MERGED_ROWS) or len(groups[-1]) == FAN_IN):
                groups.append([])
            groups[-1].append(node)
        if len(groups) == len(self.nodes):
            return False
        unions = [_union(group) for group in groups]
        busy = [at for at, group in enumerate(groups) if len(group) > 1 and len(unions[at].support.keys)]
        self.nodes, self.level = unions, self.level + 1
        for wave in self.partitions.waves(busy, 4):
            solved = self.partitions.gather([self._gathering(unions[at]) for at in wave])
            for at, node in zip(wave, solved, strict=True):
                self.nodes[at] = node
            self._offer()
        self._report(self.nodes)
        return True

    def _gathering(self, union: Node) -> Gathering:
        by_partition = {index: union.support.within(index) for index in union.partitions}
        shares = {index: share for index, share in by_partition.items() if len(share.keys)}
        solve = partial(_solve_node, self.plan, union.partitions, len(self.partitions) / len(union.partitions))
        return Gathering(partial(_support_piece, self.plan), shares, solve)

    def _report(self, nodes: list[Node]) -> None:
        whole = _union(nodes)
        values = {"objective": whole.objective, "gap": whole.gap, "n_support": len(whole.support.keys)}
        self.monitor.report(Event("level", self.level, values | {"nodes": len(nodes), "largest_node": whole.rows}))

    def _offer(self) -> None:
        self.monitor.offer("cascade", partial(_state, list(self.nodes), self.level, len(self.partitions)))


def _state(nodes: list[Node], level: int, n_partitions: int) -> State:
    """The checkpoint of a tree. `owners` gives each partition's node, or -1 if its leaf is not solved yet."""
    owners = np.full(n_partitions, -1)
    for number, node in enumerate(nodes):
        owners[node.partitions] = number
    figures = np.array([(node.objective, node.gap, node.rows) for node in nodes])
    return _union(nodes).support._asdict() | {"owners": owners, "nodes": figures, "level": np.array(level)}


def _union(nodes: list[Node]) -> Node:
    return Node(
        sorted({index for node in nodes for index in node.partitions}),
        Coefficients.latest([node.support for node in nodes]),
        sum(node.objective for node in nodes),
        max(node.gap for node in nodes),
        max(node.rows for node in nodes),
    )


def _solve_leaf(partition: Partition, plan: Plan, leaves: int, threads: int) -> Node:
    """A partition larger than a node is solved in interleaved slices."""
    variables = plan.problem.variables(partition)
    rows = np.arange(len(variables)).reshape(-1, plan.problem.per_row)
    count, nodes = max(1, -(-len(rows) // plan.max_rows)), []
    for first in range(count):
        own = variables.take(rows[first::count].ravel())
        plan.problem.start(own)
        piece = Piece.of(partition, plan, own)
        nodes.append(_solve_node(plan, [partition.index], leaves * count, [piece], threads, SLICE_SECONDS / count))
    return _union(nodes)


def _support_piece(plan: Plan, partition: Partition, support: Coefficients) -> Piece:
    variables = plan.problem.variables(partition)
    own = variables.take(np.searchsorted(variables.keys, support.keys))
    own.beta[:] = support.values
    return Piece.of(partition, plan, own)


def _with_larger_c(variables: Variables, scale: float) -> Variables:
    scaled = {name: scale * getattr(variables, name) for name in ("lower", "upper", "beta")}
    return replace(variables, ridge=None if variables.ridge is None else variables.ridge / scale, **scaled)


def _solve_node(
    plan: Plan, partitions: list[int], peers: float, pieces: list[Piece], threads: int, seconds: float = SLICE_SECONDS
) -> Node:
    """`peers` is the number of such nodes that would hold all the rows."""
    (variables, rows), settings = Piece.join(pieces), plan.settings
    scale = 2.0 ** round(np.log2(peers) / 2)  # a power of two, so that a variable at its bound comes back exactly
    variables = _with_larger_c(variables, scale)
    gram = gram_within(plan.form, rows, threads, settings.cache_bytes * NODE_CACHE_SHARE)
    variables.refresh(gram)
    budget = Budget(
        min(STEPS_PER_ROW * len(variables), settings.step_limit(len(variables))), time.monotonic() + seconds
    )
    Descent(gram, budget, settings.shrinking, plan.before_step).run(variables, max(LOOSE_GAP, settings.tol))
    support = variables.support()
    coefficients = Coefficients(support.keys, support.beta / scale)
    return Node(partitions, coefficients, support.objective / scale, variables.extremes().gap, len(rows.offsets))
