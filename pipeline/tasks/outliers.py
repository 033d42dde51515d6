"""Telling unusual rows from the rest. A label, if there is one, only judges the model."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pipeline.config import schema
from pipeline.config.schema import Config, Data
from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError
from pipeline.evaluate.class_summary import SKETCH_VALUES, ClassSummary, summarise_classes
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.skill import Skill
from pipeline.prepare.examples import Prepared
from pipeline.prepare.targets import INLIER, OUTLIER, Outliers
from pipeline.report import files as report
from pipeline.report import outlier_plots as outlier_report
from pipeline.tasks.classification import METRICS, ByClass
from pipeline.tasks.task import Fitting, Learnt
from svm_core import training
from svm_core.partitions.interface import Partitions
from svm_core.problems.one_class import OneClass
from svm_core.problems.problem import Problem
from svm_core.stored.class_model import ClassModel, OutlierModel
from svm_core.stored.classifier import Classifier, Scores
from svm_core.stored.columns import category_name
from svm_core.stored.matrices import Array

DEFAULT_NU = 0.05
MOST_EXCESS = 0.1  # without labels, a model is sound if it flags no more than 2 * nu of new rows, and this share
log = logging.getLogger(__name__)


class OutlierDetection(ByClass):
    name, types = OutlierModel.task, ("one_class",)
    directions: ClassVar[dict[str, int]] = {"roc_auc": 1} | dict.fromkeys(METRICS, 1)
    ignored = ("threshold.maximize", "threshold.min_recall", "threshold.min_precision")
    training_metrics, point_name = ("outlier_share",), "row"
    learns_label = False
    skill_words: ClassVar[dict[Skill, str]] = {
        Skill.DEGENERATE: "flags a share of the rows that is far from model.nu",
        Skill.NONE: "ranks the labelled outliers no better than chance",
        Skill.DOUBTFUL: "ranks the labelled outliers no better than chance, as far as so few rows can tell",
        Skill.CLEAR: "is sound",
    }

    def labelled(self, datasets: Mapping[str, Dataset], data: Data) -> list[str]:
        found = [role for role, dataset in datasets.items() if dataset.find(data.label) in dataset.columns]
        return found or ["train"] * bool({"label", "positive"} & data.model_fields_set)  # which then fails

    def target(self, column: str | None) -> Outliers:
        return Outliers(column)

    def check(self, config: Config, prepared: Prepared, target: Outliers, tuned: bool) -> None:
        super().check(config, prepared, target, tuned)
        rows, needing = target.stratum_rows(prepared.statistics.labels), [each.key for each in config.promotion.floors]
        how = "set data.label, and data.positive to their value"
        if target.outlier_label is None and needing:
            raise ConfigError(f"promotion.{needing[0]} needs to know the outliers: {how}")
        if tuned and rows.min() < 2:
            raise ConfigError(f"`tune` needs to know the outliers, at least two of them among the training rows: {how}")
        if target.outlier_label is None and target.column:
            log.warning("column %r has one value, so it cannot judge the model without data.positive", target.column)
        if rows[OUTLIER] > rows[INLIER] and config.data.positive is None:
            log.warning("the larger class, %r, is taken for the outliers: set data.positive", target.outlier_label)

    def problem(self, model: schema.Model) -> Problem:
        return OneClass(nu=model.nu or DEFAULT_NU)

    def fit(self, fitting: Fitting, target: Outliers) -> Learnt:
        fit = training.fit(fitting.partitions, fitting.settings, fitting.weighting, fitting.monitor)
        cut = fitting.config.threshold.value
        classifier = Classifier(fit.machine, 2, pairwise=True, positive=OUTLIER, threshold=cut)
        own: dict[str, Any] = {
            "label_type": "bool",
            "outlier_label": target.outlier_label,
            "about": {"settings": {"nu": fitting.config.model.nu}},
        }
        return Learnt(
            OutlierModel(classifier=classifier, **fitting.common | own), fit, {} if cut is None else {"threshold": cut}
        )

    def target_of(self, model: ClassModel, dataset: Dataset, data: Data) -> Outliers:
        assert isinstance(model, OutlierModel)
        marker, named = data.positive or model.outlier_label, "label" in data.model_fields_set
        if marker is None and named:
            raise ConfigError("the model was trained without labels: set data.positive to the label of an outlier")
        column = data.label if named or not model.label else model.label
        labelled = marker is not None and (named or bool(data.positive) or dataset.find(column) in dataset.columns)
        if marker is None and dataset.find(column) in dataset.columns:
            log.info("set data.positive to the label of an outlier, to judge the model by column %r", column)
        return Outliers(column if labelled else None, outlier_label=marker)

    def following(self, champion: ClassModel, target: Outliers) -> Outliers:
        assert isinstance(champion, OutlierModel)
        names = list(map(category_name, target.known_labels))
        if champion.outlier_label is None or category_name(champion.outlier_label) not in names:
            return target
        return replace(target, outlier_label=target.known_labels[names.index(category_name(champion.outlier_label))])

    def summarise(self, target: Outliers, scores: Scores, truth: Array, size: int = SKETCH_VALUES) -> ClassSummary:
        return summarise_classes(scores, truth, OUTLIER, size)

    def metrics(self, summary: ClassSummary) -> dict[str, float]:
        found = {"rows": summary.rows, "outlier_share": float(summary.predicted[OUTLIER] / max(summary.rows, 1))}
        return found | (metrics_of(summary, margins=False) if summary.confusion[OUTLIER].any() else {})

    def skill(self, model: ClassModel, summary: ClassSummary, independence: float = 1.0) -> Skill:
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

    def advice(self, config: Config) -> str:
        return "try another model.gamma, most often a lower one"

    def report_fit(self, folder: Path, partitions: Partitions, model: ClassModel, fit: training.Fit, rows: int) -> None:
        assert fit.solutions is not None
        super().report_fit(folder, partitions, model, fit, rows)
        outlier_report.write_unusual_rows(partitions, fit.solutions.support.listed, model, folder)

    def report(self, folder: Path, model: ClassModel, summaries: Mapping[str, ClassSummary]) -> None:
        outlier_report.plot_scores(summaries, model, folder / "plots" / "scores.png")
        if "test" in summaries and summaries["test"].confusion[OUTLIER].any():
            report.write_class_scores(folder, replace(model, classes=("outlier", "inlier")), "test", summaries["test"])

    def result(self, model: ClassModel, target: Outliers) -> dict[str, Any]:
        return {} if target.outlier_label is None else {"positive": target.outlier_label}
