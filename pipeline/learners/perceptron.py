"""The mini-batch perceptron."""

import numpy as np

from pipeline.config.schema import ModelSection, Recipe
from pipeline.errors import ConfigError
from pipeline.learners.learner import CLASS_KEYS, Grid, Learner, ResourceLimits
from pipeline.prepare.examples import TrainingRows
from svm_core.errors import UnsolvableError
from svm_core.linear.perceptron import PerceptronSettings, Weights
from svm_core.partitions.interface import Partitions


class PerceptronLearner(Learner):
    def keys(self, model: ModelSection) -> set[str]:
        return CLASS_KEYS | {"batch_size", "learning_rate", "max_epochs", "average", "shuffle", "start_weights"}

    def settings(self, recipe: Recipe, partitions: Partitions, limits: ResourceLimits) -> PerceptronSettings:
        model = recipe.model
        start = None if model.start_weights is None else np.array(model.start_weights)
        return PerceptronSettings(
            model.batch_size, model.learning_rate, model.max_epochs, model.average, model.shuffle, recipe.seed, start
        )

    def grid(self, model: ModelSection, typical_gamma: float) -> Grid:
        """From a zero start, the learning rate changes no prediction."""
        return {"batch_size": [1, 8, 32, 256], "max_epochs": [5, 20, 50]}

    def require_fitting(self, recipe: Recipe, rows: TrainingRows) -> None:
        examples, start = rows.examples, recipe.model.start_weights
        try:
            if start is not None:
                Weights.initial(len(examples.target.classes), examples.preprocessor.width, np.array(start))
        except UnsolvableError as error:
            raise ConfigError(f"bad value for model.start_weights: {error}") from None
