"""Choosing a regression whose level moves with time, so that service will take it beyond its training range."""

import math

import numpy as np

from pipeline.columns.targets import Values
from pipeline.search.pattern_search import CLOSE, PatternSearch
from pipeline.search.sample import Sample
from pipeline.search.trials import Trial

PERIODS = 10
LEAST_DRIFT = 0.1  # of the target's variance, that lies between the periods' means. Set by hand


def linear_if_tied(search: PatternSearch, winner: Trial) -> Trial:
    """The one-standard-error rule: returns the best linear model if the folds cannot tell it from the winner.

    A few periods are little evidence, however many rows they have. A kernel model falls back to its intercept beyond
    the rows that it has seen, and a linear one goes on.
    """
    scorer, folds = search.scorer, search.validator.n_folds
    linear = [trial for trial in search.trials if trial.candidate.kernel == "linear"]
    if not linear or winner.candidate.kernel == "linear" or folds < 2 or not _has_drift(search.validator.sample):
        return winner
    best, error = scorer.best(linear), winner.std(scorer.metric) / math.sqrt(folds - 1)
    return best if scorer.loss(best) < min(scorer.loss(winner) + error, CLOSE * scorer.loss(winner)) else winner


def _has_drift(sample: Sample) -> bool:
    if sample.times is None or not isinstance(sample.target, Values):
        return False
    periods = np.array_split(sample.truth[np.argsort(sample.times, kind="stable")], PERIODS)
    return bool(np.var([each.mean() for each in periods]) > LEAST_DRIFT * sample.truth.var())
