"""A stored model as a fitted scikit-learn estimator on raw frames."""

import os
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from pipeline import readable
from pipeline.api.frames import columns_and_index
from pipeline.config.schema import Mlflow
from pipeline.evaluate import explain
from pipeline.evaluate.attributions.explainer import Explainer
from pipeline.track.globals import borrowed_mlflow
from pipeline.track.models import open_model
from svm_core.stored.class_model import ClassModel
from svm_core.stored.files import files_of, read_model
from svm_core.stored.matrices import Array
from svm_core.stored.model import Model
from svm_core.threads import usable_cores


def load_model(uri: str | os.PathLike[str], tracking_uri: str | None = None) -> "Loaded":
    """From a folder or an MLflow URI, such as ``models:/NAME@champion``. No code of the model's own is run."""
    with borrowed_mlflow:
        model = open_model(os.fspath(uri), Mlflow(tracking_uri=tracking_uri))
    return as_estimator(model)


def as_estimator(model: Model) -> "Loaded":
    return LoadedClassifier(model) if isinstance(model, ClassModel) else LoadedRegressor(model)


class Loaded(BaseEstimator):
    def __init__(self, model: Model) -> None:
        self.model = model

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return readable.as_text(type(self).__name__, self._in_short())

    def _repr_html_(self) -> str:
        return readable.as_html(type(self).__name__, self._in_short())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """In place of scikit-learn's, which would print the model's arrays as a parameter."""
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _in_short(self) -> dict[str, Any]:
        model, settings = self.model, self.model.about.get("settings", {})
        facts = {
            "task": model.task,
            "label": model.label,
            "classes": getattr(model, "classes", None),
            "columns": self.feature_names_in_.tolist(),
            "settings": {key: value for key, value in settings.items() if value is not None and value is not False},
        }
        return {name: value for name, value in facts.items() if value}

    def fit(self, X: Any, y: Any = None) -> NoReturn:
        raise TypeError("a loaded model is fitted already; `Job` trains a new one")

    @property
    def feature_names_in_(self) -> Array:
        return np.array([spec.name for spec in self.model.preprocessor.inputs], object)

    @property
    def n_features_in_(self) -> int:
        return len(self.model.preprocessor.inputs)

    def outputs(self, X: Any, reasons: int = 0, interval: float | None = None) -> Any:
        """The frame that `predict` on the command line would write, with `predict.reasons` and `predict.interval`."""
        if not isinstance(reasons, Integral) or reasons < 0:
            raise ValueError(f"reasons must be a whole number of at least 0, not {reasons!r}")
        model, threads = self.model.with_interval(interval), usable_cores()
        columns, index = columns_and_index(X, model.preprocessor.inputs)
        scores = model.score(features := model.preprocessor.transform(columns), threads)
        outputs = model.outputs(scores)
        if reasons:
            told = explain.reasons(Explainer(self.model), columns, features, scores, reasons, threads)
            outputs |= {"baseline": told["baseline"].to_numpy(), "reasons": told["reasons"].to_pylist()}
        return pd.DataFrame(outputs, index=index)

    def predict(self, X: Any) -> Array:
        return self.model.outputs(self._scores(X))["prediction"]

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model's files, whose format every later release reads."""
        return {"files": files_of(self.model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Up to release 0.3.0, it held the model itself."""
        self.model = read_model(state["files"].__getitem__, "the pickle") if "files" in state else state["model"]

    def _scores(self, X: Any) -> Any:
        preprocessor = self.model.preprocessor
        return self.model.score(preprocessor.transform(columns_and_index(X, preprocessor.inputs)[0]), usable_cores())


class LoadedRegressor(RegressorMixin, Loaded):
    pass


class LoadedClassifier(ClassifierMixin, Loaded):
    """A one-class model has the classes False and True, which is an outlier."""

    model: ClassModel

    @property
    def classes_(self) -> Array:
        return np.sort(
            np.array(self.model.classes, object if self.model.label_type == "string" else self.model.label_type)
        )

    def decision_function(self, X: Any) -> Array:
        """With two classes it rises with the second of `classes_`, whichever is the positive one."""
        by_class: Array = self._scores(X).by_class[:, self._order]
        return by_class[:, 1] if len(self.model.classes) == 2 else by_class

    @available_if(lambda self: self.model.classifier.has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        return np.asarray(self._scores(X).probabilities[:, self._order])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. scikit-learn alone refuses booleans and numbers of dtype object, as `dropna` leaves them."""
        labels = pd.DataFrame(np.asarray(y)).infer_objects().squeeze(axis="columns")
        return float(super().score(X, labels, sample_weight))

    @property
    def _order(self) -> Array:
        return np.argsort(np.array(self.model.classes, object))
