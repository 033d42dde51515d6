"""What a model is for: its target, its problem, and the metrics that judge it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from pipeline.columns.roles import Roles
from pipeline.columns.targets import Target
from pipeline.config.schema import Config, Data, ModelSection, Recipe
from pipeline.data.dataset import Dataset
from pipeline.errors import DataError
from pipeline.evaluate.confidence import intervals_of
from pipeline.evaluate.row_scores import RowScores
from pipeline.evaluate.skill import Skill
from pipeline.evaluate.testing import Scored
from pipeline.prepare.examples import TrainingRows
from pipeline.tasks.out_of_fold import OutOfFold
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Weighting
from svm_core.problems.problem import Problem
from svm_core.stored.class_model import ClassModel
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.model import Model
from svm_core.stored.preprocessor import Preprocessor
from svm_core.training import Fit, Settings

M = TypeVar("M", bound=Model)
T = TypeVar("T", bound=Target)
S = TypeVar("S")  # a summary of scored rows, which adds up


@dataclass(frozen=True)
class FitInputs(Generic[T]):
    """A recipe, worked out for some rows: all that the core needs for a fit."""

    recipe: Recipe
    target: T
    preprocessor: Preprocessor
    partitions: Partitions
    settings: Settings
    weighting: Weighting
    resolved: dict[str, Any]  # what the rows have decided, such as the number of partitions


class FitResult(NamedTuple):
    model: Model
    fit: Fit
    shortfall: str = ""  # why the threshold's goal cannot be met


class Task(ABC, Generic[M, T, S]):
    name: ClassVar[str]
    directions: ClassVar[dict[str, int]]  # of its metrics: 1 where more is better, else -1
    training_metrics: ClassVar[tuple[str, ...]]  # those that are logged for the training rows, by their beginnings
    ignored: ClassVar[tuple[str, ...]] = ()  # config keys outside `model`
    learns_label: ClassVar[bool] = True  # else a label only judges the model

    # The target.
    def labelled(self, datasets: Mapping[str, Dataset], data: Data) -> list[str]:
        """The datasets whose label is read."""
        return list(datasets)

    @abstractmethod
    def target(self, roles: Roles) -> T:
        """Before the first pass."""

    @abstractmethod
    def target_of(self, model: M, dataset: Dataset, data: Data) -> T:
        """For evaluating a stored model."""

    def following(self, champion: M, target: T) -> T:
        """The target, with what must not change under a running service taken from the champion."""
        return target

    def rival_target(self, rival: M, ours: T) -> tuple[T, Sequence[str]]:
        """How the champion is judged on the current rows, and the metrics by which it can be compared."""
        return ours, list(self.directions)

    def check(self, config: Config, rows: TrainingRows, target: T) -> None:
        """Raise or warn, where the config does not suit this target."""

    def require_validation(self, rows: TrainingRows, target: T) -> None:
        """Raise if these rows cannot score a search's candidates."""

    # The problem.
    def weighting(self, recipe: Recipe, target: T, totals: Array) -> Weighting:
        if not totals.any():
            raise DataError("no training row has a weight above zero (see data.weight)")
        return Weighting(np.ones(1), seed=recipe.seed)

    @abstractmethod
    def problem(self, model: ModelSection) -> Problem:
        """What an SVM solves for this task."""

    @abstractmethod
    def learn(self, inputs: FitInputs[T], monitor: Monitor) -> FitResult: ...

    def calibrated(self, model: M, recipe: Recipe, folds: OutOfFold) -> M:
        """The fitted model, with what it needs to say how sure it is. Its `prediction` and `score` stay as they are."""
        return model

    # The metrics.
    def default_metric(self, target: T) -> str:
        """For `promotion.metric` and `tune.metric`."""
        return next(iter(self.directions))

    @abstractmethod
    def summarise(self, target: T, scores: Any, truth: Array, size: int = ...) -> S: ...

    def fold_summary(self, model: M, target: T, X: Matrix, truth: Array, recipe: Recipe) -> S:
        """A candidate's, on the rows that a fold of a search leaves out."""
        return self.summarise(target, model.score(X), truth)

    @abstractmethod
    def metrics(self, summary: S) -> dict[str, float]: ...

    def slice_metrics(self, summary: S) -> dict[str, float]:
        """Those that are worth having for a part of the rows."""
        return self.metrics(summary)

    def intervals(self, target: T, scored: Scored) -> dict[str, list[float]]:
        """Of the metrics, at 95%."""

        def measure(rows: RowScores) -> dict[str, float]:
            return self.slice_metrics(self.summarise(target, rows.scores, rows.truth))

        return intervals_of(self.metrics(scored.summary), scored.summary, scored.rows, measure)

    def cut_of(self, model: M) -> dict[str, float]:
        """The metric `threshold`, if the model has one."""
        threshold = model.classifier.threshold if isinstance(model, ClassModel) else None
        return {} if threshold is None else {"threshold": threshold}

    @abstractmethod
    def skill(self, model: M, summary: S, independence: float = 1.0) -> Skill | None:
        """None if these rows cannot tell. `independence` is what each of them is worth."""

    def missed_goal(self, recipe: Recipe, summary: S) -> str:
        """Which goal of the user's these test rows clearly miss, if any."""
        return ""


AnyTask = Task[Any, Any, Any]
