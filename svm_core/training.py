"""One way in to every model: `fit` for its machine, and `train` for a classifier with all its parts."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from svm_core.calibration import Calibration
from svm_core.fitting import Fit, Settings
from svm_core.folds import Fold, cross_fit
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.partitions.sample import sample_of
from svm_core.stored.classifier import Classifier
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import is_sparse
from svm_core.svm import SvmSettings
from svm_core.threads import single_threaded_blas

__all__ = ["Fit", "Settings", "Trained", "fit", "resolve_gamma", "resolve_kernel", "train", "warm_up"]


class Trained(NamedTuple):
    classifier: Classifier
    fit: Fit


def fit(partitions: Partitions, settings: Settings, weighting: Weighting, monitor: Monitor) -> Fit:
    with single_threaded_blas():
        return settings.fit(partitions, weighting, monitor)


def train(
    partitions: Partitions,
    settings: Settings,
    weighting: Weighting,
    probability: bool,
    monitor: Monitor,
    on_fold: Callable[[Fold], None] | None = None,
) -> Trained:
    """A classifier. `on_fold` is shown the models of a cross-validation, which it shares with the calibration."""

    def fit_classifier(rows: Weighting, scoped: Monitor) -> Trained:
        found = fit(partitions, settings, rows, scoped)
        return Trained(Classifier(found.machine, len(rows.classes), pairwise=found.pairwise), found)

    with single_threaded_blas():
        classifier, found = fit_classifier(weighting, monitor)
        softmax = probability and found.log_odds
        calibration = Calibration(partitions) if probability and not softmax else None
        listeners = [on_fold] if on_fold else []
        if calibration and (on_fold or not calibration.add_at_once(found.svm, weighting)):
            listeners.insert(0, calibration.add)
        folds = cross_fit(partitions, lambda *fold: fit_classifier(*fold).classifier, weighting, monitor)
        for fold in folds if listeners else ():
            for listener in listeners:
                listener(fold)
        platt = calibration.sigmoids(classifier, weighting) if calibration else None
    class_weights = weighting.classes if probability and np.ptp(weighting.classes) else None
    return Trained(replace(classifier, softmax=softmax, platt=platt, class_weights=class_weights), found)


def resolve_kernel(partitions: Partitions, choice: Any) -> Kernel:
    """`choice` has the attributes kernel, gamma, sigma, degree and coef0."""
    gamma = 1.0 if choice.kernel == "linear" else resolve_gamma(partitions, choice.gamma, choice.sigma)
    return Kernel(choice.kernel, gamma, int(choice.degree), float(choice.coef0))


def resolve_gamma(partitions: Partitions, gamma: float | str, sigma: float | None) -> float:
    """As scikit-learn: "auto" is 1 / features, and "scale" also divides by the variance of all values."""
    if sigma is not None:
        return 1 / sigma**2
    if not isinstance(gamma, str):
        return float(gamma)
    sample = sample_of(partitions)
    if gamma == "auto":
        return float(1 / sample.shape[1])
    origin = 0.0 if is_sparse(sample) else float(sample.mean())
    count, total, squares = np.sum(partitions.map(_value_moments, origin), axis=0)  # in one order on any workers
    variance = squares / count - (total / count) ** 2
    return float(1 / (sample.shape[1] * variance)) if 1e-300 < variance < np.inf else 1.0


def _value_moments(partition: Partition, origin: float) -> tuple[int, float, float]:
    X = partition.features()
    values, total, squares = (X.data if is_sparse(X) else X).ravel(order="K"), 0.0, 0.0
    for start in range(0, len(values), 1 << 16):
        piece = np.subtract(values[start : start + (1 << 16)], origin, dtype=np.float64)
        total, squares = total + piece.sum(), squares + np.einsum("i,i", piece, piece)
    return X.shape[0] * X.shape[1], total, squares


def warm_up() -> None:
    """Load the usual compiled code now, so that a fit does not stop for it at each new step."""
    X, codes = np.sin(np.arange(3000.0) ** 2).reshape(-1, 2), np.arange(1500) % 2
    settings = SvmSettings(Kernel("rbf"), tol=0.5, max_rows=1200)
    settings.fit(InMemory.of(X, codes, None, 1, 1100), Weighting(np.ones(2)), Monitor())
