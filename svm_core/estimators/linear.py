"""The perceptron and the two linear baselines."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from svm_core import rules
from svm_core.estimators.base import Classifying
from svm_core.linear.lda import LdaSettings
from svm_core.linear.logistic import LogisticSettings
from svm_core.linear.perceptron import PerceptronSettings, Weights, run_epoch
from svm_core.linear.used_columns import UsedColumns
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.solver.outcome import Outcome
from svm_core.stored.classifier import Classifier
from svm_core.stored.machines import LinearMachine
from svm_core.stored.matrices import Array
from svm_core.training import train
from svm_core.weights import class_weights


class _Linear(Classifying):
    @property
    def coef_(self) -> Array:
        check_is_fitted(self)
        assert isinstance(self._classifier.machine, LinearMachine)
        return np.asarray(self._classifier.machine.weights)

    @property
    def intercept_(self) -> Array:
        check_is_fitted(self)
        return self._classifier.machine.intercepts


class Perceptron(_Linear):
    """Rosenblatt's perceptron in mini-batches: each batch adds `learning_rate` times the sum of its mistakes.

    ``batch_size=1`` is the online rule. With ``average``, the model is the mean of the weights after each
    batch. `fit` stops after an epoch with no mistake, and then keeps the weights that made none; otherwise
    it runs ``max_epochs``, which is normal. That defaults to 20, or up to 1,000 for under 10,000 rows.
    More than two classes are trained one against the rest.

    Fitted attributes: ``coef_``, ``intercept_``, ``classes_``, ``n_iter_`` (epochs), ``n_mistakes_`` (in the
    last one) and ``converged_`` (there were none).
    """

    def __init__(
        self,
        *,
        batch_size: int = 32,
        learning_rate: float = 1.0,
        max_epochs: int | None = None,
        average: bool = True,
        shuffle: bool = True,
        class_weight: Any = None,
        random_state: Any = 0,
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, coef_init: Any = None, intercept_init: Any = None) -> Self:
        self._check_parameters()
        with self._partitions(X, y, sample_weight, whole=True) as partitions:
            settings = self._settings(self._start(coef_init, intercept_init))
            weights = settings.fit(partitions, self._weighting(partitions), Monitor()).weights
        return self._adopt(weights, finished=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One epoch over these rows. The first call needs `classes`: every label that will ever come."""
        self._check_parameters()
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all the rows at once; give partial_fit a dict")
        first = not hasattr(self, "_weights")
        X, y, row_weights = self._checked(X, y, sample_weight, reset=first)
        if first:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit")
            self._set_classes(np.unique(np.asarray(classes)))
            self._weights = Weights.initial(len(self.classes_), X.shape[1], None)
        if classes is not None and not np.array_equal(np.unique(np.asarray(classes)), self.classes_):
            raise ValueError(f"classes is not the same as on the first call, {self.classes_}")
        if not np.isin(y, self.classes_).all():
            raise ValueError(f"y has labels that are not in classes: {np.setdiff1d(y, self.classes_)[:10]}")
        partitions = InMemory.of(X, np.searchsorted(self.classes_, y), row_weights, 1, len(y))
        weighting = Weighting(class_weights(self.class_weight, self.classes_.tolist(), np.ones(len(self.classes_))))
        weights = run_epoch(partitions, self._settings(), weighting, UsedColumns(X.shape[1]), self._weights, Monitor())
        return self._adopt(weights, finished=False)

    def _settings(self, start: Array | None = None) -> PerceptronSettings:
        rule = (int(self.batch_size), float(self.learning_rate), self.max_epochs, self.average, self.shuffle)
        return PerceptronSettings(*rule, self._seed(), start)

    def _start(self, coef: Any, intercept: Any) -> Array | None:
        if coef is None and intercept is None:
            return None
        start = Weights.initial(len(self.classes_), self.n_features_in_, None).current
        for name, given, target in (("coef_init", coef, start[:, :-1]), ("intercept_init", intercept, start[:, -1])):
            if given is not None:
                if np.size(given) != target.size or not np.isfinite(given).all():
                    raise ValueError(f"{name} must be finite, with the shape {target.shape}")
                target[...] = np.reshape(given, target.shape)
        return start

    def _adopt(self, weights: Weights, finished: bool) -> Self:
        self._weights = weights
        self._classifier = Classifier(weights.machine(self.average, finished), len(self.classes_), pairwise=False)
        self.n_iter_, self.n_mistakes_, self.converged_ = weights.epochs, weights.mistakes, weights.mistakes == 0
        return self


class _Baseline(_Linear):
    def _fit(self, X: Any, y: Any, sample_weight: Any, settings: LogisticSettings | LdaSettings) -> Outcome:
        with self._partitions(X, y, sample_weight, whole=False) as partitions:
            trained = train(partitions, settings, self._weighting(partitions), False, Monitor())
        self._classifier = replace(trained.classifier, softmax=True)  # of the decision values, as in scikit-learn
        return trained.fit.outcome

    def predict_proba(self, X: Any) -> Array:
        return self._probabilities(X)


class LogisticRegression(_Baseline):
    """L2-penalised logistic regression with scikit-learn's objective; multinomial beyond two classes."""

    _rules: ClassVar[Mapping[str, rules.Rule]] = rules.RULES | {"C": rules.POSITIVE}

    def __init__(
        self, *, C: float = 1.0, tol: float = 1e-3, class_weight: Any = None, n_jobs: int | None = None
    ) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_parameters()
        outcome = self._fit(X, y, sample_weight, LogisticSettings(self.C, self.tol))
        self.converged_ = outcome is Outcome.CONVERGED
        if not self.converged_:
            warnings.warn(f"not converged: {outcome.advice}", ConvergenceWarning, stacklevel=2)
        return self


class LinearDiscriminantAnalysis(_Baseline):
    """LDA by regression on the class codes. Decision values are log-odds under the classes' own priors."""

    def __init__(self, *, class_weight: Any = None, n_jobs: int | None = None) -> None:
        self._keep(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._check_parameters()
        self._fit(X, y, sample_weight, LdaSettings())
        return self
