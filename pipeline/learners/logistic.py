"""Logistic regression."""

import math

from pipeline.config.schema import ModelSection, Recipe
from pipeline.errors import ConfigError
from pipeline.learners.learner import CLASS_KEYS, LINEAR_COSTS, Grid, Learner, ResourceLimits
from svm_core.linear.logistic import LogisticSettings
from svm_core.partitions.interface import Partitions


class LogisticLearner(Learner):
    has_probabilities = True

    def keys(self, model: ModelSection) -> set[str]:
        return CLASS_KEYS | {"C", "tol", "max_iter"}

    def settings(self, recipe: Recipe, partitions: Partitions, limits: ResourceLimits) -> LogisticSettings:
        return LogisticSettings(recipe.model.C, recipe.model.tol, recipe.model.max_iter or LogisticSettings.max_steps)

    def grid(self, model: ModelSection, typical_gamma: float) -> Grid:
        return {"C": LINEAR_COSTS}

    def require_valid(self, model: ModelSection) -> None:
        if math.isinf(model.C):
            raise ConfigError("model.C=inf is the SVM's hard margin; logistic needs a finite model.C")
