"""One setting, as an estimator that fits its own preprocessing on each fold and reports its own failure."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from pipeline.errors import JobError
from pipeline.evaluate.class_summary import summarise_classes
from pipeline.evaluate.metrics import metrics_of
from pipeline.evaluate.thresholds import choose
from pipeline.prepare.encoders import summarise
from pipeline.prepare.first_pass import fit_preprocessor
from pipeline.prepare.labels import positive_code
from pipeline.train.settings import core_settings, weighting_of
from pipeline.tune.grid import with_params
from pipeline.tune.sample import Sample
from svm_core.errors import KernelOverflowError, NotSeparableError, UnsolvableError
from svm_core.methods.settings import SvmSettings
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.solver.outcome import Outcome
from svm_core.stored.matrices import Array
from svm_core.training import train

# dask-ml brings back only numbers, so a failure travels as its place in this list.
PROBLEMS = (
    None,
    "too slow: it did not converge within tune.candidate_seconds or its steps",
    "stalled: float64 rounding is too coarse for its tol",
    "the classes cannot be separated with a hard margin",
    "the kernel overflows",
    "it cannot be fitted on a fold of this data",
)


class Candidate(ClassifierMixin, BaseEstimator):
    def __init__(self, config: Any = None, params: Any = None) -> None:
        self.config = config
        self.params = params

    def fit(self, X: Sample, y: Array) -> Self:
        config, fold = self.config, X
        model, self.problem_ = with_params(config.model, self.params), 0
        try:
            self.preprocessor_ = fit_preprocessor(
                fold.inputs, summarise(fold.columns, fold.inputs), len(y), config.preprocess, lambda *_: None
            )
            partitions = InMemory.of(self.preprocessor_.transform(fold.columns), y, fold.weights, 1, len(y))
            weighting = weighting_of(model, fold.classes, np.bincount(y, fold.weights, len(fold.classes)), config.seed)
            settings = core_settings(model, partitions, None, config.seed)
            if isinstance(settings, SvmSettings):
                settings = replace(settings, max_seconds=config.tune.candidate_seconds / config.tune.folds)
            trained = train(partitions, settings, weighting, False, Monitor())
            self.classifier_ = trained.classifier
            self.problem_ = {Outcome.CONVERGED: 0, Outcome.OUT_OF_BUDGET: 1, Outcome.OUT_OF_TIME: 1}.get(
                trained.fit.outcome, 2
            )
        except (UnsolvableError, JobError, np.linalg.LinAlgError) as error:
            self.problem_ = {NotSeparableError: 3, KernelOverflowError: 4}.get(type(error), 5)
        return self


def score_of(candidate: Candidate, X: Sample, y: Array) -> float:
    if candidate.problem_:
        return np.nan
    try:
        scores = candidate.classifier_.score(candidate.preprocessor_.transform(X.columns))
    except OverflowError:
        return np.nan
    config, positive = candidate.config, positive_code(candidate.config.data.positive, X.classes)
    scored = summarise_classes(scores, y, positive)
    if config.threshold.rule:  # chosen on this fold itself, which flatters every candidate alike
        flagged = scores.by_class[:, positive] > choose(scored.rankings[0], config.threshold).value
        scored = summarise_classes(scores._replace(codes=np.where(flagged, positive, 1 - positive)), y, positive)
    return metrics_of(scored, False).get(config.tune.metric, np.nan)


def problem_of(candidate: Candidate, X: Sample, y: Array) -> int:
    return candidate.problem_
