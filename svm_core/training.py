"""One way in to every model: `fit` for its machine, and `train` for a classifier with all its parts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from svm_core.calibration import Calibration
from svm_core.folds import Fold, cross_fit
from svm_core.linear.lda import LdaSettings, fit_lda
from svm_core.linear.logistic import LogisticSettings, fit_logistic
from svm_core.linear.perceptron import PerceptronSettings, Weights, fit_perceptron
from svm_core.methods.settings import SvmSettings
from svm_core.methods.solutions import Solutions
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory, Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.partitions.sample import sample_of
from svm_core.solver.outcome import Outcome
from svm_core.stored.classifier import Classifier
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine, LinearMachine
from svm_core.stored.matrices import is_sparse
from svm_core.svm import fit_svm
from svm_core.threads import single_threaded_blas

Settings = SvmSettings | PerceptronSettings | LogisticSettings | LdaSettings


@dataclass(frozen=True)
class Fit:
    machine: KernelMachine | LinearMachine
    outcome: Outcome = Outcome.CONVERGED  # anything else is a failure; a perceptron that ends on max_epochs is none
    metrics: dict[str, float] = field(default_factory=dict)
    solutions: Solutions | None = None  # of an SVM
    doubt: str | None = None  # about a fit that has converged
    weights: Weights | None = None  # of a perceptron, from which it can go on

    @property
    def converged(self) -> bool:
        """Whether the method met its own test for stopping, and did not just reach a limit.

        A perceptron's test is an epoch with no mistake. On noisy data it never has one, yet its model is usable:
        so this may be false while `outcome` shows no failure.
        """
        if self.weights is not None:
            return bool(self.weights.mistakes == 0)
        return self.outcome is Outcome.CONVERGED

    def failure(self, tol: float) -> str:
        return self.solutions.certificate.failure(tol) if self.solutions else self.outcome.advice


class Trained(NamedTuple):
    classifier: Classifier
    fit: Fit


def fit(partitions: Partitions, settings: Settings, weighting: Weighting, monitor: Monitor) -> Fit:
    with single_threaded_blas():
        if isinstance(settings, SvmSettings):
            machine, solutions, metrics = fit_svm(partitions, settings, weighting, monitor)
            outcome, definite = solutions.certificate.worst_outcome, settings.kernel.definite
            doubt = settings.problem.doubt(solutions.certificate) if definite and not outcome else None
            return Fit(machine, outcome, metrics, solutions, doubt)
        sample = sample_of(partitions)
        if isinstance(settings, LdaSettings):
            return Fit(fit_lda(partitions, weighting, sample))
        if isinstance(settings, LogisticSettings):
            return Fit(*fit_logistic(partitions, settings, weighting, sample, monitor))
        weights = fit_perceptron(partitions, settings, weighting, sample, monitor)
        metrics = {"epochs": float(weights.epochs), "mistakes": weights.mistakes}
        return Fit(weights.machine(settings.average), metrics=metrics, weights=weights)


def train(
    partitions: Partitions,
    settings: Settings,
    weighting: Weighting,
    probability: bool,
    monitor: Monitor,
    on_fold: Callable[[Fold], None] | None = None,
) -> Trained:
    """A classifier. `on_fold` is shown the models of a cross-validation, which it shares with the calibration."""
    softmax = probability and isinstance(settings, LogisticSettings | LdaSettings)
    calibration = Calibration(partitions) if probability and not softmax else None

    def fit_classifier(rows: Weighting, scoped: Monitor) -> Trained:
        found = fit(partitions, settings, rows, scoped)
        return Trained(Classifier(found.machine, len(rows.classes), pairwise=isinstance(settings, SvmSettings)), found)

    with single_threaded_blas():
        classifier, found = fit_classifier(weighting, monitor)
        listeners = [on_fold] if on_fold else []
        if calibration and (on_fold or not calibration.add_at_once(settings, weighting)):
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
    count, total, squares = partitions.total(_value_moments, origin)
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
    fit_svm(InMemory.of(X, codes, None, 1, 1100), settings, Weighting(np.ones(2)), Monitor())
