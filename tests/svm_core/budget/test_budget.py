"""A fit within a budget, against LIBSVM's exact optimum and its optimum on the same vectors."""

from dataclasses import replace
from itertools import combinations

import clarabel
import numpy as np
import pytest
from scipy.sparse import csc_array, csr_array
from sklearn import svm

from svm_core import training
from svm_core.budget import bound, choosing, outputs, passes
from svm_core.budget.fitting import BudgetFit, BudgetSettings
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.kinds import classification, regression
from svm_core.solver import many
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from tests.samples import curved, noisy

RBF = Kernel("rbf", 0.3)


@pytest.fixture(autouse=True)
def small_pilot(monkeypatch):
    """A pilot on all the rows would give the lower bound by itself."""
    monkeypatch.setattr(choosing, "FIRST_ROWS", 100)
    monkeypatch.setattr(choosing, "MOST_ROWS", 100)


def fitted(
    X, y, vectors, kernel=RBF, C=1.0, epsilon=None, weights=None, threads=1, monitor=None, squared=False, **limits
):
    codes, targets = (y, None) if epsilon is None else (np.zeros(len(y), int), y)
    problem = classification(C, squared=squared) if epsilon is None else regression(C, epsilon, squared=squared)
    exact = SvmSettings(kernel, problem, max_rows=256)
    settings, partitions = (
        BudgetSettings(replace(exact, **limits), vectors),
        InMemory.of(X, codes, weights, threads, 200, targets),
    )
    return training.fit(partitions, settings, Weighting(np.ones(codes.max() + 1)), monitor or Monitor())


def optimum(gram, y, C, epsilon, weights):
    """LIBSVM's dual objective."""
    kind = svm.SVC(C=C) if epsilon is None else svm.SVR(C=C, epsilon=epsilon)
    found = kind.set_params(kernel="precomputed", tol=1e-5).fit(gram, y, sample_weight=weights)
    beta, at = found.dual_coef_[0], found.support_
    gain = np.abs(beta).sum() if epsilon is None else beta @ y[at] - epsilon * np.abs(beta).sum()
    return gain - beta @ gram[np.ix_(at, at)] @ beta / 2


def squared_optimum(gram, y, C, epsilon, weights):
    """The dual's maximum for a squared loss, by an interior-point method."""
    rows, prices = np.arange(len(y)), C * (np.ones(len(y)) if weights is None else weights)
    if epsilon is None:
        signs, gains = np.where(y == y.max(), 1.0, -1.0), np.ones(len(y))
    else:
        rows, signs, gains = np.tile(rows, 2), np.repeat([1.0, -1.0], len(y)), np.append(y, -y) - epsilon
    quadratic = gram[np.ix_(rows, rows)] * np.outer(signs, signs) + np.diag(0.5 / prices[rows])
    constraints, settings = csc_array(np.vstack([signs, -np.eye(len(rows))])), clarabel.DefaultSettings()
    cones, settings.verbose = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(len(rows))], False
    arguments = (csc_array(np.triu(quadratic)), -gains, constraints, np.zeros(len(rows) + 1), cones, settings)
    solution = clarabel.DefaultSolver(*arguments).solve()
    assert "Solved" in str(solution.status)
    return -solution.obj_val


def require_true_bounds(fit, output, X, y, C=1.0, epsilon=None, weights=None, tol=1e-3, squared=False):
    oracle, power = (squared_optimum, 2) if squared else (optimum, 1)
    kernel, Z, solved = fit.machine.kernel, fit.machine.vectors, fit.solved.take([output])
    within, across, c = kernel(Z, Z), kernel(X, Z), solved.coefficients[0]
    values = fit.machine.decide(X)[:, output]
    slacks = 1 - np.where(y == y.max(), 1, -1) * values if epsilon is None else np.abs(y - values) - epsilon
    primal = c @ within @ c / 2 + C * np.sum(np.maximum(slacks, 0) ** power * (1 if weights is None else weights))
    assert primal <= solved.primal[0] <= primal * (1 + 1e-6)
    assert 0 < solved.dual[0] <= oracle(kernel(X, X), y, C, epsilon, weights) <= primal
    best = oracle(across @ np.linalg.solve(within, across.T), y, C, epsilon, weights)
    assert 1 - best / primal <= solved.budget_gap[0] + 1e-6 <= tol + 1e-6


@pytest.mark.parametrize(
    ("kernel", "C", "epsilon", "weighted", "sparse"),
    [
        (RBF, 1.0, None, False, False),
        (RBF, 100.0, None, True, True),
        (RBF, 3.0, 0.1, True, False),
        (Kernel("laplacian", 0.2), 1.0, 0.0, False, True),
        (Kernel("poly", 0.2, 3, 1.0), 0.5, None, True, False),
    ],
)
def test_it_is_the_best_on_its_vectors_and_bounds_the_exact_optimum(kernel, C, epsilon, weighted, sparse):
    X, y = noisy(600) if epsilon is None else curved(600)
    X, weights = (
        X * (np.abs(X) > 1.1) if sparse else X,
        np.random.default_rng(0).gamma(2, size=600) if weighted else None,
    )
    fit = fitted(csr_array(X) if sparse else X, y, 30, kernel, C, epsilon, weights)
    assert (fit.outcome, fit.converged) == (Outcome.CONVERGED, False)
    assert 28 <= fit.metrics["n_vectors"] <= 30
    fit = replace(fit, machine=replace(fit.machine, vectors=fit.machine.vectors.toarray())) if sparse else fit
    require_true_bounds(fit, 0, X, y, C, epsilon, weights)


@pytest.mark.parametrize(
    ("kernel", "C", "epsilon", "weighted"),
    [
        (RBF, 1.0, None, False),
        (RBF, 100.0, None, True),
        (RBF, 3.0, 0.1, True),
        (Kernel("laplacian", 0.2), 1.0, 0.0, False),
        (Kernel("poly", 0.2, 3, 1.0), 1000.0, 0.0, True),
    ],
)
def test_a_squared_loss_has_the_same_bounds_after_few_steps(kernel, C, epsilon, weighted):
    X, y = noisy(300) if epsilon is None else curved(220)
    weights = np.random.default_rng(0).gamma(2, size=len(y)) if weighted else None
    fit = fitted(X, y, 15, kernel, C, epsilon, weights, squared=True)
    assert fit.outcome is Outcome.CONVERGED
    assert fit.metrics["newton_steps"] <= 10
    require_true_bounds(fit, 0, X, y, C, epsilon, weights, squared=True)


def test_the_bounds_of_a_squared_loss_meet_when_the_vectors_span_the_rows():
    X, y = noisy(300, 2)
    assert 0 <= fitted(X, y, 20, Kernel("poly", 1.0, 2, 1.0), squared=True).metrics["duality_gap"] < 2e-3


def test_a_squared_regression_predicts_the_mean_even_at_a_rough_tol():
    draw = np.random.default_rng(0)
    X, weights = draw.normal(size=(12_000, 3)), draw.gamma(2, size=12_000)
    y = np.exp(X[:, 0] + draw.normal(size=len(X)))
    fit = fitted(X, y, 20, C=0.01, epsilon=0.0, weights=weights, squared=True, tol=0.1)
    assert weights @ fit.machine.decide(X)[:, 0] == pytest.approx(weights @ y, rel=1e-4)


def test_a_small_tol_is_met():
    X, y = noisy(400)
    require_true_bounds(fitted(X, y, 20, tol=1e-6), 0, X, y, tol=1e-6)


@pytest.mark.parametrize(
    ("max_rows", "small_rows", "by_newton"),
    [(128, 2048, True), (1000, 0, True), (1000, 2048, False)],
    ids=["across the partitions", "gathered", "small"],
)
def test_class_pairs_share_the_vectors(monkeypatch, max_rows, small_rows, by_newton):
    monkeypatch.setattr(outputs, "MOST_PAIR_ROWS", small_rows)
    X, y = noisy(600, classes=4)
    fit = fitted(X, y, 25, max_rows=max_rows)
    assert ((fit.solved.steps > 0) == by_newton).all()
    assert len(fit.machine.vectors) == 25
    for output, pair in enumerate(combinations(range(4), 2)):
        require_true_bounds(fit, output, X[np.isin(y, pair)], y[np.isin(y, pair)])


@pytest.mark.parametrize(("C", "squared"), [(0.01, False), (1000.0, False), (10.0, True)])
def test_small_pairs_with_weights_need_no_newton_step(C, squared):
    (X, y), weights = noisy(300, classes=4), np.random.default_rng(0).gamma(2, size=300)
    fit = fitted(X, y, 25, C=C, weights=weights, squared=squared)
    assert fit.metrics["newton_steps"] == 0
    for output, pair in enumerate(combinations(range(4), 2)):
        own = np.isin(y, pair)
        require_true_bounds(fit, output, X[own], y[own], C, weights=weights[own], squared=squared)


def test_small_pairs_are_solved_on_the_driver_when_the_basis_is_too_large_to_share(monkeypatch):
    X, y = noisy(300, classes=4)
    shared = fitted(X, y, 25)
    monkeypatch.setattr(outputs, "MOST_SHARED_VECTORS", 0)
    here = fitted(csr_array(X), y, 25, threads=3)
    assert here.metrics["newton_steps"] == 0
    assert here.solved.primal == pytest.approx(shared.solved.primal, rel=1e-3)


def test_newtons_method_takes_a_small_pair_that_smo_leaves_unfinished(monkeypatch):
    monkeypatch.setattr("svm_core.budget.small_pairs.solve_many", lambda *job: many.solve_many(*job[:3], 2, 1))
    X, y = noisy(300, classes=3)
    fit = fitted(X, y, 15, threads=3)
    assert (fit.solved.steps > 0).all()
    require_true_bounds(fit, 0, X[y < 2], y[y < 2])


def test_a_fold_that_lacks_a_class_never_predicts_it():
    X, y = noisy(300, classes=3)
    rows, settings = InMemory.of(X, y, 1.0 * (y != 1), 1), BudgetSettings(SvmSettings(RBF), 15, may_be_exact=False)
    fit = training.fit(rows, settings, Weighting(np.ones(3), held_out=0), Monitor())
    assert fit.outcome is Outcome.CONVERGED
    values = fit.machine.decide(X)
    assert values[:, 0].max() < 0 < values[:, 2].min()


def test_a_sampled_bound_is_below_the_one_from_all_rows_and_near_it(monkeypatch):
    X, y = noisy(4000, noise=1.5)
    whole = fitted(X, y, 150, Kernel("rbf", 0.1)).metrics
    monkeypatch.setattr(bound, "FIRST_ROWS", 300)
    monkeypatch.setattr(bound, "SMALL_WORK", 0)
    sampled = fitted(X, y, 150, Kernel("rbf", 0.1)).metrics
    assert sampled["primal_objective"] == whole["primal_objective"]
    assert whole["duality_gap"] < sampled["duality_gap"] < 3 * whole["duality_gap"] < 0.06


def test_an_exact_model_that_keeps_to_the_budget_is_the_answer():
    X, y = noisy(600, noise=0.1)
    count = len(svm.SVC(gamma=0.3).fit(X, y).support_)
    roomy, tight = fitted(X, y, count + 10), fitted(X, y, count - 10)
    assert roomy.converged
    assert roomy.metrics["kkt_gap"] <= 1e-3
    assert isinstance(tight, BudgetFit)
    assert tight.metrics["n_vectors"] == count - 10
    assert tight.metrics["primal_objective"] < 1.01 * roomy.metrics["primal_objective"]


@pytest.mark.parametrize(
    ("X", "kernel", "most"),
    [
        (np.zeros((300, 2)), RBF, 1),
        (np.zeros((300, 2)), Kernel("poly"), 1),
        (np.arange(300.0)[:, None] % 3, RBF, 3),
        (noisy(300, 2)[0], Kernel("poly", 1.0, 2, 1.0), 6),
    ],
)
def test_vectors_that_add_nothing_are_dropped(X, kernel, most):
    fit = fitted(X, np.arange(300) // 7 % 2, 20, kernel)
    assert (fit.outcome, fit.metrics["n_vectors"]) == (Outcome.CONVERGED, most)
    assert fit.metrics["duality_gap"] < 2e-3  # they span all the rows


def test_a_tiny_cost_with_a_rare_class_takes_few_steps():
    fit = fitted(noisy(60, 30)[0], (np.arange(60) < 2).astype(int), 1, Kernel("rbf", 1e-4), C=1e-4)
    assert fit.outcome is Outcome.CONVERGED
    assert fit.metrics["newton_steps"] < 50


def test_too_few_steps_are_a_failure():
    fit = fitted(*noisy(600), 20, max_steps=1)
    assert fit.outcome is Outcome.OUT_OF_BUDGET
    assert "max_iter" in fit.failure(1e-3)


def test_threads_change_no_bit():
    one, three = (fitted(*noisy(2000, noise=1), 270, threads=threads).solved for threads in (1, 3))
    np.testing.assert_equal(tuple(one), tuple(three))


class Keeper(Monitor):
    def __init__(self, states=(), stop=None):
        self.before, self.states, self.stop, self.events = dict(states), {}, stop, []

    def report(self, event):
        self.events.append(event)
        if (event.scope, event.stage, event.step) == self.stop:
            raise KeyboardInterrupt

    def offer(self, name, state):
        self.states[name] = state

    def saved(self, name):
        return self.before[name]() if name in self.before else None


@pytest.mark.parametrize(("classes", "scope", "form"), [(2, "", np.asarray), (3, "pair1", csr_array)])
def test_a_stopped_fit_goes_on_where_it_was(classes, scope, form):
    X, y = noisy(900, classes=classes)
    first = Keeper(stop=(scope, "budget", 3))
    with pytest.raises(KeyboardInterrupt):
        fitted(form(X), y, 20, monitor=first)
    second = Keeper(first.states)
    resumed, whole = fitted(form(X), y, 20, monitor=second), fitted(form(X), y, 20)
    assert (second.events[0].scope, second.events[0].stage, second.events[0].step) == first.stop
    assert resumed.solved.primal == pytest.approx(whole.solved.primal, rel=1e-3)


def test_a_partition_that_loses_its_cache_rebuilds_it(monkeypatch):
    X, y = noisy(600)
    whole, slope = fitted(X, y, 20), passes.slope

    def forgetful(partition, *arguments):
        if partition.index == 1:
            partition.cache.clear()
        return slope(partition, *arguments)

    monkeypatch.setattr(passes, "slope", forgetful)
    assert fitted(X, y, 20).solved.primal == pytest.approx(whole.solved.primal, rel=1e-6)
