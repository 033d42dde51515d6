"""What the estimators share: checking parameters and input, coding labels, and predicting from a classifier."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from svm_core import rules
from svm_core.estimators.inputs import canonical, row_weights
from svm_core.partitions.interface import BLOCK_ROWS, InMemory, Partitions
from svm_core.partitions.partition import Weighting
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array, Matrix
from svm_core.threads import thread_count
from svm_core.weights import MOST_CLASSES, class_weights

ROWS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class Estimator(BaseEstimator):
    _rules: ClassVar[Mapping[str, rules.Rule]] = rules.RULES
    _target: ClassVar[Literal["classes", "values", "none"]]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_classifier") or hasattr(self, "_machine")

    def _keep(self, arguments: Mapping[str, Any]) -> None:
        """Store a constructor's `locals()`, untouched, as scikit-learn asks."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _check_parameters(self) -> None:
        rules.check(vars(self), type(self).__name__, self._rules)

    @property
    def _threads(self) -> int:
        return thread_count(getattr(self, "n_jobs", None))

    def _seed(self) -> int:
        return int(check_random_state(getattr(self, "random_state", 0)).randint(2**31 - 1))

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return canonical(validate_data(self, X, reset=False, **ROWS))

    def _checked(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> tuple[Matrix, Any, Array | None]:
        if self._target == "none":
            X = validate_data(self, X, reset=reset, order="C", **ROWS)
        else:
            X, y = validate_data(self, X, y, reset=reset, order="C", **ROWS)
            y = checked_target(y, self._target)
        return canonical(X), y, row_weights(sample_weight, X.shape[0])

    @contextmanager
    def _partitions(self, X: Any, y: Any, sample_weight: Any, whole: bool) -> Iterator[Partitions]:
        """The training rows, with any `classes_` set. `whole` asks for one partition, if they are in memory."""
        X, y, weights = self._checked(X, y, sample_weight)
        codes = np.zeros(X.shape[0], np.int64)
        if self._target == "classes":
            self._set_classes(np.unique(y))
            codes = np.searchsorted(self.classes_, y)
        targets = y if self._target == "values" else None
        yield InMemory.of(X, codes, weights, self._threads, len(codes) if whole else BLOCK_ROWS, targets)

    def _set_classes(self, classes: Array) -> None:
        if len(classes) < 2:
            raise ValueError(f"y has {len(classes)} class, and at least two are needed")
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"y has {len(classes):,} classes, over the limit of {MOST_CLASSES:,}: is it an id?")
        self.classes_ = classes


def checked_target(y: Array, kind: str) -> Array:
    if kind == "classes":
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        return y
    try:
        values = np.asarray(y, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for a regression ({error})") from None
    if not np.isfinite(values).all():
        raise ValueError("y has a NaN or an infinite value")
    return values


class Classifying(ClassifierMixin, Estimator):
    _target = "classes"
    _classifier: Classifier

    def predict(self, X: Any) -> Array:
        X = self._rows(X)
        return np.asarray(self.classes_[self._classifier.predict(X, self._threads)])

    def decision_function(self, X: Any) -> Array:
        X = self._rows(X)
        decisions = self._classifier.decide(X, self._threads)
        return decisions[:, 0] if len(self.classes_) == 2 else decisions

    def _probabilities(self, X: Any) -> Array:
        X = self._rows(X)
        probabilities = self._classifier.score(X, self._threads).probabilities
        if probabilities is None:
            raise NotFittedError("predict_proba is not available when fitted with probability=False")
        return probabilities

    def _weighting(self, partitions: Partitions, seed: int = 0) -> Weighting:
        totals = partitions.total(Weighting(np.ones(len(self.classes_))).class_totals)
        return Weighting(class_weights(self.class_weight, self.classes_.tolist(), totals), seed=seed)
