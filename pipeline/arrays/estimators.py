"""The SVMs and the perceptron as estimators on Dask arrays."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from pipeline.arrays.blocks import (
    aligned_sources,
    as_dask,
    bytes_per_row,
    column_names,
    distinct_labels,
    is_sparse_source,
    lies_in_driver,
    read_source,
    row_blocks,
)
from pipeline.cluster.connect import ambient_engine
from pipeline.cluster.partitioning import plan_layout
from svm_core import rules
from svm_core.estimators.base import Classifying, Estimator
from svm_core.estimators.linear import Perceptron
from svm_core.estimators.one_class import OneClassSVM
from svm_core.estimators.svc import SVC
from svm_core.estimators.svm import Svm
from svm_core.estimators.svr import SVR
from svm_core.kernels import gpu
from svm_core.partitions.interface import Partitions
from svm_core.problems.kinds import classification, regression
from svm_core.problems.problem import Problem
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import Array, Matrix


class _OnDask(Estimator):
    """Fits on the current Dask client, or on threads if there is none. Predicts lazily for Dask input."""

    @contextmanager
    def _partitions(self, X: Any, y: Any, sample_weight: Any, whole: bool) -> Iterator[Partitions]:
        if y is None and self._target != "none":
            raise ValueError("fit requires y to be passed, but the target y is None")
        self.__dict__.pop("feature_names_in_", None)
        names = column_names(X)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, object)
        X, has_classes = row_blocks(X), self._target == "classes"
        sources, labels, rows = aligned_sources(X, y, sample_weight)
        self.n_features_in_ = X.shape[1]
        with ambient_engine(self.n_jobs, getattr(self, "device", "cpu")) as engine:
            looks = [dask.delayed(look)(sources[0]) for look in (bytes_per_row, is_sparse_source)]
            if has_classes:
                looks += map(dask.delayed(distinct_labels), labels)
            in_driver = lies_in_driver(X, sources)
            row_bytes, sparse, *found = dask.compute(*looks, scheduler="sync" if in_driver else engine.scheduler)
            if has_classes:
                self._set_classes(np.unique(np.concatenate(found)))
            read = partial(read_source, self.classes_ if has_classes else None)
            seed = 0 if getattr(self, "random_state", None) is None else self._seed()
            on_gpu = engine.device != "cpu" and not gpu.obstacle(Kernel(self.kernel), sparse)
            limits = (self.partitions, getattr(self, "max_rows", None), engine.device if on_gpu else "cpu")
            layout = plan_layout(read, sources, rows, row_bytes, engine.memory, None, seed, *limits)
            layout = replace(layout, dealing=replace(layout.dealing, in_driver=in_driver))
            self._max_rows = layout.max_rows
            with engine.partitions(layout) as partitions:
                yield partitions

    def _lazily(self, method: str, X: Any) -> Any:
        check_is_fitted(self)
        names = column_names(X)
        if names and names != list(getattr(self, "feature_names_in_", names)):
            raise ValueError("X's columns must be those of the fit, in the same order")
        X, model = row_blocks(X), copy.copy(self).set_params(n_jobs=1)
        vars(model).pop("feature_names_in_", None)
        here = copy.copy(model).set_params(device="cpu") if hasattr(model, "device") else model  # it may have no GPU
        example = getattr(here, method)(np.zeros((1, X.shape[1])))[:0]
        shared = dask.delayed(model, traverse=False)  # one task, so the model is sent once
        blocks = [dask.delayed(_apply)(shared, method, example, block) for block in X.to_delayed().ravel()]
        shapes = ((rows, *example.shape[1:]) for rows in X.chunks[0])
        return da.concatenate(
            [da.from_delayed(block, shape, meta=example) for block, shape in zip(blocks, shapes, strict=True)]
        )


def _apply(model: Any, method: str, empty: Array, X: Matrix) -> Array:
    return np.asarray(getattr(model, method)(X)) if X.shape[0] else empty


class _ClassifierOnDask(_OnDask, Classifying):
    def predict(self, X: Any) -> Any:
        return self._lazily("predict", X) if dask.is_dask_collection(X) else super().predict(X)

    def decision_function(self, X: Any) -> Any:
        return self._lazily("decision_function", X) if dask.is_dask_collection(X) else super().decision_function(X)

    def _probabilities(self, X: Any) -> Any:
        return self._lazily("_probabilities", X) if dask.is_dask_collection(X) else super()._probabilities(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        if not dask.is_dask_collection(X):
            return float(super().score(X, y, sample_weight))
        right = self.predict(X) == as_dask(y)
        return float(da.average(right, weights=None if sample_weight is None else as_dask(sample_weight)))


class _Cascade(_OnDask, Svm):
    _rules: ClassVar[Mapping[str, rules.Rule]] = rules.RULES  # the rows are never in one place, so neither is a matrix

    def _node_rows(self) -> int:
        return self._max_rows

    def _device_for_fit(self) -> AbstractContextManager[None]:
        return nullcontext()  # its engine checks the workers

    def _keeps_vectors(self) -> bool:
        return bool(self.kernel != "linear")

    def _decide(self, X: Any) -> Any:
        return self._lazily("_decide", X) if dask.is_dask_collection(X) else super()._decide(X)


class CascadeSVC(_ClassifierOnDask, _Cascade, SVC):
    """`svm_core.SVC` on Dask arrays, by the cascade: the same optimum, with the rows never in one place.

    ``partitions`` is the number of leaves and ``max_rows`` the most rows in any node; both are chosen from the
    data when None. With the linear kernel ``support_vectors_`` is empty: ``support_`` still names the rows.
    With ``nu`` it is `svm_core.NuSVC`, and ``C`` has no effect.
    """

    nu: float | None = None  # for one that release 0.1.0 pickled
    _rules: ClassVar[Mapping[str, rules.Rule]] = rules.RULES | {"nu": rules.RULES["nu"] | rules.NONE}

    def __init__(
        self,
        *,
        C: float = 1.0,
        nu: float | None = None,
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
        partitions: int | None = None,
        max_rows: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _problem(self) -> Problem:
        return classification(self.C, self.nu)


class CascadeSVR(_Cascade, SVR):
    """`svm_core.SVR` on Dask arrays, as `CascadeSVC` is. With ``nu`` it is `svm_core.NuSVR`."""

    _rules: ClassVar[Mapping[str, rules.Rule]] = {**CascadeSVC._rules, "C": rules.POSITIVE}

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        nu: float | None = None,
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
        partitions: int | None = None,
        max_rows: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())

    def _problem(self) -> Problem:
        return regression(self.C, self.epsilon, self.nu)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        if not dask.is_dask_collection(X):
            return float(super().score(X, y, sample_weight))
        mean, y = partial(da.average, weights=None if sample_weight is None else as_dask(sample_weight)), as_dask(y)
        error, spread = dask.compute(mean((y - self.predict(X)) ** 2), mean((y - mean(y)) ** 2))
        return float(1 - error / spread if spread else error == 0)


class CascadeOneClassSVM(_Cascade, OneClassSVM):
    """`svm_core.OneClassSVM` on Dask arrays, as `CascadeSVC` is."""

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
        partitions: int | None = None,
        max_rows: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._keep(locals())


class MiniBatchPerceptron(_ClassifierOnDask, Perceptron):
    """`svm_core.Perceptron` on Dask arrays: each of `partitions` runs its mini-batches, and the weights are mixed
    after every epoch. Rows are dealt among the partitions, so the input may be sorted by label."""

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
        self._keep(locals())
