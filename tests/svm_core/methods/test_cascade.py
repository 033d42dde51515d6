import time
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from svm_core import SVC, training
from svm_core.linear.logistic import LogisticSettings
from svm_core.linear.perceptron import PerceptronSettings
from svm_core.methods.cascade import feedback, first_scan, scan
from svm_core.methods.cascade.root import OVERLAP_FROM
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.partitions.stores import DiskStore
from svm_core.problems.classification import CClassification
from svm_core.problems.kinds import classification
from svm_core.problems.nu_regression import NuRegression
from svm_core.problems.one_class import OneClass
from svm_core.problems.regression import EpsilonRegression
from svm_core.solver.descent import Descent
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.training import train
from tests.samples import curved, noisy

RBF = SvmSettings(Kernel("rbf", 0.3), CClassification(C=2.0), max_rows=256)


class Recorder(Monitor):
    def __init__(self, states=(), stop_at=None):
        self.before, self.states, self.events, self.stop_at, self.offers = dict(states), dict(states), [], stop_at, 0

    def report(self, event):
        self.events.append(event)

    def offer(self, name, state):
        self.states[name], self.offers = state(), self.offers + 1
        if self.offers == self.stop_at:
            raise KeyboardInterrupt

    def saved(self, name):
        return self.before.get(name)


def move_to_disk(partitions, folder):
    for partition in partitions.partitions:
        arrays = DiskStore(str(folder))
        arrays.update(partition.arrays)
        partition.arrays, partition.cache = arrays, DiskStore(str(folder))


def fit(X, y, settings=RBF, monitor=None, partitions=None):
    partitions = partitions or InMemory.of(X, y, None, 2, 150)
    return train(partitions, settings, Weighting(np.ones(y.max() + 1)), False, monitor or Monitor())


def test_no_solve_ever_holds_more_than_max_rows(monkeypatch):
    sizes, run = [], Descent.run
    monkeypatch.setattr(
        Descent, "run", lambda self, variables, tol: sizes.append(len(variables)) or run(self, variables, tol)
    )
    X, y = noisy(3000)
    trained = fit(X, y, partitions=InMemory.of(X, y, None, 2, 1000))
    assert max(sizes) <= RBF.max_rows < trained.fit.metrics["n_support"] / 3


@pytest.mark.parametrize("shrinking", [True, False])
def test_rounds_set_rows_aside_only_with_shrinking(shrinking):
    fit(*noisy(3000), replace(RBF, shrinking=shrinking), recorder := Recorder())
    assert (min(event.values.get("active_rows", 3000) for event in recorder.events) < 3000) == shrinking


@pytest.mark.parametrize("problem", [EpsilonRegression(epsilon=0.1), NuRegression(nu=0.5), OneClass(nu=0.3)])
def test_the_other_formulations_resume_and_spill(problem, tmp_path):
    (X, y), settings = curved(1500), replace(RBF, problem=problem)

    def solve(monitor, on_disk=False):
        partitions = InMemory.of(X, np.zeros(1500, int), None, 2, 300, y)
        if on_disk:
            move_to_disk(partitions, tmp_path)
        return training.fit(partitions, settings, Weighting(np.ones(1)), monitor).machine.decide(X)

    whole = solve(Monitor())
    np.testing.assert_array_equal(solve(Monitor(), on_disk=True), whole)
    for stop_at in (1, 6):
        with pytest.raises(KeyboardInterrupt):
            solve(first := Recorder(stop_at=stop_at))
        np.testing.assert_allclose(solve(Recorder(first.states)), whole, atol=5e-3)


def test_rounds_report_a_rising_objective_that_ends_at_the_certificate():
    trained = fit(*noisy(3000), monitor=(recorder := Recorder()))
    rounds = [event.values for event in recorder.events if event.stage == "round"]
    assert (np.diff([each["objective"] for each in rounds]) > 0).all()
    assert rounds[-1]["objective"] == pytest.approx(trained.fit.metrics["dual_objective"], rel=1e-6)
    assert rounds[-1]["n_support"] == trained.fit.metrics["n_support"]
    assert [event.step for event in recorder.events if event.stage == "level"][:2] == [0, 1]


@pytest.mark.parametrize(
    ("settings", "classes", "stops"),
    [
        (RBF, 2, (1, 2, 3, 9)),
        (RBF, 3, (2, 20)),
        (SvmSettings(Kernel("rbf", 0.3), max_rows=5000), 4, (2,)),
        (SvmSettings(Kernel("linear"), max_rows=256), 2, (4,)),
        (PerceptronSettings(), 3, (7,)),
        (LogisticSettings(), 2, (2,)),
    ],
)
def test_a_fit_resumes_from_any_checkpoint_with_less_to_do(settings, classes, stops):
    X, y = noisy(1500, classes=classes)
    whole = fit(X, y, settings, complete := Recorder()).classifier.decide(X)
    for stop_at in stops:
        with pytest.raises(KeyboardInterrupt):
            fit(X, y, settings, first := Recorder(stop_at=stop_at))
        resumed = fit(X, y, settings, second := Recorder(first.states))
        np.testing.assert_allclose(resumed.classifier.decide(X), whole, atol=5e-3)
        if classes < 4:
            assert [(event.scope, event.stage, event.step) for event in second.events[:1]] != [
                (event.scope, event.stage, event.step) for event in complete.events[:1]
            ]
        else:
            assert second.offers == complete.offers - stop_at


def test_lost_gradients_are_rebuilt_at_any_step(monkeypatch):
    (X, y), calls, open_scan = noisy(3000), count(), scan.open_scan
    monkeypatch.setattr(scan, "open_scan", lambda *arguments: None if next(calls) % 97 == 50 else open_scan(*arguments))
    assert fit(X, y).fit.metrics["dual_objective"] == pytest.approx(
        SVC(C=2, gamma=0.3).fit(X, y).dual_objective_, rel=1e-6
    )


@pytest.mark.parametrize("settings", [RBF, SvmSettings(Kernel("linear"), max_rows=256), PerceptronSettings()])
def test_partitions_on_disk_give_the_same_model(settings, tmp_path):
    X, y = noisy(1500)
    spilled = InMemory.of(X, y, None, 2, 150)
    move_to_disk(spilled, tmp_path)
    np.testing.assert_array_equal(
        fit(X, y, settings, partitions=spilled).classifier.decide(X), fit(X, y, settings).classifier.decide(X)
    )
    assert list(tmp_path.glob("*/*/X"))
    del spilled
    assert not list(tmp_path.glob("*/*/X"))


def test_a_small_pair_that_outlasts_its_time_slice_goes_on_as_a_cascade(monkeypatch):
    monkeypatch.setattr("svm_core.multiclass.SLICE_SECONDS", 0)
    X, y = noisy(1200, classes=3)
    trained = fit(X, y, SvmSettings(Kernel("rbf", 0.3), max_rows=1000))
    assert trained.fit.metrics["feedback_rounds"] > 0
    assert trained.fit.metrics["dual_objective"] == pytest.approx(SVC(gamma=0.3).fit(X, y).dual_objective_, rel=1e-6)


@pytest.mark.parametrize("blocks", [5, 6])
def test_the_first_scan_by_halves_finds_the_same_gradient(blocks, monkeypatch):
    X, y = noisy(1800)
    fit(X, y, monitor=(plain := Recorder()), partitions=InMemory.of(X, y, None, 2, 1800 // blocks))
    monkeypatch.setattr(first_scan, "LEAST_SAVED", 0)
    fit(X, y, monitor=(halved := Recorder()), partitions=InMemory.of(X, y, None, 2, 1800 // blocks))
    first, second = (next(event.values for event in each.events if event.stage == "round") for each in (plain, halved))
    assert (second["objective"], second["gap"]) == pytest.approx((first["objective"], first["gap"]), rel=1e-5)


def test_the_root_works_ahead_and_its_pace_changes_no_bit(monkeypatch):
    (X, y), ahead, solve = noisy(3000), [], feedback.solve_root
    quick = fit(X, y).classifier.decide(X)

    def slowly(plan, reports, unseen, *rest):
        ahead.append(unseen is not None)
        time.sleep(0.01)
        return solve(plan, reports, unseen, *rest)

    monkeypatch.setattr(feedback, "solve_root", slowly)
    np.testing.assert_array_equal(fit(X, y).classifier.decide(X), quick)
    assert any(ahead)


def test_most_rounds_take_the_move_that_was_solved_during_the_last_scan():
    X, y = noisy(3000)
    trained = fit(X, y, monitor=(recorder := Recorder()))
    rounds = [event.values for event in recorder.events if event.stage == "round"]
    wide = [each["ahead"] for each in rounds if each.get("active_rows", 0) >= OVERLAP_FROM * RBF.max_rows]
    assert len(wide) > 10
    assert np.mean(wide) > 0.5
    assert trained.fit.metrics["dual_objective"] == pytest.approx(
        SVC(C=2, gamma=0.3).fit(X, y).dual_objective_, rel=1e-5
    )


@pytest.mark.parametrize("squared", [False, True])
def test_many_leaves_add_up_to_most_of_the_optimum(squared):
    X, y = noisy(6400, noise=1)
    settings = SvmSettings(Kernel("rbf", 0.1), classification(0.5, None, squared), max_rows=400)
    trained = fit(X, y, settings, recorder := Recorder(), InMemory.of(X, y, None, 2, 400))
    start = next(event for event in recorder.events if event.stage == "round").values["objective"]
    assert start > 0.75 * trained.fit.metrics["dual_objective"]


def test_leaves_whose_sum_is_worse_than_zero_are_scaled_down(monkeypatch):
    (X, y), factors, rescale = noisy(1500, 2, noise=0), [], scan.rescale
    monkeypatch.setattr(scan, "rescale", lambda own, factor: factors.append(factor) or rescale(own, factor))
    settings = SvmSettings(Kernel("rbf", 10.0), CClassification(C=100.0), max_rows=64)
    trained = fit(X, y, settings, recorder := Recorder(), InMemory.of(X, y, None, 2, 48))
    assert 0 < factors[0] < 0.5
    assert next(event for event in recorder.events if event.stage == "round").values["objective"] > 0
    assert trained.fit.metrics["dual_objective"] == pytest.approx(SVC(C=100, gamma=10).fit(X, y).dual_objective_, 1e-5)
