"""One setting, as an estimator that fits its own preprocessing on each fold and reports its own failure."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from pipeline.config.schema import Threshold
from pipeline.errors import JobError
from pipeline.evaluate.skill import Skill
from pipeline.prepare.encoders import summarise
from pipeline.prepare.first_pass import fit_preprocessor
from pipeline.tasks import task_for
from pipeline.tasks.task import Fitting
from pipeline.training.search.grid import with_params
from pipeline.training.search.sample import Sample
from svm_core.errors import InfeasibleNuError, KernelOverflowError, NotSeparableError, UnsolvableError
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array
from svm_core.svm import SvmSettings

# dask-ml brings back only numbers, so a failure travels as its place in this list.
PROBLEMS = (
    None,
    "too slow: it did not converge within tune.candidate_seconds or its steps",
    "stalled: float64 rounding is too coarse for its tol",
    "the classes cannot be separated with a hard margin",
    "the kernel overflows",
    "its nu is infeasible for the classes",
    "it cannot be fitted on a fold of this data",
)


class Candidate(ClassifierMixin, BaseEstimator):
    def __init__(self, config: Any = None, params: Any = None) -> None:
        self.config = config
        self.params = params

    def fit(self, X: Sample, y: Array) -> Self:
        """Probabilities and thresholds need folds of their own, so here there are none."""
        fold, task, self.problem_ = X, task_for(self.config), 0
        model = with_params(self.config.model, self.params).model_copy(update={"probability": False})
        config = self.config.model_copy(update={"model": model, "threshold": Threshold()})
        try:
            columns = summarise(fold.columns, fold.inputs)
            steps = fit_preprocessor(fold.inputs, columns, len(fold), config.preprocess, lambda *_: None)
            block = fold.target.block(fold.truth)
            rows = InMemory.of(
                steps.transform(fold.columns), block["codes"], fold.weights, 1, len(y), block.get("targets")
            )
            weighting = task.weighting(
                config, fold.target, np.bincount(block["codes"], fold.weights, len(fold.target.classes))
            )
            if isinstance(settings := task.settings(config, rows, None), SvmSettings):
                seconds = config.tune.candidate_seconds / config.tune.folds
                settings = replace(settings, max_seconds=seconds, cache_bytes=settings.cache_bytes / 4)
            common = {"preprocessor": steps, "label": "", "label_type": ""}
            self.model_, fit, *_ = task.fit(Fitting(rows, settings, weighting, config, common, Monitor()), fold.target)
            self.problem_ = {Outcome.CONVERGED: 0, Outcome.OUT_OF_BUDGET: 1, Outcome.OUT_OF_TIME: 1}.get(fit.outcome, 2)
        except (UnsolvableError, JobError, np.linalg.LinAlgError) as error:
            self.problem_ = {NotSeparableError: 3, KernelOverflowError: 4, InfeasibleNuError: 5}.get(type(error), 6)
        return self


def scores_of(candidate: Candidate, X: Sample, y: Array) -> dict[str, float]:
    """A fitted candidate's score on a fold's test rows, its problem, and whether the gate would call it degenerate."""
    found = {"score": np.nan, "problem": candidate.problem_, "degenerate": 0.0}
    if candidate.problem_:
        return found
    config, model, task = candidate.config, candidate.model_, task_for(candidate.config)
    try:
        summary = task.fold_summary(model, X.target, model.preprocessor.transform(X.columns), X.truth, config)
    except OverflowError:
        return found
    score = task.metrics(summary).get(config.tune.metric, np.nan)
    return found | {"score": score, "degenerate": float(task.skill(model, summary) is Skill.DEGENERATE)}


def scorer(name: str, candidate: Candidate, X: Sample, y: Array) -> float:
    """dask-ml takes one number from each scorer, so the first call keeps them all."""
    if not hasattr(candidate, "scores_"):
        candidate.scores_ = scores_of(candidate, X, y)
    return float(candidate.scores_[name])
