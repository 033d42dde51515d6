"""The squared hinge, by every method, against a QP solver and the textbook's formulas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from svm_core.methods.cascade import first_scan
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.squared_hinge import SquaredHinge
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from tests import reference
from tests.samples import noisy
from tests.svm_core.methods.test_cascade import Recorder, move_to_disk


def fitted(X, y, weights, kernel, C, tol=1e-3, max_rows=None, monitor=None, folder=None):
    partitions = InMemory.of(X, y.astype(int), weights, 1, len(y) // 5 + 1 if max_rows else len(y))
    if folder:
        move_to_disk(partitions, folder)
    svm = SvmSettings(kernel, SquaredHinge(C=C), tol, max_rows)
    fit = svm.fit(partitions, Weighting(np.ones(int(y.max()) + 1)), monitor or Monitor())
    assert fit.outcome is Outcome.CONVERGED
    return fit


def optimum(K, y, prices):
    """A hard margin on K with a ridge. No alpha comes near the bound that the QP solver wants."""
    return reference.qp_optimum(K + np.diag(0.5 / prices), 2.0 * y - 1, 100 * prices)


def require_true_certificate(fit, X, y, prices, tol):
    """From the machine alone. At the optimum, each alpha is 2 C times its row's slack."""
    machine, signs, kernel = fit.machine, 2.0 * y - 1, fit.machine.kernel
    places = {row.tobytes(): at for at, row in enumerate(X)}
    beta = np.zeros(len(y))
    beta[[places[row.tobytes()] for row in machine.vectors[machine.index]]] = machine.beta
    sums = np.concatenate([reference.kernel(part, X, kernel.name, kernel.gamma) @ beta for part in np.split(X, 10)])
    gradient, slack = signs - sums - beta / (2 * prices), np.maximum(1 - signs * (sums + machine.intercepts[0]), 0)
    assert (signs * beta >= 0).all()
    assert abs(beta.sum()) < 1e-9 * np.abs(beta).sum()
    assert gradient[(signs > 0) | (beta < 0)].max() - gradient[(signs < 0) | (beta > 0)].min() <= tol
    dual, primal = signs @ beta - beta @ sums / 2 - np.sum(beta**2 / prices) / 4, beta @ sums / 2 + prices @ slack**2
    assert dual * (1 - 1e-5) <= fit.metrics["dual_objective"] <= dual
    assert primal <= fit.metrics["primal_objective"] <= primal * (1 + 1e-4)
    assert fit.metrics["margin"] == pytest.approx((beta @ sums) ** -0.5, rel=1e-4)
    assert fit.metrics["slack_sum"] == pytest.approx(slack.sum(), rel=1e-4)
    assert (fit.metrics["n_free_support"], fit.metrics["n_bounded_support"]) == (np.count_nonzero(beta), 0)


@pytest.mark.parametrize("max_rows", [None, 12], ids=["whole", "cascade"])
@settings(max_examples=15)
@given(
    name=st.sampled_from(["rbf", "linear", "poly", "laplacian"]),
    rows=st.integers(6, 45),
    C=st.sampled_from([0.01, 1.0, 20.0]),
    rounded=st.booleans(),
    tol=st.sampled_from([1e-2, 1e-6]),
)
def test_the_objectives_enclose_the_qp_solvers_optimum(max_rows, name, rows, C, rounded, tol):
    (X, y), weights = noisy(rows, features=3, seed=rows), np.random.default_rng(rows).uniform(0.3, 3, rows)
    X = X.round() if rounded else X
    found = fitted(X, y, weights, Kernel(name, 0.5, 2, 1), C, tol, max_rows).metrics
    best = optimum(reference.kernel(X, X, name, 0.5, 2, 1), y, C * weights)
    assert found["dual_objective"] <= best * (1 + 1e-7)
    assert found["primal_objective"] >= best * (1 - 1e-7)
    if tol == 1e-6:
        assert [found["dual_objective"], found["primal_objective"]] == pytest.approx([best, best], rel=1e-5)


@pytest.mark.parametrize("max_rows", [None, 1200], ids=["whole", "cascade"])
@pytest.mark.parametrize(("features", "kernel"), [(5, Kernel("laplacian", 0.3)), (120, Kernel("rbf", 0.01))])
def test_with_many_vectors_the_certificate_is_the_models_own(max_rows, features, kernel, monkeypatch):
    """Here the gradient is float32's. The wide rows have a cache of kernel values, which the ridge must not enter.

    The cascade's root holds under a quarter of the rows, so it works ahead of the scans.
    """
    monkeypatch.setattr(first_scan, "LEAST_SAVED", 0)
    (X, y), weights = noisy(5000, features=features), np.random.default_rng(0).uniform(0.5, 2, 5000)
    require_true_certificate(fitted(X, y, weights, kernel, 0.5, max_rows=max_rows), X, y, 0.5 * weights, 1e-3)


def test_weights_that_fade_to_nothing_do_not_stall_it():
    (X, y), weights = noisy(1500), np.logspace(0, -60, 1500)
    fit, kept = fitted(X, y, weights, Kernel("rbf", 0.3), 1.0, 1e-5), slice(200)
    best = optimum(reference.kernel(X[kept], X[kept], gamma=0.3), y[kept], weights[kept])
    assert fit.metrics["dual_objective"] == pytest.approx(best, rel=1e-6)


def test_a_stopped_cascade_on_disk_resumes_to_the_optimum(tmp_path):
    (X, y), stopped = noisy(1000), Recorder(stop_at=8)
    job = (X, y, None, Kernel("rbf", 0.3), 1.0, 1e-3, 256)
    with pytest.raises(KeyboardInterrupt):
        fitted(*job, stopped)
    assert "rounds" in stopped.states["cascade"]
    require_true_certificate(fitted(*job, Recorder(stopped.states), tmp_path), X, y, np.ones(1000), 1e-3)


@pytest.mark.parametrize("max_rows", [None, 70])
def test_each_pair_of_many_classes_is_solved(max_rows):
    X, _ = noisy(90)
    y = np.arange(90) % 3
    pairs = [(X[y != out], y[y != out] == max({0, 1, 2} - {out})) for out in range(3)]
    best = sum(optimum(reference.kernel(Z, Z, gamma=0.3), sides, np.ones(60)) for Z, sides in pairs)
    found = fitted(X, y, None, Kernel("rbf", 0.3), 1.0, 1e-6, max_rows).metrics
    assert found["dual_objective"] == pytest.approx(best, rel=1e-6)


def test_wide_sparse_rows_under_the_linear_kernel():
    X, y = sparse.random_array((80, 3000), density=0.01, rng=0, format="csr"), np.arange(80) % 2
    found = fitted(X, y, None, Kernel("linear"), 0.5, 1e-6).metrics
    best = optimum(reference.kernel(X, X, "linear"), y, np.full(80, 0.5))
    assert found["dual_objective"] == pytest.approx(best, rel=1e-6)
