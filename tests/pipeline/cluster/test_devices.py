"""`cluster.device=cuda`, and `device` on the pipeline's estimators: on the machine's GPU, or else on the emulator."""

import json
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn import svm

import pipeline
from pipeline import AutoSVC, AutoSVR, CascadeSVC, load_model
from pipeline.cluster.connect import open_engine
from pipeline.cluster.devices import local_environment
from pipeline.cluster.partitioning import plan_layout
from pipeline.config.schema import Cluster, ModelSection
from pipeline.learners import learner_of
from svm_core.errors import NoDeviceError
from svm_core.kernels import cuda
from tests.gpu.support import EMULATOR, any_gpu, as_cupy, emulated_gpu, emulator, has_real_gpu
from tests.gpu.test_fits import spoiling
from tests.samples import ROOT, frame_of, noisy, write

CUDA = "cluster.device=cuda"
FEW_CANDIDATES = {"model.C": 1, "model.gamma": 0.3, "preprocess.scale": "standard", "tune.folds": 2}


@pytest.fixture
def launches():
    with any_gpu(least_work=0) as made:
        yield made


@pytest.fixture
def rows(tmp_path):
    return write(frame_of(*noisy(900)), tmp_path / "rows.parquet")


@pytest.fixture
def gpu_environment():
    """For other processes."""
    with any_gpu():  # which skips the test if there is none of either kind
        return {"PYTHONPATH": os.pathsep.join(map(str, [ROOT] if has_real_gpu() else [EMULATOR, ROOT]))}


@contextmanager
def workers(environment, count=2):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with pytest.MonkeyPatch.context() as patch:
        if not has_real_gpu():  # a spawned process takes its parent's import path
            patch.syspath_prepend(EMULATOR)
        with LocalCluster(n_workers=count, threads_per_worker=1, silence_logs=50, env=environment, **loopback) as local:
            yield local


def test_leaves_and_the_root_grow_for_a_gpu():
    def sizes(device, row_bytes=80, max_rows=None):
        layout = plan_layout(list, ["file"], [10**6], row_bytes, 2**34, None, 0, None, max_rows, device)
        return layout.count, layout.max_rows

    assert (sizes("cpu"), sizes("cuda")) == ((72, 62_500), (16, 65_536))
    assert sizes("cuda", row_bytes=80_000) == sizes("cpu", row_bytes=80_000)
    assert sizes("cuda", max_rows=5000) == sizes("cpu", max_rows=5000)


@pytest.mark.parametrize(
    ("model", "is_sparse", "words"),
    [
        ({"kernel": "rbf"}, False, None),
        ({"type": "one_class", "kernel": "laplacian"}, False, None),
        ({"kernel": "rbf"}, True, "these are sparse"),
        ({"kernel": "linear"}, False, "not the linear one"),
        ({"kernel": "laplacian", "grids": 64}, False, "set model.exact=true"),
        ({"kernel": "rbf", "max_vectors": 10}, False, "model.max_vectors"),
        ({"type": "logistic"}, False, "a linear model"),
    ],
)
def test_which_models_a_gpu_fits(model, is_sparse, words):
    learner = learner_of(model := ModelSection(**model))
    assert learner.device(model, is_sparse, "cuda") == ("cpu" if words else "cuda")
    assert not words or words in learner.gpu_obstacle(model, is_sparse)


def test_without_cupy_or_a_gpu_a_job_is_refused_before_it_starts(cli, rows, tmp_path, monkeypatch):
    job = (f"data.train={rows}", CUDA, f"mlflow.tracking_uri=sqlite:///{tmp_path}/mlflow.db")
    with as_cupy(None):
        for command, more in [("train", []), ("check", []), ("train", ["cluster.workers=2"])]:
            assert "pip install '.[gpu]'" in cli(command, *job, *more, code=2).error
        for estimator in (AutoSVC, AutoSVR, CascadeSVC):
            with pytest.raises(NoDeviceError, match="pip install"):
                estimator(device="cuda").fit(*noisy(30))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with emulated_gpu():
        assert "install NVIDIA's driver" in cli("train", *job, code=2).error
    assert "must be 'cpu' or 'cuda'" in cli("train", *job, "cluster.device=gpu", code=2).error
    assert not (tmp_path / "mlflow.db").exists()


def test_a_job_on_a_gpu_gives_an_ordinary_model(train, cli, launches, rows, tracking, tmp_path):
    outcome = train(rows, "model.kernel=rbf", "model.gamma=0.3", "preprocess.scale=none", "cascade.partitions=3", CUDA)
    assert {("product", "float32"), ("product", "float64")} <= set(launches)
    assert cuda.gpu().kept_bytes == 0
    assert tracking.get_run(outcome.result["run_id"]).data.params["resolved.device"] == "cuda"
    uri, output = outcome.result["model_uri"], tmp_path / "out.parquet"
    for command in (["predict", uri, rows, output], ["evaluate", uri, rows]):
        launches.clear()
        cli(*command, CUDA)
        assert launches
    with as_cupy(None):
        pd.testing.assert_frame_equal(load_model(uri).outputs(pd.read_parquet(rows)), pd.read_parquet(output))
        assert "CuPy" in cli("predict", uri, rows, tmp_path / "refused.parquet", CUDA, code=2).error
    assert not (tmp_path / "refused.parquet").exists()


@pytest.mark.slow
def test_the_log_says_when_a_model_cannot_use_the_gpu(train, cli, launches, rows):
    for settings, words in [(["model.kernel=laplacian", "model.grids=16"], "binned"), (["model.type=lda"], "linear")]:
        outcome = train(rows, *settings, CUDA)
        for log in (outcome.log, cli("evaluate", outcome.result["model_uri"], rows, CUDA).log):
            assert log.count(f"the GPU is not used for this model (cluster.device): a {words} model") == 1
    assert not launches


@pytest.mark.slow
def test_a_faulty_gpu_fails_the_job_and_registers_nothing(train, launches, rows, tracking, name):
    def wrongly(_, sums):
        sums *= 1.0001

    with spoiling(wrongly):
        outcome = train(rows, "model.kernel=rbf", CUDA, code=1)
    assert outcome.error.startswith("the GPU and the CPU disagree")
    assert not tracking.search_model_versions(f"name='{name}'")


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [[], ["model.type=svr"], ["model.type=one_class", "data.holdout=0"], ["model.C=2", "threshold.maximize=f1"]],
)
def test_other_jobs_reach_the_cpus_optimum(train, launches, rows, settings):
    on_cpu = train(rows, *settings)
    assert not launches
    on_gpu = train(rows, *settings, CUDA)
    assert launches
    assert on_gpu.result["status"] == "trained"
    assert on_gpu.metrics["dual_objective"] == pytest.approx(on_cpu.metrics["dual_objective"], rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AutoSVC, AutoSVR])
def test_an_automatic_estimator_moves_between_devices(kind, tmp_path):
    X, y = noisy(400)
    with any_gpu(least_work=0) as launches:
        model = kind(settings=FEW_CANDIDATES, device="cuda").fit(X, y)
        assert launches
        model.save(tmp_path / "model")
        model = pickle.loads(pickle.dumps(model))
        launches.clear()
        expected = model.outputs(X)
        assert launches
    assert "cuda" not in (tmp_path / "model" / "model.json").read_text()
    with as_cupy(None):
        with pytest.raises(NoDeviceError, match="set_params"):
            model.predict(X)
        pd.testing.assert_frame_equal(model.set_params(device="cpu").outputs(X), expected)


def test_a_dask_estimator_on_threads(launches):
    X, y = noisy(600)
    model = CascadeSVC(partitions=2, device="cuda").fit(da.from_array(X, (200, -1)), y)
    assert launches
    launches.clear()
    found = model.decision_function(da.from_array(X, (300, -1))).compute()
    assert len(launches) == 2
    np.testing.assert_allclose(found, svm.SVC(tol=1e-6).fit(X, y).decision_function(X), atol=5e-3)
    with pytest.warns(UserWarning, match="these are sparse"):
        CascadeSVC(device="cuda").fit(sparse.csr_array(X), y)


@pytest.mark.slow
def test_workers_with_gpus_and_a_driver_without(gpu_environment, train, cli, rows):
    def count_launches():
        from tests.gpu.support import any_gpu

        sys.held_gpu = any_gpu(least_work=0)
        sys.launches = sys.held_gpu.__enter__()

    def launched():
        found, sys.launches[:] = set(sys.launches), []
        return found

    def on_both(client, launch):
        return all(launch in each for each in client.run(launched).values())

    X, y = noisy(1200)
    with workers(gpu_environment) as local, as_cupy(None), Client(local) as client:
        client.run(count_launches)
        for name, method in [("SVC", "decision_function"), ("SVR", "predict"), ("OneClassSVM", "decision_function")]:
            model = getattr(pipeline, f"Cascade{name}")(partitions=4, max_rows=400, tol=1e-4, device="cuda")
            model.fit(da.from_array(X, (300, -1)), y)
            assert on_both(client, ("product", "float64"))
            expected = getattr(getattr(svm, name)(tol=1e-6).fit(X, y), method)(X)
            np.testing.assert_allclose(getattr(model, method)(da.from_array(X, (300, -1))), expected, atol=5e-3)
        client.run(launched)
        outcome = train(rows, "cascade.partitions=4", f"cluster.address={local.scheduler_address}", CUDA)
        assert "root is solved on its CPU. The cause: CuPy cannot be imported" in outcome.log
        assert on_both(client, ("matrix", "float32"))
        assert set(client.run(lambda: cuda.gpu().kept_bytes).values()) == {0}

        def lose_cupy():
            sys.modules["cupy"] = None
            cuda.find_gpu.cache_clear()

        client.run(lose_cupy, workers=[address := max(client.nthreads())])
        error = train(rows, "model.kernel=rbf", f"cluster.address={local.scheduler_address}", CUDA, code=2).error
        assert f"on worker {address}, CuPy cannot be imported" in error
    assert not cuda.in_cpu_fallback()


@pytest.mark.slow
def test_local_workers_take_the_gpus_in_turn(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.syspath_prepend(EMULATOR)
    with emulated_gpu(), open_engine(Cluster(workers=2, device="cuda")) as engine:
        assert engine.description.endswith("with 1 x emulated GPU 3, 1 x emulated GPU 5")
        assert sorted(engine.on_every_worker(lambda: os.environ["CUDA_VISIBLE_DEVICES"])) == ["3,5", "5,3"]
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "3,5"


def test_local_workers_are_told_of_every_gpu_where_none_is_named(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(emulator.cuda.runtime, "getDeviceCount", lambda: 3)
    with emulated_gpu():
        assert (local_environment("cuda"), local_environment("cpu")) == ({"CUDA_VISIBLE_DEVICES": "0,1,2"}, {})


@pytest.mark.slow
def test_a_failed_job_frees_the_workers_gpus_and_keeps_its_error(gpu_environment):
    def keep_rows():
        from svm_core.kernels.form import KernelForm
        from svm_core.stored.kernel import Kernel

        sys.rows = KernelForm(Kernel("rbf"), None, False).rows(np.ones((10, 3)))
        cuda.gpu().run(lambda: cuda.gpu().keep(sys.rows))
        return cuda.gpu().kept_bytes

    def fail_after(action):
        with open_engine(Cluster(device="cuda", timeout=3600), client):
            assert all(client.run(keep_rows).values())
            action()
            raise KeyError("the first error")

    with workers(gpu_environment, 1) as local, as_cupy(None), Client(local) as client:
        with pytest.raises(KeyError, match="the first error"):
            fail_after(list)
        assert list(client.run(lambda: cuda.gpu().kept_bytes).values()) == [0]
        with pytest.raises(KeyError, match="the first error"):
            fail_after(local.close)


def test_the_command_with_its_real_thresholds(gpu_environment, processes, tmp_path, name):
    data = write(frame_of(*(table := noisy(6000))), tmp_path / "rows.parquet")
    job = (f"data.train={data}", "data.holdout=0", "preprocess.scale=none", "model.gamma=0.3", CUDA)
    process = processes.job("train", *job, f"mlflow.model_name={name}", env=os.environ | gpu_environment)
    found, theirs = process.finish()["metrics"], svm.SVC(gamma=0.3, tol=1e-5).fit(*table)
    weights, vectors = theirs.dual_coef_[0], theirs.support_vectors_
    dual = np.abs(weights).sum() - weights @ (theirs.decision_function(vectors) - theirs.intercept_) / 2
    assert found["dual_objective"] == pytest.approx(dual, rel=1e-5)
    assert "without the GPU" in process.log


@pytest.mark.slow
def test_make_test_gpu_needs_nothing_of_the_pipeline():
    modules = [f"tests.gpu.{each.stem}" for each in (ROOT / "tests" / "gpu").glob("test_*.py")]
    absent = ["pytest", "platformdirs", "pandas", "psutil", "dask", "distributed", "pipeline"]
    script = f"import sys; sys.modules.update(dict.fromkeys({json.dumps(absent)})); import {', '.join(modules)}"
    subprocess.run([sys.executable, "-c", f"{script}, benchmarks.__main__, benchmarks.gpu"], cwd=ROOT, check=True)


@pytest.mark.slow
def test_make_test_gpu_fails_without_the_published_cases(gpu_environment, tmp_path):
    (tmp_path / "svmguide1").mkdir()
    command = [sys.executable, "-m", "tests.gpu", tmp_path]
    ended = subprocess.run(command, cwd=ROOT, env=os.environ | gpu_environment, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "lacks ijcnn1, a9a, cod_rna, letter" in ended.stderr
