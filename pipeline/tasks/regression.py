"""Giving each row a number."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from pipeline.columns.roles import Roles
from pipeline.columns.targets import Values
from pipeline.config.schema import Data, ModelSection, Recipe, Threshold
from pipeline.data.dataset import Dataset
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.value_summary import ValueSummary
from pipeline.tasks.mean_correction import corrected
from pipeline.tasks.out_of_fold import OutOfFold
from pipeline.tasks.prediction_intervals import intervals_for
from pipeline.tasks.task import FitInputs, FitResult, Task
from svm_core import training
from svm_core.monitor import Monitor
from svm_core.problems.kinds import regression
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array
from svm_core.stored.regression_model import Estimates, RegressionModel


class Regression(Task[RegressionModel, Values, ValueSummary]):
    name = RegressionModel.task
    directions: ClassVar[dict[str, int]] = {"r2": 1, "rmse": -1, "mae": -1}
    training_metrics = ("r2", "rmse", "mae")
    ignored = ("data.positive", *(f"threshold.{key}" for key in Threshold.model_fields))

    def target(self, roles: Roles) -> Values:
        return Values(str(roles.label))

    def problem(self, model: ModelSection) -> Problem:
        return regression(model.C, model.epsilon, model.nu, model.has_squared_loss)

    def learn(self, inputs: FitInputs[Values], monitor: Monitor) -> FitResult:
        fit = training.fit(inputs.partitions, inputs.settings, inputs.weighting, monitor)
        model = RegressionModel(
            preprocessor=inputs.preprocessor,
            label=inputs.target.column,
            label_type="float64",
            regressor=fit.machine,
            shift=inputs.target.shift,
            scale=inputs.target.scale,
            logarithm=inputs.target.logarithm,
            epsilon=fit.metrics.get("epsilon", inputs.recipe.model.epsilon),
            non_negative=inputs.recipe.model.non_negative,
        )
        if inputs.recipe.model.mean_correction and not fit.outcome:
            model = corrected(model, inputs, monitor)
        return FitResult(model, fit)

    def calibrated(self, model: RegressionModel, recipe: Recipe, folds: OutOfFold) -> RegressionModel:
        return replace(model, intervals=intervals_for(model, folds))

    def target_of(self, model: RegressionModel, dataset: Dataset, data: Data) -> Values:
        return Values(model.label)

    def summarise(self, target: Values, scores: Estimates, truth: Array, size: int = 0) -> ValueSummary:
        return ValueSummary.of(scores.score, truth, scores.low, scores.high)

    def metrics(self, summary: ValueSummary) -> dict[str, float]:
        return summary.metrics()

    def skill(self, model: RegressionModel, summary: ValueSummary, independence: float = 1.0) -> Skill | None:
        if (r2 := summary.metrics().get("r2")) is None:
            return None
        if summary.predicts_a_constant:
            return Skill.DEGENERATE
        if model.about.get("metric") == "mae":  # a model of the median can have an R² under zero
            return Skill.of_lead(summary.lead_over_the_median, len(summary.points), independence)
        if r2 <= 0:
            return Skill.NONE
        errors = np.sqrt(-summary.rows * np.log(max(1 - r2, 1e-16)))  # the root of the likelihood ratio test
        return Skill.of_lead(errors, summary.rows, independence)
