"""One recipe as an estimator, which dask-ml fits on each fold. It reports its own failure."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from pipeline.config.schema import Threshold
from pipeline.errors import JobError
from pipeline.evaluate.skill import Skill
from pipeline.tasks import task_of
from pipeline.tasks.task import Learnt
from pipeline.training.learning import learn, lesson_of
from pipeline.training.search.sample import Sample
from svm_core.errors import InfeasibleNuError, KernelOverflowError, NotSeparableError, UnsolvableError
from svm_core.monitor import Monitor
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array
from svm_core.timing import without_loading

# dask-ml brings back only numbers, so a failure travels as its place in this list.
PROBLEMS = (
    None,
    "too slow: it did not converge within a candidate's budget, so the search goes on without it",
    "stalled: float64 rounding is too coarse for its tol",
    "the classes cannot be separated with a hard margin",
    "the kernel overflows",
    "its nu is infeasible for the classes",
    "it cannot be fitted on a fold of this data",
)
_OUTCOMES = {Outcome.CONVERGED: 0, Outcome.OUT_OF_BUDGET: 1, Outcome.OUT_OF_TIME: 1}
_ERRORS: dict[type, int] = {NotSeparableError: 3, KernelOverflowError: 4, InfeasibleNuError: 5}


class Candidate(ClassifierMixin, BaseEstimator):
    def __init__(self, recipe: Any = None, metric: Any = None, seconds: float | None = None) -> None:
        self.recipe = recipe
        self.metric = metric
        self.seconds = seconds  # for one fold

    def fit(self, X: Sample, y: Array | None = None) -> Self:
        """Probabilities and thresholds need folds of their own, so here there are none."""
        model = self.recipe.model.model_copy(update={"probability": False})
        recipe = self.recipe.model_copy(update={"model": model, "threshold": Threshold()})
        self.scores_: dict[str, float] = {}
        try:
            with lesson_of(recipe, replace(X, seconds=self.seconds)) as lesson:
                (self.model_, fit, _), _ = without_loading(partial(learn, lesson, Monitor()), _is_late)
            self.problem_ = _OUTCOMES.get(fit.outcome, 2)
        except (UnsolvableError, JobError, np.linalg.LinAlgError) as error:
            self.problem_ = _ERRORS.get(type(error), 6)
        return self

    def scores(self, fold: Sample) -> dict[str, float]:
        """Its score on a fold's test rows, its problem, and whether the gate would call it degenerate."""
        found = {"score": np.nan, "problem": self.problem_, "degenerate": 0.0}
        if self.problem_:
            return found
        model, task = self.model_, task_of(self.model_)
        try:
            X = fold.features(model.preprocessor)
            summary = task.fold_summary(model, fold.target, X, fold.truth, self.recipe)
        except OverflowError:
            return found
        score = task.metrics(summary).get(self.metric, np.nan)
        return found | {"score": score, "degenerate": float(task.skill(model, summary) is Skill.DEGENERATE)}


def _is_late(learnt: Learnt) -> bool:
    return learnt.fit.outcome is Outcome.OUT_OF_TIME


def scorer(name: str, candidate: Candidate, X: Sample, y: Array) -> float:
    """dask-ml takes one number from each scorer, so the first call keeps them all."""
    candidate.scores_ = candidate.scores_ or candidate.scores(X)
    return float(candidate.scores_[name])
