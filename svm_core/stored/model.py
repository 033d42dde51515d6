"""A whole model: preprocessing, classifier and labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .classifier import Classifier, Scores
from .matrices import Array
from .preprocessor import Preprocessor


@dataclass(frozen=True)
class Model:
    preprocessor: Preprocessor
    classifier: Classifier
    classes: tuple[Any, ...]  # sorted
    label: str
    label_type: str  # "string", or a NumPy dtype's name
    ids: tuple[str, ...] = ()  # columns that name a row
    about: dict[str, Any] = field(default_factory=dict)  # its settings and certificate; prediction reads none of it
    profile: dict[str, Any] | None = None  # of the training rows, for noticing drift; prediction reads none of it

    def outputs(self, scores: Scores) -> dict[str, Array]:
        labels = np.array(self.classes, object if self.label_type == "string" else self.label_type)
        columns = {"prediction": labels[scores.codes], "score": scores.score}
        if scores.probabilities is not None:
            columns |= dict(zip(self.probability_columns, scores.probabilities.T, strict=True))
        return columns

    @property
    def positive(self) -> Any | None:
        return self.classes[self.classifier.positive] if len(self.classes) == 2 else None

    @property
    def probability_columns(self) -> list[str]:
        return [f"probability_{label}" for label in self.classes] if self.classifier.has_probabilities else []

    def predict(self, frame: Any, threads: int = 1) -> Any:
        """Raw columns in; a frame of `prediction`, `score` and any probabilities out, on the same index."""
        import pandas as pd

        from .frames import columns_of

        X = self.preprocessor.transform(columns_of(frame, self.preprocessor.inputs))
        return pd.DataFrame(self.outputs(self.classifier.score(X, threads)), index=frame.index)

    @property
    def coef_(self) -> Any:
        """A linear model's weights on the prepared features: (outputs, features)."""
        if not hasattr(self.classifier.machine, "weights"):
            raise AttributeError("coef_ exists only for linear models")
        return self.classifier.machine.weights
