"""The walk over C and gamma, on a hill whose summit is known."""

import numpy as np
import pytest

from pipeline.config.schema import Recipe
from pipeline.training.automatic.bench import Score, Yardstick
from pipeline.training.automatic.walking import Search

RBF = {"kernel": "rbf", "preprocess.scale": "auto"}
SUMMIT = 0.0629 * 3**0.5  # halfway between two of the walk's gammas


class Hill:
    """Stands where the folds do, and like them scores a candidate once."""

    def __init__(self):
        self.scored = {}

    def scores(self, stage, base, wanted, gauges):
        for params in wanted:
            loss = 0.1 + (np.log(params.get("C", 1) / 64) ** 2 + np.log(params.get("gamma", 9) / SUMMIT) ** 2) / 200
            self.scored.setdefault(repr(params), Score(params, {"accuracy": 1 - loss, "degenerate": 0.0}))
        return [self.scored[repr(params)] for params in wanted]


def search(named=()):
    return Search(Hill(), Recipe(), set(named), [], Yardstick("accuracy", 1, 10**6), moves=6)


def test_a_summit_between_two_strides_is_found():
    walk = search()
    walk.look_between([walk.walk(walk.score(RBF | {"C": 4.0, "gamma": 0.0629}))])
    assert walk.yardstick.best(walk.tried).params == RBF | {"C": 64.0, "gamma": pytest.approx(SUMMIT, rel=0.01)}


def test_a_step_there_and_back_is_no_new_candidate():
    walk = search()
    walk.walk(walk.score(RBF | {"C": 64.0, "gamma": 0.0629}))
    walk.walk(walk.score(RBF | {"C": 64.0, "gamma": 0.189}))
    assert {each.params["gamma"] for each in walk.tried} == {0.021, 0.0629, 0.189, 0.567}


@pytest.mark.parametrize("named", [(), ("gamma",)])
def test_a_candidate_without_a_gamma_is_passed_over(named):
    walk = search(named)
    plain, top = walk.scores([RBF, RBF | {"C": 4.0, "gamma": 0.0629}])
    walk.look_between([top])
    walk.look_between([plain])
    assert walk.tried == [plain, top]
