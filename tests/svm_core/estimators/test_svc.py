import gc
import os
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer, make_circles
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from svm_core import SVC, NotSeparableError
from tests import reference
from tests.samples import noisy, public, spirals


@given(
    kernel=st.sampled_from(["rbf", "linear", "poly", "laplacian"]),
    rows=st.integers(4, 70),
    C=st.sampled_from([0.01, 1.0, 100.0]),
    weighted=st.booleans(),
    rounded=st.booleans(),
)
def test_small_problems_reach_the_qp_solvers_optimum(kernel, rows, C, weighted, rounded):
    X, y = noisy(rows, 3, seed=rows)
    X = X.round() if rounded else X  # duplicates, some with opposite labels
    weights = np.random.default_rng(rows).uniform(0.1, 3, rows) if weighted else np.ones(rows)
    model = SVC(kernel=kernel, C=C, gamma=0.5, coef0=1, degree=2, tol=1e-6).fit(X, y, weights)
    proof = reference.audit(model, X, y, weights)
    assert model.converged_
    assert proof.gap <= 1e-6
    assert proof.dual == pytest.approx(
        reference.qp_optimum(reference.kernel(X, X, kernel, 0.5, 2, 1), 2.0 * y - 1, C * weights), rel=1e-6
    )


@pytest.mark.parametrize(
    ("settings", "offset"),
    [
        ({}, 0),
        ({"shrinking": False}, 0),
        ({"C": 300, "gamma": 0.5}, 0),
        ({"tol": 1e-7}, 0),
        ({"gamma": 0.3}, 1000),
        ({"kernel": "poly", "coef0": 1}, 0),
        ({"kernel": "laplacian", "C": 10}, 50),
        ({"kernel": "linear", "C": 100}, 30),
    ],
)
def test_the_certificate_survives_a_float64_audit(settings, offset):
    X, y = noisy(4000)
    model = SVC(**settings).fit(X + offset, y)
    proof = reference.audit(model, X + offset, y)
    assert model.converged_
    assert proof.gap <= model.tol
    assert model.kkt_gap_ == pytest.approx(proof.gap, abs=model.tol / 100)
    assert (model.dual_objective_, model.margin_) == pytest.approx((proof.dual, proof.margin), rel=1e-5)
    assert model.duality_gap_ == pytest.approx(1 - proof.dual / proof.primal, abs=1e-5)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_attributes_have_libsvms_values_shapes_and_signs(kernel, classes):
    X, y = noisy(200, classes=classes)
    y, weights = np.array(list("dcba"))[y], np.random.default_rng(0).uniform(0.5, 2, 200)
    settings = {"kernel": kernel, "tol": 1e-8, "class_weight": {"d": 2}, "decision_function_shape": "ovo"}
    ours, theirs = SVC(**settings).fit(X, y, weights), svm.SVC(**settings).fit(X, y, weights)
    for name in ("classes_", "support_", "n_support_", "support_vectors_", "class_weight_", "shape_fit_"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
    for name in ("dual_coef_", "intercept_", *["coef_"] * (kernel == "linear")):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    for shape in ("ovo", "ovr"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_a_quadratic_separates_circles_and_rbf_the_spirals():
    X, y = make_circles(300, noise=0.03, factor=0.5, random_state=0)
    assert SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=10).fit(X, y).score(X, y) == 1
    assert SVC(kernel="linear").fit(X, y).score(X, y) < 0.7
    X, y = spirals()
    assert SVC(sigma=1.5, C=10).fit(X[::3], y[::3]).score(X, y) == 1


def test_sigma_is_one_over_the_root_of_gamma():
    X, y = noisy(100)
    np.testing.assert_array_equal(SVC(sigma=2).fit(X, y).dual_coef_, SVC(gamma=0.25).fit(X, y).dual_coef_)
    with pytest.raises(ValueError, match="not both"):
        SVC(sigma=2, gamma=1).fit(X, y)


def test_the_sigmoid_ends_at_a_kkt_point_and_claims_no_optimum():
    X, y = noisy(1500)
    model = SVC(kernel="sigmoid", gamma=1, coef0=-0.5).fit(X, y)
    assert reference.audit(model, X, y).gap <= 1e-3
    assert np.isnan(model.duality_gap_)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "laplacian", "poly"])
@pytest.mark.parametrize("features", [40, 1500])
def test_sparse_and_dense_rows_give_one_model(kernel, features):
    X = sparse.random_array((300, features), density=4 / features, rng=0, format="csr")
    y = X @ np.random.default_rng(0).normal(size=features) > 0
    thin, full = (SVC(kernel=kernel, gamma=0.5, tol=1e-7).fit(each, y) for each in (X, X.toarray()))
    assert sparse.issparse(thin.support_vectors_)
    assert reference.audit(thin, X, y).gap <= 1e-7
    np.testing.assert_allclose(thin.decision_function(X.toarray()), full.decision_function(X), atol=1e-5)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_spent_budget_is_never_called_converged(kernel):
    X, y = noisy(2000)
    with pytest.warns(ConvergenceWarning, match="steps"):
        model = SVC(kernel=kernel, max_iter=2).fit(X, y)
    assert not model.converged_
    assert model.kkt_gap_ > model.tol


@pytest.mark.parametrize(("C", "tol"), [(1, 1e-3), (100, 1e-3), (0.1, 1e-6)])
def test_the_linear_kernel_converges_on_unscaled_features(C, tol):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVC(kernel="linear", C=C, tol=tol).fit(X, y)
    assert model.converged_
    assert reference.audit(model, X, y).gap <= tol


def test_two_rows_with_a_huge_shared_value():
    model = SVC(kernel="poly", degree=2, gamma=0.5).fit(X := [[1, 99999], [2, 99999]], [0, 1])
    assert model.converged_
    np.testing.assert_allclose(model.decision_function(X), [-1, 1], atol=1e-3)


def test_sparse_rows_too_far_from_the_origin_to_certify_are_not_called_converged():
    X, y = noisy(60, 2)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        SVC(gamma=1).fit(sparse.csr_array(np.hstack([X + 1e7, np.zeros((60, 5000))])), y)


def test_an_overflow_is_named():
    X, y = noisy(50, 300)
    with pytest.raises(ValueError, match="degree 30 overflows"):
        SVC(kernel="poly", degree=30, gamma=1).fit(1e5 * X, y)


def test_a_huge_c_with_a_tiny_gamma_matches_libsvm():
    X, y = noisy(600)
    ours, theirs = SVC(C=1e5, gamma=1e-3).fit(X, y), svm.SVC(C=1e5, gamma=1e-3).fit(X, y)
    assert reference.audit(ours, X, y).gap <= 1e-3
    # LIBSVM caches kernel values as float32, which here leaves it 3e-4 short of the optimum.
    assert ours.dual_objective_ >= reference.audit(theirs, X, y).dual
    assert ours.dual_objective_ == pytest.approx(reference.audit(ours, X, y).primal, rel=1e-5)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.005)


def test_ctrl_c_ends_a_long_solve():
    """Left alone, this fit would run for many minutes."""
    X, y = noisy(400_000, 20, noise=5)
    SVC().fit(X[:2000], y[:2000])
    ended = threading.Event()

    def press():  # again if need be, since Python drops an interrupt that lands in a finaliser
        pause = 0.5
        while not ended.wait(pause):
            os.kill(os.getpid(), signal.SIGINT)
            pause = 20

    threading.Thread(target=press, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        SVC(C=1000).fit(X, y)
    ended.set()


def test_many_fits_leave_nothing_behind_and_the_callers_arrays_alone():
    X, y = noisy(300)
    before, weights = (X.copy(), y.copy()), np.ones(300)
    SVC().fit(X, y, weights).predict(X)
    tracemalloc.start()
    for _ in range(200):
        SVC().fit(X, y, weights).predict(X)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20 * X.nbytes  # a leak of one copy of X in ten fits would be more
    for array, copy in zip((X, y, weights), (*before, 1), strict=True):
        np.testing.assert_array_equal(array, copy)


def test_a_pickled_linear_model_keeps_its_coefficients():
    model = SVC(kernel="linear").fit(*noisy(100))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).coef_, model.coef_)


def test_predict_agrees_with_the_decision_values_right_at_the_boundary():
    X, y = noisy(1000)
    model = SVC().fit(X, y)
    low, high = X[model.predict(X) == 0][:200], X[model.predict(X) == 1][:200]
    for _ in range(30):
        above = model.decision_function(middle := (low + high) / 2)[:, None] > 0
        low, high = np.where(above, low, middle), np.where(above, middle, high)
    assert not model.predict(low).any()
    assert model.predict(high).all()


class TestHardMargin:
    def test_linear_is_half_the_distance_between_the_hulls(self):
        model = SVC(kernel="linear", C=np.inf, tol=1e-7).fit([[0, 0], [0, 4], [-2, 1], [3, 1], [5, 7]], [0, 0, 0, 1, 1])
        assert model.margin_ == pytest.approx(1.5)
        np.testing.assert_allclose(model.coef_, [[2 / 3, 0]], atol=1e-6)

    @pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "sigmoid"])
    def test_two_rows_are_half_their_distance_in_feature_space(self, kernel):
        X = np.array([[1.0, 0], [0, 2]])
        K, model = (
            reference.kernel(X, X, kernel, 0.3, 2),
            SVC(kernel=kernel, C=np.inf, gamma=0.3, degree=2).fit(X, [0, 1]),
        )
        assert model.dual_coef_[0, 1] ** -0.5 / np.sqrt(2) == pytest.approx(
            np.sqrt(K[0, 0] + K[1, 1] - 2 * K[0, 1]) / 2
        )

    def test_xor_under_the_quadratic_kernel(self):
        model = SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=np.inf, tol=1e-8).fit(
            [[1, 1], [-1, -1], [1, -1], [-1, 1]], [0, 0, 1, 1]
        )
        assert model.margin_ == pytest.approx(np.sqrt(2))

    def test_a_thin_margin_is_still_found(self):
        X, y = load_breast_cancer(return_X_y=True)
        X = (X - X.mean(axis=0)) / X.std(axis=0)
        model = SVC(kernel="linear", C=np.inf).fit(X, y)
        assert model.score(X, y) == 1
        assert reference.audit(model, X, y).gap <= 1e-3

    @pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid", "laplacian"])
    def test_a_row_with_both_labels_cannot_be_separated(self, kernel):
        X, y = noisy(300, 2)
        with pytest.raises(NotSeparableError, match="finite C"):
            SVC(kernel=kernel, C=np.inf).fit(np.vstack([X, X[:1]]), np.append(y, 1 - y[0]))


class TestProbabilities:
    def test_the_label_is_the_most_probable_class_even_for_nine_rows(self):
        X, y = noisy(300, classes=2)
        y[:9] = 2
        model = SVC(probability=True, random_state=0).fit(X, y)
        np.testing.assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))
        np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)

    def test_a_class_of_weight_zero_keeps_its_column(self):
        X, y = noisy(300, classes=3)
        model = SVC(probability=True, class_weight={1: 0}, random_state=0).fit(X, y)
        assert model.decision_function(X).shape == model.predict_proba(X).shape == (300, 3)
        assert set(model.predict(X)) == {0, 2}
        assert np.mean(model.predict(X[y != 1]) == y[y != 1]) > 0.9

    def test_reversed_rows_give_the_same_columns(self):
        X, y = noisy(300, classes=3)
        forward, backward = (
            SVC(probability=True, random_state=0, tol=1e-7).fit(X[::step], y[::step]) for step in (1, -1)
        )
        np.testing.assert_allclose(forward.predict_proba(X), backward.predict_proba(X), atol=1e-4)

    @pytest.mark.filterwarnings("ignore::FutureWarning")
    @pytest.mark.parametrize("classes", [2, 4])
    def test_an_overfitted_model_is_calibrated_as_well_as_libsvms(self, classes):
        X, y = noisy(3000, classes=classes)
        settings = {"C": 100, "gamma": 1, "probability": True, "random_state": 0}
        ours, theirs = (
            log_loss(y[800:], kind(**settings).fit(X[:800], y[:800]).predict_proba(X[800:])) for kind in (SVC, svm.SVC)
        )
        assert ours <= 1.05 * theirs


@pytest.mark.parametrize(("name", "C"), [("a9a", 1), ("w8a", 1)])
def test_the_linear_primal_is_no_worse_than_liblinears(name, C):
    X, y = public(name)
    ours, theirs = (
        np.sum(model.fit(X, y).coef_ ** 2) / 2 + C * np.maximum(0, 1 - y * model.decision_function(X)).sum()
        for model in (SVC(kernel="linear", C=C), svm.LinearSVC(loss="hinge", C=C, max_iter=100_000, random_state=0))
    )
    assert ours <= theirs * (1 + 1e-4)


def test_sparse_and_dense_w8a_reach_the_reference_objective():
    X, y = public("w8a")
    for rows in (X, sparse.csr_array(X)):
        assert SVC(C=16, gamma=0.03125).fit(rows, y).dual_objective_ == pytest.approx(13434.61, rel=1e-5)
