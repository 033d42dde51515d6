"""Giving each row one of the label's classes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pipeline.config import schema
from pipeline.config.schema import Config, Data
from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError, DataError
from pipeline.evaluate import drift
from pipeline.evaluate.class_summary import SKETCH_VALUES, ClassSummary, summarise_classes
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.thresholds import ThresholdSearch, choose, missed_goal
from pipeline.prepare.examples import Prepared
from pipeline.prepare.labels import positive_code
from pipeline.prepare.tables import label_array
from pipeline.prepare.targets import Classes
from pipeline.report import files as report
from pipeline.report import plots
from pipeline.report.boundary import plot_boundary
from pipeline.tasks.task import Fitting, Learnt, Task
from pipeline.training.settings import check_start_weights, weighting_of
from svm_core.errors import UnsolvableError
from svm_core.methods.solutions import Vectors
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems.kinds import classification
from svm_core.problems.problem import Problem
from svm_core.stored.class_model import ClassModel
from svm_core.stored.classifier import Scores
from svm_core.stored.columns import category_name
from svm_core.stored.matrices import Array, Matrix
from svm_core.training import Fit, train

METRICS = ("accuracy", "balanced_accuracy", "precision", "recall", "f1", "roc_auc", "average_precision")
ONE_SIDED = ("precision", "recall", "f1", "average_precision")
_NO_BETTER = "does no better than a constant"
log = logging.getLogger(__name__)


class ByClass(Task[ClassModel, Any, ClassSummary]):
    """What all tasks share whose models predict classes."""

    point_name: ClassVar[str | None] = None  # in a picture, where the training rows have no classes
    skill_words: ClassVar[dict[Skill, str]] = {
        Skill.DEGENERATE: "predicts one class for every row",
        Skill.NONE: _NO_BETTER,
        Skill.DOUBTFUL: f"{_NO_BETTER}, as far as so few rows can tell",
        Skill.CLEAR: "does better than a constant",
    }

    def agreement(self, predicted: Array, expected: Array) -> float:
        return float(np.mean(predicted == expected))

    def spares_the_rare(self, predicted: Array, expected: Array, share: float) -> bool:
        """A constant agrees with a fraud model on nearly all rows. So a class may differ only ten times as often."""
        classes, codes = np.unique(np.concatenate([predicted, expected]), return_inverse=True)
        ours, theirs = codes.reshape(2, -1)
        counts = [np.bincount(each, minlength=len(classes)) for each in (ours, theirs, ours[ours == theirs])]
        return bool(np.all(counts[2] >= max(min(share, 0.8), 1 - 10 * (1 - share)) * np.maximum(*counts[:2])))

    def closeness(self, model: ClassModel, scores: Scores) -> Array:
        distances = np.abs(scores.score - (model.classifier.cut if len(model.classes) == 2 else 0))
        return np.asarray(1 / (1 + (distances / (np.quantile(distances, 0.15) or 1.0)) ** 2))

    def unlabelled(self, model: ClassModel, scores: Scores) -> ClassSummary:
        counts = np.bincount(scores.codes, minlength=len(model.classes))
        return ClassSummary(counts[None], [], [], np.zeros(2), np.zeros(0), model.classifier.positive)

    def profile(self, model: ClassModel, training: ClassSummary, test: ClassSummary | None) -> dict[str, Any]:
        predictions = drift.class_profile(training.predicted, test.predicted if test else None)
        return predictions | (drift.label_profile(model.classes, training.actual) if self.learns_label else {})

    def drift(self, model: ClassModel, summary: ClassSummary) -> drift.Drift:
        return drift.moved_classes(model, summary.predicted)

    def report_fit(self, folder: Path, partitions: Partitions, model: ClassModel, fit: Fit, rows: int) -> None:
        if model.preprocessor.width == 2:
            support = fit.solutions.support if fit.solutions else None
            plot_boundary(partitions, rows, model, support, self.point_name, folder / "plots" / "boundary.png")

    def evaluation(self, model: ClassModel, summary: ClassSummary) -> dict[str, Any]:
        cut = {} if model.classifier.threshold is None else {"threshold": model.classifier.threshold}
        table = {"classes": model.classes, "confusion_matrix": summary.confusion[:-1].tolist()}
        return {"metrics": (metrics := self.metrics(summary)) | cut} | (table if "accuracy" in metrics else {})

    def limits(self, model: ClassModel) -> list[str]:
        cut = model.classifier.threshold
        limits = [] if cut is None else [f"it predicts the positive class where `score` is above {cut:.6g}"]
        return limits + ["`score` is not a probability"] * (not model.classifier.has_probabilities)


class Classification(ByClass):
    name, types = ClassModel.task, ("svm", "perceptron", "logistic", "lda")
    directions: ClassVar[dict[str, int]] = dict.fromkeys(METRICS, 1)
    training_metrics = ("accuracy", "margin")

    def target(self, column: str) -> Classes:
        return Classes(column)

    def check(self, config: Config, prepared: Prepared, target: Classes, tuned: bool) -> None:
        classes, weights = target.classes, self.weighting(config, target, prepared.class_totals).classes
        check_start_weights(config.model, len(classes), prepared.training.preprocessor.width)
        if config.threshold.rule and len(classes) != 2:
            raise ConfigError(f"{config.threshold.rule} needs two classes, and there are {len(classes)}")
        try:
            if config.model.type == "svm" and not tuned:
                self.problem(config.model).require_feasible(weights * prepared.class_totals)
        except UnsolvableError as error:
            raise DataError(f"{prepared.dataset.location}: {error} (model.nu, model.class_weight)") from None
        _warn_of_doubtful_keys(config, target, target.stratum_rows(prepared.statistics.labels), tuned)

    def weighting(self, config: Config, target: Classes, totals: Array) -> Weighting:
        return weighting_of(config.model, target.classes, totals, config.seed)

    def problem(self, model: schema.Model) -> Problem:
        return classification(model.C, model.nu)

    def fit(self, fitting: Fitting, target: Classes) -> Learnt:
        config, rows = fitting.config, (fitting.partitions, fitting.settings, fitting.weighting)
        search = ThresholdSearch(fitting.partitions, config.threshold, target.positive)
        on_fold = search.add if config.threshold.has_goal else None
        classifier, fit = train(*rows, config.model.probability, fitting.monitor, on_fold)
        threshold, shortfall = search.choice()
        classifier = replace(classifier, positive=target.positive, threshold=threshold)
        model = ClassModel(classifier=classifier, classes=target.classes, **fitting.common)
        return Learnt(model, fit, {} if threshold is None else {"threshold": threshold}, shortfall)

    def target_of(self, model: ClassModel, dataset: Dataset, data: Data) -> Classes:
        positive = positive_code(data.positive, model.classes) if data.positive else model.classifier.positive
        return Classes(model.label, model.classes, positive)

    def default_metric(self, target: Classes) -> str:
        return "roc_auc" if len(target.classes) == 2 else "balanced_accuracy"

    def rival_target(self, rival: ClassModel, ours: Classes) -> tuple[Classes, Sequence[str]]:
        """About the current positive class. With other classes, only two metrics compare."""
        theirs, own = (list(map(category_name, each.classes)) for each in (rival, ours))
        if set(theirs) == set(own):
            return Classes(ours.column, rival.classes, theirs.index(own[ours.positive])), METRICS
        return Classes(ours.column, rival.classes, rival.classifier.positive), ("accuracy", "balanced_accuracy")

    def following(self, champion: ClassModel, target: Classes) -> Classes:
        """The champion's positive class, or `score` would change its sign."""
        own = list(map(category_name, target.classes))
        if len(own) != 2 or champion.positive is None or category_name(champion.positive) not in own:
            return target
        return replace(target, positive=own.index(category_name(champion.positive)))

    def summarise(self, target: Classes, scores: Scores, truth: Array, size: int = SKETCH_VALUES) -> ClassSummary:
        return summarise_classes(scores, truth, target.positive, size)

    def fold_summary(self, model: ClassModel, target: Classes, X: Matrix, truth: Array, config: Config) -> ClassSummary:
        """A threshold is chosen on this fold itself, which flatters every candidate alike."""
        if config.threshold.rule:
            cut = choose(self.summarise(target, model.score(X), truth).rankings[0], config.threshold).value
            model = replace(model, classifier=replace(model.classifier, threshold=cut))
        return super().fold_summary(model, target, X, truth, config)

    def metrics(self, summary: ClassSummary) -> dict[str, float]:
        return metrics_of(summary)

    def slice_metrics(self, summary: ClassSummary) -> dict[str, float]:
        positives = int(summary.confusion[summary.positive].sum())
        return metrics_of(summary, margins=False) | ({"positive_rows": positives} if len(summary.margins) == 2 else {})

    def skill(self, model: ClassModel, summary: ClassSummary, independence: float = 1.0) -> Skill | None:
        return Skill.of_classes(summary.confusion[:-1], independence)

    def missed_goal(self, config: Config, summary: ClassSummary) -> str:
        return missed_goal(summary, config.threshold)

    def label_drift(self, model: ClassModel, target: Classes, summary: ClassSummary) -> drift.Drift:
        return drift.moved_label(model, target.classes, summary.actual)

    def advice(self, config: Config) -> str:
        untried = not (config.model.class_weight or config.threshold.rule)
        return "try model.class_weight=balanced, a threshold, or `tune`" if untried else "check the labels, or `tune`"

    def support_labels(
        self, model: ClassModel, target: Classes, partition: Partition, vectors: Vectors
    ) -> dict[str, Any]:
        rivals = np.where(vectors.beta > 0, *model.classifier.pairs[vectors.outputs].T)
        labels = label_array(model, model.classes)
        return {"label": labels.take(partition.codes[vectors.positions]), "rival": labels.take(rivals)}

    def report(self, folder: Path, model: ClassModel, summaries: Mapping[str, ClassSummary]) -> None:
        plots.plot_margins(summaries, model, folder / "plots" / "margins.png")
        report.write_class_scores(folder, model, *list(summaries.items())[-1])

    def result(self, model: ClassModel, target: Classes) -> dict[str, Any]:
        return {"positive": target.classes[target.positive]} if len(target.classes) == 2 else {}


def _warn_of_doubtful_keys(config: Config, target: Classes, rows: Array, tuned: bool) -> None:
    metrics: dict[str, str | None] = {f"promotion.{floor.key}": floor.metric for floor in config.promotion.floors}
    metrics |= {"promotion.metric": config.promotion.metric} | ({"tune.metric": config.tune.metric} if tuned else {})
    concerned = config.threshold.rule or next((key for key in metrics if metrics[key] in ONE_SIDED), None)
    if concerned and config.data.positive is None and len(rows) == 2 and rows[target.positive] > rows.sum() / 2:
        log.warning(
            "%s is about the larger class, %r: set data.positive to say which class matters, such as %r",
            concerned,
            target.classes[target.positive],
            target.classes[1 - target.positive],
        )
