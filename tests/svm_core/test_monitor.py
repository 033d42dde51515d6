"""What a fit offers for a checkpoint is read later: perhaps after more steps, or after the fit has been stopped."""

from copy import deepcopy

import numpy as np
import pytest

from svm_core.linear import logistic
from svm_core.linear.logistic import LogisticSettings
from svm_core.linear.perceptron import PerceptronSettings
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.training import train
from tests.samples import noisy


class Hoarder(Monitor):
    """Keeps each offer, beside a copy of what it gave at once."""

    def __init__(self):
        self.offers = []

    def offer(self, name, state):
        self.offers.append((name, state, deepcopy(dict(state()))))


def require_lasting_offers(settings, classes, a_key):
    partitions, monitor = InMemory.of(*noisy(600, classes=classes), None, 1, 75), Hoarder()
    train(partitions, settings, Weighting(np.ones(classes)), False, monitor)
    partitions.partitions.clear()  # as a job frees its rows before it writes its last checkpoint
    assert any(a_key in at_once for _, _, at_once in monitor.offers)
    for name, state, at_once in monitor.offers:
        np.testing.assert_equal(dict(state()), at_once, err_msg=name)


@pytest.mark.parametrize(
    ("settings", "classes", "a_key"),
    [
        pytest.param(SvmSettings(Kernel("rbf", 0.3), max_rows=128), 3, "owners", id="tree"),
        pytest.param(SvmSettings(Kernel("rbf", 0.3), max_rows=128), 2, "rounds", id="feedback"),
        pytest.param(SvmSettings(Kernel("rbf", 0.3), max_rows=1000), 4, "solved", id="pairs"),
        pytest.param(SvmSettings(Kernel("linear"), max_rows=128), 2, "stiffness", id="newton"),
        pytest.param(PerceptronSettings(max_epochs=3), 3, "mean", id="perceptron"),
        pytest.param(LogisticSettings(), 3, "theta", id="logistic"),
    ],
)
def test_an_offered_state_is_the_same_whenever_it_is_read(settings, classes, a_key):
    require_lasting_offers(settings, classes, a_key)


def test_scipys_optimiser_does_not_change_an_offered_state(monkeypatch):
    monkeypatch.setattr(logistic, "MOST_NEWTON_UNKNOWNS", 0)
    require_lasting_offers(LogisticSettings(), 3, "theta")
