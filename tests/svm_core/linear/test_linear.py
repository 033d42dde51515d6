import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn import discriminant_analysis, linear_model
from sklearn.datasets import load_digits, load_wine

from svm_core import LinearDiscriminantAnalysis, LogisticRegression, Perceptron
from svm_core.linear.logistic import LogisticSettings
from svm_core.linear.perceptron import PerceptronSettings
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.solver.outcome import Outcome
from svm_core.training import train
from tests import reference
from tests.samples import noisy


def weights_of(model):
    return np.append(model.coef_[0], model.intercept_)


@pytest.mark.parametrize("batch_size", [1, 32])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_perceptron_is_the_textbook_rule(batch_size, form):
    (X, y), start = noisy(500), np.arange(6.0)
    last, mean, _ = reference.perceptron(X, 2 * y - 1, batch_size, 3, 0.5, start)
    for average, expected in ((False, last), (True, mean)):
        model = Perceptron(batch_size=batch_size, learning_rate=0.5, max_epochs=3, average=average, shuffle=False)
        np.testing.assert_allclose(
            weights_of(model.fit(form(X), y, coef_init=start[:5], intercept_init=5)), expected, rtol=1e-10
        )


def test_the_online_rule_stays_within_the_mistake_bound():
    X, direction = noisy(2000)[0], np.array([3, -1, 2, 0, 1, 0.5]) / np.linalg.norm([3, -1, 2, 0, 1, 0.5])
    distances = X @ direction[:5] + direction[5]
    X, y = X[np.abs(distances) > 0.2], distances[np.abs(distances) > 0.2] > 0
    model, mistakes = Perceptron(batch_size=1), 0
    while model.partial_fit(X, y, classes=[False, True]).n_mistakes_:
        mistakes += model.n_mistakes_
        assert mistakes <= (1 + np.sum(X**2, axis=1).max()) / 0.2**2
    fitted = Perceptron(batch_size=1, max_epochs=1000).fit(X, y)
    assert fitted.converged_
    assert (fitted.n_iter_, fitted.score(X, y)) == (model.n_iter_, 1)


@pytest.mark.parametrize("separable", [True, False])
def test_a_perceptron_has_converged_only_after_an_epoch_with_no_mistake(separable):
    X, y = noisy(200)
    if separable:
        X[:, 0] += 20 * (2 * y - 1)
    found = train(
        InMemory.of(X, y, None, 1, 50), PerceptronSettings(max_epochs=10), Weighting(np.ones(2)), False, Monitor()
    ).fit
    assert found.converged is separable
    assert (found.metrics["epochs"] < 10) is separable
    assert found.outcome is Outcome.CONVERGED  # running out of epochs is no failure
    assert Perceptron(max_epochs=10).fit(X, y).converged_ is separable


@pytest.mark.parametrize(("max_steps", "converged"), [(1, False), (100, True)])
def test_a_fit_that_runs_out_of_steps_has_not_converged(max_steps, converged):
    partitions, settings = InMemory.of(*noisy(200), None, 1), LogisticSettings(max_steps=max_steps)
    assert train(partitions, settings, Weighting(np.ones(2)), False, Monitor()).fit.converged is converged


def test_partial_fits_continue_one_another():
    (X, y), model = noisy(320), Perceptron(shuffle=False)
    for rows in np.split(np.arange(320), 5):
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    np.testing.assert_allclose(weights_of(model), reference.perceptron(X, 2 * y - 1, 32, 1)[1])


def test_shuffling_follows_the_seed():
    first, again, other = (Perceptron(random_state=seed).fit(*noisy(300)).coef_ for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_a_row_weight_scales_its_update():
    X, y = noisy(200)
    weighted = Perceptron(class_weight={0: 3, 1: 3}).fit(X, y, np.full(200, 2.0))
    np.testing.assert_allclose(weights_of(weighted), weights_of(Perceptron(learning_rate=6).fit(X, y)))


def test_many_classes_are_each_against_the_rest():
    X, y = noisy(300, classes=3)
    model = Perceptron(shuffle=False, max_epochs=2).fit(X, y)
    for label in range(3):
        np.testing.assert_allclose(
            model.coef_[label], reference.perceptron(X, np.where(y == label, 1, -1), 32, 2)[1][:-1]
        )


def test_it_works_inside_dask_mls_wrappers():
    from dask_ml.wrappers import Incremental, ParallelPostFit

    X, y = noisy(640)
    blocks, labels = da.from_array(X, (128, -1)), da.from_array(y, 128)
    streamed = Incremental(Perceptron(shuffle=False), shuffle_blocks=False).fit(blocks, labels, classes=[0, 1])
    np.testing.assert_allclose(weights_of(streamed.estimator_), reference.perceptron(X, 2 * y - 1, 32, 1)[1])
    wrapped = ParallelPostFit(Perceptron()).fit(X, y)
    np.testing.assert_array_equal(wrapped.predict(blocks).compute(), wrapped.estimator.predict(X))


@pytest.mark.parametrize("binary", [True, False])
def test_the_baselines_agree_with_scikit_learn_on_unequal_classes(binary):
    X, y = load_wine(return_X_y=True)
    y, weights = y == 2 if binary else y, np.random.default_rng(0).uniform(0.2, 3, len(y))
    theirs = linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(X, y, weights)
    np.testing.assert_allclose(
        LogisticRegression(C=0.5).fit(X, y, weights).decision_function(X), theirs.decision_function(X), atol=1e-6
    )
    ours, theirs = (
        LinearDiscriminantAnalysis().fit(X, y),
        discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr").fit(X, y),
    )
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)
    if binary:
        np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-7)


def test_lda_copes_with_constant_and_repeated_columns():
    X, y = load_digits(return_X_y=True)
    ours = LinearDiscriminantAnalysis().fit(np.hstack([X, X[:, 20:25]]), y).predict(np.hstack([X, X[:, 20:25]]))
    np.testing.assert_array_equal(ours, discriminant_analysis.LinearDiscriminantAnalysis().fit(X, y).predict(X))


def test_logistic_with_many_sparse_features():
    X = sparse.random_array((400, 3000), density=0.01, rng=0, format="csr")
    y = np.arange(400) % 3
    theirs = linear_model.LogisticRegression(tol=1e-10, max_iter=5000).fit(X, y)
    np.testing.assert_allclose(
        LogisticRegression().fit(X, y).decision_function(X), theirs.decision_function(X), atol=1e-4
    )


class Recorder(Monitor):
    """Keeps the first state on offer, and resumes from the one given."""

    def __init__(self, state=None):
        self.state, self.first, self.steps = state, None, []

    def report(self, event):
        self.steps.append(event.step)

    def offer(self, name, state):
        self.first = self.first or state()

    def saved(self, name):
        return self.state


@pytest.mark.parametrize(
    "settings", [PerceptronSettings(max_epochs=4), LogisticSettings()], ids=["perceptron", "logistic"]
)
def test_empty_columns_cost_nothing_and_change_nothing(settings):
    (X, y), apart = noisy(600, classes=3), 20_000
    rows = sparse.csr_array(X)
    wide = sparse.csr_array((rows.data, rows.indices * apart, rows.indptr), (600, 5 * apart))

    def fit(X, monitor):
        partitions = InMemory.of(X, y, None, 1, 200)
        return train(partitions, settings, Weighting(np.ones(3)), False, monitor).classifier.machine.weights

    def spread(weights):
        whole = np.zeros((3, 5 * apart + 1))
        whole[:, ::apart] = weights
        return whole

    expected, found = spread(np.c_[fit(X, Monitor()), np.zeros(3)])[:, :-1], fit(wide, whole := Recorder())
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert max(value.size for value in whole.first.values()) == 3 * 6
    at_full_width = {name: spread(value) if value.ndim else value for name, value in whole.first.items()}
    for state in (whole.first, at_full_width):
        np.testing.assert_allclose(fit(wide, resumed := Recorder(state)), expected, atol=1e-9)
        assert resumed.steps == whole.steps[1:]
