import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import StandardScaler

from pipeline import CascadeOneClassSVM, CascadeSVC, CascadeSVR, MiniBatchPerceptron, gram, read_parquet
from svm_core import SVC, NotSeparableError
from svm_core.stored.kernel import KERNELS
from tests import reference
from tests.samples import curved, frame_of, noisy, public, spirals, write


def lazy(X, y, rows=500):
    return da.from_array(X, (rows, -1), asarray=False), da.from_array(y, rows)


@pytest.mark.parametrize(("partitions", "max_rows"), [(1, None), (3, None), (16, None), (1, 128), (16, 128), (80, 128)])
@pytest.mark.parametrize("order", ["shuffled", "sorted", "duplicated"])
def test_the_cascade_reaches_the_single_solvers_optimum(partitions, max_rows, order):
    """Each partition offers the root at least two rows, so 80 partitions offer more than it can hold."""
    X, y = noisy(1200)
    rows = {"shuffled": np.arange(1200), "sorted": np.argsort(y), "duplicated": np.arange(1200) % 400}[order]
    X, y = X[rows], y[rows]
    model = CascadeSVC(gamma=0.3, partitions=partitions, max_rows=max_rows).fit(*lazy(X, y, 100))
    proof = reference.audit(model, X, y)
    assert model.converged_
    assert len(model.support_) > 3 * 128
    assert proof.gap <= 1e-3
    assert proof.dual == pytest.approx(SVC(gamma=0.3).fit(X, y).dual_objective_, rel=1e-6)


@settings(max_examples=25)
@given(
    kernel=st.sampled_from(["rbf", "linear", "poly", "laplacian"]),
    rows=st.integers(4, 50),
    partitions=st.integers(1, 9),
    max_rows=st.integers(8, 40),
)
def test_small_cascades_reach_the_qp_solvers_optimum(kernel, rows, partitions, max_rows):
    (X, y), weights = noisy(rows, 3, seed=rows), np.random.default_rng(rows).uniform(0.1, 2, rows)
    model = CascadeSVC(kernel=kernel, gamma=0.5, degree=2, coef0=1, tol=1e-5, partitions=partitions, max_rows=max_rows)
    proof = reference.audit(model.fit(*lazy(X, y, 7), weights), X, y, weights)
    assert proof.gap <= 1e-5
    assert proof.dual == pytest.approx(
        reference.qp_optimum(reference.kernel(X, X, kernel, 0.5, 2, 1), 2.0 * y - 1, weights), rel=1e-6
    )


@pytest.mark.parametrize(
    "options", [{"max_rows": 300}, {}, {"kernel": "linear", "max_rows": 300}, {"kernel": "linear"}]
)
def test_many_classes_on_workers_equal_the_single_solver(cluster, options):
    X, y = noisy(900, classes=3)
    y = np.array(["a", "b", "c"], object)[y]
    with Client(cluster):
        model = CascadeSVC(tol=1e-6, partitions=4, **options).fit(*lazy(X, y, 200))
        found = model.decision_function(lazy(X, y)[0]).compute()
    single = SVC(tol=1e-6, kernel=model.kernel).fit(X, y)
    np.testing.assert_allclose(found, single.decision_function(X), atol=1e-4)
    np.testing.assert_array_equal(model.support_, single.support_)


def test_regression_and_one_class_on_workers_predict_lazily(cluster):
    X, y = curved(900)
    with Client(cluster):
        regression = CascadeSVR(max_rows=200).fit(*lazy(X, y, 200))
        frontier = CascadeOneClassSVM(nu=0.2, max_rows=100, tol=1e-6).fit(rows := lazy(X, y, 200)[0])
        assert regression.score(rows, y) == pytest.approx(svm.SVR().fit(X, y).score(X, y), abs=1e-4)
        scores, labels = da.compute(frontier.score_samples(rows), frontier.predict(rows))
    np.testing.assert_allclose(scores, svm.OneClassSVM(nu=0.2, tol=1e-6).fit(X).score_samples(X), atol=1e-4)
    np.testing.assert_array_equal(labels, frontier.predict(X))


def test_rows_in_the_driver_do_not_travel_in_a_graph(cluster, monkeypatch):
    (X, y), sizes = noisy(2000, 200), []
    with Client(cluster) as client:
        send = client.compute
        monkeypatch.setattr(
            client, "compute", lambda work, **how: sizes.append(len(pickle.dumps(work))) or send(work, **how)
        )
        held = CascadeSVC(max_rows=500).fit(*lazy(X, y))
        assert not sizes
        spread = CascadeSVC(max_rows=500).fit(*client.persist(list(lazy(X, y))))
    assert 0 < max(sizes) < X.nbytes / 10
    np.testing.assert_array_equal(held.dual_coef_, spread.dual_coef_)


def test_the_number_of_workers_changes_no_bit(cluster):
    arrays, model = lazy(*noisy(3000)), CascadeSVC(partitions=6, max_rows=700)
    on_threads = clone(model).set_params(n_jobs=1).fit(*arrays)
    with Client(cluster):
        np.testing.assert_array_equal(model.fit(*arrays).dual_coef_, on_threads.dual_coef_)


def test_the_hard_margin_by_cascade():
    X, y = spirals()
    assert CascadeSVC(C=np.inf, gamma=0.5, partitions=4, max_rows=64).fit(X, y).margin_ == pytest.approx(
        SVC(C=np.inf, gamma=0.5).fit(X, y).margin_, rel=1e-3
    )
    for kernel in ("linear", "poly"):
        with pytest.raises(NotSeparableError):
            CascadeSVC(C=np.inf, kernel=kernel, partitions=4).fit(*noisy(2000, 2))


def test_sparse_blocks():
    X = sparse.random_array((600, 2000), density=0.01, rng=0, format="csr")
    y = np.arange(600) % 2
    for kernel in ("rbf", "linear"):
        model = CascadeSVC(kernel=kernel, partitions=3).fit(*lazy(X, y, 250))
        assert reference.audit(model, X, y).gap <= 1e-3


def test_prediction_is_lazy_copes_with_an_empty_block_and_holds_the_model_once():
    X, y = noisy(300)
    model, blocks = CascadeSVC(probability=True).fit(X, y), da.from_array(X, ((100, 0, 150, 50), -1))
    predictions = model.predict(blocks)
    np.testing.assert_array_equal(predictions.compute(), model.predict(X))
    np.testing.assert_allclose(model.predict_proba(blocks).compute(), model.predict_proba(X))
    assert sum(str(key).startswith("CascadeSVC") for key in predictions.dask) == 1
    assert model.score(blocks, y) == model.score(X, y)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.array([[1.0], [np.inf]]), [0, 1], "infinity"),
        (np.ones((3, 2)), [1, 1, 1], "1 class"),
        (np.ones((3, 2)), [0, 1], "3 rows"),
        (np.ones((3, 2)), [0.5, 1, 2], "continuous"),
        (np.ones((0, 2)), [], "no rows"),
    ],
)
def test_bad_arrays_are_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        CascadeSVC().fit(X, y)


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_gram_matrix_is_lazy_chunked_and_right(kernel):
    X, Y = noisy(130)[0], noisy(70, seed=1)[0]
    K = gram(da.from_array(X, (50, 2)), Y, kernel=kernel, gamma=0.5, coef0=1, chunk_bytes=8 * 32 * 32)
    assert max(K.chunksize) <= 32
    np.testing.assert_allclose(K.compute(), reference.kernel(X, Y, kernel, 0.5, 3, 1), rtol=1e-11, atol=1e-12)


def test_a_corner_of_a_huge_gram_matrix_costs_only_that_corner():
    X = da.random.default_rng(0).normal(size=(200_000, 3), chunks=(50_000, 3))
    np.testing.assert_allclose(
        gram(X, sigma=2)[:5, -5:].compute(), reference.kernel(X[:5], X[-5:], gamma=0.25), atol=1e-14
    )


def test_parquet_as_aligned_arrays(tmp_path):
    X, y = noisy(9000)
    frame = frame_of(X, np.array(["no", "yes"])[y])
    for part, rows in ((2, slice(0, 7000)), (10, slice(7000, None))):
        write(frame[rows], tmp_path / f"part-{part}.parquet")
    features, labels = read_parquet(tmp_path, chunk_rows=2048)
    assert features.chunks[0] == labels.chunks[0]
    assert features.numblocks[0] > 2
    np.testing.assert_array_equal(features.compute(), X)
    np.testing.assert_array_equal(labels.compute(), frame["label"])
    assert read_parquet(tmp_path, None, exclude=["label", "x0"])[0].shape == (9000, 4)
    with pytest.raises(ValueError, match="'label'"):
        read_parquet(tmp_path, None)


@pytest.mark.parametrize("name", ["a9a", "cod_rna", "skin"])
def test_the_distributed_perceptron_matches_scikit_learns_averaged_one(name):
    (X, y), (test, truth) = public(name), public(name, "test")
    scaler = StandardScaler().fit(X)
    X, test = scaler.transform(X), scaler.transform(test)
    peer = SGDClassifier(
        loss="perceptron", penalty=None, learning_rate="constant", eta0=1, average=True, random_state=0
    )
    floor = peer.fit(X, y).score(test, truth) - 0.005
    for order in (np.arange(len(y)), np.argsort(y, kind="stable")):
        assert MiniBatchPerceptron().fit(*lazy(X[order], y[order], 4000)).score(test, truth) >= floor


@pytest.mark.parametrize("kind", [pd.DataFrame, pa.table])
def test_columns_in_another_order_are_refused(kind):
    X, y = noisy(60, 2)
    rows, turned = kind({"a": X[:, 0], "b": X[:, 1]}), kind({"b": X[:, 1], "a": X[:, 0]})
    with pytest.raises(ValueError, match="same order"):
        CascadeSVC().fit(rows, y).predict(turned)
    with pytest.raises(ValueError, match="same order"):
        gram(rows, turned)
