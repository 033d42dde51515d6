"""A fit in memory that goes to the cascade is the same model as LIBSVM's."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import svm as libsvm
from sklearn.exceptions import ConvergenceWarning

import svm_core
from svm_core.methods import cascade_in_memory
from tests.samples import noisy


@pytest.fixture
def cascades(monkeypatch):
    """The problems that went to the cascade, which a few thousand rows are enough for here."""
    solved, solve = [], cascade_in_memory.solve_by_cascade
    monkeypatch.setattr(cascade_in_memory, "LEAST_ROWS", 2000)
    monkeypatch.setattr(cascade_in_memory, "SAMPLE_ROWS", 500)
    monkeypatch.setattr(cascade_in_memory, "solve_by_cascade", lambda *given: solved.append(given[1]) or solve(*given))
    return solved


@pytest.mark.parametrize(
    ("kind", "settings", "classes", "form"),
    [
        ("SVC", {"class_weight": {0: 1.2}}, 2, np.asarray),
        ("SVC", {"kernel": "poly", "coef0": 1}, 2, sparse.csr_array),
        ("SVC", {"decision_function_shape": "ovo"}, 3, np.asarray),
        ("NuSVC", {"nu": 0.85}, 2, np.asarray),
        ("SVR", {}, 9, np.asarray),
        ("NuSVR", {"nu": 0.8}, 9, np.asarray),
        ("OneClassSVM", {"nu": 0.8}, 2, np.asarray),
    ],
)
def test_rows_sorted_by_class_give_libsvm_s_model(cascades, kind, settings, classes, form):
    X, y = noisy(3600 if classes == 3 else 2400, classes=classes, noise=6)
    X, y = form(X[np.argsort(y)]), np.sort(y)
    weights = None if "nu" in settings else np.random.default_rng(0).uniform(0.5, 1.5, len(y))
    ours, theirs = (getattr(each, kind)(tol=1e-6, **settings).fit(X, y, weights) for each in (svm_core, libsvm))
    assert len(cascades) == (3 if classes == 3 else 1)
    assert ours.converged_
    scores = [getattr(each, "decision_function", each.predict)(X[::9]) for each in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3 * max(1, np.abs(scores[1]).max()))
    assert len(np.setxor1d(ours.support_, theirs.support_)) <= 3


def test_few_support_vectors_stay_with_smo(cascades):
    assert svm_core.SVC().fit(*noisy(3000, noise=0.1)).converged_
    assert not cascades


def test_max_iter_keeps_its_meaning(cascades):
    with pytest.warns(ConvergenceWarning):
        assert svm_core.SVC(max_iter=100).fit(*noisy(3000, noise=6)).n_iter_ == 100
    assert not cascades


def test_neither_the_threads_nor_rows_without_weight_change_the_model(cascades):
    X, y = noisy(3000, noise=6)
    weights = 1.0 * (np.arange(3000) % 5 > 0)
    one, two = (svm_core.SVC(gamma=0.2, n_jobs=threads).fit(X, y, weights) for threads in (1, 2))
    assert len(cascades) == 2
    assert np.array_equal(one.dual_coef_, two.dual_coef_)
    assert weights[one.support_].all()
    without = svm_core.SVC(gamma=0.2).fit(X[weights > 0], y[weights > 0])
    assert one.dual_objective_ == pytest.approx(without.dual_objective_, rel=1e-6)
