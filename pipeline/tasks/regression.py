"""Giving each row a number."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pipeline.config import schema
from pipeline.config.schema import Config, Data
from pipeline.data.dataset import Dataset
from pipeline.evaluate import drift
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.value_summary import ValueSummary
from pipeline.prepare.targets import Values
from pipeline.report import value_plots
from pipeline.tasks.task import Fitting, Learnt, Task
from svm_core import training
from svm_core.methods.solutions import Vectors
from svm_core.partitions.partition import Partition
from svm_core.problems.kinds import regression
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array
from svm_core.stored.regression_model import Estimates, RegressionModel


class Regression(Task[RegressionModel, Values, ValueSummary]):
    name, types = RegressionModel.task, ("svr",)
    directions: ClassVar[dict[str, int]] = {"r2": 1, "rmse": -1, "mae": -1}
    ignored = ("data.positive", *(f"threshold.{key}" for key in schema.Threshold.model_fields))
    training_metrics = ("r2", "rmse", "mae")
    skill_words: ClassVar[dict[Skill, str]] = {
        Skill.DEGENERATE: "predicts one value for every row",
        Skill.NONE: "does no better than their mean",
        Skill.DOUBTFUL: "does no better than their mean, as far as so few rows can tell",
        Skill.CLEAR: "does better than their mean",
    }

    def target(self, column: str) -> Values:
        return Values(column)

    def problem(self, model: schema.Model) -> Problem:
        return regression(model.C, model.epsilon, model.nu)

    def fit(self, fitting: Fitting, target: Values) -> Learnt:
        fit = training.fit(fitting.partitions, fitting.settings, fitting.weighting, fitting.monitor)
        unit: dict[str, Any] = {"shift": target.shift, "scale": target.scale, "label_type": "float64"}
        epsilon = fit.metrics.get("epsilon", fitting.config.model.epsilon)
        return Learnt(RegressionModel(regressor=fit.machine, epsilon=epsilon, **fitting.common | unit), fit, {})

    def target_of(self, model: RegressionModel, dataset: Dataset, data: Data) -> Values:
        return Values(model.label)

    def summarise(self, target: Values, scores: Estimates, truth: Array, size: int = 0) -> ValueSummary:
        return ValueSummary.of(scores.score, truth)

    def metrics(self, summary: ValueSummary) -> dict[str, float]:
        return summary.metrics()

    def skill(self, model: RegressionModel, summary: ValueSummary, independence: float = 1.0) -> Skill | None:
        if (r2 := summary.metrics().get("r2")) is None:
            return None
        if summary.predicts_a_constant or r2 <= 0:
            return Skill.DEGENERATE if summary.predicts_a_constant else Skill.NONE
        errors = np.sqrt(-summary.rows * np.log(max(1 - r2, 1e-16)))  # the root of the likelihood ratio test
        return Skill.of_lead(errors, summary.rows, independence)

    def advice(self, config: Config) -> str:
        scaled = "" if config.preprocess.scale != "none" else "scale the data, since C and epsilon are in its unit; "
        return f"{scaled}lower model.epsilon, or `tune`"

    def agreement(self, predicted: Array, expected: Array) -> float:
        return ValueSummary.of(predicted, expected).metrics().get("r2", 0.0)

    def unlabelled(self, model: RegressionModel, scores: Estimates) -> ValueSummary:
        return ValueSummary.of(scores.score, scores.score)

    def profile(self, model: RegressionModel, training: ValueSummary, test: ValueSummary | None) -> dict[str, Any]:
        unseen = test if test and test.rows >= drift.LEAST_TEST_ROWS else training
        return drift.value_profile(unseen.points[:, 1], training.points[:, 0])

    def label_drift(self, model: RegressionModel, target: Values, summary: ValueSummary) -> drift.Drift:
        return drift.moved_target(model, summary.points[:, 0])

    def drift(self, model: RegressionModel, summary: ValueSummary) -> drift.Drift:
        return drift.moved_values(model, summary.points[:, 1])

    def support_labels(
        self, model: RegressionModel, target: Values, partition: Partition, vectors: Vectors
    ) -> dict[str, Any]:
        return {"label": target.truth_in(partition)[vectors.positions], "above": vectors.beta > 0}

    def report(self, folder: Path, model: RegressionModel, summaries: Mapping[str, ValueSummary]) -> None:
        name, summary = list(summaries.items())[-1]
        value_plots.plot_predicted(summary, model, name, folder / "plots" / "predicted_vs_true.png")
        value_plots.plot_residuals(summary, model, name, folder / "plots" / "residuals.png")

    def limits(self, model: RegressionModel) -> list[str]:
        return [f"errors within {model.epsilon * model.scale:.4g} cost the fit nothing"]
