"""`AutoSVC` and `AutoSVR`: the automatic model as scikit-learn estimators."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import assert_all_finite, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from pipeline.api.encoding import encode_in_pieces
from pipeline.api.frames import as_pandas, has_columns, sparse_column
from pipeline.api.loaded import as_estimator
from pipeline.api.pieces import InMemory, Label, entries_of
from pipeline.config.loading import config_of, dotted
from pipeline.config.schema import Config
from pipeline.errors import JobError
from pipeline.training.in_memory import Trained, train_in_memory
from svm_core.errors import UnsolvableError
from svm_core.estimators.base import checked_target
from svm_core.estimators.devices import require_device, warn_if_unused
from svm_core.estimators.inputs import canonical, row_weights
from svm_core.stored.files import save_model
from svm_core.stored.frames import name_of
from svm_core.stored.matrices import Array, to_dense, to_sparse
from svm_core.threads import thread_count

_NAME = "X"  # of the rows in messages, and of a sparse matrix as a column
_ARRAYS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
_SETTINGS = (
    *("preprocess.", "model.", "threshold.", "tune.folds", "tune.metric"),
    *("data.features", "data.exclude", "data.text", "data.time", "data.positive"),
)


class _Automatic(BaseEstimator):
    _type: ClassVar[str]  # `model.type`
    settings: Mapping[str, Any] | None
    random_state: Any
    n_jobs: int | None
    device = "cpu"  # for one that release 0.4.0 pickled

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_loaded")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Searches for the best model, and fits it on all the rows.

        The rows of one of the ``groups``, such as a customer, stay together in the search's folds. A column of ``X``
        that equals ``groups`` is no feature.
        """
        require_device(self)
        frame = self._training_frame(X)
        roles = {"label": self._target(y), "weight": row_weights(sample_weight, len(frame)), "id": groups}
        known = {_name(groups), *map(name_of, frame.columns)}
        frame, names = _with_roles(frame, roles, {"label": _name(y), "id": _name(groups)})
        try:
            config = self._config(names)
            pieces = [InMemory(Label.of(each), each) for each in encode_in_pieces(frame, _NAME, config.data)]
            trained = train_in_memory(config, {_NAME: entries_of(pieces, _NAME)}, thread_count(self.n_jobs))
        except (JobError, UnsolvableError) as error:
            raise ValueError(str(error)) from error
        # Callers of a saved model are asked for its id column, which they can only know by a name of their own.
        model = trained.model if names.get("id") in known else replace(trained.model, ids=())
        self._loaded: Any = as_estimator(model)
        self._keep_evidence(trained, config.model.tol)
        warn_if_unused(self, trained.gpu_obstacle)
        return self

    def predict(self, X: Any) -> Array:
        X = self._rows(X)
        return np.asarray(self._loaded.predict(X))

    def outputs(self, X: Any, reasons: int = 0) -> Any:
        """Returns the frame that ``svm-pipeline predict`` would write, with so many ``reasons`` for each row."""
        X = self._rows(X)
        return self._loaded.outputs(X, reasons)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a model that `load_model` and every command take."""
        check_is_fitted(self)
        save_model(self._loaded.model, Path(folder).expanduser())

    def _target(self, y: Any) -> Array:
        raise NotImplementedError

    def _own_settings(self) -> dict[str, Any]:
        return {}

    def _training_frame(self, X: Any) -> Any:
        """Returns the rows as a pandas frame. An array's columns are named "0", "1" and so on."""
        if has_columns(X) or _holds_strings(X):
            X = as_pandas(X) if has_columns(X) else pd.DataFrame(X).infer_objects()
            self.feature_names_in_ = np.array(list(map(name_of, X.columns)), object)
            self.n_features_in_ = X.shape[1]
            return X
        X = canonical(validate_data(self, X, ensure_min_samples=2, **_ARRAYS))
        self._is_sparse = issparse(X)
        return pd.DataFrame({_NAME: sparse_column(X)}) if self._is_sparse else pd.DataFrame(X).rename(columns=str)

    def _rows(self, X: Any) -> Any:
        """Returns new rows as the model takes them. Columns are matched by name if both sides have names."""
        check_is_fitted(self)
        require_device(self)
        self._loaded.model = self._loaded.model.on(self.device)  # which a pickle or `set_params` may have changed
        if hasattr(self, "feature_names_in_"):
            return X if has_columns(X) else as_pandas(X, self.feature_names_in_.tolist())
        X = validate_data(self, X, reset=False, **_ARRAYS)
        return to_sparse(X) if self._is_sparse else pd.DataFrame(to_dense(X)).rename(columns=str)

    def _config(self, roles: Mapping[str, str]) -> Config:
        settings = dotted(self.settings or {})
        for key in settings:
            if key == "model.type" or not key.startswith(_SETTINGS):
                taken = ", ".join(each + "*" * each.endswith(".") for each in _SETTINGS)
                raise ValueError(f"settings cannot hold {key!r}: it takes {taken}, but not model.type")
        seed = self.random_state
        seed = seed if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1)
        job = {"data.train": _NAME, "data.holdout": 0, "model.type": self._type, "model.kernel": "auto", "seed": seed}
        job["cluster.device"] = self.device
        return config_of(job | self._own_settings() | settings | {f"data.{role}": name for role, name in roles.items()})

    def _keep_evidence(self, trained: Trained, tol: float) -> None:
        validation = trained.search.validation
        self.best_params_, self.choice_reason_ = trained.search.chosen.params, trained.choice_reason
        self.best_score_ = validation.score if validation else np.nan
        self.converged_, self.metrics_ = trained.fit.converged, dict(trained.fit.metrics)
        if trained.fit.outcome:
            warnings.warn(f"not converged: {trained.fit.failure(tol)}", ConvergenceWarning, stacklevel=3)


class AutoSVC(ClassifierMixin, _Automatic):
    """The automatic classifier of ``svm-pipeline train``, on raw frames and arrays.

    It learns a transform for each column, chooses the kernel and its hyperparameters by cross-validation, and fits an
    SVM on all the rows. ``settings`` takes config keys, such as ``{"threshold.min_recall": 0.9}``.
    ``random_state`` is the job's ``seed``, and ``n_jobs`` the number of threads, all cores by default.
    With ``device="cuda"``, an exact kernel is computed on a GPU.

    After `fit` it has ``best_params_``, ``best_score_``, ``choice_reason_``, ``converged_``, and the certificate of the
    optimum in ``metrics_``.
    """

    _type = "svm"

    def __init__(
        self,
        *,
        probability: bool = True,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.probability = probability
        self.settings = settings
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def predict(self, X: Any) -> Array:
        return super().predict(X).astype(self.classes_.dtype)

    def decision_function(self, X: Any) -> Array:
        """With two classes, it is the score less the model's threshold: positive where ``classes_[1]`` is predicted."""
        X = self._rows(X)
        decisions: Array = self._loaded.decision_function(X)
        rule = self._loaded.model.classifier
        return decisions - (rule.cut if rule.positive else -rule.cut) if len(self.classes_) == 2 else decisions

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> Array:
        X = self._rows(X)
        return np.asarray(self._loaded.predict_proba(X))

    def _target(self, y: Any) -> Array:
        y = checked_target(pd.Series(_column(y)).infer_objects().to_numpy(), "classes")
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError(f"y has {len(self.classes_)} class, and at least two are needed")
        return y

    def _own_settings(self) -> dict[str, Any]:
        return {"model.probability": self.probability}


class AutoSVR(RegressorMixin, _Automatic):
    """The automatic regression of ``svm-pipeline train model.type=svr``. See `AutoSVC`."""

    _type = "svr"

    def __init__(
        self,
        *,
        settings: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.settings = settings
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def outputs(self, X: Any, reasons: int = 0, interval: float | None = None) -> Any:
        """With a coverage in ``interval``, such as 0.9, it also has ``prediction_low`` and ``prediction_high``."""
        X = self._rows(X)
        return self._loaded.outputs(X, reasons, interval)

    def _target(self, y: Any) -> Array:
        return checked_target(_column(y), "values")


def _holds_strings(X: Any) -> bool:
    cells = np.array(X, object) if isinstance(X, list) else X
    is_table = isinstance(cells, np.ndarray) and cells.ndim == 2 and cells.dtype.kind in "OU"
    return is_table and any(isinstance(cell, str) for cell in cells.flat)


def _column(y: Any) -> Array:
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    y = column_or_1d(np.asarray(y), warn=True)
    if pd.isna(y).any():
        raise ValueError("y has a missing value, such as NaN")
    assert_all_finite(y, input_name="y")
    return np.asarray(y)


def _name(values: Any) -> str | None:
    """Returns the name of a pandas or polars series, if it has one."""
    name = getattr(values, "name", None)
    return None if name is None or name == "" else name_of(name)


def _with_roles(frame: Any, roles: Mapping[str, Any], names: Mapping[str, str | None]) -> tuple[Any, dict[str, str]]:
    """Adds the label, the weights and the groups as columns, by position. Returns the frame and their names there."""
    frame, used = frame.copy(deep=False), dict[str, str]()
    taken = {name_of(label) for label in (*frame.columns, *frame.index.names)}
    for role, values in roles.items():
        if values is None:
            continue
        if np.shape(values) != (len(frame),):
            what = {"label": "y", "id": "groups"}[role]
            raise ValueError(f"{what} has the shape {np.shape(values)}, and X has {len(frame)} rows")
        name, values = names.get(role) or role, np.asarray(values)
        if role == "id" and (column := _column_with(frame, values)) is not None:
            used[role] = column
            continue
        while name in taken:
            name += "_"
        taken.add(name)
        used[role], frame[name] = name, values
    return frame, used


def _column_with(frame: Any, values: Array) -> str | None:
    """Returns the name of a column that has these very values."""
    wanted = pd.Series(values, dtype=object)
    same = (label for label, own in frame.items() if pd.Series(own.to_numpy(), dtype=object).equals(wanted))
    return next(map(name_of, same), None)
