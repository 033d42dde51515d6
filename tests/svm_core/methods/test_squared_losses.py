"""The squared losses by the two linear methods, beside a QP solver and scikit-learn's ridge regression."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Ridge

from svm_core import multiclass
from svm_core.methods import in_memory
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.kinds import classification, regression
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import to_dense
from svm_core.svm import SvmSettings
from tests import reference
from tests.samples import noisy
from tests.svm_core.methods.test_sparse import Interrupted, documents

ROWS, TOL = 120, 1e-6
# Whether the rows are wide and sparse, the rows of a partition, and those of a node.
WAYS = {
    "newton": (False, ROWS, None),
    "newton_across": (False, 50, 20),
    "descent": (True, ROWS, None),
    "node": (True, 50, 2 * ROWS - 1),
    "proximal": (True, 50, 20),
}
each_way = pytest.mark.parametrize("way", WAYS)


@pytest.fixture(autouse=True)
def no_other_method(monkeypatch):
    """SMO would solve problems this small, or take over from a failure."""
    monkeypatch.setattr(in_memory, "smo_trial_steps", lambda *_: 0)
    monkeypatch.delattr(in_memory, "Whole")
    monkeypatch.delattr(multiclass, "solve_by_cascade")


def sample(way, classes=2):
    """Rows, classes, skewed targets, and weights of which a quarter are zero."""
    X, y = documents(ROWS, classes) if WAYS[way][0] else noisy(ROWS, classes=classes)
    draw = np.random.default_rng(0)
    return X, y.astype(int), 5 + y + draw.exponential(size=ROWS), draw.integers(0, 4, ROWS) / 2


def fitted(way, problem, X, y, weights, class_weights=(1.0,), monitor=None, threads=1, **settings):
    _, rows, max_rows = WAYS[way]
    codes, targets = (y, None) if problem.per_row == 1 else (np.zeros(len(y), int), y)
    partitions = InMemory.of(X, codes, weights, threads, rows, targets)
    svm = SvmSettings(Kernel("linear"), problem, TOL, max_rows, **settings)
    return svm.fit(partitions, Weighting(np.array(class_weights)), monitor or Monitor())


def optimum(kind, X, y, prices, epsilon=0.0):
    """The plain dual on K with a ridge. No variable comes near the bound that the QP solver wants."""
    X, y, prices = X[prices > 0], y[prices > 0], prices[prices > 0]
    dual = reference.Dual.of(kind, y, prices, 100, epsilon=epsilon)
    K = reference.kernel(X, X, "linear")[np.ix_(dual.rows, dual.rows)] + np.diag(0.5 / prices[dual.rows])
    return dual._replace(rows=np.arange(len(K))).optimum(K)[0]


def require_optimum(fit, best, prices, slacks):
    """The certificate's objectives, and the stored model's own primal."""
    assert fit.outcome is Outcome.CONVERGED
    assert fit.metrics["kkt_gap"] <= TOL
    primal = np.sum(to_dense(fit.machine.weights) ** 2) / 2 + np.sum(prices * np.maximum(slacks, 0) ** 2)
    assert fit.metrics["dual_objective"] <= primal <= fit.metrics["primal_objective"]
    assert [fit.metrics["dual_objective"], fit.metrics["primal_objective"]] == pytest.approx([best, best], rel=1e-6)


@each_way
@pytest.mark.parametrize("C", [1e-3, 1, 50])
def test_the_squared_hinge_with_row_and_class_weights(way, C):
    X, y, _, weights = sample(way)
    fit, prices = fitted(way, classification(C, squared=True), X, y, weights, (1.0, 3.0)), C * weights * (1 + 2 * y)
    require_optimum(fit, optimum("svc", X, y, prices), prices, 1 - (2 * y - 1) * fit.machine.decide(X)[:, 0])


@each_way
@pytest.mark.parametrize(("C", "epsilon"), [(1e-3, 0.3), (1, 0), (50, 0.3)])
def test_squared_regression_with_row_weights(way, C, epsilon):
    X, _, targets, weights = sample(way)
    fit = fitted(way, regression(C, epsilon, squared=True), X, targets, weights)
    slacks = np.abs(targets - fit.machine.decide(X)[:, 0]) - epsilon
    require_optimum(fit, optimum("svr", X, targets, C * weights, epsilon), C * weights, slacks)


@each_way
@pytest.mark.parametrize("fading", [False, True])
def test_without_a_tube_it_is_ridge_regression(way, fading):
    X, _, targets, weights = sample(way)
    weights = np.logspace(0, -60, ROWS) if fading else weights
    fit = fitted(way, regression(2.0, 0.0, squared=True), X, targets, weights)
    ridge = Ridge(alpha=1 / 4).fit(to_dense(X), targets, weights)
    assert fit.outcome is Outcome.CONVERGED
    np.testing.assert_allclose(fit.machine.decide(X)[:, 0], ridge.predict(to_dense(X)), atol=1e-5)


@each_way
@pytest.mark.parametrize("against_rest", [False, True])
def test_many_classes(way, against_rest):
    (X, y, _, weights), class_weights = sample(way, 3), np.array([1.0, 2.0, 0.5])
    fit = fitted(way, classification(squared=True), X, y, weights, class_weights, against_rest=against_rest)
    pairs = [(y, code) for code in range(3)] if against_rest else combinations(range(3), 2)
    assert fit.outcome is Outcome.CONVERGED
    for (first, second), found in zip(pairs, fit.solutions.certificate.dual, strict=True):
        prices = weights * class_weights[y] * ((y == first) | (y == second))
        assert found == pytest.approx(optimum("svc", X, y == second, prices), rel=1e-6)


@each_way
@pytest.mark.parametrize(("spread", "epsilon"), [(0, 0.0), (0, 0.1), (1, 4.0)])
def test_targets_that_lie_within_one_tube_need_no_weights(way, spread, epsilon):
    X, y, _, weights = sample(way)
    targets = 7.3 + spread * y
    fit = fitted(way, regression(1.0, epsilon, squared=True), X, targets, weights)
    assert fit.outcome is Outcome.CONVERGED
    np.testing.assert_allclose(to_dense(fit.machine.weights), 0, atol=1e-5)
    assert np.abs(targets - fit.machine.decide(X)[:, 0]).max() <= epsilon + 1e-5


@each_way
def test_a_fit_out_of_steps_says_so(way):
    X, y, _, weights = sample(way)
    fit = fitted(way, classification(50, squared=True), X, y, weights, (1.0, 1.0), max_steps=1)
    assert fit.outcome is Outcome.OUT_OF_BUDGET


def test_newtons_method_on_few_sparse_features():
    X, _, targets, weights = sample("newton")
    X = np.maximum(X - 1, 0)
    fit = fitted("newton", regression(0.5, 0.0, squared=True), sparse.csr_array(X), targets, weights)
    np.testing.assert_allclose(fit.machine.decide(X)[:, 0], Ridge().fit(X, targets, weights).predict(X), atol=1e-6)


@pytest.mark.parametrize("way", ["newton_across", "proximal"])
def test_a_resumed_fit_changes_no_bit(way):
    (X, _, targets, weights), first = sample(way), Interrupted()
    job = (way, regression(1.0, 0.3, squared=True), X, targets, weights)
    expected = fitted(*job, monitor=first)
    second = Interrupted([[offer for offer in first.offers if offer[0] in ("newton", "sparse")][-2]])
    found = fitted(*job, monitor=second, threads=2)
    assert len(second.events) < len(first.events)
    np.testing.assert_array_equal(to_dense(found.machine.weights), to_dense(expected.machine.weights))
