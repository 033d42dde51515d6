"""A large problem in memory, dealt into leaves for the cascade where that is faster than SMO.

Both methods need each row's kernel value with each support vector. If most rows are support vectors, the cascade
gains: it computes a value between two of them once and not twice, and solves its leaves side by side. If few are, it
loses by the many that its leaves find and the optimum lacks.
"""

from dataclasses import replace

import numpy as np

from svm_core.kernels.cache import LEAST_TERMS
from svm_core.kernels.cpu import CpuGram
from svm_core.kernels.gpu import GpuGram
from svm_core.kernels.sources import GramSource
from svm_core.methods.cascade.cascade import solve_by_cascade
from svm_core.methods.cascade.sizes import leaf_count, node_rows
from svm_core.methods.cascade.tree import LOOSE_GAP
from svm_core.methods.settings import SolverSettings
from svm_core.methods.solutions import Solutions, Support, Vectors
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Partition, Weighting, partitions_of
from svm_core.problems.problem import Problem
from svm_core.solver.descent import Budget, Descent
from svm_core.stored.matrices import Array, is_sparse, size_in_bytes
from svm_core.threads import run_each

# Where the two methods are about level in `make bench SUITE=in-memory`.
LEAST_ROWS, LEAST_SHARE = 100_000, 0.65
SAMPLE_ROWS, STEPS_PER_ROW = 8192, 10


def suits_cascade(
    partition: Partition, source: GramSource, problem: Problem, settings: SolverSettings, threads: int
) -> bool:
    """Tells by the share of support vectors in a sample's rough solution. The threads do not change the answer."""
    has_a_limit = settings.max_steps is not None or settings.max_seconds < np.inf  # which is about one descent
    is_wide = settings.device == "cpu" and not is_sparse(partition.X) and partition.width >= LEAST_TERMS
    if len(partition) < LEAST_ROWS or has_a_limit or is_wide or settings.kernel.name == "linear":
        return False
    gram, members = source.gram(False, threads, settings.cache_bytes), problem.members(partition)[0]
    if len(members) < LEAST_ROWS or type(gram) not in (CpuGram, GpuGram):  # SMO gains more by a cache, or by skipping
        return False
    drawn = np.sort(np.random.default_rng(0).choice(len(members), SAMPLE_ROWS, replace=False))
    sample = problem.variables(partition).take((problem.per_row * drawn[:, None] + np.arange(problem.per_row)).ravel())
    problem.start(sample)
    sample.refresh(gram)
    Descent(gram, Budget(STEPS_PER_ROW * len(sample))).run(sample, max(LOOSE_GAP, settings.tol))
    return bool(np.count_nonzero(sample.beta) > LEAST_SHARE * SAMPLE_ROWS)


def solve_in_leaves(partition: Partition, problem: Problem, settings: SolverSettings, threads: int) -> Solutions:
    """The keys of the support vectors are positions in `partition`."""
    members, weights = problem.members(partition)
    row_bytes = size_in_bytes(partition.X) / len(partition)
    count = leaf_count(len(members), row_bytes, device=settings.device)
    order = np.random.default_rng(0).permutation(len(members))  # the rows may be sorted, as by their class
    by_leaf = [np.sort(order[index::count]) for index in range(count)]

    def leaf(index: int) -> Partition:
        rows = members[by_leaf[index]]
        arrays = {"X": partition.features(rows), "codes": partition.codes[rows], "weights": weights[by_leaf[index]]}
        return Partition(index, arrays | ({} if partition.targets is None else {"targets": partition.targets[rows]}))

    leaves = InMemory(run_each(leaf, range(count), threads), threads)
    weighted = replace(problem, weighting=Weighting(np.ones_like(problem.weighting.classes)))
    in_nodes = replace(settings, max_rows=node_rows(len(members), row_bytes, settings.device))
    solution = solve_by_cascade(leaves, weighted, in_nodes, Monitor())
    return replace(solution, support=Support(_by_position(solution.support.listed, by_leaf, members)))


def _by_position(vectors: Vectors, by_leaf: list[Array], members: Array) -> Vectors:
    firsts = np.cumsum([0, *map(len, by_leaf)])
    places = np.concatenate(by_leaf)[firsts[partitions_of(vectors.keys)] + vectors.positions]
    return Vectors.join([vectors._replace(keys=members[places])])
