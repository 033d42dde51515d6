"""Giving each row one of the label's classes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from pipeline.columns.labels import class_named, positive_code
from pipeline.columns.roles import Roles, label_type
from pipeline.columns.targets import Classes
from pipeline.config.schema import Config, Data, ModelSection, Recipe
from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError, DataError
from pipeline.evaluate.class_summary import SKETCH_VALUES, ClassSummary, summarise_classes
from pipeline.evaluate.metrics import METRICS, ONE_SIDED, metrics_of
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.thresholds import ThresholdSearch, choose, missed_goal
from pipeline.prepare.examples import TrainingRows
from pipeline.tasks.out_of_fold import OutOfFold
from pipeline.tasks.probabilities import on_training_rows, out_of_fold_leads, with_curve
from pipeline.tasks.task import FitInputs, FitResult, Task
from svm_core import training
from svm_core.errors import UnsolvableError
from svm_core.monitor import Monitor
from svm_core.partitions.partition import Weighting
from svm_core.problems.kinds import classification
from svm_core.problems.problem import Problem
from svm_core.stored.class_model import ClassModel
from svm_core.stored.classifier import Scores
from svm_core.stored.columns import category_name
from svm_core.stored.matrices import Array, Matrix
from svm_core.weights import class_weights

log = logging.getLogger(__name__)


class Classification(Task[ClassModel, Classes, ClassSummary]):
    name = ClassModel.task
    directions: ClassVar[dict[str, int]] = dict.fromkeys(METRICS, 1)
    training_metrics = ("accuracy", "margin")

    def target(self, roles: Roles) -> Classes:
        return Classes(str(roles.label), label_type=label_type(roles))

    def check(self, config: Config, rows: TrainingRows, target: Classes) -> None:
        if config.threshold.rule and len(target.classes) != 2:
            raise ConfigError(f"{config.threshold.rule} needs two classes, and there are {len(target.classes)}")
        _warn_of_doubtful_keys(config, target, target.stratum_rows(rows.statistics.labels))

    def weighting(self, recipe: Recipe, target: Classes, totals: Array) -> Weighting:
        choice: Any = recipe.model.class_weight
        if isinstance(choice, dict):
            choice = {class_named(name, target.classes, "model.class_weight"): each for name, each in choice.items()}
        try:
            return Weighting(class_weights(choice, target.classes, totals), seed=recipe.seed)
        except UnsolvableError as error:
            raise DataError(f"{error} (see data.weight and model.class_weight)") from None

    def problem(self, model: ModelSection) -> Problem:
        return classification(model.C, model.nu, squared=model.has_squared_loss)

    def learn(self, inputs: FitInputs[Classes], monitor: Monitor) -> FitResult:
        recipe, target = inputs.recipe, inputs.target
        search = ThresholdSearch(inputs.partitions, recipe.threshold, target.positive)
        on_fold = search.add if recipe.threshold.has_goal or _curve_shares_folds(recipe) else None
        classifier, fit = training.train(
            inputs.partitions,
            inputs.settings,
            inputs.weighting,
            recipe.model.has_deciding_probabilities,
            monitor,
            on_fold,
        )
        search.align_to(classifier)
        threshold, shortfall = search.choice(classifier)
        classifier = replace(classifier, positive=target.positive, threshold=threshold)
        if recipe.model.has_curve:  # `calibrated` fits it again if there were no folds here
            leads = search.leads() or [on_training_rows(classifier, inputs.partitions, inputs.weighting)]
            classifier = with_curve(classifier, leads)
        if recipe.threshold.probability:
            classifier = classifier.cut_at(recipe.threshold.probability)
        model = ClassModel(
            preprocessor=inputs.preprocessor,
            label=target.column,
            label_type=target.label_type,
            classifier=classifier,
            classes=target.classes,
        )
        return FitResult(model, fit, shortfall)

    def calibrated(self, model: ClassModel, recipe: Recipe, folds: OutOfFold) -> ClassModel:
        if not recipe.model.has_curve or _curve_shares_folds(recipe):
            return model
        leads = out_of_fold_leads(model, folds())
        return replace(model, classifier=with_curve(model.classifier, leads)) if leads else model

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

    def fold_summary(self, model: ClassModel, target: Classes, X: Matrix, truth: Array, recipe: Recipe) -> ClassSummary:
        """A threshold is chosen on this fold itself, which flatters every candidate alike."""
        if recipe.threshold.rule:
            cut = choose(self.summarise(target, model.score(X), truth).rankings[0], recipe.threshold).value
            model = replace(model, classifier=replace(model.classifier, threshold=cut))
        return super().fold_summary(model, target, X, truth, recipe)

    def metrics(self, summary: ClassSummary) -> dict[str, float]:
        return metrics_of(summary)

    def slice_metrics(self, summary: ClassSummary) -> dict[str, float]:
        positives = int(summary.confusion[summary.positive].sum())
        return metrics_of(summary, margins=False) | ({"positive_rows": positives} if len(summary.margins) == 2 else {})

    def skill(self, model: ClassModel, summary: ClassSummary, independence: float = 1.0) -> Skill | None:
        return Skill.of_classes(summary.confusion[:-1], independence)

    def missed_goal(self, recipe: Recipe, summary: ClassSummary) -> str:
        return missed_goal(summary, recipe.threshold)


def _curve_shares_folds(recipe: Recipe) -> bool:
    """A threshold's folds fit four fifths of all the rows, so they are nearer to the final model than a sample's."""
    return recipe.model.has_curve and recipe.threshold.needs_folds


def _warn_of_doubtful_keys(config: Config, target: Classes, rows: Array) -> None:
    metrics: dict[str, str | None] = {f"promotion.{floor.key}": floor.metric for floor in config.promotion.floors}
    metrics |= {"promotion.metric": config.promotion.metric, "tune.metric": config.tune.metric}
    concerned = config.threshold.rule or next((key for key in metrics if metrics[key] in ONE_SIDED), None)
    if concerned and config.data.positive is None and len(rows) == 2 and rows[target.positive] > rows.sum() / 2:
        log.warning(
            "%s is about the larger class, %r: set data.positive to say which class matters, such as %r",
            concerned,
            target.classes[target.positive],
            target.classes[1 - target.positive],
        )
