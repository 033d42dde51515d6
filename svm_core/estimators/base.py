"""What the estimators share: checking input, coding labels, and predicting from a classifier."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from svm_core.partitions.interface import BLOCK_ROWS, InMemory, Partitions
from svm_core.partitions.partition import Weighting
from svm_core.stored.classifier import Classifier
from svm_core.stored.matrices import Array, Matrix, is_sparse, to_sparse
from svm_core.threads import thread_count
from svm_core.weights import MOST_CLASSES, class_weights

POSITIVE = Interval(Real, 0, None, closed="neither")
COUNT = Interval(Integral, 1, None, closed="left")
N_JOBS = [None, COUNT, Interval(Integral, None, -1, closed="right")]
CLASS_WEIGHT = [None, dict, StrOptions({"balanced"})]


class Estimator(ClassifierMixin, BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {}
    _classifier: Classifier
    classes_: Array

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_classifier")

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
            raise AttributeError("probabilities need a fit with probability=True")
        return probabilities

    @property
    def _threads(self) -> int:
        return thread_count(getattr(self, "n_jobs", None))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _rows(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return canonical(validate_data(self, X, reset=False, accept_sparse="csr", dtype=[np.float64, np.float32]))

    def _checked(self, X: Any, y: Any, sample_weight: Any, reset: bool = True) -> tuple[Matrix, Array, Array | None]:
        X, y = validate_data(self, X, y, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32], order="C")
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        return canonical(X), y, sample_weight

    @contextmanager
    def _partitions(self, X: Any, y: Any, sample_weight: Any, whole: bool) -> Iterator[Partitions]:
        """The training rows, with `classes_` set. `whole` asks for one partition, if they are in memory."""
        X, y, weights = self._checked(X, y, sample_weight)
        self._set_classes(np.unique(y))
        yield InMemory.of(X, np.searchsorted(self.classes_, y), weights, self._threads, len(y) if whole else BLOCK_ROWS)

    def _set_classes(self, classes: Array) -> None:
        if len(classes) < 2:
            raise ValueError(f"y has {len(classes)} class, and at least two are needed")
        if len(classes) > MOST_CLASSES:
            raise ValueError(f"y has {len(classes):,} classes, over the limit of {MOST_CLASSES:,}: is it an id?")
        self.classes_ = classes

    def _weighting(self, partitions: Partitions, seed: int = 0) -> Weighting:
        totals = partitions.total(Weighting(np.ones(len(self.classes_))).class_totals)
        return Weighting(class_weights(self.class_weight, self.classes_.tolist(), totals), seed=seed)


def canonical(X: Matrix) -> Matrix:
    """Sparse rows with checked, sorted, unique indices, leaving the caller's matrix as it is."""
    if not is_sparse(X):
        return X
    X = to_sparse(X)
    X.check_format(full_check=True)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
