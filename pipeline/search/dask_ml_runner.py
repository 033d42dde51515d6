"""The `Runner` of a grid search: exact fits, scheduled by dask-ml's `GridSearchCV`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from dask_ml.model_selection import GridSearchCV
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv

from pipeline.cluster.engine import Engine
from pipeline.config.schema import Recipe
from pipeline.search.cross_validation import FAILURES, UNFITTABLE, FoldData, fit_fold, score_fold
from pipeline.search.sample import Sample
from pipeline.search.trials import Score
from svm_core.stored.matrices import Array
from svm_core.threads import single_threaded_blas

# dask-ml brings back only numbers, so a failure travels as its place in this list.
_FAILURES = (None, *FAILURES)


class RecipeEstimator(ClassifierMixin, BaseEstimator):
    """One recipe as a scikit-learn estimator of a `Sample`."""

    def __init__(self, recipe: Any = None, max_seconds: float = math.inf) -> None:
        self.recipe = recipe
        self.max_seconds = max_seconds

    def fit(self, X: Sample, y: Array | None = None) -> Self:
        self.fitted_ = fit_fold(self.recipe, replace(X, max_seconds=self.max_seconds))
        self.score_: Score | None = None
        return self


def exact_fits(
    metric: str, max_seconds: float, engine: Engine, recipes: Sequence[Recipe], data: FoldData
) -> list[list[Score]]:
    """Scores each recipe on each fold by `metric`. A fit that takes over `max_seconds` fails."""
    if data.features:  # dask-ml cuts one sample into folds, and these each have features of their own
        pairs = zip(data.features, data.folds, strict=True)
        alone = (FoldData(replace(data.sample, features=features), [fold]) for features, fold in pairs)
        by_fold = [exact_fits(metric, max_seconds, engine, recipes, each) for each in alone]
        return [[scores[at][0] for scores in by_fold] for at in range(len(recipes))]
    grid = GridSearchCV(
        RecipeEstimator(max_seconds=max_seconds),
        {"recipe": list(recipes)},
        scoring={part: partial(_scorer, part, metric) for part in ("value", "degenerate", "failure")},
        cv=check_cv(data.folds),
        refit=False,
        iid=False,
        return_train_score=False,
        scheduler=engine.scheduler,
    )
    with warnings.catch_warnings(), single_threaded_blas():
        warnings.filterwarnings("ignore", "Sending large graph|invalid value encountered")
        found = grid.fit(data.sample, data.sample.codes).cv_results_

    def score(at: int, fold: int) -> Score:
        value, degenerate, failure = (found[f"split{fold}_test_{part}"][at] for part in grid.scoring)
        if failure or math.isnan(value):
            return Score(failure=_FAILURES[int(failure)] or UNFITTABLE)
        return Score({metric: float(value)}, bool(degenerate))

    return [
        [replace(score(at, fold), seconds=float(seconds)) for fold in range(len(data.folds))]
        for at, seconds in enumerate(found["mean_fit_time"])
    ]


def _scorer(part: str, metric: str, estimator: RecipeEstimator, X: Sample, y: Array) -> float:
    """dask-ml takes one number from each scorer, so the first call keeps the whole score."""
    score = estimator.score_ = estimator.score_ or score_fold(estimator.recipe, estimator.fitted_, X)
    value, failure = score.metrics.get(metric, math.nan), _FAILURES.index(score.failure)
    return float({"value": value, "degenerate": score.degenerate, "failure": failure}[part])
