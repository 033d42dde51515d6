"""Linear discriminant analysis."""

from pipeline.config.schema import ModelSection, Recipe
from pipeline.learners.learner import CLASS_KEYS, Grid, Learner, ResourceLimits
from svm_core.linear.lda import LdaSettings
from svm_core.partitions.interface import Partitions


class LdaLearner(Learner):
    has_probabilities = True

    def keys(self, model: ModelSection) -> set[str]:
        return CLASS_KEYS

    def settings(self, recipe: Recipe, partitions: Partitions, limits: ResourceLimits) -> LdaSettings:
        return LdaSettings()

    def grid(self, model: ModelSection, typical_gamma: float) -> Grid:
        return {"class_weight": [None, "balanced"]}
