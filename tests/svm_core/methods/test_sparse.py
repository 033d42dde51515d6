"""The linear SVM on wide, sparse rows, and each class against the rest, beside LIBSVM and a QP solver."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.preprocessing import normalize

from pipeline import CascadeSVC
from svm_core import multiclass
from svm_core.methods import in_memory
from svm_core.methods.sparse import whole
from svm_core.methods.sparse.proximal import ProximalStep
from svm_core.monitor import Monitor
from svm_core.partitions.interface import InMemory
from svm_core.partitions.partition import Weighting
from svm_core.partitions.stores import DiskStore
from svm_core.problems.classification import CClassification
from svm_core.problems.regression import EpsilonRegression
from svm_core.solver.outcome import Outcome
from svm_core.stored.kernel import Kernel
from svm_core.stored.matrices import is_sparse, to_dense
from svm_core.svm import SvmSettings
from svm_core.training import fit, train
from tests import reference

LINEAR = SvmSettings(Kernel("linear"))
# The rows of a partition and of a node, for coordinate descent alone, in a node, and proximal steps.
WAYS = {"whole": (10**6, None), "node": (150, 560), "proximal": (150, 40)}
each_way = pytest.mark.parametrize("way", WAYS)


def documents(rows=600, classes=2, width=3000, seed=0):
    """Words by Zipf's law, some of which tell the class, in rows of norm 1."""
    draw = np.random.default_rng(seed)
    y, words = draw.integers(classes, size=rows), (width ** draw.random((rows, 12))).astype(np.int32)
    words[:, :3] = words[:, :3] % 40 * classes + np.where(draw.random((rows, 3)) < 0.6, y[:, None], 0)
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(rows + 1, dtype=np.int32) * 12), (rows, width))
    X.sum_duplicates()
    return normalize(X), y


@pytest.fixture(autouse=True)
def no_other_method(monkeypatch):
    """SMO would take over from a failure, and hide it."""
    for module in (in_memory, multiclass):
        monkeypatch.setattr(module, "worth_another_method", lambda *_: False)


def fitted(X, y, way, settings=LINEAR, weights=None, weighting=None, monitor=None, targets=None, threads=1):
    rows, max_rows = WAYS[way]
    partitions = InMemory.of(X, y, weights, threads, rows, targets)
    weighting = weighting or Weighting(np.ones(y.max() + 1))
    return fit(partitions, replace(settings, max_rows=max_rows), weighting, monitor or Monitor())


def require_certificate(found, X, y, bounds, way, tol):
    """From the stored weights and the listed coefficients alone."""
    listed, beta, signs = found.solutions.support.listed, np.zeros(len(y)), 2.0 * y - 1
    beta[(listed.keys >> 32) * WAYS[way][0] + listed.positions] = listed.beta
    w, alpha = to_dense(found.machine.weights)[0], beta * signs
    np.testing.assert_allclose(w, X.T @ beta, atol=1e-9)
    assert ((alpha >= 0) & (alpha <= bounds)).all()
    assert abs(beta.sum()) <= 1e-12 * alpha.sum()
    gradient, inside, positive = signs - X @ w, alpha < bounds, alpha > 0
    gap = gradient[np.where(y, inside, positive)].max() - gradient[np.where(y, positive, inside)].min()
    assert found.converged
    assert max(gap, 0) == pytest.approx(found.metrics["kkt_gap"], abs=1e-8)
    assert gap <= tol


@each_way
@pytest.mark.parametrize("C", [1e-4, 1, 100])
def test_it_reaches_libsvms_optimum_with_weights(way, C):
    (X, y), weights = documents(), np.random.default_rng(0).integers(0, 4, 600) / 2
    settings, weighting = replace(LINEAR, problem=CClassification(C=C), tol=1e-5), Weighting(np.array([1.0, 2.0]))
    found, kept = fitted(X, y, way, settings, weights, weighting), weights > 0
    require_certificate(found, X, y, C * (weights * (1 + y)), way, 1e-5)
    libsvm = svm.SVC(kernel="linear", C=C, tol=1e-6, class_weight={1: 2}).fit(X[kept], y[kept], weights[kept])
    np.testing.assert_allclose(found.machine.decide(X)[:, 0], libsvm.decision_function(X), atol=2e-4)


@each_way
def test_dense_columns_empty_rows_and_copies_with_other_labels(way):
    X, y = documents(500)
    X = sparse.hstack([X, np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, 30]], format="csr")
    X = sparse.vstack([X, X[:50], sparse.csr_array((50, X.shape[1]))], format="csr")
    y = np.concatenate([y, 1 - y[:50], y[:50]])
    require_certificate(fitted(X, y, way), X, y, 1.0, way, 1e-3)


@each_way
def test_regression_lies_at_the_qp_solvers_optimum(way):
    X, y = documents(150)
    targets = y + np.random.default_rng(0).normal(size=150) / 4 + 5
    settings = replace(LINEAR, problem=EpsilonRegression(epsilon=0.1), tol=1e-5)
    found = fitted(X, 0 * y, way, settings, targets=targets)
    low, high = reference.Dual.of("svr", targets, np.ones(150)).optimum(to_dense(X @ X.T))
    assert found.converged
    assert low * (1 - 1e-6) <= found.metrics["dual_objective"] <= high <= found.metrics["primal_objective"]


@each_way
def test_a_fold_leaves_out_its_rows_and_may_lack_a_class(way):
    (X, y), fold = documents(), Weighting(np.ones(2), held_out=1)
    weights = np.concatenate(InMemory.of(X, y, None, 1, WAYS[way][0]).map(fold.of))
    require_certificate(fitted(X, y, way, weighting=fold), X, y, weights, way, 1e-3)
    one_sided = fitted(X, y, way, weighting=replace(fold, classes=np.array([1.0, 0.0])))
    assert one_sided.converged
    assert (one_sided.machine.decide(X) == -1).all()


@each_way
def test_a_fit_out_of_steps_says_so_and_still_bounds_the_optimum(way):
    X, y = documents()
    stopped, optimum = fitted(X, y, way, replace(LINEAR, max_steps=3)), fitted(X, y, "whole").metrics["dual_objective"]
    assert stopped.outcome is Outcome.OUT_OF_BUDGET
    assert stopped.metrics["dual_objective"] < optimum < stopped.metrics["primal_objective"]


def test_a_fit_out_of_time_says_so():
    assert fitted(*documents(), "whole", replace(LINEAR, max_seconds=0)).outcome is Outcome.OUT_OF_TIME


def test_smo_takes_over_where_the_method_gives_up(monkeypatch):
    monkeypatch.setattr(in_memory, "worth_another_method", whole.worth_another_method)
    monkeypatch.setattr(whole, "MOST_PASSES", 2)
    assert fitted(*documents(), "whole").converged


class Interrupted(Monitor):
    def __init__(self, states=()):
        self.states, self.offers, self.events = dict(states), [], []

    def report(self, event):
        self.events.append(event)

    def offer(self, name, state):
        self.offers.append((name, state))

    def saved(self, name):
        return self.states[name]() if name in self.states else None


@pytest.mark.parametrize("way", ["node", "proximal"])
def test_a_resumed_fit_changes_no_bit(way):
    (X, y), first = documents(), Interrupted()
    expected = fitted(X, y, way, monitor=first)
    second = Interrupted([[offer for offer in first.offers if offer[0] == "sparse"][-2]])
    found = fitted(X, y, way, monitor=second, threads=2)
    assert second.events == first.events[-2:]
    np.testing.assert_array_equal(to_dense(found.machine.weights), to_dense(expected.machine.weights))


def test_a_partition_that_loses_its_cache_changes_no_bit():
    class Forgetful(InMemory):
        calls = 0

        def total(self, function, *shared):
            self.calls += 1
            if self.calls % 7 == 0:
                self.partitions[self.calls % len(self)].cache.clear()
            return super().total(function, *shared)

    X, y = documents()
    found = fit(Forgetful.of(X, y, None, 1, 150), replace(LINEAR, max_rows=40), Weighting(np.ones(2)), Monitor())
    np.testing.assert_array_equal(to_dense(found.machine.weights), to_dense(fitted(X, y, "proximal").machine.weights))


def test_partitions_on_disk_change_no_bit(tmp_path):
    X, y = documents(300)
    held, settings, weighting = InMemory.of(X, y, None, 1, 150), replace(LINEAR, max_rows=40), Weighting(np.ones(2))
    spilled = InMemory([replace(each, cache=DiskStore(str(tmp_path))) for each in held.partitions])
    found, expected = (fit(each, settings, weighting, Monitor()).machine.weights for each in (spilled, held))
    np.testing.assert_array_equal(to_dense(found), to_dense(expected))


def test_two_workers_give_one_threads_model(cluster, monkeypatch):
    steps, take = [], ProximalStep.take
    monkeypatch.setattr(ProximalStep, "take", lambda step: steps.append(step) or take(step))
    X, y = documents(400)
    arrays = da.from_array(X, (100, -1), asarray=False), da.from_array(y, 100)
    model = CascadeSVC(kernel="linear", partitions=4, max_rows=150, tol=0.01)
    on_one_thread = clone(model).set_params(n_jobs=1).fit(*arrays)
    with Client(cluster):
        model.fit(*arrays)
    assert steps
    np.testing.assert_array_equal(to_dense(model.dual_coef_), to_dense(on_one_thread.dual_coef_))
    libsvm = svm.SVC(kernel="linear").fit(X, y)
    np.testing.assert_allclose(model.decision_function(X), libsvm.decision_function(X), atol=0.03)


@pytest.mark.parametrize(("way", "rows"), [("whole", 300), ("node", 300), ("node", 600)])
@pytest.mark.parametrize("width", [130, 3000])
def test_each_class_against_the_rest_is_libsvms_own_problem(way, width, rows):
    (X, y), weights = documents(rows, 3, width), np.array([1.0, 2.0, 0.5])
    found = fitted(X, y, way, replace(LINEAR, against_rest=True, tol=1e-5), weighting=Weighting(weights))
    assert found.converged
    assert not found.pairwise
    for code, decisions in enumerate(found.machine.decide(X).T):
        libsvm = svm.SVC(kernel="linear", tol=1e-6).fit(X, y == code, weights[y])
        np.testing.assert_allclose(decisions, libsvm.decision_function(X), atol=2e-4)


def test_probabilities_against_the_rest():
    X, y = documents(900, 4)
    partitions, settings = InMemory.of(X[:600], y[:600], None, 1), replace(LINEAR, against_rest=True)
    scores = train(partitions, settings, Weighting(np.ones(4)), True, Monitor()).classifier.score(X[600:])
    assert scores.probabilities.max(axis=1).mean() == pytest.approx(np.mean(scores.codes == y[600:]), abs=0.1)


def test_pairs_of_very_wide_rows_stay_sparse():
    X, y = documents(400, 40, 5_000_000)  # dense weights would take 31 GB
    found = fitted(X, y, "whole")
    assert found.converged
    assert is_sparse(found.machine.weights)
    assert found.machine.weights.shape[0] == 780
