"""A binned fit, against a general QP solver on the kernel of its own grids."""

import numpy as np
import pytest
from scipy.sparse import csr_array, random_array

from svm_core import training
from svm_core.binned import drawing, groups
from svm_core.binned.fitting import BinnedSettings
from svm_core.errors import CannotBinError, UnsolvableError
from svm_core.forecast import Patience, forecast
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.problems.kinds import classification, regression
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.svm import SvmSettings
from tests import reference
from tests.samples import curved, noisy

SQUARED_HINGE = classification(0.25, squared=True)


def settings(problem=SQUARED_HINGE, grids=100, gamma=0.4, **limits):
    return BinnedSettings(SvmSettings(Kernel("laplacian", gamma), problem, **limits), grids)


def fitted(X, y, chosen, weights=None, classes=None, threads=1, block=100, monitor=None):
    codes, targets = (y, None) if y.dtype.kind == "i" else (np.zeros(len(y), int), y)
    weighting = Weighting(np.ones(codes.max() + 1) if classes is None else classes)
    partitions = InMemory.of(X, codes, weights, threads, block, targets)
    return training.fit(partitions, chosen, weighting, monitor or Monitor())


def share_of_grids(machine, X):
    cells = machine.grids.cells(X)
    return np.mean(cells[:, None] == cells, axis=2)


def optimum(K, y, intercept, costs, squared, epsilon=None):
    """The oracle's, for a fixed intercept. Without `epsilon`, y is -1 or 1."""
    if epsilon is None:
        rows, signs, linear = np.arange(len(y)), y, y - intercept
    else:
        rows, signs = np.tile(np.arange(len(y)), 2), np.repeat([1.0, -1.0], len(y))
        linear = y[rows] - intercept - epsilon * signs
    K = K[np.ix_(rows, rows)] + squared * np.diag(0.5 / costs[rows])
    bounds = signs * costs[rows] * (100 if squared else 1)  # no slack comes near 50
    return reference.Dual(np.arange(len(rows)), linear, bounds, np.zeros((1, len(rows))), [0]).optimum(K)[0]


def primal(machine, X, y, costs, squared, epsilon=None, output=0):
    g = machine.decide_with_numpy(X)[:, output]
    slack = np.maximum(0, 1 - y * g if epsilon is None else np.abs(y - g) - epsilon)
    squared_norm = len(machine.grids) * np.sum(machine.weights[:, output].astype(float) ** 2)
    return squared_norm / 2 + costs @ slack ** (1 + squared)


@pytest.fixture
def small_groups(monkeypatch):
    monkeypatch.setattr(groups, "GROUP_ROWS", 64)


@pytest.mark.parametrize("in_groups", [False, True])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("epsilon", [None, 0.0, 0.2])
def test_each_loss_reaches_the_oracles_optimum_with_weights(request, epsilon, squared, in_groups):
    if in_groups:
        request.getfixturevalue("small_groups")
    X, y = noisy(150) if epsilon is None else curved(150)
    weights, classes = np.random.default_rng(1).uniform(0.2, 2, 150), np.array([0.5, 1.5]) if epsilon is None else None
    weights[::9] = 0
    problem = classification(0.2, squared=squared) if epsilon is None else regression(0.2, epsilon, squared=squared)
    found = fitted(X, y, settings(problem, tol=1e-5), weights, classes)

    costs, kept = 0.2 * weights * (1 if classes is None else classes[y]), weights > 0
    X, y, costs = X[kept], (2.0 * y - 1 if epsilon is None else y)[kept], costs[kept]
    best = optimum(share_of_grids(found.machine, X), y, found.machine.intercepts[0], costs, squared, epsilon)
    assert found.converged
    assert found.metrics["primal_objective"] == pytest.approx(
        primal(found.machine, X, y, costs, squared, epsilon), rel=1e-11
    )
    assert found.metrics["dual_objective"] <= best * (1 + 1e-8)
    assert best * (1 - 1e-8) <= found.metrics["primal_objective"] <= best * (1 + 1.01e-5)


@pytest.mark.parametrize("classes", [3, 11])
def test_each_of_many_classes_is_optimal_against_the_rest(classes):
    X, y = noisy(120, classes=classes)
    found, costs = fitted(X, y, settings(tol=1e-6)), np.full(120, 0.25)
    machine, K = found.machine, share_of_grids(found.machine, X)
    assert not found.pairwise
    for code in range(classes):
        signs = np.where(y == code, 1.0, -1.0)
        best = optimum(K, signs, machine.intercepts[code], costs, True)
        assert primal(machine, X, signs, costs, True, output=code) == pytest.approx(best, rel=1.1e-6)
        assert found.certificate.dual[code] == pytest.approx(best, rel=1.1e-6)


def test_a_regressions_residuals_add_up_to_zero():
    (X, y), weights = curved(2000), np.random.default_rng(0).uniform(0.5, 2, 2000)
    found = fitted(X, y + 1e6, settings(regression(0.25, 0.0, squared=True)), weights)
    assert abs(np.average(y + 1e6 - found.machine.decide(X)[:, 0], weights=weights)) < 1e-8


def test_the_kernel_tends_to_the_laplacian():
    X, y = noisy(50, features=3)
    X[:, 2] = X[:, 2] > 0
    exact = reference.kernel(X, X, "laplacian", 0.4)
    for grids in (64, 512, 4096):
        error = share_of_grids(fitted(X, y, settings(grids=grids)).machine, X) - exact
        assert np.sqrt(np.mean(error**2)) < 0.6 / np.sqrt(grids)  # a share's standard error is at most 0.5 of that


def test_a_shallow_grid_has_a_cell_for_each_box():
    X, y = noisy(300, features=2)
    grids = fitted(X, y, settings(gamma=0.1)).machine.grids
    cells, above = grids.cells(X), X.astype(np.float32)[:, grids.features] > grids.cuts
    for grid in np.flatnonzero(np.diff(grids.starts) <= 4):
        boxes = above[:, grids.starts[grid] : grids.starts[grid + 1]] @ 2 ** np.arange(np.diff(grids.starts)[grid])
        assert ((boxes[:, None] == boxes) == (cells[:, None, grid] == cells[:, grid])).all()


def test_outliers_add_few_cuts():
    X, y = noisy(3000)
    usual = len(fitted(X, y, settings()).machine.grids.cuts)
    X[0, 0], X[1, 1] = 1e300, -1e9
    found = fitted(X, y, settings())
    assert found.converged
    assert len(found.machine.grids.cuts) < usual + 2 * 100 * drawing.REACH


def test_cells_keep_to_their_limit_and_to_what_the_rows_can_fill():
    X, y = noisy(3000)
    assert fitted(X, y, settings(grids=300, gamma=2)).machine.weights.nbytes < 5e6
    assert fitted(X[:20], y[:20], settings(gamma=2)).metrics["n_cells"] <= 100 * 8 * 20


def test_batches_shrink_where_the_grids_are_far_from_the_laplacian_kernel(monkeypatch):
    def misleading(*arguments):
        return drawing.draw(*arguments)._replace(gamma=1e3)

    X, y = noisy(600)
    chosen = settings(classification(2, squared=True), gamma=0.1)
    usual = fitted(X, y, chosen)
    monkeypatch.setattr("svm_core.binned.fitting.draw", misleading)
    found = fitted(X, y, chosen)
    assert found.converged
    assert found.metrics["primal_objective"] == pytest.approx(usual.metrics["primal_objective"], rel=1e-3)


@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("rows", [1, 70, 4700])
def test_compiled_predictions_are_numpys(classes, rows):
    machine = fitted(*noisy(300, classes=classes), settings(grids=21, gamma=1)).machine
    X = 3 * noisy(rows, seed=1)[0]
    X[0, machine.grids.features[0]] = machine.grids.cuts[0]
    X[-1, -1] = 1e300
    for given in (X, np.asfortranarray(X), csr_array(X)):
        np.testing.assert_allclose(machine.decide(given, threads=2), machine.decide_with_numpy(X), atol=1e-12)


def test_narrow_sparse_rows_give_the_dense_model():
    X, y = noisy(200)
    X[X < 0] = 0
    dense, sparse = (fitted(each, y, settings()).machine for each in (X, csr_array(X)))
    np.testing.assert_array_equal(sparse.weights, dense.weights)


def test_constant_features_and_targets_give_the_mean():
    found = fitted(np.ones((30, 2)), np.full(30, 7.0), settings(regression(1, 0.0, squared=True)))
    assert found.converged
    np.testing.assert_allclose(found.machine.decide(np.zeros((1, 2))), 7)


@pytest.mark.parametrize("C", [0.25, 1.0])
def test_threads_change_no_bit(small_groups, C):
    X, y = noisy(400, classes=3)
    one, three = (fitted(X, y, settings(classification(C, squared=True)), threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one.machine.weights, three.machine.weights)
    assert one.metrics == three.metrics


def test_partitions_that_each_hold_one_class_do_not_stall_it(monkeypatch):
    X, y = noisy(4000)
    X, y = X[np.argsort(y)], np.sort(y)
    together = fitted(X, y, settings(), block=2000)
    monkeypatch.setattr(groups, "GROUP_ROWS", 1000)
    apart = fitted(X, y, settings(), block=2000)
    assert apart.converged
    assert apart.metrics["epochs"] <= 3 * together.metrics["epochs"]
    assert apart.metrics["primal_objective"] == pytest.approx(together.metrics["primal_objective"], rel=1e-3)


class Killed(Monitor):
    def __init__(self, epoch=None, states=None):
        self.epoch, self.states, self.steps = epoch, states or {}, []

    def report(self, event):
        self.steps.append(event.step)
        if event.step == self.epoch:
            raise KeyboardInterrupt

    def offer(self, name, state):
        if self.epoch is None or len(self.steps) < self.epoch - 1:  # the last state is read after a further epoch
            self.states[name] = state

    def saved(self, name):
        return self.states[name]() if name in self.states else None


def test_a_killed_fit_resumes_to_the_same_model(small_groups):
    X, y = noisy(300)
    with pytest.raises(KeyboardInterrupt):
        fitted(X, y, settings(tol=1e-6), monitor=(killed := Killed(4)))
    resumed = fitted(X, y, settings(tol=1e-6), monitor=(again := Killed(states=killed.states)))
    assert again.steps[0] == 3
    np.testing.assert_array_equal(resumed.machine.weights, fitted(X, y, settings(tol=1e-6)).machine.weights)


@pytest.mark.parametrize(
    ("limits", "outcome", "advice"),
    [
        ({"max_steps": 2}, Outcome.OUT_OF_BUDGET, "used up its epochs"),
        ({"max_seconds": 0}, Outcome.OUT_OF_TIME, "out of time"),
        ({"tol": 1e-14}, Outcome.STALLED, "float32 rounding"),
    ],
)
def test_a_fit_that_stops_early_says_why_and_has_a_true_certificate(limits, outcome, advice):
    X, y = noisy(100)
    found = fitted(X, y, settings(classification(1), **limits))
    assert found.outcome is outcome
    assert advice in found.failure(1e-3)
    assert found.certificate.primal[0] == pytest.approx(primal(found.machine, X, 2 * y - 1, np.ones(100), False))


def test_a_fold_takes_fewer_epochs_and_learns_nothing_from_its_held_out_rows():
    (X, y), fold = curved(1000), Weighting(np.ones(1), held_out=0)
    chosen, codes = settings(regression(0.25, 0.0, squared=True)), np.zeros(1000, int)
    unseen = fold.unseen(InMemory.of(X, codes, None, 1).partitions[0])
    first, second = (
        training.fit(InMemory.of(X, codes, None, 1, targets=targets), chosen, fold, Monitor())
        for targets in (y, y + 100 * unseen)
    )
    np.testing.assert_array_equal(first.machine.decide(X), second.machine.decide(X))
    assert first.metrics["epochs"] < fitted(X, y, chosen).metrics["epochs"]


def rare_positives(rows=20_000, positives=8):
    """And their balanced class weights."""
    X = np.random.default_rng(0).normal(size=(rows, 4))
    y = (np.arange(rows) < positives).astype(int)
    return X + y[:, None], y, rows / (2 * np.bincount(y))


def test_a_few_heavy_rows_take_few_epochs():
    X, y, classes = rare_positives()
    assert fitted(X, y, settings(grids=64, max_steps=12), classes=classes).converged  # with one visit each it takes 35


def test_a_folds_gap_is_true_though_the_sample_misses_its_heavy_rows(monkeypatch):
    monkeypatch.setattr("svm_core.binned.survey.SAMPLE_ROWS", 64)
    X, y, classes = rare_positives()
    partitions, fold = InMemory.of(X, y, None, 1, len(y)), Weighting(classes, held_out=0)
    found = training.fit(partitions, settings(grids=64), fold, Monitor())
    true = primal(found.machine, X, 2 * y - 1, 0.25 * fold.of(partitions.partitions[0]), True)
    assert found.converged
    assert found.metrics["primal_objective"] == pytest.approx(true)
    assert true - found.metrics["dual_objective"] <= 0.02 * true


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_calibrated(classes):
    X, y = noisy(5000, classes=classes)
    partitions = InMemory.of(X[:2000], y[:2000], None, 1, 500)
    classifier, _ = training.train(partitions, settings(), Weighting(np.ones(classes)), True, Monitor())
    scores = classifier.score(X[2000:])
    accuracy = np.mean(scores.codes == y[2000:])
    assert accuracy > 0.7
    assert scores.probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize(
    ("chosen", "cause"),
    [
        (settings(gamma=1e4), "cuts, and the limit is 512"),
        (settings(grids=80_000), "Use at most 75,000 grids"),
        (settings(classification(np.inf)), "finite C"),
        (settings(classification(nu=0.5)), "C-classification"),
    ],
)
def test_what_cannot_be_binned_is_refused(chosen, cause):
    with pytest.raises(CannotBinError, match=cause):
        fitted(*noisy(50), chosen)


def test_too_many_coefficients_are_refused_by_the_forecast_and_by_the_fit(monkeypatch):
    X, y = noisy(60, classes=3)
    partitions, weighting = InMemory.of(X, y, None, 1), Weighting(np.ones(3))
    with pytest.raises(CannotBinError, match="makes 900,000,000, and the limit is 500,000,000"):
        forecast(partitions, settings(), weighting, np.full(3, 10**8), Patience(0.1, 1, 100))
    monkeypatch.setattr("svm_core.binned.fitting.MOST_COEFFICIENTS", 179)
    with pytest.raises(CannotBinError, match="makes 180"):
        fitted(X, y, settings())


def test_coefficients_that_no_checkpoint_holds_are_not_copied():
    class Forgetful(Monitor):
        def offer(self, name, state):
            addresses.append(state()["beta"].ctypes.data)

    addresses = []
    fitted(*noisy(100), settings(), monitor=Forgetful())
    assert len(addresses) > 1 == len(set(addresses))


def test_wide_sparse_rows_and_rows_without_weight_are_refused():
    X, y = noisy(50)
    with pytest.raises(CannotBinError, match="these have 2,000"):
        fitted(random_array((50, 2000), density=0.01, format="csr", rng=0), y, settings())
    with pytest.raises(UnsolvableError, match="no row is left"):
        fitted(X, y, settings(), np.zeros(50))
