"""Trials: how each candidate did, how two of them compare, and the log from which a killed search resumes."""

import json
import math
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pipeline.search.candidate import Candidate
from svm_core.monitor import Monitor

TIE = 0.005  # of the loss. Set by hand on the quality suite
_CHECKPOINT = "trials"


@dataclass(frozen=True)
class Score:
    """One recipe on one fold."""

    metrics: dict[str, float] = field(default_factory=dict)
    degenerate: bool = False  # the gate would refuse it whatever it scores, as when it predicts one class
    failure: str | None = None
    cost: float = 0.0  # grows with the time that a fit on all the rows would take
    seconds: float = 0.0
    sensitivities: list[float] | None = None  # for metric learning


@dataclass(frozen=True)
class Trial:
    """One candidate on the folds of one sample."""

    candidate: Candidate
    scores: list[Score]
    rows: int = 0  # of the first fold, on both sides
    rung: int | None = None  # 0 for a search's first sample, 1 for the next larger. None for a fit that learns features

    @property
    def failure(self) -> str | None:
        return next((score.failure for score in self.scores if score.failure), None)

    @property
    def degenerate(self) -> bool:
        """Whether it is so on most folds."""
        return 2 * sum(score.degenerate for score in self.scores) > len(self.scores)

    @property
    def cost(self) -> float:
        return float(np.mean([score.cost for score in self.scores]))

    @property
    def seconds(self) -> float:
        return float(np.mean([score.seconds for score in self.scores]))

    def mean(self, metric: str) -> float:
        """Averages a metric over the folds. It is NaN if one of them has failed."""
        return float(np.mean(self.by_fold(metric)))

    def std(self, metric: str) -> float:
        return float(np.std(self.by_fold(metric))) if len(self.scores) > 1 else math.nan

    def by_fold(self, metric: str) -> list[float]:
        return [score.metrics.get(metric, math.nan) for score in self.scores]


class Scorer(NamedTuple):
    """Compares trials by one metric."""

    metric: str
    direction: int  # 1 where more is better, else -1
    validation_rows: int

    def loss(self, trial: Trial) -> float:
        """Returns the distance from a perfect score. It is huge for a degenerate trial, and infinite on failure."""
        value = trial.mean(self.metric)
        if math.isnan(value):
            return math.inf
        return (1 - value if self.direction > 0 else value) * (1e6 if trial.degenerate else 1)

    def beats(self, trial: Trial, other: Trial, margin: float = TIE) -> bool:
        """Tells whether its loss is lower by more than the share `margin`, and by more than a fifth of one row."""
        least = 0.2 / self.validation_rows if self.direction > 0 else 0.0
        return self.loss(trial) < self.loss(other) * (1 - margin) - least

    def ranked(self, trials: Iterable[Trial]) -> list[Trial]:
        """Sorts the best first, then the degenerate, then the failed. Equal trials keep their order."""
        return sorted(trials, key=lambda trial: (math.isinf(loss := self.loss(trial)), trial.degenerate, loss))

    def best(self, trials: Iterable[Trial]) -> Trial:
        return self.ranked(trials)[0]


class TrialLog:
    """Every trial of one search, kept in the monitor's checkpoint.

    A search is deterministic. So a killed one simply starts again, and finds its finished trials here.
    """

    def __init__(self, monitor: Monitor) -> None:
        self.monitor, state = monitor, monitor.saved(_CHECKPOINT)
        saved: Any = json.loads(state["json"].item()) if state else {"id": uuid.uuid4().hex, "trials": {}}
        self.id: str = saved["id"]  # by which a resumed search finds its child runs
        self.trials = {key: _restored(each) for key, each in saved["trials"].items()}

    @staticmethod
    def key(stage: str, candidate: Candidate) -> str:
        """`stage` must name all else that decides the trial: the folds, the base recipe and the transforms."""
        return f"{stage} {json.dumps(candidate.params, sort_keys=True)}"

    def add(self, trials: Mapping[str, Trial]) -> None:
        self.trials = self.trials | dict(trials)
        saved = {"id": self.id, "trials": self.trials}
        self.monitor.offer(_CHECKPOINT, lambda: {"json": np.array(json.dumps(saved, default=vars))})


def by_candidate(trials: Iterable[Trial]) -> list[list[Trial]]:
    """Groups the trials of each candidate, in the order of their rungs."""
    groups: dict[str, dict[int, Trial]] = {}
    for trial in trials:
        if trial.rung is not None:
            groups.setdefault(TrialLog.key("", trial.candidate), {})[trial.rung] = trial
    return [[own[rung] for rung in sorted(own)] for own in groups.values()]


def _restored(saved: dict[str, Any]) -> Trial:
    scores = [Score(**each) for each in saved["scores"]]
    return Trial(Candidate(**saved["candidate"]), scores, saved["rows"], saved["rung"])
