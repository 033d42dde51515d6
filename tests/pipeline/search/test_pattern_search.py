"""The pattern search over C and gamma, on a hill whose summit is known."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.config.schema import Recipe
from pipeline.search.candidate import Candidate
from pipeline.search.cross_validation import CrossValidator, FoldData
from pipeline.search.pattern_search import PatternSearch
from pipeline.search.trials import Score, Scorer, Trial, TrialLog
from svm_core.monitor import Monitor

RBF = Candidate(kernel="rbf", scale="auto")
SUMMIT = 0.0629 * 3**0.5  # halfway between two of the search's gammas


def hill(engine, recipes, data):
    def score(model):
        gamma = 9 if model.gamma == "scale" else model.gamma
        return Score({"accuracy": 0.9 - (np.log(model.C / 64) ** 2 + np.log(gamma / SUMMIT) ** 2) / 200})

    return [[score(recipe.model)] for recipe in recipes]


def pattern_search(fixed=()):
    validator = CrossValidator("hill", None, TrialLog(Monitor()), FoldData(None, [([], [])]), hill)
    return PatternSearch(validator, Recipe(), frozenset(fixed), Scorer("accuracy", 1, 10**6), moves=6)


def test_a_summit_between_two_steps_is_found():
    search = pattern_search()
    search.bisect_gamma([search.climb(search.trial(replace(RBF, C=4.0, gamma=0.0629)))])
    assert search.leader.candidate == replace(RBF, C=64.0, gamma=pytest.approx(SUMMIT, rel=0.01))


def test_a_step_there_and_back_is_no_new_candidate():
    search = pattern_search()
    search.climb(search.trial(replace(RBF, C=64.0, gamma=0.0629)))
    search.climb(search.trial(replace(RBF, C=64.0, gamma=0.189)))
    assert {each.candidate.gamma for each in search.trials} == {0.021, 0.0629, 0.189, 0.567}


@pytest.mark.parametrize("fixed", [(), ("gamma",)])
def test_a_candidate_without_a_gamma_is_passed_over(fixed):
    search = pattern_search(fixed)
    baseline, top = search.evaluate([RBF, replace(RBF, C=4.0, gamma=0.0629)])
    search.bisect_gamma([top])
    search.bisect_gamma([baseline])
    assert search.trials == [baseline, top]


def test_a_degenerate_trial_ranks_after_any_useful_one_and_before_a_failure():
    failed, degenerate, useful = (
        Trial(RBF, [score])
        for score in (Score(failure="no"), Score({"roc_auc": 1.0}, degenerate=True), Score({"roc_auc": 0.6}))
    )
    assert Scorer("roc_auc", 1, 100).ranked([failed, degenerate, useful]) == [useful, degenerate, failed]
