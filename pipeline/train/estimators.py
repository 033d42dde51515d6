"""The SVM and the perceptron as estimators on Dask arrays."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from pipeline.cluster.connect import ambient_engine
from pipeline.cluster.partitioning import plan_layout
from pipeline.train import dask_arrays
from svm_core.estimators.base import COUNT, N_JOBS, Estimator
from svm_core.estimators.linear import Perceptron
from svm_core.estimators.svc import SVC
from svm_core.partitions.interface import Partitions
from svm_core.stored.matrices import Array, Matrix


class _OnDask(Estimator):
    """Fits on the current Dask client, or on threads if there is none. Predicts lazily for Dask input."""

    @contextmanager
    def _partitions(self, X: Any, y: Any, sample_weight: Any, whole: bool) -> Iterator[Partitions]:
        if y is None:
            raise ValueError("fit requires y, but it is None")
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, object)
        X = dask_arrays.row_blocks(X)
        sources, labels, rows = dask_arrays.aligned_sources(X, y, sample_weight)
        self.n_features_in_ = X.shape[1]
        with ambient_engine(self.n_jobs) as engine:
            looks = [
                dask.delayed(dask_arrays.bytes_per_row)(sources[0]),
                *map(dask.delayed(dask_arrays.distinct_labels), labels),
            ]
            row_bytes, *found = dask.compute(*looks, scheduler=engine.scheduler)
            self._set_classes(np.unique(np.concatenate(found)))
            read, limits = (
                partial(dask_arrays.read_source, self.classes_),
                (self.partitions, getattr(self, "max_rows", None)),
            )
            seed = 0 if self.random_state is None else self._seed()
            layout = plan_layout(read, sources, rows, row_bytes, engine.memory, None, seed, *limits)
            self._max_rows = layout.max_rows
            with engine.partitions(layout) as partitions:
                yield partitions

    def predict(self, X: Any) -> Any:
        return self._lazily("predict", X) if dask.is_dask_collection(X) else super().predict(X)

    def decision_function(self, X: Any) -> Any:
        return self._lazily("decision_function", X) if dask.is_dask_collection(X) else super().decision_function(X)

    def _probabilities(self, X: Any) -> Any:
        return self._lazily("_probabilities", X) if dask.is_dask_collection(X) else super()._probabilities(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        if not dask.is_dask_collection(X):
            return float(super().score(X, y, sample_weight))
        right = self.predict(X) == dask_arrays.as_dask(y)
        return float(da.average(right, weights=None if sample_weight is None else dask_arrays.as_dask(sample_weight)))

    def _lazily(self, method: str, X: Any) -> Any:
        check_is_fitted(self)
        if hasattr(X, "columns") and list(X.columns) != list(getattr(self, "feature_names_in_", X.columns)):
            raise ValueError("X's columns must be those of the fit, in the same order")
        X, model = dask_arrays.row_blocks(X), copy.copy(self).set_params(n_jobs=1)
        vars(model).pop("feature_names_in_", None)
        example = getattr(model, method)(np.zeros((1, X.shape[1])))[:0]
        shared = dask.delayed(model, traverse=False)  # one task, so the model is sent once
        blocks = [dask.delayed(_apply)(shared, method, example, block) for block in X.to_delayed().ravel()]
        shapes = ((rows, *example.shape[1:]) for rows in X.chunks[0])
        return da.concatenate(
            [da.from_delayed(block, shape, meta=example) for block, shape in zip(blocks, shapes, strict=True)]
        )


def _apply(model: Any, method: str, empty: Array, X: Matrix) -> Array:
    return np.asarray(getattr(model, method)(X)) if X.shape[0] else empty


class CascadeSVC(_OnDask, SVC):
    """`svm_core.SVC` on Dask arrays, by the cascade: the same optimum, with the rows never in one place.

    ``partitions`` is the number of leaves and ``max_rows`` the most rows in any node; both are chosen from the
    data when None. With the linear kernel ``support_vectors_`` is empty: ``support_`` still names the rows.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SVC._parameter_constraints | {
        "partitions": [None, COUNT],
        "max_rows": [None, Interval(Integral, 4, None, closed="left")],
    }

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str = "rbf",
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
        partitions: int | None = None,
        max_rows: int | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name in self._parameter_constraints})

    def _node_rows(self) -> int:
        return self._max_rows

    def _keeps_vectors(self) -> bool:
        return self.kernel != "linear"


class MiniBatchPerceptron(_OnDask, Perceptron):
    """`svm_core.Perceptron` on Dask arrays: each of `partitions` runs its mini-batches, and the weights are mixed
    after every epoch. Rows are dealt among the partitions, so the input may be sorted by label."""

    _parameter_constraints: ClassVar[dict[str, Any]] = Perceptron._parameter_constraints | {
        "partitions": [None, COUNT],
        "n_jobs": N_JOBS,
    }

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
        n_jobs: int | None = None,
        partitions: int | None = None,
    ) -> None:
        self.__dict__.update({name: value for name, value in locals().items() if name in self._parameter_constraints})
