"""A pair of classes with few rows, by SMO on the Gram matrix of its rows' Nyström features.

Newton's method takes dozens of steps, each with a cost that follows the vectors however few the rows are. Here a row's
features are computed once for all its pairs, and the solve is one compiled call whose cost follows the pair's rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svm_core.budget.basis import Basis
from svm_core.budget.bound import SUMMING_ERROR, best_dual
from svm_core.budget.losses import loss_of
from svm_core.kernels.gram import padded
from svm_core.kernels.simd import aligned_empty
from svm_core.kernels.sources import kernel_matrix
from svm_core.partitions.partition import Partition
from svm_core.problems.problem import Problem, Terms
from svm_core.solver.many import GAP, OFFSET, Many, solve_many
from svm_core.stored.matrices import Array

MOST_PAIR_ROWS = 2048  # whose Gram matrix takes 32 MiB on each thread
MOST_FEATURE_VALUES = 16 << 20  # that are held at once: 128 MiB
KKT_GAPS = (1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5)  # as shares of tol. The higher C is, the smaller a gap the primal needs


class PairOptimum(NamedTuple):
    w: Array
    intercept: float
    primal: float
    dual: float  # a lower bound on the exact optimum, or zero if none was asked for
    gap: float  # to the best model on these vectors, as a share of the primal


@dataclass(frozen=True)
class SmallPairs:
    """The rows of some classes, with their coordinates in the basis."""

    partition: Partition
    basis: Basis
    coordinates: Array  # (rows, vectors)

    @classmethod
    def of(cls, partition: Partition, basis: Basis, threads: int) -> "SmallPairs":
        values = kernel_matrix(basis.kernel, partition.features(), basis.vectors, threads)
        return cls(partition, basis, values @ basis.whitener.T)

    def solve(self, problem: Problem, tol: float, bounded: bool) -> PairOptimum | None:
        """Returns None if the pair lacks a class, or if SMO does not bring it within tol."""
        terms, loss = problem.terms(self.partition), loss_of(problem)
        if not 0 < terms.sides.sum() < len(terms.sides):
            return None
        features, prices, y = self.coordinates[terms.positions], problem.C * terms.weights, 1.0 - 2 * terms.sides
        ridges, count = loss.ridges(prices), len(prices)
        gram = _gram(features, ridges)
        many = Many.of(np.array([0, count]), np.arange(count), terms.linear, y * prices * loss.cap)
        for share in KKT_GAPS:
            solve_many(gram, many, share * tol, None, 1)
            beta, intercept = many.beta, float(many.ends[OFFSET, 0])
            w, linear, ridge = beta @ features, float(beta @ terms.linear), float(beta**2 @ ridges)
            primal = float(w @ w / 2 + loss.penalty(prices, y * (terms.linear - features @ w - intercept)))
            gap = max(0.0, 1 - float(linear - (w @ w + ridge) / 2) / primal)
            if gap <= tol and bounded:
                primal = primal * (1 + SUMMING_ERROR) + self.basis.rounding(w)
                dual = best_dual(linear * (1 - SUMMING_ERROR), self._exact_norm(terms, beta) + ridge)
                return PairOptimum(w, intercept, primal, dual, gap)
            if gap <= tol:
                return PairOptimum(w, intercept, primal, 0.0, gap)
            if many.ends[GAP, 0] > share * tol:  # it has used up its steps
                break
        return None

    def _exact_norm(self, terms: Terms, beta: Array) -> float:
        """Returns beta'K beta with the exact kernel, rounded up."""
        X, beta = self.partition.features(terms.positions[beta != 0]), beta[beta != 0]
        gram = kernel_matrix(self.basis.kernel, X, X)
        return float(beta @ gram @ beta + SUMMING_ERROR * beta**2 @ np.diag(gram))


def _gram(features: Array, ridges: Array) -> Array:
    """Returns the features' Gram matrix with a ridge, laid out as `solve_many` needs it."""
    count, width = len(features), padded(len(features), np.float64)
    gram = aligned_empty(count * width, np.float64).reshape(count, width)
    gram[:, count:] = 0
    np.matmul(features, features.T, out=gram[:, :count])
    np.einsum("ii->i", gram[:, :count])[:] += ridges
    return gram
