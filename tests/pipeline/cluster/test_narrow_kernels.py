"""Narrow kernels on worker processes, with enough rows for regions to be chosen."""

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from sklearn import svm

import pipeline
from svm_core import SVC
from svm_core.methods.cascade import cascade
from tests.samples import frame_of, islands, write

GAMMA = 150.0


@pytest.mark.parametrize(
    ("name", "rows", "classes", "parameters"),
    [
        pytest.param("SVC", 9000, 2, {"C": 4}, marks=pytest.mark.slow),
        pytest.param("SVC", 13_500, 3, {}, marks=pytest.mark.long),
        pytest.param("SVR", 9000, 2, {}, marks=pytest.mark.long),
        pytest.param("OneClassSVM", 9000, 2, {"nu": 0.2}, marks=pytest.mark.long),
    ],
)
def test_two_workers_give_the_model_of_one_thread_and_of_libsvm(cluster, monkeypatch, name, rows, classes, parameters):
    starts, solve = [], cascade.solve_region_leaves
    monkeypatch.setattr(cascade, "solve_region_leaves", lambda *given: starts.append(1) or solve(*given))
    (X, y), weights = islands(rows, classes=classes), np.random.default_rng(0).integers(1, 4, rows) / 2
    y = y + X[:, 0] if name == "SVR" else y
    shape = {"decision_function_shape": "ovo"} if name == "SVC" else {}
    decide = "predict" if name == "SVR" else "decision_function"

    def fit(**others):
        model = getattr(pipeline, f"Cascade{name}")(gamma=GAMMA, max_rows=2000, **parameters, **shape, **others)
        model.fit(da.from_array(X, (1000, -1)), da.from_array(y, 1000), sample_weight=da.from_array(weights, 1000))
        assert model.converged_
        return getattr(model, decide)(X)

    with Client(cluster):
        found = fit()
    assert starts
    np.testing.assert_array_equal(found, fit(n_jobs=1))
    theirs = getattr(svm, name)(gamma=GAMMA, tol=1e-5, **parameters, **shape).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(found[:2000], getattr(theirs, decide)(X[:2000]), atol=0.01)


@pytest.mark.long
@pytest.mark.parametrize("victim", ["job", "worker"])
def test_a_kill_in_mid_fit_changes_no_optimum(processes, train, name, tmp_path, victim):
    X, y = islands(30_000, groups=8)
    path = write(frame_of(X, y), tmp_path / "islands.parquet")
    settings = ("data.holdout=0", "preprocess.scale=none", f"model.gamma={GAMMA}", "model.C=4", "cascade.max_rows=512")
    settings += ("model.kernel=rbf", f"checkpoint.location={tmp_path}/saved")
    names = (f"mlflow.experiment={name}", f"mlflow.model_name={name}")
    job = processes.job("train", f"data.train={path}", *names, *settings, "cluster.workers=2")
    job.wait_for_log("feedback round")
    if victim == "worker":
        max(job.family()[1:], key=lambda process: process.memory_info().rss).kill()
        result = job.finish()
    else:
        job.kill()
        result = train(path, *settings).result
        assert result["resumed"]
    optimum = SVC(gamma=GAMMA, C=4).fit(X, y).dual_objective_
    assert result["metrics"]["dual_objective"] == pytest.approx(optimum, rel=1e-5)
