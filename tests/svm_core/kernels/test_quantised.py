import numpy as np
import pytest

from svm_core import SVC, SVR
from svm_core.kernels import quantised
from svm_core.kernels.form import KernelForm
from svm_core.kernels.quantised import QuantisedForm, in_bytes
from svm_core.kernels.sources import gram_between, source_of
from svm_core.stored.kernel import Kernel
from tests import reference


@pytest.fixture(autouse=True)
def on_any_processor(monkeypatch):
    monkeypatch.setattr(quantised, "HAS_BYTE_DOTS", True)  # the tiles still use only what this processor has


def pixels(rows, width=133):
    draw = np.random.default_rng(0)
    return draw.integers(256, size=(rows, width)) * (draw.random((rows, width)) < 0.6)


def bytes_of(kernel, X, threads=1):
    return in_bytes(KernelForm(kernel, None, False, np.float32), X, threads)


@pytest.mark.parametrize("name", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize(
    "X",
    [pixels(301), pixels(301) / 255, np.float32(pixels(301) / 255), (pixels(301, 136) - 33.3) / 78.6, pixels(301) % 5],
    ids=["whole", "unit range", "float32", "standardised", "counts"],
)
def test_bytes_give_the_formulas_values(name, X):
    gamma, index = 1 / np.mean(np.sum(np.float64(X) ** 2, axis=1)), np.arange(len(X))
    form, rows = bytes_of(Kernel(name, gamma, 3, 0.5), X)
    expected = reference.kernel(np.float64(X), np.float64(X), name, gamma, 3, 0.5)
    gram, weights = gram_between(form, rows, rows), np.random.default_rng(0).normal(size=50)
    np.testing.assert_allclose(gram.tile(index)[:, : len(X)], expected, rtol=1e-6, atol=2e-7)
    np.testing.assert_allclose(gram.product(index, index[:100:2], weights), expected[:, :100:2] @ weights, atol=1e-5)


@pytest.mark.parametrize("value", [0.001, 1e-6, 256 / 255, -1 / 255, 1e30])
def test_one_value_off_the_levels_in_any_row_rules_bytes_out(value):
    X = pixels(4500) / 255
    assert bytes_of(Kernel("rbf", 0.02), X, 2)
    X[4321, 132] = value
    assert bytes_of(Kernel("rbf", 0.02), X, 2) is None


def test_sums_that_could_overflow_rule_bytes_out():
    assert bytes_of(Kernel("poly", 1e-9), pixels(300) + 5000) is None
    assert bytes_of(Kernel("rbf", 1e-6), pixels(300) + 5000)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_a_fit_on_bytes_reaches_the_optimum_on_any_number_of_threads(kernel):
    X, settings = pixels(2200, 360) / 255, {"kernel": kernel, "gamma": 0.02, "coef0": 1}
    target = X[:, :20].sum(axis=1) - 6 + np.random.default_rng(1).normal(size=len(X))
    assert isinstance(source_of(Kernel(kernel, 0.02, 3, 1), X, 1e-5).fast, QuantisedForm)
    one, two = (SVC(C=5, n_jobs=threads, **settings).fit(X, target > 0) for threads in (1, 2))
    assert reference.audit(one, X, target > 0).gap <= 1e-3
    np.testing.assert_array_equal(one.dual_coef_, two.dual_coef_)
    X, target = X[:600], target[:600]
    dual, primal = reference.objectives("svr", SVR(C=0.01, **settings).fit(X, target), X, target, np.ones(600))
    assert primal - dual <= 1e-3 * primal
