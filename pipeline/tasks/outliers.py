"""Telling unusual rows from the rest. A label, if there is one, only judges the model."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from pipeline.columns.roles import Roles
from pipeline.columns.targets import INLIER, OUTLIER, Outliers
from pipeline.config.schema import Config, Data, ModelSection
from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError
from pipeline.evaluate.class_summary import SKETCH_VALUES, ClassSummary, summarise_classes
from pipeline.evaluate.metrics import METRICS, metrics_of
from pipeline.evaluate.skill import Skill
from pipeline.prepare.examples import TrainingRows
from pipeline.tasks.task import FitInputs, FitResult, Task
from svm_core import training
from svm_core.monitor import Monitor
from svm_core.problems.one_class import OneClass
from svm_core.problems.problem import Problem
from svm_core.stored.class_model import OutlierModel
from svm_core.stored.classifier import Classifier, Scores
from svm_core.stored.columns import category_name
from svm_core.stored.matrices import Array

DEFAULT_NU = 0.05
MOST_EXCESS = 0.1  # without labels, a model is sound if it flags no more than 2 * nu of new rows, and this share
_NAME_THEM = "set data.label, and data.positive to their value"
log = logging.getLogger(__name__)


class OutlierDetection(Task[OutlierModel, Outliers, ClassSummary]):
    name = OutlierModel.task
    directions: ClassVar[dict[str, int]] = {"roc_auc": 1} | dict.fromkeys(METRICS, 1)
    training_metrics = ("outlier_share",)
    ignored = ("threshold.maximize", "threshold.min_recall", "threshold.min_precision")
    learns_label = False

    def labelled(self, datasets: Mapping[str, Dataset], data: Data) -> list[str]:
        found = [role for role, dataset in datasets.items() if dataset.find(data.label) in dataset.columns]
        asked = {"label", "positive"} & data.model_fields_set
        return ["train"] if asked and not found else found  # which then fails for lack of the column

    def target(self, roles: Roles) -> Outliers:
        return Outliers(roles.label)

    def check(self, config: Config, rows: TrainingRows, target: Outliers) -> None:
        counts, needing = target.stratum_rows(rows.statistics.labels), [each.key for each in config.promotion.floors]
        if target.outlier_label is None and needing:
            raise ConfigError(f"promotion.{needing[0]} needs to know the outliers: {_NAME_THEM}")
        if target.outlier_label is None and target.column:
            log.warning("column %r has one value, so it cannot judge the model without data.positive", target.column)
        if counts[OUTLIER] > counts[INLIER] and config.data.positive is None:
            log.warning("the larger class, %r, is taken for the outliers: set data.positive", target.outlier_label)

    def require_validation(self, rows: TrainingRows, target: Outliers) -> None:
        if target.stratum_rows(rows.statistics.labels).min() < 2:
            raise ConfigError(
                f"`tune` needs to know the outliers, at least two of them among the training rows: {_NAME_THEM}"
            )

    def problem(self, model: ModelSection) -> Problem:
        return OneClass(nu=model.nu or DEFAULT_NU)

    def learn(self, inputs: FitInputs[Outliers], monitor: Monitor) -> FitResult:
        fit = training.fit(inputs.partitions, inputs.settings, inputs.weighting, monitor)
        cut = inputs.recipe.threshold.value
        model = OutlierModel(
            preprocessor=inputs.preprocessor,
            label=inputs.target.column or "",
            label_type="bool",
            classifier=Classifier(fit.machine, 2, pairwise=True, positive=OUTLIER, threshold=cut),
            outlier_label=inputs.target.outlier_label,
        )
        return FitResult(model, fit)

    def target_of(self, model: OutlierModel, dataset: Dataset, data: Data) -> Outliers:
        marker, named = data.positive or model.outlier_label, "label" in data.model_fields_set
        if marker is None and named:
            raise ConfigError("the model was trained without labels: set data.positive to the label of an outlier")
        column = data.label if named or not model.label else model.label
        labelled = marker is not None and (named or bool(data.positive) or dataset.find(column) in dataset.columns)
        if marker is None and dataset.find(column) in dataset.columns:
            log.info("set data.positive to the label of an outlier, to judge the model by column %r", column)
        return Outliers(column if labelled else None, outlier_label=marker)

    def following(self, champion: OutlierModel, target: Outliers) -> Outliers:
        names = list(map(category_name, target.known_labels))
        if champion.outlier_label is None or category_name(champion.outlier_label) not in names:
            return target
        return replace(target, outlier_label=target.known_labels[names.index(category_name(champion.outlier_label))])

    def summarise(self, target: Outliers, scores: Scores, truth: Array, size: int = SKETCH_VALUES) -> ClassSummary:
        return summarise_classes(scores, truth, OUTLIER, size)

    def metrics(self, summary: ClassSummary) -> dict[str, float]:
        found = {"rows": summary.rows, "outlier_share": float(summary.predicted[OUTLIER] / max(summary.rows, 1))}
        return found | (metrics_of(summary, margins=False) if summary.confusion[OUTLIER].any() else {})

    def skill(self, model: OutlierModel, summary: ClassSummary, independence: float = 1.0) -> Skill:
        """A frontier that hugs its training rows flags most new ones, however well it ranks them."""
        rows, nu = summary.confusion[:-1].sum(axis=1), model.about["settings"]["nu"] or DEFAULT_NU
        if not summary.predicted[OUTLIER] and nu * summary.rows > 10 and model.classifier.threshold is None:
            return Skill.DEGENERATE
        if summary.confusion[INLIER, OUTLIER] > (2 * nu + MOST_EXCESS) * rows[INLIER] + np.sqrt(rows[INLIER]):
            return Skill.DEGENERATE
        if not rows.all():
            return Skill.CLEAR
        lead, error = self.metrics(summary)["roc_auc"] - 0.5, np.sqrt((rows.sum() + 1) / (12 * rows.prod()))
        return Skill.of_lead(lead / error, summary.rows, independence)
