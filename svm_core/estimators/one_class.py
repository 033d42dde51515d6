"""The one-class SVM, with scikit-learn's parameters, attributes and signs."""

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from svm_core.estimators.svm import Svm
from svm_core.problems.one_class import OneClass
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array


class OneClassSVM(OutlierMixin, Svm):
    """An exact frontier around all but at most the share ``nu`` of the rows. It differs from scikit-learn's as `SVC`
    does. `decision_function` is negative outside it, where `predict` gives -1."""

    _target = "none"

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
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        super().fit(X, None, sample_weight)
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Any) -> Array:
        return self._decide(X)

    def score_samples(self, X: Any) -> Array:
        scores: Array = self.decision_function(X) + self.offset_
        return scores

    def predict(self, X: Any) -> Array:
        labels: Array = 2 * (self.decision_function(X) > 0).astype(np.intp) - 1
        return labels

    def _problem(self) -> Problem:
        return OneClass(nu=float(self.nu))
