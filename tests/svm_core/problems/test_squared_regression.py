"""The squared epsilon-insensitive loss, against a QP solver and the closed form of kernel ridge regression."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.kinds import regression
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from tests import reference


def skewed(rows):
    draw = np.random.default_rng(rows)
    X = draw.normal(size=(rows, 3))
    return X, np.exp(X[:, 0] / 2) * draw.exponential(size=rows), draw.uniform(0.3, 3, rows)


def fitted(X, y, weights, kernel, C, epsilon, tol, max_rows):
    partitions = InMemory.of(X, np.zeros(len(y), int), weights, 1, len(y) // 5 + 1 if max_rows else len(y), y)
    svm = SvmSettings(kernel, regression(C, epsilon, squared=True), tol, max_rows)
    fit = svm.fit(partitions, Weighting(np.ones(1)), Monitor())
    assert fit.outcome is Outcome.CONVERGED
    return fit


@pytest.mark.parametrize("max_rows", [None, 12], ids=["whole", "cascade"])
@settings(max_examples=15)
@given(
    name=st.sampled_from(["rbf", "linear", "laplacian"]),
    rows=st.integers(6, 40),
    C=st.sampled_from([0.01, 1.0, 20.0]),
    epsilon=st.sampled_from([0.0, 0.2]),
    tol=st.sampled_from([1e-2, 1e-6]),
)
def test_the_objectives_enclose_the_qp_solvers_optimum(max_rows, name, rows, C, epsilon, tol):
    X, y, weights = skewed(rows)
    found = fitted(X, y, weights, Kernel(name, 0.5), C, epsilon, tol, max_rows).metrics
    dual = reference.Dual.of("svr", y, weights, 100 * C, epsilon=epsilon)  # no variable comes near these bounds
    K = reference.kernel(X, X, name, 0.5)[np.ix_(dual.rows, dual.rows)] + np.diag(0.5 / (C * weights[dual.rows]))
    low, high = dual._replace(rows=np.arange(2 * rows)).optimum(K)
    assert found["dual_objective"] <= high * (1 + 1e-7)
    assert found["primal_objective"] >= low * (1 - 1e-7)
    if tol == 1e-6:
        assert [found["dual_objective"], found["primal_objective"]] == pytest.approx([low, high], rel=1e-5)


@pytest.mark.parametrize("max_rows", [None, 500], ids=["whole", "cascade"])
def test_without_a_tube_it_is_kernel_ridge_regression_and_predicts_the_mean(max_rows):
    X, y, weights = skewed(1500)
    machine = fitted(X, y, weights, Kernel("laplacian", 0.3), 0.5, 0.0, 1e-4, max_rows).machine
    K, ones = reference.kernel(X, X, "laplacian", 0.3), np.ones((1500, 1))
    solution = np.linalg.solve(np.block([[K + np.diag(1 / weights), ones], [ones.T, 0]]), np.append(y, 0))
    predicted = machine.decide(X)[:, 0]
    np.testing.assert_allclose(predicted, K @ solution[:-1] + solution[-1], atol=1e-3)
    assert weights @ predicted == pytest.approx(weights @ y, rel=1e-3)
