"""The two support vector classifiers, with scikit-learn's parameters and attributes."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from svm_core.estimators.base import Classifying
from svm_core.estimators.svm import Svm
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.problems.kinds import classification
from svm_core.problems.problem import Problem
from svm_core.stored.machines import Machine
from svm_core.stored.matrices import Array, is_sparse
from svm_core.svm import MOST_DENSE_WEIGHTS, SvmSettings
from svm_core.training import Fit, train


class _OneAgainstOne(Classifying, Svm):
    def predict(self, X: Any) -> Array:
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        if not self.break_ties or self.probability:
            return super().predict(X)
        X = self._rows(X)
        return np.asarray(self.classes_[self._classifier.score(X, self._threads).by_class.argmax(axis=1)])

    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        if len(self.classes_) == 2 or self.decision_function_shape == "ovo":
            return self._sign * super().decision_function(X)
        X = self._rows(X)
        return self._classifier.score(X, self._threads).by_class

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> Array:
        return self._probabilities(X)

    @available_if(lambda self: self.probability)
    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self.predict_proba(X))

    def _fit(self, partitions: Partitions, settings: SvmSettings) -> Fit:
        weighting = self._weighting(partitions, self._seed() if self.probability else 0)
        classifier, found = train(partitions, settings, weighting, self.probability, Monitor())
        self.class_weight_, self._classifier = weighting.classes, replace(classifier, zero_votes_second=True)
        sigmoids: Array = np.empty((0, 2)) if classifier.platt is None else classifier.platt
        self.probA_, self.probB_ = -sigmoids[:, 0], sigmoids[:, 1].copy()
        self.margin_ = found.metrics.get("margin", np.nan)
        return found

    @property
    def _fitted_machine(self) -> Machine:
        return self._classifier.machine

    def _set_machine(self, machine: Machine) -> None:
        self._classifier = replace(self._classifier, machine=machine)

    @property
    def _sign(self) -> int:
        """Beyond two classes, scikit-learn keeps LIBSVM's sign: positive for the first class of a pair."""
        return 1 if len(self.classes_) == 2 else -1


class SVC(_OneAgainstOne):
    """An exact support vector classifier.

    The parameters and fitted attributes are those of ``sklearn.svm.SVC``, with these differences:

    - ``kernel`` may also be ``"laplacian"``.
    - ``C=float("inf")`` is the hard margin. Classes that overlap raise `NotSeparableError`.
    - ``sigma`` sets ``gamma = 1 / sigma**2``. ``n_jobs`` is the number of threads, all cores by default.
    - ``device="cuda"`` computes the kernel values of `fit` and of predictions on a GPU.
    - With ``probability=True``, `predict` returns the class with the greatest class weight times probability.
    - ``converged_`` says that ``kkt_gap_``, over all rows and in float64, is at most ``tol``. The optimum lies
      between ``dual_objective_`` and ``primal_objective_``; ``duality_gap_`` and ``margin_`` complete the certificate.
      A precomputed or callable kernel must be positive semi-definite for that.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _problem(self) -> Problem:
        return classification(C=self.C)

    def _has_sparse_coef(self) -> bool:
        return is_sparse(self.dual_coef_) and self.shape_fit_[1] > MOST_DENSE_WEIGHTS


class NuSVC(_OneAgainstOne):
    """`SVC` with ``nu`` in place of ``C``: at most that share of the rows violates the margin, and at least that
    share are support vectors. Unlike in scikit-learn, ``class_weight`` counts as row weights do."""

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        sigma: float | None = None,
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _problem(self) -> Problem:
        return classification(nu=self.nu)
