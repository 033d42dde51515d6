"""Narrow kernels, on problems so small that the sizes at which each part begins are lowered."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import svm_core
from svm_core import SVC, training
from svm_core.kernels import narrow
from svm_core.kernels.near import NearGram
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.classification import CClassification
from svm_core.problems.nu_classification import NuClassification
from svm_core.problems.one_class import OneClass
from svm_core.problems.regression import EpsilonRegression
from svm_core.solver import descent, patches, region_start
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from tests import reference
from tests.samples import islands
from tests.svm_core.methods.test_cascade import Recorder, move_to_disk
from tests.svm_core.problems import test_squared_hinge

GAMMA = 150.0
NARROW = SvmSettings(Kernel("rbf", GAMMA), CClassification(C=4.0), max_rows=500)


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(narrow, "LEAST_ROWS", 1000)
    monkeypatch.setattr(region_start, "LEAST_ROWS", 200)
    monkeypatch.setattr(patches, "PATCH", 128)
    monkeypatch.setattr(descent, "WORKING_SET", 256)
    monkeypatch.setattr(descent, "WIDER_SET", 256)
    products, product = [], NearGram.distinct_product
    monkeypatch.setattr(NearGram, "distinct_product", lambda *given: products.append(1) or product(*given))
    yield
    assert products


def cascade(X, y, settings=NARROW, monitor=None, threads=2, folder=None, targets=None):
    partitions = InMemory.of(X, y, None, threads, 500, targets)
    if folder:
        move_to_disk(partitions, folder)
    found = training.fit(partitions, settings, Weighting(np.ones(y.max() + 1)), monitor or Monitor())
    assert found.outcome is Outcome.CONVERGED
    return found


def assert_certified(model, X, y, weights=1.0):
    truth = reference.audit(model, X, y, weights)
    assert model.converged_
    assert truth.gap <= model.tol
    assert truth.gap == pytest.approx(model.kkt_gap_, abs=1e-9)
    assert truth.dual * (1 - 1e-5) <= model.dual_objective_ <= truth.dual
    assert truth.primal <= model.primal_objective_ <= truth.primal * (1 + 1e-4)


@pytest.mark.parametrize(("kernel", "gamma", "C"), [("rbf", GAMMA, 4), ("laplacian", 30, 4), ("rbf", 2000, np.inf)])
def test_the_certificate_holds_in_float64(kernel, gamma, C):
    (X, y), weights = islands(1600), np.random.default_rng(0).integers(1, 4, 1600) / 2
    model = SVC(kernel=kernel, gamma=gamma, C=C).fit(X, y, sample_weight=weights)
    if np.isfinite(C):
        assert_certified(model, X, y, weights)
    assert reference.audit(model, X, y, weights).gap <= model.tol


@pytest.mark.parametrize("max_rows", [None, 500], ids=["whole", "cascade"])
def test_the_certificate_of_the_squared_hinge_holds(max_rows):
    X, y = islands(1600)
    fit = test_squared_hinge.fitted(X, y, None, NARROW.kernel, 4.0, max_rows=max_rows)
    test_squared_hinge.require_true_certificate(fit, X, y, np.full(1600, 4.0), 1e-3)


def test_the_certificate_holds_when_far_too_much_is_skipped(monkeypatch):
    monkeypatch.setattr(narrow, "SKIPPED_ERRORS", 1e9)
    monkeypatch.setattr(narrow, "LARGEST_NEGLIGIBLE", 0.01)
    monkeypatch.setattr("svm_core.solver.audit.SAFETY", 0)  # so that only the bound can catch it
    X, y = islands(1600)
    model = SVC(gamma=GAMMA, C=4).fit(X, y)
    assert_certified(model, X, y)
    machine = cascade(X, y).machine
    gradient = 2.0 * y - 1 - reference.kernel(X, machine.vectors, "rbf", GAMMA) @ machine.beta
    margins = (2.0 * y - 1) * (gradient - machine.intercepts[0])
    assert (margins[~np.isin(X[:, 0], machine.vectors[:, 0])] <= NARROW.tol).all()
    assert (np.abs(margins[np.isin(X[:, 0], machine.vectors[np.abs(machine.beta) < 4, 0])]) <= NARROW.tol).all()


@pytest.mark.parametrize(
    ("name", "parameters", "problem"),
    [
        ("SVC", {"C": 4}, CClassification(C=4.0)),
        ("NuSVC", {"nu": 0.3}, NuClassification(nu=0.3)),
        ("SVR", {"epsilon": 0.1}, EpsilonRegression(epsilon=0.1)),
        ("OneClassSVM", {"nu": 0.3}, OneClass(nu=0.3)),
    ],
)
def test_each_formulation_agrees_with_libsvm_in_memory_and_as_a_cascade(name, parameters, problem):
    X, y = islands(1500)
    targets = y + X[:, 0] if name == "SVR" else None
    theirs = getattr(svm, name)(gamma=GAMMA, tol=1e-5, **parameters).fit(X, y if targets is None else targets)
    ours = getattr(svm_core, name)(gamma=GAMMA, **parameters).fit(X, y if targets is None else targets)
    decide = "predict" if name == "SVR" else "decision_function"
    expected = getattr(theirs, decide)(X)
    np.testing.assert_allclose(getattr(ours, decide)(X), expected, atol=0.01)
    found = cascade(X, y * name.endswith("SVC"), replace(NARROW, problem=problem), targets=targets)
    np.testing.assert_allclose(found.machine.decide(X)[:, 0], expected, atol=0.01)


def test_many_classes_agree_with_libsvm():
    X, y = islands(3300, classes=3)
    ours, theirs = (kind(gamma=GAMMA, decision_function_shape="ovo").fit(X, y) for kind in (SVC, svm.SVC))
    np.testing.assert_allclose(ours.decision_function(X[:1100]), theirs.decision_function(X[:1100]), atol=0.01)


def test_threads_and_the_disk_change_no_bit(tmp_path):
    X, y = islands(2000)
    np.testing.assert_array_equal(*(SVC(gamma=GAMMA, n_jobs=jobs).fit(X, y).dual_coef_ for jobs in (1, 3)))
    np.testing.assert_array_equal(cascade(X, y, threads=1).machine.beta, cascade(X, y, folder=tmp_path).machine.beta)


def test_a_cascade_starts_near_the_optimum_and_resumes():
    X, y = islands(2000)
    whole = cascade(X, y, monitor=(complete := Recorder()))
    first_round = next(event for event in complete.events if event.stage == "round")
    assert first_round.values["objective"] > 0.8 * whole.metrics["dual_objective"]
    for stop_at in (1, 5):
        with pytest.raises(KeyboardInterrupt):
            cascade(X, y, monitor=(first := Recorder(stop_at=stop_at)))
        resumed = cascade(X, y, monitor=(second := Recorder(first.states)))
        np.testing.assert_allclose(resumed.machine.decide(X), whole.machine.decide(X), atol=5e-3)
        assert second.events[0].step > complete.events[0].step


def test_more_copies_of_a_row_than_a_node_holds_are_shared_among_leaves():
    X, y = islands(2000)
    X[::3] = X[0]
    assert cascade(X, y).metrics["dual_objective"] == pytest.approx(
        SVC(gamma=GAMMA, C=4).fit(X, y).dual_objective_, 1e-5
    )


def test_regions_that_are_worse_than_zero_together_are_not_the_start(monkeypatch):
    def far_too_large(descent, variables, *_):
        variables.beta[:] = variables.lower + variables.upper

    monkeypatch.setattr("svm_core.methods.starts.solve_regions", far_too_large)
    X, y = islands(1200)
    assert_certified(SVC(gamma=GAMMA, C=4).fit(X, y), X, y)


def test_a_limit_on_steps_counts_those_of_the_regions():
    with pytest.warns(ConvergenceWarning):
        model = SVC(gamma=GAMMA, max_iter=500).fit(*islands(1200))
    assert model.n_iter_[0] <= 500
