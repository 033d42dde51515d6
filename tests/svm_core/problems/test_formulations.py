"""Each formulation, in memory and by the cascade, against a QP solver, LIBSVM and the textbook."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm

import svm_core
from pipeline import CascadeOneClassSVM, CascadeSVC, CascadeSVR
from tests import reference
from tests.samples import curved, noisy, public

NAMES = {"svc": "SVC", "nu_svc": "NuSVC", "svr": "SVR", "nu_svr": "NuSVR", "one_class": "OneClassSVM"}
CASCADES = {"svc": CascadeSVC, "nu_svc": CascadeSVC, "svr": CascadeSVR, "nu_svr": CascadeSVR}
every_kind = pytest.mark.parametrize("kind", NAMES)


def data(kind, rows, **options):
    return noisy(rows, **options) if kind.endswith("svc") else curved(rows, **options)


def own(kind, C=2.0, nu=0.5, epsilon=0.2):
    names = {"svc": ["C"], "svr": ["C", "epsilon"], "nu_svr": ["C", "nu"]}.get(kind, ["nu"])
    return {name: value for name, value in {"C": C, "nu": nu, "epsilon": epsilon}.items() if name in names}


def ours(kind, **options):
    maker = CASCADES.get(kind, CascadeOneClassSVM) if "max_rows" in options else getattr(svm_core, NAMES[kind])
    return maker(**options)


def values(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


@pytest.mark.filterwarnings("ignore:.*partly noise")
@every_kind
@pytest.mark.parametrize("cascade", [{}, {"partitions": 3, "max_rows": 12}], ids=["whole", "cascade"])
@settings(max_examples=15)
@given(
    kernel=st.sampled_from(["rbf", "linear", "poly", "laplacian"]),
    rows=st.integers(6, 45),
    C=st.sampled_from([0.05, 1.0, 20.0]),
    nu=st.sampled_from([0.15, 0.4, 0.7]),
    epsilon=st.sampled_from([0.0, 0.1, 0.7]),
    rounded=st.booleans(),
    tol=st.sampled_from([1e-2, 1e-6]),
)
def test_the_objectives_enclose_the_qp_solvers_optimum(kind, cascade, kernel, rows, C, nu, epsilon, rounded, tol):
    (X, y), weights = data(kind, rows, features=3, seed=rows), np.random.default_rng(rows).uniform(0.7, 1.3, rows)
    X, parameters = X.round() if rounded else X, own(kind, C, nu, epsilon)
    model = ours(kind, kernel=kernel, gamma=0.5, coef0=1, degree=2, tol=tol, **parameters, **cascade).fit(X, y, weights)
    low, high = reference.Dual.of(kind, y, weights, **parameters).optimum(reference.kernel(X, X, kernel, 0.5, 2, 1))
    assert model.converged_
    assert model.dual_objective_ <= high + 1e-9
    assert model.primal_objective_ >= low - 1e-9
    if tol == 1e-6:
        assert model.dual_objective_ == pytest.approx(low, rel=1e-6, abs=1e-6)
        assert model.primal_objective_ == pytest.approx(low, rel=1e-4, abs=1e-4)


@every_kind
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
def test_decision_values_and_attributes_are_libsvms(kind, kernel):
    (X, y), weights = data(kind, 700), np.random.default_rng(0).uniform(0.5, 2, 700)
    options = {"kernel": kernel, "gamma": 0.01 if kernel == "sigmoid" else 0.3, "tol": 1e-7} | own(kind, nu=0.6)
    model, peer = (
        ours(kind, **options).fit(X + 0.5, y, weights),
        getattr(svm, NAMES[kind])(**options).fit(X + 0.5, y, weights),
    )
    np.testing.assert_allclose(values(model, X), values(peer, X), rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(model.intercept_, peer.intercept_, rtol=1e-3, atol=2e-3)
    np.testing.assert_allclose(model.n_support_, peer.n_support_, atol=1)
    assert (model.dual_coef_.shape[0], type(model.n_iter_)) == (peer.dual_coef_.shape[0], type(peer.n_iter_))


@every_kind
@pytest.mark.parametrize("cascade", [{}, {"partitions": 5, "max_rows": 900}], ids=["whole", "cascade"])
def test_with_many_vectors_the_objectives_bound_the_models_own(kind, cascade):
    """Here the gradient is float32's, and its error is measured on a sample."""
    X, y = data(kind, 6000)
    model = ours(kind, gamma=0.3, **own(kind), **cascade).fit(X, y)
    if kind == "nu_svr" and cascade:
        model.epsilon_ = np.median(np.abs(y - model.predict(X))[model.support_[np.abs(model.dual_coef_[0]) < 2]])
    assert len(model.support_) > 1500
    require_true_bounds(kind, model, X, y)


def rbf_of_bits(X, Z, kernel, gamma, *_):
    """`reference.kernel` for rows of zeros and ones, whose squared distances a sparse product gives exactly."""
    shared_ones = sparse.csr_array(X.astype(np.int16)) @ Z.T.astype(np.int16)
    distances = X.sum(axis=1, dtype=np.int16)[:, None] + Z.sum(axis=1, dtype=np.int16) - 2 * shared_ones
    return np.exp(-gamma * np.arange(X.shape[1] + 1))[distances]


def test_on_w8a_float32_would_put_the_dual_over_the_optimum(monkeypatch):
    X, y = public("w8a")
    assert ((X == 0) | (X == 1)).all()
    np.testing.assert_allclose(
        rbf_of_bits(X[:99], X[-99:], "rbf", 0.1), reference.kernel(X[:99], X[-99:], gamma=0.1), rtol=1e-15
    )
    monkeypatch.setattr(reference, "kernel", rbf_of_bits)
    require_true_bounds("svc", svm_core.SVC(C=16, gamma=0.03125).fit(X, y), X, y > 0)


def require_true_bounds(kind, model, X, y):
    dual, primal = reference.objectives(kind, model, X, y, np.ones(len(y)))
    assert dual - 1e-5 * abs(dual) <= model.dual_objective_ <= dual
    assert primal <= model.primal_objective_ <= primal + 1e-4 * abs(primal)


@every_kind
def test_sparse_precomputed_and_callable_give_the_same_model(kind):
    X, y = data(kind, 300)
    X = np.hstack([X * (np.abs(X) > 0.5), np.zeros((300, 1000))])
    options, K = own(kind) | {"tol": 1e-8}, reference.kernel(X, X, "laplacian", 0.2)
    expected = values(ours(kind, kernel="laplacian", gamma=0.2, **options).fit(X, y), X[:50])
    for kernel, rows in (
        ("laplacian", sparse.csr_array(X)),
        ("precomputed", K),
        (lambda U, V: reference.kernel(U, V, "laplacian", 0.2), X),
    ):
        found = values(ours(kind, kernel=kernel, gamma=0.2, **options).fit(rows, y), rows[:50])
        np.testing.assert_allclose(found, expected, atol=1e-5)


@every_kind
def test_a_weight_counts_as_repeats_and_a_negative_one_as_none(kind):
    (X, y), counts = data(kind, 120), np.random.default_rng(0).integers(-1, 4, 120)
    options, repeats = own(kind) | {"gamma": 0.3, "tol": 1e-9}, np.maximum(counts, 0)
    with pytest.warns(UserWarning, match="negative sample_weight"):
        weighted = ours(kind, **options).fit(X, y, counts)
    repeated = ours(kind, **options).fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    np.testing.assert_allclose(values(weighted, X), values(repeated, X), atol=1e-6)
    assert (counts[weighted.support_] > 0).all()


@pytest.mark.parametrize("kind", ["nu_svc", "nu_svr", "one_class"])
@pytest.mark.parametrize("nu", [0.4, 1.0])
def test_nu_lies_between_the_shares_of_bounded_vectors_and_of_all(kind, nu):
    X, y = data(kind, 1500)
    alpha = np.abs(ours(kind, **own(kind, nu=nu)).fit(X, y).dual_coef_[0])
    assert np.sum(alpha >= alpha.max() * (1 - 1e-12)) <= nu * 1500 + 1e-9 <= len(alpha) + 2e-9


@pytest.mark.parametrize("seed", range(4))
def test_copies_of_a_row_on_the_frontier_are_not_outliers(seed):
    X = np.abs(curved(600, 2, seed)[0])
    X = np.vstack([X, np.full((300, 2), -0.3)])
    assert 0 < np.mean(svm_core.OneClassSVM(nu=0.05, gamma=0.1).fit_predict(X) == -1) <= 0.05


def test_nu_with_many_classes_probabilities_and_the_cascade():
    X, y = noisy(600, classes=3)
    peer = svm.NuSVC(tol=1e-7, decision_function_shape="ovo").fit(X, y).decision_function(X)
    for cascade in ({}, {"max_rows": 100}, {"max_rows": 1000, "partitions": 3}):
        model = ours("nu_svc", nu=0.5, tol=1e-7, decision_function_shape="ovo", probability=True, **cascade).fit(X, y)
        np.testing.assert_allclose(model.decision_function(X), peer, atol=1e-3)
        assert np.mean(model.predict_proba(X).argmax(axis=1) == y) > 0.7


def test_an_optimum_without_a_margin_is_called_noise():
    X, y = noisy(300)
    with pytest.warns(UserWarning, match="partly noise.* raise it"):
        svm_core.NuSVC(nu=0.05, kernel="linear").fit(X, y)
    with pytest.warns(UserWarning, match="partly noise.* small weights"):
        svm_core.OneClassSVM(nu=0.05).fit(X, sample_weight=np.full(300, 1 / 300))


def test_a_regression_without_slack_has_no_finite_primal_until_it_is_feasible():
    model = svm_core.SVR(C=np.inf, gamma=10).fit(*curved(40))
    assert model.primal_objective_ >= svm_core.SVR(C=1e6, gamma=10, tol=1e-9).fit(*curved(40)).dual_objective_


def test_balanced_class_weights_make_any_nu_feasible():
    X, y = noisy(200)[0], np.arange(200) < 20
    with pytest.raises(ValueError, match=r"nu=0.5 is over 0.2, .* balanced"):
        svm_core.NuSVC().fit(X, y)
    assert svm_core.NuSVC(class_weight="balanced").fit(X, y).converged_


def test_linear_regression_on_many_unscaled_rows():
    X, y = curved(5000)
    X = X * [1, 10, 100, 0.1, 1] + 50
    model = svm_core.SVR(kernel="linear", C=3).fit(X, y)
    dual, primal = reference.objectives("svr", model, X, y, np.ones(5000))
    assert (model.dual_objective_, model.primal_objective_) == pytest.approx((dual, primal), rel=1e-6)
    assert primal - dual <= 1e-4 * primal
    np.testing.assert_allclose(model.predict(X), X @ model.coef_[0] + model.intercept_)


@pytest.mark.parametrize(
    ("model", "X", "y", "message"),
    [
        (svm_core.SVR(epsilon=-1), None, None, "'epsilon' .* not negative"),
        (svm_core.NuSVR(nu=0), None, None, "'nu' .* above 0 and at most 1"),
        (svm_core.OneClassSVM(nu=1.5), None, None, "'nu' .* above 0 and at most 1"),
        (svm_core.SVR(), None, ["a", "b", "c"], "y must hold numbers"),
        (svm_core.SVR(), None, [1, np.inf, 2], "infinit"),
        (svm_core.SVR(), None, np.array([1, None, 2]), "NaN"),
        (svm_core.SVR(kernel="precomputed"), np.ones((3, 2)), None, r"shape \(3, 2\), and must have \(3, 3\)"),
        (svm_core.SVR(kernel="precomputed"), np.tri(3), None, "not symmetric"),
        (svm_core.SVR(kernel=lambda U, V: U[:, :2]), None, None, "kernel function's result has the shape"),
        (CascadeSVR(kernel="precomputed"), None, None, "'kernel'"),
        (CascadeSVR(), None, [1, np.nan, 2], "NaN"),
    ],
)
def test_bad_input_is_named(model, X, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(3) if X is None else X, [1, 2, 3] if y is None else y)
