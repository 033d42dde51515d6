"""Models that give each row a class, and among them the one that tells outliers from the rest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from .classifier import Classifier, Scores
from .curve import CalibrationCurve
from .machines import Machine
from .matrices import Array, Matrix
from .model import Model


@dataclass(frozen=True, kw_only=True)
class ClassModel(Model):
    task: ClassVar[str] = "classification"
    classifier: Classifier
    classes: tuple[Any, ...]

    @property
    def machine(self) -> Machine:
        return self.classifier.machine

    def with_machine(self, machine: Machine) -> Self:
        return replace(self, classifier=replace(self.classifier, machine=machine))

    def score(self, X: Matrix, threads: int = 1) -> Scores:
        return self.classifier.score(X, threads)

    def rescored(self, scores: Scores, first: Scores) -> Array:
        """Beyond two classes, the lead of the class first predicted."""
        return scores.score if len(self.classes) == 2 else scores.leads[np.arange(len(first.codes)), first.codes]

    def outputs(self, scores: Scores) -> dict[str, Array]:
        labels = np.array(self.classes, object if self.label_type == "string" else self.label_type)
        probabilities = () if scores.probabilities is None else scores.probabilities.T
        return dict(zip(self.output_names, [labels[scores.codes], scores.score, *probabilities], strict=True))

    @property
    def output_names(self) -> list[str]:
        probabilities = [f"probability_{label}" for label in self.classes if self.classifier.has_probabilities]
        return ["prediction", "score", *probabilities]

    @property
    def positive(self) -> Any | None:
        return self.classes[self.classifier.positive] if len(self.classes) == 2 else None

    def stored(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        rule = self.classifier
        keys = {
            "pairwise": rule.pairwise,
            "softmax": rule.softmax,
            "positive": rule.positive,
            "threshold": rule.threshold,
        }
        if rule.probability_threshold is not None:
            keys["probability_threshold"] = rule.probability_threshold
        arrays = {"platt": rule.platt, "class_weights": rule.class_weights}
        return keys | {"label": {"classes": self.classes}}, arrays | (rule.curve.stored() if rule.curve else {})

    @classmethod
    def restored(cls, machine: Machine, keys: Mapping[str, Any], arrays: Mapping[str, Array], **common: Any) -> Self:
        classes, tables = tuple(keys["label"]["classes"]), (arrays.get("platt"), arrays.get("class_weights"))
        rule = (keys.get("positive", 1), keys.get("threshold"))
        classifier = Classifier(machine, len(classes), keys["pairwise"], keys["softmax"], *tables, *rule)
        curve, cut = CalibrationCurve.restored(arrays), keys.get("probability_threshold")
        return cls(classifier=replace(classifier, curve=curve, probability_threshold=cut), classes=classes, **common)


@dataclass(frozen=True, kw_only=True)
class OutlierModel(ClassModel):
    """The machine is positive inside the frontier, so True, for an outlier, is the first class and the positive one."""

    task: ClassVar[str] = "outliers"
    classes: tuple[Any, ...] = (True, False)
    outlier_label: Any = None  # the value of the label that marks an outlier, for evaluating

    def stored(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        keys, arrays = super().stored()
        return keys | {"outlier_label": self.outlier_label}, arrays

    @classmethod
    def restored(cls, machine: Machine, keys: Mapping[str, Any], arrays: Mapping[str, Array], **common: Any) -> Self:
        return super().restored(machine, keys, arrays, outlier_label=keys["outlier_label"], **common)
