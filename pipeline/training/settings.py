"""The `model` section of a config as the core's own settings. No config object goes further than here."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.config.schema import Model
from pipeline.errors import ConfigError, DataError
from pipeline.prepare.labels import class_named
from svm_core.errors import UnsolvableError
from svm_core.linear.lda import LdaSettings
from svm_core.linear.logistic import LogisticSettings
from svm_core.linear.perceptron import PerceptronSettings, Weights
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Weighting
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array
from svm_core.svm import SvmSettings
from svm_core.training import Settings, resolve_kernel
from svm_core.weights import class_weights


def core_settings(model: Model, problem: Problem, partitions: Partitions, max_rows: int | None, seed: int) -> Settings:
    if model.type == "lda":
        return LdaSettings()
    if model.type == "logistic":
        return LogisticSettings(model.C, model.tol, model.max_iter or LogisticSettings.max_steps)
    if model.type == "perceptron":
        start = None if model.start_weights is None else np.array(model.start_weights)
        return PerceptronSettings(
            model.batch_size, model.learning_rate, model.max_epochs, model.average, model.shuffle, seed, start
        )
    return SvmSettings(resolve_kernel(partitions, model), problem, model.tol, max_rows, model.max_iter)


def check_start_weights(model: Model, classes: int, features: int) -> None:
    if model.type == "perceptron" and model.start_weights is not None:
        try:
            Weights.initial(classes, features, np.array(model.start_weights))
        except UnsolvableError as error:
            raise ConfigError(f"bad value for model.start_weights: {error}") from None


def weighting_of(model: Model, classes: Sequence[Any], totals: Array, seed: int) -> Weighting:
    choice: Any = model.class_weight
    if isinstance(choice, dict):
        choice = {class_named(name, classes, "model.class_weight"): weight for name, weight in choice.items()}
    try:
        return Weighting(class_weights(choice, classes, totals), seed=seed)
    except UnsolvableError as error:
        raise DataError(f"{error} (see data.weight and model.class_weight)") from None
