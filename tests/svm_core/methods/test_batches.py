import numpy as np
import pytest
from scipy import sparse
from sklearn import svm

from pipeline import CascadeSVC
from svm_core import SVC
from svm_core.methods import batches
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from svm_core.training import train
from tests.samples import noisy


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("kind", "rows"), [(SVC, 400), (SVC, 3000), (CascadeSVC, 3000)])
def test_many_small_classes_beside_a_large_one_are_libsvms(kind, rows, kernel):
    X, y = noisy(rows, classes=40)
    y, weights = np.minimum(y, 30), np.random.default_rng(0).uniform(0.5, 2, rows)
    options = {"kernel": kernel, "decision_function_shape": "ovo", "C": 0.1 if kernel == "linear" else 1}
    ours = kind(**options, tol=1e-6).fit(X, y, weights)
    theirs = svm.SVC(**options, tol=1e-5, max_iter=10**6).fit(X, y, weights)  # its float32 cache allows no more
    np.testing.assert_allclose(ours.decision_function(X[:200]), theirs.decision_function(X[:200]), atol=2e-3)
    assert ours.dual_objective_ <= ours.primal_objective_ <= ours.dual_objective_ * (1 + 1e-5)


@pytest.mark.parametrize("classes", [2, 5])
def test_folds_in_one_call_give_the_probabilities_of_folds_one_by_one(classes, monkeypatch):
    (X, y), weights = noisy(300, classes=classes), np.random.default_rng(0).integers(0, 3, 300)
    model = SVC(probability=True, random_state=0, tol=1e-9, class_weight={0: 2})
    at_once = model.fit(X, y, weights).predict_proba(X)
    monkeypatch.setattr("svm_core.methods.batches.MOST_PAIR_ROWS", 0)
    np.testing.assert_allclose(model.fit(X, y, weights).predict_proba(X), at_once, atol=1e-6)


def test_the_sigmoid_is_the_maximum_likelihood():
    from scipy.optimize import minimize

    from svm_core.sigmoids import fit_sigmoids

    X, y = noisy(200)
    values, targets = 30 * X[:, :1], np.where(y, 101 / 102, 1 / 102)
    best = minimize(lambda at: np.sum(np.logaddexp(0, z := at[0] * values[:, 0] + at[1]) - targets * z), [0, 0])
    np.testing.assert_allclose(
        fit_sigmoids(y, np.ones(200), values, np.array([[0, 0, 1, 0]]))[0, :2], best.x, atol=1e-5
    )


def test_two_classes_without_rows_beside_large_ones():
    X, y = noisy(1200)
    weighting, settings = Weighting(np.ones(4)), SvmSettings(Kernel("rbf", 0.2))
    found = train(InMemory.of(X, y, None, 1), settings, weighting, False, Monitor()).classifier
    assert np.mean(found.predict(X) == svm.SVC(gamma=0.2).fit(X, y).predict(X)) > 0.995


def test_the_threads_change_no_bit_of_wide_pairs():
    X, y = noisy(3600, 100, classes=4)
    for kind in (SVC, CascadeSVC):
        np.testing.assert_array_equal(*(kind(n_jobs=threads).fit(X, y).dual_coef_ for threads in (1, 2)))


@pytest.mark.parametrize(("density", "classes", "matrices"), [(0.5, 2, 0), (0.01, 2, 1), (0.5, 10, 1)])
def test_long_sparse_rows_get_a_gram_matrix_only_if_many_pairs_share_it(density, classes, matrices, monkeypatch):
    built, build, draw = [], batches.whole_matrix, np.random.default_rng(0)
    monkeypatch.setattr(batches, "whole_matrix", lambda *arguments: built.append(1) or build(*arguments))
    X, y = sparse.csr_array(1.0 * (draw.random((300, 2000)) < density)), np.arange(300) % classes
    partitions, weighting = InMemory.of(X, y, None, 1), Weighting(np.ones(classes))
    assert train(partitions, SvmSettings(Kernel("linear")), weighting, False, Monitor()).fit.converged
    assert len(built) == matrices
