"""What the jobs ask of a task."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from pipeline.config import schema
from pipeline.config.schema import Config, Data
from pipeline.data.dataset import Dataset
from pipeline.errors import ConfigError, DataError
from pipeline.evaluate.drift import Drift
from pipeline.evaluate.skill import Skill
from pipeline.prepare.examples import Prepared
from pipeline.prepare.targets import Target
from pipeline.training.settings import core_settings
from svm_core.methods.solutions import Vectors
from svm_core.monitor import Monitor
from svm_core.partitions.interface import Partitions
from svm_core.partitions.partition import Partition, Weighting
from svm_core.problems.problem import Problem
from svm_core.stored.matrices import Array, Matrix
from svm_core.stored.model import Model
from svm_core.training import Fit, Settings

M = TypeVar("M", bound=Model)
T = TypeVar("T", bound=Target)
S = TypeVar("S")  # a summary of scored rows, which adds up
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fitting:
    """All that one fit needs."""

    partitions: Partitions
    settings: Settings
    weighting: Weighting
    config: Config
    common: dict[str, Any]  # the fields that every model has
    monitor: Monitor


class Learnt(NamedTuple):
    model: Model
    fit: Fit
    metrics: dict[str, float]  # beyond the fit's
    shortfall: str = ""  # which of the user's goals it does not meet


class Task(ABC, Generic[M, T, S]):
    name: ClassVar[str]
    types: ClassVar[tuple[str, ...]]  # of `model.type`
    directions: ClassVar[dict[str, int]]  # of its metrics: 1 where more is better, else -1
    ignored: ClassVar[tuple[str, ...]] = ()  # config keys outside `model`
    training_metrics: ClassVar[tuple[str, ...]]  # the beginnings of their names
    skill_words: ClassVar[dict[Skill, str]]
    learns_label: ClassVar[bool] = True  # else a label only judges the model

    # Before the fit.
    def settled(self, config: Config) -> Config:
        """Without the keys that mean nothing to this task."""
        floors = [f"promotion.{each.key}" for each in config.promotion.floors if each.metric not in self.directions]
        changes: dict[str, dict[str, Any]] = {"promotion": {}, "threshold": {}, "data": {}, "model": {}}
        for key in (*self.ignored, *floors):
            section, name = key.split(".")
            if getattr(getattr(config, section), name) is not None:
                log.warning("%s has no effect on model.type=%s", key, config.model.type)
                changes[section][name] = None
        if "probability" not in config.model.used_keys:
            changes["model"]["probability"] = False
        for section, own in (("promotion", config.promotion), ("tune", config.tune)):
            if own.metric and own.metric not in self.directions:
                known = ", ".join(self.directions)
                raise ConfigError(f"{section}.metric={own.metric} does not suit {config.model.type}, which has {known}")
        return config.model_copy(
            update={key: getattr(config, key).model_copy(update=own) for key, own in changes.items()}
        )

    def default_metric(self, target: T) -> str:
        """For `promotion.metric` and `tune.metric`."""
        return next(iter(self.directions))

    def labelled(self, datasets: Mapping[str, Dataset], data: Data) -> list[str]:
        """The datasets whose label is read."""
        return list(datasets)

    @abstractmethod
    def target(self, column: Any) -> T:
        """Before the first pass."""

    def check(self, config: Config, prepared: Prepared, target: T, tuned: bool) -> None:
        """Raise or warn, for what shows before the fit."""
        self.weighting(config, target, prepared.class_totals)

    def weighting(self, config: Config, target: T, totals: Array) -> Weighting:
        if not totals.any():
            raise DataError("no training row has a weight above zero (see data.weight)")
        return Weighting(np.ones(1), seed=config.seed)

    @abstractmethod
    def problem(self, model: schema.Model) -> Problem: ...

    def settings(self, config: Config, partitions: Partitions, max_rows: int | None) -> Settings:
        return core_settings(config.model, self.problem(config.model), partitions, max_rows, config.seed)

    @abstractmethod
    def fit(self, fitting: Fitting, target: T) -> Learnt: ...

    # Scoring.
    @abstractmethod
    def target_of(self, model: M, dataset: Dataset, data: Data) -> T:
        """For evaluating a stored model."""

    def rival_target(self, rival: M, ours: T) -> tuple[T, Sequence[str]]:
        """How the champion is judged on the current rows, and the metrics by which it can be compared."""
        return ours, list(self.directions)

    def following(self, champion: M, target: T) -> T:
        """The target, with what must not change under a running service taken from the champion."""
        return target

    @abstractmethod
    def summarise(self, target: T, scores: Any, truth: Array, size: int = ...) -> S: ...

    def fold_summary(self, model: M, target: T, X: Matrix, truth: Array, config: Config) -> S:
        """A candidate's, on the rows that a fold of a search leaves out."""
        return self.summarise(target, model.score(X), truth)

    def summarise_partition(self, partition: Partition, model: M, target: T, stride: int) -> S:
        rows = slice(None, None, stride)
        return self.summarise(target, model.score(partition.features(rows)), target.truth_in(partition)[rows])

    @abstractmethod
    def metrics(self, summary: S) -> dict[str, float]: ...

    def slice_metrics(self, summary: S) -> dict[str, float]:
        return self.metrics(summary)

    @abstractmethod
    def skill(self, model: M, summary: S, independence: float = 1.0) -> Skill | None:
        """None if these rows cannot tell. `independence` is what each of them is worth."""

    def missed_goal(self, config: Config, summary: S) -> str:
        """Which goal of the user's these test rows clearly miss, if any."""
        return ""

    def advice(self, config: Config) -> str:
        """For a model without skill."""
        return "check the columns, or `tune`"

    # Compaction.
    @abstractmethod
    def agreement(self, predicted: Array, expected: Array) -> float:
        """Of two models' predictions; 1 where they are the same."""

    def spares_the_rare(self, predicted: Array, expected: Array, share: float) -> bool:
        """Whether the rows that differ leave each kind of prediction nearly whole."""
        return True

    def closeness(self, model: M, scores: Any) -> Array:
        """How much an error in each row's decision values would matter."""
        return np.ones(len(scores.score))

    # Drift.
    @abstractmethod
    def unlabelled(self, model: M, scores: Any) -> S:
        """A summary of which only the predictions mean anything."""

    @abstractmethod
    def profile(self, model: M, training: S, test: S | None) -> dict[str, Any]: ...

    @abstractmethod
    def drift(self, model: M, summary: S) -> Drift:
        """Of the predictions."""

    def label_drift(self, model: M, target: T, summary: S) -> Drift:
        """Of the truth in a summary, which another model may have made."""
        return []

    # Reports.
    def support_labels(self, model: M, target: T, partition: Partition, vectors: Vectors) -> dict[str, Any]:
        """Columns for the table of support vectors."""
        return {}

    def report_fit(self, folder: Path, partitions: Partitions, model: M, fit: Fit, rows: int) -> None:
        """Files that need the training rows."""

    @abstractmethod
    def report(self, folder: Path, model: M, summaries: Mapping[str, S]) -> None:
        """`summaries` has "training", then "test" if there are test rows."""

    def result(self, model: M, target: T) -> dict[str, Any]:
        """Fields of the results of `train` and `evaluate`."""
        return {}

    def evaluation(self, model: M, summary: S) -> dict[str, Any]:
        """Fields of the result of `evaluate`."""
        return {"metrics": self.metrics(summary)}

    def limits(self, model: M) -> list[str]:
        """For a model's description."""
        return []


AnyTask = Task[Any, Any, Any]
