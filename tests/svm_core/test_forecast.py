"""Forecasts, against a solver whose cost is known and against the real one's support vectors."""

import time
from dataclasses import dataclass, field
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from sklearn.svm import SVC

from svm_core import timing
from svm_core.fitting import Fit
from svm_core.forecast import Patience, Timing, extrapolated, forecast
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.stored.kernel import Kernel
from svm_core.stored.machines import KernelMachine
from svm_core.svm import SvmSettings
from tests.samples import noisy

PATIENCE = Patience(0.05, 20.0, 10**5)


@dataclass
class Known:
    """Takes `rows ** exponent` for each rival class on a clock of its own, and a minute to load."""

    exponent: float
    now: float = 0.0
    sizes: list = field(default_factory=list)

    def seconds(self, rows, classes):
        return 10 * (rows / classes / 50_000) ** self.exponent * classes * (classes - 1) / 2

    def fit(self, partitions, weighting, monitor):
        self.sizes.append(rows := partitions.total(len))
        self.now += self.seconds(rows, len(weighting.classes)) + (60 if len(self.sizes) == 1 else 0)
        return Fit(KernelMachine(*[None] * 6), metrics={"n_support": rows ** (self.exponent - 1)})


@pytest.mark.parametrize(("exponent", "classes"), [(2.0, 2), (1.4, 2), (2.0, 100)])
def test_the_time_is_right_and_costs_a_small_share(monkeypatch, exponent, classes):
    solver, codes = Known(exponent), np.arange(100_000) % classes
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: solver.now))
    partitions = InMemory.of(np.zeros((len(codes), 1)), codes, None, 1)
    found = forecast(partitions, solver, Weighting(np.ones(classes)), np.bincount(codes), PATIENCE)
    real = solver.seconds(len(codes), classes)
    assert real / 2 < found.seconds < 2 * real
    assert solver.now - 60 < 0.07 * real


def test_one_slow_timing_does_not_count():
    steady = [Timing(1000, 0.01, 500, True), Timing(2000, 0.036, 1000, True)]
    disturbed = [steady[0], steady[1]._replace(seconds=5.0)]
    assert extrapolated(disturbed, 10**5).seconds == pytest.approx(extrapolated(steady, 10**5).seconds, rel=0.05)


def test_the_support_vectors_are_about_those_of_libsvm():
    X, y = noisy(4000)
    partitions, settings = InMemory.of(X, y, None, 1, 1000), SvmSettings(Kernel("rbf", 0.3), max_rows=1000)
    found = forecast(partitions, settings, Weighting(np.ones(2)), np.bincount(y), PATIENCE)
    assert found.n_support == pytest.approx(len(SVC(gamma=0.3).fit(X, y).support_), rel=0.3)


def test_compiling_does_not_count():
    def compiling():
        numba.njit(lambda x: x + 1)(1)
        return Fit(None)

    began = time.perf_counter()
    assert timing.without_loading(compiling, lambda _: False)[1] < (time.perf_counter() - began) / 2


def test_a_class_whose_rows_mostly_weigh_nothing_is_still_sampled():
    X, y = noisy(4000)
    weights = np.where((y == 0) | (np.arange(4000) % 400 < 2), 1.0, 0.0)
    partitions, settings = InMemory.of(X, y, weights, 1, 1000), SvmSettings(Kernel("rbf", 0.3), max_rows=1000)
    assert forecast(partitions, settings, Weighting(np.ones(2)), np.bincount(y), PATIENCE).n_support > 0
