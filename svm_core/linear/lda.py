"""Linear discriminant analysis as a regression on the class codes, in one pass.

Least squares gives B = T^-1 M, for the total scatter T and the centred class means M (each times the root of
its class's size). Since T = W + M M', LDA's own W^-1 M is B (I - M'B)^-1: the same directions, rescaled so
that the decision values are log-odds. The intercepts are LDA's, with the class priors.
"""

from dataclasses import dataclass

import numpy as np

from svm_core.errors import UnsolvableError
from svm_core.fitting import Fit
from svm_core.linear.logistic import ABSENT
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.partitions.sample import sample_of
from svm_core.stored.machines import LinearMachine
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_dense

MOST_FEATURES = 5000


@dataclass(frozen=True)
class LdaSettings:
    def fit(self, partitions: Partitions, weighting: Weighting, monitor: Monitor) -> Fit:
        return Fit(fit_lda(partitions, weighting, sample_of(partitions)), log_odds=True)


def fit_lda(partitions: Partitions, weighting: Weighting, sample: Matrix) -> LinearMachine:
    if sample.shape[1] > MOST_FEATURES:
        raise UnsolvableError(
            f"lda takes at most {MOST_FEATURES:,} features, and the data has {sample.shape[1]:,}: "
            "use logistic, or an SVM with the linear kernel"
        )
    origin = np.zeros(sample.shape[1]) if is_sparse(sample) else sample[0].astype(np.float64)  # keeps squares small
    sizes, sums, scatter = partitions.total(_moments, weighting, origin)
    total, mean, present = sizes.sum(), sums.sum(axis=0) / sizes.sum(), sizes > 0
    sizes = np.where(present, sizes, 1)
    offsets = np.where(present[:, None], sums / sizes[:, None] - mean, 0)
    squares, scatter = np.diag(scatter), scatter - total * np.outer(mean, mean)
    varies = np.diag(scatter) > 1e-12 * squares
    scale = varies / np.sqrt(np.where(varies, np.diag(scatter), 1))
    means = (offsets * np.sqrt(sizes)[:, None]).T
    regression = scale[:, None] * (
        np.linalg.pinv(scatter * np.outer(scale, scale), 1e-10, hermitian=True) @ (scale[:, None] * means)
    )
    unexplained, axes = np.linalg.eigh(np.eye(len(sizes)) - means.T @ regression)
    weights = (regression @ (axes / np.maximum(unexplained, 1e-12)) @ axes.T / np.sqrt(sizes)).T * total
    intercepts = np.log(sizes / total) - np.sum(weights * (offsets / 2 + mean + origin), axis=1)
    intercepts[~present] = ABSENT
    if len(sizes) == 2:
        return LinearMachine(weights[1:] - weights[:1], intercepts[1:] - intercepts[:1])
    return LinearMachine(weights, intercepts)


def _moments(partition: Partition, weighting: Weighting, origin: Array) -> tuple[Array, Array, Array]:
    X, weights = partition.features(), weighting.of(partition)
    X = X if is_sparse(X) else X - origin
    members = weights * (partition.codes == np.arange(len(weighting.classes))[:, None])
    weighted = X.multiply(weights[:, None]) if is_sparse(X) else X * weights[:, None]
    return members.sum(axis=1), members @ X, to_dense(X.T @ weighted)
